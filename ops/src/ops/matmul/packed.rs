//! Weights that are rearranged once, for many products.

use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;

use ndarray::ArrayView3;
use tilepipe_kernels::MatmulTiling;
use tilepipe_tile::stages::CodeFormat;
use tilepipe_tile::{AnyView, Device};

use super::factors::make_rows_contiguous;
use crate::Quantized;
use crate::call::{AnyArray, Arrays, Data};
use crate::ops::prelude::*;

/// Copies `weights`, `[K, N]`, into the order in which [`matmul_packed`](crate::matmul_packed)
/// reads them. Every product then skips that step.
///
/// A stack of matrices, `[E, K, N]`, becomes one of `[K, E·N]` in which they lie side by side, for
/// [`grouped_matmul_packed`](crate::grouped_matmul_packed).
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
    Call::of(PackMatrixOptions::DEFAULT).input("weights", weights)
}

/// The builder made by [`pack_matrix`].
pub type PackMatrix<'a, W> = Call<'a, PackMatrixOptions, PackedMatrix<W>>;

options! {
    /// The operator of [`pack_matrix`].
    PackMatrixOptions {
        transposed: bool = false,
        width: usize = 64,
    }
}

impl<W: Float> PackMatrix<'_, W> {
    setters! {
        /// Says whether the weights are `[N, K]` or `[E, N, K]`.
        transposed: bool;
    }

    /// Packs on the CPU.
    pub fn run(&self) -> Result<PackedMatrix<W>> {
        self.run_on(&crate::Cpu::new())
    }

    /// Packs on `device`, in the panels that suit it. Any device can use the result.
    pub fn run_on(&self, device: &impl Device) -> Result<PackedMatrix<W>> {
        self.inputs.require_types(PackMatrixOptions::INPUTS)?;
        let weights = &self.inputs["weights"];
        check::dtype("weights", weights.dtype(), W::DTYPE)?;
        let (panels, shape) = pack_panels(&weights.data, self.operator.transposed, device)?;
        Ok(PackedMatrix::new(vec![panels], shape, None))
    }
}

/// The panels that suit `device`, and the shape `[K, N]` of the matrix in them.
pub(crate) fn pack_panels(
    weights: &Data<'_>,
    transposed: bool,
    device: &impl Device,
) -> Result<(AnyArray, [usize; 2])> {
    let width = MatmulTiling::panel_width(device.chip());
    let call = Call::<_, Arrays>::of(PackMatrixOptions { transposed, width });
    let call = call.with("weights".into(), Some(weights.clone()));
    let shape = call.operator.matrix_shape(&call.inputs)?;
    Ok((call.run_on(device)?.arrays.remove(0), shape))
}

/// Replaces the input `b` by its panels for the CPU, which are not transposed. Returns the shape
/// of the matrix in them.
pub(super) fn pack_input(inputs: &mut Inputs<'_>, transposed: &mut bool) -> Result<[usize; 2]> {
    let transposed = std::mem::take(transposed);
    let (panels, shape) = pack_panels(&inputs.require("b")?.data, transposed, &crate::Cpu::new())?;
    inputs.set("b".into(), Some(panels.into()));
    Ok(shape)
}

impl PackMatrixOptions {
    pub(crate) fn transposed(&self) -> bool {
        self.transposed
    }

    fn matrix_shape(&self, inputs: &Inputs<'_>) -> Result<[usize; 2]> {
        let (count, [rows, cols]) = match *inputs["weights"].shape() {
            [count, rows, cols] => (count, [rows, cols]),
            _ => (1, inputs["weights"].dims()?),
        };
        Ok([[rows, count * cols], [cols, count * rows]][usize::from(self.transposed)])
    }
}

impl Operator for PackMatrixOptions {
    const INPUTS: &'static [Port] = &[Port::float("weights")];

    recorded_options!();

    fn outputs(&self, inputs: &Inputs<'_>) -> Result<Vec<TensorInfo>> {
        check::option("width", self.width, self.width > 0, "at least 1")?;
        let [inner, cols] = self.matrix_shape(inputs)?;
        let panels = [cols.div_ceil(self.width), inner, self.width];
        Ok(vec![inputs["weights"].output("out", &panels)])
    }

    fn dispatch<L: Launcher>(&self, mut tensors: Tensors<'_>, to: &L) -> Result<L::Output> {
        let weights = &tensors.inputs()["weights"];
        let matrix = tensors.push(weights.view());
        let is_transposed = self.transposed ^ make_rows_contiguous(matrix);
        if matrix.rank() == 3 {
            match is_transposed {
                true => matrix.flatten(0..2),
                false => matrix.swap_axes(0, 1).flatten(1..3),
            };
        }
        with_element!(weights.dtype(), W: Float => {
            to.launch(&kernels::PackPanels::<W>::new().transposed(is_transposed), tensors)
        })
    }
}

/// What a [`PackedMatrix`] can hold: `f32`, `f16`, `bf16` or [`Quantized`] weights.
pub trait Weight {
    /// The float type, if it is one.
    #[doc(hidden)]
    const FLOAT: Option<DType>;
}

impl<W: Float> Weight for W {
    const FLOAT: Option<DType> = Some(W::DTYPE);
}

impl Weight for Quantized {
    const FLOAT: Option<DType> = None;
}

/// A `[K, N]` matrix from [`pack_matrix`] or [`pack_codes`](crate::pack_codes). Clones share its memory.
#[derive(Clone)]
pub struct PackedMatrix<W> {
    /// Panels of floats, or else codes, scales and perhaps zero points.
    pub(crate) arrays: Vec<Arc<AnyArray>>,
    pub(crate) format: Option<CodeFormat>,
    shape: [usize; 2],
    element: PhantomData<W>,
}

impl<W: Weight> PackedMatrix<W> {
    pub(crate) fn new(
        arrays: Vec<AnyArray>,
        shape: [usize; 2],
        format: Option<CodeFormat>,
    ) -> Self {
        Self {
            arrays: arrays.into_iter().map(Arc::new).collect(),
            format,
            shape,
            element: PhantomData,
        }
    }

    /// `[K, N]`.
    pub fn shape(&self) -> [usize; 2] {
        self.shape
    }

    /// The memory that it takes.
    pub fn bytes(&self) -> usize {
        let bytes =
            |view: AnyView<'_>| view.shape().iter().product::<usize>() * view.dtype().size();
        self.arrays.iter().map(|array| bytes(array.view())).sum()
    }

    /// Gives a call, such as one of your own kernel, the matrix: floats as the input `b`, and codes
    /// as the inputs of a [`QuantizedInput`](tilepipe_tile::stages::QuantizedInput).
    pub fn add_to<'a, O: Operator, R>(&'a self, call: Call<'a, O, R>) -> Call<'a, O, R> {
        self.named().fold(call, |call, (name, array)| {
            call.with(name.into(), Some(Data::View(array.view())))
        })
    }

    pub(crate) fn named(&self) -> impl Iterator<Item = (&'static str, &Arc<AnyArray>)> {
        let names: &[_] = match self.format {
            Some(_) => &["codes", "scales", "zeros"],
            None => &["b"],
        };
        names.iter().copied().zip(&self.arrays)
    }
}

impl<W: Float> PackedMatrix<W> {
    /// The weights in the layout [`Panels`](kernels::WeightLayout::Panels), for your own kernels.
    pub fn panels(&self) -> ArrayView3<'_, W> {
        let panels = self.arrays[0].typed().expect("the type was checked").view();
        panels.into_dimensionality().expect("they have three axes")
    }
}

impl<W: Weight> fmt::Debug for PackedMatrix<W> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "PackedMatrix({:?} of ", self.shape)?;
        match self.format {
            Some(format) => write!(formatter, "{}-bit codes)", format.bits()),
            None => write!(formatter, "{})", self.arrays[0].view().dtype()),
        }
    }
}
