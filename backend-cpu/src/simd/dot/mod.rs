//! Dot products of `i8`, for the integer multiply.
//!
//! Each 32-bit lane holds neighbours along the inner dimension: a *quad* of four bytes where the
//! CPU has an instruction for those, else a *pair* of two bytes widened to `i16`. Sums wrap.

#[cfg(target_arch = "aarch64")]
mod neon;
mod portable;
#[cfg(test)]
mod tests;
#[cfg(target_arch = "x86_64")]
mod x86;

use tilepipe_tile::expr::Lanes;

/// Where each element of a transposed 4 × 4 matrix comes from.
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
static TRANSPOSED: [u8; 16] = [0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15];

/// The part of [`Simd`](super::Simd) that multiplies bytes. Its loads need no alignment.
pub trait ByteDots: Lanes {
    /// Whether the multiply is compiled for quads.
    const MAY_HAVE_QUADS: bool = true;
    /// Whether [`dot_i8`](Self::dot_i8) reads `b` as unsigned, as VNNI does. Then
    /// [`bias_quads`](Self::bias_quads) adds 128 to it, and each sum is too large by 128 times
    /// the sum of its `a`.
    const BIASES_QUADS: bool = true;

    /// Whether this CPU has [`dot_i8`](Self::dot_i8).
    fn has_quads(self) -> bool;

    /// Adds to each lane of `sum` the products of the pairs in that lane of `a` and of `b`.
    fn dot_i16(self, a: Self::Int, b: Self::Int, sum: Self::Int) -> Self::Int;

    /// Adds to each lane of `sum` the products of the quads in that lane of `a` and of `b`.
    ///
    /// # Safety
    ///
    /// [`has_quads`](Self::has_quads) holds, or this is the portable set.
    unsafe fn dot_i8(self, a: Self::Int, b: Self::Int, sum: Self::Int) -> Self::Int;

    /// Adds to each `i16` of `sums` the products of the two bytes in its place in `a`, which are
    /// signed, and in `b`, which are from 0 to 15. Eight such steps from zero cannot overflow.
    fn dot_nibbles(self, a: Self::Int, b: Self::Int, sums: Self::Int) -> Self::Int;

    /// The high byte of each 16 bits, as a number from 0 to 255.
    #[inline(always)]
    fn high_bytes(self, words: Self::Int) -> Self::Int {
        let shifted = self.shift_right(words, self.splat_int(8));
        self.and_int(shifted, self.splat_int(0x00ff_00ff))
    }

    /// Quads of `i8` as the `b` of [`dot_i8`](Self::dot_i8).
    fn bias_quads(self, quads: Self::Int) -> Self::Int;

    /// Pairs of consecutive bytes.
    ///
    /// # Safety
    ///
    /// Two bytes for each lane are readable.
    unsafe fn load_i8_pairs(self, pointer: *const u8) -> Self::Int;

    /// Quads of consecutive bytes.
    ///
    /// # Safety
    ///
    /// Four bytes for each lane are readable.
    #[inline(always)]
    unsafe fn load_i8_quads(self, pointer: *const u8) -> Self::Int {
        // SAFETY: the caller's promise, and any bits are a valid register.
        unsafe { pointer.cast::<Self::Int>().read_unaligned() }
    }

    /// For each lane, the pair in that column of two rows that are `row_bytes` apart.
    ///
    /// # Safety
    ///
    /// In each row, a byte for each lane is readable.
    unsafe fn load_two_rows(self, pointer: *const u8, row_bytes: isize) -> Self::Int;

    /// For each lane, the quad in that column of four rows that are `row_bytes` apart.
    ///
    /// # Safety
    ///
    /// In each row, a byte for each lane is readable.
    unsafe fn load_four_rows(self, pointer: *const u8, row_bytes: isize) -> Self::Int;
}

/// The `T` at the start of each of `N` rows.
///
/// # Safety
///
/// Those bytes are readable, and any bits are a valid `T`.
#[inline(always)]
unsafe fn read_rows<T: Copy, const N: usize>(pointer: *const u8, row_bytes: isize) -> [T; N] {
    // SAFETY: the caller's promise.
    unsafe {
        let mut rows = [pointer.cast::<T>().read_unaligned(); N];
        for (index, row) in rows.iter_mut().enumerate().skip(1) {
            *row = pointer
                .offset(index as isize * row_bytes)
                .cast::<T>()
                .read_unaligned();
        }
        rows
    }
}
