//! Copies from this GPU to each CUDA GPU that the process can see, itself included.
//!
//! `plus1` copies to the next GPU in a ring, and so on, so ranks that measure at the same time have
//! different targets.

pub(crate) mod pairs;

use rankwise_compute::{Accelerator, Buffer, Device, Inventory, Memory};
use rankwise_model::bench::Role;
use rankwise_model::hardware::DeviceId;

use crate::check::{Checker, Exactly};
use crate::failure::{Failure, Result};
use crate::harness::{Fastest, Harness, Method, Metric, Problem, Work};
use crate::random::{Generate, Random};
use crate::sizing::format_bytes;
use crate::{Benchmark, Scope};

pub(crate) const BENCHMARK: Benchmark = Benchmark {
    name: "peer",
    summary: "copies between the GPUs of a node",
    scope: Scope::BetweenGpus,
    on_cpu: None,
    on_accelerator: run,
    programs: Vec::new,
};

type Word = f64;

struct Transfer {
    random: Random,
    source: Buffer<Word>,
    target: Buffer<Word>,
}

impl Problem for Transfer {
    type Output = Word;

    fn output(&mut self) -> &mut dyn Memory<Word> {
        &mut self.target
    }

    fn check(&self, checker: Checker) -> Result<()> {
        let random = self.random;
        checker.elements(&self.target, move |index| Exactly(random.at::<Word>(index)))
    }
}

fn run(harness: &Harness<Accelerator>) {
    let own = harness.device.info();
    let inventory = Inventory::discover_for(&[own.id]);
    let mut gpus: Vec<_> =
        inventory.devices().filter(|gpu| matches!(gpu.id, DeviceId::Cuda(_))).collect();
    // Every rank sees them in an order of its own.
    gpus.sort_by_key(|gpu| (gpu.pci, gpu.uuid));
    let Some(own_index) = gpus.iter().position(|gpu| gpu.id == own.id) else {
        return harness
            .run_part("", |_| Err(Failure::unsupported("copies between GPUs need a CUDA device")));
    };
    gpus.rotate_left(own_index);
    for (step, gpu) in gpus.into_iter().enumerate() {
        harness.run_part(&format!("to {}", gpu.id), |harness| {
            // In exclusive mode, another rank's GPU is closed to this one.
            let closed =
                |error| Failure::Skipped(format!("the target GPU cannot be opened: {error}"));
            let target = Accelerator::open(gpu.clone()).map_err(closed)?;
            let route = harness.device.enable_peer_access(&target)?;
            let method = format!("to {}, {route}", target.name());
            measure(harness, &format!("copy-plus{step}"), &target, &method).map(drop)
        });
    }
}

/// Measures the copy from the harness's GPU to `other`. Returns `None` if it arrived wrong.
fn measure(
    harness: &Harness<Accelerator>,
    metric: &str,
    other: &Accelerator,
    method: &str,
) -> Result<Option<Fastest>> {
    let Harness { device, settings, .. } = *harness;
    let bytes =
        harness.budget()?.array_bytes(4).min(if settings.quick { 64 << 20 } else { 256 << 20 });
    let random = Random::signed(settings.seed, 0);
    let len = bytes / size_of::<Word>();
    let mut transfer =
        Transfer { random, source: device.alloc_random(len, random)?, target: other.alloc(len)? };
    let copy = Method::new(method, |transfer: &mut Transfer| {
        device.copy_to_peer(other, &transfer.source, &mut transfer.target)
    });
    let metric = Metric::new(metric, format_bytes(bytes), Work::Bytes(bytes as f64))
        .with_role(Role::PeerCopy);
    harness.measure(&[metric], &mut transfer, &[copy])
}
