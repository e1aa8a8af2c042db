//! Writing a file so that a failure leaves the old one as it was.

use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use tempfile::NamedTempFile;

use crate::command::failure::{Failure, Outcome};

/// A file that is fully written, and waits to take its name.
pub struct Replacement {
    target: PathBuf,
    /// `None` for a device or a pipe, which cannot be replaced and was written directly.
    draft: Option<NamedTempFile>,
}

impl Replacement {
    /// Refuses a path that can surely not be written, before time is spent on its contents.
    pub fn check(path: &Path) -> Outcome {
        let problem = if path.is_dir() {
            "this is a folder, but the output is a file"
        } else if !folder_of(path).is_dir() {
            "its folder does not exist"
        } else {
            return Ok(());
        };
        Err(Failure::bad_input(problem).about(path.display()))
    }

    pub fn write(
        path: &Path,
        contents: impl FnOnce(&mut dyn Write) -> io::Result<()>,
    ) -> Outcome<Self> {
        Self::check(path)?;
        Self::draft(path, contents).map_err(|error| Failure::from(error).about(path.display()))
    }

    fn draft(
        path: &Path,
        contents: impl FnOnce(&mut dyn Write) -> io::Result<()>,
    ) -> io::Result<Self> {
        let fill = |file: &File| {
            let mut buffer = BufWriter::new(file);
            contents(&mut buffer)?;
            buffer.flush()
        };
        // A link stays a link: it is the file behind it that is replaced.
        let target = path.canonicalize().unwrap_or_else(|_| path.to_owned());
        let old = path.metadata().ok();
        if old.as_ref().is_some_and(|old| !old.is_file()) {
            fill(&File::create(path)?)?;
            return Ok(Self {
                target,
                draft: None,
            });
        }
        let draft = tempfile::Builder::new()
            .prefix(".tilepipe-")
            .make_in(folder_of(&target), |path| File::create_new(path))?;
        fill(draft.as_file())?;
        if let Some(old) = old {
            fs::set_permissions(draft.path(), old.permissions())?;
        }
        let draft = Some(draft);
        Ok(Self { target, draft })
    }

    pub fn commit(self) -> Outcome {
        let renamed = self
            .draft
            .map(|draft| draft.persist(&self.target))
            .transpose();
        renamed
            .map(drop)
            .map_err(|failed| Failure::from(failed.error).about(self.target.display()))
    }
}

fn folder_of(path: &Path) -> &Path {
    let parent = path
        .parent()
        .filter(|parent| !parent.as_os_str().is_empty());
    parent.unwrap_or(Path::new("."))
}
