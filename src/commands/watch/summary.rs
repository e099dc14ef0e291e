//! Judges the profile of a watched command.

use std::path::Path;
use std::thread;
use std::time::{Duration, Instant};

use rankwise_analysis::{Diagnosis, TaskData, load};
use rankwise_jobs::shell;
use rankwise_model::finding::{Code, Finding, RunArgument, Severity};
use rankwise_model::run::Entry;
use rankwise_model::stacks::Hang;
use rankwise_record::{exact_name, is_run};
use rankwise_stacks::hang_finding;
use rankwise_supervisor::Summary;

use crate::output;

/// Ranks that communicate end together, so the first waits only this long for the others' profiles.
const PEERS_TIMEOUT: Duration = Duration::from_secs(1);
/// The record of a larger launch takes too long to read while its nodes are allocated.
const MAX_PEERS: u32 = 256;

/// This process's place in its launch.
#[derive(Clone, Copy)]
pub struct Launch {
    pub rank: u32,
    /// Some launchers do not tell the number of ranks.
    pub size: Option<u32>,
}

impl Launch {
    pub fn is_alone(self) -> bool {
        self.size == Some(1)
    }
}

/// Judges what one supervisor has seen. `known` are the findings that have been printed already,
/// and the findings that are returned are the others.
pub fn diagnose(summary: &Summary, known: &[Finding]) -> (Diagnosis, Vec<Finding>) {
    let gpus = summary.gpus.iter().map(|gpu| Entry::Gpu(gpu.clone().into()));
    let profiles = summary.profiles.iter().map(|profile| Entry::Profile(profile.clone().into()));
    let findings = known.iter().chain(&summary.withheld).cloned().map(Entry::Finding);
    let data = TaskData::of_entries(gpus.chain(profiles).chain(findings));
    let diagnosis = Diagnosis::of(&data);
    let mut findings = diagnosis.merge_findings(&data.findings);
    findings.retain(|finding| !known.contains(finding));
    (diagnosis, findings)
}

/// Prints the warnings about a rank that is still running.
pub fn print_interim(summary: &Summary) {
    let (_, findings) = diagnose(summary, &[]);
    for finding in findings {
        // The start-up is a smaller share of the whole run.
        if finding.severity > Severity::Info && finding.code != Code::SlowStartup {
            output::note(finding);
        }
    }
}

/// Whoever reads a rank's output may be in another directory than the rank.
pub fn print_hang(hang: &Hang, recorded_in: &Path) {
    let run = recorded_in.ancestors().find(|directory| is_run(directory)).unwrap_or(recorded_in);
    let run = std::path::absolute(exact_name(run)).unwrap_or_else(|_| run.to_owned());
    let argument = RunArgument::new(shell::quote(&run.to_string_lossy()).into_owned());
    output::note(hang_finding(hang).naming(&argument));
}

/// Lets the first rank judge all ranks together. Of the findings, it keeps those that compare ranks.
pub fn diagnose_launch(launch: Launch, own: &Diagnosis, run_dir: &Path) -> Option<Diagnosis> {
    let size = launch.size.filter(|size| (2..=MAX_PEERS).contains(size))?;
    if launch.rank != 0 || own.steady_state.is_none() {
        return None;
    }
    let start = Instant::now();
    loop {
        let data = load::task_data(run_dir);
        let have_all_ended =
            data.termination.is_some() && data.profile.ranks.len() >= size as usize;
        if have_all_ended || start.elapsed() > PEERS_TIMEOUT {
            let mut all = Diagnosis::of(&data);
            all.findings
                .retain(|it| matches!(it.code, Code::LoadImbalance | Code::CommunicationBound));
            return Some(all);
        }
        thread::sleep(Duration::from_millis(20) + start.elapsed());
    }
}
