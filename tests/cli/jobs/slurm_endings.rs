//! However Slurm ends a job, the state is true and no output is lost.

use std::fs::{self, File};
use std::os::fd::AsRawFd;
use std::os::unix::fs::PermissionsExt;

use super::Project;
use crate::cluster::Cluster;

/// Each rank writes a file of its own and one of a common name, and once more on SIGTERM.
/// It outlives its `sleep`, which Slurm may signal first.
fn staged<'a>(cluster: &'a Cluster, nodes: u32, more: &str) -> Project<'a> {
    let job = format!(
        "command = 'work {{input}} {{output}}'\nresources.nodes = {nodes}\nstage = {{ scratch = 'SCRATCH', inputs = 'data', output = true }}\n{more}"
    );
    let project = Project::on(cluster, &job);
    project.write("data", "42\n").program(
        "work",
        r#"rank=${SLURM_PROCID-0}; cp "$1/data" "$2/rank$rank"; echo $rank > "$2/same.txt"; [ -e go ] && exit
           trap 'trap "" TERM; sleep 0.3; echo last > "$2/rank$rank"; exit 0' TERM
           hostname > waiting$rank; sleep 600 & wait; sleep 2"#,
    );
    project
}

fn start(project: &Project, nodes: u32) -> String {
    project.ok(&format!(
        "rankwise submit job.toml; await test -s waiting0 -a -s waiting{}",
        nodes - 1
    ));
    project.task().text("job").to_owned()
}

#[track_caller]
fn assert_saved(project: &Project, nodes: u32, content: &str) {
    let task = project.task();
    let ranks: Vec<_> =
        (0..nodes).map(|rank| project.read(task.output(&format!("rank{rank}")))).collect();
    assert_eq!(ranks, vec![content; nodes as usize], "{}", task.log());
    let mut same: Vec<_> = task
        .files()
        .iter()
        .filter(|name| name.starts_with("same"))
        .map(|name| project.read(task.output(name)))
        .collect();
    same.sort();
    assert_eq!(same, (0..nodes).map(|rank| format!("{rank}\n")).collect::<Vec<_>>());
    assert!(task.kept().is_empty() && project.scratch_in_use().is_empty(), "{task:?}");
}

/// Puts a file among the task's output that no other process can open until this one is dropped.
pub(super) fn block_the_copy(project: &Project) -> File {
    let scratch = project.scratch_in_use().remove(0);
    fs::write(scratch.join("slow"), "slow").unwrap();
    let file = File::options().write(true).open(scratch.join("slow")).unwrap();
    // SAFETY: the descriptor is open. Without an owner, nobody is signalled to give the lease up.
    let leased = unsafe {
        [
            libc::fcntl(file.as_raw_fd(), libc::F_SETLEASE, libc::F_WRLCK),
            libc::fcntl(file.as_raw_fd(), libc::F_SETOWN, 0),
        ]
    };
    assert_eq!(leased, [0, 0]);
    fs::rename(scratch.join("slow"), scratch.join("output/slow")).unwrap();
    file
}

#[test]
#[ignore = "needs Slurm"]
fn every_node_gets_the_inputs_and_no_node_overwrites_anothers_output() {
    Cluster::side_by_side(|cluster| {
        let project = staged(cluster, 4, "");
        project.ok("touch go; rankwise submit job.toml; rankwise status --wait");
        assert_saved(&project, 4, "42\n");
        assert!(project.sh("rankwise status").stderr.contains("info[name-clash]"));

        // A scratch that all nodes share is one directory, so it is staged and copied once.
        project.write(
            "job.toml",
            &project.read("job.toml").replace(project.scratch().to_str().unwrap(), "shared"),
        );
        project.ok("rankwise submit job.toml; rankwise status --wait; rmdir shared");
        assert_eq!(project.task().files(), ["rank0", "rank1", "rank2", "rank3", "same.txt"]);
    });
}

#[test]
#[ignore = "needs Slurm"]
fn scancel_and_cancel_bring_back_the_last_output_of_every_node() {
    Cluster::side_by_side(|cluster| {
        for (nodes, stop) in [(1, "scancel --me"), (2, "scancel --me"), (2, "rankwise cancel")] {
            let project = staged(cluster, nodes, "");
            start(&project, nodes);
            project.sh(&format!("{stop}; rankwise status --wait"));
            project.assert_states("cancelled");
            assert_saved(&project, nodes, "last\n");
            assert_eq!(project.slurms_state(&project.task()), "CANCELLED");
        }
    });
}

#[test]
#[ignore = "needs Slurm"]
fn a_copy_that_outlasts_kill_wait_is_finished_by_cancel() {
    Cluster::side_by_side(|cluster| {
        let project = staged(cluster, 2, "");
        start(&project, 2);
        let lease = block_the_copy(&project);
        // KillWait is 5 s.
        assert!(
            project
                .ok("rankwise cancel &>/dev/null & sleep 7; rankwise status")
                .contains("1 running")
        );
        drop(lease);
        project.sh("rankwise status --wait");
        assert_saved(&project, 2, "last\n");
        assert_eq!(project.read(project.task().output("slow")), "slow");
    });
}

#[test]
#[ignore = "needs Slurm"]
fn a_copy_that_scancel_cuts_off_cancels_the_task_whichever_process_dies_first() {
    Cluster::side_by_side(|cluster| {
        for is_agent_killed_first in [false, true] {
            let project = staged(cluster, 1, "");
            project.program(
                "work",
                r#"echo precious > "$2/result"; hostname > waiting0; await test -e go"#,
            );
            start(&project, 1);
            let _lease = block_the_copy(&project);
            project.ok(
                "touch go; await grep exited rankwise-runs/*/tasks/0.1/events.jsonl; scancel --me",
            );
            if is_agent_killed_first {
                // The agent and its srun have the scratch directory's unique name as an argument.
                let scratch = project.scratch_in_use().remove(0);
                let name = scratch.file_name().unwrap().display();
                project.ok(&format!("pkill -KILL -f '{name} [s]tdin'"));
            }
            project.sh("rankwise status --wait");
            project.assert_states("cancelled");
            let task = project.task();
            let (host, path) = task.kept()[0];
            let result = project.on_node(host, path).join("output/result");
            assert_eq!(project.read(result), "precious\n");
        }
    });
}

#[test]
#[ignore = "needs Slurm"]
fn at_the_time_limit_output_is_back_and_exiting_0_is_no_success() {
    Cluster::side_by_side(|cluster| {
        // Slurm's shortest limit is a minute. So one job keeps most of it in reserve, and the other's
        // end is moved forward.
        let early = staged(cluster, 2, "resources.time = '1m'");
        let job = early.read("job.toml").replace("output = true", "output = true, reserve = '45s'");
        early.write("job.toml", &job);
        let plain = Project::on(
            cluster,
            "command = 'work'\nresources.time = '1m'\nmetrics.x.pattern = 'x=(.)'",
        );
        plain
            .program("work", "echo x=1; trap 'exit 0' TERM; touch waiting; sleep 600 & wait")
            .ok("rankwise submit job.toml; await test -e waiting");
        plain.as_root(&format!("scontrol update job={} EndTime=now+5", plain.task().text("job")));
        early.sh("rankwise submit job.toml; rankwise status --wait");
        early.assert_states("timed-out");
        assert_saved(&early, 2, "last\n");
        assert_eq!(early.slurms_state(&early.task()), "FAILED");

        plain.sh("rankwise status --wait");
        plain.assert_states("timed-out");
        assert_eq!(
            (plain.slurms_state(&plain.task()), plain.task().0["metrics"].to_string()),
            ("TIMEOUT".into(), r#"{"x":1.0}"#.into())
        );
    });
}

#[test]
#[ignore = "needs Slurm"]
fn a_requeued_task_is_pending_again_and_keeps_its_first_attempt() {
    Cluster::side_by_side(|cluster| {
        let project = staged(cluster, 2, "");
        let job = start(&project, 2);
        let first = project.task().output("rank1");
        project.ok(&format!("scontrol requeue {job}; await 'squeue -h -o %T | grep PENDING'"));
        project.assert_states("pending");
        assert!(project.sh("rankwise resume").stderr.contains("Nothing to resume"));
        project.as_root(&format!("touch go; scontrol update job={job} StartTime=now"));
        project.ok("rankwise status --wait");
        assert_saved(&project, 2, "42\n");
        assert_eq!((&*project.read(first), &project.task().0["attempts"]), ("last\n", &2.into()));
    });
}

#[test]
#[ignore = "needs Slurm"]
fn after_kill_9_of_the_batch_script_the_task_is_lost_and_its_output_is_not() {
    Cluster::side_by_side(|cluster| {
        let project = staged(cluster, 2, "");
        start(&project, 2);
        project.sh(r#"kill -9 $(pgrep -f "^[^ ]*rankwise job-task .*$(basename "${PWD%/*}")"); rankwise status --wait"#);
        project.assert_states("lost");
        let task = project.task();
        for rank in ["rank0", "rank1"] {
            let on_scratch = task
                .kept()
                .into_iter()
                .map(|(host, path)| project.on_node(host, path).join("output").join(rank));
            assert!(on_scratch.chain([task.output(rank)]).any(|file| file.exists()), "{task:?}");
        }
    });
}

#[test]
#[ignore = "needs Slurm"]
fn a_task_whose_node_died_is_lost() {
    Cluster::side_by_side(|cluster| {
        // On one cluster the batch script's node dies, and on the other the job's second node.
        let rank = u32::from(cluster.has_cgroups);
        let project = staged(cluster, 2, "scheduler.options = '--no-requeue'");
        start(&project, 2);
        let host = project.read(format!("waiting{rank}"));
        let host = host.trim();
        // No process of the job may record anything on that node.
        let freeze = format!(
            r#"here=$(readlink /proc/$(cat {}/{host}/pid)/ns/uts)
                   for pid in $(pgrep -x rankwise); do [ "$(readlink /proc/$pid/ns/uts)" = "$here" ] && kill -STOP $pid && doomed+=" $pid"; done"#,
            cluster.folder.display()
        );
        project.as_root(&format!("{freeze}; scontrol update node={host} state=down reason=test; kill -9 $doomed; scontrol update node={host} state=resume"));
        project.sh("rankwise status --wait");
        project.assert_states("lost");
        project.ok("touch go; rankwise resume; rankwise status --wait; await '[ $(sinfo -h -t idle -o %D:%t) = 4:idle ]'");
    });
}

#[test]
#[ignore = "needs Slurm"]
fn a_full_or_read_only_destination_fails_the_job_and_keeps_the_scratch() {
    Cluster::side_by_side(|cluster| {
        let small = tempfile::tempdir_in(cluster.folder.join("small")).unwrap();
        fs::set_permissions(&small, fs::Permissions::from_mode(0o777)).unwrap();
        for (spoil, submit, cause) in [
            (
                r#"head -c 40M /dev/urandom > "$2/big""#,
                format!("ln -s {} rankwise-runs; ", small.path().display()),
                "No space left",
            ),
            (r#"chmod a-w "$RANKWISE_ATTEMPT"/{,output}"#, String::new(), "Permission denied"),
        ] {
            let project = staged(cluster, 1, "");
            project.program("work", &format!("{spoil}; echo precious > \"$2/result\""));
            project.sh(&format!("{submit}rankwise submit job.toml; rankwise status --wait"));
            project.assert_states("failed");
            let task = project.task();
            assert!(task.text("reason").contains(cause), "{task:?}");
            let (host, path) = task.kept()[0];
            assert_eq!(
                project.read(project.on_node(host, path).join("output/result")),
                "precious\n"
            );
            assert_eq!(project.slurms_state(&task), "FAILED");
        }
    });
}
