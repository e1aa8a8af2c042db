//! What a project was emitted from, and what its files held then.
//!
//! A kernel's options are plain Rust, which no device can read. But they all end up in its source,
//! so two kernels have the same options if they emit the same code for the same shapes.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use tilepipe_lowering::lower;
use tilepipe_tile::{Chip, Kernel, Shapes, TensorInfo};
use xxhash_rust::xxh3::xxh3_128;

use super::{HOST, KERNEL, Manifest, Parameter, Project};
use crate::toolchain::tokenize;

const RELEASE: &str = env!("CARGO_PKG_VERSION");

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Origin {
    release: String,
    /// By tensor.
    shapes: Vec<Vec<usize>>,
    /// A checksum of the kernel and its host function, without their Rust lines.
    code: String,
    /// By file, its checksum.
    files: BTreeMap<String, String>,
}

impl Origin {
    pub(super) fn of(shapes: &Shapes, files: &BTreeMap<String, String>) -> Self {
        let tokens = [KERNEL, HOST]
            .into_iter()
            .flat_map(|name| tokenize(&files[name]));
        let code: Vec<_> = tokens
            .filter_map(|token| token.text.split(".rs:").next())
            .collect();
        let sum_up = |(name, text): (&String, &String)| (name.clone(), checksum(text));
        Self {
            release: RELEASE.into(),
            shapes: (shapes.tensors().iter())
                .map(|tensor| tensor.shape().to_vec())
                .collect(),
            code: checksum(code.join(" ")),
            files: files.iter().map(sum_up).collect(),
        }
    }

    /// Whether the file `name` was emitted with these bytes.
    pub(super) fn emitted(&self, name: &str, bytes: &[u8]) -> bool {
        self.files.get(name) == Some(&checksum(bytes))
    }

    /// Counts `text` as what was emitted for the file `name`.
    pub(super) fn replace(&mut self, name: &str, text: &str) {
        self.files.insert(name.into(), checksum(text));
    }
}

impl Project {
    /// Whether `kernel` is the one that was emitted, whatever has been edited since. Another release
    /// prints other code for the same kernel, so its projects cannot tell.
    pub(crate) fn has_code_of<K: Kernel>(&self, kernel: &K) -> Option<bool> {
        let Manifest {
            origin,
            tensors,
            cube_cores,
            ..
        } = &self.manifest;
        let origin = origin.as_ref().filter(|origin| origin.release == RELEASE)?;
        let describe = |(tensor, shape): (&Parameter, &Vec<usize>)| match tensor.is_written {
            true => TensorInfo::output(tensor.name.clone(), tensor.dtype, shape),
            false => TensorInfo::input(tensor.name.clone(), tensor.dtype, shape)
                .with_last_axis_broadcast(tensor.is_last_axis_broadcast),
        };
        let mut shapes: Shapes = tensors.iter().zip(&origin.shapes).map(describe).collect();
        for tensor in tensors {
            for input in &tensor.in_place_inputs {
                shapes = shapes.in_place(input.clone(), &tensor.name);
            }
        }
        let chip = Chip::atlas_a2().with_cube_cores(*cube_cores);
        let again = lower(kernel, &chip, &shapes).ok();
        let again = again.and_then(|program| Self::of(&program, &shapes).manifest.origin);
        Some(again.is_some_and(|again| again.code == origin.code))
    }
}

/// It is stored, so it must be the same in every release. Git may change line endings.
fn checksum(bytes: impl AsRef<[u8]>) -> String {
    let mut bytes = bytes.as_ref().to_vec();
    bytes.retain(|&byte| byte != b'\r');
    format!("{:032x}", xxh3_128(&bytes))
}
