//! The versions of CUDA's parts, and whether they fit each other.

use super::{Version, cublas, cufft, cusolver, listing, nccl, nvrtc};
use crate::{Error, LibraryProblem, Result};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum CudaLibrary {
    Nvrtc,
    CublasLt,
    Cufft,
    Cusolver,
    Nccl,
}

impl CudaLibrary {
    pub fn name(self) -> &'static str {
        match self {
            Self::Nvrtc => "NVRTC",
            Self::CublasLt => "cuBLASLt",
            Self::Cufft => "cuFFT",
            Self::Cusolver => "cuSOLVER",
            Self::Nccl => "NCCL",
        }
    }

    /// Returns the name of the library's file, without its version.
    pub fn file_name(self) -> &'static str {
        match self {
            Self::Nvrtc => "libnvrtc.so",
            Self::CublasLt => "libcublasLt.so",
            Self::Cufft => "libcufft.so",
            Self::Cusolver => "libcusolver.so",
            Self::Nccl => "libnccl.so",
        }
    }

    /// Returns `None` if the library is not on the library path, and an error if it is too old, or too
    /// new for the driver.
    pub fn version(self) -> Result<Option<String>> {
        let found = match self {
            Self::Nvrtc => nvrtc::version(),
            Self::CublasLt => cublas::version(),
            Self::Cufft => cufft::version(),
            Self::Cusolver => cusolver::version(),
            Self::Nccl => nccl::version(),
        };
        let version = match found {
            Err(Error::MissingLibrary { problem: LibraryProblem::NotFound, .. }) => {
                return Ok(None);
            }
            found => found?,
        };
        match listing::driver_version() {
            Ok(Some(driver)) if self.oldest_cuda(version) > driver.major => {
                let problem = format!("{version} is too new for the driver's CUDA {driver}");
                Err(Error::wrong_version(self.name(), problem))
            }
            _ => Ok(Some(version.to_string())),
        }
    }

    /// Returns the first major release of CUDA that shipped this version of the library.
    fn oldest_cuda(self, version: Version) -> i32 {
        match (self, version.major) {
            (Self::Nvrtc | Self::CublasLt, major) | (Self::Cusolver, major @ ..12) => major,
            (Self::Cufft | Self::Cusolver, major) => major + 1,
            // Each version is built for several releases of CUDA.
            (Self::Nccl, _) => 0,
        }
    }
}

/// NVIDIA's driver, once it has started.
pub struct CudaDriver {
    /// The newest release of CUDA that it can run.
    pub release: String,
    pub gpus: usize,
    /// The reason why NVRTC cannot compile for one of the GPUs, if there is one.
    pub compiler_error: Option<Error>,
}

impl CudaDriver {
    /// Returns `None` if the driver is not on the library path.
    pub fn start() -> Result<Option<Self>> {
        let Some(version) = listing::driver_version()? else { return Ok(None) };
        let gpus = listing::list()?.into_iter().collect::<Result<Vec<_>>>()?;
        Ok(Some(Self {
            release: version.to_string(),
            gpus: gpus.len(),
            compiler_error: gpus.into_iter().find_map(|gpu| gpu.compiler_error),
        }))
    }
}
