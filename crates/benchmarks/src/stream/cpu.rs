//! STREAM's loops on the host's cores.

use rankwise_compute::{Cpu, stream_out, vectorized};

use super::problem::{Arrays, FACTOR, Loop, Stream};
use crate::failure::Result;
use crate::harness::{Harness, Method};
use crate::number::{Real, elements_per_page};

impl Stream for Cpu {
    fn methods<'a, T: Real>(
        harness: &Harness<'a, Self>,
        which: Loop,
    ) -> Result<Vec<Method<'a, Arrays<Self, T>>>> {
        let cpu = harness.device;
        let factor = T::from_f64(FACTOR);
        Ok(match which {
            Loop::Copy => elementwise(cpu, |a, _| a),
            Loop::Add => elementwise(cpu, |a, b| a + b),
            Loop::Triad => elementwise(cpu, move |a, b| a + factor * b),
            Loop::Dot => vec![Method::new(
                "vector sums",
                move |Arrays { a, b, sum, .. }: &mut Arrays<Cpu, T>| {
                    let shares = cpu.map_chunks(a, elements_per_page::<T>(), |start, a| {
                        dot(a, &b[start..][..a.len()])
                    });
                    sum[0] = T::from_f64(shares.iter().sum());
                    Ok(())
                },
            )],
        })
    }
}

/// Builds two methods for a loop. Streaming stores win where the memory bus is the limit, and
/// ordinary stores where a few cores are.
fn elementwise<'a, T: Real>(
    cpu: &'a Cpu,
    compute: impl Fn(T, T) -> T + Copy + Sync + 'a,
) -> Vec<Method<'a, Arrays<Cpu, T>>> {
    let method = |name, streaming: bool| {
        Method::new(name, move |Arrays { a, b, out, .. }: &mut Arrays<Cpu, T>| {
            cpu.map_chunks_mut(out, elements_per_page::<T>(), |start, out| {
                let (a, b) = (&a[start..], &b[start..]);
                vectorized(
                    #[inline(always)]
                    || {
                        if streaming {
                            stream_out(
                                out,
                                #[inline(always)]
                                |at, line| fill(line, &a[at..], &b[at..], compute),
                            );
                        } else {
                            fill(out, a, b, compute);
                        }
                    },
                );
            });
            Ok(())
        })
    };
    vec![method("ordinary stores", false), method("streaming stores", true)]
}

#[inline(always)]
fn fill<T: Real>(out: &mut [T], a: &[T], b: &[T], compute: impl Fn(T, T) -> T) {
    let (a, b) = (&a[..out.len()], &b[..out.len()]);
    for (out, (&a, &b)) in out.iter_mut().zip(a.iter().zip(b)) {
        *out = compute(a, b);
    }
}

fn dot<T: Real>(a: &[T], b: &[T]) -> f64 {
    const LANES: usize = 32;
    /// Sums move to f64 after this many products, before f32 loses accuracy.
    const BLOCK: usize = 256 * LANES;
    vectorized(
        #[inline(always)]
        || {
            let mut total = 0.0;
            for (a, b) in a.chunks(BLOCK).zip(b.chunks(BLOCK)) {
                let ((a, a_tail), (b, b_tail)) = (a.as_chunks::<LANES>(), b.as_chunks::<LANES>());
                let mut sums = [T::zeroed(); LANES];
                for (a, b) in a.iter().zip(b) {
                    for lane in 0..LANES {
                        sums[lane] = sums[lane] + a[lane] * b[lane];
                    }
                }
                let tail = a_tail.iter().zip(b_tail).map(|(&a, &b)| a * b);
                total += sums.into_iter().chain(tail).map(T::to_f64).sum::<f64>();
            }
            total
        },
    )
}
