use tilepipe::error::ArgumentError;
use tilepipe::ndarray::{Array2, Array4, ArrayD, arr0, array, indices, s};
use tilepipe::{Device, Float, rope};

use crate::support::{Random, on_every_device, property, refusal};

fn reference(
    x: &ArrayD<f64>,
    [cos, sin]: [ArrayD<f64>; 2],
    is_interleaved: bool,
    position: impl Fn(usize, usize) -> usize,
) -> ArrayD<f64> {
    let (shape, pairs, mut out) = (x.shape(), cos.shape()[1], x.clone());
    for (batch, head, token, pair) in indices((shape[0], shape[1], shape[2], pairs)) {
        let cols = if is_interleaved {
            [2 * pair, 2 * pair + 1]
        } else {
            [pair, pair + pairs]
        };
        let [a, b] = cols.map(|col| [batch, head, token, col]);
        let [cos, sin] = [&cos, &sin].map(|table| table[[position(batch, token), pair]]);
        (out[a], out[b]) = (x[a] * cos - x[b] * sin, x[b] * cos + x[a] * sin);
    }
    out
}

fn check<T: Float>(
    random: &mut Random,
    device: &impl Device,
    shape: &[usize],
    [is_interleaved, has_positions]: [bool; 2],
) {
    let half = shape[3] / 2;
    let pairs = if random.one_in(3) {
        random.below(half + 1)
    } else {
        half
    };
    let rows = if has_positions {
        1 + random.below(9)
    } else {
        shape[2] + random.below(2)
    };
    let x = random.tensor::<T>(shape, 4.0);
    let [cos, sin] = [(); 2].map(|()| random.tensor::<T>(&[rows, pairs], 1.0));
    let positions = random.tensor_of(&[shape[0], shape[2]], |random| {
        random.below(rows.max(1)) as i32
    });

    let mut op = rope(x.view(), cos.view(), sin.view()).interleaved(is_interleaved);
    if has_positions {
        op = op.positions(positions.view()).rotary_dim(2 * pairs);
    }
    let mut out = random.output::<T>(shape);
    op.run_into(device, out.view_mut()).unwrap();
    let positions = positions.view();
    let position = |batch, token| {
        if has_positions {
            positions[[batch, token]] as usize
        } else {
            token
        }
    };
    let expected = reference(
        &x.exact(),
        [cos.exact(), sin.exact()],
        is_interleaved,
        position,
    );
    out.assert_holds(&expected, 5e-7);
}

property!(matches_the_reference);
fn matches_the_reference<T: Float>(random: &mut Random, device: &impl Device) {
    let head_size = random.length(300);
    let mut shape = random.shape(3, 40_000 / head_size.max(16));
    shape.push(head_size);
    // Decoding takes another path.
    if random.one_in(3) {
        shape[2] = 1;
    }
    let options = [(); 2].map(|()| random.one_in(2));
    check::<T>(random, device, &shape, options);
}

on_every_device!(each_decoding_sequence_has_its_own_position);
fn each_decoding_sequence_has_its_own_position(device: &impl Device) {
    // More heads than one tile takes.
    check::<f32>(
        &mut Random::seeded(2),
        device,
        &[3, 65, 1, 22],
        [false, true],
    );
}

on_every_device!(heads_longer_than_any_buffer_are_turned);
fn heads_longer_than_any_buffer_are_turned(device: &impl Device) {
    for is_interleaved in [false, true] {
        check::<f32>(
            &mut Random::seeded(1),
            device,
            &[1, 1, 2, 70_003],
            [is_interleaved, true],
        );
    }
}

on_every_device!(a_position_out_of_range_leaves_the_output_alone);
fn a_position_out_of_range_leaves_the_output_alone(device: &impl Device) {
    let (x, table) = (Array4::<f32>::ones((1, 2, 3, 4)), Array2::ones((2, 2)));
    let mut out = Array4::zeros(x.dim());
    for value in [2, -1, i32::MAX, i32::MIN] {
        let positions = array![[0, 1, value]];
        let op = rope(&x, &table, &table).positions(&positions);
        let expected = ArgumentError::OutOfRange {
            tensor: "positions".into(),
            index: vec![0, 2],
            value: value.into(),
            allowed: 0..2,
        };
        assert_eq!(refusal(op.run_into(device, &mut out)), expected);
    }
    let error = refusal(rope(&x, &table, &table).run_into(device, &mut out));
    assert!(matches!(
        error,
        ArgumentError::Requirement {
            found: 3,
            wanted: 2,
            ..
        }
    ));
    assert_eq!(out, Array4::<f32>::zeros(x.dim()));
}

on_every_device!(a_result_too_large_to_count_is_refused_at_once);
fn a_result_too_large_to_count_is_refused_at_once(device: &impl Device) {
    let (one, zero, table) = (arr0(1.0f32), arr0(0), array![[1.0]]);
    let x = one.broadcast((1 << 30, 1, 1 << 30, 4)).unwrap();
    let positions = zero.broadcast((1 << 30, 1 << 30)).unwrap();
    let error = refusal(rope(x, &table, &table).positions(positions).run_on(device));
    assert!(matches!(error, ArgumentError::Allocation { .. }));
}

#[test]
fn tables_that_do_not_fit_are_refused() {
    let (x, wide) = (Array4::<f32>::ones((1, 1, 2, 5)), Array2::ones((2, 3)));
    let table = wide.slice(s![.., ..2]);
    let error = refusal(rope(&x, &wide, &wide).run());
    assert!(matches!(
        error,
        ArgumentError::Requirement {
            found: 6,
            wanted: 5,
            ..
        }
    ));
    let error = refusal(rope(&x, table, &wide).run());
    assert_eq!(
        error.to_string(),
        "`sin` has shape [2, 3], but needs [2, 2]"
    );
    let error = refusal(rope(&x, table, table).rotary_dim(2).run());
    assert_eq!(
        error.to_string(),
        "`cos` has shape [2, 2], but needs [2, 1]"
    );
    let error = refusal(rope(&x, table, table).rotary_dim(5).run());
    assert!(matches!(error, ArgumentError::Option { .. }));
    let error = refusal(rope(&x, table, table).positions(&[0, 1]).run());
    assert_eq!(
        error.to_string(),
        "`positions` has shape [2], but needs [1, 2]"
    );
}

#[test]
fn hugging_faces_tables_get_a_hint() {
    let x = Array4::<f32>::ones((1, 1, 2, 4));
    for shape in [&[1, 2, 4][..], &[2, 4]] {
        let table = ArrayD::ones(shape);
        let error = refusal(rope(&x, &table, &table).run()).to_string();
        assert!(error.contains("pass `cos[0, :, :R / 2]`"), "{error}");
    }
}
