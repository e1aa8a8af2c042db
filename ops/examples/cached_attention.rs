//! Attention on slices of a fused QKV array, with a KV cache, in a thread pool of your own.
//!
//! ```text
//! cargo run --release --example cached_attention
//! ```

use std::error::Error;

use tilepipe::ndarray::{Array4, Array5, ArrayView5, ArrayViewMut4, Axis, s};
use tilepipe::{Causal, Cpu, KvCache};

const BATCH: usize = 2;
const HEADS: usize = 4;
const HEAD_SIZE: usize = 64;
const PROMPT: usize = 50;
const TOKENS: usize = 60;

/// `qkv` is `[B, L, 3, H, D]` and `out` is `[B, L, H, D]`. Only the cache gets a copy.
fn attend(
    cache: &mut KvCache<f32>,
    qkv: ArrayView5<f32>,
    out: ArrayViewMut4<f32>,
) -> tilepipe::Result<()> {
    const HEADS_FIRST: [usize; 4] = [0, 2, 1, 3];
    let [q, k, v] = [0, 1, 2].map(|part| qkv.index_axis(Axis(2), part).permuted_axes(HEADS_FIRST));
    cache.append(&Cpu::new(), k, v)?;
    tilepipe::attention(q, cache.keys(), cache.values())
        .causal(Causal::BottomRight)
        .run_into(&Cpu::new(), out.permuted_axes(HEADS_FIRST))
}

/// Takes the first `prompt` tokens at once, then the others one by one.
fn run(qkv: &Array5<f32>, prompt: usize) -> tilepipe::Result<Array4<f32>> {
    let mut cache = KvCache::new([BATCH, HEADS, TOKENS, HEAD_SIZE])?;
    let mut out = Array4::zeros((BATCH, TOKENS, HEADS, HEAD_SIZE));
    for tokens in std::iter::once(0..prompt).chain((prompt..TOKENS).map(|token| token..token + 1)) {
        let new = qkv.slice(s![.., tokens.clone(), .., .., ..]);
        attend(&mut cache, new, out.slice_mut(s![.., tokens, .., ..]))?;
    }
    Ok(out)
}

/// How far decoding is from one pass over all tokens.
fn largest_difference() -> Result<f32, Box<dyn Error>> {
    let mut random = fastrand::Rng::with_seed(0);
    let qkv = Array5::from_shape_simple_fn((BATCH, TOKENS, 3, HEADS, HEAD_SIZE), || random.f32());
    let pool = rayon::ThreadPoolBuilder::new().num_threads(3).build()?;
    let (decoded, whole) = pool.join(|| run(&qkv, PROMPT), || run(&qkv, TOKENS));
    let differences = (decoded? - whole?).abs();
    Ok(differences
        .into_iter()
        .max_by(f32::total_cmp)
        .unwrap_or(0.0))
}

fn main() -> Result<(), Box<dyn Error>> {
    println!(
        "Decoding differs from one pass by at most {:.1e}",
        largest_difference()?
    );
    Ok(())
}

#[test]
fn decoding_matches_one_pass() {
    assert!(largest_difference().unwrap() < 1e-6);
}
