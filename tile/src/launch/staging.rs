//! Copies for the views whose last axis a chip cannot walk.

use ndarray::{ArrayD, ArrayViewD, Axis, Slice};

use super::{Argument, Arguments};
use crate::error::ArgumentError;
use crate::{AnyView, AnyViewMut, Element, Result, with_view};

impl Arguments<'_> {
    /// For a device that follows the chip: calls `launch` with views whose last axis has stride 1 (or 0, for an input).
    ///
    /// Any other view goes through a contiguous copy. A copied output is written back only if
    /// `launch` succeeds.
    pub fn staged(mut self, launch: &mut dyn FnMut(Arguments<'_>) -> Result<()>) -> Result<()> {
        let Some(index) = self
            .tensors
            .iter()
            .position(|(_, argument)| argument.is_last_axis_strided())
        else {
            return launch(self);
        };
        let (name, argument) = self.tensors.remove(index);
        let mut resume = |staged: Argument<'_>| {
            let in_place = self.in_place.clone();
            let mut tensors: Vec<_> = self
                .iter_mut()
                .map(|(name, argument)| (name.clone(), reborrow(argument)))
                .collect();
            tensors.insert(index, (name.clone(), staged));
            Arguments { tensors, in_place }.staged(launch)
        };
        match argument {
            Argument::Input(any) => with_view!(AnyView, any, view => {
                let copy = compact_copy(&name, view.view())?;
                let whole = copy.broadcast(view.raw_dim()).expect("only broadcast axes were cut");
                resume(Argument::Input(Element::erase(whole)))
            }),
            Argument::Output(mut any) => with_view!(AnyViewMut, &mut any, view => {
                let mut copy = compact_copy(&name, view.view())?;
                resume(Argument::Output(Element::erase_mut(copy.view_mut())))?;
                let mut values = copy.iter();
                (view.iter_mut()).for_each(|to| *to = *values.next().expect("the shapes agree"));
                Ok(())
            }),
        }
    }
}

fn reborrow<'a>(argument: &'a mut Argument<'_>) -> Argument<'a> {
    match argument {
        Argument::Input(view) => Argument::Input(view.view()),
        Argument::Output(view) => Argument::Output(view.view_mut()),
    }
}

/// A row-major copy in which each broadcast axis has length 1, so that it is no larger than the
/// memory the view covers.
fn compact_copy<T: Element>(name: &str, mut view: ArrayViewD<'_, T>) -> Result<ArrayD<T>> {
    for axis in 0..view.ndim() {
        if view.strides()[axis] == 0 {
            view.slice_axis_inplace(Axis(axis), Slice::from(..1));
        }
    }
    let mut elements = Vec::new();
    elements
        .try_reserve_exact(view.len())
        .map_err(|_| ArgumentError::Allocation {
            name: name.into(),
            shape: view.shape().to_vec(),
            dtype: T::DTYPE,
        })?;
    // ndarray's `assign` would compile several loops for each type.
    view.iter().for_each(|&value| elements.push(value));
    Ok(ArrayD::from_shape_vec(view.raw_dim(), elements).expect("the lengths agree"))
}
