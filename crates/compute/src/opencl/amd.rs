//! Finds out which of the node's GPUs the devices of AMD's OpenCL are.
//!
//! They have no UUID, and their PCI address lacks the domain, in which alone the four GPUs of an
//! MI300A node differ. A partition has its number in place of the PCI function.

use rankwise_model::env::Env;
use rankwise_model::hardware::{Gpu, GpuRef, PciAddress, Topology, Vendor};
use rankwise_placement::amd_gpus_in_opencl;

/// Where a device says that it is.
#[derive(Debug, Clone, Copy)]
pub(super) struct Location {
    pub bus: u8,
    pub slot: u8,
    pub function: u8,
}

impl Location {
    fn is_in_slot(self, pci: PciAddress) -> bool {
        (pci.bus, pci.device) == (self.bus, self.slot)
    }
}

/// Returns the GPU of each device, where that is certain. The `devices` are in OpenCL's order.
pub(super) fn identify(
    devices: &[Location],
    topology: &Topology,
    env: &Env,
) -> Vec<Option<GpuRef>> {
    let visible = amd_gpus_in_opencl(topology, env);
    let agrees =
        |(device, gpu): (&Location, &GpuRef)| gpu.pci.is_some_and(|pci| device.is_in_slot(pci));
    if devices.len() == visible.len() && devices.iter().zip(&visible).all(agrees) {
        return visible.into_iter().map(Some).collect();
    }
    devices.iter().map(|&device| by_address(device, topology)).collect()
}

fn by_address(device: Location, topology: &Topology) -> Option<GpuRef> {
    let in_slot = |gpu: &&Gpu| gpu.vendor == Vendor::Amd && device.is_in_slot(gpu.at.pci);
    let mut candidates: Vec<_> = topology.gpus.iter().filter(in_slot).collect();
    if candidates.len() > 1 {
        let function = u32::from(device.function);
        candidates.retain(|gpu| gpu.part.unwrap_or(gpu.at.pci.function.into()) == function);
    }
    match candidates[..] {
        [gpu] => Some(gpu.named("")),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use rankwise_testkit::Machine;

    use super::*;

    fn identified(
        topology: &Topology,
        variables: &[(&str, &str)],
        devices: &[(u8, u8)],
    ) -> Vec<String> {
        let devices: Vec<_> =
            devices.iter().map(|&(bus, function)| Location { bus, slot: 0, function }).collect();
        let gpus = identify(&devices, topology, &variables.iter().copied().collect());
        gpus.into_iter().map(|gpu| gpu.map_or("?".to_owned(), |gpu| gpu.to_string())).collect()
    }

    #[test]
    fn gpus_that_differ_only_in_their_domain_are_told_apart_by_their_order() {
        let mut node = Machine::new([1, 1, 1, 2, 1]).gpus(Vendor::Amd, 0, 0, &[1, 2, 3]).topology;
        for (gpu, domain) in node.gpus.iter_mut().zip(0..) {
            gpu.at.pci = PciAddress { domain, bus: 2, device: 0, function: 0 };
        }
        assert_eq!(
            identified(&node, &[], &[(2, 0); 3]),
            ["0000:02:00.0", "0001:02:00.0", "0002:02:00.0"]
        );
        let reordered = [("ROCR_VISIBLE_DEVICES", "2,0"), ("HIP_VISIBLE_DEVICES", "0")];
        assert_eq!(identified(&node, &reordered, &[(2, 0); 2]), ["0002:02:00.0", "0000:02:00.0"]);
        assert_eq!(identified(&node, &[("GPU_DEVICE_ORDINAL", "1")], &[(2, 0)]), ["0001:02:00.0"]);
        // A guess would give one GPU the verdict of another.
        assert_eq!(identified(&node, &[], &[(2, 0); 2]), ["?", "?"]);
    }

    #[test]
    fn a_partition_has_the_address_of_its_card() {
        let mut node = Machine::new([1, 1, 1, 2, 1]).gpus(Vendor::Amd, 0, 0, &[1, 1, 2]).topology;
        node.gpus[0].part = Some(0);
        node.gpus[1].part = Some(1);
        let all = ["0000:01:00.0/0", "0000:01:00.0/1", "0000:02:00.0"];
        assert_eq!(identified(&node, &[], &[(1, 0), (1, 1), (2, 0)]), all);
        assert_eq!(identified(&node, &[], &[(2, 0), (1, 1)]), [all[2], all[1]]);
    }
}
