//! A kernel's Ascend C project: emitting it, writing it and opening it again.

mod folder;
mod job;
mod manifest;
mod origin;
mod readme;

use std::collections::BTreeMap;
use std::path::Path;
use std::{fs, io};

pub(crate) use job::{JobLine, scalar_lines};
pub(crate) use manifest::{Manifest, Parameter, Scalar};
use origin::Origin;
use tilepipe_lowering::{Evaluator, Program, lower};
use tilepipe_tile::error::{ArgumentError, ChipError};
use tilepipe_tile::{Architecture, Chip, Error, Kernel, Result, Shapes, TensorInfo};

use crate::toolchain::{Sources, mentions};
use crate::{ProjectError, printer};

const KERNEL: &str = "kernel.asc";
const HOST: &str = "host.asc";
const HEADER: &str = "launch.h";
const MANIFEST: &str = "tilepipe.json";
const BUILD_SCRIPT: &str = "CMakeLists.txt";
const README: &str = "README.md";
const DEMO_JOB: &str = "demo.job";
const TORCH_SCHEMA: &str = "torch_schema.cxx";
const TORCH_BINDING: &str = "torch_op.cxx";
const TORCH_LOADER: &str = "torch_op.py";

/// The files that are not compiled into the demo. The ending `.cxx` keeps those for PyTorch out of
/// a build of the whole folder.
const NOT_IN_DEMO: [&str; 6] = [
    README,
    BUILD_SCRIPT,
    DEMO_JOB,
    TORCH_SCHEMA,
    TORCH_BINDING,
    TORCH_LOADER,
];

/// The files that build one kernel with CANN: `kernel.asc`, its host functions, a PyTorch op, a
/// demo, a `CMakeLists.txt` and a README.
///
/// A project written by one release opens and runs in every later one.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Project {
    manifest: Manifest,
    /// Every file but the manifest.
    files: BTreeMap<String, String>,
}

/// A kernel without its type, so that only its lowering is compiled for each kernel.
pub(crate) trait AnyKernel {
    fn name(&self) -> &str;
    fn lower(&self, chip: &Chip, shapes: &Shapes) -> Result<Program>;
}

impl<K: Kernel> AnyKernel for K {
    fn name(&self) -> &str {
        Kernel::name(self)
    }

    fn lower(&self, chip: &Chip, shapes: &Shapes) -> Result<Program> {
        lower(self, chip, shapes)
    }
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
    emit_any(kernel, None, chip, shapes)
}

/// Like [`emit_for`], with the C++ symbols and the PyTorch op named after `name` instead of the
/// kernel. Projects of different names link into one program.
///
/// A name is a Python identifier in snake case, of at most 40 characters.
pub fn emit_as<K: Kernel>(kernel: &K, name: &str, chip: &Chip, shapes: &Shapes) -> Result<Project> {
    emit_any(kernel, Some(name), chip, shapes)
}

pub(crate) fn emit_any(
    kernel: &dyn AnyKernel,
    name: Option<&str>,
    chip: &Chip,
    shapes: &Shapes,
) -> Result<Project> {
    refuse_other_chips(chip, kernel.name())?;
    name.map_or(Ok(()), check_name)?;
    let shapes = inputs_first(shapes);
    let program = kernel.lower(chip, &shapes)?;
    program.check_requirements(&mut Evaluator::new(&program.scalars, &shapes))?;
    Ok(Project::of(&program, name, &shapes))
}

/// The order in which Ascend C kernels take their tensors.
pub(crate) fn inputs_first(shapes: &Shapes) -> Shapes {
    let mut tensors = shapes.tensors().to_vec();
    tensors.sort_by_key(TensorInfo::is_writable);
    tensors.into_iter().collect()
}

fn check_name(name: &str) -> Result<()> {
    if printer::is_plain_name(name) {
        return Ok(());
    }
    let allowed = "snake case of at most 40 characters, such as `attention_f16`, that starts with a \
                   letter and is no keyword of Python";
    Err(Error::from(ArgumentError::Option {
        option: "the project's name".into(),
        value: format!("{name:?}"),
        allowed: allowed.into(),
    }))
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

fn read_manifest(folder: &Path) -> io::Result<Manifest> {
    Ok(Manifest::parse(&fs::read_to_string(
        folder.join(MANIFEST),
    )?)?)
}

impl Project {
    fn of(program: &Program, name: Option<&str>, shapes: &Shapes) -> Self {
        let printed = printer::print(program, name);
        let build_script = include_str!("templates/CMakeLists.txt");
        let files = [
            (README, readme::describe(program, shapes, &printed)),
            (
                BUILD_SCRIPT,
                build_script.replace("@KERNEL@", &printed.entry),
            ),
            (DEMO_JOB, job::demo(shapes, &Scalar::all_of(program))),
            (KERNEL, printed.kernel),
            (HOST, printed.host),
            (HEADER, printed.header),
            ("boxed.cpp", printed.boxed),
            (TORCH_SCHEMA, printed.torch_schema),
            ("host.h", include_str!("templates/host.h").into()),
            ("main.cpp", include_str!("templates/main.cpp").into()),
            (TORCH_BINDING, include_str!("templates/torch_op.cxx").into()),
            (
                "torch_host_model.h",
                include_str!("templates/torch_host_model.h").into(),
            ),
            (TORCH_LOADER, include_str!("templates/torch_op.py").into()),
        ];
        let files = files.map(|(name, text)| (name.into(), text)).into();
        let manifest = Manifest::of(program, printed.op, shapes, Origin::of(shapes, &files));
        Self { manifest, files }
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
        let manifest =
            read_manifest(folder).map_err(|error| foreign(format!("{MANIFEST}: {error}")))?;
        let mut files = Sources::from_folder(folder)?.into_files();
        if !files.contains_key(KERNEL) {
            return Err(foreign(format!("it has no {KERNEL}")));
        }
        let others = NOT_IN_DEMO.into_iter();
        files.extend(others.filter_map(|name| Some((name.into(), read(name).ok()?))));
        Ok(Self { manifest, files })
    }

    /// Writes the files into `folder`, which is created if need be.
    ///
    /// An earlier project there is replaced, and other files stay. It refuses to replace a file that
    /// has been edited since it was emitted, is read-only, or belongs to no project. After a failure
    /// the folder is as it was.
    pub fn write(&self, folder: impl AsRef<Path>) -> Result<(), ProjectError> {
        let folder = folder.as_ref();
        let earlier = read_manifest(folder).ok();
        if earlier.is_none() && folder.join(MANIFEST).exists() {
            return Err(ProjectError::Occupied {
                path: folder.join(MANIFEST),
            });
        }
        for (name, text) in &self.files {
            let path = folder.join(name);
            let Ok(facts) = path.metadata() else { continue };
            if !facts.is_file() {
                return Err(ProjectError::Occupied { path });
            }
            let found = fs::read(&path).map_err(ProjectError::at(&path))?;
            let reason = match earlier.as_ref().map(|manifest| &manifest.origin) {
                _ if found == text.as_bytes() => continue,
                None => return Err(ProjectError::Occupied { path }),
                _ if facts.permissions().readonly() => "is read-only",
                Some(None) => "may have been edited, which a project of format 1 cannot show",
                Some(Some(origin)) if origin.emitted(name, &found) => continue,
                Some(Some(_)) => "has been edited since it was emitted",
            };
            return Err(ProjectError::Protected { path, reason });
        }
        self.overwrite(folder)
    }

    /// Like [`write`](Self::write), but it replaces files whatever they hold.
    pub fn overwrite(&self, folder: impl AsRef<Path>) -> Result<(), ProjectError> {
        let mut files = self.files.clone();
        files.insert(MANIFEST.into(), self.manifest.to_json());
        folder::write_all(folder.as_ref(), &files)
    }

    /// The [name](Kernel::name) of the kernel that it was emitted from.
    pub fn kernel_name(&self) -> &str {
        &self.manifest.kernel
    }

    /// Its name in `torch.ops.tilepipe`, after which its C++ symbols are named too. A project of
    /// format 1 has none.
    pub fn name(&self) -> Option<&str> {
        self.manifest.name.as_deref()
    }

    /// The text of `kernel.asc`.
    pub fn kernel_source(&self) -> &str {
        &self.files[KERNEL]
    }

    /// Replaces the text of `kernel.asc`.
    #[must_use]
    pub fn with_kernel_source(mut self, text: impl Into<String>) -> Self {
        let text = text.into();
        if let Some(origin) = &mut self.manifest.origin {
            origin.replace(KERNEL, &text);
        }
        self.files.insert(KERNEL.into(), text);
        self
    }

    /// The text of any of its files but the manifest.
    pub fn file(&self, name: &str) -> Option<&str> {
        self.files.get(name).map(String::as_str)
    }

    /// The path of each of its files within its folder, the manifest included.
    pub fn file_names(&self) -> impl Iterator<Item = &str> {
        self.files.keys().map(String::as_str).chain([MANIFEST])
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

    /// Every file, for a build with the project's own `CMakeLists.txt`.
    pub(crate) fn all_files(&self) -> Sources {
        (self.files.iter()).fold(Sources::new(), |sources, (name, text)| {
            sources.file(name, text)
        })
    }

    /// What the demo is compiled from. It leaves out the files that mention shapes or the values of
    /// scalars, so that builds are shared.
    pub(crate) fn sources(&self) -> Sources {
        let sources = (self.files.iter()).filter(|(name, _)| !NOT_IN_DEMO.contains(&name.as_str()));
        let needs_header = sources.clone().any(|(_, text)| mentions(text, HEADER));
        (sources.filter(|(name, _)| *name != HEADER || needs_header))
            .fold(Sources::new(), |sources, (name, text)| {
                sources.file(name, text)
            })
    }
}

#[cfg(test)]
mod tests {
    use tilepipe_kernels::Norm;
    use tilepipe_tile::{DType, Shapes};

    #[test]
    fn the_templates_know_every_element_type() {
        for dtype in DType::ALL {
            let constant = format!("DType::{};", dtype.name().to_uppercase());
            assert!(include_str!("templates/torch_op.cxx").contains(&constant));
            assert!(include_str!("templates/host.h").contains(&format!("\"{dtype}\"")));
        }
    }

    #[test]
    fn a_new_eps_needs_no_new_build() {
        let inputs =
            Shapes::new()
                .input("x", DType::F32, &[4, 64])
                .input("weight", DType::F32, &[64]);
        let shapes = inputs.output("out", DType::F32, &[4, 64]);
        let [a, b] = [1e-5, 1e-6].map(|eps| super::emit(&Norm::<f32>::rms(eps), &shapes).unwrap());
        assert!(b.file("launch.h").unwrap().contains("float eps = 1e-6f"));
        assert_eq!(a.sources(), b.sources());
    }
}
