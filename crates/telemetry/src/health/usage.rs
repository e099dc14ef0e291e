//! GPUs that the program does not keep at work.

use rankwise_model::finding::Code::{IdleGpu, MemoryNearlyFull, StalledGpu, StarvedGpu};
use rankwise_model::finding::Severity::Warning;
use rankwise_model::telemetry::Quantity::*;

use super::{Patience, Rule, Scene, Test};

pub(super) const RULES: &[Rule] = &[
    Rule {
        code: StarvedGpu,
        severity: Warning,
        test: starved,
        // Programs load and compile for minutes before they begin.
        patience: Patience::Sustained(300.0),
        advice: "The CPU is the bottleneck: give the rank more cores and use them, as with more \
                 data-loader workers, or give the GPU larger batches.",
    },
    Rule {
        code: IdleGpu,
        severity: Warning,
        test: untouched,
        patience: Patience::Throughout(2.0),
        advice: "Ask for fewer GPUs, or check that the program was built for GPUs and that each \
                 rank has its own (rankwise bind).",
    },
    Rule {
        code: IdleGpu,
        severity: Warning,
        test: workless,
        patience: Patience::Throughout(10.0),
        advice: "Check that the program's data and model are on this GPU, and not on the CPU or on GPU 0.",
    },
    Rule {
        code: StalledGpu,
        severity: Warning,
        test: stalled,
        patience: Patience::Sustained(30.0),
        advice: "A kernel is waiting, as in a collective whose peer has died or taken another \
                 branch. Look at the other ranks, and set NCCL_DEBUG=INFO.",
    },
    Rule {
        code: MemoryNearlyFull,
        severity: Warning,
        test: nearly_full,
        patience: Patience::Samples(1),
        advice: "Unless the program reserves it on purpose, a little more will fail: use smaller batches or more GPUs.",
    },
];

impl Scene<'_> {
    /// In a container the driver may list no process, but a context takes hundreds of MiB.
    fn is_in_use(&self) -> bool {
        self.moment.has_process
            || self.growth(MemoryUsedMib) > Some(64.0)
            || self.now(BusyPct) > Some(0.0)
    }
}

fn starved(scene: &Scene) -> Option<Test> {
    let (busy, load) = (scene.now(BusyPct)?, scene.now(CpuLoadPct).filter(|_| scene.is_in_use())?);
    Test::of(busy < 50.0 && load >= 85.0, || {
        format!(
            "it waited while its process had a thread or all cores at their limit (last {busy:.0}% busy)"
        )
    })
}

fn untouched(scene: &Scene) -> Option<Test> {
    scene.now(BusyPct).or(scene.now(MemoryUsedMib))?;
    let has_worked = scene.now(SmActivePct) >= Some(0.01);
    Test::of(!scene.is_in_use() && !has_worked, || "it was never used".to_owned())
}

fn workless(scene: &Scene) -> Option<Test> {
    let is_at_rest = scene.now(BusyPct)? < 1.0 && scene.now(SmActivePct) < Some(1.0);
    Test::of(is_at_rest, || "it was opened, but no sample found it at work".to_owned())
}

fn stalled(scene: &Scene) -> Option<Test> {
    let (busy, power, limit) =
        (scene.now(BusyPct)?, scene.now(PowerW)?, scene.facts.power_limit_w?);
    let traffic =
        scene.now(DramActivePct).or(scene.now(MemoryBusyPct)).filter(|_| scene.is_in_use())?;
    Test::of(busy >= 99.0 && traffic < 1.0 && power < 0.4 * limit, || {
        format!("it was 100% busy with no memory traffic, at only {power:.0} of {limit:.0} W")
    })
}

fn nearly_full(scene: &Scene) -> Option<Test> {
    let (used, total) = (scene.now(MemoryUsedMib)?, scene.facts.memory_mib?);
    Test::of(used >= 0.95 * total, || format!("{used:.0} of its {total:.0} MiB are in use"))
}
