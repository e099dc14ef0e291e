//! Loads NVML, and makes the calls that several files need.

use std::sync::LazyLock;

use nvml_wrapper::enums::device::{SampleValue, UsedGpuMemory};
use nvml_wrapper::error::{NvmlError, nvml_sym, nvml_try};
use nvml_wrapper::struct_wrappers::device::FieldValueSample;
use nvml_wrapper::{Device, Nvml};
use nvml_wrapper_sys::bindings::{
    nvmlDevice_t, nvmlFieldValue_t, nvmlMemory_t, nvmlReturn_enum_NVML_ERROR_NOT_SUPPORTED,
    nvmlReturn_t,
};
use rankwise_model::hardware::Gpu;

use crate::sensor::{GpuProcess, MIB};

pub(super) const LIBRARY_FILE: &str = "libnvidia-ml.so.1";

pub(super) type Answer<T> = Result<T, NvmlError>;

/// A call of NVML that fills in one structure.
pub(super) type Query<T> = unsafe extern "C" fn(nvmlDevice_t, *mut T) -> nvmlReturn_t;

static NVML: LazyLock<Answer<Nvml>> = LazyLock::new(Nvml::init);

pub(super) fn nvml() -> Result<&'static Nvml, String> {
    NVML.as_ref().map_err(|error| match error {
        NvmlError::LibloadingError(_) => format!("{LIBRARY_FILE} is not on the library path"),
        other => format!("NVML did not start: {other}"),
    })
}

/// Returns whether NVML has not started because its version is not that of the kernel's module.
pub(super) fn has_version_mismatch() -> bool {
    matches!(*NVML, Err(NvmlError::LibRmVersionMismatch))
}

pub(super) fn handle(gpu: &Gpu) -> Result<Device<'static>, String> {
    find(nvml()?, gpu).map_err(|error| format!("NVML cannot open the GPU: {error}"))
}

/// Finds a GPU by its identity and never by its index, since NVML counts differently from CUDA.
pub(super) fn find<'nvml>(nvml: &'nvml Nvml, gpu: &Gpu) -> Answer<Device<'nvml>> {
    match &gpu.uuid {
        Some(uuid) => nvml.device_by_uuid(uuid.as_str()),
        None => nvml.device_by_pci_bus_id(gpu.at.pci.to_string()),
    }
}

/// Returns whether the error says that this GPU or this driver has no such thing.
pub(super) fn is_absent(error: &NvmlError) -> bool {
    matches!(error, NvmlError::NotSupported | NvmlError::InvalidArg) || is_call_missing(error)
}

/// Returns whether the error says that the driver is older than the call.
pub(super) fn is_call_missing(error: &NvmlError) -> bool {
    matches!(error, NvmlError::FunctionNotFound | NvmlError::FailedToLoadSymbol(_))
}

/// Returns a clause that says why NVML has not answered.
pub(super) fn why_unanswered(error: &NvmlError) -> String {
    match error {
        NvmlError::NoPermission => "NVML does not let this user ask".to_owned(),
        error if is_absent(error) => "this GPU or its driver does not tell".to_owned(),
        error => format!("NVML has failed: {error}"),
    }
}

/// Makes a call that the wrapper lacks. `request` is the structure with its version, if it has one.
pub(super) fn query<T, E>(
    device: &Device,
    call: &Result<Query<T>, E>,
    mut request: T,
) -> Answer<T> {
    let call = call.as_ref().map_err(|_| NvmlError::FunctionNotFound)?;
    // SAFETY: the handle is live, and the call's type ties it to the structure that it fills in.
    nvml_try(unsafe { call(device.handle(), &raw mut request) })?;
    Ok(request)
}

/// Returns what nvml.h's `NVML_STRUCT_VERSION` gives for this version of a structure.
pub(super) const fn struct_version<T>(version: u32) -> u32 {
    size_of::<T>() as u32 | version << 24
}

pub(super) struct Memory {
    pub used_mib: f64,
    pub free_mib: f64,
}

/// Drivers before R510 have only the first version of the call, which counts their own reserve as used.
pub(super) fn memory(device: &Device) -> Option<Memory> {
    let (used, free) = match device.memory_info() {
        Err(error) if is_call_missing(&error) => {
            let call = &device.nvml().lib().nvmlDeviceGetMemoryInfo;
            let memory = query(device, call, nvmlMemory_t { total: 0, free: 0, used: 0 }).ok()?;
            (memory.used, memory.free)
        }
        answer => answer.ok().map(|memory| (memory.used, memory.free))?,
    };
    Some(Memory { used_mib: used as f64 / MIB, free_mib: free as f64 / MIB })
}

pub(super) fn processes(device: &Device) -> Option<Vec<GpuProcess>> {
    let listed = match device.running_compute_processes() {
        // Drivers before R510 lack the third version of the call.
        Err(error) if is_call_missing(&error) => device.running_compute_processes_v2(),
        answer => answer,
    };
    let processes = listed.ok()?.into_iter().map(|process| GpuProcess {
        pid: process.pid,
        memory_mib: match process.used_gpu_memory {
            UsedGpuMemory::Used(bytes) => Some(bytes as f64 / MIB),
            UsedGpuMemory::Unavailable => None,
        },
    });
    Some(processes.collect())
}

/// One of NVML's field values. The scope chooses a link, for the fields that each link has.
#[derive(Clone, Copy)]
pub(super) struct Field {
    pub id: u32,
    pub scope: u32,
}

impl From<u32> for Field {
    fn from(id: u32) -> Self {
        Self { id, scope: 0 }
    }
}

pub(super) fn field(device: &Device, field: impl Into<Field>) -> Answer<f64> {
    fields(device, [field.into()])?.remove(0)
}

/// Reads fields in one call, so that NVML can get several from one request to the driver. The
/// wrapper's own call cannot set a scope.
pub(super) fn fields(
    device: &Device,
    fields: impl IntoIterator<Item = Field>,
) -> Answer<Vec<Answer<f64>>> {
    let call = nvml_sym(device.nvml().lib().nvmlDeviceGetFieldValues.as_ref())?;
    let request = |Field { id, scope }| nvmlFieldValue_t {
        fieldId: id,
        scopeId: scope,
        nvmlReturn: nvmlReturn_enum_NVML_ERROR_NOT_SUPPORTED,
        // SAFETY: zeros are valid for the integers and for the union of numbers.
        ..unsafe { std::mem::zeroed() }
    };
    let mut values: Vec<_> = fields.into_iter().map(request).collect();
    // SAFETY: the handle is live, and the pointer is to that many structures.
    nvml_try(unsafe { call(device.handle(), values.len() as i32, values.as_mut_ptr()) })?;
    let answer = |value| Ok(value_as_f64(&FieldValueSample::try_from(value)?.value?));
    Ok(values.into_iter().map(answer).collect())
}

pub(super) fn value_as_f64(value: &SampleValue) -> f64 {
    match *value {
        SampleValue::F64(value) => value,
        SampleValue::U32(value) => value.into(),
        SampleValue::U64(value) => value as f64,
        SampleValue::I64(value) => value as f64,
    }
}
