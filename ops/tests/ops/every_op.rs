//! What holds for all ops alike.

use std::fmt::Debug;

use tilepipe::error::ArgumentError;
use tilepipe::ndarray::{Array, Array2, Array4, Dimension, ShapeBuilder, arr0};
use tilepipe::{Activation, Device, Reduction, Result, f16};

use crate::support::{Random, Unreachable, on_every_device, pool, refusal};

fn noise<D: Dimension>(shape: impl ShapeBuilder<Dim = D>) -> Array<f32, D> {
    let mut random = Random::seeded(1);
    Array::from_shape_simple_fn(shape, || random.0.f32() - 0.5)
}

#[test]
fn an_empty_result_needs_no_launch() -> Result<()> {
    let (x, row, device) = (noise((0, 64)), noise(64), &Unreachable::new());
    let (heads, table) = (noise((0, 2, 4, 64)), noise((4, 32)));
    assert_eq!(tilepipe::add(&x, &row).run_on(device)?, x);
    assert_eq!(tilepipe::multiply(&x, &row).run_on(device)?, x);
    assert_eq!(tilepipe::swiglu(&x, &x).run_on(device)?, x);
    assert_eq!(
        tilepipe::activation(&x, Activation::Gelu).run_on(device)?,
        x
    );
    assert_eq!(tilepipe::softmax(&x).run_on(device)?, x);
    assert_eq!(tilepipe::layer_norm(&x, &row).run_on(device)?, x);
    assert_eq!(tilepipe::rms_norm(&x, &row).run_on(device)?, x);
    assert_eq!(tilepipe::matmul(&x, &noise((64, 64))).run_on(device)?, x);
    assert_eq!(
        tilepipe::embedding(&noise((3, 64)), &[0; 0]).run_on(device)?,
        x
    );
    assert_eq!(
        tilepipe::cast::<f16, _, _>(&x).run_on(device)?.dim(),
        (0, 64)
    );
    assert_eq!(
        tilepipe::reduce(&x, Reduction::Max).run_on(device)?.dim(),
        0
    );
    assert_eq!(tilepipe::argmax(&x).run_on(device)?.dim(), 0);
    assert_eq!(
        tilepipe::attention(&heads, &heads, &heads).run_on(device)?,
        heads
    );
    assert_eq!(
        tilepipe::rope(&heads, &table, &table).run_on(device)?,
        heads
    );
    assert_eq!(
        tilepipe::conv2d(&heads, &noise((2, 2, 1, 1))).run_on(device)?,
        heads
    );
    assert_eq!(tilepipe::max_pool2d(&heads, [1, 1]).run_on(device)?, heads);
    Ok(())
}

#[track_caller]
fn assert_same_with_any_threads<R: PartialEq + Debug + Send>(run: impl Fn() -> Result<R> + Sync) {
    let [one, two, seven] = [1, 2, 7].map(|threads| pool(threads).install(&run).unwrap());
    assert!(one == two && one == seven, "the results differ");
}

/// The shapes are large enough to be shared among threads: by rows, and within a row.
#[test]
fn results_do_not_depend_on_the_thread_count() {
    for shape @ (_, cols) in [(301, 1003), (2, 150_001)] {
        let (x, row) = (noise(shape), noise(cols));
        assert_same_with_any_threads(|| tilepipe::add(&x, &row).run());
        assert_same_with_any_threads(|| tilepipe::activation(&x, Activation::Silu).run());
        assert_same_with_any_threads(|| tilepipe::layer_norm(&x, &row).run());
        for axis in [0, 1] {
            assert_same_with_any_threads(|| tilepipe::softmax(&x).axis(axis).run());
            assert_same_with_any_threads(|| tilepipe::mean(&x).axis(axis).run());
        }
    }
    for (rows, inner, cols) in [(130, 300, 170), (1, 2000, 500)] {
        let (a, b) = (noise((rows, inner)), noise((inner, cols)));
        assert_same_with_any_threads(|| tilepipe::matmul(&a, &b).run());
    }
    let (image, filters) = (noise((1, 8, 40, 40)), noise((24, 8, 3, 3)));
    assert_same_with_any_threads(|| tilepipe::conv2d(&image, &filters).run());
}

/// The error of a call into an array of `shape`, which must be left as it was.
#[track_caller]
fn refused_untouched<D: Dimension>(
    shape: impl ShapeBuilder<Dim = D>,
    run_into: impl FnOnce(&mut Array<f32, D>) -> Result<()>,
) -> ArgumentError {
    let mut out = Array::from_elem(shape, 7.0);
    let error = refusal(run_into(&mut out));
    assert!(out.iter().all(|&value| value == 7.0), "{error}");
    error
}

on_every_device!(indices_out_of_range_are_refused);
fn indices_out_of_range_are_refused(device: &impl Device) {
    let (table, x) = (noise((4, 2)), noise((2, 1, 1, 4)));
    for wrong in [-1, 5, i32::MIN, i32::MAX] {
        // The first is right, so an op that checked as it went would have written something.
        let indices = [1, wrong];
        let positions = Array2::from_shape_vec((2, 1), indices.to_vec()).unwrap();
        let embedding = tilepipe::embedding(&table, &indices);
        let rope = tilepipe::rope(&x, &table, &table).positions(&positions);
        let attention = tilepipe::attention(&x, &x, &x).kv_lens(&indices);
        for error in [
            refused_untouched((2, 2), |out| embedding.run_into(device, out)),
            refused_untouched(x.dim(), |out| rope.run_into(device, out)),
            refused_untouched(x.dim(), |out| attention.run_into(device, out)),
        ] {
            assert!(
                matches!(error, ArgumentError::OutOfRange { value, .. } if value == i64::from(wrong))
            );
        }
    }
}

on_every_device!(zero_steps_are_refused);
fn zero_steps_are_refused(device: &impl Device) {
    let (x, weight) = (noise((1, 1, 4, 4)), noise((1, 1, 1, 1)));
    let convolution = || tilepipe::conv2d(&x, &weight);
    for (op, option) in [
        (convolution().stride([0, 1]), "stride"),
        (convolution().stride([1, 0]), "stride"),
        (convolution().dilation([0, 0]), "dilation"),
        (convolution().groups(0), "groups"),
    ] {
        let error = refused_untouched(x.dim(), |out| op.run_into(device, out));
        assert!(error.to_string().contains(option), "{error}");
    }
    let pooling = tilepipe::max_pool2d(&x, [1, 1]).stride([0, 1]);
    refused_untouched(x.dim(), |out| pooling.run_into(device, out));
}

on_every_device!(sizes_that_overflow_are_refused);
fn sizes_that_overflow_are_refused(device: &impl Device) {
    let (one, x, long) = (arr0(1.0f32), Array4::<f32>::ones((1, 1, 2, 2)), 1 << 40);
    let [column, row] = [(long, 1), (1, long)].map(|shape| one.broadcast(shape).unwrap());
    let (sum, product) = (tilepipe::add(column, row), tilepipe::matmul(column, row));
    refused_untouched((1, 1), |out| sum.run_into(device, out));
    refused_untouched((1, 1), |out| product.run_into(device, out));
    for error in [refusal(sum.run_on(device)), refusal(product.run_on(device))] {
        assert!(matches!(error, ArgumentError::Allocation { .. }), "{error}");
    }
    for huge in [long, usize::MAX / 2, usize::MAX] {
        let convolution = || tilepipe::conv2d(&x, &x);
        for op in [
            convolution().padding([huge; 4]),
            convolution().dilation([huge; 2]),
        ] {
            refused_untouched((1, 1, 1, 1), |out| op.run_into(device, out));
            refusal(op.run_on(device));
        }
    }
}
