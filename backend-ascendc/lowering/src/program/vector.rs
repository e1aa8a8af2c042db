//! Vector instructions, as the vendor's API spells them.

use super::{Format, Local};
use crate::Value;
use tilepipe_tile::expr::{self, Comparison, Instruction, Reduction};

/// The records that one repeat of [`Opcode::Sort32`] sorts.
pub const SORTED_RUN: usize = 32;

/// The bytes to which the operands of [`Opcode::Sort32`] are aligned.
pub const SORT_ALIGNMENT: usize = 256;

/// One call of the vector API, with every field in its range.
///
/// To print it, write [`name`](Self::name) and then [`arguments`](Self::arguments).
#[derive(Clone, Debug)]
pub struct VectorCall {
    /// The instruction.
    pub opcode: Opcode,
    /// Where the results go.
    pub destination: Local,
    /// The operands, in the vendor's order.
    pub sources: Vec<Source>,
    /// Which lanes it covers.
    pub form: Form,
}

/// A vector instruction. Most are named as in Ascend C.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs, reason = "the names are the vendor's")]
pub enum Opcode {
    Add,
    Sub,
    Mul,
    Div,
    Max,
    Min,
    Adds,
    Muls,
    Maxs,
    Mins,
    Exp,
    Ln,
    Sqrt,
    Abs,
    ShiftLeft,
    ShiftRight,
    /// On 16 bits at a time, as are the next two.
    And,
    Or,
    Not,
    Cast(Rounding),
    /// Its count form is the helper function `CopyElements`.
    Copy,
    Duplicate,
    CreateVecIndex,
    Compare(Comparison),
    CompareScalar(Comparison),
    /// Its sources are the bits, a tile, and a tile or a scalar.
    Select,
    /// Its sources are the table and the byte offsets.
    Gather,
    Brcb,
    WholeReduce(Reduction),
    BlockReduce(Reduction),
    /// Its sources are the keys and their indices, and its count is of runs.
    Sort32,
    /// `MrgSort`. Its sources are the first run, the records from run to run, and how many of each
    /// it takes. Its count is of all the records taken. This and the next three are helper functions,
    /// which build the vendor's lists and structs.
    MergeRuns,
    /// `GatherMask` of the indices of records, with a repeat for each row.
    TakeIndices,
    /// `GatherMask` by the bits in its second source.
    KeepLanes,
    /// `TransDataTo5HD`. Its mask counts the source's rows, and each repeat takes a block of each.
    TransposeRows,
    /// A user's, always in the count form. Its definition must be emitted too.
    Custom(Instruction),
}

/// The `RoundMode` of a cast.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Rounding {
    /// `CAST_NONE`
    None,
    /// `CAST_RINT`
    Nearest,
    /// `CAST_TRUNC`
    TowardsZero,
    /// `CAST_FLOOR`
    Down,
    /// `CAST_CEIL`
    Up,
}

impl From<expr::Rounding> for Rounding {
    fn from(rounding: expr::Rounding) -> Self {
        match rounding {
            expr::Rounding::Nearest => Self::Nearest,
            expr::Rounding::Down => Self::Down,
            expr::Rounding::Up => Self::Up,
        }
    }
}

/// An operand of a [`VectorCall`].
#[derive(Clone, Copy, Debug)]
pub enum Source {
    /// Elements in UB.
    Tile(Local),
    /// One number for all lanes.
    Scalar(Immediate),
}

/// A scalar operand.
#[derive(Clone, Copy, Debug)]
pub enum Immediate {
    /// A constant that the format, `F32` or `F16`, holds exactly. It may be infinite or NaN.
    Float(f32, Format),
    /// An integer converted to the format: `I32`, `U32` or `I16`, which hold it, or `F32`.
    Integer(Value, Format),
    /// The `f32` with these bits, or its negative.
    #[allow(missing_docs, reason = "the variant explains them")]
    Bits { bits: Value, is_negated: bool },
}

impl Immediate {
    /// The type that the instruction takes it as.
    pub fn format(self) -> Format {
        match self {
            Self::Float(_, format) | Self::Integer(_, format) => format,
            Self::Bits { .. } => Format::F32,
        }
    }
}

/// Which lanes a [`VectorCall`] covers.
#[derive(Clone, Debug)]
pub enum Form {
    /// This many adjacent elements of each operand.
    Count(Value),
    /// Repeats of up to 256 bytes of the widest operand.
    Repeat {
        /// The lanes of each repeat. `Brcb` has no mask, and holds 8 here: its sources per repeat.
        mask: Value,
        /// At most 255.
        repeats: Value,
        /// The destination's, then each tile source's. Only `repeat` counts for the results of a
        /// reduction: in elements for `WholeReduce`, in groups of 8 for `BlockReduce`.
        strides: Vec<Stride>,
    },
}

/// An operand's pitches in the repeat form, in blocks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Stride {
    /// From block to block within a repeat.
    pub block: usize,
    /// From repeat to repeat.
    pub repeat: usize,
}

/// One argument of a [`VectorCall`].
#[derive(Clone, Debug)]
pub enum Argument {
    /// A tile or a scalar operand.
    Operand(Source),
    /// A count, a mask or a number of repeats. The parameter's type holds it.
    Number(Value),
    /// A plain number.
    Literal(usize),
    /// An enumerator in the vendor's namespace, such as `RoundMode::CAST_RINT`.
    Mode(&'static str),
    /// A struct of strides in the vendor's namespace, and the arguments of its constructor.
    Params(&'static str, Vec<usize>),
}

impl VectorCall {
    /// The function in the vendor's namespace, or the whole name of a custom instruction.
    pub fn name(&self) -> String {
        match self.opcode {
            Opcode::Copy if matches!(self.form, Form::Count(_)) => "CopyElements".into(),
            Opcode::Cast(_) => "Cast".into(),
            Opcode::Compare(_) => "Compare".into(),
            Opcode::CompareScalar(_) => "CompareScalar".into(),
            Opcode::WholeReduce(reduction) => format!("WholeReduce{reduction:?}"),
            Opcode::BlockReduce(reduction) => format!("BlockReduce{reduction:?}"),
            Opcode::Custom(instruction) => instruction.name().into(),
            plain => format!("{plain:?}"),
        }
    }

    /// Its arguments, in order.
    pub fn arguments(&self) -> Vec<Argument> {
        let operands = [Source::Tile(self.destination)].into_iter();
        let operands = operands.chain(self.sources.iter().copied());
        let mut arguments: Vec<_> = operands.map(Argument::Operand).collect();
        arguments.extend(self.mode());
        match &self.form {
            Form::Count(count) => arguments.push(Argument::Number(*count)),
            Form::Repeat {
                mask,
                repeats,
                strides,
            } => arguments.extend(self.repeat_arguments(*mask, *repeats, strides)),
        }
        arguments
    }

    /// The destination, then each source that is a tile.
    pub fn tiles(&self) -> impl Iterator<Item = Local> {
        let sources = self.sources.iter().filter_map(|source| match source {
            Source::Tile(local) => Some(*local),
            Source::Scalar(_) => None,
        });
        [self.destination].into_iter().chain(sources)
    }

    /// The argument between the operands and the lanes.
    fn mode(&self) -> Option<Argument> {
        Some(Argument::Mode(match self.opcode {
            Opcode::Cast(Rounding::None) => "RoundMode::CAST_NONE",
            Opcode::Cast(Rounding::Nearest) => "RoundMode::CAST_RINT",
            Opcode::Cast(Rounding::TowardsZero) => "RoundMode::CAST_TRUNC",
            Opcode::Cast(Rounding::Down) => "RoundMode::CAST_FLOOR",
            Opcode::Cast(Rounding::Up) => "RoundMode::CAST_CEIL",
            Opcode::Compare(comparison) | Opcode::CompareScalar(comparison) => match comparison {
                Comparison::Less => "CMPMODE::LT",
                Comparison::LessOrEqual => "CMPMODE::LE",
                Comparison::Greater => "CMPMODE::GT",
                Comparison::GreaterOrEqual => "CMPMODE::GE",
                Comparison::Equal => "CMPMODE::EQ",
                Comparison::NotEqual => "CMPMODE::NE",
            },
            Opcode::Select => match self.sources.last() {
                Some(Source::Scalar(_)) => "SELMODE::VSEL_TENSOR_SCALAR_MODE",
                _ => "SELMODE::VSEL_TENSOR_TENSOR_MODE",
            },
            Opcode::Gather => return Some(Argument::Literal(0)),
            _ => return None,
        }))
    }

    fn repeat_arguments(&self, mask: Value, repeats: Value, strides: &[Stride]) -> Vec<Argument> {
        use Argument::{Literal, Mode, Number, Params};
        let (mask, repeats, first) = (Number(mask), Number(repeats), strides[0]);
        let of_reduction = || [first.repeat, strides[1].block, strides[1].repeat].map(Literal);
        match self.opcode {
            Opcode::Duplicate => vec![mask, repeats, Literal(first.block), Literal(first.repeat)],
            Opcode::TakeIndices => vec![mask, repeats, Literal(strides[1].repeat)],
            Opcode::TransposeRows => vec![
                mask,
                repeats,
                Literal(first.block),
                Literal(strides[1].block),
            ],
            Opcode::Brcb => {
                let params = Params("BrcbRepeatParams", vec![first.block, first.repeat]);
                vec![repeats, params]
            }
            Opcode::BlockReduce(_) => [repeats, mask].into_iter().chain(of_reduction()).collect(),
            Opcode::WholeReduce(reduction) => {
                let order = Mode("ReduceOrder::ORDER_ONLY_VALUE");
                let order = (reduction != Reduction::Sum).then_some(order);
                let rest = of_reduction().into_iter().chain(order);
                [mask, repeats].into_iter().chain(rest).collect()
            }
            _ => {
                let mut strides = strides.to_vec();
                // The bits of a `Select` are read in one run, and a scalar takes the default strides.
                if self.opcode == Opcode::Select {
                    strides.remove(1);
                    strides.resize(
                        3,
                        Stride {
                            block: 1,
                            repeat: 8,
                        },
                    );
                }
                let name = match strides.len() {
                    2 if self.opcode == Opcode::Copy => "CopyRepeatParams",
                    2 => "UnaryRepeatParams",
                    _ => "BinaryRepeatParams",
                };
                let blocks = strides.iter().map(|stride| stride.block);
                let fields = blocks.chain(strides.iter().map(|stride| stride.repeat));
                vec![mask, repeats, Params(name, fields.collect())]
            }
        }
    }
}
