//! `rankwise top` on real runs, whose GPUs are a stand-in's.

use std::thread;

use rankwise_exec::{JobRun, JobStatus};
use rankwise_model::job::State::{Pending, Running, Succeeded};
use rankwise_record::JobRecord;

use crate::cluster::Cluster;
use crate::jobs::Project;
use crate::profile::assert_has_lines;
use crate::watch::Node;
use crate::{Ran, eventually};

/// Shell code that stops the background run through its file `stop`, however the script ends.
const STOP_AT_EXIT: &str = "trap 'touch stop; wait' EXIT";
const UNTIL_STOPPED: &str = "until [ -e stop ]; do sleep 0.1; done";

/// The job records one sample an hour, so that only the live channel can know the present.
#[test]
fn a_frame_shows_the_present_however_seldom_samples_are_recorded() {
    let node = Node::with_gpus(&["busy 100 35"]);
    let project = Project::here(&format!(
        "command = ['sh', '-c', 'echo loss=0.25; {UNTIL_STOPPED}']
        sample-interval = '1h'
        metrics.loss.pattern = 'loss=(\\S+)'"
    ));
    let frame = project.ok(&format!(
        r#"{}; {STOP_AT_EXIT}
        rankwise run job.toml --run-dir run >&2 &
        await 'rankwise top run | grep "running .* 0.25"'
        await '[ -e run/tasks/0.1/live/*.json ]'
        for busy in 37 12; do
            echo "busy $busy 5" >>$STAND_IN_NVML/gpu0; touch asked
            frame=$(rankwise top run)
            [ run/tasks/0.1/live/*.json -nt asked ] || exit 98
            grep -q " $busy% .* GiB" <<<$frame || await 'rankwise top run | grep " $busy% .* GiB"'
        done
        ! grep -r '"busy_pct":.\?12' run/tasks/0.1/entries && rankwise top --run-dir run"#,
        node.exports()
    ));
    assert_has_lines(&frame, &["1 running", "1 rank on 1 node", " 12% ", "20.0 GiB", "loss=0.25"]);

    assert_eq!(project.ok("find run -name live"), "");
    assert_has_lines(&project.ok("rankwise top run"), &["1 succeeded", "means of the run"]);
}

#[test]
fn without_a_name_it_shows_the_run_while_that_goes_and_then_this_node() {
    let project = Project::here("");
    let frames = project.ok(&format!(
        "{STOP_AT_EXIT}
        rankwise watch --no-profile -- sh -c '{UNTIL_STOPPED}; exit 3' >&2 &
        await 'rankwise top | grep \"1 rank on 1 node\"'
        touch stop; wait; rankwise top; rankwise top rankwise-runs; find . -name live"
    ));
    assert_has_lines(&frames, &["╭ GPUs", "1 failed", "exited with status 3"]);
    assert!(!frames.contains("/live"), "{frames}");
}

#[test]
fn this_node_has_its_gpus_and_their_processes() {
    let node = Node::with_gpus(&[&format!("pids {}", std::process::id()), "busy 7 0, reasons 32"]);
    let frame = Ran::of(&mut node.rankwise("", "top")).stdout;
    let expected = ["2 x Stand-in", "20.0/80.0 GiB", "691/700 W", "throttled: heat", "512 MiB"];
    assert_has_lines(&frame, &expected);
    assert_has_lines(&frame, &[&format!(" {} ", std::process::id())]);
}

#[test]
fn a_driver_that_hangs_or_crashes_is_named_and_holds_nothing_up() {
    for (fault, message) in [("hang", "answer"), ("crash", "has crashed")] {
        let ran = Ran::of(&mut Node::with_gpus(&[fault]).rankwise("", "top"));
        assert!(ran.code == Some(0) && ran.stdout.contains(message), "{ran:?}");
    }
}

#[test]
#[ignore = "needs tmux"]
fn in_a_terminal_it_takes_keys_follows_the_size_and_leaves_the_terminal_as_it_was() {
    let project = Project::here("command = 'echo output of {word}'\nsweep.word = ['one', 'two']");
    project.ok(r#"rankwise run job.toml --run-dir run
        tmux() { command tmux -u -f /dev/null -S "$socket" "$@"; }
        socket=$(mktemp -u); trap 'tmux kill-server; rm -f "$socket"' EXIT
        shows() { tmux capture-pane -p | grep -e "$1"; }
        tmux new-session -d -x 80 -y 24 bash -c 'for end in quit term; do stty -g >before
            bash -c "echo \$\$ >pid; exec rankwise top run"; echo "status $?"
            stty -g | cmp - before && echo "restored after $end"; read; done'
        await 'shows "output of one"'
        tmux send-keys Down; await 'shows "output of two"'
        tmux resize-window -x 120 -y 30; await 'shows "^╰\(─\)\{118\}╯$"'
        tmux send-keys n; await 'shows GPUs'
        tmux send-keys q; await 'shows "restored after quit" && shows "status 0"'
        tmux send-keys Enter; await 'shows "output of one"'
        kill $(<pid); await 'shows "restored after term" && shows "status 143"'
        [ "$(tmux display -p '#{alternate_on} #{cursor_flag}')" = '0 1' ]"#);
}

#[test]
#[ignore = "needs Slurm"]
fn a_batch_scripts_ranks_are_shown_on_all_nodes() {
    Cluster::with_cgroups(|cluster| {
        let project = Project::on(cluster, "");
        let script = "#!/bin/bash\n#SBATCH --nodes=2 --ntasks-per-node=2";
        project.write("job.sh", &format!("{script}\nsrun sh -c '{UNTIL_STOPPED}'\n"));
        project.ok("trap 'touch stop' EXIT; rankwise submit job.sh
            await 'rankwise top | grep \"4 ranks on 2 nodes\"'
            touch stop; rankwise status --wait");
        assert_eq!(project.ok("find . -name live"), "");
    });
}

/// The scheduler is not asked in between, so the record alone must show what changes.
#[test]
fn the_record_alone_shows_a_task_end_and_the_next_one_start() {
    let project = Project::here(
        "command = ['sh', '-c', 'until [ -e go{step} -o -e stop ]; do sleep 0.1; done']
        at-once = 1
        sweep.step = [0, 1]",
    );
    thread::scope(|scope| {
        let running = scope.spawn(|| project.sh("rankwise run job.toml --run-dir run"));
        let record = eventually(|| JobRecord::open(&project.path("run")).ok());
        let run = eventually(|| JobRun::open(record.clone()).ok());
        let mut status = JobStatus::query(&run).unwrap();
        for (expected, next) in [([Running, Pending], "go0"), ([Succeeded, Running], "stop")] {
            eventually(|| {
                status.refresh_from_record().unwrap();
                status.tasks.iter().map(|task| task.outcome.state).eq(expected).then_some(())
            });
            project.write(next, "");
        }
        assert_eq!(running.join().unwrap().code, Some(0));
    });
}
