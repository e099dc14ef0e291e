//! `submit --after`: runs that wait for others.

use super::Project;
use super::pbs::with_pbs;
use crate::cluster::Cluster;

/// The second shard fails until the file `mended` exists.
const SHARDS: &str = "name = 'prep'\ncommand = 'prep {index} {output}'\nrepeats = 2";
const PREP: &str = r#"await test -e go; [ $1 = 0 -o -e mended ] && echo shard$1 > "$2/data""#;
const TRAIN: &str = r#"cat runs/prep/latest-output/*/data > model"#;

#[test]
#[ignore = "needs Slurm"]
fn a_chain_survives_a_resume_of_each_of_its_runs() {
    Cluster::side_by_side(|cluster| {
        let project = Project::on(cluster, SHARDS);
        project.program("prep", PREP).program("train", TRAIN);
        project.write("eval.sh", "#!/bin/bash\ncp model evaluated\n");
        project.ok("rankwise submit job.toml --run-dir runs/prep
            rankwise submit --after runs/prep --run-dir runs/train --repeats 2 -- train
            rankwise submit --after runs/train --run-dir runs/eval eval.sh");
        assert!(
            project.ok("rankwise status runs/train").contains("the task waits for prep to succeed")
        );

        let ran = project.sh("touch go; rankwise status runs/eval --wait");
        let advice = "cannot start before prep has succeeded, and 1 task of it did not";
        assert!(ran.code == Some(1) && ran.stderr.contains(advice), "{ran:?}");

        project.ok("rankwise cancel runs/train --task 0; rankwise resume runs/train");
        assert_eq!(project.ok("squeue -h -r -o %r | sort -u"), "JobHeldUser");
        // No command runs on the login node while the tasks release each other.
        project.ok("touch mended; rankwise resume runs/prep; await test -s evaluated");
        assert_eq!(project.read("evaluated"), "shard0\nshard1\n");
        project.ok("rankwise status runs/eval --wait");
    });
}

#[test]
fn a_run_here_releases_a_held_job_of_pbs() {
    let project = with_pbs(SHARDS, Some("mpiexec"));
    project.program("prep", PREP).program("train", TRAIN);
    project.sh("touch go; rankwise run job.toml --run-dir runs/prep");
    let ran = project.sh("rankwise submit --after runs/prep --run-dir runs/train -- train");
    assert!(ran.stderr.contains("mended it with: rankwise resume '/"), "{ran:?}");
    let here = project.sh("rankwise cancel runs/train; rankwise resume runs/train --here");
    assert!(here.code == Some(2) && here.stderr.contains("has yet to succeed"), "{here:?}");
    project.ok(
        "rankwise resume runs/train; touch mended; rankwise resume runs/prep; await test -s model",
    );
    assert_eq!(project.read("model"), "shard0\nshard1\n");

    let ran = project.sh("rankwise submit --after runs/prep -- true && rankwise status --wait");
    assert!(ran.code == Some(0) && !ran.stderr.contains("held"), "{ran:?}");
}

#[test]
fn a_run_whose_earlier_run_was_deleted_says_how_to_go_on() {
    let project = with_pbs("command = 'false'", Some("mpiexec"));
    let ran = project
        .sh("rankwise run job.toml --run-dir a; rankwise submit --after a --run-dir b -- true
        rm -r a; rankwise status b --wait");
    assert!(
        ran.code == Some(1) && ran.stderr.contains("rankwise cancel b and then rankwise resume b"),
        "{ran:?}"
    );
    project.ok("rankwise cancel b; rankwise resume b; rankwise status b --wait");
}

#[test]
fn a_run_is_released_when_the_failed_task_is_dropped() {
    let project = with_pbs("command = 'test {n} = 1'\nsweep.n = [1, 2]", Some("mpiexec"));
    project.sh(
        "rankwise run job.toml --run-dir a; rankwise submit --after a --run-dir b -- touch done",
    );
    project.ok("sed -i 's/, 2//' job.toml; rankwise resume a --update; await test -e done");
}

#[test]
fn a_run_is_not_held_for_one_that_is_deleted_or_made_anew() {
    let project = with_pbs("command = 'test -e mended'", Some("mpiexec"));
    project.sh("rankwise run --run-dir a -- true; rankwise run job.toml --run-dir b
        rankwise submit --after a --after b --run-dir c -- touch done
        rm -r a b; touch mended; rankwise run job.toml --run-dir b");
    let note = project.sh("rankwise status c").stderr;
    assert!(note.contains("If they stay held, run: rankwise resume c"), "{note}");
    project.ok("rankwise resume c; await test -e done");
}
