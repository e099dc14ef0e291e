//! Vector instructions, chosen at run time: one binary serves nodes with different CPUs.

use crate::Element;

/// Runs `work` compiled for the widest vectors of this CPU.
///
/// Only code that is inlined into it benefits, so mark the closure `#[inline(always)]`.
#[inline(always)]
pub fn vectorized<R>(work: impl FnOnce() -> R) -> R {
    pulp::Arch::new().dispatch(work)
}

/// Fills `out` a cache line at a time with stores that bypass the cache, which saves reading each
/// line before it is overwritten. `fill(start, line)` computes the elements from `start` on.
#[inline(always)]
pub fn stream_out<T: Element>(out: &mut [T], fill: impl Fn(usize, &mut [T])) {
    let (head, lines, tail) = bytemuck::pod_align_to_mut::<T, Line>(out);
    fill(0, head);
    let mut start = head.len();
    for destination in lines {
        let mut line = Line([0; 64]);
        fill(start, bytemuck::cast_slice_mut(std::slice::from_mut(&mut line)));
        destination.store_past_cache(line);
        start += size_of::<Line>() / size_of::<T>();
    }
    fill(start, tail);
    #[cfg(target_arch = "x86_64")]
    // SAFETY: SSE is part of x86-64. The fence orders the streamed stores before later accesses.
    unsafe {
        std::arch::x86_64::_mm_sfence();
    }
}

#[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C, align(64))]
struct Line([u8; 64]);

impl Line {
    #[cfg(target_arch = "x86_64")]
    #[inline(always)]
    fn store_past_cache(&mut self, line: Self) {
        use std::arch::x86_64::{__m128i, _mm_stream_si128};
        let destination: &mut [__m128i; 4] = bytemuck::cast_mut(self);
        for (to, from) in destination.iter_mut().zip(bytemuck::cast::<_, [__m128i; 4]>(line)) {
            // SAFETY: `to` is aligned and writable, and `stream_out` fences before anything reads it.
            unsafe { _mm_stream_si128(to, from) };
        }
    }

    /// Arm server cores notice by themselves that whole lines are being written.
    #[cfg(not(target_arch = "x86_64"))]
    #[inline(always)]
    fn store_past_cache(&mut self, line: Self) {
        *self = line;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn streaming_writes_every_element_whatever_the_alignment() {
        for (skip, len) in [(0, 0), (1, 3), (3, 16), (5, 100)] {
            let mut values = vec![u32::MAX; skip + len];
            stream_out(&mut values[skip..], |start, line| {
                for (value, index) in line.iter_mut().zip(start as u32..) {
                    *value = index;
                }
            });
            assert!(values[skip..].iter().copied().eq(0..len as u32));
        }
    }
}
