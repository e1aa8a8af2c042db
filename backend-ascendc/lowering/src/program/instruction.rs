//! The work that the scalar unit posts to the other pipes.

use std::fmt;
use std::ops::Range;

use super::{Format, Immediate, Tile, VectorCall};
use crate::cube::CubeInstruction;
use crate::{Value, Variable};
use tilepipe_tile::backend::{Matrix, Region, TensorId};
use tilepipe_tile::{Atomic, Site};

/// One of a core's concurrent units.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Pipe {
    /// The scalar unit.
    Scalar,
    /// The vector unit.
    Vector,
    /// The cube.
    Cube,
    /// L1 to L0.
    Mte1,
    /// Loads from GM.
    Mte2,
    /// Stores to GM.
    Mte3,
    /// Out of L0C.
    Fixpipe,
}

/// The vendor's name, as in `PIPE_V` and `MTE2_V`.
impl fmt::Display for Pipe {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(match self {
            Self::Scalar => "S",
            Self::Vector => "V",
            Self::Cube => "M",
            Self::Mte1 => "MTE1",
            Self::Mte2 => "MTE2",
            Self::Mte3 => "MTE3",
            Self::Fixpipe => "FIX",
        })
    }
}

/// One operation on a tile: a hardware instruction, or a [`Sweep`] of them.
#[derive(Clone, Debug)]
pub struct Instruction {
    /// The kernel's line.
    pub site: Site,
    /// The pipe that runs it.
    pub pipe: Pipe,
    /// All that it may read, over the whole sweep.
    pub reads: Vec<Access>,
    /// All that it may write, over the whole sweep.
    pub writes: Vec<Access>,
    /// Issues `action` several times.
    pub sweep: Option<Sweep>,
    /// What is issued.
    pub action: Action,
}

/// `for (index = 0; index < end; index += step)` around one instruction, such as the 64-lane
/// pieces of a tile's rows. The steps do not depend on each other, so they need no barrier.
#[derive(Clone, Copy, Debug)]
pub struct Sweep {
    /// The loop's variable.
    pub index: Variable,
    /// The bound.
    pub end: Value,
    /// At least 1.
    pub step: usize,
}

/// What an [`Instruction`] does. With a count or a length of 0 it does nothing.
#[derive(Clone, Debug)]
pub enum Action {
    /// GM to UB. Each row is filled up to a whole block with undefined values.
    Load(RowCopy),
    /// UB to GM. An atomic mode is set just before it and cleared just after.
    Store(RowCopy, Option<Atomic>),
    /// A vector instruction.
    Vector(VectorCall),
    /// A copy or a product on the cube side.
    Cube(CubeInstruction),
    /// Stops the kernel unless an `f32` in UB is less than a limit, on the scalar pipe.
    CheckBelow {
        /// The number.
        element: Local,
        /// The limit.
        limit: Immediate,
        /// What is wrong otherwise.
        message: String,
    },
    /// Defines the variable as an element of a tile, on the scalar pipe. A float gives its bits as an
    /// `f32`.
    Get(Variable, Local),
    /// Shows part of a tile, on the scalar pipe.
    Print {
        /// The author's words.
        label: String,
        /// The first element.
        tile: Local,
        /// The rows and columns.
        shape: [Value; 2],
        /// Elements from row to row.
        pitch: usize,
    },
}

/// Memory that an instruction touches.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Access {
    /// On-chip memory.
    Local {
        /// The tile.
        tile: Tile,
        /// It stays within these bytes, counted from the start of the tile's buffer.
        bytes: Range<usize>,
        /// It also stays within these rows, if they are known: the first, and their number.
        rows: Option<[Value; 2]>,
        /// The same for the columns of a copy. It may fill the last block, in which no other starts.
        cols: Option<[Value; 2]>,
    },
    /// This part of a channel's slot in GM.
    Slot(Tile, Region<Value>),
    /// A tensor in GM.
    Global {
        /// The tensor, and the matrix within it. A stack without indices has evenly spaced rows.
        /// One with indices only says that an index gave the origin.
        matrix: Matrix<Value>,
        /// The part of that matrix.
        region: Region<Value>,
    },
}

/// `tile.ReinterpretCast<format>()[offset]`; the cast is needless if the tile has that format.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Local {
    /// The tile.
    pub tile: Tile,
    /// The element type that the instruction sees.
    pub format: Format,
    /// In elements of `format`.
    pub offset: Value,
}

/// `tensor[offset]`
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct GlobalAddress {
    /// The tensor.
    pub tensor: TensorId,
    /// Elements from the one at coordinates 0. It is negative only if a stride is.
    pub offset: Value,
    /// Whether the copy should bypass L2.
    pub is_streamed: bool,
}

/// Rows between GM and UB, by `DataCopyPad`.
///
/// If `stride - cols` elements are a gap that the hardware takes (0 to 2³² − 1 bytes), that is one
/// call with `rows` blocks. Otherwise it is one call for each row.
#[derive(Clone, Copy, Debug)]
pub struct RowCopy {
    /// The first element in UB, on a block boundary. It has the tensor's format.
    pub local: Local,
    /// Elements from row to row in UB: whole blocks.
    pub pitch: usize,
    /// The first element in GM.
    pub global: GlobalAddress,
    /// Elements from row to row in GM. It may be 0, negative or huge.
    pub stride: Value,
    /// At most 4095.
    pub rows: Value,
    /// The elements of each row, which are adjacent.
    pub cols: Value,
}
