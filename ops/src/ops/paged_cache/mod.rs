//! The keys and values of many sequences, in pages that they take, share and give back.

mod pages;

use ndarray::{Array2, ArrayD, ArrayView2, ArrayView4, ArrayViewMut3, Axis, Ix3};
pub use pages::SequenceId;
use pages::{PageCopy, Pages};
use tilepipe_tile::{Device, Float, Result, TensorInfo};

use crate::call::{Input, Op, aligned_zeros, check};
use crate::{cast, in_place, scatter_rows};

const SLOTS: Axis = Axis(2);

/// The sizes of a [`PagedKvCache`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PagedShape {
    /// The attention layers. A page has room for its tokens in each.
    pub layers: usize,
    /// The pages that all sequences share.
    pub pages: usize,
    /// The tokens of a page.
    pub page_size: usize,
    /// The heads of the keys and of the values.
    pub heads: usize,
    /// The length of one head's key.
    pub key_size: usize,
    /// The length of one head's value. With latent attention it is 0, as the values are a slice of
    /// the keys.
    pub value_size: usize,
}

/// The keys and values of many sequences, for every layer of a model.
///
/// A step of the model starts with [`append`](Self::append), which finds room for the new tokens.
/// Each layer then [writes](Self::write) their keys and values, and attends to the cache.
///
/// ```
/// use tilepipe::{Cpu, PagedKvCache, PagedShape, ndarray::Array3};
///
/// let shape = PagedShape { layers: 1, pages: 3, page_size: 4, heads: 1, key_size: 2, value_size: 2 };
/// let (cpu, mut cache) = (Cpu::new(), PagedKvCache::<f32>::new(shape)?);
/// let (first, ones) = (cache.add_sequence(), Array3::<f32>::ones((6, 1, 2)));
/// let batch = cache.append(&cpu, &[(first, 6)])?;
/// cache.write(&cpu, 0, &batch, &ones, &ones)?;
///
/// // The fork shares both pages, and copies the second when it grows.
/// let second = cache.fork(first)?;
/// let batch = cache.append(&cpu, &[(first, 1), (second, 1)])?;
/// assert_eq!((batch.kv_lens(), cache.free_pages()), (&[7, 7][..], 0));
/// assert!(cache.append(&cpu, &[(first, 2)]).is_err());
/// # Ok::<(), tilepipe::Error>(())
/// ```
#[derive(Debug)]
pub struct PagedKvCache<T> {
    shape: PagedShape,
    /// The keys and the values, as `[layers, heads, pages × page_size, size]`. A head's part of a
    /// page is contiguous, and so are neighbouring pages.
    tensors: [ArrayD<T>; 2],
    pages: Pages,
}

/// The new tokens of one step, one sequence after another, and where the cache keeps them.
///
/// It is valid until the next [`append`](PagedKvCache::append), [`fork`](PagedKvCache::fork),
/// [`truncate`](PagedKvCache::truncate) or [`free`](PagedKvCache::free).
#[derive(Clone, Debug)]
pub struct PagedBatch {
    block_table: Array2<i32>,
    q_starts: Vec<i32>,
    kv_lens: Vec<i32>,
    positions: Vec<i32>,
    slots: Vec<i32>,
    version: u64,
}

impl PagedBatch {
    /// `[B, pages]`: the pages of each sequence, and then -1.
    pub fn block_table(&self) -> ArrayView2<'_, i32> {
        self.block_table.view()
    }

    /// `[B + 1]`: where each sequence's new tokens start among all `T`, and then `T`.
    pub fn q_starts(&self) -> &[i32] {
        &self.q_starts
    }

    /// `[B]`: the length of each sequence, with its new tokens.
    pub fn kv_lens(&self) -> &[i32] {
        &self.kv_lens
    }

    /// `[T]`: the place of each new token in its sequence.
    pub fn positions(&self) -> &[i32] {
        &self.positions
    }

    /// `[T]`: the place of each new token in the cache, as `page × page_size + offset`.
    pub fn slots(&self) -> &[i32] {
        &self.slots
    }
}

impl<T: Float> PagedKvCache<T> {
    /// A cache with no sequences. Memory is touched only as its pages fill.
    pub fn new(shape: PagedShape) -> Result<Self> {
        check::option(
            "page_size",
            shape.page_size,
            shape.page_size > 0,
            "at least 1",
        )?;
        let slots = shape.pages.saturating_mul(shape.page_size);
        check::at_most(
            "the number of tokens in all pages",
            slots,
            i32::MAX as usize,
        )?;
        let zeros = |name, size| {
            let lengths = [shape.layers, shape.heads, slots, size];
            aligned_zeros(&TensorInfo::output(name, T::DTYPE, &lengths))
        };
        Ok(Self {
            shape,
            tensors: [
                zeros("keys", shape.key_size)?,
                zeros("values", shape.value_size)?,
            ],
            pages: Pages::new(shape.pages, shape.page_size),
        })
    }

    /// The sizes that it was made with.
    pub fn shape(&self) -> PagedShape {
        self.shape
    }

    /// The number of pages that no sequence holds.
    pub fn free_pages(&self) -> usize {
        self.pages.free_count()
    }

    /// Starts an empty sequence, which holds no page yet.
    pub fn add_sequence(&mut self) -> SequenceId {
        self.pages.add()
    }

    /// Starts a sequence with the tokens of `parent`, by sharing its pages. Write every layer of the
    /// last batch first.
    pub fn fork(&mut self, parent: SequenceId) -> Result<SequenceId> {
        self.pages.fork(parent)
    }

    /// The number of tokens in a sequence.
    pub fn len_of(&self, sequence: SequenceId) -> Result<usize> {
        Ok(self.pages.get(sequence)?.len)
    }

    /// Forgets all but the first `len` tokens of a sequence, and takes back the pages beyond them.
    pub fn truncate(&mut self, sequence: SequenceId, len: usize) -> Result<()> {
        self.pages.truncate(sequence, len)
    }

    /// Ends a sequence, and takes back the pages that no other holds.
    pub fn free(&mut self, sequence: SequenceId) -> Result<()> {
        self.pages.remove(sequence)
    }

    /// Lengthens each of these sequences by its number of tokens. A shared page is copied before a
    /// sequence adds to it.
    ///
    /// If the pages do not suffice, the error is
    /// [`OutOfPages`](crate::error::ArgumentError::OutOfPages). After any error the cache is as it
    /// was, so you can free a sequence or make the step smaller, and try again.
    pub fn append(
        &mut self,
        device: &impl Device,
        counts: &[(SequenceId, usize)],
    ) -> Result<PagedBatch> {
        let copies = self.pages.plan(counts)?;
        // These write to free pages alone, so nothing has changed if one fails.
        for copy in &copies {
            self.copy_page(device, copy)?;
        }
        Ok(self.pages.append(counts, &copies))
    }

    /// Stores one layer's `keys` `[T, heads, key_size]` and `values` `[T, heads, value_size]` for the
    /// tokens of `batch`, cast to the cache's type.
    pub fn write<'a, K: Float, V: Float>(
        &mut self,
        device: &impl Device,
        layer: usize,
        batch: &'a PagedBatch,
        keys: impl Input<'a, K>,
        values: impl Input<'a, V>,
    ) -> Result<()> {
        self.require_layer(layer)?;
        self.pages.require_current(batch)?;
        let [key_slots, value_slots] = self.tensors.each_mut().map(|all| slots_of(all, layer));
        let keys = scatter_rows(in_place(&key_slots), keys, batch.slots());
        let values = scatter_rows(in_place(&value_slots), values, batch.slots());
        for (name, op) in [("keys", &keys), ("values", &values)] {
            let (inputs, tokens) = (op.parts().1, [batch.slots.len()]);
            let expected = [&tokens, &inputs["table"].shape()[1..]].concat();
            check::shape(name, inputs.require("rows")?.shape(), &expected)?;
        }
        keys.run_into(device, key_slots)?;
        values.run_into(device, value_slots)
    }

    /// One layer's keys, `[pages, page_size, heads, key_size]`, and its values.
    pub fn layer<'a>(&'a self, layer: usize) -> Result<(ArrayView4<'a, T>, ArrayView4<'a, T>)> {
        self.require_layer(layer)?;
        let PagedShape {
            pages,
            page_size,
            heads,
            ..
        } = self.shape;
        let by_page = |all: &'a ArrayD<T>| {
            let own = all.index_axis(Axis(0), layer);
            let shape = (heads, pages, page_size, own.len_of(Axis(2)));
            let own = own
                .into_shape_with_order(shape)
                .expect("a layer is contiguous");
            own.permuted_axes([1, 2, 0, 3])
        };
        Ok(self.tensors.each_ref().map(by_page).into())
    }

    fn require_layer(&self, layer: usize) -> Result<()> {
        let layers = self.shape.layers;
        check::option(
            "the layer",
            layer,
            layer < layers,
            format_args!("below {layers}"),
        )
    }

    fn copy_page(&mut self, device: &impl Device, copy: &PageCopy) -> Result<()> {
        let (size, held) = (self.shape.page_size, (..copy.tokens).into());
        for all in &mut self.tensors {
            let (lower, upper) = all
                .view_mut()
                .split_at(SLOTS, copy.from.max(copy.to) * size);
            let lower = lower.slice_axis_move(SLOTS, (copy.from.min(copy.to) * size..).into());
            let (from, to) = if copy.from < copy.to {
                (lower, upper)
            } else {
                (upper, lower)
            };
            let [from, to] = [from, to].map(|page| page.slice_axis_move(SLOTS, held));
            cast::<T, _, _>(&from).run_into(device, to)?;
        }
        Ok(())
    }
}

/// One layer as `[pages × page_size, heads, size]`.
fn slots_of<T>(all: &mut ArrayD<T>, layer: usize) -> ArrayViewMut3<'_, T> {
    let own = all
        .index_axis_mut(Axis(0), layer)
        .into_dimensionality::<Ix3>();
    own.expect("it has four axes").permuted_axes([1, 0, 2])
}
