//! Output files that Slurm cannot open, or that an array's tasks overwrite.

use rankwise_jobs::sbatch::Release;
use rankwise_model::finding::Code;

use crate::context::Context;
use crate::report::{Report, warning_if};
use crate::script::Script;
use crate::wording::{excerpt, write_directive};

/// From this release on, Slurm creates the directories of a job's output files.
const CREATES_DIRECTORIES: Release = Release(23, 2);

pub(super) fn check(script: &Script, context: &Context, report: &mut Report) {
    for name in ["output", "error"] {
        // Other rules speak of variables and placeholders.
        let is_literal =
            |path: &&str| !path.contains(['$', '~', '<', '{']) && !path.starts_with("/dev/");
        if let Some(path) = script.options().value(name).filter(is_literal) {
            check_directory(script, context, path, script.line_of(&[name]), report);
            check_sharing(script, name, path, report);
        }
    }
}

fn check_directory(script: &Script, context: &Context, path: &str, line: u32, report: &mut Report) {
    let Some((directory, _)) = path.rsplit_once('/') else { return };
    if directory.is_empty()
        || directory.contains('%')
        || script.options().has("chdir")
        || context.files.exists(directory)
    {
        return;
    }
    let mut made =
        script.commands().iter().filter(|command| command.is("mkdir")).flat_map(|it| it.operands());
    let is_made_too_late =
        made.any(|it| it.text().is_some_and(|made| made.trim_end_matches('/') == directory));
    if context.release().map_or(is_made_too_late, |release| release < CREATES_DIRECTORIES) {
        let directory = excerpt(directory);
        let message = format!(
            "Slurm opens this file before the script starts, and before {CREATES_DIRECTORIES} the \
             job fails without a log if {directory} is missing"
        );
        let advice =
            format!("Before you submit it, run: mkdir -p {}", shell_words::quote(&directory));
        report.add(
            warning_if(context.release().is_some()),
            Code::MissingDirectory,
            line,
            message,
            advice,
        );
    }
}

fn check_sharing(script: &Script, name: &str, path: &str, report: &mut Report) {
    let has_several_tasks =
        script.request.array.as_ref().is_some_and(|array| array.min() < array.max());
    let mut patterns =
        path.split('%').skip(1).map(|rest| rest.trim_start_matches(|it: char| it.is_ascii_digit()));
    let is_distinct = patterns.any(|pattern| pattern.starts_with(['a', 'j', 'J']));
    if has_several_tasks && !is_distinct && script.options().value("open-mode") != Some("append") {
        let stem_end =
            path.rfind('.').filter(|&dot| !path[dot..].contains('/')).unwrap_or(path.len());
        let (stem, extension) = path.split_at(stem_end);
        let message = format!(
            "all tasks of the array write to {}, and overwrite each other's output",
            excerpt(path)
        );
        let advice = write_directive(name, format_args!("{stem}_%a{extension}"));
        report.warning(Code::SharedOutput, script.line_of(&[name]), message, advice);
    }
}
