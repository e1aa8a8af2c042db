//! Small kernels, and running one on all three devices.

use tilepipe_ascendc::{AscendC, Project, emit};
use tilepipe_cpu::{Cpu, Emulator};
use tilepipe_tile::ndarray::Array2;
use tilepipe_tile::prelude::*;

/// A kernel with this body as its `run`, from the input `x` to the in-out tensor `out`.
macro_rules! kernel {
    (|$pipe:ident, $x:pat_param, $out:pat_param| $body:expr) => {
        kernel!("test", None, f32, |$pipe, $x, $out| $body)
    };
    ($name:expr, $type:expr, $element:ty, |$pipe:ident, $x:pat_param, $out:pat_param| $body:expr) => {
        crate::common::small_kernel!($name, $type, in_out $element, |$pipe, $x, $out| $body)
    };
}
pub(crate) use kernel;

/// Small whole numbers of both signs, whose sums and products are exact.
pub fn whole_numbers(rows: usize, cols: usize) -> Array2<f32> {
    Array2::from_shape_fn([rows, cols], |(row, col)| {
        ((row * 5 + col * 3) % 19) as f32 - 9.0
    })
}

/// What `kernel` makes of an `out` that starts as `initial`.
pub fn launch<T: Element>(
    device: &impl Device,
    kernel: &impl Kernel,
    x: &Array2<T>,
    initial: &Array2<T>,
) -> Result<Array2<T>> {
    let mut out = initial.clone();
    let arguments = Arguments::new().input("x", x.view());
    device.launch(kernel, arguments.output("out", out.view_mut()))?;
    Ok(out)
}

/// Every device turns an `out` of zeros into exactly `expected`. Returns the emitted kernel.
#[track_caller]
pub fn all_give<T: Element + Default>(
    kernel: &impl Kernel,
    x: &Array2<T>,
    expected: &Array2<T>,
) -> String {
    let zeros = Array2::default(expected.dim());
    let outcomes = [
        ("cpu", launch(&Cpu::new(), kernel, x, &zeros)),
        ("emulator", launch(&Emulator::new(), kernel, x, &zeros)),
        ("ascendc", launch(&AscendC::host_model(), kernel, x, &zeros)),
    ];
    let source = project_of(kernel, x, expected)
        .unwrap()
        .kernel_source()
        .to_owned();
    for (device, outcome) in outcomes {
        let out = outcome.unwrap_or_else(|error| panic!("{device}: {error}\n{source}"));
        // Unlike `==`, the text of a NaN equals itself.
        let [out, expected] = [&out, expected].map(|array| format!("{:?}", Vec::from_iter(array)));
        assert_eq!(out, expected, "on {device}\n{source}");
    }
    source
}

pub fn project_of<T: Element>(
    kernel: &impl Kernel,
    x: &Array2<T>,
    out: &Array2<T>,
) -> Result<Project> {
    let shapes = Shapes::new().input("x", T::DTYPE, x.shape());
    emit(kernel, &shapes.output("out", T::DTYPE, out.shape()))
}

/// The shapes of an addition.
pub fn sum_shapes(dtype: DType, shape: &[usize]) -> Shapes {
    let inputs = Shapes::new()
        .input("a", dtype, shape)
        .input("b", dtype, shape);
    inputs.output("out", dtype, shape)
}

/// What `run` writes to `out`, with `x` as both `a` and `b`.
pub fn of_pair(
    x: &Array2<f32>,
    run: impl FnOnce(Arguments<'_>) -> Result<()>,
) -> Result<Array2<f32>> {
    let mut out = Array2::zeros(x.dim());
    let inputs = Arguments::new().input("a", x.view()).input("b", x.view());
    run(inputs.output("out", out.view_mut()))?;
    Ok(out)
}

/// `text` has each of `parts`, in this order.
#[track_caller]
pub fn assert_has(text: &str, parts: &[&str]) {
    let mut rest = text;
    for part in parts {
        let Some((_, after)) = rest.split_once(part) else {
            panic!("{part:?} is missing or out of order in:\n{text}");
        };
        rest = after;
    }
}
