//! Max-pooling.

use std::marker::PhantomData;

use ndarray::Array4;
use tilepipe_kernels::{self as kernels, Window};
use tilepipe_tile::{Float, Result, TensorInfo};

use crate::call::{Builtin, Definition, Input, Operand, Tensors, for_float, runnable};

/// The largest element of each `size` window of `x`, `[N, C, H, W]`. A NaN there is the result.
///
/// As in PyTorch, the stride is `size` unless it is set, and the output's sizes round down.
///
/// ```
/// use tilepipe::ndarray::array;
///
/// let x = array![[[[1.0f32, 5.0, 2.0, 0.0], [3.0, 4.0, 1.0, 1.0]]]];
/// assert_eq!(tilepipe::max_pool2d(&x, [2, 2]).run()?, array![[[[5.0, 2.0]]]]);
/// # Ok::<(), tilepipe::Error>(())
/// ```
pub fn max_pool2d<'a, T: Float>(x: impl Input<'a, T>, size: [usize; 2]) -> MaxPool2d<'a, T> {
    MaxPool2d {
        x: x.into_operand("x"),
        window: Window::new(size).stride(size),
        element: PhantomData,
    }
}

/// The op made by [`max_pool2d`].
#[derive(Debug)]
#[must_use = "an op does nothing until it is run"]
pub struct MaxPool2d<'a, T> {
    x: Operand<'a>,
    window: Window,
    element: PhantomData<T>,
}

impl<T> MaxPool2d<'_, T> {
    /// The step between outputs, down and across.
    pub fn stride(self, stride: [usize; 2]) -> Self {
        Self {
            window: self.window.stride(stride),
            ..self
        }
    }

    /// The step between a window's taps, down and across.
    pub fn dilation(self, dilation: [usize; 2]) -> Self {
        Self {
            window: self.window.dilation(dilation),
            ..self
        }
    }

    /// A border of -inf around each image: `[top, left, bottom, right]`.
    pub fn padding(self, padding: [usize; 4]) -> Self {
        Self {
            window: self.window.padding(padding),
            ..self
        }
    }
}

runnable!([T: Float] MaxPool2d<'_, T> => Array4<T>);

impl<T: Float> Definition for MaxPool2d<'_, T> {
    type Kernel = Builtin;

    fn outputs(&self) -> Result<Vec<TensorInfo>> {
        let [images, channels, height, width] = self.x.dims()?;
        let [rows, cols] = self.window.output_size([height, width])?;
        Ok(vec![TensorInfo::output(
            "out",
            T::DTYPE,
            &[images, channels, rows, cols],
        )])
    }

    fn bind<'a>(&'a self, tensors: &mut Tensors<'a>) -> Result<Builtin> {
        if tensors["out"].can_merge(2) {
            tensors["out"].merge(2);
        }
        tensors.push(self.x.view());
        Ok(for_float!(T::DTYPE, F => kernels::MaxPool2d::<F>::new(self.window)))
    }
}
