//! What follows from a hang. Opening a FIFO that nobody writes to blocks as a dead file server does.

use std::thread;

use serde_json::json;

use super::{hangs_of, task_of};
use crate::Ran;
use crate::jobs::Project;
use crate::profile::{assert_has_lines, with_corpus};
use crate::watch::Node;

const BLOCKS: &str = "mkfifo fifo$$; echo waiting; exec cat fifo$$";

#[test]
fn without_a_timeout_a_hang_is_only_reported_and_becomes_a_remark_when_it_ends() {
    let project = Project::here("command = ['app']");
    project.program("app", &format!("({BLOCKS}); await test -e finish"));
    let shown = project.ok("rankwise run job.toml &>/dev/null &
        sleep 15; await 'rankwise logs | grep hang'
        rankwise status 2>&1; rankwise status --json >running.json; rankwise report
        echo >$(ls fifo*); touch finish; wait $!");
    assert_has_lines(&shown, &["s ago", "hangs, with no progress for", "Needs a look: hang."]);
    assert_eq!(shown.matches("is blocked in a file system").count(), 2, "{shown}");
    let running = &project.sh("cat running.json").json()["tasks"][0];
    for field in ["elapsed_seconds", "output_age_seconds", "hung_seconds"] {
        assert!(running[field].as_f64().unwrap() >= 19.0, "{running:#}");
    }
    let task = task_of(&project, "");
    assert_eq!(
        (&task["state"], &hangs_of(&task)[0]["severity"]),
        (&json!("succeeded"), &json!("info"))
    );
    assert_has_lines(&project.task().log(), &["info[hang] rank 0: progress resumed after a stall"]);
}

#[test]
fn a_hung_task_gets_another_attempt_unless_it_hangs_again_without_a_new_checkpoint() {
    let attempts_of = |script: &str| {
        let project =
            Project::here("command = 'app {checkpoint}'\nhang-timeout = '1s'\nattempts = 3");
        project.program("app", &format!("{script}\n{BLOCKS}"));
        let run = project.sh("rankwise run job.toml");
        let task = task_of(&project, "");
        (task["attempts"].clone(), task["state"].clone(), run.stderr.contains("[not-requeued]"))
    };
    thread::scope(|scope| {
        let saves =
            scope.spawn(|| attempts_of(r#"touch "$1/$$"; (($(ls "$1" | wc -l) < 3)) || exit 0"#));
        assert_eq!(
            attempts_of(r#"[ -e "$1/first" ] || touch "$1/first""#),
            (json!(2), json!("timed-out"), true)
        );
        assert_eq!(saves.join().unwrap(), (json!(3), json!("succeeded"), false));
    });
}

#[test]
fn a_librarys_own_timeout_during_a_hang_counts_as_the_hang_timeout() {
    let project = Project::here(
        "command = ['app']\nlauncher = 'torch'\nresources.ranks = 2\nhang-timeout = '1h'\nattempts = 2",
    );
    project.program(
        "app",
        r#"[ ! -e gave-up ] || exit 0
        mkfifo fifo$RANK; timeout $((35 + 99 * RANK)) cat fifo$RANK
        touch gave-up; echo "ERROR: Watchdog caught collective operation timeout"; exit 1"#,
    );
    let run = project.sh("rankwise run job.toml");
    assert_has_lines(&run.stderr, &["the task hung, and was ended after"]);
    let task = task_of(&project, "");
    assert_eq!((&task["state"], &task["attempts"]), (&json!("succeeded"), &json!(2)));
}

#[test]
fn a_rank_in_the_middle_is_found_after_all_others_have_exited() {
    let project = Project::here(
        "command = ['app']\nlauncher = 'torch'\nresources.ranks = 3\nhang-timeout = '1s'",
    );
    project.program("app", &format!("sleep 3; [ $RANK = 1 ] || exit 0; {BLOCKS}"));
    let run = project.sh("rankwise run job.toml");
    assert_has_lines(&run.stderr, &["error[hang] rank 1: ", "; ranks 0,2 have exited"]);
}

#[test]
fn a_sleep_is_a_hang_only_while_it_holds_a_gpu_that_does_no_work() {
    let findings = |gpu: &str, holds_gpu: bool| {
        let node = Node::with_gpus(&[gpu]);
        let claim = if holds_gpu { "echo pids $$ >>gpu0" } else { "true" };
        let mut watch = node.rankwise("", "watch --json -- sh -c");
        let summary = Ran::of(watch.arg(format!("{claim}; exec sleep 28"))).json();
        Vec::from_iter(
            hangs_of(&summary).iter().map(|it| it["message"].as_str().unwrap().to_owned()),
        )
    };
    let idle = "busy 0 0, gpm1 0, gpm2 0";
    thread::scope(|scope| {
        let healthy = [(idle, false), ("", true)]
            .map(|(gpu, holds)| scope.spawn(move || findings(gpu, holds)));
        assert_has_lines(&findings(idle, true).concat(), &["and holds an idle GPU"]);
        assert!(healthy.into_iter().all(|it| it.join().unwrap().is_empty()));
    });
}

#[test]
fn a_timeout_that_could_never_act_is_refused() {
    let refused = Project::here("").sh("rankwise run --hang-timeout 10m --no-profile -- true");
    assert_eq!(refused.code, Some(2));
    assert_has_lines(&refused.stderr, &["hangs are found in the profiler's samples"]);
}

#[test]
#[ignore = "needs MPICH and a C compiler"]
fn without_perf_events_a_deadlock_under_watch_is_found_too() {
    let project = with_corpus(None);
    let log = project.ok("cc deny.c -o deny; mpicc.mpich -O2 -g faults.c -o faults
        ./deny perf rankwise watch -- mpirun.mpich -n 3 ./faults deadlock 0 2>log &
        sleep 15; await grep hang log; kill $!; wait; cat log");
    assert_has_lines(&log, &["error[hang] rank 1: ", "(MPI_Recv); ranks 0,2 wait at"]);
}
