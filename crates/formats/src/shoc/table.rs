//! Writes the table that a program of SHOC ends with.

use itertools::Itertools;
use rankwise_model::bench::Measurement;

use super::rows::{HEADINGS, Name, Statistics, rows};

/// Writes the table of one device's results.
pub fn shoc_table<'a>(results: impl IntoIterator<Item = &'a Measurement>) -> String {
    let rows = rows(results)
        .into_iter()
        .map(|(name, ranks)| (name, ranks.into_values().concat()))
        .collect_vec();
    let trials = rows.iter().map(|(_, passes)| passes.len()).max().unwrap_or(0);
    let headings = HEADINGS
        .map(str::to_owned)
        .into_iter()
        .chain((0..trials).map(|trial| format!("trial{trial}")));
    let body = rows.iter().map(|(name, passes)| row(name, "", passes, true));
    line(headings)
        + &body.collect::<String>()
        + "\nNote: Any results marked with (*) had missing values.\n"
}

/// Writes the table of several ranks' results. Each statistic over the passes has a row, whose
/// columns are statistics over the ranks.
pub fn shoc_table_of_ranks(results: &[Measurement]) -> String {
    type Pick = fn(Statistics) -> f64;
    const OVER_PASSES: [(&str, Pick); 5] = [
        ("(max)", |all| all.max),
        ("(mean)", |all| all.mean),
        ("(median)", |all| all.median),
        ("(min)", |all| all.min),
        ("(stddev)", |all| all.stddev),
    ];
    let lines = rows(results).into_iter().flat_map(|(name, ranks)| {
        let all: Option<Vec<_>> = ranks.values().map(|passes| Statistics::of(passes)).collect();
        OVER_PASSES.map(|(suffix, pick)| {
            row(&name, suffix, &all.iter().flatten().copied().map(pick).collect_vec(), false)
        })
    });
    line(HEADINGS.map(str::to_owned))
        + &lines.sorted().collect::<String>()
        + "\nNote: results marked with (*) had missing values.\n"
}

fn row(
    Name { test, atts, unit }: &Name,
    suffix: &str,
    values: &[f64],
    with_trials: bool,
) -> String {
    let statistics = Statistics::of(values)
        .map(|all| [all.median, all.mean, all.stddev, all.min, all.max].map(number));
    let name = format!("{test}{suffix}{}", if statistics.is_none() { "(*)" } else { "" });
    let cells = [name, atts.clone(), unit.clone()]
        .into_iter()
        .chain(statistics.unwrap_or(["N/A"; 5].map(str::to_owned)));
    let trials = if with_trials { values } else { &[] };
    line(cells.chain(trials.iter().copied().map(number)))
}

fn line(cells: impl IntoIterator<Item = String>) -> String {
    cells.into_iter().map(|cell| cell + "\t").chain(["\n".to_owned()]).collect()
}

/// Formats a number with six significant digits, as C++ streams do.
pub(super) fn number(value: f64) -> String {
    let rounded = format!("{value:.5e}");
    let parts = rounded
        .split_once('e')
        .and_then(|(digits, power)| Some((digits, power.parse::<i32>().ok()?)));
    match parts {
        Some((digits, power @ (..-4 | 6..))) => {
            format!("{}e{power:+03}", digits.trim_end_matches('0').trim_end_matches('.'))
        }
        _ => rounded.parse().unwrap_or(value).to_string(),
    }
}

#[cfg(test)]
pub(super) mod tests {
    use rankwise_model::bench::{Rate, ShocRow, Unit};
    use rankwise_model::hardware::DeviceId;

    use super::*;

    /// Makes a result of which SHOC counts half, and whose copies take as long as the median pass.
    pub(in crate::shoc) fn scan(rank: Option<u32>, passes: &[f64]) -> Measurement {
        let [test, atts, unit] = ["Scan", "8items", "GB/s"].map(str::to_owned);
        Measurement {
            benchmark: "scan".into(),
            metric: "scan-f32".into(),
            role: Default::default(),
            host: "n1".into(),
            device: DeviceId::Cuda(0),
            pci: None,
            rank,
            ranks: None,
            size: "8".into(),
            method: String::new(),
            unit: Unit::GbPerS,
            verified: !passes.is_empty(),
            rate: Rate::from_passes(passes.to_vec(), 1),
            limit: None,
            in_cache: false,
            conditions: None,
            core_wait: None,
            shoc: vec![ShocRow {
                test,
                atts,
                unit,
                factor: 0.5,
                is_reciprocal: false,
                parity: (!passes.is_empty()).then_some(1.0),
            }],
        }
    }

    #[test]
    fn one_device_has_its_trials_and_its_rows_over_the_bus() {
        let table = shoc_table(&[scan(None, &[40.0, 20.0, 60.0])]).replace('\t', "|");
        assert_eq!(
            table.lines().take(4).collect_vec(),
            [
                "test|atts|units|median|mean|stddev|min|max|trial0|trial1|trial2|",
                "Scan|8items|GB/s|20|20|8.16497|10|30|20|10|30|",
                "Scan_PCIe|8items|GB/s|10|9.55556|2.19989|6.66667|12|10|6.66667|12|",
                "Scan_Parity|8items|N|1|1|0.408248|0.5|1.5|1|0.5|1.5|",
            ]
        );
    }

    #[test]
    fn ranks_have_five_rows_and_one_wrong_result_leaves_no_number() {
        let with = |other: &[f64]| {
            shoc_table_of_ranks(&[scan(Some(0), &[40.0, 20.0, 60.0]), scan(Some(1), other)])
        };
        assert!(with(&[80.0]).contains("\nScan(median)\t8items\tGB/s\t30\t30\t10\t20\t40\t\n"));
        assert!(with(&[]).contains("\nScan(median)(*)\t8items\tGB/s\tN/A\t"));
    }

    #[test]
    fn numbers_look_like_those_of_cpp() {
        assert_eq!(
            [0.0, 0.000_123_456_78, 1.5e-5, 999_999.5, 7.69e8].map(number),
            ["0", "0.000123457", "1.5e-05", "1e+06", "7.69e+08"]
        );
    }
}
