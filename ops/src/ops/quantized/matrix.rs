//! A packed matrix of codes and scales.

use ndarray::{Array2, ArrayD, ArrayView2, ArrayViewD, Ix2};
use tilepipe_tile::stages::CodeFormat;
use tilepipe_tile::{AnyView, Chip, Device, Element, bf16, f16, with_view};

use super::matmul::{CODES, code_layout};
use crate::PackedMatrix;
use crate::call::{AnyArray, aligned_zeros};
use crate::ops::prelude::*;

const PANEL: usize = CodeFormat::PANEL_WIDTH;

/// The [`Weight`](crate::Weight) of a [`QuantizedMatrix`].
#[derive(Clone, Copy, Debug)]
pub enum Quantized {}

/// A packed matrix of 8-bit or 4-bit weights, from [`pack_codes`] or
/// [`PackMatrix::quantized`](crate::PackMatrix::quantized).
pub type QuantizedMatrix = PackedMatrix<Quantized>;

/// Packs the `codes` and `scales` that [`matmul_quantized`](crate::matmul_quantized) takes, for
/// [`matmul_packed`](crate::matmul_packed) and [`embedding_packed`](crate::embedding_packed).
///
/// ```
/// use tilepipe::ndarray::{Array2, array};
///
/// let (codes, scales) = (Array2::from_elem((1, 16), 0x9a), array![[0.5f32]]);
/// let packed = tilepipe::pack_codes(&codes, &scales, 4).run()?;
/// assert_eq!(tilepipe::matmul_packed(&[1.0f32; 32], &packed).run()?, array![24.0]);
/// assert_eq!((packed.codes(), packed.scales()), (codes, scales));
/// # Ok::<(), tilepipe::Error>(())
/// ```
pub fn pack_codes<'a, S: Float>(
    codes: impl Input<'a, u8>,
    scales: impl Input<'a, S>,
    bits: usize,
) -> PackCodes<'a> {
    let call = Call::of(crate::MatmulQuantizedOptions::DEFAULT).input("codes", codes);
    PackCodes {
        call: call.input("scales", scales),
        bits,
    }
}

/// The builder made by [`pack_codes`].
#[derive(Clone, Debug)]
#[must_use = "an op does nothing until it is run"]
pub struct PackCodes<'a> {
    /// Only holds the inputs.
    call: Call<'a, crate::MatmulQuantizedOptions, ()>,
    bits: usize,
}

impl<'a> PackCodes<'a> {
    /// Gives each group its own zero point, in the shape of the scales.
    pub fn zeros(self, zeros: impl Input<'a, u8>) -> Self {
        Self {
            call: self.call.input("zeros", zeros),
            ..self
        }
    }

    /// Packs for the CPU.
    pub fn run(&self) -> Result<QuantizedMatrix> {
        self.run_on(&crate::Cpu::new())
    }

    /// Packs in the layout that suits `device`. Any device can use the result.
    pub fn run_on(&self, device: &impl Device) -> Result<QuantizedMatrix> {
        self.call.inputs.require_types(&CODES)?;
        QuantizedMatrix::of_inputs(&self.call.inputs, self.bits, device.chip())
    }
}

impl QuantizedMatrix {
    pub(super) fn of_inputs(inputs: &Inputs<'_>, bits: usize, chip: &Chip) -> Result<Self> {
        let (format, shape) = code_layout(inputs, bits)?;
        let [codes, scales] = ["codes", "scales"].map(|name| inputs[name].require_values());
        let zeros = inputs.get("zeros").map(|zeros| zeros.require_values());
        Self::of(format, shape, (codes?, scales?, zeros.transpose()?), chip)
    }

    /// Copies codes, scales and zero points that have been checked.
    pub(super) fn of(
        format: CodeFormat,
        shape: [usize; 2],
        (codes, scales, zeros): (AnyView<'_>, AnyView<'_>, Option<AnyView<'_>>),
        chip: &Chip,
    ) -> Result<Self> {
        let is_packed = chip.is_cpu();
        let arranged = |name, view: AnyView<'_>| with_view!(AnyView, view, view => arranged(name, matrix(view), is_packed).map(AnyArray::from));
        let codes = match codes {
            AnyView::U8(bytes) if is_packed => words_in_panels(matrix(bytes))?.into(),
            _ => arranged("codes", codes)?,
        };
        let scales = match &scales {
            AnyView::F32(wide) => narrowed::<bf16>(wide)
                .map(AnyArray::from)
                .or_else(|| narrowed::<f16>(wide).map(AnyArray::from)),
            _ => None,
        }
        .map_or_else(
            || arranged("scales", scales.clone()),
            |it| arranged("scales", it.view()),
        )?;
        let mut arrays = vec![codes, scales];
        arrays.extend(zeros.map(|zeros| arranged("zeros", zeros)).transpose()?);
        Ok(Self::new(arrays, shape, Some(format)))
    }

    /// What the codes mean.
    pub fn format(&self) -> CodeFormat {
        self.format.expect("a quantised matrix has one")
    }

    /// The codes, `[N, K·bits/8]`, as [`pack_codes`] takes them.
    pub fn codes(&self) -> Array2<u8> {
        let length = self.shape()[0] / self.format().codes_in(DType::U8);
        let Some(words) = self.arrays[0].typed::<i32>() else {
            return self.in_rows(
                self.arrays[0].typed().expect("codes are words or bytes"),
                length,
            );
        };
        let words = self.in_rows(words, length / 4);
        Array2::from_shape_fn((words.nrows(), length), |(row, at)| {
            words[[row, at / 4]].to_le_bytes()[at % 4]
        })
    }

    /// The scales, `[N, K/group]`. Those chosen by this library are exact in `bf16`.
    pub fn scales(&self) -> Array2<f32> {
        let groups = self.shape()[0] / self.format().group();
        with_view!(AnyArray, &*self.arrays[1], scales => {
            self.in_rows(scales, groups).mapv(|scale| scale.as_f64() as f32)
        })
    }

    /// The zero points, in the shape of the scales, if there are any.
    pub fn zeros(&self) -> Option<Array2<u8>> {
        let groups = self.shape()[0] / self.format().group();
        Some(self.in_rows(self.arrays.get(2)?.typed()?, groups))
    }

    /// One of the arrays, with a row of `length` for each of the matrix's columns.
    fn in_rows<T: Copy>(&self, array: &ArrayD<T>, length: usize) -> Array2<T> {
        let (array, is_packed) = (
            matrix(array.view()),
            self.arrays[0].typed::<i32>().is_some(),
        );
        Array2::from_shape_fn((self.shape()[1], length), |(col, at)| match is_packed {
            true => array[[col / PANEL * length + at, col % PANEL]],
            false => array[[col, at]],
        })
    }
}

fn matrix<T>(view: ArrayViewD<'_, T>) -> ArrayView2<'_, T> {
    view.into_dimensionality::<Ix2>()
        .expect("the rank was checked")
}

/// The scales in 16 bits, if that loses nothing. Products then have less to read.
fn narrowed<T: Float>(scales: &ArrayViewD<'_, f32>) -> Option<ArrayD<T>> {
    let is_exact = scales
        .iter()
        .all(|&scale| T::narrow(scale).widen() == scale);
    is_exact.then(|| scales.mapv(T::narrow))
}

/// A copy of `rows`, in panels if `is_packed`.
fn arranged<T: Element>(
    name: &'static str,
    rows: ArrayView2<'_, T>,
    is_packed: bool,
) -> Result<ArrayD<T>> {
    if is_packed {
        return in_panels(name, rows.dim(), |panels, at| {
            place(panels, at, rows.row(at).into_iter().copied())
        });
    }
    let mut copy = aligned_zeros(&TensorInfo::output(name, T::DTYPE, rows.shape()))?;
    copy.assign(&rows);
    Ok(copy)
}

fn words_in_panels(bytes: ArrayView2<'_, u8>) -> Result<ArrayD<i32>> {
    in_panels("codes", (bytes.nrows(), bytes.ncols() / 4), |panels, at| {
        let row = bytes.row(at);
        let row = row.as_standard_layout();
        let (words, _) = row.as_slice().expect("it is contiguous").as_chunks();
        place(panels, at, words.iter().copied().map(i32::from_le_bytes));
    })
}

/// Panels for `rows` of `length`, to which `add` has added each of those.
fn in_panels<T: Element>(
    name: &'static str,
    (rows, length): (usize, usize),
    add: impl Fn(&mut [T], usize),
) -> Result<ArrayD<T>> {
    let shape = [rows.div_ceil(PANEL) * length, PANEL];
    let mut array = aligned_zeros(&TensorInfo::output(name, T::DTYPE, &shape))?;
    let panels = array.as_slice_mut().expect("it is row-major");
    tilepipe_cpu::prefer_huge_pages(panels);
    (0..rows).for_each(|row| add(panels, row));
    Ok(array)
}

/// Writes the elements of row number `row` to its column of the `panels`.
fn place<T>(panels: &mut [T], row: usize, elements: impl ExactSizeIterator<Item = T>) {
    let panel = &mut panels[row / PANEL * PANEL * elements.len()..];
    for (line, element) in panel.chunks_exact_mut(PANEL).zip(elements) {
        line[row % PANEL] = element;
    }
}
