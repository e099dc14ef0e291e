//! A node-local lock and rendezvous point for one user's processes.
//!
//! It is an abstract Unix socket. That needs no writable directory and disappears with its process,
//! so even `kill -9` leaves nothing behind.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{self, ErrorKind};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixListener, UnixStream};

use rustix::net::sockopt::socket_peercred;
use rustix::process::geteuid;

use crate::system::host_name;

pub struct Rendezvous(SocketAddr);

impl Rendezvous {
    pub fn named(name: impl Hash) -> Self {
        let mut hasher = DefaultHasher::new();
        (name, host_name()).hash(&mut hasher);
        let name = format!("rankwise-{}-{:x}", geteuid().as_raw(), hasher.finish());
        Self(SocketAddr::from_abstract_name(name).expect("the name is short"))
    }

    /// Takes the name until the listener is dropped. Returns `None` if another process has it.
    pub fn try_listen(&self) -> io::Result<Option<UnixListener>> {
        match UnixListener::bind_addr(&self.0) {
            Err(error) if error.kind() == ErrorKind::AddrInUse => Ok(None),
            result => result.map(Some),
        }
    }

    pub fn connect(&self) -> io::Result<UnixStream> {
        UnixStream::connect_addr(&self.0)
    }

    /// Returns whether the other end is this user's, since anybody may use an abstract socket.
    pub fn is_own_user(stream: &UnixStream) -> bool {
        socket_peercred(stream).is_ok_and(|peer| peer.uid == geteuid())
    }
}
