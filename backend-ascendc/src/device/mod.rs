//! The device that runs kernels as Ascend C.

mod image;
mod matching;
mod report;

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;
use std::sync::OnceLock;

use image::Image;
use tilepipe_tile::{Argument, Arguments, Chip, Device, Kernel, Result};

use crate::project::{AnyKernel, Scalar, emit_any, scalar_lines};
use crate::toolchain::{RunMode, Toolchain, ToolchainError};
use crate::{Project, ProjectError};

/// The guard bytes on each side of an output on an NPU. The host model needs none: it stops the
/// very instruction that leaves an allocation.
const NPU_MARGIN: usize = 512;

/// Runs a kernel by emitting it as Ascend C, building that and running the program.
///
/// Builds are cached by content, so other batch sizes and lengths usually reuse one. Outputs are
/// written only after a run has succeeded. See the [crate] page for an example.
#[derive(Clone, Debug)]
pub struct AscendC {
    route: Route,
    chip: Chip,
    toolchain: OnceLock<Toolchain>,
    project: Option<Project>,
    /// Whether the project records the options of the op that is launched.
    recorded_options: Option<Result<(), String>>,
}

/// How a project is built.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Route {
    HostModel,
    Bisheng,
    CMake(RunMode),
}

impl AscendC {
    /// Runs on this machine, under a strict model of an Atlas A2.
    ///
    /// It needs a C++17 compiler. Without one, a launch says what to install.
    pub fn host_model() -> Self {
        Self {
            route: Route::HostModel,
            chip: Chip::atlas_a2(),
            toolchain: OnceLock::new(),
            project: None,
            recorded_options: None,
        }
    }

    /// Builds with CANN's `bisheng`, and runs on the NPU that `ASCEND_DEVICE_ID` names, or NPU 0.
    ///
    /// This route follows the vendor's documentation and is untested on hardware.
    pub fn npu() -> Self {
        Self {
            route: Route::Bisheng,
            ..Self::host_model()
        }
    }

    /// Builds with CANN through the project's own `CMakeLists.txt`, and runs in one of the toolkit's
    /// modes, two of which need no NPU.
    ///
    /// This route follows the vendor's documentation and is untested.
    pub fn cann(mode: RunMode) -> Self {
        Self {
            route: Route::CMake(mode),
            ..Self::host_model()
        }
    }

    /// Plans for an Atlas A2 with another number of cores, such as the bins with 20. The host model
    /// then has that many, even for a project that was planned for more.
    #[must_use]
    pub fn with_chip(mut self, chip: Chip) -> Self {
        self.chip = chip;
        self
    }

    /// Makes every launch [`run`](Self::run) this project instead of emitting the kernel.
    ///
    /// The project may have been edited, but it must have been emitted from the kernel that is
    /// launched, with the same options. Any other launch is refused.
    #[must_use]
    pub fn with_project(mut self, project: Project) -> Self {
        self.project = Some(project);
        self
    }

    /// Builds `project` and runs it on `arguments`, which must have the names, element types and
    /// ranks that it was emitted for. What the kernel prints goes to standard output.
    ///
    /// Its [scalars](tilepipe_tile::Pipe::scalar) have the values that it was emitted with. For
    /// others, launch the kernel [with the project](Self::with_project).
    pub fn run(&self, project: &Project, arguments: Arguments<'_>) -> Result<()> {
        self.run_with(project, &project.manifest().scalars, arguments)
    }

    fn launch_any(&self, kernel: &dyn AnyKernel, mut arguments: Arguments<'_>) -> Result<()> {
        let Some(project) = &self.project else {
            let project = emit_any(kernel, None, &self.chip, &arguments.shapes())?;
            return self.run(&project, arguments);
        };
        let recorded = self.recorded_options.as_ref();
        let scalars = matching::scalars_for(project, kernel, recorded, &mut arguments)?;
        self.run_with(project, &scalars, arguments)
    }

    fn run_with(
        &self,
        project: &Project,
        scalars: &[Scalar],
        mut arguments: Arguments<'_>,
    ) -> Result<()> {
        let parameters = &project.manifest().tensors;
        let mut attempt = || {
            let mut tensors = matching::in_order(parameters, &mut arguments)?;
            let margin = if self.route == Route::HostModel {
                0
            } else {
                NPU_MARGIN
            };
            let images = parameters.iter().zip(&tensors);
            let images = images.map(|(parameter, tensor)| Image::of(parameter, tensor, margin));
            let mut images = images.collect::<Result<Vec<_>>>()?;
            self.execute(project, scalars, &mut images)?;
            for (image, tensor) in images.iter().zip(&mut tensors) {
                if let Argument::Output(view) = tensor {
                    image.copy_into(view);
                }
            }
            Ok(())
        };
        attempt().map_err(|error: tilepipe_tile::Error| error.in_kernel(project.kernel_name()))
    }

    /// Runs the project's demo on `images`, and replaces those that it writes.
    fn execute(
        &self,
        project: &Project,
        scalars: &[Scalar],
        images: &mut [Image<'_>],
    ) -> Result<(), ProjectError> {
        let program = self.toolchain()?.build(&match self.route {
            Route::CMake(_) => project.all_files(),
            Route::HostModel | Route::Bisheng => project.sources(),
        })?;
        let folder = tempfile::Builder::new().prefix("tilepipe-").tempdir();
        let folder = folder.map_err(ProjectError::at(&std::env::temp_dir()))?;
        let file = |index: usize| format!("{index}.bin");
        let mut job = scalar_lines(scalars);
        for (index, image) in images.iter().enumerate() {
            write(&folder.path().join(file(index)), image.bytes())?;
            job += &image.job_line(&file(index)).to_string();
        }
        write(&folder.path().join("run.job"), job.as_bytes())?;

        let cores = (project.manifest().assumed_cores()).unwrap_or(self.chip.cube_cores());
        let output = program
            .variable("TILEPIPE_MODEL_CUBE_CORES", &cores.to_string())
            .working_folder(folder.path())
            .run(["run.job"])
            .map_err(|error| report::explain(error, project))?;
        print!("{}", output.stdout());
        eprint!("{}", output.stderr());
        (images.iter_mut().enumerate())
            .try_for_each(|(index, image)| image.read_back(&folder.path().join(file(index))))
    }

    /// The compiler that it builds with, which is looked for on first use.
    pub fn toolchain(&self) -> Result<&Toolchain, ToolchainError> {
        if let Some(toolchain) = self.toolchain.get() {
            return Ok(toolchain);
        }
        let found = match self.route {
            Route::HostModel => Toolchain::host_model(),
            Route::Bisheng => Toolchain::cann(),
            Route::CMake(mode) => Toolchain::cmake(mode),
        }?;
        Ok(self.toolchain.get_or_init(|| found))
    }
}

impl Device for AscendC {
    fn name(&self) -> &str {
        match self.route {
            Route::HostModel => "ascendc",
            Route::Bisheng | Route::CMake(RunMode::Npu) => "npu",
            Route::CMake(RunMode::Cpu) => "cann-cpu",
            Route::CMake(RunMode::Sim) => "cann-sim",
        }
    }

    fn chip(&self) -> &Chip {
        &self.chip
    }

    fn launch<K: Kernel>(&self, kernel: &K, arguments: Arguments<'_>) -> Result<()> {
        self.launch_any(kernel, arguments)
    }

    fn stored_kernel(&self) -> Option<&str> {
        Some(self.project.as_ref()?.kernel_name())
    }

    fn comparing_options(
        &self,
        compare: impl FnOnce(&BTreeMap<String, String>) -> Option<Result<(), String>>,
    ) -> Option<Self> {
        Some(Self {
            recorded_options: compare(&self.project.as_ref()?.manifest().metadata),
            ..self.clone()
        })
    }
}

fn write(path: &Path, bytes: &[u8]) -> Result<(), ProjectError> {
    fs::write(path, bytes).map_err(ProjectError::at(path))
}
