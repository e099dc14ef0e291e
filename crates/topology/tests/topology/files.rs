//! hwloc's XML, and files that rankwise saved.

use proptest::prelude::*;
use rankwise_model::hardware::Topology;
use rankwise_testkit::{any_allocation, seeded};

fn load(bytes: impl AsRef<[u8]>) -> Result<Topology, String> {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, bytes).unwrap();
    let path = file.path().display().to_string();
    rankwise_topology::load(file.path()).map_err(|error| error.to_string().replace(&path, "FILE"))
}

/// Writes two sockets of two cores and a memory-only NUMA node. Socket 1 has a GPU and an HCA.
fn xml(version: u32) -> String {
    let verbs = if version == 3 { 48 } else { 3 };
    let devices = format!(
        r#"<object type="Bridge" bridge_pci="0000:[80-82]">
        <object type="PCIDev" pci_busid="0000:81:00.0" pci_type="0302 [10de:20b0] [10de:134f] a1">
          <object type="OSDev" name="cuda0" osdev_type="5"/><object type="OSDev" name="card1" osdev_type="1"/>
        </object>
        <object type="PCIDev" pci_busid="0000:82:00.0" pci_type="0207 [15b3:101b] [15b3:0007] 00" pci_link_speed="31.507692">
          <object type="OSDev" name="ib0" osdev_type="2"/><object type="OSDev" name="mlx5_0" osdev_type="{verbs}"/>
        </object></object>"#
    );
    let socket = |id: u32, devices: &str| {
        let (all, first, second) = (3 << (2 * id), 1 << (2 * id), 2 << (2 * id));
        let node = format!(
            r#"object type="NUMANode" os_index="{id}" cpuset="{all:#x}" local_memory="1024""#
        );
        let socket = format!(r#"object type="Package" os_index="{id}" cpuset="{all:#x}""#);
        let cache = if version == 1 { "Cache" } else { "L3Cache" };
        let cores = format!(
            r#"<object type="{cache}" depth="3" cpuset="{all:#x}" cache_size="64">
            <object type="Core" cpuset="{first:#x}"/><object type="Core" cpuset="{second:#x}"/></object>"#
        );
        match version {
            1 => format!("<{node}><{socket}>{cores}</object>{devices}</object>\n"),
            _ => format!("<{socket}><{node}/>{cores}{devices}</object>\n"),
        }
    };
    let (attribute, far_cpus) =
        if version == 1 { (String::new(), 0) } else { (format!(r#"version="{version}.0""#), 15) };
    let values = [10, 20, 30, 20, 10, 30, 30, 30, 10];
    let (inside, after) = if version == 1 {
        let ratios = values.map(|value| format!(r#"<latency value="{}.0"/>"#, value / 10)).concat();
        (
            format!(r#"<distances nbobjs="3" latency_base="10.0">{ratios}</distances>"#),
            String::new(),
        )
    } else {
        let values = values.map(|value| format!("{value} ")).concat();
        (
            String::new(),
            format!(
                r#"<distances2 type="NUMANode"><indexes>0 1 2</indexes><u64values>{values}</u64values></distances2>"#
            ),
        )
    };
    format!(
        r#"<?xml version="1.0" encoding="UTF-8"?>
<!DOCTYPE topology SYSTEM "hwloc2.dtd">
<topology {attribute}><object type="Machine" cpuset="0xf" allowed_cpuset="0xe">{inside}
{}{}<object type="NUMANode" os_index="2" cpuset="{far_cpus:#x}" local_memory="1024"/>
</object>{after}</topology>"#,
        socket(0, ""),
        socket(1, &devices),
    )
}

#[test]
fn all_three_versions_give_the_same_machine() {
    let topology = load(xml(1)).unwrap();
    let nodes: Vec<_> = topology.numa_nodes.iter().map(|node| node.cpus.to_string()).collect();
    assert_eq!(nodes, ["0-1", "2-3", ""]);
    assert_eq!(topology.numa_nodes[1].distances, [(0, 20), (1, 10), (2, 30)]);
    assert_eq!((topology.cores.len(), topology.l3_groups.len(), topology.gpus.len()), (4, 2, 1));
    assert_eq!(topology.gpus[0].at.cpus.to_string(), "2-3");
    assert_eq!(topology.gpus[0].at.bridges, ["pci0000:80"]);
    assert_eq!((&*topology.nics[0].name, &*topology.allowed.cpus.to_string()), ("mlx5_0", "1-3"));
    assert_eq!(topology.nics[0].pcie_gbit_per_s, Some(252));
    assert_eq!([load(xml(2)).unwrap(), load(xml(3)).unwrap()], [topology.clone(), topology]);
}

#[test]
fn a_file_that_went_through_windows_reads_the_same() {
    let text = format!("\u{feff}\r\n{}", xml(2).replace('\n', "\r\n"));
    let utf16: Vec<u8> = text.encode_utf16().flat_map(u16::to_le_bytes).collect();
    assert_eq!([load(text), load(utf16)], [load(xml(2)), load(xml(2))]);
}

#[test]
fn a_damaged_file_is_refused_with_the_place() {
    let texts = [
        xml(2)[..400].to_owned(),
        xml(2).replace(r#""Core" cpuset="0x4""#, r#""Core" cpuset="0xz""#),
        xml(2).replace("0000:81:00.0", "81"),
        xml(4),
        "<html/>".to_owned(),
        "{\"cores\": 4}".to_owned(),
        "Machine (62GB)".to_owned(),
        " ".repeat(17 << 20),
    ];
    insta::assert_snapshot!(texts.map(|text| load(text).unwrap_err()).join("\n"));
}

proptest! {
    #![proptest_config(seeded(64))]
    #[test]
    fn what_is_saved_loads(topology in any_allocation()) {
        let file = tempfile::NamedTempFile::new().unwrap();
        rankwise_topology::save(&topology, file.path()).unwrap();
        prop_assert_eq!(rankwise_topology::load(file.path()).unwrap(), topology);
    }
}
