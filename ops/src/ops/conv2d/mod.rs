//! Convolution.

mod packed;

pub use packed::*;
use tilepipe_kernels::{Conv2dTiling, Window};
use tilepipe_tile::ImageLayout;

use super::images::{add_images, is_permuted};
use super::prelude::*;
use crate::call::{Data, Operand};

/// `activation(x ⋆ weight + bias) + residual` in one launch, summed in f32.
///
/// `x` is `[N, C, H, W]` and `weight` is `[O, C / groups, KH, KW]`. As in PyTorch, this is a
/// cross-correlation, and the output's sizes round down. If `x` has its channels last in memory,
/// it is read there, and the result is laid out likewise.
///
/// ```
/// use tilepipe::ndarray::{Array4, array};
///
/// let (x, weight) = (Array4::<f32>::ones((1, 2, 3, 3)), Array4::ones((1, 2, 3, 3)));
/// let out = tilepipe::conv2d(&x, &weight).padding([1; 4]).stride([2, 1]).bias(&[0.5]).run()?;
/// assert_eq!(out, array![[[[8.5, 12.5, 8.5], [8.5, 12.5, 8.5]]]]);
/// # Ok::<(), tilepipe::Error>(())
/// ```
pub fn conv2d<'a, T: Float>(x: impl Input<'a, T>, weight: impl Input<'a, T>) -> Conv2d<'a, T> {
    (Call::of(Conv2dOptions::DEFAULT).input("x", x)).input("weight", weight)
}

/// A [`conv2d`] with weights from [`pack_filters`].
pub fn conv2d_packed<'a, T: Float>(
    x: impl Input<'a, T>,
    weight: &'a PackedFilters<T>,
) -> Conv2d<'a, T> {
    let (mut options, stored) = (Conv2dOptions::DEFAULT, Data::View(weight.stored.view()));
    options.packed_shape = Some(weight.shape());
    (Call::of(options).input("x", x)).with("weight".into(), Some(stored))
}

/// The op made by [`conv2d`] and [`conv2d_packed`].
pub type Conv2d<'a, T> = Call<'a, Conv2dOptions, Array4<T>>;

options! {
    /// The operator of [`conv2d`] and [`conv2d_packed`].
    Conv2dOptions {
        stride: [usize; 2] = [1; 2],
        dilation: [usize; 2] = [1; 2],
        padding: [usize; 4] = [0; 4],
        groups: usize = 1,
        activation: Activation = Activation::None,
        residual_first: bool = false,
        layout: ImageLayout = ImageLayout::Nchw,
    }
    private {
        tiling: Option<Conv2dTiling> = None,
        /// What the shape of `weight` was before it was packed.
        packed_shape: Option<[usize; 4]> = None,
    }
}

impl<'a, T: Float> Conv2d<'a, T> {
    setters! {
        /// The step between outputs, down and across.
        stride: [usize; 2];
        /// The step between a filter's taps, down and across.
        dilation: [usize; 2];
        /// Zeros around each image: `[top, left, bottom, right]`.
        padding: [usize; 4];
        /// Splits the input and output channels into groups that do not mix.
        groups: usize;
        /// Applies `activation` after the bias.
        activation: Activation;
        /// Adds the residual before the activation instead, as ResNet does.
        residual_first: bool;
        /// With `Nhwc`, `x`, the residual and the result are `[N, H, W, C]`. The weight is as before.
        layout: ImageLayout;
        /// Replaces the tiling that the kernel would choose.
        tiling: Conv2dTiling;
    }

    /// Adds `bias`, `[O]`, to each output channel.
    pub fn bias(self, bias: impl Input<'a, T>) -> Self {
        self.input("bias", bias)
    }

    /// Adds `residual`, which has the shape of the result, after the activation.
    pub fn residual(self, residual: impl Input<'a, T>) -> Self {
        self.input("residual", residual)
    }
}

impl Conv2dOptions {
    fn weight_shape(&self, inputs: &Inputs<'_>) -> Result<[usize; 4]> {
        (self.packed_shape).map_or_else(|| inputs["weight"].dims(), Ok)
    }

    fn window(&self, [.., height, width]: [usize; 4]) -> Window {
        let window = Window::new([height, width]).stride(self.stride);
        window.dilation(self.dilation).padding(self.padding)
    }
}

impl Operator for Conv2dOptions {
    const INPUTS: &'static [Port] = &[
        Port::float("x"),
        Port::float("weight"),
        Port::float("bias").optional(),
        Port::float("residual").optional().in_place_of("out"),
    ];

    recorded_options!();

    fn outputs(&self, inputs: &Inputs<'_>) -> Result<Vec<TensorInfo>> {
        let [images, channels, height, width] = self.layout.to_nchw(inputs["x"].dims()?);
        let weight @ [filters, _, taps_down, taps_across] = self.weight_shape(inputs)?;
        let groups = self.groups;
        check::option("groups", groups, groups > 0, "at least 1")?;
        check::multiple(("the channels of `x`", channels), ("`groups`", groups))?;
        check::multiple(("the filters of `weight`", filters), ("`groups`", groups))?;
        let expected = [filters, channels / groups, taps_down, taps_across];
        check::shape("weight", &weight, &expected)?;
        let [rows, cols] = self.window(weight).output_size([height, width])?;
        let shape = self.layout.arrange([images, filters, rows, cols]);
        inputs.require_shape("bias", &[filters])?;
        inputs.require_shape("residual", &shape)?;
        check::activation(self.activation)?;
        Ok(vec![inputs["x"].output("out", &shape)])
    }

    fn innermost_axis(&self, inputs: &Inputs<'_>) -> Option<usize> {
        is_permuted(self.layout, inputs).then_some(1)
    }

    fn dispatch<L: Launcher>(&self, mut tensors: Tensors<'_>, to: &L) -> Result<L::Output> {
        let inputs = tensors.inputs();
        let window = self.window(self.weight_shape(inputs)?);
        tensors.add(&["residual"]);
        let (layout, are_rows_joined) = add_images(self.layout, &mut tensors, to);
        // Pixels that do not see their neighbours can be taken as one long row.
        let height = layout.height_axis();
        if are_rows_joined && window == Window::new([1, 1]) && tensors["x"].can_merge(height) {
            tensors["x"].merge(height);
            if layout == ImageLayout::Nhwc && tensors.collapse(0..2) == 1 {
                tensors.each(|images| images.insert_axis(0));
            }
            tensors["x"].insert_axis(height);
        }
        tensors.add(&["weight", "bias"]);
        if self.packed_shape.is_none() {
            arrange_filters(&mut tensors["weight"], layout);
        }
        with_element!(inputs["x"].dtype(), T: Float => {
            let kernel = kernels::Conv2d::<T>::new(window).layout(layout).groups(self.groups);
            let kernel = kernel.activation(self.activation).residual_first(self.residual_first);
            to.launch(&self.tiling.map_or(kernel, |tiling| kernel.tiling(tiling)), tensors)
        })
    }

    fn prepare_timing(&mut self, inputs: &mut Inputs<'_>, is_prepacked: bool) -> Result<()> {
        if is_prepacked {
            let (stored, shape) = packed::pack(&inputs["weight"].data, &crate::Cpu::new())?;
            inputs.set("weight".into(), Some(stored.into()));
            self.packed_shape = Some(shape);
        }
        Ok(())
    }
}

/// Shows filters as [packed rows](kernels::PackFilters) if they already lie so.
fn arrange_filters(weight: &mut Operand<'_>, layout: ImageLayout) {
    if weight.shape()[2..] == [1, 1] {
        weight.remove_axis(3).remove_axis(2);
    } else if layout == ImageLayout::Nhwc && weight.shape()[1] > 1 && weight.strides()[1] == 1 {
        weight.move_axis(1, 3).flatten(1..4);
    } else {
        weight.make_contiguous(1);
    }
}
