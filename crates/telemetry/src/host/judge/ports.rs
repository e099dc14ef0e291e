//! Judges a port by the growth of its error counters. Old totals never fail it, since a reboot of
//! its switch or a reseated cable adds to them too.

use std::time::Duration;

use itertools::Itertools;
use rankwise_model::check::{ErrorCount, Part, PartKind, UntestedCheck};
use rankwise_model::duration_text;
use rankwise_model::finding::{Code, Finding, Severity, Subject};

use super::finding;
use crate::error_counters::untested_growth;
use crate::host::read::ports::{COUNTERS, Counter, LINK_DOWNED, Meaning, PortReading};

/// InfiniBand's bit error rate of 10^-12 comes to about this many errors on a link of 40 Gb/s.
const BIT_ERRORS_PER_HOUR: f64 = 120.0;
/// A burst of this many bit errors is too few to tell a rate.
const BIT_ERRORS_IN_A_BURST: f64 = 10.0;
/// A link that goes down more often than this is flapping.
const DOWNS_PER_DAY: f64 = 5.0;
const BAD_LINK: &str =
    "Reseat or replace the port's cable and transceivers; mlxlink shows which end is at fault.";

#[derive(Clone, Copy)]
pub struct Times {
    /// The time between the two readings.
    pub test: Duration,
    /// Without the node's uptime, old totals are not judged.
    pub uptime: Option<Duration>,
}

/// A reading is `None` if the adapter has not answered. A port that was down from the start gets no
/// part, since only a comparison with other nodes can tell whether it should be up.
pub fn judge(
    name: String,
    before: Option<&PortReading>,
    after: Option<&PortReading>,
    times: Times,
) -> Option<Part> {
    if before.is_some_and(|before| !before.is_active) {
        return None;
    }
    let mut part = Part { kind: PartKind::Port, name, ..Part::default() };
    let Some((before, after)) = before.zip(after) else {
        part.untested = Some("the adapter did not answer in time".to_owned());
        return Some(part);
    };
    part.model.clone_from(&before.model);
    part.firmware.clone_from(&before.firmware);
    if !after.is_active {
        let message = "the port was up at the start, and is down now".to_owned();
        part.findings.push(finding(true, Code::LinkErrors, message, BAD_LINK));
        return Some(part);
    }

    for (name, &total) in &after.counts {
        if let Some(&earlier) = before.counts.get(name) {
            // A counter that has fallen was reset, as fabric managers do.
            let new = total.checked_sub(earlier).unwrap_or(total);
            part.error_counts.insert(name.clone(), ErrorCount { total, new });
        }
    }
    let counts = COUNTERS.iter().filter_map(|it| Some((it, *part.error_counts.get(it.name)?)));
    let counts = counts.collect_vec();
    part.findings.extend(growth(&counts, times.test));
    part.findings.extend(flapping(part.error_counts.get(LINK_DOWNED), times.uptime));
    part.untested_checks.extend(blind_spots(&counts));
    Some(part)
}

/// Adds what a passive check has to say instead of the growth, which it is too short to see.
pub fn add_totals(part: &mut Part) {
    if part.error_counts.is_empty() {
        return;
    }
    // Every reboot of the switch takes the link down, so that counter is judged by its rate.
    let failures =
        COUNTERS.iter().filter(|it| it.meaning == Meaning::LinkFailure && it.name != LINK_DOWNED);
    let total = |counter: &Counter| {
        let count = part.error_counts.get(counter.name).filter(|count| count.total > count.new)?;
        Some(format!("{} {}", counter.name, count.total))
    };
    let list = failures.filter_map(total).join(", ");
    if !list.is_empty() {
        let message = format!("the link has failed since its counters were last reset: {list}");
        let advice = "That may be long ago. Reset the counters with perfquery -R, and report the port's cable if the errors come back.";
        part.findings.push(finding(false, Code::LinkErrors, message, advice));
    }
    part.untested_checks.push(untested_growth());
}

/// Returns one finding for all counters that have grown, with the severity of the worst.
fn growth(counts: &[(&Counter, ErrorCount)], time: Duration) -> Option<Finding> {
    let allowed = BIT_ERRORS_IN_A_BURST + BIT_ERRORS_PER_HOUR * time.as_secs_f64() / 3600.0;
    let grown = counts.iter().filter(|(_, count)| count.new > 0);
    let verdicts = grown.clone().map(|(counter, count)| match counter.meaning {
        Meaning::LinkFailure => (Severity::Error, BAD_LINK),
        Meaning::BitErrors if count.new as f64 > allowed => (Severity::Error, BAD_LINK),
        Meaning::BitErrors => (Severity::Warning, "If the errors keep coming, report the port's cable."),
        Meaning::RemoteErrors => (
            Severity::Warning,
            "The packets were damaged on another link of the fabric, which ibdiagnet can find.",
        ),
        Meaning::PacketLoss => (
            Severity::Info,
            "Packets were dropped or sent again, which is usually congestion and no fault of this node.",
        ),
    });
    let (severity, advice) = verdicts.max()?;
    let list =
        grown.map(|(counter, count)| format!("{} by {}", counter.name, count.new)).join(", ");
    let time = duration_text(time.as_secs_f64(), 1);
    let message = format!("the port's error counters grew in {time}: {list}");
    Some(Finding::new(severity, Code::LinkErrors, Subject::default(), message, advice))
}

fn flapping(downs: Option<&ErrorCount>, uptime: Option<Duration>) -> Option<Finding> {
    let (downs, seconds) = (downs?.total, uptime?.as_secs_f64());
    let days = (seconds / 86400.0).max(1.0);
    (downs as f64 > DOWNS_PER_DAY * days).then(|| {
        let uptime = duration_text(seconds, 0);
        let message =
            format!("the link has gone down {downs} times, and the node has been up for {uptime}");
        finding(false, Code::LinkErrors, message, BAD_LINK)
    })
}

fn blind_spots(counts: &[(&Counter, ErrorCount)]) -> Vec<UntestedCheck> {
    let of_the_link = counts.iter().filter(|(counter, _)| counter.meaning != Meaning::PacketLoss);
    if of_the_link.clone().next().is_none() {
        return vec![UntestedCheck::new("link errors", "the adapter does not give its counters")];
    }
    let saturated = of_the_link.filter(|(counter, count)| counter.limit == Some(count.total));
    let untested = saturated.map(|(counter, count)| {
        let reason =
            format!("it has stopped at its limit of {}; perfquery -R resets it", count.total);
        UntestedCheck::new(counter.name, reason)
    });
    untested.collect()
}

#[cfg(test)]
mod tests {
    use super::super::lines;
    use super::*;

    const DAY: Duration = Duration::from_secs(86400);
    const MINUTE: Times = Times { test: Duration::from_secs(60), uptime: Some(DAY) };

    fn reading(counter: &str, count: u64) -> PortReading {
        let counts = [("link_error_recovery".to_owned(), 0), (counter.to_owned(), count)].into();
        PortReading { is_active: true, counts, ..PortReading::default() }
    }

    fn judged(counter: &str, [before, after]: [u64; 2], times: Times) -> Part {
        let (before, after) = (reading(counter, before), reading(counter, after));
        judge("mlx5_0:1".to_owned(), Some(&before), Some(&after), times).unwrap()
    }

    #[test]
    fn only_growth_in_the_links_own_errors_fails_a_port() {
        use Severity::*;
        let day = Times { test: DAY, ..MINUTE };
        for (counter, counts, times, expected) in [
            ("link_downed", [1, 2], MINUTE, Some(Error)),
            ("link_downed", [2, 2], MINUTE, None),
            ("link_downed", [40, 40], MINUTE, Some(Warning)),
            ("link_downed", [40, 40], Times { uptime: Some(100 * DAY), ..MINUTE }, None),
            ("symbol_error", [9000, 9000], MINUTE, None),
            ("symbol_error", [9000, 0], MINUTE, None),
            ("symbol_error", [0, 3], MINUTE, Some(Warning)),
            ("symbol_error", [0, 500], MINUTE, Some(Error)),
            ("symbol_error", [0, 500], day, Some(Warning)),
            ("port_rcv_remote_physical_errors", [0, 9000], MINUTE, Some(Warning)),
            ("port_xmit_discards", [0, 9000], MINUTE, Some(Info)),
            ("out_of_sequence", [0, 9_000_000], MINUTE, Some(Info)),
        ] {
            let worst = judged(counter, counts, times).findings.iter().map(|it| it.severity).max();
            assert_eq!(worst, expected, "{counter} {counts:?}");
        }
    }

    #[test]
    fn a_passive_check_warns_of_old_failures_of_the_link_but_not_of_a_reboot() {
        let warnings = |counter| {
            let mut part = judged(counter, [2, 2], MINUTE);
            add_totals(&mut part);
            assert_eq!(part.untested_checks, [untested_growth()]);
            part.findings.iter().map(|it| it.severity).collect_vec()
        };
        assert_eq!(warnings("link_error_recovery"), [Severity::Warning]);
        assert_eq!(["link_downed", "symbol_error"].map(warnings), [[], []]);
    }

    #[test]
    fn a_counter_that_cannot_grow_is_not_tested() {
        assert_eq!(
            lines(&judged("symbol_error", [65535, 65535], MINUTE)),
            ["no symbol_error: it has stopped at its limit of 65535; perfquery -R resets it"]
        );
        let silent = judge(String::new(), None, None, MINUTE).unwrap();
        assert_eq!(lines(&silent), ["untested: the adapter did not answer in time"]);
    }

    #[test]
    fn a_port_that_goes_down_fails_and_one_that_was_down_has_no_part() {
        let (up, down) = (reading("symbol_error", 0), PortReading::default());
        assert_eq!(judge(String::new(), Some(&down), Some(&down), MINUTE), None);
        assert_eq!(
            lines(&judge(String::new(), Some(&up), Some(&down), MINUTE).unwrap()),
            ["error[link-errors] the port was up at the start, and is down now"]
        );
    }
}
