//! Tensors of any float type, for a kernel that is compiled for one.
//!
//! Compiling a kernel for every mix of types takes too long. These stages cast in UB instead, which
//! costs a pass over the tile where the types differ, and nothing where they agree.

use super::{CopyIn, CopyOut, Inputs, Queued};
use crate::prelude::*;
use crate::{Blocks, DType, Dequeued, FloatType, QueueTile, bf16, f16};

/// A tensor and its queue, of the float type that the caller gave.
enum AnyQueued<B: Backend, P, A> {
    F32(Queued<B, f32, P, A>),
    F16(Queued<B, f16, P, A>),
    Bf16(Queued<B, bf16, P, A>),
}

/// Evaluates `$body` on whichever [`Queued`] an [`AnyQueued`] holds.
macro_rules! with_queued {
    ($any:expr, $queued:ident => $body:expr) => {
        match $any {
            AnyQueued::F32($queued) => $body,
            AnyQueued::F16($queued) => $body,
            AnyQueued::Bf16($queued) => $body,
        }
    };
}

/// Makes an [`AnyQueued`] of this type from `$queued`, whose element type is inferred.
macro_rules! any_queued {
    ($float:expr, $queued:expr) => {
        match $float {
            FloatType::F32 => AnyQueued::F32($queued),
            FloatType::F16 => AnyQueued::F16($queued),
            FloatType::Bf16 => AnyQueued::Bf16($queued),
        }
    };
}

/// Either a tensor of the kernel's type, or one of another type with the buffer `C` for the cast.
enum Typed<B: Backend, T, P, A, C> {
    Same(Queued<B, T, P, A>),
    Other(AnyQueued<B, P, A>, C),
}

/// An input of any float type, whose tiles arrive as `T`: see [`Pipe::cast_in`].
pub struct CastIn<B: Backend, T>(Typed<B, T, VecIn, Read, Queue<B, T, VecIn>>);

/// An output of any float type, which is fastest if that is `T`: see [`Pipe::cast_out`].
pub struct CastOut<B: Backend, T>(Typed<B, T, VecOut, Write, Scratch<B, f32>>);

crate::always_copy!([B: Backend, P, A] AnyQueued<B, P, A>);
crate::always_copy!([B: Backend, T, P, A, C: Copy] Typed<B, T, P, A, C>);
crate::always_copy!([B: Backend, T] CastIn<B, T>);
crate::always_copy!([B: Backend, T] CastOut<B, T>);

type Fetched<B, T> = QueueTile<B, T, VecIn, Dequeued>;

impl<B: Backend> Pipe<'_, B> {
    /// Declares an input of any float type, and the queues that bring its tiles into UB as `T`.
    /// Hold at most half as many tiles as there are `buffers`, rounded up.
    #[track_caller]
    pub fn cast_in<T: Float>(
        &self,
        name: &'static str,
        buffers: impl Into<Buffers>,
    ) -> Result<CastIn<B, T>> {
        let buffers @ Buffers {
            count, capacity, ..
        } = buffers.into();
        // The stored tile is free again right after its cast, so one buffer lets the next copy
        // overlap with the arithmetic. A chip has too few event ids for two double queues of each input.
        Ok(CastIn(match self.other_float(name, T::DTYPE) {
            None => Typed::Same(self.queued_input(name, buffers)?),
            Some(float) => Typed::Other(
                any_queued!(float, self.queued_input(name, Buffers::single(capacity))?),
                self.queue(
                    format!("{name}_cast"),
                    Buffers::new(count.div_ceil(2), capacity),
                ),
            ),
        }))
    }

    /// Like [`cast_in`](Self::cast_in), for an input that the caller may leave out.
    #[track_caller]
    pub fn optional_cast_in<T: Float>(
        &self,
        name: &'static str,
        buffers: impl Into<Buffers>,
    ) -> Result<Option<CastIn<B, T>>> {
        match self.dtype_of(name) {
            Some(_) => self.cast_in(name, buffers).map(Some),
            None => Ok(None),
        }
    }

    /// Declares an output of any float type, and its queue. Values are rounded once, from `f32`.
    #[track_caller]
    pub fn cast_out<T: Float>(
        &self,
        name: &'static str,
        buffers: impl Into<Buffers>,
    ) -> Result<CastOut<B, T>> {
        let buffers = buffers.into();
        Ok(CastOut(match self.other_float(name, T::DTYPE) {
            None => Typed::Same(self.copy_out(name, buffers)?),
            Some(float) => Typed::Other(
                any_queued!(float, self.copy_out(name, buffers)?),
                self.scratch(format!("{name}_cast"), buffers.capacity),
            ),
        }))
    }

    /// The type of the tensor `name`, if that is a float other than `own`.
    fn other_float(&self, name: &str, own: DType) -> Option<FloatType> {
        let other = (self.dtype_of(name)).filter(|&dtype| dtype != own && dtype.is_float());
        other.map(DType::float_type)
    }
}

/// Gives both stages the methods of [`Global`] that do not depend on the element type.
macro_rules! shape_methods {
    ($($method:ident[$($generics:tt)*]($($argument:ident: $type:ty)?) -> $result:ty;)*) => {
        shape_methods!(@each CastIn $($method[$($generics)*]($($argument: $type)?) -> $result;)*);
        shape_methods!(@each CastOut $($method[$($generics)*]($($argument: $type)?) -> $result;)*);
    };
    (@each $stage:ident
        $($method:ident[$($generics:tt)*]($($argument:ident: $type:ty)?) -> $result:ty;)*) => {
        impl<B: Backend, T: Float> $stage<B, T> {
            $(
                #[doc = concat!("See [`Global::", stringify!($method), "`].")]
                pub fn $method<$($generics)*>(&self, $($argument: $type)?) -> $result {
                    match &self.0 {
                        Typed::Same(same) => same.$method($($argument)?),
                        Typed::Other(any, _) => with_queued!(any, other => other.$method($($argument)?)),
                    }
                }
            )*

            /// See [`Pipe::require_shape`].
            #[track_caller]
            pub fn require_shape(&self, pipe: &Pipe<'_, B>, shape: &[Int<B>]) -> Result<()> {
                match &self.0 {
                    Typed::Same(same) => pipe.require_shape(same, shape),
                    Typed::Other(any, _) => with_queued!(any, other => pipe.require_shape(other, shape)),
                }
            }

            /// The most rows and columns of a tile.
            pub fn capacity(&self) -> [usize; 2] {
                match &self.0 {
                    Typed::Same(same) => same.queue.capacity(),
                    Typed::Other(_, buffer) => buffer.capacity(),
                }
            }
        }
    };
}

shape_methods! {
    extents[]() -> &[Int<B>];
    shape[const N: usize]() -> Result<[Int<B>; N]>;
    matrix_shape[]() -> [Int<B>; 2];
    element_count[]() -> Int<B>;
    blocks[](tile: [usize; 2]) -> Blocks<B>;
    row_blocks[](rows: usize) -> Blocks<B>;
}

impl<B: Backend, T: Float> CastIn<B, T> {
    /// Gives a tile of `height` rows, and fills the first `count` with these columns of the rows
    /// that `pick` names. The caller frees it.
    #[track_caller]
    pub fn fetch_rows(
        &self,
        core: Core<'_, B, Vector>,
        [height, count]: [Int<B>; 2],
        cols: Span<B>,
        pick: &RowPicker<'_, B>,
    ) -> Fetched<B, T> {
        core.as_one_step(|| match &self.0 {
            Typed::Same(same) => gather(core, same, [height, count], cols, pick),
            Typed::Other(any, queue) => with_queued!(any, other => {
                cast(core, queue, height, gather(core, other, [count, count], cols, pick))
            }),
        })
    }
}

impl<B: Backend, T: Float> Inputs<B> for CastIn<B, T> {
    type Tiles = Fetched<B, T>;

    fn fetch(&self, core: Core<'_, B, Vector>, block: Block<B>) -> Self::Tiles {
        match &self.0 {
            Typed::Same(same) => same.fetch(core, block),
            Typed::Other(any, queue) => core.as_one_step(|| {
                let height = block.rows().len();
                with_queued!(any, other => cast(core, queue, height, other.fetch(core, block)))
            }),
        }
    }
}

/// Gives the row of the tensor for each row of a tile.
type RowPicker<'a, B> = dyn Fn(Core<'_, B, Vector>, Int<B>) -> Int<B> + Sync + 'a;

fn gather<B: Backend, T: Float>(
    core: Core<'_, B, Vector>,
    table: &CopyIn<B, T>,
    [height, count]: [Int<B>; 2],
    cols: Span<B>,
    pick: &RowPicker<'_, B>,
) -> Fetched<B, T> {
    let tile = core.alloc(&table.queue, [height, cols.len()]);
    let (rows, source) = (tile.view(), table.cols(cols));
    core.for_each(count, |core, row| {
        core.copy(rows.row(row), source.row(pick(core, row)));
    });
    core.deque(core.enque(tile))
}

/// Frees `stored`, and gives a tile of `height` rows that starts with its values.
fn cast<B: Backend, Stored: Float, T: Float>(
    core: Core<'_, B, Vector>,
    queue: &Queue<B, T, VecIn>,
    height: Int<B>,
    stored: Fetched<B, Stored>,
) -> Fetched<B, T> {
    let [rows, cols] = stored.shape();
    let tile = core.deque(core.enque(core.alloc(queue, [height, cols])));
    core.set(tile.rows(Span::new(0, rows)), &stored);
    core.free(stored);
    tile
}

impl<B: Backend, T: Float> CastOut<B, T> {
    /// Declares the output `name` if the caller gave it. It must have this one's shape, and shares
    /// its queue if both hold `T`.
    #[track_caller]
    pub fn optional_twin(&self, pipe: &Pipe<'_, B>, name: &'static str) -> Result<Option<Self>> {
        let twin = match (pipe.dtype_of(name), self.0) {
            (None, _) => return Ok(None),
            (Some(dtype), Typed::Same(CopyOut { queue, .. })) if dtype == T::DTYPE => {
                let tensor = pipe.output(name)?;
                Self(Typed::Same(Queued { tensor, queue }))
            }
            _ => pipe.cast_out(name, self.capacity())?,
        };
        twin.require_shape(pipe, self.extents())?;
        Ok(Some(twin))
    }

    /// Computes `value`, and stores it to `block` of the tensor.
    #[track_caller]
    pub fn store(&self, core: Core<'_, B, Vector>, block: Block<B>, value: impl FloatExpr<B>) {
        match &self.0 {
            Typed::Same(same) => same.store(core, block, value),
            Typed::Other(any, wide) => {
                any.store(core, block, core.set(wide.corner(block.shape()), value))
            }
        }
    }
}

impl<B: Backend> AnyQueued<B, VecOut, Write> {
    #[track_caller]
    fn store(&self, core: Core<'_, B, Vector>, block: Block<B>, wide: View<'_, B, f32, VecCalc>) {
        with_queued!(self, out => out.store(core, block, wide));
    }
}
