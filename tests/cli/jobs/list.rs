//! `rankwise list`.

use serde_json::{Value, json};

use super::Project;

const STORED: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/crates/record/tests/format-1");

impl Project<'_> {
    /// Returns one field of each listed run, the newest first.
    pub(super) fn listed(&self, field: &str) -> Vec<Value> {
        self.sh("rankwise list --json").column("runs", field)
    }

    /// Stands in for a Slurm that gives each job the next number, and whose queue is the file `queue`.
    pub(super) fn with_queue(&self) -> &Self {
        self.program("scontrol", "echo 'ClusterName = a'")
            .program("sinfo", "")
            .program("sacct", "");
        self.program("sbatch", "[[ $* = *--test-only* ]] || { echo >> jobs; wc -l < jobs; }");
        self.program("squeue", "echo >> squeue.calls; cat queue").write("queue", "")
    }
}

#[test]
fn stored_runs_of_every_kind_are_listed_beside_damaged_and_newer_ones() {
    let project = Project::here("");
    project.ok(&format!("cp -r '{STORED}' rankwise-runs; cp -r rankwise-runs/{{job,cut}}"));
    project.write("rankwise-runs/cut/job.json", "{\"name\":");
    project
        .write("rankwise-runs/newer/run.json", r#"{"format":2,"started":"2001-01-01T00:00:00Z"}"#);
    let list = project.sh("rankwise list | sed -E 's/ +([0-9]+ (s|min|h|d)|-|age)  /  /'");
    insta::assert_snapshot!(
        list.stdout + &list.stderr.replace(project.path("").to_str().unwrap(), "")
    );
    let started = project.listed("started");
    assert!(started.iter().filter_map(Value::as_str).rev().is_sorted(), "{started:?}");
    assert_eq!(project.listed("state").iter().filter(|it| *it == "unreadable").count(), 2);
}

#[test]
fn a_summary_is_stored_when_the_run_ends_and_is_never_stale_after_a_resume() {
    let job = |values: &str, better: &str| {
        format!(
            "name = 'fit'\ncommand = 'train {{x}}'\nsweep.x = {values}\n\
             metrics.loss = {{ pattern = 'loss=(.+)', better = '{better}' }}"
        )
    };
    let project = Project::here(&job("[3, 2, 1]", "lower"));
    project.program("train", "test $1 != 1 -o -e mended && echo loss=$1");
    project.ok("rankwise run job.toml; test -s rankwise-runs/*/batches/summary.json");
    let best = |x: &str| json!({"params": {"x": x}, "metric": "loss", "value": x.parse::<f64>().unwrap(), "unit": ""});
    assert_eq!(project.listed("tasks"), [json!({"succeeded": 2, "failed": 1})]);
    assert_eq!(project.listed("best"), [best("2")]);

    // The summary is put back each time, as if the resume had been killed before it wrote a new one.
    let resume = |flags: &str| {
        project.ok(&format!(
            "summary=$(echo rankwise-runs/*/batches/summary.json); cp $summary old
             rankwise resume {flags} && cp old $summary"
        ))
    };
    project.ok("touch mended");
    resume("");
    assert_eq!(
        (project.listed("state"), project.listed("best")),
        (vec![json!("succeeded")], vec![best("1")])
    );
    project.write("job.toml", &job("[3, 2, 1]", "higher"));
    resume("--update");
    assert_eq!(project.listed("best"), [best("3")]);
    project.write("job.toml", &job("[3, 2, 1, 4]", "higher"));
    resume("--update");
    assert_eq!(project.listed("best"), [best("4")]);
}

#[test]
fn the_scheduler_is_asked_once_and_its_silence_leaves_states_unknown() {
    let project = Project::here("");
    project
        .with_queue()
        .ok("for n in a b c; do rankwise submit --name $n -- true; done; rankwise run -- true");
    project.write("queue", "1|RUNNING|None\n2|PENDING|Priority\n").write("squeue.calls", "");
    assert_eq!(project.listed("state"), ["succeeded", "lost", "pending", "running"]);
    assert_eq!(project.read("squeue.calls"), "\n");
    project.ok("rm queue");
    assert_eq!(project.listed("state")[2..], ["unknown", "unknown"]);
    assert!(project.sh("rankwise list").stderr.contains("scheduler-silent"));
}

#[test]
fn a_watched_command_is_running_until_it_ends_or_is_killed() {
    let project = Project::here("");
    project.program("solver", "touch started; sleep 600").ok(
        "rankwise watch -- false; setsid rankwise watch -- solver &>/dev/null & await test -e started
         await 'rankwise list | grep running'; rankwise list > live
         pids=$(ls rankwise-runs/*/entries | sed -n 's/.*-\\([0-9]*\\).jsonl/\\1/p' | sort -n | tail -1)
         kill -9 -- -$! $pids; await 'rankwise list | grep lost'",
    );
    assert!(project.read("live").contains("running"));
    assert_eq!(project.listed("name"), ["solver", "false"]);
    assert_eq!(project.listed("state"), ["lost", "failed"]);
}
