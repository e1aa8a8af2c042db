//! Fused attention.

use std::marker::PhantomData;

use ndarray::{Array3, Array4};
use tilepipe_kernels::{self as kernels, Causal};
use tilepipe_tile::{DType, Element, Float, Result, TensorInfo};

use crate::call::{Builtin, Definition, Input, Operand, Tensors, check, for_float, runnable};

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
    Attention {
        q: q.into_operand("q"),
        k: k.into_operand("k"),
        v: v.into_operand("v"),
        mask: None,
        kv_lens: None,
        causal: Causal::None,
        scale: None,
        softcap: None,
        window: [None; 2],
        element: PhantomData,
    }
}

/// The op made by [`attention`].
#[derive(Debug)]
#[must_use = "an op does nothing until it is run"]
pub struct Attention<'a, T> {
    q: Operand<'a>,
    k: Operand<'a>,
    v: Operand<'a>,
    mask: Option<Operand<'a>>,
    kv_lens: Option<Operand<'a>>,
    causal: Causal,
    scale: Option<f32>,
    softcap: Option<f32>,
    window: [Option<usize>; 2],
    element: PhantomData<T>,
}

/// The op made by [`Attention::with_lse`].
#[derive(Debug)]
#[must_use = "an op does nothing until it is run"]
pub struct AttentionWithLse<'a, T>(Attention<'a, T>);

impl<'a, T: Float> Attention<'a, T> {
    /// Hides later keys.
    pub fn causal(self, causal: Causal) -> Self {
        Self { causal, ..self }
    }

    /// A mask of `bool` or of `T` that broadcasts to `[B, Hq, Lq, Lk]`. A `false` hides its key. A
    /// float is added to the score in f32, and only -inf hides.
    pub fn mask<M: Element>(self, mask: impl Input<'a, M>) -> Self {
        let mask = Some(mask.into_operand("mask"));
        Self { mask, ..self }
    }

    /// How many keys each of the `B` sequences has, from 0 to `Lk`. Later ones are never read, so
    /// `k` and `v` can be a cache that is partly filled.
    pub fn kv_lens(self, lengths: impl Input<'a, i32>) -> Self {
        let kv_lens = Some(lengths.into_operand("kv_lens"));
        Self { kv_lens, ..self }
    }

    /// Replaces `1 / sqrt(D)`.
    pub fn scale(self, scale: f32) -> Self {
        let scale = Some(scale);
        Self { scale, ..self }
    }

    /// Bounds each scaled score `s` to `cap * tanh(s / cap)`, before the mask.
    pub fn softcap(self, cap: f32) -> Self {
        let softcap = Some(cap);
        Self { softcap, ..self }
    }

    /// Hides keys more than `left` before a query's position or more than `right` after it. `None`
    /// leaves that side open. Query `i` is at position `i`, except with [`Causal::BottomRight`].
    pub fn window(self, left: impl Into<Option<usize>>, right: impl Into<Option<usize>>) -> Self {
        let window = [left.into(), right.into()];
        Self { window, ..self }
    }

    /// Also gives `ln(sum(exp(score)))` for each query, as f32 `[B, Hq, Lq]`; -inf where no key is
    /// visible. Set the other options first.
    pub fn with_lse(self) -> AttentionWithLse<'a, T> {
        AttentionWithLse(self)
    }

    fn kernel<F: Float>(&self) -> kernels::Attention<F> {
        let [left, right] = self.window;
        let kernel = kernels::Attention::new()
            .causal(self.causal)
            .window(left, right);
        let kernel = self.scale.map_or(kernel, |scale| kernel.scale(scale));
        self.softcap.map_or(kernel, |cap| kernel.softcap(cap))
    }
}

runnable!([T: Float] Attention<'_, T> => Array4<T>);
runnable!([T: Float] AttentionWithLse<'_, T> => (Array4<T>, Array3<f32>));

impl<T: Float> Definition for Attention<'_, T> {
    type Kernel = Builtin;

    fn outputs(&self) -> Result<Vec<TensorInfo>> {
        let [batch, heads, queries, head_size] = self.q.dims()?;
        let [_, key_heads, keys, _] = self.k.dims()?;
        let [.., value_size] = self.v.dims::<4>()?;
        self.k.require_shape(&[batch, key_heads, keys, head_size])?;
        self.v
            .require_shape(&[batch, key_heads, keys, value_size])?;
        check::multiple(("the heads of `q`", heads), ("the heads of `k`", key_heads))?;
        check::at_most("the number of queries", queries, LONGEST_SEQUENCE)?;
        check::at_most("the number of keys", keys, LONGEST_SEQUENCE)?;
        if let Some(mask) = &self.mask {
            mask.broadcast(&[batch, heads, queries, keys])?;
            let is_allowed = [DType::Bool, T::DTYPE].contains(&mask.dtype());
            let allowed = format_args!("bool or {}", T::DTYPE);
            check::option(
                "the element type of `mask`",
                mask.dtype(),
                is_allowed,
                allowed,
            )?;
        }
        if let Some(lengths) = &self.kv_lens {
            lengths.require_shape(&[batch])?;
            lengths.require_values_in(0..keys + 1)?;
        }
        if let Some(scale) = self.scale {
            check::option("scale", scale, scale.is_finite(), "finite")?;
        }
        if let Some(cap) = self.softcap {
            check::option(
                "softcap",
                cap,
                cap.is_normal() && cap > 0.0,
                "finite and above 0",
            )?;
        }
        let shape = [batch, heads, queries, value_size];
        Ok(vec![TensorInfo::output("out", T::DTYPE, &shape)])
    }

    fn bind<'a>(&'a self, tensors: &mut Tensors<'a>) -> Result<Builtin> {
        let [batch, heads, queries, head_size] = self.q.dims()?;
        // The kernel needs a column to multiply. With none, every product is 0.
        for input in [&self.q, &self.k] {
            tensors.push(if head_size == 0 {
                input.zero_column()
            } else {
                input.view()
            });
        }
        tensors.push(self.v.view());
        if let Some(mask) = &self.mask {
            tensors.push(mask.broadcast(&[batch, heads, queries, self.k.shape()[2]])?);
        }
        tensors.extend(&self.kv_lens);
        Ok(for_float!(T::DTYPE, F => self.kernel::<F>()))
    }
}

impl<T: Float> Definition for AttentionWithLse<'_, T> {
    type Kernel = Builtin;

    fn outputs(&self) -> Result<Vec<TensorInfo>> {
        let mut outputs = self.0.outputs()?;
        outputs.push(TensorInfo::output(
            "lse",
            DType::F32,
            &self.0.q.shape()[..3],
        ));
        Ok(outputs)
    }

    fn bind<'a>(&'a self, tensors: &mut Tensors<'a>) -> Result<Builtin> {
        self.0.bind(tensors)
    }
}
