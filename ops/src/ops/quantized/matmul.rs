//! A product of floats and weights that are stored as codes with scales.

use tilepipe_kernels::MatmulTiling;
use tilepipe_tile::Device;
use tilepipe_tile::error::ArgumentError;
use tilepipe_tile::stages::CodeFormat;

use crate::QuantizedMatrix;
use crate::call::Data;
use crate::ops::matmul::factors::Factors;
use crate::ops::prelude::*;

/// `activation(a · wᵀ + bias) + residual`, where `w[n, k] = (code - zero) * scale`.
///
/// `a` is `[.., K]`, `codes` is `[N, K·bits/8]`, and `scales` is `[N, K/group]`, for 4 or 8 `bits`
/// and a group that is a multiple of 32. Two 4-bit codes share a byte, the first in the low half.
/// The zero point is `2^(bits-1)` by default. These are the tensors of onnxruntime's `MatMulNBits`.
///
/// For weights that are used more than once, [`pack_codes`](crate::pack_codes) is faster.
///
/// ```
/// use tilepipe::ndarray::{Array2, array};
///
/// let (codes, scales) = (Array2::from_elem((2, 32), 130), array![[0.5f32], [-1.0]]);
/// let y = tilepipe::matmul_quantized(&[1.0f32; 32], &codes, &scales, 8).run()?;
/// assert_eq!(y, array![32.0, -64.0]);
/// # Ok::<(), tilepipe::Error>(())
/// ```
pub fn matmul_quantized<'a, T: Float, S: Float, D: Dimension>(
    a: impl Input<'a, T, Dim = D>,
    codes: impl Input<'a, u8>,
    scales: impl Input<'a, S>,
    bits: usize,
) -> MatmulQuantized<'a, T, D> {
    let call = Call::of(MatmulQuantizedOptions {
        bits,
        ..MatmulQuantizedOptions::DEFAULT
    });
    call.input("a", a)
        .input("codes", codes)
        .input("scales", scales)
}

/// The op made by [`matmul_quantized`].
pub type MatmulQuantized<'a, T, D> = Call<'a, MatmulQuantizedOptions, Array<T, D>>;

/// The option `activations`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum ActivationRounding {
    Exact,
    Int8,
}

options! {
    /// The operator of [`matmul_quantized`].
    MatmulQuantizedOptions {
        bits: usize = 8,
        activations: ActivationRounding = ActivationRounding::Exact,
        activation: Activation = Activation::None,
    }
    private {
        tiling: Option<MatmulTiling> = None,
        /// The format and the shape of the weights, once they have been packed for timing.
        packed: Option<(CodeFormat, [usize; 2])> = None,
    }
}

impl<'a, T: Float, D> MatmulQuantized<'a, T, D> {
    setters! {
        /// Applies `activation` after the bias.
        activation: Activation;
        /// Replaces the tiling that the kernel would choose.
        tiling: MatmulTiling;
    }

    /// Lets a CPU round `a` to 8 bits, with a scale for each 32 values, and multiply integers.
    pub fn round_activations(mut self, may_round: bool) -> Self {
        self.operator.activations = match may_round {
            true => ActivationRounding::Int8,
            false => ActivationRounding::Exact,
        };
        self
    }

    /// Gives each group its own zero point, in the shape of the scales.
    pub fn zeros(self, zeros: impl Input<'a, u8>) -> Self {
        self.input("zeros", zeros)
    }

    /// Adds `bias`, `[N]`, to every row of the product.
    pub fn bias(self, bias: impl Input<'a, T>) -> Self {
        self.input("bias", bias)
    }

    /// Adds `residual`, which has the shape of the result, after the activation.
    pub fn residual(self, residual: impl Input<'a, T>) -> Self {
        self.input("residual", residual)
    }
}

/// The inputs that hold quantised weights.
pub(super) const CODES: [Port; 3] = [
    Port::new("codes", PortKind::Codes),
    Port::new("scales", PortKind::AnyFloat),
    Port::new("zeros", PortKind::Fixed(DType::U8)).optional(),
];

/// The same, in an op to which only a packed matrix gives them.
pub(crate) const PACKED_CODES: [Port; 3] = [CODES[0].optional(), CODES[1].optional(), CODES[2]];

/// Refuses such an op unless it has packed codes of a `format`, or else `b` and no codes.
pub(crate) fn require_b(inputs: &Inputs<'_>, format: Option<CodeFormat>) -> Result<()> {
    if format.is_some() {
        return Ok(());
    }
    inputs.require("b")?;
    match CODES.iter().find(|port| inputs.get(port.name).is_some()) {
        Some(port) => Err(ArgumentError::Unused {
            tensor: port.name.into(),
        }
        .into()),
        None => Ok(()),
    }
}

/// Checks codes, scales and zero points that lie in rows. Gives their format, and `[K, N]`.
pub(super) fn code_layout(inputs: &Inputs<'_>, bits: usize) -> Result<(CodeFormat, [usize; 2])> {
    let smallest = CodeFormat::new(bits, CodeFormat::SMALLEST_GROUP)?;
    check::dtype("codes", inputs["codes"].dtype(), DType::U8)?;
    let ([cols, bytes], [_, groups]) = (inputs["codes"].dims()?, inputs["scales"].dims()?);
    inputs.require_shape("scales", &[cols, groups])?;
    inputs.require_shape("zeros", &[cols, groups])?;
    let inner = bytes * smallest.codes_in(DType::U8);
    let codes = ("the number of codes in a row", inner);
    check::multiple(codes, ("the number of scales in a row", groups))?;
    if let Some(zeros) = inputs.get("zeros") {
        zeros.require_values_in(0..1 << bits)?;
    }
    let format =
        (inner.checked_div(groups)).map_or(Ok(smallest), |it| CodeFormat::new(bits, it))?;
    Ok((format, [inner, cols]))
}

impl MatmulQuantizedOptions {
    fn layout(&self, inputs: &Inputs<'_>) -> Result<(CodeFormat, [usize; 2])> {
        self.packed
            .map_or_else(|| code_layout(inputs, self.bits), Ok)
    }
}

impl Operator for MatmulQuantizedOptions {
    recorded_options!();

    const INPUTS: &'static [Port] = &[
        Port::float("a"),
        CODES[0],
        CODES[1],
        CODES[2],
        Port::float("bias").optional(),
        Port::float("residual").optional().in_place_of("out"),
    ];

    fn outputs(&self, inputs: &Inputs<'_>) -> Result<Vec<TensorInfo>> {
        let factors = Factors {
            transposes: [false; 2],
            packed_shape: Some(self.layout(inputs)?.1),
        };
        let shape = factors.product_shape(inputs)?;
        inputs.require_shape("bias", &shape.slice()[shape.ndim() - 1..])?;
        inputs.require_shape("residual", shape.slice())?;
        check::activation(self.activation)?;
        Ok(vec![inputs["a"].output("out", shape.slice())])
    }

    fn dispatch<L: Launcher>(&self, tensors: Tensors<'_>, to: &L) -> Result<L::Output> {
        let product = QuantizedProduct {
            format: self.layout(tensors.inputs())?.0,
            transpose_a: false,
            activation: self.activation,
            may_round: self.activations == ActivationRounding::Int8,
            tiling: self.tiling,
        };
        product.launch(tensors, to)
    }

    fn prepare_timing(&mut self, inputs: &mut Inputs<'_>, is_prepacked: bool) -> Result<()> {
        if is_prepacked {
            let packed = QuantizedMatrix::of_inputs(inputs, self.bits, crate::Cpu::new().chip())?;
            for (name, array) in packed.named() {
                let shape = ndarray::IxDyn(array.view().shape());
                inputs.set(name.into(), Some(Data::Owned(array.clone(), shape)));
            }
            self.packed = Some((packed.format(), packed.shape()));
        }
        Ok(())
    }
}

/// What every op that multiplies by quantised weights hands to the kernel.
pub(crate) struct QuantizedProduct {
    pub format: CodeFormat,
    pub transpose_a: bool,
    pub activation: Activation,
    pub may_round: bool,
    pub tiling: Option<MatmulTiling>,
}

impl QuantizedProduct {
    /// Adds the inputs to `tensors`, and launches. With `starts` the kernel is the grouped one.
    pub fn launch<L: Launcher>(&self, mut tensors: Tensors<'_>, to: &L) -> Result<L::Output> {
        let (inputs, last) = (tensors.inputs(), tensors["out"].rank() - 1);
        tensors.add(&["residual", "a"]);
        if self.transpose_a {
            tensors["a"].swap_axes(last - 1, last);
        }
        tensors.each(|operand| operand.flatten(0..last));
        tensors.add(&["codes", "scales", "zeros", "starts", "bias"]);
        let is_grouped = inputs.get("starts").is_some();
        if is_grouped && inputs.get("bias").is_some() {
            tensors["bias"].insert_axis(1);
        }
        with_element!(inputs["a"].dtype(), T: Float => {
            let kernel = kernels::MatmulQuantized::<T>::new(self.format).grouped(is_grouped);
            let kernel = kernel.activation(self.activation).round_activations(self.may_round);
            to.launch(&self.tiling.map_or(kernel, |tiling| kernel.tiling(tiling)), tensors)
        })
    }
}
