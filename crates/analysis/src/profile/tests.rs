//! The rules on made-up ranks, for the cases that the captured runs do not have.

use std::collections::BTreeMap;

use itertools::Itertools;
use jiff::{SignedDuration, Timestamp};
use rankwise_model::finding::{Code, Entity, Finding, Severity};
use rankwise_model::hardware::GpuRef;
use rankwise_model::profile::Category::{self, *};
use rankwise_model::profile::{
    Breakdown, Frame, Origin, Profile, Restriction, Stack, StackTable, StackTime, ThreadRole,
};
use rankwise_model::run::Entry;
use rankwise_model::telemetry::{GpuFacts, GpuSummary, GpuUser, Quantity, TimeSeries};

use super::{Diagnosis, TimeSpent};
use crate::task::TaskData;

/// A stretch of seconds, and its shares.
type Phase<'a> = (usize, &'a [(Category, f64)]);

/// Returns a profile in which each category has one line of its own.
fn profile(rank: u32, phases: &[Phase]) -> Profile {
    let mut profile = Profile {
        host: format!("n{rank}"),
        rank,
        pids: [rank].into(),
        part_seconds: 1.0,
        ..Profile::default()
    };
    for &(seconds, shares) in phases {
        profile.parts.extend(vec![Breakdown::from_iter(shares.iter().copied()); seconds]);
        profile.samples += 40 * seconds as u64;
        for &(category, share) in shares {
            let frame = Frame {
                function: category.to_string().replace('-', "_"),
                file: "a.c".to_owned(),
                line: Some(category as u32 + 1),
                origin: Origin::Own,
            };
            let stack =
                Stack { role: ThreadRole::Lead, category, frames: vec![&frame], call: None };
            let time = StackTime {
                seconds: share * seconds as f64,
                last_seen: profile.parts.len() as f64,
            };
            profile.stacks.add(&stack, time);
        }
    }
    profile
}

fn mpi_rank(rank: u32, waiting: f64) -> Profile {
    profile(rank, &[(30, &[(Compute, 1.0 - waiting), (Mpi, waiting)])])
}

/// Returns the GPU of `rank`, with a utilization for each stretch of seconds.
fn gpu(rank: u32, busy: &[(usize, f64)], sm_active_while_busy: f64) -> Entry {
    let trend = busy.iter().flat_map(|&(seconds, busy)| vec![busy; seconds]).collect_vec();
    let mean = trend.iter().sum::<f64>() / trend.len() as f64;
    let time_series = TimeSeries {
        until: Some(Timestamp::UNIX_EPOCH + SignedDuration::from_secs(trend.len() as i64)),
        seconds: trend.len() as f64,
        samples: trend.len() as u64,
        values: [
            (Quantity::BusyPct, mean.into()),
            (Quantity::SmActivePct, (mean * sm_active_while_busy).into()),
        ]
        .into(),
        trends: [(Quantity::BusyPct, trend.iter().map(|&busy| Some(busy.into())).collect())].into(),
        part_seconds: Some(1.0),
    };
    Entry::Gpu(Box::new(GpuSummary {
        host: format!("n{rank}"),
        gpu: GpuRef::unlocated(0),
        facts: GpuFacts::default(),
        time_series,
        energy_j: None,
        throttled_s: BTreeMap::new(),
        error_counts: Default::default(),
        processes: vec![GpuUser { pid: rank, program: None, peak_memory_mib: None }],
    }))
}

fn task(
    profiles: impl IntoIterator<Item = Profile>,
    others: impl IntoIterator<Item = Entry>,
) -> TaskData {
    TaskData::of_entries(profiles.into_iter().map(|it| Entry::Profile(it.into())).chain(others))
}

fn findings(
    profiles: impl IntoIterator<Item = Profile>,
    others: impl IntoIterator<Item = Entry>,
) -> Vec<String> {
    let data = task(profiles, others);
    Diagnosis::of(&data).merge_findings(&data.findings).iter().map(Finding::to_string).collect()
}

#[test]
fn the_pop_metrics_follow_their_definitions() {
    let ranks =
        [0.1, 0.5, 0.5, 0.5].into_iter().zip(0..).map(|(waiting, rank)| mpi_rank(rank, waiting));
    let efficiency = Diagnosis::of(&task(ranks, [])).efficiency.unwrap();
    let values = [
        efficiency.load_balance,
        efficiency.communication_efficiency,
        efficiency.parallel_efficiency,
    ];
    assert_eq!(values.map(|value| (1e3 * value).round()), [667.0, 900.0, 600.0]);
}

#[test]
fn the_late_rank_is_named_with_more_work_a_shared_core_or_a_slower_core() {
    let with_late = |change: fn(&mut Profile)| {
        let mut ranks =
            (0..4).map(|rank| mpi_rank(rank, if rank == 2 { 0.0 } else { 0.5 })).collect_vec();
        for rank in &mut ranks {
            rank.core_speed = Some(500.0);
        }
        change(&mut ranks[2]);
        findings(ranks, []).concat()
    };
    insta::assert_snapshot!(
        [
            with_late(|late| late.core_speed = Some(470.0)),
            with_late(|late| late.core_wait_seconds = 15.0),
            with_late(|late| late.core_speed = Some(260.0)),
        ]
        .join("\n\n")
    );
}

#[test]
fn hardware_is_ruled_out_only_if_no_neighbour_could_slow_the_same_code_that_much() {
    let with_waiting = |waiting| findings([mpi_rank(0, 0.07), mpi_rank(1, waiting)], []).concat();
    let [mild, severe] = [0.43, 0.7].map(with_waiting);
    assert!(mild.contains("more work, unless another process slows the core"), "{mild}");
    assert!(severe.contains("more work, not slower hardware"), "{severe}");
}

#[test]
fn extra_work_that_is_spread_over_a_functions_lines_is_added_up() {
    let mut late = Profile { stacks: StackTable::default(), ..mpi_rank(1, 0.0) };
    let lines = (1..=12).map(|line| ("forces", line, if line == 5 { 3.0 } else { 2.0 }));
    for (function, line, seconds) in lines.chain([("integrate", 40, 5.0)]) {
        let (function, file) = (function.to_owned(), "a.c".to_owned());
        let frame = Frame { function, file, line: Some(line), origin: Origin::Own };
        let frames = vec![&frame];
        let stack = Stack { role: ThreadRole::Lead, category: Compute, frames, call: None };
        late.stacks.add(&stack, StackTime { seconds, last_seen: 30.0 });
    }
    let found = findings([mpi_rank(0, 0.7), late], []).concat();
    let expected = "83% of the time in forces (a.c:5) and other lines of that function";
    assert!(found.contains(expected), "{found}");
}

#[test]
fn noise_among_many_ranks_and_waits_for_shared_cores_raise_nothing() {
    let noisy = (0..4096).map(|rank| mpi_rank(rank, 0.12 + f64::from(rank % 11) / 100.0));
    assert_eq!(findings(noisy, []), [""; 0]);
    let taking_turns =
        (0..4).map(|rank| Profile { core_wait_seconds: 15.0, ..mpi_rank(rank, 0.5) });
    assert_eq!(findings(taking_turns, []), [""; 0]);
}

#[test]
fn on_shared_cores_a_poor_load_balance_is_named_although_the_late_rank_waits_too() {
    let sharing = |(waiting, rank)| Profile { core_wait_seconds: 15.0, ..mpi_rank(rank, waiting) };
    let found = findings([0.86, 0.88, 0.86, 0.65].into_iter().zip(0..).map(sharing), []).concat();
    assert!(found.starts_with("warning[load-imbalance] n3 rank 3"), "{found}");
}

#[test]
fn under_nccl_the_straggler_is_the_rank_whose_gpu_does_not_spin() {
    let nccl = |rank, shares| Profile { uses_nccl: true, ..profile(rank, &[(30, shares)]) };
    let waits: &[_] = &[(GpuWait, 0.9), (GpuLaunch, 0.1)];
    let healthy = [gpu(0, &[(30, 100.0)], 0.85), gpu(1, &[(30, 100.0)], 0.88)];
    let logs: &[_] = &[(GpuWait, 0.6), (GpuLaunch, 0.1), (Compute, 0.3)];
    assert_eq!(findings([nccl(0, logs), nccl(1, waits)], healthy), [""; 0]);

    let with_straggler = [gpu(0, &[(30, 100.0)], 0.5), gpu(1, &[(30, 60.0)], 0.88)];
    let sleeps: &[_] = &[(GpuWait, 0.5), (GpuLaunch, 0.05), (OtherWait, 0.45)];
    insta::assert_snapshot!(
        findings([nccl(0, waits), nccl(1, sleeps)], with_straggler).join("\n\n")
    );
}

#[test]
fn a_wait_that_leaves_the_gpu_busy_is_no_fault() {
    for category in [Input, FileIo, GpuCopy, GpuAlloc, GpuWait, OtherWait, Mpi] {
        let shares = [(category, 0.7), (GpuLaunch, 0.3)];
        let ranks = [0, 1].map(|rank| profile(rank, &[(30, &shares)]));
        let gpus = [0, 1].map(|rank| gpu(rank, &[(30, 98.0)], 0.9));
        assert_eq!(findings(ranks, gpus), [""; 0], "{category}");
    }
}

#[test]
fn the_start_up_is_not_judged_until_it_takes_minutes() {
    let with_startup = |seconds| {
        let phases: [Phase; 3] =
            [(seconds, &[(Startup, 1.0)]), (10, &[(FileIo, 1.0)]), (8, &[(GpuWait, 1.0)])];
        let subject =
            [Entity::Host("n0".to_owned()), Entity::Gpu { name: "0".to_owned(), address: None }];
        let recorded = Finding::new(Severity::Warning, Code::StarvedGpu, subject, "m", "a");
        let gpu = gpu(0, &[(seconds + 10, 0.0), (8, 100.0)], 0.9);
        findings([profile(0, &phases)], [gpu, Entry::Finding(recorded)])
    };
    assert_eq!(with_startup(20), [""; 0]);
    insta::assert_snapshot!(with_startup(240).concat());
}

#[test]
fn a_tool_that_waits_for_its_daemon_does_not_starve_the_gpu() {
    let mut tool = profile(0, &[(20, &[(OtherWait, 1.0)])]);
    let call = Frame {
        function: "syscall".to_owned(),
        file: "libc.so.6".to_owned(),
        line: None,
        origin: Origin::Library,
    };
    let stack = Stack {
        role: ThreadRole::Lead,
        category: OtherWait,
        frames: vec![&call],
        call: Some(&call),
    };
    let users = tool.clone();
    tool.stacks = StackTable::default();
    tool.stacks.add(&stack, StackTime { seconds: 20.0, last_seen: 20.0 });
    let idle = || [gpu(0, &[(20, 0.0)], 0.0)];
    assert_eq!((findings([tool], idle()).len(), findings([users], idle()).len()), (0, 1));
}

#[test]
fn without_running_stacks_no_efficiency_is_claimed() {
    let restriction =
        Restriction { lacks_running_stacks: true, cause: "c".to_owned(), ..Restriction::default() };
    let ranks = [0, 1].map(|rank| Profile {
        restriction: Some(restriction.clone()),
        ..mpi_rank(rank, 0.6 * f64::from(rank))
    });
    let diagnosis = Diagnosis::of(&task(ranks, []));
    assert_eq!(diagnosis.efficiency, None);
    assert_eq!(diagnosis.findings.iter().map(|it| it.code).collect_vec(), [Code::NotProfiled]);
}

#[test]
fn growth_is_in_seconds_for_a_longer_run_and_in_shares_for_more_ranks() {
    let spent = |phases: &[Phase]| TimeSpent::of(&task([profile(0, phases)], []).profile).unwrap();
    let usual = spent(&[(20, &[(Compute, 0.9), (Mpi, 0.1)])]);
    let growth =
        |phases: &[Phase], is_scaling| spent(phases).growth(&usual, is_scaling).map(|it| it.text);
    assert_eq!(
        growth(&[(40, &[(Compute, 0.95), (Mpi, 0.05)])], false).unwrap(),
        "compute grew from 18.0 s to 38.0 s, most of all in compute (a.c)"
    );
    assert_eq!(
        growth(&[(10, &[(Compute, 0.45), (Mpi, 0.55)])], true).unwrap(),
        "mpi grew from 10% to 55% of the time, most of all in mpi (a.c)"
    );
    assert_eq!(growth(&[(20, &[(Compute, 0.88), (Mpi, 0.12)])], false), None);
}
