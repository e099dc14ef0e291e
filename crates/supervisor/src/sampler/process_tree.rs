//! The watched command's process tree.

use std::time::{Duration, Instant};

use jiff::Timestamp;
use rankwise_linux::host_name;
use rankwise_model::hardware::CpuSet;
use rankwise_model::run::Entry;
use rankwise_model::telemetry::{Source, TreeSummary};
use rankwise_telemetry::{Series, Usage};

pub(super) struct SampledTree {
    pub root: u32,
    rank: u32,
    series: Series,
    last_sample: Option<Instant>,
    cpus: CpuSet,
    cpu_time: Duration,
    peak_resident_mib: f64,
}

impl SampledTree {
    pub(super) fn new(root: u32, rank: u32, window: Option<Duration>) -> Self {
        let series = Series::new(&host_name(), Source::Rank(rank)).with_window(window);
        Self {
            root,
            rank,
            series,
            last_sample: None,
            cpus: CpuSet::default(),
            cpu_time: Duration::ZERO,
            peak_resident_mib: 0.0,
        }
    }

    pub(super) fn add(
        &mut self,
        usage: Usage,
        now: Instant,
        timestamp: Timestamp,
        has_exited: bool,
    ) -> Option<Entry> {
        self.cpu_time = self.cpu_time.max(usage.cpu_time);
        self.peak_resident_mib = self.peak_resident_mib.max(usage.peak_resident_mib);
        // The last mask of the running command counts, since a wrapper such as bind narrows it later.
        if !usage.cpus.is_empty() && (!has_exited || self.cpus.is_empty()) {
            self.cpus = usage.cpus;
        }
        let seconds = self.last_sample.replace(now).map_or(0.0, |last| (now - last).as_secs_f64());
        self.series.add(timestamp, seconds, &usage.sample).map(Entry::Samples)
    }

    pub(super) fn raise_peak_memory(&mut self, mib: f64) {
        self.peak_resident_mib = self.peak_resident_mib.max(mib);
    }

    pub(super) fn finish(mut self) -> impl Iterator<Item = Entry> {
        let window = self.series.close_window().map(Entry::Samples);
        let summary = TreeSummary {
            host: host_name(),
            rank: self.rank,
            cpus: self.cpus,
            cpu_seconds: self.cpu_time.as_secs_f64(),
            peak_resident_mib: Some(self.peak_resident_mib.ceil()).filter(|&peak| peak > 0.0),
            time_series: self.series.summary(),
        };
        window.into_iter().chain([Entry::Processes(summary)])
    }
}
