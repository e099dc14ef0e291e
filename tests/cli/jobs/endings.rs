//! However a task on this machine ends, its state is true and `resume` does the rest.
//!
//! Each way of ending has one test here. The unit tests of `final_state`, `task_state` and `deadline`
//! have their combinations.

use rankwise_linux::host_name;
use serde_json::json;

use super::Project;

/// Returns a job of three tasks, the second of which waits until there is a file `go`.
fn stuck() -> Project<'static> {
    let project = Project::here(
        "command = 'work {index} {output}'\nrepeats = 3\nstage = { scratch = 'SCRATCH', output = true }",
    );
    project.program(
        "work",
        r#"echo $1 >> started; echo first > "$2/result"; [ $1 != 1 -o -e go ] && exit
           trap 'echo last > "$2/result"; exit 0' TERM; echo $$ > waiting; sleep 600 & wait"#,
    );
    project
}

const START: &str = "rankwise run job.toml &>/dev/null & await test -s waiting";

/// Replaces the cells of the tasks table's `time` column, whose width varies too.
fn mask_times(output: &str) -> String {
    let heading = output.lines().find(|line| line.starts_with("task ")).unwrap();
    let column = heading.find("time").unwrap()..heading.find("loss").unwrap();
    let mask = |line: &str| {
        let mut line = line.to_owned();
        if line.starts_with(' ') || line == heading {
            let cell = line[column.clone()].trim();
            let cell = if cell.starts_with(|c: char| c.is_ascii_digit()) { "TIME" } else { cell };
            let cell = format!("{cell:<6}");
            line.replace_range(column.clone(), &cell);
        }
        line + "\n"
    };
    output.lines().map(mask).collect()
}

#[test]
fn run_and_status_say_how_each_task_has_ended() {
    let project = Project::here(
        "command = 'work {how}'\nsweep.how = ['well', 'mute', 'error', 'crash', 'wait', 'never']\n\
         metrics.loss.pattern = 'loss=(.+)'",
    );
    project.program(
        "work",
        "case $1 in well) echo loss=0.25;; error) exit 3;; crash) kill -KILL $$;;
         wait) trap 'await grep Stopping out; exit 0' TERM; touch waiting; sleep 600 & wait;; esac",
    );
    project.ok("rankwise run job.toml --run-dir run --no-bind --no-watch &> out &
         await test -e waiting; kill -TERM $!; wait $!; echo exit status $? >> out");
    let status = project.ok("rankwise status run 2>&1");
    let output = format!(
        "$ rankwise run\n{}\n$ rankwise status\n{}",
        mask_times(&project.read("out")),
        mask_times(&status)
    );
    let output = output
        .replace(&format!(" on {}: ", host_name()), " on HOST: ")
        .replace(&format!(", {} rank ", host_name()), ", HOST rank ");
    insta::assert_snapshot!(output.replace(project.path("").to_str().unwrap(), ""));
}

#[test]
fn a_command_that_exits_0_when_asked_to_stop_has_not_succeeded() {
    for (stop, status, reason) in [
        ("kill -INT $!", "130", "rankwise was stopped by SIGINT"),
        ("kill -TERM $!", "143", "rankwise was stopped by SIGTERM"),
        ("kill -HUP $!", "129", "rankwise was stopped by SIGHUP"),
        ("rankwise cancel >/dev/null", "1", "the task was stopped with rankwise cancel"),
    ] {
        let project = stuck();
        assert_eq!(project.ok(&format!("{START}; {stop}; wait $!; echo $?")), status);
        project.assert_states("succeeded cancelled cancelled");
        let task = project.tasks().remove(1);
        assert_eq!(
            (task.text("reason"), &*project.read(task.output("result"))),
            (reason, "last\n")
        );
        assert!(project.scratch_in_use().is_empty());
    }
}

#[test]
fn resume_runs_only_what_did_not_succeed_and_overwrites_nothing() {
    let project = stuck();
    project.ok(&format!("{START}; rankwise resume; rankwise cancel"));
    let first_try = project.tasks()[1].output("result");
    project
        .write("job.toml", "command = 'false'")
        .ok("touch go; rankwise resume && rankwise resume");
    project.assert_states("succeeded succeeded succeeded");
    assert_eq!(project.read("started"), "0\n1\n1\n2\n");
    assert_eq!(
        [first_try, project.tasks()[1].output("result")].map(|file| project.read(file)),
        ["last\n", "first\n"]
    );
}

#[test]
fn after_kill_9_tasks_are_lost_and_the_output_still_comes_back() {
    let project = stuck();
    let live = project.ok(&format!(
        "{START}; rankwise status; kill -9 $!; await '[ -z \"$(ls -A ../.*fast)\" ]'"
    ));
    assert!(live.contains("1 succeeded, 1 running, 1 pending"), "{live}");
    assert_eq!(project.sh("rankwise status --wait").code, Some(1));
    project.assert_states("succeeded lost lost");
    assert_eq!(project.read(project.tasks()[1].output("result")), "last\n");
    project.ok("touch go; rankwise resume");
}

#[test]
fn the_time_limit_stops_one_task_and_resume_can_give_it_more() {
    let project = Project::here("command = 'sleep {s}'\nsweep.s = [2.5, 0]\nresources.time = '2s'");
    assert_eq!(project.sh("rankwise run job.toml").code, Some(1));
    project.assert_states("timed-out succeeded");
    project.ok("rankwise resume --time 5m");
}

#[test]
fn a_second_ctrl_c_kills_what_ignores_the_first() {
    let project = Project::here("command = 'stubborn'");
    project.program(
        "stubborn",
        "trap 'touch signalled' TERM; setsid sleep 600 & echo $! > pid; while :; do sleep 0.05; done",
    );
    project.ok("rankwise run job.toml & await test -s pid; kill -INT $!; await test -e signalled; kill -INT $!; wait; await ! grep sleep /proc/$(cat pid)/cmdline");
    assert_eq!(project.task().0["signal"], 9);
}

#[test]
fn a_signal_is_named_and_what_stays_in_the_background_does_not_hold_the_run_up() {
    let project = Project::here("command = ['sh', '-c', 'sleep 600 & kill -USR1 $$']");
    assert_eq!(project.sh("rankwise run job.toml").code, Some(138));
    let task = project.task();
    assert_eq!((task.text("state"), &task.0["signal"]), ("failed", &json!(10)));
}

#[test]
fn a_warning_signal_reaches_the_command() {
    let project = Project::here("command = 'listen'");
    project.program(
        "listen",
        "trap 'echo received; exit' USR1; touch ready; while :; do sleep 0.05; done",
    );
    assert_eq!(
        project.ok("rankwise run job.toml & await test -e ready; kill -USR1 $!; wait $!"),
        "received"
    );
}

#[test]
fn a_log_that_cannot_be_written_is_no_success() {
    let project = Project::here("command = 'seq 100000'");
    let ran = project.sh("ulimit -f 100; rankwise run job.toml >/dev/null");
    assert!(ran.code == Some(1) && ran.stderr.contains("the log is incomplete"), "{ran:?}");
    project.assert_states("failed");
}

#[test]
fn a_rank_that_crashes_fails_its_task_although_its_launcher_exits_0() {
    let project = Project::here("command = ['sh', '-c', 'kill -SEGV $$']\nlauncher = 'mpirun'");
    project
        .program("mpirun", r#"[[ $1 = --version ]] || "${@:3}"; true"#)
        .sh("rankwise run job.toml");
    project.assert_states("failed");
    assert_eq!(project.task().0["signal"], libc::SIGSEGV);
}
