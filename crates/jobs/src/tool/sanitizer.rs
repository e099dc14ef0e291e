//! The log of compute-sanitizer.

use std::io::{self, BufRead};

use super::{RankResult, lines};

/// After these it still prints a summary, but has not checked the whole program.
const LAPSES: [&str; 4] = [
    "buffer overflow has been detected",
    "didn't terminate successfully",
    "before first instrumented API call",
    "Target application doesn't exist",
];
/// Lapses of its own, which it may count among the errors.
const OWN_FAILURES: [&str; 2] = ["Device not supported", "Internal Sanitizer Error"];
/// How the record of a fault in the program begins.
const FAULTS: [&str; 7] = [
    "invalid ",
    "race reported",
    "hazard detected",
    "program hit",
    "leaked ",
    "malloc/free",
    "use-after-free",
];

pub(super) fn read(text: impl BufRead) -> io::Result<RankResult> {
    let (mut total, mut lapse, mut first, mut is_in_first) = (None, None, None::<String>, false);
    let mut has_failed = false;
    for line in lines(text) {
        let line = line?;
        let Some(line) = line.strip_prefix("=========").map(str::trim) else { continue };
        let lower = line.to_lowercase();
        if let Some(count) = summary(line) {
            *total.get_or_insert(0) += count;
        } else if LAPSES.iter().chain(&OWN_FAILURES).any(|lapse| line.contains(lapse)) {
            has_failed |= OWN_FAILURES.iter().any(|failure| line.contains(failure));
            lapse = Some(line.trim_start_matches("Error: ").to_owned());
        } else if let Some(first) = first.as_mut().filter(|_| std::mem::take(&mut is_in_first)) {
            // Its second line says where.
            if line.starts_with("at ") || line.starts_with("and ") {
                *first += &format!(" {line}");
            }
        } else if first.is_none() && FAULTS.iter().any(|fault| lower.contains(fault)) {
            (first, is_in_first) = (Some(line.to_owned()), true);
        }
    }
    Ok(match (total, first, lapse) {
        // A fault is one also if the program then crashed before the summary.
        (total, Some(first), _) if total != Some(0) => {
            RankResult::Errors(total.unwrap_or(1), first)
        }
        (Some(total @ 1..), ..) if !has_failed => {
            RankResult::Errors(total, "see its report".to_owned())
        }
        (_, _, Some(lapse)) => RankResult::Inconclusive(lapse),
        (Some(_), ..) => RankResult::Clean,
        (None, ..) => RankResult::Inconclusive("its report has no summary".to_owned()),
    })
}

/// Hazards that racecheck only warns of count too: they give wrong results as well.
fn summary(line: &str) -> Option<u64> {
    let rest = line.strip_prefix("ERROR SUMMARY: ").or(line.strip_prefix("RACECHECK SUMMARY: "));
    // For these it had no room, and they are in no summary.
    let rest = rest.or(line.contains("errors were skipped").then_some(line))?;
    // Those were in the line before.
    let is_repeated = rest.contains("not printed");
    rest.split(' ')
        .next()?
        .replace(',', "")
        .parse()
        .ok()
        .map(|count| if is_repeated { 0 } else { count })
}

#[cfg(test)]
mod tests {
    use itertools::Itertools;

    use super::*;

    fn reading(log: &str) -> RankResult {
        read(log.split('|').map(|line| format!("========= {line}\n")).join("").as_bytes()).unwrap()
    }

    #[test]
    fn errors_are_counted_once_and_the_first_says_where() {
        let log = "Invalid __global__ write of size 4 bytes|    at add()+0xb0 in a.cu:21|    by thread (1,0,0)||\
                   Invalid __global__ read of size 8 bytes|ERROR SUMMARY: 449 errors|ERROR SUMMARY: 349 errors were not printed.";
        let first = "Invalid __global__ write of size 4 bytes at add()+0xb0 in a.cu:21";
        assert_eq!(reading(log), RankResult::Errors(449, first.into()));
        let race = "Warning: Race reported between Write access at a()|    and Read access at b() [4 hazards]|\
                    RACECHECK SUMMARY: 1 hazard displayed (0 errors, 1 warning)";
        assert!(
            matches!(reading(race), RankResult::Errors(1, first) if first.ends_with("[4 hazards]"))
        );
        assert!(matches!(
            reading("Something new|ERROR SUMMARY: 1 error"),
            RankResult::Errors(1, _)
        ));
        for log in [
            "Something new|Error: process didn't terminate successfully|ERROR SUMMARY: 3 errors",
            "ERROR SUMMARY: 0 errors|3 errors were skipped (error buffer overflow).",
        ] {
            assert!(matches!(reading(log), RankResult::Errors(3, _)), "{log}");
        }
    }

    #[test]
    fn only_a_summary_of_a_whole_run_is_clean() {
        assert_eq!(
            reading("LEAK SUMMARY: 0 bytes leaked in 0 allocations|ERROR SUMMARY: 0 errors"),
            RankResult::Clean
        );
        assert_eq!(
            reading("RACECHECK SUMMARY: 0 hazards displayed (0 errors, 0 warnings)"),
            RankResult::Clean
        );
        for log in [
            "COMPUTE-SANITIZER",
            "Error: process didn't terminate successfully|ERROR SUMMARY: 0 errors",
            "Error: Device not supported.|ERROR SUMMARY: 1 error",
            "Internal Sanitizer Error: didn't track the launch|ERROR SUMMARY: 0 errors",
        ] {
            assert!(matches!(reading(log), RankResult::Inconclusive(_)), "{log}");
        }
    }
}
