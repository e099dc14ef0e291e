//! Observes ranks that are already running, through `/proc`.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::iter::successors;

use itertools::Itertools;
use rankwise_linux::Process;
use rankwise_model::binding::ThreadBinding;
use rankwise_model::hardware::{Gpu, GpuRef, Topology};
use rankwise_process::is_own_helper;

use super::compute_threads;
use super::observation::RankObservation;
use crate::gpu_view::GpuView;
use crate::launch::{self, DetectedLauncher, LaunchContext, RankIdentity, RankOverrides};

/// Maps a process id to the GPUs on which the driver says that the process computes.
pub type GpuUses = HashMap<u32, Vec<GpuRef>>;

/// Returns the user's ranks on this node, grouped by launch. The calling process and its ancestors
/// are left out, even inside a job step.
pub fn running_ranks(topology: &Topology, uses: &GpuUses) -> Vec<Vec<RankObservation>> {
    let callers = Process::ancestry(std::process::id()).map(|process| process.pid).collect_vec();
    let mut processes = Process::all_of_this_user();
    processes.retain(|process| !callers.contains(&process.pid));
    let this_node = std::env::var("SLURMD_NODENAME").ok();
    let mut candidates = processes.iter().filter_map(Candidate::new).collect_vec();
    candidates.retain(|candidate| candidate.is_rank() && candidate.is_on(this_node.as_deref()));

    let outer_ranks = outer_ranks(&processes, &candidates);
    let inner = candidates.iter().filter(|candidate| !outer_ranks.contains(&candidate.key()));
    let by_rank = BTreeMap::from_iter(inner.into_group_map_by(|candidate| candidate.key()));
    let mut launches: BTreeMap<&str, Vec<RankObservation>> = BTreeMap::new();
    for ((launch_id, _), of_rank) in by_rank {
        let observation = busiest(of_rank).map(|candidate| candidate.observe(topology, uses));
        launches.entry(launch_id).or_default().extend(observation);
    }
    launches.into_values().collect()
}

/// Returns which rank `process` belongs to, if it is a rank's.
pub fn rank_identity(process: &Process) -> Option<RankIdentity> {
    Some(Candidate::new(process).filter(Candidate::is_rank)?.identity)
}

/// Observes the one of a rank's `processes` that does its work.
pub fn busiest_process(
    topology: &Topology,
    processes: &[Process],
    uses: &GpuUses,
) -> Option<RankObservation> {
    let candidates = processes.iter().filter_map(Candidate::new).collect_vec();
    Some(busiest(&candidates)?.observe(topology, uses))
}

/// Picks the program rather than the scripts around it. Of equals, it picks the last to start.
fn busiest<'a>(
    candidates: impl IntoIterator<Item = &'a Candidate<'a>>,
) -> Option<&'a Candidate<'a>> {
    candidates
        .into_iter()
        .max_by_key(|candidate| (candidate.process.cpu_time, candidate.process.pid))
}

/// Returns the keys of the ranks that have started a nested launch, such as an srun task that runs
/// torchrun. They do no work themselves.
fn outer_ranks<'a>(processes: &[Process], candidates: &'a [Candidate]) -> HashSet<(&'a str, u32)> {
    let parents: HashMap<_, _> = processes.iter().map(|it| (it.pid, it.parent)).collect();
    let by_pid: HashMap<_, _> = candidates.iter().map(|it| (it.process.pid, it)).collect();
    let mut keys = HashSet::new();
    for inner in candidates {
        // The limit ends a loop, which a reused process id could make.
        let ancestry = successors(Some(inner.process.pid), |pid| parents.get(pid).copied());
        for outer in ancestry.take(processes.len()).filter_map(|pid| by_pid.get(&pid)) {
            if outer.identity.id != inner.identity.id {
                keys.insert(outer.key());
            }
        }
    }
    keys
}

/// A process that may belong to a rank.
struct Candidate<'a> {
    process: &'a Process,
    context: LaunchContext,
    identity: RankIdentity,
}

impl<'a> Candidate<'a> {
    fn new(process: &'a Process) -> Option<Self> {
        if is_own_helper(process) {
            return None;
        }
        let context = LaunchContext::of(process)?;
        let identity = RankIdentity::detect(&context, RankOverrides::default()).ok()?;
        Some(Self { process, context, identity })
    }

    fn is_rank(&self) -> bool {
        let env = &self.context.env;
        let is_launcher = launch::is_daemon(&self.process.name) || self.process.name == "srun";
        // A batch script has no step id, and salloc's shell has one that is too large for an i32.
        let is_step = env.parse::<i32>("SLURM_STEP_ID").is_some_and(|step| step >= 0);
        let is_launched = match self.identity.launcher {
            DetectedLauncher::None => false,
            DetectedLauncher::Slurm => is_step || !self.identity.is_alone(),
            _ => true,
        };
        !is_launcher && (is_launched || self.identity.is_bound(env))
    }

    /// One machine can be several Slurm nodes. Only srun's ranks are sure to have their own node's
    /// name, since other launchers may copy it from the first node.
    fn is_on(&self, slurm_node: Option<&str>) -> bool {
        let own = self.context.env.get("SLURMD_NODENAME");
        self.identity.launcher != DetectedLauncher::Slurm
            || own.zip(slurm_node).is_none_or(|(own, node)| own == node)
    }

    /// Returns the launch id and the rank, which all processes of one rank have in common.
    fn key(&self) -> (&str, u32) {
        (&self.identity.id, self.identity.rank)
    }

    fn observe(&self, topology: &Topology, uses: &GpuUses) -> RankObservation {
        let files = self.process.open_files();
        let is_open = |gpu: &Gpu| gpu.device_file.as_ref().is_some_and(|file| files.contains(file));
        let topology = self.topology_in_cgroup(topology, is_open);
        let open = topology.gpus.iter().filter(|gpu| is_open(gpu)).collect_vec();
        let gpus = (!open.is_empty()).then(|| self.name_open_gpus(&topology, &open));
        let mut observation = RankObservation::new(&topology, &self.context, &self.identity, gpus);

        let observed = &mut observation.observed;
        if let Some(used) = uses.get(&self.process.pid) {
            let with_ranks_name = |gpu: &GpuRef| {
                let mut visible = observed.visible_gpus.iter();
                visible.find(|known| known.identity() == gpu.identity()).unwrap_or(gpu).clone()
            };
            observed.binding.gpus = used.iter().map(with_ranks_name).collect();
        }
        let threads = self.process.threads();
        observed.pid = self.process.pid;
        observed.program.clone_from(&self.process.name);
        observed.gpus_from_runtime = false;
        observed.binding.memory = self.process.memory_policy();
        observed.binding.cpus |= &threads.iter().map(|thread| &thread.affinity).collect();
        // OMP_NUM_THREADS says nothing about a program that has not started that many threads.
        let team = observed.binding.threads.filter(|&team| team as usize <= threads.len());
        let computing = compute_threads::count(self.process.pid, &threads);
        observed.binding.threads = Some(team.unwrap_or(1).max(computing));
        for (index, thread) in (0..).zip(threads) {
            // Libraries keep dozens of helper threads asleep, which are not worth showing.
            if index == 0 || thread.running || thread.affinity != self.context.affinity {
                let hwt = thread.last_cpu;
                observed.threads.push(ThreadBinding { thread: index, hwt, cpus: thread.affinity });
            }
        }
        observation
    }

    /// Returns the node as the process sees it. In another device cgroup, it numbers only the GPUs
    /// that it can open, and its open files are the only sign of which those are.
    fn topology_in_cgroup(&self, topology: &Topology, is_open: impl Fn(&Gpu) -> bool) -> Topology {
        let mut topology = topology.clone();
        let own_cgroup = || Process::own()?.device_cgroup();
        if self.context.in_job_cgroup && self.process.device_cgroup() != own_cgroup() {
            if !topology.gpus.iter().any(&is_open) {
                topology.gpus.clear();
            }
            for gpu in &mut topology.gpus {
                gpu.accessible = is_open(gpu);
            }
        }
        topology
    }

    /// Names the GPUs that the process has open. Its environment alone may list more, because a
    /// program can narrow its variables after it has started, as Python programs do.
    fn name_open_gpus(&self, topology: &Topology, open: &[&Gpu]) -> Vec<GpuRef> {
        let mut gpus = GpuView::new(topology, &self.context.env).visible();
        gpus.retain(|gpu| open.iter().any(|open| Some(open.at.pci) == gpu.pci));
        if gpus.is_empty() {
            gpus = open.iter().enumerate().map(|(index, gpu)| gpu.named(index)).collect();
        }
        gpus
    }
}
