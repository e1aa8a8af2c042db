//! A kernel's Ascend C project: emitting it, writing it and opening it again.

mod folder;
mod job;
mod manifest;
mod readme;

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

pub(crate) use job::JobLine;
pub(crate) use manifest::{Manifest, Parameter};
use tilepipe_lowering::{Evaluator, Program, lower};
use tilepipe_tile::error::ChipError;
use tilepipe_tile::{Architecture, Chip, Error, Kernel, Result, Shapes, TensorInfo};

use crate::toolchain::Sources;
use crate::{ProjectError, printer};

const KERNEL: &str = "kernel.asc";
const MANIFEST: &str = "tilepipe.json";
const BUILD_SCRIPT: &str = "CMakeLists.txt";
const README: &str = "README.md";
const DEMO_JOB: &str = "demo.job";

/// The files that build one kernel with CANN: `kernel.asc`, its host function, a demo, a
/// `CMakeLists.txt` and a README.
///
/// A project written by one release opens and runs in every later one.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Project {
    manifest: Manifest,
    /// Every file but the manifest.
    files: BTreeMap<String, String>,
}

/// Emits `kernel` for an Atlas A2.
///
/// `shapes` fix the element types and ranks, and guide the tiling. The project serves every other
/// shape that the kernel's requirements allow. The same call always gives the same text.
pub fn emit<K: Kernel>(kernel: &K, shapes: &Shapes) -> Result<Project> {
    emit_for(kernel, &Chip::atlas_a2(), shapes)
}

/// Like [`emit`], for an Atlas A2 with another number of cores. Any other chip is refused.
pub fn emit_for<K: Kernel>(kernel: &K, chip: &Chip, shapes: &Shapes) -> Result<Project> {
    refuse_other_chips(chip, kernel.name())?;
    // Ascend C kernels take their inputs first.
    let mut tensors = shapes.tensors().to_vec();
    tensors.sort_by_key(TensorInfo::is_writable);
    let shapes = tensors.into_iter().collect();
    Project::of(&lower(kernel, chip, &shapes)?, &shapes)
}

fn refuse_other_chips(chip: &Chip, kernel: &str) -> Result<()> {
    if chip.architecture() == Architecture::AtlasA2 {
        return Ok(());
    }
    let what = format!(
        "Ascend C for the {} (only Atlas A2 can be emitted)",
        chip.name()
    );
    Err(Error::from(ChipError::Unsupported(what)).in_kernel(kernel))
}

impl Project {
    fn of(program: &Program, shapes: &Shapes) -> Result<Self> {
        let mut evaluator = Evaluator::new(&program.scalars, shapes);
        program.check_requirements(&mut evaluator)?;
        let printed = printer::print(program);
        let build_script = include_str!("templates/CMakeLists.txt");
        let files = [
            (README, readme::describe(program, shapes, &printed.launcher)),
            (
                BUILD_SCRIPT,
                build_script.replace("@KERNEL@", &printed.entry),
            ),
            (DEMO_JOB, job::demo(shapes)),
            (KERNEL, printed.kernel),
            ("host.asc", printed.host),
            ("launch.h", printed.header),
            ("host.h", include_str!("templates/host.h").into()),
            ("main.cpp", include_str!("templates/main.cpp").into()),
        ];
        Ok(Self {
            manifest: Manifest::of(program, shapes),
            files: files.map(|(name, text)| (name.into(), text)).into(),
        })
    }

    /// Reads the project in `folder` as it now stands, with any edits and added sources.
    pub fn open(folder: impl AsRef<Path>) -> Result<Self, ProjectError> {
        let folder = folder.as_ref();
        fs::read_dir(folder).map_err(ProjectError::at(folder))?;
        let foreign = |reason| ProjectError::NotAProject {
            folder: folder.to_owned(),
            reason,
        };
        let read = |name| fs::read_to_string(folder.join(name));
        let manifest = read(MANIFEST)
            .map_err(|error| error.to_string())
            .and_then(|text| Manifest::parse(&text).map_err(|error| error.to_string()))
            .map_err(|reason| foreign(format!("{MANIFEST}: {reason}")))?;
        let mut files = Sources::from_folder(folder)?.into_files();
        if !files.contains_key(KERNEL) {
            return Err(foreign(format!("it has no {KERNEL}")));
        }
        let others = [README, BUILD_SCRIPT, DEMO_JOB].into_iter();
        files.extend(others.filter_map(|name| Some((name.into(), read(name).ok()?))));
        Ok(Self { manifest, files })
    }

    /// Writes the files into `folder`, which is created if need be.
    ///
    /// An earlier project there is replaced, and other files stay. A README or build script that
    /// belongs to no project is not replaced. After a failure the folder is as it was.
    pub fn write(&self, folder: impl AsRef<Path>) -> Result<(), ProjectError> {
        let folder = folder.as_ref();
        if !folder.join(MANIFEST).exists() {
            let others = self.files.keys().filter(|&name| name != KERNEL);
            let mut paths = others.map(|name| folder.join(name));
            if let Some(path) = paths.find(|path| path.exists()) {
                return Err(ProjectError::Occupied { path });
            }
        }
        let mut files = self.files.clone();
        files.insert(MANIFEST.into(), self.manifest.to_json());
        folder::write_all(folder, &files)
    }

    /// The [name](Kernel::name) of the kernel that it was emitted from.
    pub fn kernel_name(&self) -> &str {
        &self.manifest.kernel
    }

    /// The text of `kernel.asc`.
    pub fn kernel_source(&self) -> &str {
        &self.files[KERNEL]
    }

    /// Replaces the text of `kernel.asc`.
    #[must_use]
    pub fn with_kernel_source(mut self, text: impl Into<String>) -> Self {
        self.files.insert(KERNEL.into(), text.into());
        self
    }

    /// The text of a source, the build script, the README or the demo's job.
    pub fn file(&self, name: &str) -> Option<&str> {
        self.files.get(name).map(String::as_str)
    }

    /// What [`with_metadata`](Self::with_metadata) stored under `key`.
    pub fn metadata(&self, key: &str) -> Option<&str> {
        self.manifest.metadata.get(key).map(String::as_str)
    }

    /// Stores a note in the project, such as an option that the kernel was emitted with.
    #[must_use]
    pub fn with_metadata(mut self, key: impl Into<String>, value: impl Into<String>) -> Self {
        self.manifest.metadata.insert(key.into(), value.into());
        self
    }

    pub(crate) fn manifest(&self) -> &Manifest {
        &self.manifest
    }

    /// What is compiled. It leaves out the files that mention shapes, so that builds are shared.
    pub(crate) fn sources(&self) -> Sources {
        (self.files.iter())
            .filter(|(name, _)| ![README, BUILD_SCRIPT, DEMO_JOB].contains(&name.as_str()))
            .fold(Sources::new(), |sources, (name, text)| {
                sources.file(name, text)
            })
    }
}
