//! OpenPBS and PBS Professional.

mod attributes;
mod cluster;
mod hosts;
mod options;
mod queue;

use std::num::NonZeroU32;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use rankwise_linux::process_env;
use rankwise_model::env::Env;
use rankwise_model::job::{QueuedJob, SchedulerKind};

use super::client::{Answer, ask, describes_placement};
use super::interface::JobVariables;
use super::{
    Accepted, Allocation, BatchScript, CancelMode, Cluster, Directive, Error, JobArray, JobState,
    NameKind, NameVerdict, Overview, Queue, RequestKind, Result, Scheduler, SchedulerInfo, Verdict,
};
use crate::Job;

/// These variables configure the client and do not describe a job, so a new job inherits them.
const CLIENT_SETTINGS: [&str; 5] =
    ["PBS_CONF_FILE", "PBS_DEFAULT", "PBS_SERVER", "PBS_EXEC", "PBS_HOME"];
/// In this release of OpenPBS, `qsub -V` exports nothing.
const VERSION_WITHOUT_EXPORT: &str = "23.06.06";

pub(super) struct Pbs;

impl Scheduler for Pbs {
    fn info(&self) -> &'static SchedulerInfo {
        &SchedulerInfo {
            kind: SchedulerKind::Pbs,
            submit_program: "qsub",
            overview_command: "pbsnodes -aSj",
            has_steps: false,
            can_share_nodes: false,
            propagates_env: false,
            thread_count_variable: Some("NCPUS"),
        }
    }

    fn cluster(&self, job: &Job, request: RequestKind) -> Result<Cluster> {
        cluster::read(job, request)
    }

    fn overview(&self) -> Result<Overview> {
        cluster::overview()
    }

    fn check_name(&self, job: &Job, kind: NameKind) -> NameVerdict {
        match (kind, job.task(0).resources().partition) {
            (NameKind::Partition, Some(queue)) => cluster::check_queue(&queue),
            (NameKind::Qos, _) => {
                NameVerdict::Refused { reason: "PBS has no qos".to_owned(), choices: Vec::new() }
            }
            // Only a site's own hook gives a meaning to an account.
            _ => NameVerdict::Accepted,
        }
    }

    fn replacement_for(&self, option: &Directive) -> Option<&'static str> {
        options::replacement_for(option)
    }

    fn render(&self, script: &BatchScript) -> String {
        let directives = options::for_batch_job(script);
        script.render(directives.iter().map(options::script_line), "PBS_ARRAY_INDEX")
    }

    fn validate(&self, script: &BatchScript) -> Result<Verdict> {
        options::check(script.array).map(|()| Verdict::Accepted)
    }

    fn submit(&self, script: &BatchScript, file: &Path, cluster: &Cluster) -> Result<Accepted> {
        let Answer { stdout, messages } =
            ask(self.qsub(script.job, &[], &process_env()).arg(file), "")?;
        let id = stdout.lines().map(str::trim).rfind(|line| is_job_id(line));
        let job = QueuedJob {
            scheduler: SchedulerKind::Pbs,
            id: id.ok_or_else(|| Error::no_job_id("qsub", &stdout))?.to_owned(),
            is_array: script.is_array(),
            cluster: cluster.name.clone(),
            ..QueuedJob::default()
        };
        Ok(Accepted { job, messages })
    }

    fn interactive(
        &self,
        job: &Job,
        array: &JobArray,
        argv: &[String],
        has_terminal: bool,
        added_env: &Env,
    ) -> Result<Command> {
        options::check(array)?;
        if !has_terminal {
            let message = "PBS starts an interactive job only from a terminal. Run rankwise shell \
                           in one, or use rankwise submit.";
            return Err(Error::Refused(message.to_owned()));
        }
        let env = process_env().pairs().chain(added_env.pairs()).collect();
        let mut qsub = self.qsub(job, &options::for_interactive_job(job, array), &env);
        qsub.arg("--").args(argv).envs(added_env.pairs());
        Ok(qsub)
    }

    fn array_element_id(&self, array_id: &str, index: u32) -> String {
        array_id.replacen("[]", &format!("[{index}]"), 1)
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

    fn release(&self, job: &QueuedJob) -> Result<()> {
        super::client::run(Command::new("qrls").arg(&job.id)).map(drop)
    }

    fn job_env(&self, env: &Env) -> Option<JobVariables> {
        let id = env.get("PBS_JOBID").filter(|id| is_job_id(id))?;
        Some(JobVariables {
            id: id.to_owned(),
            element_id: id.to_owned(),
            // On a Cray, the batch script may run on a service node.
            is_single_local_node: false,
            node_file: env.get("PBS_NODEFILE").map(PathBuf::from),
            later_components: Vec::new(),
        })
    }

    fn allocation(&self, job_id: &str, cpus_per_core: Option<NonZeroU32>) -> Result<Allocation> {
        let nodes = cluster::nodes_of_job(job_id, cpus_per_core.map_or(1, u32::from))?;
        Ok(Allocation::new(self.info(), job_id, nodes))
    }

    fn time_left(&self, job_id: &str) -> Result<Option<Duration>> {
        queue::time_left(job_id)
    }
}

impl Pbs {
    /// Prepares qsub, without the variables that describe an enclosing job.
    fn qsub(&self, job: &Job, options: &[Directive], env: &Env) -> Command {
        let is_inside_job = self.job_env(env).is_some();
        let describes_job =
            |name: &str| name.starts_with("PBS_") && !CLIENT_SETTINGS.contains(&name);
        // PBS_DPREFIX would make qsub skip the script's #PBS lines.
        let is_withheld = |name: &str| {
            name == "PBS_DPREFIX"
                || is_inside_job && (describes_job(name) || describes_placement(name))
        };
        let mut qsub = Command::new("qsub");
        qsub.args(options.iter().flat_map(options::arguments));
        for name in env.names().filter(|name| is_withheld(name)) {
            qsub.env_remove(name);
        }
        if cluster::version().ok().flatten().as_deref() == Some(VERSION_WITHOUT_EXPORT) {
            let names = env.names().filter(|name| !is_withheld(name) && !describes_job(name));
            qsub.args(options::arguments(&options::export_by_name(job, names)));
        }
        qsub
    }
}

/// Recognizes an id such as `123.server` or `123[].server`.
fn is_job_id(text: &str) -> bool {
    text.starts_with(|c: char| c.is_ascii_digit()) && !text.contains(char::is_whitespace)
}
