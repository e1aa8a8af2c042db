//! Plans that size themselves.

mod dry_run;

use crate::expr::Axis;
use crate::tiling::even_cut;
use crate::{Chip, Kernel, Memory, Result, Shapes, TensorInfo};

/// The elements of one vector repeat of `f32`. A narrower tile wastes lanes.
const REPEAT: usize = 64;

/// Pieces of a row are multiples of this, so that 16-bit ones are whole repeats too.
const PIECE: usize = 2 * REPEAT;

/// Fewer elements than this are not worth a core of their own.
const LEAST_ELEMENTS: usize = 4 * REPEAT;

/// What starting a tile costs, as bytes of the tensor.
const TILE_OVERHEAD: usize = 4096;

/// The UB left to temporaries when that lets one whole row fit. Statements then run in more chunks,
/// which is cheaper than reading the row again.
const LEAST_TEMPORARIES: usize = 8 * 1024;

/// The temporaries of a sort, for each element of a row.
const SORT_BYTES: usize = 20;

/// A matrix of at most this many elements costs less to compute than a tile of its own does.
const SMALL_MATRIX: usize = 2048;

/// The same on a CPU.
const SMALL_CPU_MATRIX: usize = 16 << 10;

/// Short rows are slow enough to repay a tile of this many, and their broadcasts stay in cache.
const MOST_CPU_ROWS: usize = 4096;

/// A CPU takes a longer row in pieces, which bounds the memory of its scratch tiles.
const LONGEST_CPU_ROW: usize = 256 << 10;

/// A tile, and whether it is one of a [`stacked`](crate::Global::stacked) tensor.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct StackedTile {
    /// The rows and columns.
    pub tile: [usize; 2],
    /// Whether the tensor is a batch of small matrices, which the kernel must stack.
    pub is_stacked: bool,
}

/// Finds a kernel's tile: the largest whose buffers fit in UB, and that leaves work for every core.
///
/// Each variant names the tensor that is cut into tiles, and says how it may be cut. The buffers
/// are those that the kernel's own [`run`](Kernel::run) declares for a tile, so nobody adds up
/// bytes. A CPU has no limits to search for: there the tile follows from the shapes at once.
///
/// ```
/// # use tilepipe_tile::prelude::*;
/// # struct Double;
/// # impl Kernel for Double {
/// # type Plan = [usize; 2];
/// # fn name(&self) -> &str { "double" }
/// fn plan(&self, chip: &Chip, shapes: &Shapes) -> Result<[usize; 2]> {
///     Fit::Elements("out").plan(self, chip, shapes)
/// }
/// # fn run<B: Backend>(&self, _: &[usize; 2], _: &Pipe<B>) -> Result<()> { Ok(()) }
/// # }
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fit<'a> {
    /// Anywhere, as for element-wise work.
    Elements(&'a str),
    /// Into bands of whole rows. If not even one fits, the chip refuses the kernel, and lists its
    /// buffers.
    Rows(&'a str),
    /// Like [`Rows`](Self::Rows), with room for the temporaries that sorting one of them takes, as
    /// in [`top_k`](crate::Core::top_k).
    SortedRows(&'a str),
    /// Into whole rows or columns if one fits, else into pieces of them, as
    /// [`Lines`](crate::stages::Lines) reads them.
    Lines(&'a str, Axis),
}

impl Fit<'_> {
    /// The tile, for a kernel whose plan is its tile.
    pub fn plan<K>(self, kernel: &K, chip: &Chip, shapes: &Shapes) -> Result<[usize; 2]>
    where
        K: Kernel<Plan = [usize; 2]>,
    {
        self.plan_with(kernel, chip, shapes, |tile| tile)
    }

    /// The plan, for a kernel whose plan `plan_for` makes of a tile.
    pub fn plan_with<K: Kernel>(
        self,
        kernel: &K,
        chip: &Chip,
        shapes: &Shapes,
        plan_for: impl Fn([usize; 2]) -> K::Plan,
    ) -> Result<K::Plan> {
        Ok(self.plan_for(shapes.get(self.name())?, kernel, chip, shapes, plan_for))
    }

    /// The plan, for a kernel whose rows are all alike, so that a tile may span small matrices.
    pub fn plan_stacked<K>(self, kernel: &K, chip: &Chip, shapes: &Shapes) -> Result<StackedTile>
    where
        K: Kernel<Plan = StackedTile>,
    {
        let tensor = shapes.get(self.name())?;
        let small = if chip.is_cpu() {
            SMALL_CPU_MATRIX
        } else {
            SMALL_MATRIX
        };
        let stacked = match *tensor.shape() {
            [ref outer @ .., count, rows, cols]
                if count > 1 && rows.saturating_mul(cols) <= small =>
            {
                let shape = [outer, &[count.saturating_mul(rows), cols]].concat();
                Some(TensorInfo::input(
                    tensor.shared_name(),
                    tensor.dtype(),
                    &shape,
                ))
            }
            _ => None,
        };
        let is_stacked = stacked.is_some();
        // A CPU reads whole matrices where they lie, and would copy parts of them.
        let unit = if is_stacked && chip.is_cpu() {
            tensor.matrix()[0].max(1)
        } else {
            1
        };
        let plan_for = |[rows, cols]: [usize; 2]| StackedTile {
            tile: [rows.next_multiple_of(unit), cols],
            is_stacked,
        };
        Ok(self.plan_for(
            stacked.as_ref().unwrap_or(tensor),
            kernel,
            chip,
            shapes,
            plan_for,
        ))
    }

    fn name(&self) -> &str {
        let (Self::Elements(name)
        | Self::Rows(name)
        | Self::SortedRows(name)
        | Self::Lines(name, _)) = self;
        name
    }

    fn plan_for<K: Kernel>(
        self,
        tensor: &TensorInfo,
        kernel: &K,
        chip: &Chip,
        shapes: &Shapes,
        plan_for: impl Fn([usize; 2]) -> K::Plan,
    ) -> K::Plan {
        let bytes = |tile| {
            let declared = dry_run::ub_bytes(kernel, &plan_for(tile), chip, shapes);
            declared.saturating_add(self.extra_temporaries(tile, chip))
        };
        plan_for(match chip.limit(Memory::Ub) {
            None => self.for_caches(tensor, chip, shapes),
            Some(ub) => self.search(tensor, chip, ub, &bytes),
        })
    }

    /// The bytes of temporaries beyond those that every plan leaves.
    fn extra_temporaries(self, [_, cols]: [usize; 2], chip: &Chip) -> usize {
        let left = chip.capacity(Memory::Ub) - chip.vector_budget();
        match self {
            Self::SortedRows(_) => cols.saturating_mul(SORT_BYTES).saturating_sub(left),
            Self::Elements(_) | Self::Rows(_) | Self::Lines(..) => 0,
        }
    }

    fn for_caches(self, tensor: &TensorInfo, chip: &Chip, shapes: &Shapes) -> [usize; 2] {
        let [rows, cols] = tensor.matrix();
        let row_tile = || {
            // What passes through the cache: this tile and the next of each tensor, and a scratch.
            let shape = shapes.find(self.name()).map(TensorInfo::shape);
            let alike = shapes
                .tensors()
                .iter()
                .filter(|other| Some(other.shape()) == shape);
            let bytes: usize = alike.map(|other| other.dtype().size()).sum();
            chip.row_tile(cols, 2 * bytes + size_of::<f32>())
        };
        let any = |holds: fn(&TensorInfo) -> bool| shapes.tensors().iter().any(holds);
        let in_even_bands =
            |[height, width]: [usize; 2]| [even_cut(rows, height.min(MOST_CPU_ROWS)), width];
        match self {
            // A transposed view is read along its columns, so its tile must be tall as well.
            Self::Elements(_) if any(|other| other.is_last_axis_strided) => {
                chip.column_tile([rows, cols], chip.grain(), 256)
            }
            // An input that is also an output is copied, so its tile must stay in cache.
            Self::Elements(_) if any(|other| !other.in_place_inputs().is_empty()) => {
                chip.even_tile([rows, cols], chip.grain())
            }
            Self::Elements(_) => {
                let elements = chip.streaming_elements(tensor.element_count());
                in_even_bands(chip.even_tile([rows, cols], elements))
            }
            Self::Rows(_) | Self::SortedRows(_) => in_even_bands([row_tile()[0], cols.max(1)]),
            // Every pass reads a line from end to end, so pieces of it would stay in cache no better.
            Self::Lines(_, Axis::Row) if cols <= LONGEST_CPU_ROW => {
                in_even_bands([row_tile()[0], cols.max(1)])
            }
            Self::Lines(_, Axis::Row) => chip.even_tile([rows, cols], LONGEST_CPU_ROW / 4),
            // Whole columns stay in cache from pass to pass, but only wide pieces stream well.
            Self::Lines(_, Axis::Col) => match chip.column_tile([rows, cols], chip.grain(), 128) {
                whole if whole[0] >= rows => whole,
                _ => chip.column_tile([rows, cols], chip.grain(), 1024),
            },
        }
    }

    fn search(
        self,
        tensor: &TensorInfo,
        chip: &Chip,
        ub: usize,
        bytes: &dyn Fn([usize; 2]) -> usize,
    ) -> [usize; 2] {
        let [rows, cols] = tensor.matrix().map(|len| len.max(1));
        let matrices = tensor.shape().iter().rev().skip(2);
        let matrices = matrices.fold(1_usize, |count, &len| count.saturating_mul(len.max(1)));
        let cores = (chip.vector_cores() / matrices).max(1);
        let fits = |tile| bytes(tile) <= chip.vector_budget();

        if let Self::Lines(_, Axis::Col) = self {
            let tallest = largest(1, ub, |rows| fits([rows, REPEAT]));
            let height = even_tile(rows, 1, 1, tallest);
            let most = largest(REPEAT, ub, |cols| fits([height, cols]));
            return [height, even_tile(cols, cores, REPEAT, most)];
        }
        // Powers of two, so that one emitted source serves similar lengths.
        let widest = largest(PIECE, ub, |cols| fits([1, cols]));
        let rounded = cols.clamp(REPEAT, widest).next_power_of_two().min(widest);
        let whole = cols.div_ceil(REPEAT).saturating_mul(REPEAT);
        let width = match self {
            Self::Elements(_) if cols > widest || cols > LEAST_ELEMENTS && 2 * rows <= cores => {
                let pieces = even_tile(cols, (cores / rows).max(1), PIECE, widest);
                return [1, pieces.max(LEAST_ELEMENTS.min(widest))];
            }
            _ if cols <= widest => rounded,
            Self::Lines(..) if bytes([1, whole]) > ub - LEAST_TEMPORARIES => {
                even_tile(cols, 1, PIECE, widest)
            }
            _ => whole,
        };
        let most = largest(1, ub, |rows| fits([rows, width]));
        // The last round may leave cores idle, and the first load and the last store overlap with
        // nothing. Where there are few rounds, that costs more than a few more tiles do.
        let overhead = TILE_OVERHEAD / tensor.dtype().size();
        let cost = |&height: &usize| {
            let tiles = rows.div_ceil(height).saturating_mul(matrices);
            let (rounds, elements) = (tiles.div_ceil(chip.vector_cores()), height * width.min(ub));
            rounds
                .saturating_mul(elements + overhead)
                .saturating_add(elements / 2)
        };
        let heights = (LEAST_ELEMENTS / width).clamp(1, most)..=most;
        [heights.min_by_key(cost).unwrap_or(1), width]
    }
}

/// The largest multiple of `unit` up to `most` that `fits`, or `unit` if none does.
fn largest(unit: usize, most: usize, fits: impl Fn(usize) -> bool) -> usize {
    let (mut low, mut high) = (1, most / unit);
    while low < high {
        let middle = (low + high).div_ceil(2);
        match fits(middle * unit) {
            true => low = middle,
            false => high = middle - 1,
        }
    }
    low * unit
}

/// The multiple of `unit`, up to `most`, that cuts `length` into the fewest tiles that give each of
/// `cores` the same number.
fn even_tile(length: usize, cores: usize, unit: usize, most: usize) -> usize {
    let share = length.div_ceil(cores);
    share.div_ceil(share.div_ceil(most)).next_multiple_of(unit)
}
