//! Latency and bandwidth between pairs of ranks, and an all-reduce over all.
//!
//! A pair plays ping-pong, and half a round counts, as in the Intel MPI Benchmarks. The all-reduce's
//! rate is its bus bandwidth as nccl-tests has it: the bytes times 2(n-1)/n.

mod channel;
mod pairs;

use channel::{Channel, OfGpu, OfHost, Words};
use itertools::Itertools;
use rankwise_compute::{Accelerator, Cpu, Device, Memory, Nccl};
use rankwise_model::hardware::DeviceId;

use crate::check::{Checker, Exactly};
use crate::failure::{Failure, Result};
use crate::harness::{Harness, Method, Metric, Problem, Work};
use crate::random::Random;
use crate::sizing::binary_size;
use crate::team::{Partners, Team};
use crate::{Benchmark, Scope};

pub(crate) const BENCHMARK: Benchmark = Benchmark {
    name: "network",
    summary: "latency, bandwidth and all-reduce between ranks, through MPI and NCCL",
    scope: Scope::BetweenRanks,
    on_cpu: Some(of_host),
    on_accelerator: run,
    programs: Vec::new,
};

/// That of the latencies.
const SMALLEST: usize = 8;
const PAIR_SIZES: [usize; 3] = [SMALLEST, 64 << 10, 4 << 20];

struct Message<C: Channel> {
    own: Words<C>,
    arrived: Words<C>,
    expected: Box<dyn Fn(usize) -> f32 + Sync>,
    partners: Partners,
}

impl<C: Channel> Problem for Message<C> {
    type Output = f32;

    fn output(&mut self) -> &mut dyn Memory<f32> {
        &mut self.arrived
    }

    fn check(&self, checker: Checker) -> Result<()> {
        let expected = &self.expected;
        checker.elements(&self.arrived, |index| Exactly(expected(index)))
    }

    fn partners(&self) -> Partners {
        self.partners
    }
}

fn team_of<'a, D>(harness: &Harness<'a, D>) -> Result<&'a Team<'a>> {
    harness.team.ok_or_else(|| {
        Failure::unsupported("it needs several ranks, so start it with srun or mpirun")
    })
}

fn of_host(harness: &Harness<Cpu>) {
    harness.attempt("host", |harness| measure(harness, &OfHost(team_of(harness)?.world)));
}

fn run(harness: &Harness<Accelerator>) {
    of_host(&harness.on(harness.device.host()));
    let is_cuda =
        |team: &&Team| team.members.iter().all(|member| matches!(member.id, DeviceId::Cuda(_)));
    let Some(team @ Team { world, .. }) = harness.team.filter(is_cuda) else { return };
    harness.attempt("gpu", |harness| {
        let refusal = || {
            Failure::NotHere(format!("{} does not say that it takes GPU buffers", world.library))
        };
        measure(harness, &OfGpu::new(world).ok_or_else(refusal)?)
    });
    harness.attempt("nccl", |harness| {
        if team.device_count() < team.members.len() {
            return Err(Failure::NotHere("NCCL needs a GPU for each rank".to_owned()));
        }
        let own = Nccl::unique_id(world.rank).map_err(|error| Failure::NotHere(error.to_string()));
        let id = world.allgather(&harness.agree(own)?).remove(0);
        let nccl = Nccl::init_rank(harness.device, &id, world.rank, world.size);
        measure(harness, &harness.agree(nccl.map_err(Into::into))?)
    });
}

fn measure<C: Channel>(harness: &Harness<C::Device>, channel: &C) -> Result<()> {
    let (team @ Team { world, .. }, device, seed) =
        (team_of(harness)?, harness.device, harness.settings.seed);
    let metric = |name: &str, bytes: usize, work| {
        let size = binary_size(bytes);
        let name = if bytes == SMALLEST {
            format!("{name}-{}", C::NAME)
        } else {
            format!("{name}-{}-{size}", C::NAME)
        };
        [Metric::new(name, size, work)]
    };
    let message = |own: &[f32], expected, partners| {
        Ok(Message::<C> {
            own: device.upload(own)?,
            arrived: device.alloc(own.len())?,
            expected,
            partners,
        })
    };
    let words = |bytes: usize, value: &dyn Fn(usize) -> f32| {
        (0..bytes / size_of::<f32>()).map(value).collect_vec()
    };

    let hosts = team.members.iter().map(|member| &*member.host).collect_vec();
    for (partner, bytes) in
        itertools::iproduct!(pairs::partners(&hosts, world.rank as usize), PAIR_SIZES)
    {
        let [own, theirs] =
            [world.rank, partner.unwrap_or(0)].map(|rank| Random::signed(seed, rank.into()));
        let made = |partner| {
            message(
                &words(bytes, &|index| own.at(index)),
                Box::new(move |index| theirs.at(index)),
                Partners::One(partner),
            )
        };
        let Some((partner, mut message)) =
            partner.zip(harness.agree(partner.map(made).transpose())?)
        else {
            continue;
        };
        let name =
            format!("with rank {partner} on {}, {}", hosts[partner as usize], channel.library());
        let round = Method::new(name, |Message { own, arrived, .. }: &mut Message<C>| {
            if world.rank < partner {
                channel.send(partner, own).and_then(|()| channel.receive(partner, arrived))
            } else {
                channel.receive(partner, arrived).and_then(|()| channel.send(partner, own))
            }
        });
        let metric = if bytes == SMALLEST {
            metric("latency", bytes, Work::Time(2))
        } else {
            metric("bandwidth", bytes, Work::Bytes(2.0 * bytes as f64))
        };
        harness.measure(&metric, &mut message, &[round])?;
    }

    let is_gpu = device.info().id != DeviceId::Cpu;
    for bytes in [
        SMALLEST,
        if is_gpu { 256 << 20 } else { 16 << 20 } >> (2 * u8::from(harness.settings.quick)),
    ] {
        // Small whole numbers, whose sum is exact in any order, and lacks any rank that is left out.
        let base = move |index| (Random::positive(seed, 0).at::<f32>(index) * 15.0).floor() + 1.0;
        let weight = |rank: u32| (rank % 7 + 1) as f32;
        let total: f32 = (0..world.size).map(weight).sum();
        let own = words(bytes, &|index| base(index) * weight(world.rank));
        let mut message = harness.agree(message(
            &own,
            Box::new(move |index| base(index) * total),
            Partners::All,
        ))?;
        let sum =
            Method::new(channel.library(), |Message { own, arrived, .. }: &mut Message<C>| {
                channel.sum(own, arrived)
            });
        let on_bus = bytes as f64 * 2.0 * (1.0 - 1.0 / f64::from(world.size));
        let metric = if bytes == SMALLEST {
            metric("allreduce-latency", bytes, Work::Time(1))
        } else {
            metric("allreduce", bytes, Work::Bytes(on_bus))
        };
        harness.measure(&metric, &mut message, &[sum])?;
    }
    Ok(())
}
