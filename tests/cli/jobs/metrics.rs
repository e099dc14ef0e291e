//! Metrics and sweeps that are given on the command line.

use serde_json::{Value, json};

use super::Project;

#[test]
fn a_metric_is_read_from_a_coloured_progress_bar() {
    let project = Project::here("");
    project
        .program("app", r"printf '[1/2, loss=0.9]\r[2/2, \033[1mloss\033[0m=0.5]\033[0m n=1,234'");
    let ran =
        project.sh(r"rankwise run --json --metric 'l=loss=(\S+)' --metric 'n=n=(\S+)' -- app");
    assert_eq!(ran.column("tasks", "metrics"), [json!({"l": 0.5})]);
    assert!(ran.stdout.contains("may be a decimal comma"), "{ran:?}");
}

#[test]
fn a_metric_with_a_direction_is_judged_against_a_baseline() {
    let project = Project::here("");
    let ran = project.sh(
        r"for v in 100 50; do
            rankwise run -r 3 --run-dir p$v --metric 'perf=(\S+) steps' --better perf=higher -- echo $v steps >&2
          done
          rankwise report p50 -b p100",
    );
    assert!(ran.code == Some(1) && ran.stdout.contains("error[regression]"), "{ran:?}");
}

#[test]
fn flags_describe_a_job_files_metric_and_keep_its_other_keys() {
    let project = Project::here(
        "command = 'echo 5'\nmetrics.rate = { pattern = '(.+)', unit = 'ns/day', take = 'max' }",
    );
    project.ok("rankwise run job.toml --run-dir r --weak-scaling rate=flat");
    let job: Value = serde_json::from_str(&project.read("r/job.json")).unwrap();
    let keys = ["unit", "take", "better", "weak-scaling"];
    assert_eq!(keys.map(|key| &job["metrics"]["rate"][key]), ["ns/day", "max", "higher", "flat"]);
}

#[test]
fn a_sweep_in_hydras_syntax_has_hydras_tasks() {
    let project = Project::here("");
    let ran =
        project.sh("rankwise run --json -s 'l=[1,2],[3,4]' -s 's=range(0,2)' -- echo {l} {s}");
    let tasks = [("[1,2]", 0), ("[1,2]", 1), ("[3,4]", 0), ("[3,4]", 1)];
    assert_eq!(ran.column("tasks", "params"), tasks.map(|(l, s)| json!({"l": l, "s": s})));
}

#[test]
fn tasks_that_run_side_by_side_may_not_share_a_metrics_file() {
    let job = |file: &str| {
        format!(
            "command = ['sh', '-c', 'echo {{i}} > \"$0\"', '{file}']\nsweep.i = [1, 2]\n\
             metrics.v = {{ file = '{file}', pattern = '(.+)' }}"
        )
    };
    let project = Project::here(&job("{here}/result"));
    for command in ["submit --dry-run", "run --cores-per-rank 1 --gpus-per-rank 1"] {
        let ran = project.sh(&format!("rankwise {command} job.toml"));
        assert!(
            ran.code == Some(2) && ran.stderr.contains("one file for several tasks"),
            "{ran:?}"
        );
    }
    let values = [json!({"v": 1.0}), json!({"v": 2.0})];
    let ran = project.sh("rankwise run job.toml --json --cores-per-rank 1 --at-once 1");
    assert_eq!(ran.column("tasks", "metrics"), values);
    project.write("job.toml", &job("{here}/result-{i}"));
    let ran = project.sh("rankwise run job.toml --json --cores-per-rank 1");
    assert_eq!(ran.column("tasks", "metrics"), values);
}

#[test]
fn a_resumed_task_takes_its_own_earlier_file_and_not_another_tasks() {
    let project = Project::here(
        "command = 'work {i} {checkpoint}'\nsweep.i = [1, 2]\n\
         metrics.own = { file = '{checkpoint}/result', pattern = '(.+)' }\n\
         metrics.shared = { file = '{here}/result', pattern = '(.+)' }",
    );
    project.program(
        "work",
        r#"[ -e "$2/result" ] && exit; sleep 0.05; echo $1 | tee "$2/result" result; [ $1 = 2 ]"#,
    );
    let ran = project.sh("rankwise run job.toml >&2; rankwise resume --json");
    let values = [json!({"own": 1.0}), json!({"own": 2.0, "shared": 2.0})];
    assert_eq!(ran.column("tasks", "metrics"), values);
}
