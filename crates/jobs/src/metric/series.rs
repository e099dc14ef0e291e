//! Collects a metric's values from text that may come in several parts.

use std::io::{self, BufRead, Read};

use rankwise_model::bench::median;
use rankwise_model::finding::Finding;
use rankwise_model::job::Curve;

use super::curve::CurveBuilder;
use super::definition::{Metric, Source, Take};
use super::json;
use super::number::NotANumber;
use super::observation::Observation;
use super::pattern::Matcher;
use crate::plain_lines;

/// A `.json` file is parsed as a whole, so its size is limited.
const MAX_DOCUMENT_MIB: u64 = 64;

/// What a task's output says about one metric.
#[derive(Debug, Clone, PartialEq)]
pub struct Reading {
    /// The value, or a clause that says why there is none.
    pub value: Result<f64, String>,
    /// The latest value is `nan` or an infinity.
    pub has_diverged: bool,
    pub curve: Option<Curve>,
}

impl Reading {
    pub fn missing(reason: String) -> Self {
        Self { value: Err(reason), has_diverged: false, curve: None }
    }
}

/// The values of one metric so far. Only a median needs memory for all of them.
#[derive(Clone)]
pub struct Series {
    finder: Finder,
    /// Names the pattern or the key in messages.
    description: String,
    values: Values,
}

#[derive(Clone)]
enum Finder {
    Pattern(Matcher),
    KeyInLines(String),
    KeyInDocuments(String),
    /// The metric cannot be read, for this reason.
    Unusable(String),
}

#[derive(Clone, Default)]
struct Values {
    take: Take,
    kept: Vec<f64>,
    unreadable: Option<NotANumber>,
    has_diverged: bool,
    curve: CurveBuilder,
}

impl Series {
    /// Returns `None` for a metric that is computed from others.
    pub fn of(metric: &Metric) -> Option<Self> {
        let is_document = metric.file.as_ref().is_some_and(|file| file.as_str().ends_with(".json"));
        let (finder, description) = match metric.source() {
            Ok(Source::Pattern(pattern)) => {
                (Finder::Pattern(pattern.compile()), format!("the pattern '{pattern}'"))
            }
            Ok(Source::Key(key)) => {
                let finder = if is_document { Finder::KeyInDocuments } else { Finder::KeyInLines };
                (finder(key.to_owned()), format!("the key '{key}'"))
            }
            Ok(Source::Formula(_)) => return None,
            Err(reason) => (Finder::Unusable(reason), String::new()),
        };
        Some(Self {
            finder,
            description,
            values: Values { take: metric.take, ..Values::default() },
        })
    }

    /// Returns whether the text may be read a few lines at a time.
    pub fn reads_lines(&self) -> bool {
        !matches!(self.finder, Finder::KeyInDocuments(_))
    }

    /// Marks the start of an attempt that goes on from a checkpoint.
    pub fn resume(&mut self) {
        self.values.curve.resume();
    }

    /// Adds the values in `text`, which must not end inside a line unless it is the last part.
    pub fn read(&mut self, text: impl BufRead) -> io::Result<()> {
        let mut add = |observation: Observation| self.values.add(observation);
        match &self.finder {
            Finder::Pattern(matcher) => {
                read_own_lines(text, |line| matcher.observe(line, &mut add))
            }
            Finder::KeyInLines(key) => {
                read_own_lines(text, |line| json::observe_line(key, line.text, &mut add))
            }
            Finder::KeyInDocuments(key) => {
                Ok(json::observe_documents(key, &read_document(text)?, add)?)
            }
            Finder::Unusable(_) => Ok(()),
        }
    }

    /// Returns the metric. A `nan` is never passed over for an earlier or smaller value, since the run
    /// that printed it went wrong.
    pub fn reading(&self) -> Reading {
        let Self { finder, description, values } = self;
        let value = match (finder, &values.unreadable, median(values.kept.clone())) {
            (Finder::Unusable(reason), ..) => Err(reason.clone()),
            (Finder::Pattern(_), Some(word), _) => Err(format!("{description} captured {word}")),
            (_, Some(word), _) => Err(format!("{description} holds {word}")),
            (_, None, Some(value)) => Ok(value),
            (Finder::Pattern(_), None, None) => Err(format!("no line matches {description}")),
            (_, None, None) => Err(format!("no JSON object has {description}")),
        };
        Reading { value, has_diverged: values.has_diverged, curve: values.curve.curve() }
    }
}

impl Values {
    fn add(&mut self, Observation { value, step }: Observation) {
        if self.take == Take::Last {
            self.unreadable = None;
            self.kept.clear();
        }
        self.has_diverged = value.as_ref().is_err_and(|word| word.has_diverged);
        let value = match value {
            Ok(value) => value,
            Err(word) => return self.unreadable = Some(word),
        };
        self.curve.add(value, step);
        match (self.take, self.kept.first_mut()) {
            (Take::Min, Some(least)) => *least = least.min(value),
            (Take::Max, Some(most)) => *most = most.max(value),
            _ => self.kept.push(value),
        }
    }
}

/// Calls `each` for the program's lines, and not for the findings that rankwise has logged among them.
fn read_own_lines(text: impl BufRead, mut each: impl FnMut(&plain_lines::Line)) -> io::Result<()> {
    plain_lines::read(text, |line| {
        if !Finding::is_line(line.text) {
            each(&line);
        }
    })
}

fn read_document(text: impl Read) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    if text.take((MAX_DOCUMENT_MIB << 20) + 1).read_to_end(&mut bytes)? as u64
        > MAX_DOCUMENT_MIB << 20
    {
        let problem =
            format!("it has over {MAX_DOCUMENT_MIB} MiB, which only a .jsonl file may have");
        return Err(io::Error::other(problem));
    }
    Ok(bytes)
}
