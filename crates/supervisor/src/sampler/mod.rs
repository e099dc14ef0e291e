//! The sampler, which samples, judges and records. Its main thread keeps the time and never calls a
//! driver.

mod gpu;
mod gpu_reader;
mod leader;
mod live;
mod placement;
mod ports;
mod process_tree;
mod profiles;
mod reading;
mod selection;
mod step_presence;

use std::sync::mpsc::{self, Receiver, Sender};
use std::time::{Duration, Instant};
use std::{io, thread};

use itertools::Itertools;
use jiff::Timestamp;
use rankwise_linux::host_name;
use rankwise_model::finding::{Code, Entity, Finding, Severity};
use rankwise_model::hardware::{CpuSet, GpuRef, Topology};
use rankwise_model::live::{NodeReading, RankActivity};
use rankwise_model::profile::Profile;
use rankwise_model::run::{Entry, Node, Termination};
use rankwise_model::stacks::Stacks;
use rankwise_model::telemetry::Quantity;
use rankwise_placement::observe::GpuUses;
use rankwise_placement::{LaunchContext, RankIdentity};
use rankwise_process::signals::{self, SIGXFSZ};
use rankwise_process::{Parent, channel, sentinel};
use rankwise_record::{Location, Recorder};
use rankwise_telemetry::ProcessTrees;

use self::gpu::SampledGpu;
use self::gpu_reader::GpuEvent;
pub use self::live::{Exporter, LiveFeed, LiveService};
use self::placement::PlacementChecker;
use self::ports::WatchedPorts;
use self::process_tree::SampledTree;
use self::profiles::ProfilerState;
use self::reading::rank_reading;
use self::selection::{NumberedGpu, Selection, select};
use self::step_presence::StepPresence;
use crate::protocol::{SamplerMessage, SamplerRequest, SamplerSettings, Summary};
use crate::script::ScriptPart;

/// A sample waits this long for a GPU. Twice this must be within the supervisor's summary timeout.
const GPU_TIMEOUT: Duration = Duration::from_millis(600);
/// A driver that is not in persistence mode takes seconds for each GPU to start.
const DRIVER_START_TIMEOUT: Duration = Duration::from_secs(30);

enum Event {
    Selected(Box<Result<Selection, String>>),
    /// The thread of the GPU with this number has answered.
    Gpu(String, GpuEvent),
    GpuProgress,
    Activities(Vec<RankActivity>),
    Profiles(Vec<Profile>),
    LastProfiles(Vec<Profile>),
    LargestProcess(f64),
    Stacks(Stacks),
    Stop(StopReason),
}

#[derive(Clone, Copy)]
enum StopReason {
    Finished(Termination),
    SupervisorDied,
}

/// Runs the sampler as a helper process.
pub fn serve_sampler() -> io::Result<()> {
    sentinel::report_signals()?;
    // A record that has reached its size limit is then an error to report.
    signals::survive(SIGXFSZ)?;
    run(Parent::connect()?)
}

pub(crate) fn run(mut parent: Parent<SamplerRequest, SamplerMessage>) -> io::Result<()> {
    let SamplerRequest::Start { settings, command_pid, is_profiled } = parent.request()? else {
        return Ok(());
    };
    let Parent { requests, messages } = parent;
    let mut context = LaunchContext::own()?;
    for (name, value) in &settings.added_env {
        context.env.set(name, value);
    }
    let identity = RankIdentity::detect_or_alone(&context).map_err(io::Error::other)?;

    let (events, inbox) = mpsc::channel();
    thread::Builder::new().spawn({
        let events = events.clone();
        move || forward_requests(requests, &events)
    })?;
    thread::Builder::new().spawn({
        let events = events.clone();
        let context = context.clone();
        let identity = identity.clone();
        let names = settings.gpu_names.clone();
        move || _ = events.send(Event::Selected(select(&context, &identity, &names).into()))
    })?;

    let on_finding = |finding: &Finding| {
        if !(is_profiled && finding.code.waits_for_profile()) {
            let _ = messages.send(&SamplerMessage::Finding(finding.clone()));
        }
    };
    let mut recorder = None;
    if !settings.is_rows_only {
        let location = match &settings.script {
            Some((spec, _)) => Location::Attempt(spec.attempt.clone()),
            None => Location::of_measurement(settings.run_dir.clone().map(Into::into)),
        };
        // The ranks of a launch share one run, which they find by this name.
        let name = command_pid.and_then(|_| identity.unique_name(&context.env));
        recorder = Some(Recorder::begin(&location, settings.argv.clone(), name, &on_finding));
    }
    let stacks_directory = match &settings.script {
        Some((spec, part)) => Some(part.stack_files(&spec.folder()).directory().to_owned()),
        None => recorder.as_ref().and_then(Recorder::directory),
    };
    if is_profiled && let Some(directory) = stacks_directory {
        let _ = messages.send(&SamplerMessage::Recording(directory.into()));
    }
    let part = settings.script.as_ref().map(|&(_, part)| part);
    let peers = (command_pid.is_some() && !identity.is_alone()).then_some(&identity);
    let command = command_pid.map(|pid| SampledCommand {
        tree: SampledTree::new(pid, identity.rank, settings.window),
        placement: PlacementChecker::new(&identity.id, peers, part),
    });
    let ports = match &recorder {
        Some(recorder) if identity.is_node_leader() => {
            WatchedPorts::start(recorder.directory().as_deref())
        }
        _ => None,
    };
    let sampler = Sampler {
        messages: &messages,
        presence: settings.script.as_ref().map(|(spec, part)| StepPresence::new(spec, *part)),
        settings: *settings,
        identity: &identity,
        peers,
        events,
        inbox,
        live: recorder.as_ref().and_then(|it| LiveService::start(it.directory()?).ok()),
        recorder,
        activities: None,
        topology: None,
        gpus: Vec::new(),
        ceded_gpus: Vec::new(),
        ports,
        trees: ProcessTrees::default(),
        command,
        profiler: is_profiled.then(|| ProfilerState::new(identity.rank)),
        stop: None,
    };
    sampler.run()
}

fn forward_requests(requests: channel::Receiver<SamplerRequest>, events: &Sender<Event>) {
    let mut stop = StopReason::SupervisorDied;
    for request in requests {
        match request {
            SamplerRequest::Start { .. } => {}
            SamplerRequest::GpuProgress => _ = events.send(Event::GpuProgress),
            SamplerRequest::Activities(ranks) => _ = events.send(Event::Activities(ranks)),
            SamplerRequest::Snapshot(profiles) => _ = events.send(Event::Profiles(profiles)),
            SamplerRequest::Stacks(stacks) => _ = events.send(Event::Stacks(stacks)),
            SamplerRequest::LargestProcess(mib) => _ = events.send(Event::LargestProcess(mib)),
            SamplerRequest::Finish(termination, profiles) => {
                let _ = events.send(Event::LastProfiles(profiles));
                stop = StopReason::Finished(termination);
                break;
            }
        }
    }
    let _ = events.send(Event::Stop(stop));
}

struct SampledCommand {
    tree: SampledTree,
    placement: PlacementChecker,
}

struct Sampler<'a> {
    messages: &'a channel::Sender<SamplerMessage>,
    settings: SamplerSettings,
    identity: &'a RankIdentity,
    /// This is the rank's identity again if other ranks may share its GPUs.
    peers: Option<&'a RankIdentity>,
    events: Sender<Event>,
    inbox: Receiver<Event>,
    recorder: Option<Recorder<'a>>,
    live: Option<LiveService>,
    /// What the profiler has last told of the running ranks.
    activities: Option<Vec<RankActivity>>,
    /// The topology is known once the GPUs are selected.
    topology: Option<Topology>,
    gpus: Vec<SampledGpu>,
    /// The GPUs that a batch script's sampler leaves to that of a job step.
    ceded_gpus: Vec<NumberedGpu>,
    ports: Option<WatchedPorts>,
    presence: Option<StepPresence>,
    trees: ProcessTrees,
    command: Option<SampledCommand>,
    profiler: Option<ProfilerState>,
    stop: Option<StopReason>,
}

impl Sampler<'_> {
    fn run(mut self) -> io::Result<()> {
        let started = Instant::now();
        let timeout = if self.command.is_some() { GPU_TIMEOUT } else { DRIVER_START_TIMEOUT };
        self.handle_events(started + timeout, |sampler| {
            let is_ready = sampler.topology.is_some() && !sampler.waits_for_gpus(started);
            is_ready || sampler.command.is_none() && sampler.stop.is_some()
        });

        let first_sample = Instant::now();
        let interval = self.settings.interval;
        let count = if self.has_work() { self.settings.count.unwrap_or(u64::MAX) } else { 0 };
        for number in 1..=count {
            let is_last = self.stop.is_some();
            self.take_sample(started, is_last);
            if is_last || number == count {
                break;
            }
            // Each sample has its own time, so that one that is late delays no other.
            let intervals_passed = first_sample.elapsed().div_duration_f64(interval).floor();
            let next_sample = first_sample + interval.mul_f64(intervals_passed + 1.0);
            self.handle_events(next_sample, |sampler| sampler.stop.is_some());
        }
        self.finish()
    }

    fn has_work(&self) -> bool {
        self.command.is_some() || !self.gpus.is_empty()
    }

    fn waits_for_gpus(&self, since: Instant) -> bool {
        self.gpus.iter().any(|gpu| gpu.has_pending_request(since))
    }

    fn handle_events(&mut self, deadline: Instant, is_done: impl Fn(&Self) -> bool) {
        let time_left = || deadline.saturating_duration_since(Instant::now());
        while !is_done(self)
            && let Ok(event) = self.inbox.recv_timeout(time_left())
        {
            match event {
                Event::Selected(selection) => self.open_gpus(*selection),
                Event::Gpu(number, event) => {
                    let gpu = self.gpus.iter_mut().find(|gpu| gpu.device.number == number);
                    let finding = gpu.and_then(|gpu| gpu.handle(event));
                    self.record(finding.map(Entry::Finding));
                }
                Event::GpuProgress => {
                    if let Some(profiler) = &mut self.profiler {
                        profiler.note_gpu_progress();
                    }
                }
                Event::Activities(activities) => self.activities = Some(activities),
                Event::Profiles(profiles) => self.record_snapshot(self.with_step(profiles)),
                Event::LastProfiles(profiles) => {
                    let profiles = self.with_step(profiles);
                    self.record(profiles.into_iter().map(|profile| Entry::Profile(profile.into())));
                }
                Event::LargestProcess(mib) => {
                    if let Some(command) = &mut self.command {
                        command.tree.raise_peak_memory(mib);
                    }
                }
                Event::Stacks(stacks) => self.record([Entry::Stacks(stacks)]),
                Event::Stop(reason) => self.stop = Some(reason),
            }
        }
    }

    /// Adds the step of a batch script to the profiles for which the profiler has not found one.
    fn with_step(&self, mut profiles: Vec<Profile>) -> Vec<Profile> {
        for profile in &mut profiles {
            profile.step = profile.step.or(self.settings.script.as_ref().map(|(_, it)| it.step()));
        }
        profiles
    }

    fn record_snapshot(&mut self, profiles: Vec<Profile>) {
        if let Some(recorder) = &mut self.recorder {
            recorder.replace_snapshot(&profiles);
        }
        if self.profiler.as_mut().is_some_and(ProfilerState::take_interim_turn) {
            let gpus = self.gpus.iter().filter_map(SampledGpu::summary).collect();
            let summary = Summary { gpus, profiles, ..Summary::default() };
            let _ = self.messages.send(&SamplerMessage::Interim(summary));
        }
    }

    fn open_gpus(&mut self, selection: Result<Selection, String>) {
        let Selection { topology, gpus, unidentified } = selection.unwrap_or_else(|cause| {
            let _ = self.messages.send(&SamplerMessage::Refused(cause));
            Selection::default()
        });
        log::debug!("sampling the GPUs [{}]", gpus.iter().map(|gpu| gpu.gpu.at.pci).join(", "));
        for gpu in gpus {
            self.open_gpu(gpu);
        }
        if self.identity.is_node_leader() {
            self.record([Entry::Node(Node {
                host: host_name(),
                devices: Vec::new(),
                topology: Some(topology.clone().into()),
                cpu_model: Some(rankwise_linux::cpu_model()),
            })]);
        }
        if self.identity.is_node_leader() && !unidentified.is_empty() {
            self.record([Entry::Finding(unidentified_finding(&unidentified, &topology))]);
        }
        self.topology = Some(topology);
    }

    fn open_gpu(&mut self, gpu: NumberedGpu) {
        let events = self.events.clone();
        let number = gpu.number.clone();
        let on_event = move |event| _ = events.send(Event::Gpu(number.clone(), event));
        let has_command = self.command.is_some();
        self.gpus.push(SampledGpu::open(gpu, &self.settings, has_command, self.peers, on_event));
    }

    /// Lets a batch script's sampler pause for each GPU that a job step samples, so that no time
    /// and no energy is recorded twice.
    fn share_gpus_with_steps(&mut self) {
        let Some(presence) = &mut self.presence else { return };
        let taken = self.gpus.extract_if(.., |gpu| presence.must_cede(&gpu.device)).collect_vec();
        let free = self.ceded_gpus.extract_if(.., |gpu| !presence.must_cede(gpu)).collect_vec();
        for gpu in taken {
            self.ceded_gpus.push(gpu.device.clone());
            self.record(gpu.finish());
        }
        for gpu in free {
            self.open_gpu(gpu);
        }
    }

    fn take_sample(&mut self, started: Instant, is_last: bool) {
        if !is_last {
            self.share_gpus_with_steps();
        }
        let now = Instant::now();
        let timestamp = Timestamp::now();
        for gpu in &mut self.gpus {
            gpu.request_reading(is_last);
        }
        self.handle_events(now + GPU_TIMEOUT, |sampler| !sampler.waits_for_gpus(now));
        if !self.settings.columns.is_empty() && !is_last {
            let rows = self.gpus.iter().filter_map(SampledGpu::row).collect();
            let _ = self.messages.send(&SamplerMessage::Rows(timestamp, rows));
        }
        if self.settings.is_rows_only {
            for gpu in &mut self.gpus {
                gpu.discard_reading();
            }
            return;
        }
        if is_last || self.trees.is_due() {
            self.sample_processes(now, timestamp, (!is_last).then(|| now - started));
        }
        let kernels_finish = self.profiler.as_ref().is_some_and(ProfilerState::has_gpu_progress);
        let gpus = self.gpus.iter_mut();
        let entries =
            gpus.flat_map(|gpu| gpu.process_reading(now, timestamp, kernels_finish)).collect_vec();
        if let Some(profiler) = &mut self.profiler
            && let Some(states) =
                profiler.changed(self.gpus.iter().filter_map(SampledGpu::state).collect())
        {
            let _ = self.messages.send(&SamplerMessage::Gpus(states));
        }
        self.record(entries);
        if let Some(live) = &self.live {
            live.feed().update(self.live_reading(), now);
        }
        if self.settings.sends_readings {
            let _ = self.messages.send(&SamplerMessage::Reading(self.live_reading()));
        }
    }

    fn live_reading(&self) -> NodeReading {
        // Without a profiler, which would find the ranks that it starts, the command is one rank.
        let whole_command = Vec::from_iter(self.command.as_ref().map(|command| RankActivity {
            rank: self.identity.rank,
            pids: [command.tree.root].into(),
            ..RankActivity::default()
        }));
        let step = match self.settings.script {
            Some((_, ScriptPart::Task(step))) => Some(step),
            _ => None,
        };
        let activities = self.activities.as_ref().unwrap_or(&whole_command).iter();
        NodeReading {
            ranks: activities.map(|it| rank_reading(it, step, &self.trees, &self.gpus)).collect(),
            gpus: self.gpus.iter().filter_map(SampledGpu::live_reading).collect(),
            findings: self.recorder.iter().flat_map(|it| it.run.findings.clone()).collect(),
            ..NodeReading::default()
        }
    }

    /// Samples the command's processes and those on the GPUs. `elapsed` is `None` once the command
    /// has exited.
    fn sample_processes(&mut self, now: Instant, timestamp: Timestamp, elapsed: Option<Duration>) {
        let command_pids = Vec::from_iter(self.command.as_ref().map(|command| command.tree.root));
        let pids_by_gpu = self.gpus.iter().map(SampledGpu::users_pids).collect_vec();
        let all_pids = [command_pids.clone(), pids_by_gpu.concat()].concat();
        self.trees.refresh(all_pids.clone());
        let core_count =
            |cpus: &CpuSet| self.topology.as_ref().map_or(cpus.len(), |node| node.core_count(cpus));
        let mut uses = GpuUses::new();
        for (gpu, pids) in self.gpus.iter_mut().zip(&pids_by_gpu) {
            // In a container, the driver may not tell which processes use the GPU.
            let usage =
                self.trees.usage(if pids.is_empty() { &command_pids } else { pids }, core_count);
            gpu.cpu_load = usage.sample.get(&Quantity::CpuLoadPct).copied();
            for &pid in pids {
                uses.entry(pid).or_default().push(gpu.name.clone());
            }
        }

        let Some(SampledCommand { tree, placement }) = &mut self.command else { return };
        let usage = self.trees.usage(&command_pids, core_count);
        let mut entries = Vec::from_iter(tree.add(usage, now, timestamp, elapsed.is_none()));
        if let Some(elapsed) = elapsed
            && let Some(topology) = &self.topology
            && placement.is_due(elapsed)
        {
            entries.extend(placement.check(
                elapsed,
                topology,
                &self.trees.processes(&all_pids),
                &uses,
            ));
        }
        self.record(entries);
    }

    fn record(&mut self, entries: impl IntoIterator<Item = Entry>) {
        for entry in entries {
            match (&mut self.recorder, entry) {
                (Some(recorder), entry) => recorder.add(entry),
                (None, Entry::Finding(finding)) => {
                    _ = self.messages.send(&SamplerMessage::Finding(finding))
                }
                (None, _) => {}
            }
        }
    }

    fn finish(mut self) -> io::Result<()> {
        if let Some(live) = self.live.take() {
            live.finish();
        }
        if self.topology.is_none() {
            let message = "the GPU driver did not list its GPUs in time";
            let advice = "Check whether nvidia-smi works on this node.";
            let host = Entity::Host(host_name());
            self.record([Entry::Finding(Finding::new(
                Severity::Warning,
                Code::NotSampled,
                host,
                message,
                advice,
            ))]);
        }
        let termination = match self.stop {
            Some(StopReason::Finished(termination)) => Some(termination),
            Some(StopReason::SupervisorDied) => None,
            None if self.has_work() => Some(Termination { status: None, ..Termination::exited(0) }),
            None => Some(Termination::exited(1)),
        };
        let mut entries = self.gpus.drain(..).flat_map(SampledGpu::finish).collect_vec();
        // The kernels of a program that has used its GPU and ended well have all finished.
        if termination.is_some_and(Termination::is_clean)
            && self.profiler.as_ref().is_some_and(ProfilerState::has_seen_gpu_calls)
        {
            entries.retain(
                |entry| !matches!(entry, Entry::Finding(it) if it.code == Code::StalledGpu),
            );
        }
        if let Some(SampledCommand { tree, placement }) = self.command.take() {
            entries.extend(tree.finish().chain(placement.finish()));
        }
        if let Some(ports) = self.ports.take() {
            entries.extend(ports.finish().map(Entry::Finding));
        }
        self.record(entries);

        let mut summary = Summary::default();
        if let Some(recorder) = self.recorder {
            let mut recorded = recorder.end(termination);
            summary.gpus = recorded.run.gpus;
            summary.processes = recorded.run.processes.pop();
            summary.profiles = recorded.run.profiles;
            if self.profiler.is_some() {
                summary.withheld = recorded
                    .run
                    .findings
                    .into_iter()
                    .filter(|it| it.code.waits_for_profile())
                    .collect();
            }
            summary.run_dir = recorded.directory.map(|directory| directory.display().to_string());
        }
        self.messages.send(&SamplerMessage::Summary(summary))
    }
}

fn unidentified_finding(gpus: &[GpuRef], topology: &Topology) -> Finding {
    let variables = "CUDA_VISIBLE_DEVICES or ROCR_VISIBLE_DEVICES";
    let names = gpus.iter().join(", ");
    let (problem, advice) = if topology.gpus.is_empty() {
        ("this node shows no GPU", "If it has one, check whether nvidia-smi works there.")
    } else {
        (
            "rankwise cannot tell which of the node's GPUs that is",
            "If the node has GPUs of different models, set CUDA_DEVICE_ORDER=PCI_BUS_ID.",
        )
    };
    let message = format!("GPU {names} is not sampled: {variables} names it, but {problem}");
    Finding::new(Severity::Info, Code::NotSampled, Entity::Host(host_name()), message, advice)
}
