//! The ops by name: each entry builds its op from a [`Request`] through the public builder.

mod attention;
mod basic;
mod matrix;
mod rows;

use tilepipe_tile::DType;

use super::failure::{Failure, Outcome};
use super::names;
use super::request::Request;

const GROUPS: &[&[Entry]] = &[
    attention::ENTRIES,
    basic::ENTRIES,
    matrix::ENTRIES,
    rows::ENTRIES,
];

type Build = fn(&Request<'_>) -> Outcome;

/// One op of the command.
pub struct Entry {
    pub name: &'static str,
    /// Every input that it can take. The first one's element type picks the function in `build`.
    pub inputs: &'static [&'static str],
    /// The inputs that hold `i32`, which `--dtype` leaves alone.
    pub indices: &'static [&'static str],
    pub options: &'static [&'static str],
    /// For f32, f16 and bf16.
    pub build: [Build; 3],
}

/// The [`Entry::build`] of a function that is generic over its float type.
macro_rules! each_float {
    ($build:ident) => {
        [$build::<f32>, $build::<half::f16>, $build::<half::bf16>]
    };
}
use each_float;

fn entries() -> impl Iterator<Item = &'static Entry> {
    GROUPS.iter().copied().flatten()
}

pub fn names() -> Vec<&'static str> {
    let mut names: Vec<_> = entries().map(|entry| entry.name).collect();
    names.sort_unstable();
    names
}

pub fn find(name: &str) -> Outcome<&'static Entry> {
    let valid = names();
    let name = valid[names::find("an op", name, &valid)?];
    Ok((entries().find(|entry| entry.name == name)).expect("the name is an entry's"))
}

/// Whether `key` is an option of other ops only, as in a file that is run with another `--op`.
pub fn is_foreign_option(entry: &Entry, key: &str) -> bool {
    let takes = |entry: &Entry| {
        entry
            .options
            .iter()
            .any(|option| names::is_same(key, option))
    };
    !takes(entry) && entries().any(takes)
}

impl Entry {
    /// Builds the op and submits it.
    pub fn serve(&self, request: &Request<'_>) -> Outcome {
        let first = self.inputs[0];
        match request.dtype(first).ok_or_else(|| request.missing(first))? {
            DType::F32 => self.build[0](request),
            DType::F16 => self.build[1](request),
            DType::Bf16 => self.build[2](request),
            other => Err(Failure::bad_input(format!(
                "`{first}` holds {other}, but {} takes f32, f16 or bf16",
                self.name
            ))),
        }
    }
}
