//! The node on which `top` runs.

use rankwise_model::live::GpuReading;

use super::ranks::mean_gpu;
use super::{History, Scroll};
use crate::feed::{GpuUsage, NodeUsage};

#[derive(Default)]
pub(crate) struct NodeView {
    pub host: String,
    pub usage: NodeUsage,
    pub history: History<NodeMeans>,
    pub gpus_scroll: Scroll,
    pub processes_scroll: Scroll,
}

pub(crate) struct NodeMeans {
    pub gpu: Option<GpuReading>,
    pub cpu_share: Option<f64>,
    pub memory_share: Option<f64>,
}

impl NodeView {
    pub(crate) fn new(host: String) -> Self {
        Self { host, ..Self::default() }
    }

    pub(crate) fn update(&mut self, usage: NodeUsage) {
        self.usage = usage;
        let answering = self.gpus().iter().filter(|gpu| gpu.problem.is_none());
        let memory = self.usage.memory;
        self.history.add(NodeMeans {
            gpu: mean_gpu(&Vec::from_iter(answering.map(|gpu| &gpu.reading))),
            cpu_share: self.usage.cpu_share,
            memory_share: memory.map(|it| it.used_bytes as f64 / it.total_bytes as f64),
        });
    }

    pub(crate) fn gpus(&self) -> &[GpuUsage] {
        self.usage.gpus.as_deref().unwrap_or_default()
    }

    pub(crate) fn is_complete(&self) -> bool {
        let is_read = |gpu: &GpuUsage| gpu.sample_count >= 2 || gpu.problem.is_some();
        self.usage.problem.is_some() || self.usage.gpus.is_some() && self.gpus().iter().all(is_read)
    }
}
