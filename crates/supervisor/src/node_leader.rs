//! Lets one process answer for all ranks of a node, so that the record gets a file for each node
//! and not for each rank. The others sleep on a socket until the leader asks them, and one of them
//! takes over when the leader exits.

use std::io;
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::Path;
use std::thread;
use std::time::{Duration, Instant};

use rankwise_linux::Rendezvous;
use rankwise_process::channel::{Received, Receiver, Sender};
use serde::Serialize;
use serde::de::DeserializeOwned;

/// Ranks that exit together need not each take the lead and write the node's file again.
pub(crate) const TAKEOVER_DELAY: Duration = Duration::from_millis(200);
const RECONNECT_DELAY: Duration = Duration::from_millis(700);

/// Answers each leader in `work` with a `report`, until this process gets the lead itself. Returns
/// the socket for its followers then, or `None` if it `has_ended` before.
pub(crate) fn follow_until_leader<Report: Serialize>(
    record: &Path,
    work: &str,
    has_ended: impl Fn() -> bool,
    report: impl Fn() -> Report,
) -> io::Result<Option<UnixListener>> {
    // The ranks of one record may have been given different paths to it.
    let rendezvous = Rendezvous::named((record.canonicalize().unwrap_or_default(), work));
    while !has_ended() {
        if let Some(listener) = rendezvous.try_listen()? {
            listener.set_nonblocking(true)?;
            return Ok(Some(listener));
        }
        match rendezvous.connect() {
            Ok(leader) if Rendezvous::is_own_user(&leader) => _ = follow(leader, &report),
            _ => thread::sleep(RECONNECT_DELAY),
        }
    }
    Ok(None)
}

/// Answers the leader until it has exited.
fn follow<Report: Serialize>(leader: UnixStream, report: impl Fn() -> Report) -> io::Result<()> {
    let reports = Sender::new(leader.try_clone()?);
    for round in Receiver::<u64>::new(leader) {
        reports.send(&(round, report()))?;
    }
    Ok(())
}

/// The leader's connection to one follower. Its questions are numbered, so that a late answer is not
/// taken for a new one.
pub(crate) struct FollowerLink<Report> {
    questions: Sender<u64>,
    answers: Receiver<(u64, Report)>,
}

impl<Report: DeserializeOwned> FollowerLink<Report> {
    /// Returns the followers that have connected since the last call.
    pub(crate) fn accept(listener: &UnixListener) -> impl Iterator<Item = Self> {
        let streams = listener.incoming().map_while(Result::ok);
        streams.filter(Rendezvous::is_own_user).flat_map(Self::new)
    }

    fn new(stream: UnixStream) -> io::Result<Self> {
        // A follower that is stopped reads no questions, and they would fill the socket in the end.
        stream.set_write_timeout(Some(Duration::from_millis(1)))?;
        Ok(Self { questions: Sender::new(stream.try_clone()?), answers: Receiver::new(stream) })
    }

    pub(crate) fn ask(&self, round: u64) {
        let _ = self.questions.send(&round);
    }

    pub(crate) fn receive(&mut self, round: u64, deadline: Instant) -> Received<Report> {
        loop {
            match self.answers.receive(deadline.saturating_duration_since(Instant::now())) {
                Received::Message((answered, report)) if answered == round => {
                    return Received::Message(report);
                }
                Received::Message(_) => {}
                Received::TimedOut => return Received::TimedOut,
                Received::Closed => return Received::Closed,
            }
        }
    }
}
