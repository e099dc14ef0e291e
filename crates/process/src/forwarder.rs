//! Runs a command as if nothing stood between it and its launcher.
//!
//! Each signal must reach the command once. A signal to the process group, which terminals and mpirun
//! send, has reached it already, so only the signals that the [`Sentinel`] has not had are forwarded.

use std::io;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::Command;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use rankwise_linux::{Process, signals as masks};
use rankwise_model::run::Termination;
use rustix::process::{Pid, Resource, Rlimit, getpgid, getpgrp, setrlimit};

use crate::channel::Received;
use crate::child::{Child, OnDrop};
use crate::helper::Helper;
use crate::orphans::Orphans;
use crate::sentinel::Sentinel;
use crate::signals::{self, SIGCHLD, SIGCONT, SIGSTOP, SIGXFSZ, SignalQueue, TERMINATING};

pub struct SignalForwarder {
    queue: SignalQueue,
    /// The signal that is being handled came no earlier than this.
    earliest_arrival: Instant,
    command: Child,
    /// `None` unless this process is a subreaper.
    orphans: Option<Orphans>,
    sentinel: Option<Sentinel>,
    /// The sentinel's process, if no other helper is the sentinel.
    own_sentinel: Option<Helper<(), ()>>,
    /// The ids of the command and of every helper, which are not to be reaped as orphans.
    own_children: Vec<u32>,
    has_had_terminating_signal: bool,
}

impl SignalForwarder {
    /// Starts the command. Unless nothing else can signal this process group, the caller must then
    /// call [`Self::use_sentinel`] or [`Self::start_sentinel`].
    pub fn start(mut command: Command) -> io::Result<Self> {
        let mut caught = signals::unless_ignored(signals::forwarded());
        caught.push(SIGCHLD);
        let ignores_children = masks::is_ignored(SIGCHLD);
        let queue = SignalQueue::catch(&caught)?;
        masks::ignore_stops_of_children();
        let restore = move || {
            if ignores_children {
                masks::ignore(SIGCHLD);
            }
            Ok(())
        };
        // SAFETY: ignoring a signal is safe between fork and exec. With a hook, the command is also
        // started by execvp, which runs a script without a `#!` line.
        unsafe { command.pre_exec(restore) };
        let command = Child::spawn(&mut command, OnDrop::LeaveRunning)?;
        masks::unblock(&caught);
        // A file that has reached its size limit is then an error to report.
        masks::ignore(SIGXFSZ);
        // A core file of this process or of a helper would replace the command's.
        setrlimit(Resource::Core, Rlimit { current: Some(0), maximum: Some(0) })?;
        Ok(Self {
            queue,
            earliest_arrival: Instant::now(),
            own_children: vec![command.id()],
            command,
            orphans: None,
            sentinel: None,
            own_sentinel: None,
            has_had_terminating_signal: false,
        })
    }

    /// Starts the command, and makes this process the parent of all that the command orphans.
    pub fn start_as_subreaper(command: Command) -> io::Result<Self> {
        let orphans = Some(Orphans::adopt()?);
        Ok(Self { orphans, ..Self::start(command)? })
    }

    /// Takes a helper of the caller's as the sentinel. It is replaced if it exits.
    pub fn use_sentinel(&mut self, mut sentinel: Sentinel) {
        if let Some(earlier) = &mut self.sentinel {
            sentinel.take_over_from(earlier);
        }
        self.own_children.push(sentinel.pid());
        self.sentinel = Some(sentinel);
    }

    /// Starts a helper that is only a sentinel. If that fails, every signal is forwarded.
    pub fn start_sentinel(&mut self) {
        if let Ok((sentinel, helper)) = Sentinel::start_alone() {
            self.use_sentinel(sentinel);
            self.own_sentinel = Some(helper);
        }
    }

    /// Starts a new sentinel if the caller's helper has exited. This process's own is not replaced,
    /// since one that cannot start would be started without end.
    pub fn replace_exited_sentinel(&mut self) {
        if self.own_sentinel.is_none() && self.sentinel.as_mut().is_some_and(Sentinel::has_exited) {
            self.start_sentinel();
        }
    }

    pub fn command_pid(&self) -> u32 {
        self.command.id()
    }

    /// Calls `on_signal` for each signal until the command has exited. The command is left unreaped,
    /// so that the last sample still finds its CPU time.
    pub fn wait(&mut self, on_signal: impl Fn(&mut Self, i32)) -> io::Result<Termination> {
        loop {
            let signal = self.next_signal()?;
            if signal != SIGCHLD {
                log::debug!("caught {}", signals::name(signal));
                self.has_had_terminating_signal |= TERMINATING.contains(&signal);
                on_signal(self, signal);
            } else if let Some(status) = self.command.peek_status()? {
                let at = Timestamp::now();
                return Ok(Termination { at, status: status.code(), signal: status.signal() });
            } else {
                self.replace_exited_sentinel();
                // Over days, orphans that nobody reaps would use up the user's processes.
                self.orphans();
            }
        }
    }

    fn next_signal(&mut self) -> io::Result<i32> {
        // A signal that is waiting already may have come while the one before was handled.
        if let Received::Message(signal) = self.queue.receive(Duration::ZERO) {
            return Ok(signal);
        }
        let signal = self.queue.next().ok_or(io::ErrorKind::BrokenPipe)?;
        self.earliest_arrival = Instant::now();
        Ok(signal)
    }

    /// Reaps the command, which makes its CPU time count as this process's.
    pub fn reap(mut self) -> io::Result<()> {
        self.command.wait().map(drop)
    }

    /// Sends `signal` to the command, unless the command has got it with its process group.
    pub fn forward(&mut self, signal: i32) {
        if !self.has_reached_command(signal) {
            self.command.signal(signal);
        }
    }

    /// Keeps the command, but not its children, from running while `action` does.
    pub fn with_command_stopped(&mut self, action: impl FnOnce(&mut Self)) {
        self.command.signal(SIGSTOP);
        action(self);
        self.command.signal(SIGCONT);
    }

    /// Returns whether the command has got `signal` too. Ask this once for each signal.
    pub fn has_reached_command(&mut self, signal: i32) -> bool {
        self.sentinel
            .as_mut()
            .is_some_and(|sentinel| sentinel.has_had(signal, self.earliest_arrival))
            && getpgid(Pid::from_raw(self.command.id().cast_signed())) == Ok(getpgrp())
    }

    /// Returns the command's orphans that still run, with their descendants, and reaps the others.
    pub fn orphans(&mut self) -> Vec<Process> {
        self.orphans.as_mut().map(|all| all.running(&self.own_children)).unwrap_or_default()
    }

    /// Returns the names and the exit statuses of the orphans that have failed so far.
    pub fn failed_orphans(&self) -> impl Iterator<Item = (&str, i32)> {
        let failures = self.orphans.iter().flat_map(|orphans| &orphans.failures);
        failures.map(|(name, &status)| (name.as_str(), status))
    }

    /// Returns whether `signal` has come since the command exited, or comes within `timeout`.
    pub fn gets(&mut self, signal: i32, timeout: Duration) -> bool {
        let start = Instant::now();
        let time_left = || timeout.saturating_sub(start.elapsed());
        while let Received::Message(received) = self.queue.receive(time_left()) {
            self.has_had_terminating_signal |= TERMINATING.contains(&received);
            if received == signal {
                return true;
            }
        }
        false
    }

    /// Returns whether a terminating signal has come since the signals were last looked at.
    pub fn has_new_terminating_signal(&mut self) -> bool {
        let has_new = self.queue.pending().iter().any(|signal| TERMINATING.contains(signal));
        self.has_had_terminating_signal |= has_new;
        has_new
    }

    pub fn has_had_terminating_signal(&mut self) -> bool {
        self.has_new_terminating_signal() || self.has_had_terminating_signal
    }

    /// Returns whether a terminating signal has also gone to the processes that the command started.
    pub fn has_group_had_terminating_signal(&mut self) -> bool {
        self.sentinel.as_mut().is_some_and(Sentinel::has_had_terminating_signal)
    }
}
