//! Results on scratch that are removed after a failed copy, or not copied at the time limit.

use rankwise_model::finding::Code;

use crate::context::Context;
use crate::programs::is_work;
use crate::report::Report;
use crate::script::Script;
use crate::shell::{Command, Value};

/// A path with one of these in it lies on a node's own disk at most sites.
const NODE_LOCAL: [&str; 6] =
    ["TMPDIR", "LOCAL_SCRATCH", "LOCALSCRATCH", "/lscratch", "/tmp/", "/dev/shm"];
/// A removal is compared with this many of the copies before it.
const RECENT_COPIES: usize = 8;
const MAX_PATH: usize = 512;

/// A `cp`, `mv` or `rsync` that follows the job's work.
struct CopyBack<'a> {
    command: &'a Command,
    source: String,
    destination: String,
}

pub(super) fn check(script: &Script, _: &Context, report: &mut Report) {
    let mut copies: Vec<CopyBack> = Vec::new();
    let mut directory = String::new();
    let mut has_worked = false;
    let mut copy_from_scratch = None;
    for command in script
        .commands()
        .iter()
        .filter(|it| it.scope.is_in_sequence() && !it.scope.is_in_substitution)
    {
        let path = |operand: &Value| resolve(&directory, operand);
        if is_work(command) {
            has_worked = true;
        } else if command.is_one_of(&["cd", "pushd", "popd"]) {
            directory = command.operands().next().map(path).unwrap_or_default();
        } else if let (true, Some(source), Some(destination)) = (
            has_worked && command.is_one_of(&["cp", "mv", "rsync", "scp"]),
            command.operands().next(),
            command.operands().skip(1).last(),
        ) {
            let copy = CopyBack { command, source: path(source), destination: path(destination) };
            if is_node_local(&copy.source) && !is_node_local(&copy.destination) {
                copy_from_scratch.get_or_insert(command.line);
            }
            copies.push(copy);
        } else if removes_directories(command) {
            for removed in command.operands().take(RECENT_COPIES).map(path) {
                let removed = removed.trim_end_matches(['/', '*']);
                let is_inside = |path: &str| {
                    path.strip_prefix(removed)
                        .is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
                };
                let mut recent = copies.iter().rev().take(RECENT_COPIES);
                if let Some(copy) = recent.find(|it| {
                    !removed.is_empty() && is_inside(&it.source) && !is_inside(&it.destination)
                }) {
                    copy_from_scratch.get_or_insert(copy.command.line);
                    check_removal(copy.command, command, report);
                }
            }
        }
    }
    if let Some(line) = copy_from_scratch
        && !script.commands().iter().any(|it| it.is("trap"))
        && !script.mentions("timeout")
    {
        report.info(
            Code::LostAtTimeLimit,
            line,
            "at the time limit, Slurm kills the script before this copy, and the results stay behind on scratch",
            "Add #SBATCH --signal=B:USR1@300, copy in a trap for USR1, and start the program with: PROGRAM & wait",
        );
    }
}

fn check_removal(copy: &Command, removal: &Command, report: &mut Report) {
    if !copy.scope.is_checked && !removal.scope.is_conditional {
        let message = format!(
            "this removes the results even if the copy on line {} has failed, as it does on a full disk",
            copy.line
        );
        let advice = format!("End line {} with: || exit 1", copy.last_line);
        report.warning(Code::UncheckedCopy, removal.line, message, advice);
    }
}

fn removes_directories(command: &Command) -> bool {
    let is_recursive = |option: &str| {
        option == "--recursive"
            || option.starts_with('-') && !option.starts_with("--") && option.contains(['r', 'R'])
    };
    command.is("rm") && command.arguments().iter().filter_map(|word| word.text()).any(is_recursive)
}

/// Writes a path so that it can be compared with others. One that starts with a variable counts as absolute.
fn resolve(directory: &str, operand: &Value) -> String {
    let path = operand.to_string();
    if path.starts_with(['/', '$', '<']) || directory.is_empty() || directory.len() > MAX_PATH {
        path
    } else {
        format!("{directory}/{}", path.trim_start_matches("./"))
    }
}

fn is_node_local(path: &str) -> bool {
    NODE_LOCAL.iter().any(|mark| path.contains(mark))
}
