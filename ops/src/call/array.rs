//! Arrays whose element type is known only at run time.

use ndarray::{Array1, ArrayD, Axis};
use tilepipe_tile::{AnyView, AnyViewMut, Device, Element, Result, TensorInfo};

use super::op::{checked_outputs, fill};
use super::{Definition, check, with_element, with_view};

const CACHE_LINE: usize = 64;

macro_rules! any_array {
    ($([$($variant:ident $name:ident: $element:ty as $value:ty, $doc:literal;)*])*) => {
        /// An owned array of any element type.
        #[derive(Debug)]
        pub enum AnyArray {
            $($($variant(ArrayD<$element>),)*)*
        }

        $($(impl From<ArrayD<$element>> for AnyArray {
            fn from(array: ArrayD<$element>) -> Self {
                Self::$variant(array)
            }
        })*)*

        impl AnyArray {
            pub fn view(&self) -> AnyView<'_> {
                match self {
                    $($(Self::$variant(array) => AnyView::$variant(array.view()),)*)*
                }
            }

            pub fn view_mut(&mut self) -> AnyViewMut<'_> {
                match self {
                    $($(Self::$variant(array) => AnyViewMut::$variant(array.view_mut()),)*)*
                }
            }
        }

        fn assign(target: AnyViewMut<'_>, values: &AnyView<'_>) {
            match (target, values) {
                $($((AnyViewMut::$variant(mut target), AnyView::$variant(values)) => target.assign(values),)*)*
                _ => unreachable!("an in-out tensor has the type of its initial values"),
            }
        }
    };
}

tilepipe_tile::element_types!(any_array);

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

/// The outputs of any op, with their names.
pub struct NamedOutputs {
    tensors: Vec<TensorInfo>,
    arrays: Vec<AnyArray>,
}

impl NamedOutputs {
    /// Runs `op` into fresh arrays.
    pub fn compute<O: Definition + ?Sized>(op: &O, device: &impl Device) -> Result<Self> {
        let mut outputs = Self::allocate(checked_outputs(op)?)?;
        for (tensor, array) in outputs.tensors.iter().zip(&mut outputs.arrays) {
            if let Some(values) = op.initial_values(tensor.name()) {
                assign(array.view_mut(), &values?);
            }
        }
        outputs.compute_again(op, device)?;
        Ok(outputs)
    }

    /// The whole of `run_into`, checks included, for the op that these came from.
    pub fn compute_again<O: Definition + ?Sized>(
        &mut self,
        op: &O,
        device: &impl Device,
    ) -> Result<()> {
        fill(op, &op.outputs()?, device, |take| {
            self.arrays
                .iter_mut()
                .for_each(|array| take(array.view_mut()));
        })
    }

    fn allocate(tensors: Vec<TensorInfo>) -> Result<Self> {
        let zeros = |tensor: &TensorInfo| with_element!(tensor.dtype(), T => aligned_zeros::<T>(tensor).map(AnyArray::from));
        let arrays = tensors.iter().map(zeros).collect::<Result<_>>()?;
        Ok(Self { tensors, arrays })
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, AnyView<'_>)> {
        let names = self.tensors.iter().map(TensorInfo::name);
        names.zip(self.arrays.iter().map(AnyArray::view))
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
