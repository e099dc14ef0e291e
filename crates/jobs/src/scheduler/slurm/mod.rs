//! Slurm.

mod allocation;
mod cluster;
mod options;
mod queue;
mod signals;
mod step;
mod variables;

use std::collections::HashMap;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Duration;

pub use cluster::{has_default_mpi, has_pyxis, offers, signals_all_processes};
use itertools::Itertools;
use rankwise_model::env::Env;
use rankwise_model::job::{QueuedJob, SchedulerKind};
pub use signals::{signal_step_of, stop_own_step, stop_step};
pub use step::Step;
pub use variables::{is_in_step, is_step_option};

use super::{
    Allocation, Array, Cluster, Directive, Error, JobState, NamedNode, Queue, Result, Scheduler,
    Script, Signal, Vacancy, answer,
};
use crate::Job;

pub(super) struct Slurm;

impl Scheduler for Slurm {
    fn kind(&self) -> SchedulerKind {
        SchedulerKind::Slurm
    }

    fn submitter(&self) -> &'static str {
        "sbatch"
    }

    fn own_job<'a>(&self, variables: &'a Env) -> Option<&'a str> {
        variables.get("SLURM_JOB_ID").filter(|id| id.parse::<u32>().is_ok())
    }

    fn cluster(&self) -> Result<Cluster> {
        cluster::with_nodes()
    }

    fn nodes(&self) -> Result<HashMap<String, NamedNode>> {
        cluster::named_nodes()
    }

    fn vacancies(&self) -> Result<Vec<Vacancy>> {
        cluster::vacancies()
    }

    fn overview(&self) -> &'static str {
        "sinfo -o '%P %a %D %T %G'"
    }

    fn allocation(&self, job: &str) -> Result<Allocation> {
        allocation::ask(job)
    }

    fn key_for(&self, option: &Directive) -> Option<&'static str> {
        options::key_for(option)
    }

    fn text(&self, script: &Script) -> String {
        script.text(options::of_script(script).iter().map(options::line), "SLURM_ARRAY_TASK_ID")
    }

    fn try_out(&self, script: &Script, variables: &Env) -> Result<()> {
        let mut sbatch = self.request("sbatch", &options::of_script(script), variables);
        answer(sbatch.args(["--test-only", "--chdir=/", "--wrap=true"])).map(drop)
    }

    fn submit(
        &self,
        script: &Script,
        file: &Path,
        cluster: &Cluster,
        variables: &Env,
    ) -> Result<QueuedJob> {
        let mut sbatch = self.request("sbatch", &options::of_script(script), variables);
        let said = answer(sbatch.arg("--parsable").arg(file))?;
        // Sites' wrappers print banners around it.
        let job = said.lines().rev().find_map(|line| {
            let mut parts = line.trim().split(';');
            let (id, remote) = (parts.next().filter(|id| id.parse::<u32>().is_ok())?, parts.next());
            Some(QueuedJob {
                scheduler: self.kind(),
                id: id.to_owned(),
                is_array: script.is_array(),
                cluster: remote.map(str::to_owned).or(cluster.name.clone()),
                is_remote: remote.is_some_and(|name| Some(name) != cluster.name.as_deref()),
            })
        });
        job.ok_or_else(|| {
            Error::Refused(format!("sbatch gave no job id, but said {:?}", said.trim()))
        })
    }

    fn interactive(
        &self,
        job: &Job,
        array: &Array,
        words: &[String],
        has_terminal: bool,
        variables: &Env,
    ) -> Result<Command> {
        let mut salloc = self.request("salloc", &options::of_shell(job, array), variables);
        salloc.args(step::of_shell(array.shape, has_terminal)).args(words).stdin(Stdio::inherit());
        Ok(salloc)
    }

    fn ask(&self, wanted: &[(&QueuedJob, u32)], queue: &mut Queue) -> Result<()> {
        queue::ask(wanted, queue)
    }

    fn fate_of(&self, job: &str) -> Result<Option<JobState>> {
        queue::fate_of(job)
    }

    fn time_left(&self, job: &str) -> Result<Option<Duration>> {
        queue::time_left(job)
    }

    fn signal(&self, jobs: &[&QueuedJob], signal: Signal) -> Result<()> {
        queue::signal(jobs, signal)
    }

    fn cancel_own_job(&self, variables: &Env) -> Result<()> {
        answer(command("scancel").arg(self.own_task(variables)?)).map(drop)
    }

    fn requeue_own_job(&self, variables: &Env) -> Option<Result<()>> {
        let requeue = |task: String| answer(command("scontrol").args(["requeue", &task])).map(drop);
        Some(self.own_task(variables).and_then(requeue))
    }
}

impl Slurm {
    /// Options go on the command line, where no `SBATCH_` variable can overrule them.
    fn request(&self, program: &str, options: &[Directive], variables: &Env) -> Command {
        let mut request = command(program);
        let is_inside = self.own_job(variables).is_some();
        let meddles = |name: &&str| {
            ["SBATCH_ARRAY_INX", "SBATCH_WAIT"].contains(name)
                || is_inside && variables::is_of_enclosing_job(name)
        };
        for name in variables.names().filter(meddles) {
            request.env_remove(name);
        }
        request.args(options.iter().map(options::argument));
        request
    }

    /// Only this task of an array, though the last one's id is the whole array's.
    fn own_task(&self, variables: &Env) -> Result<String> {
        let in_array =
            variables.get("SLURM_ARRAY_JOB_ID").zip(variables.get("SLURM_ARRAY_TASK_ID"));
        let name = in_array.map(|(array, task)| format!("{array}_{task}"));
        name.or(self.own_job(variables).map(str::to_owned))
            .ok_or_else(|| Error::Refused("this process is in no job".to_owned()))
    }
}

/// One of Slurm's commands, without the variables by which a user filters or reformats its answers.
fn command(program: &str) -> Command {
    let mut command = Command::new(program);
    for (name, _) in std::env::vars_os() {
        if name.to_str().is_some_and(variables::changes_answers) {
            command.env_remove(name);
        }
    }
    command.env("SLURM_BITSTR_LEN", "0").stdin(Stdio::null());
    command
}

/// The GPUs in a list such as `gpu:a100:2(IDX:0,2),nic:1`, with their types.
fn gpus_in(gres: &str) -> Vec<(Option<String>, u32)> {
    let outside: String = gres.split(['(', ')']).step_by(2).collect();
    let gpus = |entry: &str| match entry.trim().split(':').collect_vec()[..] {
        ["gpu", ref kind @ .., count] => {
            Some((kind.first().map(|&kind| kind.to_owned()), count.parse().ok()?))
        }
        _ => None,
    };
    outside.split(',').filter_map(gpus).collect()
}

fn gpu_count(gres: &str) -> u32 {
    gpus_in(gres).iter().map(|&(_, count)| count).sum()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn gpus_are_counted_by_type() {
        let gres = "nic:1(IDX:7),gpu:a100:2(IDX:1,3),gpu:t4:1(S:0-1),mps:400";
        assert_eq!(gpus_in(gres), [(Some("a100".into()), 2), (Some("t4".into()), 1)]);
        assert_eq!([gpus_in("gpu:4"), gpus_in("(null)")], [vec![(None, 4)], vec![]]);
    }
}
