//! What is poor about the way that one node's ranks are placed. Each rule raises one finding for
//! all the ranks that it concerns. Nothing here does I/O.

mod cores;
mod gpus;
mod locality;
#[cfg(test)]
mod tests;

use itertools::Itertools;
use rankwise_model::binding::{Binding, ObservedBinding};
use rankwise_model::finding::{Code, Finding, Severity};
use rankwise_model::hardware::{CpuSet, GpuRef, Topology, ranges};
use serde::{Deserialize, Serialize};

/// Who chose a rank's place, and so what would mend it.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum PlacedBy {
    /// It was not started under `bind`.
    #[default]
    Others,
    /// The pool allowed nothing better.
    Rankwise,
    Lists,
    /// `bind` had to keep what the launcher had done.
    Launcher,
}

/// What the ranks together are entitled to.
#[derive(Debug, Clone, Default)]
pub(crate) struct Job {
    pub cpus: CpuSet,
    pub gpus: Vec<GpuRef>,
    /// How many GPUs it has, where not all can be named.
    pub gpu_count: usize,
    /// A GPU's number means something else to each rank.
    pub gpu_numbers_are_private: bool,
}

pub(crate) struct Rank<'a> {
    pub number: u32,
    pub binding: &'a Binding,
    /// Where its threads may run, which can be less than its CPUs.
    pub team_cpus: CpuSet,
    /// What the variable asks for. The program may run more threads than that.
    pub omp_num_threads: Option<u32>,
    pub placed_by: PlacedBy,
}

impl<'a> Rank<'a> {
    pub(crate) fn new(number: u32, binding: &'a Binding, placed_by: PlacedBy) -> Self {
        Self {
            number,
            binding,
            team_cpus: binding.cpus.clone(),
            omp_num_threads: binding.threads,
            placed_by,
        }
    }

    fn threads(&self) -> usize {
        self.binding.threads.unwrap_or(1) as usize
    }
}

struct Case<'a> {
    topology: &'a Topology,
    job: &'a Job,
    ranks: &'a [Rank<'a>],
}

pub(crate) fn judge(topology: &Topology, job: &Job, ranks: &[Rank]) -> Vec<Finding> {
    let case = Case { topology, job, ranks };
    let rules = [
        cores::unbound,
        cores::shared_core,
        cores::threads_exceed_cores,
        gpus::no_gpu,
        gpus::shared_gpu,
        gpus::idle_gpu,
        locality::remote_gpu,
        locality::remote_memory,
        locality::remote_nic,
    ];
    rules.iter().filter_map(|rule| rule(&case)).collect()
}

/// Judges the recorded ranks of one node. A record does not say what the job was allocated, so
/// idle GPUs and unbound ranks are not reported.
pub fn judge_recorded<'a>(
    topology: &Topology,
    ranks: impl IntoIterator<Item = &'a ObservedBinding>,
) -> Vec<Finding> {
    let rank = |observed: &'a ObservedBinding| {
        let mut rank = Rank::new(observed.rank, &observed.binding, PlacedBy::Others);
        if !observed.threads.is_empty() {
            rank.team_cpus = observed.threads.iter().map(|thread| &thread.cpus).collect();
        }
        rank
    };
    judge(topology, &Job::default(), &ranks.into_iter().map(rank).collect_vec())
}

/// `rank 3` or `ranks 0-2,5`.
pub(crate) fn subject(ranks: impl IntoIterator<Item = u32>) -> String {
    let numbers = ranges(ranks);
    format!("rank{} {numbers}", if numbers.contains([',', '-']) { "s" } else { "" })
}

fn warning<'a>(
    code: Code,
    ranks: impl IntoIterator<Item = &'a Rank<'a>>,
    message: impl ToString,
    advice: impl ToString,
) -> Finding {
    let subject = subject(ranks.into_iter().map(|rank| rank.number));
    Finding::new(Severity::Warning, code, subject, message, advice)
}

impl Case<'_> {
    /// One finding for all ranks that have a `fault`, in the words of the first.
    fn each_rank(
        &self,
        code: Code,
        advice: &str,
        fault: impl Fn(&Rank) -> Option<String>,
    ) -> Option<Finding> {
        let faulty: Vec<_> =
            self.ranks.iter().filter_map(|rank| Some((rank, fault(rank)?))).collect();
        let message = match &faulty[..] {
            [] => return None,
            [(_, only)] => only.clone(),
            [(first, message), ..] => format!("for rank {}, {message}", first.number),
        };
        Some(warning(code, faulty.iter().map(|(rank, _)| *rank), message, advice))
    }

    fn placed_by(&self) -> PlacedBy {
        self.ranks.iter().map(|rank| rank.placed_by).all_equal_value().unwrap_or_default()
    }

    /// The fix, given the one for a plan of rankwise's own.
    fn advice<'a>(&self, for_own_plan: &'a str) -> &'a str {
        match self.placed_by() {
            PlacedBy::Others => "Start the program with rankwise bind -- in front of it.",
            PlacedBy::Rankwise => for_own_plan,
            PlacedBy::Lists => {
                "Leave out the lists, or compare them with rankwise plan --format hpl. Single numbers \
                 are NUMA nodes only beside --cpu-cores-per-rank above 1."
            }
            PlacedBy::Launcher => {
                "Leave out the launcher's own binding (--cpu-bind, --gpu-bind, --gpus-per-task), so \
                 that rankwise bind can deal out both cores and GPUs."
            }
        }
    }
}
