//! What a benchmark gives the harness.

use rankwise_compute::Memory;
use rankwise_model::bench::{Precision, Role, ShocRow};

use crate::check::Checker;
use crate::failure::Result;
use crate::number::Value;
use crate::team::Partners;

/// A benchmark's data on a device, and the check of its output.
pub(crate) trait Problem {
    type Output: Value;

    fn output(&mut self) -> &mut dyn Memory<Self::Output>;

    /// Compares the output of the last pass with a reference that shares no code with any method.
    fn check(&self, checker: Checker) -> Result<()>;

    /// Restores the input of a problem that works in place. It runs untimed before every pass.
    fn reset(&mut self) -> Result<()> {
        Ok(())
    }

    /// Returns the number of runs in a pass, if the user has set it.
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

    pub(crate) fn followed_by(
        self,
        last: impl Fn(&mut P) -> rankwise_compute::Result<()> + 'a,
    ) -> Self
    where
        P: 'a,
    {
        Self::new(self.name, move |problem| (self.run)(problem).and_then(|()| last(problem)))
    }

    pub(crate) fn preceded_by(
        self,
        first: impl Fn(&mut P) -> rankwise_compute::Result<()> + 'a,
    ) -> Self
    where
        P: 'a,
    {
        Self::new(self.name, move |problem| first(problem).and_then(|()| (self.run)(problem)))
    }

    pub(crate) fn run(&self, problem: &mut P) -> rankwise_compute::Result<()> {
        (self.run)(problem)
    }
}

/// The name and size of a result, and the work that one run counts as.
pub(crate) struct Metric {
    pub name: String,
    pub role: Role,
    pub size: String,
    pub work: Work,
    /// The benchmark knows that a cache has served the work.
    pub in_cache: bool,
    pub shoc: Vec<ShocMetric>,
}

/// A row of `--format shoc` that is derived from a metric.
pub(crate) struct ShocMetric {
    pub row: ShocRow,
    /// The bytes that SHOC would copy to the device and back, if the row has a `_PCIe` twin.
    pub copied_bytes: Option<[usize; 2]>,
}

impl Metric {
    pub(crate) fn new(name: impl ToString, size: impl ToString, work: Work) -> Self {
        Self {
            name: name.to_string(),
            role: Role::Other,
            size: size.to_string(),
            work,
            in_cache: false,
            shoc: Vec::new(),
        }
    }

    /// Sets the role by which `check` and `report` recognise the result.
    pub(crate) fn with_role(self, role: Role) -> Self {
        Self { role, ..self }
    }

    /// Adds a SHOC row whose value is `factor` times the result.
    pub(crate) fn with_shoc_row(
        mut self,
        test: impl ToString,
        atts: impl ToString,
        unit: &str,
        factor: f64,
    ) -> Self {
        let row = ShocRow {
            test: test.to_string(),
            atts: atts.to_string(),
            unit: unit.to_owned(),
            factor,
            is_reciprocal: false,
            parity: None,
        };
        self.shoc.push(ShocMetric { row, copied_bytes: None });
        self
    }

    /// Adds a SHOC row whose value is `amount` divided by the rate.
    pub(crate) fn with_shoc_time_row(
        self,
        test: impl ToString,
        atts: impl ToString,
        unit: &str,
        amount: f64,
    ) -> Self {
        let mut metric = self.with_shoc_row(test, atts, unit, amount);
        metric.last_shoc().row.is_reciprocal = true;
        metric
    }

    /// Gives the last SHOC row a `_PCIe` twin, which includes copying these bytes.
    pub(crate) fn with_pcie_row(mut self, to_and_from: [usize; 2]) -> Self {
        self.last_shoc().copied_bytes = Some(to_and_from);
        self
    }

    fn last_shoc(&mut self) -> &mut ShocMetric {
        self.shoc.last_mut().expect("a SHOC row has been added")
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
    /// Reads or writes of a file.
    Requests(f64),
    Files(f64),
    /// A number of operations. The result is the time that one of them takes.
    Time(u32),
}
