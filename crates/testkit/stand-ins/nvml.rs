//! NVML, for the GPUs that the files `gpu0`, `gpu1`, ... in `$STAND_IN_NVML` describe.
//!
//! A file has lines `name number...`, and is read anew by every call, so that a test can change it.
//! The last line of a name counts, and a call whose line is missing is not supported. `hang` and
//! `crash` make the calls do that, and `mig N` cuts the card into N instances. `error N` makes the
//! sensors and fields answer with that code, and `open_error N` the search for the GPU. `init_error N` in
//! `gpu0` keeps NVML from starting. `r470 1` takes away the calls that this old driver lacks. `fieldN` is
//! a field, and `fieldN.SCOPE` that of one link.
#![allow(non_snake_case)]

use std::ffi::{CStr, c_char};
use std::sync::LazyLock;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Instant;

/// 100 x (card + 1), plus 1 + the instance under MIG.
type Device = usize;

const NOT_SUPPORTED: i32 = 3;
const NOT_FOUND: i32 = 6;
const INSUFFICIENT_SIZE: i32 = 7;
const TIMEOUT: i32 = 10;
const FUNCTION_NOT_FOUND: i32 = 13;
const ARGUMENT_VERSION_MISMATCH: i32 = 25;

static START: LazyLock<Instant> = LazyLock::new(Instant::now);

fn description(device: Device) -> Option<String> {
    let folder = std::env::var("STAND_IN_NVML").ok()?;
    std::fs::read_to_string(format!("{folder}/gpu{}", device / 100 - 1)).ok()
}

fn numbers(device: Device, name: &str) -> Option<Vec<u64>> {
    let text = description(device)?;
    while text.contains("hang") {
        std::thread::park();
    }
    assert!(!text.contains("crash"));
    let line = text.lines().rev().find_map(|line| line.strip_prefix(name)?.strip_prefix(' '))?;
    line.split_whitespace().map(|word| word.parse().ok()).collect()
}

/// A GPU that hangs or crashes can still be found.
fn number_unless_hung(device: Device, name: &str) -> Option<u64> {
    description(device)?.contains(name).then(|| number(device, name))?
}

fn number(device: Device, name: &str) -> Option<u64> {
    numbers(device, name)?.pop()
}

fn answer<T>(out: &mut T, value: Option<T>) -> i32 {
    value.map_or(NOT_SUPPORTED, |value| {
        *out = value;
        0
    })
}

/// Answers with a line's number, unless the GPU has an `error`.
fn reading(device: Device, name: &str, set: impl FnOnce(u64)) -> i32 {
    if let Some(code) = number(device, "error") {
        return code as i32;
    }
    number(device, name).map(set).map_or(NOT_SUPPORTED, |()| 0)
}

/// Fills in a structure of 32-bit words that starts with its size and version. The line's numbers go
/// to these positions.
fn answer_versioned<const WORDS: usize>(
    out: &mut [u32; WORDS],
    version: u32,
    positions: &[usize],
    values: Option<Vec<u64>>,
) -> i32 {
    if out[0] != (4 * WORDS as u32 | version << 24) {
        return ARGUMENT_VERSION_MISMATCH;
    }
    let Some(values) = values else { return NOT_SUPPORTED };
    for (&position, value) in positions.iter().zip(values) {
        out[position] = value as u32;
    }
    0
}

fn is_r470(device: Device) -> bool {
    number(device, "r470").is_some()
}

fn answer_text(out: *mut u8, text: &str) -> i32 {
    unsafe { out.copy_from(format!("{text}\0").as_ptr(), text.len() + 1) };
    0
}

fn cards() -> impl Iterator<Item = Device> {
    (100..).step_by(100).take_while(|&card| description(card).is_some())
}

fn uuid(device: Device) -> String {
    let kind = if device % 100 == 0 { "GPU" } else { "MIG" };
    format!("{kind}-{:08x}-0000-0000-0000-{:012x}", device / 100, device % 100)
}

fn address(device: Device) -> String {
    format!("0000:{:02x}:00.0", device / 100)
}

fn find(text: *const c_char, out: &mut Device, name: fn(Device) -> String) -> i32 {
    let wanted = unsafe { CStr::from_ptr(text) }.to_string_lossy();
    let found = cards().flat_map(|card| card..card + 8).find(|&device| name(device) == wanted);
    if let Some(code) = found.and_then(|device| number_unless_hung(device, "open_error")) {
        return code as i32;
    }
    if answer(out, found) == 0 { 0 } else { NOT_FOUND }
}

macro_rules! calls {
    ($(fn $name:ident($($argument:ident: $kind:ty),*) $body:block)*) => {$(
        #[unsafe(no_mangle)]
        #[allow(unused_variables)]
        extern "C" fn $name($($argument: $kind),*) -> i32 $body
    )*};
}

macro_rules! plain_calls {
    ($($name:ident: $line:literal,)*) => {calls! {$(
        fn $name(device: Device, out: &mut u32) { reading(device, $line, |n| *out = n as u32) }
    )*}};
}

/// These take a number that says which sensor, clock or direction is meant.
macro_rules! selecting_calls {
    ($($name:ident: $line:literal,)*) => {calls! {$(
        fn $name(device: Device, which: u32, out: &mut u32) {
            reading(device, &format!("{}{which}", $line), |n| *out = n as u32)
        }
    )*}};
}

plain_calls! {
    nvmlDeviceGetPowerUsage: "power_mw",
    nvmlDeviceGetEnforcedPowerLimit: "limit_mw",
    nvmlDeviceGetEncoderUtilization: "encoder",
    nvmlDeviceGetDecoderUtilization: "decoder",
    nvmlDeviceGetJpgUtilization: "jpeg",
    nvmlDeviceGetOfaUtilization: "optical_flow",
    nvmlDeviceGetCurrPcieLinkGeneration: "generation",
    nvmlDeviceGetMaxPcieLinkGeneration: "max_generation",
    nvmlDeviceGetCurrPcieLinkWidth: "width",
    nvmlDeviceGetMaxPcieLinkWidth: "max_width",
    nvmlDeviceGetMaxMigDeviceCount: "mig",
    nvmlDeviceGetC2cModeInfoV: "c2c",
    nvmlDeviceGetUnrepairableMemoryFlag_v1: "unrepairable",
}

selecting_calls! {
    nvmlDeviceGetTemperature: "temperature",
    nvmlDeviceGetTemperatureThreshold: "threshold",
    nvmlDeviceGetClockInfo: "clock",
    nvmlDeviceGetPcieThroughput: "pcie_kb",
}

#[repr(C)]
struct PciInfo {
    legacy: [u8; 16],
    numbers: [u32; 5],
    bus_id: [u8; 32],
}

#[repr(C)]
struct FieldValue {
    id: u32,
    scope: u32,
    unused: [u32; 4],
    kind: u32,
    status: i32,
    value: u64,
}

#[repr(C)]
struct Metric {
    id: u32,
    status: i32,
    value: f64,
    names: [*const c_char; 3],
}

#[repr(C)]
struct Metrics {
    version: u32,
    count: u32,
    samples: [&'static Device; 2],
    metrics: [Metric; 98],
}

/// The GPU that is registered, and whether its event has been told.
type EventSet = (Device, AtomicBool);

calls! {
    fn nvmlInit_v2() { number_unless_hung(100, "init_error").unwrap_or(0) as i32 }
    fn nvmlShutdown() { 0 }
    fn nvmlDeviceGetCount_v2(out: &mut u32) { answer(out, Some(cards().count() as u32)) }
    fn nvmlDeviceGetHandleByIndex_v2(index: u32, out: &mut Device) { answer(out, cards().nth(index as usize)) }
    fn nvmlDeviceGetHandleByUUID(text: *const c_char, out: &mut Device) { find(text, out, uuid) }
    fn nvmlDeviceGetHandleByPciBusId_v2(text: *const c_char, out: &mut Device) { find(text, out, address) }
    fn nvmlDeviceGetMigDeviceHandleByIndex(card: Device, index: u32, out: &mut Device) {
        answer(out, Some(card + 1 + index as usize))
    }
    fn nvmlDeviceGetGpuInstanceId(device: Device, out: &mut u32) { answer(out, Some(device as u32 % 100)) }
    fn nvmlDeviceGetUUID(device: Device, out: *mut u8) { answer_text(out, &uuid(device)) }
    fn nvmlDeviceGetName(device: Device, out: *mut u8) { answer_text(out, "Stand-in") }
    fn nvmlSystemGetDriverVersion(out: *mut u8) { answer_text(out, "580.1") }
    fn nvmlDeviceGetVbiosVersion(device: Device, out: *mut u8) {
        answer_text(out, &number(device, "vbios").unwrap_or(1).to_string())
    }
    fn nvmlDeviceGetSerial(device: Device, out: *mut u8) { answer_text(out, &format!("1650000000{device}")) }
    fn nvmlDeviceGetMigMode(device: Device, current: &mut u32, pending: &mut u32) {
        answer(current, Some(number(device, "mig").is_some().into()))
    }
    fn nvmlDeviceGetRemappedRows(device: Device, corrected: &mut u32, uncorrected: &mut u32, pending: &mut u32, failed: &mut u32) {
        let flags = numbers(device, "remap").filter(|_| number(device, "mig").is_none());
        let flag = |which: usize| flags.as_ref().map(|flags| flags[which] as u32);
        *uncorrected = number(device, "field143").unwrap_or(0) as u32;
        answer(pending, flag(0)) | answer(failed, flag(1))
    }
    fn nvmlDeviceGetRetiredPagesPendingStatus(device: Device, out: &mut u32) {
        reading(device, "field31", |n| *out = n as u32)
    }
    fn nvmlDeviceGetRepairStatus(device: Device, out: &mut [u32; 3]) {
        answer_versioned(out, 1, &[1, 2], numbers(device, "channel_and_tpc_repair"))
    }
    fn nvmlDeviceGetSramEccErrorStatus(device: Device, out: &mut [u32; 26]) {
        answer_versioned(out, 1, &[24], numbers(device, "sram_exceeded"))
    }
    fn nvmlDeviceGetGpuFabricInfoV(device: Device, out: &mut [u32; 9]) {
        // The numbers are the state, the status and the health mask.
        answer_versioned(out, 2, &[7, 5, 8], numbers(device, "fabric"))
    }
    fn nvmlDeviceGetInforomConfigurationChecksum(device: Device, out: &mut u32) {
        number(device, "inforom_error").unwrap_or(0) as i32
    }
    fn nvmlDeviceGetNvLinkState(device: Device, link: u32, out: &mut u32) {
        let state = if number(device, "links_sleep").is_some() { 2 } else { 1 };
        reading(device, "links_up", |up| *out = if u64::from(link) < up { state } else { 0 })
    }
    fn nvmlDeviceGetPciInfo_v3(device: Device, out: &mut PciInfo) {
        answer_text(out.bus_id.as_mut_ptr(), &address(device))
    }
    fn nvmlDeviceGetUtilizationRates(device: Device, out: &mut [u32; 2]) {
        let rates = numbers(device, "busy").filter(|_| device % 100 == 0);
        answer(out, rates.map(|rates| [rates[0] as u32, rates[1] as u32]))
    }
    fn nvmlDeviceGetSamples(device: Device, which: u32, last_seen: u64, kind: &mut u32, count: &mut u32, out: *mut [u64; 2]) {
        // A period's timestamp is its position in the line.
        let periods = (1..).zip(numbers(device, &format!("periods{which}")).unwrap_or_default());
        let periods = Vec::from_iter(periods.skip(last_seen as usize).map(<[u64; 2]>::from));
        let room = std::mem::replace(count, periods.len() as u32) as usize;
        if !out.is_null() {
            unsafe { out.copy_from(periods.as_ptr(), room.min(periods.len())) };
        }
        *kind = 1;
        if periods.is_empty() { NOT_FOUND } else { 0 }
    }
    fn nvmlDeviceGetMemoryInfo_v2(device: Device, out: &mut [u64; 5]) {
        if is_r470(device) {
            return FUNCTION_NOT_FOUND;
        }
        let mut memory = [0; 3];
        let status = nvmlDeviceGetMemoryInfo(device, &mut memory);
        let [total, free, used] = memory;
        *out = [0, total, 0, free, used];
        status
    }
    fn nvmlDeviceGetMemoryInfo(device: Device, out: &mut [u64; 3]) {
        let share = if device % 100 == 0 { 1 } else { number(device, "mig").unwrap_or(1) };
        let memory = numbers(device, "memory_mib").map(|mib| [mib[0], mib[1]].map(|mib| (mib << 20) / share));
        answer(out, memory.map(|[used, total]| [total, total - used, used]))
    }
    fn nvmlDeviceGetTotalEnergyConsumption(device: Device, out: &mut u64) {
        let since_start = |milliwatts| (milliwatts as f64 * START.elapsed().as_secs_f64()) as u64;
        answer(out, number(device, "power_mw").map(|milliwatts| 5_000_000_000 + since_start(milliwatts)))
    }
    fn nvmlDeviceGetCurrentClocksThrottleReasons(device: Device, out: &mut u64) {
        reading(device, "reasons", |n| *out = n)
    }
    fn nvmlDeviceGetTotalEccErrors(device: Device, kind: u32, counter: u32, out: &mut u64) {
        reading(device, &format!("ecc{kind}"), |n| *out = n)
    }
    fn nvmlDeviceGetFieldValues(device: Device, count: i32, fields: *mut FieldValue) {
        for FieldValue { id, scope, kind, status, value, .. } in unsafe { std::slice::from_raw_parts_mut(fields, count as usize) } {
            *kind = 3;
            *status = match reading(device, &format!("field{id}.{scope}"), |n| *value = n) {
                NOT_SUPPORTED => reading(device, &format!("field{id}"), |n| *value = n),
                status => status,
            };
        }
        0
    }
    fn nvmlDeviceGetComputeRunningProcesses_v3(device: Device, count: &mut u32, out: *mut [u64; 3]) {
        if is_r470(device) { FUNCTION_NOT_FOUND } else { nvmlDeviceGetComputeRunningProcesses_v2(device, count, out) }
    }
    fn nvmlDeviceGetComputeRunningProcesses_v2(device: Device, count: &mut u32, out: *mut [u64; 3]) {
        if let Some(code) = number(device, "pids_error") {
            return code as i32;
        }
        let pids = numbers(device, "pids").unwrap_or_default();
        if (std::mem::replace(count, pids.len() as u32) as usize) < pids.len() {
            return INSUFFICIENT_SIZE;
        }
        pids.iter().enumerate().for_each(|(place, &pid)| unsafe { out.add(place).write([pid, 512 << 20, 0]) });
        0
    }
    fn nvmlEventSetCreate(out: &mut *mut EventSet) { answer(out, Some(Box::into_raw(Box::default()))) }
    fn nvmlEventSetFree(set: Box<EventSet>) { 0 }
    fn nvmlDeviceRegisterEvents(device: Device, kinds: u64, set: &mut EventSet) { answer(&mut set.0, Some(device)) }
    fn nvmlEventSetWait_v2(set: &EventSet, out: &mut [u64; 3]) {
        let xid = number(set.0, "xid").filter(|_| !set.1.swap(true, Ordering::Relaxed));
        if answer(out, xid.map(|xid| [set.0 as u64, 8, xid])) == 0 { 0 } else { TIMEOUT }
    }
    fn nvmlGpmQueryDeviceSupport(device: Device, out: &mut [u32; 2]) {
        answer(&mut out[1], Some(number(device, "gpm2").is_some().into()))
    }
    fn nvmlGpmSampleAlloc(out: &mut *mut Device) { answer(out, Some(Box::into_raw(Box::default()))) }
    fn nvmlGpmSampleFree(sample: Box<Device>) { 0 }
    fn nvmlGpmSampleGet(device: Device, sample: &mut Device) { answer(sample, Some(device)) }
    fn nvmlGpmMigSampleGet(card: Device, instance: u32, sample: &mut Device) { answer(sample, Some(card)) }
    fn nvmlGpmMetricsGet(request: &mut Metrics) {
        for metric in &mut request.metrics[..request.count as usize] {
            let value = number(*request.samples[1], &format!("gpm{}", metric.id));
            metric.status = answer(&mut metric.value, value.map(|value| value as f64));
            metric.names = [c"".as_ptr(); 3];
        }
        0
    }
}
