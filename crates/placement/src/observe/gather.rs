//! Gathers the observations of one node's ranks over a Unix socket, without MPI. The first rank to
//! arrive is the server. Both ends check that the other belongs to the same user.

use std::io::{self, BufRead, BufReader, ErrorKind, Write};
use std::os::unix::net::{UnixListener, UnixStream};
use std::thread::sleep;
use std::time::{Duration, Instant};

use rankwise_linux::Rendezvous;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::observation::RankObservation;

const POLL_INTERVAL: Duration = Duration::from_millis(2);
/// If the local size is unknown, the server stops when no rank has arrived for this long.
const IDLE_TIMEOUT: Duration = Duration::from_secs(2);

type Gathered = Option<Vec<RankObservation>>;

/// Waits up to `timeout` for the node's ranks. The lowest rank that has arrived gets all
/// observations, sorted by rank. The others get `None`.
pub fn gather(own: RankObservation, timeout: Duration) -> io::Result<Gathered> {
    if !own.has_peers() {
        return Ok(Some(vec![own]));
    }
    let rendezvous = Rendezvous::named(("where", &own.launch_id));
    let start = Instant::now();
    loop {
        if let Some(listener) = rendezvous.try_listen()? {
            return serve(listener, own, timeout);
        }
        match join(&rendezvous, &own, timeout) {
            Ok(gathered) => return Ok(gathered),
            // The server was not listening yet, or has died.
            Err(_) if start.elapsed() < timeout => sleep(POLL_INTERVAL),
            Err(error) => {
                log::debug!("the rank that gathers the observations did not answer: {error}");
                return Ok(Some(vec![own]));
            }
        }
    }
}

fn serve(listener: UnixListener, own: RankObservation, timeout: Duration) -> io::Result<Gathered> {
    listener.set_nonblocking(true)?;
    let local_size = own.local_size;
    let start = Instant::now();
    let mut last_arrival = start;
    let mut observations = vec![own];
    let mut clients = Vec::new();
    while start.elapsed() < timeout {
        let is_complete = match local_size {
            Some(size) => observations.len() >= size as usize,
            None => last_arrival.elapsed() >= IDLE_TIMEOUT,
        };
        if is_complete {
            break;
        }
        match listener.accept() {
            Ok((client, _)) => {
                if let Ok(observation) = receive(&client, timeout) {
                    observations.push(observation);
                    clients.push(client);
                    last_arrival = Instant::now();
                }
            }
            Err(error) if error.kind() == ErrorKind::WouldBlock => sleep(POLL_INTERVAL),
            Err(error) => return Err(error),
        }
    }
    // The socket is closed before the replies, so that a rank's next `where` finds its name free.
    drop(listener);

    let lowest = (0..observations.len()).min_by_key(|&index| observations[index].observed.rank);
    observations.sort_by_key(|rank| rank.observed.rank);
    let mut is_delivered = false;
    // The server's own observation had index 0.
    for (index, client) in (1..).zip(&clients) {
        if Some(index) == lowest {
            is_delivered = send(client, &Some(&observations)).is_ok();
        } else {
            // A client that has gone needs no reply.
            let _ = send(client, &Gathered::None);
        }
    }
    Ok((!is_delivered).then_some(observations))
}

fn join(rendezvous: &Rendezvous, own: &RankObservation, timeout: Duration) -> io::Result<Gathered> {
    let server = rendezvous.connect()?;
    send(&server, own)?;
    receive(&server, timeout + IDLE_TIMEOUT)
}

fn send(mut socket: &UnixStream, message: &impl Serialize) -> io::Result<()> {
    require_same_user(socket)?;
    socket.write_all((serde_json::to_string(message)? + "\n").as_bytes())
}

fn receive<T: DeserializeOwned>(socket: &UnixStream, timeout: Duration) -> io::Result<T> {
    require_same_user(socket)?;
    socket.set_read_timeout(Some(timeout))?;
    socket.set_write_timeout(Some(timeout))?;
    let mut line = String::new();
    BufReader::new(socket).read_line(&mut line)?;
    Ok(serde_json::from_str(&line)?)
}

fn require_same_user(socket: &UnixStream) -> io::Result<()> {
    if !Rendezvous::is_own_user(socket) {
        return Err(ErrorKind::PermissionDenied.into());
    }
    Ok(())
}
