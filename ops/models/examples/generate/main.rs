//! Continues a text with GPT-2 or SmolLM2, on tilepipe's ops alone.
//!
//! ```text
//! cargo run --release --example generate -- --model openai-community/gpt2 --prompt "Hello, I am"
//! ```
//!
//! `model/layer.rs` is the transformer itself.

#[path = "../common/checkpoint.rs"]
mod checkpoint;
#[path = "../common/hub.rs"]
mod hub;
mod model;
mod text;

use std::io::ErrorKind;
use std::num::{NonZeroU16, NonZeroUsize};
use std::process::ExitCode;
use std::time::Instant;

use checkpoint::Checkpoint;
use clap::{Parser, ValueEnum};
use model::{Config, Model, Result, Sequence};
use serde_json::json;
use text::{Vocabulary, print};
use tilepipe::ndarray::ArrayView1;
use tilepipe::{AnyDevice, DType, Device, Float, bf16, f16};

/// Continues a text greedily with GPT-2 or a Llama such as SmolLM2.
#[derive(Parser)]
#[command(name = "generate")]
struct Options {
    /// A name on the Hugging Face Hub, or a folder with config.json, tokenizer.json and
    /// model.safetensors
    #[arg(long, default_value = "HuggingFaceTB/SmolLM2-135M-Instruct")]
    model: String,
    /// The text to continue
    #[arg(
        long,
        required_unless_present = "prompt_ids",
        allow_hyphen_values = true
    )]
    prompt: Option<String>,
    /// The tokens to continue, such as 1,2,3
    #[arg(long, value_delimiter = ',', conflicts_with_all = ["prompt", "chat"])]
    prompt_ids: Vec<i32>,
    /// Treat the prompt as a message to an instruction-tuned model
    #[arg(long)]
    chat: bool,
    /// The most tokens to add; the model may end its text sooner
    #[arg(long, default_value = "32")]
    tokens: NonZeroUsize,
    /// End with a line of JSON: the tokens, the first step's five best, and the speeds
    #[arg(long)]
    json: bool,
    /// The type to keep matrices in [default: the checkpoint's]. Activations are f32
    #[arg(long)]
    weights: Option<Weights>,
    /// Where the kernels run: cpu, emulator or ascendc. Only the CPU is fast
    #[arg(long, default_value = "cpu")]
    backend: AnyDevice,
    /// [default: one for each core]
    #[arg(long)]
    threads: Option<NonZeroU16>,
}

#[derive(Clone, Copy, ValueEnum)]
enum Weights {
    F32,
    F16,
    Bf16,
}

fn main() -> ExitCode {
    let options = Options::parse();
    let threads = options.threads.map_or(0, |count| count.get().into());
    // From inside the pool, an op hands work to the other threads without a system call.
    let outcome = (rayon::ThreadPoolBuilder::new().num_threads(threads).build())
        .map_err(Into::into)
        .and_then(|pool| pool.install(|| run(&options)));
    let Err(error) = outcome else {
        return ExitCode::SUCCESS;
    };
    if error.downcast_ref().map(std::io::Error::kind) == Some(ErrorKind::BrokenPipe) {
        return ExitCode::SUCCESS;
    }
    eprintln!("error: {error}");
    ExitCode::from(2)
}

fn run(options: &Options) -> Result<()> {
    let device = &options.backend;
    let file = |name| hub::file(&options.model, name);
    let config = Config::read(&file("config.json")?)?;
    let vocabulary = Vocabulary::read(&file("tokenizer.json")?)?;
    let prompt = match &options.prompt {
        Some(message) if options.chat => vocabulary.encode(&vocabulary.chat(message)?)?,
        Some(text) => vocabulary.encode(text)?,
        None => options.prompt_ids.clone(),
    };
    check_prompt(&prompt, options.tokens.get(), &config)?;
    let checkpoint = Checkpoint::open(file("model.safetensors")?)?;
    let job = Job {
        options,
        vocabulary,
        prompt,
    };
    // An Ascend cube multiplies only operands of one type.
    let stored = model::stored_dtype(&checkpoint);
    let is_usable = device.chip().multiplies(DType::F32, stored);
    match (options.weights, if is_usable { stored } else { DType::F32 }) {
        (Some(Weights::F16), _) | (None, DType::F16) => {
            job.run(&Model::<f16>::load(config, &checkpoint, device)?, device)
        }
        (Some(Weights::Bf16), _) | (None, DType::Bf16) => {
            job.run(&Model::<bf16>::load(config, &checkpoint, device)?, device)
        }
        _ => job.run(&Model::<f32>::load(config, &checkpoint, device)?, device),
    }
}

/// Finds a bad prompt before the weights are downloaded.
fn check_prompt(prompt: &[i32], tokens: usize, config: &Config) -> Result<()> {
    let (length, most, size) = (
        prompt.len(),
        config.max_position_embeddings,
        config.vocab_size,
    );
    let is_known = |id: i32| usize::try_from(id).is_ok_and(|id| id < size);
    let problem = if let Some(id) = prompt.iter().find(|&&id| !is_known(id)) {
        format!("the prompt has token {id}, but the model's are in 0..{size}")
    } else if length.saturating_add(tokens) > most {
        format!("the prompt's {length} tokens and {tokens} more exceed the model's {most}")
    } else if prompt.is_empty() {
        "the prompt is empty".into()
    } else {
        return Ok(());
    };
    Err(problem.into())
}

struct Job<'a> {
    options: &'a Options,
    vocabulary: Vocabulary,
    prompt: Vec<i32>,
}

impl Job<'_> {
    fn run<W: Float>(&self, model: &Model<W>, device: &impl Device) -> Result<()> {
        let (prompt, most) = (&self.prompt, self.options.tokens.get());
        let mut sequence = Sequence::new(model, device, prompt.len() + most)?;
        let mut show = self.vocabulary.printer();
        if !self.options.chat {
            prompt.iter().try_for_each(|&token| show(token))?;
        }

        let start = Instant::now();
        let mut token = sequence.feed(prompt)?;
        let prefill_speed = prompt.len() as f64 / start.elapsed().as_secs_f64();
        let (top5_ids, top5_logits) = five_best(sequence.logits())?;

        let (start, mut continuation) = (Instant::now(), vec![token]);
        show(token)?;
        while continuation.len() < most && !model.config.is_end(token) {
            token = sequence.feed(&[token])?;
            continuation.push(token);
            show(token)?;
        }
        // The first token came with the prompt.
        let steps = continuation.len() - 1;
        let decode_speed = (steps > 0).then(|| steps as f64 / start.elapsed().as_secs_f64());

        print("\n")?;
        eprintln!(
            "prefill: {} tokens, {prefill_speed:.1} tokens per second",
            prompt.len()
        );
        if let Some(speed) = decode_speed {
            eprintln!("decode: {steps} tokens, {speed:.1} tokens per second");
        }
        if self.options.json {
            let report = json!({
                "prompt_ids": prompt,
                "continuation_ids": continuation,
                "continuation": self.vocabulary.decode(&continuation)?,
                "top5_ids": top5_ids,
                "top5_logits": top5_logits,
                "prefill_tokens_per_second": prefill_speed,
                "decode_tokens_per_second": decode_speed,
            });
            print(&format!("{report}\n"))?;
        }
        Ok(())
    }
}

/// The likeliest tokens, and their logits.
fn five_best(logits: ArrayView1<'_, f32>) -> Result<(Vec<usize>, Vec<f32>)> {
    let mut rest = logits.to_owned();
    let take_best = |_| {
        let id = usize::try_from(tilepipe::argmax(&rest).run()?.into_scalar())?;
        Ok((id, std::mem::replace(&mut rest[id], f32::NEG_INFINITY)))
    };
    (0..logits.len().min(5)).map(take_best).collect()
}
