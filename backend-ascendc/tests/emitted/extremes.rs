//! Infinities, the largest and smallest numbers, constant rows and negative lengths.

use tilepipe_ascendc::AscendC;
use tilepipe_cpu::{Cpu, Emulator};
use tilepipe_kernels::{
    Activate, Activation, Conv2d, FoldBatchNorm, Matmul, Norm, Reduce, Softmax, SwiGlu, Window,
};
use tilepipe_tile::Blocks;
use tilepipe_tile::expr::{Axis, Reduction, math};
use tilepipe_tile::ndarray::{Array2, ArrayD, IxDyn};
use tilepipe_tile::prelude::*;

use crate::support::{all_give, kernel, whole_numbers};

const INF: f32 = f32::INFINITY;
const MAX: f32 = f32::MAX;
const TINY: f32 = f32::MIN_POSITIVE;
const EXTREMES: [f32; 13] = [
    -INF, -MAX, -1e20, -200.0, -TINY, -1e-45, 0.0, 1e-45, TINY, 200.0, 1e20, MAX, INF,
];

type Tensor = ArrayD<f32>;

fn tensor(shape: &[usize], values: impl IntoIterator<Item = f32>) -> Tensor {
    ArrayD::from_shape_vec(shape, values.into_iter().collect()).unwrap()
}

/// On every device, each element of each output is within `allowed` of the expected one, after a
/// relative error of 1e-6. Infinities and NaN must be the same.
#[track_caller]
fn check(
    kernel: &impl Kernel,
    inputs: &[(&'static str, &Tensor)],
    expected: &[(&'static str, &Tensor)],
    allowed: f32,
) {
    let run = |device: &str, launch: &dyn Fn(Arguments<'_>) -> Result<()>| {
        let blank = |(_, like): &(_, &Tensor)| Tensor::from_elem(IxDyn(like.shape()), 7.0);
        let mut outputs: Vec<_> = expected.iter().map(blank).collect();
        let mut arguments = Arguments::new();
        for (name, input) in inputs {
            arguments = arguments.input(*name, input.view());
        }
        for ((name, _), output) in expected.iter().zip(&mut outputs) {
            arguments = arguments.output(*name, output.view_mut());
        }
        launch(arguments).unwrap();
        for ((name, expected), output) in expected.iter().zip(&outputs) {
            for (index, (&found, &wanted)) in output.iter().zip(*expected).enumerate() {
                let is_close = match wanted.is_finite() {
                    true => (found - wanted).abs() <= allowed + 1e-6 * wanted.abs(),
                    false => found == wanted || found.is_nan() && wanted.is_nan(),
                };
                let kernel = kernel.name();
                assert!(
                    is_close,
                    "{kernel} on {device}: {name}[{index}] is {found:e}, not {wanted:e}"
                );
            }
        }
    };
    run("cpu", &|given| Cpu::new().launch(kernel, given));
    run("emulator", &|given| Emulator::new().launch(kernel, given));
    run("ascendc", &|given| {
        AscendC::host_model().launch(kernel, given)
    });
}

/// What SiLU and both GELUs come to at [`EXTREMES`].
fn smooth_relu(x: f32) -> f32 {
    if x.abs() < 1.0 { x / 2.0 } else { x.max(0.0) }
}

/// One step between subnormals.
const STEP: f32 = 1.5e-45;

#[test]
fn activations_reach_their_limits() {
    let x = tensor(&[13], EXTREMES);
    type Limit = fn(f32) -> f32;
    let cases: [(_, Limit); 6] = [
        (Activation::Relu, |x| x.max(0.0)),
        (Activation::LeakyRelu(0.0), |x| x.max(0.0)),
        (Activation::LeakyRelu(0.5), |x| x.max(x / 2.0)),
        (Activation::Silu, smooth_relu),
        (Activation::Gelu, smooth_relu),
        (Activation::GeluTanh, smooth_relu),
    ];
    for (function, limit) in cases {
        let kernel = Activate::<f32>::new(function);
        check(&kernel, &[("x", &x)], &[("out", &x.mapv(limit))], STEP);
    }
    let inputs = [("gate", &x), ("up", &tensor(&[13], [-1.0; 13]))];
    let expected = -x.mapv(smooth_relu);
    check(&SwiGlu::<f32>::new(), &inputs, &[("out", &expected)], STEP);
}

#[test]
fn the_languages_functions_reach_their_limits() {
    let kernel = kernel!(|pipe, x, out| {
        let input = pipe.queue::<f32, VecIn>("input", [1, 13]);
        let output = pipe.queue::<f32, VecOut>("output", [1, 13]);
        pipe.vector_phase(1, |core| {
            let (x, out) = (core.fetch(&input, x.matrix(0)), out.matrix(0));
            core.store(&output, out.row(0), x.exp());
            core.store(&output, out.row(1), x.ln());
            core.store(&output, out.row(2), x.sqrt());
            core.store(&output, out.row(3), x.rsqrt());
            core.store(&output, out.row(4), x.recip());
            core.store(&output, out.row(5), x.tanh());
            core.store(&output, out.row(6), x.apply(math::Sigmoid));
            core.free(x)
        })
    });
    let functions: [fn(f64) -> f64; 7] = [
        f64::exp,
        f64::ln,
        f64::sqrt,
        |x| x.sqrt().recip(),
        f64::recip,
        f64::tanh,
        |x| 1.0 / (1.0 + (-x).exp()),
    ];
    let expected = functions.map(|function| EXTREMES.map(|x| function(x.into()) as f32));
    let expected = tensor(&[7, 13], expected.into_iter().flatten());
    let x = tensor(&[1, 13], EXTREMES);
    check(&kernel, &[("x", &x)], &[("out", &expected)], STEP);
}

#[test]
fn epilogues_reach_their_limits() {
    let (x, one) = (tensor(&[13, 1], EXTREMES), tensor(&[1, 1], [1.0]));
    for (function, limit) in [
        (Activation::Relu, x.mapv(|x| x.max(0.0))),
        (Activation::Silu, x.mapv(smooth_relu)),
    ] {
        let kernel = Matmul::<f32>::new().activation(function);
        check(&kernel, &[("a", &x), ("b", &one)], &[("out", &limit)], STEP);
    }
    // A window of 1 × 3 whose stride is 3, so that an infinity must not reach its neighbours.
    for (channels, groups) in [(2, 1), (2, 2)] {
        let row = EXTREMES.into_iter().flat_map(|x| [0.0, x, 0.0]);
        let x = tensor(&[1, channels, 1, 39], row.chain([0.0; 39]));
        let taps = channels / groups * 3;
        let weight = tensor(&[2, channels / groups, 1, 3], vec![1.0; 2 * taps]);
        let first = EXTREMES.map(smooth_relu);
        let second = if groups == 1 { first } else { [0.0; 13] };
        let expected = tensor(&[1, 2, 1, 13], first.into_iter().chain(second));
        let kernel = Conv2d::<f32>::new(Window::new([1, 3]).stride([1, 3])).groups(groups);
        let (kernel, inputs) = (
            kernel.activation(Activation::GeluTanh),
            [("x", &x), ("weight", &weight)],
        );
        check(&kernel, &inputs, &[("out", &expected)], STEP);
    }
}

#[test]
fn softmax_and_reductions_take_any_number() {
    const NAN: f32 = f32::NAN;
    let rows = [
        [MAX, -MAX],
        [-MAX, -MAX],
        [-INF, -MAX],
        [INF, 1.0],
        [INF, -INF],
        [3e-45, 3e-45],
    ];
    let x = tensor(&[6, 2], rows.into_iter().flatten());
    let weights = [1.0, 0.0, 0.5, 0.5, 0.0, 1.0, NAN, NAN, NAN, NAN, 0.5, 0.5];
    let expected = tensor(&[6, 2], weights);
    check(
        &Softmax::<f32>::of_rows(),
        &[("x", &x)],
        &[("out", &expected)],
        0.0,
    );

    let reduce = |reduction| Reduce::<f32>::new(reduction, Axis::Row);
    for (kernel, expected) in [
        (reduce(Reduction::Sum), rows.map(|[a, b]| a + b)),
        (reduce(Reduction::Max), rows.map(|[a, b]| a.max(b))),
        (reduce(Reduction::Min), rows.map(|[a, b]| a.min(b))),
        (Reduce::mean(Axis::Row), rows.map(|[a, b]| (a + b) / 2.0)),
    ] {
        check(
            &kernel,
            &[("x", &x)],
            &[("out", &tensor(&[1, 6], expected))],
            0.0,
        );
    }
}

#[test]
fn batch_norm_folds_any_variance() {
    let variance = tensor(&[4], [1e-45, TINY, MAX, INF]);
    let [weight, bias, mean] = [2.0, 1.0, 3.0].map(|value| tensor(&[4], [value; 4]));
    let scale = variance.mapv(|variance| (2.0 / f64::from(variance).sqrt()) as f32);
    let inputs = [
        ("weight", &weight),
        ("bias", &bias),
        ("mean", &mean),
        ("variance", &variance),
    ];
    let expected = [("scale", &scale), ("shift", &(1.0 - 3.0 * &scale))];
    check(&FoldBatchNorm::<f32>::new(0.0), &inputs, &expected, 0.0);
}

#[track_caller]
fn check_norm(kernel: Norm<f32>, x: &Tensor, expected: &Tensor, allowed: f32) {
    let weight = Tensor::ones(&x.shape()[1..]);
    check(
        &kernel,
        &[("x", x), ("weight", &weight)],
        &[("out", expected)],
        allowed,
    );
}

/// Rows of 20,011 are read in pieces on a chip.
const WIDTHS: [usize; 4] = [3, 17, 768, 20_011];

#[test]
fn layer_norm_of_a_constant_row_is_zero() {
    let constants = [1234.567, 14.1, -1e30, MAX, 1e-30];
    for width in WIDTHS {
        let x = Tensor::from_shape_fn(&[5, width][..], |at| constants[at[0]]);
        check_norm(Norm::layer(1e-12), &x, &Tensor::zeros(x.shape()), 0.0);
    }
}

#[test]
fn layer_norm_keeps_its_digits_on_nearly_constant_rows_and_after_an_outlier() {
    for width in WIDTHS {
        let x = Tensor::from_shape_fn(&[3, width][..], |at| match (at[0], at[1]) {
            (0, col) => f32::from_bits(1234.567_f32.to_bits() + (col * col % 3) as u32),
            (1, 2) => 14.1_f32.next_up(),
            (1, _) => 14.1,
            (_, 0) => 30_000.7,
            (_, col) => (col as f32).sin(),
        });
        let mut exact = x.mapv(f64::from);
        for mut row in exact.rows_mut() {
            row -= row.sum() / width as f64;
            row /= (row.pow2().sum() / width as f64 + 1e-20).sqrt();
        }
        check_norm(Norm::layer(1e-20), &x, &exact.mapv(|x| x as f32), 5e-6);
    }
}

#[test]
fn norms_are_right_or_nan_at_the_ends_of_the_range() {
    let sizes = [1e-18, 1e18, 1e-45, 1e-30, 1e-22, 1e30, MAX];
    let x = tensor(&[7, 2], sizes.into_iter().flat_map(|x| [x, -x]));
    let expected = tensor(
        &[7, 2],
        [1.0, -1.0, 1.0, -1.0].into_iter().chain([f32::NAN; 10]),
    );
    let tiny = tensor(&[1, 2], [1e-30, -1e-30]);
    for norm in [Norm::layer, Norm::rms] {
        check_norm(norm(0.0), &x, &expected, 0.0);
        check_norm(norm(0.25), &tiny, &(&tiny * 2.0), 0.0);
    }
}

#[test]
fn negative_lengths_have_no_tiles() {
    let kernel = kernel!(|pipe, x, out| {
        let output = pipe.queue::<f32, VecOut>("output", [1, 1]);
        let [_, six] = x.matrix_shape();
        let negative = six * -6;
        pipe.vector_phase(1, |core| {
            let steps = |blocks| core.fold(blocks, [0.into()], |_, _, [count]| [count + 1])[0];
            let counts = [
                steps(Blocks::new(1, [negative, negative], [5, 5])),
                steps(Blocks::new(negative, [negative, six], [5, 5])),
                Blocks::new(negative, [six, six], [5, 5]).count(),
                negative.tiles(5).count(),
                Span::new(0, negative).piece(0.into(), 2).len(),
                Span::new(0, six).piece(1.into(), negative).len(),
            ];
            for (col, count) in counts.into_iter().enumerate() {
                core.store(
                    &output,
                    out.element([0.into(), col.into()]),
                    count.to_float(),
                );
            }
        })
    });
    all_give(&kernel, &whole_numbers(1, 6), &Array2::zeros([1, 6]));
}
