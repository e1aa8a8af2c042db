//! Bounds and shapes. What the CPU would refuse is refused now if it is known to be wrong, and
//! checked by the running kernel unless it can be shown to be right.

use std::collections::BTreeSet;

use super::{Recorder, Symbol};
use crate::recorded::{Base, View, Work};
use crate::{Check, IntoValue, Node, Program, Scalars, Statement, Value};
use tilepipe_tile::backend::{
    self, BufferId, Host, Matrix, Operand, Operation, RawView, Region, Role, TileId,
};
use tilepipe_tile::error::{AccessError, ErrorKind};
use tilepipe_tile::expr::Comparison::{self, Equal, GreaterOrEqual, Less, LessOrEqual, NotEqual};
use tilepipe_tile::side::SideKind;
use tilepipe_tile::{Result, Site};

/// `start..start + length` must lie in `0..limit`.
#[derive(Clone, Copy)]
struct AxisRange {
    axis: usize,
    start: Value,
    length: Value,
    limit: Value,
}

impl Recorder {
    /// A view whose bounds have been dealt with. The cores of `side` check what is left.
    pub(super) fn view(&self, site: Site, side: SideKind, raw: &RawView<Symbol>) -> Result<View> {
        let base = match raw.base {
            backend::Base::Tile(id) => Base::Tile(self.tile(id)?),
            backend::Base::Tensor(matrix) => Base::Tensor(Matrix {
                tensor: matrix.tensor,
                origin: self.values(matrix.origin)?,
                axes: matrix.axes,
                steps: matrix.steps,
                is_flat: matrix.is_flat,
                is_streamed: matrix.is_streamed,
                stack: matrix.stack.map(|stack| self.stack(stack)).transpose()?,
                misfit: None,
            }),
        };
        let view = View {
            base,
            region: Region {
                start: self.values(raw.region.start)?,
                shape: self.values(raw.region.shape)?,
                limit: self.values(raw.region.limit)?,
            },
            dtype: raw.dtype,
            place: raw.place,
            is_transposed: raw.is_transposed,
            row_step: 1,
        };
        self.check_flat(site, side, &view)?;
        self.check_bounds(site, side, &view)?;
        Ok(view)
    }

    pub(super) fn operand(&self, site: Site, operand: &Operand<Symbol>) -> Result<View> {
        let raw = RawView {
            base: backend::Base::Tile(operand.tile),
            region: operand.region,
            dtype: operand.dtype,
            place: self.with_program(|program| program.buffer(operand.tile.buffer).place),
            is_transposed: false,
        };
        self.view(site, self.running().side, &raw)
    }

    /// A tile of `shape` must fit a buffer of `queue`.
    pub(super) fn check_capacity(
        &self,
        site: Site,
        queue: BufferId,
        shape: [Value; 2],
    ) -> Result<()> {
        let buffer = self.with_program(|program| program.buffer(queue).clone());
        let bounds = shape.into_iter().zip(buffer.capacity);
        let fits = self.all(bounds.flat_map(|(length, most)| {
            [
                self.holds(length, GreaterOrEqual, 0),
                self.holds(length, LessOrEqual, most),
            ]
        }));
        if self.is_violated(fits) {
            return Err(AccessError::TooLarge {
                queue: buffer.name.into(),
                shape: self.least(shape),
                capacity: buffer.capacity,
            }
            .into());
        }
        let message = || format!("a tile does not fit the buffers of `{}`", buffer.name);
        self.check(site, self.running().side, fits, message);
        Ok(())
    }

    /// `view` must have the `expected` shape for `operation`.
    pub(super) fn check_shape(
        &self,
        site: Site,
        view: &View,
        operation: &'static str,
        expected: [Value; 2],
    ) -> Result<()> {
        let name = || self.with_program(|program| name_of(program, view));
        self.check_lengths(site, name, operation, [view.shape(), expected])
    }

    /// A tile must be dequeued with the shape that it was allocated with.
    pub(super) fn check_dequeued(&self, site: Site, id: TileId, shape: [Value; 2]) -> Result<()> {
        let allocated = self.with_scalars(|it| self.scopes.borrow_mut().allocated_shape(it, id));
        let name = || self.with_program(|program| program.buffer(id.buffer).name.to_string());
        allocated.map_or(Ok(()), |allocated| {
            self.check_lengths(site, name, "the deque", [allocated, shape])
        })
    }

    fn check_lengths(
        &self,
        site: Site,
        name: impl Fn() -> String,
        operation: &'static str,
        [found, expected]: [[Value; 2]; 2],
    ) -> Result<()> {
        let agree = self.all([0, 1].map(|axis| self.holds(found[axis], Equal, expected[axis])));
        if self.is_violated(agree) {
            return Err(AccessError::ShapeMismatch {
                name: name(),
                operation,
                found: self.least(found),
                expected: self.least(expected),
            }
            .into());
        }
        let message = || format!("`{}` has the wrong shape for {operation}", name());
        self.check(site, self.running().side, agree, message);
        Ok(())
    }

    /// The axes that a flat view joins must be contiguous.
    fn check_flat(&self, site: Site, side: SideKind, view: &View) -> Result<()> {
        let Base::Tensor(matrix @ Matrix { is_flat: true, .. }) = view.base else {
            return Ok(());
        };
        let tensor = self.with_program(|program| program.tensor(matrix.tensor).clone());
        if tensor.role != Some(Role::Input) {
            return Err(ErrorKind::Misplaced("only the axes of an input can be flattened").into());
        }
        let axes = matrix.first_flat_axis()..tensor.extents.len();
        let is_flat = self.value(self.is_contiguous(matrix.tensor, axes))?;
        let message = || format!("the flattened axes of `{}` are not contiguous", tensor.name);
        self.check(site, side, is_flat, message);
        Ok(())
    }

    fn check_bounds(&self, site: Site, side: SideKind, view: &View) -> Result<()> {
        let name = || self.with_program(|program| name_of(program, view));
        let ranges = self.with_program(|program| ranges_of(program, view));
        let shape = view.region.shape;
        let mut violated = None;
        let are_natural = self.all(shape.map(|length| self.holds(length, GreaterOrEqual, 0)));
        let is_inside = self.unless_empty(shape, || {
            let mut inside = |range: &'_ AxisRange| {
                let is_inside = self.all(self.bounds_of(range));
                violated = violated.or(self.is_violated(is_inside).then_some(*range));
                is_inside
            };
            ranges.iter().map(&mut inside).collect()
        });
        let is_legal = self.all([are_natural, is_inside]);
        if self.is_violated(is_legal) {
            let is_negative = |range: &AxisRange| self.least([range.length])[0] < 0;
            let range = violated.or(ranges.into_iter().find(is_negative));
            let range = range.expect("a slice is too long or has a negative length");
            let [start, length, limit] = self.least([range.start, range.length, range.limit]);
            return Err(AccessError::OutOfBounds {
                name: name(),
                axis: range.axis,
                start,
                end: start.saturating_add(length),
                limit,
            }
            .into());
        }
        self.check(site, side, is_legal, || {
            format!("a slice is outside `{}`", name())
        });
        Ok(())
    }

    /// What a view that is not empty must meet.
    fn bounds_of(&self, range: &AxisRange) -> Vec<Value> {
        let AxisRange {
            start,
            length,
            limit,
            ..
        } = *range;
        let ends_inside = if self.with_scalars(|scalars| scalars.as_constant(length)) == Some(1) {
            self.holds(start, Less, limit)
        } else {
            let room = self.with_scalars(|scalars| scalars.sub(limit, start));
            self.holds(length, LessOrEqual, room)
        };
        // On the CPU, a division by 0 gives a number that lies outside everything.
        let divisors = self.with_scalars(|scalars| divisors_in(scalars, [start, length]));
        let divisions = divisors
            .into_iter()
            .map(|divisor| self.holds(divisor, NotEqual, 0));
        (divisions.chain([self.holds(start, GreaterOrEqual, 0), ends_inside])).collect()
    }

    /// That `shape` is empty, or else that `conditions` hold. Those are made on that assumption.
    pub(super) fn unless_empty(
        &self,
        shape: [Value; 2],
        conditions: impl FnOnce() -> Vec<Value>,
    ) -> Value {
        let are_empty =
            shape.map(|length| self.with_scalars(|it| it.compare(length, LessOrEqual, 0)));
        let mark = self.scopes.borrow().assumptions.mark();
        are_empty
            .into_iter()
            .for_each(|each| self.assume(each, false));
        let mut either = self.all(conditions());
        self.scopes.borrow_mut().assumptions.retract(mark);
        for (length, is_empty) in shape.into_iter().zip(are_empty) {
            if !self.is_known(either) && !self.is_known(self.holds(length, GreaterOrEqual, 1)) {
                either = self.with_scalars(|scalars| scalars.or(either, is_empty));
            }
        }
        either
    }

    /// The comparison, which is the constant 1 if it can be shown to hold here.
    pub(super) fn holds(&self, a: Value, comparison: Comparison, b: impl IntoValue) -> Value {
        self.with_scalars(|scalars| {
            let condition = scalars.compare(a, comparison, b);
            match self
                .scopes
                .borrow_mut()
                .assumptions
                .imply(scalars, condition)
            {
                true => scalars.constant(1),
                false => condition,
            }
        })
    }

    /// That all of `conditions` hold, apart from those that have been checked already.
    fn all(&self, conditions: impl IntoIterator<Item = Value>) -> Value {
        let conditions = BTreeSet::from_iter(conditions);
        let scopes = self.scopes.borrow();
        let new = conditions
            .into_iter()
            .filter(|&each| !scopes.assumptions.include(each));
        self.with_scalars(|scalars| {
            new.fold(scalars.constant(1), |all, next| scalars.and(all, next))
        })
    }

    pub(super) fn assume(&self, condition: Value, truth: bool) {
        let assumptions = &mut self.scopes.borrow_mut().assumptions;
        self.with_scalars(|scalars| assumptions.assume(scalars, condition, truth));
    }

    pub(super) fn assume_less(&self, a: impl IntoValue, b: Value) {
        self.assume(
            self.with_scalars(|scalars| scalars.compare(a, Less, b)),
            true,
        );
    }

    pub(super) fn is_known(&self, condition: Value) -> bool {
        self.with_scalars(|scalars| scalars.as_constant(condition)) == Some(1)
    }

    pub(super) fn is_violated(&self, condition: Value) -> bool {
        self.with_scalars(|scalars| scalars.as_constant(condition)) == Some(0)
            && !self.scopes.borrow().is_unreachable()
    }

    /// Numbers for a message.
    pub(super) fn least<const N: usize>(&self, values: [Value; N]) -> [i64; N] {
        self.with_scalars(|scalars: &mut Scalars| values.map(|value| scalars.interval(value).low))
    }

    /// Makes the cores of `side` stop unless `condition` holds.
    pub(super) fn check(
        &self,
        site: Site,
        side: SideKind,
        condition: Value,
        message: impl FnOnce() -> String,
    ) {
        if self.is_known(self.all([condition])) {
            return;
        }
        self.assume(condition, true);
        let check = Check {
            site,
            condition,
            message: message(),
        };
        self.push(Statement::Work(Work::Check(side, check)));
    }
}

/// The divisors in `values`, apart from those whose quotient a `max` or a choice may discard.
fn divisors_in(scalars: &Scalars, values: [Value; 2]) -> BTreeSet<Value> {
    use Operation::{Add, Div, DivCeil, Min, Mul, Rem, Sub};
    let (mut divisors, mut pending) = (BTreeSet::new(), BTreeSet::from(values));
    while let Some(value) = pending.pop_last() {
        match scalars.node(value) {
            Node::Binary(Add | Sub | Mul | Min, a, b) => pending.extend([a, b]),
            Node::Binary(Div | DivCeil | Rem, dividend, divisor) => {
                pending.insert(dividend);
                divisors.insert(divisor);
            }
            _ => {}
        }
    }
    divisors
}

pub(super) fn name_of(program: &Program, view: &View) -> String {
    match view.base {
        Base::Tile(tile) => program.buffer_of(tile).name.to_string(),
        Base::Tensor(matrix) => program.tensor(matrix.tensor).name.clone(),
    }
}

/// The view's two sides and, in a tensor, its place on each of the other axes.
fn ranges_of(program: &mut Program, view: &View) -> Vec<AxisRange> {
    let Region {
        start,
        shape,
        limit,
    } = view.region;
    let side = |side: usize, axis| AxisRange {
        axis,
        start: start[side],
        length: shape[side],
        limit: limit[side],
    };
    let Base::Tensor(matrix) = view.base else {
        return vec![side(0, 0), side(1, 1)];
    };
    let axis_of = |side: usize| matrix.axes[side].map_or(side, usize::from);
    let mut ranges = vec![side(0, axis_of(0)), side(1, axis_of(1))];
    let Program {
        scalars, tensors, ..
    } = program;
    let extents = tensors[matrix.tensor.0].extents.iter().enumerate();
    for (axis, &limit) in extents.take(matrix.first_flat_axis()) {
        let (origin, length) = (matrix.origin[axis], scalars.constant(1));
        let start = match matrix
            .axes
            .iter()
            .position(|&each| each == Some(axis as u8))
        {
            None => origin,
            // A side's origin is 0 unless stepping moved it.
            Some(_) if scalars.as_constant(origin) == Some(0) => continue,
            Some(side) => {
                let skipped = scalars.mul(start[side], matrix.steps[side]);
                scalars.add(origin, skipped)
            }
        };
        ranges.push(AxisRange {
            axis,
            start,
            length,
            limit,
        });
    }
    ranges
}
