//! Rotary position embedding.

use super::prelude::*;

/// Turns each pair `(a, b)` of `x` `[B, H, L, D]` into `(a cos - b sin, b cos + a sin)`.
///
/// `cos` and `sin` are `[P, R / 2]`, with a row for each position and a column for each pair. Pair
/// `i` is elements `i` and `i + R / 2`; elements from `R` on are copied. Token `l` uses row `l`, so
/// to continue a sequence, slice the tables or give [`positions`](Rope::positions).
///
/// ```
/// use tilepipe::ndarray::array;
///
/// let (cos, sin) = (array![[1.0f32], [0.0]], array![[0.0], [1.0]]);
/// let x = array![[[[1.0, 2.0, 3.0], [1.0, 2.0, 3.0]]]];
/// let out = tilepipe::rope(&x, &cos, &sin).run()?;
/// assert_eq!(out, array![[[[1.0, 2.0, 3.0], [-2.0, 1.0, 3.0]]]]);
/// # Ok::<(), tilepipe::Error>(())
/// ```
pub fn rope<'a, T: Float>(
    x: impl Input<'a, T>,
    cos: impl Input<'a, T>,
    sin: impl Input<'a, T>,
) -> Rope<'a, T> {
    let call = Call::of(RopeOptions::DEFAULT);
    call.input("x", x).input("cos", cos).input("sin", sin)
}

/// The op made by [`rope`].
pub type Rope<'a, T> = Call<'a, RopeOptions, Array4<T>>;

options! {
    /// The operator of [`rope`].
    RopeOptions {
        interleaved: bool = false,
        rotary_dim: Option<usize> = None,
    }
}

impl<'a, T: Float> Rope<'a, T> {
    setters! {
        /// Makes pair `i` elements `2i` and `2i + 1`, as in GPT-J.
        interleaved: bool;
        /// States `R`, so that tables of another width are refused.
        rotary_dim: usize;
    }

    /// The row of the tables for each token: `[B, L]`, each in `0..P`.
    pub fn positions<I: Index>(self, positions: impl Input<'a, I>) -> Self {
        self.indices("positions", positions)
    }
}

impl Operator for RopeOptions {
    const INPUTS: &'static [Port] = &[
        Port::float("x"),
        Port::float("cos"),
        Port::float("sin"),
        Port::new("positions", PortKind::Indices("cos", 0)).optional(),
    ];

    recorded_options!();

    fn outputs(&self, inputs: &Inputs<'_>) -> Result<Vec<TensorInfo>> {
        let [batch, _, length, head_size] = inputs["x"].dims()?;
        let [rows, pairs] = inputs["cos"].dims()?;
        inputs.require_shape("sin", &[rows, pairs])?;
        if let Some(size) = self.rotary_dim {
            check::option("rotary_dim", size, size.is_multiple_of(2), "even")?;
            inputs.require_shape("cos", &[rows, size / 2])?;
        }
        check::at_most("twice the columns of `cos`", 2 * pairs, head_size)?;
        inputs.require_shape("positions", &[batch, length])?;
        if inputs.get("positions").is_none() {
            check::at_most("the length of `x`, which `cos` must cover,", length, rows)?;
        }
        Ok(vec![inputs["x"].output("out", inputs["x"].shape())])
    }

    fn dispatch<L: Launcher>(&self, mut tensors: Tensors<'_>, to: &L) -> Result<L::Output> {
        let inputs = tensors.inputs();
        let ([_, heads, length, _], [mut rows, pairs]) =
            (inputs["x"].dims()?, inputs["cos"].dims()?);
        let has_positions = inputs.get("positions").is_some();
        tensors.add(&["x"]);
        // In decoding, the heads stand in for tokens at one position, and so share a tile.
        if length == 1 && (has_positions || rows == 1) {
            tensors.each(|operand| operand.swap_axes(1, 2));
            rows = if has_positions { rows } else { heads };
        }
        tensors.add(&["positions"]);
        for table in ["cos", "sin"] {
            tensors.push(inputs[table].broadcast(&[rows, pairs])?);
        }
        with_element!(inputs["x"].dtype(), T: Float => {
            to.launch(&kernels::Rope::<T>::new().interleaved(self.interleaved), tensors)
        })
    }
}
