//! Reads what the cost of a run follows from.

use std::path::Path;
use std::time::Duration;

use itertools::Itertools;
use jiff::Timestamp;
use rankwise_jobs::sbatch::{Directives, values};
use rankwise_jobs::{Job, Task};
use rankwise_model::hardware::{CpuSet, DeviceId};
use rankwise_model::job::{Footprint, State, TaskStatus};
use rankwise_model::run::Header;
use rankwise_record::{Activity, Error, JobRecord};

use crate::cost::{AttemptCost, AttemptFacts, Request, TaskCost};
use crate::params::Params;
use crate::task::{HostData, TaskData};
use crate::usage::Usage;

/// Reads the attempts of one job's tasks.
pub(super) struct CostReader<'a> {
    record: &'a JobRecord,
    job: &'a Job,
    /// The request of a user's batch script, which is the same for all its tasks.
    script_request: Option<Request>,
    now: Timestamp,
}

impl<'a> CostReader<'a> {
    pub(super) fn new(record: &'a JobRecord, job: &'a Job) -> Self {
        let script_request = job.script.as_ref().map(|script| {
            let text = std::fs::read(record.user_script()).unwrap_or_default();
            let directives = Directives::parse(&String::from_utf8_lossy(&text));
            request_of_script(&directives.with_command_line(&script.sbatch_options))
        });
        Self { record, job, script_request, now: Timestamp::now() }
    }

    /// `usage_of` is called with the number of each attempt.
    pub(super) fn read(
        &self,
        status: &TaskStatus,
        usage_of: impl Fn(u32) -> Usage,
    ) -> Result<TaskCost, Error> {
        let mut facts = Vec::new();
        for number in 1..=status.attempts {
            let folder = self.record.attempt(status.index, number);
            let attempt = folder.read()?;
            let activity = attempt.end.is_none().then(|| Activity::in_directory(folder.path()));
            let active_seconds = activity.flatten().map_or(0.0, Activity::seconds);
            facts.push(AttemptFacts { attempt, active_seconds, usage: usage_of(number) });
        }
        let task = self.job.task(status.index);
        let request = self.script_request.unwrap_or_else(|| request_of_task(self.job, &task));
        Ok(TaskCost::new(Params::of_task(&task), status.outcome.state, request, &facts, self.now))
    }
}

fn request_of_task(job: &Job, task: &Task) -> Request {
    let resources = task.resources();
    let margin = resources.time.filter(|_| job.ends_early()).map(|time| {
        job.reserve(time.allocated()) + job.time_to_save(time.duration()).unwrap_or_default()
    });
    Request {
        ranks: resources.rank_count(),
        cores_per_rank: resources.cores_per_rank.map(u32::from),
        gpus_per_rank: resources.shape(None).gpus_per_rank,
        gpus_per_node: resources.gpus_per_node,
        limit_s: resources.time.map(|time| time.duration().as_secs()),
        memory_mib: resources.memory.and_then(|memory| memory.mebibytes()).map(u64::from),
        margin_s: margin.as_ref().map_or(0, Duration::as_secs),
        is_exclusive: job.is_exclusive(&resources),
        has_scratch: job.stage.is_some(),
        is_script: false,
        resumes: job.resumes(true),
    }
}

/// Slurm tells a script's limits when it starts. Elsewhere its directives limit nothing.
fn request_of_script(directives: &Directives) -> Request {
    let options = directives.options();
    let signal = options.value("signal").and_then(values::signal_request);
    Request {
        cores_per_rank: options.value("cpus-per-task").and_then(|cpus| cpus.parse().ok()),
        margin_s: signal.map_or(0, |signal| signal.ahead.as_secs()),
        is_exclusive: options.has("exclusive") || directives.is_heterogeneous(),
        is_script: true,
        ..Request::default()
    }
}

/// A run that is no job is given nothing, so it costs the cores and GPUs that it has worked on.
pub(super) fn of_launch(directory: &Path, header: &Header, data: &TaskData) -> TaskCost {
    let seconds = match data.termination {
        Some(end) => end.at.duration_since(header.started).as_secs_f64().max(0.0),
        None => Activity::in_directory(directory).map_or(0.0, Activity::seconds),
    };
    let attempt = AttemptCost {
        footprint: data.hosts.values().map(footprint_on).sum(),
        seconds,
        is_lower_bound: data.termination.is_none(),
        usage: data.usage(),
        ..AttemptCost::default()
    };
    let has_failed = data.termination.is_some_and(|end| !end.is_clean());
    TaskCost {
        params: Params::default(),
        state: if has_failed { State::Failed } else { State::Succeeded },
        request: Request::default(),
        attempts: vec![attempt],
    }
}

fn footprint_on(host: &HostData) -> Footprint {
    let of_ranks = host.ranks.values().map(|rank| &rank.binding.cpus);
    let cpus: CpuSet = of_ranks.chain(host.workers.iter().map(|worker| &worker.cpus)).collect();
    let cores = host.topology.as_ref().map_or(cpus.len(), |topology| topology.core_count(&cpus));
    let watched = host.gpus.iter().unique_by(|it| it.gpu.identity()).count();
    let measured = host.devices.iter().filter(|it| it.id != DeviceId::Cpu).filter_map(|it| it.pci);
    Footprint::uniform(1, cores.max(1) as u32, watched.max(measured.unique().count()) as u32)
}
