//! A product of int8 codes, with a scale for each row and each column.

use ndarray::Array2;
use tilepipe_kernels::{MatmulInt8 as Kernel, MatmulTiling, WeightLayout};
use tilepipe_tile::AnyView;

use super::factors::Factors;
use crate::call::{AnyArray, aligned_zeros};
use crate::ops::prelude::*;

/// `activation((a · b) * a_scale * b_scale + bias) + residual`, in the float type `To`.
///
/// `a` is `[M, K]` and `b` is `[K, N]`, with a scale for each row of `a` and each column of `b`. The
/// integer sums are exact. A `K` of 131,072 or more, at which they could overflow, is refused.
///
/// ```
/// use tilepipe::ndarray::array;
///
/// let (x, weights) = (array![[-128i8, 2]], array![[-128i8, 0], [1, 3]]);
/// let y = tilepipe::matmul_int8::<f32>(&x, weights.t(), &[0.5], &[1.0, 0.25]).run()?;
/// assert_eq!(y, array![[8192.0, -15.25]]);
/// # Ok::<(), tilepipe::Error>(())
/// ```
pub fn matmul_int8<'a, To: Float>(
    a: impl Input<'a, i8>,
    b: impl Input<'a, i8>,
    a_scale: impl Input<'a, f32>,
    b_scale: impl Input<'a, f32>,
) -> MatmulInt8<'a, To> {
    let mut options = MatmulInt8Options::DEFAULT;
    options.to = To::DTYPE;
    let call = Call::of(options).input("a", a).input("b", b);
    call.input("a_scale", a_scale).input("b_scale", b_scale)
}

/// The op made by [`matmul_int8`].
pub type MatmulInt8<'a, To> = Call<'a, MatmulInt8Options, Array2<To>>;

options! {
    /// The operator of [`matmul_int8`].
    MatmulInt8Options {
        transpose_a: bool = false,
        transpose_b: bool = false,
        activation: Activation = Activation::None,
        to: DType = DType::F32,
    }
    private {
        tiling: Option<MatmulTiling> = None,
    }
}

impl<'a, To: Float> MatmulInt8<'a, To> {
    setters! {
        /// Takes `a` as `[K, M]`.
        transpose_a: bool;
        /// Takes `b` as `[N, K]`.
        transpose_b: bool;
        /// Applies `activation` after the bias.
        activation: Activation;
        /// Replaces the tiling that the kernel would choose.
        tiling: MatmulTiling;
    }

    /// Adds `bias`, `[N]`, to every row of the scaled product.
    pub fn bias(self, bias: impl Input<'a, f32>) -> Self {
        self.input("bias", bias)
    }

    /// Adds `residual`, which has the shape of the result, after the activation.
    pub fn residual(self, residual: impl Input<'a, To>) -> Self {
        self.input("residual", residual)
    }
}

impl MatmulInt8Options {
    fn factors(&self) -> Factors {
        Factors {
            transposes: [self.transpose_a, self.transpose_b],
            packed_shape: None,
        }
    }
}

impl Operator for MatmulInt8Options {
    recorded_options!();

    const INPUTS: &'static [Port] = &[
        Port::new("a", PortKind::Fixed(DType::I8)),
        Port::new("b", PortKind::Fixed(DType::I8)),
        Port::new("a_scale", PortKind::Fixed(DType::F32)),
        Port::new("b_scale", PortKind::Fixed(DType::F32)),
        Port::new("bias", PortKind::Fixed(DType::F32)).optional(),
        Port::float("residual").optional(),
    ];

    fn outputs(&self, inputs: &Inputs<'_>) -> Result<Vec<TensorInfo>> {
        check::option("to", self.to, self.to.is_float(), "f32, f16 or bf16")?;
        check::activation(self.activation)?;
        let (a, _) = (inputs["a"].dims::<2>()?, inputs["b"].dims::<2>()?);
        let shape = self.factors().product_shape(inputs)?;
        let inner = a[usize::from(!self.transpose_a)];
        check::at_most("the inner length", inner, Kernel::<f32>::MOST_INNER)?;
        inputs.require_shape("a_scale", &[shape[0]])?;
        inputs.require_shape("b_scale", &[shape[1]])?;
        inputs.require_shape("bias", &[shape[1]])?;
        inputs.require_shape("residual", shape.slice())?;
        let found = inputs.get("residual").map_or(self.to, |it| it.dtype());
        check::option(
            "the element type of `residual`",
            found,
            found == self.to,
            self.to,
        )?;
        Ok(vec![TensorInfo::output("out", self.to, shape.slice())])
    }

    fn dispatch<L: Launcher>(&self, mut tensors: Tensors<'_>, to: &L) -> Result<L::Output> {
        let (transpose_a, layout) = self.factors().add_to(&mut tensors);
        tensors.add(&["a_scale", "b_scale", "bias", "residual"]);
        with_element!(self.to, To: Float => {
            let kernel = Kernel::<To>::new().transpose_a(transpose_a).activation(self.activation);
            let kernel = kernel.transpose_b(layout == WeightLayout::Transposed);
            to.launch(&self.tiling.map_or(kernel, |tiling| kernel.tiling(tiling)), tensors)
        })
    }

    /// The multiply reads `[N, K]` in order and in place, so that is the packed form of `b`.
    fn prepare_timing(&mut self, inputs: &mut Inputs<'_>, is_prepacked: bool) -> Result<()> {
        self.outputs(inputs)?;
        let b = inputs["b"].data.clone();
        if is_prepacked && let Some(AnyView::I8(b)) = b.values() {
            let rows = if self.transpose_b {
                b
            } else {
                b.reversed_axes()
            };
            let mut packed = aligned_zeros::<i8>(&TensorInfo::input("b", DType::I8, rows.shape()))?;
            packed.assign(&rows);
            inputs.set("b".into(), Some(AnyArray::I8(packed).into()));
            self.transpose_b = true;
        }
        Ok(())
    }
}
