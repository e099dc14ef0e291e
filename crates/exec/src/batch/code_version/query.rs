//! Asks another program a question without letting it hold up a task.

use std::fs::File;
use std::io::{Read, Seek};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use rankwise_process::legacy::helper;
use rustix::fs::{MemfdFlags, memfd_create};

/// How long git, or ldd, may take for one attempt.
pub(super) const TIMEOUT: Duration = Duration::from_secs(10);
/// A process that waits for a file server outlives even SIGKILL, and is left behind after this.
const TIME_TO_DIE: Duration = Duration::from_millis(100);

/// The standard output of a command, if that succeeds before the deadline.
pub(super) fn output_of(command: &mut Command, deadline: Instant) -> Option<Vec<u8>> {
    // A file, unlike a pipe, needs no reader while the command runs.
    let mut output = File::from(memfd_create("rankwise", MemfdFlags::CLOEXEC).ok()?);
    command.stdin(Stdio::null()).stdout(output.try_clone().ok()?).stderr(Stdio::null());
    let time_left = deadline.checked_duration_since(Instant::now())?;
    let mut child = command.spawn().ok()?;
    let Ok(Some(status)) = helper::wait(&mut child, time_left) else {
        let _ = child.kill();
        let _ = helper::wait(&mut child, TIME_TO_DIE);
        return None;
    };
    let mut bytes = Vec::new();
    output.rewind().and_then(|()| output.read_to_end(&mut bytes)).ok()?;
    status.success().then_some(bytes)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_command_that_hangs_or_fails_gives_no_output() {
        let output = |script, timeout| {
            output_of(Command::new("sh").args(["-c", script]), Instant::now() + timeout)
        };
        assert_eq!(output("echo yes", Duration::from_secs(600)), Some(b"yes\n".to_vec()));
        assert_eq!(output("echo no; exit 1", Duration::from_secs(600)), None);
        assert_eq!(output("echo no; exec sleep 100000", Duration::from_millis(50)), None);
    }
}
