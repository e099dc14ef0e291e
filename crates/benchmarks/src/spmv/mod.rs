//! The product of a sparse matrix and a vector, counted as two operations for each entry.

mod matrix;
mod matrix_market;

use std::fmt;

use matrix::{Layout, Matrix, OnDevice};
use rankwise_compute::{Accelerator, Buffer, Device, Memory, Program};
use rankwise_model::bench::Precision;

use crate::check::{Checker, Near};
use crate::failure::{Failure, Result};
use crate::harness::{Harness, Method, Metric, Problem, Work};
use crate::line_reader::LineReader;
use crate::number::Real;
use crate::random::{Generate, Random};
use crate::sizing::format_count;
use crate::{Benchmark, Scope};

pub(crate) const BENCHMARK: Benchmark = Benchmark {
    name: "spmv",
    summary: "a sparse matrix times a vector, in CSR and ELLPACK",
    scope: Scope::Device,
    on_cpu: None,
    on_accelerator: run,
    programs: || {
        CSR.iter()
            .flat_map(|strategy| [strategy.program::<f32>(), strategy.program::<f64>()])
            .collect()
    },
};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Strategy {
    Ellpack,
    /// This many threads work on each row.
    Rows(usize),
    /// There are this many threads for each row, but adjacent threads read adjacent entries,
    /// whichever row those belong to.
    Stream(usize),
}

const CSR: [Strategy; 5] = [
    Strategy::Rows(8),
    Strategy::Rows(4),
    Strategy::Stream(4),
    Strategy::Stream(2),
    Strategy::Rows(32),
];
const GROUP_SIZE: usize = 128;

impl Strategy {
    fn threads_per_row(self) -> usize {
        match self {
            Self::Ellpack => 1,
            Self::Rows(threads_per_row) | Self::Stream(threads_per_row) => threads_per_row,
        }
    }

    fn program<T: Real>(self) -> Program {
        // These items cover a row of 32 in one go.
        let items = (32 / self.threads_per_row()).clamp(4, 16);
        Program::new::<T>(include_str!("kernel.cl"), GROUP_SIZE as u32, 1)
            .define("TEAM", self.threads_per_row())
            .define("ITEMS", items)
    }

    fn kernel(self) -> &'static str {
        match self {
            Self::Ellpack => "ellpack",
            Self::Rows(_) => "csr_by_rows",
            Self::Stream(_) => "csr_as_stream",
        }
    }
}

impl fmt::Display for Strategy {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Ellpack | Self::Rows(1) => f.write_str("a thread to a row"),
            Self::Rows(threads_per_row) => write!(f, "{threads_per_row} threads to a row"),
            Self::Stream(threads_per_row) => {
                write!(f, "{} rows as one stream", GROUP_SIZE / threads_per_row)
            }
        }
    }
}

struct Product<'a, T> {
    matrix: &'a Matrix,
    layout: Layout,
    random: Random,
    on_device: OnDevice<T>,
    x: Buffer<T>,
    y: Buffer<T>,
}

impl<T: Real> Problem for Product<'_, T> {
    type Output = T;

    fn output(&mut self) -> &mut dyn Memory<T> {
        &mut self.y
    }

    fn check(&self, checker: Checker) -> Result<()> {
        let Self { matrix, layout, random, .. } = *self;
        let rows = self.y.len();
        checker.elements(&self.y, move |row| {
            let (mut value, mut size) = (0.0, 0.0);
            let mut terms = 2.0;
            matrix.for_each_entry(row.min(rows - 1), layout, |column, entry: T| {
                let term = entry.to_f64() * random.at::<T>(column).to_f64();
                value += term;
                size += term.abs();
                terms += 1.0;
            });
            // A device may flush the tiniest products to zero.
            Near {
                value,
                tolerance: terms * (2.0 * size * T::ROUNDOFF + f64::from(f32::MIN_POSITIVE)),
            }
        })
    }
}

fn run(harness: &Harness<Accelerator>) {
    harness.run_part("", |_| {
        for (name, matrix) in matrices(harness)? {
            harness.run_precision(Precision::F32, |_| measure::<f32>(harness, name, &matrix));
            harness.run_precision(Precision::F64, |_| measure::<f64>(harness, name, &matrix));
        }
        Ok(())
    });
}

fn matrices(harness: &Harness<Accelerator>) -> Result<Vec<(&'static str, Matrix)>> {
    let settings = harness.settings;
    let budget = harness.budget()?;
    if let Some(path) = &settings.matrix {
        let lines = LineReader::open(
            path.as_ref(),
            "Give --matrix a sparse, real matrix in Matrix Market format.",
        )?;
        return Ok(vec![(
            "file",
            Matrix::Stored(matrix_market::read(lines, harness.file_budget()?)?),
        )]);
    }
    if let (Some(size), None) = (settings.shoc_size, settings.elements) {
        let rows = size.pick([1024, 8192, 12288, 16384]);
        return Ok(vec![("random", Matrix::random(rows, rows / 100, settings.seed))]);
    }
    // On an H100 this gives a cube of 256 cells a side, and 2^22 random rows.
    let rows = settings.elements.unwrap_or(budget.array_bytes(4) / 128).min(1 << 26);
    let side = ((rows as f64).cbrt().round() as usize).max(3);
    Ok(vec![
        ("cube", Matrix::cube(side, settings.seed)),
        ("random", Matrix::random(rows.div_ceil(4), 32, settings.seed)),
    ])
}

fn measure<T: Real>(harness: &Harness<Accelerator>, name: &str, matrix: &Matrix) -> Result<()> {
    let device = harness.device;
    let [rows, columns, entries] = matrix.size();
    let scalar = harness
        .settings
        .shoc_size
        .map(|_| (Layout::Csr, "csr-scalar", "CSR-Scalar", &[Strategy::Rows(1)][..]));
    let usual = [
        (Layout::Csr, "csr", "CSR-Vector", &CSR[..]),
        (Layout::Ellpack, "ell", "ELLPACKR", &[Strategy::Ellpack]),
    ];
    for (layout, format, shoc_test, strategies) in scalar.into_iter().chain(usual) {
        let slots = matrix.slots(layout);
        if slots > 4 * entries + (1 << 20) {
            return Err(Failure::Skipped(format!(
                "ELLPACK would pad the matrix's {entries} entries to {slots}, over four times as many"
            )));
        }
        let bytes = [
            slots * size_of::<T>(),
            slots * 4,
            rows * 4,
            columns * size_of::<T>(),
            rows * size_of::<T>(),
        ];
        harness.budget()?.ensure_fits(&bytes)?;
        let methods = harness.methods(strategies, |strategy| {
            let kernel = device.compile(&strategy.program::<T>())?.kernel(strategy.kernel())?;
            Ok(Method::new(strategy, move |Product { on_device: a, x, y, .. }: &mut Product<T>| {
                kernel.launch_threads(
                    rows * strategy.threads_per_row(),
                    &[
                        y.arg(),
                        a.starts.arg(),
                        a.columns.arg(),
                        a.values.arg(),
                        x.arg(),
                        (rows as u32).into(),
                    ],
                )
            }))
        })?;
        let random = Random::signed(harness.settings.seed, 0);
        let on_device =
            matrix.upload(device, layout, &device.compile(&strategies[0].program::<T>())?)?;
        let mut product = Product {
            matrix,
            layout,
            random,
            on_device,
            x: device.alloc_random(columns, random)?,
            y: device.alloc(rows)?,
        };
        let metric = Metric::new(
            format!("{format}-{name}-{}", T::PRECISION),
            format!("{}:{}", format_count(rows), format_count(entries)),
            Work::Flops(2.0 * entries as f64),
        );
        let metric = metric.with_shoc_row(
            format!("{shoc_test}-{}", T::SHOC_PRECISION),
            format!("{entries}_elements_{rows}_rows"),
            "Gflop/s",
            1.0,
        );
        let metric = match layout {
            Layout::Csr => metric.with_pcie_row([bytes[..4].iter().sum(), bytes[4]]),
            Layout::Ellpack => metric,
        };
        harness.measure(&[metric], &mut product, &methods)?;
    }
    Ok(())
}
