//! Dense linear systems through cuSOLVER. Matrices are stored by columns.

use std::ffi::c_void;
use std::ptr::null_mut;
use std::sync::LazyLock;

use cudarc::cusolver::result::CusolverError;
use cudarc::cusolver::sys::{self, cusolverPrecType_t as Format, cusolverStatus_t as Status};
use rankwise_model::bench::Precision;

use super::{Cuda, Owned, Version};
use crate::error::During;
use crate::{Accelerator, Buffer, Device, Error, Memory, Result};

const LIBRARY: &str = "cuSOLVER (libcusolver.so)";
const SETTING_UP: &str = "setting up cuSOLVER";
const SOLVING: &str = "solving with cuSOLVER";
const F64: sys::cudaDataType = sys::cudaDataType::CUDA_R_64F;
/// The version that came with CUDA 11.4.
const OLDEST: Version = Version { major: 11, minor: 2 };

/// A solver for systems of one order on one GPU.
pub struct Solver<'a> {
    cuda: &'a Cuda,
    order: usize,
    version: Version,
    method: Method,
    workspace: Buffer<u8>,
    info: Buffer<i32>,
    handle: Object<sys::cusolverDnContext>,
}

enum Method {
    Direct { options: Object<sys::cusolverDnParams>, pivots: Buffer<i64>, on_host: Vec<u8> },
    Refined { options: Object<sys::cusolverDnIRSParams> },
}

impl<'a> Solver<'a> {
    /// Returns the lowest format that the GPU can factorise in.
    pub fn lowest_precision(device: &Accelerator) -> Precision {
        let has_matrix_units = device.cuda().is_some_and(|cuda| cuda.architecture >= 70);
        if has_matrix_units { Precision::F16 } else { Precision::F32 }
    }

    /// Plans a solver. If `factors` is below f64, iterative refinement brings the solution to f64.
    pub fn plan(device: &'a Accelerator, order: usize, factors: Precision) -> Result<Self> {
        let cuda = device.require_cuda()?;
        let version = version()?;
        let n = i32::try_from(order).map_err(|error| Error::failed(SETTING_UP, error))?;
        cuda.make_current()?;
        let handle = own(sys::cusolverDnCreate, sys::cusolverDnDestroy)?;
        let mut bytes = 0;
        let method = if factors == Precision::F64 {
            let options = own(sys::cusolverDnCreateParams, sys::cusolverDnDestroyParams)?;
            let n = n.into();
            let mut host_bytes = 0;
            // SAFETY: the handles are live, and the matrix is not looked at.
            unsafe {
                let (on_device, on_host) = (&raw mut bytes, &raw mut host_bytes);
                sys::cusolverDnXgetrf_bufferSize(
                    handle.0,
                    options.0,
                    n,
                    n,
                    F64,
                    null_mut(),
                    n,
                    F64,
                    on_device,
                    on_host,
                )
            }
            .during(SETTING_UP)?;
            Method::Direct { options, pivots: device.alloc(order)?, on_host: vec![0; host_bytes] }
        } else {
            let options = own(sys::cusolverDnIRSParamsCreate, sys::cusolverDnIRSParamsDestroy)?;
            let lowest = if factors == Precision::F16 {
                Format::CUSOLVER_R_16F
            } else {
                Format::CUSOLVER_R_32F
            };
            let refinement = sys::cusolverIRSRefinement_t::CUSOLVER_IRS_REFINE_CLASSICAL;
            // SAFETY: the handles are live.
            let statuses = unsafe {
                [
                    sys::cusolverDnIRSParamsSetSolverPrecisions(
                        options.0,
                        Format::CUSOLVER_R_64F,
                        lowest,
                    ),
                    sys::cusolverDnIRSParamsSetRefinementSolver(options.0, refinement),
                    // It would otherwise start again in f64, and the figure would be mislabelled.
                    sys::cusolverDnIRSParamsDisableFallback(options.0),
                    sys::cusolverDnIRSXgesv_bufferSize(handle.0, options.0, n, 1, &raw mut bytes),
                ]
            };
            statuses.into_iter().try_for_each(|status| status.during(SETTING_UP))?;
            Method::Refined { options }
        };
        let workspace = device.alloc(bytes.max(1))?;
        let info = device.alloc(1)?;
        Ok(Self { cuda, order, version, method, workspace, info, handle })
    }

    pub fn library(&self) -> String {
        format!("cuSOLVER {}", self.version)
    }

    /// Solves `a x = b` and overwrites `a`. `x` must start as a copy of `b`. Returns the number of
    /// refinement steps, or `None` if they did not converge.
    pub fn solve(
        &mut self,
        a: &mut Buffer<f64>,
        b: &Buffer<f64>,
        x: &mut Buffer<f64>,
    ) -> Result<Option<u32>> {
        let order = self.order;
        assert_eq!([a.len(), b.len(), x.len()], [order * order, order, order], "another system");
        let [a, b, x, workspace, info] =
            [a.handle(), b.handle(), x.handle(), self.workspace.handle(), self.info.handle()]
                .map(|at| at as *mut c_void);
        let handle = self.handle.0;
        let bytes = self.workspace.len();
        let info = info.cast();
        self.cuda.make_current()?;
        match &mut self.method {
            // SAFETY: every array has the size that the order implies or that cuSOLVER asked for.
            Method::Direct { options, pivots, on_host } => unsafe {
                let n = order as i64;
                let pivots = pivots.handle() as *mut i64;
                let plain = sys::cublasOperation_t::CUBLAS_OP_N;
                let (host, host_bytes) = (on_host.as_mut_ptr().cast(), on_host.len());
                sys::cusolverDnXgetrf(
                    handle, options.0, n, n, F64, a, n, pivots, F64, workspace, bytes, host,
                    host_bytes, info,
                )
                .during(SOLVING)?;
                sys::cusolverDnXgetrs(
                    handle, options.0, plain, n, 1, F64, a, n, pivots, F64, x, n, info,
                )
                .during(SOLVING)?;
                Ok(Some(0))
            },
            Method::Refined { options } => {
                let history = own(sys::cusolverDnIRSInfosCreate, sys::cusolverDnIRSInfosDestroy)?;
                let n = order as i32;
                let mut steps = 0;
                // SAFETY: as above, and `history` serves this one call.
                let status = unsafe {
                    sys::cusolverDnIRSXgesv(
                        handle,
                        options.0,
                        history.0,
                        n,
                        1,
                        a,
                        n,
                        b,
                        n,
                        x,
                        n,
                        workspace,
                        bytes,
                        &raw mut steps,
                        info,
                    )
                };
                let Ok(steps) = u32::try_from(steps) else { return Ok(None) };
                status.during(SOLVING)?;
                Ok(Some(steps))
            }
        }
    }
}

type Object<T> = Owned<*mut T, Status>;

fn own<T>(
    create: unsafe fn(*mut *mut T) -> Status,
    destroy: unsafe fn(*mut T) -> Status,
) -> Result<Object<T>> {
    let mut object = null_mut();
    // SAFETY: each of these calls only stores a new handle.
    unsafe { create(&raw mut object) }.during(SETTING_UP)?;
    Ok(Owned::new(object, destroy))
}

pub(super) fn version() -> Result<Version> {
    // SAFETY: loading cuSOLVER runs only its own initialisers.
    static PRESENT: LazyLock<bool> = LazyLock::new(|| unsafe { sys::is_culib_present() });
    if !*PRESENT {
        return Err(Error::not_found(LIBRARY));
    }
    let mut number = 0;
    // SAFETY: the pointer is to a live integer.
    unsafe { sys::cusolverGetVersion(&raw mut number) }.during(SETTING_UP)?;
    let version = Version { major: number / 1000, minor: number % 1000 / 100 };
    version.require(LIBRARY, OLDEST).map(|()| version)
}

impl During<()> for Status {
    fn during(self, action: &'static str) -> Result<()> {
        self.result().map_err(|CusolverError(status)| Error::failed(action, format!("{status:?}")))
    }
}
