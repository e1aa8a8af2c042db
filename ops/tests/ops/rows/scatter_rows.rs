use tilepipe::error::ArgumentError;
use tilepipe::ndarray::{Array1, Array2, Axis, array};
use tilepipe::{Device, Float, bf16, in_place, scatter_rows};

use crate::support::{Random, on_every_device, property, refusal};

property!(matches_the_reference);
fn matches_the_reference<T: Float>(random: &mut Random, device: &impl Device) {
    let rank = 1 + random.below(4);
    let shape = random.shape(rank, 5_000);
    let mut indices: Vec<i64> = (0..shape[0] as i64).collect();
    random.0.shuffle(&mut indices);
    indices.truncate(random.below(shape[0] + 1));
    for _ in 0..random.pick(&[0, 0, 1, 9]) {
        indices.insert(random.below(indices.len() + 1), -1);
    }
    let table = random.tensor::<T>(&shape, 100.0);
    let rows_shape = [&[indices.len()], &shape[1..]].concat();
    let wide = random.tensor::<f32>(&rows_shape, 100.0);
    let narrow = wide.view().mapv(T::narrow);
    let mut expected = table.exact();
    for (row, &index) in narrow
        .outer_iter()
        .zip(&indices)
        .filter(|&(_, &index)| index >= 0)
    {
        (expected.index_axis_mut(Axis(0), index as usize)).assign(&row.mapv(T::as_f64));
    }

    let mut out = random.output::<T>(&shape);
    let op = if random.one_in(2) {
        out.view_mut().assign(&table.view());
        scatter_rows(in_place(table.view()), wide.view(), &indices)
    } else {
        scatter_rows(table.view(), &narrow, &indices)
    };
    op.run_into(device, out.view_mut()).unwrap();
    out.assert_holds(&expected, 0.0);
}

on_every_device!(rows_longer_than_any_buffer_are_written);
fn rows_longer_than_any_buffer_are_written(device: &impl Device) {
    let rows = Array2::from_shape_fn((2, 70_003), |(row, col)| {
        bf16::narrow((row + col % 99) as f32)
    });
    let out = scatter_rows(&Array2::<f32>::ones((3, 70_003)), &rows, &[-1, 2]).run_on(device);
    let mut expected = Array2::ones((3, 70_003));
    expected.row_mut(2).assign(&rows.row(1).mapv(bf16::to_f32));
    assert_eq!(out.unwrap(), expected);
}

#[test]
fn bad_indices_leave_the_table_alone() {
    let (mut table, cpu) = (Array1::<f32>::zeros(4), tilepipe::Cpu::new());
    let mut refuse = |indices: &[i32]| {
        refusal(scatter_rows(in_place(&table), &[1.0f32; 4], indices).run_into(&cpu, &mut table))
    };
    for wrong in [4, -2, i32::MIN] {
        let error = refuse(&[0, -1, -1, wrong]);
        assert!(
            matches!(error, ArgumentError::OutOfRange { value, .. } if value == i64::from(wrong))
        );
    }
    let message = "`indices` has 3 at both 1 and 3, but must not repeat";
    assert_eq!(refuse(&[0, 3, -1, 3]).to_string(), message);
    assert_eq!(
        refuse(&[0, 1]).to_string(),
        "`rows` has shape [4], but needs [2]"
    );
    assert_eq!(table, array![0.0, 0.0, 0.0, 0.0]);
}
