//! Named ndarray views for a launch.

use ndarray::{ArrayView, ArrayViewMut, Dimension};

use super::{Shapes, TensorInfo};
use crate::{AnyView, AnyViewMut, Element, Name};

/// The tensors of a launch, by the names the kernel uses. Views may have any strides.
///
/// ```
/// use tilepipe_tile::{Arguments, ndarray::Array2};
///
/// let x = Array2::<f32>::ones((3, 5));
/// let mut out = Array2::<f32>::zeros((5, 3));
/// let arguments = Arguments::new().input("x", x.t()).output("out", out.view_mut());
/// assert_eq!(arguments.shapes().get("x")?.shape(), [5, 3]);
/// # Ok::<(), tilepipe_tile::Error>(())
/// ```
#[derive(Debug, Default)]
pub struct Arguments<'a> {
    pub(super) tensors: Vec<(Name, Argument<'a>)>,
    /// Each input that is an output, with that output.
    pub(super) in_place: Vec<(Name, Name)>,
}

/// One tensor of a launch.
#[derive(Debug)]
pub enum Argument<'a> {
    /// The kernel may only read it.
    Input(AnyView<'a>),
    /// The kernel may write it, and read it if it declares it in-out.
    Output(AnyViewMut<'a>),
}

impl Argument<'_> {
    /// The elements, read-only.
    pub fn view(&self) -> AnyView<'_> {
        match self {
            Self::Input(view) => view.view(),
            Self::Output(view) => view.view(),
        }
    }

    /// The shape and the strides.
    fn layout(&self) -> (&[usize], &[isize]) {
        match self {
            Self::Input(view) => (view.shape(), view.strides()),
            Self::Output(view) => (view.shape(), view.strides()),
        }
    }

    /// Whether the elements along the last axis are neither adjacent nor one and the same.
    pub(super) fn is_last_axis_strided(&self) -> bool {
        let (shape, strides) = self.layout();
        !matches!(strides.last(), Some(0 | 1)) && shape.last() > Some(&1) && !shape.contains(&0)
    }
}

impl<'a> Arguments<'a> {
    /// No tensors yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a read-only tensor.
    #[must_use]
    pub fn input<T: Element, D: Dimension>(
        self,
        name: impl Into<Name>,
        view: ArrayView<'a, T, D>,
    ) -> Self {
        self.with(name, Argument::Input(T::erase(view.into_dyn())))
    }

    /// Adds a read-only tensor if there is one.
    #[must_use]
    pub fn optional_input<T: Element, D: Dimension>(
        self,
        name: impl Into<Name>,
        view: Option<ArrayView<'a, T, D>>,
    ) -> Self {
        match view {
            Some(view) => self.input(name, view),
            None => self,
        }
    }

    /// Adds an output or in-out tensor. Elements that the kernel does not write keep their values.
    #[must_use]
    pub fn output<T: Element, D: Dimension>(
        self,
        name: impl Into<Name>,
        view: ArrayViewMut<'a, T, D>,
    ) -> Self {
        self.with(name, Argument::Output(T::erase_mut(view.into_dyn())))
    }

    /// Gives the kernel the tensor `output` as its `input` too. It then reads what that holds, its
    /// own writes included, so it must be done with each element before it stores it.
    #[must_use]
    pub fn in_place(mut self, input: impl Into<Name>, output: impl Into<Name>) -> Self {
        self.in_place.push((input.into(), output.into()));
        self
    }

    /// Adds a tensor whose element type is known only at run time.
    #[must_use]
    pub fn with(mut self, name: impl Into<Name>, argument: Argument<'a>) -> Self {
        self.tensors.push((name.into(), argument));
        self
    }

    /// The tensors, in the order they were added.
    pub fn iter(&self) -> impl Iterator<Item = (&Name, &Argument<'a>)> {
        self.tensors.iter().map(|(name, argument)| (name, argument))
    }

    /// The tensors, in the order they were added.
    pub fn iter_mut(&mut self) -> impl Iterator<Item = (&Name, &mut Argument<'a>)> {
        self.tensors
            .iter_mut()
            .map(|(name, argument)| (&*name, argument))
    }

    /// The names, types and shapes, in the same order.
    pub fn shapes(&self) -> Shapes {
        let describe = |(name, argument): (&Name, &Argument<'_>)| {
            let (shape, strides) = argument.layout();
            let mut info = match argument {
                Argument::Input(view) => TensorInfo::input(name.clone(), view.dtype(), shape),
                Argument::Output(view) => TensorInfo::output(name.clone(), view.dtype(), shape),
            };
            info.is_last_axis_strided = argument.is_last_axis_strided();
            info.with_last_axis_broadcast(strides.last() == Some(&0) && !shape.contains(&0))
        };
        let share =
            |shapes: Shapes, (input, output): &(Name, Name)| shapes.in_place(input.clone(), output);
        (self.in_place.iter()).fold(self.iter().map(describe).collect(), share)
    }
}
