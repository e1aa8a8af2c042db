//! The part of a random kernel that depends on an element type.

use tilepipe_tile::ndarray::Array2;

use super::prelude::*;
use crate::tensors::Tensors;
use crate::vector::window::Part;

/// What happens to the tensor of [`Layout::dtype`], and to a scratch tile of that type.
#[derive(Clone, Copy, Debug)]
pub enum Transfer {
    /// From the tensor to the scratch tile, with these steps.
    Load([usize; 2]),
    /// The same, from a tensor that repeats one element in each row.
    LoadBroadcast,
    Store([usize; 2], Option<Atomic>),
    /// From the tensor back into it, through a queue that computes in place.
    Update,
    Fill,
    Narrow,
    Widen(Option<Axis>),
}

impl Step for Transfer {
    fn random(author: &mut Author) -> Option<Self> {
        let steps = author.pick(&[[1, 1], [1, 1], [2, 1], [1, 2], [2, 2]]);
        let atomic = author.pick(&[None, None, Some(Atomic::Add), Some(Atomic::Max)]);
        let (axis, dtype) = (author.axis(), author.layout.dtype);
        let has_atomics = dtype.is_float() || dtype == DType::I32;
        Some(match author.random.u8(..12) {
            0..2 => Self::Load(steps),
            2 => Self::LoadBroadcast,
            3..5 => Self::Store(steps, atomic.filter(|_| has_atomics)),
            5 => Self::Update,
            6 => Self::Fill,
            7..9 => Self::Narrow,
            _ => Self::Widen(author.random.bool().then_some(axis)),
        })
    }

    fn declare<'a, B: Backend + 'a>(&'a self, _: &Pipe<'_, B>, _: &Layout) -> Action<'a, B> {
        Box::new(|core, at| at.state.port.run(core, *self, at.part, at.tiles()[0]))
    }
}

/// The tensors `board` and `column` and their buffers, of any element type.
pub trait Port<B: Backend>: Sync {
    fn run(&self, core: Core<'_, B, Vector>, what: Transfer, part: &Part<B>, floats: Floats<'_, B>);
}

struct Typed<B: Backend, T> {
    /// Each task has a part of twice its block's rows and columns.
    board: Global<B, T, ReadWrite>,
    column: Global<B, T>,
    held: Scratch<B, T>,
    queue: Queue<B, T, InPlace>,
}

impl<B: Backend, T: Element> Typed<B, T> {
    fn declare(layout: &Layout, pipe: &Pipe<'_, B>) -> Result<Self> {
        Ok(Self {
            board: pipe.in_out("board")?,
            column: pipe.input("column")?,
            held: pipe.scratch("held", layout.block),
            queue: pipe.queue("in_place", Buffers::single(layout.block)),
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

/// `$convert` makes an element of a host's `f32`. `$narrow` and `$widen` convert expressions from and
/// to `f32`.
macro_rules! ports {
    ($($type:ty = $convert:expr, |$x:ident, $y:ident| $narrow:expr, $widen:expr, $combine:expr, $filler:expr;)*) => {
        pub const DTYPES: &[DType] = &[$(<$type>::DTYPE),*];

        pub fn declare<'a, B: Backend + 'a>(layout: &Layout, pipe: &Pipe<'_, B>) -> Result<Box<dyn Port<B> + 'a>> {
            $(if layout.dtype == <$type>::DTYPE {
                return Ok(Box::new(Typed::<B, $type>::declare(layout, pipe)?));
            })*
            unreachable!("the type is one of `DTYPES`")
        }

        pub fn tensors(dtype: DType, others: Tensors, column: Array2<f32>, board: Array2<f32>) -> Tensors {
            let shape = [column.nrows(), board.ncols()];
            $(if dtype == <$type>::DTYPE {
                let [column, board] = [column, board].map(|numbers| numbers.mapv($convert));
                return others.broadcast("column", column, &shape).output::<$type>("board", board);
            })*
            unreachable!("the type is one of `DTYPES`")
        }

        $(impl<B: Backend> Port<B> for Typed<B, $type> {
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
        })*
    };
}

ports! {
    f32 = |number| number, |x, y| x, x, x - y, -2.5;
    f16 = f16::from_f32, |x, y| x, x, x - y, 0.1;
    bf16 = bf16::from_f32, |x, y| x, x, x - y, -0.1;
    i32 = |number| (number * 16.0) as i32, |x, y| x.to_int(), x.to_float(), x - y, 7;
    i8 = |number| (number * 16.0) as i8, |x, y| x.round(), x.to_float(), x - y, -7;
    u8 = |number| (number * 32.0) as u8, |x, y| x.to_int(), x.to_float(), x - y, 300;
    i64 = |number| (number * 16.0) as i64, |x, y| x.to_int(), x.to_float(), x - y, -7;
    bool = |number| number > 0.0, |x, y| x.gt(0.5), select(x, 2.0, -1.0), x & !y, col_index().lt(row_index());
}
