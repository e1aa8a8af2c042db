//! Writing and running a kernel in a few lines.

use tilepipe_cpu::{Cpu, Emulator};
use tilepipe_tile::error::ErrorKind;
use tilepipe_tile::ndarray::Array2;
use tilepipe_tile::{Arguments, Device, Error, Kernel, Result};

/// A kernel of one `f32` input and one `f32` output, with this body as its `run`.
macro_rules! kernel {
    (|$pipe:ident, $x:pat_param, $out:pat_param| $body:expr) => {
        crate::common::small_kernel!("test", None, output f32, |$pipe, $x, $out| $body)
    };
}
pub(crate) use kernel;

/// Values of both signs that no two nearby elements share.
pub fn sample(shape: [usize; 2]) -> Array2<f32> {
    Array2::from_shape_fn(shape, |(row, col)| {
        ((row * 37 + col * 11) % 101) as f32 / 16.0 - 3.0
    })
}

pub fn run(
    device: &impl Device,
    kernel: &impl Kernel,
    x: &Array2<f32>,
    shape: [usize; 2],
) -> Result<Array2<f32>> {
    let mut out = Array2::from_elem(shape, f32::NAN);
    device.launch(
        kernel,
        Arguments::new()
            .input("x", x.view())
            .output("out", out.view_mut()),
    )?;
    Ok(out)
}

/// The kernel's fault on 4 × 64 tensors, which must name this file's kernel.
#[track_caller]
pub fn fault(device: &impl Device, kernel: &impl Kernel) -> Error {
    let error = run(device, kernel, &sample([4, 64]), [4, 64]).unwrap_err();
    assert_eq!(error.kernel(), Some("test"), "{error}");
    assert_eq!(
        error.site().map(|site| site.file()),
        Some(std::panic::Location::caller().file()),
        "{error}"
    );
    error
}

/// Both devices report a fault of the `expected` kind, at one line, with these words.
#[track_caller]
pub fn both_refuse(kernel: &impl Kernel, expected: fn(&ErrorKind) -> bool, words: &str) {
    let errors = [fault(&Cpu::new(), kernel), fault(&Emulator::new(), kernel)];
    for error in &errors {
        assert!(
            expected(error.kind()) && error.to_string().contains(words),
            "{error}"
        );
    }
    assert_eq!(errors[0].site(), errors[1].site());
}

/// Runs `$body` with `$device` bound to each of the three devices.
macro_rules! on_each_device {
    (|$device:ident| $body:expr) => {{
        let $device = &tilepipe_cpu::Cpu::new();
        $body;
        let $device = &tilepipe_cpu::Emulator::new();
        $body;
        let $device = &tilepipe_ascendc::AscendC::host_model();
        $body;
    }};
}
pub(crate) use on_each_device;

/// All three devices give exactly `expected`.
#[track_caller]
pub fn all_give(kernel: &impl Kernel, x: &Array2<f32>, expected: &Array2<f32>) {
    on_each_device!(|device| {
        let found = run(device, kernel, x, expected.dim().into());
        let found = found.unwrap_or_else(|error| panic!("{}: {error}", device.name()));
        assert_eq!(found, expected, "{}", device.name());
    });
}

/// The kernel's Ascend C for 4 × 64 tensors.
pub fn source(kernel: &impl Kernel) -> String {
    let (x, mut out) = (sample([4, 64]), sample([4, 64]));
    let arguments = Arguments::new()
        .input("x", x.view())
        .output("out", out.view_mut());
    let project = tilepipe_ascendc::emit(kernel, &arguments.shapes());
    project.unwrap().kernel_source().into()
}
