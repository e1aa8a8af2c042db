//! An op with its tensors and options, gathered from files and the command line.

use std::collections::BTreeMap;
use std::path::Path;

use ndarray::ArrayD;
use ndarray::IxDyn;
use tilepipe_tile::{DType, TensorInfo};

use super::aliases::{self, Effect};
use super::arguments::{Overrides, ShapesAlone};
use super::failure::{Failure, Outcome};
use super::files::{self, Contents, Stored};
use super::{AnyOp, names};
use crate::OPS;
use crate::call::{AnyArray, Data, Inputs, OptionText, Port, PortKind, check, exact_values};
use crate::table::Entry;

/// Keys that every op takes beside its own.
const COMMON_KEYS: [&str; 4] = ["op", "rtol", "atol", "source"];
const MOST_KEYS_SHOWN: usize = 8;

type Metadata = Vec<(String, String)>;

pub struct Case {
    pub op_name: &'static str,
    entry: &'static dyn Entry,
    pub inputs: Inputs<'static>,
    /// Those that a file holds as f64. They are refused unless the command line replaces them.
    f64_inputs: Vec<&'static str>,
    pub expected: BTreeMap<String, AnyArray>,
    pub options: OptionText,
    /// The text of each `rtol.NAME` and `atol.NAME`, by the output's name.
    pub tolerances: BTreeMap<String, OptionText>,
}

impl Case {
    pub fn load(file: Option<&Path>, overrides: &Overrides, shapes: &ShapesAlone) -> Outcome<Self> {
        if file.is_none() && overrides.input.is_empty() && shapes.shape.is_empty() {
            return Err(Failure::bad_input(
                "there are no inputs: give FILE or --input NAME=PATH",
            ));
        }
        let contents = file.map(files::read).transpose()?.unwrap_or_default();
        let (op_name, entry) = find_op(&contents, overrides)?;
        let mut case = Self {
            op_name,
            entry,
            inputs: Inputs::default(),
            f64_inputs: Vec::new(),
            expected: BTreeMap::new(),
            options: OptionText::default(),
            tolerances: BTreeMap::new(),
        };
        let (mut options, ignored) = case.add_contents(contents)?;
        for (name, path) in &overrides.input {
            case.add_tensor(read_input(name, Path::new(path)).map_err(|e| e.about(path))?)?;
        }
        case.add_shapes(shapes)?;
        if let Some(name) = &overrides.in_place {
            let name = case.find_port(name)?.name;
            let data = case.inputs.require(name)?.data.clone();
            case.inputs
                .set(name.into(), Some(Data::InPlace(data.into())));
        }
        options.retain(|(key, _)| {
            !overrides
                .set
                .iter()
                .any(|(set, _)| names::is_same(key, set))
        });
        case.set_options(&options, true)?;
        case.set_options(&overrides.set, false)?;
        // ONNX's pooling steps by 1 unless it is told otherwise, and PyTorch's by its size.
        let mut keys = options.iter().chain(&overrides.set).map(|(key, _)| key);
        if op_name == "max_pool2d" && keys.any(|key| names::is_same(key, "kernel_shape")) {
            case.options.entry("stride").or_insert("1".into());
        }
        if let Some(file) = file {
            warn_of_ignored(file, op_name, ignored);
        }
        Ok(case)
    }

    /// The op with its inputs and options.
    pub fn op(&self) -> Outcome<Box<dyn AnyOp>> {
        if let Some(name) = self.f64_inputs.first() {
            return Err(Failure::bad_input(format!(
                "`{name}` holds f64, and the ops take f32, f16 or bf16; convert it with \
                 `{name}.astype(numpy.float32)` in NumPy or `{name}.float()` in PyTorch"
            )));
        }
        let mut op = self.entry.call();
        op.set(self.inputs.clone(), &self.options)?;
        Ok(op)
    }

    /// The op's own options, each with its text if it was given.
    pub fn op_options(&self) -> impl Iterator<Item = (&'static str, Option<&str>)> {
        (self.entry.write().into_keys()).map(|key| (key, self.options.get(key).map(String::as_str)))
    }

    /// The element type of the op's first input.
    pub fn first_dtype(&self) -> Option<DType> {
        let first = self.inputs.get(self.entry.call().ports()[0].name);
        first.map(|tensor| tensor.dtype())
    }

    /// Our own names come first, since what another library's means can depend on them. A file may
    /// give an option under both only if they agree; on the command line, the last one counts.
    fn set_options(&mut self, pairs: &[(String, String)], is_file: bool) -> Outcome {
        let op = self.op_name;
        for (key, value) in pairs
            .iter()
            .filter(|(key, _)| aliases::find(op, key).is_none())
        {
            let (key, options) = match output_tolerance(key) {
                Some((key, output)) => (key, self.tolerances.entry(output).or_default()),
                None => (self.find_key(key)?, &mut self.options),
            };
            if options.insert(key, value.clone()).is_some() && is_file {
                return Err(Failure::bad_input(format!("the file sets `{key}` twice")));
            }
        }
        for (name, value) in pairs {
            let Some(alias) = aliases::find(op, name) else {
                continue;
            };
            match aliases::translate(self, alias, value)? {
                Effect::None => {}
                Effect::Set(key, text) if is_file && self.disagrees(key, &text)? => {
                    let message = format!("the file's `{name}` disagrees with its `{key}`");
                    return Err(Failure::bad_input(message));
                }
                Effect::Set(key, text) | Effect::Refine(key, text) => {
                    self.options.insert(key, text);
                }
            }
        }
        Ok(())
    }

    /// Whether the option `key` is set already, to another value than `text`.
    fn disagrees(&self, key: &'static str, text: &str) -> Outcome<bool> {
        if !self.options.contains_key(key) {
            return Ok(false);
        }
        let spelling = |options: &OptionText| {
            let mut op = self.entry.call();
            op.set(Inputs::default(), options).map(|()| op.options())
        };
        let mut changed = self.options.clone();
        changed.insert(key, text.into());
        Ok(spelling(&changed)? != spelling(&self.options)?)
    }

    fn keys(&self) -> Vec<&'static str> {
        self.entry.write().into_keys().chain(COMMON_KEYS).collect()
    }

    fn find_key(&self, key: &str) -> Outcome<&'static str> {
        let keys = self.keys();
        Ok(keys[names::find(&format!("an option of {}", self.op_name), key, &keys)?])
    }

    /// The one tensor of a .npy file has no name, and is the first input.
    fn find_port(&self, name: &str) -> Outcome<&'static Port> {
        let ports = self.entry.call().ports();
        if name.is_empty() {
            return Ok(&ports[0]);
        }
        let inputs: Vec<_> = ports.iter().map(|port| port.name).collect();
        Ok(&ports[names::find(&format!("an input of {}", self.op_name), name, &inputs)?])
    }

    /// Returns the metadata that are options, and those that mean nothing to the op.
    fn add_contents(&mut self, contents: Contents) -> Outcome<(Metadata, Metadata)> {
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
        Ok((metadata.into_iter()).partition(|(key, _)| self.is_meant_as_option(key)))
    }

    /// A .npz file has no metadata, so its options are small arrays.
    fn as_option(&self, stored: &Stored) -> Option<String> {
        let view = stored.array.view();
        let is_small = matches!(view.shape(), [] | [..=4]);
        let is_input = (self.entry.call().ports().iter())
            .any(|port| names::is_near(&stored.name, &[port.name]));
        (is_small && !is_input && self.is_meant_as_option(&stored.name)).then(|| {
            let values: Vec<_> = exact_values(&view).map(|value| value.to_string()).collect();
            values.join(",")
        })
    }

    /// Other tools add keys of their own, so only those that resemble ours can be called mistakes.
    fn is_meant_as_option(&self, key: &str) -> bool {
        let own = Vec::from_iter(self.entry.write().into_keys());
        let is_like = names::is_near(key, &self.keys()) || names::mentions(key, &own);
        // A file may be run with another `--op` than the one it was made for.
        let takes = |entry: &dyn Entry| entry.write().keys().any(|own| names::is_same(key, own));
        let is_ours = is_like && (takes(self.entry) || !OPS.iter().any(|&(_, entry)| takes(entry)));
        is_ours || output_tolerance(key).is_some() || aliases::find(self.op_name, key).is_some()
    }

    /// Returns whether it replaced another.
    fn add_tensor(&mut self, stored: Stored) -> Outcome<bool> {
        if let Some(output) = stored.name.to_lowercase().strip_prefix("expected.") {
            return Ok(self.expected.insert(output.into(), stored.array).is_some());
        }
        let Port { name, kind, .. } = *self.find_port(&stored.name)?;
        let is_replaced = self.set_input(name, narrowed(stored.array, kind).into());
        self.f64_inputs.extend(stored.was_f64.then_some(name));
        Ok(is_replaced)
    }

    /// Returns whether it replaced another.
    fn set_input(&mut self, name: &'static str, data: Data<'static>) -> bool {
        let is_replaced = self.inputs.get(name).is_some();
        self.f64_inputs.retain(|&other| other != name);
        self.inputs.set(name.into(), Some(data));
        is_replaced
    }

    fn add_shapes(&mut self, shapes: &ShapesAlone) -> Outcome {
        for given in &shapes.shape {
            let Port { name, kind, .. } = *self.find_port(&given.name)?;
            let dtype = given.dtype.unwrap_or(match kind {
                PortKind::Fixed(dtype) => dtype,
                PortKind::Codes => DType::U8,
                kind if kind.holds_indices() => DType::I32,
                _ => shapes.dtype.unwrap_or(DType::F32),
            });
            files::check_rank(name, &given.shape)?;
            check::size(&TensorInfo::input(name, dtype, &given.shape))?;
            self.set_input(name, Data::Placeholder(dtype, IxDyn(&given.shape)));
        }
        Ok(())
    }
}

/// Files give integers of every width as `i32`. An input of bytes takes them if they all fit.
fn narrowed(array: AnyArray, kind: PortKind) -> AnyArray {
    fn bytes<T: TryFrom<i32> + Default>(values: &ArrayD<i32>) -> Option<ArrayD<T>> {
        let fits = values.iter().all(|&value| T::try_from(value).is_ok());
        fits.then(|| values.mapv(|value| T::try_from(value).unwrap_or_default()))
    }
    let narrow = array.typed::<i32>().and_then(|values| match kind {
        PortKind::Fixed(DType::I8) => bytes::<i8>(values).map(AnyArray::from),
        PortKind::Fixed(DType::U8) | PortKind::Codes => bytes::<u8>(values).map(AnyArray::from),
        _ => None,
    });
    narrow.unwrap_or(array)
}

/// The two parts of a key such as `atol.lse`.
fn output_tolerance(key: &str) -> Option<(&'static str, String)> {
    let (part, output) = key.split_once('.')?;
    let part = ["rtol", "atol"]
        .into_iter()
        .find(|own| names::is_same(part, own))?;
    Some((part, output.to_lowercase()))
}

/// A key may be an option under another library's name, and the result would then surprise.
fn warn_of_ignored(file: &Path, op: &str, ignored: Metadata) {
    let mut keys = Vec::from_iter(ignored.into_iter().map(|(key, _)| key));
    // Every safetensors file from PyTorch has this one.
    keys.retain(|key| key != "format");
    let more = match keys.len().saturating_sub(MOST_KEYS_SHOWN) {
        0 => String::new(),
        count => format!(" and {count} more"),
    };
    keys.truncate(MOST_KEYS_SHOWN);
    if !keys.is_empty() {
        let file = file.display();
        super::print_aside(&format!(
            "warning: {file}: {op} ignores the metadata {keys:?}{more}"
        ));
    }
}

fn find_op(
    contents: &Contents,
    overrides: &Overrides,
) -> Outcome<(&'static str, &'static dyn Entry)> {
    let pairs = contents.metadata.iter().chain(&overrides.set);
    let named = pairs.rev().find(|(key, _)| names::is_same(key, "op"));
    let name = overrides.op.as_ref().or(named.map(|(_, name)| name));
    let ops: Vec<_> = OPS.iter().map(|&(name, _)| name).collect();
    let unnamed = || format!("no op is named: give --op with one of {}", ops.join(", "));
    let name = name.ok_or_else(|| Failure::bad_input(unnamed()))?;
    Ok(OPS[names::find("an op", name, &ops)?])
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
