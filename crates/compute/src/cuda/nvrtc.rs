//! Compiles kernels for CUDA at run time.

use std::ffi::{CStr, CString, c_char};

use cudarc::nvrtc::result::{self, NvrtcError};
use cudarc::nvrtc::sys;

use super::{Architecture, Version, require_recent};
use crate::error::During;
use crate::{Error, Program, Result};

const LIBRARY: &str = "NVRTC (libnvrtc.so)";

/// Compiles `program` to machine code for a compute capability such as 90. It needs no GPU.
pub fn compile_for_cuda(program: &Program, architecture: u32) -> Result<Vec<u8>> {
    version()?;
    Target::Cubin(architecture).compile(&program.source())
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Target {
    /// Machine code, which any driver of the same major release loads.
    Cubin(Architecture),
    /// PTX for a GPU that is newer than NVRTC. The driver compiles it the rest of the way.
    Ptx(Architecture),
}

impl Target {
    pub(super) fn choose(gpu: Architecture, driver: Version) -> Result<Self> {
        Self::among(&architectures()?, version()?, gpu, driver)
    }

    fn among(
        known: &[Architecture],
        nvrtc: Version,
        gpu: Architecture,
        driver: Version,
    ) -> Result<Self> {
        let unfit = |problem| Err(Error::wrong_version(LIBRARY, problem));
        if nvrtc.major > driver.major {
            return unfit(format!("{nvrtc} is too new for the driver's CUDA {driver}"));
        }
        match known.iter().copied().filter(|&known| known <= gpu).max() {
            Some(exact) if exact == gpu => Ok(Self::Cubin(gpu)),
            Some(older) => Ok(Self::Ptx(older)),
            None => unfit(format!("{nvrtc} no longer compiles for sm_{gpu}")),
        }
    }

    /// Returns an image that `cuModuleLoadData` takes.
    pub(super) fn compile(self, source: &str) -> Result<Vec<u8>> {
        type Size = unsafe fn(sys::nvrtcProgram, *mut usize) -> sys::nvrtcResult;
        type Fetch = unsafe fn(sys::nvrtcProgram, *mut c_char) -> sys::nvrtcResult;
        let (option, size, fetch): (_, Size, Fetch) = match self {
            Self::Cubin(number) => {
                (format!("-arch=sm_{number}"), sys::nvrtcGetCUBINSize, sys::nvrtcGetCUBIN)
            }
            Self::Ptx(number) => {
                (format!("-arch=compute_{number}"), sys::nvrtcGetPTXSize, sys::nvrtcGetPTX)
            }
        };
        let source = CString::new(source).expect("kernel source holds no NUL");
        let unit =
            Unit(result::create_program(&source, Some(c"kernel.cl")).during("compiling a kernel")?);
        // SAFETY: `unit` is a live program, and each buffer has the size that NVRTC asked for.
        unsafe {
            if result::compile_program(unit.0, &[option]).is_err() {
                let log = result::get_program_log(unit.0).during("reading NVRTC's log")?;
                return Err(Error::failed(
                    "compiling a kernel",
                    CStr::from_ptr(log.as_ptr()).to_string_lossy(),
                ));
            }
            let mut len = 0;
            size(unit.0, &raw mut len).result().during("fetching a compiled kernel")?;
            let mut image = vec![0u8; len];
            fetch(unit.0, image.as_mut_ptr().cast())
                .result()
                .during("fetching a compiled kernel")?;
            Ok(image)
        }
    }
}

struct Unit(sys::nvrtcProgram);

impl Drop for Unit {
    fn drop(&mut self) {
        // SAFETY: the program is destroyed once, here.
        let _ = unsafe { sys::nvrtcDestroyProgram(&raw mut self.0) };
    }
}

pub(super) fn version() -> Result<Version> {
    // Asking whether the library is present loads all of it and unloads it again, so ask once.
    // SAFETY: loading NVRTC runs only its own initialisers.
    static PRESENT: std::sync::LazyLock<bool> =
        std::sync::LazyLock::new(|| unsafe { sys::is_culib_present() });
    if !*PRESENT {
        return Err(Error::not_found(LIBRARY));
    }
    let mut version = Version { major: 0, minor: 0 };
    // SAFETY: both pointers are to live integers.
    unsafe { sys::nvrtcVersion(&raw mut version.major, &raw mut version.minor) }
        .result()
        .during("querying NVRTC's version")?;
    require_recent(LIBRARY, version)?;
    Ok(version)
}

fn architectures() -> Result<Vec<Architecture>> {
    version()?;
    let action = "querying NVRTC's targets";
    let mut count = 0;
    // SAFETY: the list has room for as many entries as NVRTC announced.
    unsafe {
        sys::nvrtcGetNumSupportedArchs(&raw mut count).result().during(action)?;
        let mut known = vec![0; count as usize];
        sys::nvrtcGetSupportedArchs(known.as_mut_ptr()).result().during(action)?;
        Ok(known.into_iter().map(i32::cast_unsigned).collect())
    }
}

impl<T> During<T> for Result<T, NvrtcError> {
    fn during(self, action: &'static str) -> Result<T> {
        self.map_err(|error| Error::failed(action, format!("{:?}", error.0)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn target(nvrtc: (i32, i32), gpu: Architecture, driver: (i32, i32)) -> Result<Target, String> {
        let version = |(major, minor)| Version { major, minor };
        Target::among(&[75, 80, 90], version(nvrtc), gpu, version(driver))
            .map_err(|error| error.to_string())
    }

    #[test]
    fn a_newer_minor_release_works_because_the_driver_gets_machine_code() {
        assert_eq!(target((13, 5), 90, (13, 0)), Ok(Target::Cubin(90)));
    }

    #[test]
    fn a_gpu_newer_than_the_toolkit_gets_ptx() {
        assert_eq!(target((12, 2), 120, (13, 0)), Ok(Target::Ptx(90)));
    }

    #[test]
    fn a_toolkit_that_cannot_serve_the_gpu_says_why() {
        assert!(
            target((13, 0), 70, (13, 0))
                .unwrap_err()
                .ends_with("13.0 no longer compiles for sm_70")
        );
        assert!(
            target((13, 0), 90, (12, 4))
                .unwrap_err()
                .ends_with("too new for the driver's CUDA 12.4")
        );
    }
}
