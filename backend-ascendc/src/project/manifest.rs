//! `tilepipe.json`: what is needed to run a project without its Rust kernel.
//!
//! Stored projects must open in every later release. A new field must therefore be optional, and a
//! change of meaning, here or in the job file, needs a new [`FORMAT`] beside the old one.

use std::collections::BTreeMap;

use serde_json::{Value, json};
use tilepipe_lowering::Program;
use tilepipe_tile::backend::Role;
use tilepipe_tile::{DType, Shapes};

const FORMAT: u64 = 1;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Manifest {
    pub(crate) kernel: String,
    pub(crate) cube_cores: usize,
    /// In the order that the host function takes them.
    pub(crate) tensors: Vec<Parameter>,
    pub(crate) metadata: BTreeMap<String, String>,
}

/// One of the caller's tensors.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Parameter {
    pub(crate) name: String,
    pub(crate) dtype: DType,
    pub(crate) rank: usize,
    pub(crate) is_written: bool,
    pub(crate) is_last_axis_broadcast: bool,
}

impl Manifest {
    pub(super) fn of(program: &Program, shapes: &Shapes) -> Self {
        let tensors = program.tensors.iter().zip(shapes.tensors());
        let tensors = tensors.map(|(tensor, given)| Parameter {
            name: tensor.name.clone(),
            dtype: tensor.dtype,
            rank: given.shape().len(),
            is_written: tensor.role != Some(Role::Input),
            is_last_axis_broadcast: given.is_last_axis_broadcast(),
        });
        Self {
            kernel: program.name.clone(),
            cube_cores: program.chip.cube_cores(),
            tensors: tensors.collect(),
            metadata: BTreeMap::new(),
        }
    }

    pub(super) fn to_json(&self) -> String {
        let tensors = self.tensors.iter().map(|tensor| {
            json!({
                "dtype": tensor.dtype.name(),
                "last_axis_broadcast": tensor.is_last_axis_broadcast,
                "name": tensor.name,
                "rank": tensor.rank,
                "written": tensor.is_written,
            })
        });
        let manifest = json!({
            "cube_cores": self.cube_cores,
            "format": FORMAT,
            "kernel": self.kernel,
            "metadata": self.metadata,
            "tensors": tensors.collect::<Vec<_>>(),
        });
        format!("{manifest:#}\n")
    }

    /// Unknown fields are ignored.
    pub(super) fn parse(text: &str) -> Result<Self, String> {
        let root: Value = serde_json::from_str(text).map_err(|error| error.to_string())?;
        let format = field(&root, "format", Value::as_u64)?;
        if format != FORMAT {
            return Err(format!(
                "its format is {format}, but this release reads format {FORMAT}; upgrade tilepipe"
            ));
        }
        let tensors = field(&root, "tensors", Value::as_array)?;
        let notes = root["metadata"].as_object().into_iter().flatten();
        let notes = notes.filter_map(|(key, value)| Some((key.clone(), value.as_str()?.into())));
        Ok(Self {
            kernel: field(&root, "kernel", Value::as_str)?.into(),
            cube_cores: field(&root, "cube_cores", as_usize)?,
            tensors: tensors.iter().map(parameter).collect::<Result<_, _>>()?,
            metadata: notes.collect(),
        })
    }
}

fn parameter(tensor: &Value) -> Result<Parameter, String> {
    let dtype = |name: &Value| {
        DType::ALL
            .iter()
            .copied()
            .find(|dtype| name == dtype.name())
    };
    Ok(Parameter {
        name: field(tensor, "name", Value::as_str)?.into(),
        dtype: field(tensor, "dtype", dtype)?,
        rank: field(tensor, "rank", as_usize)?,
        is_written: field(tensor, "written", Value::as_bool)?,
        is_last_axis_broadcast: field(tensor, "last_axis_broadcast", Value::as_bool)?,
    })
}

fn field<'a, T>(
    object: &'a Value,
    key: &str,
    read: impl FnOnce(&'a Value) -> Option<T>,
) -> Result<T, String> {
    read(&object[key]).ok_or_else(|| format!("`{key}` is missing or invalid"))
}

fn as_usize(value: &Value) -> Option<usize> {
    value.as_u64()?.try_into().ok()
}
