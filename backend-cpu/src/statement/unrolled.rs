//! Two registers as one, so that a loop pays for its branches and its prefetch half as often, and
//! has two independent chains of arithmetic.

use tilepipe_tile::DType;
use tilepipe_tile::backend::{Operands, Spread, Tagged};
use tilepipe_tile::expr::{Axis, Comparison, Lanes, Rounding};

use super::cursor::Cursor;
use crate::simd::Simd;

#[derive(Clone, Copy)]
pub struct Unrolled<S>(pub S);

/// Defines methods that apply the same method to each half.
macro_rules! by_halves {
    ($($name:ident($($shared:ident: $type:ty),*; $($argument:ident: $kind:ident),*) -> $result:ident;)*) => {$(
        #[inline(always)]
        fn $name(self, $($shared: $type,)* $($argument: Self::$kind),*) -> Self::$result {
            [
                self.0.$name($($shared,)* $($argument[0]),*),
                self.0.$name($($shared,)* $($argument[1]),*),
            ]
        }
    )*};
}

impl<S: Simd> Lanes for Unrolled<S> {
    type Float = [S::Float; 2];
    type Int = [S::Int; 2];
    type Mask = [S::Mask; 2];

    by_halves! {
        splat(value: f32;) -> Float;
        add(; a: Float, b: Float) -> Float;
        sub(; a: Float, b: Float) -> Float;
        mul(; a: Float, b: Float) -> Float;
        div(; a: Float, b: Float) -> Float;
        mul_add(; a: Float, b: Float, c: Float) -> Float;
        max(; a: Float, b: Float) -> Float;
        min(; a: Float, b: Float) -> Float;
        abs(; a: Float) -> Float;
        neg(; a: Float) -> Float;
        sqrt(; a: Float) -> Float;
        exp(; a: Float) -> Float;
        ln(; a: Float) -> Float;
        round(rounding: Rounding; a: Float) -> Float;
        compare(comparison: Comparison; a: Float, b: Float) -> Mask;
        select(; mask: Mask, a: Float, b: Float) -> Float;

        splat_int(value: i32;) -> Int;
        add_int(; a: Int, b: Int) -> Int;
        sub_int(; a: Int, b: Int) -> Int;
        mul_int(; a: Int, b: Int) -> Int;
        max_int(; a: Int, b: Int) -> Int;
        min_int(; a: Int, b: Int) -> Int;
        and_int(; a: Int, b: Int) -> Int;
        or_int(; a: Int, b: Int) -> Int;
        xor_int(; a: Int, b: Int) -> Int;
        shift_left(; a: Int, count: Int) -> Int;
        shift_right(; a: Int, count: Int) -> Int;
        compare_int(comparison: Comparison; a: Int, b: Int) -> Mask;
        select_int(; mask: Mask, a: Int, b: Int) -> Int;

        int_to_float(; a: Int) -> Float;
        float_to_int(; a: Float) -> Int;
        to_bits(; a: Float) -> Int;
        with_bits(; bits: Int) -> Float;

        and(; a: Mask, b: Mask) -> Mask;
        or(; a: Mask, b: Mask) -> Mask;
        not(; a: Mask) -> Mask;
    }
}

/// Two whole registers, one after the other.
pub struct Cursors<'a, S>([Cursor<'a, S, false>; 2]);

impl<'a, S: Simd> Cursors<'a, S> {
    /// The row has two registers left from `first`.
    #[inline(always)]
    pub fn new(first: Cursor<'a, S, false>) -> Self {
        let (col, lane) = (first.col + S::WIDTH, S::WIDTH);
        Self([first, Cursor { col, lane, ..first }])
    }

    /// # Safety
    ///
    /// As for [`Cursor::load`].
    #[inline(always)]
    pub unsafe fn load(&self, row: *const u8, dtype: DType) -> [S::Float; 2] {
        // SAFETY: the caller's promise.
        unsafe { [self.0[0].load(row, dtype), self.0[1].load(row, dtype)] }
    }

    /// # Safety
    ///
    /// As for [`Cursor::store`], and a streamed pair is aligned as a whole.
    #[inline(always)]
    pub unsafe fn store(
        &self,
        row: *const u8,
        dtype: DType,
        value: Tagged<Unrolled<S>>,
        is_streamed: bool,
    ) {
        let [first, second] = &self.0;
        let (low, high) = match value {
            // 16-bit floats fill one register between them.
            Tagged::Float(value) if dtype.size() == 2 => {
                let pointer = row.wrapping_add(2 * first.col).cast_mut();
                // SAFETY: the caller's promise.
                return unsafe { first.simd.store_halves(pointer, dtype, value, is_streamed) };
            }
            Tagged::Float([low, high]) => (Tagged::Float(low), Tagged::Float(high)),
            Tagged::Int([low, high]) => (Tagged::Int(low), Tagged::Int(high)),
            Tagged::Mask([low, high]) => (Tagged::Mask(low), Tagged::Mask(high)),
        };
        // SAFETY: the caller's promise.
        unsafe {
            first.store(row, dtype, low, is_streamed);
            second.store(row, dtype, high, is_streamed);
        }
    }
}

impl<S: Simd> Operands<Unrolled<S>> for Cursors<'_, S> {
    #[inline(always)]
    fn lanes(&self) -> Unrolled<S> {
        Unrolled(self.0[0].simd)
    }

    #[inline(always)]
    fn float(&self, slot: usize, dtype: DType, spread: Spread) -> [S::Float; 2] {
        let [first, second] = &self.0;
        [
            first.float(slot, dtype, spread),
            second.float(slot, dtype, spread),
        ]
    }

    #[inline(always)]
    fn int(&self, slot: usize, dtype: DType, spread: Spread) -> [S::Int; 2] {
        [
            self.0[0].int(slot, dtype, spread),
            self.0[1].int(slot, dtype, spread),
        ]
    }

    #[inline(always)]
    fn mask(&self, slot: usize, spread: Spread) -> [S::Mask; 2] {
        [self.0[0].mask(slot, spread), self.0[1].mask(slot, spread)]
    }

    #[inline(always)]
    fn scalar(&self, slot: usize) -> [S::Int; 2] {
        [self.0[0].scalar(slot); 2]
    }

    #[inline(always)]
    fn gather(&self, slot: usize, dtype: DType, [low, high]: [S::Int; 2]) -> [S::Float; 2] {
        [
            self.0[0].gather(slot, dtype, low),
            self.0[1].gather(slot, dtype, high),
        ]
    }

    #[inline(always)]
    fn index(&self, axis: Axis) -> [S::Int; 2] {
        [self.0[0].index(axis), self.0[1].index(axis)]
    }
}
