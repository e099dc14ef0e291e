//! The ranks that measure together, each on its own device, and their collective operations.

use std::time::Duration;

use itertools::Itertools;
use rankwise_compute::{Capacity, Device};
use rankwise_model::hardware::{DeviceId, DeviceKind, PciAddress};
use rankwise_mpi::World;
use serde::{Deserialize, Serialize};

pub(crate) struct Team<'a> {
    pub world: &'a World,
    pub members: Vec<Member>,
    /// The memory that every rank can have, even where ranks share a device. Using it gives all
    /// ranks the same default sizes.
    pub capacity: Capacity,
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Member {
    pub host: String,
    pub id: DeviceId,
    pub has_f64: bool,
    pci: Option<PciAddress>,
    /// A key that is equal for ranks whose devices share one memory.
    memory_key: String,
    free: u64,
    largest_buffer: u64,
}

/// The ranks that work on the same problem as this rank.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Partners {
    None,
    One(u32),
    All,
}

impl<'a> Team<'a> {
    /// Learns every rank's device with an allgather.
    pub(crate) fn new(world: &'a World, host: &str, device: &impl Device) -> Self {
        let info = device.info();
        let memory_key = match (info.kind, info.uuid, info.pci) {
            (DeviceKind::Cpu, ..) => host.to_owned(),
            (DeviceKind::Gpu, Some(uuid), _) => format!("{host} {uuid}"),
            (DeviceKind::Gpu, None, Some(pci)) => format!("{host} {pci}"),
            (DeviceKind::Gpu, None, None) => format!("{host} {}", info.id),
        };
        let Capacity { free, largest_buffer } =
            device.capacity().unwrap_or(Capacity { free: 0, largest_buffer: 0 });
        let members = world.allgather(&Member {
            host: host.to_owned(),
            id: info.id,
            has_f64: info.has_f64,
            pci: info.pci,
            memory_key,
            free,
            largest_buffer,
        });
        let sharers = members.iter().counts_by(|member| &member.memory_key);
        let mut capacity = Capacity { free, largest_buffer };
        for member in &members {
            capacity.free = capacity.free.min(member.free / sharers[&member.memory_key] as u64);
            capacity.largest_buffer = capacity.largest_buffer.min(member.largest_buffer);
        }
        Self { world, members, capacity }
    }

    pub(crate) fn device_count(&self) -> usize {
        self.members.iter().map(|member| &member.memory_key).unique().count()
    }

    /// Returns whether no two ranks use the same card, not even different MIG instances of it.
    pub(crate) fn has_a_card_for_each_rank(&self) -> bool {
        self.members.iter().map(|member| (&member.host, member.pci)).all_unique()
    }

    /// Waits for all ranks. A rank that has skipped a part reaches fewer of these barriers than the
    /// others, and makes up for them in [`Self::final_barrier`].
    pub(crate) fn barrier(&self) {
        self.world.allreduce_and(false);
    }

    /// Takes part in the other ranks' barriers until all of them have reached this one.
    pub(crate) fn final_barrier(&self) {
        while !self.world.allreduce_and(true) {}
    }

    /// Returns the largest `value` among the partners, which also synchronizes them.
    pub(crate) fn allreduce_max(&self, partners: Partners, value: f64) -> f64 {
        match partners {
            Partners::None => value,
            Partners::One(peer) => value.max(self.world.sendrecv(peer, value)),
            Partners::All => self.world.allreduce_max(value),
        }
    }

    /// Returns the slowest partner's time. Partners that see the same times make the same choices,
    /// and so stay in step.
    pub(crate) fn max_time(&self, partners: Partners, time: Duration) -> Duration {
        Duration::from_secs_f64(self.allreduce_max(partners, time.as_secs_f64()))
    }
}
