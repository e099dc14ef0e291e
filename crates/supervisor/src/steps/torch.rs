//! Gives a rank the variables that torchrun would. Rank 0 lets its kernel pick the master's port, and
//! tells the other ranks through the record.

use std::net::{Ipv4Addr, SocketAddr};
use std::os::fd::OwnedFd;
use std::time::{Duration, Instant};
use std::{io, thread};

use rankwise_jobs::torch;
use rankwise_linux::host_name;
use rankwise_placement::{DetectedLauncher, RankIdentity};
use rankwise_record::AttemptFolder;
use rustix::net::{AddressFamily, SocketType, bind, getsockname, socket, sockopt};

use super::environment::RankEnv;
use crate::error::{Error, Result};
use crate::spec::TorchLaunch;

/// Rank 0's node may still be running its prolog, or pulling an image.
const MASTER_TIMEOUT: Duration = Duration::from_secs(1800);

/// The master's port. While the socket is open, the kernel gives the port to no process that asks for
/// any free one. PyTorch asks for it by number, and can listen there. The command inherits the socket.
pub(crate) struct ReservedPort {
    number: u16,
    _socket: OwnedFd,
}

/// Adds torchrun's variables to `env`. Rank 0 must keep the returned port while its command runs.
pub(crate) fn join(
    TorchLaunch { shape, name }: &TorchLaunch,
    identity: &RankIdentity,
    folder: &AttemptFolder,
    env: &mut RankEnv,
) -> Result<Option<ReservedPort>> {
    let rank = identity.rank;
    let per_node = shape.ranks_per_node;
    let node = match env.all.parse("SLURM_NODEID") {
        Some(node) if identity.launcher == DetectedLauncher::Slurm => node,
        _ => rank / per_node,
    };
    let ranks_on_node = per_node.min(shape.ranks.saturating_sub(node * per_node));
    let worker = torch::Worker {
        rank,
        local_rank: identity.local_rank.unwrap_or(rank % per_node),
        local_size: identity.local_size.unwrap_or(ranks_on_node),
        node,
    };
    for (name, value) in worker.env(*shape, name).pairs() {
        env.add(name, value);
    }

    let mut reserved = None;
    if rank == 0 {
        let port = reserved.insert(reserve_port()?).number;
        let host = if shape.nodes > 1 { host_name() } else { Ipv4Addr::LOCALHOST.to_string() };
        folder.announce_master(&format!("{host} {port}"))?;
    }
    let address = wait_for_master(folder)?;
    let (host, port) = address.split_once(' ').ok_or(Error::NoMasterAddress)?;
    log::debug!("the master listens on {host}:{port}");
    env.add_defaults(&[(torch::MASTER[0], host), (torch::MASTER[1], port)]);
    env.add_defaults(&torch::DEFAULTS);
    Ok(reserved)
}

fn reserve_port() -> io::Result<ReservedPort> {
    let socket = socket(AddressFamily::INET, SocketType::STREAM, None)?;
    bind(&socket, &SocketAddr::from((Ipv4Addr::UNSPECIFIED, 0)))?;
    sockopt::set_socket_reuseaddr(&socket, true)?;
    let number = SocketAddr::try_from(getsockname(&socket)?)?.port();
    Ok(ReservedPort { number, _socket: socket })
}

/// Returns the master's host and port, with a space between them.
fn wait_for_master(folder: &AttemptFolder) -> Result<String> {
    let start = Instant::now();
    while start.elapsed() < MASTER_TIMEOUT {
        if let Some(address) = folder.master()?.filter(|address| address.contains(' ')) {
            return Ok(address);
        }
        thread::sleep(
            (start.elapsed() / 4).clamp(Duration::from_millis(5), Duration::from_secs(2)),
        );
    }
    Err(Error::NoMasterAddress)
}
