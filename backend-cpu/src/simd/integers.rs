//! Integers of every width, to and from lanes of `i32`.
//!
//! A load or a store covers the first `count` lanes, and is fastest when that is the constant `WIDTH`.

use tilepipe_tile::DType;

use super::{MAX_WIDTH, Simd, partial};

/// Reads one integer. An `i64` saturates.
///
/// # Safety
///
/// `pointer` is readable for an element of `dtype`.
#[inline(always)]
pub unsafe fn read(pointer: *const u8, dtype: DType) -> i32 {
    // SAFETY: the caller's promise.
    unsafe {
        match dtype {
            DType::I32 => pointer.cast::<i32>().read_unaligned(),
            DType::I8 => pointer.cast::<i8>().read().into(),
            DType::U8 => pointer.read().into(),
            DType::I64 => {
                let wide = pointer.cast::<i64>().read_unaligned();
                wide.clamp(i32::MIN.into(), i32::MAX.into()) as i32
            }
            DType::F32 | DType::F16 | DType::Bf16 | DType::Bool => unreachable!("not an integer"),
        }
    }
}

/// Loads integers. An `i64` saturates.
///
/// # Safety
///
/// `pointer` is readable for `count` elements of `dtype`, and `count <= WIDTH`.
#[inline(always)]
pub unsafe fn load<S: Simd>(simd: S, pointer: *const u8, dtype: DType, count: usize) -> S::Int {
    let is_signed = matches!(dtype, DType::I8);
    // SAFETY: the caller vouches for `count` elements, and a partial copy holds a whole register.
    unsafe {
        match dtype {
            DType::I32 if count == S::WIDTH => simd.load_int(pointer),
            DType::I32 => simd.to_bits(simd.load_float_partial(pointer, DType::F32, count)),
            DType::I8 | DType::U8 if count == S::WIDTH => simd.load_bytes(pointer, is_signed),
            DType::I8 | DType::U8 => {
                simd.load_bytes(partial::read(pointer, count).as_ptr().cast(), is_signed)
            }
            DType::I64 => {
                let mut lanes = [0; MAX_WIDTH];
                for (index, lane) in lanes[..count].iter_mut().enumerate() {
                    *lane = read(pointer.add(index * dtype.size()), dtype);
                }
                simd.load_int_array(&lanes)
            }
            DType::F32 | DType::F16 | DType::Bf16 | DType::Bool => unreachable!("not an integer"),
        }
    }
}

/// Stores integers. A byte saturates.
///
/// # Safety
///
/// `pointer` is aligned and writable for `count` elements of `dtype`, and `count <= WIDTH`.
#[inline(always)]
pub unsafe fn store<S: Simd>(simd: S, pointer: *mut u8, dtype: DType, value: S::Int, count: usize) {
    // SAFETY: the caller vouches for `count` elements, and a partial copy holds a whole register.
    unsafe {
        match dtype {
            DType::I32 if count == S::WIDTH => simd.store_int(pointer, value),
            DType::I32 => simd.store_int_partial(pointer, value, count),
            DType::I8 | DType::U8 => {
                let least = if matches!(dtype, DType::I8) { -128 } else { 0 };
                let value = simd.max_int(value, simd.splat_int(least));
                let value = simd.min_int(value, simd.splat_int(least + 255));
                if count == S::WIDTH {
                    return simd.store_bytes(pointer, value);
                }
                let mut copy = partial::EMPTY;
                simd.store_bytes(copy.as_mut_ptr().cast(), value);
                partial::write(pointer, &copy, count);
            }
            DType::I64 => {
                for (index, &lane) in simd.to_int_array(value)[..count].iter().enumerate() {
                    pointer.cast::<i64>().add(index).write(lane.into());
                }
            }
            DType::F32 | DType::F16 | DType::Bf16 | DType::Bool => unreachable!("not an integer"),
        }
    }
}

/// Loads 4-bit integers from number `first` of a row, in which the low half of a byte comes first.
///
/// # Safety
///
/// The bytes of `row` that hold those `count` numbers are readable, and `count <= WIDTH`.
#[inline(always)]
pub unsafe fn load_nibbles<S: Simd>(simd: S, row: *const u8, first: usize, count: usize) -> S::Int {
    let (start, mut bytes) = (row.wrapping_add(first / 2), [0; 16]);
    // SAFETY: these are the bytes that the caller vouches for, of which there are at most 9.
    let word = unsafe {
        if first.is_multiple_of(2) {
            start.copy_to_nonoverlapping(bytes.as_mut_ptr(), count.div_ceil(2));
            u128::from_le_bytes(bytes) as u64
        } else {
            start.copy_to_nonoverlapping(bytes.as_mut_ptr(), count / 2 + 1);
            (u128::from_le_bytes(bytes) >> 4) as u64
        }
    };
    let mut words = simd.splat_int(word as i32);
    if S::WIDTH > 8 {
        let high = simd.splat_int((word >> 32) as i32);
        words = simd.select_int(simd.first_lanes(8), words, high);
    }
    // Each lane's number moves to the top, and then down with its sign.
    const TO_TOP: [i32; MAX_WIDTH] = [28, 24, 20, 16, 12, 8, 4, 0, 28, 24, 20, 16, 12, 8, 4, 0];
    let top = simd.shift_left(words, simd.load_int_array(&TO_TOP));
    simd.shift_right(top, simd.splat_int(28))
}
