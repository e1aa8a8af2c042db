//! Attention for a batch of sequences whose keys lie in the pages of a cache.

use ndarray::{Array2, Array3, ArrayViewD, Axis};
use tilepipe_kernels::Causal;
use tilepipe_tile::AnyView;
use tilepipe_tile::error::ArgumentError;

use super::super::prelude::*;
use super::{AttentionOptions, Distance, Layout, SINKS, integers, with_a_column};
use crate::call::{OptionText, Options};

/// [`attention`](fn@crate::attention) for many sequences at once, whether they are decoding or in
/// their prefill.
///
/// `q` is `[T, Hq, D]`, and sequence `b` has its rows `q_starts[b]..q_starts[b + 1]`. That sequence
/// has `kv_lens[b]` keys, of which key `j` is at `[block_table[b, j / page], j % page]` in `k_cache`
/// `[P, page, Hkv, D]` and in `v_cache` `[P, page, Hkv, Dv]`. Later slots and entries may hold
/// anything. The result is `[T, Hq, Dv]`.
///
/// The caches hold the type of `q`, or any float type if that is `f32`.
///
/// ```
/// use tilepipe::ndarray::{Array3, Array4, array};
///
/// // Three pages of two keys. The first sequence is decoding, and the second has a prompt.
/// let q = Array3::<f32>::ones((3, 1, 8));
/// let k_cache = Array4::<f32>::ones((3, 2, 1, 8));
/// let v_cache = array![[[[1.0_f32]], [[3.0]]], [[[6.0]], [[f32::NAN]]], [[[2.0]], [[4.0]]]];
/// let table = array![[2, 1], [0, -1]];
/// let out = tilepipe::paged_attention(&q, &k_cache, &v_cache, &table, &[0, 1, 3], &[3, 2]).run()?;
/// assert_eq!(out, array![[[4.0]], [[1.0]], [[2.0]]]);
/// # Ok::<(), tilepipe::Error>(())
/// ```
pub fn paged_attention<'a, T: Float, C: Float, I: Index, J: Index, K: Index>(
    q: impl Input<'a, T>,
    k_cache: impl Input<'a, C>,
    v_cache: impl Input<'a, C>,
    block_table: impl Input<'a, I>,
    q_starts: impl Input<'a, J>,
    kv_lens: impl Input<'a, K>,
) -> PagedAttention<'a, T> {
    Call::of(PagedAttentionOptions::DEFAULT)
        .input("q", q)
        .input("k_cache", k_cache)
        .input("v_cache", v_cache)
        .indices("block_table", block_table)
        .indices("q_starts", q_starts)
        .indices("kv_lens", kv_lens)
}

/// The op made by [`paged_attention`].
pub type PagedAttention<'a, T> = Call<'a, PagedAttentionOptions, Array3<T>>;

/// The op made by [`PagedAttention::with_lse`].
pub type PagedAttentionWithLse<'a, T> = Call<'a, PagedAttentionOptions, (Array3<T>, Array2<f32>)>;

/// The operator of [`paged_attention`].
#[derive(Clone, Debug)]
pub struct PagedAttentionOptions(AttentionOptions);

impl PagedAttentionOptions {
    const DEFAULT: Self = Self(AttentionOptions {
        causal: Causal::BottomRight,
        ..AttentionOptions::DEFAULT
    });

    pub(in crate::ops) const WITH_LSE: Self = Self(AttentionOptions {
        has_lse: true,
        ..Self::DEFAULT.0
    });
}

impl Options for PagedAttentionOptions {
    fn read(&mut self, text: &OptionText) -> Result<()> {
        // For other options "none" keeps the default, but here it is a value.
        if text
            .get("causal")
            .is_some_and(|causal| !causal.trim().is_empty())
        {
            self.0.causal = Causal::None;
        }
        self.0.read(text)
    }

    fn write(&self) -> OptionText {
        self.0.write()
    }
}

impl<'a, T: Float> PagedAttention<'a, T> {
    /// Replaces [`Causal::BottomRight`].
    pub fn causal(mut self, causal: Causal) -> Self {
        self.operator.0.causal = causal;
        self
    }

    /// Replaces `1 / sqrt(D)`.
    pub fn scale(mut self, scale: impl Into<Option<f32>>) -> Self {
        self.operator.0.scale = scale.into();
        self
    }

    /// Bounds each scaled score `s` to `softcap * tanh(s / softcap)`.
    pub fn softcap(mut self, softcap: impl Into<Option<f32>>) -> Self {
        self.operator.0.softcap = softcap.into();
        self
    }

    /// Hides keys more than `left` before a query's position or more than `right` after it. `None`
    /// leaves that side open.
    pub fn window(
        mut self,
        left: impl Into<Option<usize>>,
        right: impl Into<Option<usize>>,
    ) -> Self {
        self.operator.0.window = [Distance(left.into()), Distance(right.into())];
        self
    }

    /// One more score for each of the `Hq` heads, neither scaled nor capped, whose value is zero.
    pub fn sinks(self, sinks: impl Input<'a, f32>) -> Self {
        self.input("sinks", sinks)
    }

    /// Also gives `ln(sum(exp(score)))` for each query, as f32 `[T, Hq]`. Set the other options
    /// first.
    pub fn with_lse(mut self) -> PagedAttentionWithLse<'a, T> {
        self.operator.0.has_lse = true;
        self.returning()
    }
}

impl Operator for PagedAttentionOptions {
    const INPUTS: &'static [Port] = &[
        Port::float("q"),
        Port::new("k_cache", PortKind::Weights),
        Port::new("v_cache", PortKind::Weights),
        Port::new("block_table", PortKind::Pages("k_cache", 0)),
        Port::new("q_starts", PortKind::Starts("q", 0)),
        Port::new(
            "kv_lens",
            PortKind::PagedLengths("block_table", "k_cache", 1),
        ),
        SINKS,
    ];

    recorded_options!();

    fn outputs(&self, inputs: &Inputs<'_>) -> Result<Vec<TensorInfo>> {
        let [queries, heads, head_size] = inputs["q"].dims()?;
        let [pages, page, key_heads, _] = inputs["k_cache"].dims()?;
        let [.., value_size] = inputs["v_cache"].dims::<4>()?;
        let [batch, listed] = inputs["block_table"].dims()?;
        inputs.require_shape("k_cache", &[pages, page, key_heads, head_size])?;
        inputs.require_shape("v_cache", &[pages, page, key_heads, value_size])?;
        inputs.require_shape("q_starts", &[batch + 1])?;
        inputs.require_shape("kv_lens", &[batch])?;
        check::dtype(
            "v_cache",
            inputs["v_cache"].dtype(),
            inputs["k_cache"].dtype(),
        )?;
        check::multiple(
            ("the heads of `q`", heads),
            ("the heads of `k_cache`", key_heads),
        )?;
        check::starts(&inputs["q_starts"])?;
        if let Some(end) = integers(&inputs["q_starts"]).map(|starts| starts[batch]) {
            let allowed = format_args!("{queries}, the number of rows of `q`");
            check::option(
                "the last of `q_starts`",
                end,
                end == queries as i64,
                allowed,
            )?;
        }
        check_pages(inputs, pages, page)?;
        let lengths = [queries, listed.saturating_mul(page)];
        (self.0).checked_outputs(inputs, lengths, &[queries, heads, value_size])
    }

    fn dispatch<L: Launcher>(&self, mut tensors: Tensors<'_>, to: &L) -> Result<L::Output> {
        let inputs = tensors.inputs();
        tensors.push(with_a_column("q", inputs));
        tensors.push(with_a_column("k_cache", inputs));
        tensors.add(&["v_cache", "block_table", "q_starts", "kv_lens", "sinks"]);
        (self.0).launch(Layout::Paged, inputs["k_cache"].dtype(), tensors, to)
    }

    fn prepare_timing(&mut self, inputs: &mut Inputs<'_>, is_prepacked: bool) -> Result<()> {
        self.0.prepare_timing(inputs, is_prepacked)
    }
}

/// Refuses an entry of the block table that is in use, and is not one of the cache's `pages`.
fn check_pages(inputs: &Inputs<'_>, pages: usize, page: usize) -> Result<()> {
    let table = &inputs["block_table"];
    let (Some(entries), Some(lengths)) = (table.data.values(), integers(&inputs["kv_lens"])) else {
        return Ok(());
    };
    for (sequence, &length) in lengths.iter().enumerate() {
        let used = usize::try_from(length).unwrap_or(0).div_ceil(page.max(1));
        let wrong = match &entries {
            AnyView::I32(entries) => first_outside(entries, sequence, used, pages),
            AnyView::I64(entries) => first_outside(entries, sequence, used, pages),
            _ => None,
        };
        if let Some((place, value)) = wrong {
            return Err(ArgumentError::OutOfRange {
                tensor: table.name().into(),
                index: vec![sequence, place],
                value,
                allowed: 0..pages,
            }
            .into());
        }
    }
    Ok(())
}

/// The place and value of the first of a row's `used` entries that is not below `pages`.
fn first_outside<I: Copy + Into<i64>>(
    table: &ArrayViewD<'_, I>,
    row: usize,
    used: usize,
    pages: usize,
) -> Option<(usize, i64)> {
    let row = table.index_axis(Axis(0), row);
    let entries = row.iter().take(used).map(|&entry| entry.into());
    entries
        .enumerate()
        .find(|(_, entry)| !(0..pages as i64).contains(entry))
}
