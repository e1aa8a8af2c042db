//! Where keys and values lie: one after another, or in the pages of a cache.

use tilepipe_tile::Indices;
use tilepipe_tile::prelude::*;

use super::queries::Queries;
use super::tiling::AttentionPlan;

/// K or V.
pub(super) struct Cached<B: Backend, C> {
    pub(super) tensor: Global<B, C>,
    /// The axes of a head's matrix.
    axes: [usize; 2],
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
        let (k, v) = (pipe.input("k")?, pipe.input("v")?);
        let [sequences, heads, keys, _] = k.shape()?;
        let checked = |tensor: Global<B, C>, width: usize| -> Result<_> {
            pipe.require_shape(&tensor, &[sequences, heads, keys, width.into()])?;
            Ok(Cached {
                tensor,
                axes: [2, 3],
            })
        };
        Ok(Self {
            k: checked(k, plan.head_size)?,
            v: checked(v, plan.value_size)?,
            shape: [sequences, heads, keys],
        })
    }

    fn paged(plan: &AttentionPlan, pipe: &Pipe<'_, B>, table: &Indices<B>) -> Result<Self> {
        let (k, v) = (pipe.input("k_cache")?, pipe.input("v_cache")?);
        let ([pages, page, heads, _], [sequences, listed]) = (k.shape()?, table.shape()?);
        let through_table = |cache: Global<B, C>, width: usize| -> Result<_> {
            pipe.require_shape(&cache, &[pages, page, heads, width.into()])?;
            Ok(Cached {
                tensor: cache.paged(table, 1)?,
                axes: [1, 3],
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
    /// These keys' rows, in the head that `queries` use.
    pub(super) fn rows(
        &self,
        queries: &Queries<B>,
        keys: Span<B>,
    ) -> View<'static, B, C, Gm, Read> {
        let head = (self.tensor).across(self.axes, [queries.sequence, queries.kv_head]);
        head.rows(keys)
    }

    /// The transpose of [`rows`](Self::rows).
    pub(super) fn columns(
        &self,
        queries: &Queries<B>,
        keys: Span<B>,
    ) -> View<'static, B, C, Gm, Read> {
        let [rows, cols] = self.axes;
        let head = (self.tensor).across([cols, rows], [queries.sequence, queries.kv_head]);
        head.cols(keys)
    }
}
