//! What the readers find in a file.

use rankwise_model::bench::{Better, HplResult};
use rankwise_model::binding::ObservedBinding;
use rankwise_model::telemetry::Window;

#[derive(Debug, Clone, PartialEq)]
pub enum Item {
    Figure(Figure),
    Hpl(HplResult),
    /// A benchmark's own reason for skipping a test.
    SkipReason(String),
    Samples(Window),
    /// A caveat, which is repeated for each row or value that it concerns.
    Caveat(Caveat),
    /// The line in which a benchmark reports that its check has failed.
    WrongResult(String),
    /// One thread of a rank.
    Thread(ObservedBinding),
}

/// A weakness of a GPU log, which users should know when they read its summary.
#[derive(Debug, Clone, PartialEq)]
pub enum Caveat {
    /// The log has no times, so each row counts as a second.
    NoTimes,
    /// No column tells GPUs apart, so all rows count as one GPU's.
    NoGpuColumn,
    /// A value that no GPU can have was left out. The text is `HEADING = CELL`.
    ImpossibleValue(String),
}

/// One result of another tool's benchmark.
#[derive(Debug, Clone, PartialEq)]
pub struct Figure {
    pub name: String,
    pub size: Option<String>,
    pub unit: String,
    pub better: Option<Better>,
    /// The result, or `None` if the benchmark failed.
    pub median: Option<f64>,
    /// The result of each pass, if the file lists them.
    pub passes: Vec<f64>,
}
