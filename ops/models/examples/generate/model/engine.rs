//! Continuous batching: sequences join and leave between steps, and prompts share steps with decoding.

use std::ops::Range;

use fastrand::Rng;
use tilepipe::ndarray::{ArrayRef2, Axis};
use tilepipe::{AnyDevice, Float, Result, SequenceId, in_place, log_softmax, sample, top_k};

use super::Model;
use super::forward::{Head, Runner};
use super::matrix::Target;

/// The most tokens of prompts in one step. It bounds the activations, and how long the sequences
/// that are decoding wait. A prompt is cut at its multiples, whatever else is in the batch.
const CHUNK: usize = 256;

/// How many of a prompt's tokens are scored at once. Their logits are the largest tensor of all.
const SCORED_AT_ONCE: usize = 64;

#[derive(Clone, Copy)]
pub struct Settings {
    /// The most sequences that run at once.
    pub batch: usize,
    /// The most tokens to add to each.
    pub tokens: usize,
    pub temperature: f32,
    pub top_k: usize,
    pub top_p: f32,
    pub rounds_activations: bool,
    /// Whether to measure how well the model predicts each prompt.
    pub scores_prompts: bool,
}

/// A prompt, and what has become of it.
pub struct Request {
    /// The prompt, and then its continuation.
    pub tokens: Vec<i32>,
    pub prompt_len: usize,
    /// The five likeliest first tokens, and their logits.
    pub top5: (Vec<i32>, Vec<f32>),
    /// The logarithm of the probability of each token of the prompt but the first, if it is scored.
    pub log_probabilities: Vec<f32>,
    pub is_done: bool,
    /// How many of `tokens` are in the cache.
    cached: usize,
    random: Rng,
}

impl Request {
    pub fn new(prompt: Vec<i32>, seed: u64) -> Self {
        Self {
            prompt_len: prompt.len(),
            tokens: prompt,
            top5: Default::default(),
            log_probabilities: Vec::new(),
            is_done: false,
            cached: 0,
            random: Rng::with_seed(seed),
        }
    }

    pub fn continuation(&self) -> &[i32] {
        &self.tokens[self.prompt_len..]
    }
}

/// The tokens that a step took.
#[derive(Clone, Copy, Default)]
pub struct Progress {
    pub prefilled: usize,
    pub decoded: usize,
}

pub struct Engine<'a, C> {
    pub requests: Vec<Request>,
    model: &'a Model,
    device: &'a AnyDevice,
    settings: Settings,
    runner: Runner<'a, C>,
    /// The requests that are under way, by their numbers.
    running: Vec<(usize, SequenceId)>,
    waiting: Range<usize>,
    /// Whether the last step read part of a prompt.
    was_prefilling: bool,
}

/// The work of one step. A row is a place in `tokens`.
#[derive(Default)]
struct Plan {
    counts: Vec<(SequenceId, usize)>,
    tokens: Vec<i32>,
    /// For each request that gets a new token, the row that predicts it and the request's number.
    sampled: Vec<(usize, usize)>,
    /// For each token of a prompt to score, the row that predicts it and the request's number.
    scored: Vec<(usize, usize)>,
    progress: Progress,
}

impl<'a, C: Float> Engine<'a, C> {
    /// The cache gets room for the longest requests that can run together, so it never runs out.
    pub fn new(
        model: &'a Model,
        device: &'a AnyDevice,
        settings: Settings,
        requests: Vec<Request>,
    ) -> Result<Self> {
        let mut lengths: Vec<_> = (requests.iter())
            .map(|request| request.prompt_len + settings.tokens)
            .collect();
        lengths.sort_by(|a, b| b.cmp(a));
        lengths.truncate(settings.batch);
        let on = Target {
            device,
            rounds_activations: settings.rounds_activations,
        };
        Ok(Self {
            model,
            device,
            settings,
            runner: Runner::new(model, on, &lengths)?,
            running: Vec::new(),
            waiting: 0..requests.len(),
            was_prefilling: false,
            requests,
        })
    }

    /// Runs the model once, or gives `None` if all requests are done.
    pub fn step(&mut self) -> Result<Option<Progress>> {
        for number in self
            .waiting
            .by_ref()
            .take(self.settings.batch - self.running.len())
        {
            self.running
                .push((number, self.runner.cache.add_sequence()));
        }
        if self.running.is_empty() {
            return Ok(None);
        }
        let plan = self.plan();
        // Decoding alone needs a small part of the activations that prompts do.
        let is_prefilling = plan.progress.prefilled > 0;
        if std::mem::replace(&mut self.was_prefilling, is_prefilling) && !is_prefilling {
            self.runner.free_buffers();
        }
        let wanted: Vec<_> = (plan.sampled.iter().chain(&plan.scored))
            .map(|&(row, _)| row)
            .collect();
        let (states, mut head) = self.runner.forward(&plan.counts, &plan.tokens, &wanted)?;
        let (sampled, scored) = states.view().split_at(Axis(0), plan.sampled.len());
        score(
            self.device,
            &mut head,
            &scored,
            &plan.scored,
            &mut self.requests,
        )?;
        let logits = head.logits(&sampled)?;
        choose(
            self.device,
            self.settings,
            &logits,
            &plan.sampled,
            &mut self.requests,
        )?;

        for &(number, sequence) in &self.running {
            let request = &mut self.requests[number];
            let (added, config) = (request.continuation(), &self.model.config);
            if added.len() == self.settings.tokens
                || added.last().is_some_and(|&last| config.is_end(last))
            {
                request.is_done = true;
                self.runner.cache.free(sequence)?;
            }
        }
        self.running
            .retain(|&(number, _)| !self.requests[number].is_done);
        Ok(Some(plan.progress))
    }

    /// Takes a token of each sequence that is decoding, and the chunks of prompts that fit.
    fn plan(&mut self) -> Plan {
        let mut plan = Plan::default();
        for &(number, sequence) in &self.running {
            let request = &mut self.requests[number];
            let (fresh, row) = (&request.tokens[request.cached..], plan.tokens.len());
            let count = fresh.len().min(CHUNK);
            match request.cached < request.prompt_len {
                true if plan.progress.prefilled + count > CHUNK => continue,
                true => plan.progress.prefilled += count,
                false => plan.progress.decoded += count,
            }
            plan.counts.push((sequence, count));
            plan.tokens.extend(&fresh[..count]);
            if count == fresh.len() {
                plan.sampled.push((row + count - 1, number));
            }
            if self.settings.scores_prompts {
                let rows = row..row + count.min(fresh.len() - 1);
                plan.scored.extend(rows.map(|row| (row, number)));
            }
            request.cached += count;
        }
        plan
    }
}

/// Gives each of these requests its next token.
fn choose(
    device: &AnyDevice,
    settings: Settings,
    logits: &ArrayRef2<f32>,
    sampled: &[(usize, usize)],
    requests: &mut [Request],
) -> Result<()> {
    let uniform: Vec<_> = (sampled.iter())
        .map(|&(_, number)| requests[number].random.f32())
        .collect();
    let chosen = sample(logits, &uniform)
        .temperature(&vec![settings.temperature; uniform.len()])
        .top_k(&vec![settings.top_k; uniform.len()])
        .top_p(&vec![settings.top_p; uniform.len()])
        .run_on(device)?;
    for ((&(_, number), token), logits) in sampled.iter().zip(chosen).zip(logits.rows()) {
        let request = &mut requests[number];
        if request.continuation().is_empty() {
            let (best, ids) = top_k(logits, logits.len().min(5)).run_on(device)?;
            request.top5 = (ids.to_vec(), best.to_vec());
        }
        request.tokens.push(token);
    }
    Ok(())
}

/// Records how likely each of these states made the token that follows it in its prompt.
fn score(
    device: &AnyDevice,
    head: &mut Head<'_>,
    states: &ArrayRef2<f32>,
    scored: &[(usize, usize)],
    requests: &mut [Request],
) -> Result<()> {
    let bands = states.axis_chunks_iter(Axis(0), SCORED_AT_ONCE);
    for (states, scored) in bands.zip(scored.chunks(SCORED_AT_ONCE)) {
        let mut logits = head.logits(&states)?;
        log_softmax(in_place(&logits)).run_into(device, &mut logits)?;
        for (row, &(_, number)) in logits.rows().into_iter().zip(scored) {
            let Request {
                tokens,
                log_probabilities,
                ..
            } = &mut requests[number];
            log_probabilities.push(row[tokens[log_probabilities.len() + 1] as usize]);
        }
    }
    Ok(())
}
