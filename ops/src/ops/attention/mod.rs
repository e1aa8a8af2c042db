//! Fused attention.

mod merge;
mod paged;

pub use merge::*;
use ndarray::{Array3, ArrayViewD, CowArray, IxDyn, ShapeBuilder};
pub use paged::*;
use tilepipe_kernels::Causal;
use tilepipe_tile::{AnyView, Element};

use super::prelude::*;
use crate::call::{ListOf, Operand, Tensor};

/// Kernels compare positions as `i32`.
const LONGEST_SEQUENCE: usize = i32::MAX as usize;

const SINKS: Port = Port::new("sinks", PortKind::Fixed(DType::F32)).optional();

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

/// [`attention`] with `f32` queries and results, on keys and values of any float type. The CPU
/// keeps the queries exact, and a chip rounds them to the type of the keys.
pub fn attention_mixed<'a, C: Float>(
    q: impl Input<'a, f32>,
    k: impl Input<'a, C>,
    v: impl Input<'a, C>,
) -> Attention<'a, f32> {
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

    /// One more score for each of the `Hq` heads, neither scaled nor capped, whose value is zero.
    pub fn sinks(self, sinks: impl Input<'a, f32>) -> Self {
        self.input("sinks", sinks)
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
        Port::new("k", PortKind::Weights),
        Port::new("v", PortKind::Weights),
        Port::new("mask", PortKind::Mask).optional(),
        Port::new("kv_lens", PortKind::Lengths("k", 2)).optional(),
        SINKS,
    ];

    recorded_options!();

    fn outputs(&self, inputs: &Inputs<'_>) -> Result<Vec<TensorInfo>> {
        let [batch, heads, queries, head_size] = inputs["q"].dims()?;
        let [_, key_heads, keys, _] = inputs["k"].dims()?;
        let [.., value_size] = inputs["v"].dims::<4>()?;
        inputs.require_shape("k", &[batch, key_heads, keys, head_size])?;
        inputs.require_shape("v", &[batch, key_heads, keys, value_size])?;
        inputs.require_shape("kv_lens", &[batch])?;
        check::dtype("v", inputs["v"].dtype(), inputs["k"].dtype())?;
        check::multiple(("the heads of `q`", heads), ("the heads of `k`", key_heads))?;
        if let Some(mask) = inputs.get("mask") {
            check_mask(mask, [batch, heads, queries, keys])?;
        }
        self.checked_outputs(
            inputs,
            [queries, keys],
            &[batch, heads, queries, value_size],
        )
    }

    fn dispatch<L: Launcher>(&self, mut tensors: Tensors<'_>, to: &L) -> Result<L::Output> {
        let inputs = tensors.inputs();
        let [batch, heads, queries, _] = inputs["q"].dims()?;
        tensors.push(with_a_column("q", inputs));
        tensors.push(with_a_column("k", inputs));
        tensors.add(&["v"]);
        let mut mask_repeats = [false; 3];
        if let Some(mask) = inputs.get("mask") {
            let mask =
                tensors.push(mask.broadcast(&[batch, heads, queries, inputs["k"].shape()[2]])?);
            mask_repeats = std::array::from_fn(|axis| mask.strides()[axis] == 0);
        }
        tensors.add(&["kv_lens", "sinks"]);
        self.launch(
            Layout::Plain { mask_repeats },
            inputs["k"].dtype(),
            tensors,
            to,
        )
    }

    fn prepare_timing(&mut self, _: &mut Inputs<'_>, _: bool) -> Result<()> {
        self.has_lse = false;
        Ok(())
    }
}

/// Where the keys lie.
#[derive(Clone, Copy)]
enum Layout {
    Plain { mask_repeats: [bool; 3] },
    Paged,
}

/// What plain and paged attention share.
impl AttentionOptions {
    /// Checks the options, the sinks and the lengths, for an `out` of `shape`.
    fn checked_outputs(
        &self,
        inputs: &Inputs<'_>,
        [queries, keys]: [usize; 2],
        shape: &[usize],
    ) -> Result<Vec<TensorInfo>> {
        inputs.require_shape("sinks", &shape[1..2])?;
        check::at_most("the number of queries", queries, LONGEST_SEQUENCE)?;
        check::at_most("the number of keys", keys, LONGEST_SEQUENCE)?;
        if let Some(scale) = self.scale {
            check::option("scale", scale, scale.is_finite(), "finite")?;
        }
        if let Some(cap) = self.softcap {
            let is_allowed = cap.is_normal() && cap > 0.0;
            check::option("softcap", cap, is_allowed, "finite and above 0")?;
        }
        let mut outputs = vec![inputs["q"].output("out", shape)];
        if self.has_lse {
            outputs.push(TensorInfo::output(
                "lse",
                DType::F32,
                &shape[..shape.len() - 1],
            ));
        }
        Ok(outputs)
    }

    fn launch<L: Launcher>(
        &self,
        layout: Layout,
        cached: DType,
        tensors: Tensors<'_>,
        to: &L,
    ) -> Result<L::Output> {
        let inputs = tensors.inputs();
        let lengths = inputs.get("kv_lens").and_then(integers);
        let longest = lengths.and_then(|lengths| usize::try_from(*lengths.iter().max()?).ok());
        with_element!(cached, C: Float => match inputs["q"].dtype() {
            DType::F32 => to.launch(&self.kernel::<f32, C>(layout, longest), tensors),
            _ => to.launch(&self.kernel::<C, C>(layout, longest), tensors),
        })
    }

    fn kernel<T: Float, C: Float>(
        &self,
        layout: Layout,
        longest: Option<usize>,
    ) -> kernels::Attention<T, C> {
        let kernel = match layout {
            Layout::Plain { mask_repeats } => kernels::Attention::new().mask_repeats(mask_repeats),
            Layout::Paged => kernels::Attention::paged(),
        };
        let [Distance(left), Distance(right)] = self.window;
        let kernel = kernel.causal(self.causal).window(left, right);
        let kernel = longest.map_or(kernel, |keys| kernel.longest(keys));
        let kernel = self.scale.map_or(kernel, |scale| kernel.scale(scale));
        self.softcap.map_or(kernel, |cap| kernel.softcap(cap))
    }
}

fn check_mask(mask: &Tensor<'_>, shape @ [batch, _, _, keys]: [usize; 4]) -> Result<()> {
    let Err(error) = mask.broadcast(&shape) else {
        return Ok(());
    };
    let allowed = format_args!(
        "one that broadcasts to {shape:?}: give a tokenizer's mask as bool [{batch}, 1, 1, {keys}], \
         or its lengths as `kv_lens`"
    );
    let found = format_args!("{:?}", mask.shape());
    check::option(
        "the shape of `mask`",
        found,
        mask.shape() != [batch, keys],
        allowed,
    )?;
    Err(error)
}

/// The values of an input of indices, unless it is a placeholder.
fn integers<'a>(tensor: &'a Tensor<'_>) -> Option<CowArray<'a, i64, IxDyn>> {
    match tensor.data.values()? {
        AnyView::I64(values) => Some(values.into()),
        AnyView::I32(values) => Some(values.mapv(i64::from).into()),
        _ => None,
    }
}

/// The input, or zeros in its place if its heads are empty: the kernel needs a column to multiply.
fn with_a_column<'a>(name: &'static str, inputs: &'a Inputs<'_>) -> Operand<'a> {
    let input = &inputs[name];
    let Some((0, others)) = input.shape().split_last() else {
        return input.view();
    };
    let shape = IxDyn(&[others, &[1]].concat()).strides(IxDyn::zeros(others.len() + 1));
    let zeros = with_element!(input.dtype(), T: Float => {
        let zero: &[T] = bytemuck::cast_slice(&[0u32]);
        T::erase(ArrayViewD::from_shape(shape, zero).expect("all strides are 0"))
    });
    Operand::input(name.into(), zeros)
}
