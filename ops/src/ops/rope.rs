//! Rotary position embedding.

use std::marker::PhantomData;

use ndarray::Array4;
use tilepipe_kernels as kernels;
use tilepipe_tile::{Float, Result, TensorInfo};

use crate::call::{Builtin, Definition, Input, Operand, Tensors, check, for_float, runnable};

/// Turns each pair `(a, b)` of `x` `[B, H, L, D]` into `(a cos - b sin, b cos + a sin)`.
///
/// `cos` and `sin` are `[P, R / 2]`, with a row for each position and a column for each pair. Pair
/// `i` is elements `i` and `i + R / 2`; elements from `R` on are copied. Token `l` uses row `l`, so
/// to continue a sequence, slice the tables or give [`positions`](Rope::positions).
///
/// ```
/// use tilepipe::ndarray::array;
///
/// let (cos, sin) = (array![[1.0f32], [0.0]], array![[0.0], [1.0]]);
/// let x = array![[[[1.0, 2.0, 3.0], [1.0, 2.0, 3.0]]]];
/// let out = tilepipe::rope(&x, &cos, &sin).run()?;
/// assert_eq!(out, array![[[[1.0, 2.0, 3.0], [-2.0, 1.0, 3.0]]]]);
/// # Ok::<(), tilepipe::Error>(())
/// ```
pub fn rope<'a, T: Float>(
    x: impl Input<'a, T>,
    cos: impl Input<'a, T>,
    sin: impl Input<'a, T>,
) -> Rope<'a, T> {
    Rope {
        x: x.into_operand("x"),
        tables: [cos.into_operand("cos"), sin.into_operand("sin")],
        positions: None,
        rotary_dim: None,
        is_interleaved: false,
        element: PhantomData,
    }
}

/// The op made by [`rope`].
#[derive(Debug)]
#[must_use = "an op does nothing until it is run"]
pub struct Rope<'a, T> {
    x: Operand<'a>,
    tables: [Operand<'a>; 2],
    positions: Option<Operand<'a>>,
    rotary_dim: Option<usize>,
    is_interleaved: bool,
    element: PhantomData<T>,
}

impl<'a, T: Float> Rope<'a, T> {
    /// The row of the tables for each token: `[B, L]`, each in `0..P`.
    pub fn positions(self, positions: impl Input<'a, i32>) -> Self {
        let positions = Some(positions.into_operand("positions"));
        Self { positions, ..self }
    }

    /// Makes pair `i` elements `2i` and `2i + 1`, as in GPT-J.
    pub fn interleaved(self, is_interleaved: bool) -> Self {
        Self {
            is_interleaved,
            ..self
        }
    }

    /// States `R`, so that tables of another width are refused.
    pub fn rotary_dim(self, size: usize) -> Self {
        let rotary_dim = Some(size);
        Self { rotary_dim, ..self }
    }
}

runnable!([T: Float] Rope<'_, T> => Array4<T>);

impl<T: Float> Definition for Rope<'_, T> {
    type Kernel = Builtin;

    fn outputs(&self) -> Result<Vec<TensorInfo>> {
        let [batch, _, length, head_size] = self.x.dims()?;
        let [cos, sin] = &self.tables;
        let [rows, pairs] = cos.dims()?;
        sin.require_shape(cos.shape())?;
        if let Some(size) = self.rotary_dim {
            check::option("rotary_dim", size, size.is_multiple_of(2), "even")?;
            cos.require_shape(&[rows, size / 2])?;
        }
        check::at_most("twice the columns of `cos`", 2 * pairs, head_size)?;
        match &self.positions {
            Some(positions) => {
                positions.require_shape(&[batch, length])?;
                positions.require_values_in(0..rows)?;
            }
            None => check::at_most("the length of `x`, which `cos` must cover,", length, rows)?,
        }
        Ok(vec![TensorInfo::output("out", T::DTYPE, self.x.shape())])
    }

    fn bind<'a>(&'a self, tensors: &mut Tensors<'a>) -> Result<Builtin> {
        let [_, heads, length, _] = self.x.dims()?;
        let [rows, pairs] = self.tables[0].dims()?;
        tensors.push(self.x.view());
        // In decoding, the heads stand in for tokens at one position, and so share a tile.
        let folds_heads = length == 1 && (self.positions.is_some() || rows == 1);
        if folds_heads {
            tensors
                .iter_mut()
                .for_each(|operand| _ = operand.swap_axes(1, 2));
        }
        let tokens = if folds_heads { heads } else { length };
        let rows = match &self.positions {
            Some(positions) => {
                tensors.push(positions.view());
                rows
            }
            None => rows.max(tokens),
        };
        for table in &self.tables {
            tensors.push(table.broadcast(&[rows, pairs])?);
        }
        Ok(for_float!(T::DTYPE, F => kernels::Rope::<F>::new().interleaved(self.is_interleaved)))
    }
}
