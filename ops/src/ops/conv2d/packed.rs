//! Filters that are rearranged once, for many convolutions.

use std::fmt;
use std::marker::PhantomData;

use ndarray::{Array2, ArrayView2};
use tilepipe_kernels as kernels;
use tilepipe_tile::{Device, Float, Result, TensorInfo};

use crate::call::{Builtin, Definition, Input, Operand, Tensors, for_float, run_on};

/// Copies `weight`, `[O, C / groups, KH, KW]`, into the order in which
/// [`conv2d_packed`](crate::conv2d_packed) reads it.
///
/// ```
/// use tilepipe::ndarray::{Array4, array};
///
/// let x = Array4::<f32>::ones((1, 2, 3, 3));
/// let filters = tilepipe::pack_filters(&x).run()?;
/// assert_eq!(tilepipe::conv2d_packed(&x, &filters).run()?, array![[[[18.0]]]]);
/// # Ok::<(), tilepipe::Error>(())
/// ```
pub fn pack_filters<'a, T: Float>(weight: impl Input<'a, T>) -> PackFilters<'a, T> {
    PackFilters {
        weight: weight.into_operand("weight"),
        element: PhantomData,
    }
}

/// The builder made by [`pack_filters`].
#[derive(Debug)]
#[must_use = "nothing is packed until this is run"]
pub struct PackFilters<'a, T> {
    weight: Operand<'a>,
    element: PhantomData<T>,
}

impl<T: Float> PackFilters<'_, T> {
    /// Packs on the CPU.
    pub fn run(&self) -> Result<PackedFilters<T>> {
        self.run_on(&tilepipe_cpu::Cpu::new())
    }

    /// Packs on `device`. Any device can use the result.
    pub fn run_on(&self, device: &impl Device) -> Result<PackedFilters<T>> {
        Ok(PackedFilters {
            rows: run_on(self, device)?,
            shape: self.weight.dims()?,
        })
    }
}

impl<T: Float> Definition for PackFilters<'_, T> {
    type Kernel = Builtin;

    fn outputs(&self) -> Result<Vec<TensorInfo>> {
        let [filters, channels, height, width] = self.weight.dims()?;
        Ok(vec![TensorInfo::output(
            "out",
            T::DTYPE,
            &[filters, height * width * channels],
        )])
    }

    fn bind<'a>(&'a self, tensors: &mut Tensors<'a>) -> Result<Builtin> {
        tensors.push(self.weight.view());
        Ok(for_float!(T::DTYPE, F => kernels::PackFilters::<F>::new()))
    }
}

/// Filters from [`pack_filters`].
#[derive(Clone)]
pub struct PackedFilters<T> {
    rows: Array2<T>,
    shape: [usize; 4],
}

impl<T: Float> PackedFilters<T> {
    /// The shape before packing: `[O, C / groups, KH, KW]`.
    pub fn shape(&self) -> [usize; 4] {
        self.shape
    }

    pub(super) fn rows(&self) -> ArrayView2<'_, T> {
        self.rows.view()
    }
}

impl<T: Float> fmt::Debug for PackedFilters<T> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "PackedFilters({:?} of {})", self.shape, T::DTYPE)
    }
}
