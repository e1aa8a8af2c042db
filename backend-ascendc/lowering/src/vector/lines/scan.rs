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
use crate::{Form, Format, Immediate, Opcode, Value};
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
        let chunk = self.chunk(builder, axis, source.shape);
        let (across, along) = (axis as usize, 1 - axis as usize);
        let zeros = self
            .stack
            .line(builder.program, ("zeros", Format::F32), chunk[across]);
        let scan = (axis == Axis::Row).then(|| RowScan::new(self, builder, chunk));
        let work = match &scan {
            Some(scan) => scan.padded.moved(builder.scalars(), 0, UNIT),
            None => self
                .stack
                .rows(builder.program, ("sums", Format::F32), chunk),
        };
        // What lies beside a piece of the columns is the other pieces.
        let sums = if chunk[1] < source.shape[1].most {
            exact(sums)
        } else {
            sums
        };
        let sum_chunk = |builder: &mut Builder<'_>, [top, left]: [Value; 2], shape, carry| {
            let [source, sums] =
                [source.plane, sums].map(|plane| plane.moved(builder.scalars(), top, left));
            self.copy(builder, exact(work), source, shape)?;
            let results = match &scan {
                Some(scan) => scan.along_rows(self, builder, work, carry, shape)?,
                None => self.down_columns(builder, work, carry, shape)?,
            };
            self.copy(builder, sums, results, shape)
        };

        let [lines, length] = [across, along].map(|axis| source.shape[axis]);
        let site = self.site;
        lines.for_pieces(
            builder,
            (site, "line"),
            chunk[across],
            |builder, line, lines| {
                let carry = match carry {
                    Some(carry) => carry.with_pitch(0).moved(builder.scalars(), 0, line),
                    None => {
                        self.fill(builder, zeros, 0.0, lines.value);
                        zeros
                    }
                };
                length.for_pieces(
                    builder,
                    (site, "start"),
                    chunk[along],
                    |builder, start, length| {
                        let (mut corner, mut shape) = ([line, start], [lines, length]);
                        corner.rotate_left(across);
                        shape.rotate_left(across);
                        let least = builder.scalars().min(lines.value, length.value);
                        let has_elements = builder.scalars().compare(least, Comparison::Greater, 0);
                        let sum =
                            |builder: &mut Builder<'_>| sum_chunk(builder, corner, shape, carry);
                        builder.branch(site, has_elements, sum, |_| Ok(()))
                    },
                )
            },
        )
    }

    /// The most rows and columns whose temporaries fit. Both are cut at whole blocks, where the
    /// carry can be sliced.
    fn chunk(&self, builder: &Builder<'_>, axis: Axis, [rows, cols]: [Length; 2]) -> [usize; 2] {
        // Two buffers and a pattern, or one buffer and a carry. A row has some blocks of its own too.
        let (bytes, extra) = match axis {
            Axis::Row => (9, 3 * UNIT),
            Axis::Col => (4 + 4_usize.div_ceil(rows.most), 0),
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
        Operation::moving(self.site, carry, last).count(builder, cols.value);
        Ok(work)
    }
}

impl RowScan {
    fn new(writer: &mut Writer, builder: &mut Builder<'_>, [height, width]: [usize; 2]) -> Self {
        let (pitch, stack, program) = (UNIT + width, &mut writer.stack, &mut *builder.program);
        let words = (height * pitch).div_ceil(32);
        let scan = Self {
            padded: stack.rows(program, ("padded_sums", Format::F32), [height, pitch]),
            other: stack.rows(program, ("shifted_sums", Format::F32), [height, pitch]),
            pattern: stack.line(program, ("kept_lanes", Format::I32), words),
            starts: stack.line(program, ("row_starts", Format::I32), height),
            ends: stack.line(program, ("row_ends", Format::I32), height),
            blocks: stack.rows(
                program,
                ("carry_blocks", Format::F32),
                [height.next_multiple_of(UNIT), UNIT],
            ),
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
        // One call adds all rows as one run. What spills from a row into the next is put right.
        let above = builder.scalars().sub(rows.value, 1);
        let above = builder.scalars().mul(above, work.pitch);
        let run = builder.scalars().add(above, cols.value);
        let (mut sums, mut other) = (work, self.other);
        let shifts = successors(Some(1), |shift| Some(2 * shift));
        for shift in shifts.take_while(|&shift| shift < cols.most) {
            if shift < UNIT {
                self.shift_within_block(writer, builder, shift, rows)?;
                writer
                    .operation(Opcode::Add, sums, &[sums, other])
                    .count(builder, run);
                continue;
            }
            let scalars = builder.scalars();
            let head = scalars.min(cols.value, shift);
            let (tail, head) = (scalars.sub(run, shift), Length::new(scalars, head, shift));
            let tail = scalars.max(tail, 0);
            let [to, later] = [other, sums].map(|plane| plane.moved(scalars, 0, shift));
            writer
                .operation(Opcode::Add, to, &[sums, later])
                .count(builder, tail);
            writer.copy(builder, exact(other), sums, [rows, head])?;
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

    /// Copies `padded` to `other` without the first elements, so that each row starts with the
    /// last `shift` of its padding.
    fn shift_within_block(
        &self,
        writer: &Writer,
        builder: &mut Builder<'_>,
        shift: usize,
        rows: Length,
    ) -> Result<()> {
        let block = Length::exactly(builder.scalars(), UNIT);
        let pad = writer.operation(Opcode::Duplicate, exact(self.padded), &[]);
        pad.with_scalar(Immediate::Float(-0.0, Format::F32))
            .over(builder, [rows, block])?;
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
        Ok(())
    }
}
