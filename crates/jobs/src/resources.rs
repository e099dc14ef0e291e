//! What a task asks for, and how that lies on nodes of a given size.

use std::num::NonZeroU32;
use std::str::FromStr;

use rankwise_model::hardware::HostList;
use rankwise_model::job::TaskShape;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Memory, TimeLimit};

const MOST_OF_ANY: u32 = 1 << 24;

macro_rules! resources {
    ($($(#[$attribute:meta])* $field:ident: $kind:ty,)*) => {
        /// What each task gets. A sweep key or a case's key of the same name sets it for that task.
        #[derive(Debug, Clone, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
        #[serde(rename_all = "kebab-case", deny_unknown_fields)]
        pub struct Resources {
            $($(#[$attribute])* pub $field: Option<$kind>,)*
        }

        impl Resources {
            /// These, and those of `base` where these say nothing.
            pub(crate) fn over(self, mut base: Self) -> Self {
                // The two ways to count GPUs replace each other.
                if self.gpus_per_rank.or(self.gpus_per_node).is_some() {
                    (base.gpus_per_rank, base.gpus_per_node) = (None, None);
                }
                Self { $($field: self.$field.or(base.$field),)* }
            }

            pub(crate) fn has(&self, name: &str) -> bool {
                match name.replace('-', "_").as_str() {
                    $(stringify!($field) => self.$field.is_some(),)*
                    _ => false,
                }
            }

            /// `false` if no resource has that name.
            pub(crate) fn set(&mut self, name: &str, value: &str) -> Result<bool, String> {
                let mut one = Self::default();
                match name.replace('-', "_").as_str() {
                    $(stringify!($field) => one.$field = Some(parse(name, value)?),)*
                    _ => return Ok(false),
                }
                *self = one.over(std::mem::take(self));
                Ok(true)
            }
        }
    };
}

resources! {
    /// Processes in all. Default: one on each node.
    ranks: NonZeroU32,
    /// Default: as few as the ranks fit on.
    nodes: NonZeroU32,
    /// At most.
    ranks_per_node: NonZeroU32,
    /// Whole cores. Default: the scheduler's, and under `run` all that there are.
    cores_per_rank: NonZeroU32,
    /// Default: none from a scheduler, and under `run` all that there are.
    gpus_per_rank: u32,
    /// In place of gpus-per-rank, where ranks share GPUs.
    gpus_per_node: u32,
    /// As the scheduler names it, such as "h100".
    gpu_type: String,
    /// Whether nothing else may run on the task's nodes.
    exclusive: bool,
    /// For each node, such as "32G", or "all".
    #[schemars(with = "Option<String>")]
    memory: Memory,
    /// The limit for one task, such as "90s", "1h30m", "2d" or "01:30:00".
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

fn parse<T: FromStr<Err: ToString>>(name: &str, value: &str) -> Result<T, String> {
    value.parse().map_err(|error: T::Err| {
        format!("{name} sets that resource, and cannot be {value:?}: {}", error.to_string())
    })
}

/// What one node has to give.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Capacity {
    pub cores: u32,
    pub gpus: u32,
}

impl Resources {
    pub(crate) fn has_one_named(name: &str) -> bool {
        Self::default().set(name, "") != Ok(false)
    }

    pub fn rank_count(&self) -> u32 {
        let implied = || or_one(self.nodes).saturating_mul(or_one(self.ranks_per_node));
        self.ranks.map_or_else(implied, NonZeroU32::get)
    }

    pub fn is_exclusive(&self) -> bool {
        self.exclusive == Some(true)
    }

    pub(crate) fn check(&self) -> Result<(), String> {
        let (ranks, nodes) = (self.rank_count(), or_one(self.nodes));
        let counts = [ranks, or_one(self.cores_per_rank), self.gpus_per_rank.unwrap_or(0)];
        if counts.iter().any(|&count| count > MOST_OF_ANY) {
            Err(format!("a task can have at most {MOST_OF_ANY} ranks, cores or GPUs"))
        } else if ranks < nodes {
            Err(format!("ranks = {ranks} leaves some of the {nodes} nodes idle; leave out nodes"))
        } else if let (Some(_), Some(most)) = (self.nodes, self.ranks_per_node)
            && ranks.div_ceil(nodes) > most.get()
        {
            Err(format!("{ranks} ranks do not fit on {nodes} x {most}; leave out nodes"))
        } else if let Some(name) =
            self.node_name.as_ref().filter(|&name| name.parse() != Ok(HostList(vec![name.clone()])))
        {
            Err(format!(
                "node-name = {name:?} is not one node's name; submit --each-node takes a list"
            ))
        } else if self.node_name.is_some()
            && (nodes > 1 || self.ranks_per_node.is_some_and(|most| most.get() < ranks))
        {
            Err("a task that is given one node cannot have several".to_owned())
        } else if self.gpus_per_rank.is_some() && self.gpus_per_node.is_some() {
            Err("give gpus-per-rank or gpus-per-node, not both".to_owned())
        } else {
            self.check_names()
        }
    }

    pub(crate) fn check_names(&self) -> Result<(), String> {
        let names = [
            &self.gpu_type,
            &self.partition,
            &self.account,
            &self.qos,
            &self.constraint,
            &self.node_name,
        ];
        let bad =
            names.into_iter().flatten().find(|n| n.is_empty() || n.contains(char::is_control));
        bad.map_or(Ok(()), |name| Err(format!("{name:?} is no name that a scheduler takes")))
    }

    /// Whichever of the two is counted gives the other.
    pub(crate) fn with_a_rank_for_each_gpu(mut self) -> Self {
        match (self.ranks.or(self.ranks_per_node), self.gpus_per_node.and_then(NonZeroU32::new)) {
            (None, Some(gpus)) => {
                (self.ranks_per_node, self.gpus_per_rank, self.gpus_per_node) =
                    (Some(gpus), Some(1), None);
            }
            (Some(_), _) if self.gpus_per_node.is_none() => {
                self.gpus_per_rank = self.gpus_per_rank.or(Some(1));
            }
            _ => {}
        }
        self
    }

    /// How many ranks such a node has room for, each with cores and GPUs of its own.
    pub fn ranks_on(&self, node: Capacity) -> u32 {
        let by_cores = node.cores / or_one(self.cores_per_rank);
        match self.gpus_per_rank.and_then(|each| node.gpus.checked_div(each)) {
            Some(by_gpus) => by_cores.min(by_gpus),
            None if node.gpus < self.gpus_per_node.unwrap_or(0) => 0,
            None => by_cores,
        }
    }

    /// Spread evenly over as few nodes as hold them. `room` is ranks for each node, if known.
    pub fn shape(&self, room: Option<u32>) -> TaskShape {
        let ranks = self.rank_count();
        let most = self.ranks_per_node.map(NonZeroU32::get).or(room.filter(|&room| room > 0));
        self.shape_on(self.nodes.map_or(ranks.div_ceil(most.unwrap_or(ranks)), NonZeroU32::get))
    }

    pub fn shape_on(&self, nodes: u32) -> TaskShape {
        let ranks_per_node = self.rank_count().div_ceil(nodes);
        let for_ranks = self.gpus_per_rank.map(|each| each.saturating_mul(ranks_per_node));
        TaskShape {
            ranks: self.rank_count(),
            nodes,
            ranks_per_node,
            cores_per_rank: self.cores_per_rank.map(NonZeroU32::get),
            gpus_per_rank: self.gpus_per_rank,
            gpus_per_node: self.gpus_per_node.or(for_ranks),
        }
    }
}

fn or_one(count: Option<NonZeroU32>) -> u32 {
    count.map_or(1, NonZeroU32::get)
}
