//! The weights of a convolution, as given or packed.

use std::marker::PhantomData;

use tilepipe_tile::prelude::*;
use tilepipe_tile::{Blocks, Readable, Writable};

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
                let part = core.fetch(&passing, filters.tap(block.rows(), tap, block.cols()));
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

    /// Refuses the launch unless [`part`](Self::part) can see the filters as a matrix.
    pub fn require_matrix(&self, pipe: &Pipe<B>) -> Result<()> {
        let is_matrix = pipe.is_contiguous(&self.weight, 1) | (self.layout != FilterLayout::Plain);
        let what = "the number of gaps within a filter of `weight`";
        pipe.require(what, is_matrix.select(0, 1), Comparison::Equal, 0)
    }

    /// The weights of some columns of a row of taps, with a column for each filter. The filters read
    /// one channel each, and are not in panels.
    pub fn taps(&self, row: Int<B>, cols: Span<B>) -> View<'static, B, T, Gm, Read> {
        match self.layout {
            FilterLayout::Plain => self.weight.across([3, 0], [0.into(), row]).rows(cols),
            _ => (self.weight.across([1, 0], []))
                .rows(Span::new(row * self.size[1], self.size[1]).slice(cols)),
        }
    }

    /// A row for each of a few `filters` that lie in one panel, with `channels` of tap number `tap`.
    fn tap(
        &self,
        filters: Span<B>,
        tap: Int<B>,
        channels: Span<B>,
    ) -> View<'static, B, T, Gm, Read> {
        let inner = Span::new(self.place(tap, channels.start()), channels.len());
        match self.layout {
            FilterLayout::Plain => {
                let tap = [tap / self.size[1], tap % self.size[1]];
                self.weight.across([0, 1], tap).rows(filters).cols(channels)
            }
            FilterLayout::Rows => self.part(filters, inner),
            FilterLayout::Panels => {
                let (panel, filters) = self.in_panel(filters);
                self.weight
                    .across([2, 1], [panel])
                    .rows(filters)
                    .cols(inner)
            }
        }
    }
}

impl<B: Backend, T: Float, A: Readable> Filters<B, T, A> {
    /// Whether all taps of a filter's first channel come before its second channel.
    pub fn is_by_channel(&self) -> bool {
        self.layout == FilterLayout::Plain
    }

    /// Whether a [`part`](Self::part) has a column for each filter, and not a row.
    pub fn is_transposed(&self) -> bool {
        self.layout == FilterLayout::Panels
    }

    /// Where in a filter the weight of tap number `tap` for `channel` is.
    pub fn place(&self, tap: Int<B>, channel: Int<B>) -> Int<B> {
        match self.is_by_channel() {
            true => channel * self.size[0] * self.size[1] + tap,
            false => tap * self.shape[1] + channel,
        }
    }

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

    /// These [places](Self::place) of a [run](Self::for_runs) of `filters`.
    pub fn part(&self, filters: Span<B>, places: Span<B>) -> View<'static, B, T, Gm, A> {
        if self.layout != FilterLayout::Panels {
            return self.weight.flattened([]).rows(filters).cols(places);
        }
        let (panel, filters) = self.in_panel(filters);
        self.weight.at([panel]).rows(places).cols(filters)
    }

    /// Hints at the part that follows `places` of a `run` of `filters`: the same places of the next
    /// run, or else the next places, or else the next filters.
    pub fn anticipate_after(
        &self,
        cube: Core<B, Cube>,
        filters: Span<B>,
        run: Span<B>,
        places: Span<B>,
    ) {
        let depth = self.shape[1] * self.size[0] * self.size[1];
        let is_last_run = run.end().equals(filters.len());
        let goes_deeper = is_last_run & places.end().lt(depth);
        let filter = filters.start() + goes_deeper.select(0, run.end());
        let place = is_last_run.select(places.end() % depth, places.start());
        let filters = Span::new(filter, run.len().min(self.shape[0] - filter));
        cube.anticipate(self.part(filters, Span::new(place, places.len().min(depth - place))));
    }

    /// The panel that holds `filters`, and its columns that do.
    fn in_panel(&self, filters: Span<B>) -> (Int<B>, Span<B>) {
        let (first, width) = (filters.start(), self.weight.matrix_shape()[1]);
        (first / width, Span::new(first % width, filters.len()))
    }
}
