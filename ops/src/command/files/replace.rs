//! Writing a file so that nothing is lost: not an input, a protected file or a log, and not the old
//! output if the writing fails.

use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::iter::successors;
use std::path::{Path, PathBuf};

use same_file::{Handle, is_same_file};
use tempfile::NamedTempFile;

use crate::command::failure::{Failure, Outcome};

/// As many as Linux follows.
const MOST_LINKS: usize = 40;

/// Refuses an output that cannot or should not be written, before time is spent on its contents.
pub fn check_output(path: &Path, inputs: &[PathBuf], force: bool) -> Outcome {
    let is_at_risk = path.is_file() && !force;
    let is_same = |input: &&PathBuf| input.is_file() && is_same_file(input, path).unwrap_or(false);
    let problem = if path.is_dir() {
        "this is a folder, but the output is a file".into()
    } else if !folder_of(path).is_dir() {
        "its folder does not exist".into()
    } else if is_at_risk && let Some(input) = inputs.iter().find(is_same) {
        let input = input.display();
        format!("this is the input {input}; name another output, or give --force")
    } else if is_at_risk && is_read_only(path)? {
        "this file is read-only; name another output, or give --force".into()
    } else {
        return Ok(());
    };
    Err(Failure::bad_input(problem).about(path.display()))
}

/// The file that writing to `path` makes or replaces. A link stays a link.
pub fn file_behind(path: &Path) -> PathBuf {
    links(path).last().unwrap_or_else(|| path.to_owned())
}

/// A file that is fully written, and waits to take its name.
pub struct Replacement {
    target: PathBuf,
    /// `None` for a stream, which cannot be replaced and was written directly.
    draft: Option<NamedTempFile>,
}

impl Replacement {
    pub fn write(
        path: &Path,
        contents: impl FnOnce(&mut dyn Write) -> io::Result<()>,
    ) -> Outcome<Self> {
        Self::draft(path, contents).map_err(|error| Failure::from(error).about(path.display()))
    }

    fn draft(
        path: &Path,
        contents: impl FnOnce(&mut dyn Write) -> io::Result<()>,
    ) -> io::Result<Self> {
        let fill = |file: &mut dyn Write| {
            let mut buffer = BufWriter::new(file);
            contents(&mut buffer)?;
            buffer.flush()
        };
        let target = file_behind(path);
        if let Some(mut stream) = open_stream(path)? {
            fill(&mut stream)?;
            let draft = None;
            return Ok(Self { target, draft });
        }
        let mut draft = tempfile::Builder::new()
            .prefix(".tilepipe-")
            .make_in(folder_of(&target), |path| File::create_new(path))?;
        fill(draft.as_file_mut())?;
        if let Ok(old) = path.metadata() {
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

/// Opens a device, a pipe, or a file that the shell has opened for us, as in `-o /dev/stdout >> log`.
fn open_stream(path: &Path) -> io::Result<Option<Box<dyn Write>>> {
    if path.is_file() {
        // Our own handles share their position with whatever writes there next.
        let file = Handle::from_path(path).ok();
        if file.is_some() && file == Handle::stdout().ok() {
            return Ok(Some(Box::new(io::stdout())));
        } else if file.is_some() && file == Handle::stderr().ok() {
            return Ok(Some(Box::new(io::stderr())));
        }
    }
    let descriptors = Path::new("/dev/fd").canonicalize().ok();
    let is_descriptor = links(path).any(|link| link.parent() == descriptors.as_deref());
    if is_descriptor || (path.exists() && !path.is_file()) {
        return Ok(Some(Box::new(File::options().append(true).open(path)?)));
    }
    Ok(None)
}

/// `path`, then each path that it links to in turn, all in their real folders.
fn links(path: &Path) -> impl Iterator<Item = PathBuf> {
    let locate = |path: &Path| Some(folder_of(path).canonicalize().ok()?.join(path.file_name()?));
    let follow = move |link: &PathBuf| locate(&folder_of(link).join(link.read_link().ok()?));
    successors(locate(path), follow).take(MOST_LINKS)
}

/// Renaming over a file ignores its permissions, and so does root, so both are asked.
fn is_read_only(path: &Path) -> io::Result<bool> {
    let opened = File::options().append(true).open(path);
    let is_denied = opened.is_err_and(|error| error.kind() == io::ErrorKind::PermissionDenied);
    Ok(is_denied || path.metadata()?.permissions().readonly())
}

fn folder_of(path: &Path) -> &Path {
    let parent = path
        .parent()
        .filter(|parent| !parent.as_os_str().is_empty());
    parent.unwrap_or(Path::new("."))
}
