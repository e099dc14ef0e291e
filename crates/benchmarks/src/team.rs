//! The ranks that measure together, each on its own device.

use std::time::Duration;

use itertools::Itertools;
use rankwise_compute::{Capacity, Device};
use rankwise_model::hardware::{DeviceId, DeviceKind};
use rankwise_mpi::World;
use serde::{Deserialize, Serialize};

pub(crate) struct Team<'a> {
    pub world: &'a World,
    pub members: Vec<Member>,
    /// What every rank can have, although some share a device. So all get the same default sizes.
    pub capacity: Capacity,
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Member {
    pub host: String,
    pub id: DeviceId,
    /// The same for ranks whose devices are one memory.
    pub memory: String,
    pub has_f64: bool,
    free: u64,
    largest_buffer: u64,
}

/// The ranks whose work is one problem with this rank's.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Partners {
    None,
    One(u32),
    All,
}

impl<'a> Team<'a> {
    pub(crate) fn gather(world: &'a World, host: &str, device: &impl Device) -> Self {
        let info = device.info();
        let gpu = info.uuid.map(|uuid| uuid.to_string()).or(info.pci.map(|pci| pci.to_string()));
        let gpu = if info.kind == DeviceKind::Gpu {
            gpu.unwrap_or(info.id.to_string())
        } else {
            String::new()
        };
        let Capacity { free, largest_buffer } =
            device.capacity().unwrap_or(Capacity { free: 0, largest_buffer: 0 });
        let (memory, has_f64) = (format!("{host} {gpu}"), info.has_f64);
        let members = world.allgather(&Member {
            host: host.to_owned(),
            id: info.id,
            memory,
            has_f64,
            free,
            largest_buffer,
        });
        let sharers = members.iter().counts_by(|member| &member.memory);
        let least = |of: &dyn Fn(&Member) -> u64| members.iter().map(of).min().unwrap_or(0);
        let capacity = Capacity {
            free: least(&|member| member.free / sharers[&member.memory] as u64),
            largest_buffer: least(&|member| member.largest_buffer),
        };
        Self { world, members, capacity }
    }

    pub(crate) fn device_count(&self) -> usize {
        self.members.iter().map(|member| &member.memory).unique().count()
    }

    /// Waits for the ranks that work on their own. One that has left out a part, or failed in it, is
    /// then just ahead of the others, and keeps answering in [`Self::see_off`].
    pub(crate) fn meet(&self) {
        self.world.allreduce_and(false);
    }

    /// Returns when all ranks have come here.
    pub(crate) fn see_off(&self) {
        while !self.world.allreduce_and(true) {}
    }

    /// The largest of the partners' values. It also makes them start together.
    pub(crate) fn most(&self, partners: Partners, own: f64) -> f64 {
        match partners {
            Partners::None => own,
            Partners::One(peer) => own.max(self.world.sendrecv(peer, own)),
            Partners::All => self.world.allreduce_max(own),
        }
    }

    /// Partners that see the same times make the same choices, and so stay in step.
    pub(crate) fn longest(&self, partners: Partners, own: Duration) -> Duration {
        Duration::from_secs_f64(self.most(partners, own.as_secs_f64()))
    }
}
