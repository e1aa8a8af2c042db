//! An op on a mix of types computes what it does on f32 copies, and rounds that once.

use tilepipe::ndarray::{Array, Array2, ArrayRef, Dimension};
use tilepipe::{
    Device, Float, bf16, embedding, f16, layer_norm, mixed, ragged_rope, rms_norm, rope,
};

use crate::support::{Random, assert_close, on_every_device, refusal};

fn wide<T: Float, D: Dimension>(x: &ArrayRef<T, D>) -> Array<f32, D> {
    x.mapv(|value| value.as_f64() as f32)
}

#[track_caller]
fn assert_rounds<T: Float, D: Dimension>(found: &ArrayRef<T, D>, expected: &ArrayRef<f32, D>) {
    assert_close(
        found.view().into_dyn(),
        &expected.mapv(f64::from).into_dyn(),
        1e-5,
    );
}

on_every_device!(norms_take_any_types);
fn norms_take_any_types(device: &impl Device) {
    let random = &mut Random::seeded(1);
    // The second is longer than a chip's buffers.
    for shape in [[7, 45], [1, 30_001]] {
        let (x, residual) = (
            random.tensor::<bf16>(&shape, 4.0),
            random.tensor::<f32>(&shape, 4.0),
        );
        let (weight, bias) = (
            random.tensor::<f32>(&shape[1..], 2.0),
            random.tensor::<f16>(&shape[1..], 2.0),
        );
        let [x, residual, weight, bias] = &[
            wide(&x.view()),
            wide(&residual.view()),
            wide(&weight.view()),
            wide(&bias.view()),
        ];
        let (narrow_x, narrow_bias) = (x.mapv(bf16::narrow), bias.mapv(f16::narrow));

        let expected = layer_norm(x, weight)
            .bias(bias)
            .residual(residual)
            .with_sum()
            .run()
            .unwrap();
        let op = layer_norm(&narrow_x, mixed(weight))
            .bias(mixed(&narrow_bias))
            .residual(mixed(residual));
        let (out, sum) = op.with_sum().to::<f16>().run_on(device).unwrap();
        assert_rounds::<f16, _>(&out, &expected.0);
        assert_rounds::<bf16, _>(&sum, &expected.1);

        let out = rms_norm(&narrow_x, mixed(&narrow_bias))
            .to::<f32>()
            .run_on(device)
            .unwrap();
        assert_rounds(&out, &rms_norm(x, bias).run().unwrap());
    }
}

on_every_device!(rope_takes_any_types_and_ragged_batches);
fn rope_takes_any_types_and_ragged_batches(device: &impl Device) {
    let random = &mut Random::seeded(2);
    let (cos, sin) = (
        random.tensor::<f32>(&[9, 5], 1.0),
        random.tensor::<f16>(&[9, 5], 1.0),
    );
    let (cos, sin, wide_sin) = (cos.view(), sin.view(), wide(&sin.view()));
    for (tokens, is_interleaved) in [(1, false), (70, false), (3, true)] {
        let x = random.tensor::<bf16>(&[tokens, 3, 12], 4.0);
        let positions = Array2::from_shape_simple_fn((1, tokens), || random.below(9));
        let mut by_head = wide(&x.view());
        by_head.swap_axes(0, 1);
        let by_head = by_head.insert_axis(tilepipe::ndarray::Axis(0));
        let plain = rope(&by_head, &cos, &wide_sin)
            .positions(&positions)
            .interleaved(is_interleaved);
        let expected = plain
            .run()
            .unwrap()
            .index_axis_move(tilepipe::ndarray::Axis(0), 0);

        let op = ragged_rope(x.view(), mixed(&cos), mixed(&sin), positions.row(0));
        let out = op
            .interleaved(is_interleaved)
            .to::<f16>()
            .run_on(device)
            .unwrap();
        assert_rounds(&out, &expected.permuted_axes([1, 0, 2]));
    }
}

on_every_device!(embedding_gives_any_type);
fn embedding_gives_any_type(device: &impl Device) {
    let table = Random::seeded(3).tensor::<bf16>(&[5, 40_003], 4.0);
    let expected = embedding(&wide(&table.view()), &[4, 0, 4]).run().unwrap();
    let op = || embedding(table.view(), &[4, 0, 4]);
    assert_eq!(op().to::<f32>().run_on(device).unwrap(), expected);
    assert_eq!(
        op().to::<f16>().run_on(device).unwrap(),
        expected.mapv(f16::narrow)
    );
}

#[test]
fn an_input_that_must_have_the_ops_type_refuses_another() {
    let error = refusal(tilepipe::swiglu(&[1.0f32], mixed(&[f16::ONE])).run());
    assert_eq!(error.to_string(), "`up` holds f16, but f32 is needed");
}
