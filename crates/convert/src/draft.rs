//! The job file while it is put together, with what has become of each line of the script.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write;

use rankwise_lint::Script;
use rankwise_lint::shell::Command;
use toml::{Table, Value};

use crate::Translation;

/// The keys in the order in which the manual has them.
const KEY_ORDER: &str = "name command launcher launcher-options workdir output-dir source modules \
                         sample-interval signal notice at-once sweep resources scheduler env \
                         container stage";

/// The reason why the script's commands cannot become keys.
#[derive(Debug, Clone)]
pub(crate) struct Obstacle {
    pub line: u32,
    /// A clause that can follow "because".
    pub reason: String,
}

impl Obstacle {
    pub(crate) fn at(command: &Command, reason: impl Into<String>) -> Self {
        Self { line: command.line, reason: reason.into() }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Section {
    Untranslated,
    Replaced,
}

#[derive(Debug, Clone, Default)]
pub(crate) struct Draft {
    keys: Table,
    /// For each section and line, what to say of it.
    notes: BTreeMap<(Section, u32), BTreeSet<String>>,
    pub shell_file: Option<String>,
    pub obstacle: Option<Obstacle>,
}

impl Draft {
    /// Sets a key such as `resources.time`.
    pub(crate) fn set(&mut self, path: &str, value: impl Into<Value>) {
        let (table, key) = self.table_of(path);
        table.insert(key.to_owned(), value.into());
    }

    pub(crate) fn set_or_remove(&mut self, path: &str, value: Option<impl Into<Value>>) {
        match value {
            Some(value) => self.set(path, value),
            None => {
                let (table, key) = self.table_of(path);
                table.remove(key);
            }
        }
    }

    /// Adds to the list under a key.
    pub(crate) fn push(&mut self, path: &str, item: String) {
        let (table, key) = self.table_of(path);
        if let Value::Array(items) = table.entry(key).or_insert(Value::Array(Vec::new())) {
            items.push(item.into());
        }
    }

    /// Changes `workdir` as `cd` would. `path` may start with a placeholder or with `~`.
    pub(crate) fn change_directory(&mut self, path: &str) {
        let workdir = match self.keys.get("workdir").and_then(Value::as_str) {
            Some(base) if !path.starts_with(['/', '~', '{']) => format!("{base}/{path}"),
            _ => path.to_owned(),
        };
        self.set_or_remove("workdir", Some(workdir).filter(|it| it != "{here}"));
    }

    fn table_of<'p>(&mut self, path: &'p str) -> (&mut Table, &'p str) {
        let Some((name, key)) = path.split_once('.') else { return (&mut self.keys, path) };
        let table = self.keys.entry(name).or_insert(Table::new().into());
        (table.as_table_mut().expect("a name is either a table's or a key's"), key)
    }

    /// Notes a line whose effect the job lacks. `remark` is a sentence, or empty.
    pub(crate) fn untranslated(&mut self, line: u32, remark: impl Into<String>) {
        self.notes.entry((Section::Untranslated, line)).or_default().insert(remark.into());
    }

    /// Notes a line whose purpose rankwise serves in another way.
    pub(crate) fn replaced(&mut self, line: u32, remark: impl Into<String>) {
        self.notes.entry((Section::Replaced, line)).or_default().insert(remark.into());
    }

    pub(crate) fn finish(mut self, script: &Script) -> Translation {
        let mut text =
            comment(&format!("Translated from {} by rankwise init --from.", script.name));
        if let Some(Obstacle { line, reason }) = &self.obstacle {
            text += "#\n";
            text += &comment(&format!(
                "NOT TRANSLATED: the job runs the script itself, because {reason}."
            ));
            text += &comment(&format!("  line {line}: {}", script.line(*line).trim()));
            text += "# Its ranks are then not bound. To have them watched and profiled, submit the script as it is.\n";
        }
        for (section, title) in [
            (Section::Untranslated, "NOT TRANSLATED: the job lacks what these lines do."),
            (Section::Replaced, "Replaced: rankwise does this in its own way."),
        ] {
            let mut notes = self.notes.range((section, 0)..=(section, u32::MAX)).peekable();
            if notes.peek().is_some() {
                let _ = write!(text, "#\n# {title}\n");
            }
            for (&(_, line), remarks) in notes {
                text += &comment(&format!("  line {line}: {}", script.line(line).trim()));
                for remark in remarks.iter().filter(|remark| !remark.is_empty()) {
                    text += &comment(&format!("      {remark}"));
                }
            }
        }
        let is_empty = |value: &Value| value.as_table().is_some_and(Table::is_empty);
        let ordered = KEY_ORDER.split_whitespace().filter_map(|key| self.keys.remove_entry(key));
        let keys: Table = ordered.filter(|(_, value)| !is_empty(value)).collect();
        assert!(self.keys.is_empty(), "every key has a place in the order");
        let sections = self.notes.keys().map(|&(section, _)| section);
        Translation {
            job_file: format!("{text}\n{keys}"),
            shell_file: self.shell_file,
            untranslated_lines: sections.filter(|&it| it == Section::Untranslated).count(),
            runs_script: self.obstacle.is_some(),
        }
    }
}

/// TOML allows no control character in a comment.
fn comment(text: &str) -> String {
    format!("# {}\n", text.replace(char::is_control, " "))
}
