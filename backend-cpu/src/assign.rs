//! Copying one view to another, whatever their strides, on the threads of the caller's pool.
#![allow(unsafe_code)]

use std::cmp::Reverse;

use tilepipe_tile::{AnyView, AnyViewMut};

use crate::Isa;
use crate::launch::{Forecast, distribute};
use crate::matrix::{Matrix, copy};

/// The elements of one task. Both of its blocks stay in cache while it transposes.
const BLOCK: usize = 32 << 10;

/// The columns of a block that is transposed.
const SIDE: usize = 128;

/// An axis's length, and its strides in the destination and the source.
#[derive(Clone, Copy)]
struct Axis(usize, [isize; 2]);

/// The first matrix of the destination and of the source.
struct Matrices([Matrix; 2]);

// SAFETY: `assign` only reads the source, and gives each element of the destination to one task.
unsafe impl Sync for Matrices {}

/// Copies `source` to `destination`, in parallel and in blocks that suit the caches.
///
/// # Panics
///
/// If their types or shapes differ.
pub fn assign(destination: &mut AnyViewMut<'_>, source: &AnyView<'_>) {
    let dtype = source.dtype();
    assert_eq!(
        (destination.dtype(), destination.shape()),
        (dtype, source.shape())
    );
    if source.shape().contains(&0) {
        return;
    }
    let (outer, [rows, cols]) = arrange(destination, source);
    let pointers = [destination.as_mut_ptr().cast_const(), source.as_ptr()];
    let first = &Matrices([0, 1].map(|side| Matrix {
        pointer: pointers[side],
        dtype,
        rows: rows.0,
        cols: cols.0,
        row_stride: rows.1[side],
        col_stride: cols.1[side],
    }));
    let is_transposed = rows.0 > 1 && rows.1[1].unsigned_abs() < cols.1[1].unsigned_abs();
    let width = match is_transposed {
        true => cols.0.min(SIDE.max(BLOCK / rows.0)),
        false => cols.0.min(BLOCK),
    };
    let height = rows.0.min(BLOCK / width);
    let counts = [rows.0.div_ceil(height), cols.0.div_ceil(width)];
    let blocks: usize = outer.iter().map(|axis| axis.0).chain(counts).product();
    let (per_task, isa) = (
        BLOCK / (height * width),
        Isa::detect().unwrap_or_else(|_| Isa::best()),
    );
    let copy_block = |block: usize| {
        let (top, left) = (
            block / counts[1] % counts[0] * height,
            block % counts[1] * width,
        );
        let (mut pair, mut rest) = ({ first }.0, block / (counts[0] * counts[1]));
        for &Axis(len, strides) in outer.iter().rev() {
            for (matrix, stride) in pair.iter_mut().zip(strides) {
                let offset = (rest % len) as isize * stride * dtype.size() as isize;
                matrix.pointer = matrix.pointer.wrapping_offset(offset);
            }
            rest /= len;
        }
        let [to, from] = pair.map(|it| {
            it.block(
                top..rows.0.min(top + height),
                left..cols.0.min(left + width),
            )
        });
        // SAFETY: these are the same block of two views of one type and shape. The destination is
        // borrowed mutably, so its elements overlap neither each other nor the source's.
        unsafe { copy(isa, to, from) };
    };
    let outcome = distribute(blocks.div_ceil(per_task), &Forecast::default(), &|next| {
        while let Some(task) = next() {
            (task * per_task..blocks.min((task + 1) * per_task)).for_each(copy_block);
        }
        Ok(())
    });
    outcome.expect("no task fails");
}

/// Joins the axes that can be joined. Returns the outer ones, and the two of a matrix: its columns
/// lie closest in the destination, and its rows are the closest of the others in the source.
fn arrange(destination: &AnyViewMut<'_>, source: &AnyView<'_>) -> (Vec<Axis>, [Axis; 2]) {
    let strides = destination.strides().iter().zip(source.strides());
    let axes = (source.shape().iter().zip(strides)).filter(|&(&len, _)| len > 1);
    let mut axes: Vec<_> = (axes.map(|(&len, (&to, &from))| Axis(len, [to, from]))).collect();
    axes.sort_unstable_by_key(|axis| Reverse(axis.1[0].unsigned_abs()));
    axes.dedup_by(|inner, outer| {
        let spans = (inner.1).map(|stride| stride.checked_mul(inner.0 as isize));
        let joins = spans == outer.1.map(Some);
        if joins {
            *outer = Axis(outer.0 * inner.0, inner.1);
        }
        joins
    });
    let single = Axis(1, [0; 2]);
    let cols = axes.pop().unwrap_or(single);
    let closest = (0..axes.len()).min_by_key(|&at| axes[at].1[1].unsigned_abs().wrapping_sub(1));
    let rows = closest.map_or(single, |at| axes.remove(at));
    (axes, [rows, cols])
}

#[cfg(test)]
mod tests {
    use tilepipe_tile::Element;
    use tilepipe_tile::ndarray::{ArrayD, Axis, IxDyn, Slice};

    use super::*;
    use crate::matrix::testing::Random;

    /// An array of `shape` whose axes lie in memory in a random order, some reversed or with gaps.
    fn scrambled(random: &mut Random, shape: &[usize]) -> ArrayD<i32> {
        let steps: Vec<isize> = shape
            .iter()
            .map(|_| random.pick(&[1, 1, 1, -1, 2]))
            .collect();
        let mut order: Vec<_> = (0..shape.len()).collect();
        order.sort_by_cached_key(|_| random.pick(&[0, 1, 2, 3]));
        let lengths = order.iter().map(|&at| shape[at] * steps[at].unsigned_abs());
        let mut next = 0..;
        let lengths = IxDyn(&lengths.collect::<Vec<_>>());
        let stored = ArrayD::from_shape_simple_fn(lengths, || next.next().unwrap());
        let places = (0..shape.len()).map(|axis| order.iter().position(|&at| at == axis).unwrap());
        let mut array = stored.permuted_axes(places.collect::<Vec<_>>());
        for (axis, &step) in steps.iter().enumerate() {
            array.slice_axis_inplace(Axis(axis), Slice::new(0, None, step));
        }
        array
    }

    #[test]
    #[cfg_attr(miri, ignore = "large")]
    fn copies_between_any_two_layouts() {
        let mut random = Random::new(5);
        let shapes: [&[usize]; 7] = [
            &[],
            &[3, 0],
            &[40_000],
            &[301, 259],
            &[5, 1, 7, 3],
            &[2100, 4, 5],
            &[3, 130, 2, 70],
        ];
        for shape in shapes.iter().cycle().take(42) {
            let (source, mut copy) = (scrambled(&mut random, shape), scrambled(&mut random, shape));
            let repeated = source.slice_each_axis(|axis| match axis.axis.index() {
                0 if axis.len > 0 => Slice::from(..1),
                _ => Slice::from(..),
            });
            for source in [repeated.broadcast(*shape).unwrap(), source.view()] {
                assign(
                    &mut i32::erase_mut(copy.view_mut()),
                    &i32::erase(source.view()),
                );
                assert_eq!(copy, source, "{shape:?}");
            }
        }
    }
}
