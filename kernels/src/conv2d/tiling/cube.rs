//! The plan for an Ascend chip.

use tilepipe_tile::prelude::*;

use super::{BandedPlan, Conv2dTiling, ConvSizes, FEW_CHANNELS, FilterLayout};
use crate::window::Planes;
use crate::{MatmulTiling, epilogue};

impl ConvSizes {
    pub(super) fn cube_plan(
        mut self,
        chip: &Chip,
        dtype: DType,
        tiling: Option<Conv2dTiling>,
    ) -> BandedPlan {
        // Separate planes cost copies, but leave no outputs to drop, and let a product take several taps.
        let shares_planes = self.channels >= FEW_CHANNELS;
        if shares_planes {
            self.planes[1] = Planes::shared(self.planes[1].axis);
        }
        let tiling = tiling.unwrap_or_else(|| self.cube_tiling(chip, dtype));
        let taps_per_product = if shares_planes {
            1
        } else {
            self.taps_per_product(tiling)
        };
        let ([filters, channels, pixels], across) = (tiling.shape(), self.planes[1]);
        // Each of the loader's five buffers. With the epilogue's half, they leave room for temporaries.
        let buffer = chip.capacity(Memory::Ub) / 24 / dtype.size();
        let rows_of = |cols: usize| (buffer / cols.next_multiple_of(chip.fractal_side())).max(1);
        let positions = across.axis.positions_within(buffer);
        let widest = positions.saturating_sub(across.halo()).clamp(1, pixels);
        let (pitch, band_cols) = (widest + across.halo(), self.band_cols(pixels, widest));
        let deepest = MatmulTiling::for_cube(chip, dtype).shape()[1];
        BandedPlan {
            tiling,
            planes: self.planes,
            taps_per_product,
            packs_filters: self.layout != FilterLayout::Rows,
            gathers_columns: across.axis.stride > 1,
            // The emitted source serves other widths than the plan saw.
            joins_rows: false,
            inner: deepest.min(channels.saturating_mul(taps_per_product)),
            widest,
            panel: None,
            band_capacity: [channels.saturating_mul(self.plane_count()), band_cols],
            loader_tile: [rows_of(across.axis.inputs_of(pitch)), pitch],
            zeros_tile: [rows_of(band_cols.min(buffer)), band_cols.min(buffer)],
            epilogue_tile: [epilogue::rows(chip, [filters, widest]), widest],
        }
    }

    fn cube_tiling(&self, chip: &Chip, dtype: DType) -> Conv2dTiling {
        let [filters, channels, pixels] = MatmulTiling::for_cube(chip, dtype).shape();
        let fractal = chip.fractal_side();
        // A band should stay in the cache that it passes through, however many planes it has.
        let per_plane = chip.capacity(Memory::L1) / dtype.size() / self.plane_count();
        let pixels = pixels.min((per_plane / self.channels.min(FEW_CHANNELS)).max(fractal));
        let fitting = per_plane / self.band_cols(pixels, pixels) / fractal * fractal;
        let channels = if self.channels < FEW_CHANNELS {
            self.channels
        } else {
            fitting.max(FEW_CHANNELS).min(channels)
        };
        Conv2dTiling::new([filters, channels, pixels])
    }
}
