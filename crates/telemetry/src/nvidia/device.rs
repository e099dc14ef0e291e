//! One GPU's samples.

use std::time::{Duration, Instant};

use nvml_wrapper::bitmasks::device::ThrottleReasons as Reasons;
use nvml_wrapper::bitmasks::event::EventTypes;
use nvml_wrapper::enum_wrappers::device::{
    Clock, EccCounter, MemoryError, PcieUtilCounter, TemperatureSensor, TemperatureThreshold,
};
use nvml_wrapper::enums::device::{SampleValue, UsedGpuMemory};
use nvml_wrapper::enums::event::XidError;
use nvml_wrapper::error::NvmlError;
use nvml_wrapper::structs::device::FieldId;
use nvml_wrapper::sys_exports::field_id::{
    NVML_FI_DEV_MEMORY_TEMP, NVML_FI_DEV_PERF_POLICY_POWER, NVML_FI_DEV_PERF_POLICY_THERMAL,
    NVML_FI_DEV_POWER_INSTANT,
};
use nvml_wrapper::{Device, EventSet};
use rankwise_model::check::RasState;
use rankwise_model::hardware::Gpu;
use rankwise_model::telemetry::Quantity::*;
use rankwise_model::telemetry::{GpuFacts, Sample};

use super::activity::Activity;
use super::{handle, nvml};
use crate::sensor::{Asking, MIB};
use crate::{GpuProcess, Sensor, Wanted};

/// GPM needs 100 ms between samples, and the energy counter takes 6 ms to read.
const PAUSE: Duration = Duration::from_millis(105);

pub(crate) struct Nvidia {
    /// Power, heat and clocks are the whole card's.
    card: Device<'static>,
    /// Memory and processes are the MIG instance's, if it is one.
    own: Device<'static>,
    wanted: Wanted,
    activity: Option<Activity>,
    events: Option<EventSet<'static>>,
    last_costly: Option<Instant>,
    first_energy_mj: Option<u64>,
    /// When they were read, and the nanoseconds of power and thermal violation.
    violations: Option<(Instant, [f64; 2])>,
}

impl Nvidia {
    pub(crate) fn open(gpu: &Gpu, wanted: Wanted) -> Result<Self, String> {
        let own = handle(gpu)?;
        let card =
            if gpu.is_mig() { handle(&Gpu { uuid: None, ..gpu.clone() })? } else { handle(gpu)? };
        let instance = gpu.is_mig().then(|| gpu_instance(&own));
        let has_own_activity = wanted.contains(&SmActivePct) && instance != Some(None);
        let activity =
            has_own_activity.then(|| Activity::start(&card, instance.flatten())).flatten();
        let set = wanted
            .contains(&EccUncorrected)
            .then(|| nvml().ok()?.create_event_set().ok())
            .flatten();
        let events =
            set.and_then(|set| card.register_events(EventTypes::CRITICAL_XID_ERROR, set).ok());
        Ok(Self {
            card,
            own,
            wanted,
            activity,
            events,
            last_costly: None,
            first_energy_mj: None,
            violations: None,
        })
    }

    /// Power as a share of the time since the last call, and heat as 1 or 0, as dmon has them.
    fn violations(card: &Device, last: &mut Option<(Instant, [f64; 2])>) -> Option<[f64; 2]> {
        let now = [
            field(card, NVML_FI_DEV_PERF_POLICY_POWER)?,
            field(card, NVML_FI_DEV_PERF_POLICY_THERMAL)?,
        ];
        let (then, before) = last.replace((Instant::now(), now))?;
        let share = (now[0] - before[0]) / then.elapsed().as_nanos() as f64;
        Some([100.0 * share.clamp(0.0, 1.0), f64::from(now[1] > before[1])])
    }
}

impl Sensor for Nvidia {
    fn facts(&self) -> GpuFacts {
        let card = &self.card;
        GpuFacts {
            model: self.own.name().ok(),
            driver: card.nvml().sys_driver_version().ok(),
            memory_mib: self
                .own
                .memory_info()
                .ok()
                .map(|memory| (memory.used + memory.free) as f64 / MIB),
            power_limit_w: number(card.enforced_power_limit()).map(|milliwatts| milliwatts / 1e3),
            slowdown_temperature_c: number(
                card.temperature_threshold(TemperatureThreshold::Slowdown),
            ),
            link_generation: number(card.max_pcie_link_gen()),
            link_width: number(card.max_pcie_link_width()),
        }
    }

    fn sample(&mut self, is_last: bool) -> Sample {
        let Self { card, own, .. } = self;
        let mut ask = Asking { wanted: &self.wanted, sample: Sample::new() };
        ask.one(PowerW, || Some(number(card.power_usage())? / 1e3));
        ask.one(TemperatureC, || number(card.temperature(TemperatureSensor::Gpu)));
        // A card without that sensor answers 0.
        ask.one(MemoryTemperatureC, || {
            field(card, NVML_FI_DEV_MEMORY_TEMP).filter(|&degrees| degrees > 0.0)
        });
        ask.several([BusyPct, MemoryBusyPct], || {
            own.utilization_rates().ok().map(|u| [u.gpu.into(), u.memory.into()])
        });
        ask.one(EncoderPct, || number(own.encoder_utilization().map(|engine| engine.utilization)));
        ask.one(DecoderPct, || number(own.decoder_utilization().map(|engine| engine.utilization)));
        ask.one(JpegPct, || engine_pct(own, Engine::Jpeg));
        ask.one(OpticalFlowPct, || engine_pct(own, Engine::OpticalFlow));
        ask.one(ClockMhz, || number(card.clock_info(Clock::SM)));
        ask.one(MemoryClockMhz, || number(card.clock_info(Clock::Memory)));
        ask.one(MemoryUsedMib, || Some(own.memory_info().ok()?.used as f64 / MIB));
        ask.one(Bar1UsedMib, || Some(own.bar1_memory_info().ok()?.used as f64 / MIB));
        ask.one(ProtectedMemoryMib, || protected_mib(card));
        ask.one(LinkGeneration, || number(card.current_pcie_link_gen()));
        ask.one(LinkWidth, || number(card.current_pcie_link_width()));
        ask.one(PcieReplays, || number(card.pcie_replay_counter()));
        ask.several(
            [PowerCap, ThermalSlowdown, HardwareSlowdown, PowerBrake, ClockSetting],
            || {
                let reasons = card.current_throttle_reasons().ok()?;
                let heat = Reasons::SW_THERMAL_SLOWDOWN | Reasons::HW_THERMAL_SLOWDOWN;
                let causes = [
                    Reasons::SW_POWER_CAP,
                    heat,
                    Reasons::HW_SLOWDOWN,
                    Reasons::HW_POWER_BRAKE_SLOWDOWN,
                    Reasons::APPLICATIONS_CLOCKS_SETTING,
                ];
                Some(causes.map(|cause| f64::from(reasons.intersects(cause))))
            },
        );
        ask.several([PowerViolationPct, ThermalViolation], || {
            Self::violations(card, &mut self.violations)
        });
        for (quantity, kind) in
            [(EccCorrected, MemoryError::Corrected), (EccUncorrected, MemoryError::Uncorrected)]
        {
            ask.one(quantity, || {
                Some(card.total_ecc_errors(kind, EccCounter::Volatile).ok()? as f64)
            });
        }

        let has_rested = self.last_costly.is_none_or(|then| then.elapsed() >= PAUSE);
        if has_rested {
            self.last_costly = Some(Instant::now());
            for (quantity, value) in
                self.activity.iter_mut().flat_map(|activity| activity.since_last(card))
            {
                ask.one(quantity, || Some(value));
            }
        }
        if has_rested || is_last {
            ask.one(EnergyJ, || {
                let now = card.total_energy_consumption().ok()?;
                Some(now.checked_sub(*self.first_energy_mj.get_or_insert(now))? as f64 / 1e3)
            });
        }
        // Each of these counts for 20 ms, where GPM has counted the whole interval.
        if self.activity.is_none() && !is_last {
            ask.one(PcieRxMbPerS, || {
                Some(number(card.pcie_throughput(PcieUtilCounter::Receive))? / 1e3)
            });
            ask.one(PcieTxMbPerS, || {
                Some(number(card.pcie_throughput(PcieUtilCounter::Send))? / 1e3)
            });
        }
        ask.sample
    }

    fn processes(&self) -> Option<Vec<GpuProcess>> {
        processes(&self.own)
    }

    fn xids(&mut self) -> Vec<u64> {
        // Bounded, since a failing GPU can raise them without end.
        let events = (0..64).map_while(|_| self.events.as_ref()?.wait(0).ok());
        events
            .filter_map(|event| {
                if let Some(XidError::Value(xid)) = event.event_data { Some(xid) } else { None }
            })
            .collect()
    }

    fn service(&self) -> RasState {
        super::service::service(&self.card)
    }

    fn instant_power_w(&self) -> Option<f64> {
        let watts = field(&self.card, NVML_FI_DEV_POWER_INSTANT)? / 1e3;
        PowerW.is_possible(watts).then_some(watts)
    }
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

fn number(answer: Result<u32, NvmlError>) -> Option<f64> {
    answer.ok().map(f64::from)
}

pub(super) fn field(device: &Device, id: u32) -> Option<f64> {
    Some(match device.field_values_for(&[FieldId(id)]).ok()?.pop()?.ok()?.value.ok()? {
        SampleValue::F64(value) => value,
        SampleValue::U32(value) => value.into(),
        SampleValue::U64(value) => value as f64,
        SampleValue::I64(value) => value as f64,
    })
}

// The calls below are those that the wrapper lacks. NVML answers 0 for success.

enum Engine {
    Jpeg,
    OpticalFlow,
}

fn engine_pct(device: &Device, engine: Engine) -> Option<f64> {
    let library = device.nvml().lib();
    let call = match engine {
        Engine::Jpeg => &library.nvmlDeviceGetJpgUtilization,
        Engine::OpticalFlow => &library.nvmlDeviceGetOfaUtilization,
    };
    let (call, mut percent, mut period) = (call.as_ref().ok()?, 0, 0);
    // SAFETY: the handle is live, and both pointers are to integers.
    (unsafe { call(device.handle(), &raw mut percent, &raw mut period) } == 0)
        .then(|| percent.into())
}

fn protected_mib(device: &Device) -> Option<f64> {
    let call = device.nvml().lib().nvmlDeviceGetConfComputeProtectedMemoryUsage.as_ref().ok()?;
    // SAFETY: the handle is live, and zeros are a valid structure of three integers.
    unsafe {
        let mut memory = std::mem::zeroed();
        (call(device.handle(), &raw mut memory) == 0).then(|| memory.used as f64 / MIB)
    }
}

fn gpu_instance(device: &Device) -> Option<u32> {
    let (call, mut id) = (device.nvml().lib().nvmlDeviceGetGpuInstanceId.as_ref().ok()?, 0);
    // SAFETY: the handle is live, and the pointer is to an integer.
    (unsafe { call(device.handle(), &raw mut id) } == 0).then_some(id)
}
