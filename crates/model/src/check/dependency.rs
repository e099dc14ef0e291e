//! What `doctor` says of one thing that rankwise can use.

use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum DependencyStatus {
    Ok,
    Missing,
    /// It is there, and does not work or fit.
    Broken,
    /// Its probe hung or crashed.
    Unknown,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Dependency {
    pub name: String,
    pub state: DependencyStatus,
    /// What was found, or else where it was looked for.
    pub seen: String,
    /// What does not work without it.
    pub off: Option<String>,
    /// The line to type.
    pub remedy: Option<String>,
}

impl Dependency {
    pub fn new(name: &str, state: DependencyStatus, seen: impl ToString) -> Self {
        Self { name: name.to_owned(), state, seen: seen.to_string(), off: None, remedy: None }
    }

    pub fn ok(name: &str, seen: impl ToString) -> Self {
        Self::new(name, DependencyStatus::Ok, seen)
    }

    #[must_use]
    pub fn costing(self, off: impl ToString, remedy: impl ToString) -> Self {
        Self { off: Some(off.to_string()), remedy: Some(remedy.to_string()), ..self }
    }
}
