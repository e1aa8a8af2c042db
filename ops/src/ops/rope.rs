//! Rotary position embedding.

use ndarray::{Ix3, Ix4};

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

/// [`rope`] for a ragged batch: `x` is `[T, H, D]`, with the tokens of all sequences one after
/// another, and `positions` `[T]` gives each token's row of the tables.
///
/// ```
/// use tilepipe::ndarray::array;
///
/// let (cos, sin) = (array![[1.0f32], [0.0]], array![[0.0], [1.0]]);
/// let out = tilepipe::ragged_rope(&array![[[1.0, 2.0]], [[1.0, 2.0]]], &cos, &sin, &[1, 0]).run()?;
/// assert_eq!(out, array![[[-2.0, 1.0]], [[1.0, 2.0]]]);
/// # Ok::<(), tilepipe::Error>(())
/// ```
pub fn ragged_rope<'a, T: Float, I: Index>(
    x: impl Input<'a, T>,
    cos: impl Input<'a, T>,
    sin: impl Input<'a, T>,
    positions: impl Input<'a, I>,
) -> Rope<'a, T, Ix3> {
    rope(x, cos, sin).positions(positions).returning()
}

/// The op made by [`rope`] and [`ragged_rope`].
pub type Rope<'a, T, D = Ix4> = Call<'a, RopeOptions, Array<T, D>>;

options! {
    /// The operator of [`rope`].
    RopeOptions {
        interleaved: bool = false,
        rotary_dim: Option<usize> = None,
        to: Option<DType> = None,
    }
}

impl<'a, T: Float, D> Rope<'a, T, D> {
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

    /// Gives the result in the float type `O`, rounded once from f32.
    pub fn to<O: Float>(mut self) -> Rope<'a, O, D> {
        self.operator.to = Some(O::DTYPE);
        self.returning()
    }
}

/// Whether `x` is `[T, H, D]`, with `positions` `[T]`.
fn is_ragged(inputs: &Inputs<'_>) -> bool {
    inputs["x"].rank() == 3 && inputs.get("positions").is_some()
}

/// The shape of `x` as `[B, H, L, D]`. A ragged batch counts as one sequence.
fn dims(inputs: &Inputs<'_>) -> Result<[usize; 4]> {
    match *inputs["x"].shape() {
        [tokens, heads, head_size] if is_ragged(inputs) => Ok([1, heads, tokens, head_size]),
        _ => inputs["x"].dims(),
    }
}

/// Refuses tables as `transformers` makes them, and says what to pass.
fn refuse_repeated_tables(cos: &[usize], head_size: usize) -> Result<()> {
    let is_repeated = match *cos {
        [_, cols] => cols == head_size && cols > 0,
        _ => cos.len() == 3,
    };
    let allowed = format_args!(
        "[positions, pairs], with at most {} pairs. Hugging Face's tables are [B, L, R] and hold \
         each angle twice: pass `cos[0, :, :R / 2]`, and the same of `sin`",
        head_size / 2
    );
    check::option(
        "the shape of `cos`",
        format_args!("{cos:?}"),
        !is_repeated,
        allowed,
    )
}

impl Operator for RopeOptions {
    const INPUTS: &'static [Port] = &[
        Port::float("x"),
        Port::new("cos", PortKind::AnyFloat),
        Port::new("sin", PortKind::AnyFloat),
        Port::new("positions", PortKind::Indices("cos", 0)).optional(),
    ];

    recorded_options!();

    fn outputs(&self, inputs: &Inputs<'_>) -> Result<Vec<TensorInfo>> {
        let [batch, _, length, head_size] = dims(inputs)?;
        refuse_repeated_tables(inputs["cos"].shape(), head_size)?;
        let [rows, pairs] = inputs["cos"].dims()?;
        inputs.require_shape("sin", &[rows, pairs])?;
        if let Some(size) = self.rotary_dim {
            check::option("rotary_dim", size, size.is_multiple_of(2), "even")?;
            inputs.require_shape("cos", &[rows, size / 2])?;
        }
        check::at_most("twice the columns of `cos`", 2 * pairs, head_size)?;
        inputs.require_shape(
            "positions",
            &[batch, length][usize::from(is_ragged(inputs))..],
        )?;
        if inputs.get("positions").is_none() {
            check::at_most("the length of `x`, which `cos` must cover,", length, rows)?;
        }
        Ok(vec![inputs["x"].output_as(
            "out",
            self.to,
            inputs["x"].shape(),
        )?])
    }

    fn dispatch<L: Launcher>(&self, mut tensors: Tensors<'_>, to: &L) -> Result<L::Output> {
        let inputs = tensors.inputs();
        let ([_, heads, length, _], [mut rows, pairs]) = (dims(inputs)?, inputs["cos"].dims()?);
        let has_positions = inputs.get("positions").is_some();
        tensors.add(&["x"]);
        if is_ragged(inputs) {
            tensors.each(|operand| operand.swap_axes(0, 1).insert_axis(0));
        }
        // In decoding, the heads stand in for tokens at one position, and so share a tile.
        if length == 1 && (has_positions || rows == 1) {
            tensors.each(|operand| operand.swap_axes(1, 2));
            rows = if has_positions { rows } else { heads };
        }
        if let Some(positions) = inputs.get("positions") {
            tensors.push(positions.view()).pad_rank(2);
        }
        for table in ["cos", "sin"] {
            tensors.push(inputs[table].broadcast(&[rows, pairs])?);
        }
        let float = inputs.common_float(self.to.unwrap_or(inputs["x"].dtype()));
        with_element!(float, T: Float => {
            to.launch(&kernels::Rope::<T>::new().interleaved(self.interleaved), tensors)
        })
    }
}
