//! `tilepipe.json`: what is needed to run a project without its Rust kernel.
//!
//! Stored projects must open in every later release. A new field must therefore be optional, and a
//! change of meaning, here or in the job file, needs a new [`FORMAT`] beside the old ones.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use tilepipe_lowering::Program;
use tilepipe_tile::backend::{LaunchScalar, Role};
use tilepipe_tile::{Chip, DType, Shapes};

use super::origin::Origin;

const FORMAT: u64 = 2;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Manifest {
    format: u64,
    pub(crate) kernel: String,
    /// That of the PyTorch op, which `torch_op.py` reads here. Format 1 has none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) name: Option<String>,
    pub(crate) cube_cores: usize,
    /// In the order that the host function takes them.
    pub(crate) tensors: Vec<Parameter>,
    /// Those that the host function takes after the stream, in order, as they were emitted.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) scalars: Vec<Scalar>,
    #[serde(default)]
    pub(crate) metadata: BTreeMap<String, String>,
    /// Format 1 has none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) origin: Option<Origin>,
}

/// One of the caller's tensors.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Parameter {
    pub(crate) name: String,
    #[serde(with = "dtype_name")]
    pub(crate) dtype: DType,
    pub(crate) rank: usize,
    #[serde(rename = "written")]
    pub(crate) is_written: bool,
    #[serde(rename = "last_axis_broadcast")]
    pub(crate) is_last_axis_broadcast: bool,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) in_place_inputs: Vec<String>,
}

/// A number that is given at launch.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Scalar {
    pub(crate) name: String,
    #[serde(with = "dtype_name")]
    pub(crate) dtype: DType,
    /// As text, since JSON has no infinity.
    pub(crate) value: String,
}

impl Scalar {
    pub(crate) fn all_of(program: &Program) -> Vec<Self> {
        let describe = |scalar: LaunchScalar| Self {
            name: scalar.name.into(),
            dtype: if scalar.is_float {
                DType::F32
            } else {
                DType::I32
            },
            value: scalar.to_string(),
        };
        program.scalars.given_at_launch().map(describe).collect()
    }
}

impl Manifest {
    pub(super) fn of(program: &Program, name: String, shapes: &Shapes, origin: Origin) -> Self {
        let tensors = program.tensors.iter().zip(shapes.tensors());
        let tensors = tensors.map(|(tensor, given)| Parameter {
            name: tensor.name.clone(),
            dtype: tensor.dtype,
            rank: given.shape().len(),
            is_written: tensor.role != Some(Role::Input),
            is_last_axis_broadcast: given.is_last_axis_broadcast(),
            in_place_inputs: given
                .in_place_inputs()
                .iter()
                .map(|name| name.to_string())
                .collect(),
        });
        Self {
            format: FORMAT,
            kernel: program.name.clone(),
            name: Some(name),
            cube_cores: program.chip.cube_cores(),
            tensors: tensors.collect(),
            scalars: Scalar::all_of(program),
            metadata: BTreeMap::new(),
            origin: Some(origin),
        }
    }

    /// The chip that the kernel was planned for.
    pub(crate) fn chip(&self) -> Chip {
        Chip::atlas_a2().with_cube_cores(self.cube_cores)
    }

    /// The cube cores that the host function launches on without asking, as that of format 1 does.
    pub(crate) fn assumed_cores(&self) -> Option<usize> {
        (self.format == 1).then_some(self.cube_cores)
    }

    pub(super) fn to_json(&self) -> String {
        serde_json::to_string_pretty(self).expect("every key is a string") + "\n"
    }

    /// Unknown fields are ignored.
    pub(super) fn parse(text: &str) -> serde_json::Result<Self> {
        let root: serde_json::Value = serde_json::from_str(text)?;
        match root["format"].as_u64() {
            Some(format) if !(1..=FORMAT).contains(&format) => {
                Err(serde::de::Error::custom(format!(
                    "its format is {format}, but this release reads formats 1 to {FORMAT}; upgrade tilepipe"
                )))
            }
            _ => serde_json::from_value(root),
        }
    }
}

mod dtype_name {
    use serde::{Deserialize, Deserializer, Serializer, de::Error};
    use tilepipe_tile::DType;

    pub(super) fn serialize<S: Serializer>(dtype: &DType, to: S) -> Result<S::Ok, S::Error> {
        to.serialize_str(dtype.name())
    }

    pub(super) fn deserialize<'de, D: Deserializer<'de>>(from: D) -> Result<DType, D::Error> {
        let name = String::deserialize(from)?;
        let known = DType::ALL
            .iter()
            .copied()
            .find(|dtype| dtype.name() == name);
        known.ok_or_else(|| Error::custom(format!("`dtype` is missing or invalid: {name:?}")))
    }
}
