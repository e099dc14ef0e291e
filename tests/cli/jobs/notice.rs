//! Work that is longer than its time limit.

use super::Project;
use crate::cluster::Cluster;

/// `count CHECKPOINT N` is done on its Nth start. Until then it saves its count on SIGUSR2, and exits 0.
pub(super) const COUNT: &str = r#"file=$1/rank${SLURM_PROCID-0}; count=$(($(cat "$file" 2>/dev/null || echo 0) + 1))
    echo "start $count"; [ $count = $2 ] && exit
    trap 'echo $count > "$file"; echo saved; kill $! 2>/dev/null; exit 0' USR2; touch "$file.waits$count"
    while :; do sleep 600 & wait; done"#;

const WAITS: &str = "await ls rankwise-runs/*/checkpoints/0/*.waits1";

fn logs(project: &Project) -> String {
    project
        .ok("cat rankwise-runs/*/tasks/0.*/log | grep -v '^warning\\|^s[lr]u\\|[*][*][*] STEP'")
        .replace('\n', ",")
}

#[test]
fn a_task_goes_on_from_its_checkpoint_until_it_is_done_or_has_no_attempt_left() {
    let project = Project::here(
        "command = 'count {checkpoint} 3'\nsignal = 'usr2'\nnotice = '9s'\nresources.time = '10s'",
    );
    project.program("count", COUNT);
    let ran = project.sh("rankwise run job.toml --attempts 2");
    assert_eq!((ran.code, &*ran.stdout), (Some(1), "start 1\nsaved\nstart 2\nsaved\n"));
    project.assert_states("timed-out");
    assert_eq!(project.task().0["exit_code"], 0);
    project.ok("rankwise resume");
    assert_eq!(logs(&project), "start 1,saved,start 2,saved,start 3");
}

#[test]
fn the_signal_goes_once_to_the_worker_and_not_to_its_script_or_its_children() {
    let project = Project::here(
        "command = 'outer'\nsignal = 'USR1'\nnotice = '9s'\nresources = { time = '10s', ranks = 2 }\nlauncher = 'direct'",
    );
    project.program("outer", "trap 'echo tidied' EXIT; perl worker.pl; echo after").write(
        "worker.pl",
        r#"$| = 1; $name = "worker"; $SIG{USR1} = sub { print "$name\n"; $signalled = 1 };
           unless ($child = fork) { $name = "loader"; sleep 1 while 1 }
           select undef, undef, undef, 0.05 until $signalled; select undef, undef, undef, 0.7; kill 9, $child"#,
    );
    project.sh("rankwise run job.toml");
    project.assert_states("timed-out");
    assert_eq!(project.task().sorted_log().join(" "), "after after tidied tidied worker worker");
}

#[test]
fn a_worker_that_goes_on_is_stopped_at_the_limit_and_a_failure_gets_no_further_attempt() {
    let project = Project::here(
        "command = 'work {code}'\nsweep.code = [0, 3]\nsignal = 'USR1'\nnotice = '1s'\nattempts = 2\nresources.time = '2s'",
    );
    project.program("work", "[ $1 = 0 ] || exit $1; trap 'echo notice' USR1; trap 'echo stop; exit' TERM; while :; do sleep 0.05; done 2>/dev/null");
    project.sh("rankwise run job.toml");
    project.assert_states("timed-out failed");
    assert_eq!(
        (logs(&project), &project.tasks()[1].0["attempts"]),
        ("notice,stop,notice,stop".into(), &1.into())
    );
}

#[test]
fn whoever_stops_a_task_its_workers_save_first_and_it_has_not_succeeded() {
    for (stop, reason) in [
        ("kill -USR2 $!", "the command exited after a SIGUSR2 that rankwise did not send"),
        ("rankwise cancel", "the task was stopped with rankwise cancel"),
    ] {
        let project =
            Project::here("command = 'outer {checkpoint}'\nsignal = 'USR2'\nattempts = 2");
        project.program("count", COUNT).program("outer", r#"count "$1" 2; echo after"#);
        project.sh(&format!("rankwise run job.toml & {WAITS}; {stop}; wait"));
        project.assert_states("cancelled");
        assert_eq!(
            (project.task().text("reason"), &*logs(&project)),
            (reason, "start 1,saved,after")
        );
    }
}

#[test]
fn a_worker_that_gets_a_signal_first_and_ends_at_once_has_not_succeeded() {
    for signal in ["USR2", "URG"] {
        let project = Project::here(&format!("command = 'work'\nsignal = '{signal}'"));
        // The rank's own process is held up until its worker has ended.
        project.program(
            "work",
            &format!(
                "rank=$PPID worker=$$; kill -STOP $rank
                (until grep -q zombie /proc/$worker/status; do sleep 0.01; done
                 kill -CONT $rank; kill -{signal} $rank) &"
            ),
        );
        project.sh("rankwise run job.toml");
        project.assert_states("cancelled");
    }
}

#[test]
fn what_a_notice_or_an_exit_has_orphaned_ends_with_its_attempt() {
    let project =
        Project::here("command = 'work'\nsignal = 'USR1'\nnotice = '1s'\nresources.time = '2s'");
    for end in ["wait", "exit"] {
        project.program("work", &format!("setsid sleep 600 &>/dev/null & echo $! > pid; {end}"));
        project.ok("rankwise run job.toml; await ! grep sleep /proc/$(cat pid)/cmdline");
    }
}

#[test]
#[ignore = "needs MPI"]
fn the_notice_passes_by_an_mpirun_in_a_script() {
    for mpirun in ["mpirun.openmpi --allow-run-as-root --oversubscribe", "mpirun.mpich"] {
        let project = Project::here("command = 'outer'\nlauncher = 'none'\nnotice = '1m'");
        project
            .program("outer", &format!("{mpirun} -n 2 work; echo after"))
            .program(
                "work",
                "trap 'sleep 3; echo saved; kill $!; exit 0' TERM; echo >> ready; sleep 600 & wait",
            )
            .ok("rankwise run job.toml & await '[ $(wc -l < ready) = 2 ]'; rankwise cancel");
        assert_eq!(logs(&project), "saved,saved,after");
    }
}

#[test]
#[ignore = "needs Slurm"]
fn ranks_save_however_they_were_started_and_signalled() {
    Cluster::side_by_side(|cluster| {
        for (keys, stop) in [
            ("command = 'count {checkpoint} 2'", "scancel --signal=USR2"),
            ("command = 'count {checkpoint} 2'", "rankwise cancel #"),
            ("command = 'count {checkpoint} 2'\nlauncher = 'direct'", "scancel"),
            ("command = 'outer {checkpoint}'\nlauncher = 'none'", "rankwise cancel #"),
        ] {
            let project = Project::on(cluster, &format!("{keys}\nsignal = 'USR2'\nnotice = '10s'"));
            project.program("count", COUNT).program("outer", r#"srun count "$1" 2; echo after"#);
            project.ok(&format!("rankwise submit job.toml; {WAITS}"));
            project.sh(&format!("{stop} {}\nrankwise status --wait", project.task().text("job")));
            project.assert_states("cancelled");
            assert!(logs(&project).contains("saved"), "{keys}, {stop}: {}", logs(&project));
        }
    });
}

#[test]
#[ignore = "needs Slurm"]
fn workers_that_are_kept_from_slurms_sigterm_are_still_suspended_and_killed_with_their_job() {
    Cluster::side_by_side(|cluster| {
        let project = Project::on(cluster, "command = 'work'\nsignal = 'USR2'");
        project.program(
            "work",
            "trap '' USR2 TERM; echo $$ > pid; while :; do echo >> ticks; sleep 0.05; done",
        );
        project.ok("rankwise submit job.toml; await test -s pid");
        let job = project.task().text("job").to_owned();
        project.as_root(&format!(
            "scontrol suspend {job}; await 'rm -f ticks; sleep 0.5; test ! -e ticks'
             scontrol resume {job}; await test -e ticks
             scancel --signal=KILL {job}; await '! grep -q bash /proc/$(cat pid)/cmdline'"
        ));
    });
}

/// Slurm lets a requeued job wait for two minutes. Within the second, its node would refuse it.
const HURRY: &str = "(while squeue -h | grep -q .; do squeue -h -r -t PD -o '%i %r' | awk '/BeginTime/ { print $1 }' | xargs -rI{} scontrol update job={} StartTime=now+2; sleep 3; done) &>/dev/null &";

#[test]
#[ignore = "needs Slurm"]
fn a_job_finishes_on_its_third_attempt_and_only_its_own_task_is_requeued() {
    Cluster::side_by_side(|cluster| {
        // Slurm's own limit brings the notice: 15 s are kept at the end.
        let project = Project::on(
            cluster,
            "command = 'count {checkpoint} {needs}'\nsweep.needs = [3, 1, 2]\nsignal = 'USR2'\nnotice = '39s'\nattempts = 3\n\
             resources = { time = '1m', nodes = 2 }",
        );
        project
            .program("count", COUNT)
            .ok(&format!("rankwise submit job.toml; {HURRY} rankwise status --wait"));
        let attempts: Vec<_> =
            project.tasks().iter().map(|task| task.0["attempts"].clone()).collect();
        assert_eq!(attempts, [3, 1, 2]);
        let each = "start 1,start 1,saved,saved,start 2,start 2,saved,saved,start 3,start 3";
        assert_eq!(
            (&*logs(&project), &*project.slurms_state(&project.task())),
            (each, "COMPLETED")
        );
    });
}

#[test]
#[ignore = "needs Slurm"]
fn preemption_is_a_notice_and_exiting_0_in_the_grace_time_is_no_success() {
    Cluster::side_by_side(|cluster| {
        // One preemption hits both jobs, so its grace time passes only once.
        let job = "command = 'count {checkpoint} 2'\nresources.partition = 'spare'";
        let saving = Project::on(cluster, &format!("{job}\nsignal = 'USR2'\nattempts = 2"));
        let plain = Project::on(cluster, &format!("{job}\nlauncher = 'srun'"));
        let submit = format!("rankwise submit job.toml; {WAITS}");
        saving.program("count", COUNT).ok(&submit);
        plain.program("count", &COUNT.replace("USR2", "TERM")).ok(&submit);

        saving.ok(&format!(
            "srun -N4 --exclusive true
            await \"rankwise status | grep 'was preempted, attempt 2 of 2 is queued'\" || exit
            {HURRY} rankwise status --wait"
        ));
        assert_eq!(logs(&saving), "start 1,saved,start 2");
        plain.sh("rankwise status --wait");
        plain.assert_states("cancelled");
        assert_eq!(plain.task().text("reason"), "the job was preempted");
    });
}
