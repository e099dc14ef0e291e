//! Finds the ranks and devices whose benchmark results are worse than their peers'.

use std::collections::{HashMap, HashSet};

use indexmap::IndexMap;
use itertools::Itertools;
use rankwise_model::bench::{Measurement, Role, Unit};
use rankwise_model::counted;
use rankwise_model::finding::{Code, Entity, Finding, Severity, Subject};
use rankwise_model::hardware::DeviceId;

use super::data::{TaskData, only_gpu, result_subject};
use super::differences::Differences;
use super::factors::Factors;
use super::rank_factors::RankFactors;
use super::value::{MetricKey, best_per_rank};
use crate::format::and_more_results;
use crate::statistics::{Peers, better_quartile};

/// A rate is slow from this shortfall on. Healthy cards of one model are within a few percent.
pub(crate) const SLOW_RATE: f64 = 0.1;
/// A time is slow from this shortfall on. Latencies depend on the cores and switches on the way.
pub(crate) const SLOW_TIME: f64 = 0.3;

/// Who measured a result. A rank is one worker, whether it measures its GPU or its host's network.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
enum Worker {
    Device(DeviceId),
    Rank(u32),
}

impl Worker {
    fn of(result: &Measurement) -> Self {
        result.rank.map_or(Self::Device(result.device), Self::Rank)
    }
}

struct SlowResult<'a> {
    result: &'a Measurement,
    value: f64,
    peers: Peers,
    /// The index of its group in [`peer_groups`].
    group: usize,
}

impl SlowResult<'_> {
    fn shortfall(&self) -> f64 {
        self.peers.shortfall(self.value)
    }
}

/// Returns a finding for each slow rank or device, or one for its node if all on it are slow.
pub fn slow_ranks(data: &TaskData) -> Vec<Finding> {
    let groups = peer_groups(data);
    let mut slow = Vec::new();
    for (index, group) in groups.iter().enumerate() {
        slow.extend(without_time_sliced(data, slow_in_group(group, index), group));
    }
    if slow.is_empty() {
        return Vec::new();
    }

    let all_workers = workers_per_host(groups.iter().flatten().copied());
    let slow_workers = workers_per_host(slow.iter().map(|slow| slow.result));
    let is_node_slow = |host: &str| {
        all_workers.len() > 1 && all_workers[host] > 1 && all_workers[host] == slow_workers[host]
    };
    let mut by_subject = IndexMap::<Subject, Vec<_>>::new();
    for slow in slow.iter().sorted_by_key(|slow| Worker::of(slow.result)) {
        let host = &slow.result.host;
        let subject = if is_node_slow(host) {
            Entity::Host(host.clone()).into()
        } else {
            result_subject(slow.result)
        };
        by_subject.entry(subject).or_default().push(slow);
    }

    let factors = RankFactors::new(data);
    let mut usual_by_group = HashMap::new();
    let mut findings = Vec::new();
    for (subject, results) in by_subject {
        let worst = results.iter().max_by(|a, b| a.shortfall().total_cmp(&b.shortfall()));
        let &&SlowResult { result, value, peers, group } = worst.expect("no group is empty");
        let usual = usual_by_group.entry(group).or_insert_with(|| {
            let slow = slow.iter().filter(|slow| slow.group == group);
            let slow: HashSet<_> = slow.map(|slow| Worker::of(slow.result)).collect();
            let healthy = groups[group].iter().filter(|it| !slow.contains(&Worker::of(it)));
            Factors::usual(&healthy.map(|it| factors.of_result(it)).collect_vec())
        });
        let mut symptom = MetricKey::of(result).describe_outlier(value, &peers);
        symptom += &and_more_results(results.iter().unique_by(|slow| slow.group).count() - 1);
        if is_node_slow(&result.host) {
            let ranks = counted(all_workers[result.host.as_str()], "rank");
            symptom = format!("all {ranks} on this node are slow; at worst, {symptom}");
        }
        let differences = Differences::between(Code::SlowRank, &factors.of_result(result), usual);
        findings.push(differences.finding(Severity::Warning, subject, &symptom));
    }
    findings
}

fn workers_per_host<'a>(results: impl Iterator<Item = &'a Measurement>) -> HashMap<&'a str, usize> {
    let workers = results.map(|result| (result.host.as_str(), Worker::of(result)));
    workers.unique().counts_by(|(host, _)| host)
}

/// Groups the results that may be compared. Only each worker's best result counts, so that a rank
/// is not blamed for a slow partner.
fn peer_groups(data: &TaskData) -> Vec<Vec<&Measurement>> {
    let mut groups = IndexMap::<_, Vec<_>>::new();
    for result in &data.results {
        // Ranks at the edge of the mesh have less to exchange.
        if !result.verified || result.ranks.is_some() || result.role == Role::Exchange {
            continue;
        }
        let model = data.device_of(result).map(|device| &device.name);
        let interface = std::mem::discriminant(&result.device);
        // The link between two GPUs depends on their slots, so only equal slots are peers.
        let slot = if result.role == Role::PeerCopy { result.pci } else { None };
        let key = (&result.benchmark, &result.metric, &result.size, model, interface, slot);
        groups.entry(key).or_default().push(result);
    }
    groups.values().map(|group| best_per_rank(group)).collect()
}

fn slow_in_group<'a>(results: &[&'a Measurement], group: usize) -> Vec<SlowResult<'a>> {
    let Some(unit) = results.first().map(|result| result.unit) else { return Vec::new() };
    let threshold = if unit == Unit::Microseconds { SLOW_TIME } else { SLOW_RATE };
    let rates = results.iter().filter_map(|&it| Some((it, it.rate.as_ref()?))).collect_vec();
    let medians = rates.iter().map(|(_, rate)| rate.median).collect_vec();
    let Some(peers) = Peers::of(&medians, unit.better()) else { return Vec::new() };
    // A rank whose better passes keep up was only disturbed.
    let stays_slow = |passes: &[f64]| {
        passes.is_empty() || peers.shortfall(better_quartile(passes, unit.better())) > threshold
    };
    rates
        .into_iter()
        .filter(|(_, rate)| peers.is_outlier(rate.median, threshold) && stays_slow(&rate.passes))
        .map(|(result, rate)| SlowResult { result, value: rate.median, peers, group })
        .collect()
}

/// Ranks that share a GPU get uneven time slices of it, so they are slow only if all of them are.
/// MIG instances share only their card's address: each has an identity of its own.
fn without_time_sliced<'a>(
    data: &TaskData,
    mut slow: Vec<SlowResult<'a>>,
    group: &[&'a Measurement],
) -> Vec<SlowResult<'a>> {
    if slow.is_empty() {
        return slow;
    }
    let gpu_of = |result: &'a Measurement| {
        let rank = data.hosts.get(&result.host)?.ranks.get(&result.rank?)?;
        Some((&result.host, result.pci?, only_gpu(&rank.binding)))
    };
    let ranks_on = group.iter().filter_map(|result| gpu_of(result)).counts();
    let slow_on = slow.iter().filter_map(|slow| gpu_of(slow.result)).counts();
    slow.retain(|slow| gpu_of(slow.result).is_none_or(|gpu| slow_on[&gpu] == ranks_on[&gpu]));
    slow
}
