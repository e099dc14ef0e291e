//! The file of `--expect` and `--save-expect`.

use std::fmt::Display;
use std::path::Path;

use anyhow::Context;
use rankwise_analysis::Acceptance;
use rankwise_model::check::{Expectations, Shares};

use crate::exit::BadInput;
use crate::output;

const HEADING: &str =
    "# For rankwise check --expect: the least that a node must have, in GB/s and GFLOP/s.\n";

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
    for (metric, rate) in expected.gpu.iter().chain(&expected.cpu) {
        if !(0.0..f64::INFINITY).contains(rate) {
            return Err(invalid(&format!(
                "{metric} = {rate} is not a valid rate. Write a number of 0 or more"
            )));
        }
    }
    Ok(expected)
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
