//! Judges how a GPU's error counters have grown. Nothing here does I/O.

use std::collections::BTreeMap;

use itertools::Itertools;
use rankwise_model::check::{ErrorCount, UntestedCheck};
use rankwise_model::finding::{Code, Finding, Severity, Subject};
use rankwise_model::hardware::PcieLink;

const FAULTY_LINK: &str =
    "The card, its bridge or its slot is faulty. Exclude the node from your jobs, and report it.";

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
    /// A link has found damaged packets and had them sent again. Above this rate it is failing.
    LinkCrc { tolerated_per_minute: u64 },
    /// A link has lost data or had to be trained again.
    LinkFailure,
    /// A block of the GPU has corrected these errors.
    Corrected,
    /// A block of the GPU could not correct these errors.
    Uncorrected,
}

impl ErrorKind {
    /// Tolerates the replays of PCIe's highest allowed error rate, which is one bit in 10^12.
    pub(crate) fn pcie_replay(capability: Option<PcieLink>) -> Self {
        let bits_per_minute = |link: PcieLink| Some(link.gb_per_s()? * 8e9 * 60.0);
        let fastest = PcieLink { generation: 6, width: 16 };
        let bits = capability.and_then(bits_per_minute).or(bits_per_minute(fastest));
        Self::LinkRetry { tolerated_per_minute: (bits.unwrap_or_default() / 1e12).ceil() as u64 }
    }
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
                alarms.push((alarm, format!("{name} +{new}")));
            }
        }
        alarms.sort_by_key(|(alarm, _)| *alarm);
        let finding = |group: &[(Alarm, String)]| {
            group[0].0.finding(&group.iter().map(|(_, growth)| growth).join(", "), seconds)
        };
        Self { counts, findings: alarms.chunk_by(|a, b| a.0 == b.0).map(finding).collect() }
    }
}

/// Says that a check has not shown whether the error counters of a GPU or of a port grow.
pub(crate) fn untested_growth() -> UntestedCheck {
    UntestedCheck::new("counter growth", "the error counters were read without a test under load")
}

/// Warns of the failures that a GPU's links have had, for a check that is too short to see new ones.
/// They fail no GPU, since the restart of a peer or of a switch adds to them too.
pub(crate) fn earlier_link_failures(counters: &[ErrorCounter]) -> Option<Finding> {
    let failures = counters.iter().filter(|it| it.kind == ErrorKind::LinkFailure && it.count > 0);
    let list = failures.map(|it| format!("{} {}", it.name, it.count)).join(", ");
    (!list.is_empty()).then(|| {
        let message = format!("a link of the GPU has had errors that it could not correct ({list})");
        let advice = "They may be old. Run the full rankwise check, which shows whether they grow under load.";
        Finding::new(Severity::Warning, Code::LinkErrors, Subject::default(), message, advice)
    })
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Alarm {
    FailedLink,
    FailingLink,
    UncorrectedErrors,
    NoisyLink,
    CorrectedErrors,
}

impl Alarm {
    fn of(kind: ErrorKind, new: u64, seconds: f64) -> Option<Self> {
        // Retries come in bursts, so a short test is allowed those of a whole minute.
        let minutes = (seconds / 60.0).max(1.0);
        let exceeds = |per_minute: u64| new as f64 > per_minute as f64 * minutes;
        match kind {
            _ if new == 0 => None,
            ErrorKind::Recorded => None,
            ErrorKind::LinkRetry { tolerated_per_minute } => {
                exceeds(tolerated_per_minute).then_some(Self::NoisyLink)
            }
            ErrorKind::LinkCrc { tolerated_per_minute } => {
                exceeds(tolerated_per_minute).then_some(Self::FailingLink)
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
                FAULTY_LINK,
            ),
            Self::FailingLink => (
                Severity::Error,
                Code::LinkErrors,
                "a link of the GPU damaged far more packets than a healthy link does",
                FAULTY_LINK,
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
        let message = format!("{event} ({growth} in {:.0} s)", seconds.ceil());
        Finding::new(severity, code, Subject::default(), message, advice)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn counter(name: &str, kind: ErrorKind, count: u64) -> ErrorCounter {
        ErrorCounter { name: name.to_owned(), kind, count }
    }

    fn severity(kind: ErrorKind, new: u64, seconds: f64) -> Option<Severity> {
        let [before, after] = [1000, 1000 + new].map(|count| [counter("errors", kind, count)]);
        CounterGrowth::between(&before, &after, seconds).findings.pop().map(|it| it.severity)
    }

    #[test]
    fn a_faster_pcie_link_may_have_more_replays() {
        let kind =
            |(generation, width)| ErrorKind::pcie_replay(Some(PcieLink { generation, width }));
        let expected = [8, 8, 16, 31].map(|it| ErrorKind::LinkRetry { tolerated_per_minute: it });
        assert_eq!([(3, 16), (4, 8), (4, 16), (5, 16)].map(kind), expected);
    }

    #[test]
    fn corrected_link_errors_count_only_above_their_rate() {
        let replay = ErrorKind::LinkRetry { tolerated_per_minute: 31 };
        assert_eq!(severity(replay, 31, 0.01), None);
        assert_eq!(severity(replay, 32, 60.0), Some(Severity::Warning));
        assert_eq!(severity(replay, 300, 600.0), None);
        let crc = ErrorKind::LinkCrc { tolerated_per_minute: 6000 };
        assert_eq!(severity(crc, 6000, 60.0), None);
        assert_eq!(severity(crc, 6001, 60.0), Some(Severity::Error));
    }

    #[test]
    fn only_new_errors_count() {
        assert_eq!(severity(ErrorKind::LinkFailure, 0, 60.0), None);
        assert_eq!(severity(ErrorKind::LinkFailure, 1, 60.0), Some(Severity::Error));
        assert_eq!(severity(ErrorKind::Recorded, 1 << 30, 60.0), None);
        let kind = ErrorKind::Uncorrected;
        let after = [counter("reset", kind, 2), counter("late", kind, 5)];
        let growth = CounterGrowth::between(&[counter("reset", kind, 9)], &after, 1.0);
        assert_eq!(growth.findings, []);
        assert_eq!(growth.counts["late"], ErrorCount { total: 5, new: 0 });
    }

    #[test]
    fn one_finding_names_all_counters_of_its_kind() {
        let read = |count| ["a", "b"].map(|name| counter(name, ErrorKind::LinkFailure, count));
        let findings = CounterGrowth::between(&read(1), &read(4), 9.5).findings;
        assert_eq!(
            findings.iter().map(|it| it.message.as_str()).collect_vec(),
            ["a link of the GPU had errors that it could not correct (a +3, b +3 in 10 s)"]
        );
    }
}
