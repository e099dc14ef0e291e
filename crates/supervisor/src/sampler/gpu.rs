//! One sampled GPU: which rank samples it, and what has been seen of it.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use itertools::Itertools;
use jiff::Timestamp;
use rankwise_linux::{Process, ProcessOwner, host_name};
use rankwise_model::check::ErrorCount;
use rankwise_model::finding::{Code, Entity, Finding, Severity, Subject};
use rankwise_model::hardware::GpuRef;
use rankwise_model::live::GpuReading;
use rankwise_model::run::Entry;
use rankwise_model::telemetry::Quantity::{self, *};
use rankwise_model::telemetry::{GpuActivity, GpuFacts, GpuSummary, GpuUser, Sample, Source};
use rankwise_placement::RankIdentity;
use rankwise_process::WORKER_COMMAND;
use rankwise_telemetry::{
    CounterGrowth, GpuProcess, Health, Limits, Observation, SampleClock, SensorThread, Series,
    gpu_activity,
};

use super::gpu_reader::{GpuEvent, GpuReader, Reading, Scope};
use super::leader::{Leadership, Membership};
use super::selection::NumberedGpu;
use crate::protocol::{GpuState, SamplerSettings};

/// The summary names the processes that had most memory.
const MAX_PROCESSES: usize = 32;
const HANG_TIMEOUT: Duration = Duration::from_secs(5);
/// The driver's averages look back about this far.
const DRIVER_AVERAGING_S: f64 = 1.5;
/// These quantities cover the whole time since the sample before, however long that is.
const CUMULATIVE: [Quantity; 9] = [
    EnergyJ,
    EccCorrected,
    EccUncorrected,
    SmActivePct,
    TensorActivePct,
    Fp32ActivePct,
    Fp64ActivePct,
    IntegerActivePct,
    DramActivePct,
];

pub(super) struct SampledGpu {
    pub device: NumberedGpu,
    pub name: GpuRef,
    pub cpu_load: Option<f64>,
    thread: SensorThread<GpuReader>,
    /// The time of the request that the GPU's thread has not answered yet.
    requested_at: Option<Instant>,
    unread: Option<(Scope, Reading)>,
    processes: Vec<GpuProcess>,
    /// The latest value of each quantity. It is empty while the driver gives none.
    latest: Sample,
    /// What the GPU did up to the last whole sample. One that has stopped answering does no work.
    activity: Option<GpuActivity>,
    may_run_nccl: bool,
    leadership: Leadership,
    was_follower: bool,
    /// Without a command there is no membership, since nobody is expected to use the GPU.
    membership: Option<Membership>,
    limits: Limits,
    opened: Option<(GpuFacts, Health)>,
    clock: SampleClock,
    /// The sample after the end came too long after the one before to stand for that time.
    last_was_late: bool,
    series: Series,
    users: BTreeMap<u32, GpuUser>,
    grown_counters: BTreeMap<String, ErrorCount>,
    /// The kinds of finding that the error counters have raised. Each is reported once.
    counter_alarms: Vec<(Code, Severity)>,
}

impl SampledGpu {
    /// Starts the GPU's thread, which calls `on_event` once the GPU is open, and with each reading.
    pub(super) fn open(
        device: NumberedGpu,
        settings: &SamplerSettings,
        has_command: bool,
        peers: Option<&RankIdentity>,
        on_event: impl Fn(GpuEvent) + Send + 'static,
    ) -> Self {
        let name = device.gpu.named(&device.number);
        let gpu = device.gpu.clone();
        let settings_for_reader = settings.clone();
        Self {
            device,
            cpu_load: None,
            thread: SensorThread::spawn(move || {
                GpuReader::open(&gpu, &settings_for_reader, on_event)
            }),
            requested_at: Some(Instant::now()),
            unread: None,
            processes: Vec::new(),
            latest: Sample::new(),
            activity: None,
            may_run_nccl: false,
            leadership: Leadership::new(peers, &name.identity()),
            was_follower: false,
            membership: has_command.then(|| Membership::new(peers, &name.identity())),
            limits: settings.limits,
            opened: None,
            clock: SampleClock::new(settings.interval),
            last_was_late: false,
            series: Series::new(&host_name(), Source::Gpu(name.identity()))
                .with_window(settings.window),
            users: BTreeMap::new(),
            grown_counters: BTreeMap::new(),
            counter_alarms: Vec::new(),
            name,
        }
    }

    pub(super) fn request_reading(&mut self, is_last: bool) {
        if self.requested_at.is_some() || self.opened.is_none() {
            return;
        }
        // At its own end a rank takes nothing over.
        if !(is_last && self.was_follower) {
            self.leadership.try_to_lead();
        }
        self.was_follower |= !self.leadership.is_leader();
        let scope = match (self.leadership.is_leader(), is_last) {
            (false, _) => Scope::UsageOnly,
            (true, false) => Scope::Sample,
            (true, true) => Scope::LastSample,
        };
        self.requested_at = Some(Instant::now());
        self.thread.run(move |reader| reader.read(scope));
    }

    /// Returns whether a request that was made after `since` has no answer yet.
    pub(super) fn has_pending_request(&self, since: Instant) -> bool {
        self.requested_at.is_some_and(|requested_at| requested_at >= since)
    }

    pub(super) fn handle(&mut self, event: GpuEvent) -> Option<Finding> {
        self.requested_at = None;
        match event {
            GpuEvent::Opened(Ok(facts)) => {
                self.opened =
                    Some((facts.clone(), Health::new(self.subject(), facts, self.limits)));
            }
            GpuEvent::Opened(Err(cause)) => return Some(self.not_sampled(&cause)),
            GpuEvent::Read(scope, mut reading) => {
                self.processes = std::mem::take(&mut reading.processes);
                self.unread = Some((scope, reading));
            }
        }
        None
    }

    /// Returns the user's own processes on the GPU.
    pub(super) fn users_pids(&self) -> Vec<u32> {
        let pids = self.processes.iter().map(|process| process.pid);
        pids.filter(|&pid| ProcessOwner::of(pid) == ProcessOwner::ThisUser).collect()
    }

    /// Returns the newest sample if this rank leads. The sample is empty while the driver hangs.
    pub(super) fn row(&self) -> Option<(String, Sample)> {
        let sample = self.unread.as_ref().map(|(_, reading)| reading.sample.clone());
        (self.leadership.is_leader() && self.opened.is_some())
            .then(|| (self.name.name.clone(), sample.unwrap_or_default()))
    }

    /// Returns `None` if another rank samples the GPU, or its driver does not tell what it does.
    pub(super) fn state(&self) -> Option<GpuState> {
        Some(GpuState {
            name: self.name.identity(),
            pids: self.users_pids(),
            activity: self.activity?,
        })
    }

    pub(super) fn has_process(&self, pid: u32) -> bool {
        self.processes.iter().any(|process| process.pid == pid)
    }

    /// Returns the latest values, unless another rank samples the GPU.
    pub(super) fn live_reading(&self) -> Option<GpuReading> {
        let (facts, _) = self.opened.as_ref().filter(|_| self.leadership.is_leader())?;
        Some(GpuReading::new(&self.name.name, self.name.identity(), facts, &self.latest))
    }

    pub(super) fn discard_reading(&mut self) {
        self.unread = None;
    }

    /// Judges the newest reading, and returns the entries to record.
    pub(super) fn process_reading(
        &mut self,
        now: Instant,
        timestamp: Timestamp,
        kernels_finish: bool,
    ) -> Vec<Entry> {
        let Some((scope, Reading { mut sample, xids, counter_growth, .. })) = self.unread.take()
        else {
            let finding = self.hang_finding(HANG_TIMEOUT);
            if finding.is_some() {
                self.latest.clear();
                self.activity = self.activity.and(Some(GpuActivity::Idle));
            }
            return Vec::from_iter(finding);
        };
        let is_usage_only = scope == Scope::UsageOnly;
        let is_lost = sample.is_empty() && !is_usage_only;
        let seconds = self.clock.advance(now);
        if scope == Scope::LastSample && seconds > DRIVER_AVERAGING_S {
            sample.retain(|quantity, _| CUMULATIVE.contains(quantity));
            self.last_was_late = true;
        } else if !is_lost {
            sample.extend(self.cpu_load.map(|load| (CpuLoadPct, load)));
        }

        let mut newcomers = self.processes.iter().filter(|it| !self.users.contains_key(&it.pid));
        let meets_benchmark = newcomers.any(|process| is_own_benchmark(process.pid));
        let mut entries = Vec::new();
        if is_lost {
            self.latest.clear();
            entries.push(Entry::Finding(
                self.not_sampled("the driver no longer returns any value for this GPU"),
            ));
            self.activity = self.activity.and(Some(GpuActivity::Idle));
        } else if !is_usage_only {
            self.latest.extend(&sample);
            self.note_activity(&sample);
            entries.extend(self.series.add(timestamp, seconds, &sample).map(Entry::Samples));
            self.note_processes();
        }
        let pids = self.processes.iter().map(|process| process.pid);
        let foreign_pids = pids.filter(|&pid| is_foreign(pid)).collect_vec();
        let has_process = self.processes.len() > foreign_pids.len();
        let observation = Observation {
            seconds,
            sample,
            has_process,
            xids,
            foreign_pids,
            is_usage_only,
            kernels_finish,
            may_run_nccl: self.may_run_nccl,
        };
        if let Some((_, health)) = &mut self.opened {
            if meets_benchmark {
                health.judge_only_hardware();
            }
            entries.extend(health.observe(&observation).into_iter().map(Entry::Finding));
        }
        if let Some(growth) = counter_growth {
            entries.extend(self.note_counters(growth).into_iter().map(Entry::Finding));
        }
        entries
    }

    /// Keeps the counters that have grown, and returns the findings that are new.
    fn note_counters(&mut self, growth: CounterGrowth) -> Vec<Finding> {
        self.grown_counters.extend(growth.counts.into_iter().filter(|(_, count)| count.new > 0));
        let mut findings = growth.findings;
        findings.retain(|it| !self.counter_alarms.contains(&(it.code, it.severity)));
        self.counter_alarms.extend(findings.iter().map(|it| (it.code, it.severity)));
        findings.into_iter().map(|finding| finding.within(self.subject())).collect()
    }

    /// Returns the last window, the last findings and the summary.
    pub(super) fn finish(mut self) -> Vec<Entry> {
        let mut entries = Vec::from_iter(self.hang_finding(Duration::from_secs(1)));
        let summary = self.summary();
        let Some((_, mut health)) = self.opened else { return entries };
        entries.extend(self.series.close_window().map(Entry::Samples));
        // Only the last rank to leave a GPU knows that nobody has used it.
        let is_last_rank = self.membership.is_some_and(Membership::leave_as_last);
        let findings = health
            .conclude()
            .into_iter()
            .filter(|found| is_last_rank || found.code != Code::IdleGpu);
        entries.extend(findings.map(Entry::Finding));
        entries.extend(summary.map(|summary| Entry::Gpu(summary.into())));
        entries
    }

    /// Sums up the samples so far.
    pub(super) fn summary(&self) -> Option<GpuSummary> {
        let (facts, _) = self.opened.as_ref()?;
        let has_command = self.membership.is_some();
        let mut time_series = self.series.summary();
        // A rank that took over only for the last moment has nothing to report.
        if time_series.samples <= if self.was_follower { 2 } else { 0 } {
            return None;
        }
        if time_series.samples == 2 && self.last_was_late {
            // One sample was before the work and the other after it.
            time_series.values.retain(|quantity, _| CUMULATIVE.contains(quantity));
            time_series.trends.clear();
        }
        if time_series.samples <= 2 && has_command && self.users.is_empty() {
            // Memory has no average, and the command held its own between the samples.
            time_series.values.remove(&MemoryUsedMib);
            time_series.trends.remove(&MemoryUsedMib);
        }
        let over_time =
            |quantity| Some(time_series.values.get(&quantity)?.mean * time_series.seconds);
        let counted = time_series.values.get(&EnergyJ).map(|energy| energy.max);
        Some(GpuSummary {
            host: host_name(),
            gpu: self.name.clone(),
            facts: facts.clone(),
            energy_j: if time_series.samples > 1 { counted.or(over_time(PowerW)) } else { None },
            throttled_s: time_series.throttled_seconds(),
            error_counts: self.grown_counters.clone(),
            processes: self.users.values().cloned().collect(),
            time_series,
        })
    }

    fn note_activity(&mut self, sample: &Sample) {
        let Some((facts, _)) = &self.opened else { return };
        let may_run_nccl = || {
            self.may_run_nccl =
                self.may_run_nccl || self.processes.iter().any(|it| may_have_nccl(it.pid));
            self.may_run_nccl
        };
        self.activity = gpu_activity(sample, facts, may_run_nccl);
    }

    fn note_processes(&mut self) {
        for &GpuProcess { pid, memory_mib } in &self.processes {
            let program = || Process::with_id(pid).map(|process| process.name);
            let user = self.users.entry(pid).or_insert_with(|| GpuUser {
                pid,
                program: program(),
                peak_memory_mib: None,
            });
            if memory_mib > user.peak_memory_mib {
                user.peak_memory_mib = memory_mib;
            }
        }
        let largest_first = |user: &&GpuUser| Reverse(user.peak_memory_mib.map(|mib| mib as u64));
        let surplus = self
            .users
            .values()
            .sorted_by_key(largest_first)
            .skip(MAX_PROCESSES)
            .map(|user| user.pid)
            .collect_vec();
        self.users.retain(|pid, _| !surplus.contains(pid));
    }

    fn hang_finding(&self, timeout: Duration) -> Option<Entry> {
        let is_hung =
            self.requested_at.is_some_and(|requested_at| requested_at.elapsed() > timeout);
        is_hung.then(|| Entry::Finding(self.not_sampled("the driver has stopped answering")))
    }

    fn subject(&self) -> Subject {
        let gpu = Entity::Gpu {
            name: self.name.name.clone(),
            address: Some(self.name.address().to_string()),
        };
        [Entity::Host(host_name()), gpu].into()
    }

    fn not_sampled(&self, cause: &str) -> Finding {
        let advice = "Check whether nvidia-smi or amd-smi works on this node.";
        Finding::new(Severity::Warning, Code::NotSampled, self.subject(), cause, advice)
    }
}

/// A benchmark fills the memory on purpose, and leaves the GPU waiting while it checks results on the host.
fn is_own_benchmark(pid: u32) -> bool {
    Process::with_id(pid).and_then(|it| it.first_argument()).as_deref() == Some(WORKER_COMMAND)
}

/// PyTorch can have NCCL linked in. A process in another pid namespace cannot be looked at.
fn may_have_nccl(pid: u32) -> bool {
    let has_nccl = |file: &PathBuf| {
        let name = file.file_name().unwrap_or_default().to_string_lossy();
        ["libnccl", "libtorch_cuda"].iter().any(|start| name.starts_with(start))
    };
    Process::with_id(pid).is_none_or(|process| process.mapped_files().iter().any(has_nccl))
}

/// Returns whether a process is another user's. The MPS server is not, whoever started it, since it
/// runs the user's own kernels.
fn is_foreign(pid: u32) -> bool {
    match ProcessOwner::of(pid) {
        ProcessOwner::Another => {
            Process::with_id(pid).is_none_or(|process| !process.name.starts_with("nvidia-cuda-mps"))
        }
        ProcessOwner::Hidden => true,
        ProcessOwner::ThisUser | ProcessOwner::Unknown => false,
    }
}
