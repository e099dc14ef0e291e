//! Turns the ranks' results of the network test into one part for each node.

use itertools::Itertools;
use rankwise_model::bench::{Better, Measurement};
use rankwise_model::check::{CheckMetric, Part, PartKind, Rating};
use rankwise_model::finding::{Finding, Severity};
use rankwise_model::hardware::DeviceId;
use serde::{Deserialize, Serialize};

use super::device_test::for_part;

const METRICS: [CheckMetric; 3] =
    [CheckMetric::HostBandwidth, CheckMetric::GpuBandwidth, CheckMetric::Latency];

/// What one rank has measured.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct RankResults {
    pub host: String,
    pub results: Vec<Measurement>,
    pub findings: Vec<Finding>,
}

impl RankResults {
    /// Returns the results of this rank with single partners. An all-reduce points to no one node.
    fn with_partners(&self) -> impl Iterator<Item = &Measurement> {
        self.results.iter().filter(|result| result.ranks.is_none())
    }

    /// Returns the best pass with the best partner. A slow node is slow with all its partners, and
    /// neither a slow partner nor other jobs' traffic makes every pass slow.
    fn best(&self, metric: CheckMetric) -> Option<f64> {
        let is_from_gpu = metric == CheckMetric::GpuBandwidth;
        let results = self.with_partners().filter(|result| {
            result.unit == metric.unit() && (result.device != DeviceId::Cpu) == is_from_gpu
        });
        let passes = results.filter_map(|result| result.rate.as_ref()).flat_map(|it| &it.passes);
        passes.copied().min_by(|&a, &b| better(metric).best_first(a, b))
    }
}

fn better(metric: CheckMetric) -> Better {
    metric.unit().better()
}

pub(super) fn network_part() -> Part {
    Part { kind: PartKind::Network, name: "network".to_owned(), ..Part::default() }
}

/// Returns each node's name with its part. A node is as good as the worst of its ranks, each of
/// which may have a network adapter of its own.
pub(super) fn network_parts(ranks: &[RankResults]) -> Vec<(&str, Part)> {
    let by_host = ranks.iter().into_group_map_by(|rank| rank.host.as_str());
    let wrong_count = |ranks: &[&RankResults]| {
        ranks.iter().flat_map(|rank| rank.with_partners()).filter(|it| !it.verified).count()
    };
    let most_wrong = by_host.values().map(|ranks| wrong_count(ranks)).max().unwrap_or(0);
    let mut parts = Vec::new();
    for (&host, ranks) in &by_host {
        let mut part = network_part();
        for metric in METRICS {
            let values = ranks.iter().filter_map(|rank| rank.best(metric));
            if let Some(value) = values.max_by(|&a, &b| better(metric).best_first(a, b)) {
                let rating = Rating { value, metric: metric.to_string(), limit: None };
                part.ratings.insert(metric, rating);
            }
        }
        // The partners of a node that corrupts messages see some wrong ones too.
        let highest =
            if wrong_count(ranks) == most_wrong { Severity::Error } else { Severity::Warning };
        let findings = ranks.iter().flat_map(|rank| &rank.findings).unique_by(|it| it.code);
        for finding in findings.filter(|it| it.severity > Severity::Info).cloned().map(for_part) {
            part.findings.push(Finding { severity: finding.severity.min(highest), ..finding });
        }
        if part.ratings.is_empty() {
            part.untested = Some("it exchanged no correct message with another node".to_owned());
        }
        parts.push((host, part));
    }
    parts
}

#[cfg(test)]
mod tests {
    use rankwise_model::finding::{Code, Subject};
    use serde_json::json;

    use super::*;

    /// Returns a rank with one bandwidth for each partner. A wrong message has none.
    fn rank(host: &str, bandwidths: &[Option<f64>]) -> RankResults {
        let result = |rate: &Option<f64>| {
            let mut result = json!({
                "benchmark": "network", "metric": "bandwidth-host-4MiB", "host": host, "device": "cpu",
                "size": "4MiB", "method": "", "unit": "GB/s", "verified": rate.is_some(), "in_cache": false,
            });
            if let Some(rate) = rate {
                result["median"] = json!(rate / 2.0);
                result["passes"] = json!([rate / 2.0, rate / 2.0, rate]);
                result["runs_per_pass"] = json!(1);
            }
            serde_json::from_value(result).unwrap()
        };
        let wrong = Finding::new(Severity::Error, Code::WrongResult, Subject::default(), "", "");
        RankResults {
            host: host.to_owned(),
            results: bandwidths.iter().map(result).collect(),
            findings: Vec::from_iter(bandwidths.contains(&None).then_some(wrong)),
        }
    }

    fn by_host<T>(ranks: &[RankResults], read: impl Fn(&Part) -> T) -> Vec<T> {
        let parts = network_parts(ranks).into_iter().sorted_by_key(|(host, _)| *host);
        parts.map(|(_, part)| read(&part)).collect()
    }

    #[test]
    fn a_slow_adapter_lowers_the_rate_of_its_own_node_only() {
        let ranks = [
            rank("n1", &[Some(24.0), Some(3.0)]),
            rank("n2", &[Some(24.0), Some(3.0)]),
            rank("n3", &[Some(3.0), Some(3.0)]),
            rank("n3", &[Some(24.0), Some(24.0)]),
        ];
        let rates = by_host(&ranks, |part| part.ratings[&CheckMetric::HostBandwidth].value);
        assert_eq!(rates, [24.0, 24.0, 3.0]);
    }

    #[test]
    fn wrong_messages_fail_the_node_that_they_have_in_common() {
        let ranks = [
            rank("n1", &[Some(24.0), None]),
            rank("n2", &[None, None]),
            rank("n3", &[None, Some(24.0)]),
        ];
        let severities = by_host(&ranks, |part| part.findings[0].severity);
        assert_eq!(severities, [Severity::Warning, Severity::Error, Severity::Warning]);
    }
}
