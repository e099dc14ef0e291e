//! Follows this node's GPUs, their processes, and its CPUs and memory.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use itertools::Itertools;
use rankwise_linux::{CpuTicks, MemoryUse, Process};
use rankwise_model::live::GpuReading;
use rankwise_process::channel::Received;
use rankwise_process::{Helper, OnDrop, helper_command};
use uzers::{Users, UsersCache};

use super::Outlet;
use super::gpu_helper::{GPU_HELPER_COMMAND, GpuMessage, ProcessOnGpu, SAMPLE_INTERVAL};

/// The first frame comes after this time, which is enough to measure the CPUs' load.
const FIRST_INTERVAL: Duration = Duration::from_millis(300);
const HANG_TIMEOUT: Duration = Duration::from_secs(5);

#[derive(Default, Clone)]
pub(crate) struct NodeUsage {
    /// The GPUs that this process can open, once the driver has listed them.
    pub gpus: Option<Vec<GpuUsage>>,
    /// The node's GPUs that a cgroup or a container keeps from this process.
    pub inaccessible_gpus: usize,
    /// Why the GPUs are not read, or no longer.
    pub problem: Option<String>,
    pub driver: Option<String>,
    pub processes: Vec<GpuProcessUsage>,
    pub cpu_share: Option<f64>,
    pub memory: Option<MemoryUse>,
}

#[derive(Default, Clone)]
pub(crate) struct GpuUsage {
    pub reading: GpuReading,
    /// Why the reading is missing or old.
    pub problem: Option<String>,
    /// Some values compare two samples, so the first lacks them.
    pub sample_count: u64,
}

/// A process on one GPU. All but the first three fields are unknown for one that `/proc` hides.
#[derive(Default, Clone)]
pub(crate) struct GpuProcessUsage {
    pub gpu: String,
    pub pid: u32,
    pub gpu_memory_mib: Option<f64>,
    pub user: Option<String>,
    pub is_own: bool,
    pub cpu_cores: Option<f64>,
    pub resident_bytes: Option<u64>,
    pub command: Option<String>,
}

pub(crate) fn follow_this_node(outlet: &Outlet<NodeUsage>) {
    let mut gpus = GpuFollower::start();
    let mut processes = ProcessReader::default();
    let mut ticks = CpuTicks::now();
    let mut interval = FIRST_INTERVAL;
    while outlet.is_wanted_after(interval) {
        let mut usage = gpus.usage();
        processes.fill_in(&mut usage.processes);
        let before = std::mem::replace(&mut ticks, CpuTicks::now());
        usage.cpu_share = ticks.zip(before).and_then(|(now, before)| now.busy_share_since(before));
        usage.memory = MemoryUse::now();
        outlet.send(usage);
        interval = SAMPLE_INTERVAL;
    }
}

struct GpuFollower {
    helper: Option<Helper<(), GpuMessage>>,
    started: Instant,
    known: NodeUsage,
    /// For each GPU, when it has last answered, and its processes then.
    answers: Vec<(Instant, Vec<ProcessOnGpu>)>,
}

impl GpuFollower {
    fn start() -> Self {
        let helper = Helper::start(helper_command(GPU_HELPER_COMMAND), OnDrop::Kill);
        let problem = helper.as_ref().err().map(|error| format!("no helper starts: {error}"));
        let known = NodeUsage { problem, ..NodeUsage::default() };
        Self { helper: helper.ok(), started: Instant::now(), known, answers: Vec::new() }
    }

    fn usage(&mut self) -> NodeUsage {
        while let Some(helper) = &mut self.helper {
            match helper.messages.receive(Duration::ZERO) {
                Received::Message(message) => self.note(message),
                Received::TimedOut => break,
                Received::Closed => {
                    self.known.problem = Some("the GPU driver has crashed".to_owned());
                    self.helper = None;
                }
            }
        }
        let mut usage = self.known.clone();
        if usage.gpus.is_none() && self.started.elapsed() > HANG_TIMEOUT {
            usage.problem.get_or_insert_with(|| "the GPU driver does not answer".to_owned());
        }
        for (gpu, (answered_at, processes)) in usage.gpus.iter_mut().flatten().zip(&self.answers) {
            if answered_at.elapsed() > HANG_TIMEOUT {
                let seconds = answered_at.elapsed().as_secs();
                gpu.problem.get_or_insert_with(|| format!("no answer for {seconds} s"));
            }
            usage.processes.extend(processes.iter().sorted_by_key(|process| process.pid).map(
                |&ProcessOnGpu { pid, memory_mib: gpu_memory_mib }| {
                    let gpu = gpu.reading.number.clone();
                    GpuProcessUsage { gpu, pid, gpu_memory_mib, ..GpuProcessUsage::default() }
                },
            ));
        }
        usage
    }

    fn note(&mut self, message: GpuMessage) {
        let known = &mut self.known;
        match (message, &mut known.gpus) {
            (GpuMessage::Listed { gpus, inaccessible }, listed) => {
                self.answers = vec![(Instant::now(), Vec::new()); gpus.len()];
                let unread = |reading| GpuUsage { reading, ..GpuUsage::default() };
                *listed = Some(gpus.into_iter().map(unread).collect());
                known.inaccessible_gpus = inaccessible;
            }
            (GpuMessage::NotListed(cause), _) => known.problem = Some(cause),
            (GpuMessage::Opened { driver }, _) => known.driver = driver,
            (GpuMessage::NotOpened { position, cause }, Some(gpus)) => {
                gpus[position].problem = Some(cause);
            }
            (GpuMessage::Read { position, reading, processes }, Some(gpus)) => {
                gpus[position].reading = *reading;
                gpus[position].sample_count += 1;
                self.answers[position] = (Instant::now(), processes);
            }
            (_, None) => {}
        }
    }
}

#[derive(Default)]
struct ProcessReader {
    users: UsersCache,
    /// The CPU time of each process at the last reading, by its id and its start.
    cpu_times: HashMap<(u32, u64), (Duration, Instant)>,
}

impl ProcessReader {
    fn fill_in(&mut self, usages: &mut [GpuProcessUsage]) {
        let earlier = std::mem::take(&mut self.cpu_times);
        for usage in usages {
            let Some(process) = Process::with_id(usage.pid) else { continue };
            let key = (process.pid, process.started);
            self.cpu_times.insert(key, (process.cpu_time, Instant::now()));
            usage.cpu_cores = earlier.get(&key).map(|(cpu_time, at)| {
                process.cpu_time.saturating_sub(*cpu_time).div_duration_f64(at.elapsed())
            });
            let user_id = process.user_id();
            usage.user = user_id.map(|id| self.user_name(id));
            usage.is_own = user_id == Some(self.users.get_effective_uid());
            usage.resident_bytes = Some(process.resident_bytes);
            let command = process.arguments().join(" ");
            usage.command = Some(if command.trim().is_empty() { process.name } else { command });
        }
    }

    fn user_name(&self, id: u32) -> String {
        let user = self.users.get_user_by_uid(id);
        user.map_or_else(|| id.to_string(), |user| user.name().to_string_lossy().into_owned())
    }
}
