//! Applies one rank's part of a plan to the calling thread, from which `exec` inherits it.

use rankwise_linux::{affinity, memory_policy};
use rankwise_model::binding::{Binding, MemoryMode, MemoryPolicy};
use rankwise_model::env::Env;
use rankwise_model::finding::{Code, Finding, Severity};
use rankwise_model::hardware::{CpuSet, PciAddress, Topology};

use crate::judge::{self, Job, Rank};
use crate::marker::{self, Marker};
use crate::plan::memory;
use crate::pool::GpuShare;
use crate::{
    DetectedLauncher, EnvChanges, Error, LaunchContext, Planner, Pool, RankIdentity, Request,
    Result, Visibility,
};

/// What is left to do, and to say, once the thread is bound.
#[derive(Debug, Clone)]
pub struct RankPlacement {
    pub binding: Binding,
    pub changes: EnvChanges,
    /// Each is with one rank of the node only, so that it is printed once.
    pub findings: Vec<Finding>,
}

pub fn bind(
    topology: &Topology,
    context: &LaunchContext,
    launch: &RankIdentity,
    request: &Request,
) -> Result<RankPlacement> {
    let mut bound = RankPlacement::decide(topology, context, launch, request)?;
    let wanted = bound.binding.cpus.clone();
    let answer = affinity::set(&wanted).and_then(|()| affinity::own());
    if answer.as_ref().ok() != Some(&wanted) {
        let given = answer.map_or_else(|error| error.to_string(), |cpus| format!("it gave {cpus}"));
        let message = format!("the kernel refused CPUs {wanted}: {given}");
        if request.cpus.is_some() {
            return Err(Error(format!("--cpu-affinity: {message}")));
        }
        let (subject, advice) =
            (format!("rank {}", launch.rank), "rankwise topo shows what this job may use.");
        bound.findings.push(Finding::new(
            Severity::Warning,
            Code::Unbound,
            subject,
            message,
            advice,
        ));
    }

    let inherited = memory_policy::own();
    if inherited.mode == MemoryMode::Interleave && request.mems.is_none() {
        // No launcher interleaves, so the user asked for it.
        bound.binding.memory = inherited;
    } else if bound.binding.memory.mode != MemoryMode::Default
        && let Err(error) = memory_policy::set(&bound.binding.memory)
    {
        let message =
            format!("the kernel refused the memory policy {}: {error}", bound.binding.memory);
        let advice = "The CPUs are bound, and memory still goes next to the thread that first \
                      touches it. In Docker, --cap-add SYS_NICE allows the policy.";
        let finding = Finding::new(
            Severity::Warning,
            Code::MemoryPolicyRefused,
            "all ranks",
            message,
            advice,
        );
        bound.findings.extend(launch.is_node_leader().then_some(finding));
        bound.binding.memory = inherited;
    }
    Ok(bound)
}

impl RankPlacement {
    /// What [`bind`] will do, without doing it.
    pub fn decide(
        topology: &Topology,
        context: &LaunchContext,
        launch: &RankIdentity,
        request: &Request,
    ) -> Result<Self> {
        let mut context = context.clone();
        request.exports.apply_to(&mut context.env);
        let mut pool = Pool::of_launch(topology, &context, launch);
        let outer = Marker::of(launch, &context.env);
        if outer.is_some() {
            // The outer bind has said them.
            pool.findings.clear();
        }
        let (rank, ranks) = place_in_node(launch, request, &mut pool)?;
        let mut request = request.clone();
        if launch.launcher == DetectedLauncher::Torchrun {
            // Its programs call set_device(LOCAL_RANK).
            request.visibility.get_or_insert(Visibility::All);
        }
        let (env, not_users) = users_variables(&context, launch);
        let planner = Planner { topology, pool: &pool, request: &request, env: &env };
        let plan = planner.plan(ranks)?;
        let binding = plan.ranks[rank].clone();

        let mut changes = EnvChanges::default();
        not_users.iter().for_each(|name| changes.remove(name));
        changes.0.extend(planner.changes(&plan, rank).0);
        let marker = Marker {
            rank: Marker::rank_in(launch),
            placed_by: outer.map_or(planner.placed_by(), |outer| outer.placed_by),
            gpus: binding.gpus.iter().map(|gpu| planner.name_of(gpu).to_owned()).collect(),
            chosen: planner.defaults(&plan, rank),
        };
        changes.set(marker::VARIABLE, marker.to_value());

        let mut findings = match (launch.is_node_leader(), pool.is_common()) {
            (true, true) => planner.findings(&plan),
            (true, false) => planner.findings_of_pool(&plan),
            (false, _) => Vec::new(),
        };
        if !pool.is_common() {
            findings.extend(judge::judge(
                topology,
                &Job::default(),
                &[Rank::new(launch.rank, &binding, planner.placed_by())],
            ));
        }
        Ok(Self { binding, changes, findings })
    }
}

/// The local rank and size to plan with, also where the launcher does not tell them.
fn place_in_node(
    launch: &RankIdentity,
    request: &Request,
    pool: &mut Pool,
) -> Result<(usize, u32)> {
    let has_lists = request.cpus.is_some()
        || request.gpus.is_some()
        || request.mems.is_some()
        || request.nics.is_some();
    let Some(rank) = launch.local_rank else {
        if has_lists {
            let launcher = launch.launcher;
            return Err(Error(format!(
                "lists need the local rank, which {launcher} does not tell; give --local-size"
            )));
        }
        pool.gpu_share = GpuShare::Own { exclusive: false };
        return Ok((0, 1));
    };
    if let Some(size) = launch.local_size {
        return Ok((rank as usize, size));
    }
    if pool.gpu_share == GpuShare::Common && request.gpus.is_none() && !pool.gpus.is_empty() {
        pool.gpus = vec![pool.gpus.swap_remove(rank as usize % pool.gpus.len())];
        pool.gpu_share = GpuShare::Own { exclusive: false };
    }
    Ok((rank as usize, rank.saturating_add(1)))
}

/// The environment without what an outer `bind` or the launcher chose, and the names of that.
fn users_variables(context: &LaunchContext, launch: &RankIdentity) -> (Env, Vec<String>) {
    let mut env = context.env.clone();
    let mut chosen = Marker::read(&env).unwrap_or_default().chosen;
    let agents = launch.starter.as_ref().and_then(|starter| starter.env.as_ref());
    if launch.launcher == DetectedLauncher::Torchrun
        && agents.is_some_and(|v| !v.has("OMP_NUM_THREADS"))
    {
        chosen.insert("OMP_NUM_THREADS".to_owned(), "1".to_owned());
    }
    chosen.retain(|name, value| env.get(name) == Some(value));
    chosen.keys().for_each(|name| env.remove(name));
    (env, chosen.into_keys().collect())
}

/// Where, within `mask`, to run a process that drives the device at `pci`.
pub fn binding_near_gpu(
    topology: &Topology,
    affinity: &CpuSet,
    pci: PciAddress,
) -> Option<(CpuSet, MemoryPolicy)> {
    let locality = topology.locality(&topology.gpus.iter().find(|gpu| gpu.at.pci == pci)?.at.cpus);
    let cpus = [&locality.numa_nodes, &locality.sockets]
        .map(|ring| ring & affinity)
        .into_iter()
        .find(|cpus| !cpus.is_empty())?;
    let nodes = memory::nearest(topology, &cpus, &topology.allowed.mems);
    let mode = if nodes.is_empty() { MemoryMode::Default } else { MemoryMode::Preferred };
    Some((cpus, MemoryPolicy { mode, nodes }))
}
