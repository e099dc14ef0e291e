//! Reads the log of compute-sanitizer.

use std::io::{self, BufRead};

use super::RankResult;

/// After these messages the sanitizer still prints a summary, but has not checked the whole
/// program.
const INCOMPLETE_CHECKS: [&str; 4] = [
    "buffer overflow has been detected",
    "didn't terminate successfully",
    "before first instrumented API call",
    "Target application doesn't exist",
];
/// These are failures of the sanitizer itself, which it may count among the errors.
const SANITIZER_FAILURES: [&str; 2] = ["Device not supported", "Internal Sanitizer Error"];
/// The first line about a fault in the program contains one of these.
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
    let mut total = None;
    let mut first_fault: Option<String> = None;
    let mut expects_location = false;
    let mut why_incomplete = None;
    let mut has_sanitizer_failed = false;
    for line in text.split(b'\n') {
        // A report need not be UTF-8, since it quotes the names of files.
        let line = String::from_utf8_lossy(&line?).into_owned();
        let Some(line) = line.strip_prefix("=========").map(str::trim) else { continue };
        let has_any = |messages: &[&str]| messages.iter().any(|message| line.contains(message));
        if let Some(count) = error_count(line) {
            *total.get_or_insert(0) += count;
        } else if has_any(&INCOMPLETE_CHECKS) || has_any(&SANITIZER_FAILURES) {
            has_sanitizer_failed |= has_any(&SANITIZER_FAILURES);
            why_incomplete = Some(line.trim_start_matches("Error: ").to_owned());
        } else if let Some(fault) = &mut first_fault {
            if expects_location && (line.starts_with("at ") || line.starts_with("and ")) {
                *fault += &format!(" {line}");
            }
            expects_location = false;
        } else if FAULTS.iter().any(|fault| line.to_lowercase().contains(fault)) {
            first_fault = Some(line.to_owned());
            expects_location = true;
        }
    }
    Ok(match (total, first_fault, why_incomplete) {
        // A fault counts even if the program then crashed before the summary.
        (total, Some(first), _) if total != Some(0) => {
            RankResult::Errors { count: total.unwrap_or(1), first }
        }
        (Some(count @ 1..), ..) if !has_sanitizer_failed => {
            RankResult::Errors { count, first: "see its report".to_owned() }
        }
        (_, _, Some(why)) => RankResult::Inconclusive(why),
        (Some(_), ..) => RankResult::Clean,
        (None, ..) => RankResult::Inconclusive("its report has no summary".to_owned()),
    })
}

/// Returns the number of errors that a summary line adds. Hazards that racecheck only warns of count
/// too, since they give wrong results as well.
fn error_count(line: &str) -> Option<u64> {
    let rest = line.strip_prefix("ERROR SUMMARY: ").or(line.strip_prefix("RACECHECK SUMMARY: "));
    // Skipped errors did not fit into the sanitizer's buffer, and are in no summary.
    let rest = rest.or(line.contains("errors were skipped").then_some(line))?;
    let count = rest.split(' ').next()?.replace(',', "").parse().ok()?;
    // Errors that were not printed are already counted in the line before.
    Some(if rest.contains("not printed") { 0 } else { count })
}

#[cfg(test)]
mod tests {
    use itertools::Itertools;

    use super::*;

    fn result(log: &str) -> RankResult {
        read(log.split('|').map(|line| format!("========= {line}\n")).join("").as_bytes()).unwrap()
    }

    #[test]
    fn errors_are_counted_once_and_the_first_says_where() {
        let log = "Invalid __global__ write of size 4 bytes|    at add()+0xb0 in a.cu:21|    by thread (1,0,0)||\
                   Invalid __global__ read of size 8 bytes|ERROR SUMMARY: 449 errors|ERROR SUMMARY: 349 errors were not printed.";
        let first = "Invalid __global__ write of size 4 bytes at add()+0xb0 in a.cu:21";
        assert_eq!(result(log), RankResult::Errors { count: 449, first: first.into() });
        let race = "Warning: Race reported between Write access at a()|    and Read access at b() [4 hazards]|\
                    RACECHECK SUMMARY: 1 hazard displayed (0 errors, 1 warning)";
        assert!(
            matches!(result(race), RankResult::Errors { count: 1, first } if first.ends_with("[4 hazards]"))
        );
        assert!(matches!(
            result("Something new|ERROR SUMMARY: 1 error"),
            RankResult::Errors { count: 1, .. }
        ));
        for log in [
            "Something new|Error: process didn't terminate successfully|ERROR SUMMARY: 3 errors",
            "ERROR SUMMARY: 0 errors|3 errors were skipped (error buffer overflow).",
        ] {
            assert!(matches!(result(log), RankResult::Errors { count: 3, .. }), "{log}");
        }
    }

    #[test]
    fn only_a_summary_of_a_whole_run_is_clean() {
        assert_eq!(
            result("LEAK SUMMARY: 0 bytes leaked in 0 allocations|ERROR SUMMARY: 0 errors"),
            RankResult::Clean
        );
        assert_eq!(
            result("RACECHECK SUMMARY: 0 hazards displayed (0 errors, 0 warnings)"),
            RankResult::Clean
        );
        for log in [
            "COMPUTE-SANITIZER",
            "Error: process didn't terminate successfully|ERROR SUMMARY: 0 errors",
            "Error: Device not supported.|ERROR SUMMARY: 1 error",
            "Internal Sanitizer Error: didn't track the launch|ERROR SUMMARY: 0 errors",
        ] {
            assert!(matches!(result(log), RankResult::Inconclusive(_)), "{log}");
        }
    }
}
