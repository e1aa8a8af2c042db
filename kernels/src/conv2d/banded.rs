//! The algorithm: for each block of output rows, one product for each tap, then the epilogue.

use tilepipe_tile::expr::Comparison;
use tilepipe_tile::prelude::*;
use tilepipe_tile::stages::MatmulStage;
use tilepipe_tile::{Blocks, Readable};

use super::Conv2d;
use super::epilogue::PatchEpilogue;
use super::filters::Filters;
use super::loader::BandLoader;
use super::tiling::BandedPlan;
use crate::window::{InputBand, Output, Patch};

pub(super) struct Banded<'a, B: Backend, T, A> {
    plan: &'a BandedPlan,
    groups: usize,
    filters: Filters<B, T, A>,
    /// The output's pixels, with a matrix for each image and group.
    blocks: Blocks<B>,
    loader: BandLoader<B, T>,
    bands: Queue<B, T, VectorToCube>,
    weights: Queue<B, T, A1>,
    inputs: Queue<B, T, B1>,
    matmul: MatmulStage<B, T>,
    sums: Queue<B, f32, CubeToVector>,
    landing: Queue<B, f32, VecIn>,
    epilogue: PatchEpilogue<B, T>,
}

/// Some filters of one group, on one block of pixels of one image.
struct Task<B: Backend> {
    image: Int<B>,
    group: Int<B>,
    filters: Span<B>,
    block: [Span<B>; 2],
}

impl<'a, B: Backend, T: Float, A: Readable> Banded<'a, B, T, A> {
    pub fn run(&self, pipe: &Pipe<B>) -> Result<()> {
        let per_group = self.filters.shape[0] / self.groups;
        let filter_tiles = per_group.tiles(self.plan.tiling.filters);
        let tasks = self.blocks.count() * filter_tiles.count();
        pipe.mixed_phase(tasks, |core| {
            core.for_tiles(tasks, |core, task| {
                let block = self.blocks.get(task / filter_tiles.count());
                let (image, group) = (block.matrix() / self.groups, block.matrix() % self.groups);
                let filters = Span::new(group * per_group, per_group)
                    .slice(filter_tiles.get(task % filter_tiles.count()));
                let block = [block.rows(), block.cols()];
                let task = Task {
                    image,
                    group,
                    filters,
                    block,
                };
                self.convolve(core, &task);
            })
        })
    }

    fn convolve(&self, core: Core<B, Mixed>, task: &Task<B>) {
        let per_group = self.filters.shape[1];
        let group = Span::new(task.group * per_group, per_group);
        let band_of = |channels| InputBand::new(self.plan.planes, task.image, channels, task.block);
        let shape = [task.filters.len(), band_of(group).outputs()];

        let sums = core.cube(|cube| self.matmul.accumulator(cube, shape));
        core.for_each(
            per_group.tiles(self.plan.tiling.channels),
            |core, channels| {
                let band = band_of(group.slice(channels));
                core.vector(|vector| {
                    vector.send(&self.bands, band.shape(), |tile| {
                        self.loader.fill(vector, &band, tile.view())
                    })
                });
                core.cube(|cube| {
                    let tile = cube.deque_next(&self.bands, band.shape());
                    self.filters.for_runs(cube, task.filters, |cube, run| {
                        let weights = [task.filters.slice(run), channels];
                        self.accumulate(cube, sums.rows(run), weights, &band, tile.view());
                    });
                    cube.free(tile)
                })
            },
        );
        core.cube(|cube| {
            let sums = cube.deque(cube.enque(sums));
            cube.send(&self.sums, shape, |tile| cube.copy(tile, &sums));
            cube.free(sums)
        });
        core.vector(|vector| {
            vector.receive(&self.sums, shape, |sums| {
                self.finish(vector, task, &band_of(group), sums.view());
                vector.free(sums)
            })
        });
    }

    /// `sums += weights of the tap · band shifted by the tap`, for each tap.
    fn accumulate(
        &self,
        cube: Core<B, Cube>,
        sums: View<B, f32, Co1>,
        [filters, channels]: [Span<B>; 2],
        band: &InputBand<B>,
        tile: View<B, T, VectorToCube>,
    ) {
        let [down, across] = self.plan.planes.map(|planes| planes.axis.taps);
        cube.for_each(
            Int::from(down * across).tiles(self.plan.taps_per_product),
            |cube, taps| {
                let [rows, cols] = band.read_by(taps);
                cube.for_each(rows.len().tiles(self.plan.inner), |cube, step| {
                    let channels = channels.slice(step);
                    let weights = cube.fetch(
                        &self.weights,
                        self.filters.part(filters, taps.start(), channels),
                    );
                    let inputs = cube.fetch(&self.inputs, tile.rows(rows.slice(step)).cols(cols));
                    let start = Start::zero().when((taps.start() + channels.start()).equals(0));
                    self.matmul
                        .accumulate(cube, sums, weights.view(), inputs.view(), start);
                    cube.free(weights);
                    cube.free(inputs)
                });
            },
        );
    }

    /// The epilogue, one output row at a time unless the rows follow each other everywhere.
    fn finish(
        &self,
        vector: Core<B, Vector>,
        task: &Task<B>,
        band: &InputBand<B>,
        sums: View<B, f32, CubeToVector>,
    ) {
        let ([rows, cols], mine) = (task.block, vector.share(task.filters.len()));
        let (count, joined) = if self.plan.joins_rows {
            (1.into(), rows.len())
        } else {
            (rows.len(), 1.into())
        };
        let cols = Span::new(cols.start(), cols.len() * joined);
        let parts = Blocks::new(count, (mine.len(), 1), [self.landing.capacity()[0], 1]);
        vector.for_each(parts, |vector, part| {
            let (row, part) = (part.matrix(), mine.slice(part.rows()));
            let pixels = Span::new(band.output_row(row).start(), cols.len());
            let sums = vector.fetch(&self.landing, sums.rows(part).cols(pixels));
            let patch = Patch {
                image: task.image,
                channels: task.filters.slice(part),
                row: rows.start() + row,
                cols,
            };
            self.epilogue.store(vector, &patch, sums.view());
            vector.free(sums)
        });
    }

    pub fn declare(
        kernel: &Conv2d<T>,
        plan: &'a BandedPlan,
        pipe: &Pipe<B>,
        x: Global<B, T>,
        filters: Filters<B, T, A>,
        out: Output<B, T>,
    ) -> Result<Self> {
        let (what, channels) = ("the channels of each filter", filters.shape[1]);
        pipe.require(what, channels, Comparison::Greater, 0)?;
        if plan.taps_per_product > 1 {
            let most = plan.tiling.channels;
            pipe.require(what, channels, Comparison::LessOrEqual, most)?;
        }
        let (images, [height, width]) = (out.images(), out.size);
        let [count, inner, pixels] = [plan.tiling.filters, plan.inner, plan.tiling.pixels];
        Ok(Self {
            plan,
            groups: kernel.groups,
            filters,
            blocks: Blocks::new(
                images * kernel.groups,
                [height, width],
                plan.block(pipe, [height, width]),
            ),
            loader: BandLoader::declare(plan, pipe, x),
            bands: pipe.queue("bands", plan.band_capacity),
            weights: pipe.queue("weights_l1", [count, inner]),
            inputs: pipe.queue("inputs_l1", [inner, pixels]),
            matmul: MatmulStage::new(pipe, [count, inner, pixels]),
            sums: pipe.queue("sums_channel", [count, pixels]),
            landing: pipe.queue("sums", plan.epilogue_tile),
            epilogue: PatchEpilogue::declare(kernel, pipe, plan.epilogue_tile, out)?,
        })
    }
}
