//! Runs the command as if nothing stood between it and its launcher.
//!
//! A signal must reach it once. One that was sent to the process group, as terminals and mpirun do,
//! has reached it already, and nothing in a signal says how it was sent. So an idle process in the
//! same group stands witness: if the signal has ended that too, it is not passed on.

use std::collections::BTreeMap;
use std::io;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use jiff::Timestamp;
use rankwise_linux::{Process, signals};
use rankwise_model::run::Termination;
use rustix::process::{
    Pid, Resource, Rlimit, WaitId, WaitIdOptions, WaitOptions, WaitStatus, getpgid, getpgrp,
    getpid, set_child_subreaper, setrlimit, waitid, waitpid,
};
use signal_hook::consts::*;
use signal_hook::iterator::{Handle, Signals};

use super::helper;

/// These end a watch that has no command.
const ENDING: [i32; 4] = [SIGHUP, SIGINT, SIGQUIT, SIGTERM];

/// What schedulers and users send to end a job or to warn it.
pub fn passed_on() -> impl Iterator<Item = i32> + Clone {
    ENDING
        .into_iter()
        .chain([SIGUSR1, SIGUSR2, SIGALRM, SIGXCPU, SIGABRT, SIGURG])
        .chain(signals::real_time())
}

pub struct SignalForwarder {
    signals: Signals,
    command: Option<Child>,
    witness: Witness,
    /// The children that are this process's own helpers; `None` unless it is a subreaper.
    helpers: Option<Vec<u32>>,
    /// The exit status of each orphan that has failed, by its name.
    failed_orphans: BTreeMap<String, i32>,
    /// Whether one of the signals in [`ENDING`] has come.
    is_told_to_end: bool,
}

impl SignalForwarder {
    /// Makes this process the parent of all that the command orphans, so that none of it escapes.
    pub fn start_as_subreaper(command: Command) -> io::Result<Self> {
        set_child_subreaper(Some(getpid()))?;
        Ok(Self { helpers: Some(Vec::new()), ..Self::start(Some(command))? })
    }

    pub fn start(command: Option<Command>) -> io::Result<Self> {
        // A handler would undo `nohup` for the command.
        let heeded: Vec<_> =
            passed_on().filter(|&signal| !signals::is_ignored(signal)).chain([SIGCHLD]).collect();
        let ignored_children = signals::is_ignored(SIGCHLD);
        let signals = Signals::new(&heeded)?;
        let spawn = |mut command: Command| {
            // SAFETY: ignoring a signal is safe between fork and exec. With a hook, the command is
            // also started by execvp, which runs a script without a `#!` line.
            unsafe {
                command.pre_exec(move || {
                    if ignored_children {
                        signals::ignore(SIGCHLD);
                    }
                    Ok(())
                })
            };
            command.spawn()
        };
        let command = command.map(spawn).transpose()?;
        signals::unblock(&heeded);
        // A file that has reached its limit is then an error to report.
        signals::ignore(SIGXFSZ);
        // A core file of this process or a child would replace the command's.
        setrlimit(Resource::Core, Rlimit { current: Some(0), maximum: Some(0) })?;
        Ok(Self {
            signals,
            witness: command.as_ref().map(|_| Witness::start()).unwrap_or_default(),
            command,
            helpers: None,
            failed_orphans: BTreeMap::new(),
            is_told_to_end: false,
        })
    }

    /// Names a child that is no orphan of the command.
    pub fn spare(&mut self, helper: u32) {
        if let Some(helpers) = &mut self.helpers {
            helpers.push(helper);
        }
    }

    /// Returns the command's orphans that still run, with their descendants, and reaps the others.
    pub fn orphans(&mut self) -> Vec<Process> {
        let Some((helpers, own)) = self.helpers.as_ref().zip(Process::own()) else {
            return Vec::new();
        };
        let started_here =
            [&self.command, &self.witness.process].map(|it| it.as_ref().map(Child::id));
        loop {
            let mut orphans = own.all_children();
            orphans
                .retain(|it| !helpers.contains(&it.pid) && !started_here.contains(&Some(it.pid)));
            let mut has_reaped = false;
            for orphan in &orphans {
                let Some(ending) = reap_if_ended(orphan.pid) else { continue };
                has_reaped = true;
                if let Some(status @ 1..) = ending.exit_status() {
                    self.failed_orphans.insert(orphan.name.clone(), status);
                }
            }
            // One that has ended since the listing may have left new orphans.
            if !has_reaped {
                let descendants: Vec<_> = orphans.iter().flat_map(Process::descendants).collect();
                return [orphans, descendants].concat();
            }
        }
    }

    /// Returns the names and the exit statuses of the orphans that have failed so far.
    pub fn failed_orphans(&self) -> impl Iterator<Item = (&str, i32)> {
        self.failed_orphans.iter().map(|(name, &status)| (name.as_str(), status))
    }

    pub fn command_pid(&self) -> Option<u32> {
        self.command.as_ref().map(Child::id)
    }

    /// Closing it ends [`Self::wait`].
    pub fn handle(&self) -> Handle {
        self.signals.handle()
    }

    /// Until the command has ended; without one, until a signal. The command is left unreaped, so
    /// that the last sample still finds its processor time.
    pub fn wait(&mut self, on_signal: impl Fn(&mut Self, i32)) -> io::Result<Termination> {
        let ending = |status, signal| Termination { at: Timestamp::now(), status, signal };
        while let Some(signal) = self.signals.forever().next() {
            self.is_told_to_end |= ENDING.contains(&signal);
            match self.command.as_ref().map(Pid::from_child) {
                None if ENDING.contains(&signal) => break,
                None => {}
                Some(command) if signal == SIGCHLD => {
                    let options =
                        WaitIdOptions::EXITED | WaitIdOptions::NOHANG | WaitIdOptions::NOWAIT;
                    if let Some(end) = waitid(WaitId::Pid(command), options)? {
                        return Ok(ending(end.exit_status(), end.terminating_signal()));
                    }
                    self.witness.replace_if_ended(Duration::ZERO);
                    // Over days, orphans that nobody reaps would use up the user's processes.
                    self.orphans();
                }
                Some(_) => on_signal(self, signal),
            }
        }
        Ok(ending(None, None))
    }

    /// Makes the command's processor time count as this process's.
    pub fn reap(self) -> io::Result<()> {
        self.command.map(|mut command| command.wait()).transpose().map(drop)
    }

    /// Whether `signal` has come unheeded, or comes within `patience`.
    pub fn gets(&mut self, signal: i32, patience: Duration) -> bool {
        let start = Instant::now();
        while !self.take_pending().contains(&signal) {
            if start.elapsed() > patience {
                return false;
            }
            std::thread::sleep(Duration::from_millis(10));
        }
        true
    }

    fn take_pending(&mut self) -> Vec<i32> {
        let pending: Vec<_> = self.signals.pending().collect();
        self.is_told_to_end |= pending.iter().any(|signal| ENDING.contains(signal));
        pending
    }

    /// Whether a signal to end has come since the last look at the signals.
    pub fn is_told_to_end_now(&mut self) -> bool {
        self.take_pending().iter().any(|signal| ENDING.contains(signal))
    }

    /// Whether a signal to end has come at any time.
    pub fn was_told_to_end(&mut self) -> bool {
        self.take_pending();
        self.is_told_to_end
    }

    /// Whether such a signal has also gone to the processes that the command has started.
    pub fn was_group_told_to_end(&mut self) -> bool {
        self.witness.replace_if_ended(Duration::ZERO);
        self.witness.was_told_to_end
    }

    pub fn pass_on(&mut self, signal: i32) {
        if let Some(command) = self.command_pid().filter(|_| !self.has_reached_command(signal)) {
            signals::send(command.cast_signed(), signal);
        }
    }

    /// It can be asked once for each signal that comes.
    pub fn has_reached_command(&mut self, signal: i32) -> bool {
        self.witness.has_had(signal)
            && getpgid(self.command.as_ref().map(Pid::from_child)) == Ok(getpgrp())
    }
}

fn reap_if_ended(child: u32) -> Option<WaitStatus> {
    let pid = Pid::from_raw(child.cast_signed())?;
    waitpid(Some(pid), WaitOptions::NOHANG).ok()?.map(|(_, status)| status)
}

#[derive(Default)]
struct Witness {
    process: Option<Child>,
    /// The signal that ended the one before, and when that was noticed.
    last_end: Option<(i32, Instant)>,
    /// Whether one of the signals in [`ENDING`] has ever been sent to the whole group.
    was_told_to_end: bool,
}

impl Witness {
    /// How far apart the members of a group get one signal, at most.
    const SPREAD: Duration = Duration::from_millis(50);

    /// It ends with this process, and `pkill rankwise` does not take it for one of ours.
    fn start() -> Self {
        let mut cat = Command::new("/bin/cat");
        cat.env_clear().stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
        Self { process: cat.spawn().ok(), ..Self::default() }
    }

    fn replace_if_ended(&mut self, patience: Duration) {
        let end = self.process.as_mut().and_then(|process| helper::wait(process, patience).ok()?);
        if let Some(signal) = end.and_then(|end| end.signal()) {
            let was_told_to_end = self.was_told_to_end || ENDING.contains(&signal);
            *self =
                Self { last_end: Some((signal, Instant::now())), was_told_to_end, ..Self::start() };
        }
    }

    fn has_had(&mut self, signal: i32) -> bool {
        let is_it = |end: &mut (i32, Instant)| end.0 == signal && end.1.elapsed() < Self::SPREAD;
        self.last_end.take_if(is_it).is_some() || {
            self.replace_if_ended(Self::SPREAD);
            self.last_end.take_if(is_it).is_some()
        }
    }
}
