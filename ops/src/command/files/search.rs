//! Finding the case files in folders.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use super::has_extension;
use crate::command::failure::{Failure, Outcome};

/// The files among `paths`, and those below the folders among them, sorted by name.
pub fn find_cases(paths: &[PathBuf]) -> Outcome<Vec<PathBuf>> {
    let mut files = Vec::new();
    for path in paths {
        let (before, about) = (files.len(), |failure: Failure| {
            failure.about(path.display())
        });
        if path.is_dir() {
            search(path, &mut BTreeSet::new(), &mut files).map_err(about)?;
        } else {
            files.push(path.clone());
        }
        if files.len() == before {
            return Err(about(Failure::bad_input(
                "there is no .safetensors or .npz file in it",
            )));
        }
    }
    Ok(files)
}

/// `seen` keeps links from leading in circles.
fn search(folder: &Path, seen: &mut BTreeSet<PathBuf>, files: &mut Vec<PathBuf>) -> Outcome {
    if !seen.insert(folder.canonicalize()?) {
        return Ok(());
    }
    let entries = folder.read_dir()?.map(|entry| Ok(entry?.path()));
    for path in entries.collect::<Outcome<BTreeSet<_>>>()? {
        // Among hidden files are the `._name` companions that macOS leaves in archives.
        if path
            .file_name()
            .is_some_and(|name| name.as_encoded_bytes().starts_with(b"."))
        {
            continue;
        }
        if path.is_dir() {
            search(&path, seen, files)?;
        } else if has_extension(&path, "safetensors") || has_extension(&path, "npz") {
            files.push(path);
        }
    }
    Ok(())
}
