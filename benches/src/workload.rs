//! A case with its tensors, as a user would call it: plain ndarray arrays, and a reused output.

use ndarray::{Array, Dimension, IntoDimension};
use tilepipe::{Activation, Causal, Cpu, Float, bf16, tile::with_element};

use crate::timing::Run;
use crate::{Case, Op, Result};

/// One call of an op, ready to be repeated.
pub struct Workload(Run<'static>);

impl Workload {
    /// Allocates the inputs and the output, and packs the weights that a model would pack.
    pub fn new(case: Case) -> Result<Self> {
        with_element!(case.dtype, F: Float => prepare::<F>(case.op)).map(Self)
    }

    /// Calls the op once.
    pub fn run(&mut self) -> Result {
        self.0()
    }

    pub(crate) fn into_run(self) -> Run<'static> {
        self.0
    }
}

/// Values between -1 and 1, the same in every run.
pub(crate) fn random<T: Float, D: Dimension>(shape: impl IntoDimension<Dim = D>) -> Array<T, D> {
    let mut generator = fastrand::Rng::with_seed(1);
    Array::from_shape_simple_fn(shape, || T::narrow(2.0 * generator.f32() - 1.0))
}

/// A run that builds `$op` and writes it to one output of `$shape`.
macro_rules! into_output {
    ($shape:expr, $op:expr) => {{
        let mut out = random::<T, _>($shape);
        Ok(Box::new(move || Ok($op.run_into(&Cpu::new(), &mut out)?)))
    }};
}

fn prepare<T: Float>(op: Op) -> Result<Run<'static>> {
    match op {
        Op::Attention(sizes) => attention::<T>(sizes, Causal::None),
        Op::CausalAttention([batch, heads, kv_heads, tokens, size]) => attention::<T>(
            [batch, heads, kv_heads, tokens, tokens, size],
            Causal::TopLeft,
        ),
        Op::Matmul([rows, inner, cols]) => {
            let [a, b] = [[rows, inner], [inner, cols]].map(random::<T, _>);
            into_output!([rows, cols], tilepipe::matmul(&a, &b))
        }
        Op::MatmulBiasGelu([rows, inner, cols]) => {
            let (a, bias) = (random::<T, _>([rows, inner]), random([cols]));
            let weights = tilepipe::pack_matrix(&random::<T, _>([inner, cols])).run()?;
            into_output!(
                [rows, cols],
                tilepipe::matmul_packed(&a, &weights)
                    .bias(&bias)
                    .activation(Activation::Gelu)
            )
        }
        Op::MatmulInt8([rows, inner, cols]) => {
            let codes = |shape| random::<f32, _>(shape).mapv(|value| (127.0 * value) as i8);
            let [a, b] = [[rows, inner], [cols, inner]].map(codes);
            let [a_scales, b_scales] = [[rows], [cols]].map(random::<f32, _>);
            into_output!(
                [rows, cols],
                tilepipe::matmul_int8::<T>(&a, b.t(), &a_scales, &b_scales)
            )
        }
        Op::MatmulQuantized([bits, inner, cols]) => {
            let a = random::<T, _>([1, inner]);
            let codes =
                Array::from_shape_fn([cols, inner * bits / 8], |(row, col)| (row ^ col) as u8);
            let scales = random::<bf16, _>([cols, inner / 32]);
            let weights = tilepipe::pack_codes(&codes, &scales, bits).run()?;
            into_output!([1, cols], tilepipe::matmul_packed(&a, &weights))
        }
        Op::BatchedMatmul([count, rows, inner, cols]) => {
            let [a, b] = [[count, rows, inner], [count, inner, cols]].map(random::<T, _>);
            into_output!([count, rows, cols], tilepipe::matmul(&a, &b))
        }
        Op::ChannelSoftmax([channels, height, width]) => {
            let x = random::<T, _>([1, channels, height, width]);
            into_output!(x.raw_dim(), tilepipe::softmax(&x).axis(1))
        }
        Op::Conv(sizes) => convolution::<T>(sizes),
        Op::Softmax(shape) => {
            let x = random::<T, _>(shape);
            into_output!(shape, tilepipe::softmax(&x))
        }
        Op::LayerNorm(shape) => {
            let (x, [weight, bias]) = (random::<T, _>(shape), [[shape[1]]; 2].map(random));
            into_output!(shape, tilepipe::layer_norm(&x, &weight).bias(&bias))
        }
        Op::RmsNorm(shape) => {
            let (x, weight) = (random::<T, _>(shape), random([shape[1]]));
            into_output!(shape, tilepipe::rms_norm(&x, &weight))
        }
        Op::Swiglu(shape) => {
            let [gate, up] = [shape; 2].map(random::<T, _>);
            into_output!(shape, tilepipe::swiglu(&gate, &up))
        }
        Op::Add(shape) => {
            let [a, b] = [shape; 2].map(random::<T, _>);
            into_output!(shape, tilepipe::add(&a, &b))
        }
    }
}

fn attention<T: Float>(sizes: [usize; 6], causal: Causal) -> Result<Run<'static>> {
    let [batch, heads, kv_heads, queries, keys, size] = sizes;
    let q = random::<T, _>([batch, heads, queries, size]);
    let [k, v] = [[batch, kv_heads, keys, size]; 2].map(random);
    into_output!(q.raw_dim(), tilepipe::attention(&q, &k, &v).causal(causal))
}

fn convolution<T: Float>(sizes: [usize; 5]) -> Result<Run<'static>> {
    let [batch, channels, height, width, filters] = sizes;
    let (x, bias) = (
        random::<T, _>([batch, channels, height, width]),
        random([filters]),
    );
    let residual = random([batch, filters, height, width]);
    let weights = tilepipe::pack_filters(&random::<T, _>([filters, channels, 3, 3])).run()?;
    into_output!(
        residual.raw_dim(),
        tilepipe::conv2d_packed(&x, &weights)
            .padding([1; 4])
            .bias(&bias)
            .residual(&residual)
            .residual_first(true)
            .activation(Activation::Relu)
    )
}
