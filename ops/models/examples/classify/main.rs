//! Classifies an image with a ResNet, using tilepipe's public ops for all of the arithmetic.
//!
//! ```text
//! cargo run --release --example classify -- cat.jpg
//! ```

#[path = "../common/checkpoint.rs"]
mod checkpoint;
mod features;
#[path = "../common/hub.rs"]
mod hub;
mod picture;
mod resnet;

use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::{Duration, Instant};

use clap::Parser;
use serde::Deserialize;
use serde::de::DeserializeOwned;

use checkpoint::Checkpoint;
use picture::Preprocessor;
use resnet::{Config, ResNet};

type Result<T> = std::result::Result<T, Box<dyn std::error::Error + Send + Sync>>;

/// Prints the five likeliest classes of an image.
#[derive(Parser)]
struct Arguments {
    /// A PNG or JPEG file.
    image: PathBuf,
    /// A ResNet in the `transformers` layout: a name on the Hugging Face Hub, or a folder.
    #[arg(long, default_value = "microsoft/resnet-18")]
    model: String,
    /// Takes the image at its own size, without the model's resize and crop.
    #[arg(long)]
    no_resize: bool,
    /// Runs the model this many times, and reports the fastest.
    #[arg(long, default_value = "1")]
    repeat: NonZeroUsize,
    /// Ends with a JSON object of `top5_ids`, `top5_labels`, `top5_logits` and `milliseconds`.
    #[arg(long)]
    json: bool,
}

#[derive(Deserialize)]
struct Labels {
    #[serde(default)]
    id2label: std::collections::HashMap<usize, String>,
}

fn main() -> ExitCode {
    let arguments = Arguments::parse();
    // On one of the pool's threads, a launch need not wait to be woken when the others finish.
    match rayon::scope(|_| classify(&arguments)) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error}");
            ExitCode::from(2)
        }
    }
}

fn classify(arguments: &Arguments) -> Result<()> {
    let (mut image, model) = (picture::open(&arguments.image)?, &arguments.model);
    let config: Config = read_json(model, "config.json")?;
    let labels: Labels = read_json(model, "config.json")?;
    let preprocessor: Preprocessor = read_json(model, "preprocessor_config.json")?;
    let checkpoint = Checkpoint::open(hub::file(model, "model.safetensors")?)?;
    let mut resnet = ResNet::load(&config, &checkpoint)?;

    if !arguments.no_resize {
        image = preprocessor.resize_and_crop(&image)?;
    }
    let pixels = preprocessor.normalise(&image)?;
    let (mut logits, mut fastest) = (Default::default(), Duration::MAX);
    for _ in 0..arguments.repeat.get() {
        let start = Instant::now();
        logits = resnet.logits(&pixels)?;
        fastest = fastest.min(start.elapsed());
    }
    eprintln!("{model} took {fastest:.1?}");

    let probabilities = tilepipe::softmax(&logits).run()?;
    let mut best: Vec<usize> = (0..logits.len()).collect();
    best.sort_by(|&left, &right| logits[right].total_cmp(&logits[left]));
    best.truncate(5);
    let label = |class: &usize| labels.id2label.get(class).map_or("", String::as_str);
    println!("class    logit  probability  label");
    for class in &best {
        let (logit, percent) = (logits[*class], 100.0 * probabilities[*class]);
        println!("{class:5} {logit:8.4} {percent:11.1}%  {}", label(class));
    }
    if arguments.json {
        let summary = serde_json::json!({
            "top5_ids": best,
            "top5_labels": best.iter().map(label).collect::<Vec<_>>(),
            "top5_logits": best.iter().map(|&class| logits[class]).collect::<Vec<_>>(),
            "milliseconds": fastest.as_secs_f64() * 1e3,
        });
        println!("{summary}");
    }
    Ok(())
}

fn read_json<T: DeserializeOwned>(model: &str, name: &str) -> Result<T> {
    let text = std::fs::read_to_string(hub::file(model, name)?)?;
    serde_json::from_str(&text).map_err(|error| format!("{name} of {model}: {error}").into())
}
