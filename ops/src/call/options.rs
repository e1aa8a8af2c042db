//! Options as text, for the command and for a project's record of them.

use std::collections::BTreeMap;

use tilepipe_kernels::{Activation, Causal};
use tilepipe_tile::expr::Reduction;
use tilepipe_tile::{DType, Result};

use super::check;
use crate::ops::{ActivationRounding, Distance, Kind};

/// The text of each option, by its key. One that is left out is missing, empty or Python's `None`.
pub type OptionText = BTreeMap<&'static str, String>;

/// An operator whose options can be read from text and written as text.
pub trait Options {
    /// Changes the options that `text` gives.
    fn read(&mut self, text: &OptionText) -> Result<()>;

    /// Every option, each value in one spelling.
    fn write(&self) -> OptionText;
}

/// Letter case and separators do not tell names apart.
pub(crate) fn normal_name(name: &str) -> String {
    name.trim().to_lowercase().replace(['_', '-', ' '], "")
}

pub(crate) fn is_same(given: &str, name: &str) -> bool {
    normal_name(given) == normal_name(name)
}

fn given<'a>(text: &'a OptionText, key: &str) -> Option<&'a str> {
    let is_absent = |text: &&str| text.trim().is_empty() || is_same(text, "none");
    (text.get(key).map(String::as_str)).filter(|text| !is_absent(text))
}

pub(crate) fn parse<V: OptionValue>(text: &OptionText, key: &str) -> Result<Option<V>> {
    let Some(text) = given(text, key) else {
        return Ok(None);
    };
    let value = V::parse(text);
    check::option(key, format!("{text:?}"), value.is_some(), V::expected())?;
    Ok(value)
}

/// Sets `field` to the choice that the option `key` names, if it was given.
pub(crate) fn choose<V: Copy>(
    field: &mut V,
    text: &OptionText,
    key: &str,
    choices: &[(&str, V)],
) -> Result<()> {
    let Some(text) = given(text, key) else {
        return Ok(());
    };
    let choice = choices.iter().find(|(word, _)| is_same(text, word));
    *field = choice.map_or(*field, |&(_, value)| value);
    let words: Vec<&str> = choices.iter().map(|&(word, _)| word).collect();
    let allowed = format!("one of {}", words.join(", "));
    #[cfg(feature = "cli")]
    let allowed = format!(
        "{allowed}; the nearest is `{}`",
        crate::command::suggest(text, &words)
    );
    check::option(key, format!("{text:?}"), choice.is_some(), allowed)
}

pub(crate) fn word_for<V: PartialEq>(value: &V, choices: &[(&str, V)]) -> Option<String> {
    let choice = choices.iter().find(|(_, choice)| choice == value);
    choice.map(|&(word, _)| word.into())
}

/// A field of an operator. Its name is the key of its option, or of the first if it has several.
pub(crate) trait Field {
    fn read(&mut self, key: &str, text: &OptionText) -> Result<()>;
    fn write(&self, key: &'static str, text: &mut OptionText);
}

impl<V: OptionValue> Field for V {
    fn read(&mut self, key: &str, text: &OptionText) -> Result<()> {
        parse(text, key).map(|value| *self = value.unwrap_or(*self))
    }

    fn write(&self, key: &'static str, text: &mut OptionText) {
        text.insert(key, self.text());
    }
}

impl<V: OptionValue> Field for Option<V> {
    fn read(&mut self, key: &str, text: &OptionText) -> Result<()> {
        parse(text, key).map(|value| *self = value.or(*self))
    }

    fn write(&self, key: &'static str, text: &mut OptionText) {
        text.insert(key, self.map_or("none".into(), |value| value.text()));
    }
}

const ALIGNMENTS: [(&str, Causal); 3] = [
    ("none", Causal::None),
    ("top-left", Causal::TopLeft),
    ("bottom-right", Causal::BottomRight),
];

impl Field for Causal {
    fn read(&mut self, key: &str, text: &OptionText) -> Result<()> {
        let flag = given(text, key).and_then(bool::parse);
        let allowed = "top-left, where query i sees keys 0 to i as with PyTorch's is_causal, or \
            bottom-right, where the last query sees every key as with a KV cache";
        check::option(key, true, flag != Some(true), allowed)?;
        match flag {
            Some(_) => Ok(()),
            None => choose(self, text, key, &ALIGNMENTS),
        }
    }

    fn write(&self, key: &'static str, text: &mut OptionText) {
        text.extend(Some(key).zip(word_for(self, &ALIGNMENTS)));
    }
}

/// `mean` and `argmax` are ops of their own, and have no such option.
const REDUCTIONS: [(&str, Kind); 3] = [
    ("sum", Kind::Reduce(Reduction::Sum)),
    ("max", Kind::Reduce(Reduction::Max)),
    ("min", Kind::Reduce(Reduction::Min)),
];

impl Field for Kind {
    fn read(&mut self, key: &str, text: &OptionText) -> Result<()> {
        choose(self, text, key, &REDUCTIONS)
    }

    fn write(&self, key: &'static str, text: &mut OptionText) {
        text.extend(Some(key).zip(word_for(self, &REDUCTIONS)));
    }
}

const ROUNDINGS: [(&str, ActivationRounding); 2] = [
    ("exact", ActivationRounding::Exact),
    ("int8", ActivationRounding::Int8),
];

impl Field for ActivationRounding {
    fn read(&mut self, key: &str, text: &OptionText) -> Result<()> {
        choose(self, text, key, &ROUNDINGS)
    }

    fn write(&self, key: &'static str, text: &mut OptionText) {
        text.extend(Some(key).zip(word_for(self, &ROUNDINGS)));
    }
}

const USUAL_SLOPE: f32 = 0.01;
pub(crate) const UNBOUNDED: [f32; 2] = [f32::NEG_INFINITY, f32::INFINITY];

fn activations(slope: f32, [low, high]: [f32; 2]) -> [(&'static str, Activation); 11] {
    [
        ("none", Activation::None),
        ("relu", Activation::Relu),
        ("leaky-relu", Activation::LeakyRelu(slope)),
        ("silu", Activation::Silu),
        ("gelu", Activation::Gelu),
        ("gelu-tanh", Activation::GeluTanh),
        ("sigmoid", Activation::Sigmoid),
        ("tanh", Activation::Tanh),
        ("exp", Activation::Exp),
        ("softplus", Activation::Softplus),
        ("clamp", Activation::Clamp(low, high)),
    ]
}

impl Field for Activation {
    fn read(&mut self, key: &str, text: &OptionText) -> Result<()> {
        let slope = parse(text, "slope")?.unwrap_or(USUAL_SLOPE);
        let bounds = parse(text, "clamp")?.unwrap_or(UNBOUNDED);
        choose(self, text, key, &activations(slope, bounds))?;
        let is_used = bounds == UNBOUNDED || matches!(self, Self::Clamp(..));
        check::option(
            "clamp",
            bounds.text(),
            is_used,
            "given with activation=clamp",
        )
    }

    fn write(&self, key: &'static str, text: &mut OptionText) {
        let (slope, bounds) = match *self {
            Self::LeakyRelu(slope) => (slope, UNBOUNDED),
            Self::Clamp(low, high) => (USUAL_SLOPE, [low, high]),
            _ => (USUAL_SLOPE, UNBOUNDED),
        };
        text.extend(Some(key).zip(word_for(self, &activations(slope, bounds))));
        slope.write("slope", text);
        bounds.write("clamp", text);
    }
}

/// A type that an option can have.
pub(crate) trait OptionValue: Copy {
    /// Ends the sentence "must be ...".
    fn expected() -> String;

    fn parse(text: &str) -> Option<Self>;

    fn text(&self) -> String;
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

            fn text(&self) -> String {
                self.to_string()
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
        match &*text.trim().to_lowercase() {
            "true" | "1" => Some(true),
            "false" | "0" => Some(false),
            _ => None,
        }
    }

    fn text(&self) -> String {
        self.to_string()
    }
}

/// A side of attention's window.
impl OptionValue for Distance {
    fn expected() -> String {
        "a distance, or -1 for an open side".into()
    }

    fn parse(text: &str) -> Option<Self> {
        let distance = isize::parse(text).filter(|&distance| distance >= -1)?;
        Some(Self(distance.try_into().ok()))
    }

    fn text(&self) -> String {
        self.0.map_or("-1".into(), |distance| distance.text())
    }
}

/// The items of a list: separated by commas, perhaps in the brackets that Python prints.
pub(crate) fn items(text: &str) -> impl Iterator<Item = &str> {
    let text = text.trim().trim_start_matches(['(', '[']);
    text.trim_end_matches([')', ']', ',']).split(',')
}

/// One value stands for all. As in PyTorch, two paddings are those of the height and of the width.
impl<V: OptionValue, const N: usize> OptionValue for [V; N] {
    fn expected() -> String {
        format!("{N} values separated by commas, each {}", V::expected())
    }

    fn parse(text: &str) -> Option<Self> {
        let values: Vec<V> = items(text).map(V::parse).collect::<Option<_>>()?;
        match values[..] {
            [_] | [_, _] => Some(std::array::from_fn(|at| values[at % values.len()])),
            _ => values.try_into().ok(),
        }
    }

    fn text(&self) -> String {
        self.map(|value| value.text()).join(",")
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
        let text = text.trim().trim_start_matches("torch.");
        let mut types = Self::ALL.iter().copied();
        types.find(|&dtype| is_same(text, dtype.name()) || is_same(text, long_name(dtype)))
    }

    fn text(&self) -> String {
        self.to_string()
    }
}
