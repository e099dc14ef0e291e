//! Where a script's flags put its ranks on a node.

use itertools::Itertools;
use rankwise_jobs::scheduler::Limits;
use rankwise_lint::placement::placements;
use rankwise_model::hardware::{Topology, Vendor};
use rankwise_testkit::Machine;

use crate::{findings_with, script, summary};

/// One socket of four NUMA nodes with four cores each, whose GPUs are numbered in the reverse order.
fn node() -> Topology {
    let mut machine = Machine::new([1, 4, 1, 4, 2]);
    for (numa_node, bus) in [(3, 0x10), (2, 0x20), (1, 0x30), (0, 0x40)] {
        machine = machine.gpus(Vendor::Nvidia, numa_node, bus, &[bus + 1]);
    }
    machine.topology
}

#[test]
fn gpus_follow_the_flags_and_the_scripts_own_choice() {
    let reversed = "bash -c \"CUDA_VISIBLE_DEVICES=\\$((3-SLURM_LOCALID)) app\"";
    for (arguments, gpus, expected) in [
        (format!("-c8 {reversed}"), "3 2 1 0", ""),
        (format!("-c4 {reversed}"), "3 2 1 0", "warning[remote-gpu]:3"),
        ("-c8 --gpus-per-task=1 app".to_owned(), "3 2 1 0", ""),
        ("-c8 --gpu-bind=map_gpu:0,1,2,3 app".to_owned(), "0 1 2 3", "warning[remote-gpu]:3"),
        (
            "-c4 --gpu-bind=closest app".to_owned(),
            "3 3 2 2",
            "warning[shared-gpu]:3 warning[idle-gpu]:3",
        ),
        ("app".to_owned(), "0123 0123 0123 0123", "info[shared-gpu]:3 warning[unbound]:3"),
    ] {
        let script = script(&format!(
            "#SBATCH -N2 --ntasks-per-node=4 --gpus-per-node=4 --exclusive\nsrun {arguments}"
        ));
        let placement = placements(&script, &node(), None).into_iter().exactly_one().unwrap();
        let names = placement
            .ranks
            .iter()
            .map(|rank| rank.gpus.iter().map(|gpu| &gpu.name).join(""))
            .join(" ");
        assert_eq!(names, gpus, "{arguments}");
        assert_eq!(
            summary(&findings_with(&script, &Limits::default(), Some(&node()))),
            expected,
            "{arguments}"
        );
    }
}

#[test]
fn nothing_is_predicted_from_flags_that_are_unknown_or_do_not_fit() {
    for arguments in [
        "--cpu-bind=$BINDING app",
        "-c $CPUS app",
        "$OPTIONS app",
        "-c16 app",
        "--cpu-bind=map_cpu:99 app",
    ] {
        let script = script(&format!("#SBATCH -N1 -n4 --exclusive\nsrun {arguments}"));
        assert!(placements(&script, &node(), None).is_empty(), "{arguments}");
    }
}

#[test]
fn a_request_is_compared_with_the_node() {
    let script = script("#SBATCH -n1 -c32 --hint=nomultithread\nsrun app");
    assert_eq!(
        summary(&findings_with(&script, &Limits::default(), Some(&node()))),
        "error[does-not-fit]:2"
    );
}
