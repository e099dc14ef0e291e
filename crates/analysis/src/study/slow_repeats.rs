//! Finds the repeats that are slower than the others with the same parameters.

use std::collections::{BTreeMap, HashMap};

use rankwise_model::finding::{Code, Severity};

use super::comparison::{MIN_VALUES, SLOW_REPEAT};
use super::metric_kind::MetricKind;
use super::reference::{Reference, Suspect};
use super::rows::Row;
use super::run::RunData;
use crate::format::and_more_results;
use crate::statistics::Peers;
use crate::task::Basis;

struct SlowValue {
    /// The position of its row.
    row: usize,
    value: f64,
    peers: Peers,
}

/// Returns one finding for each slow repeat, about its worst result.
pub(super) fn slow_repeats(run: &RunData, rows: &[Row]) -> Vec<Suspect> {
    let mut by_task = BTreeMap::<usize, Vec<SlowValue>>::new();
    for (position, row) in rows.iter().enumerate() {
        let is_repeated = row.basis == Basis::Repeats && row.values.len() >= MIN_VALUES;
        // Only a time or a rate can be slow: a seed with a worse loss is merely unlucky.
        if is_repeated
            && row.is_headline
            && row.kind == MetricKind::Speed
            && let Some(peers) = row.better.and_then(|better| Peers::of(&row.values, better))
        {
            for (&value, &task) in row.values.iter().zip(&row.tasks) {
                let is_beyond_jitter = (value - peers.median).abs() > row.key.jitter();
                if is_beyond_jitter && peers.is_outlier(value, SLOW_REPEAT) {
                    by_task.entry(task).or_default().push(SlowValue {
                        row: position,
                        value,
                        peers,
                    });
                }
            }
        }
    }

    let mut reference_by_row = HashMap::new();
    let mut suspects = Vec::new();
    for (&position, slow) in &by_task {
        let shortfall = |slow: &SlowValue| slow.peers.shortfall(slow.value);
        let worst = slow.iter().max_by(|a, b| shortfall(a).total_cmp(&shortfall(b)));
        let worst = worst.expect("no group is empty");
        let row = &rows[worst.row];
        let reference = reference_by_row.entry(worst.row).or_insert_with(|| {
            let others = row.tasks.iter().filter(|other| !by_task.contains_key(other));
            Reference::of(others.map(|&other| &run.tasks[other]))
        });
        let task = &run.tasks[position];
        let symptom =
            row.key.describe_outlier(worst.value, &worst.peers) + &and_more_results(slow.len() - 1);
        let differences = reference.compare(Code::SlowRepeat, task, &row.key);
        let finding = differences.finding(Severity::Warning, task.subject(), &symptom);
        suspects.push(Suspect { task: position, finding });
    }
    suspects
}
