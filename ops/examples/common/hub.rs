//! A model's files, from a folder or from the Hugging Face Hub.

use std::error::Error;
use std::path::{Path, PathBuf};

use hf_hub::api::sync::ApiBuilder;

/// The path of the file `name` of `model`, which is a folder or a name on the Hub.
///
/// A download shows its progress, and lands in the cache that `HF_HOME` names.
pub fn file(model: &str, name: &str) -> Result<PathBuf, Box<dyn Error + Send + Sync>> {
    let folder = Path::new(model);
    if folder.is_dir() {
        let path = folder.join(name);
        return match path.is_file() {
            true => Ok(path),
            false => Err(format!("the folder {model} has no {name}").into()),
        };
    }
    if folder.is_absolute() || model.starts_with('.') {
        return Err(format!("there is no folder {model}").into());
    }
    let hub = ApiBuilder::from_env().with_progress(true).build()?;
    let failure = |error| format!("{model} is no folder, and its {name} did not download: {error}");
    Ok(hub.model(model.to_owned()).get(name).map_err(failure)?)
}
