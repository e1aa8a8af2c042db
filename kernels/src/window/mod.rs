//! The sliding window that convolution and pooling share.

mod axis;
mod fold;
mod images;
mod loader;

pub(crate) use axis::WindowAxis;
pub use fold::FoldPlan;
pub(crate) use images::{ImageSizes, Input, Output, Patch};
pub(crate) use loader::{LoadTiling, Loader};
use tilepipe_tile::error::ArgumentError;

/// Larger options could overflow the arithmetic on positions.
const LARGEST: usize = i32::MAX as usize;

/// How a window slides over an image. Pairs are `[height, width]`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Window {
    size: [usize; 2],
    stride: [usize; 2],
    dilation: [usize; 2],
    padding: [usize; 4],
}

impl Window {
    /// `size` adjacent taps, moving one step at a time, with no padding.
    pub fn new(size: [usize; 2]) -> Self {
        Self {
            size,
            stride: [1; 2],
            dilation: [1; 2],
            padding: [0; 4],
        }
    }

    /// The distance between neighbouring windows.
    #[must_use]
    pub fn stride(self, stride: [usize; 2]) -> Self {
        Self { stride, ..self }
    }

    /// The distance between neighbouring taps.
    #[must_use]
    pub fn dilation(self, dilation: [usize; 2]) -> Self {
        Self { dilation, ..self }
    }

    /// The border around the input: `[top, left, bottom, right]`.
    #[must_use]
    pub fn padding(self, padding: [usize; 4]) -> Self {
        Self { padding, ..self }
    }

    /// The taps along each axis.
    pub fn size(&self) -> [usize; 2] {
        self.size
    }

    /// How many whole windows fit into `input` and its padding, along each axis.
    ///
    /// It is an error if none does, unless that axis of the input is empty; and if a size, stride
    /// or dilation is 0, or any option is 2³¹ or more.
    pub fn output_size(&self, input: [usize; 2]) -> Result<[usize; 2], ArgumentError> {
        let [down, across] = self.axes()?;
        match [down.positions(input[0]), across.positions(input[1])] {
            [Some(rows), Some(cols)] => Ok([rows, cols]),
            _ => Err(ArgumentError::Option {
                option: "the dilated window".into(),
                value: format!("{:?}", [down.extent(), across.extent()]),
                allowed: format!(
                    "no larger than the input, {input:?}, with its padding, {:?}",
                    self.padding
                ),
            }),
        }
    }

    pub(crate) fn axes(&self) -> Result<[WindowAxis; 2], ArgumentError> {
        require_range("the window size", &self.size, 1)?;
        require_range("stride", &self.stride, 1)?;
        require_range("dilation", &self.dilation, 1)?;
        require_range("padding", &self.padding, 0)?;
        Ok([0, 1].map(|axis| WindowAxis {
            taps: self.size[axis],
            stride: self.stride[axis],
            dilation: self.dilation[axis],
            padding: [self.padding[axis], self.padding[axis + 2]],
        }))
    }
}

pub(crate) fn require_range(
    option: &str,
    values: &[usize],
    least: usize,
) -> Result<(), ArgumentError> {
    if values.iter().all(|value| (least..=LARGEST).contains(value)) {
        return Ok(());
    }
    let value = values
        .iter()
        .map(usize::to_string)
        .collect::<Vec<_>>()
        .join(",");
    Err(ArgumentError::Option {
        option: option.into(),
        value,
        allowed: format!("from {least} to {LARGEST}"),
    })
}

/// The size of the fewest equal parts of `len` that are no longer than `most`.
pub(crate) fn even_part(len: usize, most: usize) -> usize {
    len.div_ceil(len.div_ceil(most.max(1)).max(1)).max(1)
}
