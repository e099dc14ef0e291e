//! PCI addresses, and where a device is plugged in.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};
use serde_with::{DeserializeFromStr, SerializeDisplay};

use super::cpu_set::CpuSet;
use crate::ParseError;

/// One PCI function, written as sysfs writes it: `0000:07:00.0`.
#[derive(
    Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, SerializeDisplay, DeserializeFromStr,
)]
pub struct PciAddress {
    /// The domain, which is wider than the usual 16 bits behind Intel VMD and some hypervisors.
    pub domain: u32,
    pub bus: u8,
    pub device: u8,
    pub function: u8,
}

impl FromStr for PciAddress {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        let parse = || {
            let (domain, rest) = text.split_once(':')?;
            let (bus, rest) = rest.split_once(':')?;
            let (device, function) = rest.split_once('.')?;
            let byte = |digits| u8::from_str_radix(digits, 16).ok();
            Some(Self {
                domain: u32::from_str_radix(domain, 16).ok()?,
                bus: byte(bus)?,
                device: byte(device)?,
                function: byte(function)?,
            })
        };
        parse().ok_or_else(|| ParseError::new(text, "a PCI address such as 0000:07:00.0"))
    }
}

impl fmt::Display for PciAddress {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Self { domain, bus, device, function } = self;
        write!(f, "{domain:04x}:{bus:02x}:{device:02x}.{function:x}")
    }
}

/// Where a device is in the node's PCI tree.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Attachment {
    pub pci: PciAddress,
    /// The device's local CPUs. If the firmware does not say, these are all CPUs.
    pub cpus: CpuSet,
    /// The path to the device: the root complex, such as `pci0000:00`, then each bridge.
    pub bridges: Vec<String>,
}

impl Attachment {
    /// Counts the bridges on both paths: 1 is only the root complex, and more is a common switch.
    pub fn bridges_shared_with(&self, other: &Self) -> usize {
        self.bridges.iter().zip(&other.bridges).take_while(|(own, others)| own == others).count()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn nvidias_spelling_becomes_the_kernels() {
        let address: PciAddress = "00000000:CB:00.0".parse().unwrap();
        assert_eq!(address.to_string(), "0000:cb:00.0");
    }

    #[test]
    fn a_wide_domain_is_kept() {
        assert_eq!("10000:01:00.1".parse::<PciAddress>().unwrap().to_string(), "10000:01:00.1");
    }
}
