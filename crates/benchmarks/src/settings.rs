//! What a user can choose about a measurement.

use std::ffi::OsString;
use std::num::NonZeroU32;
use std::str::FromStr;

use rankwise_model::ParseError;
use rankwise_model::bench::{Precision, Scaling};
use serde::{Deserialize, Serialize};

use crate::{Fault, PictureFiles, Shape, StencilSettings, StressSettings};

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Settings {
    /// Smaller default sizes, and fewer and shorter passes.
    pub quick: bool,
    pub shoc_size: Option<ShocSize>,
    /// The length of arrays, or the atoms, vertices or rows; it wins over `shoc_size`.
    pub elements: Option<usize>,
    /// The grid or matrix of the two-dimensional benchmarks; it wins over `shoc_size`.
    pub shape: Option<Shape>,
    /// Of `linpack`'s system.
    pub order: Option<usize>,
    /// Whether a divided problem's size is that of each rank's part, or of the whole.
    pub scaling: Scaling,
    pub passes: Option<NonZeroU32>,
    /// The fewest untimed passes. There is always one.
    pub warm_up_passes: u32,
    /// Empty means all that a benchmark has on the device.
    pub precisions: Vec<Precision>,
    pub seed: u64,
    /// Measure and check every way of running a problem, not just the fastest.
    pub all_methods: bool,
    /// How many wrong values a finding quotes.
    pub wrong_values_listed: usize,
    pub stencil: StencilSettings,
    pub stress: StressSettings,
    pub picture: Option<PictureFiles>,
    /// A Matrix Market file for `spmv`, and one of METIS for `bfs`.
    pub matrix: Option<OsString>,
    pub graph: Option<OsString>,
    pub source_vertex: u32,
    /// For SHOC's `_PCIe` rows.
    pub times_copies: bool,
    pub fault: Option<Fault>,
}

/// One of SHOC's four problem sizes.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct ShocSize(u8);

impl ShocSize {
    pub(crate) fn pick<T: Copy>(self, sizes: [T; 4]) -> T {
        sizes[usize::from(self.0) - 1]
    }
}

impl FromStr for ShocSize {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        let size = text.parse().ok().filter(|size| (1..=4).contains(size));
        size.map(Self).ok_or_else(|| ParseError::new(text, "1, 2, 3 or 4"))
    }
}
