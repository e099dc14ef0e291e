//! One watched GPU: who samples it, and what has been seen of it.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::mpsc::Sender;
use std::time::{Duration, Instant};

use itertools::Itertools;
use jiff::Timestamp;
use rankwise_linux::{Process, ProcessOwner, host_name};
use rankwise_model::finding::{Code, Finding, Severity};
use rankwise_model::hardware::{Gpu, GpuRef};
use rankwise_model::run::Entry;
use rankwise_model::telemetry::Quantity::{self, *};
use rankwise_model::telemetry::{GpuFacts, GpuSummary, GpuUser, Sample, Source};
use rankwise_placement::RankIdentity;
use rankwise_process::WORKER_COMMAND;
use rankwise_telemetry::{
    EVERYDAY, GpuProcess, Health, Limits, Moment, Reading, SampleClock, Series,
};

use super::WatchRequest;
use super::probe::{self, Answer, Question};
use super::turns::{Presence, Turn};

/// The summary names the processes that had most memory.
const MOST_USERS: usize = 32;
const HUNG: Duration = Duration::from_secs(5);
/// The driver's averages look back about this far.
const DRIVERS_MEMORY_S: f64 = 1.5;
/// What tells of the whole time since the sample before, however long that is.
const CUMULATIVE: [Quantity; 6] =
    [EnergyJ, EccCorrected, EccUncorrected, SmActivePct, TensorActivePct, DramActivePct];

pub(super) struct WatchedGpu {
    pub name: GpuRef,
    pub cpu_load: Option<f64>,
    questions: Sender<Question>,
    /// When the question was put that has no answer yet.
    asked: Option<Instant>,
    unread: Option<(Question, Reading)>,
    processes: Vec<GpuProcess>,
    turn: Turn,
    was_anothers: bool,
    /// `None` without a command, when nobody is expected to use the GPU.
    presence: Option<Presence>,
    limits: Limits,
    /// `None` until it is open.
    opened: Option<(GpuFacts, Health)>,
    clock: SampleClock,
    /// The sample after the end came too long after the one before to stand for that time.
    last_was_late: bool,
    series: Series,
    users: BTreeMap<u32, GpuUser>,
}

impl WatchedGpu {
    /// `peers` is the launch, if other ranks may see this GPU too.
    pub(super) fn open(
        (number, gpu): (String, Gpu),
        request: &WatchRequest,
        has_command: bool,
        peers: Option<&RankIdentity>,
        answer: impl Fn(Answer) + Send + 'static,
    ) -> Self {
        let name = gpu.named(number);
        let wanted =
            EVERYDAY.iter().filter(|_| request.in_full).chain(&request.columns).copied().collect();
        Self {
            cpu_load: None,
            questions: probe::start(gpu, wanted, request.in_full, answer),
            asked: Some(Instant::now()),
            unread: None,
            processes: Vec::new(),
            turn: Turn::new(peers, &name.identity()),
            was_anothers: false,
            presence: has_command.then(|| Presence::new(peers, &name.identity())),
            limits: request.limits,
            opened: None,
            clock: SampleClock::new(request.interval),
            last_was_late: false,
            series: Series::new(&host_name(), Source::Gpu(name.identity())),
            users: BTreeMap::new(),
            name,
        }
    }

    pub(super) fn ask(&mut self, is_last: bool) {
        if self.asked.is_some() || self.opened.is_none() {
            return;
        }
        // At its own end a rank takes nothing over.
        let is_own =
            if is_last && self.was_anothers { self.turn.is_own() } else { self.turn.try_to_take() };
        self.was_anothers |= !is_own;
        let question = match (is_own, is_last) {
            (false, _) => Question::Glance,
            (true, false) => Question::Sample,
            (true, true) => Question::LastSample,
        };
        self.asked = self.questions.send(question).ok().map(|()| Instant::now());
    }

    /// Whether an answer to a question that was put after `since` is outstanding.
    pub(super) fn owes_answer(&self, since: Instant) -> bool {
        self.asked.is_some_and(|asked| asked >= since)
    }

    pub(super) fn hear(&mut self, answer: Answer) -> Option<Finding> {
        self.asked = None;
        match answer {
            Answer::Opened(Ok(facts)) => {
                self.opened =
                    Some((facts.clone(), Health::new(self.subject(), facts, self.limits)));
            }
            Answer::Opened(Err(why)) => return Some(self.not_sampled(&why)),
            Answer::Read(question, mut reading) => {
                self.processes = std::mem::take(&mut reading.processes);
                self.unread = Some((question, reading));
            }
        }
        None
    }

    /// The user's processes on it.
    pub(super) fn own_pids(&self) -> Vec<u32> {
        let pids = self.processes.iter().map(|process| process.pid);
        pids.filter(|&pid| ProcessOwner::of(pid) == ProcessOwner::ThisUser).collect()
    }

    /// The newest sample, if this rank takes them. It is empty while the driver does not answer.
    pub(super) fn row(&self) -> Option<(String, Sample)> {
        let sample = self.unread.as_ref().map(|(_, reading)| reading.sample.clone());
        (self.turn.is_own() && self.opened.is_some())
            .then(|| (self.name.name.clone(), sample.unwrap_or_default()))
    }

    pub(super) fn forget_sample(&mut self) {
        self.unread = None;
    }

    /// Takes the newest answer into account, and returns what there is to record.
    pub(super) fn digest(&mut self, now: Instant, taken: Timestamp) -> Vec<Entry> {
        let Some((question, Reading { mut sample, xids, .. })) = self.unread.take() else {
            return Vec::from_iter(self.silence(HUNG));
        };
        let is_glance = question == Question::Glance;
        let is_lost = sample.is_empty() && !is_glance;
        let seconds = self.clock.advance(now);
        if question == Question::LastSample && seconds > DRIVERS_MEMORY_S {
            sample.retain(|quantity, _| CUMULATIVE.contains(quantity));
            self.last_was_late = true;
        } else if !is_lost {
            sample.extend(self.cpu_load.map(|load| (CpuLoadPct, load)));
        }

        let mut newcomers = self.processes.iter().filter(|it| !self.users.contains_key(&it.pid));
        let meets_benchmark = newcomers.any(|process| is_own_benchmark(process.pid));
        let mut entries = Vec::new();
        if is_lost {
            entries
                .push(Entry::Finding(self.not_sampled("the driver gives no value of it any more")));
        } else if !is_glance {
            entries.extend(self.series.add(taken, seconds, &sample).map(Entry::Samples));
            self.note_users();
        }
        let pids = self.processes.iter().map(|process| process.pid);
        let strangers = pids.filter(|&pid| is_stranger(pid)).collect_vec();
        let has_process = self.processes.len() > strangers.len();
        let moment = Moment { seconds, sample, has_process, xids, strangers, is_glance };
        if let Some((_, health)) = &mut self.opened {
            if meets_benchmark {
                health.keep_to_hardware();
            }
            entries.extend(health.observe(&moment).into_iter().map(Entry::Finding));
        }
        entries
    }

    /// The last window, the last findings and the summary.
    pub(super) fn conclude(mut self) -> Vec<Entry> {
        let mut entries = Vec::from_iter(self.silence(Duration::from_secs(1)));
        let Some((facts, mut health)) = self.opened else { return entries };
        entries.extend(self.series.close_window().map(Entry::Samples));
        let has_command = self.presence.is_some();
        // Only the last rank to leave a GPU knows that nobody has used it.
        let judges_use = self.presence.is_some_and(Presence::leave_as_last);
        let findings =
            health.conclude().into_iter().filter(|found| judges_use || found.code != Code::IdleGpu);
        entries.extend(findings.map(Entry::Finding));

        let mut course = self.series.course();
        // A rank that took over only for the last moment has nothing to tell.
        if course.samples <= if self.was_anothers { 2 } else { 0 } {
            return entries;
        }
        if course.samples == 2 && self.last_was_late {
            // One sample was before the work and the other after it.
            course.values.retain(|quantity, _| CUMULATIVE.contains(quantity));
            course.trends.clear();
        }
        if course.samples <= 2 && has_command && self.users.is_empty() {
            // Memory has no average, and the command held its own between the samples.
            course.values.remove(&MemoryUsedMib);
            course.trends.remove(&MemoryUsedMib);
        }
        let over_time = |quantity| Some(course.values.get(&quantity)?.mean * course.seconds);
        let counted = course.values.get(&EnergyJ).map(|energy| energy.max);
        let causes = Quantity::THROTTLE_CAUSES.iter();
        entries.push(Entry::Gpu(Box::new(GpuSummary {
            host: host_name(),
            gpu: self.name,
            facts,
            energy_j: counted.or(over_time(PowerW)).filter(|_| course.samples > 1),
            throttled_s: causes
                .filter_map(|&(cause, _)| Some((cause, over_time(cause)?)))
                .collect(),
            processes: self.users.into_values().collect(),
            course,
        })));
        entries
    }

    fn note_users(&mut self) {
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
            .skip(MOST_USERS)
            .map(|user| user.pid)
            .collect_vec();
        self.users.retain(|pid, _| !surplus.contains(pid));
    }

    fn silence(&self, longest: Duration) -> Option<Entry> {
        let is_hung = self.asked.is_some_and(|asked| asked.elapsed() > longest);
        is_hung.then(|| Entry::Finding(self.not_sampled("the driver has stopped answering")))
    }

    fn subject(&self) -> String {
        format!("{} GPU {} ({})", host_name(), self.name.name, self.name.address())
    }

    fn not_sampled(&self, why: &str) -> Finding {
        let advice = "See whether nvidia-smi or amd-smi works on this node.";
        Finding::new(Severity::Warning, Code::NotSampled, self.subject(), why, advice)
    }
}

/// It fills the memory on purpose, and leaves the GPU waiting while it checks results on the host.
fn is_own_benchmark(pid: u32) -> bool {
    Process::with_id(pid).and_then(|it| it.first_argument()).as_deref() == Some(WORKER_COMMAND)
}

/// The MPS server runs the user's own kernels, whoever started it.
fn is_stranger(pid: u32) -> bool {
    match ProcessOwner::of(pid) {
        ProcessOwner::Another => {
            Process::with_id(pid).is_none_or(|process| !process.name.starts_with("nvidia-cuda-mps"))
        }
        ProcessOwner::Hidden => true,
        ProcessOwner::ThisUser | ProcessOwner::Unknown => false,
    }
}
