//! Joining two results of attention.

use super::super::prelude::*;

/// The `(out, lse)` of attention over two sets of keys together, from the pair for each set.
///
/// The two `out` are `[.., Dv]` and the two `lse` are `[..]`, as either kind of attention gives them.
/// A row whose `lse` is -inf saw no key and counts for nothing. Give sinks to only one of the calls.
///
/// ```
/// use tilepipe::ndarray::{Array4, array, s};
///
/// let (q, k) = (Array4::<f32>::ones((1, 1, 1, 8)), Array4::ones((1, 1, 1, 8)));
/// let v = array![[[[2.0], [4.0]]]];
/// let part = |key| tilepipe::attention(&q, &k, v.slice(s![.., .., key..=key, ..])).with_lse().run();
/// let (first, second) = (part(0)?, part(1)?);
/// let (out, _) = tilepipe::merge_attention((&first.0, &first.1), (&second.0, &second.1)).run()?;
/// assert_eq!(out, array![[[[3.0]]]]);
/// # Ok::<(), tilepipe::Error>(())
/// ```
pub fn merge_attention<'a, T: Float, D: Dimension>(
    (out_a, lse_a): (impl Input<'a, T, Dim = D>, impl Input<'a, f32>),
    (out_b, lse_b): (impl Input<'a, T>, impl Input<'a, f32>),
) -> MergeAttention<'a, T, D> {
    Call::of(MergeAttentionOptions::DEFAULT)
        .input("out_a", out_a)
        .input("lse_a", lse_a)
        .input("out_b", out_b)
        .input("lse_b", lse_b)
}

/// The op made by [`merge_attention`].
pub type MergeAttention<'a, T, D> =
    Call<'a, MergeAttentionOptions, (Array<T, D>, Array<f32, <D as Dimension>::Smaller>)>;

options! {
    /// The operator of [`merge_attention`].
    MergeAttentionOptions {}
}

impl Operator for MergeAttentionOptions {
    const INPUTS: &'static [Port] = &[
        Port::float("out_a"),
        Port::new("lse_a", PortKind::Fixed(DType::F32)),
        Port::float("out_b"),
        Port::new("lse_b", PortKind::Fixed(DType::F32)),
    ];

    fn outputs(&self, inputs: &Inputs<'_>) -> Result<Vec<TensorInfo>> {
        let first = &inputs["out_a"];
        let Some((_, rows)) = first.shape().split_last() else {
            return Err(check::wrong_rank(first.name(), 0, 1));
        };
        inputs.require_shape("out_b", first.shape())?;
        inputs.require_shape("lse_a", rows)?;
        inputs.require_shape("lse_b", rows)?;
        let lse = TensorInfo::output("lse", DType::F32, rows);
        Ok(vec![first.output("out", first.shape()), lse])
    }

    fn dispatch<L: Launcher>(&self, mut tensors: Tensors<'_>, to: &L) -> Result<L::Output> {
        const LSES: [&str; 3] = ["lse", "lse_a", "lse_b"];
        tensors.add(&["out_a", "lse_a", "out_b", "lse_b"]);
        let last = tensors["lse"].rank();
        for name in LSES {
            tensors[name].insert_axis(last);
        }
        tensors.collapse_to_rows(last);
        let last = tensors["lse"].rank() - 1;
        for name in LSES {
            tensors[name].swap_axes(last - 1, last);
        }
        with_element!(tensors.inputs()["out_a"].dtype(), T: Float => {
            to.launch(&kernels::MergeAttention::<T>::new(), tensors)
        })
    }
}
