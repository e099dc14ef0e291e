//! The part of a GPU's sampling that calls the driver. It runs in the GPU's own thread.

use rankwise_linux::Sysroot;
use rankwise_model::hardware::Gpu;
use rankwise_model::telemetry::Quantity::{BusyPct, MemoryUsedMib};
use rankwise_model::telemetry::{GpuFacts, Sample};
use rankwise_telemetry::{DEFAULT_QUANTITIES, GpuProcess, Quantities, Sensor, open_sensor};

use crate::protocol::SamplerSettings;

/// How much of a GPU to read.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Scope {
    Sample,
    /// The command has exited.
    LastSample,
    /// Another rank samples the GPU, so this rank reads only whether it is in use.
    UsageOnly,
}

pub(super) struct Reading {
    pub sample: Sample,
    pub processes: Vec<GpuProcess>,
    pub xids: Vec<u64>,
}

pub(super) enum GpuEvent {
    Opened(Result<GpuFacts, String>),
    Read(Scope, Reading),
}

pub(super) struct GpuReader {
    full: Box<dyn Sensor>,
    usage_only: Box<dyn Sensor>,
    lists_processes: bool,
    on_event: Box<dyn Fn(GpuEvent)>,
}

impl GpuReader {
    pub(super) fn open(
        gpu: &Gpu,
        settings: &SamplerSettings,
        on_event: impl Fn(GpuEvent) + 'static,
    ) -> Option<Self> {
        let mut quantities = Quantities::from_iter(settings.columns.iter().copied());
        if !settings.is_rows_only {
            quantities.extend(DEFAULT_QUANTITIES);
        }
        let root = Sysroot::from_environment();
        let sensors = open_sensor(gpu, quantities, &root)
            .and_then(|full| Ok((full, open_sensor(gpu, [BusyPct, MemoryUsedMib].into(), &root)?)));
        on_event(GpuEvent::Opened(
            sensors.as_ref().map(|(full, _)| full.facts()).map_err(String::clone),
        ));
        let (full, usage_only) = sensors.ok()?;
        Some(Self {
            full,
            usage_only,
            lists_processes: !settings.is_rows_only,
            on_event: Box::new(on_event),
        })
    }

    pub(super) fn read(&mut self, scope: Scope) {
        let sensor = if scope == Scope::UsageOnly { &mut self.usage_only } else { &mut self.full };
        let sample = sensor.sample(scope == Scope::LastSample);
        let processes = if self.lists_processes { sensor.processes() } else { None };
        // A follower takes the Xids too, or it would report them again after a takeover.
        let xids = self.full.xids();
        (self.on_event)(GpuEvent::Read(
            scope,
            Reading { sample, processes: processes.unwrap_or_default(), xids },
        ));
    }
}
