//! AMD's GPUs, on a made-up sysfs.

use std::fs;
use std::path::PathBuf;

use rankwise_model::hardware::Vendor;
use rankwise_testkit::{Machine, write_sysfs};
use serde_json::json;

use super::{Node, mean, until_samples};
use crate::Ran;

const KFD: &str = "sys/class/kfd/kfd";
/// The files of a healthy MI300X, which has no `pp_dpm_pcie`.
const MI300X: [(&str, &str); 22] = [
    ("gpu_busy_percent", "93"),
    ("mem_info_vram_used", "1073741824"),
    ("mem_info_vram_total", "206141652992"),
    ("pp_dpm_mclk", "0: 900Mhz\n1: 1300Mhz *"),
    ("serial_number", "692412000123"),
    ("max_link_speed", "32.0 GT/s PCIe"),
    ("max_link_width", "16"),
    ("ras/umc_err_count", "ue: 0\nce: 12\nde: 0"),
    ("ras/gfx_err_count", "ue: 0\nce: 0"),
    ("ras/xgmi_wafl_err_count", "ue: 0\nce: 0"),
    ("ras/gpu_vram_bad_pages", "0x00000001 : 0x00001000 : R"),
    ("xgmi_hive_info/node1", ""),
    ("xgmi_hive_info/node2", ""),
    ("hwmon/hwmon3/power1_input", "412000000"),
    ("hwmon/hwmon3/power1_cap", "750000000"),
    ("hwmon/hwmon3/freq1_input", "1700000000"),
    ("hwmon/hwmon3/temp2_label", "junction"),
    ("hwmon/hwmon3/temp2_input", "68000"),
    ("hwmon/hwmon3/temp2_crit", "100000"),
    ("hwmon/hwmon3/temp3_label", "mem"),
    ("hwmon/hwmon3/temp3_input", "55000"),
    ("hwmon/hwmon3/temp3_crit", "105000"),
];

/// Revision 1.8 of `gpu_metrics`, with a link of generation 5 x16 and one XGMI link.
#[derive(Clone)]
pub struct Metrics(Vec<u8>);

impl Metrics {
    pub const REVISION: usize = 2;
    pub const TICKS: usize = 40;
    pub const SOCKET_HEAT_RESIDENCY: usize = 52;
    pub const PCIE_WIDTH: usize = 68;
    pub const PCIE_REPLAYS: usize = 112;
    pub const FIRST_XGMI_LINK: usize = 264;

    pub fn healthy() -> Self {
        let mut table = vec![0; 280];
        table[Self::FIRST_XGMI_LINK..].fill(0xff);
        let table = Self(table).with(Self::REVISION, 0x0801).with(Self::FIRST_XGMI_LINK, 1);
        table.with(Self::PCIE_WIDTH, 16).with(Self::PCIE_WIDTH + 2, 320)
    }

    /// Sets the two bytes at `offset`.
    pub fn with(mut self, offset: usize, value: u16) -> Self {
        self.0[offset..offset + 2].copy_from_slice(&value.to_le_bytes());
        self
    }
}

impl AsRef<[u8]> for Metrics {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}

impl Node {
    /// Has a healthy MI300X on each of `buses`. A bus that is repeated has that many partitions.
    pub fn with_instincts(buses: &[u8]) -> Self {
        let node = Self::with_gpus(&[]);
        let cpus = rankwise_linux::affinity::widest().unwrap().iter().last().unwrap() + 1;
        let machine = Machine::new([1, 1, 1, cpus, 1]).gpus(Vendor::Amd, 0, 0, buses);
        write_sysfs(&machine.topology, node.path());
        fs::create_dir(node.path().join(KFD).join("proc")).unwrap();
        for (&bus, kfd_node) in buses.iter().zip(1..) {
            for (file, text) in MI300X {
                node.set_amd_file(bus, file, format!("{text}\n"));
            }
            node.set_amd_file(bus, "gpu_metrics", Metrics::healthy());
            let id = node.path().join(format!("{KFD}/topology/nodes/{kfd_node}/gpu_id"));
            fs::write(id, (4240 + kfd_node).to_string()).unwrap();
        }
        node
    }

    pub fn amd_file(&self, bus: u8, file: &str) -> PathBuf {
        self.path().join(format!("sys/bus/pci/devices/0000:{bus:02x}:00.0/{file}"))
    }

    pub fn set_amd_file(&self, bus: u8, file: &str, contents: impl AsRef<[u8]>) {
        let file = self.amd_file(bus, file);
        fs::create_dir_all(file.parent().unwrap()).unwrap();
        fs::write(file, contents).unwrap();
    }

    /// Gives this process 512 MiB on the GPU with this number among KFD's nodes.
    pub fn use_amd_gpu(&self, kfd_node: u32) {
        let folder = self.path().join(format!("{KFD}/proc/{}", std::process::id()));
        fs::create_dir_all(&folder).unwrap();
        fs::write(folder.join(format!("vram_{}", 4240 + kfd_node)), "536870912").unwrap();
    }
}

#[test]
fn the_drivers_files_are_read_in_their_units_and_what_is_missing_stays_so() {
    let node = Node::with_instincts(&[1, 2]);
    node.use_amd_gpu(2);
    node.set_amd_file(2, "gpu_metrics", Metrics::healthy().with(Metrics::PCIE_WIDTH, 8));
    let ran = Ran::of(&mut node.watch("ROCR_VISIBLE_DEVICES=1", "--json -d 0.2 -c 14", ""));
    let gpu = &ran.json()["gpus"][0];
    for (name, value) in [
        ("busy_pct", Some(93.0)),
        ("memory_used_mib", Some(1024.0)),
        ("power_w", Some(412.0)),
        ("clock_mhz", Some(1700.0)),
        ("memory_clock_mhz", Some(1300.0)),
        ("temperature_c", Some(68.0)),
        ("memory_temperature_c", Some(55.0)),
        ("ecc_corrected", Some(12.0)),
        ("link_generation", Some(5.0)),
        ("link_width", Some(8.0)),
        ("memory_busy_pct", None),
    ] {
        assert_eq!(mean(gpu, name), value, "{name}");
    }
    assert_eq!(gpu["energy_j"], 412.0 * gpu["seconds"].as_f64().unwrap());
    assert_eq!(gpu["processes"][0]["peak_memory_mib"], 512.0);
    assert_eq!(ran.column("findings", "code"), ["slow-link"]);

    fs::remove_dir_all(node.amd_file(1, "hwmon")).unwrap();
    fs::remove_file(node.amd_file(1, "gpu_busy_percent")).unwrap();
    let unreadable = Ran::of(&mut node.watch("ROCR_VISIBLE_DEVICES=0", "--json", "sleep 0.2"));
    assert_eq!(unreadable.column("findings", "code"), ["not-sampled"]);
}

#[test]
fn a_card_without_gpu_metrics_has_its_link_in_its_list_of_levels() {
    let node = Node::with_instincts(&[1]);
    fs::remove_file(node.amd_file(1, "gpu_metrics")).unwrap();
    node.set_amd_file(1, "pp_dpm_pcie", "0: 8.0GT/s, x16 619Mhz *\n1: 16.0GT/s, x16 619Mhz\n");
    let ran = Ran::of(&mut node.watch("", "--json -d 0.1 -c 2", ""));
    assert_eq!(mean(&ran.json()["gpus"][0], "link_generation"), Some(3.0));
}

#[test]
fn throttling_and_the_counters_that_grew_during_a_job_are_reported() {
    let node = Node::with_instincts(&[1]);
    let mut script = until_samples(2);
    let replace = |file, by: &str| format!("; mv {by} {}", node.amd_file(1, file).display());
    for step in 1..=2 {
        let hot = Metrics::healthy().with(Metrics::PCIE_REPLAYS, 3);
        let hot =
            hot.with(Metrics::TICKS, 200 * step).with(Metrics::SOCKET_HEAT_RESIDENCY, 100 * step);
        fs::write(node.path().join(format!("hot{step}")), hot).unwrap();
        script += &replace("gpu_metrics", &format!("hot{step}"));
        // The second sample from now has surely begun after the change.
        script += r#"; seen=$(cat run/entries/*.jsonl | grep -c '"source":{"gpu"'); "#;
        script += &until_samples(0).replace("-ge 0", "-ge $((seen + 2))");
    }
    fs::write(node.path().join("errors"), "ue: 1\nce: 0\n").unwrap();
    script += &replace("ras/gfx_err_count", "errors");
    // A job must run for a while to have its counters compared.
    let ran = node.summary("", &format!("{script}; sleep 2"));
    assert_eq!(
        ran.json()["gpus"][0]["error_counts"],
        json!({"gfx_ue": {"total": 1, "new": 1}, "pcie_replays": {"total": 3, "new": 3}})
    );
    let codes = ran.column("findings", "code");
    assert!(
        ["thermal-slowdown", "ras-errors"].iter().all(|code| codes.contains(&json!(code))),
        "{codes:?}"
    );
}
