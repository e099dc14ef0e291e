//! Deals a pool out to the ranks of one node. Nothing here does I/O.

mod cores;
mod environment;
mod gpus;
mod lists;
pub(crate) mod memory;
pub(crate) mod nics;
mod split;

pub use environment::EnvChanges;
pub(crate) use environment::{UCX_DEVICES, team_size};
use itertools::Itertools;
use rankwise_model::binding::{Binding, MemoryMode, MemoryPolicy};
use rankwise_model::env::Env;
use rankwise_model::finding::{Code, Finding, Severity};
use rankwise_model::hardware::{Attachment, CpuSet, GpuRef, Topology};

use crate::judge::{self, Job, PlacedBy, Rank};
use crate::pool::{CpuShare, GpuShare};
use crate::visible::View;
use crate::{CoreScope, Error, Pool, Request, Result};

/// On one node.
pub const MAX_LOCAL_RANKS: u32 = 4096;

pub struct Planner<'a> {
    pub topology: &'a Topology,
    pub pool: &'a Pool,
    pub request: &'a Request,
    /// The user's variables. Their choice of threads and NICs is kept.
    pub env: &'a Env,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Plan {
    /// One for each local rank. Where the pool is one rank's own, only that rank's is true.
    pub ranks: Vec<Binding>,
    /// Which part of the request could not be met.
    gave_way: Option<Finding>,
}

impl Planner<'_> {
    pub fn plan(&self, ranks: u32) -> Result<Plan> {
        if !(1..=MAX_LOCAL_RANKS).contains(&ranks) {
            return Err(Error(format!(
                "a node can have 1 to {MAX_LOCAL_RANKS} ranks, not {ranks}"
            )));
        }
        let ranks = ranks as usize;
        self.check_lists(ranks)?;
        let gpus = self.deal_gpus(ranks)?;
        let (cores_each, gave_way) = self.cores_each(ranks);
        let cpus = self.deal_cpus(&gpus, cores_each);
        let nics = self.deal_nics(&gpus, &cpus);

        let binding = |(rank, ((gpus, cpus), nics)): (usize, ((Vec<usize>, CpuSet), _))| Binding {
            memory: self.memory(rank, &cpus),
            threads: self.threads(&cpus),
            gpus: gpus.iter().map(|&gpu| self.pool.gpus[gpu].clone()).collect(),
            cpus,
            nics,
        };
        let ranks: Vec<_> = gpus.into_iter().zip(cpus).zip(nics).enumerate().map(binding).collect();
        let gave_way = gave_way.or_else(|| self.reach_exceeded(&ranks, cores_each?));
        Ok(Plan { ranks, gave_way })
    }

    pub(crate) fn placed_by(&self) -> PlacedBy {
        match (self.request.cpus.is_some() || self.request.gpus.is_some(), self.pool.is_common()) {
            (true, _) => PlacedBy::Lists,
            (_, true) => PlacedBy::Rankwise,
            _ => PlacedBy::Launcher,
        }
    }

    /// A fixed number of cores beats their place.
    fn reach_exceeded(&self, ranks: &[Binding], each: usize) -> Option<Finding> {
        let is_exceeded = |rank: &Binding| {
            let homes: CpuSet =
                rank.gpus.iter().filter_map(|gpu| Some(&self.topology.locate(gpu)?.cpus)).collect();
            let locality = self.topology.locality(&homes);
            let reach = if self.request.reach == CoreScope::Near {
                locality.numa_nodes
            } else {
                locality.sockets
            };
            !homes.is_empty() && !rank.cpus.is_subset(&reach)
        };
        let beyond = (0..)
            .zip(ranks)
            .filter(|(_, rank)| is_exceeded(rank))
            .map(|(number, _)| number)
            .collect_vec();
        let place = if self.request.reach == CoreScope::Near { "NUMA node" } else { "package" };
        let message = format!(
            "{each} cores for each rank do not fit on the GPU's {place}, so some are further off"
        );
        (self.request.reach != CoreScope::All && self.pool.is_common() && !beyond.is_empty()).then(
            || {
                Finding::new(
                    Severity::Warning,
                    Code::TooFewCores,
                    judge::subject(beyond),
                    message,
                    "Lower --cores-per-rank.",
                )
            },
        )
    }

    /// What is poor about the whole plan.
    pub fn findings(&self, plan: &Plan) -> Vec<Finding> {
        let ranks = (0..)
            .zip(&plan.ranks)
            .map(|(number, binding)| Rank::new(number, binding, self.placed_by()));
        let job =
            Job { cpus: self.pool.cpus.clone(), gpus: self.pool.gpus.clone(), ..Job::default() };
        let mut findings = self.findings_of_pool(plan);
        findings.extend(judge::judge(self.topology, &job, &ranks.collect_vec()));
        findings
    }

    /// What is poor for every rank, and that any of them can tell.
    pub(crate) fn findings_of_pool(&self, plan: &Plan) -> Vec<Finding> {
        let is_mended =
            |finding: &&Finding| finding.code == Code::Unbound && self.request.cpus.is_some();
        let of_pool = self.pool.findings.iter().filter(|finding| !is_mended(finding));
        of_pool.chain(&plan.gave_way).cloned().chain(self.nic_policy_finding(plan)).collect()
    }

    /// The fixed number of cores for each rank, if there is one and the pool has them.
    fn cores_each(&self, ranks: usize) -> (Option<usize>, Option<Finding>) {
        let wanted = self.request.cores_per_rank.filter(|_| self.request.cpus.is_none());
        let Some(each) = wanted.map(|cores| cores as usize) else { return (None, None) };
        let takers = if self.pool.cpu_share == CpuShare::Common { ranks } else { 1 };
        let cores = self.topology.core_count(&self.pool.cpus);
        if each * takers <= cores {
            return (Some(each), None);
        }
        let message = format!(
            "{takers} x {each} cores were asked for and there are {cores}, so each gets fewer"
        );
        let advice = "Ask the scheduler for more CPUs, or lower --cores-per-rank.";
        (
            None,
            Some(Finding::new(Severity::Warning, Code::TooFewCores, "all ranks", message, advice)),
        )
    }

    fn deal_cpus(&self, gpus: &[Vec<usize>], each: Option<usize>) -> Vec<CpuSet> {
        let (topology, pool, ranks) = (self.topology, self.pool, gpus.len());
        if let Some(listed) = self.listed_cpus(ranks) {
            return listed;
        }
        let deal = |homes: &[&CpuSet], gpus: &[Vec<usize>]| {
            cores::deal(topology, &pool.cpus, homes, gpus, self.request.reach, each)
        };
        match (pool.cpu_share, pool.gpu_share) {
            (CpuShare::Unpinned, _) => vec![pool.cpus.clone(); ranks],
            (CpuShare::Own, _) => {
                vec![split::evenly(topology, &pool.cpus, 1, each).remove(0); ranks]
            }
            (_, GpuShare::Common) if !gpus[0].is_empty() => {
                let home = |gpu| topology.locate(gpu).map_or(&pool.cpus, |at| &at.cpus);
                deal(&pool.gpus.iter().map(home).collect_vec(), gpus)
            }
            // Ranks that have all the node's GPUs between them can each take their GPUs' cores.
            (_, GpuShare::Own { exclusive: true })
                if let Some((all, own)) = self.own_among_all_gpus()
                    && all.len() == own.len() * ranks
                    && (each.is_none() || own.len() == 1) =>
            {
                let one_each = (0..all.len()).map(|gpu| vec![gpu]).collect_vec();
                let shares = deal(&all.iter().map(|at| &at.cpus).collect_vec(), &one_each);
                vec![own.iter().map(|&gpu| &shares[gpu]).collect(); ranks]
            }
            _ => split::evenly(topology, &pool.cpus, ranks, each),
        }
    }

    fn deal_nics(&self, gpus: &[Vec<usize>], cpus: &[CpuSet]) -> Vec<Vec<String>> {
        if let Some(listed) = self.listed_nics(cpus.len()) {
            return listed;
        }
        if let Some(devices) = self.env.get(environment::UCX_DEVICES) {
            return vec![nics::named_in(devices); cpus.len()];
        }
        if self.pool.gpu_share != GpuShare::Common
            && let Some((all, own)) = self.own_among_all_gpus()
        {
            let one_each = all.iter().map(|&at| vec![nics::Seat::Gpu(at)]).collect_vec();
            let shares = nics::deal(self.topology, &one_each);
            return vec![
                own.iter().flat_map(|&gpu| shares[gpu].clone()).unique().collect();
                cpus.len()
            ];
        }
        let seats = gpus.iter().zip(cpus).map(|(gpus, cpus)| {
            nics::seats(self.topology, gpus.iter().map(|&gpu| &self.pool.gpus[gpu]), cpus)
        });
        nics::deal(self.topology, &seats.collect_vec())
    }

    /// All GPUs of the node, which every rank sees alike, and the positions of the pool's.
    fn own_among_all_gpus(&self) -> Option<(Vec<&Attachment>, Vec<usize>)> {
        let all = self.view().on_node().sorted_by_key(|gpu| (gpu.at.pci, gpu.part)).collect_vec();
        let position = |own: &GpuRef| {
            all.iter().position(|gpu| (Some(gpu.at.pci), gpu.part) == (own.pci, own.part))
        };
        let own: Vec<_> = self.pool.gpus.iter().map(position).collect::<Option<_>>()?;
        (!own.is_empty()).then(|| (all.iter().map(|gpu| &gpu.at).collect(), own))
    }

    fn memory(&self, rank: usize, cpus: &CpuSet) -> MemoryPolicy {
        if let Some(list) = &self.request.mems {
            return MemoryPolicy { mode: MemoryMode::Bind, nodes: list.0[rank].iter().collect() };
        }
        let nodes = memory::nearest(self.topology, cpus, &self.topology.allowed.mems);
        if nodes.is_empty() || !self.pins() {
            return MemoryPolicy::default();
        }
        MemoryPolicy { mode: MemoryMode::Preferred, nodes }
    }

    fn threads(&self, cpus: &CpuSet) -> Option<u32> {
        let cores = self.pins().then(|| self.topology.core_count(cpus) as u32);
        // Beside a list, hpl.sh's count is one of threads and says nothing of cores.
        let counted =
            self.request.cores_per_rank.filter(|_| self.request.cpus.is_some() || !self.pins());
        environment::team_size(self.env).or(counted).or(cores)
    }

    fn pins(&self) -> bool {
        self.pool.cpu_share != CpuShare::Unpinned || self.request.cpus.is_some()
    }

    fn view(&self) -> View<'_> {
        View::new(self.topology, self.env)
    }
}
