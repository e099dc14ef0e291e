//! What all commands of an attempt share: their nodes, their launcher and their environment.

use std::path::Path;
use std::process::Command;
use std::sync::Arc;

use itertools::Itertools;
use rankwise_jobs::environment::{LoadError, ShellEnv};
use rankwise_jobs::launcher::{
    LaunchPrefix, LauncherFinder, LauncherKind, LauncherSetting, TaskLaunch, srun_env,
};
use rankwise_jobs::{Task, torch};
use rankwise_model::job::TaskShape;
use rankwise_record::ATTEMPT_VARIABLE;

use crate::batch::backend::AssignedResources;
use crate::batch::context::Context;
use crate::error::Result;

pub(crate) struct LaunchPlan<'a> {
    pub(super) context: &'a Context<'a>,
    pub(super) task: &'a Task<'a>,
    pub(super) assigned: &'a AssignedResources,
    pub(super) finder: Arc<LauncherFinder>,
    pub(super) launcher_options: Vec<String>,
    /// The name of the job step. No other attempt anywhere has it.
    pub name: String,
}

impl<'a> LaunchPlan<'a> {
    /// Loads the task's environment, unless an earlier task has loaded the same modules.
    pub(crate) fn new(
        context: &'a Context,
        task: &'a Task<'a>,
        assigned: &'a AssignedResources,
        name: String,
    ) -> std::result::Result<Self, LoadError> {
        let dirs = context.run.dirs();
        let modules = task.job.modules.iter().map(|name| task.render(name, &dirs)).collect_vec();
        let finder = context.launch_cache.by_modules.get_or_compute(modules.clone(), || {
            let is_cancelled = || context.control.stop_cause().is_some();
            Ok(Arc::new(LauncherFinder::new(ShellEnv::load(
                task.job,
                &dirs,
                &modules,
                &is_cancelled,
            )?)))
        })?;
        Ok(Self {
            context,
            task,
            assigned,
            finder,
            launcher_options: task.launcher_options(&dirs),
            name,
        })
    }

    pub(crate) fn shell_env(&self) -> &ShellEnv {
        &self.finder.shell_env
    }

    pub(super) fn shape(&self) -> TaskShape {
        self.assigned.request.shape
    }

    /// Returns the command that runs `argv` once on each of the task's nodes.
    pub(crate) fn on_each_node(
        &self,
        argv: impl FnOnce(LauncherKind) -> Vec<String>,
    ) -> Result<Command> {
        let prefix = self.with_exports(self.task_launch().for_agents()?, &[]);
        Ok(self.command(&[prefix.argv, argv(prefix.launcher)].concat(), prefix.launcher))
    }

    /// Returns the command that runs `argv` once on each of the task's nodes, with the task's cores
    /// and GPUs there, and outside its container.
    pub(crate) fn for_preflight(&self, argv: Vec<String>) -> Result<Command> {
        let prefix = self.with_exports(self.task_launch().for_preflight()?, &[]);
        let mut command = self.command(&[prefix.argv, argv].concat(), prefix.launcher);
        self.assigned.env_changes.apply(&mut command);
        Ok(command)
    }

    /// Returns the launcher for the ranks, matched to the MPI of `program`. It passes on the
    /// environment and the `added_variables`.
    pub(super) fn prefix_for_ranks(
        &self,
        program: Option<&Path>,
        added_variables: &[&str],
    ) -> Result<LaunchPrefix> {
        Ok(self.with_exports(self.task_launch().for_ranks(program)?, added_variables))
    }

    /// Prepares a command in the task's environment.
    pub(super) fn command(&self, argv: &[String], launcher: LauncherKind) -> Command {
        let mut command = self.shell_env().command(argv);
        for name in self.shell_env().names().filter(|name| self.withholds(name, launcher)) {
            command.env_remove(name);
        }
        command
    }

    fn task_launch(&self) -> TaskLaunch<'_> {
        TaskLaunch {
            job: self.task.job,
            options: &self.launcher_options,
            rankwise_binds: self.task.bind_flags().is_some(),
            finder: &self.finder,
            allocation: self.context.backend.allocation(),
            hosts: &self.assigned.hosts,
            shape: self.shape(),
            runs_alone: self.assigned.request.runs_alone(),
            step_name: &self.name,
        }
    }

    /// Names the variables on mpirun's command line, where they would not reach other nodes otherwise.
    fn with_exports(&self, mut prefix: LaunchPrefix, added_variables: &[&str]) -> LaunchPrefix {
        let launcher = prefix.launcher;
        if let LauncherKind::Mpirun(flavor) = launcher
            && self.context.backend.allocation().is_some_and(|it| !it.scheduler.propagates_env)
        {
            let inherited = self.shell_env().names().filter(|name| !self.withholds(name, launcher));
            let names = inherited.chain(added_variables.iter().copied());
            prefix.argv.extend(flavor.export_options(names));
        }
        prefix
    }

    /// Tells whether an inherited variable must be kept from the launcher and the ranks.
    pub(super) fn withholds(&self, name: &str, launcher: LauncherKind) -> bool {
        let env = self.shell_env();
        let is_set_by_scheduler = || {
            let allocation = self.context.backend.allocation();
            let source = allocation.and_then(|it| it.scheduler.thread_count_variable);
            source.is_some_and(|source| env.get(source) == env.get(name))
        };
        name == ATTEMPT_VARIABLE
            || name == "OMP_NUM_THREADS" && is_set_by_scheduler()
            || launcher == LauncherKind::Srun && srun_env::is_step_option(name)
            || matches!(launcher, LauncherKind::Mpirun(_)) && srun_env::TASK_SIZES.contains(&name)
            || self.task.job.launcher == LauncherSetting::Torch && torch::MASTER.contains(&name)
    }
}
