//! Lines that look like directives, and that sbatch skips without a word.

use itertools::Itertools;
use rankwise_jobs::sbatch::{Directives, Setting};
use rankwise_model::finding::Code;

use crate::context::Context;
use crate::report::{Report, warning_if};
use crate::script::Script;
use crate::spelling::nearest;
use crate::wording::excerpt;

/// A line that starts with one of these is a slot of a template, which is later filled with
/// directives or with nothing.
const SLOT_STARTS: [&str; 5] = ["{{", "{%", "<%", "%(", "@"];

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Fault {
    Late,
    Indented,
    Misspelt,
    /// `# SBATCH`, which is also how some people turn a directive off.
    Spaced,
}

struct Ignored<'a> {
    line: u32,
    fault: Fault,
    marker: &'a str,
    options: &'a str,
}

pub(super) fn check(script: &Script, _: &Context, report: &mut Report) {
    if let Some(line) = script.directives.first_command_line
        && script.line(line).starts_with("SBATCH ")
    {
        let message =
            "without its #, this line is a command, and sbatch reads no directive from here on";
        report.warning(
            Code::IgnoredDirective,
            line,
            message,
            format!("Write: #{}", excerpt(script.line(line))),
        );
    }
    let ignored = comments(script)
        .into_iter()
        .filter_map(|line| Ignored::on_line(script, line))
        .filter(|it| it.fault != Fault::Late || !is_in_force(script, it.options))
        .collect_vec();
    let has_same_cause = |one: &Ignored, next: &Ignored| {
        one.fault == next.fault && matches!(one.fault, Fault::Late | Fault::Indented)
    };
    for group in ignored.chunk_by(has_same_cause).take(100) {
        let Ignored { line, fault, marker, options } = group[0];
        let subject = match group.len() {
            1 => "this directive".to_owned(),
            count => format!("this directive and {} more", count - 1),
        };
        let correct = format!("#SBATCH {}", excerpt(options.split('#').next().unwrap_or_default()));
        let (reason, advice) = match (fault, script.directives.first_command_line) {
            (Fault::Late, Some(first)) => (
                format!("it stops reading at the first command, on line {first}"),
                format!("Move it above that line: {correct}"),
            ),
            (Fault::Indented, _) => (
                "a directive must start in the first column".to_owned(),
                format!("Remove the blanks before: {correct}"),
            ),
            _ => (format!("it starts with \"{marker}\""), format!("Write: {correct}")),
        };
        let message = format!("sbatch silently ignores {subject}, because {reason}");
        if fault != Fault::Spaced {
            let may_be_meant =
                fault == Fault::Late && (ends_at_slot(script) || is_in_second_script(script, line));
            report.add(warning_if(!may_be_meant), Code::IgnoredDirective, line, message, advice);
        } else if adds_option(script, options) {
            let advice =
                format!("To turn it off, start it with ##SBATCH. To use it, write: {correct}");
            // Beside directives in force, it is what an editor makes of a line that it comments out.
            report.add(
                warning_if(!script.has_directives()),
                Code::IgnoredDirective,
                line,
                message,
                advice,
            );
        }
    }
}

/// Returns the lines of all comments. A line in a string or a here-document belongs to another script.
fn comments(script: &Script) -> Vec<u32> {
    let head_end = script.directives.first_command_line.unwrap_or(u32::MAX);
    let may_start_string =
        |line: &str| ["<<", "\"\"\"", "'''"].iter().any(|mark| line.contains(mark));
    let numbered = (1..).zip(script.text.lines());
    if script.is_fully_read() {
        script.shell.comments.iter().map(|comment| comment.line).collect()
    } else {
        let before_strings =
            numbered.take_while(|&(number, line)| number < head_end || !may_start_string(line));
        before_strings.map(|(number, _)| number).collect()
    }
}

impl<'a> Ignored<'a> {
    fn on_line(script: &'a Script, line: u32) -> Option<Self> {
        let text = script.line(line);
        let comment = text.trim_start();
        let (marker, options) = comment.split_at(comment.find('-')?);
        let marker = marker.trim_end();
        let word = marker.strip_prefix('#')?;
        let is_late = script.directives.first_command_line.is_some_and(|first| line > first);
        let fault = if word == "SBATCH" && is_late {
            Fault::Late
        } else if word == "SBATCH" && comment != text {
            Fault::Indented
        } else if is_late || Directives::text_of(text).is_some() {
            return None;
        } else if word.trim_start() == "SBATCH" || word == "!SBATCH" {
            Fault::Spaced
        } else {
            // `#sbatch -N2 job.sh` shows how to submit the script, and `#xSBATCH` is turned off.
            let is_turned_off = word.ends_with("SBATCH") && word != "SSBATCH";
            let is_near =
                word.chars().all(char::is_alphabetic) && nearest(word, ["SBATCH"], 1).is_some();
            (is_near && !is_turned_off && settings(options).is_some()).then_some(Fault::Misspelt)?
        };
        Some(Self { line, fault, marker, options })
    }
}

fn settings(options: &str) -> Option<Vec<Setting>> {
    let directives = Directives::parse(&format!("#SBATCH {options}"));
    directives.errors.is_empty().then(|| directives.options().settings.clone())
}

/// Tells whether the job has these very settings anyway.
fn is_in_force(script: &Script, options: &str) -> bool {
    let is_set = |Setting { name, value, .. }: &Setting| {
        script.options().get(name).is_some_and(|it| it.value == *value)
    };
    settings(options).is_some_and(|settings| settings.iter().all(is_set))
}

/// Tells whether sbatch stops reading at a line such as `{% if gpus %}` or `${EXTRA_DIRECTIVES}`.
fn ends_at_slot(script: &Script) -> bool {
    let Some(line) = script.directives.first_command_line else { return false };
    let text = script.line(line).trim();
    let is_one_word = !text.contains([' ', '(', '/', '=']);
    SLOT_STARTS.iter().any(|start| text.starts_with(start))
        || is_one_word && text.starts_with(['$', '{'])
}

/// Tells whether the line belongs to an older script, which is kept below one that has its own directives.
fn is_in_second_script(script: &Script, line: u32) -> bool {
    let first_command = script.directives.first_command_line.unwrap_or(line);
    script.has_directives()
        && (first_command..line).any(|number| script.line(number).starts_with("#!/"))
}

/// Returns false for prose, and for an alternative to a directive that is in force.
fn adds_option(script: &Script, options: &str) -> bool {
    let settings = settings(options).unwrap_or_default();
    let Some(Setting { name, .. }) = settings.first() else { return false };
    let is_in_force = |other: &&str| script.options().has(other);
    let has_alternative = match name.as_str() {
        "gres" | "gpus" | "gpus-per-node" | "gpus-per-task" => {
            ["gres", "gpus", "gpus-per-node", "gpus-per-task"].iter().any(is_in_force)
        }
        "mem" | "mem-per-cpu" => ["mem", "mem-per-cpu", "mem-per-gpu"].iter().any(is_in_force),
        "ntasks" | "ntasks-per-node" => ["ntasks", "ntasks-per-node"].iter().any(is_in_force),
        name => is_in_force(&name),
    };
    !has_alternative
}
