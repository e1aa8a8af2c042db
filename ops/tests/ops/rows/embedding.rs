use tilepipe::error::ArgumentError;
use tilepipe::ndarray::{Array2, Array3, Axis, arr0, array};
use tilepipe::{Device, Float, embedding};

use crate::support::{Random, on_every_device, property, refusal};

property!(matches_the_reference);
fn matches_the_reference<T: Float>(random: &mut Random, device: &impl Device) {
    let rank = random.below(4);
    let shape = random.shape(rank + 1, 60_000);
    let rows = random.length(60_000 / shape[rank].max(1));
    let table = random.tensor::<T>(&[rows, shape[rank]], 100.0);
    let indices = random.tensor_of(&shape[..rank], |random| random.below(rows) as i32);
    let picked: Vec<usize> = indices.view().iter().map(|&row| row as usize).collect();
    let expected = table.exact().select(Axis(0), &picked);
    let mut out = random.output::<T>(&shape);
    embedding(table.view(), indices.view())
        .run_into(device, out.view_mut())
        .unwrap();
    out.assert_holds(&expected.to_shape(shape).unwrap().into_owned(), 0.0);
}

on_every_device!(rows_longer_than_any_buffer_are_copied);
fn rows_longer_than_any_buffer_are_copied(device: &impl Device) {
    let table = Array2::from_shape_fn((3, 100_003), |(row, col)| (3 * col + row) as f32);
    let out = embedding(&table, &[2, 0, 2]).run_on(device).unwrap();
    assert_eq!(out, table.select(Axis(0), &[2, 0, 2]));
}

on_every_device!(an_index_out_of_range_leaves_the_output_alone);
fn an_index_out_of_range_leaves_the_output_alone(device: &impl Device) {
    let (table, mut out) = (Array2::<f32>::ones((5, 3)), Array3::zeros((2, 2, 3)));
    for value in [5, -1, i32::MAX, i32::MIN] {
        let indices = array![[0, 4], [1, value]];
        let expected = ArgumentError::OutOfRange {
            tensor: "indices".into(),
            index: vec![1, 1],
            value: value.into(),
            allowed: 0..5,
        };
        assert_eq!(
            refusal(embedding(&table, &indices).run_into(device, &mut out)),
            expected
        );
        assert_eq!(out, Array3::<f32>::zeros((2, 2, 3)));
    }
}

on_every_device!(a_result_too_large_to_count_is_refused_at_once);
fn a_result_too_large_to_count_is_refused_at_once(device: &impl Device) {
    let (one, zero) = (arr0(1.0f32), arr0(0));
    let table = one.broadcast((1, 1 << 30)).unwrap();
    let indices = zero.broadcast(1usize << 40).unwrap();
    let error = refusal(embedding(table, indices).run_on(device));
    assert!(matches!(error, ArgumentError::Allocation { .. }));
}

#[test]
fn a_table_must_be_a_matrix() {
    let error = refusal(embedding(&[1.0f32], &[0]).run());
    assert!(matches!(
        error,
        ArgumentError::Rank {
            found: 1,
            expected: 2,
            ..
        }
    ));
}

on_every_device!(a_packed_table_gives_its_rows);
fn a_packed_table_gives_its_rows(device: &impl Device) {
    let table = Array2::from_shape_fn((70, 1_030), |(row, col)| (row * 2_000 + col) as f32);
    let packed = tilepipe::pack_matrix(&table)
        .transposed(true)
        .run()
        .unwrap();
    let rows = |indices| tilepipe::embedding_packed::<f32, _, _>(&packed, indices).run_on(device);
    assert_eq!(
        rows(&[69, 0, 17]).unwrap(),
        table.select(Axis(0), &[69, 0, 17])
    );
    // The last panel has room for this one.
    assert!(matches!(
        refusal(rows(&[0, 0, 70])),
        ArgumentError::OutOfRange { .. }
    ));
}
