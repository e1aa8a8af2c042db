//! The plan for a CPU.

use tilepipe_tile::prelude::*;

use super::{BandedPlan, Conv2dTiling, ConvSizes, FilterLayout};
use crate::MatmulTiling;

/// Multiply-adds below which another task costs more than it saves.
const TASK_WORK: usize = 1 << 21;
/// The tasks that each core gets even if that makes tiles smaller than its caches.
const TASKS_PER_CORE: usize = 2;
/// A band of fewer channels makes products too short to repay a pass over the sums.
const AMPLE_CHANNELS: usize = 128;
/// The elements that could be copied in the time it takes to start on a row.
const ROW_COST: usize = 16;

/// Into how many parts the filters and the pixels of each image and group are cut.
#[derive(Clone, Copy)]
struct Partition {
    filters: usize,
    pixels: usize,
}

impl ConvSizes {
    pub(super) fn cpu_plan(
        self,
        chip: &Chip,
        dtype: DType,
        tiling: Option<Conv2dTiling>,
    ) -> BandedPlan {
        let tiling = tiling.unwrap_or_else(|| self.cpu_tiling(chip, dtype));
        let taps_per_product = self.taps_per_product(tiling);
        let [filters, channels, pixels] = tiling.shape();
        let widest = self.output[1].clamp(1, pixels);
        let band_cols = self.band_cols(pixels, widest);
        let joins_rows = self.is_joined && widest == self.output[1];
        BandedPlan {
            tiling,
            planes: self.planes,
            taps_per_product,
            // Any filters are read where they lie, but plain ones only one tap at a time.
            packs_filters: self.layout == FilterLayout::Plain && taps_per_product > 1,
            gathers_columns: false,
            joins_rows,
            inner: channels.saturating_mul(taps_per_product),
            widest,
            panel: Some(MatmulTiling::panel_width(chip)),
            band_capacity: [channels.saturating_mul(self.plane_count()), band_cols],
            loader_tile: [channels, widest + self.planes[1].halo()],
            zeros_tile: [channels, band_cols],
            epilogue_tile: [filters, if joins_rows { pixels } else { widest }],
        }
    }

    /// Halves the filters or the pixels, whichever repeats less work, until the sums and a band stay in cache
    /// and there are enough tasks.
    fn cpu_tiling(&self, chip: &Chip, dtype: DType) -> Conv2dTiling {
        let ([height, width], panel) = (self.output, MatmulTiling::panel_width(chip));
        let lengths = [self.filters, self.channels, height, width, self.taps()];
        let work = lengths.into_iter().fold(self.count, usize::saturating_mul);
        let wanted = (work / TASK_WORK).clamp(1, TASKS_PER_CORE * chip.host_cores());
        let room = chip.capacity(Memory::L0C) / 2 / size_of::<f32>();
        let per_plane = chip.core_cache() / 4 * 3 / dtype.size() / self.plane_count();
        let mut cuts = Partition {
            filters: 1,
            pixels: 1,
        };
        loop {
            let [filters, pixels] = self.tile(cuts, panel);
            let tasks = self.count.saturating_mul(cuts.filters * cuts.pixels);
            let fitting = (per_plane / self.band_cols(pixels, pixels.min(width))).max(1);
            let is_cached = filters.saturating_mul(pixels) <= room;
            let has_room = fitting >= self.channels.min(AMPLE_CHANNELS);
            let is_done = tasks >= wanted && is_cached && has_room;
            let fewer_filters = (filters > panel
                && (has_room || pixels <= panel && tasks < wanted))
                .then_some(Partition {
                    filters: 2 * cuts.filters,
                    ..cuts
                });
            let fewer_pixels = (pixels > panel).then_some(Partition {
                pixels: 2 * cuts.pixels,
                ..cuts
            });
            let choices = [fewer_filters, fewer_pixels].into_iter().flatten();
            match choices.min_by(|&one, &other| self.traffic(one).total_cmp(&self.traffic(other))) {
                Some(finer) if !is_done => cuts = finer,
                _ => {
                    let channels = self.channels.div_ceil(self.channels.div_ceil(fitting));
                    return Conv2dTiling::new([filters, channels, pixels]);
                }
            }
        }
    }

    fn taps(&self) -> usize {
        self.planes[0]
            .axis
            .taps
            .saturating_mul(self.planes[1].axis.taps)
    }

    /// The filters and pixels of a task. It has whole rows, or part of one.
    fn tile(&self, cuts: Partition, panel: usize) -> [usize; 2] {
        let [height, width] = self.output.map(|length| length.max(1));
        let part = |whole: usize, parts| whole.div_ceil(parts).next_multiple_of(panel).min(whole);
        let pixels = match cuts.pixels / height {
            0 | 1 => height.div_ceil(cuts.pixels) * width,
            // Whole panels would make short parts too unequal.
            parts if width / parts < 4 * panel => width.div_ceil(parts),
            parts => part(width, parts),
        };
        [part(self.filters.max(1), cuts.filters), pixels]
    }

    /// The elements that are moved for each input channel. Each cut of the filters fills the bands
    /// again. Each cut of the pixels reads the weights again, and adds a halo.
    fn traffic(&self, cuts: Partition) -> f64 {
        let [height, width] = self.output;
        // Plain filters are picked apart one element at a time.
        let weight_cost = if self.layout == FilterLayout::Plain {
            8.0
        } else {
            1.0
        };
        let rows = height as f64 + (cuts.pixels * self.planes[0].halo()) as f64;
        let bands = rows * (width + ROW_COST) as f64 * self.plane_count() as f64;
        let weights = self.filters as f64 * self.taps() as f64 * weight_cost;
        cuts.filters as f64 * bands + cuts.pixels as f64 * weights
    }
}
