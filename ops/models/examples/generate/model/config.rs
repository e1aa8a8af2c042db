//! The parts of `config.json` that shape a model.

use std::num::NonZeroUsize;
use std::path::Path;

use serde::Deserialize;
use serde_json::{Value, json};

use super::Result;

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Architecture {
    Gpt2,
    Llama,
    GraniteMoe,
}

/// Llama's names, with GPT-2's as aliases.
#[derive(Deserialize)]
pub struct Config {
    pub model_type: Architecture,
    pub vocab_size: usize,
    #[serde(alias = "n_embd")]
    pub hidden_size: usize,
    #[serde(alias = "n_layer")]
    pub num_hidden_layers: NonZeroUsize,
    #[serde(alias = "n_positions")]
    pub max_position_embeddings: usize,
    #[serde(alias = "rms_norm_eps")]
    layer_norm_epsilon: f32,
    #[serde(alias = "n_head")]
    num_attention_heads: NonZeroUsize,
    num_key_value_heads: Option<usize>,
    head_dim: Option<usize>,
    #[serde(alias = "n_inner")]
    intermediate_size: Option<usize>,
    rope_theta: Option<f64>,
    #[serde(default)]
    rope_parameters: Value,
    #[serde(default)]
    eos_token_id: Value,
    #[serde(default)]
    pub num_local_experts: usize,
    #[serde(default)]
    pub num_experts_per_tok: usize,
    pub logits_scaling: Option<f32>,
    attention_multiplier: Option<f32>,
    embedding_multiplier: Option<f32>,
    residual_multiplier: Option<f32>,
}

impl Config {
    pub fn read(path: &Path) -> Result<Self> {
        Self::parse(path).map_err(|error| format!("{}: {error}", path.display()).into())
    }

    fn parse(path: &Path) -> Result<Self> {
        let settings: Value = serde_json::from_slice(&std::fs::read(path)?)?;
        Architecture::deserialize(&settings["model_type"])
            .map_err(|error| format!("model_type: {error}"))?;
        // Ignoring any of these would give fluent but wrong text.
        for (pointer, supported) in [
            ("/activation_function", json!("gelu_new")),
            ("/scale_attn_weights", json!(true)),
            ("/scale_attn_by_inverse_layer_idx", json!(false)),
            ("/hidden_act", json!("silu")),
            ("/attention_bias", json!(false)),
            ("/mlp_bias", json!(false)),
            ("/rope_interleaved", json!(false)),
            ("/rope_scaling", json!(null)),
            ("/rope_parameters/rope_type", json!("default")),
        ] {
            if let Some(found) = settings
                .pointer(pointer)
                .filter(|&found| *found != supported)
            {
                let name = &pointer[1..];
                return Err(format!("{name} is {found}, but only {supported} is supported").into());
            }
        }
        Ok(Self::deserialize(settings)?)
    }

    pub fn heads(&self) -> usize {
        self.num_attention_heads.get()
    }

    pub fn key_heads(&self) -> usize {
        self.num_key_value_heads.unwrap_or(self.heads())
    }

    pub fn head_size(&self) -> usize {
        self.head_dim.unwrap_or(self.hidden_size / self.heads())
    }

    /// The width inside the feed-forward block.
    pub fn inner_size(&self) -> usize {
        let usual = self.hidden_size.saturating_mul(4);
        self.intermediate_size.unwrap_or(usual)
    }

    pub fn attention_scale(&self) -> f32 {
        let usual = (self.head_size() as f32).sqrt().recip();
        self.attention_multiplier.unwrap_or(usual)
    }

    /// What embeddings are multiplied by, if anything.
    ///
    /// Granite multiplies each block's result by `residual_multiplier` before adding it. Dividing
    /// the embeddings by that instead scales the whole sum, which the norms undo. The additions then
    /// stay fused into the products.
    pub fn embedding_factor(&self) -> Option<f32> {
        let factor =
            self.embedding_multiplier.unwrap_or(1.0) / self.residual_multiplier.unwrap_or(1.0);
        (factor != 1.0).then_some(factor)
    }

    /// The norms' epsilon, on the scale that [`embedding_factor`](Self::embedding_factor) gives.
    pub fn norm_eps(&self) -> f32 {
        self.layer_norm_epsilon / self.residual_multiplier.unwrap_or(1.0).powi(2)
    }

    pub fn rope_theta(&self) -> f64 {
        let nested = self.rope_parameters["rope_theta"].as_f64();
        nested.or(self.rope_theta).unwrap_or(10_000.0)
    }

    /// Whether the model ends its text with this token.
    pub fn is_end(&self, token: i32) -> bool {
        match &self.eos_token_id {
            Value::Array(tokens) => tokens.iter().any(|end| *end == token),
            end => *end == token,
        }
    }
}
