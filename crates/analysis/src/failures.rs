//! Groups the failed tasks of a job by their cause, and says what to do about each.

use indexmap::IndexMap;
use rankwise_model::finding::{Code, Entity, Finding, Severity, Subject};
use rankwise_model::job::{Failure, FailureKind};
use regex::regex;

pub(crate) struct FailedTask<'a> {
    pub index: u32,
    pub subject: Subject,
    pub failure: &'a Failure,
}

/// Returns a finding for each cause, with the most frequent first.
pub(crate) fn failure_findings<'a>(tasks: impl Iterator<Item = FailedTask<'a>>) -> Vec<Finding> {
    let mut by_cause = IndexMap::<_, Vec<_>>::new();
    for task in tasks {
        let Failure { kind, location, message, .. } = task.failure;
        // Sizes, shapes and steps differ between the tasks of a sweep, but an exit status is the cause.
        let numbers = regex!(r"\d[\d.]*( ?[KMGT]i?B| bytes)?");
        let words = if *kind == FailureKind::Exit {
            message.into()
        } else {
            numbers.replace_all(message, "")
        };
        let first_sentence = words.split(". ").next().map(str::to_owned);
        by_cause.entry((kind, location, first_sentence)).or_default().push(task);
    }
    by_cause.sort_by_cached_key(|_, tasks| std::cmp::Reverse(tasks.len()));
    by_cause.values().map(|tasks| finding(tasks)).collect()
}

fn finding(tasks: &[FailedTask]) -> Finding {
    let FailedTask { index, subject, failure } = &tasks[0];
    let error = failure.message.trim_end_matches('.');
    let (subject, mut message) = if tasks.len() == 1 {
        let host = failure.host.clone().map(Entity::Host);
        let rank = failure.rank.map(|rank| Entity::Ranks(vec![rank]));
        let at = failure.location.as_ref().map(|it| format!(" at {it}")).unwrap_or_default();
        (
            Subject::from_iter(host.into_iter().chain(rank)).within(subject.clone()),
            format!("failed{at}: {error}"),
        )
    } else {
        let all = Entity::Tasks(tasks.iter().map(|task| task.index).collect());
        let first = failure.to_string();
        let first = first.trim_end_matches('.');
        (
            all.into(),
            format!("{} tasks failed in the same way. In task {index}, {first}", tasks.len()),
        )
    };
    if !failure.same_on_ranks.is_empty() {
        message +=
            &format!(". The same error is on {}", Entity::Ranks(failure.same_on_ranks.clone()));
    }
    if !failure.follow_on_ranks.is_empty() {
        let ranks = Entity::Ranks(failure.follow_on_ranks.clone());
        message += &format!(". The connection errors on {ranks} only follow from that");
    }
    let rank =
        failure.rank.filter(|_| failure.log_has_ranks && !failure.follow_on_ranks.is_empty());
    let log = log_advice(*index, rank);
    let advice = remedy(failure).map_or(log.clone(), |remedy| format!("{remedy} {log}"));
    Finding::new(Severity::Warning, Code::FailedTask, subject, message, advice)
        .at(failure.location.clone())
}

pub(crate) fn log_advice(task: u32, rank: Option<u32>) -> String {
    let rank = rank.map(|rank| format!(" --rank {rank}")).unwrap_or_default();
    format!("To see the output, run: rankwise logs --task {task}{rank}")
}

fn remedy(failure: &Failure) -> Option<&'static str> {
    use FailureKind::*;
    Some(match failure.kind {
        GpuOutOfMemory => {
            "Use a smaller batch or problem on each GPU, or more GPUs, and check that no two ranks share one."
        }
        HostOutOfMemory => {
            "Check the size of that allocation, or ask for more memory with --memory."
        }
        OomKill => {
            "Ask for more memory, as with rankwise resume --memory, or use fewer ranks or data-loader workers on each node."
        }
        GpuError => {
            "Kernels run asynchronously, so the faulty one may come before that line. To find it, set CUDA_LAUNCH_BLOCKING=1 or use --tool memcheck."
        }
        MemoryFault if failure.location.is_none() => {
            "To find the line, compile with -g -fsanitize=address, or run the program under gdb."
        }
        MemoryFault => {
            "Check the pointers and indices in that line, and the stack's size (ulimit -s)."
        }
        IllegalInstruction => {
            "The program was probably built for another CPU. Build it on a compute node, or without -march=native."
        }
        MissingProgram => {
            "Check the spelling and the working directory, and load its module in your script, or with modules in the job file."
        }
        MissingLibrary => {
            "Load the modules that the program was built with, or add the library to LD_LIBRARY_PATH."
        }
        MissingModule => {
            "Install the package, or activate the right Python environment in your script or with source in the job file."
        }
        DiskFull => "Free some space or raise the quota, and then run rankwise resume.",
        LostPeer => {
            "Another rank or its node has gone without leaving an error. Look for a node failure in sacct."
        }
        PeerTimeout => "Another rank never arrived. To see where it was, run rankwise stacks.",
        Exception | Signal | Assertion | MpiAbort | MpiError | FortranError | ErrorLine | Exit => {
            return None;
        }
    })
}
