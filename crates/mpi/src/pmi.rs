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
    /// To the process that has these variables.
    pub fn offered(variables: &Env) -> Option<Self> {
        [Self::Pmix, Self::Classic].into_iter().find(|pmi| pmi.is_offered(variables))
    }

    pub(crate) fn is_offered(self, variables: &Env) -> bool {
        let names: &[&str] = match self {
            Self::Pmix => &["PMIX_RANK"],
            Self::Classic => &["PMI_RANK", "PMI_FD", "PMI_CONTROL_PORT", "PMI_SHARED_SECRET"],
        };
        names.iter().any(|name| variables.has(name))
    }
}

/// Hydra takes no notice of a rank that exits before `MPI_Init`, and the others wait there for ever.
pub fn abort_launch(variables: &Env, status: u8) {
    let Some(socket) = variables.parse::<u16>("PMI_FD") else { return };
    // SAFETY: the launcher has opened it for this process. Sending on what is no socket only fails.
    let socket = unsafe { BorrowedFd::borrow_raw(socket.into()) };
    let _ = send(socket, format!("cmd=abort exitcode={status}\n").as_bytes(), SendFlags::NOSIGNAL);
}
