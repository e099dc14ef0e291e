//! `rankwise bench --list`.

use itertools::Itertools;
use rankwise_benchmarks::Benchmark;
use rankwise_compute::Inventory;
use rankwise_report::{Table, device_list};
use serde_json::json;

use crate::exit::Exit;
use crate::output;

pub fn run(as_json: bool) -> anyhow::Result<Exit> {
    let inventory = Inventory::discover();
    let (defaults, substitutions) = inventory.defaults();
    let defaults: Vec<_> = defaults.iter().map(|device| device.id).collect();
    let findings = [inventory.findings(), substitutions].concat();
    for finding in &findings {
        output::note(finding);
    }

    let benchmarks = Benchmark::listed();
    if as_json {
        output::print_json(&json!({
            "devices": inventory.devices().collect_vec(),
            "default_devices": defaults,
            "benchmarks": benchmarks.map(|b| json!({"name": b.name, "summary": b.summary})).collect_vec(),
            "findings": findings,
        }))?;
    } else {
        output::print(&format!(
            "{}\nMeasured by default: {}\n\n{}",
            device_list(inventory.devices()),
            defaults.iter().join(", "),
            Table::list(benchmarks.map(|b| [b.name.to_owned(), b.summary.to_owned()])).to_text(),
        ))?;
    }
    Ok(Exit::Success)
}
