//! All ranks of a launch, as one of them sees them.

use bytemuck::Pod;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::{Span, SpanMut};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Reduction {
    SumF32,
    SumF64,
    MaxF64,
}

/// The few calls that everything else is made of. Messages between two ranks keep their order.
pub(crate) trait Transport {
    fn send(&self, to: u32, message: Span);
    fn receive(&self, from: u32, room: SpanMut);
    /// Starts all, does what is to be done `meanwhile`, and waits for them.
    fn exchange(
        &self,
        out: &[(u32, Span)],
        room: &mut [(u32, SpanMut)],
        meanwhile: &mut dyn FnMut(),
    );
    fn reduce(&self, how: Reduction, own: Span, result: SpanMut);
    fn barrier(&self);
    /// Every rank's part, whose lengths are known, to rank 0 or to all.
    fn gather(&self, own: &[u8], lengths: &[usize], to_all: bool) -> Vec<u8>;
    fn abort(&self) -> !;
}

/// Dropping it is collective, and ends the use of MPI.
pub struct World {
    pub rank: u32,
    pub size: u32,
    /// The MPI's name and version, for people.
    pub library: String,
    pub is_gpu_aware: bool,
    pub(crate) transport: Box<dyn Transport>,
}

impl World {
    pub fn send(&self, to: u32, message: Span) {
        self.transport.send(to, message);
    }

    pub fn receive(&self, from: u32, room: SpanMut) {
        self.transport.receive(from, room);
    }

    /// The messages travel while `meanwhile` runs.
    pub fn exchange(
        &self,
        out: &[(u32, Span)],
        room: &mut [(u32, SpanMut)],
        meanwhile: &mut dyn FnMut(),
    ) {
        self.transport.exchange(out, room, meanwhile);
    }

    /// What `peer` gives in return.
    pub fn sendrecv<T: Pod>(&self, peer: u32, own: T) -> T {
        let mut theirs = [own];
        self.exchange(
            &[(peer, Span::of(&[own]))],
            &mut [(peer, SpanMut::of(&mut theirs))],
            &mut || (),
        );
        theirs[0]
    }

    pub fn allreduce(&self, how: Reduction, own: Span, result: SpanMut) {
        assert_eq!(own.bytes, result.bytes, "a reduction keeps the length");
        self.transport.reduce(how, own, result);
    }

    pub fn allreduce_sum(&self, own: &[f64]) -> Vec<f64> {
        let mut sums = own.to_vec();
        self.allreduce(Reduction::SumF64, Span::of(own), SpanMut::of(&mut sums));
        sums
    }

    pub fn allreduce_max(&self, own: f64) -> f64 {
        let mut most = [own];
        self.allreduce(Reduction::MaxF64, Span::of(&[own]), SpanMut::of(&mut most));
        most[0]
    }

    pub fn allreduce_min(&self, own: f64) -> f64 {
        -self.allreduce_max(-own)
    }

    pub fn allreduce_and(&self, own: bool) -> bool {
        self.allreduce_min(own.into()) == 1.0
    }

    pub fn barrier(&self) {
        self.transport.barrier();
    }

    /// Every rank's value, on every rank.
    pub fn allgather<T: Serialize + DeserializeOwned>(&self, own: &T) -> Vec<T> {
        self.gather_json(own, true)
    }

    /// Every rank's value on rank 0, and none on the others.
    pub fn gather<T: Serialize + DeserializeOwned>(&self, own: &T) -> Vec<T> {
        self.gather_json(own, false)
    }

    fn gather_json<T: Serialize + DeserializeOwned>(&self, own: &T, to_all: bool) -> Vec<T> {
        let own = serde_json::to_vec(&[own]).expect("it has only text and numbers");
        let lengths = self.transport.gather(
            &own.len().to_ne_bytes(),
            &vec![size_of::<usize>(); self.size as usize],
            true,
        );
        let all = self.transport.gather(&own, &bytemuck::pod_collect_to_vec(&lengths), to_all);
        let values = serde_json::Deserializer::from_slice(&all).into_iter::<[T; 1]>();
        values.flat_map(|value| value.expect("all ranks are the same program")).collect()
    }

    /// Ends all ranks.
    pub fn abort(&self) -> ! {
        self.transport.abort()
    }
}
