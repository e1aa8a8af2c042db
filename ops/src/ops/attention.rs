//! Fused attention.

use ndarray::{Array3, ArrayViewD, IxDyn, ShapeBuilder};
use tilepipe_kernels::Causal;
use tilepipe_tile::Element;

use super::prelude::*;
use crate::call::{ListOf, Operand};

/// Kernels compare positions as `i32`.
const LONGEST_SEQUENCE: usize = i32::MAX as usize;

/// `softmax(scale * q·kᵀ + mask) · v`, in memory that does not grow with `Lq × Lk`.
///
/// `q` is `[B, Hq, Lq, D]`, `k` is `[B, Hkv, Lk, D]` and `v` is `[B, Hkv, Lk, Dv]`; the result is
/// `[B, Hq, Lq, Dv]`. `Hkv` must divide `Hq`: query head `h` uses key head `h / (Hq / Hkv)`. A
/// query that sees no key gives zeros. For `[B, L, H, D]` data, pass permuted views.
///
/// ```
/// use tilepipe::{Causal, ndarray::{Array4, array}};
///
/// let (q, k) = (Array4::<f32>::ones((1, 1, 2, 8)), Array4::ones((1, 1, 2, 8)));
/// let v = array![[[[2.0], [4.0]]]];
/// let out = tilepipe::attention(&q, &k, &v).causal(Causal::TopLeft).run()?;
/// assert_eq!(out, array![[[[2.0], [3.0]]]]);
/// # Ok::<(), tilepipe::Error>(())
/// ```
pub fn attention<'a, T: Float>(
    q: impl Input<'a, T>,
    k: impl Input<'a, T>,
    v: impl Input<'a, T>,
) -> Attention<'a, T> {
    let call = Call::of(AttentionOptions::DEFAULT);
    call.input("q", q).input("k", k).input("v", v)
}

/// The op made by [`attention`].
pub type Attention<'a, T> = Call<'a, AttentionOptions, Array4<T>>;

/// The op made by [`Attention::with_lse`].
pub type AttentionWithLse<'a, T> = Call<'a, AttentionOptions, (Array4<T>, Array3<f32>)>;

options! {
    /// The operator of [`attention`].
    AttentionOptions {
        causal: Causal = Causal::None,
        scale: Option<f32> = None,
        softcap: Option<f32> = None,
        window: [Distance; 2] = [Distance(None); 2],
    }
    private { has_lse: bool = false, }
}

/// How far a query sees on one side, if there is a limit.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Distance(pub Option<usize>);

impl AttentionOptions {
    pub(super) const WITH_LSE: Self = Self {
        has_lse: true,
        ..Self::DEFAULT
    };
}

impl<'a, T: Float> Attention<'a, T> {
    setters! {
        /// Hides later keys.
        causal: Causal;
        /// Replaces `1 / sqrt(D)`.
        scale: impl Into<Option<f32>>;
        /// Bounds each scaled score `s` to `softcap * tanh(s / softcap)`, before the mask.
        softcap: impl Into<Option<f32>>;
    }

    /// A mask of `bool` or of `T` that broadcasts to `[B, Hq, Lq, Lk]`. A `false` hides its key. A
    /// float is added to the score in f32, and only -inf hides.
    pub fn mask<M: Element>(self, mask: impl Input<'a, M>) -> Self {
        self.input("mask", mask)
    }

    /// How many keys each of the `B` sequences has, from 0 to `Lk`. Later ones are never read, so
    /// `k` and `v` can be a cache that is partly filled.
    pub fn kv_lens<I: Index, D: ListOf<I>>(self, lengths: impl Input<'a, I, Dim = D>) -> Self {
        self.indices("kv_lens", lengths)
    }

    /// Hides keys more than `left` before a query's position or more than `right` after it. `None`
    /// leaves that side open. Query `i` is at position `i`, except with [`Causal::BottomRight`].
    pub fn window(
        mut self,
        left: impl Into<Option<usize>>,
        right: impl Into<Option<usize>>,
    ) -> Self {
        self.operator.window = [Distance(left.into()), Distance(right.into())];
        self
    }

    /// Also gives `ln(sum(exp(score)))` for each query, as f32 `[B, Hq, Lq]`; -inf where no key is
    /// visible. Set the other options first.
    pub fn with_lse(mut self) -> AttentionWithLse<'a, T> {
        self.operator.has_lse = true;
        self.returning()
    }
}

impl Operator for AttentionOptions {
    const INPUTS: &'static [Port] = &[
        Port::float("q"),
        Port::float("k"),
        Port::float("v"),
        Port::new("mask", PortKind::Mask).optional(),
        Port::new("kv_lens", PortKind::Lengths("k", 2)).optional(),
    ];

    recorded_options!();

    fn outputs(&self, inputs: &Inputs<'_>) -> Result<Vec<TensorInfo>> {
        let [batch, heads, queries, head_size] = inputs["q"].dims()?;
        let [_, key_heads, keys, _] = inputs["k"].dims()?;
        let [.., value_size] = inputs["v"].dims::<4>()?;
        inputs.require_shape("k", &[batch, key_heads, keys, head_size])?;
        inputs.require_shape("v", &[batch, key_heads, keys, value_size])?;
        inputs.require_shape("kv_lens", &[batch])?;
        check::multiple(("the heads of `q`", heads), ("the heads of `k`", key_heads))?;
        check::at_most("the number of queries", queries, LONGEST_SEQUENCE)?;
        check::at_most("the number of keys", keys, LONGEST_SEQUENCE)?;
        if let Some(mask) = inputs.get("mask") {
            mask.broadcast(&[batch, heads, queries, keys])?;
        }
        if let Some(scale) = self.scale {
            check::option("scale", scale, scale.is_finite(), "finite")?;
        }
        if let Some(cap) = self.softcap {
            let is_allowed = cap.is_normal() && cap > 0.0;
            check::option("softcap", cap, is_allowed, "finite and above 0")?;
        }
        let shape = [batch, heads, queries, value_size];
        let mut outputs = vec![inputs["q"].output("out", &shape)];
        if self.has_lse {
            outputs.push(TensorInfo::output("lse", DType::F32, &shape[..3]));
        }
        Ok(outputs)
    }

    fn dispatch<L: Launcher>(&self, mut tensors: Tensors<'_>, to: &L) -> Result<L::Output> {
        let inputs = tensors.inputs();
        let [batch, heads, queries, head_size] = inputs["q"].dims()?;
        for name in ["q", "k"] {
            tensors.push(match head_size {
                0 => zero_column(name, inputs)?,
                _ => inputs[name].view(),
            });
        }
        tensors.add(&["v"]);
        if let Some(mask) = inputs.get("mask") {
            tensors.push(mask.broadcast(&[batch, heads, queries, inputs["k"].shape()[2]])?);
        }
        tensors.add(&["kv_lens"]);
        with_element!(inputs["q"].dtype(), T: Float => {
            let [Distance(left), Distance(right)] = self.window;
            let kernel = kernels::Attention::<T>::new().causal(self.causal).window(left, right);
            let kernel = self.scale.map_or(kernel, |scale| kernel.scale(scale));
            to.launch(&self.softcap.map_or(kernel, |cap| kernel.softcap(cap)), tensors)
        })
    }

    fn prepare_timing(&mut self, _: &mut Inputs<'_>, _: bool) -> Result<()> {
        self.has_lse = false;
        Ok(())
    }
}

/// Stands in for an input whose heads are empty: the kernel needs a column to multiply.
fn zero_column(name: &'static str, inputs: &Inputs<'_>) -> Result<Operand<'static>> {
    let [batch, heads, tokens, _] = inputs[name].dims()?;
    let shape = IxDyn(&[batch, heads, tokens, 1]).strides(IxDyn::zeros(4));
    let zeros = with_element!(inputs[name].dtype(), T: Float => {
        let zero: &[T] = bytemuck::cast_slice(&[0u32]);
        T::erase(ArrayViewD::from_shape(shape, zero).expect("all strides are 0"))
    });
    Ok(Operand::input(name.into(), zeros))
}
