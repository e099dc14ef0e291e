//! Mistakes that other projects have made, each under the name of its public report. Those that
//! need a live process are among the tests of the command.

use rankwise_model::finding::Code;
use rankwise_model::hardware::Vendor;
use rankwise_placement::{DetectedLauncher, RankPlacement, Request};
use rankwise_testkit::{Machine, captured_file, dgx_1, dgx_a100, grace_hopper};

use crate::{Planned, context, cpus, decide, identity, open_mpi, srun, warnings};

/// glotzerlab/hoomd-blue#1647
#[test]
fn mpiruns_local_rank_beats_the_batch_jobs() {
    let vars = "SLURM_PROCID=0 SLURM_LOCALID=0 OMPI_COMM_WORLD_LOCAL_RANK=2";
    assert_eq!(identity(&context(vars, "0", &[])).local_rank, Some(2));
}

/// Lightning-AI/pytorch-lightning#11406
#[test]
fn torchruns_rank_beats_slurms() {
    let vars =
        format!("{} TORCHELASTIC_RUN_ID=none RANK=5 LOCAL_RANK=1 LOCAL_WORLD_SIZE=4", srun(0, 1));
    let found =
        identity(&context(&vars, "0", &[("torchrun", &srun(0, 1), "0"), ("slurmstepd", "", "0")]));
    assert_eq!(
        (found.launcher, found.rank, found.local_rank, found.local_size),
        (DetectedLauncher::Torchrun, 5, Some(1), Some(4))
    );
}

/// pytorch/ignite#3259
#[test]
fn a_rank_that_was_given_one_gpu_keeps_it_whatever_its_local_rank() {
    for vars in [srun(3, 4) + " SLURM_NTASKS_PER_GPU=1", "SLURM_LOCALID=3".to_owned()] {
        let placement =
            decide(&dgx_1(), &context(&format!("{vars} CUDA_VISIBLE_DEVICES=0"), "0-79", &[]));
        assert_eq!(placement.changes.get("CUDA_VISIBLE_DEVICES"), Some("0"));
    }
}

/// sgl-project/sglang#24766
#[test]
fn a_reordered_list_is_followed_to_the_physical_gpu() {
    let planned =
        Planned::with(&dgx_a100(), 8, &Request::default(), "CUDA_VISIBLE_DEVICES=3,6,5,4,0,7,1,2");
    assert_eq!(planned.variable("CUDA_VISIBLE_DEVICES"), "3 6 5 4 0 7 1 2");
    assert_eq!(planned.ranks[0].gpus[0].pci, Some(dgx_a100().gpus[3].at.pci));
    assert!(planned.ranks[0].cpus.is_subset(&cpus("0-31,128-159")));
}

/// rapidsai/dask-cuda#671
#[test]
fn the_only_visible_gpu_is_not_taken_for_gpu_0() {
    assert_eq!(
        Planned::with(&dgx_1(), 1, &Request::default(), "CUDA_VISIBLE_DEVICES=4").cpus(),
        "20-39,60-79"
    );
}

/// Parsl/parsl#3858
#[test]
fn on_amd_only_rocrs_variable_is_set() {
    let topology = Machine::new([1, 1, 1, 4, 1]).gpus(Vendor::Amd, 0, 1, &[2, 3]).topology;
    let placement =
        decide(&topology, &context("ROCR_VISIBLE_DEVICES=1 CUDA_VISIBLE_DEVICES=1", "0-3", &[]));
    assert_eq!(placement.changes.get("ROCR_VISIBLE_DEVICES"), Some("1"));
    assert_eq!(placement.changes.0["CUDA_VISIBLE_DEVICES"], None);
}

/// open-mpi/ompi#11949
#[test]
fn a_device_cgroup_around_each_task_is_reported() {
    let vars = format!(
        "{} SLURMD_TRES_BIND=gpu:per_task:1 SLURM_GPUS_ON_NODE=2 CUDA_VISIBLE_DEVICES=0",
        srun(0, 2)
    );
    let (mut topology, task) = (dgx_1(), context(&vars, "0-4", &[]));
    assert_eq!(warnings(&decide(&topology, &task).findings), []);
    for gpu in &mut topology.gpus[1..] {
        gpu.accessible = false;
    }
    assert_eq!(warnings(&decide(&topology, &task).findings), [Code::IsolatedGpus]);
}

/// mlcommons/training_results_v0.7#6
#[test]
fn listed_cpus_outside_the_inherited_mask_are_bound_if_they_are_the_jobs() {
    let request = Request { cpus: "0-7:8-15,40-47".parse().ok(), ..Request::default() };
    let try_with = |vars: &str| {
        let task = context(&format!("{} {vars}", srun(1, 2)), "1", &[]);
        RankPlacement::decide(&dgx_1(), &task, &identity(&task), &request)
    };
    assert_eq!(try_with("SLURM_CPUS_ON_NODE=80").unwrap().binding.cpus, cpus("8-15,40-47"));
    let error = try_with(
        "SLURM_CPUS_ON_NODE=16 SLURM_CPU_BIND_TYPE=mask_cpu: SLURM_CPU_BIND_LIST=0xff,0xff00",
    );
    assert!(
        error
            .unwrap_err()
            .to_string()
            .contains("is '8-15,40-47', but this job may use only CPUs 0-15.")
    );
}

/// rapidsai/dask-cuda#1381
#[test]
fn gpus_without_an_allowed_cpu_nearby_share_the_allowed_ones_fairly() {
    let mut topology = rankwise_testkit::dgx_h100();
    topology.allowed.cpus = cpus("0-15,112-127");
    let planned = Planned::by_default(&topology, 8);
    assert_eq!(planned.first_ranges(), "0-1:2-3:4-5:6-7:8-9:10-11:12-13:14-15");
    assert_eq!(
        (planned.warnings(), &*planned.findings[0].subject.to_string()),
        (vec![Code::RemoteGpu], "ranks 4-7")
    );
}

/// NVIDIA/mlperf-common#16
#[test]
fn numa_nodes_without_cpus_take_no_share() {
    let planned = Planned::by_default(&grace_hopper(), 4);
    assert_eq!(planned.cpus(), "0-71:72-143:144-215:216-287");
    assert_eq!(
        planned.each(|rank| rank.memory.nodes.iter().map(u32::to_string).collect()),
        "0:1:2:3"
    );
}

/// intel/intel-extension-for-pytorch#310
#[test]
fn adjacent_siblings_give_one_thread_for_each_core() {
    let topology = Machine::with_adjacent_siblings([2, 1, 1, 16, 2]).topology;
    let placement = decide(&topology, &context(&open_mpi(1, 2), "0-63", &[]));
    assert_eq!(
        (placement.binding.cpus, placement.changes.get("OMP_NUM_THREADS")),
        (cpus("32-63"), Some("16"))
    );
}

/// numactl/numactl#165
#[test]
fn a_node_without_memory_keeps_its_cpus_and_gets_the_nearest_memory() {
    let mut topology = Machine::new([2, 2, 1, 4, 1]).topology;
    topology.numa_nodes[0].memory_bytes = Some(0);
    topology.numa_nodes[3].memory_bytes = Some(0);
    let planned = Planned::by_default(&topology, 4);
    assert_eq!(planned.cpus(), "0-3:4-7:8-11:12-15");
    assert_eq!(
        planned.each(|rank| rank.memory.nodes.iter().map(u32::to_string).collect()),
        "1:1:2:2"
    );
    assert_eq!(planned.findings, []);
}

/// open-mpi/ompi#14169
#[test]
#[ignore = "needs RANKWISE_TEST_DATA"]
fn ranks_reach_the_numa_nodes_that_have_the_gpus() {
    let topology =
        rankwise_topology::load(&captured_file("topology", "turin-h200-nvml.xml")).unwrap();
    let one_core =
        Planned::with(&topology, 4, &Request { cores_per_rank: Some(1), ..Request::default() }, "");
    assert_eq!(
        (&*one_core.first_ranges(), &*one_core.variable("CUDA_VISIBLE_DEVICES")),
        ("16:32:96:112", "0 1 2 3")
    );
    for (rank, gpu) in Planned::by_default(&topology, 4).ranks.iter().zip(&topology.gpus) {
        assert!(gpu.at.cpus.is_subset(&rank.cpus));
    }
}
