//! The benchmarks between GPUs.

use std::process::Command;

use itertools::Itertools;

use crate::watch::Node;
use crate::{RANKWISE, Ran};

fn bench(gpus: &[&str], arguments: &str) -> Ran {
    let node = Node::with_cuda_gpus(gpus);
    let arguments = format!("bench --json --quick {arguments}");
    Ran::of(&mut node.rankwise("OCL_ICD_VENDORS=/dev/null/", &arguments))
}

/// Returns `metric rate` for each result whose metric contains `part`.
fn rates(ran: &Ran, part: &str) -> Vec<String> {
    let results = ran.column("results", "metric").into_iter().zip(ran.column("results", "median"));
    let lines = results.map(|(metric, median)| {
        format!("{} {:.0}", metric.as_str().unwrap(), median.as_f64().unwrap_or(f64::NAN))
    });
    lines.filter(|line| line.contains(part)).collect()
}

#[test]
fn peer_copies_to_each_gpu_at_the_rate_of_its_link_and_names_the_route() {
    let ran = bench(&["peer_gb_s@2 24, peer_route@2 pcie", "", ""], "-d cuda:0 peer");
    assert_eq!(rates(&ran, ""), ["copy-plus0 1500", "copy-plus1 370", "copy-plus2 24"]);
    assert_eq!(
        ran.column("results", "method")[1..],
        ["to 0000:02:00.0, over NVLink", "to 0000:03:00.0, over PCIe"]
    );
}

#[test]
fn the_all_reduce_runs_once_over_the_chosen_gpus_at_the_rate_of_the_slowest_link() {
    let gpus = ["", "", "", "peer_gb_s 100"];
    for (devices, expected) in [
        ("", "allreduce-4gpus-1MiB 100"),
        ("-d cuda:2,cuda:1", "allreduce-2gpus-1MiB 370"),
        ("-d cpu,cuda:0", "copy-1MiB 370"),
    ] {
        assert_eq!(rates(&bench(&gpus, &format!("{devices} all-reduce")), ""), [expected]);
    }
    let ran = bench(&gpus, "all-reduce --inject off-by-one");
    assert!(ran.code == Some(1) && ran.stderr.contains("error[wrong-result]"), "{ran:?}");
}

/// Runs `bench network` with one rank for each entry of CUDA_VISIBLE_DEVICES in `visible`.
fn network(gpus: &[&str], visible: &[&str]) -> Ran {
    let node = Node::with_cuda_gpus(gpus);
    let rank = |gpu| {
        format!("-n 1 env CUDA_VISIBLE_DEVICES={gpu} {RANKWISE} bench --json --quick -n 1 network")
    };
    let ranks = visible.iter().map(rank).join(" : ");
    let script = format!("{}; OCL_ICD_VENDORS=/dev/null/ mpirun.mpich {ranks}", node.exports());
    Ran::of(Command::new("sh").args(["-c", &script]).current_dir(node.path()))
}

#[test]
#[ignore = "needs MPI"]
fn ranks_exchange_messages_and_sums_through_nccl() {
    let ran = network(&["peer_gb_s 100", ""], &["0", "1"]);
    assert_eq!(rates(&ran, "nccl-4MiB"), ["bandwidth-nccl-4MiB 100"; 2], "{ran:?}");
    assert_eq!(rates(&ran, "allreduce-nccl"), ["allreduce-nccl-1MiB 100"]);
}

#[test]
#[ignore = "needs MPI"]
fn no_gpu_is_blamed_where_nccl_cannot_run() {
    let instances = [1, 2].map(|instance| format!("MIG-00000001-0000-0000-0000-{instance:012}"));
    for (gpus, visible, reason) in [
        (["mig 2", ""], instances.each_ref().map(String::as_str), "MIG instances do not count"),
        (["nccl_fault refuse", ""], ["0", "1"], "NCCL_DEBUG=WARN"),
    ] {
        let ran = network(&gpus, &visible);
        assert!(ran.code == Some(0) && ran.stderr.contains(reason), "{ran:?}");
        assert_eq!(rates(&ran, "nccl"), [""; 0]);
    }
}
