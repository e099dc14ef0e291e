//! The processes of an attempt, from their start until none is left.

use std::io::{self, IsTerminal};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::Path;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::mpsc::{self, Receiver};
use std::thread;
use std::time::{Duration, Instant};

use itertools::Itertools;
use rankwise_linux::{Process, signals};
use rankwise_record::ATTEMPT_VARIABLE;
use rustix::io::retry_on_intr;
use rustix::process::{Pid, WaitId, WaitIdOptions, waitid};
use signal_hook::consts::{SIGKILL, SIGTERM};

use crate::batch::output::{Delivery, Echo, LogWriter, Pumps, Stream, Writer};

/// Ends its process group when its input closes, so that no task outlives a `kill -9` of the run.
const GUARD: &str = "trap '' TERM; read -r _; kill -TERM 0; sleep 10; kill -KILL 0";

pub(crate) struct Ranks {
    /// It leads their process group.
    guard: Child,
    /// None is reaped before the end, so their ids stay theirs.
    children: Vec<Child>,
    pumps: Option<Pumps>,
    exits: Receiver<(ExitStatus, Instant)>,
    running: usize,
    pub started: Instant,
    last_exit: Instant,
    /// The first that was not a success.
    pub failure: Option<ExitStatus>,
}

impl Ranks {
    /// With an `echo`, the commands have this process's streams as well as the log.
    pub(crate) fn start(
        commands: Vec<(Writer, Command)>,
        log: LogWriter,
        echo: Echo,
    ) -> io::Result<Self> {
        let mut guard = Command::new("/bin/sh");
        guard.args(["-c", GUARD]).stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
        let guard = guard.process_group(0).spawn()?;
        let (exited, exits) = mpsc::channel();
        let pumps = Pumps::new(log, echo)?;
        let started = Instant::now();
        let mut ranks = Self {
            guard,
            children: Vec::new(),
            pumps: None,
            exits,
            running: 0,
            started,
            last_exit: started,
            failure: None,
        };

        for (writer, mut command) in commands {
            // A process group of its own cannot read the terminal.
            let has_input =
                echo != Echo::Never && ranks.children.is_empty() && !io::stdin().is_terminal();
            command.stdin(if has_input { Stdio::inherit() } else { Stdio::null() });
            command.stdout(pumps.add(writer, Stream::Stdout)?);
            command.stderr(pumps.add(writer, Stream::Stderr)?);
            command.process_group(ranks.guard.id().cast_signed());
            let child = command.spawn().map_err(|error| {
                io::Error::new(
                    error.kind(),
                    format!("cannot run '{}': {error}", command.get_program().display()),
                )
            })?;
            let (pid, exited) = (Pid::from_child(&child), exited.clone());
            ranks.children.push(child);
            ranks.running += 1;
            thread::Builder::new()
                .spawn(move || exited.send((wait_without_reaping(pid), Instant::now())))?;
        }
        ranks.pumps = Some(pumps);
        Ok(ranks)
    }

    /// Whether all have exited, after waiting at most so long for the next.
    pub(crate) fn wait(&mut self, patience: Duration) -> bool {
        if self.running > 0
            && let Ok((status, at)) = self.exits.recv_timeout(patience)
        {
            (self.running, self.last_exit) = (self.running - 1, at);
            self.failure = self.failure.or(Some(status).filter(|status| !status.success()));
        }
        self.running == 0
    }

    pub(crate) fn signal_group(&self, signal: i32) {
        signals::send(-self.guard.id().cast_signed(), signal);
    }

    /// Only those that were started here, which pass it on.
    pub(crate) fn signal(&self, signal: i32) {
        self.children.iter().for_each(|child| signals::send(child.id().cast_signed(), signal));
    }

    pub(crate) fn seconds(&self) -> f64 {
        (self.last_exit - self.started).as_secs_f64()
    }

    /// Ends what is still there, and takes the last of the output.
    pub(crate) fn finish(mut self, gives_up: impl Fn() -> bool) -> Delivery {
        self.signal_group(SIGKILL);
        self.pumps.take().expect("the pumps are there from the start").finish(gives_up)
    }
}

impl Drop for Ranks {
    fn drop(&mut self) {
        self.signal_group(SIGKILL);
        let _ = self.guard.wait();
        self.children.iter_mut().for_each(|child| drop(child.try_wait()));
    }
}

fn wait_without_reaping(pid: Pid) -> ExitStatus {
    let end =
        retry_on_intr(|| waitid(WaitId::Pid(pid), WaitIdOptions::EXITED | WaitIdOptions::NOWAIT));
    let raw = end
        .ok()
        .flatten()
        .and_then(|end| end.terminating_signal().or(end.exit_status().map(|code| code << 8)));
    ExitStatus::from_raw(raw.unwrap_or(SIGKILL))
}

/// This host's processes of an attempt, also those with their own process group or environment.
pub(crate) fn processes_of(attempt: &Path) -> impl Iterator<Item = Process> + use<> {
    // `run` and `resume` may know the record under different names.
    let real = attempt.canonicalize().ok();
    let is_attempt = |path: &Path| {
        path == attempt
            || path.file_name() == attempt.file_name()
                && real.is_some()
                && path.canonicalize().ok() == real
    };
    let mut found = Process::all_of_this_user();
    found.retain(|process| {
        process
            .env()
            .is_some_and(|all| all.get(ATTEMPT_VARIABLE).map(Path::new).is_some_and(is_attempt))
    });
    let topmost =
        found.iter().filter(|process| found.iter().all(|other| other.pid != process.parent));
    let below =
        topmost.flat_map(Process::descendants).filter(|process| !process.has_ended).collect_vec();
    found.into_iter().chain(below).unique_by(|process| process.pid)
}

/// For an attempt whose supervisors may have been killed before they could do that.
pub(crate) fn kill_processes_of(attempt: &Path) {
    for process in processes_of(attempt) {
        signals::send(process.pid.cast_signed(), SIGKILL);
    }
}

/// Waits for a child. Once the caller `gives_up`, it and all that it has started get SIGTERM.
pub(crate) fn wait_unless(mut child: Child, gives_up: &dyn Fn() -> bool) -> io::Result<ExitStatus> {
    loop {
        if let Some(status) =
            rankwise_process::legacy::helper::wait(&mut child, Duration::from_millis(200))?
        {
            return Ok(status);
        }
        let mut doomed = Vec::from_iter(gives_up().then(|| Process::with_id(child.id())).flatten());
        while let Some(process) = doomed.pop() {
            doomed.extend(process.all_children());
            signals::send(process.pid.cast_signed(), SIGTERM);
        }
    }
}
