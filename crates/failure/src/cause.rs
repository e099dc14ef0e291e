//! Chooses the error that has caused all others.

use std::collections::{BTreeMap, HashMap};
use std::iter::once;

use itertools::Itertools;
use rankwise_model::job::{Cause, Failure, FailureKind, RankExit};
use rankwise_model::profile::Frame;
use rankwise_model::shortened;
use rankwise_model::stacks::{Stacks, ThreadStack};

use crate::backtrace::FindBinary;
use crate::errors::last_error;
use crate::launchers::{ReportedExit, first_reported_exit};
use crate::output::Output;
use crate::printed_error::{PrintedError, ProcessId};

pub(crate) const MAX_MESSAGE_CHARS: usize = 300;
/// A shell exits with this if its child was killed by SIGKILL.
const KILLED_CHILD: i32 = 128 + libc::SIGKILL;

/// All that a failed attempt has left.
#[derive(Default)]
pub struct Evidence {
    pub output: Output,
    /// The exits that the supervisors have recorded, in any order.
    pub exits: Vec<RankExit>,
    /// Each supervisor has started ranks of its own, so its exit is that of a launcher.
    pub has_nested_ranks: bool,
    pub has_one_rank: bool,
    pub log_has_ranks: bool,
    pub hosts: BTreeMap<u32, String>,
    /// The rank of each process that has been seen, for a log that all ranks share.
    pub ranks: HashMap<ProcessId, u32>,
    /// Where the ranks were when they were killed or told to stop.
    pub stacks: Stacks,
}

/// An error with the rank that it belongs to.
#[derive(Clone)]
struct Suspect {
    rank: Option<u32>,
    error: PrintedError,
}

/// Returns `None` if nothing is known beyond the exit status of the whole task.
pub fn find_failure(mut evidence: Evidence, find_binary: FindBinary) -> Option<Failure> {
    let Evidence { output, exits, hosts, has_one_rank, ranks, .. } = &mut evidence;
    exits.sort_by_key(|exit| exit.termination.at);
    // A batch script may have gone on after an earlier step had failed.
    let last_step = exits.last().and_then(|exit| exit.step);
    exits.retain(|exit| exit.step == last_step);
    let mut printed = Vec::new();
    let mut reported = None;
    for (&rank, lines) in &mut output.by_rank {
        let lines = lines.make_contiguous();
        reported = reported.or_else(|| first_reported_exit(lines));
        if let Some(last) = last_error(lines, rank.is_none() && !*has_one_rank) {
            let of_process = || ranks.get(last.error.process.as_ref()?).copied();
            let rank = last.error.rank.or(rank).or_else(of_process);
            printed.push((last.position, Suspect { rank, error: last.error }));
        }
    }
    printed.sort_by_key(|&(position, _)| position);
    let mut printed = printed.into_iter().map(|(_, suspect)| suspect).collect_vec();
    if let Some(ReportedExit { rank: Some(rank), host: Some(host), .. }) = &reported {
        hosts.entry(*rank).or_insert(host.clone());
    }
    if evidence.has_one_rank {
        for Suspect { rank, error } in &mut printed {
            rank.get_or_insert(0);
            if error.kind.is_follow_on() {
                error.kind = FailureKind::Exception;
            }
        }
    }
    let mut reported_rank = reported.as_ref().and_then(|exit| exit.rank);
    if last_step.is_some() {
        evidence.has_nested_ranks = reported.as_ref().is_some_and(|exit| exit.is_nested);
        // A script's log does not say who has printed an error, and srun names the tasks that it has
        // killed for that error in any order.
        if !evidence.has_nested_ranks {
            reported_rank = evidence.exits.first().map(|exit| exit.rank);
        }
    }
    let mut cause = choose(&evidence, &printed, reported)?;
    if !cause.error.kind.is_follow_on() {
        cause.rank = cause.rank.or(reported_rank);
    }
    Some(describe(cause, &evidence, &printed, find_binary))
}

/// Takes the first of these that there is: a fatal error, a fatal signal, an error that a program
/// might have survived, an exit status, and last an error that some other rank must have caused.
fn choose(
    evidence: &Evidence,
    printed: &[Suspect],
    reported: Option<ReportedExit>,
) -> Option<Suspect> {
    let (follow_on, real): (Vec<_>, Vec<_>) =
        printed.iter().partition(|it| it.error.kind.is_follow_on());
    let is_victim = |rank| follow_on.iter().any(|it| it.rank == rank);
    // Without cgroups, Slurm's SIGTERM can reach a rank before its supervisor.
    let is_spontaneous = |exit: &&RankExit| {
        !is_victim(Some(exit.rank)) && exit.termination.signal != Some(libc::SIGTERM)
    };
    let exits = if evidence.has_nested_ranks { &[][..] } else { &evidence.exits };
    let first_exit = exits.iter().find(is_spontaneous);
    let of_first_exit = |it: &&&Suspect| first_exit.is_some_and(|exit| it.rank == Some(exit.rank));
    let first_printed = |is_wanted: fn(&&&Suspect) -> bool| {
        let mut wanted = real.iter().filter(is_wanted);
        wanted.clone().find(of_first_exit).or(wanted.next()).map(|&suspect| suspect.clone())
    };
    let killed = |exit: &RankExit| {
        let error = PrintedError::of_signal(exit.termination.signal?);
        Some(Suspect { rank: Some(exit.rank), error })
    };
    let signal = first_exit.and_then(killed);
    let reported_signal = reported
        .filter(|exit| !is_victim(exit.rank))
        .and_then(|exit| Some(Suspect { rank: exit.rank, error: exit.error? }));
    // The abort of a victim makes the launcher kill all ranks, even the supervisor of one that has exited.
    let is_launchers_kill = |it: &Suspect| {
        it.error.kind == FailureKind::Signal && follow_on.iter().any(|victim| victim.error.is_abort)
    };
    let start_error = evidence.exits.iter().find_map(|exit| {
        let is_missing = exit.termination.status == Some(127);
        let kind = if is_missing { FailureKind::MissingProgram } else { FailureKind::ErrorLine };
        Some(Suspect {
            rank: Some(exit.rank),
            error: PrintedError::fatal(exit.start_error.as_ref()?, kind),
        })
    });
    let status = first_exit.map(|exit| {
        let message = Cause::ExitStatus(exit.termination.status.unwrap_or(1)).to_string();
        Suspect { rank: Some(exit.rank), error: PrintedError::new(&message, FailureKind::Exit) }
    });
    let stopped = exits.first().filter(|exit| !is_victim(Some(exit.rank))).and_then(killed);
    let candidates = [
        start_error,
        first_printed(|it| it.error.is_fatal && it.error.kind != FailureKind::MpiError),
        // An MPI call fails if its peer has crashed. After such an error, launchers send SIGKILL.
        signal.clone().filter(|it| it.error.kind != FailureKind::Signal),
        first_printed(|it| it.error.is_fatal),
        signal,
        reported_signal.clone().filter(|it| !is_launchers_kill(it)),
        first_printed(|_| true),
        reported_signal,
        status,
        stopped,
        follow_on.first().map(|&suspect| suspect.clone()),
    ];
    candidates.into_iter().flatten().next()
}

fn describe(
    cause: Suspect,
    evidence: &Evidence,
    printed: &[Suspect],
    find_binary: FindBinary,
) -> Failure {
    let Suspect { rank, mut error } = cause;
    let others = || printed.iter().filter(|other| other.rank != rank);
    let is_same =
        |other: &&Suspect| other.error.kind == error.kind && other.error.location == error.location;
    let same_on_ranks = others().filter(is_same).filter_map(|it| it.rank).sorted().collect();
    let follow_on = others().filter(|it| it.error.kind.is_follow_on() && !is_same(it));
    let follow_on_ranks = follow_on.filter_map(|it| it.rank).sorted().collect();

    if is_oom_kill(rank, &error, evidence) {
        error.kind = FailureKind::OomKill;
    }
    if error.kind == FailureKind::OomKill && error.location.is_none() {
        error.message = "out of memory, so the kernel killed the process".to_owned();
    }
    // Under mpirun, the launcher prints Open MPI's message, and the rank its backtrace.
    let of_same_rank = printed.iter().filter(|it| it.rank == rank && it.error.kind == error.kind);
    let mut printed_errors = once(&error).chain(of_same_rank.map(|it| &it.error));
    let mut location = printed_errors.find_map(|it| it.find_location(find_binary));
    if location.is_none()
        && let Some(stack) = rank.and_then(|rank| last_stack(&evidence.stacks, rank))
        && let Some(last_seen) = stack.place().map(Frame::location)
    {
        // Filling the memory takes long enough to be sampled. A crash does not.
        if error.kind == FailureKind::OomKill || stack.call.as_deref() == Some("MPI_Abort") {
            location = Some(last_seen);
        } else if error.is_fatal && error.message.starts_with("killed by") {
            error.message += &format!(", and last seen at {last_seen}");
        }
    }
    let exit_host =
        evidence.exits.iter().find(|exit| Some(exit.rank) == rank && !evidence.has_nested_ranks);
    let only_host = evidence.hosts.values().all_equal_value().ok();
    let host = exit_host
        .map(|exit| &exit.host)
        .or(rank.and_then(|it| evidence.hosts.get(&it)))
        .or(only_host);
    Failure {
        rank,
        host: host.cloned(),
        kind: error.kind,
        message: shortened(&error.message.replace(char::is_control, " "), MAX_MESSAGE_CHARS),
        location,
        same_on_ranks,
        follow_on_ranks,
        log_has_ranks: evidence.log_has_ranks,
    }
}

/// The victim may be the command, a shell's child, a data loader's worker, or a rank of torchrun.
fn is_oom_kill(rank: Option<u32>, error: &PrintedError, evidence: &Evidence) -> bool {
    let tells_of_kill = ["SIGKILL", "signal: Killed"].iter().any(|it| error.message.contains(it));
    evidence.exits.iter().any(|exit| {
        let is_own = evidence.has_nested_ranks || Some(exit.rank) == rank;
        exit.saw_oom_kill
            && is_own
            && (tells_of_kill || exit.termination.status == Some(KILLED_CHILD))
    })
}

fn last_stack(stacks: &Stacks, rank: u32) -> Option<&ThreadStack> {
    Some(&stacks.groups.iter().find(|group| group.ranks.contains(&rank))?.threads.lead)
}
