//! From a checkpoint's tensors to a [`Model`].

use bytemuck::Pod;
use tilepipe::ndarray::{Array, Array2, Axis, Dimension, IntoDimension, IxDyn};
use tilepipe::tile::with_element;
use tilepipe::{AnyDevice, DType, Device, Float, PackedMatrix, Quantization, divide, pack_matrix};

use super::experts::Experts;
use super::layer::{FeedForward, Layer, Linear, Norm};
use super::matrix::{Matrix, Weights};
use super::{Architecture, Config, Model, Result, Shards};

const HEAD: &str = "lm_head.weight";

impl Model {
    /// Reads the weights, and packs them for `device` as `weights`, or else as they are stored.
    pub fn load(
        config: Config,
        shards: &Shards,
        weights: Option<Weights>,
        device: &AnyDevice,
    ) -> Result<Self> {
        let is_gpt2 = config.model_type == Architecture::Gpt2;
        let (tokens, final_norm) = match is_gpt2 {
            true => ("wte.weight", "ln_f"),
            false => ("embed_tokens.weight", "norm"),
        };
        let (shard, name) = shards.find(tokens)?;
        let stored = shard.dtype(&name).unwrap_or(DType::F32);
        // An Ascend cube multiplies only operands of one type.
        let weights = weights.unwrap_or(
            match (device.chip().multiplies(DType::F32, stored), stored) {
                (true, DType::F16) => Weights::F16,
                (true, DType::Bf16) => Weights::Bf16,
                _ => Weights::F32,
            },
        );
        let loader = Loader {
            config: &config,
            shards,
            device,
            stored,
            weights,
        };

        let layer = |number| match is_gpt2 {
            true => loader.gpt2_layer(number),
            false => loader.llama_layer(number),
        };
        let mut final_norm = loader.norm(final_norm)?;
        if let Some(divisor) = config.logits_scaling {
            final_norm.weight = divide(&final_norm.weight, divisor).run()?;
        }
        let context = [config.max_position_embeddings, config.hidden_size];
        Ok(Self {
            tokens: loader.table(tokens)?,
            head: shards
                .find(HEAD)
                .is_ok()
                .then(|| loader.table(HEAD))
                .transpose()?,
            positions: is_gpt2
                .then(|| loader.tensor("wpe.weight", context))
                .transpose()?,
            layers: (0..config.num_hidden_layers.get())
                .map(layer)
                .collect::<Result<_>>()?,
            final_norm,
            config,
        })
    }
}

struct Loader<'a> {
    config: &'a Config,
    shards: &'a Shards,
    device: &'a AnyDevice,
    stored: DType,
    weights: Weights,
}

/// A tensor's name and shape.
type Part<'a> = (String, &'a [usize]);

impl Loader<'_> {
    fn gpt2_layer(&self, number: usize) -> Result<Layer> {
        let (hidden, inner) = (self.config.hidden_size, self.config.inner_size());
        let linear = |name: &str, inputs, outputs| -> Result<Linear> {
            let weights = (format!("h.{number}.{name}.weight"), &[inputs, outputs][..]);
            Ok(Linear {
                weights: self.matrix(self.weights, &[weights], false)?,
                bias: Some(self.tensor(&format!("h.{number}.{name}.bias"), [outputs])?),
            })
        };
        Ok(Layer {
            number,
            attention_norm: self.norm(&format!("h.{number}.ln_1"))?,
            query_key_value: linear("attn.c_attn", hidden, 3 * hidden)?,
            attention_out: linear("attn.c_proj", hidden, hidden)?,
            feed_forward_norm: self.norm(&format!("h.{number}.ln_2"))?,
            feed_forward: FeedForward::Gelu {
                up: linear("mlp.c_fc", hidden, inner)?,
                down: linear("mlp.c_proj", inner, hidden)?,
            },
        })
    }

    fn llama_layer(&self, number: usize) -> Result<Layer> {
        let config = self.config;
        let (hidden, inner) = (config.hidden_size, config.inner_size());
        let [queries, keys] = [config.heads(), config.key_heads()]
            .map(|heads| heads.saturating_mul(config.head_size()));
        // Projections of one input become one matrix, and so one launch.
        let linear = |parts: &[(&str, [usize; 2])]| -> Result<Linear> {
            let parts: Vec<Part<'_>> = (parts.iter())
                .map(|(name, shape)| (format!("layers.{number}.{name}_proj.weight"), &shape[..]))
                .collect();
            let weights = self.matrix(self.weights, &parts, true)?;
            Ok(Linear {
                weights,
                bias: None,
            })
        };
        Ok(Layer {
            number,
            attention_norm: self.norm(&format!("layers.{number}.input_layernorm"))?,
            query_key_value: linear(&[
                ("self_attn.q", [queries, hidden]),
                ("self_attn.k", [keys, hidden]),
                ("self_attn.v", [keys, hidden]),
            ])?,
            attention_out: linear(&[("self_attn.o", [hidden, queries])])?,
            feed_forward_norm: self.norm(&format!("layers.{number}.post_attention_layernorm"))?,
            feed_forward: match config.model_type {
                Architecture::GraniteMoe => FeedForward::Experts(self.experts(number)?),
                _ => FeedForward::SwiGlu {
                    gate_and_up: linear(&[
                        ("mlp.gate", [inner, hidden]),
                        ("mlp.up", [inner, hidden]),
                    ])?,
                    down: linear(&[("mlp.down", [hidden, inner])])?,
                },
            },
        })
    }

    fn experts(&self, number: usize) -> Result<Experts> {
        let config = self.config;
        let (count, hidden, inner) = (
            config.num_local_experts,
            config.hidden_size,
            config.inner_size(),
        );
        let matrix = |weights, name: &str, shape: &[usize]| {
            let name = format!("layers.{number}.block_sparse_moe.{name}.weight");
            self.matrix(weights, &[(name, shape)], true)
        };
        Ok(Experts {
            // It is small, and an error in it would choose other experts.
            router: matrix(Weights::F32, "router.layer", &[count, hidden])?,
            gate_and_up: matrix(
                self.weights,
                "input_linear",
                &[count, inner.saturating_mul(2), hidden],
            )?,
            down: matrix(self.weights, "output_linear", &[count, hidden, inner])?,
        })
    }

    fn norm(&self, name: &str) -> Result<Norm> {
        let vector = |part| self.tensor(&format!("{name}.{part}"), [self.config.hidden_size]);
        let has_bias = self.config.model_type == Architecture::Gpt2;
        Ok(Norm {
            weight: vector("weight")?,
            bias: has_bias.then(|| vector("bias")).transpose()?,
            eps: self.config.norm_eps(),
        })
    }

    fn table(&self, name: &str) -> Result<Matrix> {
        let shape = [self.config.vocab_size, self.config.hidden_size];
        let weights = match self.weights {
            // Its errors go straight into the logits.
            Weights::Int4 => Weights::Int8,
            other => other,
        };
        self.matrix(weights, &[(name.into(), &shape)], true)
    }

    /// One matrix with the outputs of all `parts`, which are `[outputs, inputs]` if `is_transposed`.
    fn matrix(&self, weights: Weights, parts: &[Part<'_>], is_transposed: bool) -> Result<Matrix> {
        let quantized = |to| {
            with_element!(self.stored, T: Float => {
                let floats = self.joined::<T>(parts)?;
                let packing = pack_matrix(&floats).transposed(is_transposed).quantized(to);
                Ok(Matrix::Quantized(packing.run_on(self.device)?))
            })
        };
        match weights {
            Weights::F32 => self.packed(parts, is_transposed).map(Matrix::F32),
            Weights::F16 => self.packed(parts, is_transposed).map(Matrix::F16),
            Weights::Bf16 => self.packed(parts, is_transposed).map(Matrix::Bf16),
            Weights::Int8 => quantized(Quantization::int8()),
            Weights::Int4 => quantized(Quantization::int4().zero_points(true)),
        }
    }

    fn packed<T: Float + Pod>(
        &self,
        parts: &[Part<'_>],
        is_transposed: bool,
    ) -> Result<PackedMatrix<T>> {
        let floats = self.joined(parts)?;
        Ok(pack_matrix(&floats)
            .transposed(is_transposed)
            .run_on(self.device)?)
    }

    /// The rows of all `parts`, one under another.
    fn joined<T: Float + Pod>(&self, parts: &[Part<'_>]) -> Result<Array2<T>> {
        let rows = |(name, shape): &Part<'_>| -> Result<Array2<T>> {
            let (tensor, (&cols, outer)) = (
                self.tensor(name, IxDyn(shape))?,
                shape.split_last().ok_or("no axes")?,
            );
            Ok(tensor.into_shape_with_order((outer.iter().product(), cols))?)
        };
        let mut all = rows(&parts[0])?;
        for part in &parts[1..] {
            all.append(Axis(0), rows(part)?.view())?;
        }
        Ok(all)
    }

    fn tensor<T: Float + Pod, S: IntoDimension>(
        &self,
        name: &str,
        shape: S,
    ) -> Result<Array<T, S::Dim>> {
        let ((shard, name), shape) = (self.shards.find(name)?, shape.into_dimension());
        let tensor = shard.tensor::<T, S::Dim>(&name)?;
        let (found, wanted) = (tensor.shape(), shape.slice());
        if found != wanted {
            return Err(
                format!("`{name}` is {found:?}, but config.json makes it {wanted:?}").into(),
            );
        }
        Ok(tensor)
    }
}
