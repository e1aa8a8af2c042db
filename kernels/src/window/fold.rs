//! Ops on the vector cores that fold each window into one value, and keep the channels apart.

use tilepipe_tile::prelude::*;
use tilepipe_tile::side::SideKind;
use tilepipe_tile::{Blocks, Windows};

use super::{ImageSizes, Input, LoadTiling, Loader, Output, Patch, even_part};

/// Fewer results than this do not repay a CPU's task.
const LEAST_RESULTS: usize = 8 << 10;

/// Some taps that are to be folded into `results`, or that start them.
pub struct FoldStep<'a, B: Backend, T> {
    pub results: View<'a, B, f32, VecCalc>,
    pub image: View<'a, B, T, VecIn>,
    pub windows: &'a Windows<B>,
    pub channels: Span<B>,
    /// Their rows and columns in the whole window.
    pub taps: [Span<B>; 2],
    pub restart: RuntimeBool<B>,
}

/// The plan of an op that folds windows.
#[derive(Debug)]
pub struct FoldPlan {
    pub(crate) load: LoadTiling,
    /// The most pixels of a patch.
    pixels: usize,
    /// The rows and columns of its tile.
    pub(crate) tile: [usize; 2],
}

/// The elements that a task may hold.
struct Room {
    results: usize,
    inputs: usize,
    weights: usize,
    /// The least and the most channels.
    channels: [usize; 2],
}

impl Room {
    fn new(chip: &Chip, size: usize, sizes: &ImageSizes) -> Self {
        if let Some(ub) = chip.limit(Memory::Ub) {
            return Self {
                // A result is an `f32`, with two buffers each of output and residual.
                results: ub * 48 / 100 / (size_of::<f32>() + 4 * size),
                // Two buffers. That leaves a tenth of UB for temporaries.
                inputs: ub * 18 / 100 / size,
                weights: ub / 24 / size,
                channels: [sizes.layout.order([16, 128 / size])[0], 256 / size],
            };
        }
        let cached = chip.core_cache() / 4 / size_of::<f32>();
        // Windows that lie far apart each bring many inputs of their own.
        let [rows, cols] = sizes.axes.map(|axis| axis.stride.min(axis.extent()));
        let cost = (rows * cols / 2).max(1);
        let lengths = [
            sizes.images,
            sizes.output_channels,
            sizes.output[0],
            sizes.output[1],
        ];
        let share = lengths.into_iter().fold(cost, usize::saturating_mul)
            / chip.busy_tasks(SideKind::Vector);
        Self {
            results: share.max(LEAST_RESULTS).min(cached) / cost,
            inputs: 8 * cached,
            weights: cached,
            channels: [16, 1024],
        }
    }
}

impl FoldPlan {
    /// In patches of up to `tile` channels and pixels, if that is given.
    pub(crate) fn new(
        chip: &Chip,
        dtype: DType,
        sizes: &ImageSizes,
        tile: Option<[usize; 2]>,
    ) -> Self {
        let (room, [height, width]) = (Room::new(chip, dtype.size(), sizes), sizes.output);
        let (all_channels, plane) = (
            sizes.output_channels.max(1),
            height.saturating_mul(width).max(1),
        );
        let [channels, pixels] = tile.map_or_else(
            || {
                // Long runs of memory: whole planes of few channels, or all channels of few rows.
                let (run, [least, most]) = (
                    sizes.layout.order([plane, width.clamp(1, 256)])[0],
                    room.channels,
                );
                let fitting = (room.results / run / least * least).clamp(least, most);
                let channels = even_part(all_channels, fitting)
                    .next_multiple_of(least)
                    .min(all_channels);
                let [channel_unit, unit] = sizes
                    .layout
                    .order([1, chip.alignment().div_ceil(dtype.size())]);
                let pixels = room.results / channels.next_multiple_of(channel_unit) / unit;
                [channels, pixels.max(1) * unit]
            },
            |[channels, pixels]| [channels.clamp(1, all_channels), pixels.clamp(1, plane)],
        );
        let most_taps = (room.weights / channels.next_multiple_of(16)).max(1);
        let cols = sizes.axes[1].taps.min(most_taps);
        let taps = [sizes.axes[0].taps.min(most_taps / cols), cols];
        Self {
            load: LoadTiling::new(chip, dtype, sizes, [channels, room.inputs], taps),
            pixels,
            tile: sizes.layout.order([channels, pixels]),
        }
    }

    /// Runs a phase that folds the windows of `x` with `fold`, and gives each patch to `store`.
    pub(crate) fn run<B: Backend, T: Float>(
        &self,
        pipe: &Pipe<B>,
        x: Input<B, T>,
        out: &Output<B, T>,
        fold: impl Fn(Core<B, Vector>, FoldStep<B, T>) + Sync,
        store: impl Fn(Core<B, Vector>, &Patch<B>, View<B, f32, VecCalc>) + Sync,
    ) -> Result<()> {
        let (load, size) = (self.load, x.size);
        let work = out.tensor.element_count().max(x.tensor.element_count());
        let loader = Loader::declare(pipe, load, 2, x)?;
        let results = pipe.scratch::<f32>("results", self.tile);
        let groups = out.channels.tiles(load.channels);
        let most_rows = |cols| load.rows(cols).min(self.pixels / cols);
        let blocks = out.blocks(
            pipe,
            groups.count(),
            load.widest.min(self.pixels),
            most_rows,
        );
        pipe.vector_phase(pipe.cores_for(blocks.count(), work), |vector| {
            vector.for_tiles(blocks, |vector, block| {
                let number = block.matrix() / groups.count();
                let channels = groups.get(block.matrix() % groups.count());
                let block = [block.rows(), block.cols()];
                let patch = Patch::of_block(number, channels, block);
                let results = results.corner(patch.shape(out.layout));
                let useful =
                    [0, 1].map(|axis| load.axes[axis].useful_taps(block[axis], size[axis]));
                let parts = Blocks::new(1, useful.map(Span::len), load.taps);
                vector.for_each(parts, |vector, part| {
                    let taps = [useful[0].slice(part.rows()), useful[1].slice(part.cols())];
                    let restart = (part.rows().start() + part.cols().start()).equals(0);
                    loader.load(
                        vector,
                        (number, channels),
                        [block, taps],
                        |image, windows| {
                            fold(
                                vector,
                                FoldStep {
                                    results,
                                    image,
                                    windows,
                                    channels,
                                    taps,
                                    restart,
                                },
                            );
                        },
                    );
                });
                store(vector, &patch, results);
            })
        })
    }
}
