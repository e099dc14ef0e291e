//! The rows of a task's ranks: one for each GPU of a rank, and one for each GPU that no rank uses.

use std::cmp::Ordering;

use itertools::Itertools;
use rankwise_model::live::{GpuReading, RankReading};
use rankwise_model::profile::{Breakdown, Category};

use crate::feed::{NodeState, Presence};

/// A row, as positions in the nodes and their readings. A task can have tens of thousands.
#[derive(Clone, Copy)]
pub(crate) struct RowKey {
    node: usize,
    rank: Option<usize>,
    gpu: Option<usize>,
}

#[derive(Clone, Copy)]
pub(crate) struct RankRow<'a> {
    /// The row of the means has no node.
    pub node: Option<&'a NodeState>,
    pub rank: Option<&'a RankReading>,
    pub gpu: Option<&'a GpuReading>,
}

/// Each order but the first brings the ranks to the top that may hold up the others.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum RankOrder {
    #[default]
    Number,
    LeastCommunication,
    LeastGpuUtilization,
    MostGpuMemory,
}

/// The means over the ranks and the GPUs that report.
#[derive(Clone, Default)]
pub(crate) struct Means {
    pub rank: Option<RankReading>,
    pub gpu: Option<GpuReading>,
}

impl RankOrder {
    pub(crate) fn next(self, has_gpus: bool) -> Self {
        match self {
            Self::Number => Self::LeastCommunication,
            Self::LeastCommunication if has_gpus => Self::LeastGpuUtilization,
            Self::LeastGpuUtilization => Self::MostGpuMemory,
            Self::LeastCommunication | Self::MostGpuMemory => Self::Number,
        }
    }

    /// The smallest value comes first.
    fn value_of(self, row: RankRow) -> Option<f64> {
        match self {
            Self::Number => None,
            Self::LeastCommunication => {
                let time = Some(row.rank?.time).filter(|time| time.total() > 0.0)?;
                Some(time.shares().sum_of(&Category::COMMUNICATION))
            }
            Self::LeastGpuUtilization => row.gpu?.busy_pct,
            Self::MostGpuMemory => Some(-row.gpu?.memory_used_mib?),
        }
    }
}

impl RowKey {
    pub(crate) fn row(self, nodes: &[NodeState]) -> RankRow<'_> {
        let node = &nodes[self.node];
        RankRow {
            node: Some(node),
            rank: self.rank.map(|position| &node.reading.ranks[position]),
            gpu: self.gpu.map(|position| &node.reading.gpus[position]),
        }
    }
}

impl RankRow<'_> {
    pub(crate) fn presence(&self) -> Presence {
        match self.node.map_or(Presence::Reporting, |node| node.presence) {
            Presence::Reporting if self.rank.is_some_and(|it| it.is_silent) => Presence::Silent,
            presence => presence,
        }
    }
}

/// Returns the rows in `order`, but with the silent ranks first and those that have exited last.
pub(crate) fn sorted_rows(nodes: &[NodeState], order: RankOrder) -> Vec<RowKey> {
    let keys = nodes.iter().enumerate().flat_map(|(position, node)| rows_of_node(position, node));
    let with_sort_keys = keys.map(|key| {
        let row = key.row(nodes);
        let group = (row.presence() != Presence::Silent, row.presence() == Presence::Exited);
        let number = (row.rank.is_none(), row.rank.map(|rank| (rank.step, rank.rank)));
        (group, order.value_of(row), number, key)
    });
    let sorted = with_sort_keys
        .sorted_by(|a, b| a.0.cmp(&b.0).then(smallest_first(a.1, b.1)).then(a.2.cmp(&b.2)));
    sorted.map(|(.., key)| key).collect()
}

/// Orders values, with those last that are missing.
pub(crate) fn smallest_first(a: Option<f64>, b: Option<f64>) -> Ordering {
    a.unwrap_or(f64::INFINITY).total_cmp(&b.unwrap_or(f64::INFINITY))
}

fn rows_of_node(node: usize, state: &NodeState) -> Vec<RowKey> {
    let gpus = &state.reading.gpus;
    let mut rows = Vec::new();
    for (position, rank) in state.reading.ranks.iter().enumerate() {
        let row = |gpu| RowKey { node, rank: Some(position), gpu };
        let before = rows.len();
        let own = gpus.iter().positions(|gpu| rank.gpus.contains(&gpu.identity));
        rows.extend(own.map(Some).map(row));
        if rows.len() == before {
            rows.push(row(None));
        }
    }
    for gpu in (0..gpus.len()).map(Some) {
        if rows.iter().all(|row| row.gpu != gpu) {
            rows.push(RowKey { node, rank: None, gpu });
        }
    }
    if rows.is_empty() && state.presence == Presence::Silent {
        rows.push(RowKey { node, rank: None, gpu: None });
    }
    rows
}

impl Means {
    pub(crate) fn of(nodes: &[NodeState]) -> Self {
        let reporting = || nodes.iter().filter(|node| node.presence == Presence::Reporting);
        let ranks = reporting().flat_map(|node| &node.reading.ranks);
        let ranks = ranks.filter(|rank| !rank.is_silent).collect_vec();
        let shares = ranks.iter().map(|rank| rank.time.shares()).collect_vec();
        let seconds = mean(&ranks, |rank| Some(rank.time.total()).filter(|&total| total > 0.0));
        let rank = (!ranks.is_empty()).then(|| RankReading {
            cpu_cores: mean(&ranks, |rank| rank.cpu_cores),
            resident_mib: mean(&ranks, |rank| rank.resident_mib),
            time: shares.iter().sum::<Breakdown>().shares().scaled(seconds.unwrap_or(0.0)),
            ..RankReading::default()
        });
        Self { rank, gpu: mean_gpu(&reporting().flat_map(|it| &it.reading.gpus).collect_vec()) }
    }

    pub(crate) fn row(&self) -> RankRow<'_> {
        RankRow { node: None, rank: self.rank.as_ref(), gpu: self.gpu.as_ref() }
    }
}

pub(crate) fn mean_gpu(gpus: &[&GpuReading]) -> Option<GpuReading> {
    (!gpus.is_empty()).then(|| GpuReading {
        busy_pct: mean(gpus, |gpu| gpu.busy_pct),
        sm_active_pct: mean(gpus, |gpu| gpu.sm_active_pct),
        tensor_active_pct: mean(gpus, |gpu| gpu.tensor_active_pct),
        memory_used_mib: mean(gpus, |gpu| gpu.memory_used_mib),
        memory_mib: mean(gpus, |gpu| gpu.memory_mib),
        power_w: mean(gpus, |gpu| gpu.power_w),
        power_limit_w: mean(gpus, |gpu| gpu.power_limit_w),
        temperature_c: mean(gpus, |gpu| gpu.temperature_c),
        clock_mhz: mean(gpus, |gpu| gpu.clock_mhz),
        ..GpuReading::default()
    })
}

/// Returns the mean over the items that have the value.
fn mean<T>(items: &[T], value_of: impl Fn(&T) -> Option<f64>) -> Option<f64> {
    let values = items.iter().filter_map(value_of);
    let (sum, count) = values.fold((0.0, 0_u32), |(sum, count), value| (sum + value, count + 1));
    (count > 0).then(|| sum / f64::from(count))
}
