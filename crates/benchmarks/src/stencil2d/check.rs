//! Checks a run of any length in the time of about one sweep on the host.
//!
//! Two checks cover each other's blind spots:
//! - Every cell of the last sweep is recomputed from the grid before it.
//! - Every row has a checksum, weighted by a sine that the sweep only scales. The checksums
//!   therefore follow a one-dimensional stencil, which the host runs through all the sweeps.

use rankwise_compute::{Cpu, Memory, vectorized};

use super::grids::Grids;
use super::layout::Layout;
use super::schedule::{Schedule, Sweep, neighbour_sum, slowest_sine};
use crate::Shape;
use crate::check::{Checker, Expectation, Mismatches, Near, bands};
use crate::failure::{Failure, Result};
use crate::number::{Real, Value};
use crate::random::Generate;

/// A bound on the roundings in one cell's sum, the reference's included.
const ROUNDINGS: f64 = 12.0;

/// Checks the grids. `allreduce` sums a list over all ranks that own a part of the grid.
pub(super) fn verify<D: Generate, T: Real>(
    grids: &Grids<D, T>,
    checker: Checker,
    allreduce: &dyn Fn(Vec<f64>) -> Vec<f64>,
) -> Result<()> {
    let layout @ Layout { whole, own, array, .. } = &grids.layout;
    let last = grids.last_sweep();
    let Shape { rows, columns } = *array;
    let threshold = grids.settings.threshold.unwrap_or(ROUNDINGS * T::ROUNDOFF);
    let sine = slowest_sine(whole.columns);
    let own_sine = &sine[own.columns.clone()];
    let first = layout.index(own.rows.start, own.columns.start);
    let halo_row = vec![last.halo; columns];

    let mut wrong = Mismatches::default();
    let mut in_array = Vec::with_capacity(rows);
    for band in bands(rows, columns) {
        let found = grids.current.read(band.start * columns..band.end * columns)?;
        let around = band.start.saturating_sub(1)..rows.min(band.end + 1);
        let before = grids.previous.read(around.start * columns..around.end * columns)?;
        let padded = |row: usize| {
            let cells = if around.contains(&row) {
                &before[(row - around.start) * columns..][..columns]
            } else {
                &halo_row
            };
            [&[last.halo], cells, &[last.halo]].concat()
        };
        checker.band(&mut wrong, band.start, &found, columns, |row| {
            expected_row([row.wrapping_sub(1), row, row + 1].map(padded), last, threshold)
        });
        let sums = checker.cpu.map_chunks(&found, columns, |_, rows| {
            rows.chunks(columns)
                .map(|row| checksum(own_sine, |column| row[first % columns + column]))
                .collect::<Vec<_>>()
        });
        in_array.extend(sums.into_iter().flatten());
    }
    let mut checksums = vec![0.0; whole.rows];
    checksums[own.rows.clone()].copy_from_slice(&in_array[first / columns..][..own.rows.len()]);
    let [start, checksums] =
        [starting_checksums(grids, checker.cpu, own_sine), checksums].map(allreduce);
    wrong.into_result(rows * columns)?;

    let expected = propagate_checksums(start, &grids.schedule, grids.sweeps_done, &sine);
    for (row, (expected, found)) in expected.zip(checksums).enumerate() {
        if !expected.accepts(found) {
            return Err(Failure::WrongResult(format!(
                "one of {} sweeps, but not the last, went wrong: row {row} has the checksum {found:?} instead of {expected}",
                grids.sweeps_done
            )));
        }
    }
    Ok(())
}

/// Computes the middle one of three rows after a sweep. Each row has a halo cell at both ends.
fn expected_row<T: Real>(
    rows: [Vec<T>; 3],
    sweep: Sweep<T>,
    threshold: f64,
) -> impl Iterator<Item = Near> {
    let [center, cardinal, diagonal] =
        [sweep.center, sweep.cardinal, sweep.diagonal].map(T::to_f64);
    let weights = [
        [diagonal, cardinal, diagonal],
        [cardinal, center, cardinal],
        [diagonal, cardinal, diagonal],
    ];
    // Devices may flush what is too small for f32 to zero.
    let nothing = Near { value: 0.0, tolerance: f64::from(f32::MIN_POSITIVE) * ROUNDINGS };
    let mut expected = vec![nothing; rows[1].len() - 2];
    vectorized(
        #[inline(always)]
        || {
            for (row, weights) in rows.iter().zip(weights) {
                for (cell, neighbours) in expected.iter_mut().zip(row.windows(3)) {
                    let terms: [f64; 3] =
                        std::array::from_fn(|i| weights[i] * neighbours[i].to_f64());
                    cell.value += terms[0] + terms[1] + terms[2];
                    cell.tolerance +=
                        threshold * (terms[0].abs() + terms[1].abs() + terms[2].abs());
                }
            }
        },
    );
    expected.into_iter()
}

fn checksum<T: Real>(sine: &[f64], cell: impl Fn(usize) -> T) -> f64 {
    sine.iter().enumerate().map(|(column, weight)| weight * cell(column).to_f64()).sum()
}

fn starting_checksums<D: Generate, T: Real>(
    grids: &Grids<D, T>,
    cpu: &Cpu,
    sine: &[f64],
) -> Vec<f64> {
    let start = grids.start;
    let Layout { whole, own, .. } = &grids.layout;
    let mut sums = vec![0.0; whole.rows];
    cpu.map_chunks_mut(&mut sums[own.rows.clone()], 1, |first, sums| {
        for (row, sum) in (own.rows.start + first..).zip(sums) {
            *sum = checksum(sine, |column| {
                start.at::<T>(row * whole.columns + own.columns.start + column)
            });
        }
    });
    sums
}

/// Computes the rows' checksums after `sweeps` sweeps.
fn propagate_checksums<T: Real>(
    start: Vec<f64>,
    schedule: &Schedule<T>,
    sweeps: u32,
    sine: &[f64],
) -> impl Iterator<Item = Near> {
    let across = neighbour_sum(sine.len());
    let row_of_ones: f64 = sine.iter().sum();
    let halo_cells = sine[0] + sine[sine.len() - 1];
    // The first and the last sum are those of the halo's rows.
    let mut sums = [&[0.0], &start[..], &[0.0]].concat();
    let mut next = sums.clone();
    let mut tolerance = 0.0;
    for done in 0..sweeps {
        let Sweep { center, cardinal, diagonal, halo } = schedule.sweep(done);
        let [center, cardinal, diagonal, halo] = [center, cardinal, diagonal, halo].map(T::to_f64);
        (sums[0], sums[start.len() + 1]) = (halo * row_of_ones, halo * row_of_ones);
        let sides = |sum: f64| across * sum + halo * halo_cells;
        for (next, rows) in next[1..].iter_mut().zip(sums.windows(3)) {
            let (above, level, below) = (rows[0], rows[1], rows[2]);
            *next = center * level
                + cardinal * (above + below + sides(level))
                + diagonal * (sides(above) + sides(below));
        }
        // The schedule keeps the cells near their first size, and so also the errors made so far.
        let magnitude = sums.iter().fold(row_of_ones, |max, sum| max.max(sum.abs()));
        let gain = center.abs() + 4.0 * (cardinal.abs() + diagonal.abs());
        // The second term is for adding up a row here, at the start and at the end.
        let own_roundings = if done == 0 { 4.0 * (sine.len() as f64).sqrt() } else { 0.0 };
        tolerance += gain * magnitude * (ROUNDINGS * T::ROUNDOFF + own_roundings * f64::ROUNDOFF);
        std::mem::swap(&mut sums, &mut next);
    }
    sums.into_iter().skip(1).take(start.len()).map(move |value| Near { value, tolerance })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::super::cpu::sweep;
    use super::*;
    use crate::harness::Problem;
    use crate::{StencilSettings, Weights};

    /// Runs `sweeps` sweeps, of which `sabotage(done, grids)` may spoil any, and checks them.
    fn run<T: Real>(
        shape: Shape,
        settings: StencilSettings,
        sweeps: u32,
        sabotage: impl Fn(u32, &mut Grids<Cpu, T>),
    ) -> Result<Vec<T>> {
        let cpu = Cpu::open().unwrap();
        let mut grids = Grids::<Cpu, T>::new(&cpu, Layout::undivided(shape), settings, 3)?;
        grids.reset()?;
        for done in 1..=sweeps {
            sweep(&mut grids);
            sabotage(done, &mut grids);
        }
        grids.check(Checker { cpu: &cpu, max_examples: 1 }).map(|()| grids.current.to_vec())
    }

    const SHAPE: Shape = Shape { rows: 37, columns: 53 };

    #[test]
    fn an_f32_run_far_past_its_overflow_stays_finite_and_alive() {
        let grid = run::<f32>(SHAPE, StencilSettings::default(), 5000, |_, _| ()).unwrap();
        let largest = grid.iter().copied().fold(0.0, f32::max);
        assert!((0.25..2.0).contains(&largest), "{largest}");
    }

    #[test]
    fn scaling_changes_only_the_exponent() {
        let settings = StencilSettings { halo: 2.0, ..StencilSettings::default() };
        let scaled = run::<f64>(Shape::square(100), settings, 30, |_, _| ()).unwrap();
        // SHOC's definition, with a stored halo and no scaling.
        let start = crate::random::Random::positive(3, 0);
        let inside = |i: usize| (1..=100).contains(&(i / 102)) && (1..=100).contains(&(i % 102));
        let mut plain: Vec<f64> = (0..102 * 102)
            .map(|i| if inside(i) { start.at((i / 102 - 1) * 100 + i % 102 - 1) } else { 2.0 })
            .collect();
        for _ in 0..30 {
            let ring = |i: usize, offsets: [usize; 2]| {
                offsets.iter().map(|o| plain[i - o] + plain[i + o]).sum::<f64>()
            };
            let new = |i| 0.25 * plain[i] + 0.15 * ring(i, [1, 102]) + 0.05 * ring(i, [101, 103]);
            plain = (0..plain.len()).map(|i| if inside(i) { new(i) } else { 2.0 }).collect();
        }
        let interior = (0..plain.len()).filter(|&i| inside(i)).map(|i| plain[i]);
        assert!(interior.zip(scaled).all(|(plain, scaled)| (plain / scaled - 4.0).abs() < 1e-12));
    }

    #[test]
    fn a_skipped_sweep_in_the_middle_is_caught() {
        let skip = |done, grids: &mut Grids<Cpu, f32>| {
            if done == 500 {
                std::mem::swap(&mut grids.current, &mut grids.previous);
            }
        };
        let message = run(SHAPE, StencilSettings::default(), 1000, skip).unwrap_err().to_string();
        assert!(
            message.starts_with("one of 1000 sweeps, but not the last, went wrong"),
            "{message}"
        );
    }

    #[test]
    fn one_slightly_wrong_cell_is_caught_early_in_f64_and_last_in_f32() {
        let nudge_f64 = |done, grids: &mut Grids<Cpu, f64>| {
            grids.current[900] += if done == 2 { 1e-6 } else { 0.0 }
        };
        assert!(run(SHAPE, StencilSettings::default(), 1000, nudge_f64).is_err());
        let nudge_f32 = |done, grids: &mut Grids<Cpu, f32>| {
            grids.current[900] += if done == 1000 { 1e-5 } else { 0.0 }
        };
        assert!(run(SHAPE, StencilSettings::default(), 1000, nudge_f32).is_err());
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 400, ..Default::default() })]
        #[test]
        fn right_runs_pass_with_any_shape_weights_and_halo(
            rows in prop_oneof![1..4usize, 1..40usize],
            columns in prop_oneof![1..4usize, 1..40usize],
            weights in prop::array::uniform3(prop_oneof![Just(0.0), -1.0..1.0, 0.0..0.2, 1e-6..1e-5, -1e6..1e6]),
            halo in prop_oneof![Just(0.0), -3.0..3.0, -1e6..1e6],
            sweeps in prop_oneof![1..4u32, 1..300u32],
        ) {
            let [center, cardinal, diagonal] = weights;
            let settings = StencilSettings { weights: Weights { center, cardinal, diagonal }, halo, ..Default::default() };
            prop_assert_eq!(run::<f32>(Shape { rows, columns }, settings, sweeps, |_, _| ()).err(), None);
            prop_assert_eq!(run::<f64>(Shape { rows, columns }, settings, sweeps, |_, _| ()).err(), None);
        }
    }
}
