//! Tile sizes of a convolution, and which units compute it.

mod cpu;
mod cube;

use tilepipe_tile::error::ArgumentError;
use tilepipe_tile::prelude::*;

use super::Conv2d;
use super::filters::FilterLayout;
use crate::window::{FoldPlan, ImageSizes, LoadTiling, even_part, require_range};

/// The most rows of windows that a band may hold beyond its block.
const LONGEST_HALO: usize = 6;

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
pub(super) enum Method {
    /// There are no input channels. This is the tile of a patch.
    EpilogueOnly([usize; 2]),
    Depthwise(FoldPlan),
    Unfolded(UnfoldedPlan),
}

#[derive(Debug)]
pub(super) struct UnfoldedPlan {
    pub tiling: Conv2dTiling,
    pub groups: usize,
    /// The rows and columns of the taps that a band serves. It holds those of a `load`.
    pub served: [usize; 2],
    /// The rows of windows by which the taps that it holds are shifted to serve the next ones.
    pub shift: usize,
    pub load: LoadTiling,
    /// The taps that one statement unfolds: one, or all of a load that has all of a band's channels.
    pub taps_at_once: [usize; 2],
    /// The most values of each window, and the most windows, of that statement.
    pub piece: [usize; 2],
    /// The most of a product's inner axis that L1 holds.
    pub inner: usize,
    pub epilogue_tile: [usize; 2],
    /// Whether a first phase packs the filters.
    pub packs_filters: bool,
    /// Whether neighbouring tasks have the same filters, and not the same pixels.
    pub keeps_filters: bool,
    /// Whether the filters are too many to stay in a core's cache.
    pub anticipates_filters: bool,
}

/// The sizes of a typical launch.
struct ConvSizes {
    images: ImageSizes,
    dtype: DType,
    groups: usize,
    /// Of each group.
    filters: usize,
    channels: usize,
    layout: FilterLayout,
}

impl Conv2dPlan {
    pub(super) fn new<T: Float>(kernel: &Conv2d<T>, chip: &Chip, shapes: &Shapes) -> Result<Self> {
        require_range("groups", &[kernel.groups], 1)?;
        let (images, groups) = (
            ImageSizes::new(kernel.window, kernel.layout, shapes)?,
            kernel.groups,
        );
        let (channels, filters) = (
            images.input_channels / groups,
            images.output_channels / groups,
        );
        let layout = FilterLayout::of_rank(shapes.get("weight")?.shape().len());
        if layout == FilterLayout::Panels && channels <= 1 {
            let (tensor, found, expected) = ("weight".into(), 3, 2);
            return Err(ArgumentError::Rank {
                tensor,
                found,
                expected,
            }
            .into());
        }
        let tiling = kernel.tiling.map(Conv2dTiling::within_reason);
        if channels == 0 || (channels == 1 && filters == 1) {
            let tile = tiling.map(|tiling| [tiling.filters, tiling.pixels]);
            let plan = FoldPlan::new(chip, T::DTYPE, &images, tile);
            return Ok(Self(match channels {
                0 => Method::EpilogueOnly(plan.tile),
                _ => Method::Depthwise(plan),
            }));
        }
        let sizes = ConvSizes {
            images,
            dtype: T::DTYPE,
            groups,
            filters,
            channels,
            layout,
        };
        Ok(Self(Method::Unfolded(match chip.is_cpu() {
            true => sizes.cpu_plan(chip, tiling),
            false => sizes.cube_plan(chip, tiling),
        })))
    }
}

impl ConvSizes {
    fn window(&self) -> [usize; 2] {
        self.images.axes.map(|axis| axis.taps)
    }

    /// The fewest rows of taps that serve all others, and the shift by which they do, if a band can
    /// spare any rows.
    fn shared_rows(&self) -> Option<(usize, usize)> {
        let down = self.images.axes[0];
        let rows =
            (1..down.taps).find(|rows| (rows * down.dilation).is_multiple_of(down.stride))?;
        let shift = rows * down.dilation / down.stride;
        let halo = (down.taps - 1) / rows * shift;
        (self.images.is_joined && halo <= LONGEST_HALO).then_some((rows, shift))
    }

    /// The first taps of a window, up to about `most`: whole rows, or part of one.
    fn first_taps(&self, most: usize) -> [usize; 2] {
        let [rows, cols] = self.window();
        [even_part(rows, most / cols), even_part(cols, most)]
    }
}

impl UnfoldedPlan {
    /// The rows of windows that a band has beyond its block.
    pub fn halo(&self) -> usize {
        (self.served[0] - 1) / self.load.taps[0] * self.shift
    }

    /// The most output columns of a block.
    pub fn widest(&self) -> usize {
        self.tiling.pixels.min(self.load.widest).min(self.piece[1])
    }

    /// The most values of each window, and the most windows, of a band.
    pub fn band(&self) -> [usize; 2] {
        let [rows, cols] = self.load.taps;
        let windows = self.tiling.pixels + self.halo() * self.widest();
        [self.tiling.channels.saturating_mul(rows * cols), windows]
    }
}
