use std::time::{Duration, Instant};

use itertools::Itertools;
use jiff::Timestamp;
use rankwise_model::profile::{Frame, Origin};
use rankwise_model::stacks::{Blocker, Hang, RankState, StackGroup, Stacks, ThreadStack};
use rankwise_model::telemetry::GpuActivity;
use rankwise_record::NodeAnswer;

use super::*;

/// Each word is one rank, and each node has two. A `?` is a rank of which no node has told.
fn snapshot(ranks: &str, seconds: f64) -> StackSnapshot {
    let size = Some(ranks.split(' ').count() as u32);
    let answer = |(rank, word): (u32, &str)| NodeAnswer {
        stacks: Stacks { size, groups: vec![group(rank, word, seconds)] },
        ..NodeAnswer::default()
    };
    StackSnapshot::of(
        (0..).zip(ranks.split(' ')).filter(|(_, word)| *word != "?").map(answer).collect(),
    )
}

fn group(rank: u32, word: &str, seconds: f64) -> StackGroup {
    let of_rank = |state| StackGroup::of_rank(rank, &format!("n{}", rank / 2 + 1), state);
    let (word, gpu) = match word.split_once('+') {
        Some((word, "spin")) => (word, Some(GpuActivity::Spinning)),
        Some((word, _)) => (word, Some(GpuActivity::Idle)),
        None => (word, None),
    };
    let (blocker, line, call) = match word {
        "silent" => return of_rank(RankState::Silent),
        "exited" => return of_rank(RankState::Exited),
        "computes" => return of_rank(RankState::Running),
        "reduce" => (Blocker::Communication, 30, "torch.distributed.distributed_c10d.all_reduce"),
        "barrier" => (Blocker::Communication, 27, "MPI_Barrier"),
        "init" => (Blocker::Rendezvous, 10, "MPI_Init"),
        "sleep" => (Blocker::Sleep, 25, "time.sleep"),
        "lock" => (Blocker::Lock, 26, "sem_wait"),
        "sync" => (Blocker::Gpu, 33, "cudaStreamSynchronize"),
        "loader" => (Blocker::Loader, 20, "__next__"),
        "file" => (Blocker::Storage, 40, "open"),
        "stopped" => (Blocker::Stopped, 30, "MPI_Allreduce"),
        _ => panic!("no state is named {word}"),
    };
    let mut group = StackGroup { gpu, ..of_rank(RankState::Stalled { blocker, seconds }) };
    group.threads.lead = stack(line, call);
    group.threads.loader = (blocker == Blocker::Loader).then(|| stack(8, "recv"));
    group
}

fn stack(line: u32, call: &str) -> ThreadStack {
    let main = Frame {
        function: "main".into(),
        file: "ddp.py".into(),
        line: Some(line),
        origin: Origin::Own,
    };
    ThreadStack { frames: vec![main], call: Some(call.to_owned()) }
}

fn hang(ranks: &str, seconds: f64, has_resumed: bool) -> Hang {
    let stacks = snapshot(ranks, seconds).stacks;
    Hang { since: Timestamp::UNIX_EPOCH, seconds, has_resumed, last_output: None, stacks }
}

/// Judges snapshots that are 6 s apart, and each of which has the length of the stall.
fn verdicts(snapshots: &[(&str, f64)]) -> Vec<Verdict> {
    let mut detector = HangDetector::default();
    let start = Instant::now();
    let judge = |(number, &(ranks, seconds))| {
        detector.judge(&snapshot(ranks, seconds), start + Duration::from_secs(6) * number)
    };
    (0..).zip(snapshots).map(judge).collect()
}

#[test]
fn each_hang_names_the_ranks_that_are_somewhere_else() {
    let cases = [
        "reduce reduce sleep reduce",
        "reduce barrier reduce reduce",
        "reduce barrier",
        "reduce reduce",
        "file file file reduce",
        "reduce loader",
        "reduce stopped",
        "exited sync+spin sync+spin",
        "exited file exited",
        "exited exited sync+spin",
        "sync+spin barrier+spin sync+spin",
        "barrier sync+spin",
        "sync+spin sleep+spin",
        "sync+spin lock+idle",
        "lock+idle sleep+idle lock+idle",
        "sleep+idle",
        "sync+idle",
        "reduce reduce silent silent",
        "sleep lock file loader barrier stopped reduce reduce",
    ];
    let describe = |ranks: &str| {
        assert_eq!(verdicts(&[(ranks, 21.0); 3])[2], Verdict::Hung(21.0), "{ranks}");
        let finding = hang_finding(&hang(ranks, 21.0, false));
        format!("{ranks} => {:?}\n    {finding}", finding.location)
    };
    insta::assert_snapshot!(cases.map(describe).join("\n"));
}

#[test]
fn a_working_rank_an_unknown_rank_and_plain_sleeps_are_no_hang() {
    assert_eq!(verdicts(&[("reduce computes", 99.0)]), [Verdict::Progress(0.0)]);
    assert_eq!(verdicts(&[("reduce barrier", 19.0)]), [Verdict::Progress(19.0)]);
    for ranks in ["sleep", "sleep lock", "reduce ?", "stopped stopped", "sleep silent"] {
        assert_eq!(verdicts(&[(ranks, 99.0); 3])[2], Verdict::Inconclusive, "{ranks}");
    }
}

#[test]
fn ranks_get_five_minutes_to_find_each_other() {
    assert_eq!(verdicts(&[("init init", 299.0)]), [Verdict::Inconclusive]);
    assert_eq!(verdicts(&[("init sleep", 300.0)]), [Verdict::Hung(300.0)]);
    assert_eq!(verdicts(&[("init exited", 300.0)]), [Verdict::Inconclusive]);
}

#[test]
fn a_rank_that_has_just_exited_or_gone_silent_may_have_worked_until_then() {
    use Verdict::*;
    let exit = ["computes", "exited", "exited", "exited", "exited", "exited"];
    let silence = ["computes", "silent", "silent", "silent", "silent"];
    let after = |states: &[&str]| {
        let ranks = states.iter().map(|state| format!("reduce {state}")).collect_vec();
        verdicts(&ranks.iter().map(|ranks| (ranks.as_str(), 500.0)).collect_vec())
    };
    assert_eq!(after(&exit)[4..], [Progress(18.0), Hung(24.0)]);
    assert_eq!(after(&silence)[1..], [Unanswered, Unanswered, Progress(18.0), Hung(24.0)]);
}

#[test]
fn a_call_is_a_long_transfer_while_two_nodes_have_a_busy_network() {
    let last_verdict = |seconds, busy_nodes: &[usize]| {
        let mut detector = HangDetector::default();
        let judge = |&nodes_with_busy_network| {
            let stalled = snapshot("reduce reduce reduce", seconds);
            detector.judge(&StackSnapshot { nodes_with_busy_network, ..stalled }, Instant::now())
        };
        *busy_nodes.iter().map(judge).collect_vec().last().unwrap()
    };
    assert_eq!(last_verdict(60.0, &[2]), Verdict::Progress(0.0));
    assert_eq!(last_verdict(60.0, &[1, 2]), Verdict::Hung(60.0));
    assert_eq!(last_verdict(600.0, &[2]), Verdict::Hung(600.0));
}

#[test]
fn the_ranks_of_an_earlier_and_larger_launch_are_not_missed() {
    let answer =
        |ranks| NodeAnswer { stacks: snapshot(ranks, 30.0).stacks, ..NodeAnswer::default() };
    let both =
        StackSnapshot::of(vec![answer("exited exited exited exited"), answer("reduce barrier")]);
    assert_eq!(both.stacks, answer("reduce barrier").stacks);
}

#[test]
fn a_later_launch_replaces_the_exited_ranks_and_the_script_that_has_started_it() {
    let part = |state| Stacks { size: Some(1), groups: vec![StackGroup::of_rank(0, "n1", state)] };
    let earlier = [part(RankState::Launching), part(RankState::Exited)];
    assert_eq!(merge(earlier.clone()), part(RankState::Launching));
    let later = snapshot("reduce sleep", 30.0).stacks;
    assert_eq!(merge(earlier.into_iter().chain([later.clone()])), later);
}

#[test]
fn hangs_that_have_ended_make_one_remark() {
    let hangs = || [30.0, 300.0, 25.0].map(|it| hang("reduce sleep", it, it > 25.0)).to_vec();
    let lines = |has_succeeded| hang_findings(hangs(), has_succeeded).iter().join("\n");
    insta::assert_snapshot!(format!("{}\n\n{}", lines(false), lines(true)));
}
