//! The launcher's process management interface, through which an MPI finds its peers.

use std::os::fd::BorrowedFd;

use rankwise_model::env::Env;
use rustix::net::{SendFlags, send};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Pmi {
    Pmix,
    /// PMI-1, PMI-2 or Cray's.
    Classic,
}

impl Pmi {
    /// Returns the interface that the launcher offers to a process with this environment.
    pub fn offered(env: &Env) -> Option<Self> {
        [Self::Pmix, Self::Classic].into_iter().find(|pmi| pmi.is_offered(env))
    }

    pub(crate) fn is_offered(self, env: &Env) -> bool {
        let names: &[&str] = match self {
            Self::Pmix => &["PMIX_RANK"],
            Self::Classic => &["PMI_RANK", "PMI_FD", "PMI_CONTROL_PORT", "PMI_SHARED_SECRET"],
        };
        names.iter().any(|name| env.has(name))
    }
}

/// Asks the launcher to end all ranks. Hydra ignores a rank that exits before `MPI_Init`, and the
/// others would wait there for ever.
pub fn abort_launch(env: &Env, status: u8) {
    let Some(socket) = env.parse::<u16>("PMI_FD") else { return };
    // SAFETY: the launcher has opened it for this process. If it is no socket, `send` just fails.
    let socket = unsafe { BorrowedFd::borrow_raw(socket.into()) };
    let _ = send(socket, format!("cmd=abort exitcode={status}\n").as_bytes(), SendFlags::NOSIGNAL);
}
