//! The PCIe link that a card can have.

use nvml_wrapper::Device;
use nvml_wrapper_sys::bindings::nvmlC2cModeInfo_v1_t;
use rankwise_model::hardware::PcieLink;

use super::library::query;

/// Returns the card's best link, unless the card reaches the host in another way.
///
/// A GPU that is joined to its CPU by C2C or on one chip still answers, with a placeholder such as
/// generation 1 x1 of x16.
pub(super) fn capability(card: &Device) -> Option<PcieLink> {
    let generation = card.max_pcie_link_gen().ok().filter(|&generation| generation > 1)?;
    let width = card.max_pcie_link_width().ok()?;
    (!is_attached_by_c2c(card)).then_some(PcieLink { generation, width })
}

fn is_attached_by_c2c(card: &Device) -> bool {
    let call = &card.nvml().lib().nvmlDeviceGetC2cModeInfoV;
    query(card, call, nvmlC2cModeInfo_v1_t { isC2cEnabled: 0 })
        .is_ok_and(|mode| mode.isC2cEnabled != 0)
}
