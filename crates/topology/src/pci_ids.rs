//! Which PCI functions are GPUs, and which are fabric cards.

use rankwise_model::hardware::{Fabric, Vendor};

#[derive(Debug, Clone, Copy)]
pub(crate) struct PciIds {
    /// The base class and the subclass.
    pub class: u16,
    pub vendor: u16,
    pub device: u16,
}

/// Returns whether a function of this class could be a GPU or a fabric card.
pub(crate) fn is_of_interest(class: u16) -> bool {
    matches!(class >> 8, 0x02 | 0x03 | 0x12) || class == 0x0c06
}

/// Returns whether the class is that of a host bridge, a system peripheral or a performance counter.
pub(crate) fn is_chipset(class: u16) -> bool {
    matches!(class, 0x0600 | 0x0880 | 0x1101)
}

impl PciIds {
    /// Most management controllers have another vendor's display chip. Two old ATI chips are left out.
    pub(crate) fn gpu_vendor(self) -> Option<Vendor> {
        match (self.vendor, self.class) {
            (0x10de, 0x0300..=0x03ff) => Some(Vendor::Nvidia),
            (0x1002, _) if matches!(self.device, 0x515e | 0x4752) => None,
            (0x1002, 0x0300..=0x03ff | 0x1200) => Some(Vendor::Amd),
            (0x8086, 0x0300..=0x03ff) => Some(Vendor::Intel),
            _ => None,
        }
    }

    /// Slingshot and EFA call themselves Ethernet; other Ethernet counts if it does RDMA.
    pub(crate) fn fabric(self, has_rdma: bool) -> Option<Fabric> {
        match (self.vendor, self.class) {
            (0x17db, 0x0200..=0x02ff) => Some(Fabric::Slingshot),
            (0x1d0f, 0x0200) if self.device >> 4 == 0xefa => Some(Fabric::Efa),
            (_, 0x0208) => Some(Fabric::OmniPath),
            (_, 0x0207 | 0x0c06) => Some(Fabric::InfiniBand),
            (_, 0x0280) if has_rdma => Some(Fabric::InfiniBand),
            (_, 0x0200) if has_rdma => Some(Fabric::Roce),
            _ => None,
        }
    }

    /// Returns whether this is Ponte Vecchio, whose cards have one or two tiles.
    pub(crate) fn is_intel_max(self) -> bool {
        self.vendor == 0x8086
            && (self.device >> 4 == 0x0bd || matches!(self.device, 0x0b69 | 0x0b6e))
    }
}
