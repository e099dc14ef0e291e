//! Finds the launch lines among a script's commands.

use super::options::{LaunchOption, Launcher};
use crate::programs::is_work;
use crate::shell::{Command, Word};

/// One use of a launcher.
#[derive(Debug, Clone)]
pub struct Launch {
    /// The index of the command in which it stands.
    pub command: usize,
    pub line: u32,
    pub launcher: Launcher,
    /// The words before the launcher, such as `time` or `singularity exec image.sif`.
    pub wrapper: Vec<Word>,
    pub options: Vec<LaunchOption>,
    /// All options were understood. If not, `program` may start with more of them.
    pub is_understood: bool,
    pub program: Vec<Word>,
    /// The launcher that this one starts, directly or through `bash -c`, as in `srun torchrun`.
    pub inner: Option<Box<Launch>>,
}

impl Launch {
    /// Finds the outermost launches.
    pub(crate) fn all_in(commands: &[Command]) -> Vec<Self> {
        let mut launches = Vec::new();
        let mut next = 0;
        for (index, command) in commands.iter().enumerate() {
            if index >= next
                && let Some(mut launch) = Self::in_command(commands, index)
            {
                let in_code =
                    || command.inner.clone().find_map(|at| Self::in_command(commands, at));
                launch.inner =
                    Self::in_words(&launch.program, index).or_else(in_code).map(Box::new);
                next = command.inner.end;
                launches.push(launch);
            }
        }
        launches
    }

    fn in_command(commands: &[Command], index: usize) -> Option<Self> {
        let command = &commands[index];
        if is_work(command) { Self::in_words(&command.words, index) } else { None }
    }

    /// The launcher may follow any wrapper, since there are too many containers and profilers to list.
    fn in_words(words: &[Word], command: usize) -> Option<Self> {
        // What follows a Python script are its own arguments, such as `--launcher srun`.
        let is_script = |word: &Word| word.value.file_name().is_some_and(|it| it.ends_with(".py"));
        let script = words.iter().position(is_script).unwrap_or(words.len());
        let launcher_at = |start| Some((start, Launcher::at_start_of(&words[start..])?));
        let (start, (launcher, length)) = (0..script).find_map(launcher_at)?;
        let arguments = &words[start + length..];
        let parsed = launcher.parse(arguments);
        Some(Self {
            command,
            line: words[start].line,
            launcher,
            wrapper: words[..start].to_vec(),
            options: parsed.options,
            is_understood: parsed.is_understood,
            program: arguments[parsed.length..].to_vec(),
            inner: None,
        })
    }

    /// Returns the last option with one of these names.
    pub fn option(&self, names: &[&str]) -> Option<&LaunchOption> {
        self.options.iter().rfind(|option| names.contains(&option.name.as_str()))
    }

    /// Returns the line of that option, or else the launcher's own.
    pub fn line_of(&self, names: &[&str]) -> u32 {
        self.option(names).map_or(self.line, |option| option.line)
    }

    pub fn has(&self, name: &str) -> bool {
        self.option(&[name]).is_some()
    }

    /// Returns an option's value, if all of it is known.
    pub fn text(&self, name: &str) -> Option<&str> {
        self.option(&[name])?.value.as_ref()?.text()
    }

    pub fn number(&self, names: &[&str]) -> Option<u32> {
        self.option(names)?.value.as_ref()?.number().filter(|&number| number > 0)
    }

    /// Returns this launch or the one that it starts, whichever is torchrun or one of its kin.
    pub fn node_launcher(&self) -> Option<&Self> {
        [Some(self), self.inner.as_deref()]
            .into_iter()
            .flatten()
            .find(|it| it.launcher.is_for_one_node())
    }
}
