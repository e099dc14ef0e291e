//! NVIDIA GPUs through the CUDA driver, NVRTC, cuBLASLt, cuFFT and cuSOLVER.
//!
//! cudarc finds the libraries and resolves each symbol on first use, and panics if either is
//! missing. So every file here checks its library's presence and version before any other call.

mod context;
mod cublas;
mod cufft;
mod cusolver;
mod listing;
mod nccl;
mod nvrtc;
mod owned;
mod route;
mod toolkit;

pub(crate) use context::{Cuda, free_memory_of};
pub use cublas::{Matmul, MatmulProblem};
use cudarc::driver::DriverError;
use cudarc::driver::sys::CUresult;
pub use cufft::FftPlan;
pub use cusolver::Solver;
pub(crate) use listing::{identities, list};
pub use nccl::Nccl;
pub use nvrtc::compile_for_cuda;
use owned::Owned;
pub use route::PeerRoute;
pub use toolkit::{CudaDriver, CudaLibrary};

use crate::error::During;
use crate::{Error, Result};

/// A compute capability as NVIDIA's tools write it: 90 for 9.0.
type Architecture = u32;

/// A release of CUDA, or of one of its libraries.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Version {
    major: i32,
    minor: i32,
}

impl Version {
    fn require(self, library: &'static str, oldest: Self) -> Result<()> {
        let problem = format!("{self} is older than {oldest}");
        if self < oldest { Err(Error::wrong_version(library, problem)) } else { Ok(()) }
    }
}

impl std::fmt::Display for Version {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(f, "{}.{}", self.major, self.minor)
    }
}

/// Fails unless `library` has every symbol that rankwise calls, as all versions since 11.4 do.
fn require_recent(library: &'static str, found: Version) -> Result<()> {
    found.require(library, Version { major: 11, minor: 4 })
}

impl<T> During<T> for Result<T, DriverError> {
    fn during(self, action: &'static str) -> Result<T> {
        self.map_err(|DriverError(code)| match code {
            // The library path leads to a toolkit's stub, or to a package for forward compatibility.
            CUresult::CUDA_ERROR_STUB_LIBRARY
            | CUresult::CUDA_ERROR_SYSTEM_DRIVER_MISMATCH
            | CUresult::CUDA_ERROR_COMPAT_NOT_SUPPORTED_ON_DEVICE => {
                let problem = format!("does not fit this node's driver ({code:?})");
                Error::wrong_version("libcuda.so", problem)
            }
            _ => Error::failed(action, format!("{code:?}")),
        })
    }
}
