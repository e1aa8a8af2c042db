//! One text being continued.

use tilepipe::ndarray::{Array2, ArrayView1, aview_mut1, s};
use tilepipe::{Device, Float, KvCache, add, argmax, cast, embedding, matmul_mixed};

use super::layer::State;
use super::{Config, Model, Result};

/// A longer prompt goes through the layers in pieces, which bounds the activations.
const MOST_TOKENS_AT_ONCE: usize = 512;

/// The caches and activations of one text. All are allocated up front.
pub struct Sequence<'a, W, D> {
    model: &'a Model<W>,
    device: &'a D,
    len: usize,
    caches: Vec<KvCache<f32>>,
    angles: Option<[Array2<f32>; 2]>,
    embedded: Array2<W>,
    state: State<Array2<f32>>,
    logits: Array2<f32>,
}

impl<'a, W: Float, D: Device> Sequence<'a, W, D> {
    /// An empty text with room for `capacity` tokens.
    pub fn new(model: &'a Model<W>, device: &'a D, capacity: usize) -> Result<Self> {
        let config = &model.config;
        let most = config.max_position_embeddings;
        if capacity > most {
            return Err(format!("that makes {capacity} tokens, but the model takes {most}").into());
        }
        let cache = |_| KvCache::new([1, config.key_heads(), capacity, config.head_size()]);
        let rows = capacity.clamp(1, MOST_TOKENS_AT_ONCE);
        Ok(Self {
            model,
            device,
            len: 0,
            caches: model
                .layers
                .iter()
                .map(cache)
                .collect::<tilepipe::Result<_>>()?,
            angles: model
                .positions
                .is_none()
                .then(|| rotary_tables(config, capacity)),
            embedded: Array2::default((rows, config.hidden_size)),
            state: State::new(config, rows),
            logits: Array2::zeros((1, config.vocab_size)),
        })
    }

    /// Appends `tokens`, and returns the likeliest next one.
    pub fn feed(&mut self, tokens: &[i32]) -> Result<i32> {
        let mut rows = 0;
        for piece in tokens.chunks(self.embedded.nrows()) {
            self.advance(piece)?;
            rows = piece.len();
        }
        self.score(rows.checked_sub(1).ok_or("the prompt is empty")?)?;
        let mut best = [0];
        argmax(&self.logits).run_into(self.device, aview_mut1(&mut best))?;
        Ok(best[0])
    }

    /// The score of each token as the next one.
    pub fn logits(&self) -> ArrayView1<'_, f32> {
        self.logits.row(0)
    }

    fn advance(&mut self, tokens: &[i32]) -> tilepipe::Result<()> {
        let (model, device) = (self.model, self.device);
        let places = s![self.len..self.len + tokens.len(), ..];
        let mut state = self.state.first(tokens.len());
        let mut embedded = self.embedded.slice_mut(s![..tokens.len(), ..]);
        embedding(&model.tokens, tokens).run_into(device, &mut embedded)?;
        let widened = cast::<f32, _, _>(&embedded);
        if let Some(positions) = &model.positions {
            widened.run_into(device, &mut state.normed)?;
            add(&state.normed, positions.slice(places)).run_into(device, &mut state.hidden)?;
        } else {
            widened.run_into(device, &mut state.hidden)?;
        }
        let angles =
            (self.angles.as_ref()).map(|[cos, sin]| [cos.slice(places), sin.slice(places)]);
        for (layer, cache) in model.layers.iter().zip(&mut self.caches) {
            layer.forward(device, &mut state, cache, angles)?;
        }
        self.len += tokens.len();
        Ok(())
    }

    /// Fills `logits` from one row of the activations.
    fn score(&mut self, row: usize) -> tilepipe::Result<()> {
        let (model, device, last) = (self.model, self.device, s![row..=row, ..]);
        let mut normed = self.state.normed.slice_mut(last);
        model
            .final_norm
            .run(device, &self.state.hidden.slice(last), &mut normed)?;
        // One row reads a transposed matrix at full speed, so the table needs no packed twin.
        let head = model.head.as_ref().unwrap_or(&model.tokens);
        matmul_mixed(&normed, head.t()).run_into(device, &mut self.logits)
    }
}

/// The constant tables of RoPE: the cosine and sine of each pair's angle at each position.
fn rotary_tables(config: &Config, positions: usize) -> [Array2<f32>; 2] {
    let (pairs, theta) = (config.head_size() / 2, config.rope_theta());
    [f64::cos, f64::sin].map(|function| {
        Array2::from_shape_fn((positions, pairs), |(position, pair)| {
            function(position as f64 * theta.powf(-(pair as f64) / pairs as f64)) as f32
        })
    })
}
