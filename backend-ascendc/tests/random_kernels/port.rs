//! The part of a random kernel that depends on an element type.

use tilepipe_tile::expr::Axis;
use tilepipe_tile::prelude::*;

use crate::kernel::Part;
use crate::script::{Script, Transfer};

type Floats<'a, B> = View<'a, B, f32, VecCalc>;

/// The tensors `board` and `column` and their buffers, of any element type.
pub trait Port<B: Backend>: Sync {
    fn run(&self, core: Core<'_, B, Vector>, what: Transfer, part: &Part<B>, floats: Floats<'_, B>);
}

pub fn declare<'a, B: Backend + 'a>(
    script: &Script,
    pipe: &Pipe<'_, B>,
) -> Result<Box<dyn Port<B> + 'a>> {
    Ok(match script.dtype {
        DType::F16 => Box::new(Typed::<B, f16>::declare(script, pipe)?),
        DType::Bf16 => Box::new(Typed::<B, bf16>::declare(script, pipe)?),
        DType::I32 => Box::new(Typed::<B, i32>::declare(script, pipe)?),
        DType::Bool => Box::new(Typed::<B, bool>::declare(script, pipe)?),
        _ => Box::new(Typed::<B, f32>::declare(script, pipe)?),
    })
}

struct Typed<B: Backend, T> {
    /// Each task has a part of twice its block's rows and columns.
    board: Global<B, T, ReadWrite>,
    column: Global<B, T>,
    held: Scratch<B, T>,
    queue: Queue<B, T, InPlace>,
}

impl<B: Backend, T: Element> Typed<B, T> {
    fn declare(script: &Script, pipe: &Pipe<'_, B>) -> Result<Self> {
        Ok(Self {
            board: pipe.in_out("board")?,
            column: pipe.input("column")?,
            held: pipe.scratch("held", script.block),
            queue: pipe.queue("in_place", Buffers::single(script.block)),
        })
    }

    fn board(&self, part: &Part<B>, steps: [usize; 2]) -> View<'static, B, T, Gm> {
        let span = |block: Span<B>, window: Span<B>, step: usize| {
            Span::new(
                block.start() * 2 + window.start() * step,
                window.len() * step,
            )
        };
        let rows = span(part.block.rows(), part.rows, steps[0]);
        let cols = span(part.block.cols(), part.cols, steps[1]);
        self.board.matrix(0).rows(rows).cols(cols).step_by(steps)
    }

    fn store(&self, core: Core<'_, B, Vector>, part: &Part<B>, steps: [usize; 2]) {
        core.copy(self.board(part, steps), part.of(&self.held));
    }
}

/// `$narrow` and `$widen` convert from and to `f32`.
macro_rules! ports {
    ($($type:ty: |$x:ident, $y:ident| $narrow:expr, $widen:expr, $combine:expr, $filler:expr;)*) => {$(
        impl<B: Backend> Port<B> for Typed<B, $type> {
            fn run(&self, core: Core<'_, B, Vector>, what: Transfer, part: &Part<B>, floats: Floats<'_, B>) {
                let held = part.of(&self.held);
                // Its first row serves as values for each row or column, as far as it is written.
                let line = |length: Int<B>| self.held.corner((1, length.min(part.block.cols().len())));
                match what {
                    Transfer::Load(steps) => core.copy(held, self.board(part, steps)),
                    Transfer::LoadBroadcast => core.copy(held, part.of(self.column.tile(part.block))),
                    Transfer::Store(steps, None) => self.store(core, part, steps),
                    Transfer::Store(steps, Some(mode)) => {
                        core.atomically(mode, |core| self.store(core, part, steps));
                    }
                    Transfer::Update => {
                        let tile = core.alloc(&self.queue, held.shape());
                        core.copy(&tile, self.board(part, [1, 1]));
                        let tile = core.deque(core.enque_between::<Gm, VecIn, _>(tile));
                        let ($x, $y) = (tile.expr(), held.expr());
                        core.set(&tile, $combine);
                        let tile = core.deque(core.enque_between::<VecOut, Gm, _>(tile));
                        core.copy(self.board(part, [1, 1]), &tile);
                        core.free(tile);
                    }
                    Transfer::Fill => _ = core.set(held, $filler),
                    Transfer::Narrow => {
                        let $x = floats.expr();
                        core.set(held, $narrow);
                    }
                    Transfer::Widen(None) => {
                        let $x = held.expr();
                        core.set(floats, $widen);
                    }
                    Transfer::Widen(Some(Axis::Row)) => {
                        let values = line(part.rows.len());
                        let $x = values.per_row();
                        core.set(floats.rows(Span::new(0, values.shape()[1])), $widen);
                    }
                    Transfer::Widen(Some(Axis::Col)) => {
                        let $x = line(part.cols.len()).per_col();
                        core.set(floats, $widen);
                    }
                }
            }
        }
    )*};
}

ports! {
    f32: |x, y| x, x, x - y, -2.5;
    f16: |x, y| x, x, x - y, 0.1;
    bf16: |x, y| x, x, x - y, -0.1;
    i32: |x, y| x.to_int(), x.to_float(), x - y, 7;
    bool: |x, y| x.gt(0.5), select(x, 2.0, -1.0), x & !y, col_index().lt(row_index());
}
