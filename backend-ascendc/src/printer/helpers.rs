//! The C++ functions that a kernel may call besides the vendor's. Only those it uses are emitted.

use tilepipe_lowering::{Form, Opcode, VectorCall};
use tilepipe_tile::backend::Operation;

pub(super) const COPY_ROWS: &str = include_str!("helpers/copy_rows.h");
pub(super) const SYNC_PIPES: &str = include_str!("helpers/sync_pipes.h");
pub(super) const FROM_BITS: &str = include_str!("helpers/from_bits.h");
pub(super) const PRINT_ROWS: &str = include_str!("helpers/print_rows.h");

/// The definition of a vector call that is not one of the vendor's own.
pub(super) fn of_call(call: &VectorCall) -> Option<&'static str> {
    match call.opcode {
        Opcode::Copy if matches!(call.form, Form::Count(_)) => {
            Some(include_str!("helpers/copy_elements.h"))
        }
        Opcode::MergeRuns => Some(include_str!("helpers/merge_runs.h")),
        Opcode::TakeIndices => Some(include_str!("helpers/take_indices.h")),
        Opcode::KeepLanes => Some(include_str!("helpers/keep_lanes.h")),
        Opcode::TransposeRows => Some(include_str!("helpers/transpose_rows.h")),
        _ => None,
    }
}

/// The function for an operation that has no safe operator, and its definition for the cores.
/// `host.h` defines the same for the host.
pub(super) fn arithmetic(operation: Operation) -> (&'static str, &'static str) {
    macro_rules! function {
        ($name:literal, $result:literal) => {
            (
                $name,
                concat!(
                    "__aicore__ inline int64_t ",
                    $name,
                    "(int64_t a, int64_t b) { return ",
                    $result,
                    "; }"
                ),
            )
        };
    }
    match operation {
        Operation::Min => function!("MinOf", "a < b ? a : b"),
        Operation::Max => function!("MaxOf", "a > b ? a : b"),
        Operation::Div => function!("Quotient", "b == 0 ? 0 : a / b"),
        Operation::Rem => function!("Remainder", "b == 0 ? 0 : a % b"),
        Operation::DivCeil => function!("DivUp", "b == 0 ? 0 : (a + b - 1) / b"),
        other => unreachable!("{other:?} has an operator"),
    }
}
