//! Float weights to codes, scales and zero points.

use ndarray::Axis;
use tilepipe_tile::stages::CodeFormat;
use tilepipe_tile::{AnyView, Device, Element, with_view};

use crate::call::{AnyArray, Arrays, Data, Destination, Outputs};
use crate::ops::prelude::*;
use crate::{PackMatrix, QuantizedMatrix};

/// The weights in one launch. Where their layout makes a copy necessary, this bounds its size.
const CHUNK: usize = 1 << 20;

options! {
    /// How [`pack_matrix`](crate::pack_matrix) is to [quantise](PackMatrix::quantized) weights.
    Quantization {
        bits: usize = 8,
        group: usize = 32,
        zero_points: bool = false,
    }
}

impl Quantization {
    /// Codes of 8 bits, with a `bf16` scale for each 32: 8.5 bits for each weight.
    pub const fn int8() -> Self {
        Self::DEFAULT
    }

    /// Codes of 4 bits, with a `bf16` scale for each 32: 4.5 bits for each weight.
    pub const fn int4() -> Self {
        Self {
            bits: 4,
            ..Self::DEFAULT
        }
    }

    /// The weights along `K` that share a scale: a multiple of 32 that divides `K`.
    #[must_use]
    pub const fn group(self, group: usize) -> Self {
        Self { group, ..self }
    }

    /// Says whether each group gets a zero point, which takes a byte and lowers the error.
    #[must_use]
    pub const fn zero_points(self, zero_points: bool) -> Self {
        Self {
            zero_points,
            ..self
        }
    }

    /// The codes, scales and zero points of weights of `[N, K]`.
    fn parts(&self, [cols, inner]: [usize; 2]) -> Result<Vec<TensorInfo>> {
        let bytes = inner / self.format(inner)?.codes_in(DType::U8);
        let groups = [cols, inner / self.group];
        let mut parts = vec![
            TensorInfo::output("codes", DType::U8, &[cols, bytes]),
            TensorInfo::output("scales", DType::Bf16, &groups),
        ];
        parts.extend((self.zero_points).then(|| TensorInfo::output("zeros", DType::U8, &groups)));
        Ok(parts)
    }

    fn format(&self, inner: usize) -> Result<CodeFormat> {
        let format = CodeFormat::new(self.bits, self.group)?;
        check::multiple(("the inner length", inner), ("`group`", self.group))?;
        Ok(format)
    }
}

/// The command's `quantize_weights`, of `[N, K]`, whose outputs are the inputs of `matmul_quantized`.
impl Operator for Quantization {
    recorded_options!();

    const INPUTS: &'static [Port] = &[Port::float("weights")];

    fn outputs(&self, inputs: &Inputs<'_>) -> Result<Vec<TensorInfo>> {
        self.parts(inputs["weights"].dims()?)
    }

    fn dispatch<L: Launcher>(&self, mut tensors: Tensors<'_>, to: &L) -> Result<L::Output> {
        let format = CodeFormat::new(self.bits, self.group)?;
        let groups = tensors["scales"].flatten(0..2).shape()[0];
        tensors["codes"].reshape(&[groups, self.group / format.codes_in(DType::U8)]);
        if self.zero_points {
            tensors["zeros"].flatten(0..2);
        }
        tensors.add(&["weights"]);
        tensors["weights"].reshape(&[groups, self.group]);
        to.launch(&kernels::QuantizeWeights::new(format), tensors)
    }
}

impl<'a, W: Float> PackMatrix<'a, W> {
    /// Stores the weights as codes with scales. Call it after [`transposed`](Self::transposed).
    ///
    /// ```
    /// use tilepipe::{Quantization, ndarray::Array2};
    ///
    /// let weights = Array2::from_elem((3, 64), 0.5f32);
    /// let packed = tilepipe::pack_matrix(&weights).transposed(true).quantized(Quantization::int4()).run()?;
    /// assert_eq!(tilepipe::matmul_packed(&[1.0f32; 64], &packed).run()?.to_vec(), [32.0; 3]);
    /// # Ok::<(), tilepipe::Error>(())
    /// ```
    pub fn quantized(self, quantization: Quantization) -> QuantizeMatrix<'a> {
        QuantizeMatrix {
            is_transposed: self.operator.transposed(),
            inputs: self.inputs,
            quantization,
        }
    }
}

/// The builder made by [`PackMatrix::quantized`].
#[derive(Clone, Debug)]
#[must_use = "an op does nothing until it is run"]
pub struct QuantizeMatrix<'a> {
    inputs: Inputs<'a>,
    is_transposed: bool,
    quantization: Quantization,
}

impl QuantizeMatrix<'_> {
    /// Quantises and packs on the CPU.
    pub fn run(&self) -> Result<QuantizedMatrix> {
        self.run_on(&crate::Cpu::new())
    }

    /// Quantises on `device`, and packs in the layout that suits it. Any device can use the result.
    pub fn run_on(&self, device: &impl Device) -> Result<QuantizedMatrix> {
        self.inputs.require_types(Quantization::INPUTS)?;
        let weights = &self.inputs["weights"];
        let (count, [rows, cols]) = match *weights.shape() {
            [count, rows, cols] => (count, [rows, cols]),
            _ => (1, weights.dims()?),
        };
        let [inner, cols] = [[rows, cols], [cols, rows]][usize::from(self.is_transposed)];
        let format = self.quantization.format(inner)?;
        let mut parts = Arrays::allocate(&self.quantization.parts([count * cols, inner])?)?;
        let values = weights.require_values()?;
        let step = (CHUNK / inner.max(1)).max(1);
        for (matrix, first) in
            (0..count).flat_map(|it| (0..cols).step_by(step).map(move |n| (it, n)))
        {
            let end = cols.min(first + step);
            let chunk = with_view!(AnyView, &values, view => {
                let mut view = view.view();
                if view.ndim() == 3 {
                    view.index_axis_inplace(Axis(0), matrix);
                }
                if !self.is_transposed {
                    view.swap_axes(0, 1);
                }
                Element::erase(view.slice_axis_move(Axis(0), (first..end).into()))
            });
            let call = Call::<_, Arrays>::of(self.quantization.clone());
            let call = call.with("weights".into(), Some(Data::View(chunk)));
            let rows = matrix * cols + first..matrix * cols + end;
            call.run_into(device, RowsOf(&mut parts, rows))?;
        }
        let [codes, scales, zeros] = [0, 1, 2].map(|at| parts.arrays.get(at).map(AnyArray::view));
        let (codes, scales) = codes.zip(scales).expect("both are always made");
        QuantizedMatrix::of(
            format,
            [inner, count * cols],
            (codes, scales, zeros),
            device.chip(),
        )
    }
}

/// These rows of each of the arrays, as a call's outputs.
struct RowsOf<'a>(&'a mut Arrays, std::ops::Range<usize>);

impl<'a> Destination<'a, Arrays> for RowsOf<'a> {
    fn bind(self, outputs: &[TensorInfo], to: &mut Tensors<'a>) -> Result<()> {
        self.0.arrays.iter_mut().try_for_each(|array| {
            with_view!(AnyArray, array, array => {
                let rows = array.slice_axis_mut(Axis(0), self.1.clone().into());
                Destination::<ndarray::ArrayD<_>>::bind(rows, outputs, to)
            })
        })
    }
}
