//! Checks of a whole job that are repeated when `resume` overrides its resources, or that depend on
//! how its tasks are run.

use std::num::NonZeroU32;
use std::path::PathBuf;

use itertools::Itertools;
use rankwise_model::job::JobOverrides;

use crate::launcher::{LauncherSetting, srun};
use crate::resources::GpuAmount;
use crate::scheduler;
use crate::{Job, Resources, Task, TaskDirs, Text};

/// srun is asked about at most this many different sets of options.
const MAX_LAUNCHER_TRIALS: usize = 100;

impl Job {
    /// Changes resources and nodes for all tasks, whatever the job and its sweep say.
    pub fn apply_overrides(&mut self, overrides: JobOverrides) -> Result<(), String> {
        self.overrides = overrides.over(std::mem::take(&mut self.overrides));
        self.check_node_choice()?;
        self.check_resources()
    }

    pub(crate) fn check_resources(&self) -> Result<(), String> {
        for task in self.representatives() {
            match self.check_fits(&task.resources()) {
                Ok(()) => {}
                Err(why) if task.params.is_empty() => return Err(why),
                Err(why) => return Err(format!("in task {}, {why}", task.index)),
            }
        }
        Ok(())
    }

    fn check_fits(&self, resources: &Resources) -> Result<(), String> {
        let reserve = self.stage.as_ref().and_then(|stage| stage.reserve);
        let notice = self.checkpoint_signal.and_then(|signal| signal.ahead);
        for (key, margin) in [("stage.reserve", reserve), ("notice", notice)] {
            if let (Some(margin), Some(time)) = (margin, resources.time)
                && margin.duration() >= time.duration()
            {
                return Err(format!(
                    "{key} = \"{margin}\" uses up the whole time limit of {time}. Shorten {key}, \
                     or raise time."
                ));
            }
        }
        resources.check()?;
        if self.launcher == LauncherSetting::Torch
            && resources.rank_count() > 1
            && matches!(resources.gpus_per_rank, Some(GpuAmount::SharedBy(_)))
        {
            return Err(
                "launcher = \"torch\" needs a GPU for each rank, since NCCL refuses ranks \
                        that share one. Set gpus-per-rank = 1."
                    .to_owned(),
            );
        }
        match resources.nodes {
            Some(nodes) if nodes.get() > 1 && self.launcher == LauncherSetting::Direct => {
                Err(format!(
                    "launcher = \"direct\" starts ranks on one node only, but the task has {nodes} \
                     nodes. Remove launcher or nodes."
                ))
            }
            _ => Ok(()),
        }
    }

    /// Refuses tasks that each want a part of a GPU from a scheduler. They would all get a whole one.
    pub fn check_gpus_are_whole(&self) -> Result<(), String> {
        if self.representatives().any(|task| task.resources().part_of_gpu().is_none()) {
            return Ok(());
        }
        Err("each task asks for a part of a GPU, but the scheduler gives whole ones to a job and to \
             its steps. Set gpus-per-rank = 1. Or let the tasks share the GPUs of one node, as in: \
             rankwise submit -g 1 -c 8 -- rankwise run job.toml"
            .to_owned())
    }

    /// Asks srun about the options that differ between tasks, if it is srun that will get them.
    pub fn check_swept_launcher_options(&self) -> Result<(), String> {
        let uses_srun = scheduler::choose(self.scheduler).info().has_steps
            && self.launcher != LauncherSetting::Mpirun;
        if self.swept_launch.launcher_options.is_empty() || !uses_srun {
            return Ok(());
        }
        let all =
            self.distinct_tasks().map(|task| (task.launcher_options(&TaskDirs::default()), task));
        let distinct = all.unique_by(|(options, _)| options.clone());
        for (options, task) in distinct.take(MAX_LAUNCHER_TRIALS) {
            if let Some(why) = srun::objection_to(&options) {
                return Err(format!(
                    "the launcher's options of task {} are wrong: {why}",
                    task.index
                ));
            }
        }
        Ok(())
    }

    /// Refuses a metric whose file is the same for several tasks. If those run side by side, each
    /// could read another's value.
    pub fn check_metric_files_differ(&self) -> Result<(), String> {
        if self.at_once == Some(NonZeroU32::MIN) {
            return Ok(());
        }
        for (name, metric) in &self.metrics {
            let Some(file) = &metric.file else { continue };
            let tasks = (0..self.task_count()).map(|index| self.task(index));
            if !tasks.map_while(|task| absolute_path(&task, file)).all_unique() {
                return Err(format!(
                    "metrics.{name}.file is one file for several tasks that may run at the same \
                     time. Write the file under {{output}}, put {{index}} into its name, or set \
                     at-once = 1."
                ));
            }
        }
        Ok(())
    }
}

/// Renders a metric's file with made-up directories that differ for each task. Returns `None` for a
/// relative path, which is in the task's own output.
fn absolute_path(task: &Task, file: &Text) -> Option<PathBuf> {
    let own = Some(PathBuf::from(format!("/{}", task.index)));
    let dirs = TaskDirs {
        input: own.clone(),
        output: own.clone(),
        checkpoint: own,
        ..TaskDirs::default()
    };
    let path = PathBuf::from(task.render(file, &dirs));
    path.is_absolute().then_some(path)
}
