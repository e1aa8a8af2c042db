//! Ranges of indices, and how they are cut into tiles.

use std::ops::Range;

use crate::{Backend, Int, IntoShape, always_copy};

/// Something a kernel can loop over: a count, [`Spans`] or [`Blocks`].
pub trait Sequence<B: Backend>: Copy {
    /// What each step gets.
    type Item;

    /// The number of steps.
    fn count(self) -> Int<B>;

    /// The item of step `index`.
    fn get(self, index: Int<B>) -> Self::Item;
}

macro_rules! counts {
    ($($count:ty),*) => {$(
        impl<B: Backend> Sequence<B> for $count {
            type Item = Int<B>;

            fn count(self) -> Int<B> {
                self.into()
            }

            fn get(self, index: Int<B>) -> Int<B> {
                index
            }
        }
    )*};
}

counts!(Int<B>, usize);

/// Consecutive indices along one axis.
pub struct Span<B: Backend> {
    start: Int<B>,
    len: Int<B>,
}

/// A [`Span`] cut into tiles, the last of which may be shorter.
pub struct Spans<B: Backend> {
    whole: Span<B>,
    size: Int<B>,
}

/// One tile of one matrix of a tensor.
pub struct Block<B: Backend> {
    matrix: Int<B>,
    rows: Span<B>,
    cols: Span<B>,
}

/// Some matrices of one shape, each cut into tiles, in row-major order.
pub struct Blocks<B: Backend> {
    matrices: Int<B>,
    rows: Spans<B>,
    cols: Spans<B>,
}

always_copy!([B: Backend] Span<B>);
always_copy!([B: Backend] Spans<B>);
always_copy!([B: Backend] Block<B>);
always_copy!([B: Backend] Blocks<B>);

impl<B: Backend> Span<B> {
    /// `len` indices from `start`.
    pub fn new(start: impl Into<Int<B>>, len: impl Into<Int<B>>) -> Self {
        Self {
            start: start.into(),
            len: len.into(),
        }
    }

    /// From `start` up to `end`; empty if `end` is not beyond `start`.
    pub fn between(start: impl Into<Int<B>>, end: impl Into<Int<B>>) -> Self {
        let start = start.into();
        Self {
            start,
            len: (end.into() - start).max(0).called("span_length"),
        }
    }

    /// The first index.
    pub fn start(self) -> Int<B> {
        self.start
    }

    /// The number of indices.
    pub fn len(self) -> Int<B> {
        self.len
    }

    /// One past the last index.
    pub fn end(self) -> Int<B> {
        self.start + self.len
    }

    /// The indices that `part`, counted from this span's start, stands for.
    pub fn slice(self, part: Self) -> Self {
        Self {
            start: self.start + part.start,
            len: part.len,
        }
    }

    /// Cuts the span into tiles of `size`, which counts as at least 1. A negative length gives none.
    pub fn tiles(self, size: impl Into<Int<B>>) -> Spans<B> {
        Spans {
            whole: Self::new(self.start, self.len.max(0)),
            size: size.into().max(1),
        }
    }

    /// Piece number `index` of `count` near-equal pieces. The last ones may be empty, and all
    /// are if the length is negative. `count` counts as at least 1.
    pub fn piece(self, index: Int<B>, count: impl Into<Int<B>>) -> Self {
        let len = self.len.max(0);
        let size = len.div_ceil(count.into().max(1)).called("piece_size");
        let skipped = (index * size).min(len).called("piece_start");
        Self {
            start: self.start + skipped,
            len: (len - skipped).min(size).called("piece_length"),
        }
    }
}

impl<B: Backend> Int<B> {
    /// Cuts `0..self` into tiles of `size`.
    pub fn tiles(self, size: impl Into<Self>) -> Spans<B> {
        Span::new(0, self).tiles(size)
    }
}

impl<B: Backend> From<Range<usize>> for Span<B> {
    fn from(range: Range<usize>) -> Self {
        Self::new(range.start, range.len())
    }
}

impl<B: Backend> From<Range<Int<B>>> for Span<B> {
    fn from(range: Range<Int<B>>) -> Self {
        Self::between(range.start, range.end)
    }
}

impl<B: Backend> Sequence<B> for Spans<B> {
    type Item = Span<B>;

    fn count(self) -> Int<B> {
        self.whole.len.div_ceil(self.size)
    }

    fn get(self, index: Int<B>) -> Span<B> {
        let skipped = index * self.size;
        Span {
            start: self.whole.start + skipped,
            len: (self.whole.len - skipped)
                .min(self.size)
                .called("tile_length"),
        }
    }
}

impl<B: Backend> Block<B> {
    /// These rows and columns of matrix number `matrix`.
    pub fn new(matrix: impl Into<Int<B>>, rows: Span<B>, cols: Span<B>) -> Self {
        Self {
            matrix: matrix.into(),
            rows,
            cols,
        }
    }

    /// The matrix's number, counting through the tensor's leading axes in row-major order.
    pub fn matrix(self) -> Int<B> {
        self.matrix
    }

    /// The block's rows.
    pub fn rows(self) -> Span<B> {
        self.rows
    }

    /// The block's columns.
    pub fn cols(self) -> Span<B> {
        self.cols
    }

    /// The numbers of rows and columns.
    pub fn shape(self) -> [Int<B>; 2] {
        [self.rows.len, self.cols.len]
    }

    /// The same columns of other rows.
    pub fn with_rows(self, rows: Span<B>) -> Self {
        Self { rows, ..self }
    }

    /// The same rows with other columns.
    pub fn with_cols(self, cols: Span<B>) -> Self {
        Self { cols, ..self }
    }
}

impl<B: Backend> Blocks<B> {
    /// Cuts `matrices` matrices of `shape` into tiles of at most `tile`. There are none if a
    /// length or `matrices` is negative.
    pub fn new(
        matrices: impl Into<Int<B>>,
        shape: impl IntoShape<B>,
        tile: impl IntoShape<B>,
    ) -> Self {
        let ([rows, cols], [tile_rows, tile_cols]) = (shape.into_shape(), tile.into_shape());
        Self {
            matrices: matrices.into().max(0),
            rows: rows.tiles(tile_rows),
            cols: cols.tiles(tile_cols),
        }
    }

    /// The rows and columns of each matrix.
    pub fn matrix_shape(self) -> [Int<B>; 2] {
        [self.rows.whole.len, self.cols.whole.len]
    }

    /// The number of elements in all the blocks.
    pub fn element_count(self) -> Int<B> {
        self.matrices * self.rows.whole.len * self.cols.whole.len
    }
}

impl<B: Backend> Sequence<B> for Blocks<B> {
    type Item = Block<B>;

    fn count(self) -> Int<B> {
        self.matrices * self.rows.count() * self.cols.count()
    }

    fn get(self, index: Int<B>) -> Block<B> {
        let (down, across) = (self.rows.count(), self.cols.count());
        let band = (index / across).called("band");
        Block {
            matrix: (band / down).called("matrix"),
            rows: self.rows.get(band % down),
            cols: self.cols.get(index % across),
        }
    }
}
