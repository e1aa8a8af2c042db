//! What is refused while a kernel is recorded, and what is left for it to check as it runs.

use std::sync::Mutex;

use tilepipe_lowering::Evaluator;
use tilepipe_tile::expr::Comparison;
use tilepipe_tile::prelude::*;

use crate::support::{checks, listing, lowered, on_tiles, refusal, shapes};

/// Each row is a test that `$body` is refused in these words.
macro_rules! refused {
    ($($name:ident: $words:literal, |$core:ident, $a:ident| $body:expr;)*) => {$(
        #[test]
        fn $name() {
            let message = refusal(on_tiles!($a: f32 = [8, 64]; |$core| $body));
            assert!(message.contains($words), "{message}");
        }
    )*};
}

refused! {
    a_slice_beyond_its_tile: "6..9 is outside axis 0 of `a`, which ends at 8",
        |core, a| core.set(a.rows(6..9), 0.0);
    operands_of_different_shapes: "[3, 64] here, but this statement needs [2, 64]",
        |core, a| core.set(a.rows(0..2), a.rows(4..7));
    a_shifted_copy_within_a_tile: "writes part of `a` that it also reads",
        |core, a| core.set(a.rows(0..3), a.rows(1..4));
    a_gather_from_its_own_destination: "writes part of `a` that it also reads",
        |core, a| core.set(a, a.gather(col_index()));
    a_table_with_neither_one_row_nor_all: "[2, 64] here, but this statement needs [4, 64]",
        |core, a| core.set(a.rows(0..4), a.rows(4..6).gather(col_index()));
    an_index_that_leaves_its_loop: "outside the loop",
        |core, a| {
            let smuggled = Mutex::new(Int::from(0));
            core.for_each(4_usize, |_, row| *smuggled.lock().unwrap() = row);
            core.set(a.row(*smuggled.lock().unwrap()), 0.0)
        };
}

#[test]
fn an_arm_that_cannot_run_is_dropped_unchecked() {
    let program = on_tiles!(a: f32 = [8, 64]; |core| {
        let never = Int::from(1).lt(0);
        core.branch(never, |core| _ = core.set(a.row(9), 0.0), |core| _ = core.set(a, a.abs()))
    });
    assert_eq!(listing(&program.unwrap()), "Abs");
}

#[test]
fn a_shape_that_could_overrun_a_tile_is_checked_unless_it_is_required_to_fit() {
    macro_rules! loading {
        ($most:literal) => {
            lowered!(f32, |pipe, x, _| {
                let (tile, [_, cols]) = (pipe.scratch::<f32>("tile", [1, 64]), x.matrix_shape());
                pipe.require("the height", x.matrix_shape()[0], Comparison::Greater, 0)?;
                pipe.require("the width", cols, Comparison::LessOrEqual, $most)?;
                pipe.vector_phase(1, |core| {
                    core.copy(tile.corner((1, cols)), x.matrix(0).row(0))
                })
            })
        };
    }
    assert_eq!(
        checks(&loading!(65).unwrap()),
        ["a slice is outside `tile`"]
    );
    let program = loading!(64).unwrap();
    assert!(checks(&program).is_empty());
    let verdict = |cols| {
        let shapes = shapes(DType::F32, [1, cols]);
        program.check_requirements(&mut Evaluator::new(&program.scalars, &shapes))
    };
    assert!(verdict(64).is_ok());
    assert!(verdict(65).unwrap_err().to_string().contains("the width"));
}

#[test]
fn a_branch_on_a_length_covers_every_shorter_one() {
    let program = lowered!(f32, |pipe, x, _| {
        let (queue, [rows, cols]) = (pipe.queue::<f32, VecIn>("input", [1, 64]), x.matrix_shape());
        pipe.vector_phase(4, |core| {
            core.when(cols.le(64) & rows.gt(0), |core| {
                let shape = (1, (cols - core.block_index()).max(0));
                core.free(core.fetch(&queue, x.matrix(0).corner(shape)))
            })
        })
    });
    assert_eq!(checks(&program.unwrap()), [""; 0]);
}

/// Bands of several columns of blocks, the last of which may be narrower, as in a product.
#[test]
fn blocks_that_are_taken_in_another_order_need_no_check() {
    let program = lowered!(f32, |pipe, x, _| {
        let (queue, [rows, cols]) = (pipe.queue::<f32, VecIn>("input", [8, 64]), x.matrix_shape());
        let (down, across) = (rows.div_ceil(8), cols.div_ceil(64));
        pipe.vector_phase(4, |core| {
            core.for_tiles(down * across, |core, task| {
                let (left, within) = (task / (down * 4) * 4, task % (down * 4));
                let width = (across - left).min(4);
                let block = x
                    .blocks([8, 64])
                    .get(within / width * across + left + within % width);
                core.free(core.fetch(&queue, x.tile(block)))
            })
        })
    });
    assert_eq!(checks(&program.unwrap()), [""; 0]);
}

#[test]
fn a_slice_made_from_data_is_checked() {
    let program = lowered!(i32, |pipe, x, _| {
        let tile = pipe.scratch::<i32>("tile", [1, 8]);
        pipe.vector_phase(1, |core| {
            let row = core.read(&x, [0.into(), 0.into()]);
            core.copy(&tile, x.matrix(0).row(row).cols(0..8));
        })
    });
    // The first is that `x` has the element that is read.
    assert_eq!(checks(&program.unwrap()), ["a slice is outside `x`"; 2]);
}
