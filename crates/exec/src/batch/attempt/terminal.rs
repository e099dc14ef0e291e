//! Lets the ranks read from the user's terminal, as a debugger must.
//!
//! The ranks are in a process group of their own, so that Ctrl-C reaches only rankwise. Linux stops
//! a background process that reads from its *controlling* terminal, but not one that has given that up.

use std::io::{self, IsTerminal, PipeWriter, Write};
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};
use std::thread;

use rustix::event::{PollFd, PollFlags, poll};
use rustix::io::retry_on_intr;
use rustix::process::getpgrp;
use rustix::termios::{OptionalActions, Termios, tcgetattr, tcgetpgrp, tcsetattr};

/// Returns whether this process is the foreground job of a terminal, and prints to it. In a pipeline,
/// the keys may be meant for a pager.
pub(super) fn is_interactive() -> bool {
    tcgetpgrp(io::stdin()) == Ok(getpgrp()) && io::stdout().is_terminal()
}

/// Restores the terminal's modes when dropped, since a rank that is killed leaves them as it has set them.
pub(super) struct SavedModes(Termios);

impl SavedModes {
    pub(super) fn save() -> Option<Self> {
        is_interactive().then(|| tcgetattr(io::stdin()).ok().map(Self))?
    }
}

impl Drop for SavedModes {
    fn drop(&mut self) {
        if is_interactive() {
            let _ = tcsetattr(io::stdin(), OptionalActions::Now, &self.0);
        }
    }
}

/// Gives the command the terminal itself, so that what the user types ahead stays for the shell.
pub(super) fn share(command: &mut Command) {
    command.stdin(Stdio::inherit());
    // SAFETY: the hook makes one system call, which is safe between fork and exec.
    unsafe { command.pre_exec(rankwise_linux::give_up_controlling_terminal) };
}

/// Passes the user's lines to a launcher through a pipe, since launchers read a terminal only while
/// they are its foreground job.
pub(super) fn relay(command: &mut Command) -> io::Result<()> {
    let (reader, writer) = io::pipe()?;
    command.stdin(reader);
    thread::Builder::new().spawn(move || copy_lines(writer))?;
    Ok(())
}

/// Ends when the launcher has exited, or when the user has put rankwise into the background.
fn copy_lines(mut launcher: PipeWriter) -> io::Result<()> {
    let mut line = [0; 4096];
    loop {
        let stdin = io::stdin();
        let mut both =
            [PollFd::new(&stdin, PollFlags::IN), PollFd::new(&launcher, PollFlags::empty())];
        retry_on_intr(|| poll(&mut both, None))?;
        if !both[1].revents().is_empty() || !is_interactive() {
            return Ok(());
        }
        match retry_on_intr(|| rustix::io::read(&stdin, &mut line))? {
            0 => return Ok(()),
            length => launcher.write_all(&line[..length])?,
        }
    }
}
