//! Where keys and values lie: one after another, or in the pages of a cache.

use tilepipe_tile::Indices;
use tilepipe_tile::prelude::*;

use super::queries::Queries;
use super::tiling::AttentionPlan;

/// K or V.
pub(super) struct Cached<B: Backend, C> {
    tensor: Global<B, C>,
    /// The axes of a head's matrix.
    axes: [usize; 2],
    /// Whether that matrix has a column for each key.
    pub(super) is_transposed: bool,
}

/// K and V, which agree in all but their width.
pub(super) struct Cache<B: Backend, C> {
    pub(super) k: Cached<B, C>,
    pub(super) v: Cached<B, C>,
    /// `[B, Hkv, Lk]`, where a paged cache has as many keys as a row of its table holds.
    pub(super) shape: [Int<B>; 3],
}

impl<B: Backend, C: Float> Cache<B, C> {
    pub(super) fn declare(plan: &AttentionPlan, pipe: &Pipe<'_, B>) -> Result<Self> {
        if plan.options.is_paged {
            return Self::paged(plan, pipe, &pipe.indices("block_table")?);
        }
        let declare = |[plain, transposed]: [&'static str; 2]| -> Result<_> {
            let is_transposed = pipe.dtype_of(transposed).is_some();
            Ok(Cached {
                tensor: pipe.input(if is_transposed { transposed } else { plain })?,
                axes: [2, 3],
                is_transposed,
            })
        };
        let (k, v) = (
            declare(["k", "k_transposed"])?,
            declare(["v", "v_transposed"])?,
        );
        let [sequences, heads, rows, cols] = k.tensor.shape()?;
        let keys = if k.is_transposed { cols } else { rows };
        for (cached, width) in [(&k, plan.head_size), (&v, plan.value_size)] {
            let mut shape = [sequences, heads, keys, width.into()];
            if cached.is_transposed {
                shape.swap(2, 3);
            }
            pipe.require_shape(&cached.tensor, &shape)?;
        }
        let shape = [sequences, heads, keys];
        Ok(Self { k, v, shape })
    }

    fn paged(plan: &AttentionPlan, pipe: &Pipe<'_, B>, table: &Indices<B>) -> Result<Self> {
        let (k, v) = (pipe.input("k_cache")?, pipe.input("v_cache")?);
        let ([pages, page, heads, _], [sequences, listed]) = (k.shape()?, table.shape()?);
        let through_table = |cache: Global<B, C>, width: usize| -> Result<_> {
            pipe.require_shape(&cache, &[pages, page, heads, width.into()])?;
            Ok(Cached {
                tensor: cache.paged(table, 1)?,
                axes: [1, 3],
                is_transposed: false,
            })
        };
        Ok(Self {
            k: through_table(k, plan.head_size)?,
            v: through_table(v, plan.value_size)?,
            shape: [sequences, heads, listed * page],
        })
    }
}

impl<B: Backend, C: Float> Cached<B, C> {
    /// These keys of the head that `queries` use, as they are stored.
    pub(super) fn stored(
        &self,
        queries: &Queries<B>,
        keys: Span<B>,
    ) -> View<'static, B, C, Gm, Read> {
        let head = (self.tensor).across(self.axes, [queries.sequence, queries.kv_head]);
        match self.is_transposed {
            true => head.cols(keys),
            false => head.rows(keys),
        }
    }

    /// The same with a row for each key, which is slow on a chip if they are stored otherwise.
    pub(super) fn rows(
        &self,
        queries: &Queries<B>,
        keys: Span<B>,
    ) -> View<'static, B, C, Gm, Read> {
        let mut axes = self.axes;
        if self.is_transposed {
            axes.reverse();
        }
        let head = (self.tensor).across(axes, [queries.sequence, queries.kv_head]);
        head.rows(keys)
    }
}
