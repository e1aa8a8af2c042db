//! Rows of a table, picked by index.

use std::marker::PhantomData;

use ndarray::{Array, Dimension};
use tilepipe_kernels as kernels;
use tilepipe_tile::{Float, Result, TensorInfo};

use crate::call::{Builtin, Definition, Input, Operand, Tensors, for_float, runnable};

/// The rows of `table` `[V, D]` at `indices` `[..]`, as `[.., D]`. Each index must be in `0..V`.
///
/// ```
/// use tilepipe::ndarray::array;
///
/// let table = array![[0.0f32, 1.0], [2.0, 3.0]];
/// assert_eq!(tilepipe::embedding(&table, &[1, 0]).run()?, array![[2.0, 3.0], [0.0, 1.0]]);
/// assert!(tilepipe::embedding(&table, &[2]).run().is_err());
/// # Ok::<(), tilepipe::Error>(())
/// ```
pub fn embedding<'a, T: Float, D: Dimension>(
    table: impl Input<'a, T>,
    indices: impl Input<'a, i32, Dim = D>,
) -> Embedding<'a, T, D::Larger> {
    Embedding {
        table: table.into_operand("table"),
        indices: indices.into_operand("indices"),
        output: PhantomData,
    }
}

/// The op made by [`embedding`].
#[derive(Debug)]
#[must_use = "an op does nothing until it is run"]
pub struct Embedding<'a, T, D> {
    table: Operand<'a>,
    indices: Operand<'a>,
    output: PhantomData<(T, D)>,
}

runnable!([T: Float, D: Dimension] Embedding<'_, T, D> => Array<T, D>);

impl<T: Float, D> Definition for Embedding<'_, T, D> {
    type Kernel = Builtin;

    fn outputs(&self) -> Result<Vec<TensorInfo>> {
        let [rows, width] = self.table.dims()?;
        self.indices.require_values_in(0..rows)?;
        let shape = [self.indices.shape(), &[width]].concat();
        Ok(vec![TensorInfo::output("out", T::DTYPE, &shape)])
    }

    fn bind<'a>(&'a self, tensors: &mut Tensors<'a>) -> Result<Builtin> {
        tensors.extend([&self.table, &self.indices]);
        for name in ["indices", "out"] {
            tensors[name].flatten(0..self.indices.rank());
        }
        Ok(for_float!(T::DTYPE, F => kernels::Embedding::<F>::new()))
    }
}
