//! Run-time numbers mean the same in C++ as in Rust.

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

const EDGES: [f32; 10] = [
    f32::NAN,
    -f32::NAN,
    f32::INFINITY,
    f32::NEG_INFINITY,
    0.0,
    -0.0,
    f32::MAX,
    f32::MIN,
    1e-40,
    -1e-40,
];

/// A column of the edge cases, then seeded values of every size.
fn column_of_floats<T: Float>(rows: usize) -> Array2<T> {
    let mut random = fastrand::Rng::with_seed(12);
    Array2::from_shape_fn([rows, 1], |(row, _)| {
        let any = (random.f32() - 0.5) * 2_f32.powi(random.i32(-12..12));
        T::narrow(EDGES.get(row).copied().unwrap_or(any))
    })
}

#[test]
fn a_float_from_gm_stands_wherever_a_constant_can() {
    macro_rules! check {
        ($($float:ty)*) => {$({
            let kernel = kernel!("test", None, $float, |pipe, x, out| {
                let output = pipe.queue::<$float, VecOut>("output", [1, 20]);
                pipe.vector_phase(3, |core| {
                    core.for_tiles(out.matrix_shape()[0], |core, row| {
                        let (s, col) = (core.read(&x, [row, 0.into()]), col_index().to_float());
                        let value = select(col.lt(s), (col - s) * s, s / (col + 1.0) + -s);
                        core.store(&output, out.matrix(0).rows(Span::new(row, 1)), value);
                    })
                })
            });
            let x = column_of_floats::<$float>(30);
            let expected = Array2::from_shape_fn([30, 20], |(row, col)| {
                let (s, col) = (x[[row, 0]].widen(), col as f32);
                <$float>::narrow(if col < s { (col - s) * s } else { s / (col + 1.0) + -s })
            });
            all_give(&kernel, &x, &expected);
        })*};
    }
    check!(f32 f16 bf16);
}

#[test]
fn run_time_floats_compare_as_ieee_does() {
    use Comparison::{Equal, Greater, GreaterOrEqual, Less, LessOrEqual, NotEqual};
    const ALL: [Comparison; 6] = [Less, LessOrEqual, Greater, GreaterOrEqual, Equal, NotEqual];
    let kernel = kernel!(|pipe, x, out| {
        let output = pipe.queue::<f32, VecOut>("output", [1, 1]);
        let [count, _] = x.matrix_shape();
        pipe.vector_phase(2, |core| {
            core.for_tiles(count * count, |core, pair| {
                let place = [pair / count, pair % count];
                let [a, b] = place.map(|row| core.read(&x, [row, 0.into()]));
                let digits = ALL.into_iter().fold(Int::from(0), |digits, comparison| {
                    digits * 10 + a.compare(comparison, b).select(1, 0)
                });
                core.store(&output, out.element(place), digits.to_float());
            })
        })
    });
    let x = column_of_floats::<f32>(16);
    let expected = Array2::from_shape_fn([16, 16], |(a, b)| {
        let holds = ALL.map(|comparison| comparison.holds(x[[a, 0]], x[[b, 0]]));
        holds
            .into_iter()
            .fold(0.0, |digits, digit| digits * 10.0 + f32::from(digit))
    });
    all_give(&kernel, &x, &expected);
}

#[test]
fn an_element_outside_its_tile_is_refused_on_every_device() {
    let kernel = kernel!(|pipe, x, out| {
        let values = pipe.scratch::<f32>("values", [1, 8]);
        pipe.vector_phase(1, |core| {
            core.copy(&values, x.matrix(0));
            let beyond = core.get(&values, [0, 0]).lt(0.0).select(8, 0);
            core.set(&values, core.get(&values, (0, beyond)));
            core.copy(out.matrix(0), &values);
        })
    });
    let x = whole_numbers(1, 8);
    let outcomes = [
        launch(&tilepipe_cpu::Cpu::new(), &kernel, &x, &x),
        launch(&tilepipe_cpu::Emulator::new(), &kernel, &x, &x),
        launch(&AscendC::host_model(), &kernel, &x, &x),
    ];
    for outcome in outcomes {
        assert_has(&outcome.unwrap_err().to_string(), &["`values`"]);
    }
}

/// Each row of `x` picks a row of `x` by an element in an unaligned column, and only if another is
/// positive. The elements come straight from a load, and from a statement that is then repeated.
#[test]
fn an_element_of_a_tile_indexes_and_branches() {
    let kernel = kernel!(|pipe, x, out| {
        let input = pipe.queue::<f32, VecIn>("input", [2, 21]);
        let (picks, row) = (
            pipe.scratch::<i32>("picks", [2, 21]),
            pipe.scratch::<f32>("row", [1, 21]),
        );
        let rows = x.matrix_shape()[0];
        pipe.vector_phase(2, |core| {
            core.for_tiles(rows - 1, |core, task| {
                let pair = core.fetch(&input, x.matrix(0).rows(Span::new(task, 2)));
                let gate = core.get(&pair, (0, (task * 5) % 21));
                core.set(&picks, pair.view().abs().to_int());
                let pick = core.get(&picks, (1, task % 21));
                core.when(gate.gt(0.0), |core| {
                    core.copy(&row, x.matrix(0).row(pick));
                    core.set(&row, &row * gate);
                    core.copy(out.matrix(0).row(task), &row);
                });
                core.free(pair)
            })
        })
    });
    let mut random = fastrand::Rng::with_seed(7);
    for rows in [2, 9, 30] {
        let x = Array2::from_shape_fn([rows, 21], |_| {
            (random.f32() * 2.0 - 1.0) * (rows as f32 - 0.5)
        });
        let expected = Array2::from_shape_fn([rows - 1, 21], |(task, col)| {
            let (gate, pick) = (x[[task, task * 5 % 21]], x[[task + 1, task % 21]].abs());
            if gate > 0.0 {
                x[[pick as usize, col]] * gate
            } else {
                0.0
            }
        });
        all_give(&kernel, &x, &expected);
    }
}

#[test]
fn an_element_of_each_type_is_read_exactly() {
    macro_rules! check {
        ($($element:ty: $of:expr;)*) => {$({
            let kernel = kernel!("test", None, $element, |pipe, x, out| {
                let values = pipe.scratch::<$element>("values", [3, 37]);
                let output = pipe.queue::<$element, VecOut>("output", [1, 1]);
                pipe.vector_phase(1, |core| {
                    core.copy(&values, x.matrix(0));
                    core.for_each(3 * 37, |core, index| {
                        let [row, col] = [index / 37, index % 37];
                        core.store(&output, out.element([col, row]), core.get(&values, [row, col]));
                    })
                })
            });
            let x = whole_numbers(3, 37).mapv($of);
            all_give(&kernel, &x, &x.t().to_owned());
        })*};
    }
    check! {
        f16: |x| f16::from_f32(x / 7.0);
        bf16: |x| bf16::from_f32(x / 7.0);
        i32: |x| x as i32 * 200_000_001;
        i8: |x| x as i8 * 14;
    }
}
