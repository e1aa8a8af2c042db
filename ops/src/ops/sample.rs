//! Drawing tokens from logits.

use ndarray::Array1;

use super::prelude::*;

/// Draws a token from each row of `logits` `[B, V]`. `uniform` `[B]` holds the random numbers, each
/// in `[0, 1)`, so the generator and its seed are yours.
///
/// The tokens are ordered as by [`top_k`](crate::top_k), and cut by [`top_k`](Sample::top_k) and
/// then by [`top_p`](Sample::top_p). The result is the first token at which the running sum of
/// `softmax(logits / temperature)` exceeds `uniform` times the sum over those that are kept.
///
/// A logit of minus infinity bans its token. A row whose largest logit is NaN or infinite gives the
/// first token in that order.
///
/// ```
/// use tilepipe::ndarray::array;
///
/// let logits = array![[0.0f32, 1.0, 0.5], [0.0, 1.0, 0.5]];
/// let draw = tilepipe::sample(&logits, &[0.9, 0.9]).top_k(&[2, 2]).temperature(&[1.0, 0.0]);
/// assert_eq!(draw.run()?, array![2, 1]);
/// # Ok::<(), tilepipe::Error>(())
/// ```
pub fn sample<'a, T: Float>(logits: impl Input<'a, T>, uniform: impl Input<'a, f32>) -> Sample<'a> {
    (Call::of(SampleOptions::DEFAULT).input("logits", logits)).input("uniform", uniform)
}

/// The op made by [`sample`]. Each of its options has a value for each row, `[B]`.
pub type Sample<'a> = Call<'a, SampleOptions, Array1<i32>>;

options! {
    /// The operator of [`sample`].
    SampleOptions {}
}

impl<'a> Sample<'a> {
    /// Divides the logits. The default is 1, and 0 takes the likeliest token.
    pub fn temperature(self, temperature: impl Input<'a, f32>) -> Self {
        self.input("temperature", temperature)
    }

    /// Keeps at most this many of the likeliest tokens. The default, 0, keeps all.
    pub fn top_k<I: Index>(self, top_k: impl Input<'a, I>) -> Self {
        self.indices("top_k", top_k)
    }

    /// Keeps the fewest tokens whose probabilities add up to this, and at least one. The default is 1.
    pub fn top_p(self, top_p: impl Input<'a, f32>) -> Self {
        self.input("top_p", top_p)
    }
}

const PER_ROW: [&str; 4] = ["uniform", "temperature", "top_k", "top_p"];

impl Operator for SampleOptions {
    const INPUTS: &'static [Port] = &[
        Port::float("logits"),
        Port::new("uniform", PortKind::Fixed(DType::F32)),
        Port::new("temperature", PortKind::Fixed(DType::F32)).optional(),
        Port::new("top_k", PortKind::Counts).optional(),
        Port::new("top_p", PortKind::Fixed(DType::F32)).optional(),
    ];

    fn outputs(&self, inputs: &Inputs<'_>) -> Result<Vec<TensorInfo>> {
        let ([rows, tokens], most) = (inputs["logits"].dims()?, kernels::Sample::MOST_TOKENS);
        let (is_allowed, allowed) = (
            (1..=most).contains(&tokens),
            format_args!("from 1 to {most}"),
        );
        check::option(
            "the length of a row of `logits`",
            tokens,
            is_allowed,
            allowed,
        )?;
        (PER_ROW.iter()).try_for_each(|name| inputs.require_shape(name, &[rows]))?;
        let out = TensorInfo::output("out", DType::I32, &[rows]);
        inputs.require_floats("uniform", &(0.0..1.0), "at least 0 and below 1")?;
        inputs.require_floats(
            "temperature",
            &(0.0..f32::INFINITY),
            "finite and not negative",
        )?;
        inputs.require_floats("top_p", &(0.0..1f32.next_up()), "from 0 to 1")?;
        Ok(vec![out])
    }

    fn dispatch<L: Launcher>(&self, mut tensors: Tensors<'_>, to: &L) -> Result<L::Output> {
        tensors.add(&["logits"]);
        tensors.add(&PER_ROW);
        to.launch(&kernels::Sample, tensors)
    }
}
