//! Copies that the chip can only do with the vector unit's help.
//!
//! A copy moves adjacent elements to or from the start of a block, and a load fills the rest of its
//! last block. Anything else goes through temporaries with a block for each element or row.

use super::copy::Remote;
use super::operation::Operation;
use super::plane::{Length, Plane};
use super::temporaries::{self, Stack};
use crate::builder::Builder;
use crate::{BLOCK, Format, Immediate, Opcode, Value};
use tilepipe_tile::expr::Comparison;
use tilepipe_tile::{Result, Site};

/// Loads rows that may end within a block, and keeps what follows them there.
pub(super) fn load_exactly(
    builder: &mut Builder<'_>,
    remote: &Remote,
    plane: Plane,
    [rows, cols]: [Length; 2],
) -> Result<()> {
    let (unit, scalars) = (plane.format().per_block(), builder.scalars());
    let rest = scalars.rem(cols.value, unit);
    let whole = scalars.sub(cols.value, rest);
    let is_ragged = scalars.compare(rest, Comparison::Greater, 0);
    let (whole, rest) = (
        Length::new(scalars, whole, cols.most),
        Length::new(scalars, rest, unit),
    );
    if whole.most > 0 {
        remote.copy(builder, plane, [rows, whole])?;
    }
    let load_ends = |builder: &mut Builder<'_>| {
        let mut stage = Stage::new(builder, remote.site, plane.format(), rows);
        let batch = stage.batch;
        rows.for_pieces(
            builder,
            (remote.site, "row"),
            batch,
            |builder, row, rows| {
                let source = remote.moved(builder.scalars(), row, whole.value);
                let ends = stage.load(builder, &source, [rows, rest])?;
                let destination = plane.moved(builder.scalars(), row, whole.value);
                stage.transfer(builder, destination, ends, [rows, rest])
            },
        )
    };
    builder.branch(remote.site, is_ragged, load_ends, |_| Ok(()))
}

/// Loads rows that repeat one element each.
pub(super) fn load_broadcast(
    builder: &mut Builder<'_>,
    remote: &Remote,
    plane: Plane,
    [rows, cols]: [Length; 2],
) -> Result<()> {
    let mut stage = Stage::new(builder, remote.site, plane.format(), rows);
    let (offsets, batch) = (stage.offsets(builder), stage.batch);
    // Rows without columns have no first element to read.
    let has_cols = builder.scalars().min(cols.value, 1);
    let count = builder.scalars().mul(rows.value, has_cols);
    let rows = Length::new(builder.scalars(), count, rows.most);
    rows.for_pieces(
        builder,
        (remote.site, "row"),
        batch,
        |builder, row, rows| {
            let source = remote.moved(builder.scalars(), row, 0);
            let line = stage.load_line(builder, &source, offsets, rows)?;
            let blocks = stage.spread(builder, line, rows).as_blocks();
            let destination = plane.moved(builder.scalars(), row, 0);
            stage.transfer(builder, destination, blocks, [rows, cols])
        },
    )
}

/// Loads rows whose elements lie apart.
pub(super) fn load_strided(
    builder: &mut Builder<'_>,
    remote: &Remote,
    plane: Plane,
    shape: [Length; 2],
) -> Result<()> {
    let mut stage = Stage::new(builder, remote.site, plane.format(), shape[1]);
    let (offsets, batch) = (stage.offsets(builder), stage.batch);
    for_runs(
        builder,
        remote,
        plane,
        shape,
        batch,
        |builder, source, destination, count| {
            let line = stage.load_line(builder, source, offsets, count)?;
            let one = Length::exactly(builder.scalars(), 1);
            stage.transfer(builder, destination, line, [one, count])
        },
    )
}

/// Stores rows whose elements lie apart.
pub(super) fn store_strided(
    builder: &mut Builder<'_>,
    remote: &Remote,
    plane: Plane,
    shape: [Length; 2],
) -> Result<()> {
    let mut stage = Stage::new(builder, remote.site, plane.format(), shape[1]);
    let (batch, format) = (stage.batch, plane.format());
    for_runs(
        builder,
        remote,
        plane,
        shape,
        batch,
        |builder, destination, mut line, count| {
            let one = Length::exactly(builder.scalars(), 1);
            if stage.carrier() != format {
                let wide = stage
                    .stack
                    .line(builder.program, ("widened", stage.carrier()), batch);
                stage.transfer(builder, wide, line, [one, count])?;
                line = wide;
            }
            let blocks = stage.spread(builder, line, count);
            let blocks = stage.converted(builder, blocks, format, [count, one])?;
            destination.copy(builder, blocks, [count, one])
        },
    )
}

/// Appends `body` for each piece of each row, whose elements it gets as rows in GM.
fn for_runs(
    builder: &mut Builder<'_>,
    remote: &Remote,
    plane: Plane,
    [rows, cols]: [Length; 2],
    batch: usize,
    body: impl FnOnce(&mut Builder<'_>, &Remote, Plane, Length) -> Result<()>,
) -> Result<()> {
    rows.for_pieces(builder, (remote.site, "row"), 1, |builder, row, one| {
        let count = builder.scalars().mul(cols.value, one.value);
        let cols = Length::new(builder.scalars(), count, cols.most);
        cols.for_pieces(
            builder,
            (remote.site, "col"),
            batch,
            |builder, col, count| {
                let run = remote.moved(builder.scalars(), row, col).transposed();
                let plane = plane.moved(builder.scalars(), row, col);
                body(builder, &run, plane, count)
            },
        )
    })
}

/// The temporaries of one copy.
struct Stage {
    site: Site,
    format: Format,
    stack: Stack,
    /// How many blocks it handles at a time.
    batch: usize,
}

impl Stage {
    fn new(builder: &Builder<'_>, site: Site, format: Format, count: Length) -> Self {
        // This is more than any copy needs for an element. A batch must end on a block of any format.
        let bytes = format.size().max(4) * BLOCK;
        let fitting = temporaries::spare_bytes(builder.program) / bytes / BLOCK;
        Self {
            site,
            format,
            stack: Stack::new(site),
            batch: (fitting.clamp(1, 7) * BLOCK).min(count.most),
        }
    }

    /// The format in which the vector unit can move the elements, since it cannot move bytes.
    fn carrier(&self) -> Format {
        match self.format {
            Format::U8 | Format::I8 => Format::F16,
            format => format,
        }
    }

    /// Moves elements. The vector unit has no 64-bit moves, so those go as two halves each.
    fn transfer(
        &self,
        builder: &mut Builder<'_>,
        to: Plane,
        from: Plane,
        shape: [Length; 2],
    ) -> Result<()> {
        let moving = Operation::moving(self.site, to, from);
        match self.format {
            Format::I64 => moving.over_halves(builder, Format::I32, shape),
            _ => moving.over(builder, shape),
        }
    }

    /// Short rows in `format`.
    fn converted(
        &mut self,
        builder: &mut Builder<'_>,
        rows: Plane,
        format: Format,
        shape: [Length; 2],
    ) -> Result<Plane> {
        if rows.format() == format {
            return Ok(rows);
        }
        let pitch = shape[1].most.next_multiple_of(format.per_block());
        let converted =
            (self.stack).rows(builder.program, ("converted", format), [self.batch, pitch]);
        self.transfer(builder, converted, rows, shape)?;
        Ok(converted)
    }

    /// Loads rows of less than a block, and gives them in the carrier format.
    fn load(
        &mut self,
        builder: &mut Builder<'_>,
        source: &Remote,
        shape: [Length; 2],
    ) -> Result<Plane> {
        let blocks = self.blocks(builder, self.format);
        source.copy(builder, blocks, shape)?;
        self.converted(builder, blocks, self.carrier(), shape)
    }

    fn blocks(&mut self, builder: &mut Builder<'_>, format: Format) -> Plane {
        let shape = [self.batch.next_multiple_of(8), format.per_block()];
        self.stack
            .rows(builder.program, ("staged_blocks", format), shape)
    }

    /// The byte offsets of the first elements of a batch of blocks.
    fn offsets(&mut self, builder: &mut Builder<'_>) -> Plane {
        if self.format == Format::I64 {
            return self.offsets_of_halves(builder, 1, BLOCK);
        }
        let offsets = self
            .stack
            .line(builder.program, ("block_offsets", Format::I32), self.batch);
        self.in_place(
            builder,
            offsets,
            self.batch,
            &[(Opcode::CreateVecIndex, 0), (Opcode::Muls, BLOCK)],
        );
        offsets.seen_as(Format::U32)
    }

    /// Offsets that gather both halves of a batch of 64-bit elements, `copies` times each. The
    /// elements are `stride` bytes apart.
    fn offsets_of_halves(
        &mut self,
        builder: &mut Builder<'_>,
        copies: usize,
        stride: usize,
    ) -> Plane {
        use Opcode::{Add, CreateVecIndex, Muls, ShiftLeft, ShiftRight};
        let count = 2 * copies * self.batch;
        let [elements, halves] = ["element_offsets", "half_offsets"]
            .map(|name| self.stack.line(builder.program, (name, Format::I32), count));
        let to_element = (ShiftRight, (2 * copies).ilog2() as usize);
        self.in_place(
            builder,
            elements,
            count,
            &[(CreateVecIndex, 0), to_element, (Muls, stride)],
        );
        self.in_place(builder, halves, count, &[(CreateVecIndex, 0)]);
        // The lowest bit of the index, times the four bytes of a half.
        self.in_place(
            builder,
            halves.seen_as(Format::U32),
            count,
            &[(ShiftLeft, 31), (ShiftRight, 29)],
        );
        let count = builder.scalars().value(count);
        Operation::new(self.site, Add, elements, &[elements, halves]).count(builder, count);
        elements.seen_as(Format::U32)
    }

    /// Applies instructions that each take a scalar to the first `count` integers of `line`.
    fn in_place(
        &self,
        builder: &mut Builder<'_>,
        line: Plane,
        count: usize,
        steps: &[(Opcode, usize)],
    ) {
        for &(opcode, scalar) in steps {
            let [scalar, count] = [scalar, count].map(|each| builder.scalars().value(each));
            let source = (opcode != Opcode::CreateVecIndex).then_some(line);
            let step = Operation::new(self.site, opcode, line, source.as_slice());
            step.with_scalar(Immediate::Integer(scalar, line.format()))
                .count(builder, count);
        }
    }

    /// Fills `count` elements of `to` from `table`.
    fn gather(
        &self,
        builder: &mut Builder<'_>,
        [mut to, mut table, offsets]: [Plane; 3],
        mut count: Value,
    ) {
        if self.format == Format::I64 {
            let scalars = builder.scalars();
            [to, table] = [to, table].map(|plane| plane.reinterpreted(scalars, Format::I32));
            count = scalars.mul(count, 2);
        }
        Operation::new(self.site, Opcode::Gather, to, &[table, offsets]).count(builder, count);
    }

    /// The first element of each of `count` rows, as one row in the carrier format.
    fn load_line(
        &mut self,
        builder: &mut Builder<'_>,
        source: &Remote,
        offsets: Plane,
        count: Length,
    ) -> Result<Plane> {
        let one = Length::exactly(builder.scalars(), 1);
        let blocks = self.load(builder, source, [count, one])?;
        let line = self
            .stack
            .line(builder.program, ("packed", self.carrier()), self.batch);
        self.gather(builder, [line, blocks, offsets], count.value);
        Ok(line)
    }

    /// A block full of each element of `line`.
    fn spread(&mut self, builder: &mut Builder<'_>, line: Plane, count: Length) -> Plane {
        let blocks = self.blocks(builder, line.format());
        if self.format == Format::I64 {
            let copies = self.format.per_block();
            let offsets = self.offsets_of_halves(builder, copies, self.format.size());
            let count = builder.scalars().mul(count.value, copies);
            self.gather(builder, [blocks, line, offsets], count);
        } else {
            Operation::new(self.site, Opcode::Brcb, blocks, &[line]).spread(builder, count.value);
        }
        blocks
    }
}
