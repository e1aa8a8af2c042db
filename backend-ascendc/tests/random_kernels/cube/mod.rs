//! Cube and mixed kernels: a product, tile by tile, along random routes through the chip.

mod kernel;
mod number;
mod product;

use fastrand::Rng;
use tilepipe_tile::ndarray::{Array1, Array2, s};
use tilepipe_tile::prelude::*;
use tilepipe_tile::{Multiplies, with_element};

use self::number::Number;
use crate::script::{Flaw, Script, pick};
use crate::tensors::Tensors;

/// The length of `counts`.
const COUNTS: usize = 5;

/// Lengths on both sides of a block and of a fractal.
const LENGTHS: [usize; 8] = [1, 7, 16, 17, 32, 40, 48, 64];

#[derive(Debug)]
pub struct Products {
    dtype: DType,
    /// The most rows, inner length and columns in L1.
    tile: [usize; 3],
    /// The most inner length in L0.
    slice: usize,
    /// Whether `a`, and `b`, is stored as its transpose.
    transposes: [bool; 2],
    /// Whether only every other row and column of `b` counts.
    steps: [usize; 2],
    has_bias: bool,
    relu: bool,
    /// How sums of bytes are also scaled into `scaled`.
    scaling: Option<Scaling>,
    /// Whether the operands in L0, and the accumulator, are tiles of queues or scratch tiles.
    is_queued: [bool; 2],
    /// The loads into L1 that are in flight during a product.
    lead: usize,
    /// Whether each task leaves out a number of rows that it reads from GM.
    shrinks: bool,
    source: Route,
    sink: Route,
    /// How a direct store combines with `out`.
    atomic: Option<Atomic>,
    /// Whether the cube reads back a sum that it has stored, to decide on another store.
    peeks: bool,
    cores: usize,
    mistake: Option<Mistake>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Scaling {
    Uniform,
    PerColumn,
}

/// How the left factor reaches the cube, or the product leaves it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Route {
    Direct,
    /// By way of the block's vector cores, which add 1.
    Channel,
    /// By way of a workspace, and of a vector phase that adds 1.
    Workspace,
}

/// Most are wrong by a number from GM, which may be 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Mistake {
    /// The slice of `b` is moved along the inner length.
    LoadOutside,
    /// `b`, or `out`, is smaller than `a` implies, and nothing requires otherwise.
    ShortFactor,
    NarrowOutput,
    /// The slice of the L1 tile is moved along the inner length.
    SliceOutside,
    /// The operands of a product have different inner lengths.
    InnerLengths,
    /// A tile is dequeued with fewer rows than it has.
    OtherShape,
    /// A product accumulates into the first rows of its accumulator.
    PartOfAccumulator,
    /// A slice of an L1 tile does not start on a fractal.
    Misaligned,
    /// A product with an inner length of 0 starts the accumulator.
    EmptyStart,
}

impl Products {
    pub fn random(random: &mut Rng) -> Self {
        use Mistake::*;
        let routes = [
            Route::Direct,
            Route::Direct,
            Route::Channel,
            Route::Workspace,
        ];
        let mistakes = [
            LoadOutside,
            ShortFactor,
            NarrowOutput,
            SliceOutside,
            InnerLengths,
            OtherShape,
            PartOfAccumulator,
            Misaligned,
            EmptyStart,
        ];
        let dtype = pick(random, &[DType::F32, DType::F16, DType::Bf16, DType::I8]);
        let is_integer = dtype == DType::I8;
        Self {
            dtype,
            tile: [(); 3].map(|()| pick(random, &LENGTHS)),
            slice: pick(random, &[16, 32, 64][usize::from(is_integer)..]),
            scaling: pick(
                random,
                &[None, Some(Scaling::Uniform), Some(Scaling::PerColumn)],
            )
            .filter(|_| is_integer),
            transposes: [random.bool(), random.bool()],
            steps: pick(random, &[[1, 1], [1, 1], [1, 1], [2, 1], [1, 2]]),
            has_bias: random.u8(..3) == 0,
            relu: random.u8(..4) == 0,
            is_queued: [random.bool(), random.bool()],
            lead: random.usize(..2),
            shrinks: random.u8(..3) == 0,
            source: pick(random, &routes),
            sink: pick(random, &routes),
            atomic: pick(random, &[None, None, Some(Atomic::Add), Some(Atomic::Min)]),
            peeks: random.u8(..4) == 0,
            cores: pick(random, &[1, 2, 3]),
            mistake: (random.u8(..3) == 0).then(|| pick(random, &mistakes)),
        }
    }

    fn tensors_of<T: Number + Multiplies<T, Sum: Number>>(&self, random: &mut Rng) -> Tensors {
        let [m, k, n] = self.tile.map(|length| random.usize(1..=length * 5 / 2));
        let counts = Array1::from_shape_fn(COUNTS, |_| pick(random, &[-1, 0, 0, 0, 1, 2, 16]));
        let lack = |mistake| usize::from(self.mistake == Some(mistake));
        let scales = Array1::from_shape_simple_fn(n, || (random.f32() - 0.3) / 200.0);
        let [b_rows, b_cols] = stored([k - lack(Mistake::ShortFactor), n], self.transposes[1]);
        let b = [b_rows * self.steps[0], b_cols * self.steps[1]];
        let out = [m, n - lack(Mistake::NarrowOutput)];
        Tensors::default()
            .input(
                "a",
                numbers::<T>(random, stored([m, k], self.transposes[0])),
            )
            .input("b", numbers::<T>(random, b))
            .input("bias", numbers::<T::Sum>(random, [1, n]))
            .input("scales", scales)
            .input("counts", counts)
            .output("scaled", numbers::<i8>(random, [m, n]))
            .output("out", numbers::<T::Sum>(random, out))
    }
}

/// Numbers whose products are exact, in rows with gaps between them.
fn numbers<T: Number>(random: &mut Rng, [rows, cols]: [usize; 2]) -> Array2<T> {
    let padded = Array2::from_shape_simple_fn([rows, cols + 3], || T::of(random.i8(-3..4)));
    padded.slice_move(s![.., ..cols])
}

impl Script for Products {
    fn run<B: Backend>(&self, pipe: &Pipe<'_, B>) -> Result<()> {
        if self.dtype == DType::I8 {
            return kernel::run::<B, i8>(self, pipe);
        }
        with_element!(self.dtype, T: Float => kernel::run::<B, T>(self, pipe))
    }

    fn tensors(&self, random: &mut Rng) -> Tensors {
        if self.dtype == DType::I8 {
            return self.tensors_of::<i8>(random);
        }
        with_element!(self.dtype, T: Float => self.tensors_of::<T>(random))
    }

    fn flaw(&self) -> Flaw {
        use Mistake::{EmptyStart, Misaligned, PartOfAccumulator};
        match self.mistake {
            None => Flaw::None,
            Some(PartOfAccumulator | Misaligned | EmptyStart) => Flaw::OnChip,
            Some(_) => Flaw::Anywhere,
        }
    }
}

/// Rows and columns in the order in which they are stored.
fn stored<X>([rows, cols]: [X; 2], is_transposed: bool) -> [X; 2] {
    if is_transposed {
        [cols, rows]
    } else {
        [rows, cols]
    }
}
