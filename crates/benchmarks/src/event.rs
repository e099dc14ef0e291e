//! What the benchmarks report while they run.

use rankwise_model::bench::Measurement;
use rankwise_model::finding::Finding;
use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum Event {
    /// The next benchmark begins.
    Began,
    /// A heartbeat, which names the benchmark and the part that is running.
    Working {
        benchmark: String,
        part: String,
    },
    /// The timed passes of the next results begin.
    PassesBegin,
    PassesEnd,
    Result(Box<Measurement>),
    Finding(Finding),
    /// This rank waits for the others until its next event.
    Waiting,
    /// All ranks have finished the benchmark.
    Ended,
    /// The ranks cannot continue together, and MPI is about to abort them.
    Fatal(Finding),
}
