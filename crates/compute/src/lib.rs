//! One small interface over CUDA, OpenCL and the host's cores: buffers, kernels and timing.
//!
//! The GPU libraries are loaded at run time. A missing one is an [`Error`], never a panic.

mod accelerator;
mod backend;
mod cpu;
mod cuda;
mod device;
mod error;
mod inventory;
mod opencl;
mod pcie;
mod program;
mod runtime;

pub use accelerator::{Accelerator, Buffer, Kernel, Module, PinnedBuffer};
pub use backend::Arg;
pub use cpu::{Cpu, HostBuffer, available_memory, stream_out, vectorized};
pub use cuda::{
    CudaDriver, CudaLibrary, FftPlan, Matmul, MatmulProblem, Nccl, PeerRoute, Solver,
    compile_for_cuda,
};
pub use device::{Capacity, Device, Element, Memory};
pub use error::{Error, LibraryProblem, Result};
pub use inventory::Inventory;
pub use opencl::opencl_platforms;
pub use program::{Program, Scalar};
pub use rankwise_linux::page_bytes;
pub use runtime::runtime_gpus;
