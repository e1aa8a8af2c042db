//! Writing several files into a folder: all of them, or none.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use crate::ProjectError;

/// The renames and new folders so far, which are undone on drop.
#[derive(Default)]
struct Changes {
    folders: Vec<PathBuf>,
    renames: Vec<[PathBuf; 2]>,
}

pub(super) fn write_all(
    folder: &Path,
    files: &BTreeMap<String, String>,
) -> Result<(), ProjectError> {
    let mut created = Changes::default();
    created.create_folder(folder)?;
    // In the same folder, so that moving a file into place is a rename.
    let staging = tempfile::Builder::new()
        .prefix(".tilepipe-")
        .tempdir_in(folder)
        .map_err(ProjectError::at(folder))?;
    let staged = |age: &str, index: usize| staging.path().join(format!("{age}-{index}"));
    for (index, (name, text)) in files.iter().enumerate() {
        fs::write(staged("new", index), text).map_err(ProjectError::at(&folder.join(name)))?;
    }
    // Declared after `staging`, so that the old files move back before that is deleted.
    let mut changes = Changes::default();
    for (index, name) in files.keys().enumerate() {
        let path = folder.join(name);
        changes.create_folder(path.parent().unwrap_or(folder))?;
        match fs::symlink_metadata(&path) {
            Ok(found) if found.is_dir() => return Err(ProjectError::Occupied { path }),
            Ok(_) => changes.rename(&path, &staged("old", index), &path)?,
            Err(_) => {}
        }
        changes.rename(&staged("new", index), &path, &path)?;
    }
    changes.keep();
    created.keep();
    Ok(())
}

impl Changes {
    fn create_folder(&mut self, folder: &Path) -> Result<(), ProjectError> {
        let is_missing = |path: &&Path| !path.as_os_str().is_empty() && !path.exists();
        let missing: Vec<_> = folder.ancestors().take_while(is_missing).collect();
        self.folders
            .extend(missing.into_iter().rev().map(Path::to_owned));
        fs::create_dir_all(folder).map_err(ProjectError::at(folder))
    }

    fn rename(&mut self, from: &Path, to: &Path, blamed: &Path) -> Result<(), ProjectError> {
        fs::rename(from, to).map_err(ProjectError::at(blamed))?;
        self.renames.push([from.to_owned(), to.to_owned()]);
        Ok(())
    }

    fn keep(&mut self) {
        self.folders.clear();
        self.renames.clear();
    }
}

impl Drop for Changes {
    /// The error that led here is the one to report, so failures to undo are ignored.
    fn drop(&mut self) {
        for [from, to] in self.renames.iter().rev() {
            let _ = fs::rename(to, from);
        }
        for folder in self.folders.iter().rev() {
            let _ = fs::remove_dir(folder);
        }
    }
}
