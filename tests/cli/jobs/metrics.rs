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
    let tasks = [([1, 2], 0), ([1, 2], 1), ([3, 4], 0), ([3, 4], 1)];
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

#[test]
fn metrics_come_from_json_lines_and_from_formulas() {
    let project = Project::here(
        "command = 'train {output}'\nsweep.batch = [8]\n\
         metrics.tokens-per-sample = { formula = 'tokens / batch' }\n\
         metrics.loss = { key = 'val.loss', take = 'min' }\n\
         metrics.tokens = { key = 'tokens', file = 'result.json' }",
    );
    project.program(
        "train",
        r#"for loss in 3 1 2; do echo "{\"val\": {\"loss\": $loss}}"; done; printf '{\n"tokens": 64\n}' > "$1/result.json""#,
    );
    let ran = project.sh("rankwise run job.toml --json");
    let values = json!({"loss": 1.0, "tokens": 64.0, "tokens-per-sample": 8.0});
    assert_eq!(ran.column("tasks", "metrics"), [values]);

    let ran = project.sh("rankwise run job.toml --metric 'x=formula:tokens-per-sample * 2'");
    let hint = "uses per, which has no value here. It can use {tokens-per-sample}, loss, tokens";
    assert!(ran.code == Some(2) && ran.stderr.contains(hint), "{ran:?}");
}

#[test]
fn a_running_task_shows_its_latest_values_and_keeps_them_when_it_is_stopped() {
    let project = Project::here(
        "command = 'train {last} {output}'\nsweep.last = ['0.25', 'nan']\nresources.cores-per-rank = 1\n\
         metrics.loss = { pattern = 'loss=(\\S+)' }\nmetrics.step = { key = 'step', file = 'state.json' }",
    );
    // The last number is cut off, and the file is rewritten.
    project.program(
        "train",
        r#"echo '{"step": 1}' > "$2/state.json"; printf "loss=0.5\nloss=$1\nloss=0.1"
        await test -e go; echo '{"step": 2}' > "$2/state.json"; touch rewritten$1; sleep 600"#,
    );
    let ran = project.sh("rankwise run job.toml --run-dir r > /dev/null 2>&1 &
        await 'rankwise status r --csv | grep -cE \"running,[^,]*,(0.25|NaN),1,\" | grep 2' 
        rankwise status r >&2; touch go
        await test -e rewritten0.25 -a -e rewrittennan; rankwise cancel r --json");
    let values = [json!({"loss": 0.25, "step": 2.0}), json!({"loss": null, "step": 2.0})];
    assert_eq!(ran.column("tasks", "metrics"), values, "{ran:?}");
    assert!(ran.stderr.contains("stop it with: rankwise cancel r --task 1"), "{ran:?}");
    assert_eq!(
        project.sh("rankwise report r --json").column("results", "metric"),
        [Value::Null; 0]
    );
}

#[test]
fn a_metric_is_taken_again_from_the_logs_after_a_wrong_pattern() {
    let project = Project::here(
        "command = 'echo Performance: 9 tau/day, {n}00 timesteps/s'\nsweep.n = [1, 2]\n\
         metrics.rate = { pattern = 'Performance: (\\S+) timesteps/s', better = 'higher' }\n\
         metrics.tau = { pattern = '(\\S+) tau' }",
    );
    assert!(project.sh("rankwise run job.toml").stderr.contains("missing-metric"));
    let corrected = r"--metric 'rate=(\S+) timesteps/s' --metric 'ratio=formula:rate / tau * 9'";
    let ran = project.sh(&format!("rankwise status --json --sort rate {corrected}"));
    let values = [200.0, 100.0].map(|rate| json!({"rate": rate, "tau": 9.0, "ratio": rate}));
    assert_eq!(ran.column("tasks", "metrics"), values);
    assert!(!ran.stdout.contains("missing-metric"), "{ran:?}");
    let report = project.sh(&format!("rankwise report --csv {corrected}")).stdout;
    assert!(report.contains("2,,,rate,,200,"), "{report}");
}

#[test]
fn status_sorts_and_writes_a_row_for_each_task_without_secrets_or_formulas() {
    let project = Project::here(
        "command = 'train {state} --token {k}'\nsweep.k = ['hunter2hunter2']\n\
         sweep.state = ['=1+1', 10, 9]\nmetrics.loss = { pattern = 'loss=(\\S+)', better = 'lower' }",
    );
    project.program("train", "[ $1 -gt 0 ] && echo loss=0.$1");
    project.sh("rankwise run job.toml");
    let rows =
        |flags| project.sh(&format!("rankwise status --csv {flags} | cut -d, -f1-5,7")).stdout;
    assert_eq!(
        rows("--sort loss"),
        "task,k,param_state,repeat,state,loss\n\
         1,***,10,0,succeeded,0.1\n2,***,9,0,succeeded,0.9\n0,***,'=1+1,0,failed,\n"
    );
    let order = |flags| rows(flags).lines().skip(1).map(|row| &row[..1]).collect::<String>();
    assert_eq!(
        [order("--sort -loss"), order("--sort state"), order("--task 2,0")],
        ["210", "210", "02"]
    );
    let table = project.ok("rankwise status");
    assert!(
        table.contains("state=10, with loss 0.1000 in 1 task. The files of task 1 are in"),
        "{table}"
    );
    let refused = project.sh("rankwise status --sort los");
    assert!(refused.stderr.contains("Choose one of loss, k, state, time"), "{refused:?}");
}
