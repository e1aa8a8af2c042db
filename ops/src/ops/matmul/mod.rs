//! Matrix multiplication.

pub(super) mod factors;
mod grouped;
mod int8;
mod packed;
mod split_k;

pub use grouped::*;
pub use int8::*;
pub use packed::*;
pub use split_k::*;
use tilepipe_kernels::{MatmulTiling, WeightLayout};
use tilepipe_tile::stages::CodeFormat;

use self::factors::Factors;
use super::prelude::*;
use super::quantized::{PACKED_CODES, QuantizedProduct, require_b};

/// `activation(a · b + bias) + residual`, summed in f32.
///
/// `a` is `[.., M, K]` and `b` is `[.., K, N]`; the leading axes broadcast as in NumPy. A
/// transposed view, such as `weights.t()`, is read where it lies.
///
/// ```
/// use tilepipe::{Activation, ndarray::array};
///
/// let (x, weights) = (array![[1.0f32, 2.0]], array![[1.0, 1.0], [1.0, -1.0]]);
/// let y = tilepipe::matmul(&x, weights.t()).bias(&[0.5, 0.5]).activation(Activation::Relu).run()?;
/// assert_eq!(y, array![[3.5, 0.0]]);
/// # Ok::<(), tilepipe::Error>(())
/// ```
pub fn matmul<'a, T: Float, A: DimMax<B> + Dimension, B: Dimension>(
    a: impl Input<'a, T, Dim = A>,
    b: impl Input<'a, T, Dim = B>,
) -> Matmul<'a, T, <A as DimMax<B>>::Output> {
    Call::of(MatmulOptions::DEFAULT).input("a", a).input("b", b)
}

/// A [`matmul`] of f32 activations by weights of any float type. 16-bit weights halve the memory
/// that a product of few rows waits for.
///
/// ```
/// use tilepipe::{bf16, ndarray::{Array2, array}};
///
/// let weights = Array2::from_elem((2, 1), bf16::ONE);
/// assert_eq!(tilepipe::matmul_mixed(&array![[1000.0, 0.25]], &weights).run()?, array![[1000.25]]);
/// # Ok::<(), tilepipe::Error>(())
/// ```
pub fn matmul_mixed<'a, W: Float, A: DimMax<B> + Dimension, B: Dimension>(
    a: impl Input<'a, f32, Dim = A>,
    b: impl Input<'a, W, Dim = B>,
) -> Matmul<'a, f32, <A as DimMax<B>>::Output> {
    Call::of(MatmulOptions::DEFAULT).input("a", a).input("b", b)
}

/// A [`matmul`] of `a`, `[.., K]`, by weights from [`pack_matrix`]. They have the type of `a`, or
/// any float type if that is f32, or are [quantised](crate::QuantizedMatrix). Another pair does not compile:
///
/// ```compile_fail,E0080
/// let packed = tilepipe::pack_matrix(&tilepipe::ndarray::array![[1.0f32]]).run().unwrap();
/// let product = tilepipe::matmul_packed(&[tilepipe::f16::ONE], &packed);
/// ```
pub fn matmul_packed<'a, T: Float, W: Weight, D: Dimension>(
    a: impl Input<'a, T, Dim = D>,
    b: &'a PackedMatrix<W>,
) -> Matmul<'a, T, D> {
    const { require_weights::<T, W>() }
    let mut options = MatmulOptions::DEFAULT;
    options.packed_shape = Some(b.shape());
    options.format = b.format;
    b.add_to(Call::of(options).input("a", a))
}

/// No trait bound can say this and still accept both `(T, T)` and `(f32, W)` in generic code.
const fn require_weights<T: Float, W: Weight>() {
    let is_possible = match W::FLOAT {
        Some(float) => matches!(T::DTYPE, DType::F32) || T::DTYPE as u8 == float as u8,
        None => true,
    };
    assert!(
        is_possible,
        "weights must have the type of `a`, unless that is f32"
    );
}

/// The op made by [`matmul`], [`matmul_mixed`] and [`matmul_packed`].
pub type Matmul<'a, T, D> = Call<'a, MatmulOptions, Array<T, D>>;

options! {
    /// The operator of [`matmul`], [`matmul_mixed`] and [`matmul_packed`].
    MatmulOptions {
        transpose_a: bool = false,
        transpose_b: bool = false,
        activation: Activation = Activation::None,
        to: Option<DType> = None,
        round_activations: bool = false,
    }
    private {
        tiling: Option<MatmulTiling> = None,
        /// The shape of the matrix whose panels `b` holds.
        packed_shape: Option<[usize; 2]> = None,
        /// Set if `codes`, `scales` and `zeros` take the place of `b`.
        format: Option<CodeFormat> = None,
    }
}

impl<'a, T: Float, D> Matmul<'a, T, D> {
    setters! {
        /// Swaps the last two axes of `a` first.
        transpose_a: bool;
        /// Swaps the last two axes of `b` first. Packed weights refuse it.
        transpose_b: bool;
        /// Applies `activation` after the bias.
        activation: Activation;
        /// Replaces the tiling that the kernel would choose.
        tiling: MatmulTiling;
        /// Lets an f32 `a` be rounded to bf16 if the weights are bf16 and the device multiplies
        /// that type faster: an Atlas A2, or an AMD CPU with AVX-512 BF16. With quantised weights,
        /// lets a CPU round `a` to 8 bits, with a scale for each 32 values, and multiply integers.
        round_activations: bool;
    }

    /// Gives the result in `To`, which is f32 or the type of `a`. The sums of 16-bit factors are
    /// then never rounded. The bias and the residual have that type too.
    ///
    /// ```
    /// use tilepipe::{bf16, ndarray::array};
    ///
    /// let x = array![[256.0, 1.0]].mapv(bf16::from_f32);
    /// assert_eq!(tilepipe::matmul(&x, x.t()).to::<f32>().bias(&[0.5]).run()?, array![[65537.5]]);
    /// # Ok::<(), tilepipe::Error>(())
    /// ```
    pub fn to<To: Float>(mut self) -> Matmul<'a, To, D> {
        self.operator.to = Some(To::DTYPE);
        self.returning()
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

impl MatmulOptions {
    fn factors(&self) -> Factors {
        Factors {
            transposes: [self.transpose_a, self.transpose_b],
            packed_shape: self.packed_shape,
        }
    }

    fn quantized(&self, format: CodeFormat) -> QuantizedProduct {
        QuantizedProduct {
            format,
            transpose_a: self.transpose_a,
            activation: self.activation,
            may_round: self.round_activations,
            tiling: self.tiling,
        }
    }

    /// Launches the kernel for the element types of `tensors`. With `starts` it is the grouped one.
    fn launch<L: Launcher>(
        &self,
        layouts: (bool, WeightLayout),
        tensors: Tensors<'_>,
        to: &L,
    ) -> Result<L::Output> {
        let [a, b] = ["a", "b"].map(|name| tensors.inputs()[name].dtype());
        with_element!(b, W: Float => match (a, self.to) {
            (DType::F32, _) => self.launch_as::<f32, W, f32, L>(layouts, tensors, to),
            (_, Some(DType::F32)) => self.launch_as::<f32, W, W, L>(layouts, tensors, to),
            _ => self.launch_as::<W, W, W, L>(layouts, tensors, to),
        })
    }

    fn launch_as<T: Float, W: Float, A: Float, L: Launcher>(
        &self,
        (transpose_a, layout): (bool, WeightLayout),
        tensors: Tensors<'_>,
        to: &L,
    ) -> Result<L::Output> {
        let kernel = kernels::Matmul::<T, W, A>::new().transpose_a(transpose_a);
        let kernel = kernel.layout(layout).activation(self.activation);
        let kernel = kernel.round_activations(self.round_activations);
        let kernel = kernel.grouped(tensors.inputs().get("starts").is_some());
        let kernel = self.tiling.map_or(kernel, |tiling| kernel.tiling(tiling));
        to.launch(&kernel, tensors)
    }
}

impl Operator for MatmulOptions {
    recorded_options!();

    const INPUTS: &'static [Port] = &[
        Port::float("a"),
        Port::new("b", PortKind::Weights).optional(),
        Port::new("bias", PortKind::AnyFloat).optional(),
        Port::new("residual", PortKind::AnyFloat)
            .optional()
            .in_place_of("out"),
        PACKED_CODES[0],
        PACKED_CODES[1],
        PACKED_CODES[2],
    ];

    fn outputs(&self, inputs: &Inputs<'_>) -> Result<Vec<TensorInfo>> {
        require_b(inputs, self.format)?;
        let shape = self.factors().product_shape(inputs)?;
        inputs.require_shape("bias", &shape.slice()[shape.ndim() - 1..])?;
        inputs.require_shape("residual", shape.slice())?;
        check::activation(self.activation)?;
        let own = inputs["a"].dtype();
        let to = self.to.unwrap_or(own);
        check::option(
            "to",
            to,
            [DType::F32, own].contains(&to),
            "f32 or the type of `a`",
        )?;
        let is_possible = self.format.is_none() || to == own;
        check::option(
            "to",
            to,
            is_possible,
            "the type of `a` for quantised weights",
        )?;
        for addend in ["bias", "residual"]
            .into_iter()
            .filter_map(|name| inputs.get(name))
        {
            check::dtype(addend.name(), addend.dtype(), to)?;
        }
        Ok(vec![TensorInfo::output("out", to, shape.slice())])
    }

    fn dispatch<L: Launcher>(&self, mut tensors: Tensors<'_>, to: &L) -> Result<L::Output> {
        if let Some(format) = self.format {
            return self.quantized(format).launch(tensors, to);
        }
        tensors.add(&["residual"]);
        let layouts = self.factors().add_to(&mut tensors);
        tensors.add(&["bias"]);
        self.launch(layouts, tensors, to)
    }

    fn prepare_timing(&mut self, inputs: &mut Inputs<'_>, is_prepacked: bool) -> Result<()> {
        // A batch of matrices is no weight, and has no packed form.
        if is_prepacked && inputs.require("b")?.rank() == 2 {
            self.packed_shape = Some(pack_input(inputs, &mut self.transpose_b)?);
        }
        Ok(())
    }
}
