//! The speed of the `generate` example's engine, and what one step of decoding allocates.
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

use clap::Parser;
use model::{Config, Engine, Model, Request, Result, Settings, Shards, Weights};
use serde_json::{Value, json};
use tilepipe::{AnyDevice, Cpu};

const PROMPT: usize = 512;
const STEPS: usize = 32;

/// Times prompts of 512 tokens and 32 steps of decoding them all, and prints one line of JSON.
#[derive(Parser)]
#[command(name = "decode")]
struct Options {
    /// The absolute path of a folder with config.json and the safetensors files
    folder: PathBuf,
    #[arg(long, default_value = "2")]
    threads: NonZeroUsize,
    /// Keep the best of this many runs
    #[arg(long, default_value = "3")]
    repeat: NonZeroUsize,
    #[arg(long, default_value = "f32")]
    weights: Weights,
    /// How many sequences decode together
    #[arg(long, default_value = "1")]
    batch: NonZeroUsize,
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
    println!("{}", pool.install(|| run(&options))?);
    Ok(())
}

fn run(options: &Options) -> Result<Value> {
    let config = Config::read(&options.folder.join("config.json"))?;
    let shards = Shards::open(|name| Ok(options.folder.join(name)))?;
    let cpu = &AnyDevice::Cpu(Cpu::new());
    let model = &Model::load(config, &shards, Some(options.weights), cpu)?;
    if options.allocations.is_empty() {
        return speeds(model, cpu, options);
    }
    (options.allocations.iter())
        .map(|context| allocations(model, cpu, context.get()))
        .collect()
}

/// An engine whose `batch` sequences have each read a prompt of `length`, and have steps to go.
fn prefilled<'a>(
    model: &'a Model,
    cpu: &'a AnyDevice,
    batch: usize,
    length: usize,
) -> Result<Engine<'a, f32>> {
    let settings = Settings {
        batch,
        // The first sequences decode while the last are still reading their prompts.
        tokens: STEPS + 1 + batch * length.div_ceil(64),
        temperature: 0.0,
        top_k: 0,
        top_p: 1.0,
        rounds_activations: false,
        scores_prompts: false,
    };
    // The first has the same tokens as in `race.py`.
    let request = |number| Request::new((100..1100).cycle().skip(number).take(length).collect(), 0);
    let mut engine = Engine::new(model, cpu, settings, (0..batch).map(request).collect())?;
    while (engine.requests.iter()).any(|request| request.continuation().is_empty()) {
        engine.step()?;
    }
    Ok(engine)
}

fn speeds(model: &Model, cpu: &AnyDevice, options: &Options) -> Result<Value> {
    let (batch, mut tokens) = (options.batch.get(), Vec::new());
    let (mut prefill, mut decode) = (0f64, 0f64);
    for _ in 0..options.repeat.get() {
        let start = Instant::now();
        let mut engine = prefilled(model, cpu, batch, PROMPT)?;
        prefill = prefill.max((batch * PROMPT) as f64 / start.elapsed().as_secs_f64());

        let (start, mut decoded) = (Instant::now(), 0);
        for _ in 0..STEPS {
            decoded += engine.step()?.map_or(0, |progress| progress.decoded);
        }
        decode = decode.max(decoded as f64 / start.elapsed().as_secs_f64());
        tokens = engine.requests[0].continuation().to_vec();
    }
    Ok(json!({ "prefill": prefill, "decode": decode, "tokens": tokens }))
}

fn allocations(model: &Model, cpu: &AnyDevice, context: usize) -> Result<Value> {
    let mut engine = prefilled(model, cpu, 1, context)?;
    // The first step fills the thread's pool of tiles.
    let mut outcome = Ok(engine.step()?);
    let step = allocation_counter::measure(|| outcome = engine.step());
    outcome?;
    Ok(json!({
        "context": context,
        "allocations": step.count_total,
        "total_bytes": step.bytes_total,
        "peak_bytes": step.bytes_max,
        "kept_bytes": step.bytes_current,
    }))
}
