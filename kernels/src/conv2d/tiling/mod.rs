//! Tile sizes of a convolution, and which units compute it.

mod cpu;
mod cube;

use tilepipe_tile::error::ArgumentError;
use tilepipe_tile::prelude::*;

use super::Conv2d;
use super::filters::FilterLayout;
use crate::window::{FoldPlan, Planes, require_range};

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
pub struct Conv2dPlan(pub(super) Method);

#[derive(Debug)]
#[allow(
    clippy::large_enum_variant,
    reason = "a launch has one plan, and boxing it would allocate"
)]
pub(super) enum Method {
    /// There are no input channels. These are the channels and columns of a patch.
    EpilogueOnly([usize; 2]),
    Depthwise(FoldPlan),
    Banded(BandedPlan),
}

#[derive(Debug)]
pub(super) struct BandedPlan {
    pub tiling: Conv2dTiling,
    pub planes: [Planes; 2],
    pub taps_per_product: usize,
    /// Whether a first phase packs the filters.
    pub packs_filters: bool,
    /// Whether the loader takes whole rows and gathers from them, because strided copies are slow.
    pub gathers_columns: bool,
    /// Whether the epilogue takes all rows of a block at once.
    pub joins_rows: bool,
    /// The most of a product's inner axis that L1 holds.
    pub inner: usize,
    /// The most output columns of a block.
    widest: usize,
    /// What the columns of a block are rounded up to, if anything.
    panel: Option<usize>,
    pub band_capacity: [usize; 2],
    pub loader_tile: [usize; 2],
    pub zeros_tile: [usize; 2],
    pub epilogue_tile: [usize; 2],
}

/// The sizes of a typical launch, for one group.
struct ConvSizes {
    planes: [Planes; 2],
    /// Images times groups.
    count: usize,
    filters: usize,
    channels: usize,
    output: [usize; 2],
    /// Whether the output has its rows joined.
    is_joined: bool,
    layout: FilterLayout,
}

impl Conv2dPlan {
    pub(super) fn new<T: Float>(kernel: &Conv2d<T>, chip: &Chip, shapes: &Shapes) -> Result<Self> {
        require_range("groups", &[kernel.groups], 1)?;
        let [down, across] = kernel.window.axes()?;
        let ([images, channels, height, width], out) = (shapes.of("x")?, shapes.get("out")?);
        let [height, width] = kernel.window.output_size([height, width])?;
        let all_filters = out.shape().get(1).copied().unwrap_or(0);
        let layout = FilterLayout::of_rank(shapes.get("weight")?.shape().len());
        if layout == FilterLayout::Panels && channels / kernel.groups <= 1 {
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
            let shape = [images, all_filters, height, width];
            let plan = FoldPlan::new(chip, [down, across], shape, out, tile);
            return Ok(Self(if channels == 0 {
                Method::EpilogueOnly(plan.tile)
            } else {
                Method::Depthwise(plan)
            }));
        }

        let sizes = ConvSizes {
            planes: [Planes::shared(down), Planes::separate(across)],
            count: images.saturating_mul(kernel.groups),
            filters,
            channels,
            output: [height, width],
            is_joined: out.shape().len() == 3,
            layout,
        };
        let tiling = kernel.tiling.map(Conv2dTiling::within_reason);
        Ok(Self(Method::Banded(if chip.is_cpu() {
            sizes.cpu_plan(chip, T::DTYPE, tiling)
        } else {
            sizes.cube_plan(chip, T::DTYPE, tiling)
        })))
    }
}

impl ConvSizes {
    fn plane_count(&self) -> usize {
        self.planes[0].count * self.planes[1].count
    }

    /// How many taps one product takes, if those along a row have separate planes.
    fn taps_per_product(&self, tiling: Conv2dTiling) -> usize {
        // Several taps need packed filters, which only a short inner axis is worth packing them for.
        let is_wanted = self.channels < FEW_CHANNELS || self.layout != FilterLayout::Plain;
        if is_wanted && self.channels <= tiling.channels {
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
}

impl BandedPlan {
    /// The schedule: the rows and columns of a block of an `output`, as even as they can be.
    pub fn block<B: Backend>(&self, pipe: &Pipe<B>, [height, width]: [Int<B>; 2]) -> [Int<B>; 2] {
        let even = |len: Int<B>, most: Int<B>| len.div_ceil(len.div_ceil(most).max(1)).max(1);
        let (mut cols, halo) = (even(width, self.widest.into()), self.planes[1].halo());
        if let Some(panel) = self.panel {
            // Then only the last block of a long row has a ragged panel.
            cols = (cols.div_ceil(panel) * panel)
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
