//! What a run shows: the texts as they grow, the speeds, and the JSON.

use std::time::Duration;

use serde_json::{Value, json};

use crate::model::{Progress, Request, Result};
use crate::text::{Printer, Vocabulary, print};

/// Prints the texts in order, each as far as it has come once those before it are done.
pub struct Transcript<'a> {
    vocabulary: &'a Vocabulary,
    has_prompts: bool,
    printer: Printer<'a>,
    /// The request that is being printed, and how many of its tokens have been.
    number: usize,
    shown: usize,
}

impl<'a> Transcript<'a> {
    pub fn new(vocabulary: &'a Vocabulary, has_prompts: bool) -> Self {
        let printer = vocabulary.printer();
        Self {
            vocabulary,
            has_prompts,
            printer,
            number: 0,
            shown: 0,
        }
    }

    pub fn show(&mut self, requests: &[Request]) -> Result<()> {
        while let Some(request) = requests.get(self.number) {
            let tokens = if self.has_prompts {
                &request.tokens
            } else {
                request.continuation()
            };
            tokens[self.shown..]
                .iter()
                .try_for_each(|&token| (self.printer)(token))?;
            self.shown = tokens.len();
            if !request.is_done {
                break;
            }
            (self.number, self.shown, self.printer) =
                (self.number + 1, 0, self.vocabulary.printer());
            print(if self.number < requests.len() {
                "\n\n"
            } else {
                "\n"
            })?;
        }
        Ok(())
    }
}

/// The tokens and the time of the steps that had part of a prompt, and of those that only decoded.
#[derive(Default)]
pub struct Speeds {
    prefill: (usize, Duration),
    decode: (usize, Duration),
}

impl Speeds {
    pub fn add(&mut self, Progress { prefilled, decoded }: Progress, time: Duration) {
        let total = if prefilled > 0 {
            &mut self.prefill
        } else {
            &mut self.decode
        };
        *total = (total.0 + prefilled + decoded, total.1 + time);
    }

    pub fn show(&self) {
        for (name, total) in [("prefill", self.prefill), ("decode", self.decode)] {
            if let Some(speed) = per_second(total) {
                eprintln!("{name}: {} tokens, {speed:.1} tokens per second", total.0);
            }
        }
    }
}

fn per_second((tokens, time): (usize, Duration)) -> Option<f64> {
    (tokens > 0).then(|| tokens as f64 / time.as_secs_f64())
}

pub fn json(request: &Request, vocabulary: &Vocabulary, speeds: &Speeds) -> Result<Value> {
    Ok(json!({
        "prompt_ids": request.tokens[..request.prompt_len],
        "continuation_ids": request.continuation(),
        "continuation": vocabulary.decode(request.continuation())?,
        "top5_ids": request.top5.0,
        "top5_logits": request.top5.1,
        "prefill_tokens_per_second": per_second(speeds.prefill),
        "decode_tokens_per_second": per_second(speeds.decode),
    }))
}

/// A prompt of one token has none, as nothing predicts that token.
pub fn perplexity(request: &Request) -> Option<f64> {
    let terms = &request.log_probabilities;
    let sum: f64 = terms.iter().copied().map(f64::from).sum();
    (!terms.is_empty()).then(|| (-sum / terms.len() as f64).exp())
}
