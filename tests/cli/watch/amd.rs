//! AMD's GPUs, on a made-up sysfs.

use std::fs;

use rankwise_model::hardware::Vendor;
use rankwise_testkit::{Machine, write_sysfs};

use super::{Node, mean};
use crate::Ran;

#[test]
fn the_drivers_files_are_read_in_their_units_and_what_is_missing_stays_so() {
    let node = Node::with_gpus(&[]);
    write_sysfs(
        &Machine::new([1, 1, 1, 2, 1]).gpus(Vendor::Amd, 0, 0, &[1, 2]).topology,
        node.path(),
    );
    let (device, kfd) = ("sys/bus/pci/devices/0000:02:00.0", "sys/class/kfd/kfd");
    let process = format!("proc/{}/vram_4242", std::process::id());
    for (folder, file, text) in [
        (device, "gpu_busy_percent", "93"),
        (device, "mem_info_vram_used", "1073741824"),
        (device, "mem_info_vram_total", "68719476736"),
        (device, "pp_dpm_mclk", "0: 400Mhz\n1: 1600Mhz *"),
        (device, "pp_dpm_pcie", "0: 8.0GT/s, x16 619Mhz *\n1: 16.0GT/s, x16 619Mhz"),
        (device, "ras/umc_err_count", "ue: 0\nce: 12"),
        (device, "hwmon/hwmon3/power1_input", "412000000"),
        (device, "hwmon/hwmon3/power1_cap", "560000000"),
        (device, "hwmon/hwmon3/freq1_input", "1700000000"),
        (device, "hwmon/hwmon3/temp2_label", "junction"),
        (device, "hwmon/hwmon3/temp2_input", "68000"),
        (device, "hwmon/hwmon3/temp2_crit", "100000"),
        (kfd, "topology/nodes/2/gpu_id", "4242"),
        (kfd, &process, "536870912"),
    ] {
        let file = node.path().join(folder).join(file);
        fs::create_dir_all(file.parent().unwrap()).unwrap();
        fs::write(file, format!("{text}\n")).unwrap();
    }
    let ran = Ran::of(&mut node.watch("ROCR_VISIBLE_DEVICES=1", "--json -d 0.2 -c 14", ""));
    let gpu = &ran.json()["gpus"][0];
    let names = [
        "busy_pct",
        "memory_used_mib",
        "power_w",
        "clock_mhz",
        "memory_clock_mhz",
        "temperature_c",
        "ecc_corrected",
    ];
    assert_eq!(
        names.map(|name| mean(gpu, name).unwrap()),
        [93.0, 1024.0, 412.0, 1700.0, 1600.0, 68.0, 12.0]
    );
    assert_eq!(
        ["memory_busy_pct", "memory_temperature_c", "power_cap"].map(|name| mean(gpu, name)),
        [None; 3]
    );
    assert_eq!(gpu["energy_j"], 412.0 * gpu["seconds"].as_f64().unwrap());
    assert_eq!(gpu["processes"][0]["peak_memory_mib"], 512.0);
    assert_eq!(ran.column("findings", "code"), ["slow-link"]);

    let unreadable = Ran::of(&mut node.watch("ROCR_VISIBLE_DEVICES=0", "--json", "sleep 0.2"));
    assert_eq!(unreadable.column("findings", "code"), ["not-sampled"]);
}
