//! Hangs, crashes and GPUs inside a script that has not been changed for rankwise.

use std::path::Path;
use std::thread;

use serde_json::{Value, json};

use crate::cluster::Cluster;
use crate::jobs::Project;
use crate::profile::{assert_has_lines, planted_lines, with_corpus};
use crate::watch::Node;
use crate::watch::findings::AT_REST;

const BUILD: &str =
    "for mpi in openmpi mpich; do mpicc.$mpi -O2 -g faults.c -o $mpi; done; mkfifo fifo";

fn findings_with(code: &str, task: &Value) -> Vec<Value> {
    let findings = task["findings"].as_array().unwrap().iter();
    findings.filter(|finding| finding["code"] == code).cloned().collect()
}

#[test]
fn the_ranks_of_torchrun_and_of_lightning_each_make_one_profile() {
    let start = "for rank in $*; do WORLD_SIZE=3 LOCAL_RANK=$rank sleep 3 & done; wait";
    // Under Lightning, rank 0 is the program that starts the others.
    for local_ranks in ["0 1 2", "1 2"] {
        let project = Project::here("");
        project.program("start", start).batch_script("-n 1", &format!("start {local_ranks}"));
        project.ok("rankwise run job.sh");
        let ranks = project.sh("rankwise report --json").column("profile", "rank");
        assert_eq!(json!(ranks), json!([0, 1, 2]), "{local_ranks}");
    }
}

/// Submits the script, waits until its rank 1 is found to hang, and cancels it.
fn assert_hang_is_named(cluster: &Cluster, body: &str) {
    let project = with_corpus(Some(cluster)).for_sbatch();
    project.batch_script("-N 2 -n 3 -o log", body).ok(BUILD);
    project.ok("rankwise submit job.sh
        for _ in $(seq 100); do rankwise status 2>&1 | grep -q 'error.hang' && break; sleep 1; done");
    let line = json!(planted_lines("faults.c", "deadlock")[0]);
    let hangs = findings_with("hang", &project.task().0);
    let [hang] = &hangs[..] else { panic!("{body}: {}", project.sh("rankwise stacks").stdout) };
    assert_eq!((&hang["ranks"], &hang["location"]), (&json!([1]), &line), "{body}: {hang:#}");
    assert!(project.sh("rankwise stacks --json").column("groups", "location").contains(&line));

    project.ok("rankwise cancel");
    assert_eq!(findings_with("hang", &project.sh("rankwise report --json").json()).len(), 1);
    assert!(!project.read("log").contains("hang"));
}

#[test]
#[ignore = "needs Slurm and both MPIs"]
fn a_hang_is_named_under_srun_and_both_mpiruns_and_past_the_shim() {
    let on_plain = [
        // The monitor's step has a rank 0 that always makes progress.
        "srun --overlap -N1 -n1 bash -c 'while :; do date >beat; sleep 0.2; done' &
        srun --overlap --mpi=pmi2 ./mpich deadlock 0",
        "mpirun.mpich ./mpich deadlock 0",
    ];
    let with_cgroups = [
        "mpirun.openmpi ./openmpi deadlock 0",
        "PATH=/usr/bin; srun --mpi=pmix ./openmpi deadlock 0",
    ];
    thread::scope(|scope| {
        for body in on_plain {
            scope.spawn(move || Cluster::plain(|cluster| assert_hang_is_named(cluster, body)));
        }
        for body in with_cgroups {
            scope.spawn(move || Cluster::with_cgroups(|it| assert_hang_is_named(it, body)));
        }
    });
}

#[test]
#[ignore = "needs Slurm and both MPIs"]
fn a_crash_has_its_rank_and_line_also_if_the_script_exits_0() {
    Cluster::with_cgroups(|cluster| {
        let project = with_corpus(Some(cluster)).for_sbatch();
        project.ok(BUILD);
        let line = json!(planted_lines("faults.c", "segfault")[0]);
        let run = |body: &str| {
            project
                .batch_script("-N 2 -n 2", body)
                .sh("rankwise submit job.sh; rankwise status --wait");
            project.task().0
        };
        // If mpirun reports a victim's abort, only the process id shows which rank has crashed.
        project.program("later", r#"sleep 2; exec "$@""#);
        for launcher in ["srun -K --mpi=pmix", "mpirun.openmpi later"] {
            let failure = &run(&format!("{launcher} ./openmpi segfault 0"))["failure"];
            let log = project.task().log();
            assert_eq!((&failure["rank"], &failure["location"]), (&json!(1), &line), "{log}");
        }
        let task = run("srun false; srun -K --mpi=pmix ./openmpi segfault 0; echo done");
        let finding = &findings_with("failed-step", &task)[0];
        assert_eq!(task["state"], "succeeded");
        assert_eq!((&finding["ranks"], &finding["location"]), (&json!([1]), &line));
        let task = run("srun -K --mpi=pmix ./openmpi segfault 0; srun true; cp nothing here");
        assert_has_lines(task["failure"]["message"].as_str().unwrap(), &["cp: cannot stat"]);
        assert_eq!(findings_with("failed-step", &task)[0]["location"], line);
        // A step that is a test is no alarm.
        let task = run("srun -N1 -n1 test -e restart || echo starting afresh");
        assert!(task["findings"].as_array().unwrap().iter().all(|it| it["severity"] == "info"));
    });
}

#[test]
#[ignore = "needs Slurm"]
fn a_gpu_is_sampled_once_and_is_not_idle_if_a_later_step_uses_it() {
    Cluster::plain(|cluster| {
        let node = Node::with_gpus(&[AT_REST, AT_REST]);
        let project = Project::of_root_on(cluster, "").for_sbatch();
        let work = r#"echo "busy 100 35" >>$STAND_IN_NVML/gpu0; sleep 5"#;
        project.batch_script("--gres=gpu:2", &format!("srun sleep 4; srun bash -c '{work}'"));
        project.ok(&format!("{}; rankwise submit job.sh; rankwise status --wait", node.exports()));

        let task = project.task().0;
        let idle_gpus = findings_with("idle-gpu", &task);
        let [unused] = &idle_gpus[..] else { panic!("{task:#}") };
        assert_has_lines(unused["subject"].as_str().unwrap(), &["GPU 1"]);
        let folder = Path::new(task["log"].as_str().unwrap()).parent().unwrap();
        let data = rankwise_analysis::load::task_data(folder);
        let sampled: f64 = data.gpus().map(|gpu| gpu.time_series.seconds).sum();
        let seconds_of_both = 2.0 * task["seconds"].as_f64().unwrap();
        assert!(
            (0.6..1.3).contains(&(sampled / seconds_of_both)),
            "{sampled} of {seconds_of_both}"
        );
    });
}
