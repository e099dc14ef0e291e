//! The table of benchmark results.

use rankwise_analysis::format::{percent, rate};
use rankwise_analysis::throttle_causes;
use rankwise_model::bench::Measurement;

use crate::table::plain_table;

const HEADINGS: [&str; 9] =
    ["device", "benchmark", "metric", "size", "median", "unit", "spread", "of limit", "check"];

const SAMPLED: [&str; 4] = ["MHz", "W", "per W", "throttled"];

/// `with_methods` adds the kernel or routine behind each result.
pub fn results_table(results: &[Measurement], with_methods: bool) -> String {
    let is_sampled = results.iter().any(|result| result.conditions.is_some());
    let line = |basic: [String; HEADINGS.len()], sampled: [String; SAMPLED.len()], method: &str| {
        let sampled = sampled.into_iter().filter(|_| is_sampled);
        basic.into_iter().chain(sampled).chain(with_methods.then(|| method.to_owned())).collect()
    };
    let headings = line(HEADINGS.map(String::from), SAMPLED.map(String::from), "method");
    let rows =
        results.iter().map(|result| line(cells(result), sampled_cells(result), &result.method));
    let numeric = [4, 6, 7, 9, 10, 11];
    plain_table(std::iter::once(headings).chain(rows), &numeric[..if is_sampled { 6 } else { 3 }])
}

/// The cell of the column "of limit". A cache's rate has no share of the memory's limit.
pub(crate) fn limit_cell(share_of_limit: Option<f64>, in_cache: bool) -> Option<String> {
    if in_cache { Some("in-cache".to_owned()) } else { share_of_limit.map(percent) }
}

fn or_dash(cell: Option<String>) -> String {
    cell.unwrap_or_else(|| "-".to_owned())
}

fn sampled_cells(result: &Measurement) -> [String; SAMPLED.len()] {
    let during = result.conditions.as_ref();
    let whole = |value: Option<f64>| or_dash(value.map(|value| format!("{value:.0}")));
    let throttled = during.filter(|during| !during.throttled.is_empty()).map(|during| {
        let causes = throttle_causes([during]);
        if causes.is_empty() { "no".to_owned() } else { causes.join(", ") }
    });
    [
        whole(during.and_then(|during| during.clock_mhz)),
        whole(during.and_then(|during| during.power_w)),
        or_dash(result.per_watt().map(rate)),
        or_dash(throttled),
    ]
}

fn cells(result: &Measurement) -> [String; HEADINGS.len()] {
    let measured = result.rate.as_ref();
    [
        result.device.to_string(),
        result.benchmark.clone(),
        result.metric.clone(),
        result.size.clone(),
        or_dash(measured.map(|measured| rate(measured.median))),
        result.unit.to_string(),
        or_dash(measured.and_then(|measured| measured.spread()).map(percent)),
        or_dash(limit_cell(result.share_of_limit(), result.in_cache)),
        if result.verified { "ok" } else { "WRONG" }.to_owned(),
    ]
}

#[cfg(test)]
mod tests {
    use rankwise_model::bench::{Rate, Unit};
    use rankwise_model::hardware::DeviceId;
    use rankwise_model::telemetry::{Conditions, Quantity};

    use super::*;

    fn right() -> Measurement {
        Measurement {
            benchmark: "stream".into(),
            metric: "triad-f64".into(),
            host: "n1".into(),
            device: DeviceId::Cuda(0),
            pci: None,
            rank: None,
            ranks: None,
            size: "2^28".into(),
            method: "kernel".into(),
            unit: Unit::GbPerS,
            verified: true,
            rate: Rate::from_passes(vec![2970.0, 3000.0, 3003.0], 1),
            limit: Some(4000.0),
            in_cache: false,
            conditions: None,
            core_wait: None,
            shoc: Vec::new(),
        }
    }

    #[test]
    fn a_rate_for_each_watt_needs_a_run_of_a_second() {
        let row = |seconds| {
            let throttled = [(Quantity::PowerCap, 0.5), (Quantity::PowerBrake, 0.0)].into();
            let during =
                Conditions { seconds, power_w: Some(500.0), throttled, ..Default::default() };
            sampled_cells(&Measurement { conditions: Some(during), ..right() })
        };
        assert_eq!(row(0.2), ["-", "500", "-", "power cap"]);
        assert_eq!(row(1.5)[2], rate(right().rate.unwrap().median / 500.0));
    }

    #[test]
    fn a_share_needs_a_limit_and_a_rate_needs_a_right_output() {
        let right = right();
        let results = [
            right.clone(),
            Measurement { limit: None, ..right.clone() },
            Measurement { limit: None, in_cache: true, ..right.clone() },
            Measurement { verified: false, rate: None, ..right },
        ];
        assert_eq!(
            results_table(&results, false),
            "device  benchmark  metric     size  median  unit  spread  of limit  check\n\
             cuda:0  stream     triad-f64  2^28    3000  GB/s    1.1%     75.0%  ok\n\
             cuda:0  stream     triad-f64  2^28    3000  GB/s    1.1%         -  ok\n\
             cuda:0  stream     triad-f64  2^28    3000  GB/s    1.1%  in-cache  ok\n\
             cuda:0  stream     triad-f64  2^28       -  GB/s       -         -  WRONG\n"
        );
    }
}
