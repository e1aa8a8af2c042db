//! Tensors, buffers and views without their types. `I` is the backend's integer.

use super::Scalar;
use crate::position::Place;
use crate::{DType, MAX_RANK, Name, Site};

/// A tensor: its index in the launch's [`Shapes`](crate::Shapes), or a later one for a workspace.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct TensorId(pub usize);

/// A queue or a scratch tile: its index in [`Phase::buffers`](super::Phase::buffers).
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct BufferId(pub u32);

impl BufferId {
    /// The index.
    #[inline]
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

/// One tile, from its allocation until it is freed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct TileId {
    /// Its queue or scratch declaration.
    pub buffer: BufferId,
    /// A number that no other live tile has, below the total count of the phase's buffers.
    pub slot: u32,
    /// A number that no earlier tile of this core and phase had. It is 0 for scratch.
    pub serial: u64,
}

/// The declaration of a queue or a scratch tile.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct BufferInfo {
    /// The author's name for it.
    pub name: Name,
    /// Where it was declared.
    pub site: Site,
    /// What it holds.
    pub dtype: DType,
    /// Where its tiles live.
    pub place: Place,
    /// A queue's source and destination, or `None` for scratch.
    pub route: Option<[Place; 2]>,
    /// The most rows and columns of a tile.
    pub capacity: [usize; 2],
    /// The number of buffers.
    pub count: usize,
    /// The most tiles enqueued at once, or 0 for no FIFO.
    pub depth: usize,
    /// The first of its `count` [slots](TileId::slot).
    pub first_slot: usize,
}

/// A rectangle, as `[rows, columns]` of what it is cut from.
///
/// Unless it is empty, it must lie within `0..limit` and within its base.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Region<I> {
    /// The first row and column.
    pub start: [I; 2],
    /// The numbers of rows and columns, which may be 0.
    pub shape: [I; 2],
    /// Where the views that it was sliced from end.
    pub limit: [I; 2],
}

/// A matrix within a tensor. Its element `(r, c)` is the tensor's element at `origin`, moved
/// `r * steps[0]` along `axes[0]` and `c * steps[1]` along `axes[1]`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Matrix<I> {
    /// The tensor.
    pub tensor: TensorId,
    /// A coordinate for each of the tensor's axes, then zeros.
    pub origin: [I; MAX_RANK],
    /// Two different axes. Without one, the matrix has a single row or column.
    pub axes: [Option<u8>; 2],
    /// At least 1.
    pub steps: [usize; 2],
    /// Set if the columns run through all axes after that of the rows, which must be contiguous.
    /// `axes[1]` is then the last, and the tensor is an input.
    pub is_flat: bool,
    /// The hint of [`Global::streamed`](crate::Global::streamed).
    pub is_streamed: bool,
    /// Set if the rows go on through further matrices.
    pub stack: Option<Stack<I>>,
    /// What is wrong with the view, for the operation that uses it to report. No backend sees that.
    pub misfit: Option<Misfit>,
}

impl<I> Matrix<I> {
    /// The first of the axes that the columns run through if it [is flat](Self::is_flat), and
    /// else a number beyond all axes.
    #[inline]
    pub fn first_flat_axis(&self) -> usize {
        match self.axes[0] {
            Some(rows) if self.is_flat => usize::from(rows) + 1,
            _ => MAX_RANK,
        }
    }
}

/// Matrices one under another. Row `r` of a [`Matrix`] that has a stack is row `r % height` of its
/// matrix number `r / height`, where `height` is the tensor's length along `axes[0]`, or else 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Stack<I> {
    /// The axis along which the matrices lie. The origin is 0 there and along the rows, whose step
    /// is 1.
    pub axis: u8,
    /// Gives each matrix's coordinate on that axis. Otherwise that is its number.
    pub indices: Option<IndexList<I>>,
}

/// One row of a tensor of integers that has one or two axes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct IndexList<I> {
    /// The tensor.
    pub tensor: TensorId,
    /// The row, whose bounds have not been checked.
    pub row: I,
}

impl<I: Scalar> IndexList<I> {
    /// All of the tensor, which has `rank` axes.
    pub fn matrix(self, rank: usize) -> Matrix<I> {
        Matrix {
            tensor: self.tensor,
            origin: [I::constant(0); MAX_RANK],
            axes: [2, 1].map(|back| (rank as u8).checked_sub(back)),
            steps: [1; 2],
            is_flat: false,
            is_streamed: false,
            stack: None,
            misfit: None,
        }
    }
}

/// Why a view of a tensor cannot be used.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Misfit {
    /// The coordinates do not match the tensor of this name and rank.
    Coordinates(&'static str, u8),
    /// The rows are not consecutive rows of the tensor's [`Stack`].
    Stack,
}

/// What a view is cut from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Base<I> {
    /// A queue tile, cross-core ones included, or a scratch tile.
    Tile(TileId),
    /// A tensor in GM.
    Tensor(Matrix<I>),
}

/// A [`View`](crate::View) without its types.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RawView<I> {
    /// What it is cut from.
    pub base: Base<I>,
    /// The part of `base`, before any transposition.
    pub region: Region<I>,
    /// The element type.
    pub dtype: DType,
    /// The position.
    pub place: Place,
    /// Whether it shows the region's transpose. Only a view of L1 can.
    pub is_transposed: bool,
}

impl<I: Copy> RawView<I> {
    /// The rows and columns that the kernel sees.
    #[inline]
    pub fn shape(&self) -> [I; 2] {
        let [rows, cols] = self.region.shape;
        if self.is_transposed {
            [cols, rows]
        } else {
            [rows, cols]
        }
    }

    #[inline]
    pub(crate) fn operand(&self) -> Operand<I> {
        let Base::Tile(tile) = self.base else {
            unreachable!("operands are on chip by type")
        };
        Operand {
            tile,
            region: self.region,
            dtype: self.dtype,
        }
    }
}

/// Part of an on-chip tile, as an operand of the vector unit or the cube.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Operand<I> {
    /// The tile.
    pub tile: TileId,
    /// The part.
    pub region: Region<I>,
    /// The element type.
    pub dtype: DType,
}
