//! Cumulative sums, for which the chip has no instruction.
//!
//! Down the columns, each row is added to the next. Along the rows, the tile is added to itself
//! shifted by 1, 2, 4 and so on. An operand must start on a block, so `GatherMask` does the shifts
//! that are shorter than that.

use std::iter::successors;

use super::{Area, Writer, exact};
use crate::builder::Builder;
use crate::vector::operation::Operation;
use crate::vector::plane::{LANES, Length, MOST_REPEATS, Plane};
use crate::{Form, Format, Opcode};
use tilepipe_tile::Result;
use tilepipe_tile::expr::{Axis, Comparison};

/// The elements of a block of `f32`.
const UNIT: usize = 8;

/// The temporaries of a scan along rows, for one chunk.
struct RowScan {
    /// Each row follows a block of -0, which is what a short shift brings in.
    padded: Plane,
    /// As large, without the padding.
    other: Plane,
    /// A bit for each element of `padded`. Only the first word has any that are clear.
    pattern: Plane,
    /// The bytes from the first row of a chunk to each of its rows, and to their last elements.
    starts: Plane,
    ends: Plane,
    /// A block full of each row's carry.
    blocks: Plane,
}

impl Writer {
    pub(super) fn scan(
        &mut self,
        builder: &mut Builder<'_>,
        axis: Axis,
        source: Area,
        sums: Plane,
        carry: Option<Plane>,
    ) -> Result<()> {
        let lines = source.shape[axis as usize];
        let carry = carry.map(|plane| plane.with_pitch(0)).unwrap_or_else(|| {
            let zeros = self.stack.line(builder.program, Format::F32, lines.most);
            self.fill(builder, zeros, 0.0, lines.value);
            zeros
        });
        let chunk = self.chunk(builder, axis, source.shape);
        let scan = (axis == Axis::Row).then(|| RowScan::new(self, builder, chunk));
        let work = match &scan {
            Some(scan) => exact(scan.padded.moved(builder.scalars(), 0, UNIT)),
            None => self.stack.rows(builder.program, Format::F32, chunk),
        };
        let [rows, cols] = source.shape;
        // What lies beside a piece of the columns is the other pieces.
        let sums = if chunk[1] < cols.most {
            exact(sums)
        } else {
            sums
        };
        rows.for_pieces(
            builder,
            (self.site, "top"),
            chunk[0],
            |builder, top, rows| {
                cols.for_pieces(
                    builder,
                    (self.site, "left"),
                    chunk[1],
                    |builder, left, cols| {
                        let (shape, scalars) = ([rows, cols], builder.scalars());
                        let [source, sums] =
                            [source.plane, sums].map(|plane| plane.moved(scalars, top, left));
                        let carry = carry.moved(scalars, 0, [top, left][axis as usize]);
                        let least = scalars.min(rows.value, cols.value);
                        let has_elements = scalars.compare(least, Comparison::Greater, 0);
                        let body = |builder: &mut Builder<'_>| {
                            self.copy(builder, work, source, shape)?;
                            let results = match &scan {
                                Some(scan) => scan.along_rows(self, builder, work, carry, shape)?,
                                None => self.down_columns(builder, work, carry, shape)?,
                            };
                            self.copy(builder, sums, results, shape)
                        };
                        builder.branch(self.site, has_elements, body, |_| Ok(()))
                    },
                )
            },
        )
    }

    /// The most rows and columns whose temporaries fit. Both are cut at whole blocks, where the
    /// carry can be sliced.
    fn chunk(&self, builder: &Builder<'_>, axis: Axis, [rows, cols]: [Length; 2]) -> [usize; 2] {
        // Two buffers and a pattern, or one buffer. Each row has some blocks of its own too.
        let (bytes, extra) = if axis == Axis::Row {
            (9, 3 * UNIT)
        } else {
            (4, 0)
        };
        let elements = self.stack.spare_bytes(builder.program).saturating_sub(512) / bytes;
        let fitting = (elements / rows.most.min(UNIT)).saturating_sub(extra);
        let width = (fitting / LANES * LANES)
            .max(LANES)
            .min(cols.most.next_multiple_of(UNIT));
        let height = (elements / (width + extra)).min(MOST_REPEATS);
        match rows.most <= height.max(UNIT) {
            true => [rows.most, width],
            false => [(height / UNIT).max(1) * UNIT, width],
        }
    }

    /// Returns where the sums are.
    fn down_columns(
        &self,
        builder: &mut Builder<'_>,
        work: Plane,
        carry: Plane,
        shape @ [rows, cols]: [Length; 2],
    ) -> Result<Plane> {
        let last = builder.scalars().sub(rows.value, 1);
        let steps = Length::new(builder.scalars(), last, rows.most - 1);
        steps.for_pieces(builder, (self.site, "row"), 1, |builder, row, one| {
            let next = work.moved(builder.scalars(), 1, 0);
            let count = builder.scalars().mul(cols.value, one.value);
            let add = self.operation(Opcode::Add, next, &[work, next]);
            add.issue(builder, (row, 0), Form::Count(count), None);
            Ok(())
        })?;
        // Added last, so that a large carry does not swallow the elements one by one.
        self.operation(Opcode::Add, work, &[work, carry])
            .over(builder, shape)?;
        let last = work.moved(builder.scalars(), last, 0);
        Operation::moving(builder.scalars(), self.site, carry, last).count(builder, cols.value);
        Ok(work)
    }
}

impl RowScan {
    fn new(writer: &mut Writer, builder: &mut Builder<'_>, [height, width]: [usize; 2]) -> Self {
        let (pitch, stack, program) = (UNIT + width, &mut writer.stack, &mut *builder.program);
        let words = (height * pitch).div_ceil(32);
        let scan = Self {
            padded: stack.rows(program, Format::F32, [height, pitch]),
            other: stack.rows(program, Format::F32, [height, pitch]),
            pattern: stack.line(program, Format::I32, words),
            starts: stack.line(program, Format::I32, height),
            ends: stack.line(program, Format::I32, height),
            blocks: stack.rows(program, Format::F32, [height.next_multiple_of(UNIT), UNIT]),
        };
        let [words, height] = [words, height].map(|count| builder.scalars().value(count));
        let starts = scan.starts;
        // `CreateVecIndex` would stall the scalar unit, which one row does not need.
        let index = match builder.scalars().as_constant(height) {
            Some(1) => Opcode::Duplicate,
            _ => Opcode::CreateVecIndex,
        };
        (writer.with_integers(builder, (index, starts, &[]), [0])).count(builder, height);
        (writer.with_integers(builder, (Opcode::Muls, starts, &[starts]), [4 * pitch]))
            .count(builder, height);
        (writer.with_integers(builder, (Opcode::Duplicate, scan.pattern, &[]), [-1]))
            .count(builder, words);
        let elements = builder.scalars().mul(height, pitch);
        writer.fill(builder, scan.padded, -0.0, elements);
        scan
    }

    /// `work` is the rows of `padded`. Returns where the sums are.
    fn along_rows(
        &self,
        writer: &Writer,
        builder: &mut Builder<'_>,
        work: Plane,
        carry: Plane,
        shape @ [rows, cols]: [Length; 2],
    ) -> Result<Plane> {
        let (mut sums, mut other) = (work, exact(self.other));
        let shifts = successors(Some(1), |shift| Some(2 * shift));
        for shift in shifts.take_while(|&shift| shift < cols.most) {
            if shift < UNIT {
                self.shift_within_block(writer, builder, shift, rows);
                writer
                    .operation(Opcode::Add, sums, &[sums, other])
                    .over(builder, shape)?;
                continue;
            }
            let scalars = builder.scalars();
            let head = scalars.min(cols.value, shift);
            let tail = scalars.sub(cols.value, head);
            let head = Length::new(scalars, head, shift);
            let tail = Length::new(scalars, tail, cols.most - shift);
            let [to, later] = [other, sums].map(|plane| plane.moved(scalars, 0, shift));
            writer
                .operation(Opcode::Add, to, &[sums, later])
                .over(builder, [rows, tail])?;
            writer.copy(builder, other, sums, [rows, head])?;
            (sums, other) = (other, sums);
        }

        writer
            .operation(Opcode::Brcb, self.blocks, &[carry])
            .spread(builder, rows.value);
        let add = writer.operation(Opcode::Add, sums, &[sums, self.blocks.as_blocks()]);
        add.over(builder, shape)?;
        let last = builder.scalars().sub(cols.value, 1);
        let bytes = builder.scalars().mul(last, size_of::<f32>());
        let ends =
            writer.with_integers(builder, (Opcode::Adds, self.ends, &[self.starts]), [bytes]);
        ends.count(builder, rows.value);
        let gather = writer.operation(
            Opcode::Gather,
            carry,
            &[sums, self.ends.seen_as(Format::U32)],
        );
        gather.count(builder, rows.value);
        Ok(sums)
    }

    /// Copies `padded` to `other` without the first elements, so that each row starts `shift`
    /// elements before its end of the padding.
    fn shift_within_block(
        &self,
        writer: &Writer,
        builder: &mut Builder<'_>,
        shift: usize,
        rows: Length,
    ) {
        let (one, first_word) = (builder.scalars().constant(1), -1_i32 << (UNIT - shift));
        let mark = writer.with_integers(
            builder,
            (Opcode::Duplicate, self.pattern, &[]),
            [first_word],
        );
        mark.count(builder, one);
        let count = builder.scalars().mul(rows.value, self.padded.pitch);
        let sources = [self.padded, self.pattern.seen_as(Format::U32)];
        writer
            .operation(Opcode::KeepLanes, self.other, &sources)
            .count(builder, count);
    }
}
