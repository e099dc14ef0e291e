//! Where the ranks of a torch launch meet. Rank 0 has its kernel pick a port, and tells the others
//! through the record.

use std::net::{Ipv4Addr, SocketAddr};
use std::os::fd::OwnedFd;
use std::thread;
use std::time::{Duration, Instant};

use rankwise_linux::host_name;
use rankwise_record::AttemptFolder;
use rustix::net::{AddressFamily, SocketType, bind, getsockname, socket, sockopt};

use crate::error::{Error, Result};

/// Rank 0's node may still be running its prolog, or fetching an image.
const PATIENCE: Duration = Duration::from_secs(1800);

/// While a process holds it, the kernel gives the port to nobody who asks for any; but PyTorch, which
/// asks for it by number, can listen there. The command inherits it.
pub(super) struct Port {
    _socket: OwnedFd,
}

pub(super) fn announce(folder: &AttemptFolder, is_spread: bool) -> Result<Port> {
    let reserve = || {
        let socket = socket(AddressFamily::INET, SocketType::STREAM, None)?;
        bind(&socket, &SocketAddr::from((Ipv4Addr::UNSPECIFIED, 0)))?;
        sockopt::set_socket_reuseaddr(&socket, true)?;
        std::io::Result::Ok((SocketAddr::try_from(getsockname(&socket)?)?.port(), socket))
    };
    let (number, socket) = reserve()?;
    let host = if is_spread { host_name() } else { Ipv4Addr::LOCALHOST.to_string() };
    folder.announce_master(&format!("{host} {number}"))?;
    Ok(Port { _socket: socket })
}

/// The host and the port.
pub(super) fn look_up(folder: &AttemptFolder) -> Result<(String, String)> {
    let start = Instant::now();
    while start.elapsed() < PATIENCE {
        if let Some((host, port)) =
            folder.master()?.as_deref().and_then(|both| both.split_once(' '))
        {
            return Ok((host.to_owned(), port.to_owned()));
        }
        thread::sleep(
            (start.elapsed() / 4).clamp(Duration::from_millis(5), Duration::from_secs(2)),
        );
    }
    Err(Error::Failed("rank 0 never said where it listens".to_owned()))
}
