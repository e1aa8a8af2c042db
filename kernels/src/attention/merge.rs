//! Joining two results of attention over different keys.

use std::marker::PhantomData;

use tilepipe_tile::prelude::*;

use super::output::log_add_exp;
use super::scoring::HIDDEN;

/// What attention would give on the keys of `a` and of `b` together.
///
/// `out_a`, `out_b` and `out` are `[.., R, Dv]`, and `lse_a`, `lse_b` and `lse` are `f32`
/// `[.., 1, R]`. A row whose `lse` is minus infinity counts for nothing, whatever it holds.
#[derive(Clone, Copy, Debug, Default)]
pub struct MergeAttention<T>(PhantomData<T>);

impl<T: Float> MergeAttention<T> {
    /// The kernel.
    pub fn new() -> Self {
        Self(PhantomData)
    }
}

impl<T: Float> Kernel for MergeAttention<T> {
    type Plan = [usize; 2];

    fn name(&self) -> &str {
        "merge_attention"
    }

    fn plan(&self, chip: &Chip, shapes: &Shapes) -> Result<[usize; 2]> {
        Fit::Elements("out").plan(self, chip, shapes)
    }

    fn run<B: Backend>(&self, &tile: &[usize; 2], pipe: &Pipe<'_, B>) -> Result<()> {
        let out = pipe.copy_out::<T>("out", tile)?;
        let ([rows, cols], line) = (out.matrix_shape(), [1, tile[0]]);
        let leading = out.extents().iter().rev().skip(2).rev().copied();
        let lse_shape: Vec<_> = leading.chain([1.into(), rows]).collect();
        let lse = pipe.copy_out::<f32>("lse", line)?;
        pipe.require_shape(&lse.tensor, &lse_shape[..])?;
        let part = |out_name, lse_name| -> Result<_> {
            let values = pipe.copy_in::<T>(out_name, out.extents(), tile)?;
            Ok((values, pipe.copy_in::<f32>(lse_name, &lse_shape[..], line)?))
        };
        let parts = [part("out_a", "lse_a")?, part("out_b", "lse_b")?];
        let shares = ["share_a", "share_b"].map(|name| pipe.scratch::<f32>(name, line));
        // Rows without columns still have an `lse`.
        let blocks = tilepipe_tile::Blocks::new(out.matrix_count(), [rows, cols.max(1)], tile);
        pipe.for_tiles(blocks, |core, block| {
            let of_lse = Block::new(block.matrix(), Span::new(0, 1), block.rows());
            let [lse_a, lse_b] = parts.each_ref().map(|(_, lse)| lse.fetch(core, of_lse));
            core.when(block.cols().start().equals(0), |core| {
                lse.store(core, of_lse, log_add_exp(lse_a.view(), lse_b.view()));
            });
            // The weight of a part, or -1 if it has no keys.
            let share = |to, own: View<'_, B, f32, VecIn>, other: View<'_, B, f32, VecIn>| {
                let weight = ((other - own).exp() + 1.0).recip();
                core.set(to, select(own.differs(HIDDEN), weight, -1.0))
                    .per_row()
            };
            let share_a = share(&shares[0], lse_a.view(), lse_b.view());
            let share_b = share(&shares[1], lse_b.view(), lse_a.view());
            let block = block.with_cols(Span::between(
                block.cols().start(),
                block.cols().end().min(cols),
            ));
            let [a, b] = parts
                .each_ref()
                .map(|(values, _)| values.fetch(core, block));
            let from_a = select(share_a.differs(-1.0), &a * share_a, 0.0);
            out.store(
                core,
                block,
                from_a + select(share_b.differs(-1.0), &b * share_b, 0.0),
            );
            core.free(([lse_a, lse_b], [a, b]))
        })
    }
}
