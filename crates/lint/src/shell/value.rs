//! What is known of a word or a variable without running the script.

use std::fmt;
use std::rc::Rc;

/// A string of which some parts may be unknown, such as `${HOME}/results`.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Value {
    /// No two texts follow each other, and none is empty.
    parts: Vec<Part>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Part {
    Text(String),
    Unknown(Rc<Unknown>),
}

/// An expansion whose result only the running job knows.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Unknown {
    /// The expansion as shell code, such as `${HOME}` or `$(date)`.
    pub source: String,
    /// The variables that Slurm sets, and `$0`, from which the batch shell computes the result.
    pub inputs: Vec<Input>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Input {
    pub name: &'static str,
    /// The line on which the shell expands the variable.
    pub line: u32,
}

impl Input {
    /// The names under which a script finds its own path.
    pub const OWN_PATH: [&str; 2] = ["0", "BASH_SOURCE"];
}

impl Value {
    pub(super) fn unknown(
        source: impl Into<String>,
        inputs: impl IntoIterator<Item = Input>,
    ) -> Self {
        let mut unknown = Unknown { source: source.into(), inputs: Vec::new() };
        for input in inputs {
            if unknown.inputs.iter().all(|other| other.name != input.name) {
                unknown.inputs.push(input);
            }
        }
        Self { parts: vec![Part::Unknown(unknown.into())] }
    }

    pub fn parts(&self) -> &[Part] {
        &self.parts
    }

    /// Returns the whole text, if all of it is known.
    pub fn text(&self) -> Option<&str> {
        match &self.parts[..] {
            [] => Some(""),
            [Part::Text(text)] => Some(text),
            _ => None,
        }
    }

    pub fn number(&self) -> Option<u32> {
        self.text()?.parse().ok()
    }

    /// Reads a list such as `0,2,3`.
    pub fn numbers(&self) -> Option<Vec<u32>> {
        self.text()?.split(',').map(|number| number.parse().ok()).collect()
    }

    /// Returns the text before the first unknown part.
    pub fn known_start(&self) -> &str {
        if let Some(Part::Text(text)) = self.parts.first() { text } else { "" }
    }

    /// Returns the known parts, with a blank for each unknown one.
    pub fn known_text(&self) -> String {
        self.parts
            .iter()
            .map(|part| if let Part::Text(text) = part { text.as_str() } else { " " })
            .collect()
    }

    /// Returns the last component of a path, if that is known.
    pub fn file_name(&self) -> Option<&str> {
        let Part::Text(end) = self.parts.last()? else { return None };
        end.rsplit_once('/').map(|(_, name)| name).or(self.text())
    }

    /// Tells whether the value is a path in the user's home directory.
    pub fn is_in_home(&self) -> bool {
        self.parts.first().is_some_and(|start| {
            start.as_str() == "${HOME}" || start.as_str().starts_with("/home/")
        })
    }

    pub fn inputs(&self) -> impl Iterator<Item = Input> + '_ {
        self.parts
            .iter()
            .flat_map(|part| match part {
                Part::Text(_) => &[][..],
                Part::Unknown(unknown) => &unknown.inputs,
            })
            .copied()
    }

    /// Returns the value without the first `length` bytes of its [`known_start`](Self::known_start).
    #[must_use]
    pub(crate) fn without_start(&self, length: usize) -> Self {
        let start = self.known_start();
        let mut rest = Self::from(start.get(length..).unwrap_or_default());
        rest.parts.extend(self.parts.iter().skip(usize::from(!start.is_empty())).cloned());
        rest
    }

    /// Returns the length of the value as it is displayed.
    pub(super) fn size(&self) -> usize {
        self.parts.iter().map(|part| part.as_str().len()).sum()
    }

    pub(super) fn push_text(&mut self, text: &str) {
        match self.parts.last_mut() {
            Some(Part::Text(end)) => end.push_str(text),
            _ if text.is_empty() => {}
            _ => self.parts.push(Part::Text(text.to_owned())),
        }
    }

    pub(super) fn push(&mut self, part: &Part) {
        match part {
            Part::Text(text) => self.push_text(text),
            Part::Unknown(_) => self.parts.push(part.clone()),
        }
    }

    pub(super) fn append(&mut self, other: &Self) {
        for part in &other.parts {
            self.push(part);
        }
    }

    pub(super) fn joined<'a>(values: impl IntoIterator<Item = &'a Self>) -> Self {
        let mut joined = Self::default();
        for (index, value) in values.into_iter().enumerate() {
            joined.push_text(if index > 0 { " " } else { "" });
            joined.append(value);
        }
        joined
    }
}

impl Part {
    fn as_str(&self) -> &str {
        match self {
            Self::Text(text) => text,
            Self::Unknown(unknown) => &unknown.source,
        }
    }
}

impl From<&str> for Value {
    fn from(text: &str) -> Self {
        let mut value = Self::default();
        value.push_text(text);
        value
    }
}

/// Shows an unknown part as its source.
impl fmt::Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.parts.iter().try_for_each(|part| f.write_str(part.as_str()))
    }
}
