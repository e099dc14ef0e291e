//! Something that a user should know, whichever part of rankwise noticed it.

mod code;
mod run_argument;
mod subject;

use std::fmt;

pub use code::{Code, UnknownCode};
pub use run_argument::RunArgument;
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
pub use subject::{Entity, Subject};

#[derive(
    Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, strum::Display,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Severity {
    Info,
    Warning,
    /// A later release's new severity also reads as this, so that it is not overlooked.
    #[serde(other)]
    Error,
}

#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(from = "StoredFinding", into = "StoredFinding")]
pub struct Finding {
    pub severity: Severity,
    pub code: Code,
    pub subject: Subject,
    /// What was seen.
    pub message: String,
    /// What to do.
    pub advice: String,
    /// The place in the user's program, such as `train.py:48`.
    pub location: Option<Box<str>>,
}

impl Finding {
    pub fn new(
        severity: Severity,
        code: Code,
        subject: impl Into<Subject>,
        message: impl ToString,
        advice: impl ToString,
    ) -> Self {
        Self {
            severity,
            code,
            subject: subject.into(),
            message: message.to_string(),
            advice: advice.to_string(),
            location: None,
        }
    }

    #[must_use]
    pub fn at(self, location: Option<String>) -> Self {
        Self { location: location.map(Into::into), ..self }
    }

    /// Whether a line of output is a finding, and so not the program's own.
    pub fn is_line(line: &[u8]) -> bool {
        let name = || {
            let starts = [&b"info["[..], b"warning[", b"error["];
            let rest = starts.iter().find_map(|start| line.strip_prefix(*start))?;
            str::from_utf8(rest.split(|&byte| byte == b']').next()?).ok()
        };
        // Parsing would keep every word that a program prints in such brackets.
        name().is_some_and(|name| <Code as strum::VariantNames>::VARIANTS.contains(&name))
    }

    /// Puts the finding's subject inside `outer`, such as a host or a task.
    #[must_use]
    pub fn within(self, outer: impl Into<Subject>) -> Self {
        Self { subject: self.subject.within(outer), ..self }
    }

    #[must_use]
    pub fn on_host(self, host: &str) -> Self {
        self.within(Entity::Host(host.to_owned()))
    }
}

/// A finding as records and `--json` have it. Scripts and older releases read `subject` as text.
#[derive(Serialize, Deserialize)]
struct StoredFinding {
    severity: Severity,
    code: Code,
    subject: String,
    /// The typed subject. Older records lack it, and newer ones may have kinds that are unknown here.
    about: Option<StoredSubject>,
    /// The ranks in the subject, for scripts.
    #[serde(skip_deserializing)]
    ranks: Vec<u32>,
    location: Option<Box<str>>,
    message: String,
    advice: String,
}

#[derive(Serialize, Deserialize)]
#[serde(untagged)]
enum StoredSubject {
    Known(Subject),
    #[serde(skip_serializing)]
    Unknown(IgnoredAny),
}

impl From<Finding> for StoredFinding {
    fn from(Finding { severity, code, subject, message, advice, location }: Finding) -> Self {
        let text = subject.to_string();
        Self {
            severity,
            code,
            subject: text,
            ranks: subject.ranks().to_vec(),
            location,
            about: Some(StoredSubject::Known(subject)),
            message,
            advice,
        }
    }
}

impl From<StoredFinding> for Finding {
    fn from(stored: StoredFinding) -> Self {
        let StoredFinding { severity, code, subject, about, location, message, advice, .. } =
            stored;
        let subject = match about {
            Some(StoredSubject::Known(typed)) => typed,
            _ => Subject::from_recorded(subject),
        };
        Self { severity, code, subject, message, advice, location }
    }
}

/// One line, so that `grep` finds all of it.
impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Self { severity, code, subject, message, advice, .. } = self;
        let line = format!("{severity}[{code}] {subject}: {message}. {advice}");
        f.write_str(&line.replace(char::is_control, " "))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_subject_is_stored_as_text_and_as_a_type() {
        let finding =
            Finding::new(Severity::Info, Code::Unbound, Entity::Ranks(vec![0, 1, 3]), "m", "a");
        let finding = finding.on_host("n1").on_host("n1").within(Entity::Task(2));
        let stored = serde_json::to_value(&finding).unwrap();
        assert_eq!(stored["subject"], "task 2, n1 ranks 0-1,3");
        assert_eq!((&stored["ranks"], &stored["location"]), (&json!([0, 1, 3]), &json!(null)));
        assert_eq!(serde_json::from_value::<Finding>(stored).unwrap(), finding);
    }

    #[test]
    fn an_older_or_newer_subject_is_read_as_its_text() {
        for about in [json!(null), json!([{"switch": "leaf-7"}])] {
            let stored = json!({"severity": "error", "code": "link-down", "subject": "leaf-7", "about": about, "message": "m", "advice": "a"});
            let finding: Finding = serde_json::from_value(stored).unwrap();
            assert_eq!(finding.to_string(), "error[link-down] leaf-7: m. a");
        }
    }
}
