//! Tensor files: safetensors, `.npy` and `.npz`.

mod encoding;
mod npy;
mod npz;
mod replace;
mod safetensors;
mod search;

use std::fs::File;
use std::io::{BufReader, Read, Seek};
use std::path::Path;

pub use replace::{Replacement, check_output, file_behind};
pub use search::find_cases;
use tilepipe_tile::AnyView;

use super::failure::{Failure, Outcome};
use crate::call::{AnyArray, check};

/// NumPy's own limit. Ops merge neighbouring axes, and a kernel takes at most 8.
const MOST_AXES: usize = 64;

/// What a file holds.
#[derive(Default)]
pub struct Contents {
    pub tensors: Vec<Stored>,
    pub metadata: Vec<(String, String)>,
}

/// A tensor from a file.
pub struct Stored {
    /// Empty for a `.npy` file.
    pub name: String,
    pub array: AnyArray,
    /// Whether the file holds f64, which `array` has rounded to f32.
    pub was_f64: bool,
}

/// Reads a file of any of the formats. Its first bytes say which, whatever its name.
pub fn read(path: &Path) -> Outcome<Contents> {
    // Opening a pipe can wait forever, and a device has no end.
    let facts = path.metadata()?;
    if !facts.is_file() {
        return Err(Failure::bad_input("this is not a regular file"));
    }
    let mut file = BufReader::new(File::open(path)?);
    let mut start = Vec::new();
    file.by_ref().take(9).read_to_end(&mut start)?;
    file.rewind()?;
    match &start[..] {
        [] => Err(Failure::bad_input("the file is empty")),
        start if start.starts_with(npy::MAGIC) => {
            let mut contents = Contents::default();
            npy::read("", &mut file, facts.len(), &mut contents)?;
            Ok(contents)
        }
        [b'P', b'K', 3, 4, ..] | [b'P', b'K', 5, 6, ..] => npz::read(file),
        [_, _, _, _, _, 0, 0, 0, b'{' | b' '] => safetensors::read(file, facts.len()),
        start if start.len() < 9 => Err(truncated(9, facts.len())),
        b"version h" => Err(Failure::bad_input(
            "this looks like a Git LFS pointer, not the data; run `git lfs pull`",
        )),
        _ => Err(Failure::bad_input(
            "this is not a safetensors, .npz or .npy file",
        )),
    }
}

/// Writes row-major tensors in the format of the file's extension, by default as safetensors. A
/// `.npy` file takes the first alone.
pub fn write(path: &Path, tensors: &[(&str, AnyView<'_>)]) -> Outcome {
    let replacement = Replacement::write(path, |file| {
        if has_extension(path, "npy") {
            npy::write(file, &tensors[0].1)
        } else if has_extension(path, "npz") {
            npz::write(file, tensors)
        } else {
            safetensors::write(file, tensors)
        }
    });
    replacement?.commit()
}

pub fn check_rank(name: &str, shape: &[usize]) -> Outcome {
    let what = format!("the number of axes of `{name}`");
    Ok(check::at_most(&what, shape.len(), MOST_AXES)?)
}

fn has_extension(path: &Path, extension: &str) -> bool {
    (path.extension()).is_some_and(|found| found.eq_ignore_ascii_case(extension))
}

fn truncated(needed: impl std::fmt::Display, found: u64) -> Failure {
    Failure::bad_input(format!(
        "the file is truncated: it has {found} bytes, but needs at least {needed}"
    ))
}
