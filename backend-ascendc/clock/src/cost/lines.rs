//! The time of the vector instructions that sort, pack and transpose.

use tilepipe_lowering::{BLOCK, Form, Opcode, SORTED_RUN, Stride, VectorCall};

use super::banks::{self, Walk};
use super::{Cost, VectorShape};
use crate::a2;

/// `None` for any other instruction.
pub(super) fn cost(call: &VectorCall, shape: VectorShape) -> Option<Cost> {
    let count = f64::from(shape.lanes) * f64::from(shape.repeats);
    let cycles = match (call.opcode, &call.form) {
        (Opcode::Sort32, _) => count * SORTED_RUN as f64 / a2::SORT_RATE,
        (Opcode::MergeRuns, _) => count / a2::SORT_RATE,
        (Opcode::TakeIndices | Opcode::KeepLanes, _) => count / a2::PACK_RATE,
        (Opcode::TransposeRows, Form::Repeat { strides, .. }) => {
            return Some(transpose(call, strides, shape));
        }
        _ => return None,
    };
    Some(Cost::new(a2::VECTOR_START + cycles, 0.0))
}

/// A repeat reads a block of each of 16 rows, so an even pitch crowds them into few bank groups.
fn transpose(call: &VectorCall, strides: &[Stride], shape: VectorShape) -> Cost {
    let [write, read] = [0, 1].map(|operand| Walk {
        first: shape.addresses[operand] as usize / BLOCK,
        per_repeat: 16,
        stride: strides[operand],
    });
    let repeats = shape.repeats as usize;
    let cycles = banks::cycles(&[read], Some(write), repeats, a2::TRANSPOSE_REPEAT);
    // Bytes take a call for each quarter of their square.
    let calls = if call.destination.format.size() == 1 {
        4.0
    } else {
        1.0
    };
    Cost {
        cycles: calls * (a2::VECTOR_START + a2::ADDRESS_LISTS + cycles),
        latency: 0.0,
        conflicts: calls * (cycles - a2::TRANSPOSE_REPEAT * repeats as f64),
    }
}
