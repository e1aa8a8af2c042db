//! What an operator says about each of its inputs.

use std::ops::Range;

use tilepipe_tile::error::ArgumentError;
use tilepipe_tile::{DType, Result};

use super::{Inputs, Tensor, check};

/// One input of an [`Operator`](super::Operator).
#[derive(Clone, Copy, Debug)]
pub struct Port {
    pub(crate) name: &'static str,
    pub(crate) kind: PortKind,
    is_optional: bool,
    pub(super) in_place_of: Option<&'static str>,
}

/// What an input holds. The op's own float type is that of its first [`Float`](Self::Float) input.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum PortKind {
    /// The op's float type.
    Float,
    /// The op's float type, or any float type if that is f32.
    Weights,
    /// Any float type, whatever the op's is.
    AnyFloat,
    /// The op's float type, or `bool`.
    Mask,
    /// The codes of quantised weights: `u8`, or `i32` once they are packed.
    Codes,
    /// Always this type.
    Fixed(DType),
    /// Positions along this axis of this input. A profile takes a placeholder for each in turn.
    Indices(&'static str, usize),
    /// Lengths of at most this axis of this input. A profile takes a placeholder for the whole axis.
    Lengths(&'static str, usize),
    /// Where each part of this axis of this input starts, and then where the last one ends. A
    /// profile takes a placeholder for even parts.
    Starts(&'static str, usize),
    /// A block table, which lists pages along this axis of this input. Unused entries may hold
    /// anything, so the op checks the others itself. A profile takes a placeholder for each page
    /// in turn.
    Pages(&'static str, usize),
    /// Lengths of at most the pages in a row of the first input, a block table. This axis of the
    /// second input is one page. A profile takes a placeholder for the whole row.
    PagedLengths(&'static str, &'static str, usize),
    /// Rows of this input, each at most once, or -1 for none. A profile takes them as indices.
    Slots(&'static str),
    /// Any integers that are not negative.
    Counts,
}

impl PortKind {
    /// Whether the input holds `i32` or `i64`, as the caller likes.
    pub(crate) fn holds_indices(self) -> bool {
        use PortKind::{Counts, Indices, Lengths, PagedLengths, Pages, Slots, Starts};
        matches!(
            self,
            Indices(..)
                | Lengths(..)
                | Starts(..)
                | Pages(..)
                | PagedLengths(..)
                | Slots(_)
                | Counts
        )
    }
}

impl Port {
    /// An input that must be given.
    pub const fn new(name: &'static str, kind: PortKind) -> Self {
        Self {
            name,
            kind,
            is_optional: false,
            in_place_of: None,
        }
    }

    /// An input of the op's float type.
    pub const fn float(name: &'static str) -> Self {
        Self::new(name, PortKind::Float)
    }

    /// Lets a call leave it out.
    #[must_use]
    pub const fn optional(mut self) -> Self {
        self.is_optional = true;
        self
    }

    /// Lets a call read it [in place](crate::in_place) from this output. The kernel must be done
    /// with each element before it stores it, and `dispatch` must add the input by name.
    #[must_use]
    pub const fn in_place_of(mut self, output: &'static str) -> Self {
        self.in_place_of = Some(output);
        self
    }

    /// The values that it may have, if it holds indices or lengths and was given.
    pub(crate) fn range(&self, inputs: &Inputs<'_>) -> Option<Range<usize>> {
        let length = |name, axis| {
            let indexed = inputs.get(self.name).and(inputs.get(name))?;
            indexed.shape().get(axis).copied()
        };
        match self.kind {
            PortKind::Indices(name, axis) | PortKind::Pages(name, axis) => {
                Some(0..length(name, axis)?)
            }
            PortKind::Slots(name) => Some(0..length(name, 0)?),
            PortKind::Lengths(name, axis) | PortKind::Starts(name, axis) => {
                Some(0..length(name, axis)? + 1)
            }
            PortKind::PagedLengths(table, cache, axis) => {
                let pages = inputs.get(table)?.shape().last()?;
                Some(
                    0..length(cache, axis)?
                        .saturating_mul(*pages)
                        .saturating_add(1),
                )
            }
            _ => None,
        }
    }

    fn require_type(&self, tensor: &Tensor<'_>, float: &mut Option<DType>) -> Result<()> {
        let found = tensor.dtype();
        let refuse = |allowed: &str| {
            let what = format!("the element type of `{}`", self.name);
            check::option(&what, found, false, allowed)
        };
        match (self.kind, *float) {
            (PortKind::Fixed(dtype), _) => tensor.require_dtype(dtype),
            (PortKind::Codes, _) if found == DType::I32 => Ok(()),
            (PortKind::Codes, _) => tensor.require_dtype(DType::U8),
            (kind, _) if kind.holds_indices() && found == DType::I64 => Ok(()),
            (kind, _) if kind.holds_indices() => tensor.require_dtype(DType::I32),
            (PortKind::Mask, _) if found == DType::Bool => Ok(()),
            (PortKind::Mask, Some(float)) if found != float => refuse(&format!("bool or {float}")),
            (PortKind::Weights, Some(DType::F32)) if found.is_float() => Ok(()),
            (PortKind::AnyFloat, _) if found.is_float() => Ok(()),
            (_, Some(float)) => tensor.require_dtype(float),
            (_, None) if !found.is_float() => refuse("f32, f16 or bf16"),
            (_, None) => {
                *float = Some(found);
                Ok(())
            }
        }
    }
}

impl Inputs<'_> {
    /// Refuses an input that is missing, unknown or of the wrong element type.
    pub(crate) fn require_types(&self, ports: &[Port]) -> Result<()> {
        let (mut float, mut known) = (None, 0);
        for port in ports {
            if let Some(tensor) = self.get(port.name) {
                port.require_type(tensor, &mut float)?;
                known += 1;
            } else if !port.is_optional {
                self.require(port.name)?;
            }
        }
        if ports.is_empty() || known == self.iter().len() {
            return Ok(());
        }
        let mut names = self.iter().map(Tensor::name);
        let unknown = names.find(|&name| ports.iter().all(|port| port.name != name));
        let tensor = unknown.unwrap_or_default().into();
        Err(ArgumentError::Unused { tensor }.into())
    }

    /// Refuses an index or a length that is out of range.
    pub(super) fn require_ranges(&self, ports: &[Port]) -> Result<()> {
        for port in ports {
            match (port.kind, self.get(port.name), port.range(self)) {
                (PortKind::Pages(..), ..) => {}
                (PortKind::Slots(_), Some(slots), Some(range)) => slots.require_slots_in(range)?,
                (PortKind::Counts, Some(counts), _) => counts.require_values_in(0..usize::MAX)?,
                (_, Some(tensor), Some(range)) => tensor.require_values_in(range)?,
                _ => {}
            }
        }
        Ok(())
    }
}
