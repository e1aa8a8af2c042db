//! Sorting. `Sort32` makes sorted runs of 32 records, each a key and its index, and `MrgSort` merges
//! four runs into one until one is left. The indices of that run then pick the values.

use super::{Area, Writer, exact};
use crate::builder::Builder;
use crate::vector::plane::{Length, MOST_REPEATS, Plane};
use crate::vector::temporaries;
use crate::{Form, Format, Immediate, Opcode, SORT_ALIGNMENT, SORTED_RUN, Stride, Value};
use tilepipe_tile::Result;
use tilepipe_tile::expr::Axis;

/// The runs that one `MrgSort` takes.
const WAYS: usize = 4;

/// The most records of each, rounded down to an even number. Keeping more of a longer line than
/// 8192 would take a longer run, but the temporaries and results of that cannot fit UB.
const LONGEST_RUN: usize = 4094;

/// The temporaries for each key: its index, and a record of two words in each of two buffers.
const BYTES_PER_KEY: usize = 20;

/// The temporaries for a band of rows.
struct Sorter<'a> {
    writer: &'a Writer,
    /// The keys of a row, in whole runs.
    width: usize,
    /// Each key's place in its row.
    places: Plane,
    /// Each pass reads the records in one, and writes the other.
    records: [Plane; 2],
}

impl Writer {
    pub(super) fn sort(
        &mut self,
        builder: &mut Builder<'_>,
        axis: Axis,
        is_descending: bool,
        source: Area,
        (values, indices): (Area, Plane),
    ) -> Result<()> {
        if axis == Axis::Row {
            return self.sort_rows(builder, is_descending, source, (values, indices));
        }
        let (source, [kept, lines]) = (self.transposed(builder, source)?, values.shape);
        let results = [values.plane, indices];
        let [sorted, places] = [("sorted", values.plane), ("sorted_indices", indices)]
            .map(|(name, plane)| self.temporary(builder, (name, plane.format()), [lines, kept]));
        let free = self.stack;
        self.sort_rows(builder, is_descending, source, (sorted, places.plane))?;
        for (to, from) in results.into_iter().zip([sorted, places]) {
            self.stack = free;
            let from = self.transposed(builder, from)?;
            self.copy(builder, to, from.plane, from.shape)?;
        }
        Ok(())
    }

    fn sort_rows(
        &mut self,
        builder: &mut Builder<'_>,
        is_descending: bool,
        source: Area,
        (values, indices): (Area, Plane),
    ) -> Result<()> {
        let ([rows, cols], kept) = (source.shape, values.shape[1]);
        let width = cols.most.next_multiple_of(SORTED_RUN);
        self.stack.align(SORT_ALIGNMENT);
        let fitting = self.stack.spare_bytes(builder.program) / (width * BYTES_PER_KEY);
        let band = fitting.clamp(1, MOST_REPEATS).min(rows.most);
        let sorter = Sorter::new(self, builder, [band, width])?;
        let loop_of = (sorter.writer.site, "row");
        rows.for_pieces(builder, loop_of, band, |builder, row, rows| {
            let [source, values, indices] = [source.plane, values.plane, indices]
                .map(|plane| plane.moved(builder.scalars(), row, 0));
            let padded = builder.scalars().round_up(cols.value, SORTED_RUN);
            let padded = Length::new(builder.scalars(), padded, width);
            sorter.sort_runs(builder, is_descending, source, [rows, cols], padded)?;
            let records = sorter.merge(builder, [rows, padded], kept);
            sorter.pick(builder, records, source, [values, indices], [rows, kept])
        })
    }
}

impl<'a> Sorter<'a> {
    fn new(
        writer: &'a mut Writer,
        builder: &mut Builder<'_>,
        [band, width]: [usize; 2],
    ) -> Result<Self> {
        let mut rows = |held, pitch| writer.stack.rows(builder.program, held, [band, pitch]);
        let records = ["records", "other_records"].map(|name| rows((name, Format::F32), 2 * width));
        let places = rows(("places", Format::I32), width);
        let shape = [band - 1, width].map(|length| Length::exactly(builder.scalars(), length));
        let first = writer.with_integers(builder, (Opcode::CreateVecIndex, places, &[]), [0]);
        first.count(builder, shape[1].value);
        let others = places.moved(builder.scalars(), 1, 0);
        writer.copy(builder, others, places.with_pitch(0), shape)?;
        Ok(Self {
            writer,
            width,
            places,
            records,
        })
    }

    /// Leaves sorted runs of 32 in the first buffer of records.
    fn sort_runs(
        &self,
        builder: &mut Builder<'_>,
        is_descending: bool,
        source: Plane,
        shape: [Length; 2],
        padded: Length,
    ) -> Result<()> {
        let (writer, rows, scalars) = (self.writer, shape[0], builder.scalars());
        let row_length = if rows.most > 1 {
            scalars.value(self.width)
        } else {
            padded.value
        };
        let count = scalars.mul(rows.value, row_length);
        let count = Length::new(scalars, count, rows.most * self.width);
        // Ties go to the lower index, so the padding comes after every real key.
        let keys = temporaries::reused(builder.program, self.records[1], ("keys", Format::F32));
        let keys = Plane {
            is_roomy: false,
            ..exact(keys.with_pitch(self.width))
        };
        writer.fill(builder, keys, f32::NEG_INFINITY, count.value);
        let mut from = source;
        if source.format() != Format::F32 {
            writer.copy(builder, keys, source, shape)?;
            from = keys;
        }
        // The hardware only sorts downwards, and is not known to rank -0 with 0. Their sum is 0.
        let negate = (!is_descending).then_some((Opcode::Muls, -1.0));
        for (opcode, number) in negate.into_iter().chain([(Opcode::Adds, 0.0)]) {
            let step = writer.operation(opcode, keys, &[from]);
            step.with_scalar(Immediate::Float(number, Format::F32))
                .over(builder, shape)?;
            from = keys;
        }

        let (first, count, sweep) = count.sweep(builder, "key", MOST_REPEATS * SORTED_RUN);
        let scalars = builder.scalars();
        let words = scalars.mul(first, 2);
        let records = self.records[0].moved(scalars, 0, words);
        let sources =
            [keys, self.places.seen_as(Format::U32)].map(|plane| plane.moved(scalars, 0, first));
        let runs = Form::Count(scalars.div(count, SORTED_RUN));
        (writer.operation(Opcode::Sort32, records, &sources)).issue(builder, (0, 0), runs, sweep);
        Ok(())
    }

    /// Merges each row's runs, of which only the first `kept` records can matter. Returns the buffer
    /// with the result, and then the other.
    fn merge(
        &self,
        builder: &mut Builder<'_>,
        [rows, keys]: [Length; 2],
        kept: Length,
    ) -> [Plane; 2] {
        let [mut from, mut to] = self.records;
        let kept = builder.scalars().round_up(kept.value, 2);
        let mut run = SORTED_RUN;
        while run < self.width {
            let scalars = builder.scalars();
            let groups = self.width.div_ceil(WAYS * run);
            let calls = scalars.mul(rows.value, groups);
            let calls = Length::new(scalars, calls, rows.most * groups);
            let (call, is_needed, sweep) = calls.sweep(builder, "merge", 1);
            let scalars = builder.scalars();
            let (row, group) = (scalars.div(call, groups), scalars.rem(call, groups));
            let first = scalars.mul(group, WAYS * run);
            let taken = scalars.min(kept, run.min(LONGEST_RUN));
            let count = merged_count(builder, [keys.value, first, taken], run);

            let scalars = builder.scalars();
            let (count, words) = (scalars.mul(count, is_needed), scalars.mul(first, 2));
            let [merged, runs] = [to, from].map(|plane| plane.moved(scalars, row, words));
            let lengths = [scalars.value(run), taken];
            let merge =
                self.writer
                    .with_integers(builder, (Opcode::MergeRuns, merged, &[runs]), lengths);
            merge.issue(builder, (0, 0), Form::Count(count), sweep);
            (from, to, run) = (to, from, WAYS * run);
        }
        [from, to]
    }

    /// Writes the indices of the sorted records, and the elements of `source` that they point to.
    fn pick(
        &self,
        builder: &mut Builder<'_>,
        [records, free]: [Plane; 2],
        source: Plane,
        [values, indices]: [Plane; 2],
        shape @ [rows, kept]: [Length; 2],
    ) -> Result<()> {
        let (writer, unit) = (self.writer, Format::I32.per_block());
        let pitch = kept.most.min(self.width).next_multiple_of(unit);
        let [records, places] = [("record_words", records), ("kept_places", free)]
            .map(|(name, plane)| temporaries::reused(builder.program, plane, (name, Format::I32)));
        let stride = |repeat| Stride { block: 1, repeat };
        let form = Form::Repeat {
            mask: builder.scalars().value(2 * pitch),
            repeats: rows.value,
            strides: vec![stride(pitch / unit), stride(2 * self.width / unit)],
        };
        (writer.operation(Opcode::TakeIndices, places, &[records])).issue(
            builder,
            (0, 0),
            form,
            None,
        );
        let places = places.with_pitch(pitch);
        writer.copy(builder, indices, places, shape)?;

        let size = [source.format().size()];
        (writer.with_integers(builder, (Opcode::Muls, places, &[places]), size))
            .over(builder, shape)?;
        let (row, is_needed, sweep) = rows.sweep(builder, "row", 1);
        let count = builder.scalars().mul(kept.value, is_needed);
        let gather = writer.operation(
            Opcode::Gather,
            values,
            &[source, places.seen_as(Format::U32)],
        );
        gather.issue(builder, (row, 0), Form::Count(count), sweep);
        Ok(())
    }
}

/// How many records one merge takes: `taken` of each of the runs that start at `first`, in a row
/// of `keys`. The row may end within them, or before.
fn merged_count(builder: &mut Builder<'_>, [keys, first, taken]: [Value; 3], run: usize) -> Value {
    let scalars = builder.scalars();
    let rest = scalars.sub(keys, first);
    let rest = scalars.max(rest, 0);
    let covered = scalars.min(rest, WAYS * run);
    let (whole, last) = (scalars.div(covered, run), scalars.rem(covered, run));
    let (of_whole, of_last) = (scalars.mul(whole, taken), scalars.min(last, taken));
    scalars.add(of_whole, of_last)
}
