//! Samples one NVIDIA GPU.

use std::cell::Cell;
use std::time::{Duration, Instant};

use nvml_wrapper::bitmasks::device::ThrottleReasons as Reasons;
use nvml_wrapper::bitmasks::event::EventTypes;
use nvml_wrapper::enum_wrappers::device::{
    Clock, EccCounter, MemoryError, PcieUtilCounter, TemperatureSensor, TemperatureThreshold,
};
use nvml_wrapper::enums::event::XidError;
use nvml_wrapper::error::NvmlError;
use nvml_wrapper::sys_exports::field_id::{
    NVML_FI_DEV_MEMORY_TEMP, NVML_FI_DEV_PERF_POLICY_POWER, NVML_FI_DEV_PERF_POLICY_THERMAL,
    NVML_FI_DEV_POWER_INSTANT,
};
use nvml_wrapper::{Device, EventSet};
use nvml_wrapper_sys::bindings::nvmlMemory_t;
use rankwise_linux::{Sysroot, best_pcie_link};
use rankwise_model::check::RasState;
use rankwise_model::hardware::{Gpu, PciAddress};
use rankwise_model::telemetry::Quantity::*;
use rankwise_model::telemetry::{GpuFacts, Sample};

use super::activity::Activity;
use super::counters::{memory_counters, nvlink_counters, pcie_counters};
use super::library::{field, handle, memory, nvml, processes, query};
use super::pcie;
use super::ras::{self, Offered};
use super::utilization::Utilization;
use crate::error_counters::ErrorCounter;
use crate::host::uptime;
use crate::sensor::{Diagnosis, GpuProcess, MIB, Quantities, SampleBuilder, Sensor};

/// GPM needs 100 ms between samples. Reading the energy counter takes 6 ms, and reading the
/// driver's utilization history takes 3 ms.
const COSTLY_INTERVAL: Duration = Duration::from_millis(105);

pub(crate) struct NvidiaSensor {
    /// Power, heat and clocks are the whole card's.
    card: Device<'static>,
    /// Memory and processes are the MIG instance's, if it is one.
    own: Device<'static>,
    is_mig_instance: bool,
    address: PciAddress,
    root: Sysroot,
    quantities: Quantities,
    utilization: Utilization,
    activity: Option<Activity>,
    events: Option<EventSet<'static>>,
    has_read_nvlink_counters: Cell<bool>,
    last_costly: Option<Instant>,
    first_energy_mj: Option<u64>,
    /// The time of the last reading, and its nanoseconds of power and thermal violation.
    violations: Option<(Instant, [f64; 2])>,
}

impl NvidiaSensor {
    pub(crate) fn open(gpu: &Gpu, quantities: Quantities, root: &Sysroot) -> Result<Self, String> {
        let own = handle(gpu)?;
        let card =
            if gpu.is_mig() { handle(&Gpu { uuid: None, ..gpu.clone() })? } else { handle(gpu)? };
        let instance = gpu.is_mig().then(|| gpu_instance(&own));
        let has_own_activity = quantities.contains(&SmActivePct) && instance != Some(None);
        let activity =
            has_own_activity.then(|| Activity::start(&card, instance.flatten())).flatten();
        let set = quantities
            .contains(&EccUncorrected)
            .then(|| nvml().ok()?.create_event_set().ok())
            .flatten();
        let events =
            set.and_then(|set| card.register_events(EventTypes::CRITICAL_XID_ERROR, set).ok());
        Ok(Self {
            card,
            own,
            is_mig_instance: gpu.is_mig(),
            address: gpu.at.pci,
            root: root.clone(),
            quantities,
            utilization: Utilization::default(),
            activity,
            events,
            has_read_nvlink_counters: Cell::new(false),
            last_costly: None,
            first_energy_mj: None,
            violations: None,
        })
    }

    /// A card can be in MIG mode without any instance, and an instance's user may not get to ask.
    fn is_mig_enabled(&self) -> bool {
        self.is_mig_instance || self.card.mig_mode().is_ok_and(|mode| mode.current != 0)
    }

    /// Returns the power violation as a share of the time since the last call, and the thermal
    /// violation as 1 or 0, as dmon has them.
    fn violations(card: &Device, last: &mut Option<(Instant, [f64; 2])>) -> Option<[f64; 2]> {
        let now = [
            field(card, NVML_FI_DEV_PERF_POLICY_POWER).ok()?,
            field(card, NVML_FI_DEV_PERF_POLICY_THERMAL).ok()?,
        ];
        let (then, before) = last.replace((Instant::now(), now))?;
        let share = (now[0] - before[0]) / then.elapsed().as_nanos() as f64;
        Some([100.0 * share.clamp(0.0, 1.0), f64::from(now[1] > before[1])])
    }
}

impl Sensor for NvidiaSensor {
    fn facts(&self) -> GpuFacts {
        let card = &self.card;
        // NVML's maximum is the card's, even in a slot with fewer lanes.
        let link = pcie::capability(card).map(|own| {
            best_pcie_link(&self.root, self.address).map_or(own, |host| own.limited_by(host))
        });
        GpuFacts {
            model: self.own.name().ok(),
            driver: card.nvml().sys_driver_version().ok(),
            memory_mib: memory(&self.own).map(|memory| memory.used_mib + memory.free_mib),
            power_limit_w: number(card.enforced_power_limit()).map(|milliwatts| milliwatts / 1e3),
            // Some drivers answer with the distance to the limit, which is 0 or has wrapped around.
            slowdown_temperature_c: number(
                card.temperature_threshold(TemperatureThreshold::Slowdown),
            )
            .filter(|celsius| (50.0..200.0).contains(celsius)),
            link_generation: link.map(|link| link.generation.into()),
            link_width: link.map(|link| link.width.into()),
        }
    }

    fn sample(&mut self, is_last: bool) -> Sample {
        let Self { card, own, .. } = self;
        let mut builder = SampleBuilder { quantities: &self.quantities, sample: Sample::new() };
        builder.read(PowerW, || Some(number(card.power_usage())? / 1e3));
        builder.read(TemperatureC, || number(card.temperature(TemperatureSensor::Gpu)));
        // A card without that sensor answers 0.
        builder.read(MemoryTemperatureC, || {
            field(card, NVML_FI_DEV_MEMORY_TEMP).ok().filter(|&celsius| celsius > 0.0)
        });
        let are_costly_reads_due =
            self.last_costly.is_none_or(|then| then.elapsed() >= COSTLY_INTERVAL);
        if are_costly_reads_due {
            builder.read(BusyPct, || self.utilization.since_last(own));
        }
        builder.read_together([BusyPct, MemoryBusyPct], || {
            own.utilization_rates().ok().map(|u| [u.gpu.into(), u.memory.into()])
        });
        builder.read(EncoderPct, || {
            number(own.encoder_utilization().map(|engine| engine.utilization))
        });
        builder.read(DecoderPct, || {
            number(own.decoder_utilization().map(|engine| engine.utilization))
        });
        builder.read(JpegPct, || engine_pct(own, Engine::Jpeg));
        builder.read(OpticalFlowPct, || engine_pct(own, Engine::OpticalFlow));
        builder.read(ClockMhz, || number(card.clock_info(Clock::SM)));
        builder.read(MemoryClockMhz, || number(card.clock_info(Clock::Memory)));
        builder.read(MemoryUsedMib, || Some(memory(own)?.used_mib));
        builder.read(Bar1UsedMib, || Some(own.bar1_memory_info().ok()?.used as f64 / MIB));
        builder.read(ProtectedMemoryMib, || protected_mib(card));
        builder.read(LinkGeneration, || number(card.current_pcie_link_gen()));
        builder.read(LinkWidth, || number(card.current_pcie_link_width()));
        builder.read(PcieReplays, || number(card.pcie_replay_counter()));
        builder.read_together(
            [PowerCap, ThermalSlowdown, HardwareSlowdown, PowerBrake, ClockSetting],
            || {
                let reasons = card.current_throttle_reasons().ok()?;
                let heat = Reasons::SW_THERMAL_SLOWDOWN | Reasons::HW_THERMAL_SLOWDOWN;
                let causes = [
                    Reasons::SW_POWER_CAP,
                    heat,
                    Reasons::HW_SLOWDOWN | Reasons::HW_THERMAL_SLOWDOWN,
                    Reasons::HW_POWER_BRAKE_SLOWDOWN,
                    Reasons::APPLICATIONS_CLOCKS_SETTING,
                ];
                Some(causes.map(|cause| f64::from(reasons.intersects(cause))))
            },
        );
        builder.read_together([PowerViolationPct, ThermalViolation], || {
            Self::violations(card, &mut self.violations)
        });
        for (quantity, kind) in
            [(EccCorrected, MemoryError::Corrected), (EccUncorrected, MemoryError::Uncorrected)]
        {
            builder.read(quantity, || {
                Some(card.total_ecc_errors(kind, EccCounter::Volatile).ok()? as f64)
            });
        }

        if are_costly_reads_due {
            self.last_costly = Some(Instant::now());
            for (quantity, value) in
                self.activity.iter_mut().flat_map(|activity| activity.since_last(card))
            {
                builder.read(quantity, || Some(value));
            }
        }
        if are_costly_reads_due || is_last {
            builder.read(EnergyJ, || {
                let now = card.total_energy_consumption().ok()?;
                Some(now.checked_sub(*self.first_energy_mj.get_or_insert(now))? as f64 / 1e3)
            });
        }
        // Each of these counts for 20 ms, where GPM has counted the whole interval.
        if self.activity.is_none() && !is_last {
            builder.read(PcieRxMbPerS, || {
                Some(number(card.pcie_throughput(PcieUtilCounter::Receive))? / 1e3)
            });
            builder.read(PcieTxMbPerS, || {
                Some(number(card.pcie_throughput(PcieUtilCounter::Send))? / 1e3)
            });
        }
        builder.sample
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

    fn ras_state(&self) -> RasState {
        ras::ras_state(&self.card, self.is_mig_enabled())
    }

    fn error_counters(&self) -> Vec<ErrorCounter> {
        let started = Instant::now();
        let card = &self.card;
        let nvlink = nvlink_counters(card);
        self.has_read_nvlink_counters.set(!nvlink.is_empty());
        let all =
            [memory_counters(card), pcie_counters(card, pcie::capability(card)), nvlink].concat();
        log::debug!(
            "read {} error counters of {} in {:?}",
            all.len(),
            self.address,
            started.elapsed()
        );
        all
    }

    fn diagnose(&self) -> Diagnosis {
        let started = Instant::now();
        let offered = Offered {
            xid_events: self.events.is_some(),
            nvlink_counters: self.has_read_nvlink_counters.get(),
        };
        let diagnosis =
            ras::diagnose(&self.card, self.is_mig_enabled(), offered, uptime(&self.root));
        log::debug!("asked for the faults of {} in {:?}", self.address, started.elapsed());
        diagnosis
    }

    fn instant_power_w(&self) -> Option<f64> {
        let watts = field(&self.card, NVML_FI_DEV_POWER_INSTANT).ok()? / 1e3;
        PowerW.is_possible(watts).then_some(watts)
    }
}

fn number(answer: Result<u32, NvmlError>) -> Option<f64> {
    answer.ok().map(f64::from)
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
    let call = call.as_ref().ok()?;
    let [mut percent, mut period] = [0; 2];
    // SAFETY: the handle is live, and both pointers are to integers.
    (unsafe { call(device.handle(), &raw mut percent, &raw mut period) } == 0)
        .then(|| percent.into())
}

fn protected_mib(device: &Device) -> Option<f64> {
    let call = &device.nvml().lib().nvmlDeviceGetConfComputeProtectedMemoryUsage;
    let memory = query(device, call, nvmlMemory_t { total: 0, free: 0, used: 0 }).ok()?;
    Some(memory.used as f64 / MIB)
}

fn gpu_instance(device: &Device) -> Option<u32> {
    query(device, &device.nvml().lib().nvmlDeviceGetGpuInstanceId, 0).ok()
}
