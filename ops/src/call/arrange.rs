//! Rearranging an operand's axes, without a copy wherever its strides allow.

use std::ops::Range;

use ndarray::{ArrayBase, ArrayViewD, Axis, IxDyn, RawData};
use tilepipe_tile::{AnyView, AnyViewMut, Argument};

use super::operand::{Block, Storage, row_major};
use super::{Operand, with_view};

/// Runs `$body` on whichever ndarray view gives an operand its shape and strides.
macro_rules! with_layout {
    ($operand:expr, $view:ident => $body:expr) => {
        match &mut $operand.storage {
            Storage::View(Argument::Input(any)) => with_view!(AnyView, any, $view => $body),
            Storage::View(Argument::Output(any)) => with_view!(AnyViewMut, any, $view => $body),
            Storage::Block(block) => {
                let $view = &mut block.layout;
                $body
            }
        }
    };
}

impl Operand<'_> {
    /// Adds an axis of length 1.
    pub(crate) fn insert_axis(&mut self, axis: usize) -> &mut Self {
        with_layout!(self, view => view.insert_axis_inplace(Axis(axis)));
        self
    }

    /// Drops an axis that is not empty, keeping its first index.
    pub(crate) fn remove_axis(&mut self, axis: usize) -> &mut Self {
        with_layout!(self, view => view.index_axis_inplace(Axis(axis), 0));
        self
    }

    /// Adds leading axes of length 1 until there are `rank`.
    pub(crate) fn pad_rank(&mut self, rank: usize) -> &mut Self {
        while self.rank() < rank {
            self.insert_axis(0);
        }
        self
    }

    pub(crate) fn swap_axes(&mut self, first: usize, second: usize) -> &mut Self {
        with_layout!(self, view => view.swap_axes(first, second));
        self
    }

    /// Moves one axis, keeping the others in order.
    pub(crate) fn move_axis(&mut self, from: usize, to: usize) -> &mut Self {
        for axis in (from..to).chain((to..from).rev()) {
            self.swap_axes(axis, axis + 1);
        }
        self
    }

    /// Whether `axis` and the next can be walked with one stride.
    pub(crate) fn can_merge(&self, axis: usize) -> bool {
        let (shape, strides) = (self.shape(), self.strides());
        let span = strides[axis + 1].checked_mul(shape[axis + 1].cast_signed());
        let [outer, inner] = [shape[axis], shape[axis + 1]];
        outer > 0 && inner > 0 && (outer == 1 || inner == 1 || span == Some(strides[axis]))
    }

    /// Joins `axis` with the next. The caller has asked [`can_merge`](Self::can_merge).
    pub(crate) fn merge(&mut self, axis: usize) -> &mut Self {
        let is_merged = with_layout!(self, view => view.merge_axes(Axis(axis), Axis(axis + 1)));
        assert!(is_merged, "the strides were checked");
        self.remove_axis(axis)
    }

    /// Joins `axes` into one, through a copy if the strides demand it. An empty range gives an
    /// axis of length 1.
    pub(crate) fn flatten(&mut self, axes: Range<usize>) -> &mut Self {
        if axes.is_empty() {
            return self.insert_axis(axes.start);
        }
        let mut end = axes.end;
        while end > axes.start + 1 && self.can_merge(axes.start) {
            self.merge(axes.start);
            end -= 1;
        }
        if end == axes.start + 1 {
            return self;
        }
        let mut shape = self.shape().to_vec();
        shape[axes.start] *= shape.drain(axes.start + 1..end).product::<usize>();
        self.reshape(&shape)
    }

    /// Reads the elements in row-major order as `shape`, which has as many. A view that is not
    /// row-major goes through a copy, so after one such step the next must not need another.
    pub(crate) fn reshape(&mut self, shape: &[usize]) -> &mut Self {
        if with_layout!(self, view => reshape_row_major(view, shape)) {
            return self;
        }
        let block = Block {
            dtype: self.dtype(),
            is_writable: self.is_writable(),
            layout: row_major(shape),
            source: None,
        };
        let old = std::mem::replace(&mut self.storage, Storage::Block(Box::new(block)));
        if let Storage::Block(block) = &mut self.storage {
            block.source = match old {
                Storage::View(argument) => Some(argument),
                Storage::Block(old) => {
                    assert!(
                        old.source.is_none(),
                        "a copy is reshaped only while row-major"
                    );
                    None
                }
            };
        }
        self
    }
}

fn reshape_row_major<S: RawData>(view: &mut ArrayBase<S, IxDyn>, shape: &[usize]) -> bool
where
    ArrayBase<S, IxDyn>: Vacant,
{
    if !view.is_standard_layout() {
        return false;
    }
    let whole = std::mem::replace(view, Vacant::vacant());
    *view = (whole.into_shape_with_order(shape)).expect("the element count is the same");
    true
}

/// An empty view, to leave behind while the real one is moved.
trait Vacant {
    fn vacant() -> Self;
}

impl<T> Vacant for ArrayViewD<'_, T> {
    fn vacant() -> Self {
        ndarray::aview1(&[]).into_dyn()
    }
}

impl<T> Vacant for ndarray::ArrayViewMutD<'_, T> {
    fn vacant() -> Self {
        ndarray::aview_mut1(&mut []).into_dyn()
    }
}
