//! `hpl`, with a script in the place of xhpl, and with the real HPL in HPCC.

use crate::jobs::Project;

/// A stand-in for xhpl. Like netlib's, it reads only `./HPL.dat`, and exits 0 whatever it finds.
pub(super) const XHPL: &str = r#"n=$(awk 'NR == 6 { print $1 }' HPL.dat)
    echo "T/V    N   NB   P   Q   Time   Gflops"; echo "WR11C2R4 $n 192 1 1 1.00 ${RATE-100}"
    [ "$CHECK" = none ] || echo "||Ax-b||_oo/(eps*(||A||_oo*||x||_oo+||b||_oo)*N)= 0.004 ...... ${CHECK-PASSED}""#;

const SMALL: &str = "rankwise hpl dat --gpus-per-node 0 --ranks-per-node 1 --memory 10M";

fn project() -> Project<'static> {
    let project = Project::here("");
    project.program("xhpl", XHPL).ok(&format!("{SMALL} -o small.dat"));
    project
}

#[test]
fn only_a_checked_result_is_a_success() {
    let project = project();
    let ran = project.sh("rankwise hpl --dat small.dat --clock 1380,1410");
    assert!(
        ran.code == Some(0) && ran.stdout.starts_with("T/V") && ran.stderr.contains("clocks alone"),
        "{ran:?}"
    );
    let report = project.sh("rankwise report --json").json();
    let result = &report["results"][0];
    assert_eq!(
        (&result["size"], &result["median"]),
        (&"N=960 NB=192 1x1 WR11C2R4".into(), &100.0.into())
    );
    assert_eq!(
        (
            &*project.ok("ls rankwise-runs | wc -l; cat rankwise-runs/*/hpl/output | wc -l"),
            &report["findings"]
        ),
        ("1\n3", &serde_json::json!([]))
    );

    for (check, code) in [("FAILED", "wrong-result"), ("none", "missing-result")] {
        let ran = project.sh(&format!("CHECK={check} rankwise hpl --dat small.dat"));
        assert!(ran.code == Some(1) && ran.stderr.contains(&format!("error[{code}]")), "{ran:?}");
        let csv = project.sh("rankwise report --csv").stdout;
        assert!(!csv.contains(",100,") && !csv.contains(",100.0"), "{csv}");
    }
    project.program("xhpl", &XHPL.replace("$n 192", "2560 80"));
    assert!(
        project
            .sh("rankwise hpl --dat small.dat")
            .stderr
            .contains("no checked result for N = 960 on a 1 x 1 grid")
    );
    project.program("xhpl", "exit 7");
    assert_eq!(project.sh("rankwise hpl --dat small.dat").code, Some(7));
}

#[test]
fn sigterm_keeps_the_results_whatever_handlers_a_driver_has_installed() {
    let (project, folder) = (project(), tempfile::tempdir().unwrap());
    rankwise_testkit::build_stand_in("signal-handlers", folder.path(), "driver.so");
    project.program("xhpl", &format!("{XHPL}\ntouch ~/printed; await '[ -e ~/signalled ]'"));
    let ran = project.sh(&format!(
        "LD_PRELOAD={}/driver.so rankwise hpl --dat small.dat --json &
         await '[ -e printed ]'; kill $!; touch signalled; wait",
        folder.path().display()
    ));
    assert!(project.path("signalled").exists(), "{ran:?}");
    assert_eq!(ran.column("results", "gflop_per_s"), [100.0]);
}

#[test]
fn an_input_for_mixed_precision_is_not_held_to_eight_bytes_an_element() {
    let project = project();
    project.ok("sed '6s/^960/400000/' small.dat | tee large.dat > HPL-AI.dat");
    let warns = |arguments| {
        let node = "--gpus-per-node 1 --gpu-memory 640G --memory 2T";
        let ran = project.sh(&format!("rankwise hpl dat {node} --check {arguments}"));
        assert_eq!(ran.code, Some(0), "{ran:?}");
        ran.stderr.contains("does-not-fit")
    };
    assert_eq!(["large.dat", "large.dat --xhpl-ai", "HPL-AI.dat"].map(warns), [true, false, false]);
}

#[test]
fn srun_is_blamed_only_where_it_has_set_up_no_mpi() {
    let project = project();
    project.program("xhpl", "exit 0");
    for (offer, is_blamed) in [("", true), ("PMIX_RANK=0", false), ("PMI_SHARED_SECRET=1", false)] {
        let ran = project.sh(&format!("SLURM_STEP_ID=0 {offer} rankwise hpl --dat small.dat"));
        assert!(ran.stderr.contains("error[missing-result]"), "{ran:?}");
        assert_eq!(ran.stderr.contains("srun started the ranks without MPI"), is_blamed, "{ran:?}");
    }
}

#[test]
fn a_result_is_found_wherever_the_file_sends_it() {
    for (device, redirection) in [("7", ">&2"), ("8", "> HPL.out")] {
        let project = project();
        project.program("xhpl", &format!("exec {redirection}\n{XHPL}"));
        let ran =
            project.sh(&format!("sed '4s/^6/{device}/' small.dat > HPL.dat; rankwise hpl --json"));
        assert_eq!((ran.code, ran.column("results", "gflop_per_s")), (Some(0), vec![100.0.into()]));
    }
}

#[test]
fn the_scripts_settings_are_defaults_and_its_limits_and_paths_are_gone() {
    let project = project();
    project.program("xhpl_ai", r#"echo "$1 $TEST_LOOPS $TRSM_CUTOFF $TEST_SYSTEM_PARAMS $OMP_NUM_THREADS $PMIX_MCA_gds ${GPU_CLOCK_WARNING-unset} $LD_LIBRARY_PATH""#);
    let ran = project.make_up_node(rankwise_model::hardware::Vendor::Nvidia, 0).sh(
        "mkdir node/.singularity.d; RANKWISE_SYSROOT=$PWD/node PMIX_GDS_MODULE=hash TEST_LOOPS=5 LD_LIBRARY_PATH=lib \
         rankwise hpl --xhpl-ai --cuda-compat --cpu-cores-per-rank 1 --dat small.dat",
    );
    let here = project.ok("pwd");
    assert_eq!(
        ran.stdout,
        format!("{here}/small.dat 5 9000000 0 1 hash unset /usr/local/cuda/compat:{here}/lib\n")
    );
}

#[test]
fn what_cannot_work_is_refused_before_the_start() {
    let project = project();
    let mut transcript = String::new();
    for script in [
        "sed '12s/^1/4/' small.dat > HPL.dat; rankwise hpl",
        "SLURM_MEM_PER_NODE=5 rankwise hpl --dat small.dat",
        "rankwise hpl --dat none.dat",
        "rankwise hpl --exec-name xhlp",
        "rankwise hpl dat -o small.dat",
        "rankwise hpl dat --gpus-per-node 8 -o -",
        "rankwise hpl dat --check small.dat --gpus-per-node 0 --memory 1M",
    ] {
        let ran = project.sh(script);
        assert!(ran.code == Some(2) && ran.stdout.is_empty(), "{ran:?}");
        transcript += &format!("$ {script}\n{}\n", ran.stderr);
    }
    insta::assert_snapshot!("refusals", transcript);

    // This message goes on with the memory of the machine that runs the test.
    let ran = project.sh("sed '6s/^960/9000000/' small.dat > HPL.dat; rankwise hpl");
    let expected = "line 6 is too large: N = 9000000 on a 1 x 1 grid needs 589.4 TiB";
    assert!(
        ran.code == Some(2) && ran.stdout.is_empty() && ran.stderr.contains(expected),
        "{ran:?}"
    );
}

#[test]
#[ignore = "needs MPI and HPCC"]
fn a_real_hpl_runs_what_was_written_and_its_failure_is_not_lost() {
    let project = Project::here("");
    let run = |ranks, flags| {
        project.sh(&format!("mpirun.openmpi --allow-run-as-root --oversubscribe -n {ranks} rankwise hpl --exec-name hpcc {flags}"))
    };
    project.ok("rankwise hpl dat --gpus-per-node 0 --ranks-per-node 2 --memory 2M --nb 64; sed '13s/^16.0/1e-9/; s/$/\\r/' HPL.dat > strict.dat");
    let ran = run(2, "--json");
    let result = &ran.json()["results"][0];
    assert_eq!(
        (ran.code, &result["n"], &result["q"], &result["passed"]),
        (Some(0), &448.into(), &2.into(), &true.into()),
        "{ran:?}"
    );
    assert_eq!(project.ok("ls rankwise-runs | wc -l"), "1");

    let ran = run(2, "--dat strict.dat");
    assert!(
        ran.code == Some(1)
            && ran.stderr.contains("1 of 1 results FAILED")
            && ran.stdout.contains("WRONG")
            && ran.stdout.lines().count() < 10,
        "{ran:?}"
    );
    assert_eq!(run(1, "").code, Some(2));
    let ran = run(2, "--dat none.dat");
    assert!(ran.code == Some(2) && ran.stderr.contains("rank 0: none.dat"), "{ran:?}");
}
