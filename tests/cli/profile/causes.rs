//! Planted causes in MPI and DDP programs. These tests need every core, so they run one at a time.

use std::io::{self, Write};
use std::panic::{AssertUnwindSafe, catch_unwind};

use serde_json::json;

use super::{RATE, assert_has_lines, planted_lines, with_corpus};
use crate::Ran;
use crate::cluster::Cluster;
use crate::jobs::Project;

const SECONDS: u32 = 5;
const MPI_CASES: [&str; 4] = ["healthy", "imbalance", "output", "communication"];
const ATTEMPTS: u32 = 4;

/// Runs and checks a case, and does so again if that fails. Other guests of a virtual machine's host
/// can slow one core by a third for seconds, which plants a real imbalance of its own.
#[expect(clippy::explicit_write, reason = "a test that passes in the end hides `eprintln!`")]
fn despite_noisy_host(case: &str, run_and_check: impl Fn()) {
    for attempt in 1..ATTEMPTS {
        if catch_unwind(AssertUnwindSafe(&run_and_check)).is_ok() {
            return;
        }
        writeln!(io::stderr(), "{case}: attempt {attempt} of {ATTEMPTS} failed").unwrap();
    }
    run_and_check();
}

/// Submits a job with a rank on each of `nodes`, and returns its report. The nodes are one machine,
/// so each rank moves to a core of its own, as far as there are enough.
fn submit(project: &Project, nodes: u32, command: &str, keys: &str) -> Ran {
    project.program("spread", r#"exec taskset -c $((SLURM_PROCID % $(nproc --all))) "$@""#);
    let resources = format!("resources = {{ nodes = {nodes}, ranks = {nodes} }}");
    project.write(
        "job.toml",
        &format!("command = 'spread {command}'\nbind = false\n{resources}\n{keys}"),
    );
    project.ok(&format!("{RATE}; rankwise submit job.toml; rankwise status --wait"));
    project.sh("rankwise report --json")
}

/// Checks that the case's cause is the only finding, and returns its location.
#[track_caller]
fn location_of_cause(report: &Ran, case: &str) -> Option<String> {
    let last_rank = report.column("profile", "rank").len() - 1;
    let (code, ranks) = match case {
        "imbalance" | "straggler" => ("load-imbalance", json!([last_rank])),
        "output" => ("io-bound", json!(Vec::from_iter(0..=last_rank))),
        "communication" => ("communication-bound", json!([])),
        _ => {
            assert!(last_rank > 0 && report.program_findings().is_empty(), "{}", report.stdout);
            return None;
        }
    };
    let [finding] = &report.program_findings()[..] else { panic!("{case}: {}", report.stdout) };
    assert_eq!((&finding["code"], &finding["ranks"]), (&json!(code), &ranks), "{finding:#}");
    Some(finding["location"].as_str().unwrap().to_owned())
}

#[track_caller]
fn assert_cause_at_planted_line(report: &Ran, source: &str, case: &str) {
    assert_eq!(Vec::from_iter(location_of_cause(report, case)), planted_lines(source, case));
}

#[test]
#[ignore = "needs Slurm, both MPIs, gfortran, and cores that nothing else uses"]
fn in_c_and_fortran_each_cause_has_its_rank_and_line_under_either_mpi() {
    Cluster::plain(|cluster| {
        let project = with_corpus(Some(cluster));
        for (compiler, source, interface, cases) in [
            ("mpicc.openmpi", "heat.c", "pmix", &MPI_CASES[..]),
            ("mpif90.mpich", "heat.f90", "pmi2", &MPI_CASES),
            ("mpicc.mpich", "heat.c", "pmi2", &["imbalance"]),
            ("mpif90.openmpi", "heat.f90", "pmix", &["communication"]),
        ] {
            project.ok(&format!("{compiler} -O2 -g -w {source} -o heat -lm"));
            for case in cases {
                let keys = format!("launcher-options = '--mpi={interface}'");
                despite_noisy_host(case, || {
                    let report = submit(&project, 2, &format!("./heat {case} {SECONDS}"), &keys);
                    assert_cause_at_planted_line(&report, source, case);
                });
            }
        }
        assert_has_lines(
            &project.ok("rankwise status 2>&1"),
            &["communication-bound", "MPI_Allreduce"],
        );
    });
}

#[test]
#[ignore = "needs Slurm, Open MPI, PyTorch, and cores that nothing else uses"]
fn in_a_users_batch_script_the_straggler_is_named_whatever_starts_the_ranks() {
    Cluster::plain(|cluster| {
        let project = with_corpus(Some(cluster)).for_sbatch();
        project.ok("mpicc.openmpi -O2 -g heat.c -o heat -lm");
        project.program(
            "spread",
            r#"exec taskset -c $((${OMPI_COMM_WORLD_RANK:-$SLURM_PROCID} % $(nproc --all))) "$@""#,
        );
        let heat = format!("spread ./heat imbalance {SECONDS}");
        let torchrun = "python -m torch.distributed.run --nnodes 2 --nproc-per-node 1 \
                        --node-rank $SLURM_NODEID --master-addr n1";
        for (body, source, case) in [
            // The ranks of the short step before it must not be mixed with those of the long one.
            (
                format!("srun -O -n 4 --ntasks-per-node=2 sleep 1; srun --mpi=pmix {heat}"),
                "heat.c",
                "imbalance",
            ),
            (format!("mpirun.openmpi {heat}"), "heat.c", "imbalance"),
            (format!("srun spread bash -c '{torchrun} ddp.py straggler 8'"), "ddp.py", "straggler"),
        ] {
            project.batch_script("-w n[1-2] --ntasks-per-node=1", &body);
            despite_noisy_host(case, || {
                project.ok(&format!("{RATE}; rankwise submit job.sh; rankwise status --wait"));
                assert_cause_at_planted_line(&project.sh("rankwise report --json"), source, case);
            });
        }
    });
}

#[test]
#[ignore = "needs Slurm, LAMMPS, and cores that nothing else uses"]
fn in_lammps_each_cause_has_its_function() {
    Cluster::plain(|cluster| {
        let project = with_corpus(Some(cluster));
        let run = |case: &str, nodes| {
            let cuts = if nodes == 4 { "0.1 0.2 0.3" } else { "0.2" };
            let command =
                format!(r#"lmp -in melt.lmp -v case {case} -v seconds {SECONDS} -v cuts "{cuts}""#);
            submit(&project, nodes, &command, "")
        };
        for (case, nodes, class) in [
            ("healthy", 2, None),
            ("healthy", 4, None),
            ("output", 2, Some("LAMMPS_NS::DumpCustom::")),
            ("communication", 2, Some("LAMMPS_NS::CommBrick::")),
            ("imbalance", 4, Some("LAMMPS_NS::PairLJCut::")),
        ] {
            despite_noisy_host(case, || {
                let location = location_of_cause(&run(case, nodes), case);
                assert!(
                    location.as_ref().zip(class).is_none_or(|(at, class)| at.starts_with(class)),
                    "{location:?}"
                );
            });
        }
    });
}

#[test]
#[ignore = "needs Open MPI, LAMMPS, and cores that nothing else uses"]
fn the_mpi_time_agrees_with_lammps_own_table_even_if_a_step_takes_microseconds() {
    let project = with_corpus(None);
    let compare = |case: &str| {
        let log = project.ok(&format!(
            "export RANKWISE_PROFILE_RATE=100
             mpirun.openmpi --allow-run-as-root -n 2 --bind-to core rankwise watch -- \
                 lmp -in melt.lmp -v case {case} -v seconds {SECONDS}"
        ));
        let row = log.lines().find(|line| line.starts_with("Comm    |")).unwrap();
        let cells = row.split('|').filter_map(|cell| cell.trim().parse::<f64>().ok());
        let [least, _mean, most, ..] = Vec::from_iter(cells)[..] else { panic!("{row}") };
        let report = project.sh("rankwise report --json");
        let seconds = report.column("profile", "seconds");
        // So short a run has few samples; benches/profiler.py measures the agreement.
        for (rank, theirs) in [(0, most), (1, least)] {
            let ours = report.shares("mpi")[rank] * seconds[rank].as_f64().unwrap();
            assert!((ours - theirs).abs() < 0.15 * f64::from(SECONDS), "{ours} s against {row}");
        }
    };
    for case in ["imbalance", "communication"] {
        despite_noisy_host(case, || compare(case));
    }
}

#[test]
#[ignore = "needs PyTorch, and cores that nothing else uses"]
fn in_ddp_a_straggler_and_both_kinds_of_slow_loader_are_named_whoever_starts_the_ranks() {
    let project = with_corpus(None);
    let check = |launch: &str, case: &str, phrase: &str| {
        let path = std::env::var("PATH").unwrap();
        project.ok(&format!(
            "{RATE}; PATH=$PWD/bin:{path}; rankwise {launch} ddp.py {case} {SECONDS}"
        ));
        let report = project.sh("rankwise report --json");
        if case.starts_with("loader") {
            // The rank whose loader is a little faster waits for the other rank instead.
            let findings = report.program_findings();
            let input = findings.iter().find(|finding| finding["code"] == "input-bound");
            assert_eq!(input.expect(&report.stdout)["location"], planted_lines("ddp.py", case)[0]);
        } else {
            assert_cause_at_planted_line(&report, "ddp.py", case);
        }
        assert_eq!(report.column("profile", "rank"), [0, 1], "{launch}");
        assert_has_lines(&report.stdout, &[phrase]);
    };
    for (launch, case, phrase) in [
        ("run --launcher torch --no-bind -n 2 -- python", "healthy", ""),
        (
            "run --launcher torch --no-bind -n 2 -- python",
            "loader_computes",
            "1 worker computes in",
        ),
        (
            "watch -- python -m torch.distributed.run --nproc-per-node 2",
            "loader_waits",
            "1 worker waits for storage",
        ),
        ("watch -- python", "straggler", "The cause is more work"),
    ] {
        despite_noisy_host(case, || check(launch, case, phrase));
    }
}

#[test]
#[ignore = "needs Open MPI, and cores that nothing else uses"]
fn the_first_rank_under_watch_names_a_rank_that_shares_its_core() {
    let project = with_corpus(None);
    let script = format!(
        "{RATE}; mpicc.openmpi -O2 -g heat.c -o heat -lm
         taskset -c 1 sh -c 'while :; do :; done' & trap 'kill $!' EXIT
         mpirun.openmpi --allow-run-as-root -n 2 --cpu-list 0,1 --bind-to cpu-list:ordered rankwise watch -- ./heat healthy {SECONDS}"
    );
    despite_noisy_host("shared core", || {
        assert_has_lines(
            &project.sh(&script).stderr,
            &["rank 1: this rank holds up", "the same work on a shared core", "Load balance"],
        );
    });
}
