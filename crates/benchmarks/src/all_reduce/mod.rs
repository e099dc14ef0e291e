//! An all-reduce through NCCL over several GPUs of one process.
//!
//! The rate is the bus bandwidth of nccl-tests. A single GPU sends nothing, so its result is the
//! rate of NCCL's copy within the card, and only shows that the calls work.

use rankwise_compute::{Accelerator, Buffer, Device, HostBuffer, Memory, Nccl};
use rankwise_model::bench::Role;

use crate::check::{Checker, Exactly};
use crate::failure::{Failure, Result};
use crate::harness::{Harness, Method, Metric, Problem, Work};
use crate::random::{Generate, Random};
use crate::sizing::{MemoryBudget, format_bytes};
use crate::{Benchmark, Scope};

pub(crate) const BENCHMARK: Benchmark = Benchmark {
    name: "all-reduce",
    summary: "an all-reduce over the GPUs of a node, through NCCL",
    scope: Scope::AllGpus,
    on_cpu: None,
    on_accelerator: |harness| harness.run_part("", measure),
    programs: Vec::new,
};

/// The part that a worker names while NCCL starts. A crash or a hang there may be NCCL's own fault.
pub const NCCL_START: &str = "nccl-start";

/// Returns the bytes that an all-reduce sends over each link of a ring, as nccl-tests counts them.
pub(crate) fn bus_bytes(bytes: usize, ranks: usize) -> f64 {
    bytes as f64 * 2.0 * (1.0 - 1.0 / ranks as f64)
}

struct Rank<'a> {
    gpu: &'a Accelerator,
    terms: Buffer<f32>,
    sums: Buffer<f32>,
}

struct AllReduce<'a> {
    ranks: Vec<Rank<'a>>,
    expected: HostBuffer<f32>,
}

impl Problem for AllReduce<'_> {
    type Output = f32;

    fn output(&mut self) -> &mut dyn Memory<f32> {
        &mut self.ranks[0].sums
    }

    fn check(&self, checker: Checker) -> Result<()> {
        let expected = &self.expected[..];
        for Rank { gpu, sums, .. } in &self.ranks {
            match checker.elements(sums, |index| Exactly(expected[index])) {
                Err(Failure::WrongResult(wrong)) => {
                    return Err(Failure::WrongResult(format!("on {}, {wrong}", gpu.name())));
                }
                checked => checked?,
            }
        }
        Ok(())
    }

    /// The harness poisons and waits for only one GPU.
    fn reset(&mut self) -> Result<()> {
        for Rank { gpu, sums, .. } in &mut self.ranks {
            sums.poison()?;
            gpu.wait()?;
        }
        Ok(())
    }
}

fn measure(harness: &Harness<Accelerator>) -> Result<()> {
    let settings = harness.settings;
    if harness.team.is_some() {
        return Err(Failure::unsupported(
            "this benchmark runs in one process, and network has the all-reduce between ranks",
        ));
    }
    let mut gpus = Vec::new();
    let mut bytes = if settings.quick { 64 << 20 } else { 256 << 20 };
    for info in &settings.gpus {
        harness.heartbeat("");
        let gpu = gpus.push_mut(Accelerator::open(info.clone())?);
        bytes = MemoryBudget::new(info, gpu.capacity()?, settings.quick).array_bytes(4).min(bytes);
    }
    let Some(first) = gpus.first() else {
        return Err(Failure::unsupported("an all-reduce through NCCL needs a CUDA device"));
    };
    let mut problem = prepare(&gpus, bytes / size_of::<f32>(), settings.seed)?;

    harness.heartbeat(NCCL_START);
    let communicators = Nccl::init_all(&gpus).map_err(Failure::of_nccl_start)?;
    let method = Method::new(communicators[0].version(), |problem: &mut AllReduce| {
        Nccl::group(|| {
            let mut ranks = communicators.iter().zip(&mut problem.ranks);
            ranks.try_for_each(|(nccl, rank)| nccl.allreduce_sum(&rank.terms, &mut rank.sums))
        })
    });
    // NCCL connects the GPUs and loads its kernels at the first collective.
    method.run(&mut problem).map_err(Failure::of_nccl_start)?;

    let size = format_bytes(bytes);
    let (name, counted) = match gpus.len() {
        1 => (format!("copy-{size}"), bytes as f64),
        count => (format!("allreduce-{count}gpus-{size}"), bus_bytes(bytes, count)),
    };
    let metric = Metric::new(name, size, Work::Bytes(counted)).with_role(Role::NodeAllReduce);
    harness.with_device(first).measure(&[metric], &mut problem, &[method]).map(drop)
}

/// Gives each GPU small odd numbers of its own. Their sums are exact in any order, and change if
/// a GPU is left out.
fn prepare(gpus: &[Accelerator], len: usize, seed: u64) -> Result<AllReduce<'_>> {
    let inputs = Vec::from_iter((0..gpus.len()).map(|rank| Random::odd(seed, rank as u64)));
    let mut ranks = Vec::new();
    for (gpu, &input) in gpus.iter().zip(&inputs) {
        ranks.push(Rank { gpu, terms: gpu.alloc_random(len, input)?, sums: gpu.alloc(len)? });
    }
    let host = gpus[0].host();
    let mut expected = host.alloc(len)?;
    host.map_chunks_mut(&mut expected, 1, |start, sums| {
        for (index, sum) in (start..).zip(sums) {
            *sum = inputs.iter().map(|input| input.at::<f32>(index)).sum();
        }
    });
    Ok(AllReduce { ranks, expected })
}
