//! A folder of built files, each named by a digest of all that went into it.

use std::env;
use std::fs::{self, File};
use std::hash::Hash;
use std::path::{self, Path, PathBuf};

use xxhash_rust::xxh3::Xxh3Default;

use super::error::{AtPath, ToolchainError};

/// `TILEPIPE_CACHE_DIR`, or `tilepipe` in the user's cache folder.
pub(super) fn default_folder() -> Option<PathBuf> {
    let variable = |name| {
        env::var_os(name)
            .filter(|value| !value.is_empty())
            .map(PathBuf::from)
    };
    variable("TILEPIPE_CACHE_DIR").or_else(|| {
        let caches =
            variable("XDG_CACHE_HOME").or_else(|| Some(env::home_dir()?.join(".cache")))?;
        Some(caches.join("tilepipe"))
    })
}

/// 128 bits in hexadecimal. A Rust release may change what `Hash` feeds it, which costs a rebuild.
pub(super) fn digest(content: impl Hash) -> String {
    let mut hasher = Xxh3Default::new();
    content.hash(&mut hasher);
    format!("{:032x}", hasher.digest128())
}

/// The path of the entry `name` in `folder`, made first if it is missing.
///
/// `make` gets an empty scratch folder and returns the finished file or folder inside it. One thread
/// of one process makes an entry while the others wait, and it appears whole or not at all.
pub(super) fn entry(
    folder: &Path,
    name: &str,
    make: impl FnOnce(&Path) -> Result<PathBuf, ToolchainError>,
) -> Result<PathBuf, ToolchainError> {
    let folder = path::absolute(folder).at(folder)?;
    let path = folder.join(name);
    if path.exists() {
        return Ok(path);
    }
    fs::create_dir_all(&folder).at(&folder)?;
    let lock_path = folder.join(format!("{name}.lock"));
    let lock = File::create(&lock_path).at(&lock_path)?;
    lock.lock().at(&lock_path)?;
    if !path.exists() {
        let scratch = folder.join(format!("{name}.scratch"));
        // A build that was killed leaves its scratch folder behind.
        let _ = fs::remove_dir_all(&scratch);
        fs::create_dir(&scratch).at(&scratch)?;
        let made = make(&scratch).and_then(|made| fs::rename(made, &path).at(&path));
        let _ = fs::remove_dir_all(&scratch);
        made?;
    }
    // Whoever still waits on this file, or on a new one, finds the entry and builds nothing.
    let _ = fs::remove_file(&lock_path);
    Ok(path)
}
