//! One source of a job's keys: the site file, the job file or the command line. It knows the line
//! of each value.

use std::collections::HashMap;
use std::ops::Range;
use std::path::{Path, PathBuf};

use toml::Spanned;
use toml::de::{DeTable, DeValue};

use super::error::{JobError, Result};
use super::excerpts::{self, Excerpt, Excerpts, LongList};
use super::keys::{JobFile, Scalar};
use super::text_file::{line_at, read_text};
use super::toml_errors::{explain_content, explain_syntax};
use crate::Value;

/// The most words or ranges in one string, and the most names in the cases. Each takes some hundred
/// bytes of memory, however short it is in the file.
const MAX_PARTS: usize = 25_000;

#[derive(Debug)]
pub struct Layer {
    pub(super) keys: JobFile,
    /// The directory at which its relative paths start.
    pub(super) folder: PathBuf,
    /// The file, or `None` for the command line.
    pub(super) file: Option<PathBuf>,
    text: String,
    spans: Spans,
    /// The later items of long lists, which `keys` lacks.
    continuations: HashMap<LongList, Vec<Excerpt>>,
}

/// The keys of one excerpt of a file.
pub(super) struct Part<'a> {
    pub keys: JobFile,
    layer: &'a Layer,
    spans: Spans,
}

/// The position of a value in its file, and the positions of the values inside it.
#[derive(Debug, Default)]
struct Spans {
    /// The value's bytes, or `None` for the whole file.
    own: Option<Range<usize>>,
    /// The inner values by key, or by position in a list.
    inner: HashMap<String, Spans>,
}

/// The location of a value in a layer.
#[derive(Clone)]
pub(super) struct Key<'a> {
    pub layer: &'a Layer,
    /// If the value is not in the file, these are the spans of the nearest table that is.
    spans: &'a Spans,
    is_written: bool,
}

impl Layer {
    pub fn of_flags(keys: JobFile, folder: PathBuf) -> Self {
        Self {
            keys,
            folder,
            file: None,
            text: String::new(),
            spans: Spans::default(),
            continuations: HashMap::new(),
        }
    }

    /// Returns `stage.scratch` as it is written, with its variables.
    pub fn scratch(&self) -> Option<&str> {
        self.keys.stage.scratch.as_deref()
    }

    pub fn read(file: &Path) -> Result<Self> {
        let unreadable =
            |error| JobError::new(file.display(), format!("the file cannot be read: {error}."));
        let text = read_text(file).map_err(unreadable)?;
        let mut folder = std::path::absolute(file).map_err(unreadable)?;
        folder.pop();
        let mut layer = Self::of_flags(JobFile::default(), folder);
        layer.file = Some(file.to_owned());
        layer.text = text;

        let Excerpts { outline, continuations } = excerpts::cut(&layer.text)
            .map_err(|error| layer.error(Some(error.at), error.message))?;
        let Part { keys, spans, .. } = layer.parse(&outline)?;
        Ok(Self { keys, spans, continuations, ..layer })
    }

    /// Parses the items of a long list that come after those in `keys`, a few at a time.
    pub(super) fn continuations(&self, list: LongList) -> impl Iterator<Item = Result<Part<'_>>> {
        self.continuations.get(&list).into_iter().flatten().map(|excerpt| self.parse(excerpt))
    }

    fn parse(&self, excerpt: &Excerpt) -> Result<Part<'_>> {
        let locate = |error: toml::de::Error, explain: fn(&toml::de::Error, &str) -> String| {
            let at = excerpt.origin(error.span().unwrap_or_default().start);
            self.error(Some(at), explain(&error, &excerpt.text))
        };
        let table = DeTable::parse(&excerpt.text).map_err(|error| locate(error, explain_syntax))?;
        let spans = Spans { own: None, inner: Spans::in_table(table.get_ref(), excerpt) };
        let keys = serde::Deserialize::deserialize(toml::Deserializer::from(table))
            .map_err(|error| locate(error, explain_content))?;
        Ok(Part { keys, layer: self, spans })
    }

    /// Returns the location of a key, whose `path` is written like `stage.inputs`.
    pub(super) fn key(&self, path: &str) -> Key<'_> {
        Key::find(self, &self.spans, path)
    }

    fn error(&self, byte: Option<usize>, message: impl ToString) -> JobError {
        let location = match (&self.file, byte) {
            (Some(file), Some(byte)) => format!("{}:{}", file.display(), line_at(&self.text, byte)),
            (Some(file), None) => file.display().to_string(),
            (None, _) => "the command line".to_owned(),
        };
        JobError::new(location, message)
    }
}

impl Part<'_> {
    pub(super) fn key(&self, path: &str) -> Key<'_> {
        Key::find(self.layer, &self.spans, path)
    }
}

impl Spans {
    fn of(value: &Spanned<DeValue>, excerpt: &Excerpt) -> Self {
        let inner = match value.get_ref() {
            DeValue::Table(table) => Self::in_table(table, excerpt),
            DeValue::Array(items) => {
                let items = items.iter().enumerate();
                items.map(|(at, item)| (at.to_string(), Self::of(item, excerpt))).collect()
            }
            _ => HashMap::new(),
        };
        let start = excerpt.origin(value.span().start);
        Self { own: Some(start..start + value.span().len()), inner }
    }

    fn in_table(table: &DeTable, excerpt: &Excerpt) -> HashMap<String, Self> {
        table.iter().map(|(key, value)| (key.to_string(), Self::of(value, excerpt))).collect()
    }
}

impl<'a> Key<'a> {
    fn find(layer: &'a Layer, spans: &'a Spans, path: &str) -> Self {
        path.split('.').fold(Self { layer, spans, is_written: true }, |key, step| key.child(step))
    }

    pub(super) fn child(&self, step: impl ToString) -> Self {
        match self.spans.inner.get(&step.to_string()) {
            Some(spans) if self.is_written => Self { spans, ..*self },
            _ => Self { is_written: false, ..*self },
        }
    }

    pub(super) fn error(&self, message: impl ToString) -> JobError {
        self.layer.error(self.spans.own.as_ref().map(|span| span.start), message)
    }

    /// Refuses a value that has too many `parts`. The message calls them `noun`, and ends in `fix`.
    pub(super) fn check_count(&self, parts: impl Iterator, noun: &str, fix: &str) -> Result<()> {
        if parts.take(MAX_PARTS + 1).count() > MAX_PARTS {
            return Err(self.error(format!("this key can have at most {MAX_PARTS} {noun}. {fix}")));
        }
        Ok(())
    }

    pub(super) fn value(&self, scalar: &Scalar) -> Result<Value> {
        match scalar {
            Scalar::Value(value) if value.as_str().contains('\0') => {
                Err(self.error("a program cannot be given a NUL character. Remove it."))
            }
            Scalar::Value(value) => Ok(value.clone()),
            Scalar::Float => {
                let spelling = &self.layer.text[self.spans.own.clone().unwrap_or_default()];
                Ok(Value::Literal(spelling.replace('_', "")))
            }
        }
    }

    /// Resolves a path against the layer's directory, or against the home directory after `~/`.
    pub(super) fn path_to(&self, written: &str) -> PathBuf {
        let in_home = written.strip_prefix("~/").zip(std::env::home_dir());
        in_home.map_or_else(|| self.layer.folder.join(written), |(rest, home)| home.join(rest))
    }
}
