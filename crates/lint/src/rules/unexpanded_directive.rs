//! Variables, commands and `~` in directives, none of which sbatch expands.

use rankwise_jobs::sbatch::{Origin, Setting};
use rankwise_model::finding::Code;

use crate::context::Context;
use crate::programs::is_usually_inherited;
use crate::report::{Report, warning_if};
use crate::script::Script;
use crate::wording::{excerpt, option, write_directive};

const FILE_NAMES: [&str; 3] = ["output", "error", "input"];

/// The variables for which a file's name has a pattern.
const PATTERNS: [(&str, &str); 7] = [
    ("SLURM_ARRAY_JOB_ID", "%A"),
    ("SLURM_ARRAY_TASK_ID", "%a"),
    ("SLURM_JOB_ID", "%j"),
    ("SLURM_JOBID", "%j"),
    ("SLURM_JOB_NAME", "%x"),
    ("SLURMD_NODENAME", "%N"),
    ("USER", "%u"),
];

pub(super) fn check(script: &Script, context: &Context, report: &mut Report) {
    for setting in script.settings().filter(|setting| setting.is_known) {
        let (Setting { name, value: Some(value), .. }, Origin::Line(line)) =
            (setting, setting.origin)
        else {
            continue;
        };
        let name = name.as_str();
        let is_path = FILE_NAMES.contains(&name) || name == "chdir";
        let expects_expansion = value.contains(['$', '`']) || is_path && value.starts_with('~');
        if !expects_expansion
            || value.starts_with(['<', '{'])
            || ["wrap", "comment"].contains(&name)
        {
            continue;
        }
        let with_patterns = PATTERNS.iter().fold(value.clone(), |text, (variable, pattern)| {
            text.replace(&format!("${{{variable}}}"), pattern)
                .replace(&format!("${variable}"), pattern)
        });
        let advice = if FILE_NAMES.contains(&name) && !with_patterns.contains(['$', '`', '~']) {
            write_directive(name, with_patterns)
        } else if value.contains("$(") || value.contains('`') {
            format!("Give --{name} on sbatch's command line, where your shell runs the command.")
        } else {
            let script_name = shell_words::quote(&script.name);
            let value = excerpt(value.replacen('~', "$HOME", usize::from(value.starts_with('~'))));
            format!(
                "Write the value out, or let your shell expand it: sbatch --{name}=\"{value}\" \
                 {script_name}"
            )
        };
        let message = format!(
            "sbatch expands nothing in a directive, so it takes {} literally",
            option(setting)
        );
        // Some sites pass the address to a mail script, whose shell expands it. Manuals write a
        // variable for an account to be filled in, and only sites with accounting refuse it.
        let is_certain = !["mail-user", "account"].contains(&name)
            && (context.is_submitting || !may_be_template(script, value));
        report.add(warning_if(is_certain), Code::UnexpandedDirective, line, message, advice);
    }
}

/// Tells whether the value has only variables that neither the script, Slurm nor a login shell sets.
/// A program such as envsubst may fill those in before sbatch gets the script.
fn may_be_template(script: &Script, value: &str) -> bool {
    let is_slot = |after_dollar: &str| {
        let mut words = after_dollar
            .trim_start_matches('{')
            .split(|it: char| !it.is_alphanumeric() && it != '_');
        let name = words.next().unwrap_or_default();
        name.starts_with(char::is_alphabetic)
            && !name.starts_with("SLURM")
            && !is_usually_inherited(name.trim_end_matches('_'))
            && script.assignments_to(name).next().is_none()
    };
    !value.starts_with('~')
        && !value.contains('`')
        && value.split('$').skip(1).filter(|it| !it.is_empty()).all(is_slot)
}
