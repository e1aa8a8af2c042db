//! The plan for a CPU.

use tilepipe_tile::ImageLayout;
use tilepipe_tile::prelude::*;

use super::{Conv2dTiling, ConvSizes, FilterLayout, UnfoldedPlan};
use crate::MatmulTiling;
use crate::window::{LoadTiling, even_part};

/// Multiply-adds below which another task costs more than it saves.
const TASK_WORK: usize = 1 << 19;
/// The tasks that each core gets even if that makes tiles smaller than its caches.
const TASKS_PER_CORE: usize = 2;
/// A shorter product does not repay its pass over the sums.
const LEAST_DEPTH: usize = 96;
/// But one this long costs less than unfolding its taps again.
const LEAST_SHARED_DEPTH: usize = 16;
/// A product longer than this saves little more.
const AMPLE_DEPTH: usize = 256;
/// A band of all channels reads each plane of an NCHW image in runs, which need this many pixels.
const LEAST_SHARED_PLANE: usize = 128;
/// Sharing taps needs packed filters, which this many windows for each filter repay.
const WINDOWS_PER_FILTER: usize = 40;
/// Loads are views, which no memory limits.
const UNLIMITED: usize = isize::MAX as usize / 4;

impl ConvSizes {
    pub(super) fn cpu_plan(&self, chip: &Chip, tiling: Option<Conv2dTiling>) -> UnfoldedPlan {
        let ([height, width], window) = (self.images.output.map(|len| len.max(1)), self.window());
        let is_plain = self.layout == FilterLayout::Plain;
        let inputs = self.images.images.saturating_mul(height * width);
        let is_by_channel = is_plain && self.images.layout == ImageLayout::Nchw;
        let (taps, band) = (window[0] * window[1], chip.core_cache() / self.dtype.size());

        let least_pixels = match self.images.layout {
            ImageLayout::Nchw => LEAST_SHARED_PLANE,
            ImageLayout::Nhwc => 0,
        };
        // Rows of taps are shared if a band with all channels has room for more block than halo.
        let shared = self.shared_rows().and_then(|(rows, shift)| {
            let (depth, halo) = (
                rows * window[1] * self.channels,
                (window[0] - 1) / rows * shift,
            );
            let block_rows = (band / depth / width).saturating_sub(halo).min(height);
            let suits = (!is_by_channel || inputs / self.filters.max(1) >= WINDOWS_PER_FILTER)
                && depth >= LEAST_SHARED_DEPTH
                && block_rows * width >= least_pixels.min(height * width)
                && block_rows >= height.max(halo).min(2 * halo);
            suits.then_some(([rows, window[1]], shift, block_rows * width))
        });
        let is_by_channel = is_by_channel && shared.is_none();
        let depth = self.channels.saturating_mul(taps);
        let most_pixels = shared.map_or(band / 2 / depth.min(AMPLE_DEPTH), |(.., pixels)| pixels);
        let [filters, pixels] = tiling.map_or_else(
            || self.cpu_tile(chip, most_pixels),
            |it| [it.filters, it.pixels],
        );

        // Otherwise a band holds consecutive weights of a filter.
        let deepest = (band / 2 / pixels).max(LEAST_DEPTH);
        let (held, channels) = match shared {
            Some((held, ..)) => (held, self.channels),
            None if is_by_channel => (
                self.first_taps(deepest),
                even_part(self.channels, deepest / taps),
            ),
            None => (
                self.first_taps(deepest / self.channels),
                even_part(self.channels, deepest),
            ),
        };
        // Only an absurd dilation leaves a load fewer taps.
        let load = LoadTiling::new(chip, self.dtype, &self.images, [1, UNLIMITED], held);
        let (shared, held) = (shared.filter(|_| load.taps == held), load.taps);
        let channels = match is_by_channel && held != window {
            true => 1,
            false => tiling.map_or(channels, |tiling| tiling.channels),
        };
        let inner = channels.saturating_mul(held[0] * held[1]);
        UnfoldedPlan {
            tiling: Conv2dTiling::new([filters, channels, pixels]),
            groups: self.groups,
            served: shared.map_or(held, |_| window),
            shift: shared.map_or(0, |(_, shift, _)| shift),
            load: load.with_channels(channels),
            taps_at_once: held,
            piece: [inner, UNLIMITED],
            inner,
            epilogue_tile: self.images.layout.order([filters, pixels]),
            packs_filters: is_plain && !is_by_channel,
            keeps_filters: self.filters.saturating_mul(taps) > inputs,
            anticipates_filters: self.filters.saturating_mul(depth) > band,
        }
    }

    /// The filters and pixels of a task. Each cut of the filters unfolds the windows again, and each
    /// cut of the pixels reads the weights again. So the longer side is halved, until the sums stay
    /// in cache and there are enough tasks.
    fn cpu_tile(&self, chip: &Chip, most_pixels: usize) -> [usize; 2] {
        let ([height, width], [rows, cols]) =
            (self.images.output.map(|len| len.max(1)), self.window());
        let (count, panel) = (
            self.images.images.saturating_mul(self.groups),
            MatmulTiling::panel_width(chip),
        );
        let lengths = [self.filters, self.channels, height, width, rows, cols];
        let work = lengths.into_iter().fold(count, usize::saturating_mul);
        let wanted = (work / TASK_WORK).clamp(1, TASKS_PER_CORE * chip.host_cores());
        let (room, unit) = (
            chip.capacity(Memory::L0C) / 2 / size_of::<f32>(),
            self.images.layout.order(chip.multiply_block())[1],
        );
        let (mut filter_cuts, mut pixel_cuts) = (1, 1);
        loop {
            let part =
                |whole: usize, cuts, unit| whole.div_ceil(cuts).next_multiple_of(unit).min(whole);
            let filters = part(self.filters.max(1), filter_cuts, panel);
            let pixels = match pixel_cuts / height {
                0 | 1 => height.div_ceil(pixel_cuts) * width,
                cuts => part(width, cuts, unit),
            };
            let tasks = count.saturating_mul(filter_cuts * pixel_cuts);
            let is_done = tasks >= wanted && filters.saturating_mul(pixels) <= room;
            if pixels > most_pixels.max(unit) || !is_done && pixels > filters.max(2 * unit) {
                pixel_cuts *= 2;
            } else if !is_done && filters > panel {
                filter_cuts *= 2;
            } else {
                return [filters, pixels];
            }
        }
    }
}
