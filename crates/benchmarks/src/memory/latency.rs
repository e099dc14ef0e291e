//! The time of a load that depends on the one before, by the size of the working set.

use rankwise_compute::{Accelerator, Buffer, Device, Memory};

use super::program::{next, program};
use crate::check::{Checker, Exactly};
use crate::failure::Result;
use crate::harness::{Harness, Method, Metric, Problem, Work};
use crate::sizing::format_bytes;

const LINE_BYTES: usize = 128;
const STEPS: u32 = 1 << 15;

struct Chase {
    mask: u32,
    steps_done: u64,
    out: Buffer<u32>,
}

impl Problem for Chase {
    type Output = u32;

    fn output(&mut self) -> &mut dyn Memory<u32> {
        &mut self.out
    }

    fn check(&self, checker: Checker) -> Result<()> {
        let line =
            (0..self.steps_done & u64::from(self.mask)).fold(0, |line, _| next(line)) & self.mask;
        checker.elements(&self.out, move |_| Exactly(line))
    }
}

pub(super) fn measure(harness: &Harness<Accelerator>) -> Result<()> {
    let device = harness.device;
    let max_bytes = harness.budget()?.array_bytes(1);
    let module = device.compile(&program())?;
    let (link, chase) = (module.kernel("link_lines")?, module.kernel("chase")?);
    for bytes in (14..=29).step_by(3).map(|power| 1 << power).filter(|&bytes| bytes <= max_bytes) {
        let lines = device.alloc::<u8>(bytes)?;
        let position = device.upload(&[0u32])?;
        let mask = (bytes / LINE_BYTES - 1) as u32;
        link.launch_threads(bytes / LINE_BYTES, &[lines.arg(), mask.into()])?;
        // The count is odd, since a whole number of cycles would end where it began.
        let method = Method::new("one thread", |Chase { out, steps_done, .. }: &mut Chase| {
            *steps_done += u64::from(STEPS + 1);
            chase.launch(1, &[out.arg(), position.arg(), lines.arg(), (STEPS + 1).into()])
        });
        let size = format_bytes(bytes);
        let metric = Metric::new(format!("latency-{size}"), size, Work::Time(STEPS + 1));
        harness.measure(
            &[metric],
            &mut Chase { mask, steps_done: 0, out: device.alloc(1)? },
            &[method],
        )?;
    }
    Ok(())
}
