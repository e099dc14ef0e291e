//! `--task`: starting, stopping and repeating some of a run's tasks.

use super::Project;
use super::pbs::with_pbs;
use crate::cluster::Cluster;

/// Each task waits for the file `go`. One runs at a time, so the later ones are pending.
const WAITING: &str = "command = 'work {index}'\nrepeats = 4\nat-once = 1";
const WORK: &str = "touch started$1; await test -e go";

/// Stops a running and a pending task of a run that `start` has started, and lets the others end.
fn cancel_two_of_four(project: &Project, start: &str) {
    project.program("work", WORK);
    let stopped = project.ok(&format!(
        "{start}
        await test -e started0; rankwise cancel r --task 2,0 --json
        await test -e started1; touch go; rankwise status r --wait >&2; wait"
    ));
    assert_eq!(stopped.matches("stopped with rankwise cancel").count(), 2, "{stopped}");
    let states = || project.sh("rankwise status r --json").column("tasks", "state");
    assert_eq!(states(), ["cancelled", "succeeded", "cancelled", "succeeded"]);
    assert!(!project.path("started2").exists());
    project.ok("rankwise resume r --task 2; rankwise status r --task 2 --wait");
    assert_eq!(states(), ["cancelled", "succeeded", "succeeded", "succeeded"]);
}

#[test]
fn cancel_stops_some_tasks_of_a_local_run() {
    cancel_two_of_four(&Project::here(WAITING), "rankwise run job.toml --run-dir r >&2 &");
}

#[test]
fn cancel_stops_some_elements_of_a_script_that_runs_here() {
    let project = Project::here("");
    project.write("job.sh", "#!/bin/bash\n#SBATCH --array=0-3\nwork $SLURM_ARRAY_TASK_ID\n");
    cancel_two_of_four(&project, "rankwise run --run-dir r job.sh >&2 &");
}

#[test]
fn cancel_stops_a_subjob_of_pbs() {
    let project = with_pbs("command = 'work {index}'\nrepeats = 2", Some("mpiexec"));
    project.program("work", WORK);
    project
        .ok("rankwise submit job.toml; await test -e started0; rankwise cancel --task 0; touch go");
    project.ok("rankwise status --task 1 --wait");
    project.assert_states("cancelled succeeded");
}

#[test]
#[ignore = "needs Slurm"]
fn cancel_stops_some_elements_of_an_array() {
    Cluster::side_by_side(|cluster| {
        cancel_two_of_four(
            &Project::on(cluster, WAITING),
            "rankwise submit job.toml --run-dir r >&2",
        );
    });
}

#[test]
#[ignore = "needs Slurm"]
fn a_later_cancel_does_not_claim_a_task_that_scancel_has_stopped() {
    Cluster::plain(|cluster| {
        let project =
            Project::on(cluster, "command = 'true'\nrepeats = 2\nscheduler.options = '--hold'");
        project.ok("rankwise submit job.toml; scancel $(squeue -h -o %F)_0; rankwise cancel");
        let reasons = project.sh("rankwise status --json").column("tasks", "reason");
        assert!(!reasons[0].to_string().contains("rankwise cancel"), "{reasons:?}");
        assert_eq!(reasons[1], "the task was stopped with rankwise cancel");
    });
}

#[test]
fn one_task_is_tried_before_the_others() {
    let project = Project::here("command = 'echo size {n}'\nsweep.n = [10, 20, 30]");
    assert_eq!(project.ok("rankwise run job.toml --task 1"), "size 20");
    project.assert_states("cancelled succeeded cancelled");
    assert!(project.task().text("reason").ends_with("because --task left it out"));
    project.ok("rankwise resume");
    assert_eq!(project.sh("rankwise status --json").column("tasks", "attempts"), [1, 1, 1]);
    for (tasks, error) in [("3", "there is no task 3"), ("2-1", "such as 7 or 0-3,7")] {
        let ran = project.sh(&format!("rankwise run job.toml --task {tasks}"));
        assert!(ran.code == Some(2) && ran.stderr.contains(error), "{ran:?}");
    }
}

/// Repeats a task that has succeeded. It must not find its own checkpoint, and none of its files is lost.
fn repeat_a_success(project: &Project, start: &str) {
    project.program("work", r#"cat version | tee -a "$1/seen" > "$2/result""#);
    project
        .write("version", "old\n")
        .ok(&format!("rankwise {start} job.toml --run-dir r; rankwise status r --wait"));
    project.write("version", "new\n").ok("rankwise resume r --task 1; rankwise status r --wait");
    let files = [
        "latest-output/0/result",
        "latest-output/1/result",
        "tasks/1.1/output/result",
        "checkpoints/1/seen",
        "checkpoints/1.1/seen",
    ];
    assert_eq!(
        files.map(|file| project.read(format!("r/{file}"))),
        ["old\n", "new\n", "old\n", "new\n", "old\n"]
    );
}

const CHECKPOINTING: &str = "command = 'work {checkpoint} {output}'\nrepeats = 2";

#[test]
fn a_task_that_has_succeeded_runs_again_from_its_start() {
    repeat_a_success(&Project::here(CHECKPOINTING), "run");
}

#[test]
#[ignore = "needs Slurm"]
fn a_task_that_has_succeeded_is_submitted_again() {
    Cluster::plain(|cluster| repeat_a_success(&Project::on(cluster, CHECKPOINTING), "submit"));
}

#[test]
fn a_result_stands_if_its_repetition_never_begins() {
    let project = with_pbs("command = 'echo 5'\nmetrics.v.pattern = '(.+)'", Some("mpiexec"));
    project.ok(
        "rankwise run job.toml; touch hold; rankwise resume --task 0 --submit; rankwise cancel",
    );
    let task = project.task();
    assert_eq!((task.text("state"), &task.0["metrics"]["v"]), ("succeeded", &5.0.into()));
}
