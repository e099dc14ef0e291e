//! What the OpenCL platforms say about their devices.

use std::collections::HashMap;
use std::sync::Mutex;

use opencl3::device::{CL_DEVICE_TYPE_ALL, CL_DEVICE_TYPE_CPU, Device};
use opencl3::error_codes::{CL_PLATFORM_NOT_FOUND_KHR, ClError, DLOPEN_RUNTIME_LOAD_FAILED};
use opencl3::platform::{Platform, get_platforms};
use rankwise_linux::{Sysroot, process_env};
use rankwise_model::hardware::{
    DeviceId, DeviceInfo, DeviceKind, GpuRef, Limits, MemoryKind, PciAddress,
};
use uuid::Uuid;

use super::amd::{self, Location};
use crate::backend::Listed;
use crate::error::During;
use crate::{Result, pcie};

pub(crate) fn list() -> Result<Vec<Result<Listed>>> {
    let devices = devices()?;
    let amd_gpus = amd_gpus(&devices);
    let described =
        (0..).zip(devices).map(|(index, device)| describe(index, device, amd_gpus.get(&index)));
    Ok(described
        .map(|info| {
            Ok(Listed {
                info: info.during("querying a device's properties")?,
                compiler_error: None,
            })
        })
        .collect())
}

/// Returns the devices of all platforms in the loader's order, or none without OpenCL.
pub(super) fn devices() -> Result<Vec<Device>> {
    Ok(platforms()?.into_iter().flatten().flat_map(|(_, devices)| devices).collect())
}

/// Returns each platform's name and number of devices, or `None` if there is no ICD loader.
pub fn opencl_platforms() -> Result<Option<Vec<(String, usize)>>> {
    let counted = |(platform, devices): (Platform, Vec<_>)| {
        (platform.name().unwrap_or_default(), devices.len())
    };
    Ok(platforms()?.map(|all| all.into_iter().map(counted).collect()))
}

type Platforms = Vec<(Platform, Vec<Device>)>;

fn platforms() -> Result<Option<Platforms>> {
    // PoCL tells a second thread that it has no devices while the first is still starting them.
    static QUERY: Mutex<()> = Mutex::new(());
    let _lock = QUERY.lock();
    let platforms = match get_platforms() {
        Err(ClError(DLOPEN_RUNTIME_LOAD_FAILED)) => return Ok(None),
        Err(ClError(CL_PLATFORM_NOT_FOUND_KHR)) => Vec::new(),
        platforms => platforms.during("listing platforms")?,
    };
    // A platform without devices answers with an error, and must not hide the others.
    let with_devices = |platform: Platform| {
        let ids = platform.get_devices(CL_DEVICE_TYPE_ALL).unwrap_or_default();
        (platform, ids.into_iter().map(Device::new).collect())
    };
    Ok(Some(platforms.into_iter().map(with_devices).collect()))
}

/// Returns whether the device has an extension. Asking for a property of a missing one is undefined.
pub(super) fn has_extension(device: Device, name: &str) -> bool {
    device.extensions().is_ok_and(|all| all.split_whitespace().any(|extension| extension == name))
}

fn describe(index: u32, device: Device, amd_gpu: Option<&GpuRef>) -> Result<DeviceInfo, ClError> {
    let is_cpu = device.dev_type()? & CL_DEVICE_TYPE_CPU != 0;
    let pci = amd_gpu.map_or_else(|| pci_address(device), |gpu| gpu.pci);
    let has_own_memory = !device.host_unified_memory().unwrap_or(false);
    let link_gb_per_s = match pci {
        Some(pci) if has_own_memory => pcie::link_gb_per_s(&Sysroot::from_environment(), pci),
        _ => None,
    };
    let uuid =
        has_extension(device, "cl_khr_device_uuid").then(|| device.uuid_khr().ok()).flatten();
    Ok(DeviceInfo {
        id: DeviceId::OpenCl(index),
        kind: if is_cpu { DeviceKind::Cpu } else { DeviceKind::Gpu },
        name: device.name()?.trim().to_owned(),
        uuid: uuid.map(Uuid::from_bytes).filter(|uuid| !uuid.is_nil()),
        pci,
        partition: amd_gpu.and_then(|gpu| gpu.part),
        driver: Some(device.driver_version()?),
        compute_units: device.max_compute_units()?,
        memory_bytes: device.global_mem_size()?,
        memory_kind: if has_own_memory { MemoryKind::Dedicated } else { MemoryKind::Host },
        // GPUs answer with the size of a first-level cache.
        cache_bytes: Some(device.global_mem_cache_size()?).filter(|&bytes| is_cpu && bytes > 0),
        has_f64: has_extension(device, "cl_khr_fp64"),
        limits: Limits { link_gb_per_s, ..Limits::default() },
    })
}

fn pci_address(device: Device) -> Option<PciAddress> {
    let found =
        has_extension(device, "cl_khr_pci_bus_info").then(|| device.pcibusinfokhr_intel())?.ok()?;
    Some(PciAddress {
        domain: found.pci_domain,
        bus: found.pci_bus as u8,
        device: found.pci_device as u8,
        function: found.pci_function as u8,
    })
}

/// Returns the GPU of each device of AMD's OpenCL, by the device's index.
fn amd_gpus(devices: &[Device]) -> HashMap<u32, GpuRef> {
    let locate = |(index, &device): (u32, &Device)| {
        let found = has_extension(device, "cl_amd_device_attribute_query")
            .then(|| device.topology_amd())?
            .ok()?;
        Some((index, Location { bus: found.bus, slot: found.device, function: found.function }))
    };
    let (indices, locations): (Vec<_>, Vec<_>) = (0..).zip(devices).filter_map(locate).unzip();
    if !locations.is_empty()
        && let Ok(topology) = rankwise_topology::read(&Sysroot::from_environment())
    {
        let gpus = indices.into_iter().zip(amd::identify(&locations, &topology, &process_env()));
        return gpus.filter_map(|(index, gpu)| Some((index, gpu?))).collect();
    }
    HashMap::new()
}
