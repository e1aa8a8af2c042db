use tilepipe::Device;
use tilepipe::error::ArgumentError;
use tilepipe::kernels::Conv2dTiling;
use tilepipe::ndarray::{Array4, ArrayD};

use crate::support::{on_every_device, refusal};

on_every_device!(bad_arguments_leave_the_output_alone);
fn bad_arguments_leave_the_output_alone(device: &impl Device) {
    let ones = |shape: &[usize]| ArrayD::<f32>::ones(shape);
    let (x, weight, row) = (ones(&[1, 4, 5, 5]), ones(&[6, 4, 3, 3]), ones(&[5]));
    let no_taps = ones(&[6, 4, 0, 3]);
    let plain = || tilepipe::conv2d(&x, &weight);
    let cases = [
        (plain().stride([0, 1]), "stride is 0,1, but must be from 1"),
        (
            plain().dilation([1, 0]),
            "dilation is 1,0, but must be from 1",
        ),
        (plain().stride([usize::MAX, 1]), "stride is"),
        (plain().dilation([usize::MAX; 2]), "dilation is"),
        (plain().padding([usize::MAX; 4]), "padding is"),
        (plain().dilation([3, 1]), "the dilated window is [7, 3]"),
        (plain().groups(0), "groups is 0"),
        (
            plain().groups(3),
            "the channels of `x` (4) must be a multiple of `groups` (3)",
        ),
        (
            plain().groups(4),
            "the filters of `weight` (6) must be a multiple of `groups` (4)",
        ),
        (
            plain().groups(2),
            "`weight` has shape [6, 4, 3, 3], but needs [6, 2, 3, 3]",
        ),
        (plain().bias(&row), "`bias` has shape [5], but needs [6]"),
        (
            plain().residual(&x),
            "`residual` has shape [1, 4, 5, 5], but needs [1, 6, 3, 3]",
        ),
        (
            plain().padding([1; 4]),
            "`out` has shape [1, 6, 3, 3], but needs [1, 6, 5, 5]",
        ),
        (
            tilepipe::conv2d(&row, &weight),
            "`x` has 1 axes, but needs 4",
        ),
        (tilepipe::conv2d(&x, &no_taps), "the window size is 0,3"),
    ];
    let mut out = Array4::from_elem((1, 6, 3, 3), 7.0);
    for (op, words) in cases {
        let message = refusal(op.run_into(device, &mut out)).to_string();
        assert!(message.contains(words), "{message}");
    }
    assert!(out.iter().all(|&value| value == 7.0));
    let error = refusal(plain().padding([i32::MAX as usize; 4]).run_on(device));
    assert!(matches!(error, ArgumentError::Allocation { .. }), "{error}");
}

on_every_device!(the_largest_options_work);
fn the_largest_options_work(device: &impl Device) {
    const HUGE: usize = i32::MAX as usize;
    for channels in [1, 2] {
        let (x, weight) = (
            Array4::<f32>::ones((1, channels, 4, 4)),
            Array4::ones((1, channels, 2, 2)),
        );
        let plain = || tilepipe::conv2d(&x, &weight);
        let out = plain()
            .stride([HUGE; 2])
            .padding([HUGE, HUGE, 0, 0])
            .run_on(device)
            .unwrap();
        assert_eq!(
            out.as_slice().unwrap(),
            [0.0, 0.0, 0.0, 4.0 * channels as f32]
        );
        let out = plain()
            .dilation([HUGE; 2])
            .padding([HUGE, 0, 0, HUGE])
            .run_on(device)
            .unwrap();
        assert_eq!(out, Array4::from_elem((1, 1, 4, 4), channels as f32));
    }
}

#[test]
fn absurd_tiles_still_give_the_convolution() {
    for (channels, length) in [(1, 0), (2, 0), (1, usize::MAX), (2, usize::MAX)] {
        let (x, weight) = (
            Array4::<f32>::ones((1, channels, 4, 4)),
            Array4::ones((1, channels, 2, 2)),
        );
        let op = tilepipe::conv2d(&x, &weight).tiling(Conv2dTiling::new([length; 3]));
        assert_eq!(
            op.run().unwrap(),
            Array4::from_elem((1, 1, 3, 3), 4.0 * channels as f32)
        );
    }
}
