//! Work that can crash or hang in a driver is done in a child process, so that it costs only itself.
//!
//! The child is this same program. Its standard input is a socket that carries JSON lines both
//! ways; standard output will not do, since drivers print there.

use std::io::{self, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::process::{Child, Command, ExitStatus};
use std::thread;
use std::time::Duration;

use serde::Serialize;

use crate::HELPER_NAME;

/// The command that starts a helper, and the parent's end of its socket. The child's end closes
/// here when the command is dropped.
pub fn prepare(subcommand: &str) -> io::Result<(Command, UnixStream)> {
    let (parents, childs) = UnixStream::pair()?;
    let mut command = Command::new(std::env::current_exe()?);
    command.arg(subcommand).stdin(OwnedFd::from(childs));
    Ok((command, parents))
}

/// The child's end.
pub fn socket_to_parent() -> io::Result<UnixStream> {
    Ok(io::stdin().as_fd().try_clone_to_owned()?.into())
}

/// Keeps `where` from taking this process for the rank whose variables it has.
pub fn step_aside() {
    let _ = rustix::thread::set_name(HELPER_NAME);
}

/// `None` if it is still there after `patience`. One that is stuck inside a driver never goes.
pub fn wait(child: &mut Child, patience: Duration) -> io::Result<Option<ExitStatus>> {
    const STEP: Duration = Duration::from_millis(2);
    let mut waited = Duration::ZERO;
    while child.try_wait()?.is_none() && waited < patience {
        thread::sleep(STEP);
        waited += STEP;
    }
    child.try_wait()
}

pub fn send(mut socket: &UnixStream, message: &impl Serialize) -> io::Result<()> {
    socket.write_all((serde_json::to_string(message)? + "\n").as_bytes())
}
