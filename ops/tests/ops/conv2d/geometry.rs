//! Random windows, for convolution and pooling.

use tilepipe::ImageLayout;
use tilepipe::ndarray::{ArrayD, ArrayViewD};

use crate::support::Random;

/// Images in `layout`, as a row-major `[N, C, H, W]`.
pub fn to_nchw(layout: ImageLayout, images: ArrayD<f64>) -> ArrayD<f64> {
    let images = images.permuted_axes(&layout.to_nchw([0, 1, 2, 3])[..]);
    images.as_standard_layout().into_owned()
}

/// A copy of `[N, C, H, W]` with the same shape, and its channels last in memory.
pub fn channels_last(images: ArrayViewD<'_, f32>) -> ArrayD<f32> {
    let copy = images
        .permuted_axes(&[0, 2, 3, 1][..])
        .as_standard_layout()
        .into_owned();
    copy.permuted_axes(&[0, 3, 1, 2][..])
}

#[derive(Clone, Copy, Debug)]
pub struct Geometry {
    pub input: [usize; 2],
    pub size: [usize; 2],
    pub stride: [usize; 2],
    pub dilation: [usize; 2],
    pub padding: [usize; 4],
}

impl Geometry {
    /// A square window, with half its size as padding.
    pub fn padded(input: [usize; 2], size: usize, stride: usize) -> Self {
        Self {
            input,
            size: [size; 2],
            stride: [stride; 2],
            dilation: [1; 2],
            padding: [size / 2; 4],
        }
    }

    /// A window that fits at least once, on about `pixels` at most.
    pub fn random(random: &mut Random, pixels: usize) -> Self {
        let is_pointwise = random.one_in(8);
        let mut pair = |choices: &[usize]| {
            let choices = if is_pointwise { &choices[..1] } else { choices };
            [random.pick(choices), random.pick(choices)]
        };
        let mut geometry = Self {
            size: pair(&[1, 2, 3, 3, 3, 5]),
            stride: pair(&[1, 1, 1, 2, 2, 3, 7]),
            dilation: pair(&[1, 1, 1, 1, 2, 3, 19]),
            padding: [pair(&[0, 1, 1, 4]), pair(&[0, 1, 1, 3])]
                .concat()
                .try_into()
                .unwrap(),
            input: [0; 2],
        };
        let spare = random.shape(2, pixels);
        geometry.input = [0, 1].map(|axis| {
            let least = geometry.extent(axis).saturating_sub(geometry.border(axis));
            least.max(1) + spare[axis].saturating_sub(1)
        });
        geometry
    }

    fn extent(self, axis: usize) -> usize {
        (self.size[axis] - 1) * self.dilation[axis] + 1
    }

    fn border(self, axis: usize) -> usize {
        self.padding[axis] + self.padding[axis + 2]
    }

    pub fn output(self) -> [usize; 2] {
        [0, 1].map(|axis| {
            (self.input[axis] + self.border(axis) - self.extent(axis)) / self.stride[axis] + 1
        })
    }

    /// The taps of an output pixel that fall on the input: each one's number, and its pixel's.
    pub fn taps(self, pixel: [usize; 2]) -> impl Iterator<Item = (usize, usize)> {
        let along = move |axis: usize, tap: usize| {
            let padded = pixel[axis] * self.stride[axis] + tap * self.dilation[axis];
            padded
                .checked_sub(self.padding[axis])
                .filter(|&at| at < self.input[axis])
        };
        (0..self.size[0] * self.size[1]).filter_map(move |tap| {
            let (row, col) = (along(0, tap / self.size[1])?, along(1, tap % self.size[1])?);
            Some((tap, row * self.input[1] + col))
        })
    }
}
