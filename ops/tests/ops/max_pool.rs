use tilepipe::ndarray::{Array4, Axis, array};
use tilepipe::{Device, Float, ImageLayout};

use crate::conv2d::geometry::{Geometry, channels_last, to_nchw};
use crate::support::{Random, on_every_device, property, refusal};

property!(matches_the_reference);
fn matches_the_reference<T: Float>(random: &mut Random, device: &impl Device) {
    let (images, channels) = (random.pick(&[1, 1, 1, 2, 3, 0]), random.length(70));
    let geometry = Geometry::random(random, 6_000 / (images.max(1) * channels));
    let ([height, width], [rows, cols]) = (geometry.input, geometry.output());
    let layout = random.pick(&[ImageLayout::Nchw, ImageLayout::Nhwc]);
    let x = random.tensor::<T>(&layout.arrange([images, channels, height, width]), 100.0);
    let exact = to_nchw(layout, x.exact());
    let largest = |(image, channel, row, col): (usize, usize, usize, usize)| {
        let plane = &exact.as_slice().unwrap()[(image * channels + channel) * height * width..];
        let values = geometry.taps([row, col]).map(|(_, pixel)| plane[pixel]);
        values.fold(f64::NEG_INFINITY, f64::max)
    };
    let expected = Array4::from_shape_fn((images, channels, rows, cols), largest);
    let expected = expected
        .permuted_axes(layout.arrange([0, 1, 2, 3]))
        .into_dyn();
    let mut out = random.output::<T>(expected.shape());
    tilepipe::max_pool2d(x.view(), geometry.size)
        .stride(geometry.stride)
        .dilation(geometry.dilation)
        .padding(geometry.padding)
        .layout(layout)
        .run_into(device, out.view_mut())
        .unwrap_or_else(|error| panic!("{error}: {geometry:?}"));
    out.assert_holds(&expected, 0.0);
}

on_every_device!(a_window_may_cover_the_whole_image);
fn a_window_may_cover_the_whole_image(device: &impl Device) {
    let x = Random::seeded(3).tensor::<f32>(&[2, 5, 45, 50], 100.0);
    let largest = |&so_far: &f32, &value: &f32| so_far.max(value);
    let rows = x.view().fold_axis(Axis(3), f32::MIN, largest);
    let expected = rows.fold_axis(Axis(2), f32::MIN, largest);
    for x in [
        x.view().as_standard_layout().into_owned(),
        channels_last(x.view()),
    ] {
        let out = tilepipe::max_pool2d(&x, [45, 50]).run_on(device).unwrap();
        assert!(out.iter().eq(&expected));
    }
}

#[test]
#[cfg(feature = "ascendc")]
fn a_stored_project_takes_images_of_any_strides() {
    let x = Random::seeded(4).tensor::<f32>(&[1, 3, 4, 6], 100.0);
    let images = [
        x.view().as_standard_layout().into_owned(),
        channels_last(x.view()),
    ];
    let ops = images.each_ref().map(|x| tilepipe::max_pool2d(x, [2, 2]));
    for (emitted, other) in [(&ops[0], &ops[1]), (&ops[1], &ops[0])] {
        let project = tilepipe::emit(emitted).unwrap();
        let device = tilepipe::AscendC::host_model().with_project(project);
        assert_eq!(other.run_on(&device).unwrap(), emitted.run().unwrap());
    }
}

#[test]
fn a_nan_is_the_largest_wherever_it_lies() {
    let x = array![[[[f32::NAN, 1.0, 1.0, f32::NAN, 1.0, 2.0]]]];
    let out = tilepipe::max_pool2d(&x, [1, 2]).run().unwrap();
    assert_eq!(out.mapv(f32::is_nan), array![[[[true, true, false]]]]);
}

on_every_device!(bad_windows_leave_the_output_alone);
fn bad_windows_leave_the_output_alone(device: &impl Device) {
    let (x, mut out) = (Array4::<f32>::ones((1, 1, 2, 2)), array![[[[7.0]]]]);
    let pool = |size| tilepipe::max_pool2d(&x, size);
    let cases = [
        (pool([0, 2]), "the window size is 0,2"),
        (pool([3, 2]), "the dilated window is [3, 2]"),
        (pool([2, 2]).stride([1, 0]), "stride is 1,0"),
        (pool([2, 2]).padding([usize::MAX; 4]), "padding is"),
    ];
    for (op, words) in cases {
        let message = refusal(op.run_into(device, &mut out)).to_string();
        assert!(message.contains(words), "{message}");
    }
    assert_eq!(out, array![[[[7.0]]]]);
}

on_every_device!(a_window_that_is_nearly_all_padding_is_quick);
fn a_window_that_is_nearly_all_padding_is_quick(device: &impl Device) {
    let x = array![[[[1.0f32, 4.0], [2.0, 3.0]]]];
    let pool = tilepipe::max_pool2d(&x, [1 << 30; 2]).padding([1 << 29; 4]);
    assert_eq!(pool.run_on(device).unwrap(), array![[[[4.0]]]]);
}
