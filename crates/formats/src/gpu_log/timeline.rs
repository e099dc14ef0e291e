//! Decides how much time each of a GPU's rows stands for.
//!
//! The time since the row before will not do. Logs have gaps and rows out of order, the clock is
//! set back when summer time ends, and several nodes write into one file. But each tool samples at
//! a fixed interval. So rows are gathered into batches, and a batch's rows share its time equally.

use itertools::Itertools;
use jiff::{SignedDuration, Timestamp};
use rankwise_model::telemetry::{Sample, is_sampling_gap};

/// This bounds the memory, however long the log is.
const MAX_BATCH_ROWS: usize = 1024;
/// A batch needs rows from this many different seconds to tell its interval from a gap.
const MIN_DISTINCT_SECONDS: usize = 4;
/// If time goes back by more than this, the clock was set. Otherwise the row is just late.
const CLOCK_CHANGE: SignedDuration = SignedDuration::from_mins(10);

#[derive(Default)]
pub(super) struct Batch {
    pub rows: Vec<(Timestamp, Sample)>,
    pub seconds_per_row: f64,
}

#[derive(Default)]
pub(super) struct Timeline {
    rows: Vec<(Timestamp, Sample)>,
    latest: Timestamp,
    /// The previous batch's interval, for a last batch that is too short to reveal its own.
    seconds_per_row: Option<f64>,
}

impl Timeline {
    pub(super) fn latest(&self) -> Timestamp {
        self.latest
    }

    /// Adds a row, and returns the batch that has ended before it, which is usually empty. A row
    /// without a time comes a second after the one before.
    pub(super) fn add(&mut self, time: Option<Timestamp>, sample: Sample) -> Batch {
        let next_second = self.latest.checked_add(SignedDuration::from_secs(1));
        let time = time.or(next_second.ok()).unwrap_or(self.latest);
        let ended = if self.rows.len() == MAX_BATCH_ROWS {
            self.finish()
        } else if self.latest.duration_since(time) > CLOCK_CHANGE {
            self.end_batch()
        } else {
            Batch::default()
        };
        self.latest = time;
        self.rows.push((time, sample));
        ended
    }

    /// Ends the batch if it is long enough to reveal its interval. Otherwise it goes on.
    pub(super) fn end_batch(&mut self) -> Batch {
        if self.reveals_interval() { self.finish() } else { Batch::default() }
    }

    /// Returns all rows that have not been returned yet.
    pub(super) fn finish(&mut self) -> Batch {
        if self.reveals_interval() || self.seconds_per_row.is_none() {
            self.seconds_per_row = self.measure_seconds_per_row();
        }
        let seconds_per_row = self.seconds_per_row.unwrap_or(1.0);
        Batch { rows: std::mem::take(&mut self.rows), seconds_per_row }
    }

    fn reveals_interval(&self) -> bool {
        let seconds = self.rows.iter().map(|(time, _)| time.as_second());
        seconds.unique().nth(MIN_DISTINCT_SECONDS - 1).is_some()
    }

    /// Returns `None` if all rows have the same time.
    fn measure_seconds_per_row(&self) -> Option<f64> {
        let times = self.rows.iter().map(|&(time, _)| time).sorted().dedup().collect_vec();
        let usual_step = usual_step(&times);
        let steps = times.iter().tuple_windows().map(|(a, b)| b.duration_since(*a).as_secs_f64());
        let steps = steps.filter(|&step| !is_sampling_gap(step, usual_step)).collect_vec();
        if steps.is_empty() {
            return None;
        }
        // The first row, and the first after each gap, stand for one step like all the others.
        let mean_step = steps.iter().sum::<f64>() / steps.len() as f64;
        Some(mean_step * times.len() as f64 / self.rows.len() as f64)
    }
}

/// Estimates the usual seconds between sorted `times`. Nodes that write into one log follow each
/// other closely, so this counts whole seconds and takes a step from above the median.
fn usual_step(times: &[Timestamp]) -> f64 {
    let seconds = times.iter().map(|time| time.as_second()).dedup();
    let steps = seconds.tuple_windows().map(|(a, b)| b - a).sorted().collect_vec();
    steps.get(steps.len().saturating_sub(1) * 2 / 3).map_or(1.0, |&step| step as f64)
}
