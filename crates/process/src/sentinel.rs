//! Tells a signal to the whole process group from a signal to this process alone.
//!
//! Nothing in a signal says how it was sent. So a helper in the same process group, the sentinel,
//! reports each signal that it gets. The sampler does this besides its own work, and a command that
//! is not sampled gets a helper that does nothing else.

use std::os::fd::AsFd;
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::time::{Duration, Instant};
use std::{io, thread};

use rankwise_linux::{Process, signals as masks};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::child::OnDrop;
use crate::helper::{HELPER_NAME, Helper, Parent, helper_command, set_process_name};
use crate::signals::{self, SignalQueue, SignalSender, TERMINATING};

/// The subcommand under which the binary must call [`serve`].
pub const SENTINEL_COMMAND: &str = "signal-sentinel";

/// The members of a process group get one signal within this time of each other.
const DELIVERY_SPREAD: Duration = Duration::from_millis(50);

/// A report that is this much older than a signal is of another signal. On a busy core, the threads
/// that note the two times can be far apart.
const REPORT_LIFETIME: Duration = Duration::from_millis(500);

/// The parent's side of a sentinel.
pub struct Sentinel {
    pid: u32,
    reports: Receiver<Report>,
    /// The reports that no signal to this process has been matched with yet.
    unmatched: Vec<Report>,
    has_exited: bool,
    has_had_terminating_signal: bool,
}

#[derive(Clone, Copy)]
struct Report {
    signal: i32,
    at: Instant,
}

impl Sentinel {
    /// Starts a helper that is also a sentinel. The helper must first call [`report_signals`].
    pub fn start_helper<Request: Serialize, Message: DeserializeOwned>(
        subcommand: &str,
        added_env: &[(String, String)],
    ) -> io::Result<(Self, Helper<Request, Message>)> {
        let (pipe, stdout) = io::pipe()?;
        let mut command = helper_command(subcommand);
        command
            .arg0(&*HELPER_NAME.to_string_lossy())
            .envs(added_env.iter().cloned())
            .stdout(stdout);
        block_forwarded_signals(&mut command);
        let helper = Helper::start(command, OnDrop::Kill)?;

        let (sender, reports) = mpsc::channel();
        thread::Builder::new().spawn(move || {
            SignalQueue::reading(pipe)
                .try_for_each(|signal| sender.send(Report { signal, at: Instant::now() }))
        })?;
        let sentinel = Self {
            pid: helper.process.id(),
            reports,
            unmatched: Vec::new(),
            has_exited: false,
            has_had_terminating_signal: false,
        };
        Ok((sentinel, helper))
    }

    /// Starts a helper that is only a sentinel. It exits when the returned helper is dropped, or
    /// when this process dies.
    pub(crate) fn start_alone() -> io::Result<(Self, Helper<(), ()>)> {
        Self::start_helper(SENTINEL_COMMAND, &[])
    }

    pub(crate) fn pid(&self) -> u32 {
        self.pid
    }

    pub(crate) fn take_over_from(&mut self, earlier: &mut Self) {
        self.has_had_terminating_signal |= earlier.has_had_terminating_signal();
    }

    /// Returns whether the sentinel has also got `signal`, which this process got at `since` or later.
    pub(crate) fn has_had(&mut self, signal: i32, since: Instant) -> bool {
        let start = Instant::now();
        self.receive(Duration::ZERO);
        loop {
            self.unmatched.retain(|report| report.at + REPORT_LIFETIME > since);
            if let Some(position) = self.unmatched.iter().position(|report| report.signal == signal)
            {
                self.unmatched.remove(position);
                return true;
            }
            // On a busy core, the sentinel may not have run since the signal came.
            let is_late = start.elapsed() > DELIVERY_SPREAD;
            if is_late && Process::with_id(self.pid).is_some_and(|own| own.has_pending(signal)) {
                return true;
            }
            if is_late || self.has_exited {
                return false;
            }
            self.receive(DELIVERY_SPREAD.saturating_sub(start.elapsed()));
        }
    }

    pub(crate) fn has_had_terminating_signal(&mut self) -> bool {
        self.receive(Duration::ZERO);
        self.has_had_terminating_signal
    }

    pub(crate) fn has_exited(&mut self) -> bool {
        self.receive(Duration::ZERO);
        self.has_exited || Process::with_id(self.pid).is_none_or(|process| process.has_ended)
    }

    /// Takes all reports that have come, after waiting at most `timeout` for the first.
    fn receive(&mut self, mut timeout: Duration) {
        loop {
            match self.reports.recv_timeout(std::mem::take(&mut timeout)) {
                Ok(report) => {
                    self.has_had_terminating_signal |= TERMINATING.contains(&report.signal);
                    self.unmatched.push(report);
                }
                Err(error) => {
                    self.has_exited = error == RecvTimeoutError::Disconnected;
                    return;
                }
            }
        }
    }
}

/// A blocked signal stays pending until the helper takes it, so none is lost while the helper starts.
/// It is also ignored, in case a driver unblocks it in one of its threads.
fn block_forwarded_signals(command: &mut Command) {
    let forwarded = signals::forwarded();
    let block = move || {
        masks::block(&forwarded);
        for &signal in &forwarded {
            masks::ignore(signal);
        }
        Ok(())
    };
    // SAFETY: blocking and ignoring signals is safe between fork and exec.
    unsafe { command.pre_exec(block) };
}

/// Makes this helper a sentinel. Call this before the process starts a thread or loads a driver.
pub fn report_signals() -> io::Result<()> {
    set_process_name(HELPER_NAME);
    let parent = SignalSender::new(io::stdout().as_fd().try_clone_to_owned()?)?;
    // What a driver prints must not be taken for signals.
    rustix::stdio::dup2_stdout(io::stderr())?;
    signals::catch_despite_drivers(&signals::forwarded(), move |signal| parent.send(signal))
}

/// Runs a helper that is only a sentinel, until its parent has gone.
pub fn serve() -> io::Result<()> {
    report_signals()?;
    Parent::<(), ()>::connect()?.requests.next();
    Ok(())
}
