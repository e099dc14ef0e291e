//! `resume --update`: a run whose job file is edited.

use serde_json::json;

use super::Project;
use crate::cluster::Cluster;

#[test]
fn a_sweep_is_extended_and_only_its_new_tasks_run() {
    let job = |values: &str| {
        format!(
            "command = ['sh', '-c', 'echo {{lr}} {{n}} $TOKEN >> runs']\nrepeats = 2\nsweep.lr = {values}"
        )
    };
    let project = Project::here("");
    project.write("sub/job.toml", &job("[1, 2]"));
    project.ok("TOKEN=abc rankwise run sub/job.toml --sweep n=7 --env TOKEN; rm sub/runs");
    project.write("sub/job.toml", &format!("# a comment\n{}", job("[1, 2]")));
    assert!(!project.sh("rankwise resume").stderr.contains("has changed"));

    project.write("sub/job.toml", &job("[3, 2, 1]"));
    let note = project.sh("rankwise resume").stderr;
    assert!(note.contains("sub/job.toml has changed in its sweep, which adds 2 tasks. The tasks run the job as it was"), "{note}");
    assert!(!project.path("sub/runs").exists());

    // The flags still hold, wherever the resume is typed.
    project.ok("cd sub; rankwise resume --update");
    assert_eq!(project.read("sub/runs"), "3 7 abc\n3 7 abc\n");
    let tasks = project.sh("rankwise status --json");
    assert_eq!(
        tasks.column("tasks", "params"),
        [1, 2, 1, 2, 3, 3].map(|lr| json!({"lr": lr, "n": 7}))
    );
    assert_eq!(tasks.column("tasks", "repeat"), [0, 0, 1, 1, 0, 1]);
    assert_eq!(tasks.json()["findings"], json!([]));
    assert!(!project.sh("rankwise resume").stderr.contains("has changed"));
}

#[test]
fn a_value_that_has_failed_is_replaced_and_can_come_back() {
    let job = |values: &str| {
        format!("command = 'test {{batch}} -lt 200 -o -e big'\nsweep.batch = {values}")
    };
    let project = Project::here(&job("[64, 256]"));
    assert_eq!(project.sh("rankwise run job.toml").code, Some(1));
    let ran = project
        .write("job.toml", &job("[64, 128]"))
        .sh("rankwise resume --update && rankwise status --wait");
    assert!(ran.code == Some(0) && ran.stderr.contains("adds 1 task and drops 1 task"), "{ran:?}");
    project.assert_states("succeeded failed succeeded");
    assert!(ran.stdout.contains("the job file no longer has this task"), "{ran:?}");
    assert!(project.sh("rankwise resume").stderr.contains("Nothing to resume"));
    assert_eq!(project.sh("rankwise resume --task 1").code, Some(2));

    project.write("job.toml", &job("[256]")).ok("touch big; rankwise resume --update");
    assert_eq!(project.sh("rankwise status --json").column("tasks", "attempts"), [1, 2, 1]);
    project.assert_states("succeeded succeeded succeeded");
}

#[test]
fn results_of_another_command_are_not_pooled_and_keep_their_ranks() {
    let job = |rest: &str| {
        format!("repeats = 2\nlauncher = 'direct'\nmetrics.v = {{ pattern = 'v=(.+)' }}\n{rest}")
    };
    let project = Project::here(&job("command = ['sh', '-c', 'echo v=1; exit {repeat}']"));
    project.sh("rankwise run job.toml");
    project.write("job.toml", &job("command = 'echo v=5'\nresources.ranks = 2"));
    let ran = project.sh("rankwise resume --update");
    assert!(
        ran.stderr.contains("task 1 ran version 2, which differs in the job's command"),
        "{ran:?}"
    );
    let report = project.sh("rankwise report --json").json();
    let results = report["results"].as_array().unwrap().iter().filter(|it| it["metric"] == "v");
    let results: Vec<_> = results.map(|it| json!([it["median"], it["ranks"]])).collect();
    assert_eq!(results, [json!([1.0, 1]), json!([5.0, 2])]);
}

#[test]
fn a_corrected_metric_is_taken_from_the_logs_without_running_anything() {
    let job = |pattern: &str| {
        format!("command = 'echo rate 12'\nmetrics.v = {{ pattern = '{pattern}' }}")
    };
    let project = Project::here(&job("speed (.+)"));
    project.ok("rankwise run job.toml");
    project
        .write("job.toml", &job("rate (.+)"))
        .ok("rankwise resume --update; rm rankwise-runs/*/tasks/0.1/log");
    let task = project.task().0;
    assert_eq!(
        [&task["metrics"], &task["attempts"], &task["findings"]],
        [&json!({"v": 12.0}), &json!(1), &json!([])]
    );
}

#[test]
fn an_update_that_cannot_be_taken_leaves_the_run_as_it_was() {
    let project = Project::here("command = 'false'");
    project.sh("rankwise run job.toml --run-dir r; rankwise run --run-dir plain -- false");
    for (edit, run, error) in [
        ("echo 'comand = 1' > job.toml", "r", "job.toml:1"),
        ("echo 'command = \"true\"' > job.toml; chmod 600 job.toml", "r", "fewer users may read"),
        ("true", "plain", "started from a job file"),
    ] {
        let ran = project.sh(&format!("chmod 755 . ..; {edit}; rankwise resume {run} --update"));
        assert!(ran.code == Some(2) && ran.stderr.contains(error), "{ran:?}");
        assert_eq!(
            project.sh(&format!("rankwise status {run} --json")).column("tasks", "attempts"),
            [1]
        );
    }
}

#[test]
#[ignore = "needs Slurm"]
fn queued_tasks_keep_their_job_and_an_edit_replaces_an_earlier_resumes_limit() {
    let job = |word: &str, values: &str, time: &str| {
        format!(
            "command = 'work {{n}} {word}'\nsweep.n = {values}\nresources.time = '{time}'\nscheduler.options = '--hold'"
        )
    };
    Cluster::with_cgroups(|cluster| {
        let project = Project::on(cluster, &job("old", "[1, 2]", "5m"));
        project.program("work", "echo $*");
        project.ok("rankwise submit job.toml; rankwise cancel --task 1; rankwise resume --time 6m");
        let ran = project
            .write("job.toml", &job("new", "[0, 1, 2]", "7m"))
            .sh("rankwise resume --update");
        assert!(
            ran.stderr.contains("still have the job as it was")
                && ran.stderr.contains("--task 0-1"),
            "{ran:?}"
        );
        assert_eq!(project.ok("squeue -h -S i -o %l"), "5:00\n6:00\n7:00");
        project.ok("scontrol release $(squeue -h -o %F | paste -sd,); rankwise status --wait");
        let logs: Vec<_> = project.tasks().iter().flat_map(|task| task.sorted_log()).collect();
        assert_eq!(logs, ["1 old", "2 old", "0 new"]);
    });
}

#[test]
fn an_update_has_the_variables_and_the_site_file_of_the_first_command() {
    let job = |level| {
        format!(
            "command = ['sh', '-c', 'echo $OUT $SITE $LEVEL; exit 1']\nenv = {{ OUT = '$BASE/results', LEVEL = '{level}' }}"
        )
    };
    let project = Project::here(&job(1));
    project.write("site.toml", "env.SITE = 'cluster'");
    project.sh("RANKWISE_SITE=site.toml rankwise run --env BASE=/data job.toml");
    let ran = project.sh("rankwise resume --update --env LEVEL=2");
    assert!(
        ran.stdout == "/data/results cluster 2\n" && ran.stderr.contains("has not changed"),
        "{ran:?}"
    );
    let ran = project.write("job.toml", &job(3)).sh("rankwise resume --update");
    assert_eq!(ran.stdout, "/data/results cluster 3\n");
}

#[test]
fn a_checkpoint_of_another_command_is_pointed_out() {
    let job = |model| format!("command = 'train {model} {{checkpoint}}'");
    let project = Project::here(&job("small"));
    project.program("train", r#"touch "$2/state"; [ $1 = big ]"#).sh("rankwise run job.toml");
    let ran = project.write("job.toml", &job("big")).sh("rankwise resume --update");
    assert!(
        ran.stderr.contains("checkpoint that was written before an edit to the job's command"),
        "{ran:?}"
    );
}

#[test]
fn a_setup_that_is_changed_back_runs_again() {
    let project = Project::here("");
    for (step, build) in [1, 2, 1, 1].into_iter().enumerate() {
        let job = format!(
            "command = 'true'\nrepeats = {}\nsetup = ['sh', '-c', 'echo {build} >> built']",
            step + 1
        );
        project.write("job.toml", &job).ok(if step == 0 {
            "rankwise run job.toml"
        } else {
            "rankwise resume --update"
        });
    }
    assert_eq!(project.read("built"), "1\n2\n1\n");
}

#[test]
fn a_result_outlasts_an_edit_to_both_the_command_and_its_metric() {
    let job = |word, repeats| {
        format!(
            "command = 'echo {word} {repeats}'\nrepeats = {repeats}\nmetrics.v.pattern = '{word} (.+)'"
        )
    };
    let project = Project::here(&job("speed", 1));
    project.ok("rankwise run job.toml");
    let ran = project.write("job.toml", &job("rate", 2)).sh("rankwise resume --update --json");
    assert_eq!(ran.column("tasks", "metrics"), [json!({"v": 1.0}), json!({"v": 2.0})]);
    assert!(!ran.stdout.contains("missing-metric"), "{ran:?}");
}

#[test]
fn status_also_waits_for_the_tasks_that_are_added_meanwhile() {
    let job = |repeats| format!("command = 'work {{index}}'\nrepeats = {repeats}");
    let project = Project::here(&job(1));
    project
        .write("more.toml", &job(2))
        .program("work", "touch started$1; await test -e go$1; exit $1");
    let ran = project.sh("rankwise run job.toml --run-dir r & await test -e started0
        rankwise status r --wait & waiter=$!; sleep 0.5
        cp more.toml job.toml; rankwise resume r --update & await test -e started1
        touch go0; await 'rankwise status r --task 0 | grep succeeded'; touch go1; wait $waiter");
    assert_eq!(ran.code, Some(1), "{ran:?}");
}

#[test]
#[ignore = "needs Slurm"]
fn a_torch_job_that_was_tried_here_gets_the_gpus_of_the_cluster() {
    Cluster::plain(|cluster| {
        let project = Project::on(
            cluster,
            "command = 'printenv WORLD_SIZE'\nlauncher = 'torch'\nrepeats = 2",
        );
        // The nodes have fewer cores than GPUs, so Slurm gets a smaller job in this one's place.
        let smaller = "PATH=${PATH#*:} exec sbatch --parsable --hold --wrap true";
        project.program("sbatch", &format!("[[ $* = *--test-only* ]] || {smaller}"));
        assert_eq!(project.ok("rankwise run job.toml --task 0 --run-dir r"), "1");
        let ran = project.sh("rankwise resume r --submit");
        let script = project.ok("cat r/batches/*.sh; rankwise cancel r");
        assert!(script.contains("--gres=gpu:4"), "{script}\n{ran:?}");
        assert!(
            project
                .sh("rankwise resume r --update; rankwise cancel r")
                .stderr
                .contains("has not changed")
        );
    });
}
