//! The resources that a task asks for, and their layout on nodes of a given size.

mod gpu_amount;

use std::convert::Infallible;
use std::num::{NonZeroU32, ParseIntError};
use std::str::{FromStr, ParseBoolError};

use rankwise_model::hardware::HostList;
use rankwise_model::job::{JobOverrides, TaskShape};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use self::gpu_amount::GpuAmount;
use crate::{Memory, TimeLimit};

const MAX_COUNT: u32 = 1 << 24;

macro_rules! resources {
    ($($(#[$attribute:meta])* $field:ident: $kind:ty,)*) => {
        /// The resources of each task. A sweep or a case can set them under the same names.
        #[derive(Debug, Clone, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
        #[serde(rename_all = "kebab-case", deny_unknown_fields)]
        pub struct Resources {
            $($(#[$attribute])* pub $field: Option<$kind>,)*
        }

        impl Resources {
            /// Returns these resources, with those of `base` where these are not set.
            pub(crate) fn over(self, mut base: Self) -> Self {
                // The two ways to count GPUs replace each other.
                if self.gpus_per_rank.is_some() || self.gpus_per_node.is_some() {
                    base.gpus_per_rank = None;
                    base.gpus_per_node = None;
                }
                Self { $($field: self.$field.or(base.$field),)* }
            }

            pub(crate) fn has(&self, name: &str) -> bool {
                match name.replace('-', "_").as_str() {
                    $(stringify!($field) => self.$field.is_some(),)*
                    _ => false,
                }
            }

            /// Returns whether a resource has this name, with dashes or underscores.
            pub(crate) fn is_key(name: &str) -> bool {
                [$(stringify!($field)),*].contains(&name.replace('-', "_").as_str())
            }

            /// Sets a resource from its text. A name that no resource has is ignored.
            pub(crate) fn set(&mut self, name: &str, value: &str) -> Result<(), String> {
                let mut one = Self::default();
                match name.replace('-', "_").as_str() {
                    $(stringify!($field) => one.$field = Some(parse(name, value)?),)*
                    _ => return Ok(()),
                }
                *self = one.over(std::mem::take(self));
                Ok(())
            }
        }
    };
}

resources! {
    /// The total number of ranks. Default: one on each node.
    ranks: NonZeroU32,
    /// The number of nodes. Default: as few as the ranks fit on.
    nodes: NonZeroU32,
    /// The maximum number of ranks on one node.
    ranks_per_node: NonZeroU32,
    /// The physical cores of each rank. Default: the scheduler's, and under `run` all cores.
    cores_per_rank: NonZeroU32,
    /// The GPUs of each rank. With a fraction such as 0.5, ranks share a GPU. Default: none from a
    /// scheduler, and under `run` all GPUs.
    gpus_per_rank: GpuAmount,
    /// The GPUs that the ranks of a node share. It replaces gpus-per-rank.
    gpus_per_node: u32,
    /// The type of the GPUs as the scheduler names it, such as "h100".
    gpu_type: String,
    /// true lets no other job run on the task's nodes.
    exclusive: bool,
    /// The memory of each node, such as "32G", or "all".
    #[schemars(with = "Option<String>")]
    memory: Memory,
    /// The time limit of one task, such as "90s", "1h30m", "2d" or "01:30:00".
    #[schemars(with = "Option<String>")]
    time: TimeLimit,
    partition: String,
    account: String,
    qos: String,
    /// Features that the nodes must have.
    constraint: String,
    /// The one node to run on. The task then gets all of it, unless the other keys say otherwise.
    node_name: String,
}

fn parse<T: FromStr<Err: Explain>>(name: &str, value: &str) -> Result<T, String> {
    value.parse().map_err(|error: T::Err| {
        format!("{name} sets the resource of that name, but {}", error.explain(value))
    })
}

/// Turns the error from parsing a resource into a message for the user.
trait Explain {
    fn explain(self, value: &str) -> String;
}

impl Explain for String {
    fn explain(self, _: &str) -> String {
        self
    }
}

impl Explain for ParseIntError {
    fn explain(self, value: &str) -> String {
        format!("{value:?} is not a valid count. Write a whole number such as 4.")
    }
}

impl Explain for ParseBoolError {
    fn explain(self, value: &str) -> String {
        format!("{value:?} is neither true nor false.")
    }
}

impl Explain for Infallible {
    fn explain(self, _: &str) -> String {
        match self {}
    }
}

/// The cores and GPUs of one node.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Capacity {
    pub cores: u32,
    pub gpus: u32,
}

impl Resources {
    pub fn rank_count(&self) -> u32 {
        let implied = || or_one(self.nodes).saturating_mul(or_one(self.ranks_per_node));
        self.ranks.map_or_else(implied, NonZeroU32::get)
    }

    pub fn is_exclusive(&self) -> bool {
        self.exclusive == Some(true)
    }

    /// Returns the part of a GPU that all ranks together use, if that is less than a whole one.
    pub fn part_of_gpu(&self) -> Option<f64> {
        let Some(GpuAmount::SharedBy(sharers)) = self.gpus_per_rank else { return None };
        (self.rank_count() < sharers).then(|| f64::from(self.rank_count()) / f64::from(sharers))
    }

    /// Tells whether the number of nodes follows from their size.
    pub fn leaves_packing_open(&self) -> bool {
        self.nodes.is_none() && self.ranks_per_node.is_none()
    }

    pub(crate) fn check(&self) -> Result<(), String> {
        let ranks = self.rank_count();
        let nodes = or_one(self.nodes);
        let max_per_node = self.ranks_per_node.map_or(u32::MAX, NonZeroU32::get);
        let counts =
            [ranks, or_one(self.cores_per_rank), self.gpus_per_rank.map_or(0, GpuAmount::visible)];
        if counts.iter().any(|&count| count > MAX_COUNT) {
            return Err(format!("a task can have at most {MAX_COUNT} ranks, cores or GPUs."));
        }
        if ranks < nodes {
            return Err(format!(
                "ranks = {ranks} leaves some of the {nodes} nodes idle. Raise ranks, or remove \
                 nodes."
            ));
        }
        if self.nodes.is_some() && ranks.div_ceil(nodes) > max_per_node {
            return Err(format!(
                "{ranks} ranks do not fit with nodes = {nodes} and ranks-per-node = \
                 {max_per_node}. Raise either, or remove nodes."
            ));
        }
        if let Some(name) = &self.node_name {
            if name.parse() != Ok(HostList(vec![name.clone()])) {
                return Err(format!(
                    "node-name = {name:?} is not the name of one node. To run a task on each node \
                     of a list, use submit --each-node."
                ));
            }
            if nodes > 1 || max_per_node < ranks {
                return Err(
                    "node-name puts the task on one node, but its resources need several. Remove \
                     node-name, nodes or ranks-per-node."
                        .to_owned(),
                );
            }
        }
        if self.gpus_per_rank.is_some() && self.gpus_per_node.is_some() {
            return Err("gpus-per-rank and gpus-per-node are both set. Keep only one.".to_owned());
        }
        self.check_names()
    }

    pub(crate) fn check_names(&self) -> Result<(), String> {
        for (key, name) in [
            ("gpu-type", &self.gpu_type),
            ("partition", &self.partition),
            ("account", &self.account),
            ("qos", &self.qos),
            ("constraint", &self.constraint),
            ("node-name", &self.node_name),
        ] {
            if let Some(name) = name
                && (name.is_empty() || name.contains(char::is_control))
            {
                return Err(format!("{key} cannot be {name:?}. Write a name on one line."));
            }
        }
        Ok(())
    }

    pub(crate) fn with_overrides(self, overrides: &JobOverrides) -> Self {
        let name = |own, replacement: &Option<String>| match replacement.as_deref() {
            None => own,
            Some("") => None,
            Some(name) => Some(name.to_owned()),
        };
        Self {
            memory: overrides.memory.or(self.memory),
            time: overrides.time.or(self.time),
            account: name(self.account, &overrides.account),
            partition: name(self.partition, &overrides.partition),
            qos: name(self.qos, &overrides.qos),
            constraint: name(self.constraint, &overrides.constraint),
            ..self
        }
    }

    /// Derives the ranks from the GPUs, or the GPUs from the ranks, so that there is one of each.
    pub(crate) fn with_a_rank_for_each_gpu(mut self) -> Self {
        match (self.ranks.or(self.ranks_per_node), self.gpus_per_node.and_then(NonZeroU32::new)) {
            (None, Some(gpus)) => {
                self.ranks_per_node = Some(gpus);
                self.gpus_per_rank = Some(GpuAmount::Whole(1));
                self.gpus_per_node = None;
            }
            (Some(_), _) if self.gpus_per_node.is_none() => {
                self.gpus_per_rank = self.gpus_per_rank.or(Some(GpuAmount::Whole(1)));
            }
            _ => {}
        }
        self
    }

    /// Returns how many ranks fit on a node, each with the cores and GPUs that it asks for.
    pub fn ranks_on(&self, node: Capacity) -> u32 {
        let by_cores = node.cores / or_one(self.cores_per_rank);
        match self.gpus_per_rank.and_then(|each| each.ranks_on(node.gpus)) {
            Some(by_gpus) => by_cores.min(by_gpus),
            None if node.gpus < self.gpus_per_node.unwrap_or(0) => 0,
            None => by_cores,
        }
    }

    /// Spreads the ranks evenly over as few nodes as hold them. `room` is the number of ranks that
    /// fit on a node, if that is known.
    pub fn shape(&self, room: Option<u32>) -> TaskShape {
        let ranks = self.rank_count();
        let most = self.ranks_per_node.map(NonZeroU32::get).or(room.filter(|&room| room > 0));
        self.shape_on(self.nodes.map_or(ranks.div_ceil(most.unwrap_or(ranks)), NonZeroU32::get))
    }

    pub fn shape_on(&self, nodes: u32) -> TaskShape {
        let ranks_per_node = self.rank_count().div_ceil(nodes);
        let for_ranks = self.gpus_per_rank.map(|each| each.for_ranks(ranks_per_node));
        TaskShape {
            ranks: self.rank_count(),
            nodes,
            ranks_per_node,
            cores_per_rank: self.cores_per_rank.map(NonZeroU32::get),
            gpus_per_rank: self.gpus_per_rank.map(GpuAmount::visible),
            gpus_per_node: self.gpus_per_node.or(for_ranks),
        }
    }
}

fn or_one(count: Option<NonZeroU32>) -> u32 {
    count.map_or(1, NonZeroU32::get)
}
