//! Judges how a GPU's error counters have grown. Nothing here does I/O.

use std::collections::BTreeMap;

use itertools::Itertools;
use rankwise_model::check::ErrorCount;
use rankwise_model::finding::{Code, Finding, Severity, Subject};

/// One reading of a counter that the driver keeps.
#[derive(Debug, Clone, PartialEq)]
pub struct ErrorCounter {
    /// The name that the driver's documentation gives the counter.
    pub name: String,
    pub kind: ErrorKind,
    pub count: u64,
}

/// What the growth of a counter means.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum ErrorKind {
    /// The counter is only recorded, since it is harmless or another rule judges it.
    Recorded,
    /// A link has repaired these errors by itself, which healthy links do too, up to this rate.
    LinkRetry { tolerated_per_minute: u64 },
    /// A link has lost data or had to be trained again.
    LinkFailure,
    /// A block of the GPU has corrected these errors.
    Corrected,
    /// A block of the GPU could not correct these errors.
    Uncorrected,
}

/// What the counters did between two readings.
#[derive(Debug, Default)]
pub struct CounterGrowth {
    pub counts: BTreeMap<String, ErrorCount>,
    /// The findings have no subject.
    pub findings: Vec<Finding>,
}

impl CounterGrowth {
    /// Compares two readings that are `seconds` apart. A counter that the first reading lacks, or
    /// that has been reset since, has no new errors.
    pub fn between(before: &[ErrorCounter], after: &[ErrorCounter], seconds: f64) -> Self {
        let mut counts = BTreeMap::new();
        let mut alarms = Vec::new();
        for ErrorCounter { name, kind, count } in after {
            let earlier = before.iter().find(|counter| counter.name == *name);
            let new = earlier.map_or(0, |earlier| count.saturating_sub(earlier.count));
            counts.insert(name.clone(), ErrorCount { total: *count, new });
            if let Some(alarm) = Alarm::of(*kind, new, seconds) {
                alarms.push((alarm, format!("{name} by {new}")));
            }
        }
        alarms.sort_by_key(|(alarm, _)| *alarm);
        let finding = |group: &[(Alarm, String)]| {
            group[0].0.finding(&group.iter().map(|(_, growth)| growth).join(", "), seconds)
        };
        Self { counts, findings: alarms.chunk_by(|a, b| a.0 == b.0).map(finding).collect() }
    }
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Alarm {
    FailedLink,
    UncorrectedErrors,
    NoisyLink,
    CorrectedErrors,
}

impl Alarm {
    fn of(kind: ErrorKind, new: u64, seconds: f64) -> Option<Self> {
        // Retries come in bursts, so a short test is allowed those of a whole minute.
        let minutes = (seconds / 60.0).max(1.0);
        match kind {
            _ if new == 0 => None,
            ErrorKind::Recorded => None,
            ErrorKind::LinkRetry { tolerated_per_minute } => {
                (new as f64 > tolerated_per_minute as f64 * minutes).then_some(Self::NoisyLink)
            }
            ErrorKind::LinkFailure => Some(Self::FailedLink),
            ErrorKind::Corrected => Some(Self::CorrectedErrors),
            ErrorKind::Uncorrected => Some(Self::UncorrectedErrors),
        }
    }

    fn finding(self, growth: &str, seconds: f64) -> Finding {
        let (severity, code, event, advice) = match self {
            Self::FailedLink => (
                Severity::Error,
                Code::LinkErrors,
                "a link of the GPU had errors that it could not correct",
                "The card, its bridge or its slot is faulty. Exclude the node from your jobs, and report it.",
            ),
            Self::NoisyLink => (
                Severity::Warning,
                Code::LinkErrors,
                "a link of the GPU corrected more errors than a healthy link does",
                "No data is lost, but the retries slow the link down. The card may need reseating, so report the node.",
            ),
            Self::UncorrectedErrors => (
                Severity::Error,
                Code::RasErrors,
                "the GPU had errors that it could not correct",
                "Do not trust this run's results. Exclude the node from your jobs, and report it.",
            ),
            Self::CorrectedErrors => (
                Severity::Warning,
                Code::RasErrors,
                "the GPU had errors that it corrected",
                "The results are not affected. If the errors keep coming, report the node.",
            ),
        };
        let message = format!("{event}: in {:.0} s, its counters grew ({growth})", seconds.ceil());
        Finding::new(severity, code, Subject::default(), message, advice)
    }
}
