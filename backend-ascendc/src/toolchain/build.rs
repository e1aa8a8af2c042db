//! The steps from sources to an executable.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use include_dir::{Dir, include_dir};

use super::cache::{self, digest};
use super::cmake::{self, RunMode};
use super::compiler::Compiler;
use super::error::{AtPath, ToolchainError};
use super::program::Program;
use super::rewrite::rewrite;
use super::sources::Sources;

/// Objects can go into a shared library, and each such library then has a model of its own.
const LINKAGE_FLAGS: [&str; 2] = ["-fPIC", "-fvisibility=hidden"];

/// Without contraction, results do not depend on whether the host has fused multiply-add.
const RUNTIME_FLAGS: [&str; 5] = [
    "-std=c++17",
    "-O2",
    "-ffp-contract=off",
    "-fno-math-errno",
    "-fno-exceptions",
];

/// A kernel only forwards to the runtime, so optimising it would just slow the build. The vendor's
/// compiler rejects narrowing in braces, where g++ would only warn.
const KERNEL_FLAGS: [&str; 6] = [
    "-std=c++17",
    "-O0",
    "-pipe",
    "-ffp-contract=off",
    "-Werror=narrowing",
    "-Werror=return-type",
];

const CANN_FLAGS: [&str; 3] = ["--npu-arch=dav-2201", "-std=c++17", "-O2"];

/// The host model's C++, embedded so that the packaged crate needs no checkout.
static MODEL: Dir<'_> = include_dir!("$CARGO_MANIFEST_DIR/model");

static MODEL_DIGEST: LazyLock<String> =
    LazyLock::new(|| digest((files_in(&MODEL), LINKAGE_FLAGS, RUNTIME_FLAGS, KERNEL_FLAGS)));

fn files_in<'a>(folder: &'a Dir<'_>) -> Vec<(&'a Path, &'a [u8])> {
    let own = folder.files().map(|file| (file.path(), file.contents()));
    own.chain(folder.dirs().flat_map(files_in)).collect()
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Target {
    HostModel,
    Cann,
    CMake(RunMode),
}

/// A compiler, and the cache of what it has built.
///
/// Builds are cached by content, so a program is compiled once however many threads and processes
/// ask for it. The cache is the folder `TILEPIPE_CACHE_DIR`, by default `~/.cache/tilepipe`, and may
/// be deleted whenever nothing is using it.
#[derive(Clone, Debug)]
pub struct Toolchain {
    target: Target,
    compiler: Compiler,
    cache_folder: Option<PathBuf>,
    defines: Vec<String>,
}

/// Ascend C that has been compiled against the host model. The files are in the cache.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ModelObjects {
    /// It holds the model's `acl/acl.h`, for the code that calls them.
    pub include_folder: PathBuf,
    /// Those of the sources, and then the model's own.
    pub objects: Vec<PathBuf>,
}

impl Toolchain {
    /// Builds for the host model with the system's C++ compiler: `CXX`, else `c++`, `g++` or `clang++`.
    ///
    /// The first build also compiles the model, which takes some seconds.
    pub fn host_model() -> Result<Self, ToolchainError> {
        Ok(Self::new(Target::HostModel, Compiler::system()?))
    }

    /// Builds for the host model with the given C++ compiler.
    pub fn host_model_with(command: &str) -> Result<Self, ToolchainError> {
        let tried = vec![command.to_owned()];
        let compiler = Compiler::first_of(&tried).ok_or(ToolchainError::NoCompiler { tried })?;
        Ok(Self::new(Target::HostModel, compiler))
    }

    /// Builds for an Atlas A2 with CANN's `bisheng`, from the path or `ASCEND_HOME_PATH`.
    ///
    /// This route follows the vendor's documentation and is untested on hardware.
    pub fn cann() -> Result<Self, ToolchainError> {
        Ok(Self::new(Target::Cann, Compiler::bisheng()?))
    }

    /// Builds with CANN through the `CMakeLists.txt` among the sources, which must make the program
    /// `demo`. It needs `cmake` on the path.
    ///
    /// This route follows the vendor's documentation and is untested.
    pub fn cmake(mode: RunMode) -> Result<Self, ToolchainError> {
        Ok(Self::new(Target::CMake(mode), Compiler::bisheng()?))
    }

    /// What its compiler prints for `--version`.
    pub fn compiler_version(&self) -> &str {
        self.compiler.version()
    }

    fn new(target: Target, compiler: Compiler) -> Self {
        Self {
            target,
            compiler,
            cache_folder: cache::default_folder(),
            defines: Vec::new(),
        }
    }

    /// Keeps builds in this folder instead of the default one.
    #[must_use]
    pub fn cache_folder(mut self, folder: impl Into<PathBuf>) -> Self {
        self.cache_folder = Some(folder.into());
        self
    }

    /// Defines a macro for every source, as `-Dname=value` does.
    #[must_use]
    pub fn define(mut self, name: &str, value: impl std::fmt::Display) -> Self {
        self.defines.push(format!("-D{name}={value}"));
        self
    }

    /// Compiles and links the sources, or finds the result in the cache.
    pub fn build(&self, sources: &Sources) -> Result<Program, ToolchainError> {
        let (folder, units) = (self.folder()?, sources.units()?);
        let make = |scratch: &Path| match self.target {
            Target::HostModel => {
                let objects = self.objects_for_model(sources)?.objects;
                self.compiler.run(scratch, |command| command.args(objects))
            }
            Target::Cann => self.build_with_cann(scratch, sources, &units),
            Target::CMake(mode) => cmake::build(scratch, sources, mode, &self.defines),
        };
        cache::entry(&folder, &digest((sources, &self.defines)), make).map(Program::new)
    }

    fn folder(&self) -> Result<PathBuf, ToolchainError> {
        let cache = (self.cache_folder.as_deref()).ok_or(ToolchainError::NoCacheFolder)?;
        Ok(cache.join(match self.target {
            Target::HostModel => format!("model-{}", digest((&self.compiler, &*MODEL_DIGEST))),
            Target::Cann => format!("cann-{}", digest((&self.compiler, CANN_FLAGS))),
            Target::CMake(mode) => format!("cmake-{mode}-{}", digest(&self.compiler)),
        }))
    }

    fn build_with_cann(
        &self,
        scratch: &Path,
        sources: &Sources,
        units: &[&str],
    ) -> Result<PathBuf, ToolchainError> {
        sources.write(scratch, str::to_owned)?;
        // Host files are compiled as Ascend C too, which is what puts ACL on their include path.
        self.compiler.run(scratch, |command| {
            command
                .args(CANN_FLAGS)
                .args(&self.defines)
                .args(["-I.", "-x", "asc"])
                .args(units)
        })
    }

    /// Compiles the sources against the host model without linking them, for a program or a shared
    /// library of your own. It is for a toolchain of the [host model](Self::host_model).
    pub fn objects_for_model(&self, sources: &Sources) -> Result<ModelObjects, ToolchainError> {
        let (folder, units) = (self.folder()?, sources.units()?);
        let model = cache::entry(&folder, "model", |scratch| self.build_model(scratch))?;
        let compile = |unit| self.compile_unit(&folder, &model, sources, unit);
        let objects = units
            .into_iter()
            .map(compile)
            .chain([Ok(model.join("runtime.o"))]);
        Ok(ModelObjects {
            objects: objects.collect::<Result<_, _>>()?,
            include_folder: model.join("include"),
        })
    }

    /// Unpacks the model and compiles its runtime, as one unit so that the standard headers are read once.
    fn build_model(&self, scratch: &Path) -> Result<PathBuf, ToolchainError> {
        let model = scratch.join("model");
        let runtime: String = (files_in(&MODEL).iter())
            .filter(|(path, _)| path.extension() == Some("cpp".as_ref()))
            .map(|(path, _)| format!("#include \"{}\"\n", path.display()))
            .collect();
        let unit = Sources::new().file("runtime.cpp", runtime);
        unit.write(&model, str::to_owned)?;
        MODEL.extract(&model).at(&model)?;
        let object = self.compiler.run(&model, |command| {
            command
                .args(RUNTIME_FLAGS)
                .args(LINKAGE_FLAGS)
                .args(["-Iinclude", "-c", "runtime.cpp"])
        })?;
        fs::rename(&object, model.join("runtime.o")).at(&object)?;
        Ok(model)
    }

    /// Objects are cached one by one, so programs that share a host file compile it once.
    fn compile_unit(
        &self,
        folder: &Path,
        model: &Path,
        sources: &Sources,
        unit: &str,
    ) -> Result<PathBuf, ToolchainError> {
        let inputs = sources.reachable_from(unit);
        let name = format!("{}.o", digest((unit, &inputs, &self.defines)));
        cache::entry(folder, &name, |scratch| {
            inputs.write(scratch, rewrite)?;
            self.compiler.run(scratch, |command| {
                command
                    .args(KERNEL_FLAGS)
                    .args(LINKAGE_FLAGS)
                    .args(&self.defines);
                command.args(["-I.", "-I"]).arg(model.join("include"));
                command.args(["-include", "ascend_model/dialect.h"]);
                command.args(["-c", "-x", "c++", unit])
            })
        })
    }
}
