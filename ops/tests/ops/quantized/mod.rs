//! Products with codes and scales, and the ops that make them.

mod activations;
mod refusals;
mod weights;

use tilepipe::ndarray::{Array2, ArrayD, Axis, Ix2, s};
use tilepipe::{
    Activation, Cpu, Device, Float, QuantizedMatrix, embedding_packed, grouped_matmul_packed,
    in_place, matmul_packed, matmul_quantized, pack_codes,
};

use crate::support::{Random, Strided, assert_close, precision, property};

/// Random codes, scales and zero points, with random strides.
struct Weights<S> {
    bits: usize,
    codes: Strided<u8>,
    scales: Strided<S>,
    zeros: Option<Strided<u8>>,
    /// `[N, K]`.
    exact: Array2<f64>,
}

fn matrix(array: ArrayD<f64>) -> Array2<f64> {
    array.into_dimensionality::<Ix2>().unwrap()
}

fn dequantize(
    bits: usize,
    codes: &Array2<f64>,
    scales: &Array2<f64>,
    zeros: Option<Array2<f64>>,
) -> Array2<f64> {
    let (per_byte, middle) = (8 / bits, f64::from(1 << (bits - 1)));
    let inner = codes.ncols() * per_byte;
    Array2::from_shape_fn((codes.nrows(), inner), |(col, at)| {
        let code = (codes[[col, at / per_byte]] as u32 >> (at % per_byte * bits)) % (1 << bits);
        let group = [col, at * scales.ncols() / inner];
        (f64::from(code) - zeros.as_ref().map_or(middle, |zeros| zeros[group])) * scales[group]
    })
}

impl<S: Float> Weights<S> {
    fn random(random: &mut Random, cols: usize) -> Self {
        let (bits, group) = (random.pick(&[4, 8]), random.pick(&[32, 32, 64, 96, 288]));
        let groups = random.pick(&[0, 1, 1, 2, 2, 3, 3, 600 / group]);
        let codes = random.tensor_of(&[cols, groups * group * bits / 8], |it| it.0.u8(..));
        let scales = random.tensor::<S>(&[cols, groups], 1.0 / (1 << bits) as f32);
        let zeros = (random.one_in(2))
            .then(|| random.tensor_of(&[cols, groups], |it| it.0.u8(..) >> (8 - bits)));
        let exact_zeros = zeros.as_ref().map(|zeros| matrix(zeros.exact()));
        let exact = dequantize(
            bits,
            &matrix(codes.exact()),
            &matrix(scales.exact()),
            exact_zeros,
        );
        Self {
            bits,
            codes,
            scales,
            zeros,
            exact,
        }
    }

    /// Packs for `device`, or for the CPU.
    fn pack(&self, random: &mut Random, device: &impl Device) -> QuantizedMatrix {
        let op = pack_codes(self.codes.view(), self.scales.view(), self.bits);
        let op = op.zeros(self.zeros.as_ref().map(Strided::view));
        if random.one_in(2) {
            op.run_on(device)
        } else {
            op.run()
        }
        .unwrap()
    }

    /// How far a product with values of at most 1 may be off.
    fn tolerance<T: Float>(&self, may_round: bool) -> f64 {
        let rounding = if may_round { 1.0 / 254.0 } else { 0.0 };
        // The errors of the terms add up as a random walk does.
        3.0 * (rounding + precision::<T>()) * (self.exact.ncols() as f64).sqrt()
    }
}

property!(products_match_the_reference);
fn products_match_the_reference<T: Float>(random: &mut Random, device: &impl Device) {
    let (rows, cols) = (random.pick(&[1, 1, 2, 3, 5, 8, 13, 51]), random.length(70));
    let (weights, may_round) = (Weights::<T>::random(random, cols), random.one_in(2));
    let a = random.tensor::<T>(&[rows, weights.exact.ncols()], 1.0);
    let (bias, residual) = (
        random.tensor::<T>(&[cols], 2.0),
        random.tensor::<T>(&[rows, cols], 2.0),
    );
    let mut expected = matrix(a.exact()).dot(&weights.exact.t()).into_dyn();
    let has_epilogue = random.one_in(2);
    let [bias, residual] = [&bias, &residual].map(|it| has_epilogue.then_some(it));
    let function = [Activation::None, Activation::Relu][usize::from(has_epilogue)];
    if let Some((bias, residual)) = bias.zip(residual) {
        expected = (expected + bias.exact()).mapv(|sum| sum.max(0.0)) + residual.exact();
    }
    let (bias, residual) = (bias.map(Strided::view), residual.map(Strided::view));
    let mut out = random.output::<T>(&[rows, cols]);
    if random.one_in(2) {
        let packed = weights.pack(random, device);
        let op = matmul_packed(a.view(), &packed).round_activations(may_round);
        let op = op.bias(bias).activation(function).residual(residual);
        op.run_into(device, out.view_mut()).unwrap();
    } else {
        let op = matmul_quantized(
            a.view(),
            weights.codes.view(),
            weights.scales.view(),
            weights.bits,
        );
        let op = op
            .zeros(weights.zeros.as_ref().map(Strided::view))
            .round_activations(may_round);
        let op = op.bias(bias).activation(function).residual(residual);
        op.run_into(device, out.view_mut()).unwrap();
    }
    out.assert_holds(&expected, weights.tolerance::<T>(may_round));
}

property!(groups_match_the_reference);
fn groups_match_the_reference<T: Float>(random: &mut Random, device: &impl Device) {
    let (count, cols) = (random.length(4), random.length(40));
    let (weights, may_round) = (
        Weights::<f32>::random(random, count * cols),
        random.one_in(2),
    );
    let mut starts = vec![0];
    (0..count).for_each(|group| starts.push(starts[group] + random.pick(&[0, 1, 2, 7])));
    let rows = starts[count] + random.below(2);
    let a = random.tensor::<T>(&[rows, weights.exact.ncols()], 1.0);
    let bias = random.tensor::<T>(&[count, cols], 1.0);
    let (left, addend) = (matrix(a.exact()), matrix(bias.exact()));
    let mut expected = Array2::zeros((rows, cols));
    for group in 0..count {
        let own = s![starts[group]..starts[group + 1], ..];
        let right = weights
            .exact
            .slice(s![group * cols..(group + 1) * cols, ..]);
        expected
            .slice_mut(own)
            .assign(&(left.slice(own).dot(&right.t()) + addend.row(group)));
    }
    let packed = weights.pack(random, device);
    let starts: Vec<_> = starts.iter().map(|&start| start as i32).collect();
    let op = grouped_matmul_packed(a.view(), &packed, &starts).bias(bias.view());
    let found = op
        .round_activations(may_round)
        .run_on(device)
        .unwrap()
        .into_dyn();
    assert_close(
        found.view(),
        &expected.into_dyn(),
        weights.tolerance::<T>(may_round),
    );
}

property!(a_packed_matrix_gives_its_rows_and_codes_back);
fn a_packed_matrix_gives_its_rows_and_codes_back<T: Float>(
    random: &mut Random,
    device: &impl Device,
) {
    let count = random.length(50);
    let weights = Weights::<T>::random(random, count);
    let packed = weights.pack(random, device);
    assert_eq!(packed.codes().into_dyn(), weights.codes.view());
    assert_eq!(
        packed.scales().mapv(f64::from).into_dyn(),
        weights.scales.exact()
    );
    let zeros = weights.zeros.as_ref().map(|zeros| zeros.view().to_owned());
    assert_eq!(packed.zeros().map(Array2::into_dyn), zeros);

    let picks: Vec<_> = (0..random.length(6)).map(|_| random.below(count)).collect();
    let indices: Vec<_> = picks.iter().map(|&pick| pick as i64).collect();
    let rows: Array2<T> = embedding_packed(&packed, &indices).run_on(device).unwrap();
    assert_close(
        rows.into_dyn().view(),
        &weights.exact.select(Axis(0), &picks).into_dyn(),
        0.0,
    );
}

#[test]
fn a_row_depends_on_no_other_and_may_be_added_in_place() {
    let random = &mut Random::seeded(3);
    for may_round in [false, true].repeat(6) {
        let weights = Weights::<f32>::random(random, 200);
        let packed = weights.pack(random, &Cpu::new());
        let shape = (2, 27, weights.exact.ncols());
        let a = tilepipe::ndarray::Array3::from_shape_simple_fn(shape, || random.0.f32());
        let all = matmul_packed(&a, &packed)
            .round_activations(may_round)
            .run()
            .unwrap();
        for row in [0, 25, 26] {
            let mut alone = tilepipe::ndarray::Array1::from_elem(200, 1.0f32);
            let op = matmul_packed(a.slice(s![1, row, ..]), &packed).round_activations(may_round);
            let op = op.residual(in_place(&alone));
            op.run_into(&Cpu::new(), &mut alone).unwrap();
            assert_eq!(alone, &all.slice(s![1, row, ..]) + 1.0);
        }
    }
}

#[test]
fn nan_and_infinity_reach_only_their_own_rows() {
    let (codes, scales) = (
        Array2::from_elem((20, 64), 0x9b),
        Array2::from_elem((20, 2), 0.5f32),
    );
    for (bits, may_round) in [(8, false), (8, true), (4, false), (4, true)] {
        let mut a = Array2::from_elem((4, 512 / bits), 1e-40f32);
        (a[[0, 40]], a[[1, 3]]) = (f32::NAN, f32::NEG_INFINITY);
        a.row_mut(2).fill(0.0);
        let y = matmul_quantized(&a, &codes, &scales, bits)
            .round_activations(may_round)
            .run()
            .unwrap();
        assert!(
            y.slice(s![..2, ..]).iter().all(|sum| !sum.is_finite()),
            "{y}"
        );
        assert!(
            y.slice(s![2.., ..]).iter().all(|sum| sum.abs() < 1e-30),
            "{y}"
        );
    }
}
