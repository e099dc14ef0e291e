//! What a launcher says of the first rank that has failed. It knows of ranks that no supervisor has
//! seen exit: those of torchrun, and those whose supervisor was killed with them.

use itertools::Itertools;
use rankwise_model::job::FailureKind;
use regex::regex;

use crate::output::Line;
use crate::printed_error::{PrintedError, signal_named};

pub(crate) struct ReportedExit {
    pub rank: Option<u32>,
    pub host: Option<String>,
    /// The error is missing if the rank has exited by itself.
    pub error: Option<PrintedError>,
    /// PyTorch has started the rank, so no supervisor has the same number.
    pub is_nested: bool,
}

pub(crate) fn first_reported_exit(lines: &[Line]) -> Option<ReportedExit> {
    (0..lines.len()).find_map(|position| {
        let line = lines[position].text.as_str();
        srun(line).or_else(|| mpirun(&lines[position..])).or_else(|| pals(line)).or_else(|| {
            let exit = spawn(line).or_else(|| torchrun(&lines[position..]))?;
            Some(ReportedExit { is_nested: true, ..exit })
        })
    })
}

fn exit(rank: &str, host: Option<&str>, ending: &str) -> Option<ReportedExit> {
    let error = if ending.starts_with("Out Of Memory") {
        Some(PrintedError { kind: FailureKind::OomKill, ..PrintedError::of_signal(libc::SIGKILL) })
    } else {
        signal_named(ending).map(PrintedError::of_signal)
    };
    Some(ReportedExit {
        rank: rank.parse().ok(),
        host: host.map(str::to_owned),
        error,
        is_nested: false,
    })
}

fn srun(line: &str) -> Option<ReportedExit> {
    let pattern = regex!(r"^srun: error: (\S+): tasks? (\d+)[\d,-]*: (.*)");
    let (_, [host, rank, ending]) = pattern.captures(line)?.extract();
    exit(rank, Some(host), ending)
}

fn mpirun(lines: &[Line]) -> Option<ReportedExit> {
    if !lines[0].text.contains("noticed that process rank") {
        return None;
    }
    // Open MPI 5 breaks the sentence into lines.
    let sentence = lines.iter().take(3).map(|line| line.text.trim()).join(" ");
    let pattern = regex!(r"process rank (\d+) .* on node (\S+) exited on signal \d+ \(([^)]*)");
    let (_, [rank, host, ending]) = pattern.captures(&sentence)?.extract();
    exit(rank, Some(host), ending)
}

fn pals(line: &str) -> Option<ReportedExit> {
    let pattern = regex!(r"^(\S+): rank (\d+) (died from signal|exited with code) (\d+)");
    let (_, [host, rank, ending, number]) = pattern.captures(line)?.extract();
    let signal = if ending.starts_with("died") { Some(number.parse().ok()?) } else { None };
    // PALS itself ends the other ranks with SIGTERM.
    if signal == Some(libc::SIGTERM) {
        return None;
    }
    let error = signal.map(PrintedError::of_signal);
    Some(ReportedExit {
        rank: rank.parse().ok(),
        host: Some(host.to_owned()),
        error,
        is_nested: false,
    })
}

fn spawn(line: &str) -> Option<ReportedExit> {
    let pattern = regex!(r"ProcessExitedException: process (\d+) terminated with (?:signal )?(.*)");
    let (_, [rank, ending]) = pattern.captures(line)?.extract();
    exit(rank, None, ending)
}

fn torchrun(lines: &[Line]) -> Option<ReportedExit> {
    if !lines[0].text.starts_with("Root Cause (first observed failure)") {
        return None;
    }
    let field = |name: &str| {
        let values = lines.iter().take(10).filter_map(|line| line.text.trim().strip_prefix(name));
        values.map(|value| value.trim_start_matches([' ', ':'])).next()
    };
    let signal = field("traceback").and_then(|text| Some(text.split_once('(')?.1));
    exit(field("rank")?.split(' ').next()?, field("host"), signal.unwrap_or_default())
}
