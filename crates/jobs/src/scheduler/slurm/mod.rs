//! Slurm.

mod allocation;
mod call;
mod cancel;
mod cluster;
mod env;
mod exclusion;
mod gres;
pub(super) mod limits;
mod options;
mod queue;
mod scontrol;
mod settings;
pub(crate) mod steps;
mod trial;
pub mod user_script;

use std::num::NonZeroU32;
use std::path::Path;
use std::process::Command;
use std::time::Duration;

pub use env::{
    granted_memory, has_granted_gpus, is_compute_node, is_deleted_with_job, own_node_name,
};
pub(super) use options::argument;
use rankwise_linux::process_env;
use rankwise_model::env::Env;
use rankwise_model::hardware::HostList;
use rankwise_model::job::{QueuedJob, SchedulerKind};

use self::scontrol::Config;
use super::client::{Answer, ask, run};
use super::interface::JobVariables;
use super::{
    Accepted, Allocation, BatchScript, CancelMode, Cluster, Directive, Error, JobArray, JobState,
    NameKind, NameVerdict, Overview, Queue, RequestKind, Result, Scheduler, SchedulerInfo, Verdict,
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

    fn cluster(&self, job: &Job, request: RequestKind) -> Result<Cluster> {
        cluster::read(job, request)
    }

    fn overview(&self) -> Result<Overview> {
        cluster::overview()
    }

    fn check_name(&self, job: &Job, kind: NameKind) -> NameVerdict {
        trial::check_name(job, kind)
    }

    fn advice_for_unavailable_nodes(&self, nodes: &HostList) -> Option<String> {
        Some(format!(
            "Slurm starts no job on a node that is drained or down. To test {nodes} before other \
             users get there, have an administrator run: scontrol create reservation=test \
             nodes={nodes} users=$USER start=now duration=120 flags=maint,ignore_jobs; scontrol \
             update node={nodes} state=resume. Once sinfo shows the state maint without a *, \
             run: rankwise resume --reservation test"
        ))
    }

    fn replacement_for(&self, option: &Directive) -> Option<&'static str> {
        options::replacement_for(option)
    }

    fn render(&self, script: &BatchScript) -> String {
        let directives = options::for_sbatch(script);
        script.render(directives.iter().map(options::script_line), "SLURM_ARRAY_TASK_ID")
    }

    /// A site's rules may look at the directory and at the script, so the trial has the real ones.
    fn validate(&self, script: &BatchScript) -> Result<Verdict> {
        trial::verdict(ask(sbatch(script).arg("--test-only"), &self.render(script)))
    }

    fn submit(&self, script: &BatchScript, file: &Path, cluster: &Cluster) -> Result<Accepted> {
        let Answer { stdout, messages } = ask(sbatch(script).arg("--parsable").arg(file), "")?;
        // Sites' wrappers print banners around the answer.
        let job = stdout.lines().rev().find_map(parse_job_id);
        let job = job.ok_or_else(|| Error::no_job_id("sbatch", &stdout))?;
        let cluster = job.cluster.or(cluster.name.clone());
        let job = QueuedJob { is_array: script.is_array(), cluster, ..job };
        Ok(Accepted { job: QueuedJob { user_id: queue::owner(&job), ..job }, messages })
    }

    fn interactive(
        &self,
        job: &Job,
        array: &JobArray,
        argv: &[String],
        _has_terminal: bool,
        added_env: &Env,
    ) -> Result<Command> {
        let mut salloc = job_request("salloc", job, array, &options::for_salloc(job, array));
        salloc.args(argv).envs(added_env.pairs());
        Ok(salloc)
    }

    fn requests_gpus(&self, job: &Job) -> bool {
        options::user_requests_gpus(&job.scheduler_options)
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
        cancel::cancel(jobs, mode)
    }

    fn release(&self, job: &QueuedJob) -> Result<()> {
        cancel::release(job)
    }

    fn exclude_from_pending(&self, jobs: &[&QueuedJob], nodes: &HostList) -> Result<()> {
        exclusion::add_to_pending(jobs, nodes)
    }

    fn job_env(&self, env: &Env) -> Option<JobVariables> {
        env::job_env(env)
    }

    fn allocation(&self, job_id: &str, _: Option<NonZeroU32>) -> Result<Allocation> {
        allocation::read(self.info(), job_id)
    }

    fn time_left(&self, job_id: &str) -> Result<Option<Duration>> {
        queue::time_left(job_id)
    }

    fn requeue(&self, element_id: &str) -> Option<Result<()>> {
        Some(run(env::command("scontrol").args(["requeue", element_id])).map(drop))
    }

    fn signals_all_processes(&self) -> Result<bool> {
        Ok(Config::local()?.signals_all_processes())
    }
}

/// Reads the answer of `sbatch --parsable`, which is `ID`, or `ID;CLUSTER` after `--clusters`.
fn parse_job_id(line: &str) -> Option<QueuedJob> {
    let mut fields = line.trim().split(';');
    let id = fields.next().filter(|id| env::is_job_id(id))?.to_owned();
    let cluster = fields.next().map(str::to_owned);
    let scheduler = SchedulerKind::Slurm;
    Some(QueuedJob { scheduler, id, is_remote: cluster.is_some(), cluster, ..QueuedJob::default() })
}

fn sbatch(script: &BatchScript) -> Command {
    job_request("sbatch", script.job, script.array, &options::for_sbatch(script))
}

/// Prepares sbatch or salloc. The options go on the command line, where no `SBATCH_` variable can
/// override them.
fn job_request(program: &str, job: &Job, array: &JobArray, options: &[Directive]) -> Command {
    let mut request = Command::new(program);
    for name in env::withheld_from_new_job(&process_env(), job, array) {
        request.env_remove(name);
    }
    request.args(options.iter().map(options::argument));
    request
}
