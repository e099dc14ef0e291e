//! `status`, `logs`, `cancel` and `resume` on a submitted script.

use serde_json::json;

use crate::cluster::Cluster;
use crate::jobs::Project;
use crate::profile::assert_has_lines;

#[test]
#[ignore = "needs Slurm"]
fn resume_runs_the_failed_elements_of_the_first_script_under_their_own_indices() {
    Cluster::each(|cluster| {
        let project = Project::on(cluster, "").for_sbatch();
        project.batch_script(
            "--array=2-8:2 -o same.log -e errors.log --open-mode=append --exclude=n1",
            r#"echo "$SLURM_ARRAY_TASK_ID of $SLURM_ARRAY_TASK_COUNT from $SLURM_ARRAY_TASK_MIN" >result-$SLURM_ARRAY_TASK_ID
            if [ $SLURM_ARRAY_TASK_ID = 6 ]; then echo "rate $1 $MODE"; echo warned >&2; test -e mended; fi"#,
        );
        project
            .sh(r"rankwise submit --metric 'rate=rate (\S+)' job.sh 2.5; rankwise status --wait");
        project.assert_states("succeeded succeeded failed succeeded");
        let failed = project.tasks().remove(2);
        assert_eq!(failed.0["params"], json!({"array-index": 6}));
        assert!(failed.text("job").ends_with("_6"), "{failed:?}");

        let resumed = project.sh("touch mended; rm result-*; echo exit 1 >job.sh; top=$PWD; cd /
            rankwise resume \"$top/rankwise-runs\" --time 9m --exclude n2 --env MODE=fast");
        assert_has_lines(&resumed.stderr, &["job.sh has changed"]);
        assert_eq!(project.ok("rankwise status --wait >/dev/null; cat result-*"), "6 of 4 from 2");
        let task = project.tasks().remove(2);
        assert_eq!((&task.0["metrics"], &task.0["attempts"]), (&json!({"rate": 2.5}), &json!(2)));
        assert_eq!(project.ok("rankwise logs --task 2"), "rate 2.5 fast\nwarned");
        let job = project.ok(&format!("scontrol show job {}", task.text("job")));
        assert_has_lines(&job, &["TimeLimit=00:09:00", "ExcNodeList=n[1-2]"]);
    });
}

#[test]
#[ignore = "needs Slurm"]
fn cancel_runs_the_scripts_trap_and_takes_pending_elements_out_of_the_queue() {
    Cluster::side_by_side(|cluster| {
        let project = Project::on(cluster, "").for_sbatch();
        project.batch_script(
            "--array=5,9%1 -N 2",
            "trap 'echo saved; exit 0' TERM; srun bash -c 'echo working; exec sleep 100' & wait",
        );
        project.ok("rankwise submit job.sh; await 'rankwise logs | grep working'
            await 'rankwise stacks | grep sleep'");
        project.assert_states("running pending");
        project.ok("rankwise cancel");
        project.assert_states("cancelled cancelled");
        let task = project.task();
        assert_eq!(task.text("reason"), "the task was stopped with rankwise cancel");
        assert_eq!(project.slurms_state(&task), "CANCELLED");
        assert_has_lines(&task.log(), &["saved"]);
        assert_eq!(project.sh("rankwise stacks --json").column("groups", "ranks"), [json!([0, 1])]);
    });
}

#[test]
#[ignore = "needs Slurm"]
fn a_script_that_requeues_itself_gets_a_second_attempt() {
    Cluster::with_cgroups(|cluster| {
        let project = Project::on(cluster, "").for_sbatch();
        project.batch_script(
            "--requeue",
            "((SLURM_RESTART_COUNT)) || scontrol requeue $SLURM_JOB_ID; echo end",
        );
        project.ok(r#"job=$(rankwise submit job.sh | grep -Eo '[0-9]+$')
            await 'rankwise status | grep "attempt 2"'
            sleep 3  # Slurm does not launch a job in the second in which it was requeued.
            await 'scontrol update job=$job StartTime=now; [ -z "$(squeue -h -j $job)" ]'"#);
        let task = project.task();
        assert_eq!(
            (task.text("state"), &task.0["attempts"]),
            ("succeeded", &json!(2)),
            "{task:#?}"
        );
    });
}

#[test]
#[ignore = "needs Slurm"]
fn sbatch_has_the_last_word_on_what_is_refused_and_on_when_it_returns() {
    Cluster::plain(|cluster| {
        let project = Project::on(cluster, "").for_sbatch();
        for (script, message) in [
            ("#!/bin/sh\n#SBATCH -p nowhere\ntrue\n", "invalid partition"),
            ("#!/bin/sh\r\ntrue\r\n", "DOS line breaks"),
            ("#SBATCH -n 1\ntrue\n", "does not look like a batch script"),
        ] {
            let refused = project.write("job.sh", script).sh("rankwise submit job.sh");
            assert_has_lines(&refused.stderr, &[message, "sbatch did not accept the script"]);
            assert_eq!((refused.code, project.ok("ls rankwise-runs").as_str()), (Some(1), ""));
        }
        let waited = project.batch_script("--wait", "exit 4").sh("rankwise submit job.sh");
        assert_eq!((waited.code, project.task().text("state")), (Some(4), "failed"));

        project.batch_script("-N 1 --hold\n#SBATCH hetjob\n#SBATCH -N 1", "srun echo a : echo b");
        project.ok("rankwise submit job.sh");
        project.assert_states("pending");
        project.ok("rankwise cancel");
    });
}
