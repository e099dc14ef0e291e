//! Gathers what a failed attempt has left, so that its first real error can be found.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};

use rankwise_failure::{Evidence, Output, ProcessId, find_failure};
use rankwise_jobs::shell;
use rankwise_model::job::Failure;
use rankwise_model::profile::Step;
use rankwise_model::run::Entry;
use rankwise_record::{AttemptFolder, Samples};
use rankwise_stacks::merge;

use crate::batch::launch::LaunchFacts;

/// Thousands of ranks print this much after the real error, as they lose their connections.
const MAX_LOG_BYTES: u64 = 64 << 20;

pub(super) fn find(
    folder: &AttemptFolder,
    preamble_bytes: u64,
    launch: &LaunchFacts,
) -> Option<Failure> {
    let mut evidence = Evidence { hosts: launch.hosts.clone(), ..Evidence::default() };
    let mut stacks = Vec::new();
    let _ = folder.entries().read(Samples::None, |entry| match entry {
        Entry::Exit(exit) => evidence.exits.push(exit),
        Entry::Stacks(saved) => stacks.push(saved),
        Entry::Profile(profile) => {
            // A script's own profile can have a rank's process from before it became that rank.
            if profile.step != Some(Step::Script) {
                let processes = profile.pids.iter().map(|&pid| ProcessId::new(&profile.host, pid));
                evidence.ranks.extend(processes.map(|process| (process, profile.rank)));
            }
            evidence.hosts.insert(profile.rank, profile.host);
        }
        Entry::Rank(rank) => {
            evidence.ranks.insert(ProcessId::new(&rank.host, rank.pid), rank.rank);
            evidence.hosts.insert(rank.rank, rank.host);
        }
        _ => {}
    });
    evidence.stacks = merge(stacks);
    let has_more_ranks = !launch.hosts.is_empty() && evidence.hosts.len() > launch.hosts.len();
    evidence.has_nested_ranks = has_more_ranks || !launch.supervises_ranks;
    evidence.has_one_rank = !evidence.has_nested_ranks && launch.hosts.len() == 1;
    evidence.log_has_ranks = !evidence.has_nested_ranks && folder.log_parts().has_ranks();
    match read_output(folder, preamble_bytes, evidence.has_nested_ranks) {
        Ok(output) => evidence.output = output,
        Err(error) => log::debug!("the log cannot be searched for an error: {error}"),
    }
    find_failure(evidence, &|name| {
        let in_workdir = name.contains('/').then(|| launch.workdir.join(name));
        let file =
            in_workdir.or_else(|| shell::find_program(name, &launch.workdir, &launch.env))?;
        // The addresses would give wrong lines in a program that has been built again since.
        (file.metadata().ok()?.modified().ok()? <= launch.launched).then_some(file)
    })
}

fn read_output(
    folder: &AttemptFolder,
    preamble_bytes: u64,
    ignores_ranks: bool,
) -> io::Result<Output> {
    let mut log = File::open(folder.log())?;
    let end = log.metadata()?.len();
    let start = end.saturating_sub(MAX_LOG_BYTES).max(preamble_bytes).min(end);
    let mut bytes = Vec::new();
    log.seek(SeekFrom::Start(start))?;
    log.take(end - start).read_to_end(&mut bytes)?;

    let mut output = Output::default();
    let mut parts = folder.log_parts();
    parts.read_until(start + bytes.len() as u64, |rank, part| {
        if part.end > start {
            let range = part.start.saturating_sub(start) as usize..(part.end - start) as usize;
            output.add(rank.filter(|_| !ignores_ranks), &bytes[range]);
        }
        Ok(())
    })?;
    Ok(output)
}
