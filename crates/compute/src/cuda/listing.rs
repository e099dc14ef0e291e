//! What the CUDA driver says about each GPU, without creating a context on it.

use cudarc::driver::sys::{self, CUdevice_attribute as Attribute, CUresult};
use cudarc::driver::{DriverError, result};
use rankwise_linux::Sysroot;
use rankwise_model::hardware::{
    DeviceId, DeviceInfo, DeviceKind, GpuRef, Limits, MemoryKind, PciAddress,
};
use uuid::Uuid;

use super::{Architecture, Version, nvrtc, require_recent};
use crate::backend::Listed;
use crate::error::During;
use crate::{Result, pcie};

/// The widest bus that GDDR memory has. A single stack of HBM has 1,024 bits.
const MAX_GDDR_BUS_BITS: u32 = 512;

/// Lists the GPUs that CUDA_VISIBLE_DEVICES and the job's cgroup leave, or none without a driver.
pub(crate) fn list() -> Result<Vec<Result<Listed>>> {
    let Some(driver) = start_driver()? else { return Ok(Vec::new()) };
    let count = result::device::get_count().during("counting GPUs")?;
    Ok((0..count.cast_unsigned()).map(|index| describe(index, driver)).collect())
}

/// Returns each GPU's address and UUID, or `None` if the driver is missing or does not work.
pub(crate) fn identities() -> Option<Vec<GpuRef>> {
    if start_driver().ok()?.is_none() {
        // SAFETY: as in `driver_version`.
        return unsafe { sys::is_culib_present() }.then(Vec::new);
    }
    let gpu = |index| {
        let (pci, uuid) = identity(result::device::get(index).ok()?).ok()?;
        Some(GpuRef {
            pci: Some(pci),
            uuid: Some(format!("GPU-{uuid}")),
            ..GpuRef::unlocated(index)
        })
    };
    (0..result::device::get_count().ok()?).map(gpu).collect()
}

/// Calls `cuInit` and returns the driver's version, or `None` if there is no driver or no GPU.
pub(super) fn start_driver() -> Result<Option<Version>> {
    let Some(version) = driver_version()? else { return Ok(None) };
    match result::init() {
        Err(DriverError(CUresult::CUDA_ERROR_NO_DEVICE)) => return Ok(None),
        started => started.during("starting the driver")?,
    }
    require_recent("the driver's CUDA", version)?;
    Ok(Some(version))
}

/// Returns the newest CUDA release that the driver can run, or `None` without a driver. Only this
/// call works before `cuInit`.
pub(super) fn driver_version() -> Result<Option<Version>> {
    // SAFETY: loading NVIDIA's driver library runs only its own initialisers.
    if !unsafe { sys::is_culib_present() } {
        return Ok(None);
    }
    let mut number = 0;
    // SAFETY: the pointer is to a live integer.
    unsafe { sys::cuDriverGetVersion(&raw mut number) }
        .result()
        .during("querying the driver's version")?;
    Ok(Some(Version { major: number / 1000, minor: number % 1000 / 10 }))
}

pub(super) fn attribute(device: sys::CUdevice, attribute: Attribute) -> Result<u32> {
    // SAFETY: the driver validates the handle.
    let value = unsafe { result::device::get_attribute(device, attribute) };
    value.during("querying a GPU's properties").map(i32::cast_unsigned)
}

pub(super) fn architecture(device: sys::CUdevice) -> Result<Architecture> {
    let major = attribute(device, Attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)?;
    Ok(major * 10 + attribute(device, Attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)?)
}

fn identity(device: sys::CUdevice) -> Result<(PciAddress, Uuid)> {
    let pci = PciAddress {
        domain: attribute(device, Attribute::CU_DEVICE_ATTRIBUTE_PCI_DOMAIN_ID)?,
        bus: attribute(device, Attribute::CU_DEVICE_ATTRIBUTE_PCI_BUS_ID)? as u8,
        device: attribute(device, Attribute::CU_DEVICE_ATTRIBUTE_PCI_DEVICE_ID)? as u8,
        function: 0,
    };
    let uuid = result::device::get_uuid(device).during("querying a GPU's UUID")?;
    Ok((pci, Uuid::from_bytes(bytemuck::cast(uuid.bytes))))
}

fn describe(index: u32, driver: Version) -> Result<Listed> {
    let device = result::device::get(index.cast_signed()).during("finding a GPU")?;
    let get = |which| attribute(device, which);
    let (pci, uuid) = identity(device)?;
    let properties = Properties {
        architecture: architecture(device)?,
        multiprocessors: get(Attribute::CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT)?,
        clock_khz: get(Attribute::CU_DEVICE_ATTRIBUTE_CLOCK_RATE)?,
        memory_clock_khz: get(Attribute::CU_DEVICE_ATTRIBUTE_MEMORY_CLOCK_RATE)?,
        memory_bus_bits: get(Attribute::CU_DEVICE_ATTRIBUTE_GLOBAL_MEMORY_BUS_WIDTH)?,
    };
    let mut limits = properties.limits();
    let has_ecc = get(Attribute::CU_DEVICE_ATTRIBUTE_ECC_ENABLED).is_ok_and(|flag| flag != 0);
    let memory_kind = if get(Attribute::CU_DEVICE_ATTRIBUTE_INTEGRATED)? != 0 {
        MemoryKind::Host
    } else if has_ecc && properties.memory_bus_bits <= MAX_GDDR_BUS_BITS {
        MemoryKind::WithInlineEcc
    } else {
        MemoryKind::Dedicated
    };
    if memory_kind == MemoryKind::Host {
        // The memory is the host's, and its reported clock does not follow the same rule.
        limits.memory_gb_per_s = None;
    } else if get(Attribute::CU_DEVICE_ATTRIBUTE_PAGEABLE_MEMORY_ACCESS_USES_HOST_PAGE_TABLES)? == 0
    {
        // GPUs that share the host's page tables (Grace Hopper, POWER9) copy over NVLink, not PCIe.
        limits.link_gb_per_s = pcie::link_gb_per_s(&Sysroot::from_environment(), pci);
    }
    // SAFETY: the driver validates the handle.
    let memory_bytes =
        unsafe { result::device::total_mem(device) }.during("querying a GPU's memory")?;
    let info = DeviceInfo {
        id: DeviceId::Cuda(index),
        kind: DeviceKind::Gpu,
        name: result::device::get_name(device).during("querying a GPU's name")?,
        uuid: Some(uuid),
        pci: Some(pci),
        partition: None,
        driver: Some(format!("CUDA {driver}")),
        compute_units: properties.multiprocessors,
        memory_bytes: memory_bytes as u64,
        memory_kind,
        cache_bytes: Some(get(Attribute::CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE)?.into()),
        has_f64: true,
        limits,
    };
    Ok(Listed {
        info,
        compiler_error: nvrtc::Target::choose(properties.architecture, driver).err(),
    })
}

struct Properties {
    architecture: Architecture,
    multiprocessors: u32,
    clock_khz: u32,
    memory_clock_khz: u32,
    memory_bus_bits: u32,
}

impl Properties {
    fn limits(&self) -> Limits {
        let known = |limit: f64| (limit > 0.0).then_some(limit);
        // Two transfers a memory clock; two operations an FMA.
        let memory = 2.0 * f64::from(self.memory_clock_khz) * f64::from(self.memory_bus_bits) / 8e6;
        let per_unit = 2.0 * f64::from(self.clock_khz) * f64::from(self.multiprocessors) / 1e6;
        let (f32_units, f64_units) = fma_units(self.architecture);
        Limits {
            memory_gb_per_s: known(memory),
            link_gb_per_s: None,
            fma_f32_gflop_per_s: known(per_unit * f64::from(f32_units)),
            fma_f64_gflop_per_s: known(per_unit * f64::from(f64_units)),
        }
    }
}

/// Returns the f32 and f64 FMAs that one multiprocessor starts each cycle, or 0 where that is not known.
/// The driver does not report them; they are fixed for each compute capability.
fn fma_units(architecture: Architecture) -> (u32, u32) {
    match architecture {
        50 | 52 | 53 | 61 | 62 => (128, 4),
        60 | 70 | 80 => (64, 32),
        75 => (64, 2),
        86 | 87 | 89 | 120 => (128, 2),
        90 | 100 => (128, 64),
        103 | 110 | 121 => (128, 0),
        _ => (0, 0),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const H100: Properties = Properties {
        architecture: 90,
        multiprocessors: 132,
        clock_khz: 1_980_000,
        memory_clock_khz: 2_619_000,
        memory_bus_bits: 5120,
    };

    fn rounded(properties: &Properties) -> [Option<f64>; 3] {
        let limits = properties.limits();
        [limits.memory_gb_per_s, limits.fma_f32_gflop_per_s, limits.fma_f64_gflop_per_s]
            .map(|l| l.map(f64::round))
    }

    #[test]
    fn an_h100_gets_the_limits_of_its_data_sheet() {
        assert_eq!(rounded(&H100), [Some(3352.0), Some(66908.0), Some(33454.0)]);
    }

    #[test]
    fn an_unknown_architecture_gets_no_guessed_fma_limit() {
        assert_eq!(rounded(&Properties { architecture: 990, ..H100 }), [Some(3352.0), None, None]);
    }
}
