//! One step of the whole model: from tokens to logits.

use tilepipe::ndarray::{Array2, ArrayRef2, ArrayViewMut2};
use tilepipe::{
    Float, PagedKvCache, PagedShape, Result, SequenceId, add, embedding, in_place, multiply,
};

use super::buffers::Buffers;
use super::layer::Step;
use super::matrix::Target;
use super::{Config, Model};

/// The tokens of a page of the cache.
const PAGE_SIZE: usize = 16;

/// A model with its cache, whose keys and values are `C`, and its activations.
pub struct Runner<'a, C> {
    model: &'a Model,
    on: Target<'a>,
    pub cache: PagedKvCache<C>,
    angles: Option<[Array2<f32>; 2]>,
    /// What passes from layer to layer.
    stream: Buffers,
    /// What a layer needs within itself.
    scratch: Buffers,
}

impl<'a, C: Float> Runner<'a, C> {
    /// Makes room for sequences of all these lengths at once.
    pub fn new(model: &'a Model, on: Target<'a>, lengths: &[usize]) -> Result<Self> {
        let (config, longest) = (&model.config, lengths.iter().copied().max().unwrap_or(0));
        let cache = PagedKvCache::new(PagedShape {
            layers: model.layers.len(),
            pages: lengths.iter().map(|len| len.div_ceil(PAGE_SIZE)).sum(),
            page_size: PAGE_SIZE,
            heads: config.key_heads(),
            key_size: config.head_size(),
            value_size: config.head_size(),
        })?;
        Ok(Self {
            model,
            on,
            cache,
            angles: (model.positions.is_none()).then(|| rotary_tables(config, longest)),
            stream: Buffers::default(),
            scratch: Buffers::default(),
        })
    }

    /// Gives the memory of the activations back. The next step takes only what it needs.
    pub fn free_buffers(&mut self) {
        (self.stream, self.scratch) = Default::default();
    }

    /// Adds `tokens` to the sequences, to each as many as its count. Gives the final states of the
    /// `wanted` ones, and the head that scores them.
    pub fn forward(
        &mut self,
        counts: &[(SequenceId, usize)],
        tokens: &[i32],
        wanted: &[usize],
    ) -> Result<(ArrayViewMut2<'_, f32>, Head<'_>)> {
        let (model, on, config) = (self.model, self.on, &self.model.config);
        let batch = &self.cache.append(on.device, counts)?;
        let step = Step {
            on,
            config,
            batch,
            angles: self.angles.as_ref(),
        };
        let (all, few) = (tokens.len(), wanted.len());
        let (width, heads) = (config.hidden_size, config.heads() * config.head_size());
        let shapes = [
            (all, width),
            (all, heads),
            (few, width),
            (few, heads),
            (few, width),
        ];
        let [
            mut hidden,
            mut attended,
            mut last_hidden,
            mut last_attended,
            mut normed,
        ] = self.stream.shaped(shapes);

        model.tokens.look_up(on, tokens, &mut hidden)?;
        if let Some(factor) = config.embedding_factor() {
            multiply(in_place(&hidden), factor).run_into(on.device, &mut hidden)?;
        }
        if let Some(table) = &model.positions {
            let [mut places] = self.scratch.rows(all, [width]);
            embedding(table, batch.positions()).run_into(on.device, &mut places)?;
            add(in_place(&hidden), &places).run_into(on.device, &mut hidden)?;
        }
        for layer in &model.layers {
            layer.attend(
                step,
                &mut self.cache,
                &hidden,
                &mut attended,
                &mut self.scratch,
            )?;
            if layer.number + 1 < model.layers.len() {
                layer.finish(step, &attended, &mut hidden, &mut self.scratch)?;
            } else {
                // Every key and value is now in the cache, so the other rows are of no more use.
                embedding(&hidden, wanted).run_into(on.device, &mut last_hidden)?;
                embedding(&attended, wanted).run_into(on.device, &mut last_attended)?;
                layer.finish(step, &last_attended, &mut last_hidden, &mut self.scratch)?;
            }
        }
        model.final_norm.run(on, &last_hidden, &mut normed)?;
        Ok((
            normed,
            Head {
                model,
                on,
                buffers: &mut self.scratch,
            },
        ))
    }
}

/// The model's last matrix, and room for its results.
pub struct Head<'a> {
    model: &'a Model,
    on: Target<'a>,
    buffers: &'a mut Buffers,
}

impl Head<'_> {
    /// `[rows, vocabulary]`: the score of each token as the next one.
    pub fn logits(&mut self, states: &ArrayRef2<f32>) -> Result<ArrayViewMut2<'_, f32>> {
        let Model {
            config,
            head,
            tokens,
            ..
        } = self.model;
        let [mut logits] = self.buffers.rows(states.nrows(), [config.vocab_size]);
        let product = head.as_ref().unwrap_or(tokens).of(self.on, states);
        product.run_into(self.on.device, &mut logits)?;
        Ok(logits)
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
