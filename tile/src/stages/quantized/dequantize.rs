//! Codes to floats, on the vector cores.

use super::input::{CodeFormat, Codes, QuantizedInput, Scales};
use crate::prelude::*;
use crate::{Allocated, Dequeued, QueueTile};

/// Turns parts of a [`QuantizedInput`] into floats, with a row for each of the matrix's columns.
pub struct Dequantize<B: Backend> {
    input: QuantizedInput<B>,
    tile: [usize; 2],
    /// A length that divides both the group and the tile, so that it has one scale.
    run: usize,
    codes: CodeSource<B>,
    scales: ScaleSource<B>,
    zeros: Option<(Source<B, u8>, Scratch<B, f32>)>,
    /// The codes as numbers, which start on a boundary of UB in every run.
    numbers: Scratch<B, f16>,
    /// Scales or zero points before they are transposed.
    widened: Scratch<B, f32>,
    scale_rows: Scratch<B, f32>,
}

type Source<B, T> = (Global<B, T>, Queue<B, T, VecIn>);

enum CodeSource<B: Backend> {
    Rows(Source<B, u8>),
    Packed(Source<B, i32>),
}

enum ScaleSource<B: Backend> {
    F32(Source<B, f32>),
    F16(Source<B, f16>),
    Bf16(Source<B, bf16>),
}

impl<B: Backend> Dequantize<B> {
    /// Declares buffers for up to `cols` columns at a time, and `inner` weights of each, which is
    /// rounded up to a multiple of 32.
    #[track_caller]
    pub fn new(pipe: &Pipe<'_, B>, input: QuantizedInput<B>, [cols, inner]: [usize; 2]) -> Self {
        let smallest = CodeFormat::SMALLEST_GROUP;
        let inner = inner.max(1).next_multiple_of(smallest);
        let divides = |run: &usize| [inner, input.format.group()].iter().all(|n| n % run == 0);
        let run = (smallest..=inner).step_by(smallest).filter(divides).max();
        let run = run.unwrap_or(smallest);
        let cols = match input.is_packed() {
            true => cols.min(CodeFormat::PANEL_WIDTH),
            false => cols,
        };
        let (codes, runs) = ([cols, inner / input.per_element()], inner / run);
        let groups = Buffers::single([cols, runs]);
        Self {
            input,
            tile: [cols, inner],
            run,
            codes: match input.codes {
                Codes::Rows(it) => CodeSource::Rows((it, pipe.queue("codes", codes))),
                Codes::Packed(it) => CodeSource::Packed((it, pipe.queue("codes", codes))),
            },
            scales: match input.scales {
                Scales::F32(it) => ScaleSource::F32((it, pipe.queue("scales", groups))),
                Scales::F16(it) => ScaleSource::F16((it, pipe.queue("scales", groups))),
                Scales::Bf16(it) => ScaleSource::Bf16((it, pipe.queue("scales", groups))),
            },
            zeros: input.zeros.map(|it| {
                let source = (it, pipe.queue("zeros", groups));
                (source, pipe.scratch("zero_rows", [runs, cols]))
            }),
            numbers: pipe.scratch("numbers", [cols, inner]),
            widened: pipe.scratch("widened", [cols, runs]),
            scale_rows: pipe.scratch("scale_rows", [runs, cols]),
        }
    }

    /// The most columns and weights of each that [`fill`](Self::fill) takes.
    pub fn tile(&self) -> [usize; 2] {
        self.tile
    }

    /// Cuts `cols` into the pieces that [`fill`](Self::fill) takes, and runs `body` on each.
    #[track_caller]
    pub fn for_pieces(
        &self,
        vector: Core<'_, B, Vector>,
        cols: Span<B>,
        body: impl Fn(Core<'_, B, Vector>, Span<B>) + Sync,
    ) {
        if !self.input.is_packed() {
            return vector.for_each(cols.tiles(self.tile[0]), body);
        }
        let width = CodeFormat::PANEL_WIDTH;
        let panels = Span::between(cols.start() / width * width, cols.end());
        vector.for_each(panels.tiles(width), |vector, panel| {
            let within = Span::between(panel.start().max(cols.start()), panel.end());
            vector.for_each(within.tiles(self.tile[0]), &body)
        });
    }

    /// Writes the weights `inner` of each of `cols` to a row of `tile`.
    ///
    /// `inner` is one of the pieces that the [tile](Self::tile)'s length cuts `K` into. `cols` is one
    /// column, or comes from [`for_pieces`](Self::for_pieces).
    #[track_caller]
    pub fn fill<T: Float>(
        &self,
        vector: Core<'_, B, Vector>,
        tile: &QueueTile<B, T, VecOut, Allocated>,
        [cols, inner]: [Span<B>; 2],
    ) {
        let (group, tile) = (self.input.format.group(), tile.view());
        let groups = Span::between(inner.start() / group, inner.end().div_ceil(group));
        vector.as_one_step(|| {
            let scales = match &self.scales {
                ScaleSource::F32(source) => self.scale_rows(vector, source, cols, groups),
                ScaleSource::F16(source) => self.scale_rows(vector, source, cols, groups),
                ScaleSource::Bf16(source) => self.scale_rows(vector, source, cols, groups),
            };
            let zeros = self.zeros.as_ref().map(|(source, rows)| {
                let zeros = self.fetch_groups(vector, source, cols, groups);
                let negated = vector.set(&self.widened, -zeros.to_float());
                vector.free(zeros);
                vector.set(rows, negated.t())
            });
            let numbers = match &self.codes {
                CodeSource::Rows(source) => self.unpack(vector, source, cols, inner),
                CodeSource::Packed(source) => self.unpack(vector, source, cols, inner),
            };
            vector.for_each(inner.len().tiles(self.run), |vector, run| {
                let row = (inner.start() + run.start()) / group - groups.start();
                let zero = zeros.map(|zeros| zeros.row(row).per_row());
                let centred = numbers.cols(run).plus_some(zero);
                vector.set(tile.cols(run), centred * scales.row(row).per_row());
            });
        });
    }

    fn fetch_groups<T: Element>(
        &self,
        vector: Core<'_, B, Vector>,
        (tensor, queue): &Source<B, T>,
        cols: Span<B>,
        groups: Span<B>,
    ) -> QueueTile<B, T, VecIn, Dequeued> {
        let part = self.input.part((tensor, self.input.groups()), cols, groups);
        vector.fetch(queue, part)
    }

    /// A row of scales for each of `groups`.
    fn scale_rows<T: Float>(
        &self,
        vector: Core<'_, B, Vector>,
        source: &Source<B, T>,
        cols: Span<B>,
        groups: Span<B>,
    ) -> View<'_, B, f32, VecCalc> {
        let scales = self.fetch_groups(vector, source, cols, groups);
        let widened = vector.set(&self.widened, &scales);
        vector.free(scales);
        vector.set(&self.scale_rows, widened.t())
    }

    /// The codes, less the middle one unless there are zero points.
    fn unpack<T: Element<Value = i32>>(
        &self,
        vector: Core<'_, B, Vector>,
        (tensor, queue): &Source<B, T>,
        cols: Span<B>,
        inner: Span<B>,
    ) -> View<'_, B, f16, VecCalc> {
        let (input, per_element) = (&self.input, self.input.per_element());
        let along = Span::new(inner.start() / per_element, inner.len() / per_element);
        let codes = vector.fetch(
            queue,
            input.part((tensor, input.code_length()), cols, along),
        );
        let numbers = self.numbers.corner([cols.len(), inner.len()]);
        let shift = (self.zeros.is_none()).then_some(-(input.format.middle() as f32));
        match input.format.bits() {
            4 => vector.set(numbers, codes.unpack_u4().to_float().plus_some(shift)),
            _ => vector.set(
                numbers,
                codes.reinterpret::<u8>().to_float().plus_some(shift),
            ),
        };
        vector.free(codes);
        numbers
    }
}
