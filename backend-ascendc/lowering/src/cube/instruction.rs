//! The cube side's instructions. Each is printed as one call of a helper, and says here which
//! hardware instructions that helper issues.
//!
//! A fractal is 512 bytes: 16 rows of one 32-byte block, which holds `C0` elements.

use crate::{Format, GlobalAddress, Local, Pipe, Value};
use tilepipe_tile::Atomic;

/// A copy or a product on the cube side. With a length of 0 it does nothing.
#[derive(Clone, Copy, Debug)]
pub enum CubeInstruction {
    /// GM to L1.
    Load(MatrixLoad),
    /// L1 to L0A or L0B.
    Fractals(FractalLoad),
    /// L1 to L0A or L0B, for `f32` that has to be transposed.
    Transposing(TransposingLoad),
    /// L1 to the bias table.
    Bias(BiasLoad),
    /// L0A times L0B into L0C.
    Multiply(Multiply),
    /// L0C to GM.
    Store(MatrixStore),
}

impl CubeInstruction {
    /// The pipe that runs it.
    pub fn pipe(&self) -> Pipe {
        match self {
            Self::Load(_) => Pipe::Mte2,
            Self::Fractals(_) | Self::Transposing(_) | Self::Bias(_) => Pipe::Mte1,
            Self::Multiply(_) => Pipe::Cube,
            Self::Store(_) => Pipe::Fixpipe,
        }
    }
}

/// `DataCopy` with `Nd2NzParams`: one call if `stride` is in 1 to 65535, else one for each row.
#[derive(Clone, Copy, Debug)]
pub struct MatrixLoad {
    /// The first element in L1.
    pub destination: Local,
    /// Blocks from one strip of `C0` columns to the next in L1.
    pub strip_pitch: usize,
    /// The first element in GM.
    pub source: GlobalAddress,
    /// Elements from row to row in GM.
    pub stride: Value,
    /// The rows and columns.
    pub shape: [Value; 2],
    /// Whether a last row that is alone in its fractal is written twice, by one more call, so that
    /// the two rows that a [`Multiply`] makes of it are both numbers.
    pub doubles_lone_row: bool,
    /// Set if the columns are not adjacent in GM.
    pub staging: Option<Staging>,
}

/// The detour of a [`MatrixLoad`] whose columns are not adjacent.
///
/// Each column is loaded by itself (MTE2) and stored into a workspace (MTE3), one block for each
/// row, and each of those copies waits for the one before. Then the workspace is loaded as usual.
#[derive(Clone, Copy, Debug)]
pub struct Staging {
    /// Elements from column to column in the source.
    pub step: Value,
    /// This core's part of the workspace.
    pub workspace: GlobalAddress,
    /// Elements from row to row in the workspace.
    pub pitch: usize,
}

/// `LoadData` in its 2D form: `counts[0]` calls that each move `counts[1]` fractals. Fractal
/// `i * counts[1] + j` of the destination is fractal `i * pitches[0] + j * pitches[1]` of the source.
///
/// To transpose `i8` it is `LoadDataWithTranspose`, and counts squares of two fractals.
#[derive(Clone, Copy, Debug)]
pub struct FractalLoad {
    /// A tile in L0A or L0B.
    pub destination: Local,
    /// The first element in L1.
    pub source: Local,
    /// The calls, and the fractals of each.
    pub counts: [Value; 2],
    /// In fractals.
    pub pitches: [usize; 2],
    /// Whether each fractal is transposed, which takes a type of 8 or 16 bits.
    pub transposes: bool,
}

impl FractalLoad {
    /// Whether it counts squares of two fractals.
    pub fn moves_squares(&self) -> bool {
        self.transposes && self.source.format == Format::I8
    }
}

/// One `LoadData` in its 3D form with a 1 × 1 filter. It writes both lengths rounded up to 16.
#[derive(Clone, Copy, Debug)]
pub struct TransposingLoad {
    /// A tile in L0A or L0B.
    pub destination: Local,
    /// Row 0 of the first column in L1.
    pub source: Local,
    /// Blocks from one strip of `C0` columns to the next in L1.
    pub strip_pitch: usize,
    /// The first row in L1.
    pub first_row: Value,
    /// The rows, which become the inner length of the product, and the columns, as they lie in L1.
    pub shape: [Value; 2],
}

/// One `DataCopy` of whole 64-byte units of the source, which widens `f16`.
#[derive(Clone, Copy, Debug)]
pub struct BiasLoad {
    /// The first element in the bias table.
    pub destination: Local,
    /// The first element in L1.
    pub source: Local,
    /// The elements.
    pub count: Value,
}

/// One `Mmad`, with 2 rows in place of 1, which would select another layout.
///
/// If it may accumulate and `(m / 16) * (n / 16) < 10`, `PipeBarrier<PIPE_M>` comes first.
#[derive(Clone, Copy, Debug)]
pub struct Multiply {
    /// In L0C.
    pub accumulator: Local,
    /// In L0A.
    pub left: Local,
    /// In L0B.
    pub right: Local,
    /// In the bias table.
    pub bias: Option<Local>,
    /// `m`, `k` and `n`, which for `i8` is rounded up to 32.
    pub lengths: [Value; 3],
    /// 1 to start from the bias or zero, 0 to accumulate.
    pub restart: Value,
    /// Whether `left` came from a [`TransposingLoad`], which pads `k` to 16.
    pub is_left_padded: bool,
}

/// `Fixpipe`: one call if `stride` is in 1 to 2³² − 1, else one for each row. It narrows to the
/// tensor's type. An atomic mode is set just before it and cleared just after.
#[derive(Clone, Copy, Debug)]
pub struct MatrixStore {
    /// The first element in GM.
    pub destination: GlobalAddress,
    /// Elements from row to row in GM.
    pub stride: Value,
    /// The first element in L0C.
    pub source: Local,
    /// The rows of the whole accumulator, which fix its layout.
    pub height: Value,
    /// The rows and columns.
    pub shape: [Value; 2],
    /// Whether negative values become 0.
    pub relu: bool,
    /// What `i32` sums are then multiplied by.
    pub scale: Option<Scale<Local>>,
    /// How it combines with what is there.
    pub atomic: Option<Atomic>,
}

/// The scales of a [`MatrixStore`].
#[derive(Clone, Copy, Debug)]
pub enum Scale<Words> {
    /// The bits of one `f32`.
    Uniform(Value),
    /// A 64-bit word in L1 for each column. Each call first moves them to the Fixpipe buffer.
    PerColumn(Words),
}
