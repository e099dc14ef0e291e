//! Blocks of column-major matrices in host memory, and their product on the `gemm` crate's kernels.

use std::marker::PhantomData;
use std::ops::Range;

use gemm_common::Parallelism;
use rankwise_compute::Cpu;

use crate::number::Real;

/// Waking a thread pays only if it gets about this many multiply-adds.
const MIN_WORK_PER_THREAD: usize = 1 << 20;

/// A view of a rectangle in a matrix. `Borrow` is `&[T]` or `&mut [T]`, and the view has the same
/// rights to its elements as that slice would.
#[derive(Clone, Copy)]
pub(crate) struct View<T, Borrow> {
    start: *mut T,
    rows: usize,
    columns: usize,
    /// The distance between the starts of two columns.
    stride: usize,
    borrow: PhantomData<Borrow>,
}

pub(crate) type Block<'a, T> = View<T, &'a [T]>;
pub(crate) type BlockMut<'a, T> = View<T, &'a mut [T]>;
type TileWork<'a, T> = dyn Fn(Range<usize>, Range<usize>, BlockMut<T>) + Sync + 'a;

// SAFETY: a view gives the same access as its `Borrow`.
unsafe impl<T, Borrow: Send> Send for View<T, Borrow> {}
// SAFETY: as above.
unsafe impl<T, Borrow: Sync> Sync for View<T, Borrow> {}

impl<T, Borrow> View<T, Borrow> {
    fn whole(start: *mut T, len: usize, rows: usize) -> Self {
        Self { start, rows, columns: len / rows, stride: rows, borrow: PhantomData }
    }

    /// Makes a second view of some of the elements. The caller must uphold the rules of borrowing.
    fn alias<B>(&self, rows: Range<usize>, columns: Range<usize>) -> View<T, B> {
        assert!(rows.start <= rows.end && rows.end <= self.rows);
        assert!(columns.start <= columns.end && columns.end <= self.columns);
        View {
            start: self.start.wrapping_add(columns.start * self.stride + rows.start),
            rows: rows.len(),
            columns: columns.len(),
            stride: self.stride,
            borrow: PhantomData,
        }
    }

    pub(crate) fn rows(&self) -> usize {
        self.rows
    }

    pub(crate) fn columns(&self) -> usize {
        self.columns
    }

    /// Returns the rows above `row`, and the rest.
    pub(crate) fn split_rows(self, row: usize) -> (Self, Self) {
        (self.alias(0..row, 0..self.columns), self.alias(row..self.rows, 0..self.columns))
    }

    /// Returns the columns left of `column`, and the rest.
    pub(crate) fn split_columns(self, column: usize) -> (Self, Self) {
        (self.alias(0..self.rows, 0..column), self.alias(0..self.rows, column..self.columns))
    }

    pub(crate) fn view(&self) -> Block<'_, T> {
        self.alias(0..self.rows, 0..self.columns)
    }

    #[inline(always)]
    pub(crate) fn column(&self, column: usize) -> &[T] {
        assert!(column < self.columns);
        // SAFETY: the column lies inside the view.
        unsafe { std::slice::from_raw_parts(self.start.add(column * self.stride), self.rows) }
    }
}

impl<'a, T> Block<'a, T> {
    pub(crate) fn new(elements: &'a [T], rows: usize) -> Self {
        Self::whole(elements.as_ptr().cast_mut(), elements.len(), rows)
    }
}

impl<'a, T: Real> BlockMut<'a, T> {
    pub(crate) fn new(elements: &'a mut [T], rows: usize) -> Self {
        Self::whole(elements.as_mut_ptr(), elements.len(), rows)
    }

    pub(crate) fn view_mut(&mut self) -> BlockMut<'_, T> {
        self.alias(0..self.rows, 0..self.columns)
    }

    #[inline(always)]
    pub(crate) fn column_mut(&mut self, column: usize) -> &mut [T] {
        assert!(column < self.columns);
        // SAFETY: the column lies inside the view, which is borrowed exclusively.
        unsafe { std::slice::from_raw_parts_mut(self.start.add(column * self.stride), self.rows) }
    }

    /// Cuts the block into a grid of tiles, and calls `work(rows, columns, tile)` for each on a
    /// thread of its own. A single tile stays on this thread.
    pub(crate) fn for_each_tile(self, cpu: &Cpu, [down, across]: [usize; 2], work: &TileWork<T>) {
        if down * across == 1 {
            return work(0..self.rows, 0..self.columns, self);
        }
        let height = self.rows.div_ceil(down);
        let width = self.columns.div_ceil(across);
        let cut =
            |len: usize, step: usize| (0..len).step_by(step).map(move |at| at..len.min(at + step));
        let tiles: Vec<_> =
            itertools::iproduct!(cut(self.columns, width), cut(self.rows, height)).collect();
        cpu.map_chunks(&tiles, 1, |_, tiles| {
            for (columns, rows) in tiles {
                // The tiles do not overlap, so each may be borrowed exclusively.
                work(rows.clone(), columns.clone(), self.alias(rows.clone(), columns.clone()));
            }
        });
    }
}

/// Returns how many of the CPU's threads are worth waking for `work` multiply-adds.
pub(crate) fn threads_for(cpu: &Cpu, work: usize) -> usize {
    (work / MIN_WORK_PER_THREAD).clamp(1, cpu.threads())
}

/// The effect of a product on the matrix C.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Update {
    /// C = A B
    Replace,
    /// C = C - A B
    Subtract,
}

/// Multiplies with one tile of C on each of `threads` threads, which is faster than the `gemm`
/// crate's own threading.
pub(crate) fn multiply<T: Real>(
    cpu: &Cpu,
    threads: usize,
    c: BlockMut<T>,
    update: Update,
    a: Block<T>,
    b: Block<T>,
) {
    assert!(a.rows == c.rows && b.columns == c.columns && a.columns == b.rows);

    // The tiles that are closest to square read the least of A and B.
    let grids = (1..=threads).filter(|&down| threads.is_multiple_of(down));
    let down = grids.min_by_key(|down| c.rows * (threads / down) + c.columns * down).unwrap_or(1);
    let subtracts = update == Update::Subtract;
    c.for_each_tile(cpu, [down, threads / down], &|rows, columns, c| {
        let a: Block<T> = a.alias(rows, 0..a.columns);
        let b: Block<T> = b.alias(0..b.rows, columns);
        // The kernel takes the sizes, then C, A and B with their strides, the factors of C and of A B,
        // and three flags that conjugate complex numbers.
        // SAFETY: the three views are valid and fit each other, and C is borrowed exclusively.
        unsafe {
            T::gemm_kernel()(
                c.rows,
                c.columns,
                a.columns,
                c.start,
                c.stride.cast_signed(),
                1,
                subtracts,
                a.start,
                a.stride.cast_signed(),
                1,
                b.start,
                b.stride.cast_signed(),
                1,
                T::from_f64(1.0),
                T::from_f64(if subtracts { -1.0 } else { 1.0 }),
                false,
                false,
                false,
                Parallelism::None,
            );
        }
    });
}
