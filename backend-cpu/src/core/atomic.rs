//! Stores that combine with what is there.
#![allow(unsafe_code)]

use tilepipe_tile::{Atomic, DType, Float, with_element};

use crate::matrix::Matrix;

/// # Safety
///
/// `to` is writable and `from` readable, with one shape and no overlap. They have one type, or
/// `from` is `f32` and `to` a float.
pub unsafe fn combine(mode: Atomic, to: Matrix, from: Matrix) {
    let integers = |old: i32, new: i32| match mode {
        Atomic::Add => old.wrapping_add(new),
        Atomic::Max => old.max(new),
        Atomic::Min => old.min(new),
    };
    // SAFETY: the caller's promise, and each arm names the matrices' own types.
    unsafe {
        match to.dtype {
            DType::F32 | DType::F16 | DType::Bf16 => with_element!(to.dtype, F: Float => {
                if from.dtype == to.dtype {
                    each(to, from, |old, new| floats::<F>(mode, old, new))
                } else {
                    each(to, from, |old, new| floats(mode, old, F::narrow(new)))
                }
            }),
            DType::I32 => each(to, from, integers),
            DType::I8 | DType::U8 | DType::I64 | DType::Bool => {
                unreachable!("the language refuses other atomic stores")
            }
        }
    }
}

fn floats<T: Float>(mode: Atomic, old: T, new: T) -> T {
    match mode {
        Atomic::Add => T::narrow(old.widen() + new.widen()),
        Atomic::Max if new > old => new,
        Atomic::Min if new < old => new,
        _ if new.is_nan() => new,
        _ => old,
    }
}

unsafe fn each<T: Copy, U: Copy>(to: Matrix, from: Matrix, combine: impl Fn(T, U) -> T) {
    for row in 0..to.rows {
        for col in 0..to.cols {
            let element = to.at(row, col).cast::<T>().cast_mut();
            // SAFETY: the terms of `combine`.
            unsafe {
                element.write(combine(
                    element.read(),
                    from.at(row, col).cast::<U>().read(),
                ))
            }
        }
    }
}
