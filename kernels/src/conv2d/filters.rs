//! The weights of a convolution, as given or packed.

use std::marker::PhantomData;

use tilepipe_tile::prelude::*;
use tilepipe_tile::{Blocks, Readable, Writable};

use crate::window::RowTaps;

/// The width of a panel of filters is a multiple of this.
const LEAST_PANEL: usize = 16;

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
    type Plan = [usize; 2];

    fn name(&self) -> &str {
        "pack_filters"
    }

    fn plan(&self, _: &Chip, shapes: &Shapes) -> Result<[usize; 2]> {
        let [.., height, width] = shapes.of::<4>("weight")?;
        Ok([height, width])
    }

    fn run<B: Backend>(&self, &size: &[usize; 2], pipe: &Pipe<B>) -> Result<()> {
        let (weight, out) = (pipe.input::<T>("weight")?, pipe.output::<T>("out")?);
        let [count, channels, height, width] = weight.shape()?;
        pipe.require_shape(&out, &[count, height * width * channels])?;
        pack(
            pipe,
            &Filters::new(pipe, weight, [count, channels], size)?,
            out,
        )
    }
}

/// Runs a phase that copies `filters` to `packed`, as [rows](FilterLayout::Rows).
fn pack<B: Backend, T: Float>(
    pipe: &Pipe<B>,
    filters: &Filters<B, T>,
    packed: Global<B, T, impl Writable>,
) -> Result<()> {
    // Small where UB is limited, because the queue keeps its share through the phases that follow.
    let tile = [
        LEAST_PANEL,
        pipe.chip().limit(Memory::Ub).map_or(256, |_| 64),
    ];
    let passing = pipe.queue::<T, InPlace>("unpacked", tile);
    let taps = Int::from(filters.size[0]) * filters.size[1];
    let blocks = Blocks::new(taps, filters.shape, tile);
    pipe.vector_phase(
        pipe.cores_for(blocks.count(), packed.element_count()),
        |core| {
            core.for_tiles(blocks, |core, block| {
                let (tap, channels) = (block.matrix(), filters.shape[1]);
                let part = core.fetch(&passing, filters.part(block.rows(), tap, block.cols()));
                let cols = Span::new(tap * channels, channels).slice(block.cols());
                core.copy(packed.matrix(0).rows(block.rows()).cols(cols), &part);
                core.free(part)
            })
        },
    )
}

/// How filters are stored, which their rank tells.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum FilterLayout {
    /// `[O, C, KH, KW]`.
    Plain,
    /// `[O, KH * KW * C]`.
    Rows,
    /// `[⌈O / width⌉, KH * KW * C, width]`.
    Panels,
}

impl FilterLayout {
    pub fn of_rank(rank: usize) -> Self {
        match rank {
            2 => Self::Rows,
            3 => Self::Panels,
            _ => Self::Plain,
        }
    }
}

pub(super) struct Filters<B: Backend, T, A = Read> {
    weight: Global<B, T, A>,
    /// The number of filters, and the channels that each reads.
    pub shape: [Int<B>; 2],
    size: [usize; 2],
    layout: FilterLayout,
}

impl<B: Backend, T: Float> Filters<B, T> {
    /// Refuses the launch unless `weight` holds filters of this shape and size.
    pub fn new(
        pipe: &Pipe<B>,
        weight: Global<B, T>,
        shape: [Int<B>; 2],
        size: [usize; 2],
    ) -> Result<Self> {
        let ([count, channels], [height, width]) = (shape, size.map(Int::from));
        let (layout, inner) = (
            FilterLayout::of_rank(weight.extents().len()),
            height * width * channels,
        );
        match layout {
            FilterLayout::Plain => {
                pipe.require_shape(&weight, &[count, channels, height, width])?
            }
            FilterLayout::Rows => pipe.require_shape(&weight, &[count, inner])?,
            FilterLayout::Panels => {
                let panel = weight.matrix_shape()[1];
                let whole = panel.max(1).div_ceil(LEAST_PANEL) * LEAST_PANEL;
                pipe.require_shape(&weight, &[count.div_ceil(whole), inner, whole])?;
            }
        }
        Ok(Self {
            weight,
            shape,
            size,
            layout,
        })
    }

    /// Runs a phase that packs the filters into rows.
    pub fn pack_into_workspace(&self, pipe: &Pipe<B>) -> Result<Filters<B, T, ReadWrite>> {
        let (shape, size) = (self.shape, self.size);
        let weight = pipe.workspace("packed_weight", &[shape[0], shape[1] * size[0] * size[1]])?;
        pack(pipe, self, weight)?;
        Ok(Filters {
            weight,
            shape,
            size,
            layout: FilterLayout::Rows,
        })
    }

    /// The weights of some taps, with a column for each filter. The filters read
    /// one channel each, and are not in panels.
    pub fn taps(&self, RowTaps { row, cols }: RowTaps<B>) -> View<'static, B, T, Gm, Read> {
        match self.layout {
            FilterLayout::Plain => self.weight.across([3, 0], [0.into(), row]).rows(cols),
            _ => self
                .weight
                .across([1, 0], [])
                .rows(Span::new(row * self.size[1], self.size[1]).slice(cols)),
        }
    }
}

impl<B: Backend, T: Float, A: Readable> Filters<B, T, A> {
    /// Runs `body` on each run of `filters` that is stored as one matrix, counted from their first.
    pub fn for_runs(
        &self,
        cube: Core<B, Cube>,
        filters: Span<B>,
        body: impl Fn(Core<B, Cube>, Span<B>) + Sync,
    ) {
        if self.layout != FilterLayout::Panels {
            return body(cube, Span::new(0, filters.len()));
        }
        let before = filters.start() % self.weight.matrix_shape()[1];
        let panels = Span::between(Int::from(0) - before, filters.len())
            .tiles(self.weight.matrix_shape()[1]);
        cube.for_each(panels, |cube, panel| {
            body(cube, Span::between(panel.start().max(0), panel.end()))
        });
    }

    /// A row for each of a [run](Self::for_runs) of `filters`, with `channels` of tap number `tap`.
    /// If the filters are packed, channels beyond the last are those of the following taps.
    pub fn part(
        &self,
        filters: Span<B>,
        tap: Int<B>,
        channels: Span<B>,
    ) -> View<'static, B, T, Gm, A> {
        let inner = || Span::new(tap * self.shape[1] + channels.start(), channels.len());
        match self.layout {
            FilterLayout::Plain => {
                let tap = [tap / self.size[1], tap % self.size[1]];
                self.weight.across([0, 1], tap).rows(filters).cols(channels)
            }
            FilterLayout::Rows => self.weight.matrix(0).rows(filters).cols(inner()),
            FilterLayout::Panels => {
                let (first, width) = (filters.start(), self.weight.matrix_shape()[1]);
                let panel = self.weight.across([2, 1], [first / width]);
                panel
                    .rows(Span::new(first % width, filters.len()))
                    .cols(inner())
            }
        }
    }
}
