//! What a user can choose about a measurement.

use std::ffi::OsString;
use std::hash::{BuildHasher, RandomState};
use std::num::NonZeroU32;
use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::time::Duration;

use rankwise_model::ParseError;
use rankwise_model::bench::{Precision, Scaling};
use rankwise_model::hardware::DeviceInfo;
use serde::{Deserialize, Serialize};

use crate::{Fault, Shape, StressFault};

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Settings {
    /// Selects smaller default sizes, and fewer and shorter passes.
    pub quick: bool,
    pub shoc_size: Option<ShocSize>,
    /// The length of arrays, or the number of atoms, vertices or rows. It overrides `shoc_size`.
    pub elements: Option<usize>,
    /// The grid or matrix of the two-dimensional benchmarks. It overrides `shoc_size`.
    pub shape: Option<Shape>,
    /// The number of equations in `linpack`'s system.
    pub order: Option<usize>,
    /// Says whether a divided problem's size is that of each rank's part, or of the whole.
    pub scaling: Scaling,
    pub passes: Option<NonZeroU32>,
    /// The least number of untimed passes. At least one always runs.
    pub warm_up_passes: u32,
    /// The precisions to measure. An empty list selects all that the device supports.
    pub precisions: Vec<Precision>,
    pub seed: u64,
    /// Measures and checks every method of a benchmark, not just the fastest.
    pub all_methods: bool,
    /// The number of wrong values that a finding quotes.
    pub wrong_values_listed: usize,
    pub stencil: StencilSettings,
    pub stress: StressSettings,
    pub storage: Option<StorageSettings>,
    /// The CUDA GPUs that a benchmark of all GPUs uses.
    pub gpus: Vec<DeviceInfo>,
    /// The source and the target of each copy that `check` measures, as indices into `gpus`.
    pub pairs: Vec<[usize; 2]>,
    pub picture: Option<PictureFiles>,
    /// A Matrix Market file for `spmv`.
    pub matrix: Option<OsString>,
    /// A METIS file for `bfs`.
    pub graph: Option<OsString>,
    pub source_vertex: u32,
    /// Also times the copies to and from the device, for SHOC's `_PCIe` rows.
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
        match text.parse() {
            Ok(size @ 1..=4) => Ok(Self(size)),
            _ => Err(ParseError::new(text, "1, 2, 3 or 4")),
        }
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct StencilSettings {
    pub weights: Weights,
    /// The value of every cell outside the grid.
    pub halo: f64,
    /// The sweeps in a pass. By default there are enough to time the pass accurately.
    pub iterations: Option<u32>,
    /// The rows per thread and the threads per group. The default is the fastest of a few.
    pub tile: Option<Shape>,
    /// The relative error that a cell may have. The default is what rounding can explain.
    pub threshold: Option<f64>,
    /// The rows and columns of ranks. The default is the mesh closest to a square.
    pub mesh: Option<Shape>,
    /// The sweeps between two halo exchanges, which is also the depth of the halo.
    pub sweeps_per_exchange: Option<NonZeroU32>,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Weights {
    pub center: f64,
    pub cardinal: f64,
    pub diagonal: f64,
}

/// The default weights are SHOC's.
impl Default for Weights {
    fn default() -> Self {
        Self { center: 0.25, cardinal: 0.15, diagonal: 0.05 }
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct StressSettings {
    pub burn_time: Duration,
    /// The most bytes that the pattern test may use.
    pub memory: Option<u64>,
    pub fault: Option<StressFault>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct StorageSettings {
    directory: OsString,
    folder_name: String,
    /// The size of the test file. The default depends on the speed and the free space.
    pub(crate) file_bytes: Option<u64>,
}

impl StorageSettings {
    /// Chooses a random name for the private folder, without touching `directory`.
    pub fn new(directory: &Path, file_bytes: Option<u64>) -> Self {
        let folder_name = format!("rankwise-storage-{:016x}", RandomState::new().hash_one(()));
        Self { directory: directory.into(), folder_name, file_bytes }
    }

    pub fn directory(&self) -> &Path {
        Path::new(&self.directory)
    }

    /// Returns the private folder, which is all that the benchmark touches.
    pub fn folder(&self) -> PathBuf {
        self.directory().join(&self.folder_name)
    }
}

/// The files that `transpose` reads and writes. The paths are `OsString`s because serde refuses a
/// `PathBuf` that is not UTF-8.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct PictureFiles {
    pub input: OsString,
    pub output: Option<OsString>,
}
