//! The rules on series of samples, one a second.

use rankwise_model::finding::Entity;
use rankwise_model::telemetry::Quantity::{self, *};

use super::*;

/// A healthy card at its power cap.
const WORKING: [(Quantity, f64); 15] = [
    (BusyPct, 100.0),
    (MemoryBusyPct, 40.0),
    (PowerW, 701.0),
    (PowerCap, 1.0),
    (TemperatureC, 70.0),
    (ClockMhz, 1400.0),
    (MemoryUsedMib, 60_000.0),
    (LinkGeneration, 5.0),
    (LinkWidth, 16.0),
    (CpuLoadPct, 100.0),
    (ThermalSlowdown, 0.0),
    (HardwareSlowdown, 0.0),
    (PowerBrake, 0.0),
    (EccCorrected, 7.0),
    (EccUncorrected, 1.0),
];
const RESTING: &[(Quantity, f64)] =
    &[(BusyPct, 0.0), (PowerW, 70.0), (LinkGeneration, 1.0), (CpuLoadPct, 0.0), (ClockMhz, 345.0)];

fn working(seconds: usize, changes: &[(Quantity, f64)]) -> Vec<Observation> {
    let sample = WORKING.iter().chain(changes).copied().collect();
    vec![Observation { seconds: 1.0, sample, has_process: true, ..Observation::default() }; seconds]
}

fn health_with(env: &[(&str, &str)]) -> Health {
    let facts = GpuFacts {
        model: None,
        driver: None,
        memory_mib: Some(80_000.0),
        power_limit_w: Some(700.0),
        slowdown_temperature_c: Some(89.0),
        link_generation: Some(5.0),
        link_width: Some(16.0),
    };
    let limits = Limits::from_env(&env.iter().copied().collect()).unwrap();
    Health::new(Entity::Gpu { name: "0".to_owned(), address: None }.into(), facts, limits)
}

/// Returns the codes that are raised on the way, and after `|` those that are raised at the end.
fn judged_with(env: &[(&str, &str)], phases: &[Vec<Observation>]) -> String {
    let mut health = health_with(env);
    let live: Vec<_> =
        phases.concat().iter().flat_map(|observation| health.observe(observation)).collect();
    let codes = |findings: Vec<Finding>| {
        findings.iter().map(|found| found.code.to_string()).collect::<Vec<_>>().join(" ")
    };
    format!("{}|{}", codes(live), codes(health.conclude()))
}

fn judged(phases: &[Vec<Observation>]) -> String {
    judged_with(&[], phases)
}

#[test]
fn a_card_at_its_power_cap_an_idle_slow_link_and_old_errors_are_healthy() {
    assert_eq!(judged(&[working(100, RESTING), working(600, &[]), working(100, RESTING)]), "|");
}

#[test]
fn a_gpu_is_idle_only_if_it_never_worked() {
    let mut unused = working(3, RESTING);
    unused.iter_mut().for_each(|observation| observation.has_process = false);
    assert_eq!(judged(&[unused.clone()]), "|idle-gpu");
    assert_eq!(judged(&[unused[..1].to_vec()]), "|", "too short to tell");
    assert_eq!(judged(&[unused.clone(), working(1, &[]), unused]), "|");
    assert_eq!(
        [judged(&[working(5, RESTING)]), judged(&[working(12, RESTING)])],
        ["|", "|idle-gpu"]
    );
}

#[test]
fn a_gpu_is_starved_if_it_mostly_waits_for_a_saturated_cpu() {
    let starved = |seconds| working(seconds, &[(BusyPct, 0.0)]);
    assert_eq!(judged(&[starved(20)]), "|starved-gpu");
    assert_eq!(judged(&[starved(400)]), "starved-gpu|");
    assert_eq!(judged(&[starved(120), working(600, &[])]), "|", "a slow start");
    assert_eq!(
        judged(&[working(20, &[(BusyPct, 10.0), (CpuLoadPct, 20.0)])]),
        "|",
        "it waits for something else"
    );
}

#[test]
fn a_busy_gpu_without_traffic_is_stalled_only_at_low_power() {
    let spinning = |seconds, power| working(seconds, &[(MemoryBusyPct, 0.0), (PowerW, power)]);
    assert_eq!(judged(&[working(600, &[]), spinning(31, 130.0)]), "stalled-gpu|");
    assert_eq!(judged(&[working(600, &[]), spinning(10, 130.0), working(9, &[])]), "|");
    assert_eq!(judged(&[spinning(100, 400.0)]), "|");
}

#[test]
fn a_slowdown_is_named_by_its_cause_and_a_flicker_is_not() {
    let after = |seconds, changes: &[_]| judged(&[working(9, &[]), working(seconds, changes)]);
    assert_eq!(after(1, &[(HardwareSlowdown, 1.0)]), "|");
    assert_eq!(after(2, &[(HardwareSlowdown, 1.0), (PowerBrake, 1.0)]), "hardware-slowdown|");
    assert_eq!(
        after(2, &[(HardwareSlowdown, 1.0), (ThermalSlowdown, 1.0), (TemperatureC, 90.0)]),
        "thermal-slowdown hot-gpu|"
    );
}

#[test]
fn flickers_of_the_hardwares_flag_do_not_add_up() {
    let flagged = |samples| working(samples, &[(HardwareSlowdown, 1.0)]);
    assert_eq!(
        judged(&[flagged(2), working(9, &[]), flagged(2), working(1, &[]), flagged(2)]),
        "|"
    );
    assert_eq!(judged(&[flagged(3)]), "hardware-slowdown|");
}

#[test]
fn a_link_below_its_capability_counts_under_load() {
    assert_eq!(judged(&[working(5, &[(LinkWidth, 8.0)])]), "|slow-link");
    let mut under_mig = working(5, RESTING);
    under_mig
        .iter_mut()
        .for_each(|observation| observation.sample.retain(|&quantity, _| quantity != BusyPct));
    assert_eq!(judged(&[under_mig]), "|", "its load is not known");
    assert_eq!(
        judged(&[working(50, &[]), working(2, &[(LinkGeneration, 1.0)])]),
        "|",
        "the busy share lags"
    );
}

#[test]
fn each_new_error_is_told_once() {
    let mut failing =
        working(3, &[(EccCorrected, 9.0), (EccUncorrected, 2.0), (MemoryUsedMib, 79_000.0)]);
    failing.iter_mut().for_each(|observation| {
        (observation.xids, observation.foreign_pids) = (vec![48], vec![4711])
    });
    assert_eq!(
        judged(&[working(1, &[]), failing]),
        "memory-nearly-full ecc-errors ecc-errors xid-error foreign-process|"
    );
}

#[test]
fn a_benchmark_is_warned_of_heat_but_not_of_the_power_cap_or_a_flicker() {
    let codes = |throttled: &[(Quantity, f64)]| {
        let during = Conditions {
            seconds: 0.2,
            samples: 20,
            throttled: throttled.iter().copied().collect(),
            ..Default::default()
        };
        Health::of_benchmark(&Subject::default(), &during)
            .iter()
            .map(|found| found.code)
            .collect::<Vec<_>>()
    };
    assert_eq!(codes(&[(PowerCap, 1.0), (HardwareSlowdown, 0.2)]), []);
    assert_eq!(codes(&[(ThermalSlowdown, 0.5)]), [Code::ThermalSlowdown]);
    assert_eq!(codes(&[(HardwareSlowdown, 1.0)]), [Code::HardwareSlowdown]);
}

#[test]
fn the_users_thresholds_replace_the_devices() {
    let strict =
        [("GPU_TEMP_WARNING", "70"), ("GPU_CLOCK_WARNING", "1410"), ("GPU_POWER_WARNING", "400")];
    assert_eq!(judged_with(&strict, &[working(5, &[])]), "hot-gpu high-power|low-clock");
    let lenient = [
        ("GPU_PCIE_GEN_WARNING", "3"),
        ("GPU_PCIE_WIDTH_WARNING", "2"),
        ("GPU_TEMP_WARNING", "95"),
    ];
    assert_eq!(
        judged_with(
            &lenient,
            &[working(5, &[(LinkGeneration, 3.0), (LinkWidth, 4.0), (TemperatureC, 90.0)])]
        ),
        "|"
    );
    assert!(
        Limits::from_env(&[("GPU_TEMP_WARNING", "78C")].into_iter().collect())
            .unwrap_err()
            .contains("'78C'")
    );
}

#[test]
fn every_finding_says_what_happened_and_what_to_do() {
    let changed = |changes| working(301, changes);
    let mut foreign = working(5, &[]);
    for (observation, xid) in foreign.iter_mut().zip([13, 45, 63, 79, 999]) {
        observation.foreign_pids = vec![4242];
        observation.xids = vec![xid];
    }
    let mut unused = changed(RESTING);
    for observation in &mut unused {
        observation.has_process = false;
    }
    let runs = [
        changed(&[(BusyPct, 20.0), (MemoryUsedMib, 79_000.0)]),
        changed(&[(MemoryBusyPct, 0.0), (PowerW, 130.0), (ClockMhz, 900.0)]),
        changed(&[
            (ThermalSlowdown, 1.0),
            (PowerBrake, 1.0),
            (TemperatureC, 91.0),
            (LinkWidth, 8.0),
            (PowerW, 760.0),
        ]),
        [working(1, &[]), working(1, &[(EccCorrected, 9.0), (EccUncorrected, 2.0)])].concat(),
        changed(RESTING),
        unused,
        foreign,
    ];
    let mut lines = String::new();
    for run in runs {
        let mut health =
            health_with(&[("GPU_CLOCK_WARNING", "1000"), ("GPU_POWER_WARNING", "750")]);
        let mut findings: Vec<_> =
            run.iter().flat_map(|observation| health.observe(observation)).collect();
        findings.extend(health.conclude());
        lines.extend(findings.iter().map(|finding| format!("{finding}\n")));
    }
    insta::assert_snapshot!(lines);
}
