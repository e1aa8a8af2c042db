//! Times tilepipe's attention on candle tensors, beside candle's own two ways to compute it.
//!
//! candle chooses some of its SIMD code when it is compiled, so build it for this CPU:
//!
//! ```text
//! RUSTFLAGS=-Ctarget-cpu=native cargo run --release --manifest-path ops/candle/Cargo.toml
//! ```

mod attention;
mod peers;

use std::time::{Duration, Instant};

use candle_core::{Device, Result, Tensor, bail};
use peers::Problem;

const ROUNDS: usize = 4;
const TURN: Duration = Duration::from_millis(200);

/// Batch, query heads, key heads, queries, keys and head size. All are causal.
const SHAPES: [(&str, [usize; 6]); 2] = [
    ("GPT-2 prefill, 1024 tokens", [1, 12, 12, 1024, 1024, 64]),
    ("Llama decoding, 4096 keys", [1, 32, 8, 1, 4096, 128]),
];

type Way = fn(&Problem) -> Result<Tensor>;

const WAYS: [Way; 3] = [tilepipe, Problem::flash, Problem::unfused];

fn tilepipe(Problem { q, k, v, .. }: &Problem) -> Result<Tensor> {
    attention::attention(q, k, v, tilepipe::Causal::BottomRight)
}

fn main() -> Result<()> {
    println!(
        "| Attention in f32 | tilepipe, ms | candle's `flash_attn`, ms | candle's matmuls and softmax, ms |"
    );
    println!("|---|--:|--:|--:|");
    for (name, shape) in SHAPES {
        let problem = Problem::random(shape, &Device::Cpu)?;
        check(&problem)?;
        let [ours, flash, unfused] = shortest_ms(&problem)?;
        println!("| {name} | {ours:.2} | {flash:.2} | {unfused:.2} |");
    }
    Ok(())
}

fn check(problem: &Problem) -> Result<()> {
    let expected = problem.unfused()?;
    for way in [tilepipe, Problem::flash] {
        let error = largest_error(&way(problem)?, &expected)?;
        if error.is_nan() || error > 1e-4 {
            bail!("the results differ by {error}");
        }
    }
    Ok(())
}

fn largest_error(found: &Tensor, expected: &Tensor) -> Result<f32> {
    let errors = (found.to_dtype(expected.dtype())? - expected)?.abs()?;
    let errors = errors.flatten_all()?.to_vec1::<f32>()?;
    Ok(errors.into_iter().max_by(f32::total_cmp).unwrap_or(0.0))
}

/// The ways take turns, so that a slow spell of the machine falls on all alike.
fn shortest_ms(problem: &Problem) -> Result<[f64; 3]> {
    let mut shortest = [f64::INFINITY; 3];
    for _ in 0..ROUNDS {
        for (way, shortest) in WAYS.iter().zip(&mut shortest) {
            let turn = Instant::now();
            while turn.elapsed() < TURN {
                let start = Instant::now();
                way(problem)?;
                *shortest = shortest.min(start.elapsed().as_secs_f64() * 1e3);
            }
        }
    }
    Ok(shortest)
}

#[cfg(test)]
mod tests {
    use candle_core::DType;
    use tilepipe::Causal;

    use super::*;

    const RAGGED: [usize; 6] = [2, 6, 2, 5, 37, 24];

    #[test]
    fn agrees_with_candle() -> Result<()> {
        check(&Problem::random(RAGGED, &Device::Cpu)?)
    }

    #[test]
    fn reads_strided_views_of_every_float_type() -> Result<()> {
        let problem = Problem::random(RAGGED, &Device::Cpu)?;
        let expected = problem.unfused()?;
        for (dtype, tolerance) in [(DType::F32, 1e-4), (DType::F16, 5e-3), (DType::BF16, 3e-2)] {
            // Stored with tokens before heads, and after three tokens of padding.
            let [q, k, v] = [&problem.q, &problem.k, &problem.v].map(|x| {
                let stored = x
                    .to_dtype(dtype)?
                    .transpose(1, 2)?
                    .pad_with_zeros(1, 3, 0)?;
                stored
                    .contiguous()?
                    .narrow(1, 3, x.dim(2)?)?
                    .transpose(1, 2)
            });
            let out = attention::attention(&q?, &k?, &v?, Causal::BottomRight)?;
            assert!(largest_error(&out, &expected)? < tolerance, "{dtype:?}");
        }
        Ok(())
    }

    #[test]
    fn a_wrong_shape_is_an_error_that_names_it() -> Result<()> {
        let Problem { q, k, v, .. } = Problem::random(RAGGED, &Device::Cpu)?;
        let outcome = attention::attention(&q, &k.narrow(3, 0, 8)?, &v, Causal::None);
        let message = outcome.unwrap_err().to_string();
        assert!(message.contains("`k` has shape [2, 2, 37, 8]"), "{message}");
        Ok(())
    }
}
