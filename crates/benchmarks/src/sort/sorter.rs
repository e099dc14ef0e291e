//! Launches `kernel.cl`.

use std::cell::RefCell;
use std::fmt;

use rankwise_compute::{Accelerator, Buffer, Device, Kernel, Memory, Program, Result};

use crate::scan::{self, Scanner};

const DIGITS: usize = 256;
const PASSES: usize = 4;

pub(super) struct Pairs {
    pub keys: Buffer<u32>,
    pub values: Buffer<u32>,
}

#[derive(Debug, Clone, Copy)]
pub(super) struct Plan {
    /// The threads in a group, which must be at least one for each digit.
    group_size: u32,
    /// The pairs for each thread. There must be at least 8, so that the warps' counts fit where the
    /// keys go.
    items: usize,
    is_chained: bool,
}

impl Plan {
    pub(super) const SAFE: Self = Self { is_chained: false, ..Self::chained(256, 12) };

    pub(super) const fn chained(group_size: u32, items: usize) -> Self {
        Self { group_size, items, is_chained: true }
    }

    pub(super) fn program(self) -> Program {
        Program::new::<u32>(
            concat!(include_str!("../warp.cl"), include_str!("kernel.cl")),
            self.group_size,
            1,
        )
        .define("ITEMS", self.items)
        .with_launch_bounds(2)
        .define("CHAINED", self.is_chained.into())
    }
}

impl fmt::Display for Plan {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let offsets = if self.is_chained { "chained" } else { "counts first" };
        write!(f, "{offsets}, groups of {}, {} pairs a thread", self.group_size, self.items)
    }
}

/// Sorts arrays of one length.
pub(super) struct Sorter {
    count_digits: Kernel,
    scatter: Kernel,
    tiles: usize,
    counts: RefCell<Buffer<u32>>,
    offsets: Offsets,
}

/// The means by which a tile learns where its keys go.
enum Offsets {
    Chain { links: RefCell<Buffer<u32>>, counting_groups: usize, start_digits: Kernel },
    Counts(Scanner<u32>),
}

impl Sorter {
    pub(super) fn new(device: &Accelerator, plan: Plan, len: usize) -> Result<Self> {
        let module = device.compile(&plan.program())?;
        let tiles = len.div_ceil(plan.group_size as usize * plan.items);
        let (counts, offsets) = if plan.is_chained {
            let chain = Offsets::Chain {
                links: device.alloc((1 + tiles) * DIGITS)?.into(),
                counting_groups: tiles.min(8 * device.info().compute_units as usize),
                start_digits: module.kernel("start_digits")?,
            };
            (PASSES * DIGITS, chain)
        } else {
            (
                tiles * DIGITS,
                Offsets::Counts(Scanner::new(device, scan::Plan::SAFE, tiles * DIGITS)?),
            )
        };
        Ok(Self {
            count_digits: module.kernel("count_digits")?,
            scatter: module.kernel("scatter")?,
            tiles,
            counts: device.alloc(counts)?.into(),
            offsets,
        })
    }

    pub(super) fn sort(&self, input: &Pairs, spare: &Pairs, sorted: &Pairs) -> Result<()> {
        let mut counts = self.counts.borrow_mut();
        let len = (input.keys.len() as u32).into();
        let passes = [(input, spare), (spare, sorted), (sorted, spare), (spare, sorted)];
        for (shift, (from, to)) in (0u32..).step_by(8).zip(passes) {
            let counting = [counts.arg(), from.keys.arg(), len, shift.into()];
            let links = match &self.offsets {
                Offsets::Chain { links, counting_groups, start_digits } => {
                    if shift == 0 {
                        counts.poison()?;
                        self.count_digits.launch(*counting_groups, &counting)?;
                        start_digits.launch(PASSES, &[counts.arg()])?;
                    }
                    links.borrow_mut().poison()?;
                    links.borrow().arg()
                }
                Offsets::Counts(scanner) => {
                    self.count_digits.launch(self.tiles, &counting)?;
                    scanner.scan(&counts, &counts, 0)?;
                    counts.arg()
                }
            };
            let args = [
                to.keys.arg(),
                to.values.arg(),
                from.keys.arg(),
                from.values.arg(),
                len,
                shift.into(),
                counts.arg(),
                links,
            ];
            self.scatter.launch(self.tiles, &args)?;
        }
        Ok(())
    }
}
