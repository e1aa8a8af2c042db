//! Continues texts with GPT-2, SmolLM2 or Granite, on tilepipe's ops alone.
//!
//! ```text
//! cargo run --release --example generate -- --model openai-community/gpt2 --prompt "Hello, I am"
//! ```
//!
//! `model/layer.rs` is the transformer itself, and `model/engine.rs` the loop that batches prompts.

#[path = "../common/checkpoint.rs"]
mod checkpoint;
#[path = "../common/hub.rs"]
mod hub;
mod model;
mod options;
mod report;
mod text;

use std::io::ErrorKind;
use std::process::ExitCode;
use std::time::Instant;

use model::{Config, Engine, Model, Request, Result, Shards};
use options::{Options, Prompt};
use report::{Speeds, Transcript};
use text::{Vocabulary, print};
use tilepipe::{Float, f16};

fn main() -> ExitCode {
    let (options, prompts) = Options::read();
    let threads = options.threads.map_or(0, |count| count.get().into());
    // From inside the pool, an op hands work to the other threads without a system call.
    let outcome = (rayon::ThreadPoolBuilder::new().num_threads(threads).build())
        .map_err(Into::into)
        .and_then(|pool| pool.install(|| run(&options, prompts)));
    let Err(error) = outcome else {
        return ExitCode::SUCCESS;
    };
    if error.downcast_ref().map(std::io::Error::kind) == Some(ErrorKind::BrokenPipe) {
        return ExitCode::SUCCESS;
    }
    eprintln!("error: {error}");
    ExitCode::from(2)
}

fn run(options: &Options, prompts: Vec<Prompt>) -> Result<()> {
    let file = |name: &str| hub::file(&options.model, name);
    let config = Config::read(&file("config.json")?)?;
    let vocabulary = Vocabulary::read(&file("tokenizer.json")?)?;
    let (settings, mut requests) = (options.settings(), Vec::<Request>::new());
    for prompt in prompts {
        let ids = match prompt {
            Prompt::Text(message) if options.chat => {
                vocabulary.encode(&vocabulary.chat(&message)?)?
            }
            Prompt::Text(text) => vocabulary.encode(&text)?,
            Prompt::Ids(ids) => ids,
        };
        check_prompt(&ids, settings.tokens, &config)?;
        // Other prompts do not change a prompt's draws, but each repeat of it gets new ones.
        let repeats = requests.iter().filter(|other| other.tokens == ids).count();
        requests.push(Request::new(ids, options.seed.wrapping_add(repeats as u64)));
    }
    let (shards, device) = (Shards::open(file)?, &options.backend);
    let model = Model::load(config, &shards, options.weights, device)?;
    match settings.rounds_activations {
        true => serve(
            options,
            &vocabulary,
            Engine::<f16>::new(&model, device, settings, requests)?,
        ),
        false => serve(
            options,
            &vocabulary,
            Engine::<f32>::new(&model, device, settings, requests)?,
        ),
    }
}

fn serve<C: Float>(
    options: &Options,
    vocabulary: &Vocabulary,
    mut engine: Engine<'_, C>,
) -> Result<()> {
    let (mut transcript, mut speeds) = (
        Transcript::new(vocabulary, !options.chat),
        Speeds::default(),
    );
    loop {
        transcript.show(&engine.requests)?;
        let start = Instant::now();
        let Some(progress) = engine.step()? else {
            break;
        };
        speeds.add(progress, start.elapsed());
    }
    speeds.show();
    for request in &engine.requests {
        let mut report = report::json(request, vocabulary, &speeds)?;
        if options.settings().scores_prompts {
            report["perplexity"] = report::perplexity(request).into();
            eprintln!("perplexity: {}", report["perplexity"]);
        }
        if options.json {
            print(&format!("{report}\n"))?;
        }
    }
    Ok(())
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
