//! The `peer` stage, which copies in both directions between all pairs of GPUs.

use itertools::Itertools;
use rankwise_benchmarks::Settings;
use rankwise_compute::PeerRoute;
use rankwise_model::bench::Rate;
use rankwise_model::check::{Rating, Stage};
use rankwise_model::finding::{Code, Severity};
use rankwise_process::stop::Stop;

use super::group::Group;
use super::links::{End, Link, Links, Outcome};
use crate::check::device_test::DeviceTest;
use crate::check::request::CheckRequest;

/// Hangs with two partners show which GPU is at fault, and each further one would cost a timeout.
const MAX_HANGS: usize = 2;

/// Gives each GPU its rating, and the findings about its links.
pub(in crate::check) fn test_pairs(
    gpus: &mut [DeviceTest],
    node_cards: usize,
    request: &CheckRequest,
    stop: &Stop,
) {
    let Some(mut group) = Group::choose(gpus, node_cards, Stage::Peer, request) else { return };
    let mut measured = Vec::new();
    let interruption = measure(&group, stop, &mut measured).err();
    let links = Links::new(group.members.iter().map(|gpu| end(gpu)).collect(), measured);
    for index in 0..group.members.len() {
        let rating = rating(&links, index, &group);
        let results = &mut group.members[index].links;
        results.peer_rating = rating;
        results.findings = links.findings(index);
        results.untested.clone_from(&interruption);
    }
}

fn end(gpu: &DeviceTest) -> End {
    End {
        name: gpu.name(),
        model: gpu.device.name.clone(),
        at: gpu.gpu.as_ref().map(|gpu| gpu.at.clone()),
        pcie_gb_per_s: gpu.device.limits.link_gb_per_s,
    }
}

/// Adds each pair's outcome to `links`. A worker stops at its first failure, and a new one takes the
/// remaining pairs. An error is the reason why the stage could not be finished.
fn measure(group: &Group, stop: &Stop, links: &mut Vec<Link>) -> Result<(), String> {
    let unfinished = |reason: &str| format!("the copies between GPUs did not finish: {reason}");
    let mut remaining: Vec<[usize; 2]> = (0..group.members.len()).array_combinations().collect();
    let mut hangs = vec![0; group.members.len()];
    while !remaining.is_empty() {
        let pairs = remaining.iter().flat_map(|&[one, other]| [[one, other], [other, one]]);
        let settings = Settings { quick: true, pairs: pairs.collect(), ..Settings::default() };
        let output = group.run("pairs", settings, stop);
        let (copied, _) = output.verified.as_chunks::<2>();
        for (ends, results) in remaining.drain(..copied.len()).zip(copied) {
            let route = results[0].method.parse().expect("the method is a route");
            // Other work can slow a pass down, whereas a poor link has no fast pass.
            let [there, back] =
                results.each_ref().map(|result| result.rate.as_ref().map_or(0.0, Rate::highest));
            links
                .push(Link { ends, outcome: Outcome::Copied { route, gb_per_s: there.min(back) } });
        }
        if remaining.is_empty() {
            break;
        }
        let failure = output.failure.ok_or_else(|| unfinished("the check was stopped"))?;
        if failure.severity != Severity::Error {
            return Err(unfinished(&failure.message));
        }
        let ends = remaining.remove(0);
        if failure.code == Code::DeviceHung {
            for end in ends {
                hangs[end] += 1;
            }
            remaining.retain(|ends| ends.iter().all(|&end| hangs[end] < MAX_HANGS));
        }
        links.push(Link { ends, outcome: Outcome::Failed(failure) });
    }
    Ok(())
}

/// Rates a GPU by its best partner, so that a slow partner does not count against it.
fn rating(links: &Links, gpu: usize, group: &Group) -> Option<Rating> {
    let (route, value) = links.best(gpu)?;
    let metric = if route == PeerRoute::NvLink {
        format!("copy {route} in a node with {} GPUs", group.node_cards)
    } else if group.is_whole_node() && !links.has_failed_link(gpu) {
        // Such a rate depends on the slots, so only the same slot of another node is a sibling.
        format!("copy {route} from {} among {}", group.members[gpu].name(), group.layout())
    } else {
        // Its best partner may be the one that is missing.
        return None;
    };
    Some(Rating { value, metric, limit: None })
}
