use tilepipe::ndarray::{Array2, Array3, s};
use tilepipe::{Device, Float, Quantization, QuantizedMatrix, pack_matrix};

use super::{dequantize, matrix};
use crate::support::{Random, property};

/// `[N, K]`.
fn floats(packed: &QuantizedMatrix) -> Array2<f64> {
    let (codes, scales) = (
        packed.codes().mapv(f64::from),
        packed.scales().mapv(f64::from),
    );
    let zeros = packed.zeros().map(|zeros| zeros.mapv(f64::from));
    dequantize(packed.format().bits(), &codes, &scales, zeros)
}

property!(every_weight_is_within_about_a_step);
fn every_weight_is_within_about_a_step<T: Float>(random: &mut Random, device: &impl Device) {
    let (bits, group) = (random.pick(&[4, 8]), random.pick(&[32, 64, 96]));
    let (cols, inner, limit) = (
        random.length(20),
        group * random.length(3),
        random.pick(&[1e-3, 1.0, 900.0]),
    );
    let weights = random.tensor::<T>(&[cols, inner], limit);
    let format = [Quantization::int4(), Quantization::int8()][bits / 8].clone();
    let format = format.group(group).zero_points(random.one_in(2));
    let op = match random.one_in(2) {
        true => pack_matrix(weights.view()).transposed(true),
        false => pack_matrix(weights.view().reversed_axes()),
    };
    let packed = op.quantized(format).run_on(device).unwrap();
    assert_eq!(packed.shape(), [inner, cols]);
    let (errors, step) = (
        floats(&packed) - matrix(weights.exact()),
        f64::from(limit) / f64::from(1 << (bits - 1)),
    );
    assert!(
        errors.iter().all(|error| error.abs() < 1.7 * step),
        "{errors}"
    );
    assert!(
        errors.pow2().mean().unwrap().sqrt() < 0.6 * step,
        "{errors}"
    );
}

#[test]
fn the_search_beats_rounding_to_the_largest_weight() {
    let random = &mut Random::seeded(2);
    let bell = || (0..6).map(|_| random.0.f32() - 0.5).sum::<f32>();
    let weights = Array2::from_shape_simple_fn((300, 32), bell);
    let error = |format| {
        let packed = pack_matrix(&weights)
            .transposed(true)
            .quantized(format)
            .run()
            .unwrap();
        (floats(&packed) - weights.mapv(f64::from)).pow2().sum()
    };
    let plain = weights.rows().into_iter().flat_map(|row| {
        let step = row.fold(
            0.0f32,
            |peak, &it| if it.abs() > peak.abs() { it } else { peak },
        ) / -8.0;
        row.into_iter()
            .map(move |it| f64::from((it / step).round().min(7.0) * step - it).powi(2))
    });
    let (symmetric, shifted) = (
        error(Quantization::int4()),
        error(Quantization::int4().zero_points(true)),
    );
    assert!(symmetric < 0.95 * plain.sum::<f64>() && shifted < symmetric);
}

#[test]
fn a_stack_keeps_zeros_tiny_values_and_nan() {
    let mut weights = Array3::<f32>::zeros((3, 32, 2));
    weights.slice_mut(s![1, .., 1]).fill(1e-20);
    weights[[2, 5, 0]] = f32::NAN;
    for format in [Quantization::int4(), Quantization::int8().zero_points(true)] {
        let found = floats(&pack_matrix(&weights).quantized(format).run().unwrap());
        assert!(
            found
                .slice(s![..3, ..])
                .iter()
                .chain(found.row(5))
                .all(|&it| it == 0.0)
        );
        assert!(
            found
                .row(3)
                .iter()
                .all(|it| (it / 1e-20 - 1.0).abs() < 0.01)
        );
        assert!(found[[4, 5]].is_nan());
    }
}
