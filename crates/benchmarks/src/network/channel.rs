//! The transports for a message: MPI with host buffers, MPI with GPU buffers, and NCCL.

use rankwise_compute::{Accelerator, Buffer, Cpu, HostBuffer, Memory, Nccl, Result};
use rankwise_mpi::{Reduction, Span, SpanMut, World};

use crate::random::Generate;

pub(super) type Payload<C> = <<C as Channel>::Device as rankwise_compute::Device>::Buffer<f32>;

pub(super) trait Channel {
    type Device: Generate;
    /// The transport's name in the names of metrics.
    const NAME: &str;

    fn library(&self) -> String;
    fn send(&self, to: u32, message: &Payload<Self>) -> Result<()>;
    fn receive(&self, from: u32, buffer: &mut Payload<Self>) -> Result<()>;
    fn sum(&self, own: &Payload<Self>, result: &mut Payload<Self>) -> Result<()>;
}

pub(super) struct HostMpi<'a>(pub &'a World);

impl Channel for HostMpi<'_> {
    type Device = Cpu;
    const NAME: &'static str = "host";

    fn library(&self) -> String {
        self.0.library.clone()
    }

    fn send(&self, to: u32, message: &HostBuffer<f32>) -> Result<()> {
        self.0.send(to, Span::of(message));
        Ok(())
    }

    fn receive(&self, from: u32, buffer: &mut HostBuffer<f32>) -> Result<()> {
        self.0.receive(from, SpanMut::of(buffer));
        Ok(())
    }

    fn sum(&self, own: &HostBuffer<f32>, result: &mut HostBuffer<f32>) -> Result<()> {
        self.0.allreduce(Reduction::SumF32, Span::of(own), SpanMut::of(result));
        Ok(())
    }
}

/// A CUDA-aware MPI, which takes GPU buffers.
pub(super) struct GpuMpi<'a>(&'a World);

impl<'a> GpuMpi<'a> {
    pub(super) fn new(world: &'a World) -> Option<Self> {
        world.allreduce_and(world.is_gpu_aware).then_some(Self(world))
    }

    fn span<'b>(&self, buffer: &'b Buffer<f32>) -> Span<'b> {
        // SAFETY: the buffer is borrowed for as long, and `new` has seen that MPI takes it.
        unsafe { Span::on_gpu(buffer.handle(), buffer.len() * size_of::<f32>()) }
    }

    fn span_mut<'b>(&self, buffer: &'b mut Buffer<f32>) -> SpanMut<'b> {
        // SAFETY: as above, and it is borrowed exclusively.
        unsafe { SpanMut::on_gpu(buffer.handle(), buffer.len() * size_of::<f32>()) }
    }
}

impl Channel for GpuMpi<'_> {
    type Device = Accelerator;
    const NAME: &'static str = "gpu";

    fn library(&self) -> String {
        self.0.library.clone()
    }

    fn send(&self, to: u32, message: &Buffer<f32>) -> Result<()> {
        self.0.send(to, self.span(message));
        Ok(())
    }

    fn receive(&self, from: u32, buffer: &mut Buffer<f32>) -> Result<()> {
        self.0.receive(from, self.span_mut(buffer));
        Ok(())
    }

    fn sum(&self, own: &Buffer<f32>, result: &mut Buffer<f32>) -> Result<()> {
        self.0.allreduce(Reduction::SumF32, self.span(own), self.span_mut(result));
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

    fn receive(&self, from: u32, buffer: &mut Buffer<f32>) -> Result<()> {
        Nccl::receive(self, from, buffer)
    }

    fn sum(&self, own: &Buffer<f32>, result: &mut Buffer<f32>) -> Result<()> {
        Nccl::allreduce_sum(self, own, result)
    }
}
