//! SHOC's molecular dynamics: the Lennard-Jones force on each atom from its 128 nearest neighbours.
//!
//! As there, a pair counts as 8 operations, and as 13 more if it is within the cut-off.

mod atoms;

use atoms::{Atoms, GRAIN};
use rankwise_compute::{Accelerator, Buffer, Device, Memory, Program};
use rankwise_model::bench::Precision;
use rankwise_model::hardware::DeviceKind;

use crate::check::{Checker, Near};
use crate::failure::{Failure, Result};
use crate::harness::{Harness, Method, Metric, Problem, Work};
use crate::number::Real;
use crate::{Benchmark, Scope};

pub(crate) const BENCHMARK: Benchmark = Benchmark {
    name: "md",
    summary: "Lennard-Jones forces over neighbour lists",
    scope: Scope::Device,
    on_cpu: None,
    on_accelerator: run,
    programs: || {
        GROUP_SIZES
            .into_iter()
            .flat_map(|size| [program::<f32>(size), program::<f64>(size)])
            .collect()
    },
};

const SHOC_ATOMS: [usize; 4] = [12_288, 24_576, 36_864, 73_728];
const SIDE: f64 = 20.0;
const NEIGHBOURS: usize = 128;
const CUTOFF_SQUARED: f64 = 16.0;
const REPULSION: f64 = 1.5;
const ATTRACTION: f64 = 2.0;
const GROUP_SIZES: [u32; 2] = [64, 256];

fn program<T: Real>(group_size: u32) -> Program {
    Program::new::<T>(include_str!("kernel.cl"), group_size, 4)
}

struct Forces<'a, T> {
    atoms: &'a Atoms,
    positions: Buffer<T>,
    forces: Buffer<T>,
}

fn within_cutoff(offset: [f64; 3]) -> Option<f64> {
    Some(offset.iter().map(|part| part * part).sum()).filter(|&squared| squared < CUTOFF_SQUARED)
}

impl<T: Real> Problem for Forces<'_, T> {
    type Output = T;

    fn output(&mut self) -> &mut dyn Memory<T> {
        &mut self.forces
    }

    fn check(&self, checker: Checker) -> Result<()> {
        let atoms = self.atoms;
        checker.rows(&self.forces, 4, |atom| {
            let mut force = [Near { value: 0.0, tolerance: 0.0 }; 4];
            for (offset, squared) in atoms
                .displacements(atom)
                .filter_map(|offset| Some((offset, within_cutoff(offset)?)))
            {
                let (push, pull) = (REPULSION / squared.powi(7), ATTRACTION / squared.powi(4));
                for (Near { value, tolerance }, offset) in force.iter_mut().zip(offset) {
                    *value += offset * (push - pull);
                    *tolerance +=
                        2.0 * NEIGHBOURS as f64 * T::ROUNDOFF * offset.abs() * (push + pull);
                }
            }
            force.into_iter()
        })
    }
}

fn run(harness: &Harness<Accelerator>) {
    harness.run_part("", |_| {
        let Harness { device, settings, .. } = *harness;
        let is_small = settings.quick || device.info().kind == DeviceKind::Cpu;
        let default = if is_small { SHOC_ATOMS[0] } else { 4 * SHOC_ATOMS[3] };
        let count = settings
            .elements
            .or(settings.shoc_size.map(|size| size.pick(SHOC_ATOMS)))
            .unwrap_or(default)
            .max(2);
        if count > 1 << 22 {
            return Err(Failure::unsupported(
                "md takes at most 2^22 atoms, and --elements asks for more",
            ));
        }
        harness.budget()?.ensure_fits(&[4 * NEIGHBOURS * count, 64 * count])?;
        // Beyond SHOC's largest problem the box grows, and not the density.
        let side = SIDE * (count as f64 / SHOC_ATOMS[3] as f64).cbrt().max(1.0);
        let atoms =
            Atoms::new(device.host(), count, side, NEIGHBOURS.min(count - 1), settings.seed);
        let by_columns = (0..atoms.neighbours)
            .flat_map(|k| atoms.lists[k..].iter().step_by(atoms.neighbours).copied());
        let list = device.upload(&by_columns.collect::<Vec<_>>())?;
        harness.run_precision(Precision::F32, |_| measure::<f32>(harness, &atoms, &list));
        harness.run_precision(Precision::F64, |_| measure::<f64>(harness, &atoms, &list));
        Ok(())
    });
}

fn measure<T: Real>(
    harness: &Harness<Accelerator>,
    atoms: &Atoms,
    list: &Buffer<u32>,
) -> Result<()> {
    let device = harness.device;
    let count = atoms.positions.len();
    let pairs = atoms.lists.len();
    let [cutoff, repulsion, attraction] =
        [CUTOFF_SQUARED, REPULSION, ATTRACTION].map(|value| T::from_f64(value).into());
    let methods = harness.methods(&GROUP_SIZES, |group_size| {
        let kernel = device.compile(&program::<T>(group_size))?.kernel("forces")?;
        Ok(Method::new(
            format!("groups of {group_size}"),
            move |Forces { positions, forces, .. }: &mut Forces<T>| {
                let [size, neighbours] =
                    [count, atoms.neighbours].map(|number| (number as u32).into());
                kernel.launch_threads(
                    count,
                    &[
                        forces.arg(),
                        positions.arg(),
                        list.arg(),
                        size,
                        neighbours,
                        cutoff,
                        repulsion,
                        attraction,
                    ],
                )
            },
        ))
    })?;
    let positions = atoms
        .positions
        .iter()
        .flat_map(|&[x, y, z]| [x, y, z, 0])
        .map(|at| T::from_f64(f64::from(at) * GRAIN));
    let mut problem = Forces {
        atoms,
        positions: device.upload(&positions.collect::<Vec<_>>())?,
        forces: device.alloc(4 * count)?,
    };

    let close =
        (0..count).flat_map(|atom| atoms.displacements(atom)).filter_map(within_cutoff).count();
    let flops = (8 * pairs + 13 * close) as f64;
    let bytes = 3 * size_of::<T>() * (1 + pairs + count) + 4 * pairs;
    let name = T::shoc_name("MD-LJ");
    let atts = format!("{count}_atoms");
    let copied = [4 * size_of::<T>() * count + 4 * pairs, 4 * size_of::<T>() * count];
    let metric = Metric::new(
        format!("forces-{}", T::PRECISION),
        format!("{count}x{}", atoms.neighbours),
        Work::Flops(flops),
    )
    .with_shoc_row(&name, &atts, "GFLOPS", 1.0)
    .with_pcie_row(copied)
    .with_shoc_row(format!("{name}-Bandwidth"), &atts, "GB/s", bytes as f64 / flops)
    .with_pcie_row(copied);
    harness.measure(&[metric], &mut problem, &methods).map(drop)
}
