//! Finds the processes below a command that its checkpoint signal is meant for.
//!
//! The scripts, tools and launchers that start a program would die of the signal, or kill the program.

use std::thread;
use std::time::Duration;

use rankwise_jobs::Signal;
use rankwise_jobs::launcher::srun;
use rankwise_linux::{Process, host_name, process_env, signals};
use rankwise_process::signals::*;

/// These programs handle signals only to exit tidily, or to forward them to another that would.
const WRAPPERS: [&str; 10] =
    ["sh", "bash", "dash", "zsh", "ksh", "busybox", "starter", "nsys", "ncu", "compute-sanitizer"];
/// The names of MPI's launchers start with these. They forward SIGUSR1 and SIGUSR2, to other nodes too.
const MPIRUNS: [&str; 5] = ["mpirun", "mpiexec", "orterun", "prterun", "hydra_"];
const TORCHRUNS: [&str; 2] = ["torchrun", "pt_elastic"];
const MAX_LISTINGS: usize = 5;
const LISTING_INTERVAL: Duration = Duration::from_millis(50);

#[derive(Debug, PartialEq)]
enum Recipient {
    Process(u32),
    /// The tasks of the srun with this id, which are not below it.
    Step(u32),
}

/// Sends `signal` to the workers. If no process handles it, the command gets it, as it would from a user.
pub(super) fn deliver(signal: Signal, command: &Process) {
    let mut all = steady_recipients(signal, command);
    if all.is_empty() {
        all.push(Recipient::Process(command.pid));
    }
    log::debug!("sending {signal:?} to {all:?}");
    for recipient in all {
        match recipient {
            Recipient::Process(pid) => signals::send(pid.cast_signed(), signal_number(signal)),
            Recipient::Step(pid) => {
                // An srun that has no step yet has nothing to save.
                let _ = srun::signal_step(&process_env(), &host_name(), pid, signal);
            }
        }
    }
}

/// Lists the recipients until two listings agree. Between its fork and its exec, a shell's child
/// has the shell's handler, and would pass for a worker.
fn steady_recipients(signal: Signal, command: &Process) -> Vec<Recipient> {
    let mut seen = recipients(signal, command);
    for _ in 1..MAX_LISTINGS {
        thread::sleep(LISTING_INTERVAL);
        let listed = recipients(signal, command);
        if listed == seen {
            break;
        }
        seen = listed;
    }
    seen
}

/// Returns the topmost processes that handle `signal`. A worker's own children, such as data loaders,
/// have only inherited its handler.
fn recipients(signal: Signal, process: &Process) -> Vec<Recipient> {
    if process.name == "srun" {
        return vec![Recipient::Step(process.pid)];
    }
    let handles = process.handles(signal_number(signal));
    let itself = Recipient::Process(process.pid);
    if handles && !is_intermediary(process, signal) {
        return vec![itself];
    }
    let children = process.all_children();
    let below: Vec<_> = children.iter().flat_map(|child| recipients(signal, child)).collect();
    if below.is_empty() && handles { vec![itself] } else { below }
}

fn is_intermediary(process: &Process, signal: Signal) -> bool {
    let is_one_of = |names: &[&str]| names.iter().any(|name| process.name.starts_with(name));
    process.program().is_none_or(|program| WRAPPERS.contains(&&*program))
        || is_one_of(&TORCHRUNS)
        || is_one_of(&MPIRUNS) && ![Signal::Usr1, Signal::Usr2].contains(&signal)
}

pub(super) fn signal_number(signal: Signal) -> i32 {
    match signal {
        Signal::Term => SIGTERM,
        Signal::Int => SIGINT,
        Signal::Hup => SIGHUP,
        Signal::Quit => SIGQUIT,
        Signal::Usr1 => SIGUSR1,
        Signal::Usr2 => SIGUSR2,
        Signal::Alrm => SIGALRM,
        Signal::Xcpu => SIGXCPU,
        Signal::Urg => SIGURG,
    }
}
