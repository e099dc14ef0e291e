//! The repairs that a card has made to its memory, and those that it cannot make. The limits are DCGM's.

use std::sync::LazyLock;

use libloading::Library;
use nvml_wrapper::Device;
use nvml_wrapper::error::{NvmlError, nvml_sym, nvml_try};
use nvml_wrapper::sys_exports::field_id::{NVML_FI_DEV_RETIRED_DBE, NVML_FI_DEV_RETIRED_SBE};
use nvml_wrapper_sys::bindings::{nvmlEccSramErrorStatus_v1_t, nvmlRepairStatus_v1_t};
use rankwise_model::check::Repair;
use rankwise_model::finding::Code;
use rankwise_model::finding::Severity::{Error, Warning};

use super::library::{
    Answer, LIBRARY_FILE, Query, field, is_absent, query, struct_version, why_unanswered,
};
use super::recovery::RESET;
use crate::sensor::Diagnosis;

const MAX_RETIRED_PAGES: f64 = 63.0;
const MAX_UNCORRECTABLE_REMAPS: u32 = 512;
const REPLACE: &str = "Have the card replaced.";

/// Returns the state of the row remapping, or on cards before Ampere that of the page retirement.
pub(super) fn repair(card: &Device) -> Answer<Repair> {
    match remapped_rows(card) {
        Err(error) if is_absent(&error) => {
            Ok(if card.are_pages_pending_retired()? { Repair::Pending } else { Repair::Done })
        }
        rows => Ok(rows?.state),
    }
}

pub(super) fn diagnose(card: &Device, is_mig_enabled: bool, diagnosis: &mut Diagnosis) {
    match remapped_rows(card) {
        Ok(RemappedRows { uncorrectable, .. }) if uncorrectable >= MAX_UNCORRECTABLE_REMAPS => {
            let message =
                format!("it has remapped {uncorrectable} rows after uncorrectable errors");
            diagnosis.add_finding(Error, Code::WornMemory, message, REPLACE);
        }
        Ok(_) => {}
        Err(_) => diagnose_without_remapping(card, is_mig_enabled, diagnosis),
    }
    if is_unrepairable(card).unwrap_or(false) {
        let message = "its memory has faults that cannot be repaired";
        diagnosis.add_finding(Error, Code::WornMemory, message, REPLACE);
    }
    if let Some(unit) = unit_awaiting_repair(card) {
        let message = format!("the repair of {unit} is pending");
        diagnosis.add_finding(Error, Code::NeedsReset, message, RESET);
    }
    if has_exceeded_sram_threshold(card).unwrap_or(false) {
        let message = "its SRAM has had more uncorrectable errors than NVIDIA's threshold allows";
        let advice = "Report the node, since the card may be due for replacement.";
        diagnosis.add_finding(Warning, Code::WornMemory, message, advice);
    }
    // A whole validation would read the flash memory, which DCGM does only once an hour.
    if matches!(card.config_checksum(), Err(NvmlError::CorruptedInfoROM)) {
        let message = "its InfoROM, which keeps the record of its memory's faults, is corrupted";
        let advice = "The card may compute correctly, but can forget its repairs. Report the node.";
        diagnosis.add_finding(Warning, Code::RasErrors, message, advice);
    }
}

fn diagnose_without_remapping(card: &Device, is_mig_enabled: bool, diagnosis: &mut Diagnosis) {
    let counts = [NVML_FI_DEV_RETIRED_SBE, NVML_FI_DEV_RETIRED_DBE].map(|id| field(card, id));
    let pages: f64 = counts.into_iter().flatten().sum();
    if pages >= MAX_RETIRED_PAGES {
        let message = format!("it has retired {pages} pages of its memory, and can retire no more");
        diagnosis.add_finding(Error, Code::WornMemory, message, REPLACE);
    }
    let reason = match repair(card) {
        Ok(_) => return,
        Err(_) if is_mig_enabled => "NVML does not report remapped rows in MIG mode".to_owned(),
        Err(error) => why_unanswered(&error),
    };
    diagnosis.add_untested("worn memory", reason);
}

struct RemappedRows {
    uncorrectable: u32,
    state: Repair,
}

fn remapped_rows(card: &Device) -> Answer<RemappedRows> {
    let call = nvml_sym(card.nvml().lib().nvmlDeviceGetRemappedRows.as_ref())?;
    let [mut correctable, mut uncorrectable, mut is_pending, mut has_failed] = [0; 4];
    // SAFETY: the handle is live, and the pointers are to integers.
    nvml_try(unsafe {
        call(
            card.handle(),
            &raw mut correctable,
            &raw mut uncorrectable,
            &raw mut is_pending,
            &raw mut has_failed,
        )
    })?;
    let state = match (has_failed, is_pending) {
        (1.., _) => Repair::Failed,
        (_, 1..) => Repair::Pending,
        _ => Repair::Done,
    };
    Ok(RemappedRows { uncorrectable, state })
}

/// This call came with driver R590, which is newer than the wrapper's bindings.
fn is_unrepairable(card: &Device) -> Answer<bool> {
    // SAFETY: the wrapper has loaded this library already, and never unloads it. The call's
    // structure in nvml.h is one unsigned integer.
    static CALL: LazyLock<Result<Query<u32>, libloading::Error>> = LazyLock::new(|| unsafe {
        Ok(*Library::new(LIBRARY_FILE)?.get(b"nvmlDeviceGetUnrepairableMemoryFlag_v1")?)
    });
    Ok(query(card, &CALL, 0)? != 0)
}

fn unit_awaiting_repair(card: &Device) -> Option<&'static str> {
    let request = nvmlRepairStatus_v1_t {
        version: struct_version::<nvmlRepairStatus_v1_t>(1),
        bChannelRepairPending: 0,
        bTpcRepairPending: 0,
    };
    let status = query(card, &card.nvml().lib().nvmlDeviceGetRepairStatus, request).ok()?;
    match (status.bChannelRepairPending, status.bTpcRepairPending) {
        (1.., _) => Some("a memory channel"),
        (_, 1..) => Some("a cluster of multiprocessors (TPC)"),
        _ => None,
    }
}

fn has_exceeded_sram_threshold(card: &Device) -> Answer<bool> {
    let request = nvmlEccSramErrorStatus_v1_t {
        version: struct_version::<nvmlEccSramErrorStatus_v1_t>(1),
        // SAFETY: the structure has only integers.
        ..unsafe { std::mem::zeroed() }
    };
    let status = query(card, &card.nvml().lib().nvmlDeviceGetSramEccErrorStatus, request)?;
    Ok(status.bThresholdExceeded != 0)
}
