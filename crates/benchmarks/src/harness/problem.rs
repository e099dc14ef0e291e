//! What a benchmark gives the harness.

use rankwise_compute::Memory;
use rankwise_model::bench::{Precision, ShocRow};

use crate::check::Checker;
use crate::failure::Result;
use crate::number::Value;
use crate::team::Partners;

/// Data on a device, and the knowledge of what should become of it.
pub(crate) trait Problem {
    type Output: Value;

    fn output(&mut self) -> &mut dyn Memory<Self::Output>;

    /// Compares the output of the last pass with a reference that shares no code with any method.
    fn check(&self, checker: Checker) -> Result<()>;

    /// Called before every pass and not timed, for a problem that works in place.
    fn reset(&mut self) -> Result<()> {
        Ok(())
    }

    /// How many runs the user wants in a pass.
    fn runs_per_pass(&self) -> Option<u32> {
        None
    }

    fn partners(&self) -> Partners {
        Partners::None
    }
}

/// One way to run a problem once. Which is fastest depends on the device, so the harness tries all.
pub(crate) struct Method<'a, P> {
    pub name: String,
    run: Box<Run<'a, P>>,
}

type Run<'a, P> = dyn Fn(&mut P) -> rankwise_compute::Result<()> + 'a;

impl<'a, P> Method<'a, P> {
    pub(crate) fn new(
        name: impl ToString,
        run: impl Fn(&mut P) -> rankwise_compute::Result<()> + 'a,
    ) -> Self {
        Self { name: name.to_string(), run: Box::new(run) }
    }

    pub(crate) fn then(self, last: impl Fn(&mut P) -> rankwise_compute::Result<()> + 'a) -> Self
    where
        P: 'a,
    {
        Self::new(self.name, move |problem| (self.run)(problem).and_then(|()| last(problem)))
    }

    pub(crate) fn after(self, first: impl Fn(&mut P) -> rankwise_compute::Result<()> + 'a) -> Self
    where
        P: 'a,
    {
        Self::new(self.name, move |problem| first(problem).and_then(|()| (self.run)(problem)))
    }

    pub(crate) fn run(&self, problem: &mut P) -> rankwise_compute::Result<()> {
        (self.run)(problem)
    }
}

/// What one run of a problem counts as.
pub(crate) struct Metric {
    pub name: String,
    pub size: String,
    pub work: Work,
    /// Each with the bytes that SHOC would copy to the device and back.
    pub shoc: Vec<(ShocRow, Option<[usize; 2]>)>,
}

impl Metric {
    pub(crate) fn new(name: impl ToString, size: impl ToString, work: Work) -> Self {
        Self { name: name.to_string(), size: size.to_string(), work, shoc: Vec::new() }
    }

    /// With a row of SHOC's, whose value is `factor` times the result's.
    pub(crate) fn in_shoc(
        mut self,
        test: impl ToString,
        atts: impl ToString,
        unit: &str,
        factor: f64,
    ) -> Self {
        let (test, atts, unit) = (test.to_string(), atts.to_string(), unit.to_owned());
        self.shoc
            .push((ShocRow { test, atts, unit, factor, is_reciprocal: false, parity: None }, None));
        self
    }

    /// With one whose value is `amount` over the rate.
    pub(crate) fn in_shoc_as_time(
        self,
        test: impl ToString,
        atts: impl ToString,
        unit: &str,
        amount: f64,
    ) -> Self {
        let mut metric = self.in_shoc(test, atts, unit, amount);
        metric.shoc.last_mut().into_iter().for_each(|(row, _)| row.is_reciprocal = true);
        metric
    }

    /// Gives the last row its `_PCIe` twin.
    pub(crate) fn moving(mut self, to_and_from: [usize; 2]) -> Self {
        self.shoc.last_mut().into_iter().for_each(|(_, moved)| *moved = Some(to_and_from));
        self
    }
}

#[derive(Debug, Clone, Copy)]
pub(crate) enum Work {
    /// Bytes read from or written to the device's memory, each counted once.
    Memory(usize),
    /// Bytes that cross between host and device.
    Link(usize),
    /// Floating-point operations that keep the FMA units busy.
    Fma(f64, Precision),
    /// Floating-point operations that something else limits.
    Flops(f64),
    /// Bytes that no known limit applies to: to another rank or GPU, or from a cache.
    Bytes(f64),
    /// Pairs, edges or keys.
    Items(f64),
    /// So many operations, of which one's time is the result.
    Time(u32),
}
