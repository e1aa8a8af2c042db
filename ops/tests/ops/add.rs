use tilepipe::error::ArgumentError;
use tilepipe::ndarray::{Array2, ArrayD, arr0, array};
use tilepipe::{Cpu, Device, Float, Placeholder};

use crate::support::{Random, on_every_device, property, refusal};

property!(matches_the_reference);
fn matches_the_reference<T: Float>(random: &mut Random, device: &impl Device) {
    let rank = random.below(6);
    let shape = random.shape(rank, 60_000);
    let [a, b] = [(); 2].map(|()| {
        let dropped = if random.one_in(4) {
            random.below(rank + 1)
        } else {
            0
        };
        let narrow = |&length| if random.one_in(6) { 1 } else { length };
        let shape: Vec<usize> = shape[dropped..].iter().map(narrow).collect();
        random.tensor::<T>(&shape, 100.0)
    });
    let expected = a.exact() + b.exact();
    let mut out = random.output::<T>(expected.shape());
    tilepipe::add(a.view(), b.view())
        .run_into(device, out.view_mut())
        .unwrap();
    out.assert_holds(&expected, 0.0);
}

#[test]
fn takes_arrays_views_slices_and_scalars() {
    let (matrix, row) = (array![[1.0f32, 2.0], [3.0, 4.0]], vec![10.0, 20.0]);
    let sum: Array2<f32> = tilepipe::add(&matrix, &row).run().unwrap();
    assert_eq!(sum, array![[11.0, 22.0], [13.0, 24.0]]);
    let sum = tilepipe::add(&row[..1], matrix.t()).run().unwrap();
    assert_eq!(sum, array![[11.0, 13.0], [12.0, 14.0]]);
    assert_eq!(
        tilepipe::add(&arr0(1.0f32), &*arr0(2.0)).run().unwrap(),
        arr0(3.0)
    );
}

#[test]
fn shapes_that_do_not_broadcast_are_refused() {
    let (a, b) = (Array2::<f32>::zeros((2, 3)), [0.0; 4]);
    let error = refusal(tilepipe::add(&a, &b).run());
    assert!(matches!(error, ArgumentError::Incompatible { .. }));
    let message = "`a` of shape [2, 3] and `b` of shape [4] do not broadcast together";
    assert_eq!(error.to_string(), message);
}

#[test]
fn an_output_of_another_shape_is_refused_untouched() {
    let (x, mut out) = (Array2::<f32>::ones((2, 3)), Array2::from_elem((3, 2), 7.0));
    let error = refusal(tilepipe::add(&x, &x).run_into(&Cpu::new(), &mut out));
    assert_eq!(
        error.to_string(),
        "`out` has shape [3, 2], but needs [2, 3]"
    );
    assert_eq!(out, Array2::from_elem((3, 2), 7.0));
}

#[test]
fn results_too_large_to_count_or_to_allocate_are_errors() {
    let one = arr0(1.0f32);
    for length in [1usize << 28, 1 << 31, 1 << 40] {
        let [column, row] = [(length, 1), (1, length)].map(|shape| one.broadcast(shape).unwrap());
        let error = refusal(tilepipe::add(column, row).run());
        assert!(matches!(error, ArgumentError::Allocation { name, .. } if name == "out"));
    }
    let error = refusal(Placeholder::<f32, _>::new([usize::MAX, 0]));
    assert!(matches!(error, ArgumentError::Allocation { .. }));
}

#[test]
fn a_placeholder_cannot_be_run() {
    let absent = Placeholder::<f32, _>::new([2]).unwrap();
    let error = refusal(tilepipe::add(&[1.0, 2.0], &absent).run());
    assert_eq!(error, ArgumentError::Placeholder { tensor: "b".into() });
}

#[test]
fn more_than_eight_axes_work_only_if_they_merge() {
    let x = ArrayD::<f32>::ones(vec![2; 10]);
    assert_eq!(tilepipe::add(&x, &x).run().unwrap(), &x * 2.0);
    let error = refusal(tilepipe::add(&x, x.t()).run());
    assert!(matches!(
        error,
        ArgumentError::TooManyAxes { found: 10, .. }
    ));
}

/// The CPU reads these where they lie, in tiles of several matrices.
#[test]
fn every_broadcast_of_a_dense_batch_matches_the_reference() {
    let random = &mut Random::seeded(3);
    let mut dense = |shape: &[usize]| ArrayD::from_shape_simple_fn(shape, || random.0.f32());
    for shape in [
        [2, 150, 5, 41],
        [1, 9, 7, 7],
        [2, 3, 2, 300],
        [1, 30, 40, 3],
    ] {
        for hidden in 0..8 {
            let narrowed = |mask: usize| -> [usize; 4] {
                std::array::from_fn(|axis| {
                    if mask << 1 >> axis & 1 == 1 {
                        1
                    } else {
                        shape[axis]
                    }
                })
            };
            let (a, b) = (
                dense(&narrowed((hidden * 3 % 4) & !hidden)),
                dense(&narrowed(hidden)),
            );
            let found = tilepipe::add(&a, &b).run_on(&crate::support::cpu(hidden as u64));
            assert_eq!(found.unwrap(), &a + &b, "{:?} + {:?}", a.shape(), b.shape());
        }
    }
}

on_every_device!(a_long_outer_axis_is_added_beside_short_broadcast_ones);
fn a_long_outer_axis_is_added_beside_short_broadcast_ones(device: &impl Device) {
    let random = &mut Random::seeded(1);
    let [a, b] = [[37, 2, 3, 5], [1, 2, 1, 5]].map(|shape| random.tensor::<f32>(&shape, 1.0));
    let sum = tilepipe::add(a.view(), b.view()).run_on(device).unwrap();
    assert_eq!(sum, &a.view() + &b.view());
}
