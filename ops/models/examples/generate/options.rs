//! The command line.

use std::num::{NonZeroU16, NonZeroUsize, ParseIntError};

use clap::{ArgGroup, CommandFactory, FromArgMatches, Parser, ValueEnum};
use tilepipe::AnyDevice;

use crate::model::{Settings, Weights};

/// Continues texts with GPT-2, a Llama such as SmolLM2, or Granite's mixture of experts.
#[derive(Parser)]
#[command(name = "generate")]
#[command(group(ArgGroup::new("prompts").args(["prompt", "prompt_ids"]).required(true).multiple(true)))]
pub struct Options {
    /// A name on the Hugging Face Hub, or a folder with config.json, tokenizer.json and the
    /// safetensors files
    #[arg(long, default_value = "HuggingFaceTB/SmolLM2-135M-Instruct")]
    pub model: String,
    /// A text to continue. It may repeat
    #[arg(long, allow_hyphen_values = true)]
    prompt: Vec<String>,
    /// Tokens to continue, such as 1,2,3. It may repeat
    #[arg(long, conflicts_with = "chat", value_parser = ids)]
    prompt_ids: Vec<Prompt>,
    /// Treat each prompt as a message to an instruction-tuned model
    #[arg(long)]
    pub chat: bool,
    /// The most tokens to add; the model may end its text sooner
    #[arg(long, default_value = "32")]
    tokens: NonZeroUsize,
    /// The most prompts that run at once
    #[arg(long, default_value = "16")]
    batch: NonZeroUsize,
    /// Divides the logits; 0 takes the likeliest token [default: 0, or 1 with --top-k or --top-p]
    #[arg(long, value_parser = |text: &str| number_up_to(text, f32::MAX))]
    temperature: Option<f32>,
    /// Draw from this many of the likeliest tokens [default: 0, for all]
    #[arg(long)]
    top_k: Option<usize>,
    /// Draw from the fewest tokens whose probabilities add up to this [default: 1]
    #[arg(long, value_parser = |text: &str| number_up_to(text, 1.0))]
    top_p: Option<f32>,
    /// Seeds the draws
    #[arg(long, default_value = "0")]
    pub seed: u64,
    /// End with a line of JSON for each prompt: the tokens, the first step's five best, and the speeds
    #[arg(long)]
    pub json: bool,
    /// Measure the perplexity of each prompt
    #[arg(long)]
    score: bool,
    /// The type to keep matrices in [default: the checkpoint's]
    #[arg(long)]
    pub weights: Option<Weights>,
    #[arg(long, default_value = "exact")]
    activations: Activations,
    /// Where the kernels run: cpu, emulator or ascendc. Only the CPU is fast
    #[arg(long, default_value = "cpu")]
    pub backend: AnyDevice,
    /// [default: one for each core]
    #[arg(long)]
    pub threads: Option<NonZeroU16>,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Activations {
    /// Activations and the cache are f32
    Exact,
    /// Products may round their inputs to bf16 or int8, and the cache is f16
    Rounded,
}

#[derive(Clone)]
pub enum Prompt {
    Text(String),
    Ids(Vec<i32>),
}

impl Options {
    /// The options, and the prompts of both kinds in the order that they were given.
    pub fn read() -> (Self, Vec<Prompt>) {
        let matches = Self::command().get_matches();
        let options = Self::from_arg_matches(&matches).unwrap_or_else(|error| error.exit());
        let places = |name| matches.indices_of(name).into_iter().flatten();
        let texts = places("prompt").zip(options.prompt.iter().cloned().map(Prompt::Text));
        let ids = places("prompt_ids").zip(options.prompt_ids.clone());
        let prompts: std::collections::BTreeMap<_, _> = texts.chain(ids).collect();
        (options, prompts.into_values().collect())
    }

    pub fn settings(&self) -> Settings {
        let is_random = self.top_k.is_some() || self.top_p.is_some();
        Settings {
            batch: self.batch.get(),
            tokens: self.tokens.get(),
            temperature: self
                .temperature
                .unwrap_or(if is_random { 1.0 } else { 0.0 }),
            top_k: self.top_k.unwrap_or(0),
            top_p: self.top_p.unwrap_or(1.0),
            rounds_activations: self.activations == Activations::Rounded,
            scores_prompts: self.score,
        }
    }
}

fn ids(text: &str) -> Result<Prompt, ParseIntError> {
    let ids: Result<_, _> = text.split(',').map(str::parse).collect();
    ids.map(Prompt::Ids)
}

fn number_up_to(text: &str, most: f32) -> Result<f32, String> {
    let number = text
        .parse()
        .ok()
        .filter(|number| (0.0..=most).contains(number));
    number.ok_or_else(|| format!("it must be a number from 0 to {most:?}"))
}
