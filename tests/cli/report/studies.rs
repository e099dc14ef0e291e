//! Repeats, baselines and scaling, from real jobs that print known numbers.

use itertools::Itertools;
use serde_json::json;

use super::{Folder, RATE};

#[test]
fn failed_tasks_are_listed_and_never_averaged_in() {
    let folder = Folder::new();
    let job = "command = ['sh', '-c', 'echo rate 10$0; [ $0 != 3 ]', '{repeat}']\nrepeats = 4\n";
    folder.write("job.toml", format!("{job}{RATE}")).sh("rankwise run job.toml");
    let report = folder.report("");
    let rate = report.result("rate");
    assert_eq!(
        (report.code, &rate["median"], &rate["unit"]),
        (Some(0), &json!(101.0), &json!("MB/s"))
    );
    assert_eq!(rate["values"], json!([100.0, 101.0, 102.0]));
    assert_eq!(
        (&rate["interval"]["low"], &rate["interval"]["high"]),
        (&json!(100.0), &json!(102.0))
    );
    assert_eq!(report.column("failed", "index"), [3]);
    let text = folder.sh("rankwise report").stdout;
    assert!(
        text.contains("warning[failed-task] task 3")
            && text.contains("100.0 to 102.0 (75% confidence)"),
        "{text}"
    );
}

#[test]
fn a_regression_must_be_beyond_noise_that_is_known() {
    let folder = Folder::new();
    folder.run_with_rates("old", &["100", "101", "99"]);
    for (place, (rates, outcome, code)) in [
        (&["90", "91", "89"][..], "regression", 1),
        (&["99", "100.5", "98"], "within-noise", 0),
        (&["110", "111", "109"], "improvement", 0),
        (&["50", "51"], "inconclusive", 0),
        (&["60", "80", "120"], "inconclusive", 0),
    ]
    .into_iter()
    .enumerate()
    {
        let report = folder
            .run_with_rates(&format!("new{place}"), rates)
            .report(&format!("new{place} --baseline old"));
        assert_eq!(
            (report.code, &report.result("rate")["baseline"]["outcome"]),
            (Some(code), &json!(outcome)),
            "{rates:?}"
        );
        assert_eq!(
            report.json()["verdict"].as_str().unwrap().contains("inconclusive"),
            outcome == "inconclusive"
        );
    }
    let broken = folder.run_with_rates("broken", &["fail"; 3]).report("broken --baseline old");
    assert_eq!((broken.code, broken.found("regression").len()), (Some(1), 1));
    assert_eq!(folder.report("old --baseline nowhere").code, Some(2));
    let lost = folder.run_with_rates("lost", &["nan"; 3]).report("lost --baseline old");
    assert_eq!(
        lost.found("regression"),
        ["the run: there is no result for rate, but the baseline has one"]
    );
}

#[test]
fn efficiency_is_against_the_ideal_of_the_kind_of_scaling() {
    let folder = Folder::new();
    let job = format!(
        "command = ['sh', '-c', 'echo rate $0 took $1 on $2', '{{rate}}', '{{took}}', '{{grid}}{{mode}}']\nlauncher = 'direct'\nwatch = false\nbind = false\n\
         cases = [{{ranks = 1, rate = 10, took = 8}}, {{ranks = 2, rate = 20, took = 4}}, {{ranks = 4, rate = 20, took = 8}}]\n\
         [sweep]\nmode = ['a', 'b']\n{RATE}[metrics.took]\npattern = 'took (\\S+)'\nbetter = 'lower'\n"
    );
    for (scaling, of_time) in [("strong", [1.0, 1.0, 0.25]), ("weak", [1.0, 2.0, 1.0])] {
        let ran = folder
            .write("job.toml", format!("scaling = '{scaling}'\n{job}"))
            .sh("rankwise run job.toml");
        assert_eq!(ran.code, Some(0), "{ran:#?}");
        let report = folder.report("");
        let efficiencies = |points: &serde_json::Value| {
            points
                .as_array()
                .unwrap()
                .iter()
                .map(|point| point["efficiency"].as_f64().unwrap())
                .collect_vec()
        };
        let curves = report.column("scaling", "points").iter().map(efficiencies).collect_vec();
        assert_eq!(curves, [[1.0, 1.0, 0.5], of_time].repeat(2), "{scaling}");
        assert_eq!(report.column("scaling", "params")[2], json!({"mode": "b"}));
        assert!(report.found("poor-scaling").iter().map(|line| &line[..7]).eq(["ranks=4"; 2]));
    }
}

#[test]
fn tasks_that_fail_do_not_join_different_problems_into_one_curve() {
    let folder = Folder::new();
    let job = "command = ['sh', '-c', 'echo rate 1; [ $0 = $1 ]', '{ranks}', '{n}']\nscaling = 'weak'\nlauncher = 'direct'\nbind = false\n[sweep]\nranks = [1, 2]\nn = [1, 2]\n";
    folder.write("job.toml", format!("{job}{RATE}")).sh("rankwise run job.toml");
    let report = folder.report("");
    assert!(
        report.column("scaling", "points").is_empty()
            && report.found("unsupported")[0].ends_with("holds for 1 other point"),
        "{report:#?}"
    );
}

#[test]
fn a_jobs_benchmarks_are_its_results_though_rankwise_is_on_no_path() {
    let folder = Folder::new();
    folder.sh("PATH=/usr/bin:/bin $(type -p rankwise) run --repeats 2 -- rankwise bench -d cpu stream --quick --elements 5003");
    let triad = folder.report("").result("triad-f64");
    assert_eq!(
        (&triad["basis"], triad["values"].as_array().unwrap().len()),
        (&json!("repeats"), 2)
    );
}

#[test]
fn a_program_that_prints_nothing_is_judged_by_its_wall_time() {
    let folder = Folder::new();
    folder.write("job.toml", "command = 'true'\nscaling = 'weak'\nlauncher = 'direct'\nbind = false\n[sweep]\nranks = [1, 2]\n").sh("rankwise run job.toml");
    assert_eq!(folder.report("").column("scaling", "metric"), ["wall-time"]);
}

#[test]
fn a_users_text_stays_text_in_a_spreadsheet_and_on_the_page() {
    let folder = Folder::new();
    let job = "command = ['echo', 'rate -1.5 {size}']\n[sweep]\nsize = ['=1+1', '<script>a,\"b</script>', -2]\n";
    folder.write("job.toml", format!("{job}{RATE}")).sh("rankwise run job.toml");
    let csv = folder.sh("rankwise report --csv --html page.html").stdout;
    let rows = csv
        .lines()
        .filter_map(|line| line.split_once(",,,rate,,-1.5,MB/s"))
        .map(|(start, _)| start);
    assert_eq!(rows.collect_vec(), ["'=1+1", "\"<script>a,\"\"b</script>\"", "-2"], "{csv}");
    assert!(folder.sh("rankwise report --tsv").stdout.starts_with("param_size\tdevice\t"));
    let page = std::fs::read_to_string(folder.path("page.html")).unwrap();
    assert!(page.contains("&lt;script&gt;") && !page.contains("<script"));
}

#[test]
fn a_reused_run_dir_stands_for_its_latest_run_also_as_a_baseline() {
    let folder = Folder::new();
    folder.run_with_rates("r", &["100", "101", "99"]).run_with_rates("r", &["50", "51", "49"]);
    assert_eq!(folder.report("r").result("rate")["median"], 50.0);
    assert_eq!(folder.report("r/run.json").result("rate")["median"], 100.0);
    assert_eq!(folder.report("r --baseline r/run.json").code, Some(1));
    let itself = folder.report("r/2* --baseline r");
    assert!(
        itself.code == Some(2) && itself.stderr.contains("compared with itself"),
        "{itself:#?}"
    );
}

#[test]
fn a_latest_run_of_a_newer_format_is_not_passed_over() {
    let folder = Folder::new();
    folder.ok("rankwise run --run-dir runs/old -- true; mkdir runs/new");
    folder.write("runs/new/run.json", r#"{"format":2,"started":"2100-01-01T00:00:00Z"}"#);
    for arguments in ["runs", "--run-dir runs", "runs/old --baseline runs"] {
        let report = folder.report(arguments);
        assert_eq!(report.code, Some(2), "{arguments}");
        assert!(report.found("unreadable-file")[0].contains("has format 2"), "{arguments}");
    }
}

#[test]
fn the_latest_run_is_the_default_and_a_page_overwrites_only_a_page() {
    let folder = Folder::new();
    assert_eq!(folder.report("").code, Some(2));
    folder.sh("rankwise watch -- false; rankwise bench -d cpu stream --quick --elements 5003; echo kept >gpu.log");
    assert_eq!(folder.report("").result("triad-f64")["basis"], "passes");
    assert_eq!(folder.report("--baseline rankwise-runs").code, Some(2));
    assert_eq!(folder.report("rankwise-runs/*").column("failed", "exit_code"), [1]);
    assert_eq!(
        folder.sh("rankwise report --html gpu.log; echo $?; cat gpu.log").stdout,
        "2\nkept\n"
    );
}
