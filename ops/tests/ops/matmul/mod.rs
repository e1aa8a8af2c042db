mod grouped;
mod int8;
mod refusals;
mod repeatable;

use tilepipe::kernels::MatmulTiling;
use tilepipe::ndarray::{Array2, ArrayD, Dimension, IxDyn, array};
use tilepipe::{Activation, Device, Float, Matmul, bf16};

use crate::activation::{self, FUNCTIONS};
use crate::support::{Random, Strided, assert_close, on_every_device, pool, property};

/// Random operands of `A` and `W`, addends of `T`, and their product.
struct Factors<A, W, T = A> {
    a: Strided<A>,
    b: Strided<W>,
    bias: Strided<T>,
    residual: Strided<T>,
    transposes: [bool; 2],
    product: ArrayD<f64>,
    /// What rounding in f32 may add to a sum.
    error: f64,
}

impl<A: Float, W: Float, T: Float> Factors<A, W, T> {
    fn new(random: &mut Random, is_b_batched: bool) -> Self {
        let rank = random.pick(&[0, 0, 1, 2]);
        let batch = random.shape(rank, 6);
        let mut sides = random.shape(3, 1_500 / batch.iter().product::<usize>().max(1));
        // Otherwise all three would seldom be longer than a register block.
        for side in sides.iter_mut().filter(|side| **side > 0) {
            *side += random.pick(&[0, 0, 7, 33]) * usize::from(*side < 100);
        }
        let (rows, inner, cols) = (sides[0], sides[1], sides[2]);
        let transposes = [random.one_in(3), random.one_in(3)];
        let mut shape = |batch: &[usize], mut matrix: [usize; 2], is_transposed| {
            let kept = &batch[usize::from(random.one_in(4)).min(batch.len())..];
            let narrow = |&length| if random.one_in(4) { 1 } else { length };
            let leading: Vec<_> = kept.iter().map(narrow).collect();
            matrix.rotate_left(usize::from(is_transposed));
            [&leading[..], &matrix].concat()
        };
        let a = shape(&batch, [rows, inner], transposes[0]);
        let b = shape(
            if is_b_batched { &batch } else { &[] },
            [inner, cols],
            transposes[1],
        );
        let (a, b) = (random.tensor::<A>(&a, 1.0), random.tensor::<W>(&b, 1.0));
        let product = product(upright(&a, transposes[0]), upright(&b, transposes[1]));
        Self {
            bias: random.tensor(&[cols], 2.0),
            residual: random.tensor(product.shape(), 2.0),
            product,
            error: 2e-7 * (inner + 8) as f64,
            a,
            b,
            transposes,
        }
    }

    /// Gives `op` a random epilogue and tiling, and checks what it computes.
    fn check<'a>(&'a self, random: &mut Random, device: &impl Device, op: Matmul<'a, T, IxDyn>) {
        let (shape, mut expected) = (self.product.shape(), self.product.clone());
        let (bias, residual) = (&self.bias, &self.residual);
        // The first two are the cube's own.
        let choices = if random.one_in(2) { 2 } else { FUNCTIONS.len() };
        let function = random.pick(&FUNCTIONS[..choices]);
        let mut op = op.transpose_a(self.transposes[0]).activation(function);
        if random.one_in(2) {
            op = op.bias(bias.view());
            expected += &bias.exact();
        }
        expected.mapv_inplace(|sum| activation::reference(function, sum));
        if random.one_in(3) {
            op = op.residual(residual.view());
            expected += &residual.exact();
        }
        if random.one_in(4) {
            op = op.tiling(MatmulTiling::new(
                [(); 3].map(|()| random.pick(&[16, 32, 64])),
            ));
        }
        let mut out = random.output::<T>(shape);
        op.run_into(device, out.view_mut()).unwrap();
        out.assert_holds(&expected, 2.0 * self.error);
    }
}

fn upright<T: Float>(tensor: &Strided<T>, is_transposed: bool) -> ArrayD<f64> {
    let mut values = tensor.exact();
    if is_transposed {
        values.swap_axes(values.ndim() - 2, values.ndim() - 1);
    }
    values
}

fn product(a: ArrayD<f64>, b: ArrayD<f64>) -> ArrayD<f64> {
    let [(a_batch, a_matrix), (b_batch, b_matrix)] =
        [&a, &b].map(|x| x.shape().split_at(x.ndim() - 2));
    let batch = ArrayD::<u8>::zeros(a_batch) + ArrayD::<u8>::zeros(b_batch);
    let batched = |matrix: &[usize]| [batch.shape(), matrix].concat();
    let flat = |x: &ArrayD<f64>, matrix| -> Vec<f64> {
        x.broadcast(batched(matrix))
            .unwrap()
            .iter()
            .copied()
            .collect()
    };
    let (left, right) = (flat(&a, a_matrix), flat(&b, b_matrix));
    let (rows, inner, cols) = (a_matrix[0], a_matrix[1], b_matrix[1]);
    let sum = |at: usize| {
        let (row, col) = (
            at / cols * inner,
            at / cols / rows * inner * cols + at % cols,
        );
        (0..inner)
            .map(|step| left[row + step] * right[col + step * cols])
            .sum()
    };
    let sums = (0..batch.len() * rows * cols).map(sum).collect();
    ArrayD::from_shape_vec(batched(&[rows, cols]), sums).unwrap()
}

property!(matches_the_reference);
fn matches_the_reference<T: Float>(random: &mut Random, device: &impl Device) {
    let factors = Factors::<T, T>::new(random, true);
    let op = tilepipe::matmul(factors.a.view(), factors.b.view());
    factors.check(random, device, op.transpose_b(factors.transposes[1]));
}

property!(takes_narrower_weights);
fn takes_narrower_weights<W: Float>(random: &mut Random, device: &impl Device) {
    let factors = Factors::<f32, W>::new(random, true);
    let op = tilepipe::matmul_mixed(factors.a.view(), factors.b.view());
    factors.check(random, device, op.transpose_b(factors.transposes[1]));
}

property!(takes_packed_weights);
fn takes_packed_weights<W: Float>(random: &mut Random, device: &impl Device) {
    fn check<T: Float, W: Float>(random: &mut Random, device: &impl Device) {
        let factors = Factors::<T, W>::new(random, false);
        let pack = tilepipe::pack_matrix(factors.b.view()).transposed(factors.transposes[1]);
        let packed = if random.one_in(3) {
            pack.run()
        } else {
            pack.run_on(device)
        }
        .unwrap();
        factors.check(
            random,
            device,
            tilepipe::matmul_packed(factors.a.view(), &packed),
        );
    }
    if random.one_in(2) {
        check::<W, W>(random, device);
    } else {
        check::<f32, W>(random, device);
    }
}

property!(gives_narrow_factors_an_f32_result);
fn gives_narrow_factors_an_f32_result<T: Float>(random: &mut Random, device: &impl Device) {
    let factors = Factors::<T, T, f32>::new(random, true);
    let op = tilepipe::matmul(factors.a.view(), factors.b.view()).to::<f32>();
    factors.check(random, device, op.transpose_b(factors.transposes[1]));
}

on_every_device!(rounds_activations_only_when_allowed_and_faster);
fn rounds_activations_only_when_allowed_and_faster(device: &impl Device) {
    let a = Array2::from_elem((3, 4), 257.0f32);
    let packed = tilepipe::pack_matrix(&Array2::from_elem((4, 5), bf16::ONE))
        .run()
        .unwrap();
    for is_allowed in [false, true] {
        let op = tilepipe::matmul_packed(&a, &packed).round_activations(is_allowed);
        let is_rounded = is_allowed && device.chip().has_fast_bf16();
        let sum = if is_rounded { 1024.0 } else { 1028.0 };
        assert_eq!(op.run_on(device).unwrap(), Array2::from_elem((3, 5), sum));
    }
}

property!(splits_the_inner_axis);
fn splits_the_inner_axis<T: Float>(random: &mut Random, device: &impl Device) {
    let factors = Factors::<T, T>::new(random, true);
    let mut out = random.output::<f32>(factors.product.shape());
    tilepipe::matmul_split_k(
        factors.a.view(),
        factors.b.view(),
        random.pick(&[1, 2, 3, 8, 50]),
    )
    .transpose_a(factors.transposes[0])
    .transpose_b(factors.transposes[1])
    .run_into(device, out.view_mut())
    .unwrap();
    out.assert_holds(&factors.product, factors.error);
}

/// These are large enough for several tasks, which the random shapes seldom are.
#[test]
fn large_products_are_right_and_the_same_on_any_number_of_threads() {
    let random = &mut Random::seeded(1);
    for [rows, inner, cols] in [
        [1, 700, 1100],
        [5, 600, 530],
        [150, 130, 270],
        [700, 40, 90],
        [300, 900, 3],
    ] {
        let a = random.tensor::<f32>(&[rows, inner], 1.0);
        let b = random.tensor::<f32>(&[inner, cols], 1.0);
        let expected = product(a.exact(), b.exact());
        let packed = tilepipe::pack_matrix(b.view()).run().unwrap();
        for op in [
            tilepipe::matmul(a.view(), b.view()),
            tilepipe::matmul_packed(a.view(), &packed),
        ] {
            let [alone, shared] = [1, 3].map(|threads| pool(threads).install(|| op.run().unwrap()));
            assert_eq!(alone, shared);
            assert_close(alone.view(), &expected, 1e-4);
        }
    }
}

/// A CPU computes these as their transposes: one for its few columns, one for its panel of `a`.
#[test]
fn transposed_sums_reach_every_epilogue() {
    let random = &mut Random::seeded(3);
    let mut matrix = |shape| ArrayD::from_shape_simple_fn(IxDyn(shape), || random.0.f32() - 0.5);
    let narrow = [matrix(&[70, 200]), matrix(&[200, 2])];
    let panel = [matrix(&[300, 64]).reversed_axes(), matrix(&[300, 49])];
    for ([a, b], function) in [narrow, panel]
        .iter()
        .flat_map(|pair| FUNCTIONS.map(|f| (pair, f)))
    {
        let sums = product(a.mapv(f64::from), b.mapv(f64::from));
        let out = tilepipe::matmul(a, b).activation(function).run().unwrap();
        assert_close(
            out.view(),
            &sums.mapv(|sum| activation::reference(function, sum)),
            1e-5,
        );
    }
}

#[test]
fn an_empty_inner_axis_leaves_the_epilogue() {
    let (a, b) = (Array2::<f32>::zeros((2, 0)), Array2::zeros((0, 2)));
    let op = tilepipe::matmul(&a, &b)
        .bias(&[-1.0, 3.0])
        .activation(Activation::Relu);
    assert_eq!(op.run().unwrap(), array![[0.0, 3.0], [0.0, 3.0]]);
    assert_eq!(
        tilepipe::matmul_split_k(&a, &b, 4).run().unwrap(),
        Array2::<f32>::zeros((2, 2))
    );
    assert_eq!(
        tilepipe::matmul(&b, &a).run().unwrap().raw_dim().slice(),
        [0, 0]
    );
}

#[test]
fn a_nan_reaches_only_its_row_even_through_relu() {
    let (a, b) = (array![[f32::NAN, 1.0], [2.0, 1.0]], array![[0.0], [3.0]]);
    let out = tilepipe::matmul(&a, &b)
        .activation(Activation::Relu)
        .run()
        .unwrap();
    assert!(out[[0, 0]].is_nan());
    assert_eq!(out[[1, 0]], 3.0);
}

/// The shapes reach each register block of the CPU's loop over small matrices, and its dot products.
#[test]
fn batches_of_small_matrices_are_right() {
    let mut random = Random::seeded(4);
    let mut batch = |shape: [usize; 2]| {
        ArrayD::from_shape_simple_fn(IxDyn(&[3, shape[0], shape[1]]), || random.0.f32() - 0.5)
    };
    for [m, k, n] in [
        [4, 4, 1],
        [7, 37, 1],
        [5, 1, 22],
        [6, 9, 45],
        [3, 2, 32],
        [1, 300, 59],
    ] {
        let (a, b) = (batch([m, k]), batch([k, n]));
        let expected = product(a.mapv(f64::from), b.mapv(f64::from));
        for turn in 0..3 {
            let out = tilepipe::matmul(&a, &b).run_on(&crate::support::cpu(turn));
            assert_close(out.unwrap().view(), &expected, 1e-5);
        }
    }
}
