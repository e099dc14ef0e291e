//! Keeps Slurm's SIGTERM from the workers where Slurm has no cgroups.
//!
//! With cgroups, Slurm signals only a step's tasks. Without them it signals every descendant of
//! slurmstepd, or the step's process group, and so kills workers that are to save on another signal.
//! There the supervisor leaves that tree, and the task stays behind as its proxy. The proxy forwards
//! Slurm's signals and reports the command's status. When the proxy dies, the command is killed.

use std::fs::File;
use std::{io, thread};

use rankwise_linux::{Process, orphan, signals as raw};
use rankwise_model::run::Termination;
use rankwise_process::channel::{Receiver, Sender};
use rankwise_process::signals::{self, SIGABRT, SIGCONT, SIGKILL, SIGSTOP, SIGTSTP, SignalQueue};
use rankwise_process::{HELPER_NAME, set_process_name};

pub(crate) enum Role {
    /// This process was the proxy, and the supervisor has reported this.
    Proxy(Termination),
    Supervisor(Proxy),
}

/// The detached supervisor's connection to its proxy.
pub(crate) struct Proxy(Sender<Termination>);

/// Returns in both processes: at once in the supervisor, and in the proxy when the rank has ended.
///
/// # Safety
///
/// The process must have only one thread.
pub(crate) unsafe fn detach() -> io::Result<Role> {
    let (signal_sender, signal_queue) = SignalQueue::new()?;
    let (result_reader, result_writer) = io::pipe()?;
    // SAFETY: the caller guarantees that there is only one thread.
    if unsafe { orphan::fork()? } == orphan::Side::Orphan {
        drop((signal_sender, result_reader));
        thread::Builder::new().spawn(move || act_on_signals(signal_queue))?;
        return Ok(Role::Supervisor(Proxy(Sender::new(result_writer))));
    }
    drop((signal_queue, result_writer));
    set_process_name(HELPER_NAME);
    let forwarded = signals::forwarded().into_iter().chain([SIGTSTP, SIGCONT]);
    signal_sender.catch(&signals::unless_ignored(forwarded))?;
    let reported = Receiver::new(result_reader).next();
    Ok(Role::Proxy(reported.unwrap_or_else(|| Termination::exited(1))))
}

impl Proxy {
    /// Has the proxy exit as the command did, and ends the supervisor. A sampling thread may be stuck
    /// in a driver, so the supervisor first closes the launcher's streams, and runs no exit handler.
    pub(crate) fn exit(self, termination: Termination) -> ! {
        log::logger().flush();
        if let Ok(null) = File::open("/dev/null") {
            let _ = rustix::stdio::dup2_stdout(&null);
            let _ = rustix::stdio::dup2_stderr(&null);
        }
        let _ = self.0.send(&termination);
        loop {
            raw::send(std::process::id().cast_signed(), SIGKILL);
        }
    }
}

/// Returns the supervisor's oldest child. Its other children are orphans that the command has left.
fn command(supervisor: &Process) -> Vec<Process> {
    Vec::from_iter(
        supervisor.all_children().into_iter().min_by_key(|child| (child.started, child.pid)),
    )
}

/// Acts on each signal that the proxy has had, and kills the rank when the proxy has died.
fn act_on_signals(from_proxy: SignalQueue) {
    let own_id = std::process::id().cast_signed();
    let signal_all = |select: fn(&Process) -> Vec<Process>, signal| {
        for process in Process::own().iter().flat_map(select) {
            raw::send(process.pid.cast_signed(), signal);
        }
    };
    for signal in from_proxy {
        match signal {
            // To suspend a job, Slurm sends this, and then a SIGSTOP that nothing can forward.
            SIGTSTP => signal_all(Process::descendants, SIGSTOP),
            SIGCONT => signal_all(Process::descendants, SIGCONT),
            // The supervisor would take this signal for the crash of a sampling thread.
            SIGABRT => signal_all(command, SIGABRT),
            signal => raw::send(own_id, signal),
        }
    }
    // The processes are stopped first, so that none starts another between the listing and the kill.
    signal_all(Process::descendants, SIGSTOP);
    signal_all(Process::descendants, SIGKILL);
    raw::send(own_id, SIGKILL);
}
