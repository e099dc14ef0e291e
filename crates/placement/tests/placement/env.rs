//! How GPUs and threads are read from the environment and written to it.

use rankwise_model::finding::Code;
use rankwise_model::hardware::{Gpu, Topology, Vendor};
use rankwise_placement::{GpuNames, Request, Visibility};
use rankwise_testkit::{Machine, dgx_1};

use crate::Planned;

const CUDA: &str = "CUDA_VISIBLE_DEVICES";

fn machine(vendor: Vendor) -> Topology {
    Machine::new([1, 1, 1, 8, 1]).gpus(vendor, 0, 1, &[0xa0, 0xb0, 0xc0, 0xd0]).topology
}

/// The buses of the pool's GPUs.
fn pool(topology: &Topology, vars: &str) -> String {
    let gpus = &Planned::with(topology, 1, &Request::default(), vars).ranks[0].gpus;
    gpus.iter()
        .map(|gpu| gpu.pci.map_or("?".to_owned(), |pci| format!("{:x}", pci.bus / 16)))
        .collect()
}

#[test]
fn cudas_list_is_read_as_cuda_reads_it() {
    let topology = machine(Vendor::Nvidia);
    for (list, expected) in [
        ("", ""),
        ("-1", ""),
        ("0,2,-1,1", "ac"),
        ("3,9,1", "d"),
        ("GPU-000000c0,0", "ca"),
        ("GPU-0", ""),
        ("NoDevFiles", ""),
    ] {
        assert_eq!(pool(&topology, &format!("{CUDA}={list}")), expected, "{list}");
    }
}

#[test]
fn numbers_count_only_the_gpus_that_the_cgroup_allows() {
    let mut topology = machine(Vendor::Nvidia);
    topology.gpus[0].accessible = false;
    topology.gpus[1].accessible = false;
    assert_eq!(pool(&topology, &format!("{CUDA}=1")), "d");
    assert_eq!(Planned::by_default(&topology, 2).variable(CUDA), "0 1");
}

#[test]
fn the_order_of_unlike_gpus_is_fixed_only_where_that_changes_no_meaning() {
    let mut topology = machine(Vendor::Nvidia);
    topology.gpus[0].model = Some("a display card".to_owned());
    let order =
        |vars| Planned::with(&topology, 1, &Request::default(), vars).variable("CUDA_DEVICE_ORDER");
    assert_eq!([order(""), order("CUDA_VISIBLE_DEVICES=0")], ["PCI_BUS_ID", "-"]);
    assert_eq!(pool(&topology, "CUDA_VISIBLE_DEVICES=0"), "?");
}

#[test]
fn uuids_are_written_on_request_under_mps_and_for_mig() {
    let mut topology = machine(Vendor::Nvidia);
    let second = |topology: &Topology, gpu_names, vars| {
        let planned =
            Planned::with(topology, 4, &Request { gpu_names, ..Request::default() }, vars);
        planned.changes[1].get(CUDA).unwrap()[..].chars().take(12).collect::<String>()
    };
    assert_eq!(second(&topology, None, ""), "1");
    assert_eq!(second(&topology, Some(GpuNames::Uuid), ""), "GPU-000000b0");
    assert_eq!(second(&topology, None, "CUDA_MPS_PIPE_DIRECTORY=/tmp/mps"), "GPU-000000b0");
    let instance = |part| Gpu {
        part: Some(part),
        uuid: Some(format!("MIG-{part}")),
        ..topology.gpus[0].clone()
    };
    topology.gpus = (0..4).map(instance).collect();
    assert_eq!(second(&topology, None, ""), "MIG-1");
}

#[test]
fn hips_variable_counts_within_what_rocrs_leaves() {
    let topology = machine(Vendor::Amd);
    assert_eq!(pool(&topology, "ROCR_VISIBLE_DEVICES=2,3 HIP_VISIBLE_DEVICES=1"), "d");
    assert_eq!(pool(&topology, "CUDA_VISIBLE_DEVICES=2"), "c");
    let planned = Planned::with(&topology, 2, &Request::default(), "HIP_VISIBLE_DEVICES=3,1");
    assert_eq!(planned.variable("ROCR_VISIBLE_DEVICES"), "3 1");
    assert_eq!(planned.changes[0].0["HIP_VISIBLE_DEVICES"], None);
}

#[test]
fn intels_tiles_are_named_as_the_hierarchy_demands() {
    let mut topology = machine(Vendor::Intel);
    topology.gpus = topology.gpus[..2]
        .iter()
        .flat_map(|card| [0, 1].map(|tile| Gpu { part: Some(tile), ..card.clone() }))
        .collect();
    let masks = |ranks, vars| {
        Planned::with(&topology, ranks, &Request::default(), vars).variable("ZE_AFFINITY_MASK")
    };
    assert_eq!(masks(4, ""), "0 1 2 3");
    assert_eq!(masks(4, "ZE_FLAT_DEVICE_HIERARCHY=COMPOSITE"), "0.0 0.1 1.0 1.1");
    assert_eq!(masks(2, "ZE_FLAT_DEVICE_HIERARCHY=COMPOSITE ZE_AFFINITY_MASK=1"), "1.0 1.1");
}

#[test]
fn with_all_visible_the_local_rank_indexes_the_own_gpu() {
    let request = Request { visibility: Some(Visibility::All), ..Request::default() };
    for ranks in 1..=9 {
        let planned = Planned::with(&machine(Vendor::Nvidia), ranks, &request, "");
        for (rank, (binding, changes)) in planned.ranks.iter().zip(&planned.changes).enumerate() {
            let visible: Vec<_> = changes.get(CUDA).unwrap().split(',').collect();
            assert_eq!((visible.len(), visible[rank % 4]), (4, &*binding.gpus[0].name));
        }
    }
}

#[test]
fn the_users_thread_count_is_kept_and_mkl_follows_it() {
    let planned = Planned::with(&dgx_1(), 2, &Request::default(), "OMP_NUM_THREADS=4,2");
    assert_eq!(
        (&*planned.variable("OMP_NUM_THREADS"), &*planned.variable("MKL_NUM_THREADS")),
        ("- -", "4 4")
    );
    assert_eq!(
        Planned::with(&dgx_1(), 2, &Request::default(), "OMP_NUM_THREADS=41").warnings(),
        [Code::ThreadsExceedCores]
    );
}
