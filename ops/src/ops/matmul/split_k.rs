//! A product whose inner axis is shared among cores.

use tilepipe_kernels::WeightLayout;

use super::factors::Factors;
use crate::ops::prelude::*;

/// `a · b` as f32, with the inner axis cut into `parts` that cores add to the result atomically.
///
/// It keeps every core busy when the result is small and `K` is long. The order of the additions
/// is not fixed, so the last bits can differ between runs. Shapes are as for
/// [`matmul`](crate::matmul).
///
/// ```
/// use tilepipe::ndarray::{Array2, array};
///
/// let a = Array2::<f32>::ones((1, 4096));
/// assert_eq!(tilepipe::matmul_split_k(&a, a.t(), 8).run()?, array![[4096.0]]);
/// # Ok::<(), tilepipe::Error>(())
/// ```
pub fn matmul_split_k<'a, T: Float, A: DimMax<B> + Dimension, B: Dimension>(
    a: impl Input<'a, T, Dim = A>,
    b: impl Input<'a, T, Dim = B>,
    parts: usize,
) -> SplitKMatmul<'a, <A as DimMax<B>>::Output> {
    let mut options = SplitKOptions::DEFAULT;
    options.parts = parts;
    Call::of(options).input("a", a).input("b", b)
}

/// The op made by [`matmul_split_k`].
pub type SplitKMatmul<'a, D> = Call<'a, SplitKOptions, Array<f32, D>>;

options! {
    /// The operator of [`matmul_split_k`].
    SplitKOptions {
        transpose_a: bool = false,
        transpose_b: bool = false,
        parts: usize = 8,
    }
}

impl<D> SplitKMatmul<'_, D> {
    setters! {
        /// Swaps the last two axes of `a` first.
        transpose_a: bool;
        /// Swaps the last two axes of `b` first.
        transpose_b: bool;
    }
}

impl SplitKOptions {
    fn factors(&self) -> Factors {
        Factors {
            transposes: [self.transpose_a, self.transpose_b],
            packed_shape: None,
        }
    }
}

impl Operator for SplitKOptions {
    const INPUTS: &'static [Port] = &[Port::float("a"), Port::float("b")];

    recorded_options!();

    fn outputs(&self, inputs: &Inputs<'_>) -> Result<Vec<TensorInfo>> {
        check::option("parts", self.parts, self.parts > 0, "at least 1")?;
        let shape = self.factors().product_shape(inputs)?;
        Ok(vec![TensorInfo::output("out", DType::F32, shape.slice())])
    }

    fn dispatch<L: Launcher>(&self, mut tensors: Tensors<'_>, to: &L) -> Result<L::Output> {
        let (transpose_a, layout) = self.factors().add_to(&mut tensors);
        with_element!(tensors.inputs()["a"].dtype(), T: Float => {
            let kernel = kernels::SplitKMatmul::<T>::new(self.parts).transpose_a(transpose_a);
            to.launch(&kernel.transpose_b(layout == WeightLayout::Transposed), tensors)
        })
    }
}
