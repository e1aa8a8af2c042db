//! The built-in kernels that transpose, sum up and rank: their results, and their estimated times.

use fastrand::Rng;
use tilepipe_cpu::Emulator;
use tilepipe_kernels::{Activate, Activation, Cumsum, Transpose};
use tilepipe_tile::expr::Axis;
use tilepipe_tile::ndarray::{self, Array2};
use tilepipe_tile::prelude::*;

use crate::lines::{awkward, on_every_device, text};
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
