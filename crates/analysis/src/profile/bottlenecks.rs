//! Finds what holds back one rank, from its steady state and its GPU's counters.
//!
//! The time that a GPU idles is shared out among the causes, in the order of this file. A category
//! can be blamed for no more than the idle time that is left, since the host may wait for a busy GPU.

use rankwise_model::counted;
use rankwise_model::finding::Code;
use rankwise_model::profile::Category::{self, *};
use rankwise_model::profile::ThreadRole;
use rankwise_model::telemetry::Quantity;

use super::gpu_use::RankGpu;
use super::phrases::at;
use super::steady::{Place, SteadyRank};
use crate::format::{bytes, duration, percent, whole_percent};

/// A cause is worth a finding if it costs this share of the time.
const NOTABLE: f64 = 0.15;
/// Without a GPU that idles, reading and writing are more often the program's purpose.
const NOTABLE_WITHOUT_GPU: f64 = 0.2;
/// Launches and synchronizations are part of every GPU program, and leave small gaps in all.
const NOTABLE_GAPS: f64 = 0.25;
/// A GPU that idles this much for no known reason is starved.
const STARVED: f64 = 0.5;
const SMALLEST_GAPS: f64 = 0.05;
/// Above this rate on PCIe the host's waits are for data.
const BULK_BYTES_PER_S: f64 = 2e9;
/// Some hundred thousand launches a second cause this much traffic.
const LAUNCH_BYTES_PER_S: f64 = 2e8;
/// Kernels are small if they leave the SMs less active than this.
const SMALL_KERNELS: f64 = 0.05;
/// Only matrix products keep the f32 units this active. Other kernels wait for memory.
const F32_PRODUCTS: f64 = 0.3;
const IDLE_TENSOR_CORES: f64 = 0.02;
/// Tensor cores multiply bf16 about this many times as fast as the SMs multiply f32.
const TENSOR_SPEEDUP: f64 = 15.0;
const SLOW_STARTUP_SECONDS: f64 = 60.0;
const SLOW_STARTUP_SHARE: f64 = 0.1;

/// One cause on one rank.
pub(super) struct Bottleneck {
    pub code: Code,
    /// The share of the time that could be saved at most.
    pub lost: f64,
    pub place: Option<Place>,
    pub message: String,
    pub advice: &'static str,
}

pub(super) fn bottlenecks(rank: &SteadyRank, is_gpu_stalled: bool) -> Vec<Bottleneck> {
    let mut found = Vec::from_iter(slow_startup(rank));
    if !rank.can_be_judged() {
        return found;
    }
    // Without counters, a host that waits for its GPU is taken to keep that GPU busy.
    let waiting = rank.shares[GpuWait];
    let busy = rank.gpu_busy.or((waiting > NOTABLE).then_some(1.0));
    let mut judge = Judge { rank, idle: busy.map(|busy| 1.0 - busy) };
    found.extend(judge.input());
    found.extend(judge.file_io());
    if let Some(gpu) = &rank.gpu
        && rank.gpu_busy.is_some()
    {
        // The rules across ranks judge these waits.
        judge.take_idle(rank.shares.sum_of(&Category::COMMUNICATION));
        found.extend(judge.allocation(gpu));
        found.extend(judge.copies(gpu));
        found.extend(judge.gaps().or_else(|| judge.launch_rate(gpu)));
        found.extend(no_tensor_cores(rank, gpu));
        if found.iter().all(|it| it.code == Code::SlowStartup) && !is_gpu_stalled {
            found.extend(small_kernels(rank, gpu));
        }
    }
    found
}

struct Judge<'a> {
    rank: &'a SteadyRank<'a>,
    /// The share of the time in which the GPU idled, and that no cause has been blamed for yet.
    idle: Option<f64>,
}

impl Judge<'_> {
    /// Returns how much of `share` has left the GPU idle. Without a GPU, all of it is lost.
    fn take_idle(&mut self, share: f64) -> f64 {
        let Some(idle) = &mut self.idle else { return share };
        let lost = share.min(*idle);
        *idle -= lost;
        lost
    }

    fn notable(&self) -> f64 {
        if self.idle.is_some() { NOTABLE } else { NOTABLE_WITHOUT_GPU }
    }

    /// Starts a message with the GPU's idle time, if there is any.
    fn with_idle_gpu(&self, host: &str) -> String {
        match self.rank.gpu_busy.filter(|&busy| busy < 1.0 - SMALLEST_GAPS) {
            Some(busy) => {
                format!("the GPU is idle {} of the time, and {host}", whole_percent(1.0 - busy))
            }
            None => host.to_owned(),
        }
    }

    /// Describes the time in `categories`, as in "the rank spends 40% of its time ... in f (a.c:7)".
    fn bottleneck(
        &self,
        code: Code,
        lost: f64,
        categories: &[Category],
        activity: &str,
        advice: &'static str,
    ) -> Bottleneck {
        let place = self.rank.top_place(categories);
        let share = whole_percent(self.rank.shares.sum_of(categories));
        let host = format!(
            "the rank spends {share} of its time {activity}{}",
            at(", most of all in", place.as_ref())
        );
        Bottleneck { code, lost, place, message: self.with_idle_gpu(&host), advice }
    }

    fn input(&mut self) -> Option<Bottleneck> {
        let lost = self.take_idle(self.rank.shares[Input]);
        if lost < self.notable() {
            return None;
        }
        let (loader, advice) = describe_loader(self.rank);
        let mut found = self.bottleneck(
            Code::InputBound,
            lost,
            &[Input],
            "waiting for the data loader",
            advice,
        );
        found.message += &loader;
        Some(found)
    }

    fn file_io(&mut self) -> Option<Bottleneck> {
        // Formatting also takes its part of the waits for a core.
        let shares = &self.rank.shares;
        let running =
            shares.sum_of(&[Compute, FileIo, GpuLaunch, GpuCopy, GpuAlloc]).max(f64::EPSILON);
        let lost = self.take_idle(shares[FileIo] * (1.0 + shares[CoreWait] / running));
        if lost < self.notable() {
            return None;
        }
        let profile = self.rank.profile();
        let advice = if profile.bytes_written >= profile.bytes_read / 2 {
            "Write checkpoints and output less often, in a binary format, or from a background \
             thread. Write to node-local scratch, as [stage] in a job file does."
        } else {
            "Read larger pieces and in a binary format, keep what you read twice in memory, or \
             copy the input to node-local scratch, as [stage] in a job file does."
        };
        let mut found = self.bottleneck(Code::IoBound, lost, &[FileIo], "on file I/O", advice);
        let [written, read] =
            [profile.bytes_written, profile.bytes_read].map(|count| bytes(count as f64));
        found.message += &format!(". It wrote {written} and read {read}");
        Some(found)
    }

    /// The driver counts as busy while it clears memory, so here the SMs tell whether the GPU works.
    fn allocation(&mut self, gpu: &RankGpu) -> Option<Bottleneck> {
        let share = self.rank.shares[GpuAlloc];
        let working = self.rank.gpu_busy? * gpu.while_busy(Quantity::SmActivePct).unwrap_or(1.0);
        let lost = share.min(1.0 - working);
        self.take_idle(share);
        let advice = "Allocate the buffers once and reuse them, or use a pool such as \
                      cudaMallocAsync's. In PyTorch, do not call torch.cuda.empty_cache() in the loop.";
        // Freeing waits for the GPU, so a host that frees once a step spends its idle time there.
        (lost >= NOTABLE_GAPS).then(|| {
            self.bottleneck(
                Code::AllocationBound,
                lost,
                &[GpuAlloc],
                "allocating and freeing GPU memory",
                advice,
            )
        })
    }

    /// Returns whether much data crosses PCIe, if the GPU counts that.
    fn moves_bulk_data(&self, gpu: &RankGpu) -> Option<bool> {
        let waiting = self.rank.seconds * self.rank.shares.sum_of(&[GpuCopy, GpuWait]);
        Some(gpu.pcie_bytes()? > BULK_BYTES_PER_S * waiting.max(0.25 * self.rank.seconds))
    }

    /// A small copy is a synchronization, and the wait for an asynchronous copy is a copy.
    fn copies(&mut self, gpu: &RankGpu) -> Option<Bottleneck> {
        let shares = &self.rank.shares;
        let (categories, activity): (&[_], _) = match self.moves_bulk_data(gpu) {
            Some(false) => return None,
            Some(true) if shares[GpuCopy] < NOTABLE => {
                (&[GpuCopy, GpuWait], "waiting for the GPU and for asynchronous copies")
            }
            _ => (&[GpuCopy], "on copies between host and GPU"),
        };
        // The GPU may idle for another reason while the host waits for it now and then.
        let share = shares.sum_of(categories);
        if share.min(self.idle?) < NOTABLE {
            return None;
        }
        let lost = self.take_idle(share);
        let advice = "Keep the data on the GPU. Where it must move, use pinned memory, and copy \
                      asynchronously on a second stream; in PyTorch, pin_memory=True and non_blocking=True. \
                      In JAX, call jax.device_put one step ahead.";
        let mut found = self.bottleneck(Code::CopyBound, lost, categories, activity, advice);
        if let Some(total) = gpu.pcie_bytes() {
            found.message += &format!(". {} crossed PCIe", bytes(total));
        }
        Some(found)
    }

    /// Blames the idle time that is left on launches, on synchronizations, or on the host's own work.
    fn gaps(&self) -> Option<Bottleneck> {
        let idle = self.idle.filter(|&idle| idle >= NOTABLE_GAPS)?;
        let shares = &self.rank.shares;
        let waiting = shares.sum_of(&[GpuWait, GpuCopy]);
        let own_work = shares.sum_of(&[Compute, OtherWait, CoreWait]);
        // A framework's own code around each launch takes a few times as long as the launch.
        let launches_fill_gaps = 4.0 * shares[GpuLaunch] >= own_work;
        if waiting >= NOTABLE && (launches_fill_gaps || own_work < idle / 2.0) {
            let advice = "Read results back less often: keep sums and conditions on the GPU, and \
                          move .item(), .cpu(), small cudaMemcpy calls and synchronizations out of the inner loop.";
            let activity = "reading back from the GPU or synchronizing with it";
            Some(self.bottleneck(Code::SyncBound, idle, &[GpuWait, GpuCopy], activity, advice))
        } else if launches_fill_gaps && shares[GpuLaunch] >= NOTABLE {
            Some(self.launch_bound(idle))
        } else {
            (idle >= STARVED && !self.waits_outside_users_code()).then(|| self.starved(idle))
        }
    }

    /// Returns whether the rank mostly waits with none of the user's code on its stack. That is not
    /// the program's wait but a wrapper's, as when nsys waits for the daemon that writes its report.
    fn waits_outside_users_code(&self) -> bool {
        let shares = &self.rank.shares;
        let top_wait = self.rank.top_place(&[OtherWait]);
        shares[OtherWait] > shares[Compute]
            && top_wait.is_some_and(|place| place.frame.is_none() && place.call.is_some())
    }

    /// A GPU also counts as busy while it starts a kernel, so kernels that follow each other very
    /// closely leave few gaps. A host that waits for room in the queue, however, leaves none.
    fn launch_rate(&self, gpu: &RankGpu) -> Option<Bottleneck> {
        let active = gpu.while_busy(Quantity::SmActivePct).filter(|&it| it < SMALL_KERNELS)?;
        let has_gaps = self.rank.gpu_busy? < 1.0 - SMALLEST_GAPS;
        let launches_often = gpu.pcie_bytes() > Some(LAUNCH_BYTES_PER_S * self.rank.seconds);
        (self.rank.shares[GpuLaunch] >= STARVED && (has_gaps || launches_often)).then(|| {
            let mut found = self.launch_bound(1.0 - active);
            found.message +=
                &format!(". The kernels keep only {} of the SMs active", percent(active));
            found
        })
    }

    fn launch_bound(&self, lost: f64) -> Bottleneck {
        let advice = "The kernels end sooner than the host can launch them. Use larger batches, \
                      fuse kernels (torch.compile, jax.jit), or replay the step as a CUDA graph.";
        self.bottleneck(Code::LaunchBound, lost, &[GpuLaunch], "launching kernels", advice)
    }

    fn starved(&self, idle: f64) -> Bottleneck {
        let shares = &self.rank.shares;
        let (category, activity, advice) = if shares[CoreWait]
            > shares[Compute].max(shares[OtherWait])
        {
            (
                Compute,
                "computing with too little of a core",
                "Give the rank cores of its own, and check them with rankwise where --running.",
            )
        } else if shares[OtherWait] > shares[Compute] {
            (
                OtherWait,
                "asleep or waiting",
                "Find out what the rank waits for there, and give the GPU work to do in the meantime.",
            )
        } else {
            (
                Compute,
                "computing on the CPU",
                "Move that work to the GPU or into data-loader workers, or let it overlap with the GPU's work.",
            )
        };
        self.bottleneck(Code::StarvedGpu, idle, &[category], activity, advice)
    }
}

/// Says what the data loader itself does, and returns the advice that follows from it.
fn describe_loader(rank: &SteadyRank) -> (String, &'static str) {
    let seconds = &rank.digest.loader_seconds;
    // A worker that waits outside the user's code has no batch to make.
    let busy = rank.digest.all_places(ThreadRole::Loader, seconds.total());
    let busy = busy.filter(|place| place.frame.is_some() || place.category != OtherWait);
    let (waiting, computing): (Vec<_>, Vec<_>) =
        busy.partition(|it| matches!(it.category, FileIo | OtherWait));
    let [waiting_share, computing_share] =
        [&waiting, &computing].map(|all| all.iter().map(|it| it.share).sum::<f64>());
    let workers = rank.profile().loader_workers as usize;
    let subject = match workers {
        0 => "It has no workers, and".to_owned(),
        _ => format!("Its {}", counted(workers, "worker")),
    };
    let ending = if workers > 1 { "" } else { "s" };
    if waiting_share + computing_share == 0.0 {
        (String::new(), "Give the data loader more workers, and the rank the cores for them.")
    } else if waiting_share > computing_share {
        let place = at(" in", Place::merge(waiting, false).first());
        let advice = "Copy the data to node-local scratch, as [stage] in a job file does, or pack \
                      small files into large ones. More workers hide the wait, and need no more cores.";
        (format!(". {subject} wait{ending} for storage{place}"), advice)
    } else {
        let place = at(" in", Place::merge(computing, false).first());
        let advice = "Raise num_workers and give the rank a core for each, or make the samples \
                      cheaper: prepare them beforehand, or transform them on the GPU.";
        (format!(". {subject} compute{ending}{place}"), advice)
    }
}

fn no_tensor_cores(rank: &SteadyRank, gpu: &RankGpu) -> Option<Bottleneck> {
    let busy =
        rank.gpu_busy.filter(|&busy| busy >= STARVED && rank.profile().uses_gpu_framework)?;
    let f32_units = gpu.while_busy(Quantity::Fp32ActivePct).filter(|&it| it >= F32_PRODUCTS)?;
    let tensor_cores =
        gpu.while_busy(Quantity::TensorActivePct).filter(|&it| it < IDLE_TENSOR_CORES)?;
    let place = launch_place(rank);
    let message = format!(
        "the GPU is busy {} of the time, with its f32 units {} active and its tensor cores {}{}",
        whole_percent(busy),
        whole_percent(f32_units),
        whole_percent(tensor_cores),
        describe_launch(place.as_ref())
    );
    let advice = "Multiply in bf16 with torch.autocast, or allow TF32 with \
                  torch.set_float32_matmul_precision(\"high\"), if the model's accuracy permits it.";
    let lost = busy * (1.0 - 1.0 / TENSOR_SPEEDUP);
    Some(Bottleneck { code: Code::NoTensorCores, lost, place, message, advice })
}

/// NCCL's kernels are small too, and spin while they wait for other ranks.
fn small_kernels(rank: &SteadyRank, gpu: &RankGpu) -> Option<Bottleneck> {
    let busy = rank.gpu_busy.filter(|&busy| busy >= STARVED && !rank.profile().uses_nccl)?;
    let active = gpu.while_busy(Quantity::SmActivePct).filter(|&it| it < SMALL_KERNELS)?;
    let place = launch_place(rank);
    let message = format!(
        "the GPU counts as busy {} of the time, but its kernels keep only {} of the SMs active{}",
        whole_percent(busy),
        percent(active),
        describe_launch(place.as_ref())
    );
    let advice = "Launch more blocks for each kernel, use larger batches, or run independent \
                  kernels side by side on several streams.";
    Some(Bottleneck {
        code: Code::SmallKernels,
        lost: busy * (1.0 - active),
        place,
        message,
        advice,
    })
}

/// Returns where kernels are launched. The launches of long kernels are too rare for any sample,
/// and then the place of the wait for them is the nearest that is known.
fn launch_place(rank: &SteadyRank) -> Option<Place> {
    rank.top_place(&[GpuLaunch]).or_else(|| rank.top_place(&Category::GPU))
}

fn describe_launch(place: Option<&Place>) -> String {
    match place.and_then(|place| Some((place.category, place.frame.as_ref()?))) {
        Some((GpuLaunch, frame)) => format!(". Most launches come from {frame}"),
        Some((_, frame)) => format!(". The rank waits for the kernels in {frame}"),
        None => String::new(),
    }
}

/// Counts all imports and compilations, and all that precedes a GPU's first steady work.
fn slow_startup(rank: &SteadyRank) -> Option<Bottleneck> {
    let profile = rank.profile();
    let total = profile.total();
    let early_parts = (rank.start / profile.part_seconds) as usize;
    let later = profile.parts.iter().skip(early_parts).map(|part| part[Startup]).sum::<f64>();
    let seconds = (rank.start + later).min(total.total());
    let lost = seconds / total.total();
    if seconds < SLOW_STARTUP_SECONDS || lost < SLOW_STARTUP_SHARE {
        return None;
    }
    let place = rank.startup_places().into_iter().next();
    let message = format!(
        "the rank spent {} ({} of its time) importing, compiling and loading{}",
        duration(seconds),
        whole_percent(lost),
        at(", most of all in", place.as_ref())
    );
    let advice = "Imports from a shared file system are slow: use a container image, or copy the \
                  environment to the node. Keep the compilers' caches between jobs, and prepare data beforehand.";
    Some(Bottleneck { code: Code::SlowStartup, lost, place, message, advice })
}
