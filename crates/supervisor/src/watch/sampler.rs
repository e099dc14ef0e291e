//! The helper's side of a watch. This thread keeps the time and never calls a driver.

use std::io::{self, BufRead, BufReader};
use std::os::unix::net::UnixStream;
use std::sync::mpsc::{self, Receiver, Sender};
use std::thread;
use std::time::{Duration, Instant};

use itertools::Itertools;
use jiff::Timestamp;
use rankwise_linux::host_name;
use rankwise_model::finding::{Code, Finding, Severity};
use rankwise_model::hardware::{CpuSet, Topology};
use rankwise_model::run::{Entry, Node, Termination};
use rankwise_model::telemetry::Quantity;
use rankwise_placement::observe::GpuUses;
use rankwise_placement::{DetectedLauncher, LaunchContext, RankIdentity, RankOverrides};
use rankwise_process::legacy::helper::{self, send};
use rankwise_record::{Location, Recorder};
use rankwise_telemetry::Trees;

use super::gpu::WatchedGpu;
use super::placement::Placement;
use super::probe::Answer;
use super::selection::{Selection, select};
use super::tree::WatchedTree;
use super::turns::Turn;
use super::{SamplerMessage, SamplerRequest, Summary, WatchRequest};

/// How long a sample waits for a GPU. Twice this must be within the parent's grace.
const PATIENCE: Duration = Duration::from_millis(600);
/// A driver that nothing keeps loaded takes seconds for each GPU to start.
const PATIENCE_AT_START: Duration = Duration::from_secs(30);

enum Event {
    Selected(Box<Result<Selection, String>>),
    Answer(usize, Answer),
    /// `None` if the parent has died.
    Stop(Option<Termination>),
}

pub fn sample() -> io::Result<()> {
    helper::step_aside();
    let socket = helper::socket_to_parent()?;
    let mut lines = BufReader::new(socket.try_clone()?).lines().map_while(Result::ok);
    let SamplerRequest { request, command_pid } =
        serde_json::from_str(&lines.next().unwrap_or_default())?;
    let context = LaunchContext::own()?;
    let alone =
        RankOverrides { launcher: Some(DetectedLauncher::None), ..RankOverrides::default() };
    let launch = RankIdentity::detect(&context, RankOverrides::default())
        .or_else(|_| RankIdentity::detect(&context, alone))
        .map_err(io::Error::other)?;

    let (events, inbox) = mpsc::channel();
    let stop = events.clone();
    thread::spawn(move || {
        let ending = lines.next().and_then(|line| serde_json::from_str(&line).ok());
        let _ = stop.send(Event::Stop(ending));
    });
    let (selected, asking) =
        (events.clone(), (context.clone(), launch.clone(), request.only.clone()));
    thread::spawn(move || {
        let _ = selected.send(Event::Selected(select(&asking.0, &asking.1, &asking.2).into()));
    });

    let on_finding =
        |finding: &Finding| drop(send(&socket, &SamplerMessage::Finding(finding.clone())));
    let has_peers = !launch.is_alone() && command_pid.is_some();
    let recorder = request.in_full.then(|| {
        let location = Location::of_measurement(request.run_dir.clone().map(Into::into));
        let name = command_pid.and_then(|_| launch.unique_name(&context.env));
        Recorder::begin(&location, request.arguments.clone(), name, &on_finding)
    });
    let peers = has_peers.then(|| launch.clone());
    let placement = || Placement::new(&launch.id, Turn::new(peers.as_ref(), "placement"));
    let command = command_pid.map(|pid| (WatchedTree::new(pid, launch.rank), placement()));
    let (topology, gpus, trees, stop) = Default::default();
    Sampler {
        socket: &socket,
        request,
        launch,
        peers,
        events,
        inbox,
        recorder,
        topology,
        gpus,
        trees,
        command,
        stop,
    }
    .run()
}

struct Sampler<'a> {
    socket: &'a UnixStream,
    request: WatchRequest,
    launch: RankIdentity,
    /// The launch, if it has other ranks to share the GPUs with.
    peers: Option<RankIdentity>,
    events: Sender<Event>,
    inbox: Receiver<Event>,
    recorder: Option<Recorder<'a>>,
    /// `None` until the GPUs are selected.
    topology: Option<Topology>,
    gpus: Vec<WatchedGpu>,
    trees: Trees,
    command: Option<(WatchedTree, Placement)>,
    stop: Option<Option<Termination>>,
}

impl Sampler<'_> {
    fn run(mut self) -> io::Result<()> {
        let begun = Instant::now();
        let is_ready =
            move |sampler: &Self| sampler.topology.is_some() && !sampler.waits_for_gpus(begun);
        let patience = if self.command.is_some() { PATIENCE } else { PATIENCE_AT_START };
        self.listen(begun + patience, |sampler| {
            is_ready(sampler) || sampler.command.is_none() && sampler.stop.is_some()
        });

        // Each sample has its own time, so that one that is late delays no other.
        let (start, interval) = (Instant::now(), self.request.interval);
        let mut left = if self.has_work() { self.request.count.unwrap_or(u64::MAX) } else { 0 };
        while left > 0 {
            let is_last = self.stop.is_some();
            self.take_sample(begun, is_last);
            left = if is_last { 0 } else { left - 1 };
            let next =
                start + interval.mul_f64(start.elapsed().div_duration_f64(interval).floor() + 1.0);
            self.listen(next, |sampler| left == 0 || sampler.stop.is_some());
        }
        self.conclude()
    }

    fn has_work(&self) -> bool {
        self.command.is_some() || !self.gpus.is_empty()
    }

    fn waits_for_gpus(&self, since: Instant) -> bool {
        self.gpus.iter().any(|gpu| gpu.owes_answer(since))
    }

    fn listen(&mut self, deadline: Instant, is_done: impl Fn(&Self) -> bool) {
        while !is_done(self)
            && let Ok(event) =
                self.inbox.recv_timeout(deadline.saturating_duration_since(Instant::now()))
        {
            match event {
                Event::Selected(selection) => self.open(*selection),
                Event::Answer(gpu, answer) => {
                    let finding = self.gpus[gpu].hear(answer);
                    self.record(finding.map(Entry::Finding));
                }
                Event::Stop(ending) => self.stop = Some(ending),
            }
        }
    }

    fn open(&mut self, selection: Result<Selection, String>) {
        let Selection { topology, gpus, unknown } = selection.unwrap_or_else(|why| {
            let _ = send(self.socket, &SamplerMessage::Refused(why));
            Selection::default()
        });
        for (position, gpu) in gpus.into_iter().enumerate() {
            let events = self.events.clone();
            let answer = move |answer| drop(events.send(Event::Answer(position, answer)));
            let (has_command, peers) = (self.command.is_some(), self.peers.as_ref());
            self.gpus.push(WatchedGpu::open(gpu, &self.request, has_command, peers, answer));
        }
        if self.launch.is_node_leader() {
            let node = Node {
                host: host_name(),
                devices: Vec::new(),
                topology: Some(topology.clone().into()),
            };
            let subject = format!("{} GPU {}", host_name(), unknown.iter().join(", "));
            let message = "the variables name it, but which GPU that is cannot be told";
            let advice = "If the node has unlike GPUs, set CUDA_DEVICE_ORDER=PCI_BUS_ID.";
            let finding = Finding::new(Severity::Info, Code::NotSampled, subject, message, advice);
            self.record(
                [Entry::Node(node)]
                    .into_iter()
                    .chain(unknown.first().map(|_| Entry::Finding(finding))),
            );
        }
        self.topology = Some(topology);
    }

    fn take_sample(&mut self, begun: Instant, is_last: bool) {
        let (now, taken) = (Instant::now(), Timestamp::now());
        self.gpus.iter_mut().for_each(|gpu| gpu.ask(is_last));
        self.listen(now + PATIENCE, |sampler| !sampler.waits_for_gpus(now));
        if !self.request.columns.is_empty() && !is_last {
            let rows = self.gpus.iter().filter_map(WatchedGpu::row).collect();
            let _ = send(self.socket, &SamplerMessage::Rows(taken, rows));
        }
        if !self.request.in_full {
            return self.gpus.iter_mut().for_each(WatchedGpu::forget_sample);
        }
        if is_last || self.trees.is_due() {
            self.sample_processes(now, taken, (!is_last).then(|| now - begun));
        }
        let entries = self.gpus.iter_mut().flat_map(|gpu| gpu.digest(now, taken)).collect_vec();
        self.record(entries);
    }

    /// `elapsed` is `None` once the command has ended.
    fn sample_processes(&mut self, now: Instant, taken: Timestamp, elapsed: Option<Duration>) {
        let own = Vec::from_iter(self.command.as_ref().map(|(tree, _)| tree.root));
        let on_gpus = self.gpus.iter().map(WatchedGpu::own_pids).collect_vec();
        let all = [own.clone(), on_gpus.concat()].concat();
        self.trees.refresh(all.clone());
        let cores =
            |cpus: &CpuSet| self.topology.as_ref().map_or(cpus.len(), |node| node.core_count(cpus));
        let mut uses = GpuUses::new();
        for (gpu, pids) in self.gpus.iter_mut().zip(&on_gpus) {
            // In a container the driver may not tell who uses it.
            let feeders = if pids.is_empty() { &own } else { pids };
            gpu.cpu_load =
                self.trees.usage(feeders, cores).sample.get(&Quantity::CpuLoadPct).copied();
            pids.iter().for_each(|&pid| uses.entry(pid).or_default().push(gpu.name.clone()));
        }

        let Some((tree, placement)) = &mut self.command else { return };
        let usage = self.trees.usage(&own, cores);
        let mut entries = Vec::from_iter(tree.digest(usage, now, taken, elapsed.is_none()));
        if let Some((elapsed_s, topology)) =
            elapsed.map(|time| time.as_secs_f64()).zip(self.topology.as_ref())
            && placement.is_due(elapsed_s)
        {
            entries.extend(placement.look(elapsed_s, topology, &self.trees.processes(&all), &uses));
        }
        self.record(entries);
    }

    fn record(&mut self, entries: impl IntoIterator<Item = Entry>) {
        for entry in entries {
            match (&mut self.recorder, entry) {
                (Some(recorder), entry) => recorder.add(entry),
                (None, Entry::Finding(finding)) => {
                    drop(send(self.socket, &SamplerMessage::Finding(finding)))
                }
                (None, _) => {}
            }
        }
    }

    fn conclude(mut self) -> io::Result<()> {
        if self.topology.is_none() {
            let (message, advice) = (
                "the driver did not list its GPUs in time",
                "See whether nvidia-smi works on this node.",
            );
            self.record([Entry::Finding(Finding::new(
                Severity::Warning,
                Code::NotSampled,
                host_name(),
                message,
                advice,
            ))]);
        }
        let had_work = self.has_work();
        let mut entries = self.gpus.drain(..).flat_map(WatchedGpu::conclude).collect_vec();
        if let Some((tree, placement)) = self.command.take() {
            entries.extend(tree.conclude().chain(placement.conclude()));
        }
        self.record(entries);

        let by_count =
            Termination { at: Timestamp::now(), signal: None, status: (!had_work).then_some(1) };
        let summary = self
            .recorder
            .map(|recorder| recorder.end(self.stop.unwrap_or(Some(by_count))))
            .map(|mut outcome| Summary {
                gpus: outcome.run.gpus,
                processes: outcome.run.processes.pop(),
                run_dir: outcome.directory.map(|directory| directory.display().to_string()),
            });
        send(self.socket, &SamplerMessage::Summary(summary.unwrap_or_default()))
    }
}
