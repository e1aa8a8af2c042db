//! Scaling integer sums on their way out of the cube.

use std::marker::PhantomData;

use super::Core;
use crate::backend::Scaling;
use crate::expr::RuntimeFloat;
use crate::position::CopiesTo;
use crate::prelude::*;
use crate::side::On;
use crate::{Brand, Readable, Writable, always_copy};

/// A type into which [`copy_scaled`](Core::copy_scaled) can turn `i32` sums: `f16` or `i8`.
#[diagnostic::on_unimplemented(
    message = "Fixpipe scales sums into f16 or i8, not into `{Self}`",
    note = "send the i32 sums to the vector side, and multiply `sums.to_float()` there"
)]
pub trait Scaled: Element {}

impl Scaled for f16 {}
impl Scaled for i8 {}

/// What [`copy_scaled`](Core::copy_scaled) multiplies sums by to make a `T`: one `f32` or
/// [`RuntimeFloat`] for all, or one for each column from [`ColumnScales`].
pub struct Scale<'a, B: Backend, T> {
    scaling: Scaling<B::Int>,
    relu: bool,
    output: Brand<&'a T>,
}

always_copy!([B: Backend, T] Scale<'_, B, T>);

impl<B: Backend, T> Scale<'_, B, T> {
    fn new(scaling: Scaling<B::Int>) -> Self {
        Self {
            scaling,
            relu: false,
            output: PhantomData,
        }
    }

    /// Says whether negative sums first become 0.
    #[must_use]
    pub fn after_relu(self, relu: bool) -> Self {
        Self { relu, ..self }
    }
}

impl<B: Backend, T> From<RuntimeFloat<B>> for Scale<'_, B, T> {
    fn from(scale: RuntimeFloat<B>) -> Self {
        Self::new(Scaling::Uniform(scale.0))
    }
}

impl<B: Backend, T> From<f32> for Scale<'_, B, T> {
    fn from(scale: f32) -> Self {
        RuntimeFloat::from(scale).into()
    }
}

impl<B: Backend, S> Core<'_, B, S> {
    /// Copies `i32` sums out as `sum * scale`, rounded to `f16`, or rounded to even and saturated
    /// to `i8`: `Fixpipe` with its own quantisation.
    ///
    /// As on the chip, every device drops the low 13 mantissa bits of a scale, which can make it
    /// 0.1% too small. To dequantise exactly, or by rows, multiply on the vector side. A scale that
    /// is infinite, NaN or subnormal is a fault.
    #[track_caller]
    pub fn copy_scaled<'d, 's, 'c, D>(
        self,
        destination: D,
        accumulator: impl Tile<'s, B, Element = i32, Position = Co1>,
        scale: impl Into<Scale<'c, B, D::Element>>,
    ) where
        D: Tile<'d, B, Element: Scaled, Access: Writable>,
        Co1: CopiesTo<D::Position>,
        S: On<Cube>,
    {
        let (scale, sums) = (scale.into(), accumulator.view().raw);
        self.transfer(
            &destination.view().raw,
            &sums,
            scale.relu,
            Some(&scale.scaling),
        );
    }
}

/// A scale for each column of a product, made by [`Pipe::column_scales`] for outputs of `T`.
pub struct ColumnScales<B: Backend, T> {
    /// For each scale, the two halves of the 64-bit word that Fixpipe takes.
    words: Global<B, i32, ReadWrite>,
    staged: Scratch<B, i32, C1>,
    output: Brand<T>,
}

impl<B: Backend, T> ColumnScales<B, T> {
    /// Loads the scales of `cols` into L1, in place of those fetched before.
    #[track_caller]
    pub fn fetch(&self, cube: Core<'_, B, Cube>, cols: Span<B>) -> Scale<'_, B, T> {
        let halves = Span::new(cols.start() * 2, cols.len() * 2);
        let staged = self.staged.corner((1, halves.len()));
        cube.copy(staged, self.words.matrix(0).cols(halves));
        Scale::new(Scaling::PerColumn(staged.raw))
    }
}

impl<B: Backend> Pipe<'_, B> {
    /// Runs a vector phase that puts `scales`, of shape `[N]`, into the workspace `name` in the form that
    /// [`copy_scaled`](Core::copy_scaled) takes, for tiles of up to `cols` columns.
    #[track_caller]
    pub fn column_scales<T: Scaled>(
        &self,
        name: &'static str,
        scales: &Global<B, f32, impl Readable>,
        cols: usize,
    ) -> Result<ColumnScales<B, T>> {
        const TILE: usize = 256;
        // Bit 46 of a word asks for signed bytes.
        let high_half = i32::from(T::DTYPE == DType::I8) << 14;
        let [count] = scales.shape()?;
        let words = self.workspace::<i32>(name, &[count * 2])?;
        let input = self.queue::<f32, VecIn>(scales.name(), Buffers::single([1, TILE]));
        let output = self.queue::<i32, VecOut>(name, Buffers::single([1, 2 * TILE]));
        let (parts, scales) = (count.tiles(TILE), scales.matrix(0));
        self.vector_phase(self.cores_for(parts.count(), count), |core| {
            core.for_tiles(parts, |core, part| {
                let scales = core.fetch(&input, scales.cols(part));
                let low_half = scales.gather(col_index() >> 1).to_bits();
                let halves = words
                    .matrix(0)
                    .cols(Span::new(part.start() * 2, part.len() * 2));
                let is_low = (col_index() & 1).equals(0);
                core.store(&output, halves, select(is_low, low_half, high_half));
                core.free(scales)
            })
        })?;
        let staged = self.scratch_at(name, [1, cols.saturating_mul(2)]);
        Ok(ColumnScales {
            words,
            staged,
            output: PhantomData,
        })
    }
}
