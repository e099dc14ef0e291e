//! Sends a rank's workers the checkpoint signal, and notes in the record that they have had it.
//!
//! Launchers forward some signals and die of others. So the request comes through the record, or as
//! a signal to this process.

use std::sync::OnceLock;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::{Duration, Instant};

use rankwise_jobs::CheckpointSignal;
use rankwise_linux::Process;
use rankwise_model::job::ControlRequest;
use rankwise_model::run::Termination;
use rankwise_process::SignalForwarder;
use rankwise_process::signals::{SIGTERM, TERMINATING};
use rankwise_record::AttemptFolder;

use super::recipients::{deliver, signal_number};
use crate::error::Result;

/// Slurm can send its SIGTERM twice within this time.
const REPEAT_WINDOW: Duration = Duration::from_secs(1);
/// Slurm signals a step's processes one by one, so a quick worker can exit this long before the
/// supervisor gets the signal.
const DELIVERY_LAG: Duration = Duration::from_millis(500);

struct Signaller<'a> {
    checkpoint: CheckpointSignal,
    folder: &'a AttemptFolder,
    command: Option<Process>,
    first_sent: OnceLock<Instant>,
    before_stop: &'a (dyn Fn() + Sync),
}

/// Waits for the command, and meanwhile sends the checkpoint signal when it is requested.
/// `before_stop` is called before each signal that tells the workers to save their work or to exit.
pub(crate) fn wait(
    forwarder: &mut SignalForwarder,
    checkpoint: CheckpointSignal,
    folder: &AttemptFolder,
    before_stop: &(dyn Fn() + Sync),
) -> Result<Termination> {
    let command = Process::with_id(forwarder.command_pid());
    let signaller =
        &Signaller { checkpoint, folder, command, first_sent: OnceLock::new(), before_stop };
    let (running, exited) = mpsc::channel();
    let termination = thread::scope(|scope| {
        scope.spawn(move || signaller.poll_record(&exited));
        let termination =
            forwarder.wait(|forwarder, signal| signaller.on_signal(forwarder, signal));
        drop(running);
        termination
    })?;
    // Without the note, a worker that has only saved its work would pass for finished.
    if signaller.first_sent.get().is_some()
        || termination.status == Some(0)
            && forwarder.gets(signal_number(checkpoint.signal), DELIVERY_LAG)
    {
        folder.mark_checkpoint_signal()?;
    }
    Ok(termination)
}

impl Signaller<'_> {
    /// Polls the record for the request, until `exited` is closed.
    fn poll_record(&self, exited: &mpsc::Receiver<()>) {
        let lead_time =
            self.checkpoint.ahead.map_or(Duration::from_secs(15), |time| time.duration());
        let interval = (lead_time / 20).clamp(Duration::from_millis(100), Duration::from_secs(5));
        while exited.recv_timeout(interval) == Err(RecvTimeoutError::Timeout) {
            if self.folder.control_requests().contains(&ControlRequest::Notice) {
                (self.before_stop)();
                self.first_sent.get_or_init(|| self.send(false));
                return;
            }
        }
    }

    fn on_signal(&self, forwarder: &mut SignalForwarder, signal: i32) {
        let is_checkpoint_signal = signal == signal_number(self.checkpoint.signal);
        if is_checkpoint_signal || TERMINATING.contains(&signal) {
            (self.before_stop)();
        }
        // A SIGTERM that is not rankwise's own request to stop is a warning, as on preemption.
        let is_warning = if signal == SIGTERM {
            !self.folder.control_requests().contains(&ControlRequest::Stop)
        } else {
            is_checkpoint_signal
        };
        if !is_warning {
            return forwarder.forward(signal);
        }
        let mut send = || self.send(is_checkpoint_signal && forwarder.has_reached_command(signal));
        let is_new_warning = self.first_sent.get_or_init(&mut send).elapsed() > REPEAT_WINDOW;
        if is_new_warning && signal != SIGTERM {
            send();
        } else if is_new_warning {
            forwarder.forward(signal);
        }
    }

    /// Returns the time at which the workers have got the signal.
    fn send(&self, workers_have_it: bool) -> Instant {
        if !workers_have_it && let Some(command) = &self.command {
            deliver(self.checkpoint.signal, command);
        }
        // If the note cannot be written now, it is tried again when the command has exited.
        let _ = self.folder.mark_checkpoint_signal();
        Instant::now()
    }
}
