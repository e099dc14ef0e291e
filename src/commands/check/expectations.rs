//! The file of `--expect` and `--save-expect`.

use std::fmt::Display;
use std::path::Path;

use anyhow::Context;
use rankwise_analysis::Acceptance;
use rankwise_model::check::{CheckMetric, Expectations, Shares, Stage};

use crate::exit::BadInput;
use crate::output;

const HEADING: &str =
    "# For rankwise check --expect: the least that a node must have. Rates are in GB/s, GFLOP/s,
# IOPS and files/s, and the latency is the most that is accepted, in microseconds.\n";

pub fn read(file: &Path) -> Result<Expectations, BadInput> {
    let invalid = |reason: &dyn Display| {
        BadInput(format!("{}: {}", file.display(), reason.to_string().trim_end()))
    };
    let text = rankwise_jobs::read_text(file).map_err(|error| invalid(&error))?;
    let expected: Expectations = toml::from_str(&text).map_err(|error| invalid(&error))?;
    let Shares { memory_bus, fma_units, link, siblings } = expected.shares;
    for share in [memory_bus, fma_units, link, Some(siblings)].into_iter().flatten() {
        if !(0.0..=1.0).contains(&share) {
            return Err(invalid(&format!(
                "{share} is not a valid share. Write a fraction from 0 to 1, such as 0.9"
            )));
        }
    }
    let tables = [
        ("gpu", &expected.gpu),
        ("cpu", &expected.cpu),
        ("interconnect", &expected.interconnect),
        ("network", &expected.network),
        ("storage", &expected.storage),
    ];
    for (table, rates) in tables {
        for (&metric, rate) in rates {
            if !(0.0..f64::INFINITY).contains(rate) {
                return Err(invalid(&format!(
                    "{metric} = {rate} is not a valid rate. Write a number of 0 or more"
                )));
            }
            let right = tables_of(metric);
            if !right.contains(&table) {
                return Err(invalid(&format!(
                    "{metric} belongs in [{}], not in [{table}]",
                    right[0]
                )));
            }
        }
    }
    Ok(expected)
}

fn tables_of(metric: CheckMetric) -> &'static [&'static str] {
    match metric.stage() {
        Some(Stage::Peer) => &["gpu"],
        Some(Stage::AllReduce) => &["interconnect"],
        Some(Stage::Network) => &["network"],
        Some(Stage::Storage) => &["storage"],
        _ => &["gpu", "cpu"],
    }
}

pub fn write(file: &Path, acceptance: &Acceptance) -> anyhow::Result<()> {
    let name = file.display();
    let expected = acceptance
        .as_expectations()
        .with_context(|| format!("{name} was not written, because not every part passed"))?;
    std::fs::write(file, HEADING.to_owned() + &toml::to_string(&expected)?)
        .with_context(|| format!("cannot write {name}"))?;
    output::note(format_args!("Wrote {name}"));
    Ok(())
}
