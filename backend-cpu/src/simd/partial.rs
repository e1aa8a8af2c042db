//! Tails for instruction sets without masked loads and stores: through a register-sized copy.
//!
//! These stay out of line, since every statement loop has a tail and few spend time in it.

use std::ptr;

use super::MAX_WIDTH;

/// Room for the widest register.
pub type Register = [u32; MAX_WIDTH];

pub const EMPTY: Register = [0; MAX_WIDTH];

/// The first `bytes` bytes at `pointer`, followed by zeros.
///
/// # Safety
///
/// `pointer` is readable for `bytes`, which is at most a register's size.
#[inline(never)]
pub unsafe fn read(pointer: *const u8, bytes: usize) -> Register {
    let mut copy = EMPTY;
    // SAFETY: the caller's promise.
    unsafe { ptr::copy_nonoverlapping(pointer, copy.as_mut_ptr().cast(), bytes) };
    copy
}

/// Writes the first `bytes` bytes of `copy`.
///
/// # Safety
///
/// `pointer` is writable for `bytes`, which is at most a register's size.
#[inline(always)]
pub unsafe fn write(pointer: *mut u8, copy: &Register, bytes: usize) {
    // SAFETY: the caller's promise.
    unsafe { ptr::copy_nonoverlapping(copy.as_ptr().cast(), pointer, bytes) };
}
