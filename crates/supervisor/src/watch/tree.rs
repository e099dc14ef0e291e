//! The watched command's process tree.

use std::time::{Duration, Instant};

use jiff::Timestamp;
use rankwise_linux::host_name;
use rankwise_model::hardware::CpuSet;
use rankwise_model::run::Entry;
use rankwise_model::telemetry::{Source, TreeSummary};
use rankwise_telemetry::{Series, Usage};

pub(super) struct WatchedTree {
    pub root: u32,
    rank: u32,
    series: Series,
    last_digested: Option<Instant>,
    cpus: CpuSet,
    cpu_time: Duration,
}

impl WatchedTree {
    pub(super) fn new(root: u32, rank: u32) -> Self {
        let series = Series::new(&host_name(), Source::Rank(rank));
        Self {
            root,
            rank,
            series,
            last_digested: None,
            cpus: CpuSet::default(),
            cpu_time: Duration::ZERO,
        }
    }

    pub(super) fn digest(
        &mut self,
        usage: Usage,
        now: Instant,
        taken: Timestamp,
        has_ended: bool,
    ) -> Option<Entry> {
        self.cpu_time = self.cpu_time.max(usage.cpu_time);
        // The latest while it runs, since a wrapper such as bind narrows the mask after the start.
        if !usage.cpus.is_empty() && (!has_ended || self.cpus.is_empty()) {
            self.cpus = usage.cpus;
        }
        let seconds =
            self.last_digested.replace(now).map_or(0.0, |last| (now - last).as_secs_f64());
        self.series.add(taken, seconds, &usage.sample).map(Entry::Samples)
    }

    pub(super) fn conclude(mut self) -> impl Iterator<Item = Entry> {
        let window = self.series.close_window().map(Entry::Samples);
        let summary = TreeSummary {
            host: host_name(),
            rank: self.rank,
            cpus: self.cpus,
            cpu_seconds: self.cpu_time.as_secs_f64(),
            course: self.series.course(),
        };
        window.into_iter().chain([Entry::Processes(summary)])
    }
}
