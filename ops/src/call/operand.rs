//! A tensor on its way to a kernel, whose axes are rearranged without a copy wherever its strides
//! allow.

use std::ops::Range;

use ndarray::{ArrayViewD, Axis, IxDyn, ShapeBuilder, StrideShape};
use tilepipe_tile::{AnyView, AnyViewMut, Argument, DType, Element, Name, TensorInfo, with_view};

/// An input or output of any element type, as the kernel will see it.
///
/// Its methods panic on an axis that it does not have, as ndarray's do.
#[derive(Debug)]
pub struct Operand<'a> {
    pub(super) name: Name,
    /// The caller's own memory. A placeholder has none.
    pub(super) elements: Option<Argument<'a>>,
    /// Set if the kernel sees something else: a placeholder, or a row-major copy made at launch.
    pub(super) stand_in: Option<Box<StandIn>>,
}

#[derive(Debug)]
pub(super) struct StandIn {
    dtype: DType,
    is_writable: bool,
    /// A view of `()` has a shape and strides but no memory, and lets ndarray do the arithmetic.
    layout: ArrayViewD<'static, ()>,
}

/// Evaluates `$body` on whichever ndarray view gives an operand its shape and strides.
macro_rules! with_layout {
    ($operand:expr, [$($borrow:tt)*] $view:ident => $body:expr) => {
        match ($($borrow)* $operand.stand_in, $($borrow)* $operand.elements) {
            (None, Some(Argument::Input(any))) => with_view!(AnyView, any, $view => $body),
            (None, Some(Argument::Output(any))) => with_view!(AnyViewMut, any, $view => $body),
            (Some(stand_in), _) => {
                let $view = $($borrow)* stand_in.layout;
                $body
            }
            (None, None) => unreachable!("a placeholder has a stand-in"),
        }
    };
}

impl<'a> Operand<'a> {
    pub(crate) fn new(name: Name, elements: Argument<'a>) -> Self {
        Self {
            name,
            elements: Some(elements),
            stand_in: None,
        }
    }

    pub(crate) fn input(name: Name, view: AnyView<'a>) -> Self {
        Self::new(name, Argument::Input(view))
    }

    /// A tensor without elements, whose size has passed `check::size`.
    pub(super) fn placeholder(tensor: &TensorInfo) -> Self {
        Self {
            name: tensor.shared_name(),
            elements: None,
            stand_in: Some(StandIn::row_major(tensor, tensor.shape())),
        }
    }

    /// `None` if the placeholder does not broadcast to `shape`.
    pub(super) fn broadcast_placeholder(mut self, shape: &[usize]) -> Option<Self> {
        let layout = &mut self.stand_in.as_mut()?.layout;
        *layout = ArrayViewD::from_shape(strides_of(&layout.broadcast(shape)?), &UNITS).ok()?;
        Some(self)
    }

    /// The name that the kernel knows it by.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The length of each axis.
    pub fn shape(&self) -> &[usize] {
        with_layout!(self, [&] view => view.shape())
    }

    /// The stride of each axis, in elements.
    pub fn strides(&self) -> &[isize] {
        with_layout!(self, [&] view => view.strides())
    }

    /// The number of axes.
    pub fn rank(&self) -> usize {
        self.shape().len()
    }

    /// What a kernel's plan is told about this tensor.
    pub(crate) fn info(&self) -> TensorInfo {
        let (dtype, is_writable) = match (&self.stand_in, &self.elements) {
            (Some(stand_in), _) => (stand_in.dtype, stand_in.is_writable),
            (None, Some(Argument::Input(view))) => (view.dtype(), false),
            (None, Some(Argument::Output(view))) => (view.dtype(), true),
            (None, None) => unreachable!("a placeholder has a stand-in"),
        };
        let (name, shape) = (self.name.clone(), self.shape());
        if is_writable {
            return TensorInfo::output(name, dtype, shape);
        }
        let is_broadcast = self.strides().last() == Some(&0) && !shape.contains(&0);
        TensorInfo::input(name, dtype, shape).with_last_axis_broadcast(is_broadcast)
    }

    /// The elements, unless this is a placeholder. Those of a copy are in the caller's shape.
    pub fn values(&self) -> Option<AnyView<'_>> {
        self.elements.as_ref().map(Argument::view)
    }

    /// Adds an axis of length 1.
    pub fn insert_axis(&mut self, axis: usize) -> &mut Self {
        with_layout!(self, [&mut] view => view.insert_axis_inplace(Axis(axis)));
        self
    }

    /// Drops an axis that is not empty, keeping its first index.
    pub fn remove_axis(&mut self, axis: usize) -> &mut Self {
        with_layout!(self, [&mut] view => view.index_axis_inplace(Axis(axis), 0));
        self
    }

    /// Adds leading axes of length 1 until there are `rank`.
    pub fn pad_rank(&mut self, rank: usize) -> &mut Self {
        while self.rank() < rank {
            self.insert_axis(0);
        }
        self
    }

    /// Exchanges two axes.
    pub fn swap_axes(&mut self, first: usize, second: usize) -> &mut Self {
        with_layout!(self, [&mut] view => view.swap_axes(first, second));
        self
    }

    /// Moves one axis, keeping the others in order.
    pub fn move_axis(&mut self, from: usize, to: usize) -> &mut Self {
        for axis in (from..to).chain((to..from).rev()) {
            self.swap_axes(axis, axis + 1);
        }
        self
    }

    /// Whether `axis` and the next can be walked with one stride.
    pub fn can_merge(&self, axis: usize) -> bool {
        let (shape, strides) = (self.shape(), self.strides());
        let span = strides[axis + 1].checked_mul(shape[axis + 1].cast_signed());
        let [outer, inner] = [shape[axis], shape[axis + 1]];
        outer > 0 && inner > 0 && (outer == 1 || inner == 1 || span == Some(strides[axis]))
    }

    /// Joins `axis` with the next. Panics unless [`can_merge`](Self::can_merge) holds.
    pub fn merge(&mut self, axis: usize) -> &mut Self {
        let is_merged =
            with_layout!(self, [&mut] view => view.merge_axes(Axis(axis), Axis(axis + 1)));
        assert!(is_merged, "the axes do not share a stride");
        self.remove_axis(axis)
    }

    /// Sees to it that the elements along the axes from `first` on follow each other in memory,
    /// through a copy if they do not.
    pub(crate) fn make_contiguous(&mut self, first: usize) -> &mut Self {
        let mut axes = self.shape()[first..]
            .iter()
            .zip(&self.strides()[first..])
            .rev();
        let follows = |run: usize, (&len, &stride): (&usize, &isize)| {
            (len == 1 || stride == run.cast_signed()).then_some(run * len)
        };
        if axes.try_fold(1, follows).is_none() {
            self.stand_in = Some(StandIn::row_major(&self.info(), self.shape()));
        }
        self
    }

    /// Joins `axes` into one, through a copy if the strides demand it. An empty range gives an
    /// axis of length 1. Panics if an earlier copy has been reordered and would need another.
    pub fn flatten(&mut self, mut axes: Range<usize>) -> &mut Self {
        if axes.is_empty() {
            return self.insert_axis(axes.start);
        }
        while axes.len() > 1 && self.can_merge(axes.start) {
            self.merge(axes.start);
            axes.end -= 1;
        }
        if axes.len() > 1 {
            let copy = self.stand_in.as_ref().filter(|_| self.elements.is_some());
            assert!(copy.is_none_or(|copy| copy.layout.is_standard_layout()));
            let mut shape = self.shape().to_vec();
            shape[axes.start] *= shape.drain(axes.start + 1..axes.end).product::<usize>();
            self.stand_in = Some(StandIn::row_major(&self.info(), &shape));
        }
        self
    }

    /// Shows the elements, in row-major order, in a `shape` of the same size. Unless they are
    /// contiguous in that order, this takes a copy.
    pub(crate) fn reshape(&mut self, shape: &[usize]) -> &mut Self {
        if self.stand_in.is_some() || !with_layout!(self, [&] view => view.is_standard_layout()) {
            self.stand_in = Some(StandIn::row_major(&self.info(), shape));
            return self;
        }
        let fits = "the sizes agree";
        self.elements = self.elements.take().map(|elements| match elements {
            Argument::Input(any) => Argument::Input(with_view!(AnyView, any, view => {
                Element::erase(view.into_shape_with_order(shape).expect(fits))
            })),
            Argument::Output(any) => Argument::Output(with_view!(AnyViewMut, any, view => {
                Element::erase_mut(view.into_shape_with_order(shape).expect(fits))
            })),
        });
        self
    }
}

static UNITS: [(); isize::MAX as usize] = [(); isize::MAX as usize];

impl StandIn {
    fn row_major(tensor: &TensorInfo, shape: &[usize]) -> Box<Self> {
        Box::new(Self {
            dtype: tensor.dtype(),
            is_writable: tensor.is_writable(),
            layout: ArrayViewD::from_shape(shape, &UNITS).expect("the size was checked"),
        })
    }

    /// How the kernel sees the copy.
    pub fn strides(&self) -> StrideShape<IxDyn> {
        strides_of(&self.layout)
    }
}

/// The strides of a stand-in are never negative.
fn strides_of(layout: &ArrayViewD<'_, ()>) -> StrideShape<IxDyn> {
    let strides: Vec<usize> = layout.strides().iter().map(|s| s.unsigned_abs()).collect();
    layout.raw_dim().strides(IxDyn(&strides))
}
