//! The two operands of a product, and the parts of them that a block of the output needs.

use tilepipe_tile::error::ArgumentError;
use tilepipe_tile::expr::Comparison;
use tilepipe_tile::prelude::*;
use tilepipe_tile::stages::{KLoop, Transposed};
use tilepipe_tile::{MAX_RANK, Multiplies};

use super::MatmulTiling;

/// How the right operand of a product is stored.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum WeightLayout {
    /// `[.., K, N]`.
    #[default]
    Plain,
    /// `[.., N, K]`.
    Transposed,
    /// `[⌈N / width⌉, K, width]`: one matrix, cut into panels of whole columns. What the last panel
    /// holds beyond column `N` is never read. The matrices of a [grouped](super::Matmul::grouped)
    /// product lie side by side in it.
    Panels,
}

type Part<B, T> = View<'static, B, T, Gm, Read>;

pub(super) struct Factors<B: Backend, L, R> {
    a: Global<B, L>,
    pub b: Global<B, R>,
    transpose_a: bool,
    layout: WeightLayout,
    /// The output's leading axes, or else the number of groups, aligned to the end.
    batch: [Int<B>; MAX_RANK],
    pub groups: Option<Int<B>>,
    cols: Int<B>,
}

impl<B: Backend, L, R> Clone for Factors<B, L, R> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<B: Backend, L, R> Copy for Factors<B, L, R> {}

impl<B: Backend, L: Multiplies<R>, R: Element> Factors<B, L, R> {
    /// Refuses the launch unless the product of `a` and `b` has the shape of `out`.
    pub fn new<T: Float, O>(
        pipe: &Pipe<B>,
        a: (Global<B, L>, bool),
        b: (Global<B, R>, WeightLayout),
        out: &Global<B, T, O>,
    ) -> Result<Self> {
        Self::with_groups(pipe, a, b, out, None)
    }

    /// The same, if `b` has a matrix for each of `groups` of rows. A block's matrix is its group.
    pub fn with_groups<T: Float, O>(
        pipe: &Pipe<B>,
        (a, transpose_a): (Global<B, L>, bool),
        (b, layout): (Global<B, R>, WeightLayout),
        out: &Global<B, T, O>,
        groups: Option<Int<B>>,
    ) -> Result<Self> {
        let [rows, cols] = out.matrix_shape();
        let axes = groups.as_ref().map_or(leading(out), std::slice::from_ref);
        let mut batch = [Int::from(1); MAX_RANK];
        batch[MAX_RANK - axes.len()..].copy_from_slice(axes);
        let factors = Self {
            a,
            b,
            transpose_a,
            layout,
            batch,
            groups,
            cols,
        };
        let equal = |what: &'static str, found, wanted| {
            pipe.require(what, found, Comparison::Equal, wanted)
        };
        let [a_rows, inner] = swapped_if(transpose_a, a.matrix_shape());
        let [b_rows, b_cols] = swapped_if(factors.transposes_b(), b.matrix_shape());
        equal("the row count of `a`", a_rows, rows)?;
        equal("the inner length of `b`", b_rows, inner)?;
        require_broadcast(pipe, "a leading axis of `a`", &a, out)?;
        if layout == WeightLayout::Panels {
            let [panels, _, width] = b.shape()?;
            let cols = groups.map_or(cols, |groups| groups * cols);
            equal("the panel count of `b`", panels, cols.div_ceil(width))?;
        } else {
            equal("the column count of `b`", b_cols, cols)?;
            match groups {
                Some(groups) => equal("the matrix count of `b`", b.shape::<3>()?[0], groups)?,
                None => require_broadcast(pipe, "a leading axis of `b`", &b, out)?,
            }
        }
        Ok(factors)
    }

    /// The rows, the inner length and the columns.
    pub fn shape(&self) -> [Int<B>; 3] {
        let [rows, inner] = swapped_if(self.transpose_a, self.a.matrix_shape());
        [rows, inner, self.cols]
    }

    pub fn inner(&self) -> Int<B> {
        self.shape()[1]
    }

    fn transposes_b(&self) -> bool {
        self.layout == WeightLayout::Transposed
    }

    /// Declares the queues that multiply these factors.
    pub fn k_loop(&self, pipe: &Pipe<B>, tiling: MatmulTiling) -> KLoop<B, L, R> {
        let transposed = Transposed {
            left: self.transpose_a,
            right: self.transposes_b(),
        };
        KLoop::with_transposed(pipe, tiling.shape(), transposed)
    }

    /// What `block` needs of `a` and `b`, as they are stored.
    pub fn operands(&self, block: Block<B>, inner: Span<B>) -> (Part<B, L>, Part<B, R>) {
        (self.left(block, inner), self.right(block, inner))
    }

    pub fn left(&self, block: Block<B>, inner: Span<B>) -> Part<B, L> {
        let [rows, cols] = swapped_if(self.transpose_a, [block.rows(), inner]);
        self.matrix_of(&self.a, block).rows(rows).cols(cols)
    }

    /// The columns of `block` in the matrix that the panels hold.
    pub fn packed_cols(&self, block: Block<B>) -> Span<B> {
        let first = self.groups.map_or(0.into(), |_| block.matrix() * self.cols);
        Span::new(first, self.cols).slice(block.cols())
    }

    /// With panels, the block lies within one.
    fn right(&self, block: Block<B>, inner: Span<B>) -> Part<B, R> {
        if self.layout == WeightLayout::Panels {
            let (first, width) = (self.packed_cols(block).start(), self.b.matrix_shape()[1]);
            let cols = Span::new(first % width, block.cols().len());
            return self.b.at([first / width]).rows(inner).cols(cols);
        }
        let [rows, cols] = swapped_if(self.transposes_b(), [inner, block.cols()]);
        self.matrix_of(&self.b, block).rows(rows).cols(cols)
    }

    /// The matrix of `tensor` that broadcasts to the one `block` lies in.
    fn matrix_of<T: Element>(&self, tensor: &Global<B, T>, block: Block<B>) -> Part<B, T> {
        let extents = leading(tensor);
        let mut coordinates = [Int::from(0); MAX_RANK];
        let mut rest = block.matrix();
        for (axis, &len) in (0..extents.len()).rev().zip(self.batch.iter().rev()) {
            coordinates[axis] = (rest % len).min(extents[axis] - 1);
            rest = rest / len;
        }
        tensor.at(&coordinates[..extents.len()])
    }
}

pub(super) fn swapped_if<X>(condition: bool, [first, second]: [X; 2]) -> [X; 2] {
    if condition {
        [second, first]
    } else {
        [first, second]
    }
}

fn leading<B: Backend, T: Element, A>(tensor: &Global<B, T, A>) -> &[Int<B>] {
    let extents = tensor.extents();
    &extents[..extents.len().saturating_sub(2)]
}

fn require_broadcast<B: Backend, T: Element, A, U: Float, O>(
    pipe: &Pipe<B>,
    what: &'static str,
    tensor: &Global<B, T, A>,
    out: &Global<B, U, O>,
) -> Result<()> {
    if leading(tensor).len() > leading(out).len() {
        let (found, expected) = (out.extents().len(), tensor.extents().len());
        return Err(ArgumentError::Rank {
            tensor: out.name().into(),
            found,
            expected,
        }
        .into());
    }
    let mut pairs = leading(tensor).iter().rev().zip(leading(out).iter().rev());
    pairs.try_for_each(|(&len, &wanted)| {
        pipe.require(
            what,
            len.equals(1).select(wanted, len),
            Comparison::Equal,
            wanted,
        )
    })
}
