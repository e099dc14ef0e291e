//! SHOC's search of a whole key space for one MD5 digest, counted in keys.

use md5::{Digest, Md5};
use rankwise_compute::{Accelerator, Buffer, Device, Memory, Program};
use rankwise_model::hardware::DeviceKind;

use crate::check::{Checker, Exactly};
use crate::failure::Result;
use crate::harness::{Harness, Method, Metric, Problem, Work};
use crate::random::split_mix;
use crate::{Benchmark, Scope};

pub(crate) const BENCHMARK: Benchmark = Benchmark {
    name: "md5",
    summary: "a search of a key space for an MD5 digest",
    scope: Scope::Device,
    on_cpu: None,
    on_accelerator: |harness| harness.run_part("", measure),
    programs: || SHOC_KEYS.map(Keys::program).into(),
};

/// A key space: all keys of `length` bytes (5 to 7) in which each byte is below `values`.
#[derive(Clone, Copy)]
struct Keys {
    length: u32,
    values: u32,
}

const SHOC_KEYS: [Keys; 4] = [
    Keys { length: 7, values: 10 },
    Keys { length: 5, values: 35 },
    Keys { length: 6, values: 25 },
    Keys { length: 5, values: 70 },
];
/// Every thread with a multiple of this number also reports a checksum of its digests. The number
/// is prime, so that the samples fall on every position in a group.
const SAMPLE: u32 = 4099;

impl Keys {
    fn threads(self) -> u32 {
        self.values.pow(self.length - 1)
    }

    fn program(self) -> Program {
        let program = Program::new::<u32>(include_str!("kernel.cl"), 256, 1)
            .define("SAMPLE", SAMPLE as usize);
        program.define("LENGTH", self.length as usize).define("VALUES", self.values as usize)
    }

    fn digest(self, number: u32) -> [u32; 4] {
        let key: Vec<_> = (0..self.length)
            .map(|byte| (number / self.values.pow(byte) % self.values) as u8)
            .collect();
        let digest = Md5::digest(key);
        std::array::from_fn(|word| u32::from_le_bytes(digest.as_chunks().0[word]))
    }
}

struct Search {
    keys: Keys,
    wanted: u32,
    out: Buffer<u32>,
}

impl Problem for Search {
    type Output = u32;

    fn output(&mut self) -> &mut dyn Memory<u32> {
        &mut self.out
    }

    fn check(&self, checker: Checker) -> Result<()> {
        let Self { keys, wanted, .. } = *self;
        let sum = move |thread| {
            (0..keys.values)
                .map(|last| keys.digest(thread + last * keys.threads())[0])
                .fold(0, u32::wrapping_add)
        };
        checker.rows(&self.out, 1, move |index| {
            std::iter::once(Exactly(
                index.checked_sub(1).map_or(wanted, |sample| sum(sample as u32 * SAMPLE)),
            ))
        })
    }
}

fn measure(harness: &Harness<Accelerator>) -> Result<()> {
    let Harness { device, settings, .. } = *harness;
    let default = if device.info().kind == DeviceKind::Cpu {
        Keys { length: 5, values: 20 }
    } else {
        SHOC_KEYS[3]
    };
    let keys = settings.shoc_size.map_or(default, |size| size.pick(SHOC_KEYS));
    let threads = keys.threads();
    let count = threads * keys.values;
    let wanted = (split_mix(settings.seed, 1) % u64::from(count)) as u32;
    let kernel = device.compile(&keys.program())?.kernel("search")?;
    let [a, b, c, d] = keys.digest(wanted).map(Into::into);
    let method = Method::new("a last byte in each thread", |Search { out, .. }: &mut Search| {
        kernel.launch_threads(threads as usize, &[out.arg(), threads.into(), a, b, c, d])
    });
    let metric =
        Metric::new("keys", format!("{}^{}", keys.values, keys.length), Work::Items(count.into()));
    let metric =
        metric.with_shoc_row("MD5Hash", format!("{}x{}", keys.length, keys.values), "GHash/s", 1.0);
    let out = device.alloc(1 + threads.div_ceil(SAMPLE) as usize)?;
    harness.measure(&[metric], &mut Search { keys, wanted, out }, &[method]).map(drop)
}
