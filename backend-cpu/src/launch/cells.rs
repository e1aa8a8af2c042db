//! A sparse array of numbers, each of which is 0 until it is set once.
//!
//! It is a radix tree, so untouched stretches take no memory, and a long stretch is set or read in
//! a few steps. A cell takes a little over four bytes at most.

use std::collections::TryReserveError;
use std::ops::ControlFlow;

use super::window::Steps;

const BITS: u32 = 6;
const FANOUT: usize = 1 << BITS;

pub struct Cells {
    root: Node,
    /// Each child of the root holds `1 << shift` cells.
    shift: u32,
}

enum Node {
    Uniform(u32),
    /// A full leaf that counts up from this number, as the tiles of consecutive tasks do.
    Counting(u32),
    Leaf(Box<[u32]>),
    Branch(Box<[Node]>),
}

impl Cells {
    pub fn new(len: usize) -> Self {
        Self {
            root: Node::Uniform(0),
            shift: len.saturating_sub(1).checked_ilog2().unwrap_or(0) / BITS * BITS,
        }
    }

    /// Shows `visitor` the `cells` in order, in groups that hold one number.
    #[inline]
    pub fn visit<T>(
        &self,
        cells: Steps,
        visitor: &mut impl FnMut(Steps, u32) -> ControlFlow<T>,
    ) -> ControlFlow<T> {
        self.root.visit(self.shift, cells, visitor)
    }

    /// Sets those of the `cells` that are still 0.
    #[inline]
    pub fn fill(&mut self, cells: Steps, value: u32) -> Result<(), TryReserveError> {
        self.root.fill(self.shift, cells, value)
    }

    #[cfg(test)]
    pub fn bytes(&self) -> usize {
        self.root.bytes()
    }
}

impl Node {
    fn visit<T>(
        &self,
        shift: u32,
        cells: Steps,
        visitor: &mut impl FnMut(Steps, u32) -> ControlFlow<T>,
    ) -> ControlFlow<T> {
        let mut single = |cell, value| visitor(Steps::single(cell), value);
        match self {
            Self::Uniform(value) => visitor(cells, *value),
            Self::Counting(first) => cells
                .iter()
                .try_for_each(|cell| single(cell, first + (cell % FANOUT) as u32)),
            Self::Leaf(values) => cells
                .iter()
                .try_for_each(|cell| single(cell, values[cell % FANOUT])),
            Self::Branch(children) => split(cells, shift)
                .try_for_each(|(child, part)| children[child].visit(shift - BITS, part, visitor)),
        }
    }

    fn fill(&mut self, shift: u32, cells: Steps, value: u32) -> Result<(), TryReserveError> {
        if let Self::Uniform(0) = self {
            let is_whole = cells.step == 1 && (cells.end - cells.start) >> shift == FANOUT;
            *self = match shift {
                _ if is_whole => Self::Uniform(value),
                0 => Self::Leaf(allocate(|| 0)?),
                _ => Self::Branch(allocate(|| Self::Uniform(0))?),
            };
        }
        match self {
            Self::Uniform(_) | Self::Counting(_) => {}
            Self::Leaf(values) => {
                for cell in cells.iter() {
                    let old = &mut values[cell % FANOUT];
                    *old = if *old == 0 { value } else { *old };
                }
                if let Some(compact) = Self::compact(values) {
                    *self = compact;
                }
            }
            Self::Branch(children) => {
                for (child, part) in split(cells, shift) {
                    children[child].fill(shift - BITS, part, value)?;
                }
            }
        }
        Ok(())
    }

    /// The form of a full leaf that needs no memory, if it has one.
    fn compact(values: &[u32]) -> Option<Self> {
        let (first, last) = (values[0], values[FANOUT - 1]);
        let rises_by = |step: u32| {
            first != 0
                && last.checked_sub(first) == Some(step * (FANOUT as u32 - 1))
                && (values.iter().zip(0..)).all(|(&value, index)| value == first + index * step)
        };
        (rises_by(0).then_some(Self::Uniform(first)))
            .or_else(|| rises_by(1).then_some(Self::Counting(first)))
    }

    #[cfg(test)]
    fn bytes(&self) -> usize {
        match self {
            Self::Uniform(_) | Self::Counting(_) => 0,
            Self::Leaf(values) => size_of_val(&**values),
            Self::Branch(children) => {
                size_of_val(&**children) + children.iter().map(Self::bytes).sum::<usize>()
            }
        }
    }
}

/// Each child of `1 << shift` cells that holds some of `cells`, with those that it holds.
#[inline]
fn split(mut cells: Steps, shift: u32) -> impl Iterator<Item = (usize, Steps)> {
    std::iter::from_fn(move || {
        (cells.start < cells.end).then(|| {
            let child = cells.start >> shift;
            let end = cells.end.min((child + 1) << shift);
            let part = Steps { end, ..cells };
            cells.start += part.count() * cells.step;
            (child % FANOUT, part)
        })
    })
}

fn allocate<T>(empty: impl FnMut() -> T) -> Result<Box<[T]>, TryReserveError> {
    let mut items = Vec::new();
    items.try_reserve_exact(FANOUT)?;
    items.resize_with(FANOUT, empty);
    Ok(items.into())
}
