//! Answers the requests in the record for a whole node.

use std::os::unix::net::UnixListener;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::{Duration, Instant};

use rankwise_linux::{host_name, network};
use rankwise_model::stacks::{RankState, StackGroup, Stacks};
use rankwise_record::{Error, NodeAnswer, RequestNumber, RequestWatch, StackFiles};
use rankwise_stacks::{merge, unknown_ranks};

use super::hangs::{HangWatch, LatestRequest};
use super::node::Node;
use super::{Shared, lock};
use crate::node_leader::TAKEOVER_DELAY;

/// Each look for a request is one call to the file system.
const POLL_INTERVAL: Duration = Duration::from_secs(1);
/// Heartbeats and logs stay far below this, and any transfer between ranks is far above it.
const BUSY_NETWORK_BYTES_PER_SECOND: f64 = 2e7;

pub(super) struct Leader<'a> {
    shared: &'a Shared,
    files: &'a StackFiles,
    node: Mutex<Node>,
    requests: RequestWatch,
    latest_request: Mutex<LatestRequest>,
}

/// The node's traffic up to some moment.
struct Traffic(u64, Instant);

impl<'a> Leader<'a> {
    pub(super) fn new(
        shared: &'a Arc<Shared>,
        files: &'a StackFiles,
        listener: UnixListener,
    ) -> Result<Self, Error> {
        let requests = files.watch_requests()?;
        // An earlier leader has left the ranks that it knew. Those that still run will replace theirs.
        let earlier = files.answer(&host_name()).unwrap_or_default().stacks;
        let node = Node::new(listener, all_exited(earlier).groups);
        Ok(Self { shared, files, node: node.into(), requests, latest_request: Mutex::default() })
    }

    /// Serves until a message on `command_ended` has come.
    pub(super) fn run(self, command_ended: &mpsc::Receiver<()>) {
        if command_ended.recv_timeout(TAKEOVER_DELAY) != Err(RecvTimeoutError::Timeout) {
            return;
        }
        thread::scope(|scope| {
            let (stop_watch, stopped) = mpsc::channel();
            let watch =
                HangWatch::new(self.shared, self.files, &self.node, &self.latest_request, stopped);
            let _ = thread::Builder::new().spawn_scoped(scope, move || watch.run());
            let last_answer = self.answer_requests(command_ended);
            drop(stop_watch);
            self.leave(last_answer);
        });
    }

    /// Returns the last answer. The node also answers unasked whenever it has new ranks, since that
    /// is how the others learn which ranks to miss.
    fn answer_requests(&self, command_ended: &mpsc::Receiver<()>) -> NodeAnswer {
        let mut written: Option<(RequestNumber, usize)> = None;
        let mut answer = NodeAnswer::default();
        let mut traffic = None;
        loop {
            let request = self.requests.latest().unwrap_or(answer.request);
            lock(&self.latest_request).note(request);
            let own_ranks = self.shared.profiler.states().len();
            if lock(&self.node).accept_followers() || written != Some((request, own_ranks)) {
                let has_busy_network = request != answer.request && is_network_busy(&mut traffic);
                let stacks = lock(&self.node).gather(self.shared.report());
                answer = NodeAnswer { request, stacks, has_busy_network };
                if let Err(error) = self.files.write_answer(&host_name(), &answer) {
                    log::debug!("the stacks were not written: {error}");
                }
                written = Some((request, own_ranks));
            }
            if command_ended.recv_timeout(POLL_INTERVAL) != Err(RecvTimeoutError::Timeout) {
                return answer;
            }
        }
    }

    /// Records that all of the node's ranks have exited. If some have not, the next leader corrects that.
    fn leave(&self, last_answer: NodeAnswer) {
        let stacks = all_exited(last_answer.stacks);
        let had_all_ranks = stacks.size.is_some() && unknown_ranks(&stacks).is_empty();
        // A job script is the only rank of its own launch, but may have started others on other nodes.
        let is_only_node = || self.files.hosts().is_ok_and(|hosts| hosts.len() == 1);
        if had_all_ranks && !lock(&self.node).has_followers() && is_only_node() {
            return self.files.remove_answers();
        }
        let _ =
            self.files.write_answer(&host_name(), &NodeAnswer { stacks, ..NodeAnswer::default() });
    }
}

fn all_exited(Stacks { size, groups }: Stacks) -> Stacks {
    let exited = |group: StackGroup| group.without_stack(RankState::Exited);
    merge([Stacks { size, groups: groups.into_iter().map(exited).collect() }])
}

/// Returns whether the network has been busy since the last call.
fn is_network_busy(last: &mut Option<Traffic>) -> bool {
    let bytes = network::transferred_bytes();
    last.replace(Traffic(bytes, Instant::now())).is_some_and(|Traffic(before, at)| {
        let rate = bytes.saturating_sub(before) as f64 / at.elapsed().as_secs_f64();
        rate > BUSY_NETWORK_BYTES_PER_SECOND
    })
}
