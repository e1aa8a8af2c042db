//! A named tensor on its way to a kernel.

use ndarray::{ArrayViewD, IxDyn};
use tilepipe_tile::error::ArgumentError;
use tilepipe_tile::{
    AnyView, AnyViewMut, Argument, DType, Element, Error, Name, Result, TensorInfo,
};

use super::{check, with_element, with_view};

/// An input or output of any element type, with or without elements.
#[derive(Debug)]
pub struct Operand<'a> {
    pub(super) name: Name,
    pub(super) storage: Storage<'a>,
}

#[derive(Debug)]
pub(super) enum Storage<'a> {
    /// The caller's own memory.
    View(Argument<'a>),
    /// A row-major block that does not exist yet: a placeholder, or a copy made at launch.
    Block(Box<Block<'a>>),
}

#[derive(Debug)]
pub(super) struct Block<'a> {
    pub dtype: DType,
    pub is_writable: bool,
    /// How the kernel sees the block. Units take no memory, and ndarray does the index arithmetic.
    pub layout: ArrayViewD<'static, ()>,
    /// What the block is a row-major copy of.
    pub source: Option<Argument<'a>>,
}

impl<'a> Operand<'a> {
    pub(crate) fn input(name: impl Into<Name>, view: AnyView<'a>) -> Self {
        let (name, storage) = (name.into(), Storage::View(Argument::Input(view)));
        Self { name, storage }
    }

    pub(crate) fn output(name: impl Into<Name>, view: AnyViewMut<'a>) -> Self {
        let (name, storage) = (name.into(), Storage::View(Argument::Output(view)));
        Self { name, storage }
    }

    /// A tensor without elements, whose size has passed [`check::size`].
    pub(crate) fn absent(tensor: &TensorInfo) -> Self {
        let block = Block {
            dtype: tensor.dtype(),
            is_writable: tensor.is_writable(),
            layout: row_major(tensor.shape()),
            source: None,
        };
        Self {
            name: tensor.shared_name(),
            storage: Storage::Block(Box::new(block)),
        }
    }

    pub(crate) fn name(&self) -> &str {
        &self.name
    }

    pub(crate) fn dtype(&self) -> DType {
        match &self.storage {
            Storage::View(Argument::Input(view)) => view.dtype(),
            Storage::View(Argument::Output(view)) => view.dtype(),
            Storage::Block(block) => block.dtype,
        }
    }

    pub(crate) fn shape(&self) -> &[usize] {
        self.layout().0
    }

    pub(crate) fn strides(&self) -> &[isize] {
        self.layout().1
    }

    pub(crate) fn rank(&self) -> usize {
        self.shape().len()
    }

    fn layout(&self) -> (&[usize], &[isize]) {
        match &self.storage {
            Storage::View(Argument::Input(view)) => (view.shape(), view.strides()),
            Storage::View(Argument::Output(view)) => (view.shape(), view.strides()),
            Storage::Block(block) => (block.layout.shape(), block.layout.strides()),
        }
    }

    pub(super) fn is_writable(&self) -> bool {
        match &self.storage {
            Storage::View(argument) => matches!(argument, Argument::Output(_)),
            Storage::Block(block) => block.is_writable,
        }
    }

    /// The elements as the caller gave them, unless this is a placeholder.
    pub(crate) fn values(&self) -> Option<AnyView<'_>> {
        match &self.storage {
            Storage::View(argument) => Some(argument.view()),
            Storage::Block(block) => block.source.as_ref().map(Argument::view),
        }
    }

    /// A read-only view, to rearrange and hand to a kernel.
    pub(crate) fn view(&self) -> Operand<'_> {
        let name = self.name.clone();
        match &self.storage {
            Storage::View(argument) => Operand::input(name, argument.view()),
            Storage::Block(block) => {
                let block = Block {
                    dtype: block.dtype,
                    is_writable: false,
                    layout: block.layout.clone(),
                    source: self.values().map(Argument::Input),
                };
                let storage = Storage::Block(Box::new(block));
                Operand { name, storage }
            }
        }
    }

    /// A read-only view of `shape`, in which missing axes and those of length 1 have stride 0.
    pub(crate) fn broadcast(&self, shape: &[usize]) -> Result<Operand<'_>> {
        check::size(&TensorInfo::input(self.name.clone(), self.dtype(), shape))?;
        let mismatch = || {
            Error::from(ArgumentError::Broadcast {
                tensor: self.name().into(),
                found: self.shape().to_vec(),
                target: shape.to_vec(),
            })
        };
        if let Storage::View(Argument::Input(any)) = &self.storage {
            let view = with_view!(AnyView, any, view => view.broadcast(shape).map(Element::erase));
            return Ok(Operand::input(
                self.name.clone(),
                view.ok_or_else(mismatch)?,
            ));
        }
        let mut operand = self.view();
        if let Storage::Block(block) = &mut operand.storage {
            let wide = block.layout.broadcast(shape).ok_or_else(mismatch)?;
            block.layout = strided_like(&wide, &UNITS);
        }
        Ok(operand)
    }

    /// Zeros of this tensor's shape, but with a last axis of length 1: what stands in for an empty
    /// axis that a kernel multiplies along.
    pub(crate) fn zero_column(&self) -> Operand<'_> {
        static ZERO: u32 = 0;
        let mut shape = IxDyn(self.shape());
        shape[self.rank() - 1] = 1;
        let everywhere = ndarray::ShapeBuilder::strides(shape, IxDyn::zeros(self.rank()));
        let zeros = with_element!(self.dtype(), T => {
            let zero = bytemuck::checked::cast_slice::<u32, T>(std::slice::from_ref(&ZERO));
            T::erase(ArrayViewD::from_shape(everywhere, zero).expect("all strides are 0"))
        });
        Operand::input(self.name.clone(), zeros)
    }

    /// Gives the tensor the name that the kernel knows it by.
    pub(crate) fn rename(&mut self, name: &'static str) -> &mut Self {
        self.name = name.into();
        self
    }

    /// What a kernel's plan is told about this tensor.
    pub(crate) fn info(&self) -> TensorInfo {
        let (name, dtype, shape) = (self.name.clone(), self.dtype(), self.shape());
        if self.is_writable() {
            return TensorInfo::output(name, dtype, shape);
        }
        let is_broadcast = self.strides().last() == Some(&0) && !shape.contains(&0);
        TensorInfo::input(name, dtype, shape).with_last_axis_broadcast(is_broadcast)
    }
}

static UNITS: [(); isize::MAX as usize] = [(); isize::MAX as usize];

pub(super) fn row_major(shape: &[usize]) -> ArrayViewD<'static, ()> {
    ArrayViewD::from_shape(shape, &UNITS).expect("the size was checked")
}

/// The shape and strides of a block's layout, which are never negative.
pub(super) fn strides_of(layout: &ArrayViewD<'_, ()>) -> ndarray::StrideShape<IxDyn> {
    let strides: Vec<usize> = layout.strides().iter().map(|s| s.unsigned_abs()).collect();
    ndarray::ShapeBuilder::strides(layout.raw_dim(), IxDyn(&strides))
}

pub(super) fn strided_like<'a, T>(
    layout: &ArrayViewD<'_, ()>,
    block: &'a [T],
) -> ArrayViewD<'a, T> {
    ArrayViewD::from_shape(strides_of(layout), block).expect("the layout stays inside its block")
}
