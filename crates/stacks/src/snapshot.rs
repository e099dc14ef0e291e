//! Asks all nodes of a task for their stacks, and collects the answers.

use std::collections::BTreeMap;
use std::thread;
use std::time::Duration;

use itertools::Itertools;
use rankwise_model::stacks::{RankState, Stacks};
use rankwise_record::{Error, NodeAnswer, RequestNumber, StackFiles};

use crate::merge::merge;

/// A node looks for requests once a second. The pauses are counted rather than timed, so that the
/// nodes of a job that was suspended in between do not count as silent.
const PAUSE: Duration = Duration::from_millis(125);
const MAX_PAUSES: u32 = 28;
/// This many threads read the answers of a large task, which hides a network file system's latency.
const READERS: usize = 8;
const MIN_FILES_PER_READER: usize = 32;

/// The answers of all nodes to one request.
#[derive(Debug, Default)]
pub struct StackSnapshot {
    /// The ranks of a node that has not answered are [`RankState::Silent`].
    pub stacks: Stacks,
    pub nodes_with_busy_network: usize,
}

impl StackSnapshot {
    /// Waits for the answers to `request`, but for no more than 3.5 s.
    pub fn collect(files: &StackFiles, request: RequestNumber) -> Result<Self, Error> {
        let is_settled = |answer: &NodeAnswer| answer.request >= request || has_exited(answer);
        let mut answers = BTreeMap::new();
        for pauses in 0..=MAX_PAUSES {
            let mut pending = files.hosts()?;
            pending.retain(|host| !answers.get(host).is_some_and(is_settled));
            answers.extend(read_answers(files, &pending));
            let has_settled = |host| answers.get(host).is_some_and(is_settled);
            if pauses == MAX_PAUSES || !answers.is_empty() && pending.iter().all(has_settled) {
                break;
            }
            thread::sleep(PAUSE);
        }
        let current =
            |answer: NodeAnswer| if is_settled(&answer) { answer } else { silenced(answer) };
        Ok(Self::of(answers.into_values().map(current).collect()))
    }

    pub fn of(mut answers: Vec<NodeAnswer>) -> Self {
        drop_ranks_of_larger_launches(&mut answers);
        Self {
            nodes_with_busy_network: answers.iter().filter(|it| it.has_busy_network).count(),
            stacks: merge(answers.into_iter().map(|answer| answer.stacks)),
        }
    }
}

fn has_exited(answer: &NodeAnswer) -> bool {
    answer.stacks.groups.iter().all(|group| group.state == RankState::Exited)
}

/// A script can start four ranks after eight. Ranks 4 to 7 are then not missing from the second launch.
fn drop_ranks_of_larger_launches(answers: &mut [NodeAnswer]) {
    let running = answers.iter().filter(|answer| !has_exited(answer));
    let Some(size) = running.filter_map(|answer| answer.stacks.size).max() else { return };
    for NodeAnswer { stacks, .. } in answers {
        stacks.size = Some(size);
        for group in stacks.groups.iter_mut().filter(|group| group.state == RankState::Exited) {
            group.ranks.retain(|&rank| rank < size);
        }
    }
}

fn read_answers(files: &StackFiles, hosts: &[String]) -> Vec<(String, NodeAnswer)> {
    let read = |hosts: &[String]| {
        hosts.iter().filter_map(|host| Some((host.clone(), files.answer(host)?))).collect_vec()
    };
    if hosts.len() <= MIN_FILES_PER_READER {
        return read(hosts);
    }
    let chunks = hosts.chunks(hosts.len().div_ceil(READERS).max(MIN_FILES_PER_READER));
    thread::scope(|scope| {
        let readers = chunks.map(|hosts| scope.spawn(move || read(hosts))).collect_vec();
        readers.into_iter().flat_map(|it| it.join().expect("a reader does not panic")).collect()
    })
}

/// An old answer still says which ranks the node has.
fn silenced(answer: NodeAnswer) -> NodeAnswer {
    let groups = answer.stacks.groups.into_iter().map(|group| match group.state {
        RankState::Exited => group,
        _ => group.without_stack(RankState::Silent),
    });
    let stacks = Stacks { size: answer.stacks.size, groups: groups.collect() };
    NodeAnswer { stacks, has_busy_network: false, ..answer }
}
