//! Batches of small matrices, which kernels take many to a tile.

use tilepipe::ndarray::{ArrayD, Axis, Dimension};
use tilepipe::{Activation, Device, Float, Reduction};

use crate::support::{Random, property};

/// The leading axes: enough matrices for several tiles, and for several to each core of a chip.
fn random_batch(random: &mut Random) -> Vec<usize> {
    let count = 100 + random.below(200);
    match random.one_in(3) {
        true => vec![2, count],
        false => vec![count],
    }
}

property!(are_added_and_reduced);
fn are_added_and_reduced<T: Float>(random: &mut Random, device: &impl Device) {
    let (batch, rows, cols) = (
        random_batch(random),
        2 + random.below(4),
        2 + random.below(8),
    );
    let shape = |matrix: &[usize]| [&batch, matrix].concat();
    let x = random.tensor::<T>(&shape(&[rows, cols]), 1.0);
    let y = random.tensor::<T>(&shape(&[1, cols]), 1.0);
    let mut out = random.output::<T>(&shape(&[rows, cols]));
    tilepipe::add(x.view(), y.view())
        .run_into(device, out.view_mut())
        .unwrap();
    out.assert_holds(&(x.exact() + y.exact()), 0.0);

    let fold = |start, step: fn(f64, f64) -> f64| {
        x.exact()
            .fold_axis(Axis(batch.len()), start, |&a, &b| step(a, b))
    };
    let (op, expected) = match random.below(3) {
        0 => (
            tilepipe::reduce(x.view(), Reduction::Max),
            fold(f64::MIN, f64::max),
        ),
        1 => (
            tilepipe::reduce(x.view(), Reduction::Min),
            fold(f64::MAX, f64::min),
        ),
        _ => (
            tilepipe::mean(x.view()),
            fold(0.0, |a, b| a + b) / rows as f64,
        ),
    };
    let mut out = random.output::<T>(&shape(&[cols]));
    op.axis(-2).run_into(device, out.view_mut()).unwrap();
    out.assert_holds(&expected, 2e-7);
}

#[test]
fn are_multiplied_on_the_cpu() {
    fn check<T: Float>(seed: u64) {
        let random = &mut Random::seeded(seed);
        let (batch, [m, k, n]) = (
            random_batch(random),
            [5, 16, 16].map(|most| 1 + random.below(most)),
        );
        let shape = |matrix: [usize; 2]| [&batch[..], &matrix].concat();
        let [a, b, residual] =
            [[m, k], [k, n], [m, n]].map(|matrix| random.tensor::<T>(&shape(matrix), 1.0));
        let (bias, left, right) = (random.tensor::<T>(&[n], 1.0), a.exact(), b.exact());
        let products = ArrayD::from_shape_fn(shape([m, n]), |index| {
            let (pair, &[row, col]) = index.slice().split_last_chunk().unwrap();
            let at = |matrix: [usize; 2]| [pair, &matrix].concat();
            (0..k)
                .map(|step| left[&at([row, step])[..]] * right[&at([step, col])[..]])
                .sum::<f64>()
        });
        let expected = (products + bias.exact()).mapv(|sum| sum.max(0.0)) + residual.exact();
        let op = tilepipe::matmul(a.view(), b.view())
            .bias(bias.view())
            .activation(Activation::Relu);
        let mut out = random.output::<T>(&shape([m, n]));
        op.residual(residual.view())
            .run_into(&crate::support::cpu(seed), out.view_mut())
            .unwrap();
        out.assert_holds(&expected, 2e-7 * (k + 8) as f64);
    }
    (0..6).for_each(check::<f32>);
    (6..9).for_each(check::<tilepipe::bf16>);
}
