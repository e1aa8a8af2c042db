//! The plan for an Ascend chip.

use tilepipe_tile::prelude::*;

use super::{Conv2dTiling, ConvSizes, FilterLayout, UnfoldedPlan};
use crate::window::LoadTiling;
use crate::{MatmulTiling, epilogue};

/// The values of each window that a band should hold. More would crowd the cache that it passes
/// through.
const BAND_DEPTH: usize = 512;

impl ConvSizes {
    pub(super) fn cube_plan(&self, chip: &Chip, tiling: Option<Conv2dTiling>) -> UnfoldedPlan {
        let (layout, size, fractal) = (self.images.layout, self.dtype.size(), chip.fractal_side());
        let [rows, deepest, cols] = MatmulTiling::for_cube(chip, self.dtype).shape();
        // A buffer of image and two of piece. With the epilogue's half, they leave room for
        // temporaries. A row of a piece is a long run of pixels, or two blocks of channels.
        let [image, piece] = [7, 12].map(|parts| chip.capacity(Memory::Ub) / parts / size);
        let at_once = layout.order([1, 2])[0] * chip.alignment() / size;
        let load = |taps| LoadTiling::new(chip, self.dtype, &self.images, [at_once, image], taps);
        let shared = self
            .shared_rows()
            .map(|(rows, shift)| ([rows, self.window()[1]], shift));
        let (load, served, shift) = match shared.filter(|&(held, _)| load(held).taps == held) {
            Some((held, shift)) => (load(held), self.window(), shift),
            None => {
                let load = load(self.first_taps(BAND_DEPTH / self.channels.min(fractal)));
                (load, load.taps, 0)
            }
        };
        let held = load.taps[0] * load.taps[1];
        let tiling = tiling.unwrap_or_else(|| {
            let fitting = (BAND_DEPTH / held / fractal).max(1) * fractal;
            let channels = if self.channels < fractal {
                self.channels
            } else {
                fitting
            };
            Conv2dTiling::new([rows, channels, cols])
        });
        let sums = layout.order([tiling.filters, tiling.pixels]);
        UnfoldedPlan {
            tiling,
            groups: self.groups,
            served,
            shift,
            load,
            // A second tap would start off a block's boundary, or need all channels at once.
            taps_at_once: [1; 2],
            piece: [at_once, piece / at_once / fractal * fractal],
            inner: deepest.min(tiling.channels.saturating_mul(held)),
            epilogue_tile: [epilogue::rows(chip, sums), sums[1]],
            packs_filters: self.layout != FilterLayout::Rows,
            keeps_filters: false,
            anticipates_filters: false,
        }
    }
}
