//! The time of the cube side's work on the chip.

use tilepipe_lowering::Format;
use tilepipe_tile::Memory;

use super::Cost;
use crate::a2;

/// The side of a fractal.
const SIDE: usize = 16;

pub const FRACTAL_BYTES: usize = 512;

/// One call that moves `bytes` from L1 to `memory`.
pub fn load(memory: Option<Memory>, bytes: usize) -> Cost {
    let rate = match memory {
        Some(Memory::L0A) => a2::L0A_RATE,
        Some(Memory::L0B) => a2::L0B_RATE,
        _ => a2::BIAS_RATE,
    };
    Cost::new(a2::MTE1_START + bytes as f64 / rate, a2::MTE1_LATENCY)
}

/// In a cycle the cube multiplies 16 × `k` × 16, with `k` 32 in `i8`, 16 in a 16-bit type and 4 in `f32`.
pub fn multiply(format: Format, [m, k, n]: [usize; 3]) -> Cost {
    let per_cycle = if format == Format::F32 {
        4
    } else {
        format.per_block()
    };
    let steps = k.next_multiple_of(format.per_block()) / per_cycle;
    let cycles = m.div_ceil(SIDE) * n.div_ceil(SIDE) * steps;
    Cost::new(a2::CUBE_START + cycles as f64, a2::CUBE_LATENCY)
}

/// Whether the next product onto the same accumulator must wait for this one's results.
pub fn is_small([m, _, n]: [usize; 3]) -> bool {
    (m / SIDE) * (n / SIDE) < 10
}

/// The bytes of a matrix whose lengths are both padded to whole fractal sides.
pub fn padded_bytes(format: Format, [rows, cols]: [usize; 2]) -> usize {
    rows.next_multiple_of(SIDE) * cols.next_multiple_of(SIDE) * format.size()
}
