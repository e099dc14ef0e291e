//! Multiplies the same matrices again and again, which draws all the power that a device may have.
//!
//! The first product is checked on the host, and every later one must equal it bit for bit.

use std::time::{Duration, Instant};

use half::{bf16, f16};
use rankwise_compute::{Accelerator, Cpu, Error, Memory};
use rankwise_model::bench::Role;

use super::compare::{Compare, ErrorCounter};
use crate::check::Checker;
use crate::failure::{Failure, Result};
use crate::gemm::{self, Format, ListMethods, Prepared, Product};
use crate::harness::{Harness, Method, Problem};
use crate::number::Value;
use crate::timing::Passes;
use crate::{Benchmark, Event, Scope, StressFault};

pub(crate) const BENCHMARK: Benchmark = Benchmark {
    name: "burn",
    summary: "matrix products for a set time, compared exactly",
    scope: Scope::Device,
    on_cpu: Some(on_cpu),
    on_accelerator,
    programs: Vec::new,
};

fn on_cpu(harness: &Harness<Cpu>) {
    harness.run_part("", |_| burn::<_, f64>(harness, gemm::cpu::methods));
}

/// Burns in the format that draws the most power, among those that the device supports.
fn on_accelerator(harness: &Harness<Accelerator>) {
    let unless_unsupported = |outcome| match outcome {
        Err(Failure::Device(Error::Unsupported(_) | Error::MissingLibrary { .. })) => None,
        outcome => Some(outcome),
    };
    harness.run_part("", |_| {
        unless_unsupported(burn::<_, bf16>(harness, gemm::cublas::methods))
            .or_else(|| unless_unsupported(burn::<_, f16>(harness, gemm::cublas::methods)))
            .unwrap_or_else(|| burn::<_, f32>(harness, gemm::tiled::methods))
    });
}

fn burn<'a, D: Compare, F: Format>(
    harness: &Harness<'a, D>,
    methods: ListMethods<'a, D, F>,
) -> Result<()> {
    let Prepared { mut product, methods, mut metric } = gemm::prepare(harness, methods)?;
    metric.name = format!("burn-{}", F::FORMAT);
    metric.role = Role::Burn;
    let rounds = rounds(harness, &mut product, &methods[0]);
    harness.report_passes(&metric, &methods[0].name, rounds)
}

/// Repeats the multiplication in rounds until the time is up or a result differs.
fn rounds<D: Compare, F: Format>(
    harness: &Harness<D>,
    product: &mut Product<D, F>,
    method: &Method<Product<D, F>>,
) -> Result<Passes> {
    let device = harness.device;
    let stress = harness.settings.stress;
    product.c.poison()?;
    method.run(product)?;
    product.check(Checker {
        cpu: device.host(),
        max_examples: harness.settings.wrong_values_listed,
    })?;
    let fresh = device.alloc(product.c.len())?;
    let first = std::mem::replace(&mut product.c, fresh);
    let mut counter = ErrorCounter::new(device)?;
    // The CPU is tested at the same time, and needs all its cores.
    device.sleep_while_waiting();
    let mut round = |runs: u32, fault: Option<StressFault>| {
        harness.heartbeat("");
        product.c.poison()?;
        let time = device.time(&mut || {
            for run in 0..runs {
                method.run(product)?;
                if let Some(fault) = fault
                    && run == 0
                {
                    inject(fault, &mut product.c)?;
                }
                device.compare([&product.c, &first], &mut counter)?;
            }
            Ok(())
        })?;
        Result::<_>::Ok((time, counter.take()?))
    };

    let (_, mut errors) = round(1, None)?;
    let (one_run, more) = round(1, None)?;
    errors = errors.merge(more);
    let length =
        (stress.burn_time / 1000).clamp(Duration::from_millis(250), Duration::from_secs(5));
    let runs = (length.div_duration_f64(one_run) as u32).clamp(1, 10_000);
    let start = Instant::now();
    let mut times = Vec::new();
    (harness.report)(Event::PassesBegin);
    while errors.bits == 0 && (times.is_empty() || start.elapsed() < stress.burn_time) {
        let time;
        (time, errors) = round(runs, if times.is_empty() { stress.fault } else { None })?;
        times.push(if stress.fault == Some(StressFault::Slow) { time.div_f64(0.85) } else { time });
    }
    (harness.report)(Event::PassesEnd);
    if errors.bits != 0 {
        return Err(Failure::WrongResult(format!(
            "after {} s under load, repeating a matrix multiplication gave a different result in {}",
            start.elapsed().as_secs(),
            errors.describe_words()
        )));
    }
    Ok(Passes { times, runs })
}

fn inject<T: Value>(
    fault: StressFault,
    product: &mut dyn Memory<T>,
) -> rankwise_compute::Result<()> {
    let index = product.len() * 2 / 3;
    let mut value = product.read(index..index + 1)?[0];
    match fault {
        StressFault::WrongBit => bytemuck::bytes_of_mut(&mut value)[0] ^= 1,
        StressFault::Nan => value = T::from_f64(f64::NAN),
        StressFault::Hang => loop {
            std::thread::park();
        },
        StressFault::FlippedBit | StressFault::Slow => {}
    }
    product.write(index, &[value])
}
