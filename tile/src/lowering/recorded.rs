//! A kernel as it was written: what recording gives, and translation takes.

use super::{Program, Statement, Tile, Value};
use crate::backend::{Matrix, Region};
use crate::position::Place;
use crate::side::SideKind;
use crate::{Atomic, DType, Site};

/// The declarations, in a program that has no phases yet, and the phases as written.
pub(super) struct Recording {
    pub(super) program: Program,
    pub(super) phases: Vec<Phase>,
}

/// One phase, with both sides in one sequence.
pub(super) struct Phase {
    pub(super) site: Site,
    pub(super) side: SideKind,
    /// How many cores of that side take part.
    pub(super) blocks: Value,
    pub(super) body: Vec<Statement<Work>>,
}

/// What a kernel asks of the units of a core.
#[derive(Clone, Debug)]
pub(super) enum Work {
    Copy(Box<Transfer>),
    Product(Box<Product>),
    Print(Site, String, Box<View>),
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
