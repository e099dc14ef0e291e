//! Many nodes, on Slurm.

use rankwise_model::hardware::HostList;

use super::check::LENIENT;
use super::hpl::XHPL;
use crate::cluster::Cluster;
use crate::jobs::Project;

#[test]
#[ignore = "needs Slurm"]
fn a_dead_node_stops_no_other_and_is_not_tested() {
    Cluster::each(|cluster| {
        let project = Project::of_root_on(
            cluster,
            "command = 'rankwise hpl --exec-name xhpl --dat {here}/HPL.dat'",
        );
        project.program("xhpl", &format!("case $SLURMD_NODENAME in n2) RATE=85;; n4) CHECK=FAILED;; esac; echo gpus $SLURM_GPUS_ON_NODE\n{XHPL}"));
        let ran = project.sh(
            "rankwise hpl dat --gpus-per-node 0 --ranks-per-node 1 --memory 10M >&2
             trap 'scontrol update node=n3 state=resume 2>/dev/null' EXIT; scontrol update node=n3 state=drain reason=fan
             rankwise submit --each-node 'n[1-4]' job.toml >&2; rankwise status --wait >&2; rankwise report --json",
        );
        assert!(ran.stderr.contains("not submitted because n3 is drain"), "{ran:?}");
        assert!(ran.stderr.contains("reservation=test nodes=n3 "), "{ran:?}");
        let nodes = &ran.json()["acceptance"];
        assert_eq!(
            (ran.code, &nodes["exclude"], &nodes["not_tested"]),
            (Some(1), &"n[2,4]".into(), &"n3".into()),
            "{ran:?}"
        );
        assert!(project.task().log().contains("gpus 4"));

        let text =
            project.sh("await 'sinfo -h -n n3 -o %T | grep -x idle'; rankwise resume >&2; rankwise status --wait >&2; rankwise report").stdout;
        assert!(text.contains("\nNodes: 2 pass, 2 FAIL\n--exclude=n[2,4]\n"), "{text}");
        let too_few_ranks = project.sh(
            "rm HPL.dat; rankwise hpl dat --gpus-per-node 0 --ranks-per-node 2 --memory 10M >&2
             rankwise submit --each-node n1 job.toml >&2; rankwise status --wait >&2; rankwise report",
        );
        assert!(too_few_ranks.stdout.contains("Start it with -n 2."), "{too_few_ranks:?}");
        let ran = project.sh("rankwise submit --each-node 'n[4-6]' job.toml");
        assert!(ran.code == Some(2) && ran.stderr.contains("has no node named n[5-6]"), "{ran:?}");
    });
}

#[test]
#[ignore = "needs Slurm"]
fn under_a_launcher_one_rank_reports_for_all_nodes() {
    Cluster::each(|cluster| {
        let project = Project::on(cluster, "");
        project.write("lenient.toml", LENIENT).program(
            "node",
            "[ $(hostname) = n2 ] && set -- --inject nan; exec rankwise check -d cpu -t 1s --memory 16M --skip rates --expect lenient.toml $@",
        );
        // Only the first has an id for its launch.
        let launch = if cluster.has_cgroups {
            "srun -N2 -w n1,n2 node"
        } else {
            "salloc -Q -N2 -w n1,n2 mpirun.mpich -n 2 -ppn 1 node"
        };
        let ran = project.sh(launch);
        assert!(
            ran.code == Some(1) && ran.stdout.ends_with("\nNodes: 1 pass, 1 FAIL\n--exclude=n2\n"),
            "{ran:?}"
        );
        assert_eq!(
            (ran.stdout.matches("Nodes:").count(), &*project.ok("ls rankwise-runs | wc -l")),
            (1, "1")
        );
    });
}

#[test]
#[ignore = "needs Slurm"]
fn slurm_reads_a_host_list_as_it_was_meant() {
    Cluster::each(|cluster| {
        let names: HostList = "a,n[8-11],n[008-011],n099,n100,r[1-2]n[1-2],x1-ib".parse().unwrap();
        let slurms = cluster.run(&format!("scontrol show hostnames '{names}' | sort")).stdout;
        let mut own = names.0;
        own.sort();
        assert_eq!(slurms.lines().collect::<Vec<_>>(), own);
    });
}

#[test]
#[ignore = "needs Slurm"]
fn the_network_stage_rates_each_node_and_says_when_mpi_is_missing() {
    Cluster::plain(|cluster| {
        let project = Project::on(cluster, "");
        project.write("fast.toml", &format!("{LENIENT}[network]\nhost-bandwidth = 1e6\n"));
        let check = "rankwise check --json --expect fast.toml --stage network";
        for launch in ["srun -N2 --mpi=pmix", "salloc -Q -N2 mpirun.mpich -n 2 -ppn 1"] {
            let ran = project.sh(&format!("{launch} {check}"));
            let slow = ran.stderr.matches("of the value in --expect").count();
            assert_eq!((ran.code, slow), (Some(1), 2), "{ran:?}");
            let parts = ran.json()["nodes"][1]["parts"].take();
            let network = parts.as_array().unwrap().iter().find(|part| part["kind"] == "network");
            assert!(network.unwrap()["ratings"]["latency"]["value"].as_f64() > Some(0.0));
        }
        let ran = project.sh(&format!("srun -N2 --mpi=none {check}"));
        assert!(ran.code == Some(1) && ran.stderr.contains("Run srun with --mpi=pmix"), "{ran:?}");
    });
}
