pub mod geometry;
mod refusals;

use geometry::Geometry;
use tilepipe::kernels::Conv2dTiling;
use tilepipe::ndarray::{Array4, ArrayD, array};
use tilepipe::{Device, Float};

use crate::activation::{self, FUNCTIONS};
use crate::support::{Random, assert_close, pool, property};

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
    let x = random.tensor::<T>(&[images, groups * channels, height, width], 1.0);
    let weight = random.tensor::<T>(&[groups * filters, channels, down, across], 1.0);
    let mut expected = reference(&x.exact(), &weight.exact(), geometry, groups);
    let bias = random.tensor::<T>(&[groups * filters], 2.0);
    let residual = random.tensor::<T>(expected.shape(), 2.0);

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
        .activation(function)
        .residual_first(is_residual_first);
    if random.one_in(2) {
        op = op.bias(bias.view());
        expected += &bias.exact().to_shape((groups * filters, 1, 1)).unwrap();
    }
    let mut added = ArrayD::zeros(expected.shape());
    if random.one_in(2) {
        op = op.residual(residual.view());
        added = residual.exact();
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
    let mut out = random.output::<T>(expected.shape());
    op.run_into(device, out.view_mut())
        .unwrap_or_else(|error| panic!("{error}: {sides:?}, {geometry:?}"));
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

/// These are large enough for several tasks, which the random shapes seldom are.
#[test]
fn large_layers_are_right_and_the_same_on_any_number_of_threads() {
    let random = &mut Random::seeded(2);
    for [groups, channels, filters, side, stride] in [
        [1, 32, 24, 38, 1],
        [1, 64, 130, 14, 2],
        [1, 3, 20, 120, 2],
        [40, 1, 1, 50, 1],
        [40, 1, 1, 61, 2],
    ] {
        let geometry = Geometry {
            input: [side; 2],
            size: [3; 2],
            stride: [stride; 2],
            dilation: [1; 2],
            padding: [1; 4],
        };
        let x = random.tensor::<f32>(&[1, groups * channels, side, side], 1.0);
        let weight = random.tensor::<f32>(&[groups * filters, channels, 3, 3], 1.0);
        let op = tilepipe::conv2d(x.view(), weight.view()).groups(groups);
        let op = op.stride(geometry.stride).padding(geometry.padding);
        let [alone, shared] = [1, 3].map(|threads| pool(threads).install(|| op.run().unwrap()));
        assert_eq!(alone, shared);
        let expected = reference(&x.exact(), &weight.exact(), geometry, groups);
        assert_close(alone.view().into_dyn(), &expected, 1e-4);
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
