//! Turns written values into checked texts, paths, commands and options.

use std::path::PathBuf;

use itertools::Itertools;

use super::command_line;
use super::error::Result;
use super::keys::{CommandLine, Either, JobFile, Strings};
use super::layer::Key;
use super::layers::Layers;
use super::scope::Scope;
use crate::sweep::Sweep;
use crate::{Expandable, Text};

pub(super) struct Resolver<'a> {
    pub layers: Layers<'a>,
    pub sweep: Sweep,
}

impl<'a> Resolver<'a> {
    pub(super) fn text(&self, key: &Key, written: &str, scope: Scope) -> Result<Text> {
        let text = Text::new(written);
        scope.check(&text, &self.sweep).map_err(|error| key.error(error.message))?;
        Ok(text)
    }

    /// Returns a path that is absolute or relative to the job's directory. Braces in the name of a
    /// layer's own directory are never taken for placeholders.
    pub(super) fn path(&self, key: &Key, written: &str, scope: Scope) -> Result<Text> {
        if written.starts_with('$') {
            return Err(key.error(format!(
                "the variable in {written} is not expanded. Write the path out, or set it in the \
                 site file."
            )));
        }
        let (start, rest) = written.strip_prefix("~/").map_or(("", written), |rest| ("~/", rest));
        let starts_at_job = start.is_empty() && key.layer.folder == self.layers.main().folder;
        if starts_at_job || written.starts_with('{') {
            return self.text(key, written, scope);
        }
        let start = PathBuf::from(Text::escape(&key.path_to(start).to_string_lossy()));
        self.text(key, &start.join(rest).to_string_lossy(), scope)
    }

    /// Returns the arguments of `command` or `setup`, or none if the key is not set.
    pub(super) fn argv(
        &self,
        written: &Option<(Key, &CommandLine)>,
        scope: Scope,
    ) -> Result<Vec<Text>> {
        let Some((key, written)) = written else { return Ok(Vec::new()) };
        let mut argv = Vec::new();
        match written {
            Either::Short(line) => {
                check_word_count(key, line.split_whitespace())?;
                for argument in
                    command_line::split_expandable(line).map_err(|why| key.error(why))?
                {
                    argv.push(self.text(key, &argument, scope)?);
                }
            }
            Either::Long(list) => {
                for (at, argument) in list.iter().enumerate() {
                    let key = key.child(at);
                    argv.push(self.text(&key, key.value(argument)?.as_str(), scope)?);
                }
            }
        }
        if argv.first().is_none_or(|program| program.as_str().is_empty()) {
            return Err(key.error("this command names no program. Write the program first."));
        }
        if let Some(rest) = argv[0].as_str().strip_prefix("~/") {
            argv[0] = match written {
                Either::Short(_) => Text::new(format!("${{HOME}}/{rest}")),
                Either::Long(_) => self.path(key, argv[0].as_str(), scope)?,
            };
        }
        Ok(argv)
    }

    /// Returns the arguments after `--`. The user's shell has expanded them already, so they stay
    /// literal also in a command that `expands_variables`.
    pub(super) fn appended_arguments(&self, expands_variables: bool) -> Result<Vec<Text>> {
        let mut texts = Vec::new();
        for layer in self.layers.0 {
            for argument in &layer.keys.arguments {
                let escaped = expands_variables.then(|| Expandable::literal(argument).to_string());
                let written = escaped.as_ref().unwrap_or(argument);
                texts.push(self.text(&layer.key("command"), written, Scope::Attempt)?);
            }
        }
        Ok(texts)
    }

    /// Returns the options under a key, with each string split as a shell would split it.
    pub(super) fn options(
        &self,
        path: &'a str,
        field: impl Fn(&'a JobFile) -> &'a Option<Strings>,
    ) -> Result<Vec<String>> {
        let mut options = Vec::new();
        for (key, text) in self.strings_to_split(path, field)? {
            options.extend(command_line::split(text).map_err(|why| key.error(why))?);
        }
        Ok(options)
    }

    /// Returns the strings that the layers have under a key, unless they hold too many words in all.
    pub(super) fn strings_to_split(
        &self,
        path: &'a str,
        field: impl Fn(&'a JobFile) -> &'a Option<Strings>,
    ) -> Result<Vec<(Key<'a>, &'a str)>> {
        let strings = self.layers.joined(path, field).collect_vec();
        if let Some((key, _)) = strings.last() {
            check_word_count(key, strings.iter().flat_map(|(_, text)| text.split_whitespace()))?;
        }
        Ok(strings)
    }
}

fn check_word_count(key: &Key, words: impl Iterator) -> Result<()> {
    key.check_count(words, "words", "Move the rest into a file.")
}
