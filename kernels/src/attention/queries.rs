//! The rows of a task, and where they lie in the tensors that have a row for each query.

use tilepipe_tile::prelude::*;

/// Consecutive queries of a head, or one query in consecutive heads of a group. Such *folded* heads
/// share their keys, so decoding reads K and V once.
pub(super) struct Queries<B: Backend> {
    pub(super) sequence: Int<B>,
    pub(super) kv_head: Int<B>,
    pub(super) head: Int<B>,
    /// The first one's index along the queries of `q`.
    pub(super) query: Int<B>,
    /// Where the first one stands among the keys.
    pub(super) position: Int<B>,
    pub(super) count: Int<B>,
    pub(super) are_heads: RuntimeBool<B>,
    /// Whether all sequences share one axis, as in `[T, Hq, _]`.
    pub(super) is_packed: bool,
}

/// What to do with a view of GM.
type Visit<'a, B, S, T, A> = &'a (dyn Fn(Core<'_, B, S>, View<'static, B, T, Gm, A>) + Sync);

impl<B: Backend> Queries<B> {
    /// Some of the rows.
    pub(super) fn slice(&self, rows: Span<B>) -> Self {
        let later = self.are_heads.select(0, rows.start());
        Self {
            head: self.head + self.are_heads.select(rows.start(), 0),
            query: self.query + later,
            position: self.position + later,
            count: rows.len(),
            ..*self
        }
    }

    /// Visits these rows of a `[B, Hq, Lq, _]` or `[T, Hq, _]` tensor.
    pub(super) fn with_rows<S, T: Element, A>(
        &self,
        core: Core<'_, B, S>,
        tensor: &Global<B, T, A>,
        visit: Visit<'_, B, S, T, A>,
    ) {
        let of_heads = || match self.is_packed {
            true => tensor.at([self.query]),
            false => tensor.across([1, 3], [self.sequence, self.query]),
        };
        let of_queries = || match self.is_packed {
            true => tensor.across([0, 2], [self.head]),
            false => tensor.at([self.sequence, self.head]),
        };
        core.branch(
            self.are_heads,
            |core| visit(core, of_heads().rows(Span::new(self.head, self.count))),
            |core| visit(core, of_queries().rows(Span::new(self.query, self.count))),
        );
    }

    /// Visits these elements of a `[B, Hq, Lq]` or `[T, Hq]` tensor, as one row.
    pub(super) fn with_elements<S, T: Element, A>(
        &self,
        core: Core<'_, B, S>,
        tensor: &Global<B, T, A>,
        visit: Visit<'_, B, S, T, A>,
    ) {
        let [heads, queries] = [1, if self.is_packed { 0 } else { 2 }];
        let sequence = [self.sequence];
        let others = &sequence[..usize::from(!self.is_packed)];
        let line = |axes, row, first| {
            let matrix = tensor.across(axes, others);
            matrix.row(row).cols(Span::new(first, self.count))
        };
        core.branch(
            self.are_heads,
            |core| visit(core, line([queries, heads], self.query, self.head)),
            |core| visit(core, line([heads, queries], self.head, self.query)),
        );
    }
}
