//! How lines are cut into tiles, and shared among cores.

use tilepipe_tile::expr::Axis;
use tilepipe_tile::prelude::*;
use tilepipe_tile::side::SideKind;

use super::small::SmallMatrices;

/// The plan of [`Reduce`](super::Reduce) and [`Argmax`](super::Argmax).
#[derive(Clone, Copy, Debug)]
pub struct ReducePlan {
    pub(super) tile: [usize; 2],
    /// When there are too few lines for the cores: how many tasks to cut them into.
    pub(super) split: Option<usize>,
    /// A part shorter than this many tiles does not repay the second phase.
    pub(super) least_pieces: usize,
    /// Whether a tile has whole lines, whose results then need no joining.
    pub(super) are_whole: bool,
    /// Replaces the others for a batch of small matrices.
    pub(super) small: Option<SmallMatrices>,
}

impl ReducePlan {
    pub(super) fn new<T: Float>(axis: Axis, chip: &Chip, shapes: &Shapes) -> Result<Self> {
        let x = shapes.get("x")?;
        let [rows, cols] = x.matrix();
        let elements = chip.streaming_elements(x.element_count());
        let tile_for = |bytes| match (axis, chip.is_cpu()) {
            (Axis::Row, true) => chip.even_tile([rows, cols], elements),
            (Axis::Row, false) => chip.row_tile(cols, bytes),
            (Axis::Col, true) => chip.column_tile([rows, cols], elements, 2048),
            (Axis::Col, false) => chip.row_tile(128, bytes),
        };
        // Two buffers, with a little for the results. A split needs as much again for its parts.
        let bytes = 2 * size_of::<T>() + 1;
        let [tile, smaller] = [bytes, 2 * bytes].map(tile_for);

        let tasks = chip.reduction_tasks(SideKind::Vector);
        let count = |side: usize| [rows, cols][side].div_ceil(smaller[side]);
        let matrices: usize = x.shape().iter().rev().skip(2).product();
        let (blocks, pieces) = (matrices * count(axis as usize), count(1 - axis as usize));
        let least_pieces = if chip.is_cpu() { 1 } else { 4 };
        let is_split = blocks <= tasks / 2 && pieces >= 2 * least_pieces;
        Ok(Self {
            tile: if is_split { smaller } else { tile },
            split: is_split.then_some(tasks),
            least_pieces,
            // An emitted kernel must take longer lines too.
            are_whole: chip.is_cpu() && pieces == 1,
            small: None,
        })
    }
}
