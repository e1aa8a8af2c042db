//! Convolution.

mod packed;

use std::marker::PhantomData;

use ndarray::Array4;
pub use packed::{PackFilters, PackedFilters, pack_filters};
use tilepipe_kernels::{self as kernels, Activation, Conv2dTiling, Window};
use tilepipe_tile::error::ArgumentError;
use tilepipe_tile::{Float, Result, TensorInfo};

use crate::call::{Builtin, Definition, Input, Operand, Tensors, check, for_float, runnable};

/// `activation(x ⋆ weight + bias) + residual` in one launch, summed in f32.
///
/// `x` is `[N, C, H, W]` and `weight` is `[O, C / groups, KH, KW]`. As in PyTorch, this is a
/// cross-correlation, and the output's sizes round down.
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
    Conv2d {
        x: x.into_operand("x"),
        weight: weight.into_operand("weight"),
        packed_shape: None,
        bias: None,
        residual: None,
        stride: [1; 2],
        dilation: [1; 2],
        padding: [0; 4],
        groups: 1,
        activation: Activation::None,
        is_residual_first: false,
        tiling: None,
        element: PhantomData,
    }
}

/// A [`conv2d`] with weights from [`pack_filters`].
pub fn conv2d_packed<'a, T: Float>(
    x: impl Input<'a, T>,
    weight: &'a PackedFilters<T>,
) -> Conv2d<'a, T> {
    Conv2d {
        packed_shape: Some(weight.shape()),
        ..conv2d(x, weight.stored())
    }
}

/// The op made by [`conv2d`] and [`conv2d_packed`].
#[derive(Debug)]
#[must_use = "an op does nothing until it is run"]
pub struct Conv2d<'a, T> {
    x: Operand<'a>,
    weight: Operand<'a>,
    /// What the shape of `weight` was before it was packed.
    packed_shape: Option<[usize; 4]>,
    bias: Option<Operand<'a>>,
    residual: Option<Operand<'a>>,
    stride: [usize; 2],
    dilation: [usize; 2],
    padding: [usize; 4],
    groups: usize,
    activation: Activation,
    is_residual_first: bool,
    tiling: Option<Conv2dTiling>,
    element: PhantomData<T>,
}

impl<'a, T: Float> Conv2d<'a, T> {
    /// The step between outputs, down and across.
    pub fn stride(self, stride: [usize; 2]) -> Self {
        Self { stride, ..self }
    }

    /// The step between a filter's taps, down and across.
    pub fn dilation(self, dilation: [usize; 2]) -> Self {
        Self { dilation, ..self }
    }

    /// Zeros around each image: `[top, left, bottom, right]`.
    pub fn padding(self, padding: [usize; 4]) -> Self {
        Self { padding, ..self }
    }

    /// Splits the input and output channels into groups that do not mix.
    pub fn groups(self, groups: usize) -> Self {
        Self { groups, ..self }
    }

    /// Adds `bias`, `[O]`, to each output channel.
    pub fn bias(self, bias: impl Input<'a, T>) -> Self {
        let bias = Some(bias.into_operand("bias"));
        Self { bias, ..self }
    }

    /// Applies `activation` after the bias.
    pub fn activation(self, activation: Activation) -> Self {
        Self { activation, ..self }
    }

    /// Adds `residual`, which has the shape of the result, after the activation.
    pub fn residual(self, residual: impl Input<'a, T>) -> Self {
        let residual = Some(residual.into_operand("residual"));
        Self { residual, ..self }
    }

    /// Adds the residual before the activation instead, as ResNet does.
    pub fn residual_first(self, is_residual_first: bool) -> Self {
        Self {
            is_residual_first,
            ..self
        }
    }

    /// Replaces the tiling that the kernel would choose.
    pub fn tiling(self, tiling: Conv2dTiling) -> Self {
        let tiling = Some(tiling);
        Self { tiling, ..self }
    }

    fn weight_shape(&self) -> Result<[usize; 4]> {
        self.packed_shape.map_or_else(|| self.weight.dims(), Ok)
    }

    fn window(&self) -> Result<Window> {
        let [.., height, width] = self.weight_shape()?;
        Ok(Window::new([height, width])
            .stride(self.stride)
            .dilation(self.dilation)
            .padding(self.padding))
    }

    fn kernel<F: Float>(&self, window: Window) -> kernels::Conv2d<F> {
        let kernel = kernels::Conv2d::new(window)
            .groups(self.groups)
            .activation(self.activation)
            .residual_first(self.is_residual_first);
        self.tiling.map_or(kernel, |tiling| kernel.tiling(tiling))
    }
}

runnable!([T: Float] Conv2d<'_, T> => Array4<T>);

impl<T: Float> Definition for Conv2d<'_, T> {
    type Kernel = Builtin;

    fn outputs(&self) -> Result<Vec<TensorInfo>> {
        let ([images, channels, height, width], found) = (self.x.dims()?, self.weight_shape()?);
        let [filters, _, taps_down, taps_across] = found;
        check::option("groups", self.groups, self.groups > 0, "at least 1")?;
        check::multiple(("the channels of `x`", channels), ("`groups`", self.groups))?;
        check::multiple(
            ("the filters of `weight`", filters),
            ("`groups`", self.groups),
        )?;
        let expected = [filters, channels / self.groups, taps_down, taps_across];
        if found != expected {
            let (tensor, found, expected) = ("weight".into(), found.into(), expected.into());
            return Err(ArgumentError::Shape {
                tensor,
                found,
                expected,
            }
            .into());
        }
        let [rows, cols] = self.window()?.output_size([height, width])?;
        let shape = [images, filters, rows, cols];
        if let Some(bias) = &self.bias {
            bias.require_shape(&[filters])?;
        }
        if let Some(residual) = &self.residual {
            residual.require_shape(&shape)?;
        }
        check::activation(self.activation)?;
        Ok(vec![TensorInfo::output("out", T::DTYPE, &shape)])
    }

    fn bind<'a>(&'a self, tensors: &mut Tensors<'a>) -> Result<Builtin> {
        let window = self.window()?;
        tensors.extend(&self.residual);
        let can_join = tensors.iter().all(|operand| operand.can_merge(2));
        if can_join {
            tensors.iter_mut().for_each(|operand| _ = operand.merge(2));
        }
        let x = tensors.push(self.x.view());
        // Pixels that do not see their neighbours can be taken as one long row.
        if can_join && window == Window::new([1, 1]) && x.can_merge(2) {
            x.merge(2).insert_axis(2);
        }
        let weight = tensors.push(self.weight.view());
        // Filters of one tap are as good as packed.
        if self.packed_shape.is_none() && window.size() == [1, 1] {
            weight.remove_axis(3).remove_axis(2);
        }
        tensors.extend(&self.bias);
        Ok(for_float!(T::DTYPE, F => self.kernel::<F>(window)))
    }
}
