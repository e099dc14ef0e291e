//! `MPI_COMM_WORLD`: point-to-point messages and collectives over all ranks of a launch.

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
    fn receive(&self, from: u32, buffer: SpanMut);
    /// Starts all sends and receives, calls `meanwhile`, and waits for them to complete.
    fn exchange(
        &self,
        sends: &[(u32, Span)],
        receives: &mut [(u32, SpanMut)],
        meanwhile: &mut dyn FnMut(),
    );
    fn allreduce(&self, reduction: Reduction, own: Span, result: SpanMut);
    fn barrier(&self);
    /// Concatenates the ranks' bytes, whose `lengths` are known, on rank 0 or on all ranks.
    fn gather(&self, own: &[u8], lengths: &[usize], to_all: bool) -> Vec<u8>;
    fn abort(&self) -> !;
}

/// This rank's handle on all ranks. Dropping it calls `MPI_Finalize`, which is collective.
pub struct World {
    pub rank: u32,
    pub size: u32,
    /// The MPI's name and version, as they are shown to the user.
    pub library: String,
    /// Whether messages may lie in GPU memory.
    pub is_gpu_aware: bool,
    pub(crate) transport: Box<dyn Transport>,
}

impl World {
    pub fn send(&self, to: u32, message: Span) {
        self.transport.send(to, message);
    }

    pub fn receive(&self, from: u32, buffer: SpanMut) {
        self.transport.receive(from, buffer);
    }

    /// Sends to and receives from the given ranks without blocking, while `meanwhile` runs.
    pub fn exchange(
        &self,
        sends: &[(u32, Span)],
        receives: &mut [(u32, SpanMut)],
        meanwhile: &mut dyn FnMut(),
    ) {
        self.transport.exchange(sends, receives, meanwhile);
    }

    /// Sends `own` to `peer`, and returns the value that `peer` has sent.
    pub fn sendrecv<T: Pod>(&self, peer: u32, own: T) -> T {
        let mut theirs = [own];
        self.exchange(
            &[(peer, Span::of(&[own]))],
            &mut [(peer, SpanMut::of(&mut theirs))],
            &mut || (),
        );
        theirs[0]
    }

    pub fn allreduce(&self, reduction: Reduction, own: Span, result: SpanMut) {
        assert_eq!(own.bytes, result.bytes, "a reduction keeps the length");
        self.transport.allreduce(reduction, own, result);
    }

    pub fn allreduce_sum(&self, own: &[f64]) -> Vec<f64> {
        let mut sums = own.to_vec();
        self.allreduce(Reduction::SumF64, Span::of(own), SpanMut::of(&mut sums));
        sums
    }

    pub fn allreduce_max(&self, own: f64) -> f64 {
        let mut max = [own];
        self.allreduce(Reduction::MaxF64, Span::of(&[own]), SpanMut::of(&mut max));
        max[0]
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

    /// Returns every rank's value, on every rank.
    pub fn allgather<T: Serialize + DeserializeOwned>(&self, own: &T) -> Vec<T> {
        self.gather_json(own, true)
    }

    /// Returns every rank's value on rank 0, and an empty list on the others.
    pub fn gather<T: Serialize + DeserializeOwned>(&self, own: &T) -> Vec<T> {
        self.gather_json(own, false)
    }

    fn gather_json<T: Serialize + DeserializeOwned>(&self, own: &T, to_all: bool) -> Vec<T> {
        let own = serde_json::to_vec(&[own]).expect("the value has only text and numbers");
        let lengths = self.transport.gather(
            &own.len().to_ne_bytes(),
            &vec![size_of::<usize>(); self.size as usize],
            true,
        );
        let all = self.transport.gather(&own, &bytemuck::pod_collect_to_vec(&lengths), to_all);
        let values = serde_json::Deserializer::from_slice(&all).into_iter::<[T; 1]>();
        values.flat_map(|value| value.expect("all ranks are the same program")).collect()
    }

    pub fn abort(&self) -> ! {
        self.transport.abort()
    }
}
