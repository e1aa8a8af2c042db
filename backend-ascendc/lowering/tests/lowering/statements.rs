//! The instructions that are chosen for expressions and reductions.

use tilepipe_lowering::{Action, Form, Format, Immediate, Source};
use tilepipe_tile::expr::{PerRow, Sum};
use tilepipe_tile::prelude::*;

use crate::support::{instructions, listing, on_tiles, temporary_bytes};

const TILE: [usize; 2] = [32, 128];

/// Each row is a test that `$body` becomes exactly `$expected`.
macro_rules! listings {
    ($($name:ident: $expected:literal, $($tile:ident: $type:ty = $shape:expr),*; |$core:ident| $body:expr;)*) => {$(
        #[test]
        fn $name() {
            let program = on_tiles!($($tile: $type = $shape),*; |$core| $body);
            assert_eq!(listing(&program.unwrap()), $expected);
        }
    )*};
}

listings! {
    one_operation_on_halves_needs_no_cast: "Add",
        a: f16 = TILE, b: f16 = TILE; |core| core.set(a, a + b);
    several_are_rounded_only_once: "Cast Muls Adds Cast",
        a: f16 = TILE; |core| core.set(a, a * 3.0 + 1.0);
    a_constant_that_is_no_half_is_not_rounded: "Cast Muls Cast",
        a: f16 = TILE; |core| core.set(a, a * 0.1);
    bf16_goes_through_f32: "Cast Cast Add Cast",
        a: bf16 = TILE, b: bf16 = TILE; |core| core.set(a, a + b);
    constants_are_scalar_operands: "Adds Muls Muls Adds Maxs",
        a: f32 = TILE; |core| core.set(a, (1.0 - (a - 2.0) / 4.0).max(0.0));
    a_quotient_is_never_approximated: "Duplicate Div",
        a: f32 = TILE; |core| core.set(a, a / 3.0);
    equal_terms_are_computed_once: "Exp Adds Div",
        a: f32 = TILE; |core| core.set(a, a.exp() / (a.exp() + 1.0));
    values_for_each_row_are_computed_once_a_row: "Sqrt Brcb Mul*",
        a: f32 = TILE, rows: f32 = [1, 32]; |core| core.set(a, a * rows.per_row().sqrt());
    values_for_each_column_are_widened_once: "Cast Add*",
        a: f32 = TILE, cols: f16 = [1, 128]; |core| core.set(a, a + cols.per_col());
    a_negated_mask_swaps_the_arms: "CompareScalar Select",
        a: f32 = TILE, b: f32 = TILE; |core| core.set(a, select(!b.gt(0.0), 1.0, a));
    integers_are_ordered_by_their_maximum: "Maxs CompareScalar Select",
        a: f32 = TILE, i: i32 = TILE; |core| core.set(a, select(i.le(5), a, 0.0));
    a_causal_mask_takes_two_passes: "CreateVecIndex CreateVecIndex Adds Brcb Compare* Select*",
        a: f32 = TILE; |core| core.set(a, select((col_index() - row_index()).le(5), a, 0.0));
    a_value_for_each_row_is_compared_where_it_lies: "Brcb Compare* Select*",
        a: f32 = TILE, rows: f32 = [1, 32]; |core| core.set(a, select(a.ge(rows.per_row()), a, 0.0));
    so_it_is_with_long_rows: "Brcb Compare* Select*",
        a: f32 = [2, 4096], rows: f32 = [1, 2];
        |core| core.set(a, select(a.ge(rows.per_row()), a, 0.0));
    indices_take_the_opposite_comparison: "CreateVecIndex CompareScalar* Select*",
        a: f32 = TILE; |core| core.set(a, select(col_index().gt(5), 0.0, a));
    what_may_be_nan_does_not: "CompareScalar Not Select",
        a: f32 = TILE; |core| core.set(a, select(a.gt(5.0), 0.0, a));
    a_difference_swaps_the_arms: "CompareScalar Select",
        a: f32 = TILE, b: f32 = TILE; |core| core.set(a, select(a.differs(5.0), a, b));
    a_copy_does_no_arithmetic: "CopyElements",
        a: bf16 = TILE, b: bf16 = TILE; |core| core.set(a, b);
    one_row_of_indices_is_made_in_place: "CreateVecIndex Adds",
        a: i32 = [1, 100]; |core| core.set(a, col_index() + 7);
    a_slice_of_columns_spares_its_neighbours: "Exp",
        a: f32 = TILE; |core| core.set(a.cols(8..40), a.cols(8..40).exp());
    a_gather_runs_row_by_row: "CreateVecIndex Muls Muls Gather*",
        a: f32 = TILE, table: f32 = [32, 256]; |core| core.set(a, table.gather(col_index() * 2));
    many_rows_are_reduced_by_blocks: "Max BlockReduceMax BlockReduceMax",
        a: f32 = TILE, rows: f32 = [1, 32]; |core| core.row_max(rows, a);
    rows_of_512_are_folded_by_blocks_too: "BlockReduceSum BlockReduceSum BlockReduceSum",
        a: f32 = [16, 512], rows: f32 = [1, 16]; |core| core.row_sum(rows, a);
    a_few_short_rows_are_reduced_at_once: "WholeReduceSum",
        a: f32 = [4, 50], rows: f32 = [1, 4]; |core| core.row_sum(rows, a);
    a_long_row_is_folded_by_its_repeats: "Duplicate Add Add WholeReduceSum",
        a: f32 = [1, 8200], rows: f32 = [1, 1]; |core| core.row_sum(rows, a);
    columns_are_reduced_in_their_results: "Duplicate Min*",
        a: f32 = TILE, cols: f32 = [1, 128]; |core| core.col_min(cols, a);
    a_stored_value_is_reduced_before_it_is_narrowed:
        "Exp Cast Add BlockReduceSum BlockReduceSum",
        a: f32 = TILE, b: f16 = TILE, rows: f32 = [1, 32];
        |core| core.set_and_reduce(b, Sum, PerRow, rows, a.exp());
}

#[test]
fn a_chain_of_operations_runs_in_its_destination() {
    let program = on_tiles!(a: f32 = TILE, b: f32 = TILE; |core| {
        core.set(b, ((a * 2.0).exp() + a).sqrt())
    });
    assert_eq!(temporary_bytes(&program.unwrap()), 0);
}

#[test]
fn a_fill_keeps_the_bits_of_values_that_cpp_cannot_spell() {
    let program = on_tiles!(a: f16 = TILE, b: bf16 = TILE; |core| {
        core.set(a, f32::NEG_INFINITY);
        core.set(b, bf16::MIN.to_f32())
    });
    let program = program.unwrap();
    let bits = |action: &Action| match action {
        Action::Vector(call) => match call.sources[..] {
            [Source::Scalar(Immediate::Integer(bits, Format::I16))] => Some(bits),
            _ => None,
        },
        _ => None,
    };
    let fills = instructions(&program).into_iter();
    let fills = fills.filter_map(|fill| program.scalars.as_constant(bits(&fill.action)?));
    let expected = [f16::NEG_INFINITY.to_bits(), bf16::MIN.to_bits()];
    assert_eq!(fills.map(|bits| bits as u16).collect::<Vec<_>>(), expected);
}

#[test]
fn every_field_is_in_range_on_tall_and_wide_tiles() {
    let tall = on_tiles!(a: f32 = [3000, 8], rows: f32 = [1, 3000]; |core| {
        core.set(a, a - core.row_max(rows, a).per_row())
    });
    let wide = on_tiles!(a: f32 = [2, 20000], rows: f32 = [1, 2]; |core| {
        core.set(a, a - core.row_max(rows, a).per_row())
    });
    for program in [tall.unwrap(), wide.unwrap()] {
        let mut repeated = 0;
        for instruction in instructions(&program) {
            if let Action::Vector(call) = &instruction.action
                && let Form::Repeat {
                    mask,
                    repeats,
                    strides,
                } = &call.form
            {
                assert!(program.scalars.interval(*mask).is_within(0, 64), "{call:?}");
                assert!(
                    program.scalars.interval(*repeats).is_within(0, 255),
                    "{call:?}"
                );
                assert!(
                    strides.iter().all(|stride| stride.repeat <= 255),
                    "{call:?}"
                );
                repeated += 1;
            }
        }
        assert!(repeated >= 4);
    }
}
