//! Follows the host while `check` tests the node.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use rankwise_linux::{Mount, Sysroot};
use rankwise_model::check::{CheckMode, Part, UntestedCheck};
use rankwise_model::hardware::PciAddress;
use rankwise_process::channel::Received;
use rankwise_process::signals::SIGKILL;
use rankwise_process::{Helper, OnDrop, helper_command};
use rustix::process::getuid;

use super::helper::{HOST_HELPER_COMMAND, Message, Request};
use super::judge;
use super::judge::file_systems::UNREACHABLE_AFTER;
use super::read::file_systems::{self, Answer, FileSystem, Importance};
use super::read::kernel_log::PastEvent;
use super::read::ports::{Port, PortReading};
use super::read::processes::ProcessTable;
use super::read::uptime;
use crate::monitor::{GpuUsage, Monitor};

const NO_ANSWER: &str = "the kernel did not answer in time";

/// The GPUs that this check answers for, and the processes on them.
pub struct OwnGpus {
    addresses: BTreeSet<PciAddress>,
    pids: BTreeSet<u32>,
}

impl OwnGpus {
    pub fn new<'a>(
        addresses: BTreeSet<PciAddress>,
        monitors: impl IntoIterator<Item = &'a Monitor>,
    ) -> Self {
        let pids = monitors.into_iter().flat_map(|monitor| match monitor.usage() {
            GpuUsage::InUse(pids) => pids,
            GpuUsage::Free | GpuUsage::Unknown(_) => Vec::new(),
        });
        Self { addresses, pids: pids.collect() }
    }
}

/// The findings have no subject, since they are stored with their parts.
pub struct HostMonitor {
    root: Sysroot,
    mode: CheckMode,
    started: Instant,
    timeouts: Timeouts,
    ports: Vec<Port>,
    mounts: Vec<Mount>,
    expected_mounts: Vec<PathBuf>,
    file_systems: Vec<FileSystem>,
    helper: io::Result<Helper<Request, Message>>,
}

struct Timeouts {
    /// The time for the helper to start and to list the processes. The others count from then.
    helper: Duration,
    /// The time for the ports, the kernel log and the details of the processes.
    kernel: Duration,
    file_systems: Duration,
}

impl Timeouts {
    fn of(mode: CheckMode) -> Self {
        match mode {
            CheckMode::Full => Self {
                helper: Duration::from_secs(30),
                kernel: Duration::from_secs(10),
                file_systems: UNREACHABLE_AFTER,
            },
            CheckMode::Passive | CheckMode::Quick => Self {
                helper: Duration::from_secs(3),
                kernel: Duration::from_millis(700),
                file_systems: Duration::from_millis(200),
            },
        }
    }
}

#[derive(Default)]
struct Answers {
    ports_before: BTreeMap<Port, PortReading>,
    ports_after: BTreeMap<Port, PortReading>,
    kernel_log: Option<Result<Vec<PastEvent>, String>>,
    processes: Option<ProcessTable>,
    file_systems: BTreeMap<String, Answer>,
}

impl HostMonitor {
    /// Starts the first readings, and does not wait for them.
    pub fn start(mode: CheckMode, expected_mounts: &[PathBuf]) -> Self {
        let root = Sysroot::from_environment();
        let ports = Port::all(&root);
        let mounts = Mount::all_under(&root);
        let file_systems = file_systems::choose(&mounts, expected_mounts);
        let request = Request::Start { ports: ports.clone(), file_systems: file_systems.clone() };
        let mut command = helper_command(HOST_HELPER_COMMAND);
        // Slurm kills the process group of a Prolog or a health check when that has ended.
        command.process_group(0);
        let helper = Helper::start(command, OnDrop::LeaveRunning);
        let helper = helper.and_then(|helper| helper.requests.send(&request).map(|()| helper));
        Self {
            root,
            mode,
            started: Instant::now(),
            timeouts: Timeouts::of(mode),
            ports,
            mounts,
            expected_mounts: expected_mounts.to_vec(),
            file_systems,
            helper,
        }
    }

    /// Returns a part for each port that was up at the start, and then the part `system`.
    pub fn finish(mut self, gpus: &OwnGpus) -> Vec<Part> {
        let mut system = Part::system();
        let (answers, waited) = match self.collect() {
            Ok(collected) => collected,
            Err(cause) => {
                system.untested = Some(format!("the process that reads its state {cause}"));
                return vec![system];
            }
        };

        match &answers.kernel_log {
            Some(Ok(events)) => system.findings = judge::kernel_log::judge(events, &gpus.addresses),
            Some(Err(reason)) => system.untested_checks.push(judge::kernel_log::untested(reason)),
            None => system.untested_checks.push(judge::kernel_log::untested(NO_ANSWER)),
        }
        match &answers.processes {
            Some(table) => {
                judge::processes::judge(table, &gpus.pids, getuid().as_raw(), &mut system)
            }
            None => system.untested_checks.push(UntestedCheck::new("processes", NO_ANSWER)),
        }
        judge::file_systems::judge_mounts(&self.mounts, &self.expected_mounts, &mut system);
        for file_system in &self.file_systems {
            let answer = answers.file_systems.get(&file_system.device).copied();
            judge::file_systems::judge(
                file_system,
                answer.unwrap_or(Answer::Silence(waited)),
                &mut system,
            );
        }

        let times =
            judge::ports::Times { test: self.started.elapsed(), uptime: uptime(&self.root) };
        let judge_port = |port: &Port| {
            let (before, after) = (answers.ports_before.get(port), answers.ports_after.get(port));
            let mut part = judge::ports::judge(port.to_string(), before, after, times)?;
            if self.mode == CheckMode::Passive {
                judge::ports::add_totals(&mut part);
            }
            Some(part)
        };
        self.ports.iter().filter_map(judge_port).chain([system]).collect()
    }

    /// Returns the answers that have come in time, and how long the file systems have had for theirs.
    fn collect(&mut self) -> Result<(Answers, Duration), String> {
        let helper = self.helper.as_mut().map_err(|error| format!("did not start: {error}"))?;
        let _ = helper.requests.send(&Request::Finish);
        let mut answers = Answers::default();
        let mut finishing: Option<Instant> = None;
        let failure = loop {
            let timeout = match finishing {
                None => self.timeouts.helper,
                Some(since) => {
                    let mut timeout = Duration::ZERO;
                    if answers.lacks_the_kernels(self.ports.len()) {
                        timeout = self.timeouts.kernel;
                    }
                    if answers.file_systems.len() < self.file_systems.len() {
                        timeout = timeout.max(self.timeouts.file_systems);
                    }
                    timeout.saturating_sub(since.elapsed())
                }
            };
            match helper.messages.receive(timeout) {
                Received::Message(Message::Finishing) => finishing = Some(Instant::now()),
                Received::Message(message) => answers.add(message),
                Received::TimedOut => break finishing.is_none().then_some("did not answer"),
                Received::Closed => break Some("has died"),
            }
        };

        // A short check cannot tell a dead server from a busy one. If that could fail the node, the
        // question is left open, and the next check sees for how long it has been.
        let waited = finishing.map(|since| since.elapsed()).unwrap_or_default();
        let is_awaited = |file_system: &FileSystem| {
            file_system.importance == Importance::Expected
                && !answers.file_systems.contains_key(&file_system.device)
        };
        if failure.is_some()
            || waited >= UNREACHABLE_AFTER
            || !self.file_systems.iter().any(is_awaited)
        {
            helper.process.signal(SIGKILL);
        }
        failure.map_or(Ok((answers, waited)), |cause| Err(cause.to_owned()))
    }
}

impl Answers {
    fn add(&mut self, message: Message) {
        match message {
            Message::Finishing => {}
            Message::PortBefore(port, reading) => _ = self.ports_before.insert(port, reading),
            Message::PortAfter(port, reading) => _ = self.ports_after.insert(port, reading),
            Message::KernelLog(events) => self.kernel_log = Some(events),
            Message::Processes(table) => self.processes = Some(table),
            Message::FileSystem { device, answer } => _ = self.file_systems.insert(device, answer),
        }
    }

    fn lacks_the_kernels(&self, ports: usize) -> bool {
        self.ports_after.len() < ports || self.kernel_log.is_none() || self.processes.is_none()
    }
}
