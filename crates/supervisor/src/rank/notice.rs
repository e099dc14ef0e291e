//! Gives a rank's workers their signal, and notes in the record that they have had it.
//!
//! Launchers pass on some signals and die of others. So the word comes through the record, or as
//! a signal to this process.

use std::sync::OnceLock;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::{Duration, Instant};

use rankwise_jobs::CheckpointSignal;
use rankwise_linux::Process;
use rankwise_model::job::ControlRequest;
use rankwise_model::run::Termination;
use rankwise_process::legacy::forwarder::SignalForwarder;
use rankwise_record::AttemptFolder;
use signal_hook::consts::SIGTERM;

use super::workers::{deliver, number};
use crate::error::Result;

/// Slurm can send its SIGTERM twice within this time.
const ECHO: Duration = Duration::from_secs(1);
/// Slurm signals a step's processes one by one, so a quick worker can end before this one's turn.
const LAG: Duration = Duration::from_millis(500);

pub(super) fn follow(
    relay: &mut SignalForwarder,
    notice: CheckpointSignal,
    folder: &AttemptFolder,
) -> Result<Termination> {
    let (command, given) = (relay.command_pid().and_then(Process::with_id), OnceLock::new());
    let give = |have_it: bool| {
        command.iter().filter(|_| !have_it).for_each(|command| deliver(notice.signal, command));
        // It is tried again at the end.
        let _ = folder.mark_checkpoint_signal();
        Instant::now()
    };
    // A SIGTERM that is not rankwise's order to stop is a warning, as on preemption.
    let on_signal = |relay: &mut SignalForwarder, signal| {
        let is_own = signal == number(notice.signal);
        let is_warning = if signal == SIGTERM {
            !folder.control_requests().contains(&ControlRequest::Stop)
        } else {
            is_own
        };
        let mut give = || give(is_own && relay.has_reached_command(signal));
        if !is_warning {
            relay.pass_on(signal);
        } else if given.get_or_init(&mut give).elapsed() > ECHO {
            if signal == SIGTERM { relay.pass_on(signal) } else { _ = give() }
        }
    };
    let ahead = notice.ahead.map_or(Duration::from_secs(15), |time| time.duration());
    let pause = (ahead / 20).clamp(Duration::from_millis(100), Duration::from_secs(5));
    let (running, ended) = mpsc::channel::<()>();
    let give_once = || given.get_or_init(|| give(false));
    let ending = thread::scope(|scope| {
        scope.spawn(move || {
            while ended.recv_timeout(pause) == Err(RecvTimeoutError::Timeout) {
                if folder.control_requests().contains(&ControlRequest::Notice) {
                    give_once();
                    break;
                }
            }
        });
        let ending = relay.wait(on_signal);
        drop(running);
        ending
    })?;
    // Without the note, a worker that has only saved its work would pass for finished.
    if given.get().is_some() || ending.status == Some(0) && relay.gets(number(notice.signal), LAG) {
        folder.mark_checkpoint_signal()?;
    }
    Ok(ending)
}
