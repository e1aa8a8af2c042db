//! Rows of a table, picked by index.

use super::prelude::*;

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
pub fn embedding<'a, T: Float, I: Index, D: Dimension>(
    table: impl Input<'a, T>,
    indices: impl Input<'a, I, Dim = D>,
) -> Embedding<'a, T, D::Larger> {
    let call = Call::of(EmbeddingOptions::DEFAULT);
    call.input("table", table).indices("indices", indices)
}

/// The op made by [`embedding`].
pub type Embedding<'a, T, D> = Call<'a, EmbeddingOptions, Array<T, D>>;

options! {
    /// The operator of [`embedding`].
    EmbeddingOptions { to: Option<DType> = None, }
}

impl<'a, T, D> Embedding<'a, T, D> {
    /// Gives the rows in the float type `O`.
    pub fn to<O: Float>(mut self) -> Embedding<'a, O, D> {
        self.operator.to = Some(O::DTYPE);
        self.returning()
    }
}

impl Operator for EmbeddingOptions {
    const INPUTS: &'static [Port] = &[
        Port::float("table"),
        Port::new("indices", PortKind::Indices("table", 0)),
    ];

    fn outputs(&self, inputs: &Inputs<'_>) -> Result<Vec<TensorInfo>> {
        let [_, width] = inputs["table"].dims()?;
        let shape = [inputs["indices"].shape(), &[width]].concat();
        Ok(vec![inputs["table"].output_as("out", self.to, &shape)?])
    }

    fn dispatch<L: Launcher>(&self, mut tensors: Tensors<'_>, to: &L) -> Result<L::Output> {
        tensors.add(&["table", "indices"]);
        let rank = tensors["indices"].rank();
        tensors["indices"].flatten(0..rank);
        tensors["out"].flatten(0..rank);
        with_element!(tensors.inputs()["table"].dtype(), T: Float => {
            to.launch(&kernels::Embedding::<T>::new(), tensors)
        })
    }
}
