//! Option values, from their text.

use std::collections::BTreeMap;

use tilepipe_tile::DType;

use super::failure::{Failure, Outcome};
use super::names::{self, is_same};

/// The text of each option that was given, by its name in the catalogue.
#[derive(Default)]
pub struct Options(BTreeMap<&'static str, String>);

impl Options {
    /// Returns whether it replaced another value.
    pub fn set(&mut self, name: &'static str, text: String) -> bool {
        self.0.insert(name, text).is_some()
    }

    /// Sets an option, or with `None` leaves it out.
    pub fn replace(&mut self, name: &'static str, text: Option<String>) {
        self.0.remove(name);
        self.0.extend(text.map(|text| (name, text)));
    }

    /// An option exactly as it was given.
    pub fn given(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(String::as_str)
    }

    /// Python's `None`, or no text at all, stands for an option that is left out.
    fn text(&self, name: &str) -> Option<&str> {
        let is_absent = |text: &&str| text.trim().is_empty() || is_same(text, "none");
        self.0
            .get(name)
            .map(String::as_str)
            .filter(|text| !is_absent(text))
    }

    pub fn get<V: OptionValue>(&self, name: &str) -> Outcome<Option<V>> {
        let parse = |text| {
            let wrong = || format!("{name} is {text:?}, but must be {}", V::expected());
            V::parse(text).ok_or_else(|| Failure::bad_input(wrong()))
        };
        self.text(name).map(parse).transpose()
    }

    /// One of several words. The first is the default.
    pub fn choice<V: Copy>(&self, name: &str, choices: &[(&str, V)]) -> Outcome<V> {
        let Some(text) = self.0.get(name) else {
            return Ok(choices[0].1);
        };
        let words: Vec<&str> = choices.iter().map(|&(word, _)| word).collect();
        Ok(choices[names::find(&format!("a value of `{name}`"), text, &words)?].1)
    }
}

/// A type that an option can have.
pub trait OptionValue: Sized {
    /// Ends the sentence "must be ...".
    fn expected() -> String;

    fn parse(text: &str) -> Option<Self>;
}

macro_rules! numbers {
    ($($number:ty: $expected:literal,)*) => {$(
        impl OptionValue for $number {
            fn expected() -> String {
                $expected.into()
            }

            fn parse(text: &str) -> Option<Self> {
                text.trim().parse().ok()
            }
        }
    )*};
}

numbers! {
    f32: "a number",
    f64: "a number",
    isize: "a whole number",
    usize: "a whole number, not negative",
}

impl OptionValue for bool {
    fn expected() -> String {
        "true or false".into()
    }

    fn parse(text: &str) -> Option<Self> {
        let words = [("true", true), ("false", false), ("1", true), ("0", false)];
        let is_given = |word: &str| text.trim().eq_ignore_ascii_case(word);
        words
            .into_iter()
            .find_map(|(word, value)| is_given(word).then_some(value))
    }
}

/// Separated by commas, perhaps in the brackets that Python prints. One value stands for all.
impl<V: OptionValue + Copy, const N: usize> OptionValue for [V; N] {
    fn expected() -> String {
        format!("{N} values separated by commas, each {}", V::expected())
    }

    fn parse(text: &str) -> Option<Self> {
        let text = text
            .trim()
            .trim_start_matches(['(', '['])
            .trim_end_matches([')', ']', ',']);
        let values: Vec<V> = text.split(',').map(V::parse).collect::<Option<_>>()?;
        match values[..] {
            [value] => Some([value; N]),
            _ => values.try_into().ok(),
        }
    }
}

impl OptionValue for DType {
    fn expected() -> String {
        let names = Vec::from_iter(Self::ALL.iter().map(|dtype| dtype.name()));
        let (last, others) = names.split_last().expect("there are types");
        format!("{} or {last}", others.join(", "))
    }

    fn parse(text: &str) -> Option<Self> {
        let long_name = |dtype| match dtype {
            Self::F32 => "float32",
            Self::F16 => "float16",
            Self::Bf16 => "bfloat16",
            Self::I32 => "int32",
            Self::I8 => "int8",
            Self::U8 => "uint8",
            Self::I64 => "int64",
            Self::Bool => "boolean",
        };
        let mut types = Self::ALL.iter().copied();
        types.find(|&dtype| is_same(text, dtype.name()) || is_same(text, long_name(dtype)))
    }
}
