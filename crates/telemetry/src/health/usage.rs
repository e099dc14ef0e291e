//! GPUs that the program does not keep at work.

use rankwise_model::finding::Code::{IdleGpu, MemoryNearlyFull, StalledGpu, StarvedGpu};
use rankwise_model::finding::Severity::Warning;
use rankwise_model::telemetry::GpuActivity;
use rankwise_model::telemetry::Quantity::*;

use super::persistence::{Outcome, Persistence};
use super::rule::{Rule, RuleInput};
use crate::activity::gpu_activity;

pub(super) const RULES: &[Rule] = &[
    Rule {
        code: StarvedGpu,
        severity: Warning,
        test: starved,
        // Programs load and compile for minutes before they begin.
        persistence: Persistence::Sustained(300.0),
        advice: "The CPU is the bottleneck: give the rank more cores and use them, as with more \
                 data-loader workers, or give the GPU larger batches.",
    },
    Rule {
        code: IdleGpu,
        severity: Warning,
        test: unused,
        persistence: Persistence::Throughout(2.0),
        advice: "Ask for fewer GPUs, or check that the program was built for GPUs and that each \
                 rank has its own (rankwise bind).",
    },
    Rule {
        code: IdleGpu,
        severity: Warning,
        test: idle,
        persistence: Persistence::Throughout(10.0),
        advice: "Check that the program's data and model are on this GPU, and not on the CPU or on GPU 0.",
    },
    Rule {
        code: StalledGpu,
        severity: Warning,
        test: stalled,
        persistence: Persistence::Sustained(30.0),
        advice: "A kernel is waiting, as in a collective whose peer has died or taken another \
                 branch. Look at the other ranks, and set NCCL_DEBUG=INFO.",
    },
    Rule {
        code: MemoryNearlyFull,
        severity: Warning,
        test: nearly_full,
        persistence: Persistence::Samples(1),
        advice: "Unless the program reserves the memory on purpose, it is close to running out. Use smaller batches or more GPUs.",
    },
];

impl RuleInput<'_> {
    /// In a container the driver may list no process, but a context takes hundreds of MiB.
    fn is_in_use(&self) -> bool {
        self.observation.has_process
            || self.growth(MemoryUsedMib) > Some(64.0)
            || self.now(BusyPct) > Some(0.0)
    }
}

fn starved(input: &RuleInput) -> Option<Outcome> {
    if !input.is_in_use() {
        return None;
    }
    let busy = input.now(BusyPct)?;
    let load = input.now(CpuLoadPct)?;
    Outcome::of(busy < 50.0 && load >= 85.0, || {
        format!(
            "the GPU waited while one thread or all cores of its process were saturated (utilization was last {busy:.0}%)"
        )
    })
}

fn unused(input: &RuleInput) -> Option<Outcome> {
    input.now(BusyPct).or(input.now(MemoryUsedMib))?;
    let has_worked = input.now(SmActivePct) >= Some(0.01);
    Outcome::of(!input.is_in_use() && !has_worked, || "the GPU was never used".to_owned())
}

fn idle(input: &RuleInput) -> Option<Outcome> {
    let is_at_rest = input.now(BusyPct)? < 1.0 && input.now(SmActivePct) < Some(1.0);
    Outcome::of(is_at_rest, || {
        "a process had the GPU open, but its utilization was 0% in every sample".to_owned()
    })
}

fn stalled(input: &RuleInput) -> Option<Outcome> {
    if !input.is_in_use() {
        return None;
    }
    let power = input.now(PowerW)?;
    let limit = input.facts.power_limit_w?;
    let activity =
        gpu_activity(&input.observation.sample, input.facts, || input.observation.may_run_nccl);
    let spins = activity? == GpuActivity::Spinning;
    Outcome::of(spins && !input.observation.kernels_finish, || {
        format!(
            "the GPU was at 100% utilization with no memory traffic, at only {power:.0} of {limit:.0} W"
        )
    })
}

fn nearly_full(input: &RuleInput) -> Option<Outcome> {
    let used = input.now(MemoryUsedMib)?;
    let total = input.facts.memory_mib?;
    Outcome::of(used >= 0.95 * total, || {
        format!("{used:.0} of the GPU's {total:.0} MiB are in use")
    })
}
