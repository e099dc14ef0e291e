//! Finds the processes of an attempt on this node.

use std::path::Path;

use itertools::Itertools;
use rankwise_linux::{Process, signals};
use rankwise_process::signals::SIGKILL;
use rankwise_record::{ATTEMPT_VARIABLE, AttemptFolder};

pub(crate) fn has_processes(attempt: &AttemptFolder) -> bool {
    !find_processes(attempt.path()).is_empty()
}

/// Kills the attempt's processes, whose supervisors may have died before they could do so.
pub(crate) fn kill_processes(attempt: &AttemptFolder) {
    for process in find_processes(attempt.path()) {
        log::debug!("killing the leftover process {} ({})", process.pid, process.name);
        signals::send(process.pid.cast_signed(), SIGKILL);
    }
}

/// Returns the processes whose environment names the attempt, and their descendants. This includes
/// processes with their own process group or a cleared environment.
fn find_processes(attempt: &Path) -> Vec<Process> {
    // `run` and `resume` may reach the record through different symbolic links.
    let real_path = attempt.canonicalize().ok();
    let is_attempt = |path: &Path| {
        path == attempt
            || path.file_name() == attempt.file_name()
                && real_path.is_some()
                && path.canonicalize().ok() == real_path
    };
    let mut found = Process::all_of_this_user();
    found.retain(|process| {
        process
            .env()
            .is_some_and(|env| env.get(ATTEMPT_VARIABLE).map(Path::new).is_some_and(is_attempt))
    });
    let roots = found.iter().filter(|process| found.iter().all(|it| it.pid != process.parent));
    let descendants =
        roots.flat_map(Process::descendants).filter(|process| !process.has_ended).collect_vec();
    found.into_iter().chain(descendants).unique_by(|process| process.pid).collect()
}
