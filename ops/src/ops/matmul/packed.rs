//! Weights that are rearranged once, for many products.

use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;

use ndarray::{Array3, ArrayView3};
use tilepipe_kernels::{self as kernels, MatmulTiling};
use tilepipe_tile::{Device, Float, Result, TensorInfo};

use super::factors::make_rows_contiguous;
use crate::call::{
    Builtin, Definition, Input, Operand, Tensors, aligned_zeros, for_float, run_into,
};

/// Copies `weights`, `[K, N]`, into the order in which [`matmul_packed`](crate::matmul_packed)
/// reads them. Every product then skips that step.
///
/// ```
/// use tilepipe::ndarray::array;
///
/// // Three outputs of two inputs each, stored as PyTorch's `Linear` does.
/// let weights = array![[1.0f32, 0.0], [0.0, 1.0], [1.0, 1.0]];
/// let packed = tilepipe::pack_matrix(&weights).transposed(true).run()?;
/// assert_eq!(tilepipe::matmul_packed(&[2.0f32, 3.0], &packed).run()?, array![2.0, 3.0, 5.0]);
/// # Ok::<(), tilepipe::Error>(())
/// ```
pub fn pack_matrix<'a, W: Float>(weights: impl Input<'a, W>) -> PackMatrix<'a, W> {
    PackMatrix {
        weights: weights.into_operand("weights"),
        is_transposed: false,
        element: PhantomData,
    }
}

/// The builder made by [`pack_matrix`].
#[derive(Debug)]
#[must_use = "nothing is packed until this is run"]
pub struct PackMatrix<'a, W> {
    weights: Operand<'a>,
    is_transposed: bool,
    element: PhantomData<W>,
}

impl<W: Float> PackMatrix<'_, W> {
    /// Says whether the weights are `[N, K]`.
    pub fn transposed(self, is_transposed: bool) -> Self {
        Self {
            is_transposed,
            ..self
        }
    }

    /// Packs on the CPU.
    pub fn run(&self) -> Result<PackedMatrix<W>> {
        self.run_on(&tilepipe_cpu::Cpu::new())
    }

    /// Packs on `device`, in the panels that suit it. Any device can use the result.
    pub fn run_on(&self, device: &impl Device) -> Result<PackedMatrix<W>> {
        let mut shape = self.weights.dims()?;
        if self.is_transposed {
            shape.reverse();
        }
        let ([inner, cols], width) = (shape, MatmulTiling::panel_width(device.chip()));
        let panels = [cols.div_ceil(width), inner, width];
        // Rows that start on a cache line are loaded without straddling two.
        let out = aligned_zeros::<W>(&TensorInfo::output("out", W::DTYPE, &panels))?;
        let mut out: Array3<W> = out.into_dimensionality().expect("panels have three axes");
        tilepipe_cpu::prefer_huge_pages(out.as_slice_mut().expect("it is row-major"));
        let packing = Packing {
            source: self,
            panels,
        };
        run_into::<_, Array3<W>>(&packing, device, out.view_mut())?;
        Ok(PackedMatrix {
            panels: Arc::new(out),
            cols,
        })
    }
}

struct Packing<'a, 'op, W> {
    source: &'a PackMatrix<'op, W>,
    panels: [usize; 3],
}

impl<W: Float> Definition for Packing<'_, '_, W> {
    type Kernel = Builtin;

    fn outputs(&self) -> Result<Vec<TensorInfo>> {
        Ok(vec![TensorInfo::output("out", W::DTYPE, &self.panels)])
    }

    fn bind<'a>(&'a self, tensors: &mut Tensors<'a>) -> Result<Builtin> {
        let is_swapped = make_rows_contiguous(tensors.push(self.source.weights.view()));
        let is_transposed = self.source.is_transposed ^ is_swapped;
        Ok(for_float!(W::DTYPE, F => kernels::PackPanels::<F>::new().transposed(is_transposed)))
    }
}

/// A `[K, N]` matrix from [`pack_matrix`]. Clones share its memory.
#[derive(Clone)]
pub struct PackedMatrix<W> {
    panels: Arc<Array3<W>>,
    cols: usize,
}

impl<W: Float> PackedMatrix<W> {
    /// `[K, N]`.
    pub fn shape(&self) -> [usize; 2] {
        [self.panels.dim().1, self.cols]
    }

    /// The weights in the layout [`Panels`](kernels::WeightLayout::Panels), for your own kernels.
    pub fn panels(&self) -> ArrayView3<'_, W> {
        self.panels.view()
    }

    pub(super) fn operand(&self) -> Operand<'_> {
        self.panels().into_operand("b")
    }
}

impl<W: Float> fmt::Debug for PackedMatrix<W> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            formatter,
            "PackedMatrix({:?} of {})",
            self.shape(),
            W::DTYPE
        )
    }
}
