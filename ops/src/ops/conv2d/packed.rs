//! Filters that are rearranged once, for many convolutions.

use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;

use tilepipe_kernels::MatmulTiling;
use tilepipe_tile::Device;

use crate::call::{AnyArray, Arrays, Data};
use crate::ops::matmul::pack_panels;
use crate::ops::prelude::*;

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
    Call::of(PackFiltersOptions::DEFAULT).input("weight", weight)
}

/// The builder made by [`pack_filters`].
pub type PackFilters<'a, T> = Call<'a, PackFiltersOptions, PackedFilters<T>>;

options! {
    /// The operator of [`pack_filters`].
    PackFiltersOptions {}
}

impl<T: Float> PackFilters<'_, T> {
    /// Packs on the CPU.
    pub fn run(&self) -> Result<PackedFilters<T>> {
        self.run_on(&crate::Cpu::new())
    }

    /// Packs on `device`. Any device can use the result.
    pub fn run_on(&self, device: &impl Device) -> Result<PackedFilters<T>> {
        self.inputs.require_types(PackFiltersOptions::INPUTS)?;
        check::dtype("weight", self.inputs["weight"].dtype(), T::DTYPE)?;
        let (stored, shape) = pack(&self.inputs["weight"].data, device)?;
        Ok(PackedFilters {
            stored: Arc::new(stored),
            shape,
            element: PhantomData,
        })
    }
}

/// The filters as rows or as panels, whichever suits `device`, and their shape before.
pub(super) fn pack(weight: &Data<'_>, device: &impl Device) -> Result<(AnyArray, [usize; 4])> {
    let call = Call::<_, Arrays>::of(PackFiltersOptions::DEFAULT);
    let call = call.with("weight".into(), Some(weight.clone()));
    let (rows, shape) = (
        call.run_on(device)?.arrays.remove(0),
        call.inputs["weight"].dims()?,
    );
    // Panels spare a CPU work only if it need not convert them, and they are mostly full.
    let suits_panels = device.chip().is_cpu()
        && rows.view().dtype() == DType::F32
        && shape[0] >= MatmulTiling::panel_width(device.chip())
        && shape[1] > 1;
    match suits_panels {
        true => Ok((pack_panels(&rows.into(), true, device)?.0, shape)),
        false => Ok((rows, shape)),
    }
}

impl Operator for PackFiltersOptions {
    const INPUTS: &'static [Port] = &[Port::float("weight")];

    fn outputs(&self, inputs: &Inputs<'_>) -> Result<Vec<TensorInfo>> {
        let [filters, channels, height, width] = inputs["weight"].dims()?;
        let shape = [filters, height * width * channels];
        Ok(vec![inputs["weight"].output("out", &shape)])
    }

    fn dispatch<L: Launcher>(&self, mut tensors: Tensors<'_>, to: &L) -> Result<L::Output> {
        tensors.add(&["weight"]);
        with_element!(tensors.inputs()["weight"].dtype(), T: Float => {
            to.launch(&kernels::PackFilters::<T>::new(), tensors)
        })
    }
}

/// Filters from [`pack_filters`]. Clones share their memory.
#[derive(Clone)]
pub struct PackedFilters<T> {
    pub(super) stored: Arc<AnyArray>,
    shape: [usize; 4],
    element: PhantomData<T>,
}

impl<T: Float> PackedFilters<T> {
    /// The shape before packing: `[O, C / groups, KH, KW]`.
    pub fn shape(&self) -> [usize; 4] {
        self.shape
    }
}

impl<T: Float> fmt::Debug for PackedFilters<T> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "PackedFilters({:?} of {})", self.shape, T::DTYPE)
    }
}
