//! Reductions of a chunk. Every call that reads the values is masked to their columns, so what
//! lies beyond those never reaches a result.

use super::operation::{ADJACENT, Operation, row_stride};
use super::plane::{LANES, Length, MOST_REPEATS, Plane, REPEAT};
use crate::builder::Builder;
use crate::{BLOCK, Form, Format, Immediate, Opcode, Stride, Value};
use tilepipe_tile::expr::{Comparison, Reduction};
use tilepipe_tile::{Result, Site};

/// `WholeReduce` takes seven cycles a row and `BlockReduce` one, but needs two more calls. From
/// this many rows on, that pays.
const MANY_ROWS: usize = 16;

/// The blocks of a repeat, each of which `BlockReduce` turns into one result.
const BLOCKS: usize = REPEAT / BLOCK;

/// The strides of packed results.
const PACKED: Stride = Stride {
    block: 1,
    repeat: 1,
};

/// The strides of an operand that every repeat meets again.
const STAYING: Stride = Stride {
    block: 1,
    repeat: 0,
};

/// The bytes that [`Reducer::rows`] needs for the partial results of this many rows.
pub(super) fn partial_bytes(rows: usize) -> usize {
    let second_round = match rows {
        MANY_ROWS.. => rows.next_multiple_of(BLOCKS) * BLOCK,
        _ => 0,
    };
    rows * REPEAT + second_round
}

/// The bytes that [`Reducer::within_blocks`] needs for this many rows.
pub(super) fn partial_block_bytes(rows: usize) -> usize {
    3 * rows.next_multiple_of(BLOCKS) * BLOCK
}

#[derive(Clone, Copy)]
pub(super) struct Reducer {
    site: Site,
    reduction: Reduction,
}

impl Reducer {
    pub(super) fn new(site: Site, reduction: Reduction) -> Self {
        Self { site, reduction }
    }

    /// Fills `count` elements with the result for no values.
    pub(super) fn reset(self, builder: &mut Builder<'_>, results: Plane, count: Value) {
        let identity = match results.format() {
            Format::I32 => Immediate::Integer(
                builder.scalars().value(self.reduction.integer_identity()),
                Format::I32,
            ),
            format => Immediate::Float(self.reduction.identity(), format),
        };
        let fill = Operation::new(self.site, Opcode::Duplicate, results, &[]);
        fill.with_scalar(identity).count(builder, count);
    }

    /// Takes `values` into `total`. The hardware lets repeats accumulate only in the second source.
    pub(super) fn combining(self, total: Plane, values: Plane) -> Operation {
        Operation::new(self.site, self.opcode(), total, &[values, total])
    }

    fn opcode(self) -> Opcode {
        match self.reduction {
            Reduction::Sum => Opcode::Add,
            Reduction::Max => Opcode::Max,
            Reduction::Min => Opcode::Min,
        }
    }

    /// Takes each row of `values` into `results`, which have a pitch of 0.
    pub(super) fn columns(
        self,
        builder: &mut Builder<'_>,
        results: Plane,
        values: Plane,
        [rows, cols]: [Length; 2],
    ) -> Result<()> {
        let combine = self.combining(results, values);
        if rows.most > 1 && combine.can_repeat(rows) && cols.most.div_ceil(LANES) <= rows.most {
            combine.by_columns(builder, [rows, cols]);
            return Ok(());
        }
        rows.for_pieces(builder, (self.site, "row"), 1, |builder, row, one| {
            let count = builder.scalars().mul(cols.value, one.value);
            combine.issue(builder, (row, 0), Form::Count(count), None);
            Ok(())
        })
    }

    /// Writes one result for each row: it folds the row into one repeat, then reduces that.
    pub(super) fn rows(
        self,
        builder: &mut Builder<'_>,
        [results, partials]: [Plane; 2],
        values: Plane,
        [rows, cols]: [Length; 2],
    ) -> Result<()> {
        let folded = partials.with_pitch(LANES);
        let fold = self.combining(folded, values);
        let is_one_repeat = cols.most <= LANES && builder.scalars().interval(cols.value).low > 0;
        if is_one_repeat && rows.most < MANY_ROWS && fold.can_repeat(rows) {
            self.whole(builder, results, values, [rows.value, cols.value]);
            return Ok(());
        }
        self.fold_floats(builder, folded, values, [rows, cols])?;
        if rows.most < MANY_ROWS {
            let all = builder.scalars().value(LANES);
            self.whole(builder, results, folded, [rows.value, all]);
            return Ok(());
        }
        let blocks = folded.moved(builder.scalars(), rows.most, 0);
        self.blocks(builder, blocks, folded, rows.value);
        // The last repeat writes up to seven results too many.
        let repeats = builder.scalars().div_ceil(rows.value, BLOCKS);
        let is_harmless = results.is_open || builder.scalars().is_multiple_of(rows.value, BLOCKS);
        if is_harmless
            && builder
                .scalars()
                .is_multiple_of(results.local.offset, BLOCKS)
        {
            self.blocks(builder, results, blocks, repeats);
        } else {
            self.blocks(builder, folded, blocks, repeats);
            Operation::moving(self.site, results, folded).count(builder, rows.value);
        }
        Ok(())
    }

    /// The first half of [`rows`](Self::rows) for integers, which the chip has no instruction to
    /// reduce: it halves each folded row until that is one block.
    pub(super) fn rows_to_blocks(
        self,
        builder: &mut Builder<'_>,
        [blocks, partials]: [Plane; 2],
        values: Plane,
        [rows, cols]: [Length; 2],
    ) -> Result<()> {
        let folded = partials.with_pitch(LANES);
        self.fold(builder, folded, values, [rows, cols])?;
        for (half, to) in [
            (LANES / 2, folded),
            (LANES / 4, folded),
            (LANES / 8, blocks),
        ] {
            let upper = folded.moved(builder.scalars(), 0, half);
            let half = Length::exactly(builder.scalars(), half);
            Operation::new(self.site, self.opcode(), to, &[upper, folded])
                .by_columns(builder, [rows, half]);
        }
        Ok(())
    }

    /// The second half: gathers the even and the odd lanes of `blocks` and combines them, until
    /// each row has one left. Returns those.
    pub(super) fn within_blocks(
        self,
        builder: &mut Builder<'_>,
        blocks: Plane,
        rows: Length,
    ) -> Plane {
        let (lanes, size) = (Format::I32.per_block(), Format::I32.size());
        let (scalars, room) = (
            builder.scalars(),
            rows.most.next_multiple_of(BLOCKS) * lanes / 2,
        );
        let [even_offsets, odd_offsets, evens, odds] =
            [2, 3, 4, 5].map(|part| blocks.moved(scalars, 0, part * room));
        let count = scalars.mul(rows.value, lanes / 2);
        for (opcode, to, from, scalar) in [
            (Opcode::CreateVecIndex, even_offsets, None, 0),
            (Opcode::Muls, even_offsets, Some(even_offsets), 2 * size),
            (Opcode::Adds, odd_offsets, Some(even_offsets), size),
        ] {
            let scalar = Immediate::Integer(builder.scalars().value(scalar), Format::I32);
            Operation::new(self.site, opcode, to, from.as_slice())
                .with_scalar(scalar)
                .count(builder, count);
        }
        for left in [lanes / 2, lanes / 4, lanes / 8] {
            let count = builder.scalars().mul(rows.value, left);
            for (to, offsets) in [(evens, even_offsets), (odds, odd_offsets)] {
                let sources = [blocks, offsets.seen_as(Format::U32)];
                Operation::new(self.site, Opcode::Gather, to, &sources).count(builder, count);
            }
            Operation::new(self.site, self.opcode(), blocks, &[evens, odds]).count(builder, count);
        }
        blocks
    }

    /// Like [`fold`](Self::fold), for floats. If the rows are eight whole repeats with nothing
    /// between them, one `BlockReduce` does it.
    fn fold_floats(
        self,
        builder: &mut Builder<'_>,
        folded: Plane,
        values: Plane,
        [rows, cols]: [Length; 2],
    ) -> Result<()> {
        let width = BLOCKS * LANES;
        let is_whole = match values.pitch == width && cols.most == width && rows.most > 1 {
            true => (builder.scalars()).compare(cols.value, Comparison::Equal, width),
            false => builder.scalars().constant(0),
        };
        let by_blocks = |builder: &mut Builder<'_>| {
            let loop_of = (self.site, "row");
            rows.for_pieces(
                builder,
                loop_of,
                MOST_REPEATS / BLOCKS,
                |builder, row, rows| {
                    let scalars = builder.scalars();
                    let [folded, values] =
                        [folded, values].map(|plane| plane.moved(scalars, row, 0));
                    let repeats = scalars.mul(rows.value, BLOCKS);
                    self.blocks(builder, folded, values, repeats);
                    Ok(())
                },
            )
        };
        builder.branch(self.site, is_whole, by_blocks, |builder| {
            self.fold(builder, folded, values, [rows, cols])
        })
    }

    /// Folds each row of `values` into one repeat.
    fn fold(
        self,
        builder: &mut Builder<'_>,
        folded: Plane,
        values: Plane,
        [rows, cols]: [Length; 2],
    ) -> Result<()> {
        if self.combining(folded, values).can_repeat(rows) && cols.most.div_ceil(LANES) <= rows.most
        {
            self.fold_across_rows(builder, folded, values, [rows, cols])
        } else {
            self.fold_each_row(builder, folded, values, [rows, cols])
        }
    }

    /// A call for each repeat's worth of columns, for many short rows. Where there are two whole
    /// ones, the first call takes both, which saves two passes.
    fn fold_across_rows(
        self,
        builder: &mut Builder<'_>,
        folded: Plane,
        values: Plane,
        [rows, cols]: [Length; 2],
    ) -> Result<()> {
        let scalars = builder.scalars();
        let has_pair = match cols.most / LANES {
            0 | 1 => scalars.constant(0),
            _ => scalars.compare(cols.value, Comparison::GreaterOrEqual, 2 * LANES),
        };
        let fold_from = |builder: &mut Builder<'_>, first: usize| {
            let scalars = builder.scalars();
            let rest = scalars.sub(cols.value, first);
            let (rest, values) = (
                Length::new(scalars, rest, cols.most - first),
                values.moved(scalars, 0, first),
            );
            if rest.most == 0 {
                return Ok(());
            }
            rest.for_pieces(builder, (self.site, "col"), LANES, |builder, col, cols| {
                let values = values.moved(builder.scalars(), 0, col);
                self.combining(folded, values)
                    .by_columns(builder, [rows, cols]);
                Ok(())
            })
        };
        let from_pair = |builder: &mut Builder<'_>| {
            let second = values.moved(builder.scalars(), 0, LANES);
            let pair = Operation::new(self.site, self.opcode(), folded, &[values, second]);
            let all = Length::exactly(builder.scalars(), LANES);
            pair.by_columns(builder, [rows, all]);
            fold_from(builder, 2 * LANES)
        };
        builder.branch(self.site, has_pair, from_pair, |builder| {
            self.reset_rows(builder, folded, rows);
            fold_from(builder, 0)
        })
    }

    fn reset_rows(self, builder: &mut Builder<'_>, folded: Plane, rows: Length) {
        let lanes = builder.scalars().mul(rows.value, LANES);
        self.reset(builder, folded, lanes);
    }

    /// A call for each row and one for its ragged end, for few long rows.
    fn fold_each_row(
        self,
        builder: &mut Builder<'_>,
        folded: Plane,
        values: Plane,
        [rows, cols]: [Length; 2],
    ) -> Result<()> {
        self.reset_rows(builder, folded, rows);
        let loop_of = (self.site, "col");
        cols.for_pieces(
            builder,
            loop_of,
            MOST_REPEATS * LANES,
            |builder, col, cols| {
                let (row, one, sweep) = rows.sweep(builder, "row", 1);
                let scalars = builder.scalars();
                let (whole, values) = (
                    scalars.div(cols.value, LANES),
                    values.moved(scalars, 0, col),
                );
                let form = Form::Repeat {
                    mask: scalars.value(LANES),
                    repeats: scalars.mul(whole, one),
                    strides: vec![STAYING, ADJACENT, STAYING],
                };
                self.combining(folded, values)
                    .issue(builder, (row, 0), form, sweep);
                let scalars = builder.scalars();
                let (covered, rest) = (scalars.mul(whole, LANES), scalars.rem(cols.value, LANES));
                let (end, rest) = (
                    values.moved(scalars, 0, covered),
                    Length::new(scalars, rest, LANES),
                );
                let exact = Plane {
                    is_open: false,
                    ..folded
                };
                self.combining(exact, end).over(builder, [rows, rest])
            },
        )
    }

    fn whole(self, builder: &mut Builder<'_>, results: Plane, values: Plane, shape: [Value; 2]) {
        let form = Form::Repeat {
            mask: shape[1],
            repeats: shape[0],
            strides: vec![PACKED, row_stride(values)],
        };
        let opcode = Opcode::WholeReduce(self.reduction);
        Operation::new(self.site, opcode, results, &[values]).issue(builder, (0, 0), form, None);
    }

    fn blocks(self, builder: &mut Builder<'_>, results: Plane, values: Plane, repeats: Value) {
        let form = Form::Repeat {
            mask: builder.scalars().value(LANES),
            repeats,
            strides: vec![PACKED, ADJACENT],
        };
        let opcode = Opcode::BlockReduce(self.reduction);
        Operation::new(self.site, opcode, results, &[values]).issue(builder, (0, 0), form, None);
    }
}
