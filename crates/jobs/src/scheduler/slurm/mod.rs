//! Slurm.

mod allocation;
mod cluster;
mod env;
mod gres;
mod options;
mod queue;
pub(crate) mod steps;

use std::collections::HashMap;
use std::path::Path;
use std::process::Command;
use std::time::Duration;

pub use env::{granted_memory, has_granted_gpus, is_compute_node};
use rankwise_linux::process_env;
use rankwise_model::env::Env;
use rankwise_model::job::{QueuedJob, SchedulerKind};

use super::client::run;
use super::interface::JobVariables;
use super::{
    Allocation, BatchScript, CancelMode, Cluster, Directive, Error, JobArray, JobState, Node,
    PartitionGpus, Queue, Result, Scheduler, SchedulerInfo,
};
use crate::Job;

pub(super) struct Slurm;

impl Scheduler for Slurm {
    fn info(&self) -> &'static SchedulerInfo {
        &SchedulerInfo {
            kind: SchedulerKind::Slurm,
            submit_program: "sbatch",
            overview_command: "sinfo -o '%P %a %D %T %G'",
            has_steps: true,
            can_share_nodes: true,
            propagates_env: true,
            thread_count_variable: None,
        }
    }

    fn cluster(&self) -> Result<Cluster> {
        cluster::read()
    }

    fn nodes(&self) -> Result<HashMap<String, Node>> {
        cluster::nodes()
    }

    fn partition_gpus(&self) -> Result<Vec<PartitionGpus>> {
        cluster::partition_gpus()
    }

    fn replacement_for(&self, option: &Directive) -> Option<&'static str> {
        options::replacement_for(option)
    }

    fn render(&self, script: &BatchScript) -> String {
        let directives = options::for_sbatch(script);
        script.render(directives.iter().map(options::script_line), "SLURM_ARRAY_TASK_ID")
    }

    fn validate(&self, script: &BatchScript) -> Result<()> {
        let mut sbatch = job_request("sbatch", &options::for_sbatch(script));
        run(sbatch.args(["--test-only", "--chdir=/", "--wrap=true"])).map(drop)
    }

    fn submit(&self, script: &BatchScript, file: &Path, cluster: &Cluster) -> Result<QueuedJob> {
        let mut sbatch = job_request("sbatch", &options::for_sbatch(script));
        let stdout = run(sbatch.arg("--parsable").arg(file))?;
        // The answer reads `ID` or `ID;CLUSTER`. Sites' wrappers print banners around it.
        let job = stdout.lines().rev().find_map(|line| {
            let mut fields = line.trim().split(';');
            let id = fields.next().filter(|id| env::is_job_id(id))?;
            let job_cluster = fields.next().map(str::to_owned).or(cluster.name.clone());
            Some(QueuedJob {
                scheduler: SchedulerKind::Slurm,
                id: id.to_owned(),
                is_array: script.is_array(),
                is_remote: job_cluster != cluster.name,
                cluster: job_cluster,
            })
        });
        job.ok_or_else(|| Error::no_job_id("sbatch", &stdout))
    }

    fn interactive(
        &self,
        job: &Job,
        array: &JobArray,
        argv: &[String],
        has_terminal: bool,
        added_env: &Env,
    ) -> Result<Command> {
        let mut salloc = job_request("salloc", &options::for_salloc(job, array));
        salloc
            .args(options::interactive_step(array, has_terminal))
            .args(argv)
            .envs(added_env.pairs());
        Ok(salloc)
    }

    fn array_element_id(&self, array_id: &str, index: u32) -> String {
        format!("{array_id}_{index}")
    }

    fn query(&self, wanted: &[(&QueuedJob, u32)], queue: &mut Queue) -> Result<()> {
        queue::query(wanted, queue)
    }

    fn job_state(&self, job_id: &str) -> Result<Option<JobState>> {
        queue::job_state(job_id)
    }

    fn cancel(&self, jobs: &[&QueuedJob], mode: CancelMode) -> Result<()> {
        queue::cancel(jobs, mode)
    }

    fn job_env(&self, env: &Env) -> Option<JobVariables> {
        env::job_env(env)
    }

    fn allocation(&self, job_id: &str) -> Result<Allocation> {
        allocation::read(self.info(), job_id)
    }

    fn time_left(&self, job_id: &str) -> Result<Option<Duration>> {
        queue::time_left(job_id)
    }

    fn requeue(&self, element_id: &str) -> Option<Result<()>> {
        Some(run(env::command("scontrol").args(["requeue", element_id])).map(drop))
    }

    /// Slurm signals only the ranks if it tracks processes with cgroups.
    fn signals_all_processes(&self) -> Result<bool> {
        let tracking = cluster::config()?.remove("ProctrackType").unwrap_or_default();
        Ok(["proctrack/linuxproc", "proctrack/pgid"].contains(&tracking.as_str()))
    }
}

/// Prepares sbatch or salloc. The options go on the command line, where no `SBATCH_` variable can
/// override them.
fn job_request(program: &str, options: &[Directive]) -> Command {
    let mut request = env::command(program);
    for name in env::withheld_from_new_job(&process_env()) {
        request.env_remove(name);
    }
    request.args(options.iter().map(options::argument));
    request
}
