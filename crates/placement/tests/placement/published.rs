//! The default plan against what the machines' owners publish.

use rankwise_model::hardware::{Topology, ranges};
use rankwise_placement::{Request, read_config};
use rankwise_testkit::{captured_file, dgx_1, dgx_a100, dgx_h100, frontier};

use crate::Planned;

fn mems(planned: &Planned) -> String {
    planned.each(|rank| ranges(rank.memory.nodes.clone()))
}

fn load(name: &str) -> Topology {
    rankwise_topology::load(&captured_file("topology", name)).unwrap()
}

const FRONTIER: &str = "48-55:56-63:16-23:24-31:0-7:8-15:32-39:40-47";

#[test]
fn a_dgx_a100_gets_nvidias_cores_memory_and_hcas() {
    let planned = Planned::by_default(&dgx_a100(), 8);
    assert_eq!(planned.first_ranges(), "32-47:48-63:0-15:16-31:96-111:112-127:64-79:80-95");
    assert_eq!((&*mems(&planned), &*planned.nics()), ("2:3:0:1:6:7:4:5", "0:1:2:3:6:7:8:9"));
    assert_eq!(planned.variable("CUDA_VISIBLE_DEVICES"), "0 1 2 3 4 5 6 7");
    assert_eq!(planned.changes[4].get("UCX_NET_DEVICES"), Some("mlx5_6:1"));
    assert_eq!(planned.findings, []);
}

#[test]
fn a_dgx_h100_and_a_dgx_1_get_theirs() {
    let h100 = Planned::by_default(&dgx_h100(), 8);
    assert_eq!(h100.first_ranges(), "0-13:14-27:28-41:42-55:56-69:70-83:84-97:98-111");
    assert_eq!((&*mems(&h100), &*h100.nics()), ("0:0:0:0:1:1:1:1", "0:3:4:5:6:9:10:11"));
    let first = Planned::by_default(&dgx_1(), 8);
    assert_eq!(first.first_ranges(), "0-4:5-9:10-14:15-19:20-24:25-29:30-34:35-39");
    assert_eq!(first.nics(), "0:0:1:1:2:2:3:3");
}

#[test]
fn the_presets_fit_their_machines_and_raise_nothing() {
    for (name, topology) in [("dgx-a100", dgx_a100()), ("DGX-H100", dgx_h100())] {
        let planned = Planned::with(&topology, 8, &read_config(name.as_ref()).unwrap(), "");
        let by_default = Planned::by_default(&topology, 8);
        assert_eq!(
            (planned.cpus(), mems(&planned)),
            (by_default.first_ranges(), mems(&by_default))
        );
        assert_eq!((planned.nics(), planned.findings), (by_default.nics(), vec![]));
    }
}

#[test]
fn frontier_gets_olcfs_map_also_with_its_reserved_cores() {
    let mut topology = frontier();
    assert_eq!(Planned::by_default(&topology, 8).first_ranges(), FRONTIER);
    topology.allowed.cpus = (0..64).filter(|cpu| cpu % 8 != 0).collect();
    let masks = Planned::by_default(&topology, 8).each(|rank| rank.cpus.to_mask()[2..].to_owned());
    assert_eq!(
        masks,
        "fe000000000000:fe00000000000000:fe0000:fe000000:fe:fe00:fe00000000:fe0000000000"
    );
}

#[test]
#[ignore = "needs RANKWISE_TEST_DATA"]
fn captured_machines_get_their_published_maps() {
    assert_eq!(Planned::by_default(&load("tioga.xml"), 8).first_ranges(), FRONTIER);
    let near = Request { core_scope: rankwise_placement::CoreScope::Near, ..Request::default() };
    let juwels = Planned::with(&load("juwels-booster.xml"), 4, &near, "");
    assert_eq!((&*juwels.first_ranges(), &*juwels.nics()), ("18-23:6-11:42-47:30-35", "0:1:2:3"));
    assert_eq!(Planned::by_default(&load("turin-h200-drm.xml"), 4).nics(), "0:3:4:5");
    assert!(
        Planned::by_default(&load("aws-p5.48xl.xml"), 8)
            .ranks
            .iter()
            .all(|rank| rank.nics.len() == 4)
    );
}
