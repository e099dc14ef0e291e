//! What a report may conclude from a metric, given its direction, its unit and its kind of scaling.

use itertools::Itertools;
use serde_json::{Value, json};

use super::Folder;
use crate::Ran;

const FLAT_RATE: &str = "command = 'echo 100 timesteps/s'\nscaling = 'weak'\nlauncher = 'none'\n\
    bind = false\nwatch = false\nsweep.ranks = [1, 2, 4]\n[metrics.perf]\npattern = '(\\S+) timesteps/s'\n";

fn along_first_curve(report: &Ran, field: &str) -> Value {
    let points = report.json()["scaling"][0]["points"].take();
    points.as_array().unwrap().iter().map(|point| point[field].clone()).collect()
}

#[test]
fn a_rate_of_unknown_kind_has_no_weak_scaling_efficiency_until_the_report_is_told() {
    let folder = Folder::new();
    folder.write("job.toml", format!("{FLAT_RATE}better = 'higher'")).ok("rankwise run job.toml");
    let asked = folder.report("--html page.html");
    assert_eq!(along_first_curve(&asked, "median"), json!([100.0, 100.0, 100.0]));
    for guess in ["ideal", "speedup", "efficiency"] {
        assert_eq!(along_first_curve(&asked, guess), json!([null, null, null]));
    }
    assert_eq!(asked.column("findings", "code"), ["unjudged-metric"]);
    let page = folder.read("page.html");
    assert!(page.contains("perf, weak scaling") && !page.contains("perf, efficiency"));
    let text = folder.sh("rankwise report").stdout;
    assert!(text.contains("--weak-scaling perf=flat") && !text.contains('%'), "{text}");

    let flat = folder.report("--weak-scaling perf=flat");
    assert_eq!(along_first_curve(&flat, "efficiency"), json!([1.0, 1.0, 1.0]));
    assert!(flat.column("findings", "code").is_empty());
    let linear = folder.report("--weak-scaling perf=linear");
    assert_eq!(along_first_curve(&linear, "efficiency"), json!([1.0, 0.5, 0.25]));
}

#[test]
fn the_job_can_say_that_a_rate_stays_flat() {
    let folder = Folder::new();
    folder.write("job.toml", format!("{FLAT_RATE}weak-scaling = 'flat'"));
    let report = folder.ok("rankwise run job.toml").report("");
    assert_eq!(along_first_curve(&report, "efficiency"), json!([1.0, 1.0, 1.0]));
}

#[test]
fn a_scaling_study_says_when_the_wall_time_stands_in_for_a_metric() {
    let folder = Folder::new();
    let report = folder.write("job.toml", FLAT_RATE).ok("rankwise run job.toml").report("");
    assert_eq!(
        report.found("unjudged-metric"),
        [
            "perf: a metric without a direction has no scaling curve, and the wall time is used instead"
        ]
    );
    assert_eq!(folder.report("--better perf=lower").column("scaling", "metric"), ["perf"]);
    for (flags, complaint) in [
        ("--better pref=lower", "the metrics are perf"),
        ("--better perf=up", "NAME=lower or NAME=higher"),
        ("--better perf=lower --weak-scaling perf=flat", "is for rates"),
    ] {
        let refused = folder.report(flags);
        assert!(refused.code == Some(2) && refused.stderr.contains(complaint), "{refused:#?}");
    }
}

#[test]
fn a_loss_has_no_scaling_curve_whatever_its_name() {
    let folder = Folder::new();
    let job = "command = 'echo loss=0.3'\nscaling = 'strong'\nlauncher = 'none'\nbind = false\n\
               sweep.ranks = [1, 4]\nmetrics.best = { pattern = 'loss=(\\S+)', better = 'lower' }";
    let report = folder.write("job.toml", job).ok("rankwise run job.toml").report("");
    assert_eq!(report.column("scaling", "metric"), ["wall-time"]);
}

#[test]
fn a_comparison_names_a_metric_that_it_cannot_judge_and_can_be_told_its_direction() {
    let folder = Folder::new();
    folder.ok(r"for v in 100 50; do
        rankwise run -r 3 --run-dir p$v --metric 'perf=(\S+) steps' -- echo $v steps; done");
    let open = folder.report("p50 -b p100");
    let verdict = open.json()["verdict"].to_string();
    assert!(!verdict.contains("No worse") && verdict.contains("direction: perf"), "{verdict}");
    assert_eq!(
        open.result("perf")["baseline"],
        json!({"median": 100.0, "change": -0.5, "outcome": "unjudged"})
    );
    assert_eq!(open.found("unjudged-metric").len(), 1);
    let directed = folder.report("p50 -b p100 --better perf=higher");
    assert_eq!(
        (directed.code, directed.column("findings", "code")),
        (Some(1), vec![json!("regression")])
    );
}

#[test]
fn a_baseline_with_nothing_comparable_is_an_error() {
    let folder = Folder::new();
    folder.ok("for n in 1 2; do rankwise run --run-dir n$n -s n=$n -- echo {n}; done");
    let report = folder.report("n2 -b n1");
    assert_eq!((report.code, report.found("not-comparable").len()), (Some(2), 1));
}

#[test]
fn an_unlucky_seed_is_not_slow_and_a_row_counts_the_seeds_that_diverged() {
    let folder = Folder::new();
    let script = "case $1$2 in a4) v=.45;; a*) v=.30;; b3) v=.2;; *) v=nan;; esac; echo loss=$v";
    let job = "command = 'sh train.sh {lr} {repeat}'\nrepeats = 5\nwatch = false\nsweep.lr = ['a', 'b']\n\
               metrics.best = { pattern = 'loss=(\\S+)', better = 'lower' }";
    folder.write("train.sh", script).write("job.toml", job).ok("rankwise run job.toml");
    let report = folder.report("--html page.html");
    assert_eq!(report.found("slow-repeat"), [""; 0]);
    assert_eq!(report.column("results", "repeats"), [5, 5, 5, 5]);
    assert_eq!(report.column("results", "repeats_with_value"), [5, 5, 5, 1]);
    assert!(folder.read("page.html").contains("1 of 5 repeats"));
    assert!(folder.sh("rankwise report").stdout.contains("1 of 5 repeats"));
    assert_eq!(folder.csv_column("", "repeats_with_value"), ["5", "5", "5", "1"]);
}

#[test]
fn a_result_from_the_cache_keeps_its_mark() {
    let folder = Folder::new();
    // The mark is set here, because not every machine tells the size of its cache.
    folder.ok(r#"rankwise bench -d cpu stream --quick --elements 5003 --run-dir r
        sed -i 's/"in_cache":false/"in_cache":true/' r/entries/*"#);
    assert_eq!(folder.report("r --html page.html").result("triad-f64")["in_cache"], true);
    assert!(folder.read("page.html").contains("in-cache"));
    assert!(folder.sh("rankwise report r").stdout.contains("in-cache"));
    assert_eq!(folder.csv_column("r", "cache").iter().unique().collect_vec(), ["in-cache"]);
}
