//! Groups of rows, each multiplied by a matrix of its own.

use ndarray::Array2;
use tilepipe_tile::error::ArgumentError;
use tilepipe_tile::stages::CodeFormat;

use super::packed::pack_input;
use super::{MatmulOptions, PackedMatrix, Weight, require_weights};
use crate::ops::prelude::*;
use crate::ops::quantized::{PACKED_CODES, require_b};

/// Multiplies the rows `starts[e]..starts[e + 1]` of `a`, `[T, K]`, by `b[e]`, in one launch: the
/// experts of a mixture. `b` is `[E, K, N]`, in the type of `a`, or any float type if that is f32.
///
/// `starts`, `[E + 1]`, begins at 0, never falls, and ends at `T` or before. Rows after its end are
/// 0. [`group_by_expert`](crate::group_by_expert) makes it.
///
/// ```
/// use tilepipe::ndarray::array;
///
/// let (x, weights) = (array![[1.0f32], [2.0], [3.0], [4.0]], array![[[10.0f32]], [[100.0]]]);
/// let y = tilepipe::grouped_matmul(&x, &weights, &[0, 1, 3]).run()?;
/// assert_eq!(y, array![[10.0], [200.0], [300.0], [0.0]]);
/// # Ok::<(), tilepipe::Error>(())
/// ```
pub fn grouped_matmul<'a, T: Float, W: Float, I: Index>(
    a: impl Input<'a, T>,
    b: impl Input<'a, W>,
    starts: impl Input<'a, I>,
) -> GroupedMatmul<'a, T> {
    const { require_weights::<T, W>() }
    let call = Call::of(GroupedMatmulOptions::DEFAULT).input("a", a);
    call.input("b", b).indices("starts", starts)
}

/// A [`grouped_matmul`] by a packed matrix of `[K, E·N]`, in which the `E` matrices lie side by
/// side. [`pack_matrix`](crate::pack_matrix) makes one of `[E, K, N]`.
///
/// ```
/// use tilepipe::ndarray::array;
///
/// let packed = tilepipe::pack_matrix(&array![[[10.0f32]], [[100.0]]]).run()?;
/// let y = tilepipe::grouped_matmul_packed(&array![[1.0f32], [2.0]], &packed, &[0, 1, 2]).run()?;
/// assert_eq!(y, array![[10.0], [200.0]]);
/// # Ok::<(), tilepipe::Error>(())
/// ```
pub fn grouped_matmul_packed<'a, T: Float, W: Weight, I: Index>(
    a: impl Input<'a, T>,
    b: &'a PackedMatrix<W>,
    starts: impl Input<'a, I>,
) -> GroupedMatmul<'a, T> {
    const { require_weights::<T, W>() }
    let mut options = GroupedMatmulOptions::DEFAULT;
    (options.packed_shape, options.format) = (Some(b.shape()), b.format);
    b.add_to(Call::of(options).input("a", a))
        .indices("starts", starts)
}

/// The op made by [`grouped_matmul`] and [`grouped_matmul_packed`].
pub type GroupedMatmul<'a, T> = Call<'a, GroupedMatmulOptions, Array2<T>>;

options! {
    /// The operator of [`grouped_matmul`] and [`grouped_matmul_packed`].
    GroupedMatmulOptions {
        transpose_b: bool = false,
        activation: Activation = Activation::None,
        round_activations: bool = false,
    }
    private {
        /// The shape of the matrix whose panels `b` holds.
        packed_shape: Option<[usize; 2]> = None,
        /// Set if `codes`, `scales` and `zeros` take the place of `b`.
        format: Option<CodeFormat> = None,
    }
}

impl<'a, T: Float> GroupedMatmul<'a, T> {
    setters! {
        /// Takes `b` as `[E, N, K]`. Packed weights refuse it.
        transpose_b: bool;
        /// Applies `activation` after the bias.
        activation: Activation;
        /// As for [`matmul_packed`](crate::Matmul::round_activations).
        round_activations: bool;
    }

    /// Adds row `e` of `bias`, `[E, N]`, to every row of group `e`.
    pub fn bias(self, bias: impl Input<'a, T>) -> Self {
        self.input("bias", bias)
    }
}

impl GroupedMatmulOptions {
    /// The number of matrices in `b`, and the shape `[K, N]` of each.
    fn matrices(&self, inputs: &Inputs<'_>) -> Result<(usize, [usize; 2])> {
        let Some([inner, cols]) = self.packed_shape else {
            let [count, rows, cols] = inputs["b"].dims()?;
            return Ok((
                count,
                [[rows, cols], [cols, rows]][usize::from(self.transpose_b)],
            ));
        };
        check::option(
            "transpose_b",
            true,
            !self.transpose_b,
            "false for packed weights",
        )?;
        let [length] = inputs["starts"].dims()?;
        check::option("the length of `starts`", length, length > 1, "at least 2")?;
        let count = length - 1;
        check::multiple(("the packed matrix's columns", cols), ("the groups", count))?;
        Ok((count, [inner, cols / count]))
    }
}

impl Operator for GroupedMatmulOptions {
    recorded_options!();

    const INPUTS: &'static [Port] = &[
        Port::float("a"),
        Port::new("b", PortKind::Weights).optional(),
        Port::new("starts", PortKind::Starts("a", 0)),
        Port::float("bias").optional(),
        PACKED_CODES[0],
        PACKED_CODES[1],
        PACKED_CODES[2],
    ];

    fn outputs(&self, inputs: &Inputs<'_>) -> Result<Vec<TensorInfo>> {
        require_b(inputs, self.format)?;
        let a = &inputs["a"];
        let ([rows, inner], (count, [b_rows, cols])) = (a.dims()?, self.matrices(inputs)?);
        if inner != b_rows {
            let b = self
                .packed_shape
                .map_or_else(|| inputs["b"].shape().to_vec(), Vec::from);
            let (shapes, lengths) = ([a.shape().to_vec(), b], [inner, b_rows]);
            return Err(ArgumentError::InnerLength { shapes, lengths }.into());
        }
        inputs.require_shape("starts", &[count + 1])?;
        check::starts(&inputs["starts"])?;
        inputs.require_shape("bias", &[count, cols])?;
        check::activation(self.activation)?;
        Ok(vec![a.output("out", &[rows, cols])])
    }

    fn dispatch<L: Launcher>(&self, mut tensors: Tensors<'_>, to: &L) -> Result<L::Output> {
        let product = MatmulOptions {
            transpose_b: self.transpose_b,
            activation: self.activation,
            round_activations: self.round_activations,
            packed_shape: self.packed_shape,
            ..MatmulOptions::DEFAULT
        };
        if let Some(format) = self.format {
            return product.quantized(format).launch(tensors, to);
        }
        tensors.add(&["a"]);
        let layout = product.factors().add_b(&mut tensors);
        tensors.add(&["starts"]);
        if let Some(bias) = tensors.inputs().get("bias") {
            tensors.push(bias.view()).insert_axis(1);
        }
        product.launch((false, layout), tensors, to)
    }

    fn prepare_timing(&mut self, inputs: &mut Inputs<'_>, is_prepacked: bool) -> Result<()> {
        if is_prepacked {
            self.outputs(inputs)?;
            self.packed_shape = Some(pack_input(inputs, &mut self.transpose_b)?);
        }
        Ok(())
    }
}
