//! Max-pooling.

use tilepipe_kernels::Window;
use tilepipe_tile::ImageLayout;

use super::images::{add_images, is_permuted};
use super::prelude::*;

/// The largest element of each `size` window of `x`, `[N, C, H, W]`. A NaN there is the result.
///
/// As in PyTorch, the stride is `size` unless it is set, and the output's sizes round down. If `x`
/// has its channels last in memory, it is read there, and the result is laid out likewise.
///
/// ```
/// use tilepipe::ndarray::array;
///
/// let x = array![[[[1.0f32, 5.0, 2.0, 0.0], [3.0, 4.0, 1.0, 1.0]]]];
/// assert_eq!(tilepipe::max_pool2d(&x, [2, 2]).run()?, array![[[[5.0, 2.0]]]]);
/// # Ok::<(), tilepipe::Error>(())
/// ```
pub fn max_pool2d<'a, T: Float>(x: impl Input<'a, T>, size: [usize; 2]) -> MaxPool2d<'a, T> {
    let mut options = MaxPool2dOptions::DEFAULT;
    options.size = Some(size);
    Call::of(options).input("x", x)
}

/// The op made by [`max_pool2d`].
pub type MaxPool2d<'a, T> = Call<'a, MaxPool2dOptions, Array4<T>>;

options! {
    /// The operator of [`max_pool2d`].
    MaxPool2dOptions {
        size: Option<[usize; 2]> = None,
        stride: Option<[usize; 2]> = None,
        dilation: [usize; 2] = [1; 2],
        padding: [usize; 4] = [0; 4],
        layout: ImageLayout = ImageLayout::Nchw,
    }
}

impl<T> MaxPool2d<'_, T> {
    setters! {
        /// The step between outputs, down and across.
        stride: [usize; 2];
        /// The step between a window's taps, down and across.
        dilation: [usize; 2];
        /// A border of -inf around each image: `[top, left, bottom, right]`.
        padding: [usize; 4];
        /// With `Nhwc`, `x` and the result are `[N, H, W, C]`.
        layout: ImageLayout;
    }
}

impl MaxPool2dOptions {
    fn window(&self) -> Window {
        let size = self.size.unwrap_or_default();
        let window = Window::new(size).stride(self.stride.unwrap_or(size));
        window.dilation(self.dilation).padding(self.padding)
    }
}

impl Operator for MaxPool2dOptions {
    const INPUTS: &'static [Port] = &[Port::float("x")];

    recorded_options!();

    fn outputs(&self, inputs: &Inputs<'_>) -> Result<Vec<TensorInfo>> {
        let has_size = self.size.is_some();
        check::option("`size`", "missing", has_size, "given, such as size=2,2")?;
        let [images, channels, height, width] = self.layout.to_nchw(inputs["x"].dims()?);
        let [rows, cols] = self.window().output_size([height, width])?;
        let shape = self.layout.arrange([images, channels, rows, cols]);
        Ok(vec![inputs["x"].output("out", &shape)])
    }

    fn innermost_axis(&self, inputs: &Inputs<'_>) -> Option<usize> {
        is_permuted(self.layout, inputs).then_some(1)
    }

    fn dispatch<L: Launcher>(&self, mut tensors: Tensors<'_>, to: &L) -> Result<L::Output> {
        let (layout, _) = add_images(self.layout, &mut tensors, to);
        with_element!(tensors.inputs()["x"].dtype(), T: Float => {
            to.launch(&kernels::MaxPool2d::<T>::new(self.window()).layout(layout), tensors)
        })
    }
}
