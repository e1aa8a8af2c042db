//! A decoder-only transformer on tilepipe's ops: GPT-2, a Llama such as SmolLM2, or Granite's
//! mixture of experts.

mod buffers;
mod config;
mod engine;
mod experts;
mod forward;
mod layer;
mod load;
mod matrix;
mod shards;

use config::Architecture;
pub use config::Config;
pub use engine::{Engine, Progress, Request, Settings};
use layer::{Layer, Norm};
use matrix::Matrix;
pub use matrix::Weights;
pub use shards::Shards;
use tilepipe::ndarray::Array2;

pub type Result<T> = std::result::Result<T, Box<dyn std::error::Error + Send + Sync>>;

/// The weights, which any number of [`Engine`]s can share.
pub struct Model {
    pub config: Config,
    /// `[hidden, vocabulary]`
    tokens: Matrix,
    /// GPT-2's `[context, hidden]`. The others turn their queries and keys instead.
    positions: Option<Array2<f32>>,
    layers: Vec<Layer>,
    final_norm: Norm,
    /// Absent when `tokens` also scores the next token.
    head: Option<Matrix>,
}
