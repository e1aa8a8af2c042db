//! The operands of one launch.

use std::ops::{Index, IndexMut, Range};

use ndarray::{ArrayViewD, ArrayViewMutD};
use tilepipe_tile::error::ArgumentError;
use tilepipe_tile::{
    AnyView, AnyViewMut, Argument, Arguments, Element, Error, Name, Result, Shapes, TensorInfo,
};

use super::operand::{Storage, strided_like, strides_of};
use super::output::zeros;
use super::{Operand, with_view};

/// The tensors that a kernel will get, indexed by name. The outputs come first.
#[derive(Debug)]
pub struct Tensors<'a> {
    operands: Vec<Operand<'a>>,
}

impl<'a> Tensors<'a> {
    pub(crate) fn new() -> Self {
        Self {
            operands: Vec::with_capacity(8),
        }
    }

    /// Adds a tensor, and returns it for rearranging.
    pub(crate) fn push(&mut self, operand: Operand<'a>) -> &mut Operand<'a> {
        self.operands.push(operand);
        self.operands.last_mut().expect("one was just added")
    }

    /// Adds the inputs that were given, as they are.
    pub(crate) fn extend<'op: 'a>(&mut self, inputs: impl IntoIterator<Item = &'a Operand<'op>>) {
        self.operands.extend(inputs.into_iter().map(Operand::view));
    }

    pub(crate) fn iter(&self) -> std::slice::Iter<'_, Operand<'a>> {
        self.operands.iter()
    }

    pub(crate) fn iter_mut(&mut self) -> std::slice::IterMut<'_, Operand<'a>> {
        self.operands.iter_mut()
    }

    /// Joins the neighbours among `axes` that every tensor so far walks with one stride, and
    /// returns how many of those axes are left. All must agree in their lengths there.
    pub(crate) fn collapse(&mut self, axes: Range<usize>) -> usize {
        let mut left = axes.len();
        for axis in axes.rev().skip(1) {
            if self.iter().all(|operand| operand.can_merge(axis)) {
                self.iter_mut().for_each(|operand| _ = operand.merge(axis));
                left -= 1;
            }
        }
        left
    }

    /// Adds the inputs of an element-wise kernel, broadcast to the output's shape, and
    /// [collapses](Self::collapse_elementwise) them.
    pub(crate) fn push_elementwise<'op: 'a>(
        &mut self,
        inputs: impl IntoIterator<Item = &'a Operand<'op>>,
    ) -> Result<()> {
        for input in inputs {
            self.push(input.broadcast(self.operands[0].shape())?);
        }
        self.collapse_elementwise();
        Ok(())
    }

    /// For an element-wise kernel on tensors of one shape: orders the axes as the first output
    /// lies in memory, joins what can be joined, and leaves at least two.
    pub(crate) fn collapse_elementwise(&mut self) {
        let rank = self.operands[0].rank();
        for placed in 1..rank {
            for axis in (0..placed).rev() {
                let strides = self.operands[0].strides();
                if strides[axis].unsigned_abs() < strides[axis + 1].unsigned_abs() {
                    self.iter_mut()
                        .for_each(|operand| _ = operand.swap_axes(axis, axis + 1));
                }
            }
        }
        self.collapse(0..rank);
        self.iter_mut().for_each(|operand| _ = operand.pad_rank(2));
    }

    /// For a kernel that works along rows, on tensors of one rank: makes `axis` the last, and
    /// joins what can be joined of the others, leaving at least one.
    pub(crate) fn collapse_to_rows(&mut self, axis: usize) {
        let last = self.operands[0].rank() - 1;
        self.iter_mut()
            .for_each(|operand| _ = operand.move_axis(axis, last));
        self.collapse(0..last);
        self.iter_mut().for_each(|operand| _ = operand.pad_rank(2));
    }

    /// For a kernel that works along rows or along columns, on tensors of one rank: makes `axis`
    /// the last if that needs no copy of `tensor`, and else the last but one, so that the columns
    /// are contiguous. Joins what can be joined of the others. Returns whether it chose rows.
    ///
    /// An emitted kernel has one arrangement, so a batch or a row of length 1 must not change it.
    pub(crate) fn collapse_to_lines(&mut self, tensor: &str, axis: usize) -> bool {
        let (shape, strides) = (self[tensor].shape(), self[tensor].strides());
        let is_contiguous = |axis: &usize| strides[*axis] == 1 && shape[*axis] > 1;
        let inner = (0..shape.len()).rfind(is_contiguous);
        let is_row = is_contiguous(&axis) || shape[axis..] == [1];
        let Some(inner) = inner.filter(|_| !is_row) else {
            self.collapse_to_rows(axis);
            return true;
        };
        let last = shape.len() - 1;
        for operand in self.iter_mut() {
            operand.move_axis(axis, 0);
            operand.move_axis(inner + usize::from(inner < axis), last);
        }
        let last = self.collapse(1..last + 1);
        self.iter_mut()
            .for_each(|operand| _ = operand.move_axis(0, last - 1).pad_rank(3));
        false
    }

    /// For each of these tensors, whether its rows are broadcast, so that a kernel reads them again.
    pub(crate) fn are_repeated<const N: usize>(&self, names: [&str; N]) -> [bool; N] {
        names.map(|name| {
            let axes = self[name].shape().iter().zip(self[name].strides());
            (axes.rev().skip(1)).any(|(&length, &stride)| length > 1 && stride == 0)
        })
    }

    /// What a kernel's plan is told.
    pub(crate) fn shapes(&self) -> Shapes {
        self.iter().map(Operand::info).collect()
    }

    /// Calls `launch` with the tensors' elements.
    pub(crate) fn launch(self, launch: &mut dyn FnMut(Arguments<'_>) -> Result<()>) -> Result<()> {
        let has_blocks = (self.iter()).any(|operand| matches!(operand.storage, Storage::Block(_)));
        if has_blocks {
            return self.launch_with_copies(launch);
        }
        let add = |arguments: Arguments<'a>, operand: Operand<'a>| match operand.storage {
            Storage::View(argument) => arguments.with(operand.name, argument),
            Storage::Block(_) => arguments,
        };
        launch(self.operands.into_iter().fold(Arguments::new(), add))
    }

    /// Makes the first block real, and launches again.
    fn launch_with_copies(
        mut self,
        launch: &mut dyn FnMut(Arguments<'_>) -> Result<()>,
    ) -> Result<()> {
        let is_block = |operand: &Operand<'_>| matches!(operand.storage, Storage::Block(_));
        let index = self.iter().position(is_block).expect("the caller saw one");
        let Operand { name, storage } = self.operands.remove(index);
        let Storage::Block(block) = storage else {
            unreachable!("this is the block that was found")
        };
        let mut resume = |real: Argument<'_>| {
            let mut real = Operand {
                name: name.clone(),
                storage: Storage::View(real),
            };
            let mut operands: Vec<_> = self.iter_mut().map(reborrow).collect();
            operands.insert(index, reborrow(&mut real));
            Tensors { operands }.launch(launch)
        };
        match block.source {
            None => Err(Error::from(ArgumentError::Placeholder {
                tensor: name.to_string(),
            })),
            Some(Argument::Input(any)) => with_view!(AnyView, any, view => {
                let copy = row_major_copy(&name, view.view())?;
                resume(Argument::Input(Element::erase(strided_like(&block.layout, &copy))))
            }),
            Some(Argument::Output(any)) => with_view!(AnyViewMut, any, view => {
                let mut view = view;
                let mut copy = row_major_copy(&name, view.view())?;
                let real = ArrayViewMutD::from_shape(strides_of(&block.layout), &mut copy);
                resume(Argument::Output(Element::erase_mut(real.expect("the layout fits"))))?;
                let result = ArrayViewD::from_shape(view.raw_dim(), &copy);
                view.assign(&result.expect("the shape is the same"));
                Ok(())
            }),
        }
    }
}

fn row_major_copy<T: Element>(name: &Name, view: ArrayViewD<'_, T>) -> Result<Vec<T>> {
    let mut copy = zeros::<T>(&TensorInfo::input(name.clone(), T::DTYPE, view.shape()))?;
    copy.assign(&view);
    Ok(copy.into_raw_vec_and_offset().0)
}

/// The same operand with a shorter life. ndarray's views are invariant, so that takes a call.
fn reborrow<'short>(operand: &'short mut Operand<'_>) -> Operand<'short> {
    fn shorten<'short>(argument: &'short mut Argument<'_>) -> Argument<'short> {
        match argument {
            Argument::Input(view) => Argument::Input(view.view()),
            Argument::Output(view) => Argument::Output(view.view_mut()),
        }
    }
    let storage = match &mut operand.storage {
        Storage::View(argument) => Storage::View(shorten(argument)),
        Storage::Block(block) => Storage::Block(Box::new(super::operand::Block {
            dtype: block.dtype,
            is_writable: block.is_writable,
            layout: block.layout.clone(),
            source: block.source.as_mut().map(shorten),
        })),
    };
    let name = operand.name.clone();
    Operand { name, storage }
}

impl<'a> Index<&str> for Tensors<'a> {
    type Output = Operand<'a>;

    fn index(&self, name: &str) -> &Operand<'a> {
        let found = self.iter().find(|operand| operand.name() == name);
        found.expect("an op asks only for tensors that it has")
    }
}

impl IndexMut<&str> for Tensors<'_> {
    fn index_mut(&mut self, name: &str) -> &mut Self::Output {
        let found = self.iter_mut().find(|operand| operand.name() == name);
        found.expect("an op asks only for tensors that it has")
    }
}
