//! The scripts of `examples/guard`, as a real Prolog and a real HealthCheckProgram.

use super::Project;
use super::examples::EXAMPLES;
use crate::RANKWISE;
use crate::cluster::Site;

/// Prints the nodes that are drained, each with its reason.
const DRAINED: &str = "sinfo --noheader --states=drain --format='%N %E' | sort";

/// Returns a hook that installs the scripts with these added `settings`. It takes the nodes' GPUs
/// away, since they are placeholders that no check could find.
fn install_guard(settings: &str) -> String {
    format!(
        r#"sed -i '/^GresTypes/d; s/ Gres=[^ ]*//' "$SLURM_CONF"; rm "$DIR/gres.conf"
        sed -i 's/^SchedulerParameters=/&nohold_on_prolog_fail,/' "$SLURM_CONF"
        cp -r '{EXAMPLES}/guard' "$DIR"; ln -s '{RANKWISE}' "$DIR/guard/rankwise"
        echo "PATH=$DIR/guard:\$PATH; export SLURM_CONF=$SLURM_CONF; {settings}" >>"$DIR/guard/settings.sh""#
    )
}

#[test]
#[ignore = "needs Slurm"]
fn a_prolog_drains_the_faulty_node_with_its_reason_and_the_job_runs_elsewhere() {
    let hook = install_guard("export RANKWISE_CHECK_INJECT=wrong-bit@n1");
    Site { nodes: 4, hook: &hook, ..Site::with("Prolog=$DIR/guard/prolog.sh") }.run(|cluster| {
        let project = Project::on(cluster, "command = 'hostname'\nresources.exclusive = true");
        project.ok("rankwise submit job.toml; await 'squeue -h -o %r | grep BeginTime'");
        // Slurm would keep a requeued job waiting for two minutes.
        project.as_root("scontrol update job=$(squeue -h -o %i) StartTime=now");
        project.ok("rankwise status --wait");
        assert_eq!(project.task().log(), "n2\n");
        let drained = project.ok(DRAINED);
        assert!(drained.starts_with("n1 rankwise: n1 FAIL: "), "{drained}");
        assert!(drained.contains("wrong-result") && drained.lines().count() == 1, "{drained}");

        let settings = cluster.folder.join("guard/settings.sh");
        for mistake in ["options=(--no-such-flag)", "PATH=/usr/bin:/bin", "if then"] {
            project.as_root(&format!("echo '{mistake}' >>{}", settings.display()));
            assert_eq!(project.ok("srun --exclusive --nodelist n3 hostname"), "n3", "{mistake}");
        }
        assert_eq!(project.ok(DRAINED), drained);
    });
}

#[test]
#[ignore = "needs Slurm"]
fn a_health_check_drains_a_faulty_node_and_keeps_an_earlier_reason() {
    let hook = install_guard("options=(--expect $DIR/guard/good.toml)")
        + "\ntouch \"$DIR/guard/good.toml\"";
    let settings = "HealthCheckProgram=$DIR/guard/health-check.sh\nHealthCheckInterval=1";
    Site { hook: &hook, ..Site::with(settings) }.run(|cluster| {
        let project = Project::on(cluster, "");
        let guard = cluster.folder.join("guard");
        project.as_root(&format!(
            "cd {}; scontrol update node=n1 state=drain reason=fan; echo 'gpus = 8' >good.toml
             await 'sinfo -h -n n2 -o %T | grep drain'
             env -i SLURMD_NODENAME=n1 ./health-check.sh; [ $? = 10 ]",
            guard.display()
        ));
        let drained = project.ok(DRAINED);
        assert!(drained.starts_with("n1 fan\nn2 rankwise: n2 FAIL: "), "{drained}");
        assert!(drained.contains("missing-part"), "{drained}");
    });
}
