//! A name that one of a user's processes on a node can hold.
//!
//! It is an abstract Unix socket. That needs no writable directory and goes with its process, so
//! even `kill -9` leaves nothing behind, and the name is free at once.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{self, ErrorKind};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixListener, UnixStream};

use rustix::process::geteuid;

use crate::host_name;

pub struct Rendezvous(SocketAddr);

impl Rendezvous {
    pub fn named(name: impl Hash) -> Self {
        let mut hasher = DefaultHasher::new();
        (name, host_name()).hash(&mut hasher);
        let name = format!("rankwise-{}-{:x}", geteuid().as_raw(), hasher.finish());
        Self(SocketAddr::from_abstract_name(name).expect("the name is short"))
    }

    /// `None` while another process holds it.
    pub fn try_listen(&self) -> io::Result<Option<UnixListener>> {
        match UnixListener::bind_addr(&self.0) {
            Err(error) if error.kind() == ErrorKind::AddrInUse => Ok(None),
            taken => taken.map(Some),
        }
    }

    pub fn connect(&self) -> io::Result<UnixStream> {
        UnixStream::connect_addr(&self.0)
    }
}
