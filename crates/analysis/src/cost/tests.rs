use jiff::Timestamp;
use rankwise_model::job::{Attempt, AttemptEnd, AttemptStart, Footprint, Grant, Hours, State};

use super::*;
use crate::params::Params;
use crate::usage::{BusyTime, Peaks, Usage};

const HOUR: i64 = 3600;

fn at(seconds: i64) -> Timestamp {
    Timestamp::from_second(seconds).unwrap()
}

/// An attempt on 2 nodes with 16 cores and 4 GPUs each, 64 GiB and a limit of 10 hours.
fn attempt(since: i64, end: Option<i64>) -> AttemptFacts {
    let grant = Grant {
        footprint: Footprint::uniform(2, 16, 4),
        since: at(since),
        limit_s: Some(36_000),
        memory_mib: Some(65_536),
    };
    let start = AttemptStart {
        at: at(since + 10),
        batch: 0,
        hosts: vec!["n1".into(), "n2".into()],
        from_checkpoint: Some(false),
    };
    let end = end.map(|end| AttemptEnd {
        at: at(end),
        outcome: State::Failed.into(),
        seconds: Some(1.0),
    });
    let attempt = Attempt { start: Some(start), grant: Some(grant), end, ..Attempt::default() };
    AttemptFacts { attempt, active_seconds: 1790.0, usage: Usage::default() }
}

fn request() -> Request {
    Request { ranks: 4, cores_per_rank: Some(8), gpus_per_rank: Some(1), ..Request::default() }
}

fn task(state: State, attempts: &[AttemptFacts]) -> TaskCost {
    TaskCost::new(Params::default(), state, request(), attempts, at(5 * HOUR))
}

fn cost(state: State, attempts: &[AttemptFacts]) -> Cost {
    Cost::of([task(state, attempts)].iter())
}

fn hours(wall_hours: f64) -> Hours {
    Footprint::uniform(2, 16, 4).held_for(wall_hours * 3600.0)
}

#[test]
fn an_attempt_costs_its_whole_allocation_from_before_its_start_until_its_end() {
    let cost = cost(State::Succeeded, &[attempt(0, Some(HOUR))]);
    assert_eq!(cost.used, Hours { node_hours: 2.0, core_hours: 32.0, gpu_hours: 8.0 });
    assert_eq!(cost, Cost { used: hours(1.0), requested: Some(hours(10.0)), ..Cost::default() });
}

#[test]
fn a_running_attempt_counts_until_now_and_a_lost_one_until_its_last_sign_of_life() {
    let running = cost(State::Running, &[attempt(3 * HOUR, None)]);
    assert_eq!((running.used, running.is_lower_bound), (hours(2.0), false));
    let lost = cost(State::Lost, &[attempt(0, None)]);
    assert_eq!((lost.used, lost.unsuccessful, lost.is_lower_bound), (hours(0.5), hours(0.5), true));
    let restarted = cost(State::Running, &[attempt(0, None), attempt(4 * HOUR, None)]);
    assert_eq!((restarted.used, restarted.lost_to_restarts), (hours(1.5), hours(0.5)));
}

#[test]
fn a_restart_loses_the_work_since_the_checkpoint_that_it_starts_from() {
    let lost = |saved: Option<i64>, is_started_afresh_later: bool| {
        let mut attempts = vec![attempt(HOUR, Some(3 * HOUR)), attempt(4 * HOUR, Some(5 * HOUR))];
        let second = &mut attempts[1].attempt;
        second.start.as_mut().unwrap().from_checkpoint = Some(true);
        second.checkpoint_saved = saved.map(at);
        attempts.extend(is_started_afresh_later.then(|| attempt(6 * HOUR, Some(7 * HOUR))));
        cost(State::Succeeded, &attempts).lost_to_restarts
    };
    assert_eq!(lost(Some(3 * HOUR), false), hours(0.0));
    assert_eq!(lost(Some(2 * HOUR), false), hours(1.0));
    assert_eq!(lost(Some(0), false), hours(2.0));
    assert_eq!(lost(None, false), hours(0.0));
    assert_eq!(lost(Some(3 * HOUR), true), hours(3.0));
}

#[test]
fn a_record_without_the_allocation_costs_at_least_its_request() {
    let mut old = attempt(-10, Some(HOUR));
    old.attempt.grant = None;
    let used = Hours { node_hours: 2.0, core_hours: 32.0, gpu_hours: 4.0 };
    assert_eq!(
        cost(State::Succeeded, &[old]),
        Cost { used, is_lower_bound: true, ..Cost::default() }
    );
}

#[test]
fn only_nodes_with_samples_can_be_idle() {
    let mut facts = attempt(0, Some(HOUR));
    facts.usage.cores = BusyTime { hosts: 1, seconds: 4.0 * 3600.0 };
    let idle = Idle { core_hours: Some(12.0), core_share: Some(0.75), ..Idle::default() };
    assert_eq!(cost(State::Succeeded, &[facts]).idle, idle);
}

/// A task of one hour whose fullest node took 10 GiB, and whose busiest rank 1.6 cores.
fn modest_task() -> TaskCost {
    let mut facts = attempt(0, Some(HOUR));
    facts.usage = Usage {
        cores: BusyTime { hosts: 2, seconds: 0.0 },
        peaks: Some(Peaks { memory_mib: 10_240.0, busy_cores: 1.6, is_saturated: false }),
        ranks_per_node: 2,
        ..Usage::default()
    };
    task(State::Succeeded, &[facts])
}

/// Returns the advised minutes, GiB and cores after `change` to one of two tasks.
fn advice(change: impl FnOnce(&mut TaskCost)) -> [Option<u64>; 3] {
    let mut tasks = [modest_task(), modest_task()];
    change(&mut tasks[1]);
    let next = NextRequest::of(&tasks);
    [(next.time_s, 60), (next.memory_mib, 1024), (next.cores_per_rank, 1)]
        .map(|(reduction, unit)| Some(reduction?.advised / unit))
}

fn peaks_of(task: &mut TaskCost) -> &mut Peaks {
    task.attempts[0].usage.peaks.as_mut().unwrap()
}

#[test]
fn advice_covers_the_largest_task_with_a_margin() {
    assert_eq!(advice(|_| {}), [Some(105), Some(16), Some(2)]);
    assert_eq!(advice(|it| it.attempts[0].seconds *= 2.0)[0], Some(195));
    assert_eq!(advice(|it| it.attempts.push(it.attempts[0]))[0], Some(195));
    assert_eq!(advice(|it| it.request.margin_s = 1800)[0], Some(135));
    assert_eq!(advice(|it| peaks_of(it).busy_cores = 3.02)[2], Some(3));
}

#[test]
fn a_request_that_fits_or_lacks_evidence_gets_no_advice() {
    for state in [State::Failed, State::TimedOut, State::Running, State::Pending] {
        assert_eq!(advice(|it| it.state = state), [None; 3]);
    }
    assert_eq!(advice(|it| it.attempts[0].seconds *= 5.0)[0], None);
    assert_eq!(advice(|it| it.attempts[0].limit_s = Some(72_000))[0], None);
    assert_eq!(advice(|it| peaks_of(it).is_saturated = true), [Some(105), Some(16), None]);
    let only_time = [Some(105), None, None];
    assert_eq!(advice(|it| it.attempts[0].usage.peaks = None), only_time);
    assert_eq!(advice(|it| it.attempts[0].usage.cores.hosts = 1), only_time);
    assert_eq!(advice(|it| it.request.is_exclusive = true), only_time);
}

#[test]
fn fewer_cores_come_only_with_the_memory_that_they_might_take_away() {
    assert_eq!(advice(|it| peaks_of(it).memory_mib = 60_000.0), [Some(105), Some(64), Some(2)]);
    assert_eq!(advice(|it| it.request.has_scratch = true), [Some(105), None, None]);
}
