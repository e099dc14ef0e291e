//! A variable that is never set, whose name is one slip of the finger away from one that is.

use std::collections::HashSet;

use itertools::Itertools;
use rankwise_model::finding::Code;

use crate::context::Context;
use crate::programs::is_usually_inherited;
use crate::report::{Report, warning_if};
use crate::script::Script;
use crate::shell::{AssignmentKind, Provenance, VariableRead};
use crate::slurm_variables;
use crate::spelling::nearest;

/// Each suspect is compared with each candidate, so their numbers are bounded.
const MAX_NAMES: usize = 200;
/// Shorter names, such as `N` and `NP`, are all near each other.
const MIN_LENGTH: usize = 4;

pub(super) fn check(script: &Script, _: &Context, report: &mut Report) {
    let reads = || script.commands().iter().flat_map(|command| &command.reads);
    let is_never_set = |read: &&VariableRead| {
        read.provenance == Provenance::Environment
            && !read.has_default
            && script.assignments_to(&read.name).next().is_none()
    };
    let read_names: HashSet<&str> = reads().map(|read| read.name.as_str()).collect();
    let assignments = script.commands().iter().flat_map(|command| &command.assignments);
    let plain = assignments.filter(|assignment| assignment.kind == AssignmentKind::Plain);
    let assigned = plain.map(|it| it.name.as_str()).unique().take(MAX_NAMES).collect_vec();

    for VariableRead { name, line, .. } in
        reads().filter(is_never_set).unique_by(|read| &read.name).take(MAX_NAMES)
    {
        if name.starts_with("SLURM") {
            if let Some(meant) = slurm_name_meant_by(name) {
                let message = format!("Slurm sets no variable {name}, so it is empty");
                report.warning(
                    Code::MisspeltVariable,
                    *line,
                    message,
                    format!("Write: ${{{meant}}}"),
                );
            }
        } else if name.len() >= MIN_LENGTH && script.is_fully_read() && !is_usually_inherited(name)
        {
            let candidates = assigned
                .iter()
                .copied()
                .filter(|other| !is_derived(script, other, name) && !are_numbered(name, other));
            let Some(meant) = nearest(name, candidates, 1) else { continue };
            let Some((assigning, _)) = script.assignments_to(meant).next() else { continue };
            let is_unused = !read_names.contains(meant);
            // `workdir=..` beside the site's `$WORKDIR` is a common choice of names.
            let differs_only_in_case = name.eq_ignore_ascii_case(meant);
            let unused = if is_unused { ", which nothing reads" } else { "" };
            let message = format!(
                "the script never sets {name}, but line {} sets {meant}{unused}",
                assigning.line
            );
            let advice = format!("Use one name in both places, such as: ${{{meant}}}");
            report.add(
                warning_if(is_unused || !differs_only_in_case),
                Code::MisspeltVariable,
                *line,
                message,
                advice,
            );
        }
    }
}

fn slurm_name_meant_by(name: &str) -> Option<&'static str> {
    match name {
        _ if slurm_variables::find(name).is_some() => None,
        "SLURM_ARRAY_ID" | "SLURM_TASK_ID" | "SLURM_ARRAY_INDEX" => {
            Some(slurm_variables::ARRAY_INDEX)
        }
        "SLURM_NUM_NODES" | "SLURM_JOB_NODES" => Some("SLURM_JOB_NUM_NODES"),
        _ => nearest(name, slurm_variables::names(), 1),
    }
}

/// Tells whether one variable is computed from the other, as in `NODES=${NNODES}`.
fn is_derived(script: &Script, assigned: &str, from: &str) -> bool {
    let first = script.assignments_to(assigned).next();
    first.is_some_and(|(command, _)| {
        command.reads.iter().take(MAX_NAMES).any(|read| read.name == from)
    })
}

/// Tells whether the names differ only in digits, as `INPUT1` and `INPUT2` do.
fn are_numbered(one: &str, other: &str) -> bool {
    let letters = |name: &str| name.replace(|it: char| it.is_ascii_digit(), "");
    letters(one) == letters(other)
}
