//! Convolution, with a fused bias, activation and residual.
//!
//! `unfolded` is the algorithm, except where each channel has a filter of its own.

mod depthwise;
mod epilogue;
mod filters;
mod tiling;
mod unfolded;

use std::marker::PhantomData;

pub use filters::PackFilters;
use tilepipe_tile::ImageLayout;
use tilepipe_tile::prelude::*;
pub use tiling::Conv2dTiling;

use self::epilogue::PatchEpilogue;
use self::filters::Filters;
use self::tiling::{Conv2dPlan, Method};
use self::unfolded::Unfolded;
use crate::Activation;
use crate::window::{Input, Output, Window};

/// `out = activation(x ⋆ weight + bias) + residual` in one launch, summed in `f32`.
///
/// | Tensor | Shape |
/// |---|---|
/// | `x` | `[N, C, H, W]`, padded with zeros |
/// | `weight` | `[O, C / groups, KH, KW]`, or packed |
/// | `bias`, optional | `[O]` |
/// | `residual`, optional, and `out` | `[N, O, ..]`, then [`Window::output_size`] or its product |
///
/// In the `Nhwc` [layout](Self::layout), `x`, `residual` and `out` have their channels last. On a CPU,
/// the last three axes of a plain `weight` must be contiguous.
///
/// Packed filters are the matrix that [`PackFilters`] makes. With more than one channel each, they
/// may also be the [panels](crate::PackPanels) of its transpose, at a width that 16 divides, which
/// a CPU reads fastest. An `out` of three axes, whose rows are joined, is written in longer runs.
#[derive(Clone, Copy, Debug)]
pub struct Conv2d<T> {
    window: Window,
    layout: ImageLayout,
    groups: usize,
    activation: Activation,
    is_residual_first: bool,
    tiling: Option<Conv2dTiling>,
    element: PhantomData<T>,
}

impl<T: Float> Conv2d<T> {
    /// A plain convolution, whose window has the size `[KH, KW]`.
    pub fn new(window: Window) -> Self {
        Self {
            window,
            layout: ImageLayout::Nchw,
            groups: 1,
            activation: Activation::None,
            is_residual_first: false,
            tiling: None,
            element: PhantomData,
        }
    }

    /// Says in which order the images have their axes.
    #[must_use]
    pub fn layout(self, layout: ImageLayout) -> Self {
        Self { layout, ..self }
    }

    /// Splits the input and output channels into groups that do not mix.
    #[must_use]
    pub fn groups(self, groups: usize) -> Self {
        Self { groups, ..self }
    }

    /// Applies `activation` after the bias.
    #[must_use]
    pub fn activation(self, activation: Activation) -> Self {
        Self { activation, ..self }
    }

    /// Says whether the residual is added before the activation, as in ResNet.
    #[must_use]
    pub fn residual_first(self, is_residual_first: bool) -> Self {
        Self {
            is_residual_first,
            ..self
        }
    }

    /// Replaces the tiling that the kernel would choose.
    #[must_use]
    pub fn tiling(self, tiling: Conv2dTiling) -> Self {
        Self {
            tiling: Some(tiling),
            ..self
        }
    }
}

impl<T: Float> Kernel for Conv2d<T> {
    type Plan = Conv2dPlan;

    fn name(&self) -> &str {
        self.layout.order(["conv2d", "conv2d_nhwc"])[0]
    }

    fn plan(&self, chip: &Chip, shapes: &Shapes) -> Result<Conv2dPlan> {
        Conv2dPlan::new(self, chip, shapes)
    }

    fn run<B: Backend>(&self, plan: &Conv2dPlan, pipe: &Pipe<B>) -> Result<()> {
        let x = Input::<B, T>::declare(pipe, self.layout)?;
        let out = &Output::declare(pipe, self.window.axes()?, &x)?;
        let leftover = x.channels % self.groups + out.channels % self.groups;
        pipe.require(
            "the channels that belong to no group",
            leftover,
            Comparison::Equal,
            0,
        )?;
        let shape = [out.channels, x.channels / self.groups];
        let filters = Filters::new(pipe, pipe.input::<T>("weight")?, shape, self.window.size())?;
        let channels = |comparison, wanted| {
            pipe.require("the channels of each filter", shape[1], comparison, wanted)
        };
        let epilogue = |tile| PatchEpilogue::declare(self, pipe, tile, out);
        match &plan.0 {
            Method::EpilogueOnly(tile) => {
                channels(Comparison::Equal, 0)?;
                epilogue(*tile)?.store_zeros(pipe, *tile)
            }
            Method::Depthwise(plan) => {
                channels(Comparison::Equal, 1)?;
                pipe.require(
                    "the number of filters",
                    shape[0],
                    Comparison::Equal,
                    self.groups,
                )?;
                depthwise::run(pipe, plan, x, filters, epilogue(plan.tile)?)
            }
            Method::Unfolded(plan) => {
                channels(Comparison::Greater, 0)?;
                let epilogue = epilogue(plan.epilogue_tile)?;
                if plan.packs_filters {
                    let filters = filters.pack_into_workspace(pipe)?;
                    return Unfolded::declare(pipe, plan, x, filters, epilogue)?.run(pipe);
                }
                filters.require_matrix(pipe)?;
                Unfolded::declare(pipe, plan, x, filters, epilogue)?.run(pipe)
            }
        }
    }
}
