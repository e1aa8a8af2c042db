//! What Fixpipe does to sums on their way out: ReLU, then scaling.
#![allow(unsafe_code)]

use tilepipe_tile::DType::{self, F32};
use tilepipe_tile::Result;
use tilepipe_tile::backend::{Base, Scaling, Transfer};
use tilepipe_tile::error::ArgumentError;
use tilepipe_tile::expr::Rounding;

use super::CpuCore;
use super::queues::same_shape;
use super::tiles::{Storage, Tiles};
use crate::matrix::Matrix;
use crate::simd::{Simd, Task};

impl CpuCore {
    /// A new block with `sums` as `transfer` changes them. Scaled ones are `i8`, or `f32` that
    /// the copy then narrows.
    pub(super) fn fixpipe(
        &self,
        tiles: &mut Tiles,
        transfer: &Transfer<'_, i64>,
        sums: Matrix,
    ) -> Result<Storage> {
        let Base::Tile(tile) = transfer.source.base else {
            unreachable!("the source is an accumulator")
        };
        let scales = transfer
            .scaling
            .map(|scaling| self.scales(tiles, transfer, scaling, sums));
        let (info, scales) = (self.slot(tile).0, scales.transpose()?);
        let in_rows = sums.col_stride == 1;
        let mut result = match in_rows {
            true => tiles.fresh(info, [sums.rows, sums.cols])?,
            false => tiles.fresh_columns(info, [sums.rows, sums.cols])?,
        };
        if scales.is_some() {
            let is_quantised = transfer.destination.dtype == DType::I8;
            result.matrix.dtype = if is_quantised { DType::I8 } else { F32 };
        }
        let oriented = |matrix: Matrix| matrix.transposed_if(!in_rows);
        let spread = |scales: &Vec<f32>| {
            Matrix::row_major(scales.as_ptr().cast(), F32, sums.rows, sums.cols, 0)
        };
        self.context().isa.dispatch(Fixpipe {
            to: oriented(result.matrix),
            sums: oriented(sums),
            relu: transfer.relu,
            scales: scales.as_ref().map(spread).map(oriented),
        });
        Ok(result)
    }

    /// The scale of each column of `sums`.
    fn scales(
        &self,
        tiles: &mut Tiles,
        transfer: &Transfer<'_, i64>,
        scaling: &Scaling<i64>,
        sums: Matrix,
    ) -> Result<Vec<f32>> {
        match scaling {
            Scaling::Uniform(bits) => (0..sums.cols).map(|col| scale(*bits as u32, col)).collect(),
            Scaling::PerColumn(view) => {
                let expected = [1, 2 * sums.cols as i64];
                same_shape(self.name_of(view), "the copy", view.shape(), expected)?;
                let words = self.source(tiles, transfer.site, view)?;
                // SAFETY: `words` keeps its two `i32` for each column readable.
                let bits = |col| unsafe { words.matrix.at(0, 2 * col).cast::<u32>().read() };
                (0..sums.cols).map(|col| scale(bits(col), col)).collect()
            }
        }
    }
}

fn scale(bits: u32, col: usize) -> Result<f32> {
    let scale = f32::from_bits(bits & !0x1fff);
    if scale == 0.0 || scale.is_normal() {
        return Ok(scale);
    }
    let refusal = ArgumentError::Option {
        option: format!("the scale of column {col}"),
        value: format!("{:e}", f32::from_bits(bits)),
        allowed: "finite and not subnormal".into(),
    };
    Err(refusal.into())
}

/// Three matrices of one shape. `sums` has contiguous rows, and `to` rows of whole registers.
struct Fixpipe {
    to: Matrix,
    sums: Matrix,
    relu: bool,
    /// With contiguous rows, or one scale for each row.
    scales: Option<Matrix>,
}

impl Task for Fixpipe {
    type Output = ();

    #[inline(always)]
    fn run<S: Simd>(self, simd: S) {
        for row in 0..self.to.rows {
            for col in (0..self.to.cols).step_by(S::WIDTH) {
                // SAFETY: `CpuCore::fixpipe`, which alone makes this task, keeps the matrices alive.
                unsafe { self.register(simd, row, col) };
            }
        }
    }
}

impl Fixpipe {
    #[inline(always)]
    unsafe fn register<S: Simd>(&self, simd: S, row: usize, col: usize) {
        let (count, to) = (
            S::WIDTH.min(self.to.cols - col),
            self.to.at(row, col).cast_mut(),
        );
        // SAFETY: `count` elements are left in each row, and a whole register in that of `to`.
        unsafe {
            let sums = simd.load_float_partial(self.sums.at(row, col), F32, count);
            if self.sums.dtype == F32 {
                return simd.store_float(to, F32, simd.max(simd.splat(0.0), sums));
            }
            let least = simd.splat_int(if self.relu { 0 } else { i32::MIN });
            let sums = simd.max_int(simd.to_bits(sums), least);
            let scales = match self.scales {
                None => return simd.store_int(to, sums),
                Some(all) if all.col_stride == 0 => simd.splat(*all.at(row, col).cast()),
                Some(all) => simd.load_float_partial(all.at(row, col), F32, count),
            };
            let scaled = simd.mul(simd.int_to_float(sums), scales);
            if self.to.dtype == F32 {
                return simd.store_float(to, F32, scaled);
            }
            let clamped = simd.min(simd.max(scaled, simd.splat(-128.0)), simd.splat(127.0));
            simd.store_bytes(
                to,
                simd.float_to_int(simd.round(Rounding::Nearest, clamped)),
            );
        }
    }
}
