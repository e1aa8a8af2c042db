//! Run-time integers mean the same in C++ as in Rust.

use tilepipe_ascendc::{AscendC, ProjectError};
use tilepipe_tile::ndarray::{Array2, array};
use tilepipe_tile::prelude::*;

use crate::support::{all_give, assert_has, kernel, launch, whole_numbers};

/// Expressions that a wrong parenthesis or a 32-bit intermediate would change.
macro_rules! formulas {
    ($a:ident, $b:ident, $c:ident, $is_less:expr, $select:expr) => {
        [
            $a - ($b - $c),
            $a - ($b + $c) * $b,
            $a * ($b / $c),
            $a * 100 / ($b * $c),
            $a * 100 / ($b / $c),
            ($a - 40) % ($b % $c + 3),
            ($a - 40) / 7 - ($a - 40) % 7 * -3,
            $select($is_less($a, $b), 100_000.into(), 7.into()) * 100_000 / 1_000_000,
            $select($is_less($b, $a), $a, $select($is_less($a, $c), $b, $c)) + 1,
            ($a + $b).min($c * 9).max($b - $a),
        ]
    };
}

#[test]
fn expressions_keep_their_meaning() {
    let kernel = kernel!(|pipe, x, out| {
        let output = pipe.queue::<f32, VecOut>("output", [1, 1]);
        let [b, c] = x.matrix_shape();
        pipe.vector_phase(2, |core| {
            core.for_tiles(out.matrix_shape()[0], |core, a| {
                let select =
                    |condition: RuntimeBool<B>, x: Int<B>, y: Int<B>| condition.select(x, y);
                for (col, value) in formulas!(a, b, c, Int::<B>::lt, select)
                    .into_iter()
                    .enumerate()
                {
                    core.store(&output, out.element([a, col.into()]), value.to_float());
                }
            })
        })
    });
    let (b, c) = (11_i64, 4_i64);
    let select = |condition, x: i64, y: i64| if condition { x } else { y };
    let formula = |(row, col): (usize, usize)| {
        let a = row as i64;
        formulas!(a, b, c, |x, y| x < y, select)[col] as f32
    };
    all_give(
        &kernel,
        &whole_numbers(11, 4),
        &Array2::from_shape_fn([14, 10], formula),
    );
}

#[test]
fn carried_numbers_are_all_replaced_at_once() {
    let kernel = kernel!(|pipe, x, out| {
        let output = pipe.queue::<f32, VecOut>("output", [1, 1]);
        pipe.vector_phase(1, |core| {
            let pair = core.fold(x.matrix_shape()[0], [0.into(), 1.into()], |_, _, [a, b]| {
                [b, a + b]
            });
            for (col, number) in pair.into_iter().enumerate() {
                core.store(
                    &output,
                    out.element([0.into(), col.into()]),
                    number.to_float(),
                );
            }
        })
    });
    all_give(&kernel, &whole_numbers(10, 1), &array![[55.0, 89.0]]);
    all_give(&kernel, &whole_numbers(0, 1), &array![[0.0, 1.0]]);
}

#[test]
fn a_division_that_a_branch_guards_does_not_trap() {
    let kernel = kernel!(|pipe, x, out| {
        let output = pipe.queue::<f32, VecOut>("output", [1, 1]);
        let rows = x.matrix_shape()[0];
        pipe.vector_phase(1, |core| {
            core.for_each(Int::from(3), |core, index| {
                for col in 0..2 {
                    core.when(index.gt(0) & rows.gt(0), |core| {
                        let value = Int::from(12) / index + Int::from(12) % rows;
                        core.store(&output, out.element([index, col.into()]), value.to_float());
                    });
                }
            })
        })
    });
    all_give(
        &kernel,
        &whole_numbers(5, 1),
        &array![[0.0, 0.0], [14.0, 14.0], [8.0, 8.0]],
    );
    all_give(&kernel, &whole_numbers(0, 1), &Array2::zeros([3, 2]));
}

#[test]
fn an_index_from_memory_is_checked_by_the_running_kernel() {
    let kernel = kernel!("test", None, i32, |pipe, x, out| {
        let row = pipe.scratch::<i32>("row", [1, 2]);
        pipe.vector_phase(1, |core| {
            core.copy(&row, x.matrix(0).row(core.read(&x, [0.into(), 0.into()])));
            core.copy(out.matrix(0).row(0), &row);
            // This one reads what the kernel has just stored.
            core.copy(&row, x.matrix(0).row(core.read(&out, [0.into(), 1.into()])));
            core.copy(out.matrix(0).row(1), &row);
        })
    });
    all_give(
        &kernel,
        &array![[2, 9], [7, 8], [5, 1]],
        &array![[5, 1], [7, 8]],
    );
    for outside in [3, -1] {
        let x = array![[outside, 9], [7, 8], [5, 1]];
        let error =
            launch(&AscendC::host_model(), &kernel, &x, &Array2::zeros([2, 2])).unwrap_err();
        assert!(ProjectError::of(&error).is_some_and(ProjectError::is_fault));
        assert_has(
            &error.to_string(),
            &["a slice is outside `x`", "scalars.rs:"],
        );
    }
}
