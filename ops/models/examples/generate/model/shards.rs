//! A checkpoint in one file or in several.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use serde::Deserialize;

use super::Result;
use crate::checkpoint::Checkpoint;

const WHOLE: &str = "model.safetensors";
const INDEX: &str = "model.safetensors.index.json";

pub struct Shards(Vec<Checkpoint>);

#[derive(Deserialize)]
struct Index {
    /// The file that holds each tensor.
    weight_map: BTreeMap<String, String>,
}

impl Shards {
    /// Opens the one file, or else those that the index lists. `file` finds each by its name.
    pub fn open(file: impl Fn(&str) -> Result<PathBuf>) -> Result<Self> {
        let missing = match file(WHOLE) {
            Ok(path) => return Ok(Self(vec![Checkpoint::open(path)?])),
            Err(missing) => missing,
        };
        let path = file(INDEX).map_err(|error| format!("{missing}; {error}"))?;
        let index: Index = serde_json::from_slice(&std::fs::read(&path)?)
            .map_err(|error| format!("{}: {error}", path.display()))?;
        let open = |name: String| match Path::new(&name).file_name() == Some(name.as_ref()) {
            true => Checkpoint::open(file(&name)?),
            false => {
                Err(format!("{INDEX} lists {name}, which is not in the model's folder").into())
            }
        };
        let names: BTreeSet<String> = index.weight_map.into_values().collect();
        Ok(Self(names.into_iter().map(open).collect::<Result<_>>()?))
    }

    /// The shard that has this float tensor, and its name there. Names have a prefix if the model
    /// was saved with its head.
    pub fn find(&self, name: &str) -> Result<(&Checkpoint, String)> {
        let names = ["", "transformer.", "model."].map(|prefix| prefix.to_owned() + name);
        let holder = |name: String| {
            let shard = self.0.iter().find(|shard| shard.dtype(&name).is_some())?;
            Some((shard, name))
        };
        (names.into_iter().find_map(holder))
            .ok_or_else(|| format!("the checkpoint has no float tensor `{name}`").into())
    }
}
