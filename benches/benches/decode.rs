//! The speed of the `generate` example's model, and what one step of decoding allocates.
//!
//! ```text
//! cargo bench -p tilepipe-benches --bench decode -- FOLDER
//! ```
//!
//! `python benches/models/race.py` downloads a model, and runs this beside `transformers`.

#[path = "../../ops/models/examples/common/checkpoint.rs"]
mod checkpoint;
#[path = "../../ops/models/examples/generate/model/mod.rs"]
#[allow(dead_code, unused_imports, reason = "the example uses the rest")]
mod model;

use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::time::Instant;

use checkpoint::Checkpoint;
use clap::Parser;
use model::{Config, Model, Result, Sequence};
use serde_json::{Value, json};
use tilepipe::{Cpu, Float, bf16};

const PROMPT: usize = 512;
const STEPS: usize = 32;

/// Times a prompt of 512 tokens and the 32 steps after it, and prints one line of JSON.
#[derive(Parser)]
#[command(name = "decode")]
struct Options {
    /// The absolute path of a folder with config.json and model.safetensors
    folder: PathBuf,
    #[arg(long, default_value = "2")]
    threads: NonZeroUsize,
    /// Keep the best of this many runs
    #[arg(long, default_value = "3")]
    repeat: NonZeroUsize,
    /// Keep the matrices in bf16 instead of f32
    #[arg(long)]
    bf16: bool,
    /// Count one step's allocations instead, after these numbers of tokens
    #[arg(long, value_delimiter = ',')]
    allocations: Vec<NonZeroUsize>,
    /// Passed by `cargo bench`.
    #[arg(long, hide = true)]
    bench: bool,
}

fn main() -> Result<()> {
    let options = Options::parse();
    // The counter sees one thread's allocations.
    let threads = if options.allocations.is_empty() {
        options.threads.get()
    } else {
        1
    };
    let pool = rayon::ThreadPoolBuilder::new()
        .num_threads(threads)
        .build()?;
    let run = if options.bf16 {
        run::<bf16>
    } else {
        run::<f32>
    };
    println!("{}", pool.install(|| run(&options))?);
    Ok(())
}

fn run<W: Float>(options: &Options) -> Result<Value> {
    let config = Config::read(&options.folder.join("config.json"))?;
    let checkpoint = Checkpoint::open(options.folder.join("model.safetensors"))?;
    let model = Model::<W>::load(config, &checkpoint, &Cpu::new())?;
    if options.allocations.is_empty() {
        return speeds(&model, options.repeat.get());
    }
    (options.allocations.iter())
        .map(|context| allocations(&model, context.get()))
        .collect()
}

/// The same tokens as in `race.py`.
fn prompt(length: usize) -> Vec<i32> {
    (100..1100).cycle().take(length).collect()
}

fn speeds<W: Float>(model: &Model<W>, repeat: usize) -> Result<Value> {
    let (cpu, prompt) = (Cpu::new(), prompt(PROMPT));
    let (mut prefill, mut decode, mut tokens) = (0f64, 0f64, Vec::new());
    for _ in 0..repeat {
        let start = Instant::now();
        let mut sequence = Sequence::new(model, &cpu, PROMPT + STEPS)?;
        tokens = vec![sequence.feed(&prompt)?];
        prefill = prefill.max(PROMPT as f64 / start.elapsed().as_secs_f64());

        let start = Instant::now();
        for step in 0..STEPS {
            tokens.push(sequence.feed(&tokens[step..])?);
        }
        decode = decode.max(STEPS as f64 / start.elapsed().as_secs_f64());
    }
    Ok(json!({ "prefill": prefill, "decode": decode, "tokens": tokens }))
}

fn allocations<W: Float>(model: &Model<W>, context: usize) -> Result<Value> {
    let cpu = Cpu::new();
    let mut sequence = Sequence::new(model, &cpu, context + 2)?;
    let token = sequence.feed(&prompt(context))?;
    // The first step fills the thread's pool of tiles.
    let mut token = Ok(sequence.feed(&[token])?);
    let step = allocation_counter::measure(|| {
        if let Ok(last) = token {
            token = sequence.feed(&[last]);
        }
    });
    token?;
    Ok(json!({
        "context": context,
        "allocations": step.count_total,
        "total_bytes": step.bytes_total,
        "peak_bytes": step.bytes_max,
        "kept_bytes": step.bytes_current,
    }))
}
