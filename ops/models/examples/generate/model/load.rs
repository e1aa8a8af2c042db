//! From a checkpoint's tensors to a [`Model`].

use tilepipe::ndarray::{Array, Array2, Axis, Dimension, IntoDimension, concatenate};
use tilepipe::{DType, Device, Float, pack_matrix};

use super::layer::{FeedForward, Layer, Linear, Norm};
use super::{Architecture, Config, Model, Result};
use crate::checkpoint::Checkpoint;

const GPT2_TOKENS: &str = "wte.weight";
const LLAMA_TOKENS: &str = "embed_tokens.weight";
const HEAD: &str = "lm_head.weight";

/// The type of the checkpoint's matrices.
pub fn stored_dtype(checkpoint: &Checkpoint) -> DType {
    let dtype = |name| checkpoint.dtype(&full_name(checkpoint, name));
    (dtype(GPT2_TOKENS).or(dtype(LLAMA_TOKENS))).unwrap_or(DType::F32)
}

/// Names have a prefix if the model was saved with its head.
fn full_name(checkpoint: &Checkpoint, name: &str) -> String {
    let mut names = ["transformer.", "model."]
        .into_iter()
        .map(|prefix| prefix.to_owned() + name);
    (names.find(|name| checkpoint.dtype(name).is_some())).unwrap_or_else(|| name.to_owned())
}

impl<W: Float> Model<W> {
    /// Reads the weights, casts the matrices to `W`, and packs them for `device`.
    pub fn load(config: Config, checkpoint: &Checkpoint, device: &impl Device) -> Result<Self> {
        let loader = Loader {
            config: &config,
            checkpoint,
            device,
        };
        let table = [config.vocab_size, config.hidden_size];
        let context = [config.max_position_embeddings, config.hidden_size];
        let numbers = 0..config.num_hidden_layers;
        let head = checkpoint.dtype(HEAD).map(|_| loader.tensor(HEAD, table));
        Ok(match config.model_type {
            Architecture::Gpt2 => Self {
                tokens: loader.tensor(GPT2_TOKENS, table)?,
                positions: Some(loader.tensor("wpe.weight", context)?),
                layers: numbers
                    .map(|number| loader.gpt2_layer(number))
                    .collect::<Result<_>>()?,
                final_norm: loader.norm("ln_f")?,
                head: head.transpose()?,
                config,
            },
            Architecture::Llama => Self {
                tokens: loader.tensor(LLAMA_TOKENS, table)?,
                positions: None,
                layers: numbers
                    .map(|number| loader.llama_layer(number))
                    .collect::<Result<_>>()?,
                final_norm: loader.norm("norm")?,
                head: head.transpose()?,
                config,
            },
        })
    }
}

struct Loader<'a, D> {
    config: &'a Config,
    checkpoint: &'a Checkpoint,
    device: &'a D,
}

impl<D: Device> Loader<'_, D> {
    fn gpt2_layer<W: Float>(&self, number: usize) -> Result<Layer<W>> {
        let (hidden, inner) = (self.config.hidden_size, self.config.inner_size());
        let linear = |name: &str, inputs, outputs| -> Result<Linear<W>> {
            let weights = self.tensor(&format!("h.{number}.{name}.weight"), [inputs, outputs])?;
            Ok(Linear {
                weights: pack_matrix(&weights).run_on(self.device)?,
                bias: Some(self.tensor(&format!("h.{number}.{name}.bias"), [outputs])?),
            })
        };
        Ok(Layer {
            attention_norm: self.norm(&format!("h.{number}.ln_1"))?,
            query_key_value: linear("attn.c_attn", hidden, 3 * hidden)?,
            attention_out: linear("attn.c_proj", hidden, hidden)?,
            feed_forward_norm: self.norm(&format!("h.{number}.ln_2"))?,
            up: FeedForward::Gelu(linear("mlp.c_fc", hidden, inner)?),
            down: linear("mlp.c_proj", inner, hidden)?,
        })
    }

    fn llama_layer<W: Float>(&self, number: usize) -> Result<Layer<W>> {
        let config = self.config;
        let (hidden, inner) = (config.hidden_size, config.inner_size());
        let [queries, keys] = [config.heads(), config.key_heads()]
            .map(|heads| heads.saturating_mul(config.head_size()));
        // Projections of one input become one matrix, and so one launch.
        let linear = |inputs, parts: &[(&str, usize)]| -> Result<Linear<W>> {
            let read = |&(name, outputs)| {
                self.tensor(
                    &format!("layers.{number}.{name}_proj.weight"),
                    [outputs, inputs],
                )
            };
            let parts: Vec<Array2<W>> = parts.iter().map(read).collect::<Result<_>>()?;
            let views: Vec<_> = parts.iter().map(|part| part.view()).collect();
            let weights = concatenate(Axis(0), &views)?;
            Ok(Linear {
                weights: pack_matrix(weights.t()).run_on(self.device)?,
                bias: None,
            })
        };
        let attention = [
            ("self_attn.q", queries),
            ("self_attn.k", keys),
            ("self_attn.v", keys),
        ];
        Ok(Layer {
            attention_norm: self.norm(&format!("layers.{number}.input_layernorm"))?,
            query_key_value: linear(hidden, &attention)?,
            attention_out: linear(queries, &[("self_attn.o", hidden)])?,
            feed_forward_norm: self.norm(&format!("layers.{number}.post_attention_layernorm"))?,
            up: FeedForward::SwiGlu(linear(hidden, &[("mlp.gate", inner), ("mlp.up", inner)])?),
            down: linear(inner, &[("mlp.down", hidden)])?,
        })
    }

    fn norm(&self, name: &str) -> Result<Norm> {
        let vector = |part| self.tensor(&format!("{name}.{part}"), [self.config.hidden_size]);
        let has_bias = self.config.model_type == Architecture::Gpt2;
        Ok(Norm {
            weight: vector("weight")?,
            bias: has_bias.then(|| vector("bias")).transpose()?,
            eps: self.config.layer_norm_epsilon,
        })
    }

    fn tensor<T: Float, S: IntoDimension>(&self, name: &str, shape: S) -> Result<Array<T, S::Dim>> {
        let (name, shape) = (full_name(self.checkpoint, name), shape.into_dimension());
        let tensor = self.checkpoint.tensor::<T, S::Dim>(&name)?;
        let (found, wanted) = (tensor.shape(), shape.slice());
        if found != wanted {
            return Err(
                format!("`{name}` is {found:?}, but config.json makes it {wanted:?}").into(),
            );
        }
        Ok(tensor)
    }
}
