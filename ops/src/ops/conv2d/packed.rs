//! Filters that are rearranged once, for many convolutions.

use std::fmt;
use std::marker::PhantomData;

use ndarray::{Array2, ArrayViewD};
use tilepipe_kernels::{self as kernels, MatmulTiling};
use tilepipe_tile::{DType, Device, Float, Result, TensorInfo};

use crate::call::{Builtin, Definition, Input, Operand, Tensors, for_float, run_on};
use crate::{PackedMatrix, pack_matrix};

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
        let (rows, shape): (Array2<T>, [usize; 4]) = (run_on(self, device)?, self.weight.dims()?);
        // Panels spare a CPU work only if it need not convert them, and they are mostly full.
        let suits_panels = device.chip().is_cpu()
            && T::DTYPE == DType::F32
            && shape[0] >= MatmulTiling::panel_width(device.chip())
            && shape[1] > 1;
        let stored = match suits_panels {
            true => Stored::Panels(pack_matrix(&rows).transposed(true).run_on(device)?),
            false => Stored::Rows(rows),
        };
        Ok(PackedFilters { stored, shape })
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
    stored: Stored<T>,
    shape: [usize; 4],
}

#[derive(Clone)]
enum Stored<T> {
    Rows(Array2<T>),
    Panels(PackedMatrix<T>),
}

impl<T: Float> PackedFilters<T> {
    /// The shape before packing: `[O, C / groups, KH, KW]`.
    pub fn shape(&self) -> [usize; 4] {
        self.shape
    }

    pub(super) fn stored(&self) -> ArrayViewD<'_, T> {
        match &self.stored {
            Stored::Rows(rows) => rows.view().into_dyn(),
            Stored::Panels(matrix) => matrix.panels().into_dyn(),
        }
    }
}

impl<T: Float> fmt::Debug for PackedFilters<T> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "PackedFilters({:?} of {})", self.shape, T::DTYPE)
    }
}
