//! Sites with several clusters, which may form a federation.

use crate::cluster::{Cluster, Site};
use crate::jobs::Project;

/// Runs `test` on the cluster `test`, whose one node is n1, beside the cluster `other`.
fn with_two_clusters(test: impl FnOnce(&Cluster)) {
    Site { nodes: 1, has_cgroups: false, has_accounting: true, ..Site::with("") }.run(|cluster| {
        let project = Project::on(cluster, "");
        project
            .as_root(include_str!("second_cluster.sh"))
            .ok("await 'sinfo -M other -h -o %t | grep -x idle'");
        test(cluster);
    });
}

#[test]
#[ignore = "needs Slurm"]
fn a_job_on_another_cluster_is_sized_for_it_and_followed_there() {
    with_two_clusters(|cluster| {
        let project = Project::on(cluster, "command = 'work'");
        project.program("work", "echo $SLURM_CLUSTER_NAME; await test -e go");
        project.ok("SLURM_CLUSTERS=other rankwise submit job.toml -n 8 -c 1; await 'rankwise status | grep \"1 running\"'");
        assert!(!project.sh("rankwise status").stderr.contains("scheduler-silent"));
        project.ok("touch go; rankwise status --wait");
        assert_eq!(project.task().log().matches("other").count(), 8);

        project
            .ok("export SLURM_CLUSTERS=all; rankwise submit job.toml -n 2; rankwise status --wait");
        project
            .ok("SLURM_CLUSTERS=test,other rankwise doctor --timeout 60 | grep '^ok *scheduler'");

        project.write("job.toml", "command = 'work'\nscheduler.options = '--clusters=other'");
        project.ok("rankwise submit job.toml -n 8 -c 1; rankwise status --wait");
        assert_eq!(project.ok("rankwise shell job.toml -- printenv SLURMD_NODENAME"), "m1");
    });
}

#[test]
#[ignore = "needs Slurm"]
fn a_job_that_a_sibling_has_started_is_running_and_can_be_cancelled() {
    with_two_clusters(|cluster| {
        let project = Project::on(
            cluster,
            "command = 'work {index}'\nsweep.cores-per-rank = [1, 2]\nlauncher = 'srun'",
        );
        project.as_root(
            "sacctmgr -i add federation both clusters=test,other
             await \"scontrol show federation | grep 'Sibling.*Recv:Yes/Yes'\"
             scontrol update nodename=n1 state=drain reason=full",
        );
        // Saving takes longer than KillWait, so a plain scancel would cut it off. Slurm signals one
        // process after another, so the script must not end when its `sleep` is the first.
        project.program("work", "trap 'sleep 7; echo saved; exit' TERM; echo $SLURM_CLUSTER_NAME >started$1; until [ -e go ]; do sleep 600 & wait; done");
        project.ok("rankwise submit job.toml; await test -s started0 -a -s started1");
        assert_eq!(project.ok("cat started?"), "other\nother");
        project.assert_states("running running");
        assert!(project.sh("rankwise resume").stderr.contains("Nothing to resume"));

        project.ok("rankwise cancel");
        project.assert_states("cancelled cancelled");
        assert!(project.task().log().contains("saved"), "{}", project.task().log());
        assert_eq!(
            project.ok("squeue --sibling -h -t running,pending -o %T | grep -v REVOKED; true"),
            ""
        );
        project.ok("touch go; rankwise resume; rankwise status --wait");
    });
}
