//! Writes out virtual code, in loops over the chunks of its statement.
//!
//! ```text
//! for each piece of the columns:
//!     the values for each column
//!     for each band of rows:
//!         the values for each row
//!         for each chunk of the band:
//!             the values for each element, the store and the reduction
//! ```
//!
//! A loop that could only have one step is left out, as all are for most statements.

use super::allocate::{Allocation, Place};
use super::chunks::Chunks;
use super::masks::BitOrder;
use super::operation::{Operation, PlaneOrScalar, elements};
use super::plane::{Length, Plane};
use super::reduce::Reducer;
use super::task::Task;
use super::virtual_code::{Argument, Content, Domain, Home, Register, Step, VirtualCode};
use super::{names, temporaries};
use crate::builder::Builder;
use crate::{Form, Format, Immediate, Opcode, Program, Scalars, Value};
use tilepipe_tile::expr::{Axis, Reduction};
use tilepipe_tile::{Result, Site};

/// The lanes of a mask that one element of `And`, `Or` or `Not` holds.
const BITS_PER_WORD: usize = 16;

pub(super) struct Nest<'a> {
    site: Site,
    task: &'a Task<'a>,
    code: &'a VirtualCode,
    chunks: Chunks,
    allocation: &'a Allocation,
    /// By register.
    names: Vec<String>,
}

/// Where in the statement the loops stand.
#[derive(Clone, Copy)]
struct Position {
    /// The first row of the band, and the first column of the piece.
    top: Value,
    left: Value,
    /// The chunk's first row within the band.
    row: Value,
    /// The rows of the innermost loop so far, and the columns of the piece.
    shape: [Length; 2],
}

impl<'a> Nest<'a> {
    pub(super) fn new(
        program: &Program,
        task: &'a Task<'a>,
        code: &'a VirtualCode,
        chunks: Chunks,
        allocation: &'a Allocation,
    ) -> Self {
        Self {
            site: task.assignment.site,
            task,
            code,
            chunks,
            allocation,
            names: names::of_registers(program, task, code, allocation),
        }
    }

    pub(super) fn issue(&self, builder: &mut Builder<'_>) -> Result<()> {
        let ([rows, cols], zero) = (self.task.shape, builder.scalars().constant(0));
        if let Some((reducer, axis, results)) = self.accumulated() {
            reducer.reset(builder, results, self.task.shape[axis as usize].value);
        }
        let loop_of = (self.site, "left");
        cols.for_pieces(builder, loop_of, self.chunks.cols, |builder, left, cols| {
            let at = Position {
                top: zero,
                left,
                row: zero,
                shape: [rows, cols],
            };
            self.steps(builder, Domain::Cols, at)?;
            let loop_of = (self.site, "top");
            rows.for_pieces(builder, loop_of, self.chunks.band, |builder, top, rows| {
                let shape = [rows, cols];
                self.band(builder, Position { top, shape, ..at })
            })
        })
    }

    fn band(&self, builder: &mut Builder<'_>, at: Position) -> Result<()> {
        let [rows, cols] = at.shape;
        self.steps(builder, Domain::Rows, at)?;
        let loop_of = (self.site, "row");
        rows.for_pieces(builder, loop_of, self.chunks.rows, |builder, row, rows| {
            let shape = [rows, cols];
            self.steps(builder, Domain::Full, Position { row, shape, ..at })
        })?;
        if let Some(((reducer, Axis::Row, results), [_, piece])) =
            self.accumulated().zip(self.code.reduced)
        {
            let results = results.moved(builder.scalars(), 0, at.top);
            let mut piece = self.plane(builder, piece, at);
            if piece.format() == Format::I32 {
                piece = reducer.within_blocks(builder, piece, rows);
            }
            reducer.combining(results, piece).count(builder, rows.value);
        }
        Ok(())
    }

    /// The reduction, if several chunks add to each of its results.
    fn accumulated(&self) -> Option<(Reducer, Axis, Plane)> {
        let (_, reduction, axis) = self.task.assignment.reduced?;
        let [_, target] = self.code.reduced?;
        let is_direct = axis == Axis::Row && matches!(self.code[target].home, Home::Output(_));
        let results = self.task.results.filter(|_| !is_direct)?;
        Some((self.reducer(reduction), axis, results))
    }

    fn reducer(&self, reduction: Reduction) -> Reducer {
        Reducer::new(self.site, reduction)
    }

    fn steps(&self, builder: &mut Builder<'_>, domain: Domain, at: Position) -> Result<()> {
        let one = Length::exactly(builder.scalars(), 1);
        let (shape, first) = match domain {
            Domain::Cols => ([one, at.shape[1]], at.left),
            Domain::Rows => ([one, at.shape[0]], at.top),
            Domain::Full => (at.shape, at.left),
        };
        let order = self.code.bit_order;
        let is_strided = domain == Domain::Full && order != BitOrder::Run;
        let steps = self.code.steps.iter();
        for step in steps.filter(|step| self.code[step.result].domain == domain) {
            let operation = self.operation(builder, step, at);
            let count = |scalars: &mut Scalars| elements(scalars, shape, self.chunks.pitch);
            let scalars = builder.scalars();
            match step.opcode {
                Opcode::Brcb => operation.spread(builder, shape[1].value),
                Opcode::CreateVecIndex => {
                    let first = Immediate::Integer(first, operation.destination.format());
                    operation.with_scalar(first).over(builder, shape)?;
                }
                Opcode::Compare(_) | Opcode::CompareScalar(_) | Opcode::Select if is_strided => {
                    order.issue(builder, operation, self.chunks, shape);
                }
                Opcode::Compare(_) | Opcode::CompareScalar(_) => {
                    let count = count(scalars);
                    let whole_repeats = scalars.round_up(count, operation.lanes());
                    operation.count(builder, whole_repeats);
                }
                // The chip has these for 16 bits only.
                Opcode::And | Opcode::Or if operation.destination.format() == Format::I32 => {
                    operation.over_halves(builder, Format::I16, shape)?;
                }
                Opcode::And | Opcode::Or | Opcode::Not => {
                    let count = match is_strided {
                        true => scalars.value(8 * order.bytes(self.chunks)),
                        false => count(scalars),
                    };
                    let words = scalars.div_ceil(count, BITS_PER_WORD);
                    operation.count(builder, words);
                }
                Opcode::Select => {
                    let count = count(scalars);
                    operation.count(builder, count);
                }
                Opcode::Gather => self.gather(builder, step, operation, shape),
                Opcode::WholeReduce(reduction) => self.reduce(builder, step, reduction, at)?,
                _ => operation.over(builder, shape)?,
            }
        }
        Ok(())
    }

    /// Row by row, since lanes between the rows would have no address to read.
    fn gather(
        &self,
        builder: &mut Builder<'_>,
        step: &Step,
        mut operation: Operation,
        [rows, cols]: [Length; 2],
    ) {
        let (row, count, sweep) = rows.sweep(builder, "row", 1);
        let content = step.sources().next().map(|table| self.code[table].content);
        if let (
            Some(Content::Table(row_step)),
            [PlaneOrScalar::Plane(table), PlaneOrScalar::Plane(offsets)],
        ) = (content, &mut operation.sources[..])
        {
            let skipped = builder.scalars().mul(row, row_step);
            *table = table.moved(builder.scalars(), 0, skipped);
            *offsets = offsets.seen_as(Format::U32);
        }
        let count = builder.scalars().mul(cols.value, count);
        operation.issue(builder, (row, 0), Form::Count(count), sweep);
    }

    fn reduce(
        &self,
        builder: &mut Builder<'_>,
        step: &Step,
        reduction: Reduction,
        at: Position,
    ) -> Result<()> {
        let Some(registers) = self.code.reduced else {
            return Ok(());
        };
        let [values, results] = registers.map(|register| self.plane(builder, register, at));
        let reducer = self.reducer(reduction);
        if self.code[step.result].content != Content::Partials {
            return reducer.columns(builder, results, values, at.shape);
        }
        let partials = self.plane(builder, step.result, at);
        if results.format() == Format::I32 {
            let blocks = results.with_pitch(Format::I32.per_block());
            let blocks = blocks.moved(builder.scalars(), at.row, 0);
            return reducer.rows_to_blocks(builder, [blocks, partials], values, at.shape);
        }
        let results = results.moved(builder.scalars(), 0, at.row);
        reducer.rows(builder, [results, partials], values, at.shape)
    }

    fn operation(&self, builder: &mut Builder<'_>, step: &Step, at: Position) -> Operation {
        let is_logic = matches!(step.opcode, Opcode::And | Opcode::Or | Opcode::Not);
        let mut plane = |register: Register| {
            let plane = self.plane(builder, register, at);
            match (self.code[register].content, step.seen_as) {
                (Content::Bits, _) if is_logic => {
                    let name = format!("{}_words", self.names[register.0]);
                    temporaries::reused(builder.program, plane, (&name, Format::I16))
                }
                (Content::Bits, _) | (_, None) => plane,
                (_, Some(format)) => plane.seen_as(format),
            }
        };
        let destination = plane(step.result);
        let source = |argument: &Argument| match *argument {
            Argument::Register(register) => PlaneOrScalar::Plane(plane(register)),
            Argument::Scalar(scalar) => PlaneOrScalar::Scalar(scalar),
        };
        Operation {
            site: self.site,
            opcode: step.opcode,
            destination,
            sources: step.arguments.iter().map(source).collect(),
        }
    }

    /// The part of `register` that belongs to the chunk.
    fn plane(&self, builder: &mut Builder<'_>, register: Register, at: Position) -> Plane {
        let info = self.code[register];
        let place = self.allocation.places[register.0].as_ref();
        match place.expect("every register that is used has a place") {
            Place::Tile(plane) => {
                let (plane, scalars) = (plane.seen_as(info.format), builder.scalars());
                let row = scalars.add(at.top, at.row);
                match (info.content, info.domain) {
                    (Content::Table(row_step), _) => {
                        let skipped = scalars.mul(row, row_step);
                        plane.with_pitch(0).moved(scalars, 0, skipped)
                    }
                    (_, Domain::Cols) => plane.with_pitch(0).moved(scalars, 0, at.left),
                    (_, Domain::Rows) => plane.with_pitch(0).moved(scalars, 0, at.top),
                    (_, Domain::Full) => plane.moved(scalars, row, at.left),
                }
            }
            Place::Temporary(bytes) => {
                let pitch = self.chunks.pitch * usize::from(info.domain == Domain::Full);
                let held = (&*self.names[register.0], info.format);
                let plane = temporaries::plane(builder.program, held, bytes.clone(), pitch);
                match info.content {
                    Content::Blocks => plane.as_blocks().moved(builder.scalars(), at.row, 0),
                    _ => plane,
                }
            }
        }
    }
}
