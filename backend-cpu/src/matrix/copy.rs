//! Choosing how to copy a matrix, and the ways that need no SIMD.

use std::ptr;

use tilepipe_tile::{DType, Float, with_element};

use super::Matrix;
use super::vector::{Convert, EveryOther, Fill, Transpose};
use crate::simd::Isa;

/// Copies `source` to `destination`, converting between float types. Between two 16-bit matrices
/// of different layouts, a signalling NaN may become quiet.
///
/// # Safety
///
/// The two have one shape, and either one type or float types. Every element of `source` is
/// readable; every element of `destination` is writable, and overlaps no other element of either.
pub unsafe fn copy(isa: Isa, mut destination: Matrix, mut source: Matrix) {
    debug_assert_eq!(destination.rows, source.rows);
    debug_assert_eq!(destination.cols, source.cols);
    if source.rows == 0 || source.cols == 0 {
        return;
    }
    if source.rows > 1 && destination.row_stride == 1 {
        (destination, source) = (destination.transposed(), source.transposed());
    }
    if let (Some(to), Some(from)) = (destination.flattened(), source.flattened()) {
        (destination, source) = (to, from);
    }
    let same_type = destination.dtype == source.dtype;
    let in_rows = destination.has_contiguous_rows();
    // SAFETY: each way touches just the elements that the caller vouches for.
    unsafe {
        if source.row_stride == 0
            && source.rows >= 32
            && same_type
            && let Some(run) = destination.flattened()
        {
            let first = |matrix: Matrix| matrix.block(0..1, 0..source.cols);
            copy(isa, first(destination), first(source));
            repeat(run, source.cols);
        } else if in_rows && source.has_contiguous_rows() {
            // Short rows of `f32`, as in packing, are quicker without a call for each.
            if same_type && (source.dtype != DType::F32 || source.cols > 1024) {
                copy_rows(destination, source);
            } else {
                isa.dispatch(Convert(destination, source));
            }
        } else if in_rows && source.col_stride == 0 && as_floats(source).dtype.is_float() {
            isa.dispatch(Fill(as_floats(destination), as_floats(source)));
        } else if in_rows && source.col_stride == 2 && same_type && source.dtype.size() == 4 {
            isa.dispatch(EveryOther(destination, source));
        } else if in_rows && is_worth_transposing(source) {
            isa.dispatch(Transpose(as_floats(destination), as_floats(source)));
        } else if same_type {
            with_element!(source.dtype, T => copy_elements::<T>(destination, source));
        } else {
            convert_elements(destination, source);
        }
    }
}

fn is_worth_transposing(source: Matrix) -> bool {
    source.row_stride == 1
        && as_floats(source).dtype.is_float()
        && source.rows.min(source.cols) >= 4
}

/// 32-bit integers can pass through float registers unharmed.
fn as_floats(matrix: Matrix) -> Matrix {
    match matrix.dtype.size() {
        4 => Matrix {
            dtype: DType::F32,
            ..matrix
        },
        _ => matrix,
    }
}

/// Fills a row with copies of its first `period` elements, doubling them while they stay in cache.
///
/// # Safety
///
/// The row is contiguous and writable, and `period` is at least 1.
unsafe fn repeat(row: Matrix, period: usize) {
    let (start, size) = (row.pointer.cast_mut(), row.dtype.size());
    let (mut filled, mut piece) = (period, period);
    while filled < row.cols {
        piece = if filled <= 1024 { filled } else { piece };
        let count = piece.min(row.cols - filled);
        // SAFETY: no more elements are copied than are filled, or are left.
        unsafe { ptr::copy_nonoverlapping(start, start.add(filled * size), count * size) };
        filled += count;
    }
}

/// # Safety
///
/// As for [`copy`], with one type and contiguous rows.
unsafe fn copy_rows(destination: Matrix, source: Matrix) {
    let bytes = source.cols * source.dtype.size();
    for row in 0..source.rows {
        let to = destination.at(row, 0).cast_mut();
        // SAFETY: the caller's promise.
        unsafe { ptr::copy_nonoverlapping(source.at(row, 0), to, bytes) };
    }
}

/// # Safety
///
/// As for [`copy`], with one type, of the size of `T`.
unsafe fn copy_elements<T: Copy>(destination: Matrix, source: Matrix) {
    let is_fill = destination.col_stride == 1 && source.col_stride == 0;
    for row in 0..source.rows {
        let to = destination.at(row, 0).cast::<T>().cast_mut();
        let from = source.at(row, 0).cast::<T>();
        // SAFETY: the caller's promise.
        unsafe {
            if is_fill {
                let value = from.read_unaligned();
                (0..source.cols).for_each(|col| to.add(col).write(value));
                continue;
            }
            for col in 0..source.cols as isize {
                let value = from.offset(col * source.col_stride).read_unaligned();
                to.offset(col * destination.col_stride).write(value);
            }
        }
    }
}

/// # Safety
///
/// As for [`copy`], with float types.
unsafe fn convert_elements(destination: Matrix, source: Matrix) {
    for row in 0..source.rows {
        for col in 0..source.cols {
            let (to, from) = (destination.at(row, col).cast_mut(), source.at(row, col));
            // SAFETY: the caller's promise.
            unsafe {
                let value =
                    with_element!(source.dtype, F: Float => from.cast::<F>().read().widen());
                with_element!(destination.dtype, F: Float => to.cast::<F>().write(F::narrow(value)));
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::matrix::testing::{FLOATS, Layout, Owned, Random};

    #[test]
    fn copies_every_layout_and_type_and_nothing_else() {
        let mut random = Random::new(1);
        let conversions = FLOATS.iter().flat_map(|&to| FLOATS.map(|from| (to, from)));
        let others = DType::ALL.iter().filter(|dtype| !dtype.is_float());
        let others = others.map(|&dtype| (dtype, dtype));
        let pairs: Vec<_> = conversions.chain(others).collect();
        for isa in Isa::available() {
            for &(to, from) in pairs.iter().cycle().take(1500) {
                let sizes = [0, 1, 3, 4, 16, 17, 32, 37];
                let (rows, cols) = (random.pick(&sizes), random.pick(&sizes));
                let layouts = (random.pick(&Layout::WRITABLE), random.pick(&Layout::ALL));
                let source = Owned::random(&mut random, from, rows, cols, layouts.1);
                let destination = Owned::random(&mut random, to, rows, cols, layouts.0);
                // SAFETY: two separate allocations of one shape.
                unsafe { copy(isa, destination.matrix, source.matrix) };
                let case = format!("{isa} {from} to {to} {rows}x{cols} {layouts:?}");
                for (row, col) in (0..rows).flat_map(|row| (0..cols).map(move |col| (row, col))) {
                    let value = source.get(row, col);
                    let expected = match to.is_float() {
                        true => {
                            with_element!(to, F: Float => F::narrow(value as f32).widen().into())
                        }
                        false => value,
                    };
                    assert_eq!(destination.get(row, col), expected, "{case}");
                }
                assert!(destination.guards_are_intact(), "{case}");
            }
        }
    }
}
