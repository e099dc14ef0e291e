//! Whether the driver has lost a GPU, or wants it to be reset.

use nvml_wrapper::Device;
use nvml_wrapper::enum_wrappers::device::TemperatureSensor;
use nvml_wrapper::error::NvmlError;
use nvml_wrapper::sys_exports::field_id::NVML_FI_DEV_GET_GPU_RECOVERY_ACTION;
use rankwise_model::finding::Code;
use rankwise_model::finding::Severity::Error;
use rankwise_model::hardware::Gpu;

use super::library::{field, find, has_version_mismatch, nvml, why_unanswered};
use crate::sensor::Diagnosis;

pub(super) const RESET: &str =
    "Reset the GPU (nvidia-smi --gpu-reset) or reboot the node, and run rankwise check again.";
const REBOOT: &str = "Reboot the node, and run rankwise check again.";

/// Returns the fault, if a fault of the GPU or of its driver is why NVML does not open it.
pub(crate) fn diagnose_unopened(gpu: &Gpu) -> Diagnosis {
    let mut diagnosis = Diagnosis::default();
    if has_version_mismatch() {
        let message = "NVIDIA's kernel module and its NVML library have different versions";
        let advice = "After an update of the driver, reboot the node. Otherwise, look for a stray libnvidia-ml.so.1 in the container or on LD_LIBRARY_PATH.";
        diagnosis.add_finding(Error, Code::DeviceFailed, message, advice);
    }
    // Any other failure to start may be this process's alone, as in a container that has lost its devices.
    let Ok(nvml) = nvml() else { return diagnosis };
    // A search by UUID may ask other GPUs too, and fail with one of them.
    match find(nvml, &Gpu { uuid: None, ..gpu.clone() }) {
        Ok(_) => {}
        Err(NvmlError::Unknown) => report_unknown_errors(&mut diagnosis),
        Err(error) => _ = diagnose_error(&error, &mut diagnosis),
    }
    diagnosis
}

/// Returns whether the card can be asked any more questions.
pub(super) fn diagnose(card: &Device, diagnosis: &mut Diagnosis) -> bool {
    let action = field(card, NVML_FI_DEV_GET_GPU_RECOVERY_ACTION);
    let temperature = card.temperature(TemperatureSensor::Gpu);
    let reasons = card.current_throttle_reasons();
    let errors = [action.as_ref().err(), temperature.as_ref().err(), reasons.as_ref().err()];
    if errors.into_iter().flatten().any(|error| diagnose_error(error, diagnosis)) {
        return false;
    }
    // A healthy GPU may answer a single call like this.
    let is_unknown = |error: Option<&NvmlError>| matches!(error, Some(NvmlError::Unknown));
    if is_unknown(temperature.as_ref().err())
        && is_unknown(reasons.as_ref().err())
        && is_unknown(card.power_usage().as_ref().err())
    {
        report_unknown_errors(diagnosis);
        return false;
    }
    match action {
        Ok(action) => diagnose_action(action as u32, diagnosis),
        Err(error) => diagnosis.add_untested("recovery action", why_unanswered(&error)),
    }
    if let Err(error) = reasons {
        diagnosis.add_untested("throttling", why_unanswered(&error));
    }
    true
}

fn report_unknown_errors(diagnosis: &mut Diagnosis) {
    let message = "NVML answers with an unknown error when it is asked about this GPU";
    let advice = "Look for Xids in dmesg, and reboot the node.";
    diagnosis.add_finding(Error, Code::LostGpu, message, advice);
}

/// Returns whether the error of a call shows that the GPU is at fault.
fn diagnose_error(error: &NvmlError, diagnosis: &mut Diagnosis) -> bool {
    let (code, message, advice) = match error {
        NvmlError::GpuLost => (Code::LostGpu, "NVML has lost contact with it", REBOOT),
        NvmlError::ResetRequired => (Code::NeedsReset, "NVML says that it needs a reset", RESET),
        _ => return false,
    };
    diagnosis.add_finding(Error, code, message, advice);
    true
}

/// The numbers are those of `nvmlDeviceGpuRecoveryAction_t`.
fn diagnose_action(action: u32, diagnosis: &mut Diagnosis) {
    let (request, advice) = match action {
        0 => return,
        1 => ("a reset of the GPU".to_owned(), RESET),
        2 => ("a reboot of the node".to_owned(), REBOOT),
        3 => ("an end to all traffic with the GPU's peers".to_owned(), RESET),
        4 => ("a reset of the GPU once its jobs have ended".to_owned(), RESET),
        _ => (format!("recovery action {action}"), REBOOT),
    };
    diagnosis.add_finding(
        Error,
        Code::NeedsReset,
        format!("the driver asks for {request}"),
        advice,
    );
}
