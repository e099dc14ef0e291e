//! What a scaling study counts along its curves.

use itertools::Itertools;
use rankwise_model::counted;
use serde::Serialize;

use super::rows::Row;
use crate::task::TaskSummary;

#[derive(
    Debug,
    Clone,
    Copy,
    PartialEq,
    Eq,
    Hash,
    Serialize,
    strum::Display,
    strum::EnumString,
    strum::VariantNames,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum ScalingAxis {
    Ranks,
    Nodes,
    Gpus,
}

impl ScalingAxis {
    pub fn count_of_task(self, task: &TaskSummary) -> Option<u32> {
        match self {
            Self::Ranks => task.ranks,
            Self::Nodes => task.nodes,
            Self::Gpus => task.gpus,
        }
    }

    pub(super) fn count(self, row: &Row) -> Option<u32> {
        match self {
            Self::Ranks => row.ranks,
            Self::Nodes => row.nodes,
            Self::Gpus => row.gpus,
        }
    }

    /// Chooses the axis for the `rows` of one curve, whose job has swept the resource `swept`.
    ///
    /// That resource is the axis if it stands for all that grows along the curve. Nodes do not if
    /// some are fuller than others, or if the same ranks are only spread over more of them.
    pub(super) fn of_sweep(swept: Option<&str>, rows: &[&Row]) -> Self {
        let axis = match swept.map(|name| name.replace('_', "-")).as_deref() {
            Some("nodes") => Self::Nodes,
            Some("gpus-per-node") => Self::Gpus,
            _ => return Self::Ranks,
        };
        let sizes = rows.iter().map(|row| row.ranks.zip(axis.count(row)));
        let Some(sizes) = sizes.collect::<Option<Vec<_>>>() else { return Self::Ranks };
        let mut ranks_per_unit = sizes.iter().map(|&(ranks, it)| f64::from(ranks) / f64::from(it));
        let has_fixed_ranks = sizes.iter().map(|(ranks, _)| ranks).all_equal();
        let is_meaningful = ranks_per_unit.all_equal() || axis == Self::Gpus && has_fixed_ranks;
        if is_meaningful { axis } else { Self::Ranks }
    }

    pub fn noun(self) -> &'static str {
        match self {
            Self::Ranks => "rank",
            Self::Nodes => "node",
            Self::Gpus => "GPU",
        }
    }

    /// Returns the heading of the axis, such as "GPUs".
    pub fn title(self) -> String {
        format!("{}s", self.noun())
    }

    /// Writes a place on the axis, such as "1 node".
    pub fn amount(self, count: u32) -> String {
        counted(count as usize, self.noun())
    }
}
