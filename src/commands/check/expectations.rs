//! The file of `--expect` and `--save-expect`.

use std::path::Path;

use anyhow::Context;
use rankwise_analysis::Acceptance;
use rankwise_model::check::{Expectations, Shares};

use crate::exit::BadInput;
use crate::output;

const HEADING: &str =
    "# For rankwise check --expect: the least that a node must have, in GB/s and GFLOP/s.\n";

pub fn read(file: &Path) -> Result<Expectations, BadInput> {
    let problem = |why: &dyn std::fmt::Display| {
        BadInput(format!("{}: {}", file.display(), why.to_string().trim_end()))
    };
    let text = rankwise_jobs::read_text(file).map_err(|error| problem(&error))?;
    let expected: Expectations = toml::from_str(&text).map_err(|error| problem(&error))?;
    let Shares { memory_bus, fma_units, link, siblings } = expected.shares;
    if let Some(share) =
        [memory_bus, fma_units, link, siblings].iter().find(|share| !(0.0..=1.0).contains(*share))
    {
        Err(problem(&format!("{share} is no share; write one from 0 to 1, such as 0.9")))
    } else if let Some((gauge, rate)) = expected
        .gpu
        .iter()
        .chain(&expected.cpu)
        .find(|(_, rate)| !(0.0..f64::INFINITY).contains(*rate))
    {
        Err(problem(&format!("{gauge} = {rate} is no rate")))
    } else {
        Ok(expected)
    }
}

pub fn write(file: &Path, acceptance: &Acceptance) -> anyhow::Result<()> {
    let name = file.display();
    let expected = acceptance
        .as_expectations()
        .with_context(|| format!("{name} is not written, since not all has passed"))?;
    std::fs::write(file, HEADING.to_owned() + &toml::to_string(&expected)?)
        .with_context(|| name.to_string())?;
    output::note(format_args!("Wrote {name}"));
    Ok(())
}
