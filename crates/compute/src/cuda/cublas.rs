//! Matrix products through cuBLASLt, which is the real ceiling of an NVIDIA GPU.

use std::ffi::c_void;
use std::ptr::null_mut;
use std::sync::LazyLock;

use cudarc::cublaslt::result::{self, CublasError};
use cudarc::cublaslt::sys::{
    self, cublasComputeType_t as Compute, cublasLtMatmulPreferenceAttributes_t as Preference,
    cudaDataType as Type,
};
use rankwise_model::bench::Precision;

use super::{Architecture, Cuda, Owned, Version, require_recent};
use crate::error::During;
use crate::{Accelerator, Buffer, Device, Element, Error, Memory, Result};

const LIBRARY: &str = "cuBLAS (libcublasLt.so)";
const SETTING_UP: &str = "setting up cuBLAS";
/// What cuBLAS's manual recommends for Hopper and later; older GPUs need less.
const WORKSPACE_BYTES: usize = 32 << 20;
/// The first suggestion is not always the fastest.
const MAX_ALGORITHMS: usize = 4;

/// C (m x n) = A (m x k) B (k x n), all stored by rows.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct MatmulProblem {
    /// The format of A and B. C has the same, except that tf32 gives f32 and fp8 gives bf16.
    pub precision: Precision,
    pub m: usize,
    pub n: usize,
    pub k: usize,
    /// Whether B is stored by columns instead.
    pub b_transposed: bool,
}

/// One problem, planned for one GPU.
pub struct Matmul<'a> {
    cuda: &'a Cuda,
    problem: MatmulProblem,
    format: Format,
    version: Version,
    algorithms: Vec<sys::cublasLtMatmulAlgo_t>,
    workspace: Buffer<u8>,
    operation: Object<sys::cublasLtMatmulDesc_t>,
    /// cuBLAS stores by columns, so it is given C' = B' A': B first, then A, then C.
    layouts: [Object<sys::cublasLtMatrixLayout_t>; 3],
    handle: Object<sys::cublasLtHandle_t>,
}

impl<'a> Matmul<'a> {
    pub fn plan(device: &'a Accelerator, problem: MatmulProblem) -> Result<Self> {
        let MatmulProblem { precision, m, n, k, b_transposed } = problem;
        let cuda = device
            .cuda()
            .ok_or_else(|| Error::Unsupported("cuBLAS needs a CUDA device".to_owned()))?;
        let format = Format::of(precision);
        // cuBLAS would quietly run these on the FMA units, and the figure would be mislabelled.
        if cuda.architecture < format.since {
            return Err(Error::Unsupported(format!("the GPU has no {precision} matrix units")));
        }
        let version = version()?;
        cuda.make_current()?;

        let layout = |kind, rows: usize, columns: usize| {
            let layout =
                result::create_matrix_layout(kind, rows as u64, columns as u64, rows as i64);
            own(layout, result::destroy_matrix_layout)
        };
        let b = if b_transposed { layout(format.input, k, n) } else { layout(format.input, n, k) };
        let operation = result::create_matmul_desc(format.compute, format.scale);
        let mut matmul = Self {
            cuda,
            problem,
            format,
            version,
            algorithms: Vec::new(),
            workspace: device.alloc(WORKSPACE_BYTES)?,
            handle: own(result::create_handle(), result::destroy_handle)?,
            layouts: [b?, layout(format.input, k, m)?, layout(format.output, n, m)?],
            operation: own(operation, result::destroy_matmul_desc)?,
        };
        let transpose = i32::from(b_transposed);
        let attribute = sys::cublasLtMatmulDescAttributes_t::CUBLASLT_MATMUL_DESC_TRANSA;
        // SAFETY: the attribute is a `cublasOperation_t`: an int32, with 0 for N and 1 for T.
        unsafe {
            result::set_matmul_desc_attribute(
                matmul.operation.0,
                attribute,
                (&raw const transpose).cast(),
                4,
            )
        }
        .during(SETTING_UP)?;
        matmul.algorithms = matmul.suggestions()?;
        Ok(matmul)
    }

    fn suggestions(&self) -> Result<Vec<sys::cublasLtMatmulAlgo_t>> {
        let preference = own(result::create_matmul_pref(), result::destroy_matmul_pref)?;
        prefer(
            &preference,
            Preference::CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES,
            WORKSPACE_BYTES as u64,
        )?;
        // Where cuBLAS splits k, it would otherwise round each part to a 16-bit output format.
        let full_precision =
            sys::cublasLtReductionScheme_t::CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE as u32;
        if self.format.output != self.format.scale {
            prefer(
                &preference,
                Preference::CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK,
                full_precision,
            )?;
        }
        let [b, a, c] = self.layouts.each_ref().map(|layout| layout.0);
        let mut count = 0;
        // SAFETY: all handles are live, and the list, for which zeros are valid, has room for as
        // many results as are asked for.
        let (status, found) = unsafe {
            let mut found: [sys::cublasLtMatmulHeuristicResult_t; MAX_ALGORITHMS] =
                std::mem::zeroed();
            let status = sys::cublasLtMatmulAlgoGetHeuristic(
                self.handle.0,
                self.operation.0,
                b,
                a,
                c,
                c,
                preference.0,
                MAX_ALGORITHMS as i32,
                found.as_mut_ptr(),
                &raw mut count,
            );
            (status, found)
        };
        if status != sys::cublasStatus_t::CUBLAS_STATUS_NOT_SUPPORTED {
            status.result().during(SETTING_UP)?;
        }
        if count == 0 {
            let MatmulProblem { precision, m, n, k, .. } = self.problem;
            let version = self.version;
            return Err(Error::Unsupported(format!(
                "cuBLAS {version} has no {precision} routine for {m}x{n}x{k}"
            )));
        }
        Ok(found[..count as usize].iter().map(|suggestion| suggestion.algo).collect())
    }

    /// Returns the library's name and version.
    pub fn library(&self) -> String {
        format!("cuBLASLt {}", self.version)
    }

    /// Returns how many algorithms cuBLAS suggests. Its favourite has the index 0.
    pub fn algorithms(&self) -> usize {
        self.algorithms.len()
    }

    /// Queues the product.
    pub fn run<In: Element, Out: Element>(
        &self,
        algorithm: usize,
        a: &Buffer<In>,
        b: &Buffer<In>,
        c: &mut Buffer<Out>,
    ) -> Result<()> {
        let MatmulProblem { m, n, k, .. } = self.problem;
        assert_eq!(
            [a.len(), b.len(), c.len()],
            [m * k, k * n, m * n],
            "matrices of another problem"
        );
        assert_eq!(
            (size_of::<In>(), size_of::<Out>()),
            self.format.sizes,
            "matrices of another format"
        );
        let (one, zero): (*const c_void, *const c_void) = match self.format.scale {
            Type::CUDA_R_64F => {
                (std::ptr::from_ref(&1f64).cast(), std::ptr::from_ref(&0f64).cast())
            }
            _ => (std::ptr::from_ref(&1f32).cast(), std::ptr::from_ref(&0f32).cast()),
        };
        let [a, b, c, workspace] = [a.handle(), b.handle(), c.handle(), self.workspace.handle()]
            .map(|at| at as *mut c_void);
        let [b_layout, a_layout, c_layout] = self.layouts.each_ref().map(|layout| layout.0);
        self.cuda.make_current()?;
        // SAFETY: the buffers have the sizes that the layouts describe, and the scalars are static.
        unsafe {
            result::matmul(
                self.handle.0,
                self.operation.0,
                one,
                zero,
                b,
                b_layout,
                a,
                a_layout,
                c,
                c_layout,
                c,
                c_layout,
                &raw const self.algorithms[algorithm],
                workspace,
                WORKSPACE_BYTES,
                null_mut(),
            )
        }
        .during("multiplying with cuBLAS")
    }
}

fn prefer<T>(
    preference: &Object<sys::cublasLtMatmulPreference_t>,
    what: Preference,
    value: T,
) -> Result<()> {
    // SAFETY: the pointer is to that many bytes; cuBLAS refuses a size that is not the attribute's.
    unsafe {
        result::set_matmul_pref_attribute(
            preference.0,
            what,
            (&raw const value).cast(),
            size_of::<T>(),
        )
    }
    .during(SETTING_UP)
}

/// The cuBLAS types that make up a precision.
#[derive(Clone, Copy)]
struct Format {
    input: Type,
    output: Type,
    /// Bytes of an input and of an output element.
    sizes: (usize, usize),
    compute: Compute,
    scale: Type,
    /// The first architecture with hardware for it.
    since: Architecture,
}

impl Format {
    fn of(precision: Precision) -> Self {
        use Compute::{CUBLAS_COMPUTE_32F, CUBLAS_COMPUTE_32F_FAST_TF32, CUBLAS_COMPUTE_64F};
        use Type::{CUDA_R_8F_E4M3, CUDA_R_16BF, CUDA_R_16F, CUDA_R_32F, CUDA_R_64F};
        let (input, output, sizes, compute, since) = match precision {
            Precision::F64 => (CUDA_R_64F, CUDA_R_64F, (8, 8), CUBLAS_COMPUTE_64F, 0),
            Precision::F32 => (CUDA_R_32F, CUDA_R_32F, (4, 4), CUBLAS_COMPUTE_32F, 0),
            Precision::Tf32 => (CUDA_R_32F, CUDA_R_32F, (4, 4), CUBLAS_COMPUTE_32F_FAST_TF32, 80),
            Precision::F16 => (CUDA_R_16F, CUDA_R_16F, (2, 2), CUBLAS_COMPUTE_32F, 70),
            Precision::Bf16 => (CUDA_R_16BF, CUDA_R_16BF, (2, 2), CUBLAS_COMPUTE_32F, 80),
            Precision::Fp8 => (CUDA_R_8F_E4M3, CUDA_R_16BF, (1, 2), CUBLAS_COMPUTE_32F, 89),
        };
        let scale = if precision == Precision::F64 { CUDA_R_64F } else { CUDA_R_32F };
        Self { input, output, sizes, compute, scale, since }
    }
}

type Object<T> = Owned<T, Result<(), CublasError>>;

fn own<T: Copy>(
    created: Result<T, CublasError>,
    destroy: unsafe fn(T) -> Result<(), CublasError>,
) -> Result<Object<T>> {
    Ok(Owned::new(created.during(SETTING_UP)?, destroy))
}

pub(super) fn version() -> Result<Version> {
    // SAFETY: loading cuBLASLt runs only its own initialisers.
    static PRESENT: LazyLock<bool> = LazyLock::new(|| unsafe { sys::is_culib_present() });
    if !*PRESENT {
        return Err(Error::not_found(LIBRARY));
    }
    // SAFETY: the call takes nothing.
    let number = unsafe { sys::cublasLtGetVersion() } as i32;
    // Older releases count the major version in thousands, newer ones in ten thousands.
    let major_unit = if number < 100_000 { 1000 } else { 10_000 };
    let version = Version { major: number / major_unit, minor: number % major_unit / 100 };
    require_recent(LIBRARY, version)?;
    Ok(version)
}

impl<T> During<T> for Result<T, CublasError> {
    fn during(self, action: &'static str) -> Result<T> {
        self.map_err(|error| Error::failed(action, format!("{:?}", error.0)))
    }
}
