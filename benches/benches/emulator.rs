//! What the emulator costs: its run against the fast device's, and the time to make a profile.
//!
//! `cargo bench -p tilepipe-benches --bench emulator`

use std::time::{Duration, Instant};

use tilepipe::ndarray::Array4;
use tilepipe::{Causal, Cpu, Emulator, Op, Placeholder, Result, f16};

const ROUNDS: usize = 5;

fn main() -> Result<()> {
    println!("| Run | Fast device, ms | Emulator, ms | Ratio |\n|---|---|---|---|");
    prefill()?;
    println!("\n| Profile from shapes | Seconds taken | Estimate, µs |\n|---|---|---|");
    let square = Placeholder::<f16, _>::new([8192, 8192])?;
    let product = tilepipe::matmul(&square, &square).transpose_b(true);
    profile("matmul, 8192³, f16", &product)?;
    let heads = Placeholder::<f16, _>::new([1, 16, 4096, 128])?;
    let attention = tilepipe::attention(&heads, &heads, &heads);
    profile("attention, 1×16×4096×128, f16", &attention)
}

/// The devices take turns, so that a slow spell of the machine falls on both.
fn prefill() -> Result<()> {
    let shape = (1, 12, 1024, 64);
    let [q, k, v] = [3, 5, 7].map(|step| {
        Array4::from_shape_fn(shape, |(_, head, row, col)| {
            ((head + step * row + 11 * col) as f32).sin()
        })
    });
    let op = tilepipe::attention(&q, &k, &v).causal(Causal::TopLeft);
    let mut out = Array4::<f32>::zeros(shape);
    let (mut fast, mut emulated) = (Duration::MAX, Duration::MAX);
    for _ in 0..ROUNDS {
        for _ in 0..ROUNDS {
            fast = fast.min(time(|| op.run_into(&Cpu::new(), out.view_mut()))?.1);
        }
        emulated = emulated.min(time(|| op.run_into(&Emulator::new(), out.view_mut()))?.1);
    }
    let [fast, emulated] = [fast, emulated].map(|time| time.as_secs_f64() * 1e3);
    let ratio = emulated / fast;
    println!(
        "| GPT-2 prefill, 1×12×1024×64, causal, f32 | {fast:.1} | {emulated:.1} | {ratio:.1} |"
    );
    Ok(())
}

fn profile(name: &str, op: &impl Op) -> Result<()> {
    let (profile, taken) = time(|| tilepipe::profile(op))?;
    let (seconds, estimate) = (taken.as_secs_f64(), profile.microseconds);
    println!("| {name} | {seconds:.2} | {estimate:.0} |");
    Ok(())
}

fn time<R>(run: impl FnOnce() -> Result<R>) -> Result<(R, Duration)> {
    let start = Instant::now();
    Ok((run()?, start.elapsed()))
}
