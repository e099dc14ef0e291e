//! A world whose ranks are threads, so that what is built on MPI can be tested without one.

use std::sync::mpsc::{self, Receiver, Sender};
use std::thread;

use bytemuck::{Pod, cast_slice, pod_collect_to_vec};

use crate::world::Transport;
use crate::{Reduction, Span, SpanMut, World};

/// Runs `work` on `size` ranks, and returns their results in the order of the ranks.
pub fn run_on_threads<T: Send>(size: u32, work: impl Fn(World) -> T + Sync) -> Vec<T> {
    let mut ranks: Vec<_> =
        (0..size).map(|rank| Channels { rank, to: Vec::new(), from: Vec::new() }).collect();
    for from in 0..ranks.len() {
        for to in 0..ranks.len() {
            let (sender, receiver) = mpsc::channel();
            ranks[from].to.push(sender);
            ranks[to].from.push(receiver);
        }
    }
    let run = |channels: Channels| {
        let rank = channels.rank;
        let library = "threads".to_owned();
        work(World { rank, size, library, is_gpu_aware: false, transport: Box::new(channels) })
    };
    thread::scope(|scope| {
        let threads: Vec<_> =
            ranks.into_iter().map(|channels| scope.spawn(|| run(channels))).collect();
        threads.into_iter().map(|thread| thread.join().expect("no rank panics")).collect()
    })
}

struct Channels {
    rank: u32,
    to: Vec<Sender<Vec<u8>>>,
    from: Vec<Receiver<Vec<u8>>>,
}

impl Channels {
    fn allgather(&self, own: Span) -> Vec<Vec<u8>> {
        for to in 0..self.to.len() as u32 {
            self.send(to, own);
        }
        self.from.iter().map(|from| from.recv().expect("the rank lives")).collect()
    }
}

fn fill(buffer: &SpanMut, bytes: &[u8]) {
    // SAFETY: this world takes no GPU buffers, so the span is a slice that is borrowed exclusively.
    unsafe { std::slice::from_raw_parts_mut(buffer.start, buffer.bytes) }.copy_from_slice(bytes);
}

fn combined<T: Pod>(parts: &[Vec<u8>], operation: fn(T, T) -> T) -> Vec<u8> {
    let both = |a: Vec<T>, b: Vec<T>| a.into_iter().zip(b).map(|(a, b)| operation(a, b)).collect();
    cast_slice(&parts.iter().map(|part| pod_collect_to_vec(part)).reduce(both).unwrap_or_default())
        .to_vec()
}

impl Transport for Channels {
    fn send(&self, to: u32, message: Span) {
        // SAFETY: this world takes no GPU buffers, so the span is a slice.
        let bytes = unsafe { std::slice::from_raw_parts(message.start, message.bytes) };
        self.to[to as usize].send(bytes.to_vec()).expect("the rank lives");
    }

    fn receive(&self, from: u32, buffer: SpanMut) {
        fill(&buffer, &self.from[from as usize].recv().expect("the rank lives"));
    }

    fn exchange(
        &self,
        sends: &[(u32, Span)],
        receives: &mut [(u32, SpanMut)],
        meanwhile: &mut dyn FnMut(),
    ) {
        for &(to, message) in sends {
            self.send(to, message);
        }
        meanwhile();
        for (from, buffer) in receives {
            fill(buffer, &self.from[*from as usize].recv().expect("the rank lives"));
        }
    }

    fn allreduce(&self, reduction: Reduction, own: Span, result: SpanMut) {
        let parts = self.allgather(own);
        let bytes = match reduction {
            Reduction::SumF32 => combined::<f32>(&parts, |a, b| a + b),
            Reduction::SumF64 => combined::<f64>(&parts, |a, b| a + b),
            Reduction::MaxF64 => combined(&parts, f64::max),
        };
        fill(&result, &bytes);
    }

    fn barrier(&self) {
        self.allgather(Span::of::<u8>(&[]));
    }

    fn gather(&self, own: &[u8], _: &[usize], to_all: bool) -> Vec<u8> {
        let parts = self.allgather(Span::of(own));
        if to_all || self.rank == 0 { parts.concat() } else { Vec::new() }
    }

    fn abort(&self) -> ! {
        panic!("rank {} has aborted", self.rank)
    }
}
