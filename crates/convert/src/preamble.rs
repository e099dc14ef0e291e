//! Translates the commands before the script's program.
//!
//! A job file runs `source` first, then loads `modules`, and sets `[env]` last. So the commands at the
//! end that fit that order become keys, and all before them go into a shell file for `source`.

use itertools::Itertools;
use rankwise_jobs::SampleInterval;
use rankwise_lint::shell::{Assignment, AssignmentKind, Command};
use rankwise_lint::{Script, is_work};

use crate::Paths;
use crate::draft::{Draft, Obstacle};
use crate::program::replacement_of_report;
use crate::shell_file::{Preparation, ShellFile};
use crate::words::{ALWAYS_SET, Speller, Spelling};

/// A script inherits these as a rule, so they reach its program without an `export`.
const INHERITED: [&str; 3] = ["PATH", "LD_LIBRARY_PATH", "PYTHONPATH"];
/// The launcher `torch` sets these itself.
const TORCH_VARIABLES: [&str; 4] = ["MASTER_ADDR", "MASTER_PORT", "WORLD_SIZE", "NODE_RANK"];

/// What decides how the commands are translated.
pub(crate) struct Context<'a> {
    pub script: &'a Script,
    pub paths: &'a Paths<'a>,
    pub speller: Speller<'a>,
    pub is_torch: bool,
}

/// What a command before the program becomes.
enum Fate {
    /// Its effect is in other keys already, as that of an assignment is in the words that use it.
    Absorbed,
    Replaced(&'static str),
    Source(String),
    Modules(Vec<String>),
    Exports(Vec<(String, Spelling)>),
    NeedsShell,
}

impl Fate {
    /// Returns the place of its key in the order in which a job applies them.
    fn phase(&self) -> Option<u8> {
        match self {
            Self::Source(_) => Some(0),
            Self::Modules(_) => Some(1),
            Self::Exports(_) => Some(2),
            _ => None,
        }
    }
}

pub(crate) fn translate(
    program: usize,
    context: &Context,
    is_staging: impl Fn(usize) -> bool,
    draft: &mut Draft,
) -> Result<(), Obstacle> {
    let script = context.script;
    let commands = &script.commands()[..program];
    let fate =
        |(index, command)| if is_staging(index) { Fate::Absorbed } else { context.fate(command) };
    let fates = commands.iter().enumerate().map(fate).collect_vec();
    set_workdir(commands, &context.speller, draft)?;

    let first_line_of_keys = first_line_of_keys(script, program, &fates)?;
    let (in_shell, as_keys): (Vec<_>, Vec<_>) =
        commands.iter().enumerate().partition(|(_, command)| command.line < first_line_of_keys);
    if !in_shell.is_empty() {
        let describe = |&(index, command): &(usize, _)| Preparation {
            command,
            is_staging: is_staging(index),
            is_in_keys: matches!(fates[index], Fate::Absorbed | Fate::Replaced(_)),
        };
        let preparations = in_shell.iter().map(describe).collect_vec();
        let shell_file = ShellFile::of(script, &preparations, first_line_of_keys)?;
        for &(index, command) in &in_shell {
            if shell_file.leaves_out(command.line) {
                apply(&fates[index], command, draft);
            }
        }
        draft.shell_file = Some(shell_file.text(context.paths));
        draft.push("source", context.paths.shell_file.to_owned());
    }
    for (index, command) in as_keys {
        apply(&fates[index], command, draft);
    }
    let program = &script.commands()[program];
    let own_variables = context.exports(&program.assignments);
    let needs_shell = || Obstacle::at(program, "a variable on its program's line needs a shell");
    apply(&own_variables.ok_or_else(needs_shell)?, program, draft);
    Ok(())
}

impl Context<'_> {
    fn fate(&self, command: &Command) -> Fate {
        if command.scope.is_in_substitution {
            // A program may do more than print. For anything else, the command around it decides.
            return if is_work(command) { Fate::NeedsShell } else { Fate::Absorbed };
        }
        if !command.scope.is_unconditional() {
            return Fate::NeedsShell;
        }
        if let Some(remark) = replacement_of_report(command) {
            return Fate::Replaced(remark);
        }
        let is_plain = command.redirections.is_empty()
            && !command.scope.is_piped
            && !command.scope.is_in_background;
        let literals = command.arguments().iter().map(|word| word.text().map(str::to_owned));
        let fate = match (command.name(), literals.collect::<Option<Vec<_>>>().as_deref()) {
            _ if !is_plain => None,
            (None, _) if command.words.is_empty() => self.exports(&command.assignments),
            (Some("export"), Some(_)) => self.exports(&command.assignments),
            (Some("cd"), _) => Some(Fate::Absorbed),
            (Some("set"), Some(options)) if options.iter().all(|it| is_about_errors(it)) => {
                Some(Fate::Replaced("A task fails if its command does."))
            }
            (Some("module" | "ml"), Some([action, names @ ..]))
                if ["load", "add"].contains(&action.as_str())
                    && !names.iter().any(|it| it.starts_with('-')) =>
            {
                Some(Fate::Modules(
                    names.iter().map(|name| rankwise_jobs::Text::escape(name)).collect(),
                ))
            }
            (Some("source" | "."), Some([file])) if file.starts_with('/') => {
                Some(Fate::Source(file.clone()))
            }
            _ => None,
        };
        fate.unwrap_or(Fate::NeedsShell)
    }

    /// Returns `None` if a value needs a shell.
    fn exports(&self, assignments: &[Assignment]) -> Option<Fate> {
        let is_seen = |it: &&Assignment| {
            it.is_exported
                || it.kind == AssignmentKind::Prefix
                || INHERITED.contains(&it.name.as_str())
        };
        let exported = assignments.iter().filter(is_seen).collect_vec();
        if exported.is_empty() {
            return Some(Fate::Absorbed);
        }
        if self.is_torch && exported.iter().all(|it| TORCH_VARIABLES.contains(&it.name.as_str())) {
            return Some(Fate::Replaced("The launcher torch sets this variable."));
        }
        let spell = |Assignment { name, value, .. }: &Assignment| {
            let spelling = self.speller.value(value)?;
            let is_certain = spelling.variables().all(|name| ALWAYS_SET.contains(&name));
            // The value includes the earlier ones, but not what a module has added in between.
            let extends_again = spelling.variables().contains(name.as_str())
                && self.script.assignments_to(name).nth(1).is_some();
            (is_certain && !extends_again).then(|| (name.clone(), spelling))
        };
        exported.into_iter().map(spell).collect::<Option<_>>().map(Fate::Exports)
    }
}

/// Returns whether an argument of `set` only makes the shell stop at an error, or trace itself.
fn is_about_errors(argument: &str) -> bool {
    let letters = argument.strip_prefix(['-', '+']).filter(|letters| !letters.is_empty());
    letters.is_some_and(|letters| letters.chars().all(|letter| "eEuxvo".contains(letter)))
        || ["errexit", "errtrace", "nounset", "pipefail", "xtrace", "verbose"].contains(&argument)
}

/// Returns the line from which all commands become keys.
fn first_line_of_keys(script: &Script, program: usize, fates: &[Fate]) -> Result<u32, Obstacle> {
    let mut later_phase = u8::MAX;
    let needs_shell = |fate: &Fate| {
        let is_out_of_order = fate.phase().is_some_and(|phase| phase > later_phase);
        later_phase = fate.phase().unwrap_or(later_phase);
        is_out_of_order || matches!(fate, Fate::NeedsShell)
    };
    let Some(last) = fates.iter().rposition(needs_shell) else { return Ok(0) };
    let commands = script.commands();
    // The shell file must end with a whole statement, such as an `if` up to its `fi`.
    let starts_later_line = |command: &&Command| {
        command.line > commands[last].last_line && !command.scope.is_in_substitution
    };
    let next = commands[last + 1..=program].iter().find(starts_later_line);
    let shared_line =
        || Obstacle::at(&commands[program], "its program shares a line with other commands");
    next.map(|command| command.line).ok_or_else(shared_line)
}

fn set_workdir(commands: &[Command], speller: &Speller, draft: &mut Draft) -> Result<(), Obstacle> {
    for command in
        commands.iter().filter(|it| it.is_one_of(&["cd", "pushd"]) && !it.scope.is_in_substitution)
    {
        let needs_shell = || Obstacle::at(command, "its working directory needs a shell");
        let [word] = command.arguments() else { return Err(needs_shell()) };
        let spelling = speller.word(word, command)?;
        let in_home = || {
            Some(format!("~{}", spelling.expandable().strip_prefix("${HOME}")?))
                .filter(|it| it.starts_with("~/") && !it.contains('$'))
        };
        let path = spelling.literal().or_else(in_home).filter(|_| command.scope.is_unconditional());
        draft.change_directory(&path.ok_or_else(needs_shell)?);
    }
    Ok(())
}

fn apply(fate: &Fate, command: &Command, draft: &mut Draft) {
    match fate {
        Fate::Absorbed | Fate::NeedsShell => {}
        Fate::Replaced(remark) => {
            draft.replaced(command.line, *remark);
            if let Some(interval) = interval_of_dmon(command) {
                draft.set("sample-interval", interval.to_string());
            }
        }
        Fate::Source(file) => draft.push("source", file.clone()),
        Fate::Modules(names) => {
            for name in names {
                draft.push("modules", name.clone());
            }
        }
        Fate::Exports(variables) => {
            for (name, spelling) in variables {
                draft.set(&format!("env.{name}"), spelling.expandable());
            }
        }
    }
}

fn interval_of_dmon(command: &Command) -> Option<SampleInterval> {
    let words = command.arguments().iter().filter(|_| command.is("nvidia-smi")).map(|it| it.text());
    let (_, seconds) =
        words.tuple_windows().find(|(option, _)| matches!(option, Some("-d" | "--delay")))?;
    format!("{}s", seconds?).parse().ok()
}
