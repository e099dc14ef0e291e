//! What is poor in another tool's file, which comes with no findings of its own.

use itertools::Itertools;
use rankwise_model::finding::{Code, Finding, Severity};
use rankwise_model::hardware::ranges;
use rankwise_model::telemetry::GpuSummary;
use rankwise_model::telemetry::Quantity::{
    BusyPct, ClockMhz, EccUncorrected, ThermalSlowdown, ThermalViolation,
};

use super::TaskData;
use super::task_data::{HostData, gpu_name};

impl TaskData {
    pub fn judge_foreign(&mut self) {
        let best_clock = self.gpus().filter_map(busy_clock).fold(0.0, f64::max);
        let of_gpus = self.gpus().flat_map(|gpu| of_gpu(gpu, best_clock)).flatten();
        self.findings = self
            .hosts
            .iter()
            .flat_map(|(name, host)| sharing(name, host))
            .flatten()
            .chain(of_gpus)
            .collect();
    }
}

fn sharing(name: &str, host: &HostData) -> [Option<Finding>; 2] {
    let threads = host.ranks.values().flat_map(|rank| {
        let (pinned, movable): (Vec<_>, Vec<_>) =
            rank.threads.iter().partition(|thread| thread.cpus.len() == 1);
        // Threads of one rank that can move meet on a hardware thread only for a moment.
        let movable = movable.into_iter().unique_by(|thread| thread.hwt);
        pinned.into_iter().chain(movable).map(|thread| (thread.hwt, rank.rank))
    });
    let (cpus, ranks): (Vec<_>, Vec<_>) =
        threads.into_group_map().into_iter().filter(|(_, ranks)| ranks.len() > 1).unzip();
    let on_cores = (!cpus.is_empty()).then(|| {
        let (ranks, cpus) = (
            ranges(ranks.into_iter().flatten().sorted().dedup()),
            ranges(cpus.into_iter().sorted()),
        );
        let message =
            format!("threads of ranks {ranks} were seen on the same hardware threads, {cpus}");
        Finding::new(
            Severity::Warning,
            Code::SharedCore,
            name,
            message,
            "Give each thread a core with srun -c, or use rankwise bind.",
        )
    });
    let only_gpus = host
        .ranks
        .values()
        .filter_map(|rank| Some((&rank.binding.gpus.iter().exactly_one().ok()?.name, rank.rank)));
    let shared =
        only_gpus.into_group_map().into_iter().filter(|(_, ranks)| ranks.len() > 1).sorted();
    let shared =
        shared.map(|(gpu, ranks)| format!("ranks {} share {gpu}", ranges(ranks))).join("; ");
    let on_gpus = (!shared.is_empty()).then(|| {
        Finding::new(
            Severity::Info,
            Code::SharedGpu,
            name,
            shared,
            "That is right only if there are more ranks than GPUs. On MI300A, GPUs that a device \
             cgroup keeps apart can look alike in this output.",
        )
    });
    [on_cores, on_gpus]
}

/// Of a GPU that was at work for most of the time.
fn busy_clock(gpu: &GpuSummary) -> Option<f64> {
    let values = &gpu.course.values;
    Some(values.get(&ClockMhz)?.max)
        .filter(|_| values.get(&BusyPct).is_some_and(|busy| busy.mean > 50.0))
}

fn of_gpu(
    summary @ GpuSummary { course, .. }: &GpuSummary,
    best_clock: f64,
) -> [Option<Finding>; 4] {
    let warning = |code, message: String, advice| {
        Finding::new(Severity::Warning, code, gpu_name(summary), message, advice)
    };
    let (value, tell) = (|quantity| course.values.get(&quantity), "Tell the site about that GPU.");
    let idle = value(BusyPct).filter(|busy| busy.max == 0.0 && course.samples >= 10);
    let hot =
        [ThermalViolation, ThermalSlowdown].into_iter().filter_map(value).find(|hot| hot.max > 0.0);
    let errors = value(EccUncorrected).map(|count| count.max - count.min).filter(|&new| new > 0.0);
    let slow = busy_clock(summary).filter(|&clock| clock < 0.6 * best_clock);
    [
        idle.map(|_| {
            warning(
                Code::IdleGpu,
                format!("it was idle in all {} samples", course.samples),
                "If it was the job's, check which GPU each rank takes.",
            )
        }),
        hot.map(|_| warning(Code::ThermalSlowdown, "heat held its clock down".to_owned(), tell)),
        errors.map(|new| {
            warning(
                Code::EccErrors,
                format!("its count of uncorrected memory errors rose by {new}"),
                tell,
            )
        }),
        slow.map(|clock| {
            warning(
                Code::LowClock,
                format!("it worked at no more than {clock} MHz, and another at {best_clock}"),
                tell,
            )
        }),
    ]
}
