//! Which of a card's NVLinks are up.

use nvml_wrapper::Device;
use nvml_wrapper::error::NvmlError;
use nvml_wrapper::sys_exports::field_id::{
    NVML_FI_DEV_NVLINK_GET_STATE, NVML_FI_DEV_NVLINK_LINK_COUNT,
};
use nvml_wrapper_sys::bindings::{NVML_NVLINK_STATE_INACTIVE, NVML_NVLINK_STATE_SLEEP};
use rankwise_model::check::NvLinks;

use super::library::{Answer, Field, field, is_absent, why_unanswered};

/// No card has this many links, so a higher count is the driver's mistake.
const MAX_LINKS: u32 = 128;

/// Returns the number of NVLinks that the chip has, whether or not they are wired.
pub(super) fn link_count(card: &Device) -> Answer<u32> {
    match field(card, NVML_FI_DEV_NVLINK_LINK_COUNT) {
        Err(error) if is_absent(&error) => Ok(0),
        answer => Ok((answer? as u32).min(MAX_LINKS)),
    }
}

/// Counts the links. The error says why their states are hidden.
pub(super) fn links(card: &Device, is_mig_enabled: bool) -> Result<NvLinks, String> {
    let count = link_count(card).map_err(|error| why_unanswered(&error))?;
    if count > 0 && is_mig_enabled {
        return Err("NVML reports the links of a card in MIG mode as down".to_owned());
    }
    let mut links = NvLinks::default();
    for link in 0..count {
        match is_up(card, link) {
            Ok(is_up) => {
                links.total += 1;
                links.up += u32::from(is_up);
            }
            // The board does not wire this link of the chip.
            Err(error) if is_absent(&error) => {}
            Err(error) => return Err(why_unanswered(&error)),
        }
    }
    Ok(links)
}

/// A link that sleeps to save power is up, since it wakes when it is used.
fn is_up(card: &Device, link: u32) -> Answer<bool> {
    let from_field = || {
        let state = field(card, Field { id: NVML_FI_DEV_NVLINK_GET_STATE, scope: link }).ok()?;
        Some(state as u32 != NVML_NVLINK_STATE_INACTIVE)
    };
    match card.link_wrapper_for(link).is_active() {
        Ok(true) | Err(NvmlError::UnexpectedVariant(NVML_NVLINK_STATE_SLEEP)) => Ok(true),
        // This call documents only two states, whereas the field tells sleep from failure.
        answer => from_field().map_or(answer, Ok),
    }
}
