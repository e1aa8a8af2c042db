//! Arrays whose element type is known only at run time.

use std::any::Any;

use ndarray::{Array1, ArrayD, Axis};
use tilepipe_tile::{
    AnyView, AnyViewMut, Element, Result, Shapes, TensorInfo, with_element, with_view,
};

use super::output::bind_next;
use super::{Destination, Outputs, Tensors, check};

const CACHE_LINE: usize = 64;

macro_rules! any_array {
    ($([$($variant:ident $name:ident: $element:ty as $value:ty, $doc:literal;)*])*) => {
        /// An owned array of any element type.
        #[derive(Clone, Debug)]
        pub enum AnyArray {
            $($($variant(ArrayD<$element>),)*)*
        }

        $($(impl From<ArrayD<$element>> for AnyArray {
            fn from(array: ArrayD<$element>) -> Self {
                Self::$variant(array)
            }
        })*)*
    };
}

tilepipe_tile::element_types!(any_array);

impl AnyArray {
    pub fn view(&self) -> AnyView<'_> {
        with_view!(Self, self, array => Element::erase(array.view()))
    }

    pub fn view_mut(&mut self) -> AnyViewMut<'_> {
        with_view!(Self, self, array => Element::erase_mut(array.view_mut()))
    }

    /// `None` if it holds another type.
    pub fn typed<T: Element>(&self) -> Option<&ArrayD<T>> {
        with_view!(Self, self, array => array as &dyn Any).downcast_ref()
    }
}

/// Row-major zeros that start on a cache line, as the tensors of other frameworks do.
pub fn aligned_zeros<T: Element>(tensor: &TensorInfo) -> Result<ArrayD<T>> {
    check::size(tensor)?;
    let count: usize = tensor.shape().iter().product();
    let elements: Vec<T> = bytemuck::allocation::try_zeroed_vec(count + CACHE_LINE)
        .map_err(|()| check::unallocatable(tensor))?;
    let start = elements.as_ptr().addr().wrapping_neg() % CACHE_LINE / size_of::<T>();
    let aligned = Array1::from(elements).slice_axis_move(Axis(0), (start..start + count).into());
    Ok((aligned.into_shape_with_order(tensor.shape())).expect("the size was checked"))
}

/// All the outputs of an op, by name: what a [`KernelCall`](super::KernelCall) returns.
#[derive(Clone, Debug)]
pub struct Arrays {
    shapes: Shapes,
    pub(crate) arrays: Vec<AnyArray>,
}

impl Arrays {
    /// The output `name`, which must hold `T`.
    pub fn get<T: Element>(&self, name: &str) -> Result<&ArrayD<T>> {
        check::dtype(name, self.shapes.get(name)?.dtype(), T::DTYPE)?;
        let position = self.iter().position(|(other, _)| other == name);
        Ok((position.and_then(|at| self.arrays[at].typed())).expect("it was just found"))
    }

    /// The outputs, in the op's order.
    pub fn iter(&self) -> impl Iterator<Item = (&str, AnyView<'_>)> {
        let names = self.shapes.tensors().iter().map(TensorInfo::name);
        names.zip(self.arrays.iter().map(AnyArray::view))
    }
}

impl Outputs for Arrays {
    fn allocate(outputs: &[TensorInfo]) -> Result<Self> {
        let zeros = |tensor: &TensorInfo| {
            with_element!(tensor.dtype(), T => {
                let mut array = aligned_zeros::<T>(tensor)?;
                tilepipe_cpu::prefer_huge_pages(array.as_slice_mut().expect("it is row-major"));
                Ok(array.into())
            })
        };
        Ok(Self {
            shapes: outputs.iter().cloned().collect(),
            arrays: outputs.iter().map(zeros).collect::<Result<_>>()?,
        })
    }

    fn bind<'a>(&'a mut self, outputs: &[TensorInfo], to: &mut Tensors<'a>) -> Result<()> {
        (self.arrays.iter_mut()).try_for_each(|array| bind_next(array.view_mut(), outputs, to))
    }
}

impl<'a> Destination<'a, Arrays> for &'a mut Arrays {
    fn bind(self, outputs: &[TensorInfo], to: &mut Tensors<'a>) -> Result<()> {
        Outputs::bind(self, outputs, to)
    }
}

/// The exact values, in row-major order.
pub fn exact_values<'a>(view: &'a AnyView<'_>) -> Box<dyn Iterator<Item = f64> + 'a> {
    with_view!(AnyView, view, view => Box::new(view.iter().map(|value| value.as_f64())))
}

/// The index of the element that comes `position`th in row-major order.
pub fn unravel(mut position: usize, shape: &[usize]) -> Vec<usize> {
    let mut index = vec![0; shape.len()];
    for (coordinate, &length) in index.iter_mut().zip(shape).rev() {
        (*coordinate, position) = (position % length, position / length);
    }
    index
}
