//! SHOC's Triad, whose arrays stay on the host and cross the bus block by block.
//!
//! It counts each array once. Its copies do not overlap, so the link's limit is that of one direction.

use rankwise_compute::{Accelerator, Buffer, Device, Memory, PinnedBuffer};

use crate::bus::HostSide;
use crate::check::Checker;
use crate::failure::Result;
use crate::harness::{Harness, Method, Metric, Problem, Work};
use crate::random::Random;
use crate::sizing::format_bytes;
use crate::{Benchmark, Scope, stream};

pub(crate) const BENCHMARK: Benchmark = Benchmark {
    name: "triad",
    summary: "the triad of arrays on the host, streamed over the bus",
    scope: Scope::Device,
    on_cpu: None,
    on_accelerator: |harness| harness.run_part("", measure),
    programs: Vec::new,
};

const LEN: usize = 1 << 22;

struct Streamed<'a> {
    inputs: [Random; 2],
    out: HostSide<'a, f32>,
    /// One block each of a, b and the result, on the device.
    blocks: [Buffer<f32>; 3],
}

impl Problem for Streamed<'_> {
    type Output = f32;

    fn output(&mut self) -> &mut dyn Memory<f32> {
        &mut self.out
    }

    fn check(&self, checker: Checker) -> Result<()> {
        stream::check::triad(checker, self.inputs, &self.out)
    }
}

fn measure(harness: &Harness<Accelerator>) -> Result<()> {
    let Harness { device, settings, .. } = *harness;
    let inputs = [0, 1].map(|array| Random::signed(settings.seed, array));
    let filled = |random: Random| {
        let mut array: PinnedBuffer<f32> = device.alloc_pinned(LEN)?;
        random.fill(device.host(), &mut array);
        Result::<_>::Ok(array)
    };
    let a = filled(inputs[0])?;
    let b = filled(inputs[1])?;
    let mut out = device.alloc_pinned(LEN)?;
    let triad = stream::Triad::new(device)?;
    for bytes in
        (16..=24).step_by(if settings.shoc_size.is_some() { 1 } else { 4 }).map(|power| 1 << power)
    {
        let block = || device.alloc(bytes / 4);
        let blocks = [block()?, block()?, block()?];
        let method =
            Method::new("blocking copies", |Streamed { out, blocks, .. }: &mut Streamed| {
                let len = bytes / 4;
                for (a, b, out) in
                    itertools::izip!(a.chunks(len), b.chunks(len), out.0.chunks_mut(len))
                {
                    blocks[0].write(0, a)?;
                    blocks[1].write(0, b)?;
                    triad.run(blocks)?;
                    blocks[2].read_into(0, out)?;
                }
                Ok(())
            });
        let atts = format!("Block:{:05}KB", bytes >> 10);
        let metric =
            Metric::new(format!("streamed-{}", format_bytes(bytes)), "2^22", Work::Link(12 * LEN));
        let metric = metric.with_shoc_row("TriadBdwth", &atts, "GB/s", 1.0).with_shoc_row(
            "TriadFlops",
            &atts,
            "GFLOP/s",
            2.0 / 12.0,
        );
        harness.measure(
            &[metric],
            &mut Streamed { inputs, out: HostSide(&mut out), blocks },
            &[method],
        )?;
    }
    Ok(())
}
