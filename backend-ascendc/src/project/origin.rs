//! What a project was emitted from, and what its files held then.
//!
//! A kernel's options are plain Rust, which no device can read. But they all end up in its source,
//! so two kernels have the same options if they emit the same code for the same shapes.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use tilepipe_lowering::Program;
use tilepipe_tile::{Shapes, TensorInfo};
use xxhash_rust::xxh3::xxh3_128;

use super::{AnyKernel, HOST, KERNEL, Manifest, Parameter, Project};
use crate::printer;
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
        let sum_up = |(name, text): (&String, &String)| (name.clone(), checksum(text));
        Self {
            release: RELEASE.into(),
            shapes: (shapes.tensors().iter())
                .map(|tensor| tensor.shape().to_vec())
                .collect(),
            code: code_checksum(&files[KERNEL], &files[HOST]),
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
    ///
    /// `lowered` is the kernel as lowered for any shapes, if that is at hand. It settles the matter
    /// unless those shapes call for another tiling.
    pub(crate) fn has_code_of(
        &self,
        kernel: &dyn AnyKernel,
        lowered: Option<&Program>,
    ) -> Option<bool> {
        let Manifest {
            origin, tensors, ..
        } = &self.manifest;
        let origin = origin.as_ref().filter(|origin| origin.release == RELEASE)?;
        let is_same = |program: &Program| {
            let printed = printer::print(program, self.name());
            code_checksum(&printed.kernel, &printed.host) == origin.code
        };
        if lowered.is_some_and(is_same) {
            return Some(true);
        }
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
        let chip = self.manifest.chip();
        Some(
            kernel
                .lower(&chip, &shapes)
                .is_ok_and(|again| is_same(&again)),
        )
    }
}

fn code_checksum(kernel: &str, host: &str) -> String {
    let tokens = [kernel, host].into_iter().flat_map(tokenize);
    let code = tokens.filter_map(|token| token.text.split(".rs:").next());
    checksum(code.collect::<Vec<_>>().join(" "))
}

/// It is stored, so it must be the same in every release. Git may change line endings.
fn checksum(bytes: impl AsRef<[u8]>) -> String {
    let mut bytes = bytes.as_ref().to_vec();
    bytes.retain(|&byte| byte != b'\r');
    format!("{:032x}", xxh3_128(&bytes))
}
