//! The whole output of each table, from made-up data.

use insta::assert_snapshot;
use rankwise_analysis::{
    Acceptance, Analysis, MetricKey, MetricValue, Params, RunData, TaskData, TaskSummary,
};
use rankwise_model::bench::{Better, HplResult, Measurement, Scaling};
use rankwise_model::binding::{Binding, MemoryMode, MemoryPolicy, ObservedBinding, ThreadBinding};
use rankwise_model::check::NodeCheck;
use rankwise_model::hardware::GpuRef;
use rankwise_model::job::GpuTime;
use rankwise_model::telemetry::GpuSummary;
use rankwise_report::*;
use rankwise_testkit::{dgx_a100, frontier};
use serde::de::DeserializeOwned;
use serde_json::{Value, from_value, json};

/// Builds a value from its form in a record, with the fields in `changes` replaced.
fn with<T: DeserializeOwned>(mut base: Value, changes: Value) -> T {
    base.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
    from_value(base).unwrap()
}

fn measurement(changes: Value) -> Measurement {
    let triad = json!({
        "benchmark": "stream", "metric": "triad-f64", "host": "n1", "device": "cuda:0",
        "size": "2^28", "method": "kernel", "unit": "GB/s", "verified": true, "in_cache": false,
        "median": 3000.0, "passes": [2970.0, 3000.0, 3003.0], "runs_per_pass": 1, "limit": 4000.0,
    });
    with(triad, changes)
}

fn analysis_of(tasks: Vec<TaskSummary>) -> Analysis {
    Analysis::new(vec![RunData { name: "run".into(), tasks, ..RunData::default() }], None)
}

/// Returns the page without its style sheet and its version.
fn page_body(analysis: &Analysis) -> String {
    let page = html_page(analysis, |_| TaskData::default()).unwrap();
    page[page.find("<body>").unwrap()..page.find("<footer").unwrap()].to_owned()
}

#[test]
fn bench_lists_each_measurement_with_its_check() {
    let wrong = Measurement { verified: false, rate: None, ..measurement(json!({})) };
    let results = [
        measurement(json!({})),
        measurement(json!({"limit": null})),
        measurement(json!({"limit": null, "in_cache": true})),
        wrong.clone(),
    ];
    assert_snapshot!(bench_table(&results, false) + "\n" + &bench_table(&[wrong], false));
}

#[test]
fn bench_shows_the_gpus_state_and_a_rate_per_watt_only_after_a_second() {
    let sampled = |seconds: f64, power_cap: f64| {
        measurement(json!({"conditions": {
            "seconds": seconds, "samples": 9, "clock_mhz": 1755.0, "power_w": 500.0,
            "throttled": {"power_cap": power_cap, "power_brake": 0.0},
        }}))
    };
    let results = [sampled(0.2, 0.5), sampled(1.5, 0.0), measurement(json!({"device": "cpu"}))];
    assert_snapshot!(bench_table(&results, true));
}

#[test]
fn every_format_marks_a_result_from_the_cache() {
    let results = vec![measurement(json!({"limit": null, "in_cache": true}))];
    let bench = bench_table(&results, false);
    let mut data = TaskData::default();
    data.results = results;
    let analysis = analysis_of(vec![TaskSummary::new(data)]);
    for output in [bench, report_text(&analysis), results_csv(&analysis, b',').unwrap()] {
        assert!(output.contains("in-cache"), "{output}");
    }
    assert!(page_body(&analysis).contains(">in-cache</td>"));
}

/// Makes a strong-scaling study on 1 and 2 ranks with three repeats, whose rates are near `rate`.
fn study(name: &str, rate: f64) -> RunData {
    let mut tasks = Vec::new();
    for (ranks, speedup) in [(1, 1.0), (2, 1.875)] {
        for offset in [-1.0, 0.0, 2.0] {
            let mut task = TaskSummary::new(TaskData::default());
            task.index = Some(tasks.len() as u32);
            task.params = Params(vec![("ranks".into(), ranks.to_string())]);
            task.ranks = Some(ranks);
            task.values.push(MetricValue {
                key: MetricKey { metric: "rate".into(), unit: "MB/s".into(), ..Default::default() },
                better: Some(Better::Higher),
                median: Some(rate * speedup + offset),
                ..MetricValue::default()
            });
            tasks.push(task);
        }
    }
    RunData { name: name.into(), scaling: Some(Scaling::Strong), tasks, ..RunData::default() }
}

#[test]
fn a_study_has_the_same_results_as_text_csv_and_html() {
    let analysis = Analysis::new(vec![study("new", 400.0)], Some(&study("old", 320.0)));
    assert_snapshot!("study_text", report_text(&analysis));
    // The last digits of the confidence depend on the machine's math library.
    let confidence = analysis.rows[0].interval.unwrap().confidence;
    let csv = results_csv(&analysis, b',').unwrap();
    assert_snapshot!(
        "study_csv",
        csv.replace(&confidence.to_string(), &format!("{confidence:.2}"))
    );
    assert_snapshot!("study_html", page_body(&analysis));
}

#[test]
fn a_long_table_is_cut_and_names_the_flag_for_the_rest() {
    let mut task = TaskSummary::new(TaskData::default());
    for number in 0..201 {
        let key = MetricKey { metric: format!("m{number}"), ..MetricKey::default() };
        task.values.push(MetricValue { key, median: Some(1.0), ..MetricValue::default() });
    }
    let text = report_text(&analysis_of(vec![task]));
    assert!(text.ends_with("m199     1.000\n... and 1 more row; --csv lists them all\n"), "{text}");
}

#[test]
fn watch_shows_a_dash_for_what_a_gpu_does_not_report() {
    let silent = json!({
        "host": "n1", "gpu": {"name": "1"}, "facts": {}, "seconds": 600.0, "samples": 2,
        "values": {}, "trends": {}, "throttled_s": {}, "processes": [],
    });
    let process = |pid| json!({"pid": pid, "program": "python3"});
    let working = json!({
        "gpu": {"name": "0"}, "samples": 600, "energy_j": 270000.0,
        "facts": {"model": "NVIDIA H200", "memory_mib": 143156.0, "power_limit_w": 700.0},
        "values": {
            "busy_pct": [0.0, 83.0, 100.0], "sm_active_pct": 71.0, "dram_active_pct": 22.0,
            "memory_used_mib": 40960.0, "power_w": [80.0, 450.0, 698.0], "temperature_c": 74.0,
            "clock_mhz": 1755.0,
        },
        "trends": {"busy_pct": [0.0, 60.0, null, 100.0], "power_w": [80.0, 400.0, null, 698.0]},
        "throttled_s": {"power_cap": 42.0, "thermal_slowdown": 0.0},
        "processes": [{"pid": 7}, process(8), process(9), process(10)],
    });
    let gpus: [GpuSummary; 2] = [with(silent.clone(), working), from_value(silent).unwrap()];
    let processes = json!({
        "host": "n1", "rank": 0, "cpus": "0-15", "cpu_seconds": 780.0, "seconds": 600.0,
        "samples": 600, "values": {"cpu_cores": 1.3, "threads": 33.0, "resident_mib": 1229.0},
        "trends": {},
    });
    assert_snapshot!(watch_summary(Some(&from_value(processes).unwrap()), &gpus, true));
}

/// Makes the bindings of a rank with everything, and of one with only CPUs.
fn bindings() -> [Binding; 2] {
    let full = Binding {
        cpus: "48-51,176-179".parse().unwrap(),
        memory: MemoryPolicy { mode: MemoryMode::Preferred, nodes: [3].into() },
        gpus: vec![dgx_a100().gpus[0].named(0), GpuRef::unlocated("GPU-1234abcd-5678-90ef")],
        nics: vec!["mlx5_0".into(), "mlx5_1".into()],
        threads: Some(4),
    };
    [full, Binding { cpus: "16".parse().unwrap(), ..Binding::default() }]
}

#[test]
fn plan_and_bind_show_each_ranks_resources() {
    let lines = bindings().map(|binding| binding_line(&binding)).join("\n");
    assert_snapshot!(plan_table(&bindings()) + "\n" + &lines);
}

#[test]
fn where_shows_each_thread_and_how_many_more_gpus_are_visible() {
    let observe = |rank: u32, binding: Binding| {
        let threads = (0..2).zip(binding.cpus.iter());
        let thread = |(thread, hwt)| ThreadBinding { thread, hwt, cpus: binding.cpus.clone() };
        ObservedBinding {
            rank,
            host: "n1".into(),
            pid: 100 + rank,
            program: "app\x1b".into(),
            threads: threads.map(thread).collect(),
            visible_gpus: ["0", "1"].map(GpuRef::unlocated).into(),
            binding: binding.clone(),
            ..ObservedBinding::default()
        }
    };
    let [full, bare] = bindings();
    let ranks = [&observe(0, full), &observe(1, bare)];
    assert_snapshot!(where_table(&ranks, false) + "\n" + &where_table(&ranks, true));
}

#[test]
fn topo_draws_each_device_below_its_local_cpus() {
    let dgx = dgx_a100();
    let job = topology_tree(&dgx, &"0-31".parse().unwrap(), &[dgx.gpus[3].named(0)]);
    assert_snapshot!("topo_dgx_a100", job);
    let frontier = frontier();
    assert_snapshot!("topo_frontier", topology_tree(&frontier, &frontier.cpus(), &[]));
}

#[test]
fn check_gives_each_part_a_verdict_and_a_reason() {
    let healthy = json!({
        "kind": "gpu", "name": "0000:07:00.0", "model": "H200", "units": 132,
        "tested_memory": "135.2 GiB", "service": {"power_limit_w": 700.0},
        "ratings": {
            "bandwidth": {"value": 4400.0, "metric": "triad-f32"},
            "burn": {"value": 680000.0, "metric": "burn-bf16"},
        },
        "during_burn": {
            "seconds": 60.0, "samples": 60, "power_w": 691.0, "temperature_c": 68.0, "throttled": {},
        },
    });
    let node = |host: &str, changes: Value| NodeCheck {
        host: host.into(),
        parts: vec![with(healthy.clone(), changes)],
        ..NodeCheck::default()
    };
    let wrong = json!({
        "severity": "error", "code": "wrong-result", "subject": "", "message": "", "advice": "",
    });
    let in_use = json!({
        "ratings": {}, "tested_memory": null, "during_burn": null,
        "untested": "another process is using it",
    });
    let nodes =
        [node("n1", json!({})), node("n2", json!({"findings": [wrong]})), node("n3", in_use)];
    assert_snapshot!(acceptance_text(&Acceptance::judge(nodes)));
}

#[test]
fn devices_have_a_second_line_for_their_limits() {
    let devices: Vec<_> = from_value(json!([
        {
            "id": "cuda:0", "kind": "gpu", "name": "NVIDIA H200", "pci": "0000:07:00.0",
            "compute_units": 132, "memory_bytes": 150109880320_u64, "cache_bytes": 62914560,
            "has_f64": true, "limits": {"memory_gb_per_s": 4814.3, "fma_f64_gflop_per_s": 33454.1},
        },
        {
            "id": "cpu", "kind": "cpu", "name": "AMD EPYC", "compute_units": 1,
            "memory_bytes": 1 << 30, "has_f64": true, "limits": {},
        },
    ]))
    .unwrap();
    assert_snapshot!(device_list(&devices));
}

#[test]
fn hpl_shows_a_rate_only_if_its_residual_has_passed() {
    let result = |passed: Option<bool>, residual| HplResult {
        variant: "WR11C2R4".into(),
        n: 4096,
        nb: 256,
        p: 1,
        q: 2,
        seconds: Some(1.5),
        gflop_per_s: 30.55,
        residual,
        passed,
        ..HplResult::default()
    };
    let results =
        [result(Some(true), Some(0.0025)), result(Some(false), Some(41.0)), result(None, None)];
    assert_snapshot!(hpl_table(&results));
}

#[test]
fn gpu_times_have_a_suitable_unit_and_long_names_are_cut() {
    let time = |name: &str, calls, seconds| GpuTime { name: name.into(), calls, seconds };
    let times = [time(&"kernel".repeat(20), 4000, 12.0), time("memcpy HtoD", 2, 0.0005)];
    assert_snapshot!(gpu_times_table(&times));
    assert_eq!(gpu_times_table(&[]), "");
}
