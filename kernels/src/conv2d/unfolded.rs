//! Convolution as a matrix product, of the filters and the unfolded windows.
//!
//! A task takes some filters and a block of output pixels. For a few taps and channels at a time,
//! the vector cores unfold the block's windows into a *band*, and the cube multiplies that.
//!
//! A window's lower rows are the upper rows of a window further down. So a band may hold only the
//! first rows of taps, for a few more rows of windows, and serve the other taps shifted.

use tilepipe_tile::prelude::*;
use tilepipe_tile::stages::MatmulStage;
use tilepipe_tile::{Blocks, ImageLayout, Readable, Slide, Windows};

use super::epilogue::PatchEpilogue;
use super::filters::Filters;
use super::tiling::UnfoldedPlan;
use crate::window::{Input, Loader, Patch};

pub(super) struct Unfolded<'a, B: Backend, T, A> {
    plan: &'a UnfoldedPlan,
    layout: ImageLayout,
    filters: Filters<B, T, A>,
    loader: Loader<B, T>,
    pieces: Queue<B, T, VecOut>,
    bands: Queue<B, T, VectorToCube>,
    left: Queue<B, T, A1>,
    right: Queue<B, T, B1>,
    matmul: MatmulStage<B, T>,
    sums: Queue<B, f32, CubeToVector>,
    landing: Queue<B, f32, VecIn>,
    epilogue: PatchEpilogue<'a, B, T>,
}

/// Some taps and channels of a block's windows, unfolded.
struct Band<B: Backend> {
    image: Int<B>,
    /// The first input channel of the group, and the band's channels within that.
    group: Int<B>,
    channels: Span<B>,
    /// The number of its first tap in a window.
    first_tap: Int<B>,
    /// The rows and columns of the taps that it serves, and of those that it holds.
    served: [Span<B>; 2],
    held: [Span<B>; 2],
    /// The rows and columns of its windows: the block's, and the rows that shifts reach.
    windows: [Span<B>; 2],
}

impl<B: Backend> Band<B> {
    fn shape(&self, layout: ImageLayout) -> [Int<B>; 2] {
        layout.order([area(self.held) * self.channels.len(), area(self.windows)])
    }
}

fn area<B: Backend>([rows, cols]: [Span<B>; 2]) -> Int<B> {
    rows.len() * cols.len()
}

impl<'a, B: Backend, T: Float, A: Readable> Unfolded<'a, B, T, A> {
    pub fn declare(
        pipe: &Pipe<B>,
        plan: &'a UnfoldedPlan,
        x: Input<B, T>,
        filters: Filters<B, T, A>,
        epilogue: PatchEpilogue<'a, B, T>,
    ) -> Result<Self> {
        let (layout, inner) = (x.layout, plan.inner);
        let [rows, cols] = layout.order([plan.tiling.filters, plan.tiling.pixels]);
        let mut weights = [plan.tiling.filters, inner];
        weights.rotate_left(filters.is_transposed().into());
        let [left, right] = layout.order([weights, layout.order([inner, plan.tiling.pixels])]);
        Ok(Self {
            plan,
            layout,
            filters,
            // A second buffer would need an event that the epilogue has taken.
            loader: Loader::declare(pipe, plan.load, 1, x)?,
            pieces: pipe.queue("unfolded", layout.order(plan.piece)),
            bands: pipe.queue("bands", layout.order(plan.band())),
            left: pipe.queue("left_l1", left),
            right: pipe.queue("right_l1", right),
            matmul: MatmulStage::new(pipe, [rows, inner, cols]),
            sums: pipe.queue("sums_channel", [rows, cols]),
            landing: pipe.queue("sums", plan.epilogue_tile),
            epilogue,
        })
    }

    pub fn run(&self, pipe: &Pipe<B>) -> Result<()> {
        let (plan, groups) = (self.plan, self.plan.groups);
        let per_group = self.filters.shape[0] / groups;
        let filter_tiles = per_group.tiles(plan.tiling.filters);
        let most_rows = |cols| plan.tiling.pixels / cols;
        let blocks = (self.epilogue.out).blocks(pipe, groups.into(), plan.widest(), most_rows);
        let tasks = blocks.count() * filter_tiles.count();
        pipe.mixed_phase(tasks, |core| {
            core.for_tiles(tasks, |core, task| {
                let (block, tile) = match plan.keeps_filters {
                    true => (task % blocks.count(), task / blocks.count()),
                    false => (task / filter_tiles.count(), task % filter_tiles.count()),
                };
                let block = blocks.get(block);
                let (image, group) = (block.matrix() / groups, block.matrix() % groups);
                let filters = Span::new(group * per_group, per_group).slice(filter_tiles.get(tile));
                self.convolve(core, image, group, filters, [block.rows(), block.cols()]);
            })
        })
    }

    fn convolve(
        &self,
        core: Core<B, Mixed>,
        image: Int<B>,
        group: Int<B>,
        filters: Span<B>,
        block: [Span<B>; 2],
    ) {
        let (plan, patch) = (self.plan, Patch::of_block(image, filters, block));
        let channels = self.filters.shape[1].tiles(plan.tiling.channels);
        let window = plan.load.axes.map(|axis| axis.taps);
        let parts = Blocks::new(channels.count(), window, plan.served);
        let rows = Span::new(block[0].start(), block[0].len() + plan.halo());
        let shape = patch.shape(self.layout);
        self.epilogue.anticipate(core, &patch);
        let sums = core.cube(|cube| self.matmul.accumulator(cube, shape));
        core.for_each(parts, |core, part| {
            let [down, across] = [part.rows(), part.cols()];
            let held = Span::new(down.start(), down.len().min(plan.load.taps[0]));
            let band = Band {
                image,
                group: group * self.filters.shape[1],
                channels: channels.get(part.matrix()),
                first_tap: down.start() * window[1] + across.start(),
                served: [down, across],
                held: [held, across],
                windows: [rows, block[1]],
            };
            let shape = band.shape(self.layout);
            core.vector(|vector| {
                vector.send(&self.bands, shape, |tile| {
                    self.fill(vector, &band, tile.view())
                })
            });
            core.cube(|cube| {
                let tile = cube.deque_next(&self.bands, shape);
                self.filters.for_runs(cube, filters, |cube, run| {
                    if plan.anticipates_filters {
                        let len = area(band.served) * band.channels.len();
                        let first = self.filters.place(band.first_tap, band.channels.start());
                        self.filters
                            .anticipate_after(cube, filters, run, Span::new(first, len));
                    }
                    let [rows, cols] = self.layout.order([run, Span::new(0, area(block))]);
                    let (sums, band) = (sums.rows(rows).cols(cols), (&band, tile.view()));
                    self.accumulate(cube, sums, filters.slice(run), band);
                });
                cube.free(tile)
            })
        });
        core.cube(|cube| {
            let sums = cube.deque(cube.enque(sums));
            cube.send(&self.sums, shape, |tile| cube.copy(tile, &sums));
            cube.free(sums)
        });
        core.vector(|vector| {
            vector.receive(&self.sums, shape, |sums| {
                self.finish(vector, &patch, sums.view());
                vector.free(sums)
            })
        });
    }

    /// Unfolds the band in pieces that fit UB. The vector cores share its rows of windows.
    fn fill(&self, vector: Core<B, Vector>, band: &Band<B>, tile: View<B, T, VectorToCube>) {
        let (plan, [rows, cols], depth) = (self.plan, band.windows, band.channels.len());
        let (mine, width) = (vector.share(rows.len()), cols.len());
        let most_rows = plan.load.rows(width).min(plan.piece[1] / width.max(1));
        let pieces = Blocks::new(1, [depth, mine.len()], (plan.load.channels, most_rows));
        let all_taps = Blocks::new(1, band.held.map(Span::len), plan.taps_at_once);
        vector.for_each(pieces, |vector, piece| {
            let (channels, some_rows) = (piece.rows(), mine.slice(piece.cols()));
            let pixels = Span::new(some_rows.start() * width, some_rows.len() * width);
            let first = band.group + band.channels.start() + channels.start();
            let source = (band.image, Span::new(first, channels.len()));
            let part = [[rows.slice(some_rows), cols], band.held];
            self.loader.load(vector, source, part, |image, windows| {
                vector.for_each(all_taps, |vector, taps| {
                    let taps = [taps.rows(), taps.cols()];
                    let tap = taps[0].start() * band.held[1].len() + taps[1].start();
                    let len = area(taps) * channels.len();
                    let inner = Span::new(tap * depth + channels.start(), len);
                    let [rows, cols] = self.layout.order([inner, pixels]);
                    let windows = &with_taps(windows, taps);
                    vector.store_with(&self.pieces, tile.rows(rows).cols(cols), |piece| match self
                        .filters
                        .is_by_channel()
                    {
                        true => vector.unfold_by_channel(piece, image, windows),
                        false => vector.unfold(piece, image, windows),
                    });
                });
            });
        });
    }

    /// Adds the products of `filters` and the band, for as many taps at a time as are adjacent in both.
    fn accumulate(
        &self,
        cube: Core<B, Cube>,
        sums: View<B, f32, Co1>,
        filters: Span<B>,
        (band, tile): (&Band<B>, View<B, T, VectorToCube>),
    ) {
        let (plan, depth, held) = (self.plan, band.channels.len(), area(band.held));
        let are_adjacent = depth.equals(self.filters.shape[1]) | self.filters.is_by_channel();
        let runs = area(band.served).tiles(are_adjacent.select(held, 1));
        cube.for_each(runs, |cube, taps| {
            let shift = taps.start() / held * plan.shift * band.windows[1].len();
            let pixels = Span::new(shift, self.layout.order(sums.shape())[1]);
            let tap = band.first_tap + taps.start();
            let places = Span::new(
                self.filters.place(tap, band.channels.start()),
                taps.len() * depth,
            );
            let in_band = Span::new(taps.start() % held * depth, places.len());
            cube.for_each(places.len().tiles(plan.inner), |cube, step| {
                let [rows, cols] = self.layout.order([in_band.slice(step), pixels]);
                let weights = self.filters.part(filters, places.slice(step));
                let start = Start::zero().when(places.slice(step).start().equals(0));
                self.multiply(cube, sums, weights, tile.rows(rows).cols(cols), start);
            });
        });
    }

    /// One product, in the order that gives the sums the output's layout.
    fn multiply(
        &self,
        cube: Core<B, Cube>,
        sums: View<B, f32, Co1>,
        weights: View<B, T, Gm, A>,
        inputs: View<B, T, VectorToCube>,
        start: Start<B>,
    ) {
        let (left, right, is_turned) = (&self.left, &self.right, self.filters.is_transposed());
        let (tiles, turns) = match self.layout {
            ImageLayout::Nchw => (
                (cube.fetch(left, weights), cube.fetch(right, inputs)),
                [is_turned, false],
            ),
            ImageLayout::Nhwc => (
                (cube.fetch(left, inputs), cube.fetch(right, weights)),
                [false, !is_turned],
            ),
        };
        let (left, right) = (tiles.0.t_if(turns[0]), tiles.1.t_if(turns[1]));
        self.matmul.accumulate(cube, sums, left, right, start);
        cube.free(tiles);
    }

    /// The epilogue, on this vector core's share of the rows.
    fn finish(&self, vector: Core<B, Vector>, patch: &Patch<B>, sums: View<B, f32, CubeToVector>) {
        let [rows, cols] = sums.shape();
        let parts = vector.share(rows).tiles(self.landing.capacity()[0]);
        vector.for_each(parts, |vector, rows| {
            let [channels, pixels] = self.layout.order([rows, Span::new(0, cols)]);
            let part = Patch {
                channels: patch.channels.slice(channels),
                pixels: patch.pixels.slice(pixels),
                ..*patch
            };
            let sums = vector.fetch(&self.landing, sums.rows(rows));
            self.epilogue.store(vector, &part, sums.view());
            vector.free(sums)
        });
    }
}

/// The same windows with only some rows and columns of their taps.
fn with_taps<B: Backend>(windows: &Windows<B>, taps: [Span<B>; 2]) -> Windows<B> {
    let axes = [0, 1].map(|axis| {
        let (slide, taps) = (windows.axes[axis], taps[axis]);
        Slide {
            first: slide.first + taps.start() * slide.dilation,
            taps: taps.len(),
            ..slide
        }
    });
    Windows { axes, ..*windows }
}
