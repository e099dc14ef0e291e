//! Whether a card has joined its NVSwitch fabric, and how that fabric serves it.

use std::time::Duration;

use nvml_wrapper::Device;
use nvml_wrapper::error::{NvmlError, nvml_try};
use nvml_wrapper_sys::bindings::*;
use rankwise_model::finding::Code;
use rankwise_model::finding::Severity::{self, Error, Warning};

use super::library::{Answer, is_absent, is_call_missing, query, struct_version, why_unanswered};
use crate::sensor::Diagnosis;

/// Slurm may check a node as soon as it has booted, while the fabric manager is still starting.
const TIME_TO_REGISTER: Duration = Duration::from_mins(10);

/// The flags of the health mask, by their positions. Each has two bits, and the same value for true.
const FLAGS: [(u32, Severity, &str); 4] = [
    (
        NVML_GPU_FABRIC_HEALTH_MASK_SHIFT_ROUTE_UNHEALTHY,
        Error,
        "its routes through the NVLink fabric are unhealthy",
    ),
    (
        NVML_GPU_FABRIC_HEALTH_MASK_SHIFT_DEGRADED_BW,
        Error,
        "its bandwidth to the NVLink fabric is degraded",
    ),
    // A recovery may yet succeed.
    (
        NVML_GPU_FABRIC_HEALTH_MASK_SHIFT_ROUTE_RECOVERY,
        Warning,
        "the NVLink fabric is recovering its routes",
    ),
    (
        NVML_GPU_FABRIC_HEALTH_MASK_SHIFT_ACCESS_TIMEOUT_RECOVERY,
        Warning,
        "the NVLink fabric is recovering from a timeout",
    ),
];

struct FabricInfo {
    state: u32,
    /// The result of the registration, once that has completed.
    status: nvmlReturn_t,
    health_mask: u32,
}

pub(super) fn diagnose(
    card: &Device,
    has_links_up: bool,
    uptime: Option<Duration>,
    diagnosis: &mut Diagnosis,
) {
    match fabric_info(card) {
        Ok(info) => {
            for (severity, message) in faults(&info, has_links_up, uptime) {
                let advice = "Check the nvidia-fabricmanager service and its log, and the fabric's state in nvidia-smi -q.";
                diagnosis.add_finding(severity, Code::FabricNotReady, message, advice);
            }
        }
        Err(error) if is_absent(&error) => {}
        Err(error) => diagnosis.add_untested("NVLink fabric", why_unanswered(&error)),
    }
}

fn faults(
    info: &FabricInfo,
    has_links_up: bool,
    uptime: Option<Duration>,
) -> Vec<(Severity, String)> {
    let has_just_booted = uptime.is_some_and(|uptime| uptime < TIME_TO_REGISTER);
    // A card without links may be meant to work outside the fabric.
    let unregistered = if has_links_up { Error } else { Warning };
    let message = match (info.state, nvml_try(info.status)) {
        (NVML_GPU_FABRIC_STATE_NOT_STARTED, _) => "has not started".to_owned(),
        (NVML_GPU_FABRIC_STATE_IN_PROGRESS, _) if has_just_booted => {
            let message = "the node has just booted, and the GPU is still registering with the fabric manager";
            return vec![(Warning, message.to_owned())];
        }
        (NVML_GPU_FABRIC_STATE_IN_PROGRESS, _) => "has not finished".to_owned(),
        (NVML_GPU_FABRIC_STATE_COMPLETED, Ok(())) => return health_faults(info.health_mask),
        (NVML_GPU_FABRIC_STATE_COMPLETED, Err(NvmlError::NotSupported)) => return Vec::new(),
        (NVML_GPU_FABRIC_STATE_COMPLETED, Err(error)) => format!("has failed ({error})"),
        _ => return Vec::new(),
    };
    vec![(unregistered, format!("its registration with the fabric manager {message}"))]
}

fn health_faults(mask: u32) -> Vec<(Severity, String)> {
    let is_set =
        |shift: u32| (mask >> shift) & 0b11 == NVML_GPU_FABRIC_HEALTH_MASK_DEGRADED_BW_TRUE;
    let set = FLAGS.into_iter().filter(|&(shift, ..)| is_set(shift));
    let mut faults: Vec<_> = set.map(|(_, severity, text)| (severity, text.to_owned())).collect();
    let configuration = (mask >> NVML_GPU_FABRIC_HEALTH_MASK_SHIFT_INCORRECT_CONFIGURATION)
        & NVML_GPU_FABRIC_HEALTH_MASK_WIDTH_INCORRECT_CONFIGURATION;
    if configuration > NVML_GPU_FABRIC_HEALTH_MASK_INCORRECT_CONFIGURATION_NONE {
        let message =
            format!("the NVLink fabric is configured wrongly for it (health mask {mask:#x})");
        faults.push((Error, message));
    }
    faults
}

/// Asks for the second version of the structure, which is the oldest with the health mask.
fn fabric_info(card: &Device) -> Answer<FabricInfo> {
    let library = card.nvml().lib();
    // SAFETY: the structure has only integers.
    let mut request: nvmlGpuFabricInfoV_t = unsafe { std::mem::zeroed() };
    // The second version is the start of each later one.
    request.version = struct_version::<nvmlGpuFabricInfo_v2_t>(2);
    match query(card, &library.nvmlDeviceGetGpuFabricInfoV, request) {
        Err(error) if is_call_missing(&error) => {
            // SAFETY: the structure has only integers.
            let request = unsafe { std::mem::zeroed() };
            let info = query(card, &library.nvmlDeviceGetGpuFabricInfo, request)?;
            Ok(FabricInfo { state: info.state.into(), status: info.status, health_mask: 0 })
        }
        answer => answer.map(|info| FabricInfo {
            state: info.state.into(),
            status: info.status,
            health_mask: info.healthMask,
        }),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn severities(state: u32, status: u32, health_mask: u32, has_links_up: bool) -> Vec<Severity> {
        let faults = faults(&FabricInfo { state, status, health_mask }, has_links_up, None);
        faults.into_iter().map(|(severity, _)| severity).collect()
    }

    #[test]
    fn a_card_that_has_links_must_have_registered() {
        assert_eq!(severities(0, 0, 0, true), []);
        assert_eq!(severities(1, 0, 0, true), [Error]);
        assert_eq!(severities(2, 0, 0, true), [Error]);
        assert_eq!(severities(2, 0, 0, false), [Warning]);
        assert_eq!(severities(3, 999, 0, true), [Error]);
        assert_eq!(severities(3, 3, 0, true), []);
    }

    #[test]
    fn a_flag_of_the_health_mask_counts_only_if_it_is_true() {
        let of_mask = |mask| severities(3, 0, mask, true);
        assert_eq!([0, 0x1aa].map(of_mask), [[], []]);
        assert_eq!([0x1a9, 0x19a, 0x4aa].map(of_mask), [[Error], [Error], [Error]]);
        assert_eq!([0x1a6, 0x16a].map(of_mask), [[Warning], [Warning]]);
    }
}
