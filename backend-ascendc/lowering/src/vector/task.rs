//! A statement with all that is known about it before instructions are chosen.

use super::lines::Writer;
use super::plane::{Length, Plane, shape_of};
use crate::builder::Builder;
use crate::recorded::{Assignment, Input, View};
use crate::terms::{Formula, Term};
use crate::{Format, Scalars, Tile};
use tilepipe_tile::Result;
use tilepipe_tile::backend::Spread;
use tilepipe_tile::expr::Axis;

/// A tile that a statement reads.
#[derive(Clone, Copy, Debug)]
pub(super) struct Reading {
    pub(super) view: View,
    pub(super) plane: Plane,
    pub(super) spread: Spread,
    /// Once an element has been read, the statement may keep other values in its place.
    pub(super) is_reusable: bool,
}

/// What the selection of instructions asks about a term.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Traits {
    /// Whether it can differ from row to row, and from column to column.
    pub(super) varies: [bool; 2],
    /// The longest chain of operands below it.
    pub(super) depth: usize,
}

pub(super) struct Task<'a> {
    pub(super) assignment: &'a Assignment,
    pub(super) shape: [Length; 2],
    pub(super) destination: Option<Plane>,
    pub(super) results: Option<Plane>,
    /// The bytes at the start of the temporaries that hold the transposed inputs.
    pub(super) staged_bytes: usize,
    /// By slot.
    readings: Vec<Option<Reading>>,
    /// By term.
    traits: Vec<Traits>,
}

impl<'a> Task<'a> {
    pub(super) fn new(
        builder: &mut Builder<'_>,
        assignment: &'a Assignment,
        spent: &[Tile],
    ) -> Result<Self> {
        let mut plane = |view: Option<View>| {
            let plane = view.map(|view| Plane::of(builder, assignment.site, &view));
            plane.transpose()
        };
        let destination = plane(assignment.destination)?;
        let results = plane(assignment.reduced.map(|(view, ..)| view))?;
        let mut writer = Writer::new(assignment.site);
        let readings = (assignment.inputs.iter())
            .map(|input| match *input {
                Input::Tile(view, _) if view.is_transposed => {
                    transposed(builder, &mut writer, view).map(Some)
                }
                _ => reading(builder, assignment, input, spent),
            })
            .collect::<Result<_>>()?;
        let mut task = Self {
            assignment,
            shape: shape(builder, assignment),
            destination,
            results,
            staged_bytes: writer.stack.bytes(),
            readings,
            traits: Vec::new(),
        };
        for formula in assignment.terms.formulas() {
            let traits = task.traits_of(builder.scalars(), formula);
            task.traits.push(traits);
        }
        Ok(task)
    }

    pub(super) fn reading(&self, slot: usize) -> Reading {
        self.readings[slot].expect("a term reads only slots that hold tiles")
    }

    pub(super) fn readings(&self) -> impl Iterator<Item = &Reading> {
        self.readings.iter().flatten()
    }

    pub(super) fn formula(&self, term: Term) -> &'a Formula {
        self.assignment.terms.formula(term)
    }

    pub(super) fn traits(&self, term: Term) -> Traits {
        self.traits[term.index()]
    }

    /// Whether any input lies in the destination's tile.
    pub(super) fn reads_destination(&self) -> bool {
        let tile = self.destination.map(|plane| plane.local.tile);
        self.readings().any(|each| each.view.tile() == tile)
    }

    /// The elements of a block of the narrowest tile that lines up with the statement as `spread`
    /// says, or of any.
    pub(super) fn alignment(&self, spread: Option<Spread>) -> usize {
        let readings = (self.readings()).filter(|each| spread.is_none_or(|one| one == each.spread));
        let destination = self.destination.filter(|_| spread.is_none());
        let planes = readings.map(|each| each.plane).chain(destination);
        planes
            .map(|plane| plane.format().per_block())
            .fold(Format::F32.per_block(), usize::max)
    }

    fn traits_of(&self, scalars: &Scalars, formula: &Formula) -> Traits {
        let varies = match *formula {
            Formula::Input(slot) => {
                let spread = self.reading(slot).spread;
                [spread != Spread::PerCol, spread != Spread::PerRow]
            }
            Formula::Gather(slot, _) => {
                let rows = self.reading(slot).view.region.shape[0];
                [scalars.as_constant(rows) != Some(1), true]
            }
            Formula::Index(axis) => [axis == Axis::Row, axis == Axis::Col],
            _ => [false; 2],
        };
        let operands = formula.operands().into_iter().map(|term| self.traits(term));
        operands.fold(Traits { varies, depth: 0 }, |own, operand| Traits {
            varies: [0, 1].map(|axis| own.varies[axis] || operand.varies[axis]),
            depth: own.depth.max(operand.depth + 1),
        })
    }
}

/// Transposes all of `view` into the temporaries, where the statement then reads it.
fn transposed(builder: &mut Builder<'_>, writer: &mut Writer, view: View) -> Result<Reading> {
    let source = writer.area(builder, &view)?;
    Ok(Reading {
        view,
        plane: writer.transposed(builder, source)?.plane,
        spread: Spread::Full,
        is_reusable: false,
    })
}

fn reading(
    builder: &mut Builder<'_>,
    assignment: &Assignment,
    input: &Input,
    spent: &[Tile],
) -> Result<Option<Reading>> {
    let Input::Tile(view, spread) = *input else {
        return Ok(None);
    };
    let mut plane = Plane::of(builder, assignment.site, &view)?;
    plane = match spread {
        Spread::Reinterpreted(dtype) => plane.reinterpreted(builder.scalars(), dtype.into()),
        Spread::Nibbles => plane.reinterpreted(builder.scalars(), Format::I4),
        _ => plane,
    };
    let is_other_part =
        |other: &Input| other != input && other.view().is_some_and(|other| other.base == view.base);
    let is_only_part = spread == Spread::Full && !assignment.inputs.iter().any(is_other_part);
    let is_written = assignment.written().any(|other| other.base == view.base);
    let is_spent = is_only_part && !is_written && spent.contains(&plane.local.tile);
    plane.is_open |= is_spent;
    let is_replaced = is_only_part && assignment.destination.is_some_and(|to| to.is_same(&view));
    Ok(Some(Reading {
        view,
        plane,
        spread,
        is_reusable: is_spent || is_replaced,
    }))
}

/// The statement's shape, which none of its tiles can exceed.
pub(super) fn shape(builder: &mut Builder<'_>, assignment: &Assignment) -> [Length; 2] {
    let along = |axis| match axis {
        Axis::Row => Spread::PerRow,
        Axis::Col => Spread::PerCol,
    };
    let written = [
        assignment.destination.map(|view| (view, Spread::Full)),
        (assignment.reduced).map(|(view, _, axis)| (view, along(axis))),
    ];
    let read = assignment.inputs.iter().map(|input| match *input {
        Input::Tile(view, spread) => Some((view, spread)),
        _ => None,
    });
    let mut most = [usize::MAX; 2];
    for (view, spread) in read.chain(written).flatten() {
        let [rows, cols] = shape_of(builder, &view).map(|length| length.most);
        let bounds = match spread {
            Spread::Full if view.is_transposed => [cols, rows],
            Spread::Full => [rows, cols],
            Spread::PerRow => [cols, usize::MAX],
            Spread::PerCol | Spread::PerMatrix => [usize::MAX, cols],
            Spread::Reinterpreted(_) | Spread::Nibbles => {
                let [seen, own] = spread.ratio(view.dtype);
                [rows, cols.saturating_mul(seen) / own]
            }
            Spread::Gathered => continue,
        };
        most = [0, 1].map(|axis| most[axis].min(bounds[axis]));
    }
    [0, 1].map(|axis| Length::new(builder.scalars(), assignment.shape[axis], most[axis]))
}
