//! Planted hangs in MPI and DDP programs on Slurm. The jobs of one test run at the same time, since
//! each takes half a minute.

use serde_json::json;

use super::{BUILD, hangs_of, launch, planted_line, source_of, task_of};
use crate::cluster::Cluster;
use crate::jobs::Project;
use crate::profile::{assert_has_lines, with_corpus};

/// A healthy case goes on for longer than it takes to find a hang.
const HEALTHY_SECONDS: u32 = 30;

/// Submits a job as an ordinary user. The nodes are one machine, so its ranks may use any core.
fn submit(project: &Project, program: &str, case: &str, seconds: u32, flags: &str) -> String {
    let run = format!("{program}-{case}");
    project.ok(&format!(
        "SLURM_CPU_BIND=none nobody rankwise submit --run-dir {run} --no-bind {flags} {}",
        launch(program, case, seconds)
    ));
    run
}

/// Checks that a job which its `hang-timeout` ends has blamed rank 1, and returns the message.
#[track_caller]
fn hang_of_rank_1(project: &Project, run: &str, line: &str) -> String {
    project.ok(&format!("! rankwise status --wait {run}"));
    let task = task_of(project, run);
    let [hang] = hangs_of(&task)[..] else { panic!("{task:#}") };
    assert_eq!((&hang["ranks"], &hang["location"]), (&json!([1]), &json!(line)), "{hang:#}");
    assert_eq!((&task["state"], &hang["severity"]), (&json!("timed-out"), &json!("error")));
    assert_eq!(
        project.ok(&format!("rankwise logs {run}")).matches("error[hang] rank 1").count(),
        1
    );
    hang["message"].as_str().unwrap().to_owned()
}

#[track_caller]
fn assert_no_hang(project: &Project, run: &str) {
    let task = task_of(project, run);
    assert!(hangs_of(&task).is_empty(), "{task:#}");
    assert!(task["seconds"].as_f64().unwrap() >= HEALTHY_SECONDS.into(), "{task:#}");
}

const ON_TWO_NODES: &str = "--nodes 2 --ranks 2 --hang-timeout 20s --time 2m";

#[test]
#[ignore = "needs Slurm, both MPIs and gfortran"]
fn in_c_and_fortran_each_hang_has_its_rank_and_line() {
    Cluster::with_cgroups(|cluster| {
        let project = with_corpus(Some(cluster));
        project.ok(BUILD);
        let cases = [
            ("c.openmpi", "deadlock", "(MPI_Recv); ranks 0,2 wait at", 3),
            ("f90.mpich", "mismatch", "(MPI_Barrier); ranks 0,2 wait at", 3),
            ("c.mpich", "file_system", "is blocked in a file system at", 2),
        ];
        let runs = cases.map(|(program, case, _, ranks)| {
            let flags = format!("--nodes {ranks} --ranks {ranks} --hang-timeout 20s --time 2m");
            submit(&project, program, case, 0, &flags)
        });
        for ((program, case, phrase, _), run) in cases.iter().zip(runs) {
            let source = source_of(program);
            let message = hang_of_rank_1(&project, &run, &planted_line(&source, case));
            let others = format!("{} (MPI_Allreduce)", planted_line(&source, "others"));
            assert_has_lines(&message, &[phrase, &others]);
        }
    });
}

#[test]
#[ignore = "needs Slurm, both MPIs and gfortran"]
fn a_serial_phase_and_a_tight_loop_of_collectives_are_no_hangs_and_a_stall_is_a_remark() {
    Cluster::with_cgroups(|cluster| {
        let project = with_corpus(Some(cluster));
        project.ok(BUILD);
        let two_nodes = "--nodes 2 --ranks 2";
        let serial = submit(&project, "f90.openmpi", "serial", HEALTHY_SECONDS, two_nodes);
        let stall = submit(&project, "c.openmpi", "stall", HEALTHY_SECONDS + 5, two_nodes);
        let barriers = submit(&project, "c.mpich", "endless_barriers", 0, "--ranks 2 --time 35s");
        project.ok(&format!(
            "rankwise status --wait {serial} && rankwise status --wait {stall} && ! rankwise status --wait {barriers}"
        ));
        assert_no_hang(&project, &serial);
        assert_no_hang(&project, &barriers);

        let report = project.sh(&format!("rankwise report --json {stall}")).json();
        let [remark] = hangs_of(&report)[..] else { panic!("{report:#}") };
        assert_eq!((&remark["severity"], &remark["ranks"]), (&json!("info"), &json!([1])));
        assert_has_lines(remark["message"].as_str().unwrap(), &["resumed after a stall of 3"]);
        // The time limit has saved the stacks.
        let saved = project.sh(&format!("rankwise stacks --json {barriers}"));
        assert_eq!(saved.column("groups", "taken")[0], "stop");
    });
}

#[test]
#[ignore = "needs Slurm and PyTorch"]
fn in_ddp_each_hang_has_its_rank_and_line() {
    Cluster::side_by_side(|cluster| {
        let project = with_corpus(Some(cluster));
        let cases = if cluster.has_cgroups {
            [
                ("sleep", "(time.sleep)", 2),
                ("mismatch", "(barrier)", 3),
                ("lock", "waits for a lock", 2),
            ]
        } else {
            [
                ("poll", "(time.sleep)", 2),
                ("loader", "a data-loader worker", 2),
                ("file_system", "file system", 2),
            ]
        };
        let runs = cases.map(|(case, _, ranks)| {
            let flags = ON_TWO_NODES.replace(" 2 ", &format!(" {ranks} "));
            submit(&project, "faults.py", case, 9999, &flags)
        });
        for ((case, phrase, _), run) in cases.iter().zip(runs) {
            let message = hang_of_rank_1(&project, &run, &planted_line("faults.py", case));
            let others = format!("at {} (all_reduce)", planted_line("faults.py", "others"));
            assert_has_lines(&message, &["Rank 1 on n", phrase, &others]);
        }
    });
}

#[test]
#[ignore = "needs Slurm and PyTorch"]
fn in_ddp_a_compilation_a_checkpoint_and_a_straggler_are_no_hangs() {
    Cluster::plain(|cluster| {
        let project = with_corpus(Some(cluster));
        let runs = ["compilation", "checkpoint", "straggler"]
            .map(|case| submit(&project, "faults.py", case, HEALTHY_SECONDS, ON_TWO_NODES));
        for run in runs {
            project.ok(&format!("rankwise status --wait {run}"));
            assert_no_hang(&project, &run);
        }
    });
}

#[test]
#[ignore = "needs Slurm and Open MPI"]
fn a_node_that_has_gone_silent_is_named_even_if_it_is_the_first() {
    Cluster::plain(|cluster| {
        let project = with_corpus(Some(cluster));
        let stacks = project.sh(
            r#"mpicc.openmpi -O2 -g faults.c -o faults
            nobody srun --mpi=pmix --nodes 2 rankwise watch --run-dir run -- ./faults endless_barriers 0 &>log &
            await 'test -e run/stacks/n1.json && rankwise stacks run | grep MPI_Barrier'
            sampler=$(basename run/entries/n1-*[0-9].jsonl .jsonl)
            supervisor=$(ps -o ppid= -p "${sampler#n1-}")
            frozen="$supervisor $(pgrep -P $supervisor)"
            kill -STOP $frozen
            rankwise stacks --json run
            sleep 15; await grep hang log
            grep hang log >&2
            kill -KILL $frozen; wait"#,
        );
        assert_eq!(stacks.column("no_answer", "ranks"), [json!([0])]);
        assert_eq!(stacks.column("no_answer", "hosts"), [json!(["n1"])]);
        assert_eq!(stacks.column("groups", "ranks"), [json!([1])]);
        assert_has_lines(
            &stacks.stderr,
            &["Rank 0 on n1 does not answer; rank 1 waits at faults.c"],
        );
    });
}
