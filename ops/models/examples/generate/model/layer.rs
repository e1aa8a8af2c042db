//! One transformer layer.

use tilepipe::ndarray::{
    Array1, Array2, ArrayBase, ArrayRef2, ArrayView2, ArrayViewMut2, Axis, Ix2, Ix4, RawData, s,
};
use tilepipe::{
    Activation, Causal, Device, Float, KvCache, Matmul, PackedMatrix, Result, attention, cast,
    layer_norm, matmul_packed, rms_norm, rope, swiglu,
};

use super::Config;

const HEADS: Axis = Axis(1);

pub struct Layer<W> {
    pub attention_norm: Norm,
    pub query_key_value: Linear<W>,
    pub attention_out: Linear<W>,
    pub feed_forward_norm: Norm,
    pub up: FeedForward<W>,
    pub down: Linear<W>,
}

/// The first half of the feed-forward block.
pub enum FeedForward<W> {
    Gelu(Linear<W>),
    /// The gate and the up projection, side by side.
    SwiGlu(Linear<W>),
}

/// The cosines and sines of the tokens' positions.
pub type Angles<'a> = [ArrayView2<'a, f32>; 2];

impl<W: Float> Layer<W> {
    /// Advances `state.hidden` by this layer, and adds the tokens to `cache`.
    pub fn forward(
        &self,
        device: &impl Device,
        state: &mut State<ArrayViewMut2<'_, f32>>,
        cache: &mut KvCache<f32>,
        angles: Option<Angles<'_>>,
    ) -> Result<()> {
        self.attention_norm
            .run(device, &state.hidden, &mut state.normed)?;
        self.query_key_value
            .of(&state.normed)
            .run_into(device, &mut state.projected)?;
        attend(device, state, cache, angles)?;
        let attended = self
            .attention_out
            .of(&state.attended)
            .residual(&state.hidden);
        attended.run_into(device, &mut state.halfway)?;

        self.feed_forward_norm
            .run(device, &state.halfway, &mut state.normed)?;
        match &self.up {
            FeedForward::Gelu(up) => {
                let inner = up.of(&state.normed).activation(Activation::GeluTanh);
                inner.run_into(device, &mut state.inner)?;
            }
            FeedForward::SwiGlu(both) => {
                both.of(&state.normed)
                    .run_into(device, &mut state.gate_and_up)?;
                let (gate, up) = state
                    .gate_and_up
                    .view()
                    .split_at(Axis(1), state.inner.ncols());
                swiglu(gate, up).run_into(device, &mut state.inner)?;
            }
        }
        let result = self.down.of(&state.inner).residual(&state.halfway);
        result.run_into(device, &mut state.hidden)
    }
}

/// From `state.projected` to `state.attended`. Heads are views, so nothing is transposed.
fn attend(
    device: &impl Device,
    state: &mut State<ArrayViewMut2<'_, f32>>,
    cache: &mut KvCache<f32>,
    angles: Option<Angles<'_>>,
) -> Result<()> {
    let (_, key_heads, _, head_size) = cache.keys().dim();
    let out = by_head(state.attended.view_mut(), head_size);
    let projected = by_head(state.projected.view(), head_size);
    let (queries, rest) = projected.split_at(HEADS, out.len_of(HEADS));
    let (keys, values) = rest.split_at(HEADS, key_heads);

    let mut turned = by_head(state.turned.view_mut(), head_size);
    let queries = if let Some([cos, sin]) = angles {
        cache.append_with(cos.nrows(), |key_slots, value_slots| {
            rope(keys, cos, sin).run_into(device, key_slots)?;
            cast::<f32, _, _>(values).run_into(device, value_slots)
        })?;
        rope(queries, cos, sin).run_into(device, &mut turned)?;
        turned.view()
    } else {
        cache.append(device, keys, values)?;
        queries
    };
    attention(queries, cache.keys(), cache.values())
        .causal(Causal::BottomRight)
        .run_into(device, out)
}

/// Views `[tokens, heads × head_size]` as `[1, heads, tokens, head_size]`.
fn by_head<S: RawData>(rows: ArrayBase<S, Ix2>, head_size: usize) -> ArrayBase<S, Ix4> {
    let shape = (1, rows.nrows(), rows.ncols() / head_size, head_size);
    let tokens = rows
        .into_shape_with_order(shape)
        .expect("rows are contiguous and hold whole heads");
    tokens.permuted_axes([0, 2, 1, 3])
}

pub struct Linear<W> {
    pub weights: PackedMatrix<W>,
    pub bias: Option<Array1<f32>>,
}

impl<W: Float> Linear<W> {
    /// The op, so that the caller can fuse an activation or a residual into it.
    fn of<'a>(&'a self, x: &'a ArrayRef2<f32>) -> Matmul<'a, f32, Ix2> {
        let product = matmul_packed(x, &self.weights);
        match &self.bias {
            Some(bias) => product.bias(bias),
            None => product,
        }
    }
}

/// Layer norm if it has a bias, and RMS norm if not.
pub struct Norm {
    pub weight: Array1<f32>,
    pub bias: Option<Array1<f32>>,
    pub eps: f32,
}

impl Norm {
    pub fn run(
        &self,
        device: &impl Device,
        x: &ArrayRef2<f32>,
        out: &mut ArrayRef2<f32>,
    ) -> Result<()> {
        let norm = match &self.bias {
            Some(bias) => layer_norm(x, &self.weight).bias(bias),
            None => rms_norm(x, &self.weight),
        };
        norm.eps(self.eps).run_into(device, out)
    }
}

/// The activations, with a row for each token. All layers and steps use the same ones.
pub struct State<A> {
    pub hidden: A,
    pub normed: A,
    projected: A,
    turned: A,
    attended: A,
    halfway: A,
    gate_and_up: A,
    inner: A,
}

impl State<Array2<f32>> {
    pub fn new(config: &Config, tokens: usize) -> Self {
        let rows = |width| Array2::zeros((tokens, width));
        let heads = |count| rows(count * config.head_size());
        Self {
            hidden: rows(config.hidden_size),
            normed: rows(config.hidden_size),
            projected: heads(config.heads() + 2 * config.key_heads()),
            turned: heads(config.heads()),
            attended: heads(config.heads()),
            halfway: rows(config.hidden_size),
            gate_and_up: rows(2 * config.inner_size()),
            inner: rows(config.inner_size()),
        }
    }

    /// The rows of the first `tokens`.
    pub fn first(&mut self, tokens: usize) -> State<ArrayViewMut2<'_, f32>> {
        let rows = s![..tokens, ..];
        State {
            hidden: self.hidden.slice_mut(rows),
            normed: self.normed.slice_mut(rows),
            projected: self.projected.slice_mut(rows),
            turned: self.turned.slice_mut(rows),
            attended: self.attended.slice_mut(rows),
            halfway: self.halfway.slice_mut(rows),
            gate_and_up: self.gate_and_up.slice_mut(rows),
            inner: self.inner.slice_mut(rows),
        }
    }
}
