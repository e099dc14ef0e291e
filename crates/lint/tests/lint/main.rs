//! The script's model and the rules, through the crate's public interface.

mod any_input;
mod cluster;
mod model;
mod placement;
mod rules;

use rankwise_jobs::scheduler::Limits;
use rankwise_lint::{Context, Files, Script, lint};
use rankwise_model::env::Env;
use rankwise_model::finding::Finding;
use rankwise_model::hardware::Topology;

/// A directory with `inputs.txt` of three lines, and with `configs/small.toml`.
struct MadeUpFiles;

impl Files for MadeUpFiles {
    fn exists(&self, path: &str) -> bool {
        ["inputs.txt", "configs", "configs/small.toml"].contains(&path)
    }

    fn line_count(&self, path: &str) -> Option<usize> {
        (path == "inputs.txt").then_some(3)
    }
}

/// Parses the lines that follow `#!/bin/bash`.
fn script(body: &str) -> Script {
    Script::parse("job.sh", format!("#!/bin/bash\n{body}").as_bytes(), &Env::default())
}

fn findings_with(script: &Script, limits: &Limits, topology: Option<&Topology>) -> Vec<Finding> {
    lint(script, &Context { limits, topology, files: &MadeUpFiles, is_submitting: false })
}

fn findings(script: &Script) -> Vec<Finding> {
    findings_with(script, &Limits::default(), None)
}

/// Writes each finding as `warning[code]:line`.
fn summary(findings: &[Finding]) -> String {
    let summarize = |Finding { severity, code, location, .. }: &Finding| {
        format!("{severity}[{code}]{}", location.as_ref().unwrap().trim_start_matches("job.sh"))
    };
    findings.iter().map(summarize).collect::<Vec<_>>().join(" ")
}
