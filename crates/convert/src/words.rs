//! Spells the script's words as a job file does, with placeholders and `${VARIABLES}`.

use rankwise_jobs::{Expandable, Text, shell};
use rankwise_lint::Script;
use rankwise_lint::shell::{Command, Part, Unknown, Value, Word};

use crate::Paths;
use crate::draft::Obstacle;
use crate::scratch::Scratch;

/// The key of the sweep that takes the place of the array's index.
pub(crate) const ARRAY_KEY: &str = "n";
pub(crate) const ARRAY_VARIABLE: &str = "SLURM_ARRAY_TASK_ID";
/// A job file fails on a variable that is not set, where a shell would take the empty string.
pub(crate) const ALWAYS_SET: [&str; 6] =
    ["HOME", "USER", "PATH", "SLURM_JOB_ID", "SLURM_JOB_NAME", "SLURM_JOBID"];

pub(crate) fn submit_directory(paths: &Paths) -> String {
    paths.submit_directory.map_or("{here}".to_owned(), Text::escape)
}

/// A value in a job file's terms.
#[derive(Debug, Clone, Default)]
pub(crate) struct Spelling(Vec<Piece>);

#[derive(Debug, Clone)]
enum Piece {
    /// Text that may have placeholders.
    Text(String),
    Variable(String),
}

impl Spelling {
    pub(crate) fn of_text(text: &str) -> Self {
        Self(vec![Piece::Text(Text::escape(text))])
    }

    pub(crate) fn variables(&self) -> impl Iterator<Item = &str> {
        self.0
            .iter()
            .filter_map(|it| if let Piece::Variable(name) = it { Some(&**name) } else { None })
    }

    /// Returns the text for a key in which variables are not expanded, if it has none.
    pub(crate) fn literal(&self) -> Option<String> {
        self.variables().next().is_none().then(|| self.join(|text| text.to_owned()))
    }

    /// Returns the text for a key in which variables are expanded.
    pub(crate) fn expandable(&self) -> String {
        self.join(|text| Expandable::literal(text).to_string())
    }

    /// Returns the value as one word of a string `command`.
    pub(crate) fn quoted(&self) -> String {
        // Braces need no quotes there.
        let quote = |text: &str| match text.replace(['{', '}'], "x") {
            plain if shell::quote(&plain) == plain => text.to_owned(),
            _ => shell::quote(text).into_owned(),
        };
        if self.0.is_empty() { quote("") } else { self.join(quote) }
    }

    fn join(&self, spell_text: impl Fn(&str) -> String) -> String {
        let spell = |piece: &Piece| match piece {
            Piece::Text(text) => spell_text(text),
            Piece::Variable(name) => format!("${{{name}}}"),
        };
        self.0.iter().map(spell).collect()
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Speller<'a> {
    script: &'a Script,
    paths: &'a Paths<'a>,
    scratch: Option<&'a Scratch<'a>>,
}

impl<'a> Speller<'a> {
    pub(crate) fn new(script: &'a Script, paths: &'a Paths, scratch: Option<&'a Scratch>) -> Self {
        Self { script, paths, scratch }
    }

    /// Spells a word of `command`, or says why only a shell can give it.
    pub(crate) fn word(&self, word: &Word, command: &Command) -> Result<Spelling, Obstacle> {
        let is_pattern = !word.is_single && word.value.known_text().contains(['*', '?', '[', '{']);
        let spelling = if is_pattern { None } else { self.value(&word.value) };
        spelling.ok_or_else(|| Obstacle::at(command, format!("{} needs a shell", word.value)))
    }

    /// Returns `None` for a value that only a shell can compute.
    pub(crate) fn value(&self, value: &Value) -> Option<Spelling> {
        if self.scratch.is_some_and(|scratch| scratch.is_buried_in(value)) {
            return None;
        }
        let (placeholder, rest) =
            self.scratch.map_or((None, value.parts().to_vec()), |it| it.replace(value));
        let mut pieces = Vec::from_iter(placeholder.map(Piece::Text));
        for part in &rest {
            pieces.push(match part {
                Part::Text(text) => Piece::Text(Text::escape(text)),
                Part::Unknown(unknown) => self.unknown(unknown)?,
            });
        }
        Some(Spelling(pieces))
    }

    fn unknown(&self, Unknown { source, .. }: &Unknown) -> Option<Piece> {
        let script = self.script;
        let stays_in_place = !script.options().has("chdir")
            && script.commands_in_submit_directory() == script.commands().len();
        let name = source.strip_prefix("${").and_then(|rest| rest.strip_suffix('}'));
        match (name, source.as_str()) {
            (Some("SLURM_SUBMIT_DIR"), _) => Some(Piece::Text(submit_directory(self.paths))),
            (Some("PWD"), _) | (_, "$(pwd)" | "`pwd`") => {
                stays_in_place.then(|| Piece::Text(submit_directory(self.paths)))
            }
            (Some(ARRAY_VARIABLE), _) => {
                script.request.array.as_ref().map(|_| Piece::Text(format!("{{{ARRAY_KEY}}}")))
            }
            // Slurm sets it only in an array of several tasks.
            (Some("SLURM_ARRAY_JOB_ID"), _) => Some(Piece::Text("{run}".to_owned())),
            (Some(name), _) if is_name(name) => {
                let mut assignments = script.assignments_to(name);
                let reaches_ranks = assignments.next_back().is_none_or(|(_, it)| it.is_exported);
                (reaches_ranks || name == "PATH").then(|| Piece::Variable(name.to_owned()))
            }
            _ => self.base_name(source).or_else(|| self.exported_variable(source)),
        }
    }

    /// Computes `$(basename PATH)` for a known path.
    fn base_name(&self, source: &str) -> Option<Piece> {
        let inner = source.trim_start_matches(['$', '(', '`']).trim_end_matches([')', '`']).trim();
        let calls =
            self.script.commands().iter().filter(|it| it.is("basename") && it.source == inner);
        let [call] = Vec::from_iter(calls)[..] else { return None };
        let [path] = call.arguments() else { return None };
        Some(Piece::Text(Text::escape(path.text()?.trim_end_matches('/').rsplit('/').next()?)))
    }

    /// Finds a variable that holds just this expansion. The shell file will export it.
    fn exported_variable(&self, source: &str) -> Option<Piece> {
        let mut all = self.script.commands().iter().flat_map(|command| &command.assignments);
        let holder = all.find(|it| {
            let is_last =
                || self.script.assignments_to(&it.name).all(|(_, other)| other.value == it.value);
            it.is_exported && it.value.to_string() == source && is_last()
        })?;
        Some(Piece::Variable(holder.name.clone()))
    }
}

fn is_name(text: &str) -> bool {
    !text.starts_with(|it: char| it.is_ascii_digit())
        && text.chars().all(|it| it.is_ascii_alphanumeric() || it == '_')
}
