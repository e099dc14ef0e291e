//! Latency and bandwidth between pairs of ranks, and an all-reduce over all.
//!
//! A pair plays ping-pong, and half a round counts, as in the Intel MPI Benchmarks. The all-reduce's
//! rate is its bus bandwidth as nccl-tests has it: the bytes times 2(n-1)/n.

mod channel;
mod pairs;

use channel::{Channel, GpuMpi, HostMpi, Payload};
use itertools::Itertools;
use rankwise_compute::{Accelerator, Cpu, Device, Memory, Nccl};
use rankwise_model::bench::Role;
use rankwise_model::hardware::DeviceId;

use crate::all_reduce::bus_bytes;
use crate::check::{Checker, Exactly};
use crate::failure::{Failure, Result};
use crate::harness::{Harness, Method, Metric, Problem, Work};
use crate::random::Random;
use crate::sizing::format_bytes;
use crate::team::{Partners, Team};
use crate::{Benchmark, Scope};

pub(crate) const BENCHMARK: Benchmark = Benchmark {
    name: "network",
    summary: "latency, bandwidth and all-reduce between ranks, through MPI and NCCL",
    scope: Scope::BetweenRanks,
    on_cpu: Some(on_host),
    on_accelerator: run,
    programs: Vec::new,
};

/// The message size at which latency is measured.
const LATENCY_BYTES: usize = 8;
const PAIR_SIZES: [usize; 3] = [LATENCY_BYTES, 64 << 10, 4 << 20];
/// NVLink carries 4 MiB in about the time that a kernel takes to start, so GPUs also send this size.
const LARGE_GPU_MESSAGE: usize = 64 << 20;

struct Message<C: Channel> {
    own: Payload<C>,
    received: Payload<C>,
    expected: Box<dyn Fn(usize) -> f32 + Sync>,
    partners: Partners,
}

impl<C: Channel> Problem for Message<C> {
    type Output = f32;

    fn output(&mut self) -> &mut dyn Memory<f32> {
        &mut self.received
    }

    fn check(&self, checker: Checker) -> Result<()> {
        let expected = &self.expected;
        checker.elements(&self.received, |index| Exactly(expected(index)))
    }

    fn partners(&self) -> Partners {
        self.partners
    }
}

fn team_of<'a, D>(harness: &Harness<'a, D>) -> Result<&'a Team<'a>> {
    harness.team.ok_or_else(|| {
        Failure::unsupported("this benchmark needs several ranks, so start it with srun or mpirun")
    })
}

fn on_host(harness: &Harness<Cpu>) {
    harness.run_part("host", |harness| measure(harness, &HostMpi(team_of(harness)?.world)));
}

fn run(harness: &Harness<Accelerator>) {
    on_host(&harness.with_device(harness.device.host()));
    let is_cuda =
        |team: &&Team| team.members.iter().all(|member| matches!(member.id, DeviceId::Cuda(_)));
    let Some(team @ Team { world, .. }) = harness.team.filter(is_cuda) else { return };
    harness.run_part("gpu", |harness| {
        let skipped =
            || Failure::Skipped(format!("{} does not report that it is CUDA-aware", world.library));
        measure(harness, &GpuMpi::new(world).ok_or_else(skipped)?)
    });
    harness.run_part("nccl", |harness| {
        if !team.has_a_card_for_each_rank() {
            let reason = "NCCL needs a separate card for each rank, and MIG instances do not count";
            return Err(Failure::Skipped(reason.to_owned()));
        }
        let own = Nccl::unique_id(world.rank).map_err(|error| Failure::Skipped(error.to_string()));
        let id = world.allgather(&harness.fail_together(own)?).remove(0);
        let nccl = Nccl::init_rank(harness.device, &id, world.rank, world.size);
        measure(harness, &harness.fail_together(nccl.map_err(Failure::of_nccl_start))?)
    });
}

fn measure<C: Channel>(harness: &Harness<C::Device>, channel: &C) -> Result<()> {
    let team @ Team { world, .. } = team_of(harness)?;
    let device = harness.device;
    let seed = harness.settings.seed;
    let metric = |name: &str, bytes: usize, work| {
        let size = format_bytes(bytes);
        let name = if bytes == LATENCY_BYTES {
            format!("{name}-{}", C::NAME)
        } else {
            format!("{name}-{}-{size}", C::NAME)
        };
        [Metric::new(name, size, work).with_role(Role::Network)]
    };
    let message = |own: &[f32], expected, partners| {
        Ok(Message::<C> {
            own: device.upload(own)?,
            received: device.alloc(own.len())?,
            expected,
            partners,
        })
    };
    let values = |bytes: usize, value: &dyn Fn(usize) -> f32| {
        (0..bytes / size_of::<f32>()).map(value).collect_vec()
    };

    let is_gpu = device.info().id != DeviceId::Cpu;
    // The team's capacity is the same for all ranks, and so is this limit.
    let max_bytes = 1 << (team.capacity.free / 4).max(1 << 20).ilog2();
    let mut sizes = PAIR_SIZES.to_vec();
    if is_gpu && LARGE_GPU_MESSAGE <= max_bytes {
        sizes.push(LARGE_GPU_MESSAGE);
    }

    let hosts = team.members.iter().map(|member| &*member.host).collect_vec();
    for (partner, bytes) in
        itertools::iproduct!(pairs::partners(&hosts, world.rank as usize), sizes)
    {
        let [own, theirs] =
            [world.rank, partner.unwrap_or(0)].map(|rank| Random::signed(seed, rank.into()));
        let made = |partner| {
            message(
                &values(bytes, &|index| own.at(index)),
                Box::new(move |index| theirs.at(index)),
                Partners::One(partner),
            )
        };
        let Some((partner, mut message)) =
            partner.zip(harness.fail_together(partner.map(made).transpose())?)
        else {
            continue;
        };
        let name =
            format!("with rank {partner} on {}, {}", hosts[partner as usize], channel.library());
        let round = Method::new(name, |Message { own, received, .. }: &mut Message<C>| {
            if world.rank < partner {
                channel.send(partner, own).and_then(|()| channel.receive(partner, received))
            } else {
                channel.receive(partner, received).and_then(|()| channel.send(partner, own))
            }
        });
        let metric = if bytes == LATENCY_BYTES {
            metric("latency", bytes, Work::Time(2))
        } else {
            metric("bandwidth", bytes, Work::Bytes(2.0 * bytes as f64))
        };
        harness.measure(&metric, &mut message, &[round])?;
    }

    let full_size: usize = if is_gpu { 256 << 20 } else { 16 << 20 };
    let wanted = if harness.settings.quick { full_size / 4 } else { full_size };
    for bytes in [LATENCY_BYTES, if is_gpu { wanted.min(max_bytes) } else { wanted }] {
        // Sums of small whole numbers are exact in any order, and show if a rank is missing.
        let base = move |index| (Random::positive(seed, 0).at::<f32>(index) * 15.0).floor() + 1.0;
        let weight = |rank: u32| (rank % 7 + 1) as f32;
        let total: f32 = (0..world.size).map(weight).sum();
        let own = values(bytes, &|index| base(index) * weight(world.rank));
        let mut message = harness.fail_together(message(
            &own,
            Box::new(move |index| base(index) * total),
            Partners::All,
        ))?;
        let sum =
            Method::new(channel.library(), |Message { own, received, .. }: &mut Message<C>| {
                channel.sum(own, received)
            });
        let metric = if bytes == LATENCY_BYTES {
            metric("allreduce-latency", bytes, Work::Time(1))
        } else {
            metric("allreduce", bytes, Work::Bytes(bus_bytes(bytes, world.size as usize)))
        };
        harness.measure(&metric, &mut message, &[sum])?;
    }
    Ok(())
}
