//! Synthetic machines, written as the kernel would show them.

use std::fs;
use std::path::Path;

use proptest::prelude::*;
use rankwise_linux::Sysroot;
use rankwise_model::hardware::{Fabric, Gpu, Topology, Vendor};
use rankwise_testkit::{
    Machine, any_allocation, dgx_a100, frontier, grace_hopper, seeded, write_sysfs,
};

fn read_back(topology: &Topology, edit: impl FnOnce(&Path)) -> Topology {
    let root = tempfile::tempdir().unwrap();
    write_sysfs(topology, root.path());
    edit(root.path());
    rankwise_topology::read(&Sysroot::at(root.path())).unwrap()
}

fn put(root: &Path, file: &str, text: &str) {
    fs::create_dir_all(root.join(file).parent().unwrap()).unwrap();
    fs::write(root.join(file), text).unwrap();
}

fn small() -> Machine {
    Machine::new([1, 2, 1, 2, 1])
}

proptest! {
    #![proptest_config(seeded(24))]
    #[test]
    fn any_machine_reads_back(topology in any_allocation()) {
        prop_assert_eq!(read_back(&topology, |_| ()), topology);
    }
}

#[test]
fn a_dgx_reads_back() {
    assert_eq!(read_back(&dgx_a100(), |_| ()), dgx_a100());
}

#[test]
fn gpu_memory_and_empty_nodes_are_no_numa_nodes() {
    let read = read_back(&grace_hopper(), |root| {
        for (gpu, node) in [("01", 4), ("11", 12), ("21", 20)] {
            let file = format!("proc/driver/nvidia/gpus/0000:{gpu}:00.0/numa_status");
            put(root, &file, &format!("Node:      {node}\nStatus:    online\n"));
        }
    });
    let nodes: Vec<_> = read.numa_nodes.iter().map(|node| node.id).collect();
    assert_eq!(nodes, [0, 1, 2, 3, 28], "no GPU claims 28");
}

#[test]
fn frontiers_gpus_are_placed_at_their_l3_groups_though_the_firmware_says_numa_node() {
    let mut as_firmware_says = frontier();
    for gpu in &mut as_firmware_says.gpus {
        gpu.at.cpus = frontier().locality(&gpu.at.cpus).numa_nodes;
    }
    let board = |root: &Path| put(root, "sys/class/dmi/id/board_name", "HPE CRAY EX235A\n");
    assert_eq!(read_back(&as_firmware_says, board), frontier());
}

#[test]
fn amd_gpus_come_in_rocms_order_and_partitions_count_singly() {
    let mut topology = small().gpus(Vendor::Amd, 0, 1, &[0x63, 0x03, 0x03]).topology;
    (topology.gpus[1].part, topology.gpus[2].part) = (Some(0), Some(1));
    let read = read_back(&topology, |_| ());
    let gpus: Vec<_> =
        read.gpus.iter().map(|gpu| (gpu.at.pci.bus, gpu.part, gpu.uuid.is_some())).collect();
    assert_eq!(gpus, [(0x63, None, true), (0x03, Some(0), false), (0x03, Some(1), false)]);
}

#[test]
fn an_amd_gpu_whose_node_cannot_be_read_is_another_jobs() {
    let topology = small().gpus(Vendor::Amd, 0, 1, &[2, 3]).topology;
    let deny = |root: &Path| {
        fs::remove_file(root.join("sys/class/kfd/kfd/topology/nodes/1/properties")).unwrap()
    };
    let gpus: Vec<_> =
        read_back(&topology, deny).gpus.iter().map(|g| (g.at.pci.bus, g.accessible)).collect();
    assert_eq!(gpus, [(3, true), (2, false)]);
}

#[test]
fn each_tile_of_an_intel_card_is_a_gpu() {
    let mut topology = small().gpus(Vendor::Intel, 0, 1, &[2]).topology;
    topology.gpus =
        [0, 1].map(|tile| Gpu { part: Some(tile), ..topology.gpus[0].clone() }).to_vec();
    assert_eq!(read_back(&topology, |_| ()), topology);
}

#[test]
fn a_container_has_only_the_gpus_that_its_driver_folder_lists() {
    let topology = small().gpus(Vendor::Nvidia, 0, 1, &[2, 3]).topology;
    let hide = |root: &Path| {
        fs::remove_dir_all(root.join("proc/driver/nvidia/gpus/0000:02:00.0")).unwrap()
    };
    let accessible: Vec<_> =
        read_back(&topology, hide).gpus.iter().map(|gpu| gpu.accessible).collect();
    assert_eq!(accessible, [false, true]);
}

#[test]
fn a_management_controller_and_plain_ethernet_are_left_out() {
    let read = read_back(&small().topology, |root| {
        for (bus, class, vendor, device) in [
            (1, "0x030000", "0x1a03", "0x2000"),
            (2, "0x030000", "0x1002", "0x515e"),
            (3, "0x020000", "0x8086", "0x1521"),
            (4, "0x068000", "0x10de", "0x1af1"),
        ] {
            for (file, text) in [("class", class), ("vendor", vendor), ("device", device)] {
                put(root, &format!("sys/bus/pci/devices/0000:0{bus}:00.0/{file}"), text);
            }
        }
    });
    assert_eq!((read.gpus, read.nics), (vec![], vec![]));
}

#[test]
fn a_port_is_usable_only_if_it_is_up_and_its_device_can_be_opened() {
    let mut topology = small().hcas(0, 1, &[(0, 2), (1, 3), (2, 4)]).topology;
    topology.nics[0].ports[0].usable = false;
    topology.nics[2].fabric = Fabric::Roce;
    let deny = |root: &Path| {
        put(root, "sys/bus/pci/devices/0000:03:00.0/infiniband_verbs/uverbs1/dev", "")
    };
    let nics: Vec<_> =
        read_back(&topology, deny).nics.iter().map(|nic| (nic.fabric, nic.is_down())).collect();
    assert_eq!(
        nics,
        [(Fabric::InfiniBand, true), (Fabric::InfiniBand, true), (Fabric::Roce, false)]
    );
}

#[test]
fn a_nic_has_the_rate_of_its_pcie_link_where_the_kernel_knows_it() {
    let links = |root: &Path| {
        for (bus, speed, width) in [(2, "8.0 GT/s PCIe", "4"), (3, "Unknown", "0")] {
            let folder = format!("sys/bus/pci/devices/0000:0{bus}:00.0");
            put(root, &format!("{folder}/current_link_speed"), speed);
            put(root, &format!("{folder}/current_link_width"), width);
        }
    };
    let nics = read_back(&small().hcas(0, 1, &[(0, 2), (1, 3)]).topology, links).nics;
    assert_eq!([nics[0].gbit_per_s(), nics[1].gbit_per_s()], [Some(32), Some(200)]);
}

#[test]
fn a_virtual_function_has_not_fallen_off_the_bus() {
    let root = tempfile::tempdir().unwrap();
    let gpu = small().gpus(Vendor::Amd, 0, 9, &[1]).topology.gpus.pop().unwrap();
    let folder = root.path().join("sys/bus/pci/devices/0000:01:00.0");
    fs::create_dir_all(&folder).unwrap();
    fs::write(folder.join("config"), [0xff; 4]).unwrap();
    let why_lost = || rankwise_topology::why_lost(&Sysroot::at(root.path()), &gpu);
    assert_eq!(why_lost(), Some("it has fallen off the PCI bus"));
    std::os::unix::fs::symlink("../0000:00:00.0", folder.join("physfn")).unwrap();
    assert_eq!(why_lost(), None);
}

#[test]
fn a_nul_at_the_end_of_a_list_is_passed_over() {
    let nul = |root: &Path| put(root, "sys/devices/system/node/node0/cpulist", "0-1\n\0");
    assert_eq!(read_back(&small().topology, nul), small().topology);
}

#[test]
fn a_root_without_cpus_is_refused_by_name() {
    let root = tempfile::tempdir().unwrap();
    let error = rankwise_topology::read(&Sysroot::at(root.path())).unwrap_err().to_string();
    assert!(error.ends_with("sys/devices/system/cpu: the topology has no CPUs"), "{error}");
}
