//! CUDA's driver. A device is its index among the visible GPUs, and its context is that plus one.

use std::cell::Cell;
use std::collections::BTreeSet;
use std::ffi::{CStr, c_char};
use std::sync::Mutex;

use crate::kernels::Kernel;
use crate::node::{Link, VISIBLE};
use crate::{SUCCESS, answer, answer_text, array, clock};

const NO_DEVICE: i32 = 100;
const PEER_ACCESS_UNSUPPORTED: i32 = 217;
const NOT_FOUND: i32 = 500;
const PEER_ACCESS_ALREADY_ENABLED: i32 = 704;
const PEER_ACCESS_NOT_ENABLED: i32 = 705;
const TOO_MANY_PEERS: i32 = 711;
const UNKNOWN: i32 = 999;

/// The most peers that a GPU can have without NVSwitches.
const MAX_PCIE_PEERS: usize = 8;

thread_local! {
    static CONTEXT: Cell<usize> = const { Cell::new(0) };
}

/// The pairs of devices of which the first may access the second.
static PEERS: Mutex<BTreeSet<(usize, usize)>> = Mutex::new(BTreeSet::new());

unsafe extern "C" {
    fn malloc(bytes: usize) -> usize;
    fn free(address: usize);
}

pub fn current_device() -> usize {
    CONTEXT.get() - 1
}

fn attribute(device: usize, which: u32) -> f64 {
    let gpu = VISIBLE[device];
    match which {
        1 => 1024.0, // threads in a block
        13 => gpu.number("cuda_clock_khz"),
        16 => 1.0, // multiprocessors
        18 => gpu.number("cuda_integrated"),
        32 => gpu.number("cuda_ecc"),
        33 => gpu.bus() as f64,
        36 => gpu.number("cuda_memory_khz"),
        37 => gpu.number("cuda_bus_bits"),
        38 => 65536.0, // bytes of L2 cache
        75 => gpu.number("cuda_capability") / 10.0,
        76 => gpu.number("cuda_capability") % 10.0,
        100 => gpu.number("cuda_host_page_tables"),
        _ => 0.0,
    }
}

fn memory_bytes(device: usize) -> usize {
    (VISIBLE[device].number("cuda_memory_mib") as usize) << 20
}

fn copy(target: usize, source: usize, bytes: usize, seconds: impl FnOnce() -> f64) -> i32 {
    clock::run(current_device(), &[target, source, bytes], || {
        array::<u8>(target, bytes).copy_from_slice(array(source, bytes));
        seconds()
    })
}

fn seconds_for(bytes: usize, rate: &str) -> f64 {
    bytes as f64 / 1e9 / VISIBLE[current_device()].number(rate)
}

calls! {
    fn cuDriverGetVersion(out: &mut i32) { answer(out, 13_000) }
    fn cuInit(flags: u32) {
        VISIBLE.first().map_or(NO_DEVICE, |gpu| gpu.text("cuda_init_error").parse().unwrap())
    }
    fn cuDeviceGetCount(out: &mut u32) { answer(out, VISIBLE.len() as u32) }
    fn cuDeviceGet(out: &mut u32, index: u32) { answer(out, index) }
    fn cuDeviceGetName(out: *mut u8, room: u32, device: u32) {
        answer_text(out, VISIBLE[device as usize].text("cuda_name"))
    }
    fn cuDeviceGetUuid_v2(out: &mut [u8; 16], device: u32) {
        answer(out, VISIBLE[device as usize].uuid().to_be_bytes())
    }
    fn cuDeviceGetAttribute(out: &mut i32, which: u32, device: u32) {
        answer(out, attribute(device as usize, which) as i32)
    }
    fn cuDeviceTotalMem_v2(out: &mut usize, device: u32) { answer(out, memory_bytes(device as usize)) }

    fn cuDevicePrimaryCtxRetain(out: &mut usize, device: u32) { answer(out, device as usize + 1) }
    fn cuDevicePrimaryCtxRelease_v2(device: u32) { SUCCESS }
    fn cuCtxGetCurrent(out: &mut usize) { answer(out, CONTEXT.get()) }
    fn cuCtxSetCurrent(context: usize) { CONTEXT.set(context); SUCCESS }
    fn cuCtxSynchronize() { SUCCESS }

    fn cuMemGetInfo_v2(free: &mut usize, total: &mut usize) {
        *total = memory_bytes(current_device());
        answer(free, *total)
    }
    fn cuMemAlloc_v2(out: &mut usize, bytes: usize) { answer(out, unsafe { malloc(bytes) }) }
    fn cuMemHostAlloc(out: &mut usize, bytes: usize, flags: u32) { cuMemAlloc_v2(out, bytes) }
    fn cuMemFree_v2(address: usize) { unsafe { free(address) }; SUCCESS }
    fn cuMemFreeHost(address: usize) { cuMemFree_v2(address) }
    fn cuMemsetD8_v2(address: usize, value: u8, bytes: usize) { array(address, bytes).fill(value); SUCCESS }
    fn cuMemcpyHtoD_v2(target: usize, source: usize, bytes: usize) {
        copy(target, source, bytes, || seconds_for(bytes, "host_gb_s"))
    }
    fn cuMemcpyDtoH_v2(target: usize, source: usize, bytes: usize) { cuMemcpyHtoD_v2(target, source, bytes) }

    fn cuDeviceGetP2PAttribute(out: &mut i32, which: u32, from: u32, to: u32) {
        let link = Link(VISIBLE[from as usize], VISIBLE[to as usize]);
        answer(out, match which {
            3 => (link.text("peer_route") == "nvlink").into(), // native atomics
            _ => (link.text("peer_route") != "host").into(),
        })
    }
    fn cuCtxEnablePeerAccess(context: usize, flags: u32) {
        let (own, other) = (current_device(), context - 1);
        let link = Link(VISIBLE[own], VISIBLE[other]);
        let mut peers = PEERS.lock().unwrap();
        let is_full = peers.iter().filter(|pair| pair.0 == own).count() == MAX_PCIE_PEERS;
        match (link.text("peer_route"), link.text("peer_fault")) {
            (_, "refuse") => UNKNOWN,
            ("host", _) => PEER_ACCESS_UNSUPPORTED,
            ("pcie", _) if is_full => TOO_MANY_PEERS,
            _ if peers.insert((own, other)) => SUCCESS,
            _ => PEER_ACCESS_ALREADY_ENABLED,
        }
    }
    fn cuCtxDisablePeerAccess(context: usize) {
        let was_enabled = PEERS.lock().unwrap().remove(&(current_device(), context - 1));
        if was_enabled { SUCCESS } else { PEER_ACCESS_NOT_ENABLED }
    }
    fn cuMemcpyPeer(target: usize, to: usize, source: usize, from: usize, bytes: usize) {
        copy(target, source, bytes, || {
            if from == to {
                return seconds_for(2 * bytes, "memory_gb_s");
            }
            let link = Link(VISIBLE[from - 1], VISIBLE[to - 1]);
            link.apply_fault("peer_fault", array(target, bytes));
            let is_direct = PEERS.lock().unwrap().contains(&(from - 1, to - 1));
            let through_host = if is_direct { 0.0 } else { seconds_for(2 * bytes, "host_gb_s") };
            link.seconds_for(bytes).max(through_host)
        })
    }

    fn cuEventCreate(out: &mut *mut f64, flags: u32) { answer(out, Box::into_raw(Box::default())) }
    fn cuEventDestroy_v2(event: Box<f64>) { SUCCESS }
    fn cuEventRecord(event: &mut f64, stream: usize) { answer(event, clock::record_event(current_device())) }
    fn cuEventSynchronize(event: &f64) { SUCCESS }
    fn cuEventElapsedTime(out: &mut f32, start: &f64, end: &f64) { answer(out, (1e3 * (end - start)) as f32) }

    // A module is whether its source computes in f64.
    fn cuModuleLoadData(out: &mut *mut bool, image: *const c_char) {
        let source = unsafe { CStr::from_ptr(image) }.to_string_lossy();
        answer(out, Box::into_raw(Box::new(source.contains("#define SCALAR double"))))
    }
    fn cuModuleUnload(module: Box<bool>) { SUCCESS }
    fn cuModuleGetFunction(out: &mut *const Kernel, is_f64: &bool, name: *const c_char) {
        let kernel = Kernel::named(&unsafe { CStr::from_ptr(name) }.to_string_lossy(), *is_f64);
        kernel.map_or(NOT_FOUND, |kernel| answer(out, Box::into_raw(Box::new(kernel))))
    }
    fn cuLaunchKernel(
        kernel: &Kernel, blocks: u32, blocks_y: u32, blocks_z: u32, threads: u32, threads_y: u32,
        threads_z: u32, shared_bytes: u32, stream: usize, arguments: usize
    ) {
        kernel.launch(current_device(), blocks as usize, threads as usize, arguments)
    }
}
