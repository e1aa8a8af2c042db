//! Convolution, with a fused bias, activation and residual.
//!
//! `banded` is the algorithm, and `window::band` the layout that makes each tap a plain product.

mod banded;
mod depthwise;
mod epilogue;
mod filters;
mod loader;
mod tiling;

use std::marker::PhantomData;

pub use filters::PackFilters;
use tilepipe_tile::expr::Comparison;
use tilepipe_tile::prelude::*;
pub use tiling::Conv2dTiling;

use self::banded::Banded;
use self::filters::Filters;
use self::tiling::{Conv2dPlan, Method};
use crate::Activation;
use crate::window::{Output, Window};

/// `out = activation(x ⋆ weight + bias) + residual` in one launch, summed in `f32`.
///
/// | Tensor | Shape |
/// |---|---|
/// | `x` | `[N, C, H, W]`, padded with zeros |
/// | `weight` | `[O, C / groups, KH, KW]`, or packed |
/// | `bias`, optional | `[O]` |
/// | `residual`, optional, and `out` | `[N, O, ..]`, then [`Window::output_size`] or its product |
///
/// Packed filters are the matrix that [`PackFilters`] makes. With more than one channel each, they
/// may also be the [panels](crate::PackPanels) of its transpose, at a width that 16 divides, which
/// a CPU reads fastest. An `out` of three axes, whose rows are joined, is written in longer runs.
#[derive(Clone, Copy, Debug)]
pub struct Conv2d<T> {
    window: Window,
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
            groups: 1,
            activation: Activation::None,
            is_residual_first: false,
            tiling: None,
            element: PhantomData,
        }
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
        "conv2d"
    }

    fn plan(&self, chip: &Chip, shapes: &Shapes) -> Result<Conv2dPlan> {
        Conv2dPlan::new(self, chip, shapes)
    }

    fn run<B: Backend>(&self, plan: &Conv2dPlan, pipe: &Pipe<B>) -> Result<()> {
        let (x, out) = (pipe.input::<T>("x")?, pipe.output::<T>("out")?);
        let out = Output::new(pipe, self.window.axes()?, &x, out)?;
        let (channels, count) = (x.shape::<4>()?[1], out.channels());
        let leftover = channels % self.groups + count % self.groups;
        pipe.require(
            "the channels that belong to no group",
            leftover,
            Comparison::Equal,
            0,
        )?;
        let shape = [count, channels / self.groups];
        let filters = Filters::new(pipe, pipe.input::<T>("weight")?, shape, self.window.size())?;
        match &plan.0 {
            Method::EpilogueOnly(tile) => {
                depthwise::store_epilogue(self, pipe, *tile, filters, out)
            }
            Method::Depthwise(plan) => depthwise::run(self, pipe, plan, x, filters, out),
            Method::Banded(plan) if plan.packs_filters => {
                let filters = filters.pack_into_workspace(pipe)?;
                Banded::declare(self, plan, pipe, x, filters, out)?.run(pipe)
            }
            Method::Banded(plan) => Banded::declare(self, plan, pipe, x, filters, out)?.run(pipe),
        }
    }
}
