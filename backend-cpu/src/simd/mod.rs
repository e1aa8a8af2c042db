//! A thin layer over `std::arch`.
//!
//! Each instruction set is a token type that only a successful CPU check can make. Code is written
//! once over [`Simd`], as a [`Task`], and [`Isa::dispatch`] runs it compiled for the chosen set.
//! Everything between [`Task::run`] and the token's methods must be `#[inline(always)]` and free of
//! closures, or it is compiled without the instruction set.
#![allow(unsafe_code)]

#[cfg(target_arch = "x86_64")]
mod avx2;
#[cfg(target_arch = "x86_64")]
mod avx512;
mod dot;
pub mod integers;
mod isa;
mod math;
#[cfg(target_arch = "aarch64")]
mod neon;
mod partial;
mod portable;
#[cfg(test)]
mod tests;

pub use dot::ByteDots;
pub use isa::{Isa, IsaError};
use tilepipe_tile::DType;
use tilepipe_tile::expr::{Comparison, Lanes};

/// The most lanes that any instruction set has.
pub const MAX_WIDTH: usize = 16;

static LANE_NUMBERS: [i32; MAX_WIDTH] = [0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15];

/// Work that is written once for every instruction set.
pub trait Task {
    /// What the work returns.
    type Output;

    /// Does the work. Implementations must be `#[inline(always)]`.
    fn run<S: Simd>(self, simd: S) -> Self::Output;
}

/// An instruction set that this CPU has.
///
/// A `dtype` is one of `F32`, `F16` and `Bf16`, and should be a constant after inlining.
///
/// # Safety of loads and stores
///
/// The pointer must be valid for `WIDTH` elements, and for a store aligned for their type. The
/// partial forms need `count <= WIDTH`, touch only `count` elements, and load the other lanes as zero.
pub trait Simd: Lanes + ByteDots + Send + Sync + 'static {
    /// Lanes in a register.
    const WIDTH: usize;
    /// Vector registers.
    const REGISTERS: usize;
    /// Whether some CPUs with this set have [`dot_pairs`](Self::dot_pairs).
    const MAY_HAVE_PAIRS: bool = false;

    /// Runs `task` in a function of its own that is compiled for this instruction set.
    fn enter<T: Task>(self, task: T) -> T::Output;

    /// Loads and widens floats.
    unsafe fn load_float(self, pointer: *const u8, dtype: DType) -> Self::Float;
    /// Stores floats, rounded to the nearest, ties to even. A NaN stays a NaN.
    unsafe fn store_float(self, pointer: *mut u8, dtype: DType, value: Self::Float);
    /// Loads bytes as integers from 0 to 255, or from -128 to 127 if `is_signed`.
    unsafe fn load_bytes(self, pointer: *const u8, is_signed: bool) -> Self::Int;
    /// Stores the low byte of each lane.
    unsafe fn store_bytes(self, pointer: *mut u8, value: Self::Int);

    /// Whether any lane is set.
    fn any(self, mask: Self::Mask) -> bool;
    /// The sum of the lanes, in a fixed order.
    fn reduce_sum(self, value: Self::Float) -> f32;
    /// Stores the sum of each of four registers, as four `f32`.
    unsafe fn store_four_sums(self, pointer: *mut f32, values: [Self::Float; 4]);
    /// Transposes the square that the first `WIDTH` registers hold.
    fn transpose(self, rows: &mut [Self::Float; MAX_WIDTH]);

    /// Adds to each lane of `sum` the products of the two `bf16` in that lane of `a` and of `b`.
    /// Subnormal factors and sums count as zero.
    ///
    /// # Safety
    ///
    /// [`Isa::has_pairs`] holds.
    unsafe fn dot_pairs(self, _a: Self::Float, _b: Self::Float, _sum: Self::Float) -> Self::Float {
        unreachable!("this instruction set has no pairs")
    }

    /// Two registers of `bf16` as two registers of pairs, with `even`'s first in each pair.
    /// Only where [`MAY_HAVE_PAIRS`](Self::MAY_HAVE_PAIRS).
    fn interleave(self, _even: Self::Float, _odd: Self::Float) -> [Self::Float; 2] {
        unreachable!("this instruction set has no pairs")
    }

    /// For each index, that lane of `low` followed by `high`. Indices wrap round.
    #[inline(always)]
    fn permute(self, low: Self::Float, high: Self::Float, indices: Self::Int) -> Self::Float {
        let table = [self.to_array(low), self.to_array(high)];
        let lane =
            |index: i32| table[index as usize / Self::WIDTH % 2][index as usize % Self::WIDTH];
        self.load_array(&self.to_int_array(indices).map(lane))
    }

    /// Loads `count` values of `f32` from every other element. Those between are not touched, as
    /// they may be another thread's.
    #[inline(always)]
    unsafe fn load_every_other(self, pointer: *const u8, count: usize) -> Self::Float {
        let mut values = [0.0; MAX_WIDTH];
        for (lane, value) in values[..count].iter_mut().enumerate() {
            // SAFETY: the caller vouches for these elements.
            *value = unsafe { pointer.cast::<f32>().add(2 * lane).read() };
        }
        self.load_array(&values)
    }

    /// Loads and widens `count` floats.
    #[inline(always)]
    unsafe fn load_float_partial(
        self,
        pointer: *const u8,
        dtype: DType,
        count: usize,
    ) -> Self::Float {
        // SAFETY: the caller vouches for `count` elements, and the copy holds a whole register.
        unsafe {
            let copy = partial::read(pointer, count * dtype.size());
            self.load_float(copy.as_ptr().cast(), dtype)
        }
    }

    /// Stores `count` floats.
    #[inline(always)]
    unsafe fn store_float_partial(
        self,
        pointer: *mut u8,
        dtype: DType,
        value: Self::Float,
        count: usize,
    ) {
        let mut copy = partial::EMPTY;
        // SAFETY: the copy holds a whole register, and the caller vouches for `count` elements.
        unsafe {
            self.store_float(copy.as_mut_ptr().cast(), dtype, value);
            partial::write(pointer, &copy, count * dtype.size());
        }
    }

    /// Like [`store_float`](Self::store_float), but past the caches where that is possible.
    ///
    /// `pointer` must also be aligned to `WIDTH` elements, and this thread must call
    /// [`fence`](Self::fence) before anything else touches that memory.
    #[inline(always)]
    unsafe fn stream_float(self, pointer: *mut u8, dtype: DType, value: Self::Float) {
        // SAFETY: the caller promises more than a plain store needs.
        unsafe { self.store_float(pointer, dtype, value) }
    }

    /// Stores two registers as 16-bit floats. If `is_streamed`, the terms of
    /// [`stream_float`](Self::stream_float) hold, with `pointer` aligned to both together.
    #[inline(always)]
    unsafe fn store_halves(
        self,
        pointer: *mut u8,
        dtype: DType,
        values: [Self::Float; 2],
        is_streamed: bool,
    ) {
        // SAFETY: the caller vouches for two registers of elements.
        unsafe {
            let second = pointer.add(2 * Self::WIDTH);
            if is_streamed {
                self.stream_float(pointer, dtype, values[0]);
                self.stream_float(second, dtype, values[1]);
            } else {
                self.store_float(pointer, dtype, values[0]);
                self.store_float(second, dtype, values[1]);
            }
        }
    }

    /// Orders this thread's streaming stores before its later accesses.
    #[inline(always)]
    fn fence(self) {}

    /// Loads `i32`s.
    #[inline(always)]
    unsafe fn load_int(self, pointer: *const u8) -> Self::Int {
        // SAFETY: the caller's promise; an `f32` load keeps every bit.
        self.to_bits(unsafe { self.load_float(pointer, DType::F32) })
    }

    /// Stores `i32`s.
    #[inline(always)]
    unsafe fn store_int(self, pointer: *mut u8, value: Self::Int) {
        // SAFETY: the caller's promise; an `f32` store keeps every bit.
        unsafe { self.store_float(pointer, DType::F32, self.with_bits(value)) }
    }

    /// Stores `count` `i32`s.
    #[inline(always)]
    unsafe fn store_int_partial(self, pointer: *mut u8, value: Self::Int, count: usize) {
        // SAFETY: the caller's promise.
        unsafe { self.store_float_partial(pointer, DType::F32, self.with_bits(value), count) }
    }

    /// Loads `bool`s.
    #[inline(always)]
    unsafe fn load_mask(self, pointer: *const u8) -> Self::Mask {
        // SAFETY: the caller's promise.
        let bytes = unsafe { self.load_bytes(pointer, false) };
        self.compare_int(Comparison::Greater, bytes, self.splat_int(0))
    }

    /// Stores `bool`s.
    #[inline(always)]
    unsafe fn store_mask(self, pointer: *mut u8, value: Self::Mask) {
        let bytes = self.select_int(value, self.splat_int(1), self.splat_int(0));
        // SAFETY: the caller's promise.
        unsafe { self.store_bytes(pointer, bytes) }
    }

    /// Loads `count` `bool`s.
    #[inline(always)]
    unsafe fn load_mask_partial(self, pointer: *const u8, count: usize) -> Self::Mask {
        // SAFETY: the caller vouches for `count` bytes, and the copy holds a whole register.
        unsafe { self.load_mask(partial::read(pointer, count).as_ptr().cast()) }
    }

    /// Stores `count` `bool`s.
    #[inline(always)]
    unsafe fn store_mask_partial(self, pointer: *mut u8, value: Self::Mask, count: usize) {
        let mut copy = partial::EMPTY;
        // SAFETY: the copy holds a whole register, and the caller vouches for `count` bytes.
        unsafe {
            self.store_mask(copy.as_mut_ptr().cast(), value);
            partial::write(pointer, &copy, count);
        }
    }

    /// Asks for a cache line to be brought into the first-level cache. Any address will do.
    #[inline(always)]
    fn prefetch(self, _pointer: *const u8) {}

    /// Asks for a cache line to be brought into the second-level cache. Any address will do.
    #[inline(always)]
    fn prefetch_far(self, _pointer: *const u8) {}

    /// A bit for each lane, of which the first lane's is the lowest.
    #[inline(always)]
    fn bits(self, mask: Self::Mask) -> u32 {
        let weights = self.shift_left(self.splat_int(1), self.iota());
        let lanes = self.to_int_array(self.select_int(mask, weights, self.splat_int(0)));
        let mut bits = 0;
        for lane in &lanes[..Self::WIDTH] {
            bits |= lane.cast_unsigned();
        }
        bits
    }

    /// Each lane's number.
    #[inline(always)]
    fn iota(self) -> Self::Int {
        self.load_int_array(&LANE_NUMBERS)
    }

    /// Set in the first `count` lanes, where `count <= WIDTH`.
    #[inline(always)]
    fn first_lanes(self, count: usize) -> Self::Mask {
        self.compare_int(Comparison::Less, self.iota(), self.splat_int(count as i32))
    }

    /// The lanes, followed by zeros.
    #[inline(always)]
    fn to_array(self, value: Self::Float) -> [f32; MAX_WIDTH] {
        let mut array = [0.0; MAX_WIDTH];
        // SAFETY: the array holds the widest register.
        unsafe { self.store_float(array.as_mut_ptr().cast(), DType::F32, value) };
        array
    }

    /// The first `WIDTH` values.
    #[inline(always)]
    fn load_array(self, array: &[f32; MAX_WIDTH]) -> Self::Float {
        // SAFETY: the array holds the widest register.
        unsafe { self.load_float(array.as_ptr().cast(), DType::F32) }
    }

    /// The lanes, followed by zeros.
    #[inline(always)]
    fn to_int_array(self, value: Self::Int) -> [i32; MAX_WIDTH] {
        bytemuck::cast(self.to_array(self.with_bits(value)))
    }

    /// The first `WIDTH` values.
    #[inline(always)]
    fn load_int_array(self, array: &[i32; MAX_WIDTH]) -> Self::Int {
        // SAFETY: the array holds the widest register.
        unsafe { self.load_int(array.as_ptr().cast()) }
    }

    /// The largest lane, or NaN if any is NaN.
    fn reduce_max(self, value: Self::Float) -> f32;
}

/// Defines methods that are one expression over intrinsics that touch no memory.
macro_rules! register_methods {
    ($(fn $name:ident($($argument:ident: $kind:ty),*) -> $result:ty = $body:expr;)*) => {$(
        #[inline(always)]
        fn $name(self, $($argument: $kind),*) -> $result {
            // SAFETY: `self` proves that the CPU has these instructions.
            unsafe { $body }
        }
    )*};
}
use register_methods;
