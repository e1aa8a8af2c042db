//! Work across a row or a column: transposes, sorts and cumulative sums.

mod scan;
mod sort;

use super::operation::{Operation, PlaneOrScalar};
use super::plane::{Length, MOST_REPEATS, Plane, shape_of};
use super::temporaries::Stack;
use crate::builder::Builder;
use crate::recorded::{Lines, View};
use crate::{Form, Format, Immediate, IntoValue, Opcode, Stride};
use tilepipe_tile::backend::LineOperation;
use tilepipe_tile::{Result, Site};

/// The blocks that one repeat of `TransDataTo5HD` takes, one from each of as many rows.
const TRANSPOSED_ROWS: usize = 16;

/// Translates a sort or a cumulative sum.
pub(crate) fn lines(builder: &mut Builder<'_>, lines: &Lines) -> Result<()> {
    let mut writer = Writer::new(lines.site);
    let source = writer.area(builder, &lines.source)?;
    let results = writer.area(builder, &lines.results)?;
    let mut plane = |view: Option<View>| view.map(|view| Plane::of(builder, lines.site, &view));
    let (indices, carry) = (
        plane(lines.indices).transpose()?,
        plane(lines.carry).transpose()?,
    );
    if source.is_empty() || results.is_empty() {
        return Ok(());
    }
    match lines.operation {
        LineOperation::Sort { is_descending } => {
            let indices = indices.expect("a sort has indices");
            writer.sort(
                builder,
                lines.axis,
                is_descending,
                source,
                (results, indices),
            )
        }
        LineOperation::CumulativeSum => {
            writer.scan(builder, lines.axis, source, results.plane, carry)
        }
    }
}

/// Rows in UB, with their number and length.
#[derive(Clone, Copy)]
pub(super) struct Area {
    pub(super) plane: Plane,
    shape: [Length; 2],
}

impl Area {
    fn is_empty(&self) -> bool {
        self.shape.iter().any(|length| length.most == 0)
    }
}

/// Writes the instructions of one statement, and hands out its temporaries.
pub(super) struct Writer {
    site: Site,
    pub(super) stack: Stack,
}

impl Writer {
    pub(super) fn new(site: Site) -> Self {
        let stack = Stack::new(site);
        Self { site, stack }
    }

    pub(super) fn area(&self, builder: &mut Builder<'_>, view: &View) -> Result<Area> {
        Ok(Area {
            plane: Plane::of(builder, self.site, view)?,
            shape: shape_of(builder, view),
        })
    }

    /// The transpose of `source`, in a temporary, since the instruction writes whole squares.
    pub(super) fn transposed(&mut self, builder: &mut Builder<'_>, source: Area) -> Result<Area> {
        let source = self.narrowed(builder, source)?;
        let ([rows, cols], format) = (source.shape, source.plane.format());
        let unit = format.per_block();
        let band = TRANSPOSED_ROWS.max(unit);
        // Rows that are an odd number of blocks apart lie in different bank groups.
        let blocks = (rows.most.next_multiple_of(band) / unit) | 1;
        let capacity = [cols.most.next_multiple_of(unit), blocks * unit];
        let plane = self
            .stack
            .rows(builder.program, ("transposed", format), capacity);
        // The instruction takes no bfloat16_t.
        let carrier = if format == Format::Bf16 {
            Format::I16
        } else {
            format
        };
        let pitches = [(blocks, plane.pitch), (source.plane.pitch / unit, 1)];
        let strides = pitches.map(|(block, repeat)| Stride { block, repeat });
        let loop_of = (self.site, "col");
        cols.for_pieces(
            builder,
            loop_of,
            MOST_REPEATS * unit,
            |builder, col, cols| {
                let (row, mask, sweep) = rows.sweep(builder, "row", band);
                let scalars = builder.scalars();
                let to = plane.moved(scalars, col, row).seen_as(carrier);
                let from = source.plane.moved(scalars, row, col).seen_as(carrier);
                let form = Form::Repeat {
                    mask,
                    repeats: scalars.div_ceil(cols.value, unit),
                    strides: strides.to_vec(),
                };
                let transpose = self.operation(Opcode::TransposeRows, to, &[from]);
                transpose.issue(builder, (0, 0), form, sweep);
                Ok(())
            },
        )?;
        let shape = [cols, rows];
        Ok(Area { plane, shape })
    }

    /// Nothing transposes 64 bits, and a statement reads them as 32 anyway.
    fn narrowed(&mut self, builder: &mut Builder<'_>, source: Area) -> Result<Area> {
        if source.plane.format() != Format::I64 {
            return Ok(source);
        }
        let narrow = self.temporary(builder, ("narrowed", Format::I32), source.shape);
        self.copy(builder, narrow.plane, source.plane, source.shape)?;
        Ok(narrow)
    }

    fn temporary(
        &mut self,
        builder: &mut Builder<'_>,
        held: (&str, Format),
        shape: [Length; 2],
    ) -> Area {
        let pitch = shape[1].most.next_multiple_of(held.1.per_block());
        let plane = self
            .stack
            .rows(builder.program, held, [shape[0].most, pitch]);
        Area { plane, shape }
    }

    fn operation(&self, opcode: Opcode, destination: Plane, sources: &[Plane]) -> Operation {
        Operation::new(self.site, opcode, destination, sources)
    }

    /// An operation whose last operands are these `i32` scalars.
    fn with_integers<const N: usize>(
        &self,
        builder: &mut Builder<'_>,
        (opcode, destination, sources): (Opcode, Plane, &[Plane]),
        integers: [impl IntoValue; N],
    ) -> Operation {
        let mut operation = self.operation(opcode, destination, sources);
        let scalar = |integer| Immediate::Integer(builder.scalars().value(integer), Format::I32);
        operation
            .sources
            .extend(integers.map(scalar).map(PlaneOrScalar::Scalar));
        operation
    }

    /// Fills `count` adjacent elements of `f32`.
    fn fill(&self, builder: &mut Builder<'_>, plane: Plane, number: f32, count: impl IntoValue) {
        let count = builder.scalars().value(count);
        let fill = self.operation(Opcode::Duplicate, plane, &[]);
        fill.with_scalar(Immediate::Float(number, Format::F32))
            .count(builder, count);
    }

    /// Copies, or casts if the formats differ.
    fn copy(
        &self,
        builder: &mut Builder<'_>,
        to: Plane,
        from: Plane,
        shape: [Length; 2],
    ) -> Result<()> {
        Operation::moving(self.site, to, from).over(builder, shape)
    }
}

/// The same rows, of which an instruction may write only the columns that it is given.
fn exact(plane: Plane) -> Plane {
    Plane {
        is_open: false,
        ..plane
    }
}
