//! Conversion between float types.

use super::prelude::*;

/// `x` in the float type `To`, rounded to nearest with ties to even. With one type it is a copy.
///
/// ```
/// use tilepipe::{bf16, ndarray::Array1};
///
/// let narrow: Array1<bf16> = tilepipe::cast(&[1.0f32, 257.0]).run()?;
/// assert_eq!(tilepipe::cast::<f32, _, _>(&narrow).run()?.to_vec(), [1.0, 256.0]);
/// # Ok::<(), tilepipe::Error>(())
/// ```
pub fn cast<'a, To: Float, T: Float, D: Dimension>(
    x: impl Input<'a, T, Dim = D>,
) -> Cast<'a, To, D> {
    Call::of(CastOptions { to: To::DTYPE }).input("x", x)
}

/// The op made by [`cast`].
pub type Cast<'a, To, D> = Call<'a, CastOptions, Array<To, D>>;

options! {
    /// The operator of [`cast`].
    CastOptions { to: DType = DType::F32, }
}

impl Operator for CastOptions {
    const INPUTS: &'static [Port] = &[Port::float("x")];

    fn outputs(&self, inputs: &Inputs<'_>) -> Result<Vec<TensorInfo>> {
        check::option("to", self.to, self.to.is_float(), "f32, f16 or bf16")?;
        let out = TensorInfo::output("out", self.to, inputs["x"].shape());
        Ok(vec![out])
    }

    fn dispatch<L: Launcher>(&self, mut tensors: Tensors<'_>, to: &L) -> Result<L::Output> {
        tensors.add_elementwise(&["x"])?;
        with_element!(tensors.inputs()["x"].dtype(), From: Float => {
            with_element!(self.to, To: Float => to.launch(&kernels::Cast::<From, To>::new(), tensors))
        })
    }
}
