//! Where the ranks of one node meet, without MPI. Whoever comes first is the host, and both ends
//! check that the other is the same user.

use std::io::{self, BufRead, BufReader, ErrorKind, Write};
use std::os::unix::net::{UnixListener, UnixStream};
use std::thread::sleep;
use std::time::{Duration, Instant};

use rankwise_linux::Rendezvous;
use rustix::net::sockopt::socket_peercred;
use rustix::process::geteuid;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::RankObservation;

const TICK: Duration = Duration::from_millis(2);
/// Without a local size, the host takes this long a silence for the end.
const QUIET: Duration = Duration::from_secs(2);

/// All reports that came within `patience`, for the lowest rank among them; `None` for the others.
pub fn gather(
    own: RankObservation,
    patience: Duration,
) -> io::Result<Option<Vec<RankObservation>>> {
    if own.local_size == Some(1) {
        return Ok(Some(vec![own]));
    }
    let (place, start) = (Rendezvous::named(("where", &own.launch_id)), Instant::now());
    loop {
        match place.try_listen()? {
            Some(listener) => return host(listener, own, patience),
            None => match visit(&place, &own, patience) {
                Ok(answer) => return Ok(answer),
                // The host was not listening yet, or has died.
                Err(_) if start.elapsed() < patience => sleep(TICK),
                Err(_) => return Ok(Some(vec![own])),
            },
        }
    }
}

fn host(
    listener: UnixListener,
    own: RankObservation,
    patience: Duration,
) -> io::Result<Option<Vec<RankObservation>>> {
    listener.set_nonblocking(true)?;
    let expected = own.local_size.map_or(usize::MAX, |size| size as usize);
    let (start, mut latest) = (Instant::now(), Instant::now());
    let (mut reports, mut guests) = (vec![own], vec![None]);
    while reports.len() < expected
        && start.elapsed() < patience
        && (expected < usize::MAX || latest.elapsed() < QUIET)
    {
        match listener.accept() {
            Ok((guest, _)) => {
                if let Ok(report) = receive(&guest, patience) {
                    reports.push(report);
                    guests.push(Some(guest));
                    latest = Instant::now();
                }
            }
            Err(error) if error.kind() == ErrorKind::WouldBlock => sleep(TICK),
            Err(error) => return Err(error),
        }
    }
    // Closed first, so that a rank that goes on to another `where` finds the place free.
    drop(listener);
    let lowest = (0..reports.len()).min_by_key(|&position| reports[position].observed.rank);
    reports.sort_by_key(|report| report.observed.rank);
    let mut handed_over = false;
    for (position, guest) in guests.iter().enumerate() {
        let answer = (Some(position) == lowest).then_some(&reports);
        handed_over |=
            guest.as_ref().is_some_and(|guest| send(guest, &answer).is_ok()) && answer.is_some();
    }
    Ok((!handed_over).then_some(reports))
}

fn visit(
    place: &Rendezvous,
    own: &RankObservation,
    patience: Duration,
) -> io::Result<Option<Vec<RankObservation>>> {
    let host = place.connect()?;
    send(&host, own)?;
    receive(&host, patience + QUIET)
}

fn send(mut socket: &UnixStream, message: &impl Serialize) -> io::Result<()> {
    require_same_user(socket)?;
    socket.write_all((serde_json::to_string(message)? + "\n").as_bytes())
}

fn receive<T: DeserializeOwned>(socket: &UnixStream, patience: Duration) -> io::Result<T> {
    require_same_user(socket)?;
    socket.set_read_timeout(Some(patience))?;
    socket.set_write_timeout(Some(patience))?;
    let mut line = String::new();
    BufReader::new(socket).read_line(&mut line)?;
    Ok(serde_json::from_str(&line)?)
}

fn require_same_user(socket: &UnixStream) -> io::Result<()> {
    if socket_peercred(socket)?.uid == geteuid() {
        Ok(())
    } else {
        Err(ErrorKind::PermissionDenied.into())
    }
}
