//! The part of a GPU's sampling that calls the driver. It runs in the GPU's own thread.

use std::time::{Duration, Instant};

use rankwise_linux::Sysroot;
use rankwise_model::hardware::Gpu;
use rankwise_model::telemetry::Quantity::{BusyPct, MemoryUsedMib};
use rankwise_model::telemetry::{GpuFacts, Sample};
use rankwise_telemetry::{
    CounterGrowth, DEFAULT_QUANTITIES, ErrorCounter, GpuProcess, Quantities, Sensor, open_sensor,
};

use crate::protocol::SamplerSettings;

/// The error counters are read this often, so that a job that is killed has reported them too.
const COUNTER_INTERVAL: Duration = Duration::from_secs(60);
/// The end of a shorter command does not wait for the error counters.
const MIN_COUNTED_TIME: Duration = Duration::from_secs(1);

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
    /// How the error counters have grown since the first sample, if they were read this time.
    pub counter_growth: Option<CounterGrowth>,
}

pub(super) enum GpuEvent {
    Opened(Result<GpuFacts, String>),
    Read(Scope, Reading),
}

pub(super) struct GpuReader {
    full: Box<dyn Sensor>,
    usage_only: Box<dyn Sensor>,
    is_rows_only: bool,
    baseline: Option<Baseline>,
    on_event: Box<dyn Fn(GpuEvent)>,
}

/// The error counters at this rank's first whole sample.
struct Baseline {
    counters: Vec<ErrorCounter>,
    read_at: Instant,
    compared_at: Instant,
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
            is_rows_only: settings.is_rows_only,
            baseline: None,
            on_event: Box::new(on_event),
        })
    }

    pub(super) fn read(&mut self, scope: Scope) {
        let sensor = if scope == Scope::UsageOnly { &mut self.usage_only } else { &mut self.full };
        let sample = sensor.sample(scope == Scope::LastSample);
        let processes = if self.is_rows_only { None } else { sensor.processes() };
        // A follower takes the Xids too, or it would report them again after a takeover.
        let xids = self.full.xids();
        let processes = processes.unwrap_or_default();
        let counter_growth = self.counter_growth(scope);
        (self.on_event)(GpuEvent::Read(scope, Reading { sample, processes, xids, counter_growth }));
        // This comes after the event, so that the first sample does not wait for it.
        if scope == Scope::Sample && self.baseline.is_none() && !self.is_rows_only {
            let now = Instant::now();
            let counters = self.full.error_counters();
            self.baseline = Some(Baseline { counters, read_at: now, compared_at: now });
        }
    }

    fn counter_growth(&mut self, scope: Scope) -> Option<CounterGrowth> {
        let baseline = self.baseline.as_mut()?;
        let counted_time = baseline.read_at.elapsed();
        let is_due = match scope {
            Scope::Sample => baseline.compared_at.elapsed() >= COUNTER_INTERVAL,
            Scope::LastSample => counted_time >= MIN_COUNTED_TIME,
            Scope::UsageOnly => false,
        };
        is_due.then(|| {
            baseline.compared_at = Instant::now();
            let counters = self.full.error_counters();
            CounterGrowth::between(&baseline.counters, &counters, counted_time.as_secs_f64())
        })
    }
}
