//! Results on scratch that are removed after a failed copy, or not copied at the time limit.

use rankwise_model::finding::Code;

use crate::context::Context;
use crate::programs::is_work;
use crate::report::Report;
use crate::script::Script;
use crate::shell::{Command, Value, Word};

/// A path with one of these in it lies on a node's own disk at most sites.
const NODE_LOCAL: [&str; 6] =
    ["TMPDIR", "LOCAL_SCRATCH", "LOCALSCRATCH", "/lscratch", "/tmp/", "/dev/shm"];
/// A removal is compared with this many of the copies before it.
const RECENT_COPIES: usize = 8;
/// A longer directory is not followed, so that many a `cd` cannot make the paths grow without bound.
const MAX_PATH: usize = 512;

/// A `cp`, `mv`, `rsync` or `tar` that follows the job's work.
struct CopyBack<'a> {
    command: &'a Command,
    source: String,
    destination: String,
}

impl<'a> CopyBack<'a> {
    fn of(command: &'a Command, directory: &str) -> Option<Self> {
        let mut paths = command.operands().map(|operand| resolve(directory, operand));
        match command.name()? {
            "cp" | "mv" | "rsync" | "scp" => {
                Some(Self { command, source: paths.next()?, destination: paths.next_back()? })
            }
            "tar" => {
                let [mode, archive, files] = command.arguments() else { return None };
                let creates =
                    mode.text().is_some_and(|mode| mode.contains('c') && mode.ends_with('f'));
                let path = |word: &Word| resolve(directory, &word.value);
                creates.then(|| Self { command, source: path(files), destination: path(archive) })
            }
            _ => None,
        }
    }

    fn leaves_node(&self) -> bool {
        is_node_local(&self.source) && !is_node_local(&self.destination)
    }

    fn takes_out_of(&self, directory: &str) -> bool {
        let directory = directory.trim_end_matches(['/', '*']);
        let is_inside = |path: &str| {
            path.strip_prefix(directory)
                .is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
        };
        !directory.is_empty() && is_inside(&self.source) && !is_inside(&self.destination)
    }
}

pub(super) fn check(script: &Script, _: &Context, report: &mut Report) {
    let mut copies: Vec<CopyBack> = Vec::new();
    let mut directory = String::new();
    let mut has_worked = false;
    let mut copy_from_scratch = None;
    for command in script.commands().iter().filter(|command| command.scope.is_statement()) {
        let path = |operand: &Value| resolve(&directory, operand);
        if is_work(command) {
            has_worked = true;
        } else if command.is_one_of(&["cd", "pushd", "popd"]) {
            directory = command.operands().next().map(path).unwrap_or_default();
        } else if has_worked && let Some(copy) = CopyBack::of(command, &directory) {
            if copy.leaves_node() {
                copy_from_scratch.get_or_insert(command.line);
            }
            copies.push(copy);
        } else if removes_directories(command) {
            for removed in command.operands().take(RECENT_COPIES).map(path) {
                let recent = copies.iter().rev().take(RECENT_COPIES);
                for copy in recent.filter(|copy| copy.takes_out_of(&removed)) {
                    copy_from_scratch.get_or_insert(copy.command.line);
                    check_removal(copy.command, command, report);
                }
            }
        }
    }
    let may_copy_in_time =
        script.commands().iter().any(|it| it.is("trap")) || script.mentions("timeout");
    if let Some(line) = copy_from_scratch
        && !may_copy_in_time
    {
        report.info(
            Code::LostAtTimeLimit,
            line,
            "at the time limit, Slurm kills the script before this copy, and the results stay \
             behind on scratch",
            "Add #SBATCH --signal=B:USR1@300, copy in a trap for USR1, and start the program \
             with: PROGRAM & wait",
        );
    }
}

fn check_removal(copy: &Command, removal: &Command, report: &mut Report) {
    if !copy.scope.is_checked && !removal.scope.is_conditional {
        let message = format!(
            "this removes the results even if the copy on line {} has failed, as it does on a \
             full disk",
            copy.line
        );
        let advice = format!("End line {} with: || exit 1", copy.last_line);
        report.info(Code::UncheckedCopy, removal.line, message, advice);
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
