//! Sweeps from the command line to `status` and `report`, and swept bindings on a real Slurm.

use serde_json::json;

use super::Project;
use crate::cluster::Cluster;

#[test]
fn parameters_of_every_kind_reach_the_command_status_and_the_report() {
    let project = Project::here("");
    project
        .write("cases.csv", "layers\n\"[64,32]\"\n")
        .program("train.sh", "IFS='|'; echo \"$*\"; echo loss=$#");
    project.ok(
        "rankwise run --cases cases.csv -s amp=--amp, -s model.lr=0.1-0.3:0.2 -s 'depth=int(uniform(4,5))' \
         --samples 1 --metric 'loss=loss=(.+)' -- env A=1 bash bin/train.sh {amp} {model.lr} {layers...} {depth}",
    );
    let tasks = project.tasks();
    let depth = &tasks[3].0["params"]["depth"];
    assert_eq!(
        tasks[3].0["params"],
        json!({"depth": depth, "layers": [64, 32], "amp": "", "model.lr": 0.3})
    );
    assert_eq!(tasks[3].sorted_log()[0], format!("0.3|64|32|{depth}"));
    assert_eq!(tasks[0].sorted_log()[0], format!("--amp|0.1|64|32|{depth}"));
    assert!(project.ok("rankwise status").contains("\"train\""));
    for text in [project.ok("rankwise status"), project.ok("rankwise report")] {
        assert!(["model.lr", "[64,32]", "--amp"].iter().all(|it| text.contains(it)), "{text}");
    }
}

#[test]
fn arguments_after_a_job_file_are_appended_to_its_command() {
    let project = Project::here("command = 'echo $HOME'\nsweep.x = [7]");
    let printed = project.ok("HOME=/h rankwise run job.toml -- --steps '$HOME {x}'");
    assert_eq!(printed, "/h --steps $HOME 7");
}

const SHOW_CPUS: &str = "echo $SLURM_PROCID:$(taskset -cp $$ | cut -d' ' -f6)";

#[test]
#[ignore = "needs Slurm"]
fn swept_bindings_and_launcher_options_put_the_ranks_on_different_cores() {
    Cluster::with_cgroups(|cluster| {
        let project = Project::on(
            cluster,
            "command = 'show'
             resources = { ranks = 2, nodes = 1, cores-per-rank = 1 }
             cases = [
                 { bind = '--cpu-affinity 0:1', launcher-options = '' },
                 { bind = '--cpu-affinity 1:0', launcher-options = '' },
                 { bind = false, launcher-options = '--cpu-bind=map_cpu:1,0' },
                 { bind = false, launcher-options = '--cpu-bind=none' },
             ]",
        );
        project.program("show", SHOW_CPUS).ok("rankwise submit job.toml; rankwise status --wait");
        let cpus: Vec<_> = project.tasks().iter().map(|task| task.sorted_log().join(" ")).collect();
        assert_eq!(cpus, ["0:0 1:1", "0:1 1:0", "0:1 1:0", "0:0,1 1:0,1"]);

        let ran = project.sh("sed -i s/=none/=nothing/ job.toml; rankwise submit job.toml");
        assert!(ran.stderr.contains("task 3 are wrong: srun: error: unrecognized"), "{ran:?}");
        assert_eq!(ran.code, Some(2));
    });
}

#[test]
#[ignore = "needs Slurm"]
fn ranks_and_tasks_with_half_a_gpu_share_one() {
    Cluster::with_cgroups(|cluster| {
        let project = Project::on(
            cluster,
            "command = 'meet {index}'\nrepeats = 2\nresources.gpus-per-rank = 0.5",
        );
        let meet = "touch here$1; await test -e here0 -a -e here1; echo gpu=$CUDA_VISIBLE_DEVICES";
        project.program("meet", meet);
        let refused = project.sh("rankwise submit job.toml");
        assert!(refused.stderr.contains("-- rankwise run job.toml"), "{refused:?}");

        project.ok(
            "rankwise submit --run-dir outer -g 1 -c 2 -- rankwise run --run-dir inner job.toml
                    rankwise status outer --wait",
        );
        assert_eq!(project.ok("cat inner/tasks/*.1/log | grep gpu="), "gpu=0\ngpu=0");

        let script = project.ok("rankwise submit --dry-run -n 2 job.toml");
        assert!(script.contains("--gres=gpu:1\n"), "{script}");
        project.ok("rankwise submit --run-dir ranks -n 2 job.toml; rankwise status ranks --wait");
        assert_eq!(project.ok("grep ^gpu= ranks/tasks/0.1/log"), "gpu=0\ngpu=0");
    });
}
