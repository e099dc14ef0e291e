//! The automatic choice of NICs must cut nothing off.

use rankwise_model::finding::Code;
use rankwise_model::hardware::{Fabric, Topology, Vendor};
use rankwise_placement::Request;
use rankwise_testkit::{Machine, dgx_a100, frontier};

use crate::Planned;

const UCX: &str = "UCX_NET_DEVICES";

/// A GPU and two HCAs on each of two sockets.
fn two_rails() -> Topology {
    let machine = Machine::new([2, 1, 1, 4, 1]).gpus(Vendor::Nvidia, 0, 1, &[2]).gpus(
        Vendor::Nvidia,
        1,
        8,
        &[9],
    );
    machine.hcas(0, 1, &[(0, 3), (1, 4)]).hcas(1, 8, &[(2, 10), (3, 11)]).topology
}

fn devices(topology: &Topology, ranks: u32, vars: &str) -> String {
    Planned::with(topology, ranks, &Request::default(), vars).variable(UCX).replace("mlx5_", "")
}

#[test]
fn a_rank_keeps_all_equally_near_rails_until_there_are_ranks_to_spread_them_over() {
    assert_eq!(devices(&two_rails(), 1, ""), "-", "all four, so nothing is shut out");
    assert_eq!(devices(&two_rails(), 2, ""), "0:1,1:1 2:1,3:1");
    assert_eq!(devices(&two_rails(), 4, ""), "0:1 1:1 2:1 3:1");
}

#[test]
fn every_rank_reaches_every_subnet() {
    let mut topology = two_rails();
    for nic in [1, 3] {
        topology.nics[nic].ports[0].subnet = Some("fec0".to_owned());
    }
    assert_eq!(devices(&topology, 4, ""), "0:1,1:1 0:1,1:1 2:1,3:1 2:1,3:1");
}

#[test]
fn ports_that_are_down_slow_or_for_storage_are_passed_over() {
    let mut topology = two_rails();
    topology.nics[0].ports[0].usable = false;
    topology.nics[2].ports[0].gbit_per_s = Some(25);
    assert_eq!(devices(&topology, 2, ""), "1:1 3:1");
    topology.nics[3].fabric = Fabric::Roce;
    assert_eq!(devices(&topology, 2, ""), "1:1 1:1");
    for nic in &mut topology.nics {
        nic.ports[0].usable = false;
    }
    assert_eq!(devices(&topology, 2, ""), "- -");
}

/// [`two_rails`] of this fabric, whose last card is an InfiniBand port that manages NVLink switches.
fn with_management_port(fabric: Fabric) -> Topology {
    let mut topology = two_rails();
    for nic in &mut topology.nics[..3] {
        nic.fabric = fabric;
    }
    topology
}

#[test]
fn a_management_port_with_a_narrow_pcie_link_is_never_chosen() {
    for fabric in [Fabric::InfiniBand, Fabric::Roce] {
        let mut topology = with_management_port(fabric);
        for (nic, link) in topology.nics.iter_mut().zip([504, 504, 504, 31]) {
            nic.pcie_gbit_per_s = Some(link);
            // As in hwloc's XML.
            nic.ports[0].gbit_per_s = None;
        }
        assert_eq!(devices(&topology, 2, ""), "0:1,1:1 2:1", "{fabric}");
    }
}

#[test]
fn a_slow_infiniband_port_yields_to_a_much_faster_fabric() {
    let mut topology = with_management_port(Fabric::Roce);
    topology.nics[3].ports[0].gbit_per_s = Some(100);
    assert_eq!(devices(&topology, 2, ""), "0:1,1:1 2:1");
}

#[test]
fn efa_is_chosen_even_where_no_rate_is_known() {
    let mut topology = with_management_port(Fabric::Efa);
    for nic in &mut topology.nics {
        nic.ports[0].gbit_per_s = None;
    }
    let planned = Planned::by_default(&topology, 2);
    assert_eq!((&*planned.nics(), &*planned.variable(UCX)), ("0,1:2", "- -"));
}

#[test]
fn a_job_that_is_kept_to_tcp_or_shared_memory_is_left_alone() {
    for transports in ["tcp", "sm,self,cuda_ipc", "^ib", "^rc,ud,dc"] {
        assert_eq!(
            devices(&two_rails(), 2, &format!("UCX_TLS={transports}")),
            "- -",
            "{transports}"
        );
    }
    for transports in ["rc_x,sm", "^tcp", "^dc", "all"] {
        assert_ne!(
            devices(&two_rails(), 2, &format!("UCX_TLS={transports}")),
            "- -",
            "{transports}"
        );
    }
}

#[test]
fn the_users_devices_are_kept_and_judged_and_nccl_is_left_to_itself() {
    let planned = Planned::with(&dgx_a100(), 8, &Request::default(), "UCX_NET_DEVICES=mlx5_0:1");
    assert_eq!(
        (planned.warnings(), &*planned.findings[0].subject.to_string()),
        (vec![Code::RemoteNic], "ranks 2-7")
    );
    assert!(
        planned
            .changes
            .iter()
            .flat_map(|changes| changes.0.keys())
            .all(|name| !name.starts_with("UCX") && !name.starts_with("NCCL"))
    );
}

#[test]
fn cray_mpich_gets_a_policy_only_where_a_rank_spans_numa_nodes() {
    let plan = |ranks, vars| Planned::with(&frontier(), ranks, &Request::default(), vars);
    assert_eq!(plan(4, "").variable("MPICH_OFI_NIC_POLICY"), "- - - -");
    assert_eq!(plan(2, "").variable("MPICH_OFI_NIC_POLICY"), "BLOCK BLOCK");
    assert_eq!(plan(2, "MPICH_GPU_SUPPORT_ENABLED=1").variable("MPICH_OFI_NIC_POLICY"), "GPU GPU");
    assert_eq!(plan(2, "MPICH_OFI_NIC_POLICY=NUMA").warnings(), [Code::NicPolicy]);
    assert_eq!(plan(2, "").variable(UCX), "- -");
}
