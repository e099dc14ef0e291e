//! Names the ranks that cause a hang, and says what to do about it.

use itertools::Itertools;
use rankwise_model::counted;
use rankwise_model::finding::{Code, Entity, Finding, Severity, Subject};
use rankwise_model::profile::Frame;
use rankwise_model::stacks::{Blocker, Hang, RankState, StackGroup};
use rankwise_model::telemetry::GpuActivity;

use crate::describe::{describe_activity, name_ranks, place_and_call, rounded_duration};
use crate::merge::{merge_by, state_key};

const MAX_NAMED_GROUPS: usize = 5;

/// Returns the findings for a task's hangs: the open one, and the longest of those that have ended.
/// In a task that `has_succeeded`, all have ended.
pub fn hang_findings(mut hangs: Vec<Hang>, has_succeeded: bool) -> Vec<Finding> {
    let open = hangs.pop_if(|hang| !hang.has_resumed && !has_succeeded);
    let stalls = hangs.len();
    let longest = hangs.into_iter().max_by(|a, b| a.seconds.total_cmp(&b.seconds));
    let remark = longest.map(|hang| {
        let mut remark = hang_finding(&Hang { has_resumed: true, ..hang });
        if stalls > 1 {
            remark.message += &format!(". That was the longest of {stalls} stalls");
        }
        remark
    });
    open.as_ref().map(hang_finding).into_iter().chain(remark).collect()
}

/// Removes the findings about a program's speed if it hangs, since they would only describe the hang.
pub fn drop_symptoms_of_hang(findings: &mut Vec<Finding>) {
    if findings.iter().any(|it| it.code == Code::Hang && it.severity == Severity::Error) {
        findings.retain(|it| {
            it.code == Code::NotProfiled
                || !it.code.waits_for_profile() && it.code != Code::StalledGpu
        });
    }
}

pub fn hang_finding(hang: &Hang) -> Finding {
    let (culprits, waiters) = find_culprits(hang.stacks.groups.clone());
    let of_culprits =
        culprits.iter().map(|it| format!("{} {}", name_ranks(it), describe_activity(it, false)));
    let of_waiters = waiters.iter().map(|group| {
        format!("{} {}", Entity::Ranks(group.ranks.clone()), describe_activity(group, true))
    });
    let mut clauses = of_culprits.chain(of_waiters).collect_vec();
    if clauses.len() > MAX_NAMED_GROUPS {
        // The last group is the largest, and shows where the others should have been.
        let omitted = clauses.drain(MAX_NAMED_GROUPS - 1..clauses.len() - 1).count();
        clauses.push(format!("{} elsewhere", counted(omitted, "more group")));
    }
    let places = capitalized(&clauses.join("; "));

    let ranks = culprits.iter().flat_map(|group| group.ranks.clone()).sorted().collect_vec();
    let subject =
        Subject::from(if ranks.is_empty() { Entity::AllRanks } else { Entity::Ranks(ranks) });
    let location = culprits.iter().chain(&waiters).next().and_then(|it| it.threads.place());
    let length = rounded_duration(hang.seconds);
    let finding = if hang.has_resumed {
        let message = format!("progress resumed after a stall of {length}. {places}");
        let advice = "Nothing was lost but that time.";
        Finding::new(Severity::Info, Code::Hang, subject, message, advice)
    } else {
        let message = format!("no progress for {length}. {places}");
        let advice = advice(culprits.iter().chain(&waiters).next(), !culprits.is_empty());
        let advice = format!("{advice} For the whole stacks, run: rankwise stacks");
        Finding::new(Severity::Error, Code::Hang, subject, message, advice)
    };
    finding.at(location.map(Frame::location))
}

/// Divides the ranks into those that are somewhere else than the rest, and the rest.
fn find_culprits(groups: Vec<StackGroup>) -> (Vec<StackGroup>, Vec<StackGroup>) {
    let line = |group: &StackGroup| {
        let threads = &group.threads;
        let loader = threads.loader.as_ref().map(place_and_call);
        (state_key(group.state), group.state.blocker(), place_and_call(&threads.lead), loader)
    };
    let groups = merge_by(groups, line);
    let is_majority = |group: &StackGroup| {
        let others = groups.iter().filter(|other| other.ranks != group.ranks);
        others.map(|other| other.ranks.len()).max().is_some_and(|size| size < group.ranks.len())
    };
    // Independent ranks finish one after the other, and a few may be left with a hang of their own.
    let waits_for_exited = |exited: &StackGroup| {
        groups.iter().any(|group| match group.state.blocker() {
            Some(Blocker::Communication | Blocker::Rendezvous) => true,
            blocker => {
                blocker.is_some_and(may_wait_for_ranks) && group.ranks.len() >= exited.ranks.len()
            }
        })
    };
    let suspicion = |group: &StackGroup| match (group.state, group.state.blocker()) {
        (_, Some(Blocker::Communication | Blocker::Rendezvous)) if groups.len() == 1 => {
            Suspicion::None
        }
        (_, Some(blocker)) if may_wait_for_ranks(blocker) && is_majority(group) => Suspicion::None,
        (_, Some(Blocker::Communication | Blocker::Rendezvous)) => Suspicion::InAnotherCall,
        (_, Some(Blocker::Gpu)) => Suspicion::WaitsForGpu,
        (_, Some(Blocker::Lock | Blocker::Other)) => Suspicion::MayWaitForThread,
        (RankState::Exited, _) if !waits_for_exited(group) => Suspicion::None,
        _ => Suspicion::StuckByItself,
    };
    let highest = groups.iter().map(suspicion).max().filter(|&it| it > Suspicion::None);
    groups.iter().cloned().partition(|group| Some(suspicion(group)) == highest)
}

/// How sure it is that a group causes the hang, and does not merely wait for another.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Suspicion {
    None,
    InAnotherCall,
    WaitsForGpu,
    MayWaitForThread,
    StuckByItself,
}

/// NCCL waits on the GPU, and PyTorch's backward pass waits for its collectives on another thread.
fn may_wait_for_ranks(blocker: Blocker) -> bool {
    use Blocker::*;
    matches!(blocker, Communication | Rendezvous | Gpu | Lock | Other)
}

fn advice(group: Option<&StackGroup>, is_culprit: bool) -> &'static str {
    let Some(group) = group else { return "" };
    match (group.state, group.state.blocker()) {
        (RankState::Silent, _) => {
            "The node has crashed, frozen or lost its file system. Tell your site, and exclude the node."
        }
        (RankState::Exited, _) => "Make all ranks take the same number of steps.",
        (_, Some(Blocker::Communication)) if is_culprit => {
            "Check that all ranks make the same collective calls in the same order, and that each receive has its send."
        }
        (_, Some(Blocker::Communication)) => {
            "Check that the ranks do not all receive before they send, and that the network works."
        }
        (_, Some(Blocker::Rendezvous)) => {
            "Check that all ranks agree on their number, and can reach each other."
        }
        (_, Some(Blocker::Gpu)) if group.gpu == Some(GpuActivity::Spinning) => {
            "The kernel was launched before that line. If it is NCCL's, set NCCL_DEBUG=INFO; otherwise look for a loop or a flag that it waits on."
        }
        (_, Some(Blocker::Gpu)) => "Check the GPU with nvidia-smi, and look for an Xid error.",
        (_, Some(Blocker::Loader)) => {
            "A worker that was forked while another thread held a lock waits for ever, so try num_workers=0."
        }
        (_, Some(Blocker::Storage)) => "Check that the node can still reach that file system.",
        (_, Some(Blocker::Stopped)) => "To continue the process, send it SIGCONT.",
        _ => "Check what that line waits for.",
    }
}

fn capitalized(sentence: &str) -> String {
    let mut characters = sentence.chars();
    characters.next().into_iter().flat_map(char::to_uppercase).chain(characters).collect()
}
