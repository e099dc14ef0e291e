//! The processes that an attempt starts itself: one for each rank, or one launcher for all.

use std::io::{self, IsTerminal};
use std::os::unix::process::CommandExt;
use std::process::{Command, ExitStatus, Stdio};
use std::sync::mpsc::{self, Receiver};
use std::thread;
use std::time::{Duration, Instant};

use rankwise_jobs::launcher::LauncherKind;
use rankwise_process::signals::SIGKILL;
use rankwise_process::{Child, OnDrop};

use super::terminal;
use crate::batch::output::{CapturedOutput, Echo, LogWriter, OutputCapture, Stream, Writer};

/// An attempt checks its deadline and its signals this often.
pub(super) const POLL_INTERVAL: Duration = Duration::from_millis(50);
/// This script ends its process group when its standard input closes, so that no task outlives a
/// `kill -9` of rankwise.
const GUARD: &str = "trap '' TERM; read -r _; kill -TERM 0; sleep 10; kill -KILL 0";

/// Dropping this kills the ranks' process group.
pub(super) struct Ranks {
    /// The leader of the process group, which runs [`GUARD`].
    guard: Child,
    /// No child is reaped before the drop, so their ids stay valid for signals.
    children: Vec<Child>,
    output: OutputCapture,
    exits: Receiver<(ExitStatus, Instant)>,
    running: usize,
    pub launched: Instant,
    last_exit: Instant,
    pub first_failure: Option<ExitStatus>,
    _terminal_modes: Option<terminal::SavedModes>,
}

impl Ranks {
    pub(super) fn start(
        commands: Vec<(Writer, Command)>,
        log: LogWriter,
        echo: Echo,
        launcher: LauncherKind,
    ) -> io::Result<Self> {
        let mut guard = Command::new("/bin/sh");
        guard.args(["-c", GUARD]).stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
        let guard = Child::spawn(&mut guard, OnDrop::KillGroup)?;
        let mut output = OutputCapture::new(log, echo)?;
        output.publish_regularly()?;
        let (exit_sender, exits) = mpsc::channel();
        let terminal_modes = (echo != Echo::Never).then(terminal::SavedModes::save).flatten();
        let launched = Instant::now();
        let mut children = Vec::new();
        for (writer, mut command) in commands {
            command.stdin(Stdio::null());
            if echo != Echo::Never {
                pass_on_input(&mut command, launcher, children.is_empty())?;
            }
            command.stdout(output.pipe(writer, Stream::Stdout)?);
            command.stderr(output.pipe(writer, Stream::Stderr)?);
            command.process_group(guard.id().cast_signed());
            let child = Child::spawn(&mut command, OnDrop::LeaveRunning).map_err(|error| {
                let program = command.get_program().display();
                io::Error::new(error.kind(), format!("cannot run '{program}': {error}"))
            })?;
            let wait_for_exit = child.exit_waiter();
            let exit_sender = exit_sender.clone();
            children.push(child);
            thread::Builder::new()
                .spawn(move || exit_sender.send((wait_for_exit(), Instant::now())))?;
        }
        Ok(Self {
            guard,
            running: children.len(),
            children,
            output,
            exits,
            launched,
            last_exit: launched,
            first_failure: None,
            _terminal_modes: terminal_modes,
        })
    }

    /// Waits up to `timeout` for the next child to exit, and returns whether all have exited.
    pub(super) fn wait(&mut self, timeout: Duration) -> bool {
        if self.running > 0
            && let Ok((status, at)) = self.exits.recv_timeout(timeout)
        {
            self.running -= 1;
            self.last_exit = at;
            if !status.success() {
                self.first_failure.get_or_insert(status);
            }
        }
        self.running == 0
    }

    pub(super) fn signal_group(&self, signal: i32) {
        self.guard.signal_group(signal);
    }

    /// Sends `signal` to the direct children only, which forward it.
    pub(super) fn signal(&self, signal: i32) {
        for child in &self.children {
            child.signal(signal);
        }
    }

    pub(super) fn seconds(&self) -> f64 {
        (self.last_exit - self.launched).as_secs_f64()
    }

    /// Kills what is left of the process group, and takes the rest of the output.
    pub(super) fn finish(self, is_cancelled: impl Fn() -> bool) -> CapturedOutput {
        self.signal_group(SIGKILL);
        self.output.finish(is_cancelled)
    }
}

/// A file or a pipe goes to the first rank. A terminal goes to all ranks that rankwise starts itself,
/// so that any of them can stop in a debugger.
fn pass_on_input(command: &mut Command, launcher: LauncherKind, is_first: bool) -> io::Result<()> {
    if !io::stdin().is_terminal() {
        if is_first {
            command.stdin(Stdio::inherit());
        }
    } else if terminal::is_interactive() {
        match launcher {
            LauncherKind::Direct => terminal::share(command),
            _ => terminal::relay(command)?,
        }
    }
    Ok(())
}
