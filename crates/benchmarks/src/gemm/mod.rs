//! Dense matrix multiplication, counted as 2mnk operations.

pub(crate) mod cpu;
pub(crate) mod cublas;
mod formats;
mod operands;
mod problem;
pub(crate) mod tiled;

use float8::F8E4M3;
pub(crate) use formats::Format;
use formats::Tf32;
use half::{bf16, f16};
use operands::{Dimensions, Operands};
pub(crate) use problem::Product;
use rankwise_compute::{Accelerator, Cpu, Device};
use rankwise_model::bench::Precision;
use rankwise_model::hardware::{DeviceId, DeviceKind};

use crate::failure::{Failure, Result};
use crate::harness::{Harness, Method, Metric, Work};
use crate::{Benchmark, Scope, Shape};

pub(crate) const BENCHMARK: Benchmark = Benchmark {
    name: "gemm",
    summary: "matrix multiplication; on CUDA also in tf32, f16, bf16 and fp8",
    scope: Scope::Device,
    on_cpu: Some(on_cpu),
    on_accelerator,
    programs: tiled::programs,
};

fn on_cpu(harness: &Harness<Cpu>) {
    measure::<_, f32>(harness, cpu::methods);
    measure::<_, f64>(harness, cpu::methods);
    refuse_matrix_formats(harness);
}

fn on_accelerator(harness: &Harness<Accelerator>) {
    if let DeviceId::Cuda(_) = harness.device.info().id {
        measure::<_, f32>(harness, cublas::methods);
        measure::<_, f64>(harness, cublas::methods);
        measure::<_, Tf32>(harness, cublas::methods);
        measure::<_, f16>(harness, cublas::methods);
        measure::<_, bf16>(harness, cublas::methods);
        measure::<_, F8E4M3>(harness, cublas::methods);
    } else {
        measure::<_, f32>(harness, tiled::methods);
        measure::<_, f64>(harness, tiled::methods);
        refuse_matrix_formats(harness);
    }
}

/// Reports each requested format that only cuBLAS has.
fn refuse_matrix_formats<D: Device>(harness: &Harness<D>) {
    for &precision in &harness.settings.precisions {
        if !matches!(precision, Precision::F32 | Precision::F64) {
            harness.run_precision(precision, |_| {
                Err(Failure::unsupported("this number format needs a CUDA device"))
            });
        }
    }
}

/// A function that lists a device's methods for multiplying matrices of one size.
pub(crate) type ListMethods<'a, D, F> =
    fn(&Harness<'a, D>, Dimensions) -> Result<Vec<Method<'a, Product<D, F>>>>;

pub(crate) struct Prepared<'a, D: Device, F: Format> {
    pub product: Product<D, F>,
    pub methods: Vec<Method<'a, Product<D, F>>>,
    pub metric: Metric,
}

fn measure<'a, D: Device, F: Format>(harness: &Harness<'a, D>, methods: ListMethods<'a, D, F>) {
    harness.run_precision(F::FORMAT, |_| {
        let Prepared { mut product, methods, metric } = prepare(harness, methods)?;
        harness.measure(&[metric], &mut product, &methods).map(drop)
    });
}

pub(crate) fn prepare<'a, D: Device, F: Format>(
    harness: &Harness<'a, D>,
    methods: ListMethods<'a, D, F>,
) -> Result<Prepared<'a, D, F>> {
    let device = harness.device;
    let size @ Dimensions { m, n, k } = dimensions::<D, F>(harness)?;
    harness.budget()?.ensure_fits(&[
        m * k * size_of::<F>(),
        k * n * size_of::<F>(),
        m * n * size_of::<F::Result>(),
    ])?;
    let methods = methods(harness, size)?;

    let operands = Operands::new(size, harness.settings.seed);
    let (mut a, mut b) = (device.alloc(m * k)?, device.alloc(k * n)?);
    operands.write_a(&mut a)?;
    operands.write_b(&mut b)?;

    let count = 2.0 * m as f64 * n as f64 * k as f64;
    // cuBLAS runs f64 on matrix units where there are any, and then beats the FMA units.
    let may_use_matrix_units =
        matches!(device.info().id, DeviceId::Cuda(_)) && F::FORMAT != Precision::F32;
    let work = if may_use_matrix_units { Work::Flops(count) } else { Work::Fma(count, F::FORMAT) };
    let mut metric = Metric::new(format!("gemm-{}", F::FORMAT), format!("{m}x{n}x{k}"), work);
    if let Precision::F32 | Precision::F64 = F::FORMAT {
        let test = if F::FORMAT == Precision::F32 { "SGEMM-N" } else { "DGEMM-N" };
        metric = metric
            .with_shoc_row(test, m, "GFlops", 1.0)
            .with_pcie_row([(m + n) * k, m * n].map(|len| len * size_of::<F>()));
    }
    Ok(Prepared { product: Product { operands, a, b, c: device.alloc(m * n)? }, methods, metric })
}

/// Chooses the sizes. A shape from the user is that of A and C, and B is then square.
fn dimensions<D: Device, F: Format>(harness: &Harness<D>) -> Result<Dimensions> {
    let Harness { device, settings, .. } = harness;
    let shoc_sides =
        if F::FORMAT == Precision::F64 { [128, 512, 1024, 2048] } else { [256, 1024, 2048, 4096] };
    // These sides are large enough for the peak rate, and take a second or two at most.
    let full_side = match (device.info().kind, device.info().compute_units) {
        (DeviceKind::Cpu, _) if device.info().id != DeviceId::Cpu => 1024,
        (DeviceKind::Cpu, ..8) => 2048,
        (_, ..64) => 4096,
        (_, 64..) => 8192,
    };
    let fitting_side =
        (harness.budget()?.max_array_bytes(3) as usize / size_of::<F::Result>()).isqrt().max(1);
    let default_side =
        (if settings.quick { full_side / 2 } else { full_side }).min(1 << fitting_side.ilog2());
    let side = settings.shoc_size.map_or(default_side, |size| size.pick(shoc_sides));
    let Shape { rows, columns } = settings.shape.unwrap_or(Shape::square(side));
    Ok(Dimensions { m: rows, n: columns, k: columns })
}
