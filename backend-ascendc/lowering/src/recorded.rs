//! A kernel as it was written: what recording gives, and translation takes.

use super::terms::{Term, Terms};
use super::{Check, Program, QueueStep, Statement, Tile, Value, Variable};
use crate::cube::Scale;
use tilepipe_tile::backend::{LineOperation, Matrix, Region, Spread};
use tilepipe_tile::expr::{Axis, Reduction};
use tilepipe_tile::position::Place;
use tilepipe_tile::side::SideKind;
use tilepipe_tile::{Atomic, DType, KernelType, Site};

/// The declarations, in a program that has no phases yet, and the phases as written.
#[derive(Clone)]
pub(super) struct Recording {
    pub(super) program: Program,
    pub(super) stated_type: Option<KernelType>,
    pub(super) phases: Vec<Phase>,
}

/// One phase, with both sides in one sequence.
#[derive(Clone)]
pub(super) struct Phase {
    pub(super) site: Site,
    pub(super) side: SideKind,
    /// How many cores of that side take part.
    pub(super) blocks: Value,
    pub(super) body: Vec<Statement<Work>>,
}

/// What a kernel asks of the cores of one side.
#[derive(Clone, Debug)]
pub(super) enum Work {
    Queue(SideKind, QueueStep),
    /// Its side may be both.
    Check(SideKind, Check),
    Copy(SideKind, Box<Transfer>),
    Product(Box<Product>),
    Assign(Box<Assignment>),
    Lines(Box<Lines>),
    Print(Site, String, Box<View>),
    /// Reads one element of a tile into the variable.
    Get(Site, Variable, Box<View>),
}

impl Work {
    pub(super) fn site(&self) -> Site {
        match self {
            Self::Queue(_, step) => step.site,
            Self::Check(_, check) => check.site,
            Self::Copy(_, transfer) => transfer.site,
            Self::Product(product) => product.site,
            Self::Assign(assignment) => assignment.site,
            Self::Lines(lines) => lines.site,
            Self::Print(site, ..) | Self::Get(site, ..) => site,
        }
    }

    pub(super) fn side(&self) -> SideKind {
        match self {
            Self::Queue(side, _) | Self::Check(side, _) | Self::Copy(side, _) => *side,
            Self::Product(_) => SideKind::Cube,
            Self::Assign(_) | Self::Lines(_) | Self::Print(..) | Self::Get(..) => SideKind::Vector,
        }
    }

    /// All that it reads or writes.
    pub(super) fn views(&self) -> Vec<View> {
        match self {
            Self::Queue(..) | Self::Check(..) => Vec::new(),
            Self::Copy(_, transfer) => match transfer.scale {
                Some(Scale::PerColumn(words)) => vec![transfer.destination, transfer.source, words],
                Some(Scale::Uniform(_)) | None => vec![transfer.destination, transfer.source],
            },
            Self::Product(product) => {
                let matrices = [product.accumulator, product.left, product.right];
                matrices.into_iter().chain(product.bias).collect()
            }
            Self::Assign(assignment) => {
                let inputs = assignment.inputs.iter().filter_map(Input::view);
                inputs.chain(assignment.written()).collect()
            }
            Self::Lines(lines) => {
                let read = [lines.source].into_iter().chain(lines.carry);
                read.chain(self.written()).collect()
            }
            Self::Print(.., view) | Self::Get(.., view) => vec![**view],
        }
    }

    /// All that it writes.
    pub(super) fn written(&self) -> impl Iterator<Item = View> {
        let views = match self {
            Self::Queue(..) | Self::Check(..) | Self::Print(..) | Self::Get(..) => Vec::new(),
            Self::Copy(_, transfer) => vec![transfer.destination],
            Self::Product(product) => vec![product.accumulator],
            Self::Assign(assignment) => assignment.written().collect(),
            Self::Lines(lines) => {
                let others = lines.indices.into_iter().chain(lines.carry);
                others.chain([lines.results]).collect()
            }
        };
        views.into_iter()
    }
}

/// What a [`View`] is cut from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Base {
    /// An on-chip tile, or a channel's slot.
    Tile(Tile),
    Tensor(Matrix<Value>),
}

/// A rectangle of a tile or a tensor. Its bounds have been dealt with.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct View {
    pub(super) base: Base,
    /// The part of `base`, before any transposition.
    pub(super) region: Region<Value>,
    pub(super) dtype: DType,
    pub(super) place: Place,
    pub(super) is_transposed: bool,
    /// The rows of the tile from one of its own to the next. Only what a statement reads has a step.
    pub(super) row_step: usize,
}

impl View {
    /// The rows and columns that the kernel sees.
    pub(super) fn shape(&self) -> [Value; 2] {
        let [rows, cols] = self.region.shape;
        if self.is_transposed {
            [cols, rows]
        } else {
            [rows, cols]
        }
    }

    /// Its first `cols` columns.
    pub(super) fn with_cols(mut self, cols: Value) -> Self {
        self.region.shape[1] = cols;
        self
    }

    /// Whether both show the same elements, whatever they were sliced from.
    pub(super) fn is_same(&self, other: &Self) -> bool {
        let part = |view: &Self| (view.base, view.region.start, view.region.shape);
        part(self) == part(other)
    }

    /// The tile, unless it is a view of a tensor.
    pub(super) fn tile(&self) -> Option<Tile> {
        match self.base {
            Base::Tile(tile) => Some(tile),
            Base::Tensor(_) => None,
        }
    }
}

/// A copy along a legal data path, between views of one shape, which may be empty.
#[derive(Clone, Copy, Debug)]
pub(super) struct Transfer {
    pub(super) site: Site,
    pub(super) destination: View,
    pub(super) source: View,
    pub(super) relu: bool,
    pub(super) scale: Option<Scale<View>>,
    pub(super) atomic: Option<Atomic>,
}

/// `accumulator = start + left · right`
#[derive(Clone, Copy, Debug)]
pub(super) struct Product {
    pub(super) site: Site,
    pub(super) accumulator: View,
    pub(super) left: View,
    pub(super) right: View,
    /// If not 0, the start is the bias or zero. Otherwise it is what the accumulator holds.
    pub(super) restart: Value,
    pub(super) bias: Option<View>,
}

/// A vector statement.
#[derive(Clone, Debug)]
pub(super) struct Assignment {
    pub(super) site: Site,
    pub(super) shape: [Value; 2],
    pub(super) inputs: Vec<Input>,
    pub(super) terms: Terms,
    /// The root of the expression.
    pub(super) value: Term,
    pub(super) destination: Option<View>,
    /// One row that receives a result for each row or column.
    pub(super) reduced: Option<(View, Reduction, Axis)>,
    /// The gathers whose indices only the vector unit can check.
    pub(super) unchecked_gathers: Vec<Gather>,
}

/// `indices` must lie in `0..width`.
#[derive(Clone, Debug)]
pub(super) struct Gather {
    pub(super) indices: Term,
    pub(super) width: Value,
    /// What is wrong otherwise.
    pub(super) message: String,
}

impl Assignment {
    /// The destination and the results, where it has them.
    pub(super) fn written(&self) -> impl Iterator<Item = View> {
        let results = self.reduced.map(|(view, ..)| view);
        self.destination.into_iter().chain(results)
    }
}

/// A sort or a cumulative sum. See [`LineStatement`](tilepipe_tile::backend::LineStatement).
#[derive(Clone, Copy, Debug)]
pub(super) struct Lines {
    pub(super) site: Site,
    pub(super) operation: LineOperation,
    pub(super) axis: Axis,
    pub(super) source: View,
    pub(super) results: View,
    pub(super) indices: Option<View>,
    pub(super) carry: Option<View>,
}

/// What one slot of an expression reads.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Input {
    Tile(View, Spread),
    Scalar(Value),
    Absent,
}

impl Input {
    pub(super) fn view(&self) -> Option<View> {
        match self {
            Self::Tile(view, _) => Some(*view),
            Self::Scalar(_) | Self::Absent => None,
        }
    }
}
