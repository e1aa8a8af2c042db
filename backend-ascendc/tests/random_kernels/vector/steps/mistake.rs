//! Steps that are wrong for some values of a run-time number, and harmless for the others.

use super::prelude::*;
use crate::script::Flaw;

#[derive(Debug)]
pub struct Mistake(Kind, Count);

#[derive(Clone, Copy, Debug)]
enum Kind {
    /// A slice of `x` is moved along an axis.
    LoadOutside(Axis),
    /// So is a slice of a tile.
    FillOutside(Axis),
    /// So is a slice of a slice, which may stay within the tile.
    LeaveView,
    /// An operand, or the source of a copy, is shorter along an axis.
    ShortOperand(Axis),
    ShortSource(Axis),
    NegativeLength,
    LargeTile(Axis),
    /// A pipeline's consumer expects another shape than its producer sends.
    OtherShape,
    ShiftedGather,
    /// A gather's indices come from a tile.
    GatherByData,
    /// A statement reads the rows below those that it writes.
    Overlap,
    DivisionByZero,
    /// A slice does not start on a block.
    Misaligned,
}

impl Step for Mistake {
    fn random(author: &mut Author) -> Option<Self> {
        use Kind::*;
        let axis = author.axis();
        let kind = author.pick(&[
            LoadOutside(axis),
            FillOutside(axis),
            LeaveView,
            ShortOperand(axis),
            ShortSource(axis),
            NegativeLength,
            LargeTile(axis),
            OtherShape,
            ShiftedGather,
            GatherByData,
            Overlap,
            DivisionByZero,
            Misaligned,
        ]);
        let (flaw, count) = match kind {
            OtherShape if !author.is_queue_idle => return None,
            // The lowering takes a divisor that can only be 0 or 1 to be 1.
            DivisionByZero => (Flaw::Anywhere, Count::FromInput),
            Misaligned => (Flaw::OnChip, author.count()),
            _ => (Flaw::Anywhere, author.count()),
        };
        author.make_mistake(flaw).then_some(Self(kind, count))
    }

    fn declare<'a, B: Backend + 'a>(&'a self, _: &Pipe<'_, B>, layout: &Layout) -> Action<'a, B> {
        let capacity = layout.block;
        Box::new(move |core, at| self.run(core, at, capacity))
    }
}

impl Mistake {
    fn run<B: Backend>(&self, core: Core<'_, B, Vector>, at: &At<'_, B>, capacity: [usize; 2]) {
        let (state, part, error) = (at.state, at.part, at.count(core, self.1));
        let ([to, a, _], [rows, cols]) = (at.tiles(), part.shape());
        let (x, tile) = (state.x.matrix(0), &state.tiles[at.tiles[0]]);
        let along = |axis, by: Int<B>| match axis {
            Axis::Row => [by, 0.into()],
            Axis::Col => [0.into(), by],
        };
        let shorter = |axis| {
            let [down, across] = along(axis, error.max(0));
            [(rows - down).max(0), (cols - across).max(0)]
        };
        let moved = |span: Span<B>, by: Int<B>| Span::new(span.start() + by, span.len());
        match self.0 {
            Kind::LoadOutside(axis) => {
                let ([down, across], block) = (along(axis, error), part.block);
                let x = x.rows(moved(block.rows().slice(part.rows), down));
                core.copy(to, x.cols(moved(block.cols().slice(part.cols), across)));
            }
            Kind::FillOutside(axis) => {
                let [down, across] = along(axis, error);
                let band = tile.rows(moved(part.rows, down));
                core.set(band.cols(moved(part.cols, across * 8)), 1.0);
            }
            Kind::LeaveView => _ = core.set(to.row(error), 2.0),
            Kind::ShortOperand(axis) => {
                _ = core.set(to, to + at.other_tile().corner(shorter(axis)))
            }
            Kind::ShortSource(axis) => core.copy(to, x.corner(shorter(axis))),
            Kind::NegativeLength => _ = core.set(to.corner([rows.min(1) - error, cols]), 3.0),
            Kind::LargeTile(axis) => {
                let [down, across] = along(axis, error);
                let tile = core.alloc(&state.output, [down + capacity[0], across + capacity[1]]);
                core.free(core.deque(core.enque(tile)));
            }
            Kind::OtherShape => core.pipeline(
                rows.min(3),
                0,
                |core, step| core.prefetch(&state.input, x.corner([rows - step, cols])),
                |core, step| core.free(core.deque_next(&state.input, [rows - step * error, cols])),
            ),
            Kind::ShiftedGather => _ = core.set(to, at.other_tile().gather(col_index() + error)),
            Kind::GatherByData => {
                let shift = select(a.gt(7.0), error.expr(), 0) * a.to_int().max(0).min(1);
                core.set(to, at.other_tile().gather(col_index() + shift));
            }
            Kind::Overlap => {
                let (start, length) = (error.clamp(0, rows), (rows - error.max(0)).clamp(0, 2));
                let [upper, lower] = [0.into(), start].map(|row| to.rows(Span::new(row, length)));
                core.set(upper, lower + 1.0);
            }
            Kind::DivisionByZero => {
                let row = (at.task + 1) / error / (at.task + 2);
                core.copy(
                    to.rows(Span::new(0, rows.min(1))),
                    x.rows(Span::new(row, rows.min(1))).cols(Span::new(0, cols)),
                );
            }
            Kind::Misaligned => {
                let start = (error * 4).clamp(0, cols);
                core.set(to.cols(Span::new(start, cols - start)), 4.0);
            }
        }
    }
}
