//! `bench` under real launchers, with both families of MPI.

use itertools::Itertools;
use serde_json::Value;

use crate::Ran;
use crate::cluster::Cluster;

const SMALL: &str =
    "rankwise bench --json -d cpu --quick --elements 5003 --customSize 37,53 --num-iters 6";
const LAUNCHERS: [&str; 2] = ["mpirun.openmpi --oversubscribe --bind-to none", "mpirun.mpich"];

/// Runs a script in a new folder. The cluster limits its time, so
/// a launch that hangs has no exit code of rankwise's.
fn launch(cluster: &Cluster, script: &str) -> Ran {
    let folder = tempfile::tempdir().unwrap();
    cluster.run(&format!("cd {}; {script}", folder.path().display()))
}

fn results(ran: &Ran, metric: &str) -> Vec<Value> {
    assert_eq!(ran.code, Some(0), "{ran:#?}");
    assert!(ran.column("results", "verified").iter().all(|verified| verified == true));
    ran.json()["results"]
        .as_array()
        .unwrap()
        .iter()
        .filter(|result| result["metric"] == metric)
        .cloned()
        .collect()
}

#[test]
#[ignore = "needs Slurm and MPI"]
fn each_launcher_gets_its_own_mpi_and_rank_0_reports_for_all() {
    Cluster::plain(|cluster| {
        for (launcher, library) in LAUNCHERS.into_iter().zip(["Open MPI", "MPICH"]) {
            let ran = launch(
                cluster,
                &format!(
                    "{launcher} -n 2 {SMALL} --precision f64 --scaling strong stream stencil2d network"
                ),
            );
            assert_eq!(
                results(&ran, "triad-f64").iter().map(|result| &result["rank"]).collect_vec(),
                [0, 1]
            );
            assert_eq!(results(&ran, "sweep-f64")[0]["size"], "37x53 on 1x2");
            assert_eq!(results(&ran, "exchange-f64").len(), 2);
            assert!(results(&ran, "latency-host")[0]["method"].as_str().unwrap().contains(library));
            assert_eq!(results(&ran, "allreduce-latency-host")[0]["ranks"], 2);
        }
    });
}

#[test]
#[ignore = "needs Slurm and MPI"]
fn under_srun_every_node_meets_others_and_an_uneven_mesh_verifies() {
    Cluster::plain(|cluster| {
        let ran = launch(cluster, &format!("srun --mpi=pmi2 -N 3 {SMALL} -n 1 network"));
        let hosts = results(&ran, "latency-host")
            .into_iter()
            .map(|result| result["host"].to_string())
            .counts();
        assert_eq!(hosts.into_values().collect_vec(), [2, 2, 2]);

        let mesh = "--precision f32 --scaling strong --msize 2,2 --iters-per-exchange 4 stencil2d";
        let ran = launch(cluster, &format!("srun --mpi=pmix -N 4 {SMALL} {mesh}"));
        assert_eq!(results(&ran, "sweep-f32")[0]["size"], "37x53 on 2x2");
    });
}

#[test]
#[ignore = "needs Slurm, MPI and PoCL"]
fn sums_and_running_sums_go_across_ranks() {
    Cluster::plain(|cluster| {
        let bench = SMALL.replace("cpu", "opencl:0");
        let script = format!("mpirun.mpich -n 3 {bench} -n 1 --precision f64 reduction scan");
        let ran = launch(cluster, &script);
        for (own, joint) in [("sum-f64", "global-sum-f64"), ("scan-f64", "global-scan-f64")] {
            assert_eq!(results(&ran, own).len(), 3);
            assert_eq!(results(&ran, joint)[0]["ranks"], 3);
        }

        // The CPU has fewer methods, and no scan.
        let bench = SMALL.replace("cpu", "cpu,opencl:0 --all-methods");
        let ran = launch(
            cluster,
            &format!("mpirun.mpich -n 2 {bench} -n 1 --precision f64 reduction scan"),
        );
        assert_eq!(results(&ran, "global-sum-f64").len(), 1);
        assert_eq!(results(&ran, "scan-f64")[0]["rank"], 1);
    });
}

#[test]
#[ignore = "needs Slurm and MPI"]
fn an_mpi_that_does_not_fit_the_launcher_is_named_and_nothing_is_measured() {
    Cluster::plain(|cluster| {
        for (start, advice) in [
            ("srun --mpi=none -N 2", "--mpi=pmix for Open MPI"),
            ("RANKWISE_MPI_LIBRARY=libmpich.so.12 srun --mpi=pmix -N 2", "--mpi=pmi2"),
            ("RANKWISE_MPI_LIBRARY=libmpich.so.12 mpirun.openmpi -n 2", "launcher's own Open MPI"),
            ("RANKWISE_MPI_LIBRARY=libm.so.6 mpirun.mpich -n 2", "not an MPI library"),
        ] {
            let ran = launch(cluster, &format!("{start} {SMALL} stream"));
            assert!(
                ran.stderr.contains("error[wrong-mpi]") && ran.stderr.contains(advice),
                "{ran:#?}"
            );
            assert!(
                ![Some(0), Some(124)].contains(&ran.code) && !ran.stdout.contains("median"),
                "{ran:#?}"
            );
        }
        let without_mpi = launch(cluster, &format!("srun --mpi=none -K -N 2 -n 4 {SMALL} stream"));
        assert_eq!(without_mpi.stderr.matches("error[wrong-mpi]").count(), 1, "{without_mpi:#?}");
        let alone = launch(
            cluster,
            &format!("RANKWISE_MPI_LIBRARY=/none srun --mpi=none -n 1 {SMALL} stream"),
        );
        assert_eq!(results(&alone, "triad-f64").len(), 1);
    });
}

#[test]
#[ignore = "needs Slurm and MPI"]
fn a_rank_that_dies_ends_the_others() {
    // The time limit of the processor is inherited by the process that measures, and kills it.
    let rank = "sh -c '[ ${PMI_RANK:-$PMIX_RANK} = 0 ] || ulimit -t 1; exec \"$@\"' -";
    Cluster::plain(|cluster| {
        for launcher in LAUNCHERS.into_iter().chain(["srun --mpi=pmi2 -N 2"]) {
            let script = format!(
                "{launcher} -n 2 {rank} {SMALL} -n 100000 network; s=$?; rankwise report; exit $s"
            );
            let ran = launch(cluster, &script);
            assert!(ran.stdout.contains("error[device-failed]"), "{ran:#?}");
            assert!(![Some(0), Some(124)].contains(&ran.code), "{ran:#?}");
            assert!(
                ran.stderr.contains("error[device-failed]") && ran.stderr.contains("rank 1"),
                "{ran:#?}"
            );
        }
    });
}

#[test]
#[ignore = "needs Slurm and MPI"]
fn a_rank_that_never_joins_ends_the_others() {
    Cluster::plain(|cluster| {
        let faults = [
            ("export RANKWISE_MPI_LIBRARY=/none", "/none"),
            ("set -- \"$@\" -d opencl:99", "opencl:99"),
        ];
        for (launcher, (fault, expected)) in
            itertools::iproduct!(["mpirun.mpich", "srun --mpi=pmi2 -N 2"], faults)
        {
            let rank = format!("sh -c '[ $PMI_RANK = 0 ] || {fault}; exec \"$@\"' -");
            let ran = launch(cluster, &format!("{launcher} -n 2 {rank} rankwise bench stream"));
            assert!(
                ![Some(0), Some(124)].contains(&ran.code) && ran.stderr.contains(expected),
                "{ran:#?}"
            );
        }
    });
}

#[test]
#[ignore = "needs Slurm and MPI"]
fn a_wrong_value_on_the_wire_or_in_the_grid_gives_no_rate() {
    Cluster::plain(|cluster| {
        let ran = launch(
            cluster,
            &format!("mpirun.mpich -n 2 {SMALL} --inject nan --precision f32 network stencil2d"),
        );
        assert_eq!(ran.code, Some(1), "{ran:#?}");
        assert_eq!(ran.column("results", "verified").into_iter().dedup().collect_vec(), [false]);
    });
}

#[test]
fn a_network_without_ranks_is_refused() {
    let ran = Ran::with("network");
    assert_eq!((ran.code, ran.stderr.contains("srun or mpirun")), (Some(1), true), "{ran:?}");
}
