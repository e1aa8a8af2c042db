//! Routing tokens to the experts of a mixture, and their results back.

use ndarray::{Array1, Array2};

use super::prelude::*;

/// Sorts the pairs of a token and one of its `experts`, `[T, k]`, by expert, and within an expert
/// by token. Each expert must be in `0..count`. The result is `(starts, (tokens, places))`:
///
/// | Output | Shape | Holds | For |
/// |---|---|---|---|
/// | `starts` | `[count + 1]` | Each expert's first sorted row, and then `T·k` | [`grouped_matmul`](crate::grouped_matmul) |
/// | `tokens` | `[T·k]` | The token of each sorted row | [`embedding`](crate::embedding) |
/// | `places` | `[T, k]` | The sorted row of each pair | [`combine_experts`] |
///
/// ```
/// use tilepipe::ndarray::array;
///
/// let (starts, (tokens, places)) = tilepipe::group_by_expert(&array![[2, 0], [0, 1]], 3).run()?;
/// assert_eq!(starts, array![0, 2, 3, 4]);
/// assert_eq!(tokens, array![0, 1, 1, 0]);
/// assert_eq!(places, array![[3, 0], [1, 2]]);
/// # Ok::<(), tilepipe::Error>(())
/// ```
pub fn group_by_expert<'a, I: Index>(
    experts: impl Input<'a, I>,
    count: usize,
) -> GroupByExpert<'a> {
    Call::of(GroupByExpertOptions { count }).indices("experts", experts)
}

/// The op made by [`group_by_expert`].
pub type GroupByExpert<'a> =
    Call<'a, GroupByExpertOptions, (Array1<i32>, (Array1<i32>, Array2<i32>))>;

options! {
    /// The operator of [`group_by_expert`].
    GroupByExpertOptions {
        count: usize = 0,
    }
}

impl Operator for GroupByExpertOptions {
    recorded_options!();

    const INPUTS: &'static [Port] = &[Port::new("experts", PortKind::Counts)];

    fn outputs(&self, inputs: &Inputs<'_>) -> Result<Vec<TensorInfo>> {
        let ([tokens, choices], most) = (
            inputs["experts"].dims()?,
            kernels::GroupByExpert::MOST_PAIRS,
        );
        check::option(
            "count",
            self.count,
            self.count > 0,
            "the number of experts, at least 1",
        )?;
        check::at_most("the number of experts", self.count, most)?;
        check::at_most("the number of pairs", tokens * choices, most)?;
        check::values_in(&inputs["experts"], 0..self.count)?;
        Ok(vec![
            TensorInfo::output("starts", DType::I32, &[self.count + 1]),
            TensorInfo::output("tokens", DType::I32, &[tokens * choices]),
            TensorInfo::output("places", DType::I32, &[tokens, choices]),
        ])
    }

    fn dispatch<L: Launcher>(&self, mut tensors: Tensors<'_>, to: &L) -> Result<L::Output> {
        tensors.add(&["experts"]);
        let choices = tensors["experts"].shape()[1];
        tensors["experts"].flatten(0..2);
        tensors["places"].flatten(0..2);
        tensors["tokens"].insert_axis(1);
        to.launch(&kernels::GroupByExpert::new(choices), tensors)
    }
}

/// Each token's weighted sum of its experts' results: `out[t] = Σ weights[t, j] * rows[places[t, j]]`,
/// in f32 over the `k` values of `j`.
///
/// `rows` is `[R, D]`, `places` and `weights` are `[T, k]`, and each place must be in `0..R`.
///
/// ```
/// use tilepipe::ndarray::array;
///
/// let rows = array![[1.0f32, 2.0], [10.0, 20.0]];
/// let y = tilepipe::combine_experts(&rows, &array![[1, 0]], &array![[0.5, 2.0]]).run()?;
/// assert_eq!(y, array![[7.0, 14.0]]);
/// # Ok::<(), tilepipe::Error>(())
/// ```
pub fn combine_experts<'a, T: Float, I: Index>(
    rows: impl Input<'a, T>,
    places: impl Input<'a, I>,
    weights: impl Input<'a, T>,
) -> CombineExperts<'a, T> {
    let call = Call::of(CombineExpertsOptions::DEFAULT).input("rows", rows);
    call.indices("places", places).input("weights", weights)
}

/// The op made by [`combine_experts`].
pub type CombineExperts<'a, T> = Call<'a, CombineExpertsOptions, Array2<T>>;

options! {
    /// The operator of [`combine_experts`].
    CombineExpertsOptions {}
}

impl<'a, T: Float> CombineExperts<'a, T> {
    /// Adds `residual`, `[T, D]`.
    pub fn residual(self, residual: impl Input<'a, T>) -> Self {
        self.input("residual", residual)
    }
}

impl Operator for CombineExpertsOptions {
    const INPUTS: &'static [Port] = &[
        Port::float("rows"),
        Port::new("places", PortKind::Indices("rows", 0)),
        Port::float("weights"),
        Port::float("residual").optional().in_place_of("out"),
    ];

    fn outputs(&self, inputs: &Inputs<'_>) -> Result<Vec<TensorInfo>> {
        let ([_, width], [tokens, choices]) = (inputs["rows"].dims()?, inputs["places"].dims()?);
        check::option(
            "the number of places for a token",
            choices,
            choices > 0,
            "at least 1",
        )?;
        inputs.require_shape("weights", &[tokens, choices])?;
        inputs.require_shape("residual", &[tokens, width])?;
        Ok(vec![inputs["rows"].output("out", &[tokens, width])])
    }

    fn dispatch<L: Launcher>(&self, mut tensors: Tensors<'_>, to: &L) -> Result<L::Output> {
        tensors.add(&["rows", "places", "weights", "residual"]);
        let choices = tensors["places"].shape()[1];
        tensors["places"].flatten(0..2);
        tensors["weights"].flatten(0..2);
        with_element!(tensors.inputs()["rows"].dtype(), T: Float => {
            to.launch(&kernels::CombineExperts::<T>::new(choices), tensors)
        })
    }
}
