//! Gated products: `activation(gate) * up`.

use super::prelude::*;
use super::quantized::{Int8Arrays, int8_outputs};

/// `activation(gate) * up`, for two tensors of one shape: GeGLU with [`Activation::Gelu`], GLU with
/// [`Activation::Sigmoid`], and so on.
///
/// ```
/// use tilepipe::{Activation, ndarray::array};
///
/// let out = tilepipe::gated(&[-1.0f32, 2.0], &[5.0, 3.0], Activation::Relu).run()?;
/// assert_eq!(out, array![0.0, 6.0]);
/// # Ok::<(), tilepipe::Error>(())
/// ```
pub fn gated<'a, T: Float, D: Dimension>(
    gate: impl Input<'a, T, Dim = D>,
    up: impl Input<'a, T>,
    activation: Activation,
) -> Gated<'a, T, D> {
    (Call::of(GatedOptions {
        activation,
        quantize: false,
    })
    .input("gate", gate))
    .input("up", up)
}

/// The op made by [`gated`].
pub type Gated<'a, T, D> = Call<'a, GatedOptions, Array<T, D>>;

options! {
    /// The operator of [`gated`].
    GatedOptions {
        activation: Activation = Activation::None,
        quantize: bool = false,
    }
}

impl<'a, T: Float, D> Gated<'a, T, D> {
    /// Gives the result as [`quantize`](crate::quantize) would, with one scale for each row, and
    /// never stores its floats.
    pub fn quantized(mut self) -> Call<'a, GatedOptions, Int8Arrays<D>> {
        self.operator.quantize = true;
        self.returning()
    }
}

impl<'a, T: Float, D> SwiGlu<'a, T, D> {
    /// As [`Gated::quantized`].
    pub fn quantized(self) -> Call<'a, GatedOptions, Int8Arrays<D>> {
        let mut call = Call::of(GatedOptions {
            activation: Activation::Silu,
            quantize: true,
        });
        call.inputs = self.inputs;
        call
    }
}

impl Operator for GatedOptions {
    const INPUTS: &'static [Port] = SwiGluOptions::INPUTS;

    recorded_options!();

    fn outputs(&self, inputs: &Inputs<'_>) -> Result<Vec<TensorInfo>> {
        check::activation(self.activation)?;
        let outputs = SwiGluOptions::DEFAULT.outputs(inputs)?;
        if !self.quantize {
            return Ok(outputs);
        }
        inputs["gate"].axis(-1)?;
        Ok(int8_outputs(inputs["gate"].shape(), &[1]))
    }

    fn dispatch<L: Launcher>(&self, mut tensors: Tensors<'_>, to: &L) -> Result<L::Output> {
        if self.quantize {
            tensors.add(&["gate", "up"]);
            let last = tensors["out"].rank() - 1;
            tensors.each(|operand| operand.flatten(0..last));
            tensors["scale"].remove_axis(1);
            return with_element!(tensors.inputs()["gate"].dtype(), T: Float => {
                to.launch(&kernels::Quantize::<T>::gated(self.activation), tensors)
            });
        }
        tensors.add_elementwise(&["gate", "up"])?;
        let function = kernels::ActivatedTimes(self.activation);
        with_element!(tensors.inputs()["gate"].dtype(), T: Float => {
            to.launch(&kernels::Gated::<T>::of(function), tensors)
        })
    }
}

/// `silu(gate) * up`, for two tensors of one shape. They may be the halves of one projection.
///
/// ```
/// use tilepipe::ndarray::{array, s};
///
/// let both = array![[0.0f32, 100.0, 5.0, 2.0]];
/// let out = tilepipe::swiglu(both.slice(s![.., ..2]), both.slice(s![.., 2..])).run()?;
/// assert_eq!(out, array![[0.0, 200.0]]);
/// # Ok::<(), tilepipe::Error>(())
/// ```
pub fn swiglu<'a, T: Float, D: Dimension>(
    gate: impl Input<'a, T, Dim = D>,
    up: impl Input<'a, T>,
) -> SwiGlu<'a, T, D> {
    (Call::of(SwiGluOptions::DEFAULT).input("gate", gate)).input("up", up)
}

/// The op made by [`swiglu`].
pub type SwiGlu<'a, T, D> = Call<'a, SwiGluOptions, Array<T, D>>;

options! {
    /// The operator of [`swiglu`].
    SwiGluOptions {}
}

impl Operator for SwiGluOptions {
    const INPUTS: &'static [Port] = &[
        Port::float("gate").in_place_of("out"),
        Port::float("up").in_place_of("out"),
    ];

    fn outputs(&self, inputs: &Inputs<'_>) -> Result<Vec<TensorInfo>> {
        let gate = &inputs["gate"];
        inputs.require_shape("up", gate.shape())?;
        Ok(vec![gate.output("out", gate.shape())])
    }

    fn dispatch<L: Launcher>(&self, mut tensors: Tensors<'_>, to: &L) -> Result<L::Output> {
        tensors.add_elementwise(&["gate", "up"])?;
        with_element!(tensors.inputs()["gate"].dtype(), T: Float => {
            to.launch(&kernels::SwiGlu::<T>::new(), tensors)
        })
    }
}
