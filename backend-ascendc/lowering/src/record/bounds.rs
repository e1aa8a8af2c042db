//! Bounds and shapes: refused now if they are known to be wrong, and checked by the running kernel
//! if they depend on data or, on chip, on nothing but the launch's shapes.

use super::{Recorder, Symbol};
use crate::recorded::{Base, View, Work};
use crate::{Check, IntoValue, Level, Node, Program, Scalars, Statement, Value};
use tilepipe_tile::backend::{self, BufferId, Matrix, Operand, Operation, RawView, Region};
use tilepipe_tile::error::AccessError;
use tilepipe_tile::expr::Comparison::{self, Equal, GreaterOrEqual, Less, LessOrEqual};
use tilepipe_tile::side::SideKind;
use tilepipe_tile::{Result, Site};

/// `start..start + length` must lie in `0..limit`.
struct Extent {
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
                is_streamed: matrix.is_streamed,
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
        };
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

    /// A tile of `shape` must fit a buffer of `queue`. Unlike a slice, that is checked whatever it
    /// depends on: it is how a shape outside the plan would otherwise overrun on-chip memory.
    pub(super) fn check_capacity(
        &self,
        site: Site,
        queue: BufferId,
        shape: [Value; 2],
    ) -> Result<()> {
        let buffer = self.with_program(|program| program.buffer(queue).clone());
        for (length, most) in shape.into_iter().zip(buffer.capacity) {
            let mut fits = self.holds(length, LessOrEqual, most);
            if self.is_violated(fits) {
                return Err(AccessError::TooLarge {
                    queue: buffer.name.into(),
                    shape: self.least(shape),
                    capacity: buffer.capacity,
                }
                .into());
            }
            if self.with_scalars(|scalars| scalars.depends_on_data(length)) {
                let is_natural = self.holds(length, GreaterOrEqual, 0);
                fits = self.with_scalars(|scalars| scalars.and(is_natural, fits));
            }
            let message = || format!("a tile does not fit the buffers of `{}`", buffer.name);
            self.check(site, self.running().side, fits, message);
        }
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
        for (found, wanted) in view.shape().into_iter().zip(expected) {
            let agree = self.holds(found, Equal, wanted);
            if self.is_violated(agree) {
                return Err(AccessError::ShapeMismatch {
                    name: name(),
                    operation,
                    found: self.least(view.shape()),
                    expected: self.least(expected),
                }
                .into());
            }
            if self.is_checked(agree, view) {
                let message = || format!("`{}` has the wrong shape for {operation}", name());
                self.check(site, self.running().side, agree, message);
            }
        }
        Ok(())
    }

    fn check_bounds(&self, site: Site, side: SideKind, view: &View) -> Result<()> {
        let name = || self.with_program(|program| name_of(program, view));
        let [no_rows, no_cols] = view.region.shape.map(|length| self.holds(length, Equal, 0));
        let is_empty = self.with_scalars(|scalars| scalars.or(no_rows, no_cols));
        let mut is_inside = self.with_scalars(|scalars| scalars.constant(1));
        for extent in self.with_program(|program| extents_of(program, view)) {
            for condition in self.conditions(&extent) {
                if self.is_violated(condition) && self.is_violated(is_empty) {
                    let [start, length, limit] =
                        self.least([extent.start, extent.length, extent.limit]);
                    return Err(AccessError::OutOfBounds {
                        name: name(),
                        axis: extent.axis,
                        start,
                        end: start.saturating_add(length),
                        limit,
                    }
                    .into());
                }
                if self.is_checked(condition, view) {
                    is_inside = self.with_scalars(|scalars| scalars.and(is_inside, condition));
                }
            }
        }
        let is_legal = self.with_scalars(|scalars| scalars.or(is_inside, is_empty));
        self.check(site, side, is_legal, || {
            format!("a slice is outside `{}`", name())
        });
        Ok(())
    }

    /// Whether the running kernel tests a `condition` on `view`. What follows from a loop's index
    /// is left to the emulator: it would cost every step, and other shapes seldom change it.
    fn is_checked(&self, condition: Value, view: &View) -> bool {
        let latest = match view.place.memory() {
            Some(_) => Level::Host,
            None => Level::Constant,
        };
        self.with_scalars(|scalars| {
            scalars.depends_on_data(condition) || scalars.level(condition) <= latest
        })
    }

    fn conditions(&self, extent: &Extent) -> [Value; 3] {
        let Extent {
            start,
            length,
            limit,
            ..
        } = *extent;
        let ends_inside = if self.with_scalars(|scalars| scalars.as_constant(length)) == Some(1) {
            self.holds(start, Less, limit)
        } else {
            let room = self.with_scalars(|scalars| scalars.sub(limit, start));
            let length = self.with_scalars(|scalars| unless_empty(scalars, length));
            self.holds(length, LessOrEqual, room)
        };
        let [starts_inside, is_natural] =
            [start, length].map(|each| self.holds(each, GreaterOrEqual, 0));
        [starts_inside, is_natural, ends_inside]
    }

    /// The comparison, which is the constant 1 if a branch or a check has established it.
    fn holds(&self, a: Value, comparison: Comparison, b: impl IntoValue) -> Value {
        self.with_scalars(|scalars| {
            let condition = scalars.compare(a, comparison, b);
            if self.scopes.borrow().knows(scalars, condition) {
                scalars.constant(1)
            } else {
                condition
            }
        })
    }

    pub(super) fn is_violated(&self, condition: Value) -> bool {
        self.with_scalars(|scalars| scalars.as_constant(condition)) == Some(0)
            && !self.scopes.borrow().is_unreachable()
    }

    /// Numbers for a message.
    fn least<const N: usize>(&self, values: [Value; N]) -> [i64; N] {
        self.with_scalars(|scalars: &mut Scalars| values.map(|value| scalars.interval(value).low))
    }

    pub(super) fn check(
        &self,
        site: Site,
        side: SideKind,
        condition: Value,
        message: impl FnOnce() -> String,
    ) {
        if self.with_scalars(|scalars| self.scopes.borrow().knows(scalars, condition)) {
            return;
        }
        self.scopes.borrow_mut().innermost().facts.push(condition);
        let check = Check {
            site,
            condition,
            message: message(),
        };
        self.push(Statement::Work(Work::Check(side, check)));
    }
}

/// What `length` is if it is not 0. An empty view has no bounds to keep.
fn unless_empty(scalars: &Scalars, length: Value) -> Value {
    match scalars.node(length) {
        Node::Binary(Operation::Max, inner, zero) if scalars.as_constant(zero) == Some(0) => inner,
        _ => length,
    }
}

pub(super) fn name_of(program: &Program, view: &View) -> String {
    match view.base {
        Base::Tile(tile) => program.buffer_of(tile).name.to_string(),
        Base::Tensor(matrix) => program.tensor(matrix.tensor).name.clone(),
    }
}

/// The view's two sides and, in a tensor, its place on each of the other axes.
fn extents_of(program: &mut Program, view: &View) -> Vec<Extent> {
    let Region {
        start,
        shape,
        limit,
    } = view.region;
    let side = |side: usize, axis| Extent {
        axis,
        start: start[side],
        length: shape[side],
        limit: limit[side],
    };
    let Base::Tensor(matrix) = view.base else {
        return vec![side(0, 0), side(1, 1)];
    };
    let axis_of = |side: usize| matrix.axes[side].map_or(side, usize::from);
    let mut extents = vec![side(0, axis_of(0)), side(1, axis_of(1))];
    let one = program.scalars.constant(1);
    for (axis, &limit) in program.tensors[matrix.tensor.0].extents.iter().enumerate() {
        let start = matrix.origin[axis];
        // A side's origin is 0 unless stepping moved it.
        if !matrix.axes.contains(&Some(axis as u8)) || program.scalars.as_constant(start) != Some(0)
        {
            extents.push(Extent {
                axis,
                start,
                length: one,
                limit,
            });
        }
    }
    extents
}
