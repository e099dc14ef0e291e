//! Divides a pool among the ranks of one node: first the GPUs, then the cores near them, then memory
//! and NICs. Nothing here does I/O.

mod cpus;
mod env;
mod gpus;
mod lists;
mod near_gpus;
mod nics;
mod planner;
mod split;

use std::collections::BTreeMap;

use itertools::{Itertools, izip};
pub use planner::{Plan, Planner};
use rankwise_model::binding::{Binding, MemoryMode, MemoryPolicy};
use rankwise_model::finding::{Code, Finding};
use rankwise_model::hardware::CpuSet;

use crate::env_changes::EnvChanges;
use crate::error::{Error, Result};
use crate::judge::{self, Allocation, Rank};
use crate::locality::memory;
use crate::runtime_env::omp_num_threads;

pub const MAX_LOCAL_RANKS: u32 = 4096;

impl Planner<'_> {
    pub fn plan(&self, ranks: u32) -> Result<Plan> {
        if !(1..=MAX_LOCAL_RANKS).contains(&ranks) {
            return Err(Error(format!(
                "a node can have 1 to {MAX_LOCAL_RANKS} ranks, not {ranks}"
            )));
        }
        let ranks = ranks as usize;
        lists::check(self, ranks)?;
        let gpus = gpus::assign(self, ranks)?;
        let cpus = cpus::assign(self, &gpus);
        let nics = nics::assign(self, &gpus, &cpus);

        let mut bindings = Vec::with_capacity(ranks);
        for (rank, gpus, cpus, nics) in izip!(0.., gpus, cpus, nics) {
            bindings.push(Binding {
                memory: self.memory_policy(rank, &cpus),
                threads: self.thread_count(&cpus),
                gpus: gpus.iter().map(|&gpu| self.pool.gpus[gpu].clone()).collect(),
                cpus,
                nics,
            });
        }
        Ok(Plan { too_few_cores: cpus::check_cores_per_rank(self, &bindings), ranks: bindings })
    }

    /// Returns the changes to the environment that carry one local rank's binding to its program.
    pub fn changes(&self, plan: &Plan, rank: usize) -> EnvChanges {
        env::changes(self, plan, rank)
    }

    /// Returns those of the [`Self::changes`] that are made only because the user has not made them.
    pub(crate) fn defaults(&self, plan: &Plan, rank: usize) -> BTreeMap<String, String> {
        env::defaults(self, plan, rank)
    }

    pub fn findings(&self, plan: &Plan) -> Vec<Finding> {
        let rank = |(number, binding)| Rank::new(number, binding, self.placed_by());
        let ranks = (0..).zip(&plan.ranks).map(rank).collect_vec();
        let cpus = self.pool.cpus.clone();
        let allocation = Allocation { cpus, gpus: self.pool.gpus.clone(), ..Allocation::default() };
        let mut findings = self.node_findings(plan);
        findings.extend(judge::judge(self.topology, &allocation, &ranks));
        findings
    }

    /// Returns the findings that need no knowledge of the other ranks' bindings.
    pub(crate) fn node_findings(&self, plan: &Plan) -> Vec<Finding> {
        let mut findings = self.pool.findings.clone();
        if self.request.cpus.is_some() {
            findings.retain(|finding| finding.code != Code::Unbound);
        }
        findings.extend(plan.too_few_cores.clone());
        findings.extend(env::check_cray_nic_policy(self, plan));
        findings
    }

    fn memory_policy(&self, rank: usize, cpus: &CpuSet) -> MemoryPolicy {
        match &self.request.mems {
            Some(list) => {
                MemoryPolicy { mode: MemoryMode::Bind, nodes: list.0[rank].iter().collect() }
            }
            None if self.binds_cpus() => memory::preferred(self.topology, cpus),
            None => MemoryPolicy::default(),
        }
    }

    fn thread_count(&self, cpus: &CpuSet) -> Option<u32> {
        let cores = self.topology.core_count(cpus) as u32;
        let default = if !self.binds_cpus() {
            self.request.cores_per_rank
        } else if self.request.cpus.is_some() {
            // Together with a CPU list, hpl.sh's --cpu-cores-per-rank is the thread count.
            self.request.cores_per_rank.or(Some(cores))
        } else {
            Some(cores)
        };
        omp_num_threads(self.env).or(default)
    }
}
