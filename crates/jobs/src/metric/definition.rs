//! A metric as the job file describes it.

use std::str::FromStr;

use rankwise_model::bench::{Better, WeakScaling};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::formula::Formula;
use super::pattern::Pattern;
use crate::Text;

/// A number to take from each task. It has a pattern, a key or a formula.
#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Metric {
    /// A regular expression for a part of one line. Its first group is the number.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<String>")]
    pattern: Option<Pattern>,
    /// The key of the number in lines of JSON, or in a .json file. Dots lead into nested objects.
    #[serde(skip_serializing_if = "Option::is_none")]
    key: Option<String>,
    /// Arithmetic on other metrics, parameters, seconds and ranks, such as "tokens / seconds".
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<String>")]
    formula: Option<Formula>,
    /// The file to read, relative to {output}. Default: what the command printed.
    #[schemars(with = "Option<String>")]
    pub file: Option<Text>,
    /// The value to take if there are several.
    #[serde(default)]
    pub take: Take,
    /// The direction in which the value is better. A report judges the metric only if this is set.
    #[schemars(with = "Option<String>", extend("enum" = ["lower", "higher"]))]
    pub better: Option<Better>,
    pub unit: Option<String>,
    /// The course of a rate under perfect weak scaling: GFLOP/s is "linear", and timesteps/s is
    /// "flat".
    #[serde(rename = "weak-scaling", skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<String>", extend("enum" = ["linear", "flat"]))]
    pub weak_scaling: Option<WeakScaling>,
    /// The keys in a later release's record that this release could not read.
    #[serde(skip)]
    unknown_keys: Vec<String>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Take {
    #[default]
    Last,
    Min,
    Max,
    Median,
}

/// Where a metric's value comes from.
pub(super) enum Source<'a> {
    Pattern(&'a Pattern),
    Key(&'a str),
    Formula(&'a Formula),
}

impl Metric {
    /// Returns the regular expression as the user wrote it.
    pub fn pattern(&self) -> Option<&str> {
        self.pattern.as_ref().map(Pattern::as_str)
    }

    /// Returns the name of the pattern's first group, if it seems to be meant as the curve's axis.
    pub fn step_taken_as_value(&self) -> Option<&'static str> {
        self.pattern.as_ref()?.compile().step_taken_as_value()
    }

    pub fn is_computed(&self) -> bool {
        self.formula.is_some()
    }

    /// Returns the metric's source, or a clause that says why it has none.
    pub(super) fn source(&self) -> Result<Source<'_>, String> {
        if !self.unknown_keys.is_empty() {
            let keys = self.unknown_keys.join(", ");
            return Err(format!("only a later release of rankwise knows its keys ({keys})"));
        }
        match (&self.pattern, &self.key, &self.formula) {
            (Some(pattern), None, None) => Ok(Source::Pattern(pattern)),
            (None, Some(key), None) if key.is_empty() => {
                Err("the metric's key is empty".to_owned())
            }
            (None, Some(key), None) => Ok(Source::Key(key)),
            (None, None, Some(_)) if self.file.is_some() || self.take != Take::Last => {
                Err("a metric with a formula reads nothing, so it can have neither file nor take"
                    .to_owned())
            }
            (None, None, Some(formula)) => Ok(Source::Formula(formula)),
            _ => Err("a metric needs exactly one of pattern, key and formula".to_owned()),
        }
    }

    /// Returns whether both metrics take the same value from a task, however they judge it.
    pub fn is_taken_like(&self, other: &Self) -> bool {
        let formula = |metric: &Self| metric.formula.as_ref().map(Formula::to_string);
        self.pattern() == other.pattern()
            && self.key == other.key
            && formula(self) == formula(other)
            && self.file == other.file
            && self.take == other.take
    }

    /// Returns this metric with the pattern, key or formula of `correction`.
    #[must_use]
    pub fn corrected_by(&self, correction: Self) -> Self {
        let (file, take) = if correction.is_computed() {
            Default::default()
        } else {
            (self.file.clone(), self.take)
        };
        let Self { better, weak_scaling, .. } = *self;
        Self { file, take, better, weak_scaling, unit: self.unit.clone(), ..correction }
    }

    pub(crate) fn with_unknown_keys(self, unknown_keys: Vec<String>) -> Self {
        Self { unknown_keys, ..self }
    }
}

impl FromStr for Metric {
    type Err = String;

    /// Parses the command line's form: a pattern, `json:KEY` or `formula:FORMULA`.
    fn from_str(text: &str) -> Result<Self, String> {
        Ok(match text.split_once(':') {
            Some(("json", key)) if !key.contains('(') => {
                Self { key: Some(key.to_owned()), ..Self::default() }
            }
            Some(("formula", formula)) => {
                Self { formula: Some(formula.parse()?), ..Self::default() }
            }
            _ => Self { pattern: Some(text.parse()?), ..Self::default() },
        })
    }
}
