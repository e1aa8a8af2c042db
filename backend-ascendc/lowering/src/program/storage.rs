//! Tensors, buffers and tiles.

use std::fmt;
use std::ops::Range;

use crate::{Value, Variable};
use tilepipe_tile::backend::{BufferId, Role, TensorId};
use tilepipe_tile::position::Place;
use tilepipe_tile::{DType, Name, Site};

/// The bytes of a block, the unit in which UB is addressed.
pub const BLOCK: usize = 32;

/// A tensor in GM.
#[derive(Clone, Debug)]
pub struct Tensor {
    /// The author's name for it.
    pub name: String,
    /// Where it was declared.
    pub site: Site,
    /// What it holds.
    pub dtype: DType,
    /// How the kernel uses it, or `None` for a workspace, which the host allocates.
    pub role: Option<Role>,
    /// Host values. For a caller's tensor each is a [`Node::Extent`](crate::Node).
    pub extents: Vec<Value>,
    /// Host values, in elements. The last is the constant 1, or 0 for a broadcast input. The others
    /// are a [`Node::Stride`](crate::Node) for a caller's tensor; a workspace is row-major.
    pub strides: Vec<Value>,
}

/// The element types that instructions see.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Format {
    /// `float`
    F32,
    /// `half`
    F16,
    /// `bfloat16_t`
    Bf16,
    /// `int32_t`
    I32,
    /// `uint32_t`
    U32,
    /// `int16_t`
    I16,
    /// `uint8_t`: a number, a `bool`, or eight bits of a mask.
    U8,
    /// `int8_t`
    I8,
    /// `int64_t`
    I64,
    /// `int4b_t`
    I4,
}

impl Format {
    /// Bits per element.
    pub fn bits(self) -> usize {
        match self {
            Self::I64 => 64,
            Self::F32 | Self::I32 | Self::U32 => 32,
            Self::F16 | Self::Bf16 | Self::I16 => 16,
            Self::U8 | Self::I8 => 8,
            Self::I4 => 4,
        }
    }

    /// Bytes per element, rounded up.
    pub fn size(self) -> usize {
        self.bits().div_ceil(8)
    }

    /// Elements per block.
    pub fn per_block(self) -> usize {
        8 * BLOCK / self.bits()
    }
}

/// Rust's name, such as `bf16`.
impl fmt::Display for Format {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(&format!("{self:?}").to_lowercase())
    }
}

impl From<DType> for Format {
    fn from(dtype: DType) -> Self {
        match dtype {
            DType::F32 => Self::F32,
            DType::F16 => Self::F16,
            DType::Bf16 => Self::Bf16,
            DType::I32 => Self::I32,
            DType::I8 => Self::I8,
            DType::U8 | DType::Bool => Self::U8,
            DType::I64 => Self::I64,
        }
    }
}

/// What a [`Buffer`] is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BufferKind {
    /// A `TQue` or `TQueBind`.
    Queue {
        /// The source and destination.
        route: [Place; 2],
        /// The most tiles enqueued at once, or 0 for no FIFO.
        depth: usize,
    },
    /// A cross-core queue. Its slots lie in GM, and flags do its queue operations.
    Channel {
        /// The slots: blocks of the launch × `count` × rows × `pitch`.
        workspace: TensorId,
    },
    /// A `TBuf` of the author's.
    Scratch,
    /// The `TBuf` that holds the temporaries of all vector statements.
    Temporaries,
}

/// A queue or a `TBuf`.
#[derive(Clone, Debug)]
pub struct Buffer {
    /// The author's name for it. It may be any text, and need not be unique.
    pub name: Name,
    /// Where it was declared. For temporaries, the statement that needs the most.
    pub site: Site,
    /// What it is for.
    pub kind: BufferKind,
    /// What it holds.
    pub dtype: DType,
    /// Where its tiles live.
    pub place: Place,
    /// The most rows and columns of a tile.
    pub capacity: [usize; 2],
    /// The number of buffers.
    pub count: usize,
    /// In UB and in a channel, the elements from one row to the next, whatever a tile's shape:
    /// the columns of `capacity`, rounded up to whole blocks.
    pub pitch: usize,
    /// The length of each buffer, as `InitBuffer` takes it. The memory plan may raise it.
    pub bytes: usize,
    /// From the memory plan: where the first buffer starts. The others follow it. It is `None`
    /// for a channel, and for a buffer that is given no memory.
    pub address: Option<usize>,
}

/// A `LocalTensor` variable, or a slot of a channel.
///
/// Each `Alloc` and each `Deque` defines a new one, which is in scope to the end of its list of
/// statements. Scratch tiles and temporaries are always in scope.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Tile(pub(crate) u32);

impl Tile {
    /// Its place in [`Program::tiles`](super::Program::tiles).
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

/// The part of the buffer that a temporary takes: `GetWithOffset`. Temporaries may overlap.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Window {
    /// What it holds. Several may have the same.
    pub name: String,
    /// Whole blocks.
    pub bytes: Range<usize>,
}

/// What a [`Tile`] is.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TileInfo {
    /// Where it lies.
    pub buffer: BufferId,
    /// The element type of the variable.
    pub format: Format,
    /// The rows and columns it was allocated or dequeued with; otherwise its capacity.
    pub shape: [Value; 2],
    /// For a temporary, its part of the buffer.
    pub window: Option<Window>,
    /// For a channel's tile, the variable that its `Alloc` or `Deque` defines: how many of those
    /// this core has done on the channel before, modulo the number of buffers.
    pub slot: Option<Variable>,
}
