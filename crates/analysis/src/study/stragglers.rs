//! The rank that is slower than its like, and the repeat that is slower than the rest.

use std::collections::{BTreeMap, HashMap};

use indexmap::IndexMap;
use itertools::Itertools;
use rankwise_model::bench::{Better, Measurement, Unit};
use rankwise_model::finding::{Code, Finding, Severity};
use rankwise_model::hardware::DeviceId;

use super::causes::{Differences, Reference};
use super::factors::Factors;
use super::rank_factors::RankFactors;
use super::statistics::{good_quartile, outliers, shortfall};
use super::{
    Basis, MetricKey, MetricKind, Row, RunData, Suspicion, TaskData, and_more, task_summary,
};
use crate::format::rate;

/// Healthy cards of one model are within a few percent of each other.
const SLOW_RATE: f64 = 0.1;
/// Latencies depend on which cores and switches lie between.
const SLOW_TIME: f64 = 0.3;
pub(super) const SLOW_REPEAT: f64 = 0.2;

pub(super) fn name(result: &Measurement) -> String {
    let rank = result.rank.map(|rank| format!(" rank {rank}")).unwrap_or_default();
    let gpu = result.pci.map(|pci| format!(" ({pci})")).unwrap_or_default();
    format!("{}{rank} {}{gpu}", result.host, result.device)
}

/// A rank is one, whether it measures its GPU or its host's network.
fn unit(result: &Measurement) -> (Option<u32>, Option<DeviceId>) {
    (result.rank, result.rank.is_none().then_some(result.device))
}

fn against(key: &MetricKey, value: f64, usual: f64, better: Better) -> String {
    let worse = 100.0 * shortfall(value, usual, better);
    format!("{key} is {}, {worse:.0}% worse than the others' {}", key.amount(value), rate(usual))
}

struct Lag<'a> {
    result: &'a Measurement,
    value: f64,
    usual: f64,
    /// The place of its group of like results.
    group: usize,
}

/// Returns a finding for each slow rank or device, or for its node if all on it are slow.
pub fn slow_ranks(data: &TaskData) -> Vec<Finding> {
    data.slow_ranks()
}

impl TaskData {
    fn slow_ranks(&self) -> Vec<Finding> {
        let groups = self.like_results();
        let of_group =
            |(place, group): (usize, &Vec<_>)| self.unless_turns(lags(group, place), group);
        let lags = groups.iter().enumerate().flat_map(of_group).collect_vec();
        if lags.is_empty() {
            return Vec::new();
        }
        let units_on = |results: &mut dyn Iterator<Item = &Measurement>| {
            results
                .map(|result| (result.host.clone(), unit(result)))
                .unique()
                .counts_by(|(host, ..)| host)
        };
        let (all, slow) = (
            units_on(&mut groups.iter().flatten().copied()),
            units_on(&mut lags.iter().map(|lag| lag.result)),
        );
        let subject = |result: &Measurement| match all[&result.host] {
            count @ 2.. if count == slow[&result.host] && all.len() > 1 => {
                format!("{}, all {count} of its ranks", result.host)
            }
            _ => name(result),
        };
        let (seats, mut usual) = (RankFactors::new(self), vec![None; groups.len()]);
        let finding = |(subject, own): (String, Vec<&Lag>)| {
            let severity = |lag: &Lag| shortfall(lag.value, lag.usual, lag.result.unit.better());
            let worst = own.iter().max_by(|a, b| severity(a).total_cmp(&severity(b)))?;
            let usual: &Factors = usual[worst.group].get_or_insert_with(|| {
                let slow = lags
                    .iter()
                    .filter(|lag| lag.group == worst.group)
                    .map(|lag| unit(lag.result))
                    .counts();
                let others =
                    groups[worst.group].iter().filter(|result| !slow.contains_key(&unit(result)));
                Factors::usual(&others.map(|result| seats.during(result)).collect_vec())
            });
            let seen = against(
                &MetricKey::of(worst.result),
                worst.value,
                worst.usual,
                worst.result.unit.better(),
            );
            let seen = seen + &and_more(own.iter().unique_by(|lag| lag.group).count());
            let differences =
                Differences::between(Code::SlowRank, &seats.during(worst.result), usual);
            Some(differences.finding(Severity::Warning, subject, &seen))
        };
        let by_subject = lags.iter().into_group_map_by(|lag| subject(lag.result));
        by_subject
            .into_iter()
            .sorted_by_key(|(_, own)| own.iter().map(|lag| unit(lag.result)).min())
            .filter_map(finding)
            .collect()
    }

    /// Ranks that share a GPU get uneven turns on it, so they are slow only if all of them are.
    fn unless_turns<'a>(&self, mut lags: Vec<Lag<'a>>, group: &[&'a Measurement]) -> Vec<Lag<'a>> {
        if lags.is_empty() {
            return lags;
        }
        let shared = |result: &'a Measurement| {
            let device = self.hosts.get(&result.host)?.device_of(result)?;
            // MIG instances have their card's address, and take no turns.
            Some((&result.host, result.pci.filter(|_| !device.name.contains("MIG"))?))
        };
        let all = group.iter().filter_map(|result| shared(result)).counts();
        let slow = lags.iter().filter_map(|lag| shared(lag.result)).counts();
        lags.retain(|lag| shared(lag.result).is_none_or(|gpu| slow[&gpu] == all[&gpu]));
        lags
    }

    /// For each metric and model, every unit's best result. So a rank that met a slow partner is not blamed.
    fn like_results(&self) -> Vec<Vec<&Measurement>> {
        let mut groups = IndexMap::<_, Vec<_>>::new();
        // Ranks at the mesh's edge have less to exchange.
        for result in self.results.iter().filter(|result| {
            result.verified && result.ranks.is_none() && !result.metric.starts_with("exchange-")
        }) {
            let model = self
                .hosts
                .get(&result.host)
                .and_then(|host| host.device_of(result))
                .map(|device| &device.name);
            let interface = std::mem::discriminant(&result.device);
            // Which GPUs have a fast link between them depends on where they sit.
            let seat = result.pci.filter(|_| result.benchmark == "peer");
            groups
                .entry((&result.benchmark, &result.metric, &result.size, model, interface, seat))
                .or_default()
                .push(result);
        }
        groups.into_values().map(task_summary::best_of_each).collect()
    }
}

fn lags<'a>(group: &[&'a Measurement], place: usize) -> Vec<Lag<'a>> {
    let (unit, rates) =
        (group[0].unit, group.iter().filter_map(|result| result.rate.as_ref()).collect_vec());
    let (better, floor) =
        (unit.better(), if unit == Unit::Microseconds { SLOW_TIME } else { SLOW_RATE });
    let found =
        outliers(&rates.iter().map(|rate| rate.median).collect_vec(), better, floor).into_iter();
    // One whose better passes keep up was disturbed, and is not slow.
    let steady = found.filter(|&(at, usual)| {
        rates[at].passes.is_empty()
            || shortfall(good_quartile(&rates[at].passes, better), usual, better) > floor
    });
    steady
        .map(|(at, usual)| Lag { result: group[at], value: rates[at].median, usual, group: place })
        .collect()
}

/// One result of a repeat that is slower than that of the other repeats.
struct SlowValue {
    /// The place of its row.
    row: usize,
    better: Better,
    value: f64,
    usual: f64,
}

/// Only a time or a rate can be slow: a seed with a worse loss is merely unlucky.
pub(super) fn slow_repeats(run_data: &RunData, rows: &[Row]) -> Vec<Suspicion> {
    let mut by_trial = BTreeMap::<usize, Vec<SlowValue>>::new();
    for (place, row) in rows.iter().enumerate() {
        let is_repeated = row.basis == Basis::Repeats && row.values.len() >= 3;
        if is_repeated
            && row.is_headline
            && row.kind == MetricKind::Speed
            && let Some(better) = row.better
        {
            for (at, usual) in outliers(&row.values, better, SLOW_REPEAT) {
                let value = row.values[at];
                if (value - usual).abs() > row.key.jitter() {
                    let slow = SlowValue { row: place, better, value, usual };
                    by_trial.entry(row.tasks[at]).or_default().push(slow);
                }
            }
        }
    }
    let mut references = HashMap::new();
    let finding = |(&trial, own): (&usize, &Vec<SlowValue>)| {
        let severity = |slow: &SlowValue| shortfall(slow.value, slow.usual, slow.better);
        let worst = own.iter().max_by(|a, b| severity(a).total_cmp(&severity(b)))?;
        let row = &rows[worst.row];
        let reference = references.entry(worst.row).or_insert_with(|| {
            let others = row.tasks.iter().filter(|other| !by_trial.contains_key(other));
            Reference::of(others.map(|&other| &run_data.tasks[other]))
        });
        let slow = &run_data.tasks[trial];
        let seen = against(&row.key, worst.value, worst.usual, worst.better) + &and_more(own.len());
        let differences = reference.compare(Code::SlowRepeat, slow, &row.key);
        Some((differences.finding(Severity::Warning, slow.name(), &seen), trial))
    };
    by_trial.iter().filter_map(finding).collect()
}
