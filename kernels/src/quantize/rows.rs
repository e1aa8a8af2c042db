//! The end of a kernel that quantises its rows to `i8`.

use tilepipe_tile::prelude::*;
use tilepipe_tile::stages::{Band, CopyOut, Inputs, Statistic};

/// What a pass does with each piece of a band, given its tiles of the inputs and of the weights.
pub type Pass<'a, B, I, W> = &'a (
        dyn Fn(Core<B, Vector>, Block<B>, &<I as Inputs<B>>::Tiles, &<W as Inputs<B>>::Tiles) + Sync
    );

/// The outputs `out` and `scale` of [`Quantize`](super::Quantize).
pub struct Int8Rows<B: Backend> {
    codes: CopyOut<B, i8>,
    scale: CopyOut<B, f32>,
    values: Scratch<B, f32>,
    largest: Scratch<B, f32>,
    partial: Scratch<B, f32>,
}

impl<B: Backend> Int8Rows<B> {
    pub fn declare(pipe: &Pipe<B>, tile: [usize; 2]) -> Result<Self> {
        let codes = pipe.copy_out::<i8>("out", tile)?;
        let scale = pipe.copy_out::<f32>("scale", [1, tile[0]])?;
        let [rows, _] = codes.shape()?;
        pipe.require_shape(&scale, &[rows])?;
        Ok(Self {
            codes,
            scale,
            values: pipe.scratch("values", tile),
            largest: pipe.scratch("largest", [1, tile[0]]),
            partial: pipe.scratch("piece_largest", [1, tile[0]]),
        })
    }

    pub fn extents(&self) -> &[Int<B>] {
        self.codes.extents()
    }

    /// Gives rows of no values, which are in no band, their scale of 0.
    pub fn store_empty(&self, core: Core<B, Vector>) {
        let ([rows, width], [_, height]) = (self.codes.matrix_shape(), self.largest.capacity());
        core.for_tiles(
            width.equals(0).select(rows, 0).tiles(height),
            |core, rows| core.store(&self.scale.queue, self.scale.cols(rows), 0.0),
        )
    }

    /// Takes the floats of one piece.
    pub fn keep(&self, core: Core<B, Vector>, piece: Block<B>, values: impl FloatExpr<B>) {
        core.set(self.values.corner(piece.shape()), values);
    }

    /// Quantises the floats that `compute` gives to [`keep`](Self::keep). Rows that do not fit a tile
    /// are computed twice. `finish` runs once on each piece, after the last read of it.
    pub fn store<I: Inputs<B>, W: Inputs<B>>(
        &self,
        core: Core<B, Vector>,
        band: &Band<B, I, PerRow, W>,
        compute: Pass<B, I, W>,
        finish: Pass<B, I, W>,
    ) {
        let (rows, is_whole) = (band.block().rows(), band.whole().is_some());
        let largest = core.set(self.largest.corner((1, rows.len())), 0.0);
        band.for_pieces(core, |core, piece, inputs, weights| {
            compute(core, piece, inputs, weights);
            let values = self.values.corner(piece.shape());
            core.set(
                largest,
                largest.max(core.row_max(&self.partial, values.abs())),
            );
        });
        let scale: Statistic<B> = core.set(largest, largest / 127.0);
        core.store(&self.scale.queue, self.scale.cols(rows), scale);
        band.for_pieces(core, |core, piece, inputs, weights| {
            if !is_whole {
                compute(core, piece, inputs, weights);
            }
            let codes = (self.values.corner(piece.shape()) / scale.per_row()).round();
            core.store(&self.codes.queue, self.codes.tile(piece), codes);
            finish(core, piece, inputs, weights);
        });
    }
}
