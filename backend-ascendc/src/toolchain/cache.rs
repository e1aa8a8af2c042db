//! A folder of built files, each named by a digest of all that went into it.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::hash::Hash;
use std::path::{self, Path, PathBuf};
use std::{env, io};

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

/// The path of the entry `name` in `folder`, made first if it is missing or damaged.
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
    let beside = |suffix| folder.join(format!("{name}.{suffix}"));
    let (record, lock_path, scratch) = (beside("checksum"), beside("lock"), beside("scratch"));
    let is_intact = || {
        let recorded = fs::read_to_string(&record);
        recorded.is_ok_and(|recorded| checksum(&path).is_ok_and(|found| found == recorded))
    };
    if is_intact() {
        return Ok(path);
    }
    fs::create_dir_all(&folder).at(&folder)?;
    let lock = File::create(&lock_path).at(&lock_path)?;
    lock.lock().at(&lock_path)?;
    if !is_intact() {
        // A build that was killed leaves its scratch folder behind.
        for stale in [&scratch, &path, &record] {
            remove(stale);
        }
        fs::create_dir(&scratch).at(&scratch)?;
        let made = make(&scratch).and_then(|made| {
            fs::write(&record, checksum(&made).at(&made)?).at(&record)?;
            fs::rename(made, &path).at(&path)
        });
        remove(&scratch);
        made?;
    }
    // Whoever still waits on this file, or on a new one, finds the entry and builds nothing.
    remove(&lock_path);
    Ok(path)
}

/// Covers a file's bytes and whether it can be run, or all that a folder holds.
fn checksum(path: &Path) -> io::Result<String> {
    let facts = fs::metadata(path)?;
    if !facts.is_dir() {
        #[cfg(unix)]
        let is_executable = std::os::unix::fs::MetadataExt::mode(&facts) & 0o100 != 0;
        #[cfg(not(unix))]
        let is_executable = true;
        return Ok(digest((fs::read(path)?, is_executable)));
    }
    let named = |entry: fs::DirEntry| Ok((entry.file_name(), checksum(&entry.path())?));
    let entries = fs::read_dir(path)?.map(|entry| named(entry?));
    Ok(digest(entries.collect::<io::Result<BTreeMap<_, _>>>()?))
}

/// What cannot be removed is reported by the step that needs its place.
fn remove(path: &Path) {
    let _ = fs::remove_file(path).or_else(|_| fs::remove_dir_all(path));
}
