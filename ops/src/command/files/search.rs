//! Finding the case files in folders.

use std::path::{Path, PathBuf};

use walkdir::{DirEntry, WalkDir};

use super::has_extension;
use crate::command::failure::{Failure, Outcome};

/// The files among `paths`, and those below the folders among them, sorted by name.
pub fn find_cases(paths: &[PathBuf]) -> Outcome<Vec<PathBuf>> {
    let find = |path: &PathBuf| match path.is_dir() {
        true => search(path).map_err(|failure| failure.about(path.display())),
        false => Ok(vec![path.clone()]),
    };
    Ok(paths
        .iter()
        .map(find)
        .collect::<Outcome<Vec<_>>>()?
        .concat())
}

fn search(folder: &Path) -> Outcome<Vec<PathBuf>> {
    // Among hidden files are the `._name` companions that macOS leaves in archives.
    let is_shown = |entry: &DirEntry| !entry.file_name().as_encoded_bytes().starts_with(b".");
    let is_case = |path: &Path| has_extension(path, "safetensors") || has_extension(path, "npz");
    let walk = WalkDir::new(folder).min_depth(1).follow_links(true);
    let mut files = Vec::new();
    for entry in walk.sort_by_file_name().into_iter().filter_entry(is_shown) {
        // A broken link named like a case is listed, and then fails to open.
        let path = match entry {
            Ok(entry) => entry.into_path(),
            Err(error) => match error.path() {
                Some(path) if error.loop_ancestor().is_some() || !path.exists() => path.into(),
                _ => return Err(Failure::bad_input(error)),
            },
        };
        files.extend((is_case(&path) && !path.is_dir()).then_some(path));
    }
    match files.is_empty() {
        true => Err(Failure::bad_input(
            "there is no .safetensors or .npz file in it",
        )),
        false => Ok(files),
    }
}
