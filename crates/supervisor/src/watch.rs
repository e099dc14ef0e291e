//! `rankwise watch`: a supervisor that only samples, profiles, forwards signals and waits.

use std::ffi::OsString;
use std::io;
use std::ops::ControlFlow;
use std::process::Command;

use jiff::Timestamp;
use rankwise_model::run::Termination;
use rankwise_process::SignalForwarder;
use rankwise_process::signals::{self, SIGTERM, SIGXFSZ, SignalQueue, TERMINATING};

use crate::protocol::{SamplerMessage, SamplerSettings};
use crate::steps::profiling::{ProfileSettings, wait_and_save_stacks};
use crate::steps::sampling::{Isolation, Sampling};

/// A command that is running, and is not yet sampled.
pub struct Watch(SignalForwarder);

impl Watch {
    pub fn start(program: &OsString, arguments: &[OsString]) -> io::Result<Self> {
        let mut command = Command::new(program);
        command.args(arguments);
        SignalForwarder::start(command).map(Self)
    }

    /// Samples until the command has exited. `on_message` runs in another thread, and breaks when it
    /// wants no more messages. The command runs on whatever becomes of the sampling.
    pub fn follow(
        self,
        settings: SamplerSettings,
        profile: Option<ProfileSettings>,
        on_message: impl FnMut(SamplerMessage) -> ControlFlow<()> + Send + 'static,
    ) -> io::Result<Termination> {
        let Self(mut forwarder) = self;
        let sampling =
            Sampling::of_command(&mut forwarder, Isolation::Process, settings, profile, on_message);
        if sampling.is_err() {
            forwarder.start_sentinel();
        }
        let profiling = sampling.as_ref().ok().and_then(|sampling| sampling.profiling.as_deref());
        let termination = wait_and_save_stacks(&mut forwarder, profiling)?;
        if let Ok(sampling) = sampling {
            sampling.finish(termination, || forwarder.has_new_terminating_signal());
        }
        forwarder.reap()?;
        Ok(termination)
    }

    /// Samples the job's GPUs until a signal comes, the sampler ends, or `on_message` breaks.
    pub fn without_command(
        settings: SamplerSettings,
        on_message: impl FnMut(SamplerMessage) -> ControlFlow<()> + Send + 'static,
    ) -> io::Result<()> {
        let (sender, mut queue) = SignalQueue::new()?;
        let caught = signals::unless_ignored(signals::forwarded());
        sender.catch(&caught)?;
        rankwise_linux::signals::unblock(&caught);
        // A file of rows that has reached its size limit is then an error to report.
        signals::survive(SIGXFSZ)?;
        let sampling = Sampling::of_gpus(settings, on_message, move || sender.send(SIGTERM))?;
        queue.find(|signal| TERMINATING.contains(signal));
        let termination = Termination { at: Timestamp::now(), status: None, signal: None };
        // The end of the sampling queues one signal itself, and by then nothing is left to wait for.
        sampling.finish(termination, || queue.pending().iter().any(|it| TERMINATING.contains(it)));
        Ok(())
    }
}
