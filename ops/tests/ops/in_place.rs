//! Inputs that are read from the output. The ops' own tests check the results against references,
//! so these need only match the same op with an output of its own.

use tilepipe::ndarray::{Array, Array2, Dimension, ShapeBuilder, s};
use tilepipe::{Activation, Cpu, Device, Result, add, in_place, matmul, rms_norm};

use crate::support::{Random, on_every_device, refusal};

fn noise<D: Dimension>(seed: u64, shape: impl ShapeBuilder<Dim = D>) -> Array<f32, D> {
    let mut random = Random::seeded(seed);
    Array::from_shape_simple_fn(shape, || random.0.f32() - 0.5)
}

/// Runs `$op` with `$x` as a tensor, and then in place, on a copy of `$start`.
macro_rules! assert_same_in_place {
    ($device:expr, $start:expr, $x:ident => $op:expr) => {{
        let ($x, mut out) = (&$start, $start.clone());
        let expected = $op.run_on($device).unwrap();
        let $x = in_place(&$start);
        $op.run_into($device, &mut out).unwrap();
        assert_eq!(out, expected, "{}", stringify!($op));
    }};
}

on_every_device!(element_wise_ops_may_overwrite_an_input);
fn element_wise_ops_may_overwrite_an_input(device: &impl Device) {
    let (start, other, row) = (noise(1, (67, 301)), noise(2, (67, 301)), noise(3, 301));
    assert_same_in_place!(device, start, x => tilepipe::subtract(&row, x));
    assert_same_in_place!(device, start, x => tilepipe::multiply(x, 3.0));
    assert_same_in_place!(device, start, x => tilepipe::gated(x, &other, Activation::Tanh));
    assert_same_in_place!(device, start, x => tilepipe::softmax(x).axis(0));
    assert_same_in_place!(device, start, x => tilepipe::softmax(x));
    // Small matrices that share a tile.
    let (start, rows) = (noise(1, (50, 3, 5)), noise(2, (50, 1, 5)));
    assert_same_in_place!(device, start, x => add(x, &rows));
}

on_every_device!(a_residual_may_be_the_output);
fn a_residual_may_be_the_output(device: &impl Device) {
    let (a, b, start) = (noise(1, (37, 20)), noise(2, (20, 70)), noise(3, (37, 70)));
    assert_same_in_place!(device, start, x => matmul(&a, &b).residual(x));
    let (image, filters) = (noise(4, (1, 3, 9, 11)), noise(5, (3, 3, 3, 3)));
    let convolution = || tilepipe::conv2d(&image, &filters).padding([1; 4]);
    assert_same_in_place!(device, image, x => convolution().residual(x));
}

on_every_device!(a_norm_may_overwrite_both_of_its_terms);
fn a_norm_may_overwrite_both_of_its_terms(device: &impl Device) {
    for shape @ (_, width) in [(5, 100), (1, 40_000)] {
        let (mut x, mut hidden, weight) = (noise(1, shape), noise(2, shape), noise(3, width));
        let apart = rms_norm(&x, &weight).residual(&hidden).with_sum();
        let expected = apart.run_on(device).unwrap();
        let op = rms_norm(in_place(&x), &weight).residual(in_place(&hidden));
        (op.with_sum().run_into(device, (&mut x, &mut hidden))).unwrap();
        assert_eq!((x, hidden), expected);
    }
}

#[test]
fn a_strided_output_keeps_its_gaps() -> Result<()> {
    let mut x = noise(1, (6, 10));
    let mut expected = x.clone();
    expected.slice_mut(s![..;-2, ..;3]).mapv_inplace(|x| x * x);
    let part = x.slice_mut(s![..;-2, ..;3]);
    tilepipe::multiply(in_place(&part), in_place(&part)).run_into(&Cpu::new(), part)?;
    assert_eq!(x, expected);
    Ok(())
}

#[test]
fn what_cannot_be_done_in_place_is_refused_untouched() {
    let (cpu, x, row) = (Cpu::new(), Array2::<f32>::ones((2, 2)), [1.0; 2]);
    let (mut out, own) = (x.clone(), || in_place(&x));
    for (result, words) in [
        (
            matmul(own(), &x).run_into(&cpu, &mut out),
            "`a` is in place",
        ),
        (
            rms_norm(&x, &row).residual(own()).run_into(&cpu, &mut out),
            "`residual` is in place",
        ),
        (
            add(in_place(&row), &x).run_into(&cpu, &mut out),
            "`a` has shape [2], but needs [2, 2]",
        ),
        (
            add(own(), &x).run().map(drop),
            "unless the call is `run_into`",
        ),
    ] {
        let error = refusal(result).to_string();
        assert!(error.contains(words), "{error}");
    }
    assert_eq!(out, x);
}

#[test]
#[cfg(feature = "ascendc")]
fn a_project_runs_only_the_form_that_it_was_emitted_in() -> Result<()> {
    let (x, mut out) = (noise(1, (37, 20)), noise(3, (37, 70)));
    let weights = noise(2, (20, 70));
    let plain = matmul(&x, &weights);
    let adding = plain.clone().residual(in_place(&out));
    let device = |project| tilepipe::AscendC::host_model().with_project(project);
    refusal(adding.run_into(&device(tilepipe::emit(&plain)?), &mut out));
    refusal(plain.run_into(&device(tilepipe::emit(&adding)?), &mut out));
    adding.run_into(&device(tilepipe::emit(&adding)?), &mut out)
}
