//! Floats to integer codes with scales, and back.

mod embedding;
mod rows;
mod weights;

use std::marker::PhantomData;

pub use embedding::QuantizedEmbedding;
use tilepipe_tile::expr::Axis;
use tilepipe_tile::prelude::*;
use tilepipe_tile::stages::Lines;
pub use weights::QuantizeWeights;

pub(crate) use self::rows::{Int8Rows, Pass};
use crate::Activation;

/// `scale = max|x| / 127` and `out = round(x / scale)` for each row, with ties to even.
///
/// `x` and `out`, of `i8`, are `[rows, N]`, and `scale`, of `f32`, is `[rows]`. A row of zeros has
/// scale 0 and codes 0. A NaN or an infinity makes its row's scale NaN or infinite.
#[derive(Clone, Copy, Debug, Default)]
pub struct Quantize<T> {
    gating: Option<Activation>,
    element: PhantomData<T>,
}

impl<T: Float> Quantize<T> {
    /// The kernel.
    pub fn new() -> Self {
        Self::default()
    }

    /// The kernel for `x = activation(gate) * up`, which is never stored. It takes `gate` and `up`
    /// in place of `x`.
    pub fn gated(activation: Activation) -> Self {
        Self {
            gating: Some(activation),
            ..Self::new()
        }
    }

    fn first_input(&self) -> &'static str {
        self.gating.map_or("x", |_| "gate")
    }
}

impl<T: Float> Kernel for Quantize<T> {
    type Plan = [usize; 2];

    fn name(&self) -> &str {
        self.gating.map_or("quantize", |_| "gated_quantize")
    }

    fn plan(&self, chip: &Chip, shapes: &Shapes) -> Result<[usize; 2]> {
        Fit::Lines(self.first_input(), Axis::Row).plan(self, chip, shapes)
    }

    fn run<B: Backend>(&self, &tile: &[usize; 2], pipe: &Pipe<B>) -> Result<()> {
        let out = Int8Rows::declare(pipe, tile)?;
        let input = |name| pipe.copy_in::<T>(name, out.extents(), tile);
        let x = input(self.first_input())?;
        let up = self.gating.map(|_| input("up")).transpose()?;
        let lines = Lines::new(pipe, PerRow, (x, up), tile);
        let bands = lines.bands(&x);
        pipe.vector_phase(
            pipe.cores_for(bands.count().max(1), x.element_count()),
            |core| {
                out.store_empty(core);
                lines.for_bands(core, bands, (), |core, band| {
                    out.store(
                        core,
                        &band,
                        &|core, piece, (x, up), ()| match self.gating.zip(up.as_ref()) {
                            Some((function, up)) => out.keep(core, piece, x.apply(function) * up),
                            None => out.keep(core, piece, x),
                        },
                        &|_, _, _, _| (),
                    )
                })
            },
        )
    }
}
