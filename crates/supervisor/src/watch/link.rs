//! The parent's side of the helper that samples.

use std::io::{self, BufRead, BufReader};
use std::ops::ControlFlow;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::{Child, Stdio};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::thread;
use std::time::Duration;

use rankwise_linux::signals;
use rankwise_model::env::Env;
use rankwise_model::run::Termination;
use rankwise_process::legacy::forwarder;
use rankwise_process::legacy::helper::{self, send};
use signal_hook::iterator::Handle;

use super::{SAMPLER_COMMAND, SamplerMessage, SamplerRequest};

/// How long the end of the command waits for the summary.
const GRACE: Duration = Duration::from_secs(2);
/// While so many wait for a slow reader, further rows are only recorded.
const MOST_WAITING: usize = 1000;

pub(super) struct Link {
    process: Child,
    socket: UnixStream,
    /// These close when all notices have come, and when all are handled.
    received: Receiver<()>,
    handled: Receiver<()>,
}

impl Link {
    /// One thread receives and another handles, so that slow output holds up no sample.
    pub(super) fn start(
        order: &SamplerRequest,
        added: &Env,
        wake: Option<Handle>,
        mut on_notice: impl FnMut(SamplerMessage) -> ControlFlow<()> + Send + 'static,
    ) -> io::Result<Self> {
        let (mut command, socket) = helper::prepare(SAMPLER_COMMAND)?;
        // A launcher waits for all that hold its pipes.
        command.stdout(Stdio::null()).stderr(Stdio::null()).envs(added.pairs());
        let not_for_it = forwarder::passed_on();
        // SAFETY: ignoring a signal is safe between fork and exec.
        unsafe {
            command.pre_exec(move || {
                not_for_it.clone().for_each(signals::ignore);
                Ok(())
            })
        };
        let process = command.spawn()?;
        send(&socket, order)?;

        let lines = BufReader::new(socket.try_clone()?).lines();
        let ((receiving, received), (handling, handled)) = (mpsc::channel(), mpsc::channel());
        let ((queue, queued), waiting) = (mpsc::channel(), Arc::new(AtomicUsize::new(0)));
        let count = Arc::clone(&waiting);
        thread::Builder::new().spawn(move || {
            let _open = receiving;
            for notice in lines.map_while(|line| serde_json::from_str(&line.ok()?).ok()) {
                let is_last = matches!(notice, SamplerMessage::Summary(_));
                if !matches!(notice, SamplerMessage::Rows(..))
                    || count.load(Ordering::Relaxed) < MOST_WAITING
                {
                    count.fetch_add(1, Ordering::Relaxed);
                    let _ = queue.send(notice);
                }
                if is_last {
                    break;
                }
            }
        })?;
        thread::Builder::new().spawn(move || {
            let _ = queued.iter().try_for_each(|notice| {
                waiting.fetch_sub(1, Ordering::Relaxed);
                on_notice(notice)
            });
            drop(handling);
            wake.inspect(Handle::close);
        })?;
        Ok(Self { process, socket, received, handled })
    }

    pub(super) fn pid(&self) -> u32 {
        self.process.id()
    }

    /// A helper that is stuck in the driver or on a disk is left behind. A slow reader of the
    /// summary is waited for, as any program would, until `gives_up`.
    pub(super) fn finish(mut self, ending: Termination, mut gives_up: impl FnMut() -> bool) {
        let _ = send(&self.socket, &ending);
        let _ = self.received.recv_timeout(GRACE);
        let _ = self.process.kill();
        let _ = self.socket.shutdown(std::net::Shutdown::Both);
        // Waiting for it makes its processor time count as this process's.
        let _ = helper::wait(&mut self.process, Duration::from_millis(100));
        let is_busy = || self.handled.recv_timeout(GRACE / 4) == Err(RecvTimeoutError::Timeout);
        while is_busy() && !gives_up() {}
    }
}
