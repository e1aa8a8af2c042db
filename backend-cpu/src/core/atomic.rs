//! Stores that combine with what is there.
#![allow(unsafe_code)]

use tilepipe_tile::{Atomic, DType, Float, bf16, f16};

use crate::matrix::Matrix;

/// # Safety
///
/// `to` is writable and `from` readable, with one shape and no overlap. They have one type, or
/// `from` is `f32` and `to` a float.
pub unsafe fn combine(mode: Atomic, to: Matrix, from: Matrix) {
    let integers = |old: i32, new: i32| match mode {
        Atomic::Add => old.wrapping_add(new),
        Atomic::Max => old.max(new),
        _ => old.min(new),
    };
    // SAFETY: the caller's promise, and each arm names the matrices' own types.
    unsafe {
        match (to.dtype, from.dtype) {
            (DType::F32, _) => each(to, from, |old, new: f32| floats::<f32>(mode, old, new)),
            (DType::F16, DType::F16) => each(to, from, |old, new| floats::<f16>(mode, old, new)),
            (DType::Bf16, DType::Bf16) => each(to, from, |old, new| floats::<bf16>(mode, old, new)),
            (DType::F16, _) => each(to, from, |old, new| floats(mode, old, f16::narrow(new))),
            (DType::Bf16, _) => each(to, from, |old, new| floats(mode, old, bf16::narrow(new))),
            (DType::I32, _) => each(to, from, integers),
            _ => unreachable!("the language refuses other atomic stores"),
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
