//! The built-in kernels that transpose, sum up and rank: their results, and their estimated times.

use fastrand::Rng;
use tilepipe_ascendc::emit;
use tilepipe_cpu::Emulator;
use tilepipe_kernels::{Activate, Activation, Cumsum, TopK, Transpose};
use tilepipe_tile::expr::Axis;
use tilepipe_tile::ndarray::{self, Array2};
use tilepipe_tile::prelude::*;

use crate::lines::{Statement, awkward, first_of, on_every_device, text};
use crate::support::launch;

#[track_caller]
fn expect<T: Float>(kernel: &impl Kernel, x: &Array2<T>, expected: &Array2<T>) {
    let blank = Array2::default(expected.dim());
    for (device, out) in on_every_device!(|device| launch(device, kernel, x, &blank)) {
        let case = format!("{:?} on {device}", x.dim());
        let out = out.unwrap_or_else(|error| panic!("{case}: {error}"));
        assert!(text(&out) == text(expected), "{case}");
    }
}

#[test]
fn matrices_of_several_ragged_tiles_are_transposed() {
    let mut random = Rng::with_seed(1);
    for shape in [[130, 141], [3, 600], [600, 1], [0, 5]] {
        let x = awkward::<f16>(&mut random, shape);
        expect(&Transpose::<f16>::new(), &x, &x.t().to_owned());
    }
}

#[test]
fn sums_run_on_through_lines_longer_than_a_tile() {
    for (axis, shape) in [
        (Axis::Row, [2, 34_001]),
        (Axis::Row, [130, 7]),
        (Axis::Col, [300, 131]),
    ] {
        let x = Array2::from_shape_fn(shape, |(row, col)| ((row * 7 + col * 3) % 11) as f32 - 4.0);
        let (mut sums, along) = (x.clone(), ndarray::Axis(1 - axis as usize));
        sums.accumulate_axis_inplace(along, |before, sum| *sum += before);
        expect(&Cumsum::<f32>::new(axis), &x, &sums);
    }
}

#[test]
fn top_k_takes_rows_of_any_length() {
    let mut random = Rng::with_seed(2);
    // Whole rows; long ones with one block of the best, thinned out by groups or not; and with
    // several blocks, the last of them ragged.
    let whole = [([100, 40], 8), ([3, 40], 0), ([0, 40], 2)];
    let long = [
        ([2, 9000], 20),
        ([1, 5000], 200),
        ([1, 4097], 0),
        ([1, 4300], 2100),
        ([1, 4200], 4200),
    ];
    for (shape, k) in whole.into_iter().chain(long) {
        let x = awkward::<bf16>(&mut random, shape);
        let rows: Vec<_> = x
            .outer_iter()
            .map(|row| first_of(row, Statement::TopK, k))
            .collect();
        let expected = Array2::from_shape_fn([shape[0], k], |(row, col)| rows[row][col]);
        let outcomes = on_every_device!(|device| {
            let mut out = Array2::<bf16>::default(expected.dim());
            let mut indices = Array2::<i32>::default(expected.dim());
            let arguments = Arguments::new()
                .input("x", x.view())
                .output("out", out.view_mut());
            let arguments = arguments.output("indices", indices.view_mut());
            device
                .launch(&TopK::<bf16>::new(), arguments)
                .map(|()| (out, indices))
        });
        for (device, outcome) in outcomes {
            let case = format!("{k} of {shape:?} on {device}");
            let (out, indices) = outcome.unwrap_or_else(|error| panic!("{case}: {error}"));
            assert!(indices == expected.map(|pair| pair.1), "{case}");
            assert!(text(&out) == text(&expected.map(|pair| pair.0)), "{case}");
        }
    }
}

#[test]
fn top_k_of_long_rows_is_estimated_at_less_than_sorting_them_once() {
    let shapes = Shapes::new()
        .input("x", DType::F32, &[48, 129_280])
        .output("out", DType::F32, &[48, 1024])
        .output("indices", DType::I32, &[48, 1024]);
    let profile = Emulator::new().profile(&TopK::<f32>::new(), &shapes);
    // Four passes of two elements a cycle, at 1850 cycles a microsecond.
    assert!(profile.unwrap().microseconds < 129_280.0 * 2.0 / 1850.0);
}

#[test]
fn every_plan_fits_ub() {
    let fits = |outcome: Result<_>| _ = outcome.unwrap();
    for [rows, cols] in [[5000, 1], [5000, 4096], [1, 200_000]] {
        let x = Shapes::new().input("x", DType::F32, &[rows, cols]);
        let with_out = |shape: [usize; 2]| x.clone().output("out", DType::F32, &shape);
        fits(emit(&Transpose::<f32>::new(), &with_out([cols, rows])));
        fits(emit(
            &Cumsum::<f32>::new(Axis::Row),
            &with_out([rows, cols]),
        ));
        for k in [1, cols.min(1024), cols] {
            let shapes = with_out([rows, k]).output("indices", DType::I32, &[rows, k]);
            fits(emit(&TopK::<f32>::new(), &shapes));
        }
    }
}

/// The estimated time of `kernel` over that of a ReLU of the same tensor.
fn relus<T: Float>(kernel: &impl Kernel, shape: [usize; 2]) -> f64 {
    let shapes = Shapes::new()
        .input("x", T::DTYPE, &shape)
        .output("out", T::DTYPE, &shape);
    let relu = Emulator::new().profile(&Activate::<T>::new(Activation::Relu), &shapes);
    let own = Emulator::new().profile(kernel, &shapes);
    let [own, relu] = [own, relu].map(|profile| profile.unwrap().microseconds);
    println!(
        "{} of {}: {own:.1} µs, and {relu:.1} for a ReLU",
        kernel.name(),
        T::DTYPE
    );
    own / relu
}

#[test]
fn a_transpose_is_estimated_at_two_relus_or_less() {
    assert!(relus::<f16>(&Transpose::<f16>::new(), [4096, 4096]) <= 2.0);
}

#[test]
fn sums_of_long_rows_are_estimated_at_six_relus_or_less() {
    assert!(relus::<f32>(&Cumsum::<f32>::new(Axis::Row), [48, 151_936]) <= 6.0);
    assert!(relus::<f16>(&Cumsum::<f16>::new(Axis::Row), [48, 151_936]) <= 6.0);
}
