//! One source of a job's keys, which can say on which line each stands.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, Read};
use std::ops::Range;
use std::path::{Path, PathBuf};

use itertools::Itertools;
use toml::Spanned;
use toml::de::{DeTable, DeValue};

use super::excerpts::{self, Excerpt, Excerpts, LongList};
use super::keys::{JobFile, Scalar};
use super::{JobError, MOST_PARTS, nearest, schema};
use crate::Value;

/// For a job file and for a template.
const LARGEST_MIB: u64 = 64;

#[derive(Debug)]
pub struct Layer {
    pub(super) keys: JobFile,
    /// Where its relative paths start.
    pub(super) folder: PathBuf,
    /// `None` for the command line.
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

/// Where a value stands in its file, and where the values inside it do.
#[derive(Debug, Default)]
struct Spans {
    /// `None` for the whole file.
    own: Option<Range<usize>>,
    /// By key, or by position in a list.
    inner: HashMap<String, Spans>,
}

/// A value's place in a layer.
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

    /// As it is written, with its variables.
    pub fn scratch(&self) -> Option<&str> {
        self.keys.stage.scratch.as_deref()
    }

    pub fn read(file: &Path) -> Result<Self, JobError> {
        let whole = |error: io::Error| JobError::new(file.display(), error);
        let text = read_text(file).map_err(whole)?;
        let mut folder = std::path::absolute(file).map_err(whole)?;
        folder.pop();
        let mut layer = Self::of_flags(JobFile::default(), folder);
        layer.file = Some(file.to_owned());
        layer.text = text;

        let Excerpts { outline, continuations } = excerpts::cut(&layer.text)
            .map_err(|refusal| layer.problem(Some(refusal.at), refusal.message))?;
        let Part { keys, spans, .. } = layer.parse(&outline)?;
        Ok(Self { keys, spans, continuations, ..layer })
    }

    /// The items of a long list that come after those in `keys`, a few at a time.
    pub(super) fn continuations(
        &self,
        list: LongList,
    ) -> impl Iterator<Item = Result<Part<'_>, JobError>> {
        self.continuations.get(&list).into_iter().flatten().map(|excerpt| self.parse(excerpt))
    }

    fn parse(&self, excerpt: &Excerpt) -> Result<Part<'_>, JobError> {
        let problem = |error: toml::de::Error| {
            let at = excerpt.origin(error.span().unwrap_or_default().start);
            self.problem(Some(at), explain(&error, &excerpt.text))
        };
        let table = DeTable::parse(&excerpt.text).map_err(problem)?;
        let spans = Spans { own: None, inner: Spans::in_table(table.get_ref(), excerpt) };
        let keys =
            serde::Deserialize::deserialize(toml::Deserializer::from(table)).map_err(problem)?;
        Ok(Part { keys, layer: self, spans })
    }

    /// `path` is written like `stage.inputs`.
    pub(super) fn key(&self, path: &str) -> Key<'_> {
        Key::find(self, &self.spans, path)
    }

    fn problem(&self, byte: Option<usize>, message: impl ToString) -> JobError {
        let place = match (&self.file, byte) {
            (Some(file), Some(byte)) => format!("{}:{}", file.display(), line_at(&self.text, byte)),
            (Some(file), None) => file.display().to_string(),
            (None, _) => "the command line".to_owned(),
        };
        JobError::new(place, message)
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

    pub(super) fn problem(&self, message: impl ToString) -> JobError {
        self.layer.problem(self.spans.own.as_ref().map(|span| span.start), message)
    }

    /// Refuses a value that has too many `parts`, which the message calls `what`.
    pub(super) fn check_count(&self, parts: impl Iterator, what: &str) -> Result<(), JobError> {
        if parts.take(MOST_PARTS + 1).count() > MOST_PARTS {
            return Err(self.problem(format!("there can be at most {MOST_PARTS} {what}")));
        }
        Ok(())
    }

    pub(super) fn value(&self, scalar: &Scalar) -> Result<Value, JobError> {
        match scalar {
            Scalar::Value(value) if value.as_str().contains('\0') => {
                Err(self.problem("no program can be given a NUL character"))
            }
            Scalar::Value(value) => Ok(value.clone()),
            Scalar::Float => {
                let spelling = &self.layer.text[self.spans.own.clone().unwrap_or_default()];
                Ok(Value::Literal(spelling.replace('_', "")))
            }
        }
    }

    /// A path that starts with `~/` is in the home directory.
    pub(super) fn path_to(&self, written: &str) -> PathBuf {
        let in_home = written.strip_prefix("~/").zip(std::env::home_dir());
        in_home.map_or_else(|| self.layer.folder.join(written), |(rest, home)| home.join(rest))
    }
}

pub fn read_text(path: &Path) -> io::Result<String> {
    let mut bytes = Vec::new();
    if File::open(path)?.take((LARGEST_MIB << 20) + 1).read_to_end(&mut bytes)? as u64
        > LARGEST_MIB << 20
    {
        return Err(io::Error::other(format!("it is larger than {LARGEST_MIB} MiB")));
    }
    let (text, _, is_damaged) = encoding_rs::UTF_8.decode(&bytes);
    if is_damaged {
        let line = line_at(&text, text.find(char::REPLACEMENT_CHARACTER).unwrap_or(0));
        return Err(io::Error::other(format!("line {line} is not UTF-8; save the file as UTF-8")));
    }
    Ok(text.replace("\r\n", "\n"))
}

pub(super) fn line_at(text: &str, byte: usize) -> usize {
    1 + text.bytes().take(byte).filter(|&byte| byte == b'\n').count()
}

/// The parser's words, with the likely fix where it is known.
fn explain(error: &toml::de::Error, text: &str) -> String {
    let message = error.message().trim();
    let line = text.lines().nth(line_at(text, error.span().unwrap_or_default().start) - 1);
    if message.starts_with("unknown field") {
        // The first name between backticks is the unknown one, and the others are expected.
        let mut names = message.split('`').skip(1).step_by(2);
        let (key, known) = (names.next().unwrap_or_default(), names.collect_vec());
        format!("unknown key '{key}'; {}", likely_fix(key, &known))
    } else if line.is_some_and(|line| line.contains('\\')) && message.contains("escape") {
        format!("{message}; in 'single quotes' a backslash is just a backslash")
    } else if line.is_some_and(|line| line.contains(['“', '”', '‘', '’'])) {
        format!("{message}; use straight quotes, as in \"text\"")
    } else if message.contains("expected a string") && has_unit(line.unwrap_or_default()) {
        "it needs a unit and quotes, as in time = \"30m\" or memory = \"32G\"".to_owned()
    } else if message.contains("expected a string") {
        format!("{message}; put it in quotes")
    } else {
        message.replace("a nonzero u32", "a whole number from 1").replace("u32", "a whole number")
    }
}

fn has_unit(line: &str) -> bool {
    let key = line.split('=').next().unwrap_or_default().trim();
    ["time", "memory", "reserve", "notice"].iter().any(|name| key.ends_with(name))
}

fn likely_fix(key: &str, known: &[&str]) -> String {
    const SLURMS_NAMES: [(&str, &str); 9] = [
        ("ntasks", "ranks"),
        ("ntasks-per-node", "ranks-per-node"),
        ("cpus-per-task", "cores-per-rank"),
        ("gpus-per-task", "gpus-per-rank"),
        ("gpus", "gpus-per-rank"),
        ("gres", "gpus-per-node"),
        ("mem", "memory"),
        ("walltime", "time"),
        ("job-name", "name"),
    ];
    let plain = key.to_lowercase().replace('_', "-");
    let meant =
        SLURMS_NAMES.iter().find(|(slurms, _)| *slurms == plain).map_or(&*plain, |pair| pair.1);
    let schema = schema();
    let has_it = |table: &serde_json::Value| table["properties"].get(meant).is_some();
    let mut tables = ["Resources", "Stage", "Scheduler", "Container"].into_iter();
    if known.contains(&meant) {
        format!("did you mean '{meant}'?")
    } else if has_it(&schema) {
        format!("'{meant}' belongs at the top of the file, above the first [table]")
    } else if let Some(table) = tables.find(|table| has_it(&schema["definitions"][table])) {
        format!("'{meant}' belongs under [{}]", table.to_lowercase())
    } else if let Some(near) = nearest(meant, known.iter().copied()) {
        format!("did you mean '{near}'?")
    } else {
        format!("the keys here are {}", known.join(", "))
    }
}
