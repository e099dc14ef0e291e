//! The error counters of InfiniBand and RoCE ports. Each read is a command to the adapter's firmware.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::{fmt, fs};

use rankwise_linux::{Sysroot, entries, read_value};
use serde::{Deserialize, Serialize};

/// What the growth of a counter means.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Meaning {
    /// The link went down or was retrained, which a sound link never does.
    LinkFailure,
    /// Bits were damaged on this link, of which the standard allows a few.
    BitErrors,
    /// Packets were damaged on another link of their path.
    RemoteErrors,
    /// Packets were dropped or sent again, which congestion causes on a sound fabric too.
    PacketLoss,
}

pub struct Counter {
    folder: &'static str,
    pub name: &'static str,
    pub meaning: Meaning,
    /// The value at which the counter stops until it is reset.
    pub limit: Option<u64>,
}

impl Counter {
    /// Describes a field of InfiniBand's PortCounters attribute.
    const fn standard(name: &'static str, bits: u32, meaning: Meaning) -> Self {
        Self { folder: "counters", name, meaning, limit: Some((1 << bits) - 1) }
    }

    /// Describes a counter of the adapter's transport layer.
    const fn transport(name: &'static str) -> Self {
        Self { folder: "hw_counters", name, meaning: Meaning::PacketLoss, limit: None }
    }
}

pub const LINK_DOWNED: &str = "link_downed";

/// `port_xmit_wait` is left out, since it counts no errors and grows on every busy port.
pub const COUNTERS: [Counter; 11] = [
    Counter::standard(LINK_DOWNED, 8, Meaning::LinkFailure),
    Counter::standard("link_error_recovery", 8, Meaning::LinkFailure),
    Counter::standard("local_link_integrity_errors", 4, Meaning::LinkFailure),
    Counter::standard("excessive_buffer_overrun_errors", 4, Meaning::LinkFailure),
    Counter::standard("symbol_error", 16, Meaning::BitErrors),
    Counter::standard("port_rcv_errors", 16, Meaning::BitErrors),
    Counter::standard("port_rcv_remote_physical_errors", 16, Meaning::RemoteErrors),
    Counter::standard("port_xmit_discards", 16, Meaning::PacketLoss),
    Counter::transport("out_of_sequence"),
    Counter::transport("packet_seq_err"),
    Counter::transport("local_ack_timeout_err"),
];

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Port {
    device: String,
    number: String,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct PortReading {
    pub model: String,
    pub firmware: Option<String>,
    pub is_active: bool,
    pub counts: BTreeMap<String, u64>,
}

impl Port {
    /// Lists the ports without a question to their adapters.
    pub fn all(root: &Sysroot) -> Vec<Self> {
        let class = root.path("/sys/class/infiniband");
        let mut ports = Vec::new();
        for device in entries(&class) {
            let numbers = entries(class.join(&device).join("ports"));
            ports.extend(numbers.into_iter().map(|number| Self { device: device.clone(), number }));
        }
        ports
    }

    pub fn read(&self, root: &Sysroot) -> PortReading {
        let device = root.path("/sys/class/infiniband").join(&self.device);
        let port = device.join("ports").join(&self.number);
        let text = |file: PathBuf| read_value::<String>(file).filter(|text| !text.is_empty());
        let is_active = text(port.join("state")).is_some_and(|state| state.contains("ACTIVE"));
        let mut counts = BTreeMap::new();
        for counter in COUNTERS.iter().filter(|_| is_active) {
            let file = port.join(counter.folder).join(counter.name);
            match read_value(&file) {
                Some(count) => _ = counts.insert(counter.name.to_owned(), count),
                // Firmware that refuses one counter refuses all, and the kernel logs each refusal.
                None if fs::exists(&file).unwrap_or(false) => break,
                None => {}
            }
        }
        PortReading {
            model: text(device.join("hca_type")).unwrap_or_default(),
            firmware: text(device.join("fw_ver")),
            is_active,
            counts,
        }
    }
}

impl fmt::Display for Port {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}:{}", self.device, self.number)
    }
}

#[cfg(test)]
mod tests {
    use super::super::MadeUpHost;
    use super::*;

    #[test]
    fn a_port_is_read_up_to_the_first_counter_that_is_refused() {
        let host = MadeUpHost::new();
        let put = |file, text| host.put(&format!("sys/class/infiniband/mlx5_0/{file}"), text);
        put("fw_ver", "28.39.1002");
        put("ports/1/state", "4: ACTIVE");
        put("ports/1/counters/link_downed", "2");
        put("ports/1/counters/symbol_error", "N/A (no PMA)");
        put("ports/1/counters/port_rcv_errors", "7");
        let [port] = &Port::all(&host.root())[..] else { panic!("there is one port") };
        let reading = port.read(&host.root());
        assert_eq!(port.to_string(), "mlx5_0:1");
        assert_eq!(reading.firmware.as_deref(), Some("28.39.1002"));
        assert_eq!(reading.counts, [(LINK_DOWNED.to_owned(), 2)].into());
    }
}
