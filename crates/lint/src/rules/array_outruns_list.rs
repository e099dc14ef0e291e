//! A job array with more indices than the list from which each task takes its input.
//!
//! The script is read again with the lowest and with the highest index, so any arithmetic on the index
//! is followed.

use std::collections::HashMap;

use rankwise_model::finding::Code;

use crate::context::Context;
use crate::report::Report;
use crate::script::Script;
use crate::shell::{Command, Element, RedirectionKind, Shell};
use crate::slurm_variables::ARRAY_INDEX;
use crate::wording::{count, excerpt};

const MAX_FILES: usize = 20;

pub(super) fn check(script: &Script, context: &Context, report: &mut Report) {
    let Some(array) = &script.request.array else { return };
    let depends_on_index = |command: &Command| {
        command
            .words
            .iter()
            .flat_map(|word| word.value.inputs())
            .any(|input| input.name == ARRAY_INDEX)
    };
    // A script that tests its index, or what it has looked up with it, may well stop in time.
    if !script.mentions(ARRAY_INDEX)
        || script.commands().iter().any(|it| it.is_test() && depends_on_index(it))
    {
        return;
    }
    for index in [array.max(), array.min()] {
        let shell = script.shell_with(|env| {
            env.in_batch_shell.set(ARRAY_INDEX, index);
            env.in_child_shells.set(ARRAY_INDEX, index);
        });
        // The arrays of zsh start at 1.
        if script.interpreter.name != "zsh" {
            check_arrays(script, context, &shell, index, report);
        }
        check_files(script, context, &shell, index, report);
    }
}

fn check_arrays(script: &Script, context: &Context, shell: &Shell, task: u32, report: &mut Report) {
    let read_from_files = arrays_read_from_files(script, context);
    let pairs = shell
        .commands
        .iter()
        .zip(script.commands())
        .flat_map(|(with, without)| with.reads.iter().zip(&without.reads));
    for (read, without_index) in pairs.filter(|(read, _)| !read.has_default) {
        let (Some(Element { index, length }), None) = (read.element, without_index.element) else {
            continue;
        };
        let name = read.name.as_str();
        let Some(length) = length.or(read_from_files.get(name).copied()) else { continue };
        if usize::try_from(index).is_ok_and(|index| index < length) {
            continue;
        }
        let (consequence, advice) = if index < 0 {
            (
                "counts from the end",
                "Do not subtract from the index, or start the array at 1.".to_owned(),
            )
        } else if index == i64::from(task) {
            ("is empty", format!("Write: #SBATCH --array=0-{}", length.saturating_sub(1)))
        } else {
            ("is empty", format!("Shorten --array, or add elements to {name}."))
        };
        let message = format!(
            "{name} has {} from index 0, so in task {task} ${{{name}[{index}]}} {consequence}",
            count(length as u32, "element")
        );
        report.warning(Code::ArrayOutrunsList, read.line, message, advice);
    }
}

/// Returns the length of each array that `mapfile -t NAME <FILE` fills, and nothing else changes.
fn arrays_read_from_files<'a>(script: &'a Script, context: &Context) -> HashMap<&'a str, usize> {
    let same_directory = script.commands_in_submit_directory();
    let commands = script.commands().iter().enumerate();
    let fills = commands
        .filter(|(_, command)| command.is_one_of(&["mapfile", "readarray"]))
        .take(MAX_FILES);
    let lengths = fills.filter_map(|(at, command)| {
        let ([array], [input]) = (&command.assignments[..], &command.redirections[..]) else {
            return None;
        };
        let takes_whole_lines =
            command.arguments().iter().rev().skip(1).all(|word| word.text() == Some("-t"));
        let is_set_once = script.assignments_to(&array.name).nth(1).is_none();
        let path =
            input.target.text().filter(|path| path.starts_with('/') || at < same_directory)?;
        let is_plain = takes_whole_lines && is_set_once && input.kind == RedirectionKind::Input;
        is_plain.then(|| Some((array.name.as_str(), context.files.line_count(path)?)))?
    });
    lengths.collect()
}

fn check_files(script: &Script, context: &Context, shell: &Shell, task: u32, report: &mut Report) {
    let same_directory = script.commands_in_submit_directory();
    let lookups = shell.commands.iter().zip(script.commands()).enumerate().filter_map(
        |(at, (with, without))| {
            let line = selected_line(with).filter(|_| selected_line(without).is_none())?;
            Some((at, with, line))
        },
    );
    for (at, command, wanted) in lookups.take(MAX_FILES) {
        let path =
            input_file(shell, at).filter(|path| path.starts_with('/') || at < same_directory);
        let length = path.and_then(|path| context.files.line_count(path));
        let fitting = |length| {
            if wanted == task as usize {
                format!("Write: #SBATCH --array=1-{length}")
            } else {
                "Shorten --array, or add lines to the file.".to_owned()
            }
        };
        if wanted == 0 {
            let message = format!("lines are counted from 1, so task {task} gets none");
            let advice = length.map_or("Start --array at 1.".to_owned(), fitting);
            report.warning(Code::ArrayOutrunsList, command.line, message, advice);
        } else if let (Some(path), Some(length)) = (path, length)
            && wanted > length
        {
            let consequence = if command.is("head") { "repeats the last one" } else { "gets none" };
            let message = format!(
                "{} has {}, so task {task} {consequence}",
                excerpt(path),
                count(length as u32, "line")
            );
            report.warning(Code::ArrayOutrunsList, command.line, message, fitting(length));
        }
    }
}

/// Reads the line number in `sed -n 7p`, `sed '7q;d'`, `awk NR==7`, `awk -v n=7 NR==n` and `head -n 7 |`.
fn selected_line(command: &Command) -> Option<usize> {
    let texts = command.arguments().iter().map_while(|word| word.text());
    let words: Vec<String> = texts.take(8).map(|text| text.replace(' ', "")).collect();
    match command.name()? {
        "sed" => words.iter().find_map(|word| {
            ["p", "q;d", "{p;q}", "{p;q;}", "!d"]
                .iter()
                .find_map(|end| word.strip_suffix(end)?.parse().ok())
        }),
        "awk" => {
            let wanted =
                words.iter().find_map(|word| word.strip_prefix("NR==")?.split('{').next())?;
            let variable = words.iter().find_map(|word| {
                word.trim_start_matches("-v").strip_prefix(wanted)?.strip_prefix('=')
            });
            variable.unwrap_or(wanted).parse().ok()
        }
        "head" if command.scope.is_piped => {
            words.iter().find_map(|word| word.trim_start_matches(['-', 'n']).parse().ok())
        }
        _ => None,
    }
}

/// Returns the file that the command at this index reads: its last operand, its input, or that of a `cat` before it.
fn input_file(shell: &Shell, index: usize) -> Option<&str> {
    let command = &shell.commands[index];
    let previous =
        index.checked_sub(1).map(|index| &shell.commands[index]).filter(|it| it.scope.is_piped);
    match (previous, command.redirections.iter().find(|it| it.kind == RedirectionKind::Input)) {
        (Some(cat), _) if cat.is("cat") && cat.arguments().len() == 1 => cat.arguments()[0].text(),
        (Some(_), _) => None,
        (None, Some(input)) => input.target.text(),
        (None, None) => command.operands().next_back()?.text(),
    }
}
