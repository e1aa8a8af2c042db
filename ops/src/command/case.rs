//! An op with its tensors and options, gathered from files and the command line.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::path::Path;

use tilepipe_tile::{DType, TensorInfo};

use super::arguments::{Overrides, ShapesAlone};
use super::catalogue::{self, Entry};
use super::failure::{Failure, Outcome};
use super::files::{self, Contents, Stored};
use super::names;
use super::options::Options;
use super::request::{AnyOp, Purpose, Request};
use crate::call::{AnyArray, Operand, check, exact_values};

/// Keys that every op takes beside its own.
const COMMON_KEYS: [&str; 4] = ["op", "rtol", "atol", "source"];
const MOST_KEYS_SHOWN: usize = 8;

pub struct Case {
    entry: &'static Entry,
    inputs: BTreeMap<&'static str, Tensor>,
    pub expected: BTreeMap<String, AnyArray>,
    pub options: Options,
}

enum Tensor {
    Stored(Stored),
    Placeholder(TensorInfo),
}

impl Case {
    pub fn load(file: Option<&Path>, overrides: &Overrides, shapes: &ShapesAlone) -> Outcome<Self> {
        if file.is_none() && overrides.input.is_empty() && shapes.shape.is_empty() {
            return Err(Failure::bad_input(
                "there are no inputs: give FILE or --input NAME=PATH",
            ));
        }
        let contents = file.map(files::read).transpose()?.unwrap_or_default();
        let mut case = Self {
            entry: find_op(&contents, overrides)?,
            inputs: BTreeMap::new(),
            expected: BTreeMap::new(),
            options: Options::default(),
        };
        let ignored = case.add_contents(contents)?;
        for (name, path) in &overrides.input {
            case.add_tensor(read_input(name, Path::new(path)).map_err(|e| e.about(path))?)?;
        }
        case.add_shapes(shapes)?;
        for (key, value) in &overrides.set {
            case.options.set(case.find_key(key)?, value.clone());
        }
        if let Some(file) = file {
            warn_of_ignored(file, case.entry, ignored);
        }
        Ok(case)
    }

    /// Builds the op and gives it to `action`.
    pub fn with_op<R>(
        &self,
        purpose: Purpose,
        action: impl Fn(&AnyOp<'_>) -> Outcome<R>,
    ) -> Outcome<R> {
        let inputs = self
            .inputs
            .iter()
            .map(|(name, tensor)| tensor.operand(name));
        let result = RefCell::new(None);
        self.entry.serve(&Request {
            inputs: &inputs.collect::<Outcome<Vec<_>>>()?,
            options: &self.options,
            purpose,
            action: &|op| action(op).map(|value| *result.borrow_mut() = Some(value)),
        })?;
        Ok(result.into_inner().expect("an entry submits its op"))
    }

    pub fn op_name(&self) -> &'static str {
        self.entry.name
    }

    /// The op's own options, each with its text if it was given.
    pub fn op_options(&self) -> impl Iterator<Item = (&'static str, Option<&str>)> {
        (self.entry.options.iter()).map(|&key| (key, self.options.given(key)))
    }

    fn keys(&self) -> Vec<&'static str> {
        [self.entry.options, &COMMON_KEYS].concat()
    }

    fn find_key(&self, key: &str) -> Outcome<&'static str> {
        let keys = self.keys();
        Ok(keys[names::find(&format!("an option of {}", self.entry.name), key, &keys)?])
    }

    fn find_input(&self, name: &str) -> Outcome<&'static str> {
        let (what, inputs) = (
            format!("an input of {}", self.entry.name),
            self.entry.inputs,
        );
        Ok(inputs[if name.is_empty() {
            0
        } else {
            names::find(&what, name, inputs)?
        }])
    }

    /// Returns the keys of the metadata that mean nothing to the op.
    fn add_contents(&mut self, contents: Contents) -> Outcome<Vec<String>> {
        let mut metadata = contents.metadata;
        for stored in contents.tensors {
            if let Some(text) = self.as_option(&stored) {
                metadata.push((stored.name, text));
            } else if self.add_tensor(stored)? {
                return Err(Failure::bad_input(
                    "two tensors have the same name but for its spelling",
                ));
            }
        }
        let (options, others): (Vec<_>, Vec<_>) =
            (metadata.into_iter()).partition(|(key, _)| self.is_meant_as_option(key));
        for (key, value) in options {
            let key = self.find_key(&key)?;
            if self.options.set(key, value) {
                return Err(Failure::bad_input(format!("the file sets `{key}` twice")));
            }
        }
        Ok(others.into_iter().map(|(key, _)| key).collect())
    }

    /// A .npz file has no metadata, so its options are small arrays.
    fn as_option(&self, stored: &Stored) -> Option<String> {
        let view = stored.array.view();
        let is_small = matches!(view.shape(), [] | [..=4]);
        let is_input = (self.entry.inputs.iter()).any(|name| names::is_near(&stored.name, &[name]));
        (is_small && !is_input && self.is_meant_as_option(&stored.name)).then(|| {
            let values: Vec<_> = exact_values(&view).map(|value| value.to_string()).collect();
            values.join(",")
        })
    }

    /// Other tools add keys of their own, so only those that resemble ours can be called mistakes.
    fn is_meant_as_option(&self, key: &str) -> bool {
        let is_like = names::is_near(key, &self.keys()) || names::mentions(key, self.entry.options);
        is_like && !catalogue::is_foreign_option(self.entry, key)
    }

    /// Returns whether it replaced another.
    fn add_tensor(&mut self, stored: Stored) -> Outcome<bool> {
        if let Some(output) = stored.name.to_lowercase().strip_prefix("expected.") {
            return Ok(self.expected.insert(output.into(), stored.array).is_some());
        }
        let name = self.find_input(&stored.name)?;
        Ok(self.inputs.insert(name, Tensor::Stored(stored)).is_some())
    }

    fn add_shapes(&mut self, shapes: &ShapesAlone) -> Outcome {
        for given in &shapes.shape {
            let name = self.find_input(&given.name)?;
            let index_type = self.entry.indices.contains(&name).then_some(DType::I32);
            let dtype = given
                .dtype
                .or(index_type)
                .or(shapes.dtype)
                .unwrap_or(DType::F32);
            files::check_rank(name, &given.shape)?;
            let tensor = TensorInfo::input(name, dtype, &given.shape);
            check::size(&tensor)?;
            self.inputs.insert(name, Tensor::Placeholder(tensor));
        }
        Ok(())
    }
}

impl Tensor {
    fn operand(&self, name: &'static str) -> Outcome<Operand<'_>> {
        match self {
            Self::Placeholder(tensor) => Ok(Operand::absent(tensor)),
            Self::Stored(stored) if stored.was_f64 => Err(Failure::bad_input(format!(
                "`{name}` holds f64, and the ops take f32, f16 or bf16; convert it with \
                 `{name}.astype(numpy.float32)` in NumPy or `{name}.float()` in PyTorch"
            ))),
            Self::Stored(stored) => Ok(Operand::input(name, stored.array.view())),
        }
    }
}

/// A key may be an option under another library's name, and the result would then surprise.
fn warn_of_ignored(file: &Path, entry: &Entry, mut keys: Vec<String>) {
    // Every safetensors file from PyTorch has this one.
    keys.retain(|key| key != "format");
    let more = match keys.len().saturating_sub(MOST_KEYS_SHOWN) {
        0 => String::new(),
        count => format!(" and {count} more"),
    };
    keys.truncate(MOST_KEYS_SHOWN);
    if !keys.is_empty() {
        let (file, op) = (file.display(), entry.name);
        super::print_aside(&format!(
            "warning: {file}: {op} ignores the metadata {keys:?}{more}"
        ));
    }
}

fn find_op(contents: &Contents, overrides: &Overrides) -> Outcome<&'static Entry> {
    let pairs = contents.metadata.iter().chain(&overrides.set);
    let named = pairs.rev().find(|(key, _)| names::is_same(key, "op"));
    let name = overrides.op.as_ref().or(named.map(|(_, name)| name));
    catalogue::find(name.ok_or_else(|| {
        let ops = catalogue::names().join(", ");
        Failure::bad_input(format!("no op is named: give --op with one of {ops}"))
    })?)
}

/// The file's only tensor, or else the one of this name.
fn read_input(name: &str, path: &Path) -> Outcome<Stored> {
    let tensors = files::read(path)?.tensors;
    let count = tensors.len();
    let stored = tensors
        .into_iter()
        .find(|stored| count == 1 || stored.name == name);
    let missing = || Failure::bad_input(format!("none of its {count} tensors is named {name:?}"));
    let name = name.into();
    Ok(Stored {
        name,
        ..stored.ok_or_else(missing)?
    })
}
