//! Keeps Slurm's SIGTERM from the workers where Slurm has no cgroups.
//!
//! With cgroups, Slurm signals only a step's tasks. Without them it signals every descendant of
//! slurmstepd, or the step's process group, and so kills workers that are to save on another signal.
//! There the supervisor leaves that tree, and the task stays behind as its proxy. The proxy forwards
//! Slurm's signals and reports the command's status; when it dies, the command is killed.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::os::unix::net::UnixStream;
use std::thread;

use jiff::Timestamp;
use rankwise_linux::{Process, orphan, signals};
use rankwise_model::run::Termination;
use rankwise_process::legacy::{forwarder, helper};
use signal_hook::consts::{SIGCONT, SIGKILL, SIGSTOP, SIGTSTP};
use signal_hook::iterator::Signals;

pub(super) enum Role {
    /// The supervisor has ended in this way.
    Proxy(Termination),
    Supervisor(ProxyLink),
}

pub(super) struct ProxyLink(UnixStream);

/// Returns in both processes: at once in the supervisor, and in the proxy when that has ended.
///
/// # Safety
///
/// The process must have only one thread.
pub(super) unsafe fn detach() -> io::Result<Role> {
    let (proxys_end, supervisors_end) = UnixStream::pair()?;
    // SAFETY: the caller guarantees that there is only one thread.
    if unsafe { orphan::fork()? } == orphan::Side::Orphan {
        drop(proxys_end);
        let socket = supervisors_end.try_clone()?;
        thread::Builder::new().spawn(move || act_on_signals(socket))?;
        return Ok(Role::Supervisor(ProxyLink(supervisors_end)));
    }
    drop(supervisors_end);
    helper::step_aside();
    let forwarded =
        forwarder::passed_on().chain([SIGTSTP, SIGCONT]).filter(|&it| !signals::is_ignored(it));
    let mut received = Signals::new(forwarded)?;
    let mut socket = proxys_end.try_clone()?;
    thread::Builder::new().spawn(move || {
        received.forever().try_for_each(|signal| socket.write_all(&[signal as u8]))
    })?;
    let answer = BufReader::new(proxys_end).lines().next();
    let failed = Termination { at: Timestamp::now(), signal: None, status: Some(1) };
    let ending = answer.and_then(|line| serde_json::from_str(&line.ok()?).ok());
    Ok(Role::Proxy(ending.unwrap_or(failed)))
}

impl ProxyLink {
    /// A proxy that hears nothing reports a failure.
    pub(super) fn report(&self, ending: Termination) {
        let _ = helper::send(&self.0, &ending);
    }
}

/// Acts on each signal that the proxy has had.
fn act_on_signals(proxy: UnixStream) {
    let own_id = std::process::id().cast_signed();
    let signal_descendants = |signal| {
        for process in Process::own().iter().flat_map(Process::descendants) {
            signals::send(process.pid.cast_signed(), signal);
        }
    };
    for signal in BufReader::new(proxy).bytes().map_while(Result::ok) {
        match i32::from(signal) {
            // To suspend a job, Slurm sends this, and then a SIGSTOP that nothing can forward.
            SIGTSTP => signal_descendants(SIGSTOP),
            SIGCONT => signal_descendants(SIGCONT),
            signal => signals::send(own_id, signal),
        }
    }
    // Stopped first, so that none starts another process between the listing and the kill.
    signal_descendants(SIGSTOP);
    signal_descendants(SIGKILL);
    signals::send(own_id, SIGKILL);
}
