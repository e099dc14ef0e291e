//! Everything that is known of a batch script.

use std::collections::HashMap;
use std::iter;
use std::ops::Range;

use itertools::Itertools;
use rankwise_jobs::sbatch::{Directives, Options, Origin, Refusal, Setting};
use rankwise_model::env::Env;

use crate::launch::Launch;
use crate::programs::{does_work, is_work};
use crate::request::{Request, Shape};
use crate::shell::{Assignment, AssignmentKind, Command, SHELLS, Shell, ShellKind};
use crate::slurm_variables::JobEnv;

#[derive(Debug)]
pub struct Script {
    /// The file's name as the user gave it.
    pub name: String,
    /// The file's text without a byte order mark and with Unix line ends, so that the rest of such a
    /// script can be checked. Bytes that are not UTF-8 are replaced.
    pub text: String,
    pub has_byte_order_mark: bool,
    pub refusals: Vec<Refusal>,
    pub interpreter: Interpreter,
    pub directives: Directives,
    pub request: Request,
    /// It has no commands if the interpreter is no shell.
    pub shell: Shell,
    pub launches: Vec<Launch>,
    job_env: JobEnv,
    line_starts: Vec<usize>,
    /// For each variable, the commands that assign it.
    assigning_commands: HashMap<String, Vec<AssignmentPosition>>,
}

#[derive(Debug, Clone, Copy)]
struct AssignmentPosition {
    command: usize,
    assignment: usize,
}

/// The program in the `#!` line. Without that line, bash is assumed.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Interpreter {
    /// The program's name without its directory, and without `env` before it.
    pub name: String,
    pub arguments: Vec<String>,
}

impl Interpreter {
    fn of(script: &str) -> Self {
        let line = script.lines().next().and_then(|line| line.strip_prefix("#!"));
        let words = line.unwrap_or_default().split_whitespace();
        let mut words = words.skip_while(|word| word.ends_with("/env") || *word == "-S");
        let name = words.next().and_then(|path| path.rsplit('/').next()).unwrap_or("bash");
        Self { name: name.to_owned(), arguments: words.map(str::to_owned).collect() }
    }

    pub fn is_shell(&self) -> bool {
        SHELLS.contains(&self.name.as_str())
    }
}

impl Script {
    /// Reads any bytes. The `SBATCH_*` variables in `env` override the directives.
    pub fn parse(name: &str, bytes: &[u8], env: &Env) -> Self {
        Self::parse_with_command_line(name, bytes, env, &[])
    }

    /// Reads a script that sbatch gets together with these options.
    pub fn parse_with_command_line(
        name: &str,
        bytes: &[u8],
        env: &Env,
        command_line: &[String],
    ) -> Self {
        let decoded = String::from_utf8_lossy(bytes);
        let without_mark = decoded.strip_prefix('\u{feff}');
        let text = without_mark.unwrap_or(&decoded).replace("\r\n", "\n");
        let directives =
            Directives::parse(&text).with_environment(env).with_command_line(command_line);
        let options = directives.options();
        // sbatch also translates the directives of PBS and LSF, which are not read here.
        let has_foreign_directives = !options.has("ignore-pbs")
            && text.lines().any(|line| line.starts_with("#PBS") || line.starts_with("#BSUB"));
        let request =
            Request::of(options, !directives.is_heterogeneous() && !has_foreign_directives);
        let mut script = Self {
            name: name.to_owned(),
            has_byte_order_mark: without_mark.is_some(),
            refusals: Refusal::all_in(bytes),
            interpreter: Interpreter::of(&text),
            job_env: JobEnv { in_batch_shell: request.variables(options), ..JobEnv::default() },
            shell: Shell::default(),
            launches: Vec::new(),
            assigning_commands: HashMap::new(),
            line_starts: iter::once(0)
                .chain(text.match_indices('\n').map(|(at, _)| at + 1))
                .collect(),
            text,
            directives,
            request,
        };
        script.shell = script.shell_with(|_| {});
        script.launches = Launch::all_in(&script.shell.commands);
        for (command, Command { assignments, .. }) in script.shell.commands.iter().enumerate() {
            for (assignment, Assignment { name, .. }) in assignments.iter().enumerate() {
                let positions = script.assigning_commands.entry(name.clone()).or_default();
                positions.push(AssignmentPosition { command, assignment });
            }
        }
        script
    }

    /// Reads the shell code again with more of Slurm's variables known, such as an array's index.
    pub(crate) fn shell_with(&self, change: impl FnOnce(&mut JobEnv)) -> Shell {
        if !self.interpreter.is_shell() {
            return Shell::default();
        }
        let mut job_env = self.job_env.clone();
        change(&mut job_env);
        Shell::read(&self.text, &self.interpreter.arguments, &job_env)
    }

    /// Returns the line with this number, counted from 1.
    pub fn line(&self, number: u32) -> &str {
        let start =
            |index: usize| self.line_starts.get(index).map_or(self.text.len(), |&start| start);
        let index = number.saturating_sub(1) as usize;
        self.text[start(index)..start(index + 1)].trim_end_matches('\n')
    }

    /// Returns the line of the first of these options that is set, or else the first line.
    pub fn line_of(&self, options: &[&str]) -> u32 {
        options.iter().find_map(|name| self.options().get(name)).map_or(1, Setting::line_or_first)
    }

    /// Returns the settings of all components of the job.
    pub fn settings(&self) -> impl Iterator<Item = &Setting> {
        self.directives.components().iter().flat_map(|options| &options.settings)
    }

    /// Tells whether the file has a directive. Without one, it may not be meant for sbatch at all.
    pub fn has_directives(&self) -> bool {
        self.settings().any(|setting| matches!(setting.origin, Origin::Line(_)))
    }

    /// Returns the sizes of what a launch starts in this job.
    pub fn shape_of(&self, launch: &Launch) -> Shape {
        launch.shape_in(self.request.shape)
    }

    /// Returns the launches that may do real work, and so not `$(srun hostname)` or `srun mkdir`.
    pub fn working_launches(&self) -> impl Iterator<Item = &Launch> {
        self.launches.iter().filter(|launch| {
            !self.commands()[launch.command].scope.is_in_substitution && does_work(&launch.program)
        })
    }

    /// Returns the launch that has the job to itself. Several may share the job between them.
    pub fn only_launch(&self) -> Option<&Launch> {
        let launch = self.working_launches().exactly_one().ok()?;
        let scope = &self.commands()[launch.command].scope;
        // A longer wrapper than `time` may repeat the launch or move it, as `parallel` and `ssh` do.
        let runs_once =
            scope.is_unconditional() && !scope.is_in_background && launch.wrapper.len() <= 1;
        (runs_once && self.is_fully_read()).then_some(launch)
    }

    /// Returns the commands that may do the job's real work, each with its index.
    pub fn work(&self) -> impl DoubleEndedIterator<Item = (usize, &Command)> {
        self.commands().iter().enumerate().filter(|(_, command)| is_work(command))
    }

    pub fn options(&self) -> &Options {
        self.directives.options()
    }

    pub fn commands(&self) -> &[Command] {
        &self.shell.commands
    }

    /// Tells whether all commands are known, so that a rule may conclude from what is missing.
    pub fn is_fully_read(&self) -> bool {
        self.interpreter.is_shell() && self.shell.unread_line.is_none()
    }

    /// Tells whether the text occurs in a command, and so not just in a comment.
    pub fn mentions(&self, text: &str) -> bool {
        self.commands().iter().any(|command| command.mentions(text))
    }

    /// Returns every assignment to a variable in order, each with its command.
    pub fn assignments_to(
        &self,
        name: &str,
    ) -> impl DoubleEndedIterator<Item = (&Command, &Assignment)> {
        self.positions(name).iter().map(|&position| self.assignment_at(position))
    }

    /// Returns the assignment whose value the command at this index certainly has in its environment.
    pub fn exported_to(&self, index: usize, name: &str) -> Option<(&Command, &Assignment)> {
        let positions = self.positions(name);
        let count = positions.partition_point(|position| position.command <= index);
        let &latest = positions[..count].last()?;
        let (command, assignment) = self.assignment_at(latest);
        let is_in_force = match assignment.kind {
            AssignmentKind::Prefix => latest.command == index,
            _ => {
                command.scope.is_unconditional()
                    && self.commands()[index].scope.shell != ShellKind::Trap
            }
        };
        (is_in_force && assignment.is_exported).then_some((command, assignment))
    }

    /// Returns the command of a launch, followed by those in the code that it gives to `bash -c`.
    pub fn commands_of(&self, launch: &Launch) -> &[Command] {
        let Range { end, .. } = self.commands()[launch.command].inner;
        &self.commands()[launch.command..end.max(launch.command + 1)]
    }

    /// Returns the number of commands that run before the script leaves the directory from which it
    /// was submitted.
    pub fn commands_in_submit_directory(&self) -> usize {
        let stays = |command: &Command| {
            command.operands().next().is_some_and(|it| it.to_string() == "${SLURM_SUBMIT_DIR}")
        };
        let leaves = |command: &Command| command.is_one_of(&["cd", "pushd"]) && !stays(command);
        if self.options().has("chdir") {
            0
        } else {
            self.commands().iter().take_while(|it| !leaves(it)).count()
        }
    }

    fn positions(&self, name: &str) -> &[AssignmentPosition] {
        self.assigning_commands.get(name).map_or(&[], Vec::as_slice)
    }

    fn assignment_at(&self, position: AssignmentPosition) -> (&Command, &Assignment) {
        let command = &self.commands()[position.command];
        (command, &command.assignments[position.assignment])
    }
}
