//! Fused attention on real GPT-2 activations: checks the result, then times a 1024-token prefill.
//!
//! ```text
//! cargo run --release --example attention [-- CASE.safetensors]
//! ```
//!
//! The embedded activations are from `openai-community/gpt2` (OpenAI, MIT licence).

mod case;

use std::path::Path;
use std::process::ExitCode;
use std::time::{Duration, Instant};

use case::{Case, Result};
use safetensors::Dtype;
use tilepipe::ndarray::{Array4, ArrayD};
use tilepipe::{Causal, Cpu, Float, Isa, bf16, f16};

const GPT2: &[u8] = include_bytes!("gpt2_prefill_f32.safetensors");

fn main() -> ExitCode {
    match check_then_time() {
        Ok(true) => ExitCode::SUCCESS,
        Ok(false) => ExitCode::FAILURE,
        Err(error) => {
            eprintln!("error: {error}");
            ExitCode::from(2)
        }
    }
}

fn check_then_time() -> Result<bool> {
    let check_file = |path: &Path| check(&std::fs::read(path)?);
    let is_right = match &std::env::args_os().skip(1).collect::<Vec<_>>()[..] {
        [] => check(GPT2)?,
        [path] if !path.to_string_lossy().starts_with('-') => {
            check_file(path.as_ref()).map_err(|error| format!("{}: {error}", path.display()))?
        }
        _ => return Err("usage: attention [CASE.safetensors]".into()),
    };
    time_prefill()?;
    Ok(is_right)
}

fn check(file: &[u8]) -> Result<bool> {
    let case = Case::parse(file)?;
    match case.dtype("q") {
        Some(Dtype::F16) => check_as::<f16>(&case),
        Some(Dtype::BF16) => check_as::<bf16>(&case),
        _ => check_as::<f32>(&case),
    }
}

/// Runs attention with the case's options, and says whether the result is within its tolerance.
fn check_as<T: Float + bytemuck::Pod>(case: &Case<'_>) -> Result<bool> {
    let [q, k, v] = ["q", "k", "v"].map(|name| case.required::<T>(name));
    let (q, k, v, kv_lens) = (q?, k?, v?, case.tensor("kv_lens")?);
    let (visible, bias) = match case.dtype("mask") {
        Some(Dtype::BOOL) => (case.tensor::<bool>("mask")?, None),
        _ => (None, case.tensor::<T>("mask")?),
    };
    let [left, right] = case.window()?;

    let mut op = tilepipe::attention(&q, &k, &v)
        .causal(case.causal()?)
        .window(left, right);
    if let Some(visible) = &visible {
        op = op.mask(visible);
    }
    if let Some(bias) = &bias {
        op = op.mask(bias);
    }
    if let Some(kv_lens) = &kv_lens {
        op = op.kv_lens(kv_lens);
    }
    if let Some(scale) = case.number("scale")? {
        op = op.scale(scale);
    }
    if let Some(cap) = case.number("softcap")? {
        op = op.softcap(cap);
    }
    let out = op.run()?;

    println!("Attention on {}", case.text("source").unwrap_or("the file"));
    let shapes = [q.shape(), k.shape(), v.shape()];
    println!("  q, k, v: {shapes:?} of {}", T::DTYPE);
    report_error(&out.mapv(T::widen).into_dyn(), case)
}

fn report_error(out: &ArrayD<f32>, case: &Case<'_>) -> Result<bool> {
    let Some(expected) = case.tensor::<f32>("expected.out")? else {
        println!("  the file has no `expected.out` to compare with");
        return Ok(true);
    };
    if expected.shape() != out.shape() {
        let (found, expected) = (out.shape(), expected.shape());
        println!("  the result has shape {found:?}, but the reference has {expected:?}");
        return Ok(false);
    }
    let errors = (out - &expected).abs();
    let largest = errors.iter().copied().max_by(f32::total_cmp).unwrap_or(0.0);
    println!("  largest error against the reference: {largest:.1e}");
    let (Some(rtol), Some(atol)) = (case.number("rtol")?, case.number("atol")?) else {
        return Ok(true);
    };
    let is_close = |(error, expected): &(&f32, &f32)| **error <= atol + rtol * expected.abs();
    let passed = errors.iter().zip(&expected).filter(is_close).count();
    let count = out.len();
    println!("  {passed} of {count} values are within rtol {rtol:e} and atol {atol:e}");
    Ok(passed == count)
}

/// One layer of GPT-2 at its full context, into an output that is reused.
fn time_prefill() -> Result<()> {
    let shape @ [_, heads, tokens, head_size] = [1, 12, 1024, 64];
    let mut random = fastrand::Rng::with_seed(0);
    let [q, k, v] = [(); 3].map(|()| Array4::from_shape_simple_fn(shape, || random.f32() - 0.5));
    let op = tilepipe::attention(&q, &k, &v).causal(Causal::TopLeft);

    let (mut out, mut fastest, first) = (Array4::zeros(shape), Duration::MAX, Instant::now());
    while first.elapsed() < Duration::from_secs(1) {
        let start = Instant::now();
        op.run_into(&Cpu::new(), &mut out)?;
        fastest = fastest.min(start.elapsed());
    }

    // Two products, each a multiply and an add, over the pairs that causality leaves.
    let operations = 4 * heads * head_size * (tokens * (tokens + 1) / 2);
    let (threads, isa) = (rayon::current_num_threads(), Isa::detect()?.name());
    println!("Causal prefill of {tokens} tokens, {heads} heads of {head_size}, f32");
    println!(
        "  {:.2} ms at best, {:.0} GFLOP/s ({threads} threads, {isa})",
        fastest.as_secs_f64() * 1e3,
        operations as f64 / fastest.as_secs_f64() / 1e9,
    );
    if cfg!(debug_assertions) {
        println!("  this is a debug build: add --release for the real speed");
    }
    Ok(())
}
