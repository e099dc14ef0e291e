//! Loads NVML, and makes the calls that several files need.

use std::sync::LazyLock;

use nvml_wrapper::enums::device::{SampleValue, UsedGpuMemory};
use nvml_wrapper::error::NvmlError;
use nvml_wrapper::structs::device::FieldId;
use nvml_wrapper::{Device, Nvml};
use rankwise_model::hardware::Gpu;

use crate::sensor::{GpuProcess, MIB};

pub(super) fn nvml() -> Result<&'static Nvml, String> {
    static NVML: LazyLock<Result<Nvml, String>> = LazyLock::new(|| {
        Nvml::init().map_err(|error| match error {
            NvmlError::LibloadingError(_) => {
                "libnvidia-ml.so.1 is not on the library path".to_owned()
            }
            other => format!("NVML did not start: {other}"),
        })
    });
    NVML.as_ref().map_err(Clone::clone)
}

/// Finds a GPU by its identity and never by its index, since NVML counts differently from CUDA.
pub(super) fn handle(gpu: &Gpu) -> Result<Device<'static>, String> {
    let found = match &gpu.uuid {
        Some(uuid) => nvml()?.device_by_uuid(uuid.as_str()),
        None => nvml()?.device_by_pci_bus_id(gpu.at.pci.to_string()),
    };
    found.map_err(|error| format!("NVML cannot open the GPU: {error}"))
}

pub(super) fn processes(device: &Device) -> Option<Vec<GpuProcess>> {
    let processes =
        device.running_compute_processes().ok()?.into_iter().map(|process| GpuProcess {
            pid: process.pid,
            memory_mib: match process.used_gpu_memory {
                UsedGpuMemory::Used(bytes) => Some(bytes as f64 / MIB),
                UsedGpuMemory::Unavailable => None,
            },
        });
    Some(processes.collect())
}

pub(super) fn field(device: &Device, id: u32) -> Option<f64> {
    Some(value_as_f64(&device.field_values_for(&[FieldId(id)]).ok()?.pop()?.ok()?.value.ok()?))
}

pub(super) fn value_as_f64(value: &SampleValue) -> f64 {
    match *value {
        SampleValue::F64(value) => value,
        SampleValue::U32(value) => value.into(),
        SampleValue::U64(value) => value as f64,
        SampleValue::I64(value) => value as f64,
    }
}
