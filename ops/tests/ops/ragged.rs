//! Small shapes that are not whole 32-byte blocks or whole tiles.

use tilepipe::ndarray::{Array1, Array2, s};
use tilepipe::{Activation, Device, Float, f16};

use crate::support::on_every_device;

/// Runs ReLU into the middle of a larger array.
fn assert_exact_between_guards<T: Float>(device: &impl Device, cols: usize) {
    let value = |(row, col)| T::narrow((row * cols + col) as f32 - cols as f32 / 2.0);
    let x = Array2::from_shape_fn((2, cols), value);
    for gap in [0, 3] {
        let mut found = Array2::from_elem((4, cols + gap), T::narrow(-7.0));
        let (mut expected, inside) = (found.clone(), s![1..3, gap..]);
        (expected.slice_mut(inside)).assign(&x.mapv(|x| x.max(T::zero())));
        let op = tilepipe::activation(&x, Activation::Relu);
        op.run_into(device, found.slice_mut(inside)).unwrap();
        assert_eq!(found, expected);
    }
}

on_every_device!(unaligned_rows_spare_their_neighbours);
fn unaligned_rows_spare_their_neighbours(device: &impl Device) {
    assert_exact_between_guards::<f32>(device, 126);
    assert_exact_between_guards::<f32>(device, 1);
    assert_exact_between_guards::<f16>(device, 100);
}

on_every_device!(add_takes_any_tail);
fn add_takes_any_tail(device: &impl Device) {
    for length in [1, 257, 1000] {
        let x = Array1::from_shape_fn(length, |at| at as f32);
        assert_eq!(tilepipe::add(&x, &x).run_on(device).unwrap(), &x * 2.0);
    }
}
