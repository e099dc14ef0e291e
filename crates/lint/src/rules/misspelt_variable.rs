//! A variable that is never set, whose name is one slip of the finger away from one that is.

use std::collections::HashSet;

use itertools::Itertools;
use rankwise_model::finding::Code;

use crate::context::Context;
use crate::programs::{is_usually_inherited, sources_own_code};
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
            && script.assignments_to(&read.name).next().is_none()
    };
    let read_names: HashSet<&str> = reads().map(|read| read.name.as_str()).collect();
    let tested = script
        .commands()
        .iter()
        .filter(|command| command.is_test() && command.source.contains("-z"))
        .flat_map(|command| &command.reads);
    let allowed_to_be_unset: HashSet<&str> = reads()
        .filter(|read| read.has_default)
        .chain(tested)
        .map(|read| read.name.as_str())
        .collect();
    let assignments = script.commands().iter().flat_map(|command| &command.assignments);
    let plain = assignments.filter(|assignment| assignment.kind == AssignmentKind::Plain);
    let assigned = plain.map(|it| it.name.as_str()).unique().take(MAX_NAMES).collect_vec();
    let has_sourced = script.commands().iter().any(sources_own_code);

    for VariableRead { name, line, .. } in
        reads().filter(is_never_set).unique_by(|read| &read.name).take(MAX_NAMES)
    {
        if let Some(meant) = name.strip_suffix('_')
            && (slurm_variables::find(meant).is_some() || assigned.contains(&meant))
            && !allowed_to_be_unset.contains(name.as_str())
        {
            let message =
                format!("the shell takes the _ for a part of the name, and {name} is empty");
            report.warning(Code::MisspeltVariable, *line, message, format!("Write: ${{{meant}}}_"));
            continue;
        }
        if let Some(meant) = slurm_name_meant_by(name) {
            let message = format!("Slurm sets no variable {name}, so it is always unset");
            report.warning(Code::MisspeltVariable, *line, message, format!("Write: ${{{meant}}}"));
            continue;
        }

        let may_be_inherited = name.starts_with("SLURM")
            || is_usually_inherited(name)
            || allowed_to_be_unset.contains(name.as_str());
        if name.len() < MIN_LENGTH || may_be_inherited || !script.is_fully_read() {
            continue;
        }
        let candidates = assigned
            .iter()
            .copied()
            .filter(|other| !is_derived(script, other, name) && !are_numbered(name, other))
            .filter(|other| is_one_slip(name, other));
        let Some(meant) = nearest(name, candidates, 1).filter(|_| !is_explained(script, name))
        else {
            continue;
        };
        let Some((assigning, _)) = script.assignments_to(meant).next() else { continue };
        let is_unused = !read_names.contains(meant);
        let unused = if is_unused { ", which nothing reads" } else { "" };
        let message = format!(
            "{name} is empty, because the script never sets it; line {} sets {meant}{unused}",
            assigning.line
        );
        let advice = format!("Write ${{{meant}}} here, or {name}= on line {}.", assigning.line);
        // A sourced file may set the variable.
        let is_certain = if is_unused {
            name.len() > MIN_LENGTH
        } else {
            !has_sourced && !may_both_be_meant(name, meant)
        };
        report.add(warning_if(is_certain), Code::MisspeltVariable, *line, message, advice);
    }
}

/// Tells whether a comment or `--export` shows how the variable is passed in, as `NAME=value`.
fn is_explained(script: &Script, name: &str) -> bool {
    let assignment = format!("{name}=");
    let is_whole_name =
        |at| !script.text[..at].ends_with(|it: char| it.is_alphanumeric() || it == '_');
    let in_export = script
        .options()
        .value("export")
        .is_some_and(|list| list.split(',').any(|item| item == name));
    in_export || script.text.match_indices(&assignment).any(|(at, _)| is_whole_name(at))
}

/// People do choose names such as `DATA` and `DATE`, `MODEL` and `MODELS`, or `workdir` and `WORKDIR`.
fn may_both_be_meant(one: &str, other: &str) -> bool {
    let extends = |long: &str, short: &str| {
        long.strip_suffix(['S', 's']) == Some(short)
            || long.strip_prefix(['N', 'n', '_']) == Some(short)
    };
    one.len().max(other.len()) <= MIN_LENGTH + 1
        || one.eq_ignore_ascii_case(other)
        || extends(one, other)
        || extends(other, one)
}

fn slurm_name_meant_by(name: &str) -> Option<&'static str> {
    match name {
        _ if slurm_variables::find(name).is_some() => None,
        "SLURM_ARRAY_ID" | "SLURM_TASK_ID" | "SLURM_ARRAY_INDEX" => {
            Some(slurm_variables::ARRAY_INDEX)
        }
        "SLURM_NUM_NODES" | "SLURM_JOB_NODES" => Some("SLURM_JOB_NUM_NODES"),
        // `SLURM_JOBID` is the older name of `SLURM_JOB_ID`.
        _ => nearest(name, slurm_variables::names().filter(|&it| it != "SLURM_JOBID"), 1),
    }
}

/// Tells whether one variable is computed from the other, as in `NODES=${NNODES}`.
fn is_derived(script: &Script, assigned: &str, from: &str) -> bool {
    let first = script.assignments_to(assigned).next();
    first.is_some_and(|(command, _)| {
        command.reads.iter().take(MAX_NAMES).any(|read| read.name == from)
    })
}

/// Tells whether the names may differ in their case or in a letter, but not in both, as `SRUN_ARGS`
/// and `run_args` do.
fn is_one_slip(one: &str, other: &str) -> bool {
    let has_capitals = |name: &str| name.contains(char::is_uppercase);
    has_capitals(one) == has_capitals(other) || nearest(one, [other], 0).is_some()
}

/// Tells whether the names differ only in digits, as `INPUT1` and `INPUT2` do.
fn are_numbered(one: &str, other: &str) -> bool {
    let letters = |name: &str| name.replace(|it: char| it.is_ascii_digit(), "");
    letters(one) == letters(other)
}
