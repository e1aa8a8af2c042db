//! Appends statements to one side of a program.

use std::collections::HashSet;
use std::mem;

use super::recorded::{Base, View};
use super::scalars::IntoValue;
use super::{
    Access, Branch, BufferKind, Check, CoreQuery, GlobalAddress, Instruction, Interval, Loop, Node,
    Program, Scalars, Statement, Sweep, Tile, Value,
};
use tilepipe_tile::backend::{Matrix, Stack};
use tilepipe_tile::expr::Comparison;
use tilepipe_tile::{Result, Site};

/// Where translation puts its statements.
pub(super) struct Builder<'a> {
    pub(super) program: &'a mut Program,
    pub(super) cube_contents: super::cube::CubeContents,
    /// The scratch tiles of which nothing is read beside the columns that were last written.
    pub(super) single_width: HashSet<Tile>,
    /// The scratch tile in which the indices of gathers are checked, if any are.
    pub(super) distances: Option<View>,
    statements: Vec<Statement>,
}

/// A view of GM, as an address and strides.
#[derive(Clone, Copy, Debug)]
pub(super) struct Strided {
    /// The view's first element.
    pub(super) address: GlobalAddress,
    /// Elements from row to row, and from column to column. Along an axis that the view lacks the
    /// row stride is 0 and the column stride 1.
    pub(super) strides: [Value; 2],
}

impl<'a> Builder<'a> {
    pub(super) fn new(program: &'a mut Program) -> Self {
        Self {
            program,
            cube_contents: Default::default(),
            single_width: HashSet::new(),
            distances: None,
            statements: Vec::new(),
        }
    }

    pub(super) fn scalars(&mut self) -> &mut Scalars {
        &mut self.program.scalars
    }

    pub(super) fn push(&mut self, statement: Statement) {
        self.statements.push(statement);
    }

    pub(super) fn issue(&mut self, instruction: Instruction) {
        self.push(Statement::Work(instruction));
    }

    /// The statements that `fill` appends, as a list of their own.
    pub(super) fn block(
        &mut self,
        fill: impl FnOnce(&mut Self) -> Result<()>,
    ) -> Result<Vec<Statement>> {
        let outer = mem::take(&mut self.statements);
        let outcome = fill(self);
        let inner = mem::replace(&mut self.statements, outer);
        outcome.map(|()| inner)
    }

    /// A branch, or only one arm if the condition is known.
    pub(super) fn branch(
        &mut self,
        site: Site,
        condition: Value,
        then: impl FnOnce(&mut Self) -> Result<()>,
        otherwise: impl FnOnce(&mut Self) -> Result<()>,
    ) -> Result<()> {
        match self.program.scalars.as_constant(condition) {
            Some(0) => return otherwise(self),
            Some(_) => return then(self),
            None => {}
        }
        let (then, otherwise) = (self.block(then)?, self.block(otherwise)?);
        if !(then.is_empty() && otherwise.is_empty()) {
            self.push(Statement::Branch(Branch {
                site,
                condition,
                then,
                otherwise,
            }));
        }
        Ok(())
    }

    /// The index of a walk over `0..end` in steps of `step`, and its sweep. There is no sweep if
    /// `end` cannot exceed `step`: the one instruction must then do nothing for an `end` of 0.
    pub(super) fn sweep(
        &mut self,
        name: &'static str,
        end: impl IntoValue,
        step: usize,
    ) -> (Value, Option<Sweep>) {
        let scalars = self.scalars();
        let end = scalars.value(end);
        if scalars.interval(end).high <= step as i64 {
            return (scalars.constant(0), None);
        }
        let index = scalars.stepping_index(name, end, step);
        (scalars.value_of(index), Some(Sweep { index, end, step }))
    }

    /// Appends `body` for each piece of `0..end`, given its start and its length of at most `step`.
    /// If there can only be one there is no loop, and the length may be 0.
    pub(super) fn for_pieces(
        &mut self,
        site: Site,
        name: &'static str,
        end: Value,
        step: usize,
        body: impl FnOnce(&mut Self, Value, Value) -> Result<()>,
    ) -> Result<()> {
        let (start, sweep) = self.sweep(name, end, step);
        let rest = self.scalars().sub(end, start);
        let length = self.scalars().min(rest, step);
        let Some(Sweep { index, end, .. }) = sweep else {
            return body(self, start, length);
        };
        let body = self.block(|builder| body(builder, start, length))?;
        let (start, step) = (self.scalars().constant(0), self.scalars().value(step));
        self.push(Statement::Loop(Loop {
            site,
            is_tasks: false,
            is_disjoint: false,
            index,
            start,
            end,
            step,
            carried: Vec::new(),
            body,
        }));
        Ok(())
    }

    /// Makes the running kernel stop unless `condition` holds.
    pub(super) fn check(&mut self, site: Site, condition: Value, message: String) {
        if self.program.scalars.as_constant(condition) != Some(1) {
            self.push(Statement::Check(Check {
                site,
                condition,
                message,
            }));
        }
    }

    /// Where a view of a tensor or of a channel's slot lies.
    pub(super) fn strided(&mut self, view: &View) -> Strided {
        locate(self.program, view)
    }

    /// The access of a copy to or from a view of a tensor or of a channel's slot.
    pub(super) fn global_access(&self, view: &View) -> Access {
        match view.base {
            Base::Tile(tile) => Access::Slot(tile, view.region),
            Base::Tensor(matrix) => Access::Global {
                matrix,
                region: view.region,
            },
        }
    }
}

/// Where a view of a tensor or of a channel's slot lies.
pub(super) fn locate(program: &mut Program, view: &View) -> Strided {
    let (tensor, mut origin, axes, steps, is_streamed) = match view.base {
        Base::Tensor(matrix) => {
            let axes = matrix.axes.map(|axis| axis.map(usize::from));
            let origin = matrix.origin.to_vec();
            (
                matrix.tensor,
                origin,
                axes,
                matrix.steps,
                matrix.is_streamed,
            )
        }
        Base::Tile(tile) => {
            let (BufferKind::Channel { workspace }, Some(slot)) =
                (program.buffer_of(tile).kind, program.tile(tile).slot)
            else {
                unreachable!("the only tiles in GM are a channel's")
            };
            let scalars = &mut program.scalars;
            let block = scalars.leaf(Node::Core(CoreQuery::Block), Interval::NATURAL);
            let zero = scalars.constant(0);
            let origin = vec![block, scalars.value_of(slot), zero, zero];
            (workspace, origin, [Some(2), Some(3)], [1; 2], false)
        }
    };
    let (scalars, info) = (&mut program.scalars, &program.tensors[tensor.0]);
    let mut pitches = info.strides.clone();
    if let Base::Tensor(Matrix {
        stack: Some(Stack {
            axis,
            indices: None,
        }),
        ..
    }) = view.base
        && let Some(rows) = axes[0]
    {
        // Only a stack whose rows are evenly spaced is copied whole.
        let are_rows = scalars.compare(info.extents[rows], Comparison::Equal, 1);
        pitches[rows] = scalars.select(are_rows, pitches[usize::from(axis)], pitches[rows]);
    }
    if let (Base::Tensor(Matrix { is_flat: true, .. }), Some(last)) = (view.base, axes[1]) {
        // A last axis of length 1 may have any stride.
        pitches[last] = scalars.constant(1);
    }
    let mut strides = [scalars.constant(0), scalars.constant(1)];
    for (side, axis) in axes.into_iter().enumerate() {
        let Some(axis) = axis else { continue };
        let moved = scalars.mul(view.region.start[side], steps[side]);
        origin[axis] = scalars.add(origin[axis], moved);
        strides[side] = scalars.mul(pitches[axis], steps[side]);
    }
    let mut offset = scalars.constant(0);
    for (&coordinate, &stride) in origin.iter().zip(&pitches) {
        let term = scalars.mul(coordinate, stride);
        offset = scalars.add(offset, term);
    }
    let address = GlobalAddress {
        tensor,
        offset,
        is_streamed,
    };
    Strided { address, strides }
}
