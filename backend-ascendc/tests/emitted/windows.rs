//! Statements on windows, and flat views, outside the built-in kernels.

use tilepipe_cpu::{Cpu, Emulator};
use tilepipe_tile::ndarray::{Array2, Array3, array, s};
use tilepipe_tile::prelude::*;
use tilepipe_tile::{ImageLayout, Slide, Windows};

use crate::support::{all_give, kernel, launch, whole_numbers};

/// Windows of 2 × 2 on an image of 3 × 4 whose rows are `pitch` apart: two rows of two, with a
/// stride of 2 and padding above and to the left.
fn windows<B: Backend>(layout: ImageLayout, pitch: usize) -> Windows<B> {
    let slide = |inputs: usize| Slide {
        inputs: inputs.into(),
        positions: 2.into(),
        taps: 2.into(),
        first: (-1).into(),
        stride: 2,
        dilation: 1,
    };
    Windows {
        layout,
        axes: [slide(3), slide(4)],
        pitch: pitch.into(),
    }
}

/// What a tap of one of those windows reads, with a pitch of 5.
fn sample(x: &Array2<f32>, channel: usize, window: usize, tap: usize) -> f32 {
    let row = (window / 2 * 2 + tap / 2).checked_sub(1);
    let col = (window % 2 * 2 + tap % 2).checked_sub(1);
    (row.zip(col)).map_or(0.0, |(row, col)| x[[channel, row * 5 + col]])
}

/// Runs `$statement` from all of `x` to all of `out`.
macro_rules! on_tiles {
    (|$core:ident, $out:ident, $x:ident| $statement:expr) => {
        kernel!(|pipe, x, out| {
            let inputs = pipe.queue::<f32, VecIn>("inputs", [16, 32]);
            let outputs = pipe.queue::<f32, VecOut>("outputs", [16, 32]);
            pipe.vector_phase(1, |$core| {
                let $x = $core.fetch(&inputs, &x);
                $core.store_with(&outputs, &out, |$out| $statement);
                $core.free($x)
            })
        })
    };
}

#[test]
fn windows_unfold_in_each_order_and_layout() {
    use ImageLayout::{Nchw, Nhwc};
    let x = whole_numbers(8, 14);
    let by_tap = Array2::from_shape_fn([32, 4], |(at, window)| sample(&x, at % 8, window, at / 8));
    let kernel = on_tiles!(|core, out, x| core.unfold(out, &x, &windows(Nhwc, 5)));
    all_give(&kernel, &x.t().to_owned(), &by_tap.t().to_owned());

    let x = whole_numbers(3, 14);
    let by_channel =
        Array2::from_shape_fn([12, 4], |(at, window)| sample(&x, at / 4, window, at % 4));
    let kernel = on_tiles!(|core, out, x| core.unfold_by_channel(out, &x, &windows(Nchw, 5)));
    all_give(&kernel, &x, &by_channel);
}

#[test]
fn a_maximum_goes_on_from_earlier_results() {
    let kernel = on_tiles!(|core, out, x| {
        core.set(out, 2.5);
        core.window_max(out, &x, &windows(ImageLayout::Nchw, 4), false.into());
    });
    let x = Array2::from_shape_fn([1, 12], |(_, pixel)| pixel as f32);
    all_give(&kernel, &x, &array![[2.5, 2.5, 8.0, 10.0]]);
}

#[test]
fn windows_that_do_not_match_their_tiles_are_refused() {
    fn check(kernel: &impl Kernel, words: &str) {
        let (x, out) = (whole_numbers(1, 12), whole_numbers(1, 4));
        let error = launch(&Cpu::new(), kernel, &x, &out).unwrap_err();
        assert!(error.to_string().contains(words), "{error}");
        assert!(launch(&Emulator::new(), kernel, &x, &out).is_err());
    }
    use ImageLayout::{Nchw, Nhwc};
    check(
        &on_tiles!(|core, out, x| core.window_max(out, &x, &windows(Nchw, 5), true.into())),
        "[1, 14]",
    );
    check(
        &on_tiles!(|core, out, x| core.window_max(out, &x, &windows(Nchw, 3), true.into())),
        "pitch",
    );
    check(
        &on_tiles!(|core, out, x| core.unfold_by_channel(out, &x, &windows(Nhwc, 4))),
        "a row for each channel",
    );
}

#[test]
fn only_contiguous_axes_can_be_flattened() {
    let kernel = kernel!(|pipe, x, out| {
        let passing = pipe.queue::<f32, InPlace>("passing", [2, 16]);
        pipe.vector_phase(1, |core| {
            let part = core.fetch(&passing, x.flattened([]).cols(3..9));
            core.copy(&out, &part);
            core.free(part)
        })
    });
    fn check(device: &impl Device, kernel: &impl Kernel) {
        let x = Array3::from_shape_fn([2, 3, 4], |(a, b, c)| (12 * a + 4 * b + c) as f32);
        let mut out = Array2::<f32>::zeros([2, 6]);
        let mut run = |x| {
            device.launch(
                kernel,
                Arguments::new().input("x", x).output("out", out.view_mut()),
            )
        };
        let error = run(x.slice(s![.., .., ..3])).unwrap_err();
        assert!(error.to_string().contains("contiguous"), "{error}");
        run(x.view()).unwrap();
        assert_eq!(
            out,
            Array2::from_shape_fn([2, 6], |(row, col)| (12 * row + col + 3) as f32)
        );
    }
    check(&Cpu::new(), &kernel);
    check(&Emulator::new(), &kernel);
}
