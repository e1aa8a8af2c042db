//! A decoder-only transformer on tilepipe's ops: GPT-2, or a Llama such as SmolLM2.
//!
//! Weights are of any float type `W`. Activations are always f32.

mod config;
mod layer;
mod load;
mod sequence;

use config::Architecture;
pub use config::Config;
use layer::{Layer, Norm};
pub use load::stored_dtype;
pub use sequence::Sequence;
use tilepipe::ndarray::Array2;

pub type Result<T> = std::result::Result<T, Box<dyn std::error::Error + Send + Sync>>;

/// The weights, which any number of [`Sequence`]s can share.
pub struct Model<W> {
    pub config: Config,
    /// `[vocabulary, hidden]`
    tokens: Array2<W>,
    /// GPT-2's `[context, hidden]`. Llama turns its queries and keys instead.
    positions: Option<Array2<f32>>,
    layers: Vec<Layer<W>>,
    final_norm: Norm,
    /// Absent when `tokens` also scores the next token.
    head: Option<Array2<W>>,
}
