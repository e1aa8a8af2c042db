//! One transformer layer, on a ragged batch: each token is a row, whichever sequence it is from.

use tilepipe::ndarray::{Array1, Array2, ArrayBase, ArrayRef2, Axis, Ix2, Ix3, RawData};
use tilepipe::{
    Activation, Float, Matmul, PagedBatch, PagedKvCache, Result, in_place, layer_norm,
    paged_attention, ragged_rope, rms_norm, swiglu,
};

use super::Config;
use super::buffers::Buffers;
use super::experts::Experts;
use super::matrix::{Matrix, Target};

const HEADS: Axis = Axis(1);

pub struct Layer {
    /// Its place in the model, and so in the cache.
    pub number: usize,
    pub attention_norm: Norm,
    pub query_key_value: Linear,
    pub attention_out: Linear,
    pub feed_forward_norm: Norm,
    pub feed_forward: FeedForward,
}

pub enum FeedForward {
    Gelu {
        up: Linear,
        down: Linear,
    },
    /// The gate and the up projection are one matrix.
    SwiGlu {
        gate_and_up: Linear,
        down: Linear,
    },
    Experts(Experts),
}

/// What all layers need to know about a step.
#[derive(Clone, Copy)]
pub struct Step<'a> {
    pub on: Target<'a>,
    pub config: &'a Config,
    pub batch: &'a PagedBatch,
    /// The cosines and sines of all positions, unless the model has learned its positions.
    pub angles: Option<&'a [Array2<f32>; 2]>,
}

impl Layer {
    /// Adds the tokens of `hidden` to the cache, and fills `attended`.
    pub fn attend<C: Float>(
        &self,
        Step {
            on,
            config,
            batch,
            angles,
        }: Step<'_>,
        cache: &mut PagedKvCache<C>,
        hidden: &ArrayRef2<f32>,
        attended: &mut ArrayRef2<f32>,
        buffers: &mut Buffers,
    ) -> Result<()> {
        let (tokens, size, heads) = (hidden.nrows(), config.head_size(), config.heads());
        let turning = heads + config.key_heads();
        let widths = [
            hidden.ncols(),
            (turning + config.key_heads()) * size,
            turning * size,
        ];
        let [mut normed, mut projected, turned] = buffers.rows(tokens, widths);
        self.attention_norm.run(on, hidden, &mut normed)?;
        (self.query_key_value.of(on, &normed)).run_into(on.device, &mut projected)?;

        // Heads are views, and those of the queries and keys turn in one launch.
        let (mut queries_and_keys, values) =
            by_head(projected.view(), size).split_at(HEADS, turning);
        let mut turned = by_head(turned, size);
        if let Some([cos, sin]) = angles {
            ragged_rope(queries_and_keys, cos, sin, batch.positions())
                .run_into(on.device, &mut turned)?;
            queries_and_keys = turned.view();
        }
        let (queries, keys) = queries_and_keys.split_at(HEADS, heads);
        cache.write(on.device, self.number, batch, keys, values)?;

        let (keys, values) = cache.layer(self.number)?;
        paged_attention(
            queries,
            keys,
            values,
            batch.block_table(),
            batch.q_starts(),
            batch.kv_lens(),
        )
        .scale(config.attention_scale())
        .run_into(on.device, by_head(attended.view_mut(), size))
    }

    /// Adds the attention's result to `hidden`, and then the feed-forward block's. No row needs
    /// another here.
    pub fn finish(
        &self,
        Step { on, config, .. }: Step<'_>,
        attended: &ArrayRef2<f32>,
        hidden: &mut ArrayRef2<f32>,
        buffers: &mut Buffers,
    ) -> Result<()> {
        self.attention_out.add_to(on, attended, hidden)?;
        let (norm, size) = (&self.feed_forward_norm, config.inner_size());
        let (tokens, width) = hidden.dim();
        match &self.feed_forward {
            FeedForward::Gelu { up, down } => {
                let [mut normed, mut inner] = buffers.rows(tokens, [width, size]);
                norm.run(on, hidden, &mut normed)?;
                let product = up.of(on, &normed).activation(Activation::GeluTanh);
                product.run_into(on.device, &mut inner)?;
                down.add_to(on, &inner, hidden)
            }
            FeedForward::SwiGlu { gate_and_up, down } => {
                let [mut normed, mut both, mut inner] =
                    buffers.rows(tokens, [width, 2 * size, size]);
                norm.run(on, hidden, &mut normed)?;
                gate_and_up.of(on, &normed).run_into(on.device, &mut both)?;
                let (gate, up) = both.view().split_at(Axis(1), size);
                swiglu(gate, up).run_into(on.device, &mut inner)?;
                down.add_to(on, &inner, hidden)
            }
            FeedForward::Experts(experts) => experts.add_to(on, config, norm, hidden, buffers),
        }
    }
}

/// Views `[tokens, heads × size]` as `[tokens, heads, size]`.
fn by_head<S: RawData>(rows: ArrayBase<S, Ix2>, size: usize) -> ArrayBase<S, Ix3> {
    let shape = (rows.nrows(), rows.ncols() / size, size);
    (rows.into_shape_with_order(shape)).expect("rows are contiguous and hold whole heads")
}

pub struct Linear {
    pub weights: Matrix,
    pub bias: Option<Array1<f32>>,
}

impl Linear {
    fn of<'a>(&'a self, on: Target<'_>, x: &'a ArrayRef2<f32>) -> Matmul<'a, f32, Ix2> {
        self.weights.of(on, x).bias(&self.bias)
    }

    fn add_to(&self, on: Target<'_>, x: &ArrayRef2<f32>, sum: &mut ArrayRef2<f32>) -> Result<()> {
        (self.of(on, x).residual(in_place(&*sum))).run_into(on.device, sum)
    }
}

/// Layer norm if it has a bias, and RMS norm if not.
pub struct Norm {
    pub weight: Array1<f32>,
    pub bias: Option<Array1<f32>>,
    pub eps: f32,
}

impl Norm {
    pub fn run(&self, on: Target<'_>, x: &ArrayRef2<f32>, out: &mut ArrayRef2<f32>) -> Result<()> {
        let norm = match &self.bias {
            Some(bias) => layer_norm(x, &self.weight).bias(bias),
            None => rms_norm(x, &self.weight),
        };
        norm.eps(self.eps).run_into(on.device, out)
    }
}
