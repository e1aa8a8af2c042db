//! The weights of a convolution, as given or packed.

use std::marker::PhantomData;

use tilepipe_tile::prelude::*;
use tilepipe_tile::{Blocks, Writable};

/// Copies `weight`, `[O, C, KH, KW]`, to `out`, `[O, KH * KW * C]`, where the channels of each tap
/// are adjacent.
#[derive(Clone, Copy, Debug, Default)]
pub struct PackFilters<T>(PhantomData<T>);

impl<T: Float> PackFilters<T> {
    /// The kernel.
    pub fn new() -> Self {
        Self(PhantomData)
    }
}

impl<T: Float> Kernel for PackFilters<T> {
    type Plan = ();

    fn name(&self) -> &str {
        "pack_filters"
    }

    fn plan(&self, _: &Chip, _: &Shapes) -> Result<()> {
        Ok(())
    }

    fn run<B: Backend>(&self, (): &(), pipe: &Pipe<B>) -> Result<()> {
        let (weight, out) = (pipe.input::<T>("weight")?, pipe.output::<T>("out")?);
        let [count, channels, height, width] = weight.shape()?;
        pipe.require_shape(&out, &[count, height * width * channels])?;
        pack(pipe, weight, out)
    }
}

fn pack<B: Backend, T: Float>(
    pipe: &Pipe<B>,
    weight: Global<B, T>,
    packed: Global<B, T, impl Writable>,
) -> Result<()> {
    // Small, because the queue keeps its UB through the phases that follow.
    const TILE: [usize; 2] = [16, 64];
    let [count, channels, height, width] = weight.shape()?;
    let passing = pipe.queue::<T, InPlace>("unpacked", TILE);
    let blocks = Blocks::new(height * width, [count, channels], TILE);
    pipe.vector_phase(
        pipe.cores_for(blocks.count(), weight.element_count()),
        |core| {
            core.for_tiles(blocks, |core, block| {
                let tap = weight.across([0, 1], [block.matrix() / width, block.matrix() % width]);
                let part = core.fetch(&passing, tap.rows(block.rows()).cols(block.cols()));
                let cols = Span::new(block.matrix() * channels, channels).slice(block.cols());
                core.copy(packed.matrix(0).rows(block.rows()).cols(cols), &part);
                core.free(part)
            })
        },
    )
}

pub(super) struct Filters<B: Backend, T, A = Read> {
    weight: Global<B, T, A>,
    /// The number of filters, and the channels that each reads.
    pub shape: [Int<B>; 2],
    size: [usize; 2],
    is_packed: bool,
}

impl<B: Backend, T: Float> Filters<B, T> {
    /// Refuses the launch unless `weight` holds filters of this shape and size.
    pub fn new(
        pipe: &Pipe<B>,
        weight: Global<B, T>,
        shape: [Int<B>; 2],
        size: [usize; 2],
        is_packed: bool,
    ) -> Result<Self> {
        let ([count, channels], [height, width]) = (shape, size.map(Int::from));
        if is_packed {
            pipe.require_shape(&weight, &[count, height * width * channels])?;
        } else {
            pipe.require_shape(&weight, &[count, channels, height, width])?;
        }
        Ok(Self {
            weight,
            shape,
            size,
            is_packed,
        })
    }

    /// Runs a phase that packs the filters.
    pub fn pack_into_workspace(&self, pipe: &Pipe<B>) -> Result<Filters<B, T, ReadWrite>> {
        let (shape, size) = (self.shape, self.size);
        let weight = pipe.workspace("packed_weight", &[shape[0], shape[1] * size[0] * size[1]])?;
        pack(pipe, self.weight, weight)?;
        Ok(Filters {
            weight,
            shape,
            size,
            is_packed: true,
        })
    }

    /// One tap of filters that read one channel each, as a row.
    pub fn row(
        &self,
        [down, across]: [Int<B>; 2],
        filters: Span<B>,
    ) -> View<'static, B, T, Gm, Read> {
        if self.is_packed {
            self.weight
                .across([1, 0], [])
                .row(down * self.size[1] + across)
                .cols(filters)
        } else {
            self.weight.across([1, 0], [down, across]).cols(filters)
        }
    }
}

impl<B: Backend, T: Float, A> Filters<B, T, A> {
    /// A row for each of `filters`, with `channels` of tap number `tap`. If the filters are packed,
    /// channels beyond the last are those of the following taps.
    pub fn part(
        &self,
        filters: Span<B>,
        tap: Int<B>,
        channels: Span<B>,
    ) -> View<'static, B, T, Gm, A> {
        if self.is_packed {
            let cols = Span::new(tap * self.shape[1] + channels.start(), channels.len());
            self.weight.matrix(0).rows(filters).cols(cols)
        } else {
            let tap = [tap / self.size[1], tap % self.size[1]];
            self.weight.across([0, 1], tap).rows(filters).cols(channels)
        }
    }
}
