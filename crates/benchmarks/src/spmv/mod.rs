//! The product of a sparse matrix and a vector, counted as two operations for each entry.

mod market;
mod matrix;

use std::fmt;

use matrix::{Layout, Matrix, OnDevice};
use rankwise_compute::{Accelerator, Buffer, Device, Memory, Program};
use rankwise_model::bench::Precision;

use crate::check::{Checker, Near};
use crate::failure::{Failure, Result};
use crate::harness::{Harness, Method, Metric, Problem, Work};
use crate::lines::Lines;
use crate::number::Real;
use crate::random::{Generate, Random};
use crate::sizing::count;
use crate::{Benchmark, Scope};

pub(crate) const BENCHMARK: Benchmark = Benchmark {
    name: "spmv",
    summary: "a sparse matrix times a vector, in CSR and ELLPACK",
    scope: Scope::Device,
    on_cpu: None,
    on_accelerator: run,
    programs: || CSR.iter().flat_map(|way| [way.program::<f32>(), way.program::<f64>()]).collect(),
};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Way {
    Ellpack,
    /// So many threads to a row.
    Rows(usize),
    /// As many, but neighbouring threads read neighbouring entries, whichever row those are of.
    Stream(usize),
}

const CSR: [Way; 5] = [Way::Rows(8), Way::Rows(4), Way::Stream(4), Way::Stream(2), Way::Rows(32)];
const GROUP_SIZE: usize = 128;

impl Way {
    fn team(self) -> usize {
        match self {
            Self::Ellpack => 1,
            Self::Rows(team) | Self::Stream(team) => team,
        }
    }

    fn program<T: Real>(self) -> Program {
        // Enough for a row of 32 in one go.
        let items = (32 / self.team()).clamp(4, 16);
        Program::new::<T>(include_str!("kernel.cl"), GROUP_SIZE as u32, 1)
            .define("TEAM", self.team())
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

impl fmt::Display for Way {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Ellpack | Self::Rows(1) => f.write_str("a thread to a row"),
            Self::Rows(team) => write!(f, "{team} threads to a row"),
            Self::Stream(team) => write!(f, "{} rows as one stream", GROUP_SIZE / team),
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
            let (mut value, mut size, mut terms) = (0.0, 0.0, 2.0);
            matrix.walk(row.min(rows - 1), layout, |column, entry: T| {
                let term = entry.to_f64() * random.at::<T>(column).to_f64();
                (value, size, terms) = (value + term, size + term.abs(), terms + 1.0);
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
    harness.attempt("", |_| {
        for (name, matrix) in matrices(harness)? {
            harness.in_precision(Precision::F32, |_| measure::<f32>(harness, name, &matrix));
            harness.in_precision(Precision::F64, |_| measure::<f64>(harness, name, &matrix));
        }
        Ok(())
    });
}

fn matrices(harness: &Harness<Accelerator>) -> Result<Vec<(&'static str, Matrix)>> {
    let (settings, room) = (harness.settings, harness.room()?);
    if let Some(path) = &settings.matrix {
        let lines =
            Lines::open(path.as_ref(), "Give a Matrix Market file of a sparse, real matrix.")?;
        return Ok(vec![("file", Matrix::Stored(market::read(lines, harness.room_for_file()?)?))]);
    }
    if let Some(rows) = settings
        .shoc_size
        .filter(|_| settings.elements.is_none())
        .map(|size| size.pick([1024, 8192, 12288, 16384]))
    {
        return Ok(vec![("random", Matrix::random(rows, rows / 100, settings.seed))]);
    }
    // On an H100, a cube of 256 cells a side, and 2^22 random rows.
    let rows = settings.elements.unwrap_or(room.array_bytes(4) / 128).min(1 << 26);
    let side = ((rows as f64).cbrt().round() as usize).max(3);
    Ok(vec![
        ("cube", Matrix::cube(side, settings.seed)),
        ("random", Matrix::random(rows.div_ceil(4), 32, settings.seed)),
    ])
}

fn measure<T: Real>(harness: &Harness<Accelerator>, name: &str, matrix: &Matrix) -> Result<()> {
    let (device, [rows, columns, entries]) = (harness.device, matrix.size());
    let scalar = harness
        .settings
        .shoc_size
        .map(|_| (Layout::Csr, "csr-scalar", "CSR-Scalar", &[Way::Rows(1)][..]));
    let usual = [
        (Layout::Csr, "csr", "CSR-Vector", &CSR[..]),
        (Layout::Ellpack, "ell", "ELLPACKR", &[Way::Ellpack]),
    ];
    for (layout, format, in_shoc, ways) in scalar.into_iter().chain(usual) {
        let slots = matrix.slots(layout);
        if slots > 4 * entries + (1 << 20) {
            return Err(Failure::NotHere(format!(
                "ELLPACK would pad {entries} entries to {slots}"
            )));
        }
        let bytes = [
            slots * size_of::<T>(),
            slots * 4,
            rows * 4,
            columns * size_of::<T>(),
            rows * size_of::<T>(),
        ];
        harness.room()?.require(&bytes)?;
        let methods = harness.methods(ways, |way| {
            let kernel = device.compile(&way.program::<T>())?.kernel(way.kernel())?;
            Ok(Method::new(way, move |Product { on_device: a, x, y, .. }: &mut Product<T>| {
                kernel.launch_threads(
                    rows * way.team(),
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
        let on_device = matrix.put_on(device, layout, &device.compile(&ways[0].program::<T>())?)?;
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
            format!("{}:{}", count(rows), count(entries)),
            Work::Flops(2.0 * entries as f64),
        );
        let metric = metric.in_shoc(
            format!("{in_shoc}-{}", T::IN_SHOC),
            format!("{entries}_elements_{rows}_rows"),
            "Gflop/s",
            1.0,
        );
        let metric = match layout {
            Layout::Csr => metric.moving([bytes[..4].iter().sum(), bytes[4]]),
            Layout::Ellpack => metric,
        };
        harness.measure(&[metric], &mut product, &methods)?;
    }
    Ok(())
}
