//! The traffic of the whole node.

use std::path::Path;

use crate::files::{entries, read_value};

/// InfiniBand counts its data in units of four bytes.
const INFINIBAND_UNIT: u64 = 4;

/// Returns the bytes that the node has received and sent since it booted, through any NIC. RDMA
/// passes the kernel by, so only the adapters' own counters have it.
pub fn transferred_bytes() -> u64 {
    let sum = |folder: &Path, counters: [&str; 2]| -> u64 {
        counters.iter().filter_map(|name| read_value::<u64>(folder.join(name))).sum()
    };
    let mut bytes = 0u64;
    let interfaces = Path::new("/sys/class/net");
    for name in entries(interfaces).iter().filter(|name| *name != "lo") {
        let statistics = interfaces.join(name).join("statistics");
        bytes = bytes.wrapping_add(sum(&statistics, ["rx_bytes", "tx_bytes"]));
    }
    let adapters = Path::new("/sys/class/infiniband");
    for ports in entries(adapters).iter().map(|name| adapters.join(name).join("ports")) {
        for port in entries(&ports) {
            let units =
                sum(&ports.join(port).join("counters"), ["port_rcv_data", "port_xmit_data"]);
            bytes = bytes.wrapping_add(units.wrapping_mul(INFINIBAND_UNIT));
        }
    }
    bytes
}
