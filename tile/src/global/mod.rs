//! Tensors in global memory.

mod stacks;

use std::marker::PhantomData;

pub use self::stacks::IndexTensor;
use self::stacks::Stacking;
use crate::backend::{Base, Matrix, Misfit, Scalar, TensorId};
use crate::error::ArgumentError;
use crate::position::Gm;
use crate::sealed::Sealed;
use crate::{
    Backend, Block, Blocks, Brand, Coordinates, Element, Int, MAX_RANK, Read, ReadWrite, Result,
    Tile, View, Write, always_copy,
};

/// A tensor in GM, declared on a [`Pipe`](crate::Pipe) and sliced by coordinates.
///
/// Its last two axes form matrices; a tensor of one axis is a single row. One that has no other
/// axes is itself a [`Tile`], so `a.rows(span)` needs no [`matrix`](Self::matrix).
pub struct Global<B: Backend, T, A = Read> {
    id: TensorId,
    name: &'static str,
    rank: usize,
    extents: [Int<B>; MAX_RANK],
    is_streamed: bool,
    stacking: Option<Stacking>,
    brand: Brand<(T, A)>,
}

always_copy!([B: Backend, T, A] Global<B, T, A>);

impl<B: Backend, T, A> Sealed for &Global<B, T, A> {}

/// With leading axes, using the view is a fault.
#[diagnostic::do_not_recommend]
impl<'a, B: Backend, T: Element, A> Tile<'a, B> for &Global<B, T, A> {
    type Element = T;
    type Position = Gm;
    type Access = A;

    fn view(self) -> View<'a, B, T, Gm, A> {
        self.at([])
    }
}

impl<B: Backend, T: Element> Global<B, T, ReadWrite> {
    /// The tensor as an input and as an output, for a kernel that also works in place.
    pub fn split(self) -> (Global<B, T, Read>, Global<B, T, Write>) {
        (self.retyped(), self.retyped())
    }
}

impl<B: Backend, T: Element, A> Global<B, T, A> {
    /// The matrix at these coordinates on the first axes, whose rows run along the next axis and
    /// whose columns run through all the rest: `x.flattened([n])` of `[N, C, H, W]` is `C × H·W`.
    ///
    /// If that joins several axes, using it is a fault unless the tensor is an input, and they
    /// [are contiguous](crate::Pipe::is_contiguous).
    pub fn flattened(&self, coordinates: impl Coordinates<B>) -> View<'static, B, T, Gm, A> {
        coordinates.with(|leading| {
            let (rows, last) = (
                leading.len().min(self.leading()),
                self.rank.saturating_sub(1),
            );
            let mut at = [Int::from(0); MAX_RANK];
            at[..rows].copy_from_slice(&leading[..rows]);
            // With too many coordinates, the view is a misfit like any other.
            let at = if rows == leading.len() {
                &at[..self.leading()]
            } else {
                leading
            };
            let mut base = self.window([Some(rows), Some(last)], at).raw.base;
            if let Base::Tensor(matrix) = &mut base
                && rows + 1 < last
            {
                matrix.is_flat = true;
                matrix.misfit = matrix.misfit.or(matrix.stack.map(|_| Misfit::Stack));
            }
            let later = self.extents().iter().skip(rows + 1);
            let cols = later.fold(Int::from(1), |product, &len| product * len);
            View::new(base, [self.extent(Some(rows)), cols])
        })
    }

    /// The tensor's id, unless its axes are not the caller's.
    pub(crate) fn plain_id(&self) -> Option<TensorId> {
        self.stacking.is_none().then_some(self.id)
    }

    pub(crate) fn new(
        id: TensorId,
        name: &'static str,
        rank: usize,
        extent: impl Fn(usize) -> Int<B>,
    ) -> Self {
        let extents = std::array::from_fn(|axis| if axis < rank { extent(axis) } else { 1.into() });
        Self {
            id,
            name,
            rank,
            extents,
            is_streamed: false,
            stacking: None,
            brand: PhantomData,
        }
    }

    fn retyped<U, X>(self) -> Global<B, U, X> {
        Global {
            id: self.id,
            name: self.name,
            rank: self.rank,
            extents: self.extents,
            is_streamed: self.is_streamed,
            stacking: self.stacking,
            brand: PhantomData,
        }
    }

    /// The name it was declared by.
    pub fn name(&self) -> &'static str {
        self.name
    }

    /// The length of each axis.
    pub fn extents(&self) -> &[Int<B>] {
        &self.extents[..self.rank]
    }

    /// The length of each axis, for a tensor that must have `N`.
    pub fn shape<const N: usize>(&self) -> Result<[Int<B>; N]> {
        let wrong = || ArgumentError::Rank {
            tensor: self.name.into(),
            found: self.rank,
            expected: N,
        };
        Ok(self.extents().try_into().map_err(|_| wrong())?)
    }

    /// The rows and columns of each matrix.
    pub fn matrix_shape(&self) -> [Int<B>; 2] {
        self.last_two_axes().map(|axis| self.extent(axis))
    }

    /// The number of matrices: the product of the leading axes.
    pub fn matrix_count(&self) -> Int<B> {
        self.extents[..self.leading()]
            .iter()
            .fold(1.into(), |product: Int<B>, &len| product * len)
    }

    /// The number of elements.
    pub fn element_count(&self) -> Int<B> {
        let [rows, cols] = self.matrix_shape();
        self.matrix_count() * rows * cols
    }

    /// Hints that each element is touched once, so that copies may bypass the caches.
    #[must_use]
    pub fn streamed(self, is_streamed: bool) -> Self {
        Self {
            is_streamed,
            ..self
        }
    }

    /// Every matrix, cut into tiles of at most `tile`.
    pub fn blocks(&self, tile: [usize; 2]) -> Blocks<B> {
        Blocks::new(self.matrix_count(), self.matrix_shape(), tile)
    }

    /// Every matrix, cut into bands of at most `rows` whole rows.
    pub fn row_blocks(&self, rows: usize) -> Blocks<B> {
        let shape = self.matrix_shape();
        Blocks::new(self.matrix_count(), shape, (rows, shape[1]))
    }

    /// Every matrix, cut into strips of at most `cols` whole columns.
    pub fn col_blocks(&self, cols: usize) -> Blocks<B> {
        let shape = self.matrix_shape();
        Blocks::new(self.matrix_count(), shape, (shape[0], cols))
    }

    /// One of this tensor's [`blocks`](Self::blocks), or the same part of another tensor's.
    pub fn tile(&self, block: Block<B>) -> View<'static, B, T, Gm, A> {
        self.matrix(block.matrix())
            .rows(block.rows())
            .cols(block.cols())
    }

    /// Matrix number `index`, counting through the leading axes in row-major order.
    pub fn matrix(&self, index: impl Into<Int<B>>) -> View<'static, B, T, Gm, A> {
        let mut origin = [B::Int::constant(0); MAX_RANK];
        let mut rest = index.into();
        for axis in (1..self.leading()).rev() {
            origin[axis] = (rest % self.extents[axis]).0;
            rest = rest / self.extents[axis];
        }
        if self.leading() > 0 {
            origin[0] = rest.0;
        }
        self.view_from(self.last_two_axes(), origin, true)
    }

    /// The matrix at these coordinates, one for each leading axis.
    pub fn at(&self, coordinates: impl Coordinates<B>) -> View<'static, B, T, Gm, A> {
        coordinates.with(|at| self.window(self.last_two_axes(), at))
    }

    /// The matrix whose rows run along `axes[0]` and columns along `axes[1]`, at these coordinates
    /// on the other axes. Columns along any axis but the last are slow on a chip.
    pub fn across(
        &self,
        axes: [usize; 2],
        coordinates: impl Coordinates<B>,
    ) -> View<'static, B, T, Gm, A> {
        coordinates.with(|at| self.window(axes.map(Some), at))
    }

    /// The single element at these coordinates, one for each axis.
    pub fn element(&self, coordinates: impl Coordinates<B>) -> View<'static, B, T, Gm, A> {
        coordinates.with(|at| self.window([None; 2], at))
    }

    fn leading(&self) -> usize {
        self.rank.saturating_sub(2)
    }

    fn last_two_axes(&self) -> [Option<usize>; 2] {
        [self.rank.checked_sub(2), self.rank.checked_sub(1)]
    }

    fn extent(&self, axis: Option<usize>) -> Int<B> {
        axis.and_then(|axis| self.extents().get(axis).copied())
            .unwrap_or(1.into())
    }

    fn window(
        &self,
        axes: [Option<usize>; 2],
        coordinates: &[Int<B>],
    ) -> View<'static, B, T, Gm, A> {
        let mut origin = [B::Int::constant(0); MAX_RANK];
        let mut fixed = 0;
        for axis in (0..self.rank).filter(|&axis| axes[0] != Some(axis) && axes[1] != Some(axis)) {
            if let Some(coordinate) = coordinates.get(fixed) {
                origin[axis] = coordinate.0;
            }
            fixed += 1;
        }
        let fits = fixed == coordinates.len() && fixed + axes.iter().flatten().count() == self.rank;
        self.view_from(axes, origin, fits)
    }

    /// The matrix along `axes` from `origin`. Unless the caller's coordinates `fit`, using it is a fault.
    #[inline]
    fn view_from(
        &self,
        axes: [Option<usize>; 2],
        origin: [B::Int; MAX_RANK],
        fits: bool,
    ) -> View<'static, B, T, Gm, A> {
        let mut matrix = Matrix {
            tensor: self.id,
            origin,
            axes: axes.map(|axis| axis.filter(|_| fits).map(|axis| axis as u8)),
            steps: [1; 2],
            is_flat: false,
            is_streamed: self.is_streamed,
            stack: None,
            misfit: (!fits).then_some(Misfit::Coordinates(self.name, self.rank as u8)),
        };
        if let Some(stacking) = self.stacking {
            stacking.apply(&mut matrix);
        }
        View::new(Base::Tensor(matrix), axes.map(|axis| self.extent(axis)))
    }
}
