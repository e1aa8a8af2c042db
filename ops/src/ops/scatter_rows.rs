//! Rows written to a table, by index.

use super::prelude::*;

/// `table` `[S, ..]` with its row `indices[t]` replaced by `rows[t]`, for `rows` `[T, ..]` of any
/// float type. An index of -1 skips its row. Any other must be in `0..S`, and must not repeat.
///
/// Give the table [`in_place`](crate::in_place), and only those rows are touched:
///
/// ```
/// use tilepipe::{Cpu, in_place, ndarray::{Array2, array}};
///
/// let (mut table, rows) = (Array2::<f32>::zeros((3, 2)), array![[1.0f32, 2.0], [3.0, 4.0]]);
/// tilepipe::scatter_rows(in_place(&table), &rows, &[2, -1]).run_into(&Cpu::new(), &mut table)?;
/// assert_eq!(table, array![[0.0, 0.0], [0.0, 0.0], [1.0, 2.0]]);
/// # Ok::<(), tilepipe::Error>(())
/// ```
pub fn scatter_rows<'a, T: Float, R: Float, I: Index, D: Dimension>(
    table: impl Input<'a, T, Dim = D>,
    rows: impl Input<'a, R>,
    indices: impl Input<'a, I>,
) -> ScatterRows<'a, T, D> {
    let call = Call::of(ScatterRowsOptions::DEFAULT).input("table", table);
    call.input("rows", rows).indices("indices", indices)
}

/// The op made by [`scatter_rows`].
pub type ScatterRows<'a, T, D> = Call<'a, ScatterRowsOptions, Array<T, D>>;

options! {
    /// The operator of [`scatter_rows`].
    ScatterRowsOptions {}
}

impl Operator for ScatterRowsOptions {
    const INPUTS: &'static [Port] = &[
        Port::float("table").in_place_of("out"),
        Port::new("rows", PortKind::AnyFloat),
        Port::new("indices", PortKind::Slots("table")),
    ];

    fn outputs(&self, inputs: &Inputs<'_>) -> Result<Vec<TensorInfo>> {
        let (table, [count]) = (&inputs["table"], inputs["indices"].dims()?);
        let row = &table.shape()[table.axis(0)? + 1..];
        inputs.require_shape("rows", &[&[count], row].concat())?;
        Ok(vec![table.output("out", table.shape())])
    }

    fn dispatch<L: Launcher>(&self, mut tensors: Tensors<'_>, to: &L) -> Result<L::Output> {
        let table = &tensors.inputs()["table"];
        tensors.add(&["table", "rows"]);
        // The kernel takes a row as `[H, C]`, so that the heads of a cache may lie far apart.
        if table.rank() == 1 {
            tensors.each(|operand| operand.insert_axis(1));
        }
        let last = tensors.collapse(1..table.rank().max(2));
        tensors.each(|operand| operand.flatten(1..last));
        tensors["rows"].swap_axes(0, 1);
        tensors.add(&["indices"]);
        with_element!(table.dtype(), T: Float => to.launch(&kernels::ScatterRows::<T>::new(), tensors))
    }
}
