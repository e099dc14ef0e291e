//! A GPU's reliability state, which is read once: versions, remapped memory rows, and NVLink.

use nvml_wrapper::Device;
use nvml_wrapper::sys_exports::field_id::NVML_FI_DEV_NVLINK_LINK_COUNT;
use rankwise_model::check::{NvLinks, RasState, Repair};

use super::library::field;

pub(super) fn ras_state(card: &Device) -> RasState {
    let links = field(card, NVML_FI_DEV_NVLINK_LINK_COUNT)
        .map(|count| count as u32)
        .filter(|&count| count > 0);
    let is_up = |&link: &u32| card.link_wrapper_for(link).is_active().unwrap_or(false);
    let retired = || {
        Some(if card.are_pages_pending_retired().ok()? { Repair::Pending } else { Repair::Done })
    };
    RasState {
        driver: card.nvml().sys_driver_version().ok(),
        vbios: card.vbios_version().ok(),
        // Cards before Ampere retire pages instead.
        repair: remapped_rows(card).or_else(retired),
        nvlinks: links.map(|total| NvLinks { up: (0..total).filter(is_up).count() as u32, total }),
        ..RasState::default()
    }
}

fn remapped_rows(card: &Device) -> Option<Repair> {
    let call = card.nvml().lib().nvmlDeviceGetRemappedRows.as_ref().ok()?;
    let [mut corrected, mut uncorrected, mut is_pending, mut has_failed] = [0; 4];
    // SAFETY: the handle is live, and the pointers are to integers.
    let status = unsafe {
        call(
            card.handle(),
            &raw mut corrected,
            &raw mut uncorrected,
            &raw mut is_pending,
            &raw mut has_failed,
        )
    };
    (status == 0).then_some(match (has_failed, is_pending) {
        (1.., _) => Repair::Failed,
        (_, 1..) => Repair::Pending,
        _ => Repair::Done,
    })
}
