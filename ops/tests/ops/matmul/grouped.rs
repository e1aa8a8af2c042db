use tilepipe::error::ArgumentError;
use tilepipe::ndarray::{Array1, Array2, Array3, ArrayD, Axis, IxDyn, array, s};
use tilepipe::prelude::Arguments;
use tilepipe::{Device, Float, GroupedMatmul, kernels};

use super::{product, upright};
use crate::activation::{self, FUNCTIONS};
use crate::support::{Random, Unreachable, on_every_device, property, refusal};

property!(matches_the_reference);
fn matches_the_reference<W: Float>(random: &mut Random, device: &impl Device) {
    match random.one_in(3) {
        true => check::<f32, W>(random, device),
        false => check::<W, W>(random, device),
    }
}

fn check<T: Float, W: Float>(random: &mut Random, device: &impl Device) {
    let (count, rows) = (random.length(6), random.pick(&[1, 9, 40, 300]));
    let inner = random.length(40) * usize::from(!random.one_in(15));
    let cols = random.length(6000 / rows.max(20));
    let mut starts: Vec<_> = (0..=count)
        .map(|_| random.below(rows + rows / 2 + 1).min(rows))
        .collect();
    starts.sort_unstable();
    starts[0] = 0;

    let is_transposed = random.one_in(2);
    let b_shape = [[count, inner, cols], [count, cols, inner]][usize::from(is_transposed)];
    let (a, b) = (
        random.tensor::<T>(&[rows, inner], 1.0),
        random.tensor::<W>(&b_shape, 1.0),
    );
    let bias = random
        .one_in(2)
        .then(|| random.tensor::<T>(&[count, cols], 2.0));
    let choices = if random.one_in(2) { 2 } else { FUNCTIONS.len() };
    let function = random.pick(&FUNCTIONS[..choices]);

    let mut expected = ArrayD::zeros(IxDyn(&[rows, cols]));
    for (group, matrix) in upright(&b, is_transposed).outer_iter().enumerate() {
        let own = s![starts[group]..starts[group + 1], ..];
        let mut sums = product(
            a.exact().slice(own).to_owned().into_dyn(),
            matrix.to_owned(),
        );
        if let Some(bias) = &bias {
            sums += &bias.exact().index_axis(Axis(0), group);
        }
        sums.mapv_inplace(|sum| activation::reference(function, sum));
        expected.slice_mut(own).assign(&sums);
    }

    let pack = tilepipe::pack_matrix(b.view()).transposed(is_transposed);
    let packed = random.one_in(2).then(|| pack.run().unwrap());
    let op: GroupedMatmul<T> = match &packed {
        Some(packed) => tilepipe::grouped_matmul_packed(a.view(), packed, &starts),
        None => tilepipe::grouped_matmul(a.view(), b.view(), &starts).transpose_b(is_transposed),
    };
    let op = op.bias(bias.as_ref().map(|bias| bias.view()));
    let mut out = random.output::<T>(&[rows, cols]);
    op.activation(function)
        .run_into(device, out.view_mut())
        .unwrap();
    out.assert_holds(&expected, 4e-7 * (inner + 8) as f64);
}

on_every_device!(no_groups_leave_zeros);
fn no_groups_leave_zeros(device: &impl Device) {
    let (a, b) = (Array2::<f32>::ones((3, 2)), Array3::<f32>::ones((0, 2, 4)));
    let mut out = Array2::<f32>::ones((3, 4));
    tilepipe::grouped_matmul(&a, &b, &[0])
        .run_into(device, &mut out)
        .unwrap();
    assert_eq!(out, Array2::<f32>::zeros((3, 4)));
}

#[test]
fn bad_starts_and_shapes_are_refused_before_a_launch() {
    let (a, b) = (Array2::<f32>::ones((4, 2)), Array3::<f32>::ones((2, 2, 3)));
    let device = &Unreachable::new();
    let message = |starts: &[i64]| {
        refusal(tilepipe::grouped_matmul(&a, &b, starts).run_on(device)).to_string()
    };
    assert_eq!(
        message(&[1, 2, 4]),
        "`starts`[0] is 1, but must be equal to 0"
    );
    assert_eq!(
        message(&[0, 3, 2]),
        "`starts`[2] is 2, but must be at least 3"
    );
    assert_eq!(
        message(&[0, 2, 5]),
        "`starts`[2] is 5, but must be at least 0 and below 5"
    );
    assert_eq!(message(&[0, 4]), "`starts` has shape [2], but needs [3]");

    let turned = tilepipe::grouped_matmul(&a, &b, &[0, 2, 4]).transpose_b(true);
    assert!(matches!(
        refusal(turned.run_on(device)),
        ArgumentError::InnerLength {
            lengths: [2, 3],
            ..
        }
    ));
    let packed = tilepipe::pack_matrix(&b).run().unwrap();
    let four = tilepipe::grouped_matmul_packed(&a, &packed, &[0, 1, 2, 3, 4]);
    assert!(matches!(
        refusal(four.run_on(device)),
        ArgumentError::NotMultiple {
            found: 6,
            divisor: 4,
            ..
        }
    ));
}

on_every_device!(the_kernel_itself_stops_at_bad_starts);
fn the_kernel_itself_stops_at_bad_starts(device: &impl Device) {
    let (a, b) = (Array2::<f32>::ones((4, 2)), Array3::<f32>::ones((2, 2, 3)));
    let launch = |starts: Array1<i32>| {
        let mut out = Array2::<f32>::zeros((4, 3));
        let arguments = Arguments::new().input("a", a.view()).input("b", b.view());
        let arguments = arguments
            .input("starts", starts.view())
            .output("out", out.view_mut());
        let result = device.launch(&kernels::Matmul::<f32>::new().grouped(true), arguments);
        (result.is_ok(), out.sum())
    };
    assert_eq!(launch(array![0, 1, 4]), (true, 24.0));
    for starts in [
        array![1, 2, 4],
        array![0, 3, 2],
        array![0, 2, 5],
        array![0, -1, 4],
    ] {
        assert_eq!(launch(starts), (false, 0.0));
    }
}
