//! Expressions and reductions against `f64`, on ragged shapes and every instruction set.

use tilepipe_cpu::{Cpu, Isa};
use tilepipe_tile::expr::{call, math};
use tilepipe_tile::ndarray::{Array2, Axis};
use tilepipe_tile::prelude::*;

use crate::support::{kernel, run, sample};

const CAPACITY: [usize; 2] = [8, 1200];
const SHAPES: [[usize; 2]; 5] = [[1, 1], [3, 15], [2, 17], [5, 129], [8, 1199]];

#[track_caller]
fn agrees(
    kernel: &impl Kernel,
    x: &Array2<f32>,
    expected: &Array2<f64>,
    [relative, absolute]: [f64; 2],
) {
    for isa in Isa::available() {
        let out = run(&Cpu::new().with_isa(isa), kernel, x, expected.dim().into()).unwrap();
        for ((index, &found), &wanted) in out.indexed_iter().zip(expected) {
            let found = f64::from(found);
            let is_close = (found - wanted).abs() <= absolute + relative * wanted.abs();
            let is_same = found == wanted || found.is_nan() && wanted.is_nan();
            assert!(
                is_same || is_close && wanted.is_finite(),
                "{isa} at {index:?}: {found}, not {wanted}"
            );
        }
    }
}

/// A kernel that stores `$value`, an expression over the whole input.
macro_rules! mapping {
    (|$core:pat_param, $x:ident, $scratch:pat_param| $value:expr) => {
        kernel!(|pipe, x, out| {
            let input = pipe.queue::<f32, VecIn>("input", CAPACITY);
            let output = pipe.queue::<f32, VecOut>("output", CAPACITY);
            let scratch = [0, 1].map(|_| pipe.scratch::<f32>("scratch", [1, CAPACITY[1]]));
            pipe.vector_phase(1, |core| {
                let tile = core.fetch(&input, x.matrix(0));
                let ($core, $x, $scratch) = (core, tile.view(), &scratch);
                core.store(&output, out.matrix(0), $value);
                core.free(tile)
            })
        })
    };
}

#[track_caller]
fn maps(kernel: &impl Kernel, reference: impl Fn(&Array2<f64>, usize, usize) -> f64) {
    for shape in SHAPES {
        let x = sample(shape);
        let wide = x.mapv(f64::from);
        agrees(
            kernel,
            &x,
            &Array2::from_shape_fn(shape, |(row, col)| reference(&wide, row, col)),
            [1e-6, 1e-6],
        );
    }
}

#[test]
fn arithmetic_masks_and_indices() {
    let kernel = mapping!(|_, x, _| {
        let chosen = (x.gt(0.5) | col_index().le(row_index() * 2)) & !x.to_int().equals(2);
        select(
            chosen,
            (1.0 - x).abs().sqrt() / 3.0,
            -(x * x + 1.0).ln().min(x.exp()),
        )
    });
    maps(&kernel, |x, row, col| match x[[row, col]] {
        x if (x > 0.5 || col <= row * 2) && x as i32 != 2 => (1.0 - x).abs().sqrt() / 3.0,
        x => -(x * x + 1.0).ln().min(x.exp()),
    });
}

#[test]
fn nested_names_keep_their_values() {
    let kernel = mapping!(|_, x, _| (x + 1.0).share(|a| (x * 3.0).share(|b| a * a - b) * a));
    maps(&kernel, |x, row, col| {
        let x = x[[row, col]];
        ((x + 1.0) * (x + 1.0) - x * 3.0) * (x + 1.0)
    });
}

#[test]
fn functions_optional_terms_and_gathers() {
    #[derive(Clone, Copy)]
    struct Hypotenuse;

    impl Function<2> for Hypotenuse {
        #[inline(always)]
        fn apply<L: Lanes>(&self, [a, b]: [Lane<L>; 2]) -> Lane<L> {
            a.mul_add(a, b * b).sqrt()
        }
    }

    let kernel = mapping!(|_, x, _| {
        let mirrored = x.gather((x.shape()[1] - 1).expr() - col_index());
        call(Hypotenuse, (x, mirrored))
            .times_some(Some(x).filter(|_| false))
            .plus_some(Some(x))
    });
    maps(&kernel, |x, row, col| {
        x[[row, col]].hypot(x[[row, x.ncols() - 1 - col]]) + x[[row, col]]
    });
}

/// Each row steps by its number. Steps of up to 2 stay within two registers, and are permutes.
#[test]
fn gathers_of_near_and_far_columns() {
    let kernel =
        mapping!(|_, x, _| x.gather((col_index() * row_index() + 1).min(x.shape()[1] - 1)));
    maps(&kernel, |x, row, col| {
        x[[row, (col * row + 1).min(x.ncols() - 1)]]
    });
}

#[test]
fn reductions_along_rows_and_columns() {
    let sums = mapping!(|core, x, [rows, cols]| {
        core.row_sum(rows, x + 3.0).per_row() + core.col_sum(cols, x * x).per_col()
    });
    maps(&sums, |x, row, col| {
        (&x.row(row) + 3.0).sum() + x.column(col).pow2().sum()
    });
    let extremes = mapping!(|core, x, [rows, cols]| {
        core.row_max(rows, x - 9.0).per_row() * core.col_min(cols, x + 9.0).per_col()
    });
    maps(&extremes, |x, row, col| {
        x.row(row).fold(f64::MIN, |a, b| a.max(b - 9.0))
            * x.column(col).fold(f64::MAX, |a, b| a.min(b + 9.0))
    });
}

#[test]
fn a_nan_anywhere_in_a_row_reaches_its_maximum() {
    let kernel = mapping!(|core, x, [rows, _]| core.row_max(rows, x).per_row());
    let mut x = Array2::zeros([8, 1199]);
    for (row, col) in [0, 15, 16, 70, 1023, 1150, 1198].into_iter().enumerate() {
        x[[row, col]] = f32::NAN;
    }
    let peaks = x.sum_axis(Axis(1)).mapv(f64::from);
    agrees(
        &kernel,
        &x,
        &Array2::from_shape_fn(x.dim(), |(row, _)| peaks[row]),
        [0.0; 2],
    );
}

/// A sweep from tiny to large magnitudes, of both signs.
fn sweep() -> Array2<f32> {
    Array2::from_shape_fn(CAPACITY, |(row, col)| {
        let magnitude = if row < 2 {
            1.05_f32.powi(col as i32 - 800)
        } else {
            (col * 3 + row / 2) as f32 / 400.0
        };
        if row % 2 == 0 { magnitude } else { -magnitude }
    })
}

#[test]
fn tanh_is_within_three_ulp() {
    let expected = sweep().mapv(|x| f64::from(x).tanh());
    agrees(
        &mapping!(|_, x, _| x.tanh()),
        &sweep(),
        &expected,
        [3.0 * f64::from(f32::EPSILON), 0.0],
    );
}

#[test]
fn gelu_is_within_its_stated_error() {
    // The normal distribution function, by its series of positive terms.
    let distribution = |x: f64| {
        let terms = (1..400).scan(x, |term, n| {
            Some(std::mem::replace(
                term,
                *term * x * x / f64::from(2 * n + 1),
            ))
        });
        0.5 + terms.sum::<f64>() * (-x * x / 2.0).exp() / std::f64::consts::TAU.sqrt()
    };
    let expected = sweep().mapv(f64::from).mapv(|x| {
        if x.abs() > 8.0 {
            x.max(0.0)
        } else {
            x * distribution(x)
        }
    });
    agrees(
        &mapping!(|_, x, _| x.apply(math::Gelu)),
        &sweep(),
        &expected,
        [2e-7, 1e-7],
    );
}
