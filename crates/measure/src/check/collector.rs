//! Collects the node checks of all ranks. They meet in the record and not in an MPI collective, so
//! that waiting for a dead node can time out.

use std::path::{Path, PathBuf};
use std::thread;
use std::time::{Duration, Instant};

use itertools::Itertools;
use jiff::Timestamp;
use rankwise_compute::Inventory;
use rankwise_model::check::{NodeCheck, Part, PartKind, Stage};
use rankwise_model::env::Env;
use rankwise_model::finding::{Code, Entity, Finding, Severity};
use rankwise_model::hardware::{DeviceId, DeviceInfo, HostList};
use rankwise_model::run::{Entry, Termination};
use rankwise_placement::{DetectedLauncher, RankIdentity};
use rankwise_process::stop::Stop;
use rankwise_record::{Entries, Location, Recorder, Samples};

use super::OwnCheck;
use super::network::{NetworkError, NetworkTest};
use super::network_plan::{NetworkPlan, network_checks};
use super::request::CheckRequest;
use crate::mpi_rank::MpiRank;

/// The root waits this long for the other nodes to read the checks of all.
const SHARING_TIMEOUT: Duration = Duration::from_secs(15);

pub struct Collector<'a> {
    request: &'a CheckRequest,
    stop: &'a Stop,
    recorder: Recorder<'a>,
    role: Role,
    is_node_leader: bool,
    /// The nodes of the launch, if they are known.
    hosts: HostList,
    /// This rank's part in the test of the network, if the launch has other ranks.
    network: Option<NetworkTest<'a>>,
    /// The name under which rank 0 announces its plan for the network.
    topic: String,
    start: Instant,
}

/// A rank's part in collecting the checks.
#[derive(Debug, Clone, Copy)]
enum Role {
    /// It collects the checks of all ranks, of which there are this many.
    Root(u32),
    /// The root of a launch of this size collects its check.
    Member(u32),
    /// It collects the checks of this many ranks of its own node, since the nodes cannot meet.
    NodeLeader(u32),
    NodeMember,
}

pub struct Collected {
    pub checks: Vec<NodeCheck>,
    pub directory: Option<PathBuf>,
}

impl<'a> Collector<'a> {
    /// Opens the record that the ranks share, and decides which rank collects.
    pub fn begin(
        request: &'a CheckRequest,
        location: Option<&Location>,
        identity: &RankIdentity,
        env: &Env,
        stop: &'a Stop,
        on_finding: &'a dyn Fn(&Finding),
    ) -> Self {
        let mut size = identity.size(env);
        let is_in_job = matches!(location, Some(Location::Attempt(_)));
        let mut hosts = HostList::default();
        if identity.launcher == DetectedLauncher::Slurm && size > Some(1) {
            hosts = env.parse("SLURM_STEP_NODELIST").unwrap_or_default();
        }
        let mut global_name = identity.global_name(env);
        let ranks_meet = location.is_some();
        let rank = MpiRank::detect(identity, env).filter(|_| ranks_meet);
        let mut network = rank.map(|rank| NetworkTest::new(rank, request, stop));
        // PALS and aprun name a launch, but do not tell its size.
        let needs_mpi = size.is_none() || global_name.is_none() && size != identity.local_size;
        if needs_mpi
            && !is_in_job
            && let Some(test) = &mut network
        {
            match test.describe_launch() {
                Ok(launch) => {
                    global_name = global_name.or(Some(launch.name));
                    size = Some(launch.size);
                    hosts = launch.hosts;
                }
                Err(error) => on_finding(&nodes_cannot_meet(error)),
            }
        }
        let size_to_collect = size.filter(|_| global_name.is_some() || is_in_job);
        let role = match (size_to_collect, identity.local_size) {
            _ if !ranks_meet => Role::NodeLeader(1),
            (Some(size), _) if identity.rank == 0 => Role::Root(size),
            (Some(size), _) => Role::Member(size),
            (None, Some(local_size)) if identity.is_node_leader() => Role::NodeLeader(local_size),
            (None, Some(_)) => Role::NodeMember,
            // No rank knows whom to wait for, so each reports its own check.
            (None, None) => Role::NodeLeader(1),
        };
        let topic = format!("network-{}", global_name.as_deref().unwrap_or_default());
        let name = global_name.or_else(|| identity.unique_name(env));
        log::debug!("the launch is named {name:?}, and this rank is its {role:?}");
        let mut recorder = match location {
            Some(location) => {
                Recorder::begin(location, rankwise_process::own_argv(), name, on_finding)
            }
            None => Recorder::unrecorded(on_finding),
        };
        // A job's record shows by itself that a task has not ended.
        if !is_in_job {
            recorder.add(Entry::NodeCheck(request.empty_check().into()));
        }
        if let (Role::Root(2..), Some(directory)) = (role, recorder.directory()) {
            // If this fails, the other ranks report for themselves.
            let _ = Entries(&directory).announce(&presence_topic(&topic), &true);
        }
        let is_node_leader = identity.is_node_leader();
        Self {
            request,
            stop,
            recorder,
            role,
            is_node_leader,
            hosts,
            network,
            topic,
            start: Instant::now(),
        }
    }

    /// Records this rank's check, tests the network together with the other ranks, and returns all
    /// checks unless another rank collects them. One rank on each node calls `on_each_node` with them.
    pub fn finish(
        mut self,
        own: OwnCheck,
        on_stage: &dyn Fn(String),
        on_each_node: Option<impl Fn(&[NodeCheck])>,
    ) -> Option<Collected> {
        let mut checks = Vec::new();
        self.record([own.check], &mut checks);
        let directory = self.recorder.directory();
        on_stage("waiting for the other ranks".to_owned());
        if let (Role::Member(size), Some(directory)) = (self.role, &directory)
            && !self.finds_root(size, directory)
        {
            self.recorder.add(Entry::Finding(root_is_missing(directory)));
            self.role = Role::NodeLeader(1);
        }
        if let (Role::Root(count @ 2..) | Role::NodeLeader(count @ 2..), Some(directory)) =
            (self.role, &directory)
        {
            self.collect(count, directory, &mut checks);
        }
        if self.request.has_stage(Stage::Network) {
            let network =
                self.test_network(own.network_gpu, &checks, directory.as_deref(), on_stage);
            self.record(network, &mut checks);
        }
        if let Some(on_each_node) = on_each_node {
            self.share_with_nodes(&checks, directory.as_deref(), on_each_node);
        }
        let end = Termination { at: Timestamp::now(), signal: self.stop.signal(), status: None };
        let directory = self.recorder.end(Some(end)).directory;
        if let Some(network) = self.network {
            network.finalize();
        }
        let is_collector = matches!(self.role, Role::Root(_) | Role::NodeLeader(_));
        (is_collector || directory.is_none()).then_some(Collected { checks, directory })
    }

    fn record(&mut self, new: impl IntoIterator<Item = NodeCheck>, checks: &mut Vec<NodeCheck>) {
        for check in new {
            self.recorder.add(Entry::NodeCheck(check.clone().into()));
            checks.push(check);
        }
    }

    /// Checks that the root records in the same directory. This waits as long as the root would wait
    /// for this rank, since a launcher may end the root once this rank has exited.
    fn finds_root(&self, size: u32, directory: &Path) -> bool {
        let look = || Entries(directory).announcement::<bool>(&presence_topic(&self.topic));
        let is_found = look().or_else(|| self.poll(size, self.grace_period(), look));
        is_found.is_some() || self.stop.signal().is_some()
    }

    /// Gives one rank on each node the checks of all, since a node's verdict depends on the others.
    fn share_with_nodes(
        &self,
        checks: &[NodeCheck],
        directory: Option<&Path>,
        on_each_node: impl Fn(&[NodeCheck]),
    ) {
        let topic = format!("after-{}", self.topic);
        match (self.role, directory) {
            _ if self.stop.signal().is_some() => {}
            (Role::Root(size @ 2..), Some(directory)) => {
                on_each_node(checks);
                if Entries(directory).announce(&topic, &true).is_ok() {
                    // A launcher ends the other ranks as soon as this one exits with a failure.
                    let running = || Entries(directory).read(Samples::None, drop).ok();
                    self.poll(size, SHARING_TIMEOUT, || running().filter(|&ranks| ranks <= 1));
                }
            }
            (Role::Root(_) | Role::NodeLeader(_), _) => on_each_node(checks),
            (Role::Member(size), Some(directory)) if self.is_node_leader => {
                let is_complete = || Entries(directory).announcement::<bool>(&topic);
                self.poll(size, self.member_timeout(), is_complete);
                if self.stop.signal().is_none() {
                    on_each_node(recorded_checks(directory).as_deref().unwrap_or(checks));
                }
            }
            (Role::Member(_), None) if self.is_node_leader => on_each_node(checks),
            (Role::Member(_) | Role::NodeMember, _) => {}
        }
    }

    /// Returns the extra time that another node gets, since it may time out in each of its stages.
    fn grace_period(&self) -> Duration {
        3 * self.request.workers.timeout
    }

    /// Returns a time that outlasts the root's wait, even if this rank has had nothing to test.
    fn member_timeout(&self) -> Duration {
        let test_time = self.start.elapsed().max(self.request.burn_time());
        3 * test_time + 10 * self.request.workers.timeout
    }

    /// Calls `look` until it finds something. The more ranks there are, the less often it looks.
    fn poll<T>(
        &self,
        ranks: u32,
        limit: Duration,
        mut look: impl FnMut() -> Option<T>,
    ) -> Option<T> {
        let deadline = Instant::now() + limit;
        while Instant::now() < deadline && self.stop.signal().is_none() {
            thread::sleep(Duration::from_millis(200 + u64::from(ranks).min(5000)));
            if let Some(found) = look() {
                return Some(found);
            }
        }
        None
    }

    /// Waits for the checks of `count` ranks, and records those that never come as not tested.
    fn collect(&mut self, count: u32, directory: &Path, checks: &mut Vec<NodeCheck>) {
        let is_wanted = |check: &NodeCheck| {
            matches!(self.role, Role::Root(_)) || check.host == self.request.node_name
        };
        // Another node may have more memory to test than this one.
        self.poll(count, self.start.elapsed() + self.grace_period(), || {
            *checks = recorded_checks(directory)?.into_iter().filter(is_wanted).collect();
            (checks.len() >= count as usize).then_some(())
        });
        self.record(placeholders(checks, count, &self.hosts), checks);
    }

    /// Returns the checks of the nodes' networks, which only the collecting rank gets.
    fn test_network(
        &mut self,
        gpu: Option<DeviceInfo>,
        checks: &[NodeCheck],
        directory: Option<&Path>,
        on_stage: &dyn Fn(String),
    ) -> Vec<NodeCheck> {
        let plan = match (self.role, directory) {
            (Role::Root(size @ 2..), Some(directory)) => {
                let plan = NetworkPlan::choose(checks, size);
                match Entries(directory).announce(&self.topic, &plan) {
                    Ok(()) => plan,
                    Err(error) => NetworkPlan::Impossible(error.to_string()),
                }
            }
            (Role::Member(size), Some(directory)) => {
                let look = || Entries(directory).announcement(&self.topic);
                self.poll(size, self.member_timeout(), look).unwrap_or(NetworkPlan::OneNode)
            }
            _ => NetworkPlan::OneNode,
        };
        let measure = |from_gpus: bool| {
            on_stage("testing the network".to_owned());
            let cpu = Inventory::discover_for(&[]).get(DeviceId::Cpu).cloned();
            let device = if from_gpus { gpu.or(cpu) } else { cpu };
            let (test, device) = self.network.as_mut().zip(device)?;
            Some(test.measure(device))
        };
        let outcome = match plan {
            NetworkPlan::Measure { from_gpus } => measure(from_gpus),
            _ => None,
        };
        if matches!(self.role, Role::Member(_) | Role::NodeMember) {
            return Vec::new();
        }
        network_checks(self.request, checks, &plan, outcome)
    }
}

fn presence_topic(topic: &str) -> String {
    format!("before-{topic}")
}

fn root_is_missing(directory: &Path) -> Finding {
    let problem = "rank 0 has not recorded here, so this rank reports for itself";
    let advice = "To compare the nodes, give --run-dir a directory that they all share.";
    let subject = Entity::File { path: directory.display().to_string(), line: None };
    Finding::new(Severity::Warning, Code::NotTested, subject, problem, advice)
}

fn nodes_cannot_meet(error: NetworkError) -> Finding {
    let problem = match error {
        NetworkError::NoMpi(error) => error.problem,
        NetworkError::Broken(reason) => format!("MPI did not start, since {reason}"),
    };
    let advice = "Each node is judged on its own. To compare them, run: rankwise report RUN...";
    let subject = Entity::Software("MPI".to_owned());
    Finding::new(Severity::Warning, Code::WrongMpi, subject, problem, advice)
}

/// Returns the finished checks in the record, unless it is unreadable or has none.
fn recorded_checks(directory: &Path) -> Option<Vec<NodeCheck>> {
    let mut checks = Vec::new();
    let read = Entries(directory).read(Samples::None, |entry| {
        if let Entry::NodeCheck(check) = entry
            && !check.is_start_mark()
        {
            checks.push(*check);
        }
    });
    (read.is_ok() && !checks.is_empty()).then_some(checks)
}

/// Returns checks that mark the nodes of the ranks without a result as not tested.
fn placeholders(checks: &[NodeCheck], expected: u32, hosts: &HostList) -> Vec<NodeCheck> {
    let silent = (expected as usize).saturating_sub(checks.len());
    let placeholder = |host: &str, kind, name: &str| {
        let untested = Some(format!(
            "{silent} of {expected} ranks recorded no result, because they hang, have died, or do not share --run-dir"
        ));
        let part = Part { kind, name: name.to_owned(), untested, ..Part::default() };
        NodeCheck { host: host.to_owned(), parts: vec![part], ..NodeCheck::default() }
    };
    let ranks_by_host = checks.iter().counts_by(|check| &check.host);
    let ranks_per_node = ranks_by_host.values().copied().max().unwrap_or(0);
    let silent_hosts = hosts.0.iter().filter(|host| !ranks_by_host.contains_key(host));
    let mut placeholders =
        silent_hosts.map(|host| placeholder(host, PartKind::Task, "")).collect_vec();
    if silent > placeholders.len() * ranks_per_node {
        // The other silent ranks are probably on the nodes with the fewest results.
        for (host, _) in ranks_by_host.iter().min_set_by_key(|(_, count)| **count) {
            placeholders.push(placeholder(host, PartKind::Gpu, "ranks"));
        }
    }
    placeholders
}
