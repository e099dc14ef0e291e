//! The GPUs that a program would get from its vendor's runtime, in the runtime's order.

use std::ffi::{CStr, c_int};

use libloading::Library;
use rankwise_model::hardware::{GpuRef, PciAddress, Vendor};

use crate::cuda;

const HIP_LIBRARIES: [&str; 4] =
    ["libamdhip64.so", "libamdhip64.so.7", "libamdhip64.so.6", "libamdhip64.so.5"];
const HIP_SUCCESS: c_int = 0;
const HIP_NO_DEVICE: c_int = 100;

/// Returns `None` if the vendor's runtime is not installed.
pub fn runtime_gpus(vendor: Vendor) -> Option<Vec<GpuRef>> {
    match vendor {
        Vendor::Nvidia => cuda::identities(),
        Vendor::Amd => hip_gpus(),
        Vendor::Intel => None,
    }
}

fn hip_gpus() -> Option<Vec<GpuRef>> {
    // SAFETY: loading AMD's runtime runs only its own initialisers.
    let hip = HIP_LIBRARIES.iter().find_map(|&name| unsafe { Library::new(name) }.ok())?;
    // It starts threads, and cannot be unloaded.
    let hip: &Library = Box::leak(Box::new(hip));
    // SAFETY: the types are those in hip_runtime_api.h.
    let (get_count, get_address) = unsafe {
        (
            hip.get::<unsafe extern "C" fn(*mut c_int) -> c_int>("hipGetDeviceCount").ok()?,
            hip.get::<unsafe extern "C" fn(*mut u8, c_int, c_int) -> c_int>("hipDeviceGetPCIBusId")
                .ok()?,
        )
    };
    let mut count = 0;
    // SAFETY: the pointer is to a live integer.
    if ![HIP_SUCCESS, HIP_NO_DEVICE].contains(&unsafe { get_count(&raw mut count) }) {
        return None;
    }
    let gpu = |index| {
        let mut text = [0; 32];
        // SAFETY: the buffer has the length that is passed.
        if unsafe { get_address(text.as_mut_ptr(), 32, index) } != HIP_SUCCESS {
            return None;
        }
        let pci: PciAddress =
            CStr::from_bytes_until_nul(&text).ok()?.to_str().ok()?.parse().ok()?;
        Some(GpuRef { pci: Some(pci), ..GpuRef::unlocated(index) })
    };
    (0..count).map(gpu).collect()
}
