//! The ways in which a message can travel.

use rankwise_compute::{Accelerator, Buffer, Cpu, HostBuffer, Memory, Nccl, Result};
use rankwise_mpi::{Reduction, Span, SpanMut, World};

use crate::random::Generate;

pub(super) type Words<C> = <<C as Channel>::Device as rankwise_compute::Device>::Buffer<f32>;

pub(super) trait Channel {
    type Device: Generate;
    /// In the metrics' names.
    const NAME: &str;

    fn library(&self) -> String;
    fn send(&self, to: u32, message: &Words<Self>) -> Result<()>;
    fn receive(&self, from: u32, room: &mut Words<Self>) -> Result<()>;
    fn sum(&self, own: &Words<Self>, result: &mut Words<Self>) -> Result<()>;
}

pub(super) struct OfHost<'a>(pub &'a World);

impl Channel for OfHost<'_> {
    type Device = Cpu;
    const NAME: &'static str = "host";

    fn library(&self) -> String {
        self.0.library.clone()
    }

    fn send(&self, to: u32, message: &HostBuffer<f32>) -> Result<()> {
        self.0.send(to, Span::of(message));
        Ok(())
    }

    fn receive(&self, from: u32, room: &mut HostBuffer<f32>) -> Result<()> {
        self.0.receive(from, SpanMut::of(room));
        Ok(())
    }

    fn sum(&self, own: &HostBuffer<f32>, result: &mut HostBuffer<f32>) -> Result<()> {
        self.0.allreduce(Reduction::SumF32, Span::of(own), SpanMut::of(result));
        Ok(())
    }
}

/// For CUDA's buffers.
pub(super) struct OfGpu<'a>(&'a World);

impl<'a> OfGpu<'a> {
    pub(super) fn new(world: &'a World) -> Option<Self> {
        world.allreduce_and(world.is_gpu_aware).then_some(Self(world))
    }

    fn span<'b>(&self, buffer: &'b Buffer<f32>) -> Span<'b> {
        // SAFETY: the buffer is borrowed for as long, and `new` has seen that MPI takes it.
        unsafe { Span::on_gpu(buffer.handle(), buffer.len() * size_of::<f32>()) }
    }

    fn room<'b>(&self, buffer: &'b mut Buffer<f32>) -> SpanMut<'b> {
        // SAFETY: as above, and it is borrowed exclusively.
        unsafe { SpanMut::on_gpu(buffer.handle(), buffer.len() * size_of::<f32>()) }
    }
}

impl Channel for OfGpu<'_> {
    type Device = Accelerator;
    const NAME: &'static str = "gpu";

    fn library(&self) -> String {
        self.0.library.clone()
    }

    fn send(&self, to: u32, message: &Buffer<f32>) -> Result<()> {
        self.0.send(to, self.span(message));
        Ok(())
    }

    fn receive(&self, from: u32, room: &mut Buffer<f32>) -> Result<()> {
        self.0.receive(from, self.room(room));
        Ok(())
    }

    fn sum(&self, own: &Buffer<f32>, result: &mut Buffer<f32>) -> Result<()> {
        self.0.allreduce(Reduction::SumF32, self.span(own), self.room(result));
        Ok(())
    }
}

impl Channel for Nccl<'_> {
    type Device = Accelerator;
    const NAME: &'static str = "nccl";

    fn library(&self) -> String {
        self.version()
    }

    fn send(&self, to: u32, message: &Buffer<f32>) -> Result<()> {
        Nccl::send(self, to, message)
    }

    fn receive(&self, from: u32, room: &mut Buffer<f32>) -> Result<()> {
        Nccl::receive(self, from, room)
    }

    fn sum(&self, own: &Buffer<f32>, result: &mut Buffer<f32>) -> Result<()> {
        Nccl::allreduce_sum(self, own, result)
    }
}
