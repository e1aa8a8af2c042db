pub mod geometry;
mod refusals;

use geometry::{Geometry, channels_last, to_nchw};
use tilepipe::kernels::Conv2dTiling;
use tilepipe::ndarray::{Array4, ArrayD, array};
use tilepipe::{Cpu, Device, Float, ImageLayout};

use crate::activation::{self, FUNCTIONS};
use crate::support::{Random, assert_close, on_every_device, pool, property};

fn reference(
    x: &ArrayD<f64>,
    weight: &ArrayD<f64>,
    geometry: Geometry,
    groups: usize,
) -> ArrayD<f64> {
    let (images, filters, channels) = (x.shape()[0], weight.shape()[0], weight.shape()[1]);
    let (x, weight) = (x.as_slice().unwrap(), weight.as_slice().unwrap());
    let [plane, taps] = [geometry.input, geometry.size].map(|[rows, cols]| rows * cols);
    let [rows, cols] = geometry.output();
    let sum = |(image, filter, row, col): (usize, usize, usize, usize)| {
        let first = (image * groups + filter / (filters / groups)) * channels;
        let mut sum = 0.0;
        for (tap, pixel) in geometry.taps([row, col]) {
            for channel in 0..channels {
                sum += x[(first + channel) * plane + pixel]
                    * weight[(filter * channels + channel) * taps + tap];
            }
        }
        sum
    };
    Array4::from_shape_fn((images, filters, rows, cols), sum).into_dyn()
}

/// `sides` are the groups, and the channels and filters of each.
fn check<T: Float>(random: &mut Random, device: &impl Device, sides: [usize; 3]) {
    let ([groups, channels, filters], images) = (sides, random.pick(&[1, 1, 1, 2, 3]));
    let pixels = 12_000 / (images * groups * (channels + filters + channels * filters / 16));
    let geometry = Geometry::random(random, pixels.clamp(12, 1_500));
    let ([height, width], [down, across]) = (geometry.input, geometry.size);
    let layout = random.pick(&[ImageLayout::Nchw, ImageLayout::Nhwc]);
    let x = random.tensor::<T>(
        &layout.arrange([images, groups * channels, height, width]),
        1.0,
    );
    let weight = random.tensor::<T>(&[groups * filters, channels, down, across], 1.0);
    let mut expected = reference(
        &to_nchw(layout, x.exact()),
        &weight.exact(),
        geometry,
        groups,
    );
    let shape = layout.arrange(expected.shape().try_into().unwrap());
    let bias = random.tensor::<T>(&[groups * filters], 2.0);
    let residual = random.tensor::<T>(&shape, 2.0);

    let pack = tilepipe::pack_filters(weight.view());
    let packed = match random.below(3) {
        0 => None,
        1 => Some(pack.run().unwrap()),
        _ => Some(pack.run_on(device).unwrap()),
    };
    let op = match &packed {
        Some(packed) => tilepipe::conv2d_packed(x.view(), packed),
        None => tilepipe::conv2d(x.view(), weight.view()),
    };
    let (function, is_residual_first) = (random.pick(&FUNCTIONS), random.one_in(2));
    let mut op = (op.stride(geometry.stride).dilation(geometry.dilation))
        .padding(geometry.padding)
        .groups(groups)
        .layout(layout)
        .activation(function)
        .residual_first(is_residual_first);
    if random.one_in(2) {
        op = op.bias(bias.view());
        expected += &bias.exact().to_shape((groups * filters, 1, 1)).unwrap();
    }
    let mut added = ArrayD::zeros(expected.shape());
    if random.one_in(2) {
        op = op.residual(residual.view());
        added = to_nchw(layout, residual.exact());
    }
    expected.zip_mut_with(&added, |sum, &added| {
        *sum = match is_residual_first {
            true => activation::reference(function, *sum + added),
            false => activation::reference(function, *sum) + added,
        }
    });
    if random.one_in(4) {
        op = op.tiling(Conv2dTiling::new(
            [(); 3].map(|()| random.pick(&[16, 32, 48])),
        ));
    }
    let mut out = random.output::<T>(&shape);
    op.run_into(device, out.view_mut())
        .unwrap_or_else(|error| panic!("{error}: {sides:?}, {layout:?}, {geometry:?}"));
    let expected = expected.permuted_axes(&layout.arrange([0, 1, 2, 3])[..]);
    out.assert_holds(&expected, 4e-7 * (channels * down * across + 8) as f64);
}

property!(matches_the_reference);
fn matches_the_reference<T: Float>(random: &mut Random, device: &impl Device) {
    let sides = [
        random.pick(&[1, 1, 1, 2, 3]),
        random.length(70),
        random.length(40),
    ];
    check::<T>(random, device, sides);
}

property!(many_filters_match_the_reference);
fn many_filters_match_the_reference<T: Float>(random: &mut Random, device: &impl Device) {
    // A CPU packs these in panels, which groups may straddle.
    let sides = [
        random.pick(&[1, 1, 2, 3]),
        1 + random.length(40),
        random.pick(&[40, 64, 96, 128]),
    ];
    check::<T>(random, device, sides);
}

property!(depthwise_matches_the_reference);
fn depthwise_matches_the_reference<T: Float>(random: &mut Random, device: &impl Device) {
    let sides = [
        random.length(70),
        usize::from(!random.one_in(15)),
        random.pick(&[1, 1, 1, 2]),
    ];
    check::<T>(random, device, sides);
}

/// These are large enough for several tasks and bands, which the random shapes seldom are.
#[test]
fn large_layers_are_right_and_the_same_on_any_number_of_threads() {
    for sides in [[1, 32, 24], [40, 1, 1], [1, 3, 20]] {
        check_large(&Cpu::new(), sides, Geometry::padded([38, 50], 3, 1));
    }
    for sides in [[1, 64, 130], [40, 1, 1], [2, 36, 4]] {
        check_large(&Cpu::new(), sides, Geometry::padded([14, 37], 3, 2));
    }
    check_large(&Cpu::new(), [1, 700, 5], Geometry::padded([8, 8], 3, 1));
    check_large(&Cpu::new(), [1, 9, 3], Geometry::padded([11, 12], 7, 1));
    for stride in [1, 2] {
        check_large(
            &Cpu::new(),
            [19, 1, 1],
            Geometry::padded([21, 67], 3, stride),
        );
    }
}

on_every_device!(large_windows_match_the_reference);
fn large_windows_match_the_reference(device: &(impl Device + Sync)) {
    let unpadded = |input, size, stride| Geometry {
        size,
        stride,
        padding: [0; 4],
        ..Geometry::padded(input, 1, 1)
    };
    check_large(device, [1, 3, 5], unpadded([33, 49], [16; 2], [16; 2]));
    check_large(device, [2, 2, 3], unpadded([13, 50], [3, 9], [2, 5]));
    check_large(device, [1, 1, 3], unpadded([1, 2100], [1, 1024], [1, 256]));
    check_large(device, [3, 1, 1], unpadded([12, 14], [11; 2], [1; 2]));
}

/// Plain and packed filters, on contiguous images with their channels first and last in memory.
fn check_large(
    device: &(impl Device + Sync),
    [groups, channels, filters]: [usize; 3],
    geometry: Geometry,
) {
    let (random, [height, width], [down, across]) =
        (&mut Random::seeded(2), geometry.input, geometry.size);
    let x = random.tensor::<f32>(&[1, groups * channels, height, width], 1.0);
    let weight = random.tensor::<f32>(&[groups * filters, channels, down, across], 1.0);
    let expected = reference(&x.exact(), &weight.exact(), geometry, groups);
    let packed = tilepipe::pack_filters(weight.view()).run().unwrap();
    for x in [
        x.view().as_standard_layout().into_owned(),
        channels_last(x.view()),
    ] {
        for op in [
            tilepipe::conv2d(&x, weight.view()),
            tilepipe::conv2d_packed(&x, &packed),
        ] {
            let op = op
                .groups(groups)
                .stride(geometry.stride)
                .padding(geometry.padding);
            let [alone, shared] =
                [1, 3].map(|threads| pool(threads).install(|| op.run_on(device).unwrap()));
            assert_eq!(alone, shared);
            assert_eq!(alone.is_standard_layout(), x.is_standard_layout());
            assert_close(alone.view().into_dyn(), &expected, 1e-4);
        }
    }
}

#[test]
fn empty_axes_give_empty_results_or_the_bias() {
    let weight = Array4::<f32>::ones((2, 3, 3, 3));
    let shape = |x| {
        tilepipe::conv2d(&Array4::zeros(x), &weight)
            .run()
            .unwrap()
            .dim()
    };
    assert_eq!(shape((0, 3, 5, 5)), (0, 2, 3, 3));
    assert_eq!(shape((1, 3, 0, 5)), (1, 2, 0, 3));
    let no_rows = Array4::zeros((1, 3, 0, 3));
    let op = tilepipe::conv2d(&no_rows, &weight).padding([2, 0, 1, 0]);
    assert_eq!(
        op.bias(&[1.0, 2.0]).run().unwrap(),
        array![[[[1.0]], [[2.0]]]]
    );
}

#[test]
fn a_nan_reaches_only_the_windows_that_hold_it() {
    for channels in [1, 2, 40] {
        let mut x = Array4::<f32>::ones((1, channels, 6, 6));
        x[[0, 0, 2, 5]] = f32::NAN;
        let weight = Array4::ones((channels, channels, 3, 3));
        let out = tilepipe::conv2d(&x, &weight).padding([1; 4]).run().unwrap();
        for ((_, _, row, col), value) in out.indexed_iter() {
            assert_eq!(value.is_nan(), (1..=3).contains(&row) && col >= 4);
        }
    }
}
