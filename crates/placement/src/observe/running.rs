//! Ranks that are already running, seen through `/proc`.

use std::collections::{BTreeMap, HashMap};

use itertools::Itertools;
use rankwise_linux::Process;
use rankwise_model::binding::ThreadBinding;
use rankwise_model::hardware::{CpuSet, GpuRef, Topology};
use rankwise_process::is_own_helper;

use super::{RankObservation, compute_threads};
use crate::marker::Marker;
use crate::visible::View;
use crate::{DetectedLauncher, LaunchContext, RankIdentity, RankOverrides, launch};

/// For each process, the GPUs on which the driver says that it computes.
pub type GpuUses = HashMap<u32, Vec<GpuRef>>;

const SLURMS_NODE: &str = "SLURMD_NODENAME";

/// The user's ranks on this node, by launch. The shell that asks is not one, even inside a step.
pub fn running_ranks(topology: &Topology, uses: &GpuUses) -> Vec<Vec<RankObservation>> {
    let askers = Process::ancestry(std::process::id()).map(|process| process.pid).collect_vec();
    let all = Process::all_of_this_user()
        .into_iter()
        .filter(|process| !askers.contains(&process.pid))
        .collect_vec();
    let own_node = std::env::var(SLURMS_NODE).ok();
    let candidates = all
        .iter()
        .filter_map(Candidate::new)
        .filter(|one| one.is_rank() && one.is_on(own_node.as_deref()))
        .collect_vec();

    // A task that has started an inner launcher's ranks is their starter, not one of them.
    let parents: HashMap<u32, u32> =
        all.iter().map(|process| (process.pid, process.parent)).collect();
    let by_pid: HashMap<u32, &Candidate> = candidates.iter().map(|c| (c.process.pid, c)).collect();
    let outer = candidates.iter().flat_map(|inner| {
        let above = std::iter::successors(Some(inner.process.pid), |pid| parents.get(pid).copied());
        above
            .take(all.len())
            .filter_map(|pid| by_pid.get(&pid))
            .filter(|outer| outer.launch.id != inner.launch.id)
    });
    let outer: Vec<_> = outer.map(|candidate| candidate.key()).unique().collect();

    let by_rank =
        candidates.iter().filter(|c| !outer.contains(&c.key())).into_group_map_by(|c| c.key());
    let mut launches: BTreeMap<&str, Vec<RankObservation>> = BTreeMap::new();
    for ((launch, _), processes) in by_rank.iter().sorted_by_key(|(key, _)| *key) {
        launches
            .entry(launch)
            .or_default()
            .extend(busiest(processes.iter().copied()).map(|c| c.report(topology, uses)));
    }
    launches.into_values().collect()
}

/// The one of a rank's `processes` that does its work.
pub fn busiest_process(
    topology: &Topology,
    processes: &[Process],
    uses: &GpuUses,
) -> Option<RankObservation> {
    let candidates = processes.iter().filter_map(Candidate::new).collect_vec();
    Some(busiest(candidates.iter())?.report(topology, uses))
}

/// The program, not the scripts around it; of equals, the one that started last.
fn busiest<'a>(candidates: impl Iterator<Item = &'a Candidate<'a>>) -> Option<&'a Candidate<'a>> {
    candidates.max_by_key(|candidate| (candidate.process.cpu_time, candidate.process.pid))
}

struct Candidate<'a> {
    process: &'a Process,
    context: LaunchContext,
    launch: RankIdentity,
}

impl<'a> Candidate<'a> {
    fn new(process: &'a Process) -> Option<Self> {
        if is_own_helper(process) {
            return None;
        }
        let context = LaunchContext::of(process)?;
        let launch = RankIdentity::detect(&context, RankOverrides::default()).ok()?;
        Some(Self { process, context, launch })
    }

    fn is_rank(&self) -> bool {
        let env = &self.context.env;
        let is_launcher = launch::is_daemon(&self.process.name) || self.process.name == "srun";
        // A batch script has no step, and salloc's shell has one with a huge number.
        let is_step = env.parse::<i32>("SLURM_STEP_ID").is_some_and(|step| step >= 0);
        let is_launched = match self.launch.launcher {
            DetectedLauncher::None => false,
            DetectedLauncher::Slurm => is_step || !self.launch.is_alone(),
            _ => true,
        };
        !is_launcher && (is_launched || Marker::of(&self.launch, env).is_some())
    }

    /// One machine can be several of Slurm's nodes. Other launchers may copy the name from elsewhere.
    fn is_on(&self, node: Option<&str>) -> bool {
        let its = self
            .context
            .env
            .get(SLURMS_NODE)
            .filter(|_| self.launch.launcher == DetectedLauncher::Slurm);
        its.zip(node).is_none_or(|(its, node)| its == node)
    }

    fn key(&self) -> (&str, u32) {
        (&self.launch.id, self.launch.rank)
    }

    fn report(&self, topology: &Topology, uses: &GpuUses) -> RankObservation {
        let (topology, gpus) = self.gpus(topology);
        let mut report = RankObservation::new(&topology, &self.context, &self.launch, gpus);
        if let Some(used) = uses.get(&self.process.pid) {
            let visible = &report.observed.visible_gpus;
            let as_it_calls_it = |gpu| {
                visible
                    .iter()
                    .find(|seen| seen.identity() == GpuRef::identity(gpu))
                    .unwrap_or(gpu)
                    .clone()
            };
            report.observed.binding.gpus = used.iter().map(as_it_calls_it).collect();
        }
        let tasks = self.process.threads();
        let observed = &mut report.observed;
        observed.pid = self.process.pid;
        observed.program.clone_from(&self.process.name);
        observed.gpus_from_runtime = false;
        observed.binding.memory = self.process.memory_policy();
        observed.binding.cpus |= &tasks.iter().map(|task| &task.affinity).collect::<CpuSet>();
        let computing = compute_threads::count(self.process.pid, &tasks);
        // OMP_NUM_THREADS says nothing of a program that has not started so many threads.
        let team = observed.binding.threads.filter(|&team| team as usize <= tasks.len());
        observed.binding.threads = Some(team.unwrap_or(1).max(computing));
        // Libraries keep dozens of helper threads asleep.
        let is_telling =
            |task: &rankwise_linux::Thread| task.running || task.affinity != self.context.affinity;
        let shown = (0..).zip(tasks).filter(|(position, task)| *position == 0 || is_telling(task));
        observed.threads = shown
            .map(|(thread, task)| ThreadBinding { thread, hwt: task.last_cpu, cpus: task.affinity })
            .collect();
        report
    }

    /// The node as this process sees it from its own cgroup, and the GPUs that it has opened.
    fn gpus(&self, topology: &Topology) -> (Topology, Option<Vec<GpuRef>>) {
        let files = self.process.open_files();
        let is_open =
            |file: &Option<String>| file.as_ref().is_some_and(|file| files.contains(file));
        let opened = topology.gpus.iter().filter(|gpu| is_open(&gpu.device_file)).collect_vec();
        let own_cgroup = Process::with_id(std::process::id()).and_then(|own| own.device_cgroup());
        let mut seen = topology.clone();
        if self.context.in_job_cgroup && self.process.device_cgroup() != own_cgroup {
            // Its numbers count within GPUs that only its open files can tell.
            seen.gpus.retain(|_| !opened.is_empty());
            seen.gpus.iter_mut().for_each(|gpu| gpu.accessible = is_open(&gpu.device_file));
        }
        if opened.is_empty() {
            return (seen, None);
        }
        // A program can narrow its variables after it has started, as Python programs do.
        let mut gpus = View::new(&seen, &self.context.env).effective();
        gpus.retain(|gpu| opened.iter().any(|open| Some(open.at.pci) == gpu.pci));
        if gpus.is_empty() {
            gpus = opened.iter().enumerate().map(|(number, gpu)| gpu.named(number)).collect();
        }
        (seen, Some(gpus))
    }
}
