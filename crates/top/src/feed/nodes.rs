//! Asks the nodes of a running task for their readings, and notices those that go silent.

use std::collections::BTreeMap;
use std::io::ErrorKind;
use std::sync::Arc;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use rankwise_model::live::{NodeReading, UNASKED_INTERVAL};
use rankwise_record::{AttemptFolder, FileVersion, LiveFiles};

use super::Outlet;

/// A node looks for a request once a second.
const ANSWER_TIME: Duration = Duration::from_millis(1300);
/// Each request has every node write a file, so a large task is asked less often.
const INTERVAL_PER_NODE: Duration = Duration::from_millis(20);
const SHORTEST_INTERVAL: Duration = Duration::from_secs(2);
const LONGEST_INTERVAL: Duration = Duration::from_secs(5);
/// A node is silent if it has let the requests of this long a time pass.
const SILENCE: Duration = Duration::from_secs(8);

/// The nodes of one task.
#[derive(Clone)]
pub(crate) struct Nodes {
    pub states: Vec<NodeState>,
    pub pace: Pace,
    /// The time from one reading of the nodes to the next.
    pub interval: Duration,
    /// Some node has been asked, and has neither answered yet nor been found silent.
    pub awaits_answers: bool,
}

/// How the readings come about.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Pace {
    Asked,
    /// This user may not write to the record, and so gets only the readings that come anyway.
    Unasked,
    /// The task has ended, and the values are the means over all its time.
    WholeRun,
}

#[derive(Clone)]
pub(crate) struct NodeState {
    pub host: String,
    pub reading: Arc<NodeReading>,
    pub presence: Presence,
    /// The age that the reading's samples had when it was read, and that moment.
    pub age: (Duration, Instant),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Presence {
    Reporting,
    Silent,
    /// The node's ranks have ended, and it has removed its file.
    Exited,
}

impl NodeState {
    pub(crate) fn age_at(&self, now: Instant) -> Duration {
        self.age.0 + now.saturating_duration_since(self.age.1)
    }
}

pub(crate) fn follow_nodes(folder: &AttemptFolder, outlet: &Outlet<Nodes>) {
    let mut reader = NodeReader::new(LiveFiles::of(folder.path()));
    // The readings that are there already give the first frame.
    reader.request();
    outlet.send(reader.read(Duration::ZERO));
    let mut interval = ANSWER_TIME;
    while outlet.is_wanted_after(ANSWER_TIME) {
        outlet.send(reader.read(interval));
        interval = reader.interval();
        if !outlet.is_wanted_after(interval - ANSWER_TIME) {
            return;
        }
        reader.request();
    }
}

struct NodeReader {
    files: LiveFiles,
    nodes: BTreeMap<String, FollowedNode>,
    pace: Pace,
    last_read: Option<Instant>,
}

struct FollowedNode {
    state: NodeState,
    version: FileVersion,
    /// For how long the node has been looked at without a new reading. This is summed from the
    /// intervals and not read from a clock, so that no node is silent because `top` was suspended.
    unchanged_for: Duration,
    /// A reading has come since the first request.
    has_answered: bool,
}

impl NodeReader {
    fn new(files: LiveFiles) -> Self {
        Self { files, nodes: BTreeMap::new(), pace: Pace::Asked, last_read: None }
    }

    fn interval(&self) -> Duration {
        (INTERVAL_PER_NODE * self.nodes.len() as u32).clamp(SHORTEST_INTERVAL, LONGEST_INTERVAL)
    }

    fn request(&mut self) {
        self.pace = match self.files.request().map_err(|error| error.kind()) {
            // There is nobody to ask before the first node has started.
            Ok(()) | Err(ErrorKind::NotFound) => Pace::Asked,
            Err(_) => Pace::Unasked,
        };
    }

    /// Reads the files that have changed in the `interval` since the last call.
    fn read(&mut self, interval: Duration) -> Nodes {
        let since_last_read = self.last_read.replace(Instant::now()).map(|then| then.elapsed());
        // A listing that fails says nothing about the nodes, whose readings just grow older.
        if let Ok(hosts) = self.files.hosts() {
            for node in self.nodes.values_mut() {
                node.state.presence = Presence::Exited;
                node.unchanged_for += interval;
            }
            for host in hosts {
                self.read_node(host, since_last_read);
            }
        }
        let is_awaited =
            |node: &FollowedNode| node.state.presence == Presence::Reporting && !node.has_answered;
        Nodes {
            states: self.nodes.values().map(|node| node.state.clone()).collect(),
            pace: self.pace,
            interval: self.interval(),
            awaits_answers: self.pace == Pace::Asked && self.nodes.values().any(is_awaited),
        }
    }

    fn read_node(&mut self, host: String, since_last_read: Option<Duration>) {
        let mut version = self.nodes.get(&host).map(|node| node.version).unwrap_or_default();
        if let Some(reading) = self.files.read_if_new(&host, &mut version) {
            let state = NodeState {
                host: host.clone(),
                age: (age_of(&reading, since_last_read), Instant::now()),
                reading: reading.into(),
                presence: Presence::Reporting,
            };
            let has_answered = since_last_read.is_some();
            let node = FollowedNode { state, version, unchanged_for: Duration::ZERO, has_answered };
            self.nodes.insert(host.clone(), node);
        }
        if let Some(node) = self.nodes.get_mut(&host) {
            node.state.presence = node.presence(self.pace);
        }
    }
}

impl FollowedNode {
    fn presence(&self, pace: Pace) -> Presence {
        let is_silent = match pace {
            Pace::Asked => self.unchanged_for >= SILENCE,
            _ => self.state.age_at(Instant::now()) >= 2 * UNASKED_INTERVAL + SILENCE,
        };
        if is_silent { Presence::Silent } else { Presence::Reporting }
    }
}

/// Returns the age of a reading's samples. The node's clock may differ from this one, but a file
/// that has changed since the last read cannot be older than that.
fn age_of(reading: &NodeReading, since_last_read: Option<Duration>) -> Duration {
    let by_clocks = Duration::try_from(Timestamp::now().duration_since(reading.at));
    let of_file = by_clocks.unwrap_or_default().min(since_last_read.unwrap_or(Duration::MAX));
    let of_samples = Duration::try_from_secs_f32(reading.sample_age_seconds.min(1e9) as f32);
    of_file + of_samples.unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use jiff::SignedDuration;

    use super::*;

    fn presences(nodes: &Nodes) -> Vec<Presence> {
        nodes.states.iter().map(|node| node.presence).collect()
    }

    #[test]
    fn a_node_that_stops_answering_is_silent_and_one_that_leaves_has_exited() {
        let run = tempfile::tempdir().unwrap();
        let files = LiveFiles::of(run.path());
        files.watch_requests().unwrap();
        let write = |host, sample_age_seconds| {
            let reading = NodeReading { sample_age_seconds, ..NodeReading::default() };
            files.write(host, &reading).unwrap();
        };
        for host in ["n1", "n2", "n3"] {
            write(host, 0.5);
        }
        let mut reader = NodeReader::new(files.clone());
        assert!(reader.read(Duration::ZERO).awaits_answers);

        write("n1", 0.25);
        files.leave("n3");
        let nodes = reader.read(SILENCE);
        assert_eq!(presences(&nodes), [Presence::Reporting, Presence::Silent, Presence::Exited]);
        assert!(!nodes.awaits_answers);

        write("n2", 0.25);
        assert_eq!(presences(&reader.read(SHORTEST_INTERVAL))[..2], [Presence::Reporting; 2]);
    }

    #[test]
    fn a_clock_that_is_wrong_does_not_make_a_new_reading_old() {
        for hours in [-1, 1] {
            let at = Timestamp::now() + SignedDuration::from_hours(hours);
            let reading = NodeReading { at, ..NodeReading::default() };
            assert!(age_of(&reading, Some(SHORTEST_INTERVAL)) <= SHORTEST_INTERVAL);
        }
    }
}
