//! Recording work on several matrices as a loop over them.

use super::{Recorder, Symbol};
use crate::recorded::{Assignment, Base, Input, Transfer, View, Work};
use crate::terms::{Binary, Formula, Term, Terms};
use crate::{Scalars, Statement, Value};
use tilepipe_tile::backend::{
    self, Copies, IndexList, Matrix, RawView, Region, SmallProducts, Spmd, Spread, Stack,
};
use tilepipe_tile::error::AccessError;
use tilepipe_tile::expr::Comparison::{Equal, GreaterOrEqual, Less};
use tilepipe_tile::position::Place;
use tilepipe_tile::side::SideKind;
use tilepipe_tile::{Result, Site};

/// Traces an expression on these inputs, with row indices that start from a number, if one is given.
pub(super) type Trace<'a> = &'a dyn Fn(&[Input], Option<Value>) -> (Terms, Term);

/// A copy between a tile and a stack.
#[derive(Clone, Copy)]
struct StackCopy {
    transfer: Transfer,
    side: SideKind,
    is_load: bool,
    tile: View,
    in_tensor: View,
    matrix: Matrix<Value>,
    stack: Stack<Value>,
    /// The rows of each matrix.
    height: Value,
}

impl Recorder {
    pub(super) fn stack(&self, Stack { axis, indices }: Stack<Symbol>) -> Result<Stack<Value>> {
        let list = |IndexList { tensor, row }| self.value(row).map(|row| IndexList { tensor, row });
        let indices = indices.map(list).transpose()?;
        Ok(Stack { axis, indices })
    }

    /// Records a copy whose views have been checked.
    pub(super) fn push_copy(&self, side: SideKind, transfer: Transfer) -> Result<()> {
        let whole = || {
            self.push(Statement::Work(Work::Copy(side, Box::new(transfer))));
            Ok(())
        };
        let Some(copy) = self.stack_copy(side, transfer) else {
            return whole();
        };
        if copy.stack.indices.is_some() {
            return self.copy_each_matrix(&copy);
        }
        let is_even = self.program.symbol(self.is_evenly_spaced(&copy));
        self.branch(transfer.site, is_even, &whole, &|| {
            self.copy_each_matrix(&copy)
        })
    }

    fn stack_copy(&self, side: SideKind, transfer: Transfer) -> Option<StackCopy> {
        let is_load = transfer.source.tile().is_none();
        let (tile, in_tensor) = match is_load {
            true => (transfer.destination, transfer.source),
            false => (transfer.source, transfer.destination),
        };
        let Base::Tensor(
            matrix @ Matrix {
                stack: Some(stack), ..
            },
        ) = in_tensor.base
        else {
            return None;
        };
        let height = self.with_program(|program| match matrix.axes[0] {
            Some(axis) => program.tensor(matrix.tensor).extents[usize::from(axis)],
            None => program.scalars.constant(1),
        });
        Some(StackCopy {
            transfer,
            side,
            is_load,
            tile,
            in_tensor,
            matrix,
            stack,
            height,
        })
    }

    /// Whether one stride leads from each row of the stack to the next.
    fn is_evenly_spaced(&self, copy: &StackCopy) -> Value {
        self.with_program(|program| {
            let strides = &program.tensor(copy.matrix.tensor).strides;
            let axes = [Some(copy.stack.axis), copy.matrix.axes[0]];
            let [pitch, row_stride] = axes
                .map(|axis| strides[usize::from(axis.expect("only indexed rows lack an axis"))]);
            let scalars = &mut program.scalars;
            let span = scalars.mul(copy.height, row_stride);
            let are_adjacent = scalars.compare(pitch, Equal, span);
            let are_rows = scalars.compare(copy.height, Equal, 1);
            scalars.or(are_adjacent, are_rows)
        })
    }

    fn copy_each_matrix(&self, copy: &StackCopy) -> Result<()> {
        let Region {
            start: [start, _],
            shape: [rows, cols],
            ..
        } = copy.in_tensor.region;
        let (height, end, first, count) = self.with_scalars(|scalars| {
            let (height, end) = (scalars.max(copy.height, 1), scalars.add(start, rows));
            let first = scalars.div(start, height);
            let count = match scalars.as_constant(height) {
                Some(1) => rows,
                _ => {
                    let last = scalars.div_ceil(end, height);
                    scalars.sub(last, first)
                }
            };
            // An empty view has no indices to read.
            let shortest = scalars.min(rows, cols);
            let is_empty = scalars.compare(shortest, Less, 1);
            (height, end, first, scalars.select(is_empty, 0, count))
        });
        self.disjoint_steps(copy.transfer.site, "matrix", count, |step| {
            let (number, [row, tile_row, rows]) = self.with_scalars(|scalars| {
                let number = scalars.add(first, step);
                if scalars.as_constant(height) == Some(1) {
                    return (number, [scalars.constant(0), step, height]);
                }
                let top = scalars.mul(number, height);
                let bottom = scalars.add(top, height);
                let (from, to) = (scalars.max(top, start), scalars.min(bottom, end));
                (
                    number,
                    [(from, top), (from, start), (to, from)].map(|(a, b)| scalars.sub(a, b)),
                )
            });
            self.copy_part(copy, number, row, tile_row, rows)
        })?;
        self.double_lone_row(copy, end, height)
    }

    /// The cube takes a last row that is alone in its fractal as two, so the second must hold
    /// numbers too. A copy of a whole matrix sees to that itself.
    fn double_lone_row(&self, copy: &StackCopy, end: Value, height: Value) -> Result<()> {
        let (Place::A1, Some(tile)) = (copy.tile.place, copy.tile.tile()) else {
            return Ok(());
        };
        let [rows, cols] = copy.tile.region.shape;
        if rows != self.with_program(|program| program.tile(tile).shape[0]) {
            return Ok(());
        }
        let is_alone = self.with_scalars(|scalars| {
            let rest = scalars.rem(rows, crate::cube::FRACTAL);
            let is_alone = scalars.compare(rest, Equal, 1);
            let has_cols = scalars.compare(cols, GreaterOrEqual, 1);
            scalars.and(is_alone, has_cols)
        });
        let again = || {
            let [number, row, one] = self.with_scalars(|scalars| {
                let last = scalars.sub(end, 1);
                [
                    scalars.div(last, height),
                    scalars.rem(last, height),
                    scalars.constant(1),
                ]
            });
            self.copy_part(copy, number, row, rows, one)
        };
        self.branch(
            copy.transfer.site,
            self.program.symbol(is_alone),
            &again,
            &|| Ok(()),
        )
    }

    /// Copies `rows` rows, from `row` of the stack's matrix `number` and from `tile_row` of the tile.
    fn copy_part(
        &self,
        copy: &StackCopy,
        number: Value,
        row: Value,
        tile_row: Value,
        rows: Value,
    ) -> Result<()> {
        let mut matrix = copy.matrix;
        matrix.stack = matrix.stack.filter(|stack| stack.indices.is_some());
        matrix.origin[usize::from(copy.stack.axis)] = match copy.stack.indices {
            Some(indices) => self.read_index(copy, indices, number)?,
            None => number,
        };
        let mut in_tensor = View {
            base: Base::Tensor(matrix),
            ..copy.in_tensor
        };
        (in_tensor.region.start[0], in_tensor.region.shape[0]) = (row, rows);
        let tile = self.with_scalars(|scalars| band(scalars, copy.tile, tile_row, rows));
        let (destination, source) = match copy.is_load {
            true => (tile, in_tensor),
            false => (in_tensor, tile),
        };
        let transfer = Transfer {
            destination,
            source,
            ..copy.transfer
        };
        self.push(Statement::Work(Work::Copy(copy.side, Box::new(transfer))));
        Ok(())
    }

    /// Entry `number` of the indices, which the running kernel checks.
    fn read_index(
        &self,
        copy: &StackCopy,
        indices: IndexList<Value>,
        number: Value,
    ) -> Result<Value> {
        let (site, symbol) = (copy.transfer.site, |value| self.program.symbol(value));
        let [list, table] = self.with_program(|program| {
            [indices.tensor, copy.matrix.tensor].map(|id| program.tensor(id).clone())
        });
        let last_two = list.extents.iter().rev().map(|&extent| symbol(extent));
        let mut limit = [Symbol::Constant(1); 2];
        limit
            .iter_mut()
            .rev()
            .zip(last_two)
            .for_each(|(limit, extent)| *limit = extent);
        let indices = IndexList {
            tensor: indices.tensor,
            row: symbol(indices.row),
        };
        let element = RawView {
            base: backend::Base::Tensor(indices.matrix(list.extents.len())),
            region: Region {
                start: [indices.row, symbol(number)],
                shape: [Symbol::Constant(1); 2],
                limit,
            },
            dtype: list.dtype,
            place: Place::Gm,
            is_transposed: false,
        };
        let index = self.value(self.read(site, &element)?)?;
        let is_inside = self.with_scalars(|scalars| {
            let is_natural = scalars.compare(index, GreaterOrEqual, 0);
            let is_below =
                scalars.compare(index, Less, table.extents[usize::from(copy.stack.axis)]);
            scalars.and(is_natural, is_below)
        });
        let message = || format!("an index in `{}` is outside `{}`", list.name, table.name);
        self.check(site, copy.side, is_inside, message);
        Ok(index)
    }

    /// Records a statement on a tile of `count` matrices, whose operands have been checked.
    pub(super) fn assign_each_matrix(
        &self,
        whole: Assignment,
        count: Value,
        trace: Trace<'_>,
    ) -> Result<()> {
        let (site, [rows, cols]) = (whole.site, whole.shape);
        let height = self.rows_per_matrix(site, rows, count)?;
        self.disjoint_steps(site, "matrix", count, |matrix| {
            let (top, inputs, destination, reduced) = self.with_scalars(|scalars| {
                let (top, one) = (scalars.mul(matrix, height), scalars.constant(1));
                let inputs = whole.inputs.iter().map(|&input| match input {
                    Input::Tile(view, Spread::PerMatrix) => {
                        Input::Tile(band(scalars, view, matrix, one), Spread::PerCol)
                    }
                    Input::Tile(view, Spread::Gathered) => {
                        let serves_all = scalars.compare(view.region.shape[0], Equal, 1);
                        let top = scalars.select(serves_all, 0, top);
                        let rows = scalars.select(serves_all, one, height);
                        Input::Tile(band(scalars, view, top, rows), Spread::Gathered)
                    }
                    Input::Tile(_, Spread::PerCol) | Input::Scalar(_) | Input::Absent => input,
                    Input::Tile(view, spread) => {
                        Input::Tile(band(scalars, view, top, height), spread)
                    }
                });
                let inputs: Vec<_> = inputs.collect();
                let destination = whole
                    .destination
                    .map(|view| band(scalars, view, top, height));
                let reduced = (whole.reduced).map(|(view, reduction, axis)| {
                    (band(scalars, view, matrix, one), reduction, axis)
                });
                (top, inputs, destination, reduced)
            });
            let (terms, value) = trace(&inputs, Some(top));
            self.push_assignment(Assignment {
                site,
                shape: [height, cols],
                inputs,
                terms,
                value,
                destination,
                reduced,
                unchecked_gathers: Vec::new(),
            })
        })
    }

    /// Records each product as a sum of outer products, of a column of `left` and a row of `right`.
    pub(super) fn multiply_each_matrix(&self, statement: &SmallProducts<Symbol>) -> Result<()> {
        let (site, count) = (statement.site, self.value(statement.count)?);
        let view = |(operand, shape)| self.result(site, &operand, self.values(shape)?);
        let [left, right, products] = statement.operands().map(view);
        let (left, right, products) = (left?, right?, products?);
        let [rows, inner] = left.shape();
        let height = self.rows_per_matrix(site, rows, count)?;
        self.keep_apart(site, [left, products], false)?;
        self.keep_apart(site, [right, products], false)?;
        let set = |sums: View, inputs, formula: &dyn Fn(&mut Terms) -> Formula| {
            let mut terms = Terms::default();
            let root = formula(&mut terms);
            self.push_assignment(Assignment {
                site,
                shape: sums.shape(),
                inputs,
                value: terms.add(root),
                terms,
                destination: Some(sums),
                reduced: None,
                unchecked_gathers: Vec::new(),
            })
        };
        set(products, Vec::new(), &|_| Formula::Float(0))?;
        self.repeat(site, self.program.symbol(inner), &mut [], &|step, _| {
            let step = self.value(step)?;
            self.disjoint_steps(site, "matrix", count, |matrix| {
                let [sums, left, row] = self.with_scalars(|scalars| {
                    let (top, first) = (scalars.mul(matrix, height), scalars.mul(matrix, inner));
                    let (row, one) = (scalars.add(first, step), scalars.constant(1));
                    [
                        (products, top, height),
                        (left, top, height),
                        (right, row, one),
                    ]
                    .map(|(view, top, rows)| band(scalars, view, top, rows))
                });
                let inputs = [
                    (sums, Spread::Full),
                    (left, Spread::Gathered),
                    (row, Spread::PerCol),
                ];
                let inputs = inputs.map(|(view, spread)| Input::Tile(view, spread));
                set(sums, inputs.into(), &|terms| {
                    let [sums, row, column] =
                        [Formula::Input(0), Formula::Input(2), Formula::Scalar(step)]
                            .map(|formula| terms.add(formula));
                    let factors = terms.add(Formula::Gather(1, column));
                    Formula::Binary(
                        Binary::Add,
                        sums,
                        terms.add(Formula::Binary(Binary::Mul, factors, row)),
                    )
                })
            })
        })
    }

    /// `rows / count`, which must leave nothing over.
    fn rows_per_matrix(&self, site: Site, rows: Value, count: Value) -> Result<Value> {
        let (height, is_even) = self.with_scalars(|scalars| {
            let divisor = scalars.max(count, 1);
            let height = scalars.div(rows, divisor);
            let total = scalars.mul(height, count);
            (height, scalars.compare(total, Equal, rows))
        });
        if self.is_violated(is_even) {
            let [rows, matrices] = self.least([rows, count]);
            return Err(AccessError::UnevenMatrices { rows, matrices }.into());
        }
        let message = || "the rows of a tile do not divide evenly among its matrices".into();
        self.check(site, SideKind::Vector, is_even, message);
        Ok(height)
    }
}

/// `rows` rows of a view of a tile, from its row `top`.
fn band(scalars: &mut Scalars, mut view: View, top: Value, rows: Value) -> View {
    let side = usize::from(view.is_transposed);
    view.region.start[side] = scalars.add(view.region.start[side], top);
    view.region.shape[side] = rows;
    view
}
