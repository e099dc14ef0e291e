//! Memory bandwidth by access pattern. Only the bytes that a thread asks for count.

mod latency;
mod program;

use program::{
    CACHED_STRIDE, GATHERERS, GROUP_SIZE, LANES, ROUNDS, ROWS, RUN, STEPS, next, program,
};
use rankwise_compute::{Accelerator, Buffer, Device, Memory};
use rankwise_model::hardware::DeviceKind;

use crate::check::{Checker, Exactly};
use crate::failure::Result;
use crate::harness::{Harness, Method, Metric, Problem, Work};
use crate::random::{Generate, Random};
use crate::sizing::format_bytes;
use crate::{Benchmark, Scope};

pub(crate) const BENCHMARK: Benchmark = Benchmark {
    name: "memory",
    summary: "coalesced, strided, local and cached access, and latency",
    scope: Scope::Device,
    on_cpu: None,
    on_accelerator: run,
    programs: || vec![program()],
};

type Expect<'a> = &'a (dyn Fn(usize) -> f32 + Sync);

/// One of the kernels, and the output that it must produce.
struct Access<'a> {
    kernel: &'static str,
    threads: usize,
    mask: usize,
    len: usize,
    /// The output repeats after this many elements.
    period: usize,
    expect: Expect<'a>,
}

struct Output<'a> {
    access: &'a Access<'a>,
    out: Buffer<f32>,
}

impl Problem for Output<'_> {
    type Output = f32;

    fn output(&mut self) -> &mut dyn Memory<f32> {
        &mut self.out
    }

    fn check(&self, checker: Checker) -> Result<()> {
        let Access { len, period, expect, .. } = *self.access;
        if period >= len {
            return checker.elements(&self.out, |index| Exactly(expect(index)));
        }
        let mut values = vec![0.0; period];
        checker.cpu.map_chunks_mut(&mut values, 1, |start, part| {
            for (value, index) in part.iter_mut().zip(start..) {
                *value = expect(index);
            }
        });
        checker.rows(&self.out, period, |_| values.iter().copied().map(Exactly))
    }
}

fn run(harness: &Harness<Accelerator>) {
    harness.run_part("", bandwidths);
    harness.run_part("latency", latency::measure);
}

fn bandwidths(harness: &Harness<Accelerator>) -> Result<()> {
    const LARGEST_CACHED: usize = 4 << 20;
    let device = harness.device;
    let random = Random::odd(harness.settings.seed, 0);
    let len = harness.array_len::<f32>(2, [64; 4])?.next_multiple_of(GROUP_SIZE * RUN);
    let values = device.alloc_random::<f32>(len.max(LARGEST_CACHED / 4), random)?;
    let measure = |access: Access,
                   (suffix, size): (&str, usize),
                   work,
                   (test, atts, unit): (&str, &str, &str)| {
        let kernel = device.compile(&program())?.kernel(access.kernel)?;
        let method = Method::new(
            format!("groups of {GROUP_SIZE}"),
            |Output { access, out }: &mut Output| {
                kernel.launch_threads(
                    access.threads,
                    &[out.arg(), values.arg(), (access.mask as u32).into()],
                )
            },
        );
        let metric =
            Metric::new(access.kernel.replace('_', "-") + suffix, format_bytes(size), work)
                .with_shoc_row(test, atts, unit, 1.0);
        harness
            .measure(
                &[metric],
                &mut Output { out: device.alloc(access.len)?, access: &access },
                &[method],
            )
            .map(drop)
    };
    let sum = |indices: &mut dyn Iterator<Item = usize>| {
        indices.map(|index| random.at::<f32>(index)).sum()
    };
    let scalars = |pack: usize| pack * LANES..(pack + 1) * LANES;
    let atts = format!("blockSize:{GROUP_SIZE:03}");

    let in_tile = |thread: usize| thread / GROUP_SIZE * GROUP_SIZE * ROWS + thread % GROUP_SIZE;
    let coalesced =
        |thread| sum(&mut (0..ROWS).flat_map(|row| scalars(in_tile(thread) + row * GROUP_SIZE)));
    let strided = |thread| sum(&mut (thread * RUN..(thread + 1) * RUN));
    let written = |index| (index & 0xfffff) as f32;
    let threads = len / RUN;
    for (kernel, test, out, period, expect) in [
        ("read_coalesced", "readGlobalMemoryCoalesced", threads, threads, &coalesced as Expect),
        ("read_strided", "readGlobalMemoryUnit", threads, threads, &strided),
        ("write_coalesced", "writeGlobalMemoryCoalesced", len, 1 << 20, &written),
        ("write_strided", "writeGlobalMemoryUnit", len, 1 << 20, &written),
    ] {
        measure(
            Access { kernel, threads, mask: 0, len: out, period, expect },
            ("", 4 * len),
            Work::Memory(4 * len),
            (test, &atts, "GB/s"),
        )?;
    }

    let groups_each = if device.info().kind == DeviceKind::Gpu { 128 } else { 16 };
    let threads = groups_each * GROUP_SIZE * device.info().compute_units as usize;
    let column = |column: usize| (0..ROWS).map(move |row| row * GROUP_SIZE + column % GROUP_SIZE);
    let read = |thread| sum(&mut (thread..thread + ROUNDS).flat_map(column));
    let written =
        |thread: usize| ROWS as f32 * (random.at::<f32>((thread + 1) % GROUP_SIZE) + ROUNDS as f32);
    for (kernel, test, expect) in [
        ("read_local", "readLocalMemory", &read as Expect),
        ("write_local", "writeLocalMemory", &written),
    ] {
        let access = Access { kernel, threads, mask: 0, len: threads, period: GROUP_SIZE, expect };
        measure(
            access,
            ("", 4 * ROWS * GROUP_SIZE),
            Work::Bytes((4 * ROWS * ROUNDS * threads) as f64),
            (test, &atts, "GB/s"),
        )?;
    }

    for bytes in [16 << 10, 256 << 10, LARGEST_CACHED] {
        let suffix = format!("-{}", format_bytes(bytes));
        let atts = format!("{:6}kB", bytes >> 10);
        let words = bytes / 4;
        let packs = words / LANES;
        let read = |thread| {
            sum(&mut (0..STEPS).flat_map(|step| scalars((thread + step * CACHED_STRIDE) % packs)))
        };
        let states = |thread| {
            std::iter::successors(Some(next((thread % GATHERERS) as u32)), |&state| {
                Some(next(state))
            })
        };
        let gather = |thread| {
            sum(&mut states(thread).take(STEPS).map(|state| (state >> 10) as usize % words))
        };
        for (kernel, test, count, period, expect) in [
            ("read_cached", "TextureRepeatedLinearAccess", packs, packs, &read as Expect),
            ("gather_cached", "TextureRepeatedRandomAccess", words, GATHERERS, &gather),
        ] {
            let access = Access { kernel, threads, mask: count - 1, len: threads, period, expect };
            measure(
                access,
                (&suffix, bytes),
                Work::Bytes((bytes / count * STEPS * threads) as f64),
                (test, &atts, "GB/sec"),
            )?;
        }
    }
    Ok(())
}
