//! Tile sizes of a convolution, and which units compute it.

mod cpu;

use tilepipe_tile::error::ArgumentError;
use tilepipe_tile::prelude::*;

use super::Conv2d;
use super::filters::Layout;
use crate::window::{Planes, Slide, require_range};
use crate::{FRACTAL, MatmulTiling, epilogue};

/// With fewer channels than this, one tap is too short an inner axis, and a product takes several.
const FEW_CHANNELS: usize = 32;

/// The tiles of a [`Conv2d`]. Each task computes some filters for as many whole output rows as its
/// pixels hold, and takes some input channels at a time.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Conv2dTiling {
    pub(super) filters: usize,
    pub(super) channels: usize,
    pub(super) pixels: usize,
}

impl Conv2dTiling {
    /// Products of `filters × channels` by `channels × pixels`. Each length counts as at least 1.
    pub fn new([filters, channels, pixels]: [usize; 3]) -> Self {
        Self {
            filters: filters.max(1),
            channels: channels.max(1),
            pixels: pixels.max(1),
        }
    }

    /// The filters, the channels and the pixels.
    pub fn shape(self) -> [usize; 3] {
        [self.filters, self.channels, self.pixels]
    }

    /// No memory holds larger tiles, and their sizes could overflow.
    fn within_reason(self) -> Self {
        Self::new(self.shape().map(|length| length.min(1 << 20)))
    }
}

/// The plan of a [`Conv2d`].
#[derive(Debug)]
pub struct Plan(pub(super) Method);

#[derive(Debug)]
#[allow(
    clippy::large_enum_variant,
    reason = "a launch has one plan, and boxing it would allocate"
)]
pub(super) enum Method {
    Depthwise { slide: Slide, has_inputs: bool },
    Banded(BandedPlan),
}

#[derive(Debug)]
pub(super) struct BandedPlan {
    pub tiling: Conv2dTiling,
    pub planes: [Planes; 2],
    pub taps_per_product: usize,
    /// Whether a first phase packs the filters.
    pub packs_filters: bool,
    /// Whether the epilogue takes all rows of a block at once.
    pub joins_rows: bool,
    /// The most of a product's inner axis that L1 holds.
    pub inner: usize,
    /// The most output columns of a block.
    widest: usize,
    pub band_capacity: [usize; 2],
    pub loader_tile: [usize; 2],
    pub zeros_tile: [usize; 2],
    pub epilogue_tile: [usize; 2],
}

/// The sizes of a typical launch, for one group.
struct Problem {
    planes: [Planes; 2],
    /// Images times groups.
    count: usize,
    filters: usize,
    channels: usize,
    output: [usize; 2],
    /// Whether the output has its rows joined.
    is_joined: bool,
    layout: Layout,
}

impl Plan {
    pub(super) fn new<T: Float>(kernel: &Conv2d<T>, chip: &Chip, shapes: &Shapes) -> Result<Self> {
        require_range("groups", &[kernel.groups], 1)?;
        let [down, across] = kernel.window.axes()?;
        let ([images, channels, height, width], out) =
            (shapes.of("x")?, shapes.get("out")?.shape());
        let [height, width] = kernel.window.output_size([height, width])?;
        let all_filters = out.get(1).copied().unwrap_or(0);
        let layout = Layout::of_rank(shapes.get("weight")?.shape().len());
        if layout == Layout::Panels && channels / kernel.groups <= 1 {
            let (tensor, found, expected) = ("weight".into(), 3, 2);
            return Err(ArgumentError::Rank {
                tensor,
                found,
                expected,
            }
            .into());
        }
        let (channels, filters) = (channels / kernel.groups, all_filters / kernel.groups);
        if channels == 0 || (channels == 1 && filters == 1) {
            let tile = kernel.tiling.map(|tiling| [tiling.filters, tiling.pixels]);
            return Ok(Self(Method::Depthwise {
                slide: Slide::new(
                    chip,
                    [down, across],
                    ([images, all_filters, height, width], out.len() == 3),
                    tile,
                ),
                has_inputs: channels > 0,
            }));
        }

        let across = if shares_planes(chip, channels) {
            Planes::shared(across)
        } else {
            Planes::separate(across)
        };
        let problem = Problem {
            planes: [Planes::shared(down), across],
            count: images.saturating_mul(kernel.groups),
            filters,
            channels,
            output: [height, width],
            is_joined: out.len() == 3,
            layout,
        };
        let tiling = kernel.tiling.map_or_else(
            || problem.tiling(chip, T::DTYPE),
            Conv2dTiling::within_reason,
        );
        Ok(Self(Method::Banded(BandedPlan::new(
            chip,
            T::DTYPE,
            &problem,
            tiling,
        ))))
    }
}

/// Whether the taps along a row share planes. Separate ones cost copies, but leave no outputs to
/// drop, and let a product take several taps.
fn shares_planes(chip: &Chip, channels: usize) -> bool {
    channels >= FEW_CHANNELS && !chip.is_cpu()
}

impl Problem {
    fn plane_count(&self) -> usize {
        self.planes[0].count * self.planes[1].count
    }

    fn taps_per_product(&self, chip: &Chip, tiling: Conv2dTiling) -> usize {
        // Several taps need packed filters, which only a short inner axis is worth packing them for.
        let is_wanted = self.channels < FEW_CHANNELS || self.layout != Layout::Plain;
        let is_possible = !shares_planes(chip, self.channels) && self.channels <= tiling.channels;
        if is_wanted && is_possible {
            self.plane_count()
        } else {
            1
        }
    }

    /// The most columns of a band whose block has up to `pixels`, in rows of up to `widest`.
    fn band_cols(&self, pixels: usize, widest: usize) -> usize {
        let [down, across] = self.planes.map(Planes::halo);
        widest
            .saturating_add(across)
            .saturating_mul(down)
            .saturating_add(pixels)
            .saturating_add(across)
    }

    fn tiling(&self, chip: &Chip, dtype: DType) -> Conv2dTiling {
        if chip.is_cpu() {
            return Conv2dTiling::new(self.for_cpu(chip, dtype));
        }
        let [filters, channels, pixels] = MatmulTiling::for_cube(chip, dtype).shape();
        // A band should stay in the cache that it passes through, however many planes it has.
        let per_plane = chip.capacity(Memory::L1) / dtype.size() / self.plane_count();
        let pixels = pixels.min((per_plane / self.channels.min(FEW_CHANNELS)).max(FRACTAL));
        let fitting = per_plane / self.band_cols(pixels, pixels) / FRACTAL * FRACTAL;
        let channels = if self.channels < FEW_CHANNELS {
            self.channels
        } else {
            fitting.max(FEW_CHANNELS).min(channels)
        };
        Conv2dTiling::new([filters, channels, pixels])
    }
}

impl BandedPlan {
    fn new(chip: &Chip, dtype: DType, problem: &Problem, tiling: Conv2dTiling) -> Self {
        let taps_per_product = problem.taps_per_product(chip, tiling);
        // A CPU reads any filters where they lie, but plain ones only one tap at a time.
        let packs_filters = match chip.is_cpu() {
            true => problem.layout == Layout::Plain && taps_per_product > 1,
            false => problem.layout != Layout::Rows,
        };
        let Conv2dTiling {
            filters,
            channels,
            pixels,
        } = tiling;
        let across = problem.planes[1];
        let product = channels.saturating_mul(taps_per_product);
        // Each of the loader's five buffers. With the epilogue's half, they leave room for temporaries.
        let buffer = chip.capacity(Memory::Ub) / 24 / dtype.size();
        let widest = match chip.is_cpu() {
            true => problem.output[1],
            false => across
                .axis
                .positions_within(buffer)
                .saturating_sub(across.halo()),
        };
        let widest = widest.clamp(1, pixels);
        let (pitch, band_cols) = (widest + across.halo(), problem.band_cols(pixels, widest));
        let (inner, loader_rows, zeros_tile) = if chip.is_cpu() {
            (product, channels, [channels, band_cols])
        } else {
            let inner = MatmulTiling::for_cube(chip, dtype).shape()[1];
            let rows_of = |cols: usize| (buffer / cols.next_multiple_of(FRACTAL)).max(1);
            let zero_cols = band_cols.min(buffer);
            (
                inner.min(product),
                rows_of(across.axis.inputs_of(pitch)),
                [rows_of(zero_cols), zero_cols],
            )
        };
        // Only on a CPU is the plan sure to see the launch's own width.
        let joins_rows = chip.is_cpu() && problem.is_joined && widest == problem.output[1];
        let run = if joins_rows { pixels } else { widest };
        Self {
            tiling,
            joins_rows,
            planes: problem.planes,
            taps_per_product,
            packs_filters,
            inner,
            widest,
            band_capacity: [channels.saturating_mul(problem.plane_count()), band_cols],
            loader_tile: [loader_rows, pitch],
            zeros_tile,
            epilogue_tile: [epilogue::rows(chip, [filters, run]), run],
        }
    }

    /// The schedule: the rows and columns of a block of an `output`, as even as they can be.
    pub fn block<B: Backend>(&self, pipe: &Pipe<B>, [height, width]: [Int<B>; 2]) -> [Int<B>; 2] {
        let even = |len: Int<B>, most: Int<B>| len.div_ceil(len.div_ceil(most).max(1)).max(1);
        let (mut cols, halo) = (even(width, self.widest.into()), self.planes[1].halo());
        if pipe.chip().is_cpu() {
            // Then only the last block of a long row has a ragged panel.
            cols = (cols.div_ceil(cpu::PANEL) * cpu::PANEL)
                .min(self.widest)
                .min(width.max(1));
        }
        let rows = even(
            height,
            (Int::from(self.tiling.pixels) + halo) / (cols + halo),
        );
        [
            pipe.named("block_rows", rows),
            pipe.named("block_cols", cols),
        ]
    }
}
