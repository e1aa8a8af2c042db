//! The text files of one program.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Component, Path, PathBuf};

use super::error::{AtPath, ToolchainError};

/// Those of translation units, then those of headers.
const EXTENSIONS: [&str; 6] = ["asc", "cpp", "cc", "h", "hpp", "inc"];
const UNIT_EXTENSIONS: &[&str] = EXTENSIONS.split_at(3).0;

/// The source files of one program, by relative path.
///
/// Each `.asc`, `.cpp` and `.cc` file is compiled, unless another file includes it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Sources {
    files: BTreeMap<String, String>,
}

impl Sources {
    /// No files yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a file, or replaces the one of that name. Reports and diagnostics use the name.
    #[must_use]
    pub fn file(mut self, name: impl Into<String>, text: impl Into<String>) -> Self {
        self.files.insert(name.into(), text.into());
        self
    }

    /// Reads the sources and headers of a project and its subfolders, as they now stand.
    ///
    /// Hidden folders and CMake's build folders are left out.
    pub fn from_folder(folder: impl AsRef<Path>) -> Result<Self, ToolchainError> {
        let mut sources = Self::new();
        sources.read_folder(folder.as_ref(), "")?;
        Ok(sources)
    }

    /// Reads one source, and the files that it includes from its own folder and below.
    pub fn from_file(path: impl AsRef<Path>) -> Result<Self, ToolchainError> {
        let path = path.as_ref();
        let (folder, name) = (path.parent().unwrap_or(path), path.file_name());
        let mut pending = vec![PathBuf::from(name.unwrap_or_default())];
        let mut sources = Self::new();
        while let Some(relative) = pending.pop() {
            let name = relative.to_string_lossy().into_owned();
            if sources.files.contains_key(&name) {
                continue;
            }
            let text = read(&folder.join(&relative))?;
            // The compiler looks beside the including file, and then at the project's root.
            let beside = relative.parent().unwrap_or(Path::new(""));
            let included = quoted_includes(&text)
                .flat_map(|included| [beside.join(included), included.into()])
                .filter_map(|included| normalised(&included));
            pending.extend(included.filter(|included| folder.join(included).is_file()));
            sources.files.insert(name, text);
        }
        Ok(sources)
    }

    pub(crate) fn into_files(self) -> BTreeMap<String, String> {
        self.files
    }

    fn read_folder(&mut self, folder: &Path, prefix: &str) -> Result<(), ToolchainError> {
        for entry in fs::read_dir(folder).at(folder)? {
            let entry = entry.at(folder)?;
            let (path, file_name) = (entry.path(), entry.file_name());
            let file_name = file_name.to_string_lossy();
            let name = format!("{prefix}{file_name}");
            if file_name.starts_with('.') {
                continue;
            }
            if entry.file_type().at(&path)?.is_dir() {
                if !path.join("CMakeCache.txt").exists() && file_name != "CMakeFiles" {
                    self.read_folder(&path, &format!("{name}/"))?;
                }
            } else if has_extension(&name, &EXTENSIONS) {
                self.files.insert(name, read(&path)?);
            }
        }
        Ok(())
    }

    /// The files to compile. There is at least one.
    pub(super) fn units(&self) -> Result<Vec<&str>, ToolchainError> {
        let is_included = |name: &str| self.files.values().any(|text| mentions(text, name));
        let units: Vec<&str> = (self.files.keys().map(String::as_str))
            .filter(|name| has_extension(name, UNIT_EXTENSIONS) && !is_included(name))
            .collect();
        if units.is_empty() {
            return Err(ToolchainError::NoSources);
        }
        Ok(units)
    }

    /// A unit and every file that it may include, so that editing another leaves its object valid.
    pub(super) fn reachable_from(&self, unit: &str) -> Self {
        let mut reached = Self::new();
        let mut pending = vec![unit];
        while let Some(name) = pending.pop() {
            let text = &self.files[name];
            if reached.files.insert(name.into(), text.clone()).is_none() {
                let names = self.files.keys().map(String::as_str);
                pending.extend(names.filter(|other| mentions(text, other)));
            }
        }
        reached
    }

    /// Writes every file under a folder, passing its text through `transform`.
    pub(super) fn write(
        &self,
        folder: &Path,
        transform: impl Fn(&str) -> String,
    ) -> Result<(), ToolchainError> {
        for (name, text) in &self.files {
            let is_plain = |part| matches!(part, Component::Normal(_));
            if name.starts_with(['-', '@']) || !Path::new(name).components().all(is_plain) {
                return Err(ToolchainError::SourceName { name: name.clone() });
            }
            let path = folder.join(name);
            let parent = path.parent().unwrap_or(folder);
            fs::create_dir_all(parent).at(parent)?;
            fs::write(&path, transform(text)).at(&path)?;
        }
        Ok(())
    }
}

fn has_extension(name: &str, extensions: &[&str]) -> bool {
    name.rsplit_once('.')
        .is_some_and(|(_, extension)| extensions.contains(&extension))
}

fn read(path: &Path) -> Result<String, ToolchainError> {
    let bytes = fs::read(path).at(path)?;
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}

/// Without `.` and `..`, or `None` if it leaves the project.
fn normalised(path: &Path) -> Option<PathBuf> {
    let mut plain = PathBuf::new();
    for part in path.components() {
        match part {
            Component::Normal(name) => plain.push(name),
            Component::CurDir => {}
            Component::ParentDir if plain.pop() => {}
            _ => return None,
        }
    }
    Some(plain)
}

/// What follows the `#` of each preprocessor line.
fn directives(text: &str) -> impl Iterator<Item = &str> {
    // Searching for the rare `#` is many times faster than looking at every line.
    text.match_indices('#').filter_map(|(start, _)| {
        let before = text[..start].trim_end_matches([' ', '\t']);
        let line = text[start + 1..].lines().next()?;
        (before.is_empty() || before.ends_with('\n')).then(|| line.trim_start())
    })
}

fn quoted_includes(text: &str) -> impl Iterator<Item = &str> {
    directives(text).filter_map(|directive| directive.strip_prefix("include")?.split('"').nth(1))
}

/// Whether an `#include`, or a `#define` that could feed one, names a file like this one.
pub(crate) fn mentions(text: &str, name: &str) -> bool {
    let file_name = name.rsplit('/').next().unwrap_or(name);
    directives(text)
        .filter(|directive| directive.starts_with("include") || directive.starts_with("define"))
        .any(|directive| {
            directive
                .split(['"', '<', '>', '/'])
                .any(|part| part == file_name)
        })
}
