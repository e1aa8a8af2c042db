//! What differs between products of floats and of bytes.

use tilepipe_tile::Scale;
use tilepipe_tile::position::InUb;
use tilepipe_tile::prelude::*;

/// The type of a factor or of a sum.
pub trait Number: Element {
    fn of(value: i8) -> Self;

    /// `to = from + 1`
    fn increment<B: Backend>(
        core: Core<'_, B, Vector>,
        to: View<'_, B, Self, impl InUb>,
        from: View<'_, B, Self, VecCalc>,
    );
}

macro_rules! numbers {
    ($($type:ty: $of:expr, $one:literal;)*) => {$(
        impl Number for $type {
            fn of(value: i8) -> Self {
                $of(value)
            }

            fn increment<B: Backend>(
                core: Core<'_, B, Vector>,
                to: View<'_, B, Self, impl InUb>,
                from: View<'_, B, Self, VecCalc>,
            ) {
                core.set(to, from + $one);
            }
        }
    )*};
}

numbers! {
    f32: Self::from, 1.0;
    f16: Self::from, 1.0;
    bf16: Self::from, 1.0;
    i32: Self::from, 1;
    // From -128 to 127, the extremes included.
    i8: |value: i8| value.saturating_mul(43), 1;
}

/// The type of a sum, and its ways out of the accumulator.
pub trait Total: Number {
    /// Copies `sums` to `scaled`, if they can be scaled.
    fn scale<B: Backend>(
        _: Core<'_, B, Cube>,
        _scaled: View<'_, B, i8, Gm, ReadWrite>,
        _sums: View<'_, B, Self, Co1>,
        _: Scale<'_, B, i8>,
    ) {
    }

    /// Whether the element of `tensor` at `index` is above 0.
    fn is_positive<B: Backend>(
        cube: Core<'_, B, Cube>,
        tensor: &Global<B, Self, ReadWrite>,
        index: [Int<B>; 2],
    ) -> RuntimeBool<B>;
}

impl Total for f32 {
    fn is_positive<B: Backend>(
        cube: Core<'_, B, Cube>,
        tensor: &Global<B, Self, ReadWrite>,
        index: [Int<B>; 2],
    ) -> RuntimeBool<B> {
        cube.read(tensor, index).gt(0.0)
    }
}

impl Total for i32 {
    fn scale<B: Backend>(
        cube: Core<'_, B, Cube>,
        scaled: View<'_, B, i8, Gm, ReadWrite>,
        sums: View<'_, B, Self, Co1>,
        scale: Scale<'_, B, i8>,
    ) {
        cube.copy_scaled(scaled, sums, scale);
    }

    fn is_positive<B: Backend>(
        cube: Core<'_, B, Cube>,
        tensor: &Global<B, Self, ReadWrite>,
        index: [Int<B>; 2],
    ) -> RuntimeBool<B> {
        cube.read(tensor, index).gt(0)
    }
}
