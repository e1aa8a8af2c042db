//! Recording queue operations, copies, products and vector statements.

use super::stacks::Trace;
use super::{Recorder, Symbol, lanes};
use crate::builder::locate;
use crate::cube::Scale;
use crate::recorded::{Assignment, Input, Product, Transfer, View, Work};
use crate::{BufferKind, Interval, QueueAction, QueueStep, Read, Statement, Tile, TileInfo, Value};
use tilepipe_tile::backend::{
    self, BufferId, Copies, CubeUnit, Operand, Queues, RawView, Sink, Spread, TileId, VectorUnit,
};
use tilepipe_tile::error::AccessError;
use tilepipe_tile::expr::{Axis, Comparison, Node, Reduction};
use tilepipe_tile::position::Place;
use tilepipe_tile::side::SideKind;
use tilepipe_tile::{Result, Site};

impl Recorder {
    /// A new variable for the tile `id`.
    fn define_tile(&self, site: Site, id: TileId, shape: [Symbol; 2]) -> Result<Tile> {
        let shape = self.values(shape)?;
        self.check_capacity(site, id.buffer, shape)?;
        let tile = self.with_program(|program| {
            let buffer = program.buffer(id.buffer);
            let (format, slots) = (
                buffer.dtype.into(),
                Interval::new(0, buffer.count as i64 - 1),
            );
            let is_channel = matches!(buffer.kind, BufferKind::Channel { .. });
            let slot = is_channel.then(|| program.scalars.variable("slot", slots));
            program.add_tile(TileInfo {
                buffer: id.buffer,
                format,
                shape,
                window: None,
                slot,
            })
        });
        self.scopes.borrow_mut().innermost().tiles.insert(id, tile);
        Ok(tile)
    }

    fn queue_step(&self, site: Site, buffer: BufferId, action: QueueAction) -> Result<()> {
        let step = QueueStep {
            site,
            buffer,
            action,
        };
        self.push(Statement::Work(Work::Queue(self.running().side, step)));
        Ok(())
    }

    /// The inputs of `statement`, by slot.
    fn inputs(&self, statement: &backend::Statement<'_, Symbol>) -> Result<Vec<Input>> {
        let (site, [rows, cols]) = (statement.site, self.values(statement.shape)?);
        let one = self.value(Symbol::Constant(1))?;
        let input = |input: &backend::Input<Symbol>| match input {
            backend::Input::Absent => Ok(Input::Absent),
            backend::Input::Scalar(symbol) => self.value(*symbol).map(Input::Scalar),
            backend::Input::Transposed(operand) => {
                let mut view = self.operand(site, operand)?;
                self.check_shape(site, &view, "this statement", [cols, rows])?;
                view.is_transposed = true;
                Ok(Input::Tile(view, Spread::Full))
            }
            backend::Input::Divisor(symbol) => self.divisor(site, *symbol).map(Input::Scalar),
            backend::Input::Tile(operand, spread) => {
                let view = self.operand(site, operand)?;
                let mut found = view;
                let expected = match spread {
                    Spread::Reinterpreted(_) | Spread::Nibbles => self.with_scalars(|scalars| {
                        let [seen, own] = spread.ratio(view.dtype);
                        found.region.shape[1] = scalars.mul(view.region.shape[1], seen);
                        [rows, scalars.mul(cols, own)]
                    }),
                    Spread::Full => [rows, cols],
                    Spread::PerRow => [one, rows],
                    Spread::PerCol => [one, cols],
                    Spread::PerMatrix => [self.matrices(statement)?, cols],
                    Spread::Gathered => {
                        let [own_rows, own_cols] = view.shape();
                        [self.rows_of_table(own_rows, rows), own_cols]
                    }
                };
                self.check_shape(site, &found, "this statement", expected)?;
                Ok(Input::Tile(view, *spread))
            }
        };
        statement.inputs.iter().map(input).collect()
    }

    /// Refuses a divisor that is known to be 0, and checks one that may be.
    fn divisor(&self, site: Site, symbol: Symbol) -> Result<Value> {
        let (value, fault) = (self.value(symbol)?, AccessError::DivisionByZero);
        let is_legal = self.with_scalars(|scalars| scalars.compare(value, Comparison::NotEqual, 0));
        if self.is_violated(is_legal) {
            return Err(fault.into());
        }
        self.check(site, SideKind::Vector, is_legal, || fault.to_string());
        Ok(value)
    }

    fn matrices(&self, statement: &backend::Statement<'_, Symbol>) -> Result<Value> {
        self.value(statement.matrices.unwrap_or(Symbol::Constant(1)))
    }

    /// The rows that a gather's table must have: one, or as many as the statement.
    fn rows_of_table(&self, own: Value, statement: Value) -> Value {
        self.with_scalars(|scalars| {
            let serves_all = scalars.compare(own, Comparison::Equal, 1);
            scalars.select(serves_all, own, statement)
        })
    }

    pub(super) fn result(
        &self,
        site: Site,
        operand: &Operand<Symbol>,
        shape: [Value; 2],
    ) -> Result<View> {
        let view = self.operand(site, operand)?;
        self.check_shape(site, &view, "this statement", shape)?;
        Ok(view)
    }

    /// The part of `evaluate` that is the same code for every expression.
    fn assign(
        &self,
        statement: &backend::Statement<'_, Symbol>,
        reduction: Option<(Reduction, Axis)>,
        trace: Trace<'_>,
    ) -> Result<()> {
        let (site, shape) = (statement.site, self.values(statement.shape)?);
        let (inputs, matrices) = (self.inputs(statement)?, self.matrices(statement)?);
        let destination = statement
            .destination
            .map(|operand| self.result(site, &operand, shape));
        let reduced = statement
            .reduced
            .zip(reduction)
            .map(|(operand, (reduction, axis))| {
                let view = self.result(site, &operand, [matrices, shape[axis as usize]])?;
                Ok::<_, tilepipe_tile::Error>((view, reduction, axis))
            });
        let (terms, value) = trace(&inputs, None);
        let assignment = Assignment {
            site,
            shape,
            inputs,
            terms,
            value,
            destination: destination.transpose()?,
            reduced: reduced.transpose()?,
            unchecked_gathers: Vec::new(),
        };
        self.check_overlap(&assignment)?;
        match statement.matrices {
            Some(_) => self.assign_each_matrix(assignment, matrices, trace),
            None => self.push_assignment(assignment),
        }
    }

    /// Records a statement whose operands have been checked, apart from the indices of gathers.
    pub(super) fn push_assignment(&self, mut assignment: Assignment) -> Result<()> {
        assignment.unchecked_gathers = self.check_gathers(&assignment)?;
        self.push(Statement::Work(Work::Assign(Box::new(assignment))));
        Ok(())
    }
}

impl Queues for Recorder {
    fn alloc(&self, site: Site, id: TileId, shape: [Symbol; 2]) -> Result<()> {
        let tile = self.define_tile(site, id, shape)?;
        let shape = self.values(shape)?;
        (self.scopes.borrow_mut().innermost().allocated).insert(id, shape);
        self.queue_step(site, id.buffer, QueueAction::Alloc(tile))
    }

    fn enque(&self, site: Site, id: TileId, route: Option<[Place; 2]>) -> Result<()> {
        let tile = self.tile(id)?;
        self.queue_step(site, id.buffer, QueueAction::Enque { tile, route })
    }

    fn deque(
        &self,
        site: Site,
        id: TileId,
        shape: [Symbol; 2],
        route: Option<[Place; 2]>,
    ) -> Result<()> {
        let kind = self.with_program(|program| program.buffer(id.buffer).kind);
        let has_no_fifo = matches!(kind, BufferKind::Queue { depth: 0, .. });
        let enqueued = has_no_fifo.then(|| self.tile(id)).transpose()?;
        self.check_dequeued(site, id, self.values(shape)?)?;
        let tile = self.define_tile(site, id, shape)?;
        self.queue_step(
            site,
            id.buffer,
            QueueAction::Deque {
                tile,
                enqueued,
                route,
            },
        )
    }

    fn free(&self, site: Site, id: TileId) -> Result<()> {
        self.queue_step(site, id.buffer, QueueAction::Free(self.tile(id)?))
    }

    fn release_events(&self, site: Site, queue: BufferId) -> Result<()> {
        self.queue_step(site, queue, QueueAction::ReleaseEvents)
    }
}

impl Copies for Recorder {
    fn copy(&self, transfer: &backend::Transfer<'_, Symbol>) -> Result<()> {
        let (site, side) = (transfer.site, self.running().side);
        let source = self.view(site, side, transfer.source)?;
        let destination = self.view(site, side, transfer.destination)?;
        self.check_shape(site, &destination, "this copy", source.shape())?;
        let scale = match transfer.scaling {
            None => None,
            Some(backend::Scaling::Uniform(bits)) => Some(Scale::Uniform(self.value(*bits)?)),
            Some(backend::Scaling::PerColumn(words)) => {
                let words = self.view(site, side, words)?;
                let halves = self.with_program(|it| it.scalars.mul(source.shape()[1], 2));
                let one = self.value(Symbol::Constant(1))?;
                self.check_shape(site, &words, "this copy", [one, halves])?;
                Some(Scale::PerColumn(words))
            }
        };
        let transfer = Transfer {
            site,
            destination,
            source,
            relu: transfer.relu,
            scale,
            atomic: transfer.atomic,
        };
        self.push_copy(side, transfer)
    }

    fn read(&self, site: Site, element: &RawView<Symbol>) -> Result<Symbol> {
        // The vector cores may repeat a cube section's read.
        let readers = match self.running().side {
            SideKind::Vector => SideKind::Vector,
            SideKind::Cube | SideKind::Mixed => self.running().phase,
        };
        let view = self.view(site, readers, element)?;
        let range = match element.dtype.size() {
            ..=4 => Interval::I32,
            _ => Interval::ANY,
        };
        let variable = self.with_scalars(|scalars| scalars.data("value", range));
        if view.tile().is_some() {
            self.push(Statement::Work(Work::Get(site, variable, Box::new(view))));
            return Ok(self.define(variable));
        }
        let read = self.with_program(|program| Read {
            site,
            side: self.running().side,
            element: locate(program, &view).address,
            variable,
        });
        self.push(Statement::Read(read));
        Ok(self.define(variable))
    }

    fn print(&self, site: Site, label: &str, view: &RawView<Symbol>) -> Result<()> {
        let view = self.view(site, SideKind::Vector, view)?;
        self.push(Statement::Work(Work::Print(
            site,
            label.into(),
            Box::new(view),
        )));
        Ok(())
    }
}

impl VectorUnit for Recorder {
    fn evaluate<N: Node<Symbol>, K: Sink>(
        &self,
        statement: &backend::Statement<'_, Symbol>,
        expression: &N,
    ) -> Result<()> {
        self.assign(statement, K::REDUCE, &|inputs, first_row| {
            lanes::trace(inputs, first_row, expression)
        })
    }

    fn along_lines(&self, statement: &backend::LineStatement<Symbol>) -> Result<()> {
        self.record_lines(statement)
    }

    fn on_windows(&self, statement: &backend::WindowStatement<Symbol>) -> Result<()> {
        self.record_windows(statement)
    }

    fn multiply_matrices(&self, statement: &backend::SmallProducts<Symbol>) -> Result<()> {
        self.multiply_each_matrix(statement)
    }
}

impl CubeUnit for Recorder {
    fn multiply(&self, product: &backend::Product<Symbol>) -> Result<()> {
        let site = product.site;
        let accumulator = self.operand(site, &product.accumulator)?;
        let (left, right) = (
            self.operand(site, &product.left)?,
            self.operand(site, &product.right)?,
        );
        let bias = product
            .bias
            .map(|bias| self.operand(site, &bias))
            .transpose()?;
        let ([m, n], [_, k]) = (accumulator.shape(), left.shape());
        let one = self.value(Symbol::Constant(1))?;
        let shapes = [
            (Some(left), [m, k]),
            (Some(right), [k, n]),
            (bias, [one, n]),
        ];
        for (view, shape) in shapes {
            view.map_or(Ok(()), |view| {
                self.check_shape(site, &view, "this product", shape)
            })?;
        }
        self.push(Statement::Work(Work::Product(Box::new(Product {
            site,
            accumulator,
            left,
            right,
            restart: self.value(product.restart)?,
            bias,
        }))));
        Ok(())
    }
}
