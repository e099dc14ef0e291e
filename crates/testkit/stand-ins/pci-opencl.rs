//! The real OpenCL loader, except that its devices say that they sit where the NVML stand-in's GPUs do.
//!
//! With `STAND_IN_ROCM` they answer as ROCm's do for the partitions of one card on bus 1.
//! Every other call is found in the loader, which this links.
#![allow(non_snake_case)]

use std::ffi::{c_char, c_void};
use std::sync::Mutex;

type GetInfo = unsafe extern "C" fn(usize, u32, usize, *mut u8, *mut usize) -> i32;

const TYPE: u32 = 0x1000;
const EXTENSIONS: u32 = 0x1030;
const TOPOLOGY_AMD: u32 = 0x4037;
const GLOBAL_FREE_MEMORY_AMD: u32 = 0x4039;
const TYPE_GPU: u64 = 4;
const PCI_BUS_INFO: u32 = 0x410f;
const RTLD_NOW: i32 = 2;

#[link(name = "libOpenCL.so.1", modifiers = "+verbatim")]
unsafe extern "C" {
    fn clGetPlatformIDs(room: u32, platforms: *mut usize, count: *mut u32) -> i32;
    fn dlopen(name: *const c_char, flags: i32) -> *mut c_void;
    fn dlsym(library: *mut c_void, name: *const c_char) -> GetInfo;
}

/// In the order in which they were first asked about, which is the loader's.
static DEVICES: Mutex<Vec<usize>> = Mutex::new(Vec::new());

fn index_of(device: usize) -> usize {
    let mut devices = DEVICES.lock().unwrap();
    if !devices.contains(&device) {
        devices.push(device);
    }
    devices.iter().position(|&known| known == device).unwrap()
}

#[unsafe(no_mangle)]
unsafe extern "C" fn clGetDeviceInfo(device: usize, what: u32, room: usize, out: *mut u8, size: *mut usize) -> i32 {
    std::hint::black_box(clGetPlatformIDs as *const ());
    let is_rocm = std::env::var_os("STAND_IN_ROCM").is_some();
    let answer = match what {
        EXTENSIONS if is_rocm => b"cl_khr_fp64 cl_amd_device_attribute_query\0".to_vec(),
        TYPE if is_rocm => TYPE_GPU.to_ne_bytes().to_vec(),
        TOPOLOGY_AMD => [&1u32.to_ne_bytes()[..], &[0; 17], &[1, 0, index_of(device) as u8]].concat(),
        GLOBAL_FREE_MEMORY_AMD => 65_536usize.to_ne_bytes().to_vec(),
        EXTENSIONS => b"cl_khr_fp64 cl_khr_pci_bus_info\0".to_vec(),
        PCI_BUS_INFO => [0, index_of(device) as u32 + 1, 0, 0].map(u32::to_ne_bytes).concat(),
        _ => unsafe {
            let real = dlsym(dlopen(c"libOpenCL.so.1".as_ptr(), RTLD_NOW), c"clGetDeviceInfo".as_ptr());
            return real(device, what, room, out, size);
        },
    };
    unsafe {
        size.as_mut().map(|size| *size = answer.len());
        out.copy_from(answer.as_ptr(), answer.len().min(room));
    }
    0
}
