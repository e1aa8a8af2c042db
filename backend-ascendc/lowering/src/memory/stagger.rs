//! Pads buffers in UB against bank conflicts.
//!
//! Consecutive blocks lie in 16 bank groups in turn, and a repeat covers 8 blocks. Two operands
//! therefore never meet in a group if they start half a turn apart.

use crate::{BLOCK, Buffer};

/// The bytes after which the bank groups repeat.
const TURN: usize = 16 * BLOCK;

/// A shorter buffer is done in a few repeats, so its conflicts do not count.
const LARGE: usize = 4 * TURN;

/// Starts each large buffer half a turn after the large one before it, while `spare` bytes last.
/// Neighbours in the order of declaration are the likeliest operands of one instruction.
pub(super) fn stagger(buffers: &mut [&mut Buffer], mut spare: usize) {
    let large: Vec<_> = (0..buffers.len())
        .filter(|&index| buffers[index].bytes >= LARGE)
        .collect();
    for pair in large.windows(2) {
        let between = buffers[pair[0]..pair[1]].iter();
        let distance: usize = between.map(|buffer| buffer.count * buffer.bytes).sum();
        let buffer = &mut buffers[pair[0]];
        let miss =
            |padding: &usize| ((distance + buffer.count * padding) % TURN).abs_diff(TURN / 2);
        let paddings = (0..TURN).step_by(BLOCK);
        let fitting = paddings.filter(|padding| buffer.count * padding <= spare);
        let padding = fitting.min_by_key(miss).unwrap_or(0);
        buffer.bytes += padding;
        spare -= buffer.count * padding;
    }
}
