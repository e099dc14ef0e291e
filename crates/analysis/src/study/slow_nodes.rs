//! Finds the nodes of `submit --each-node` whose results are worse than those of their kind.

use std::collections::{BTreeSet, HashMap};

use indexmap::IndexMap;
use itertools::Itertools;
use rankwise_model::bench::{Better, Role};
use rankwise_model::check::{NODE_NAME, Part, UntestedCheck};
use rankwise_model::finding::{Code, Finding, Severity, Subject};

use super::metric_kind::MetricKind;
use super::rows::{Row, rows};
use super::run::RunData;
use crate::format::and_more_results;
use crate::params::Params;
use crate::statistics::{Peers, is_beyond_prediction};
use crate::task::{Basis, SLOW_RATE, SLOW_TIME};

/// The probability that noise alone fails any node of a run.
const ALPHA_PER_RUN: f64 = 0.01;
/// A speed that is worse by this factor needs no estimate of the noise, which few nodes cannot give.
const GROSS_FACTOR: f64 = 2.0;
const NO_PEER: &str = "no other node has the same hardware and work";

/// What the comparison of a run's results says about each node.
#[derive(Default)]
pub(super) struct NodeStandings(HashMap<String, Standing>);

#[derive(Default)]
struct Standing {
    /// The shortfall and the description of each result that is too bad.
    slow: Vec<(f64, String)>,
    /// The metrics that other nodes have a value for, and this one has not.
    missing: BTreeSet<String>,
    uncompared: Vec<UntestedCheck>,
    /// Another node of its kind has done some of the same work.
    has_peer: bool,
}

/// One result of one node.
struct NodeResult<'a> {
    host: &'a str,
    row: &'a Row,
    value: f64,
    better: Better,
}

impl NodeStandings {
    pub(super) fn of(run: &RunData) -> Self {
        let hosts = run.tasks.iter().filter_map(|task| task.params.get(NODE_NAME)).unique();
        let mut standings: HashMap<_, _> =
            hosts.map(|host| (host.to_owned(), Standing::default())).collect();
        if standings.is_empty() {
            return Self::default();
        }
        let rows = rows(run);
        let groups = peer_groups(run, &rows);
        let alpha = ALPHA_PER_RUN / groups.iter().map(Vec::len).sum::<usize>() as f64;
        for group in &groups {
            let peers = peers_of(group);
            for result in group {
                let standing = standings.entry(result.host.to_owned()).or_default();
                standing.has_peer |= group.len() > 1;
                match &peers {
                    Ok(peers) if is_slow(result, group, peers, alpha) => {
                        let symptom = result.row.key.describe_outlier(result.value, peers);
                        standing.slow.push((peers.shortfall(result.value), symptom));
                    }
                    Ok(_) => {}
                    Err(reason) => {
                        let name = format!("{} against other nodes", result.row.key);
                        standing.uncompared.push(UntestedCheck::new(name, reason));
                    }
                }
            }
        }
        let of_user = groups.iter().flatten().filter(|it| it.row.key.is_user_metric());
        for (metric, hosts) in of_user.map(|it| (&it.row.key.metric, it.host)).into_group_map() {
            let hosts = BTreeSet::from_iter(hosts);
            for (_, standing) in standings.iter_mut().filter(|(it, _)| !hosts.contains(it.as_str()))
            {
                standing.missing.insert(metric.clone());
            }
        }
        Self(standings)
    }

    /// Adds the standing of `host` to the part that stands for its task.
    pub(super) fn add_to(&self, part: &mut Part, host: &str) {
        let Some(Standing { slow, missing, uncompared, has_peer }) = self.0.get(host) else {
            return;
        };
        if let Some((_, symptom)) = slow.iter().max_by(|(a, _), (b, _)| a.total_cmp(b)) {
            let message = format!("{symptom}{}", and_more_results(slow.len() - 1));
            let advice = "Run the job again to see whether the node stays slow, and run rankwise \
                          check on it.";
            let subject = Subject::default();
            part.findings.push(Finding::new(
                Severity::Error,
                Code::SlowNode,
                subject,
                message,
                advice,
            ));
        }
        if !missing.is_empty() {
            part.untested = Some(format!("it gave no value for {}", missing.iter().format(", ")));
        } else if !has_peer && !uncompared.is_empty() && self.0.len() > 1 {
            // Whoever names a single node asks only whether the job works there.
            part.untested = Some(NO_PEER.to_owned());
        }
        part.untested_checks.extend(uncompared.iter().unique().cloned());
    }
}

/// Groups the results that nodes of one kind got for the same work. The wall time is mostly that of
/// the scheduler and the launcher, and HPL has a rule of its own.
fn peer_groups<'a>(run: &RunData, rows: &'a [Row]) -> Vec<Vec<NodeResult<'a>>> {
    let mut groups = IndexMap::<_, Vec<_>>::new();
    for row in rows {
        let is_judged = row.is_headline && !row.key.is_wall_time() && row.role != Role::Hpl;
        if let Some(host) = row.params.get(NODE_NAME)
            && let Some(value) = row.median.filter(|value| is_judged && value.is_finite())
            && let Some(better) = row.better
        {
            let others = row.params.0.iter().filter(|(name, _)| name != NODE_NAME);
            let work = (Params(others.cloned().collect()), row.code_version, &row.key, &row.size);
            let kind = (&run.tasks[row.tasks[0]].node_kind, row.ranks, row.gpus);
            groups.entry((work, kind)).or_default().push(NodeResult { host, row, value, better });
        }
    }
    groups.into_values().collect()
}

/// Returns the level of a group, or the reason why its values cannot be compared.
fn peers_of(group: &[NodeResult]) -> Result<Peers, &'static str> {
    let values = group.iter().map(|result| result.value).collect_vec();
    let NodeResult { row, better, .. } = group[0];
    let peers = Peers::of(&values, better).ok_or(NO_PEER)?;
    // A rate of zero is a standstill. Any other zero may be the best value, or a rounded one.
    let may_be_zero = better == Better::Higher && row.kind == MetricKind::Speed;
    let has_ratios = values.iter().all(|&value| value > 0.0 || value == 0.0 && may_be_zero);
    if has_ratios && peers.median > 0.0 {
        Ok(peers)
    } else {
        Err("values that are zero or negative have no ratio")
    }
}

fn is_slow(result: &NodeResult, group: &[NodeResult], peers: &Peers, alpha: f64) -> bool {
    let &NodeResult { row, value, better, .. } = result;
    let threshold = if better == Better::Higher { SLOW_RATE } else { SLOW_TIME };
    // A node that has kept up once was only disturbed, so its best pass or repeat is judged.
    let tries = if row.basis == Basis::Ranks { &[][..] } else { &row.values };
    let value = tries.iter().copied().min_by(|a, b| better.best_first(*a, *b)).unwrap_or(value);
    if !peers.is_outlier(value, threshold) {
        return false;
    }
    let last_digit = group.iter().map(|it| last_digit(it.value)).fold(1.0, f64::min);
    let distance_in_digits = ((value - peers.median).abs() / last_digit).round();
    let factor = value.max(peers.median) / value.min(peers.median);
    // Rounding explains a distance of one digit.
    if row.kind.may_be_speed() && factor >= GROSS_FACTOR && distance_in_digits > 1.0 {
        return true;
    }
    let healthy = group.iter().map(|it| it.value).filter(|&it| !peers.is_outlier(it, threshold));
    // Noise multiplies a speed, so it is even on a logarithmic scale.
    let healthy = healthy.filter(|&it| it > 0.0).map(f64::ln).collect_vec();
    // Rounding also hides the other nodes' noise, which may be another digit.
    distance_in_digits > 2.0 && is_beyond_prediction(value.ln(), &healthy, alpha)
}

/// Returns the weight of the last digit of a printed value. A time of 0.02 s among times of 0.01 s
/// may differ from them only by its rounding. The record keeps no trailing zeros, so 1.00 counts as 1.
fn last_digit(value: f64) -> f64 {
    let decimals = value.to_string().split_once('.').map_or(0, |(_, decimals)| decimals.len());
    0.1_f64.powi(decimals as i32)
}
