//! The error counters of a card's memory, its PCIe link and its NVLinks. The limits are DCGM's.

use nvml_wrapper::Device;
use nvml_wrapper::sys_exports::field_id::*;
use rankwise_model::hardware::PcieLink;

use super::library::{Answer, Field, fields, is_absent};
use super::nvlink::link_count;
use crate::error_counters::ErrorCounter;
use crate::error_counters::ErrorKind::{self, *};

/// A counter's field, its name, and what its growth means.
type Counter = (u32, &'static str, ErrorKind);

/// The health rules judge the ECC errors as they come, and `memory_repair` judges the repairs.
const MEMORY: [Counter; 6] = [
    (NVML_FI_DEV_ECC_SBE_VOL_TOTAL, "ecc_corrected", Recorded),
    (NVML_FI_DEV_ECC_DBE_VOL_TOTAL, "ecc_uncorrected", Recorded),
    (NVML_FI_DEV_REMAPPED_COR, "remapped_rows_correctable", Recorded),
    (NVML_FI_DEV_REMAPPED_UNC, "remapped_rows_uncorrectable", Recorded),
    (NVML_FI_DEV_RETIRED_SBE, "retired_pages_sbe", Recorded),
    (NVML_FI_DEV_RETIRED_DBE, "retired_pages_dbe", Recorded),
];

const NVLINK_CRC: ErrorKind = LinkCrc { tolerated_per_minute: 100 * 60 };
/// A replay loses no data, but a healthy NVLink has none.
const NVLINK_REPLAY: ErrorKind = LinkRetry { tolerated_per_minute: 0 };

/// With this scope, NVML adds up a counter of NVLink 5 over all links.
const ALL_LINKS: u32 = u32::MAX;
const NVLINK_5: [Counter; 9] = [
    (NVML_FI_DEV_NVLINK_COUNT_MALFORMED_PACKET_ERRORS, "nvlink_malformed_packets", LinkFailure),
    (NVML_FI_DEV_NVLINK_COUNT_BUFFER_OVERRUN_ERRORS, "nvlink_buffer_overruns", LinkFailure),
    (NVML_FI_DEV_NVLINK_COUNT_RCV_ERRORS, "nvlink_rcv_errors", LinkFailure),
    (NVML_FI_DEV_NVLINK_COUNT_RCV_REMOTE_ERRORS, "nvlink_rcv_remote_errors", LinkFailure),
    (NVML_FI_DEV_NVLINK_COUNT_LOCAL_LINK_INTEGRITY_ERRORS, "nvlink_integrity_errors", LinkFailure),
    (NVML_FI_DEV_NVLINK_COUNT_SYMBOL_ERRORS, "nvlink_symbol_errors", LinkFailure),
    (NVML_FI_DEV_NVLINK_COUNT_LINK_RECOVERY_FAILED_EVENTS, "nvlink_failed_recoveries", LinkFailure),
    (
        NVML_FI_DEV_NVLINK_COUNT_LINK_RECOVERY_SUCCESSFUL_EVENTS,
        "nvlink_successful_recoveries",
        NVLINK_REPLAY,
    ),
    (NVML_FI_DEV_NVLINK_COUNT_EFFECTIVE_ERRORS, "nvlink_effective_errors", NVLINK_REPLAY),
];
/// Each link has its own counters.
const NVLINK_4: [Counter; 3] = [
    (NVML_FI_DEV_NVLINK_ERROR_DL_CRC, "nvlink_crc_errors", NVLINK_CRC),
    (NVML_FI_DEV_NVLINK_ERROR_DL_REPLAY, "nvlink_replay_errors", NVLINK_REPLAY),
    (NVML_FI_DEV_NVLINK_ERROR_DL_RECOVERY, "nvlink_recovery_errors", LinkFailure),
];
/// These are totals over all links.
const NVLINK_3: [Counter; 4] = [
    (NVML_FI_DEV_NVLINK_CRC_FLIT_ERROR_COUNT_TOTAL, "nvlink_crc_flit_errors", NVLINK_CRC),
    (NVML_FI_DEV_NVLINK_CRC_DATA_ERROR_COUNT_TOTAL, "nvlink_crc_data_errors", NVLINK_CRC),
    (NVML_FI_DEV_NVLINK_REPLAY_ERROR_COUNT_TOTAL, "nvlink_replay_errors", NVLINK_REPLAY),
    (NVML_FI_DEV_NVLINK_RECOVERY_ERROR_COUNT_TOTAL, "nvlink_recovery_errors", LinkFailure),
];

pub(super) fn memory_counters(card: &Device) -> Vec<ErrorCounter> {
    read(card, &MEMORY, &[0])
}

/// Reads the counters of a PCIe link that has this capability.
pub(super) fn pcie_counters(card: &Device, link: Option<PcieLink>) -> Vec<ErrorCounter> {
    let replay = ErrorKind::pcie_replay(link);
    let counters = [
        (NVML_FI_DEV_PCIE_REPLAY_COUNTER, "pcie_replays", replay),
        (NVML_FI_DEV_PCIE_REPLAY_ROLLOVER_COUNTER, "pcie_replay_rollovers", Recorded),
        (NVML_FI_DEV_PCIE_COUNT_CORRECTABLE_ERRORS, "pcie_correctable_errors", Recorded),
        // A request that the card does not support counts here too.
        (NVML_FI_DEV_PCIE_COUNT_NON_FATAL_ERROR, "pcie_non_fatal_errors", Recorded),
        (NVML_FI_DEV_PCIE_COUNT_FATAL_ERROR, "pcie_fatal_errors", LinkFailure),
    ];
    read(card, &counters, &[0])
}

/// Reads the counters of the newest generation of NVLink for which the card answers.
pub(super) fn nvlink_counters(card: &Device) -> Vec<ErrorCounter> {
    let each_link = Vec::from_iter(0..link_count(card).unwrap_or(0));
    if each_link.is_empty() {
        return Vec::new();
    }
    let generations: [(&[Counter], &[u32]); 3] =
        [(&NVLINK_5, &[ALL_LINKS]), (&NVLINK_4, &each_link), (&NVLINK_3, &[0])];
    let mut readings =
        generations.into_iter().map(|(counters, scopes)| read(card, counters, scopes));
    readings.find(|counters| !counters.is_empty()).unwrap_or_default()
}

/// Reads the counters that the card has, each as its sum over `scopes`.
fn read(card: &Device, counters: &[Counter], scopes: &[u32]) -> Vec<ErrorCounter> {
    let requests =
        counters.iter().flat_map(|&(id, ..)| scopes.iter().map(move |&scope| Field { id, scope }));
    let answers = fields(card, requests).unwrap_or_default();
    let counter = |(&(_, name, kind), answers): (&Counter, _)| {
        Some(ErrorCounter { name: name.to_owned(), kind, count: sum(answers)? })
    };
    counters.iter().zip(answers.chunks(scopes.len())).filter_map(counter).collect()
}

/// A sum that lacked a link only this once would seem to grow at the next reading, so there is none.
fn sum(answers: &[Answer<f64>]) -> Option<u64> {
    // A driver that cannot read a counter may answer with all bits set.
    let is_possible = |count: f64| count != f64::from(u32::MAX) && (0.0..1e15).contains(&count);
    let mut total = None;
    for answer in answers {
        match answer {
            Ok(count) if is_possible(*count) => *total.get_or_insert(0) += *count as u64,
            Err(error) if is_absent(error) => {}
            _ => return None,
        }
    }
    total
}

#[cfg(test)]
mod tests {
    use nvml_wrapper::error::NvmlError;

    use super::*;

    #[test]
    fn a_sum_skips_links_that_do_not_exist_but_not_links_that_fail_to_answer() {
        assert_eq!(sum(&[Ok(2.0), Err(NvmlError::NotSupported), Ok(3.0)]), Some(5));
        assert_eq!(sum(&[Ok(2.0), Err(NvmlError::Timeout)]), None);
        assert_eq!(sum(&[Err(NvmlError::NotSupported)]), None);
        assert_eq!(sum(&[Ok(u32::MAX.into())]), None);
    }
}
