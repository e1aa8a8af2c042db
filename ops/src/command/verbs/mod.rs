//! What each subcommand does.

mod bench;
mod check;
mod emit;
mod profile;
mod run;
mod selftest;
mod simulate;

pub use bench::bench;
pub use check::check;
pub use emit::emit;
pub use profile::profile;
pub use run::run;
pub use selftest::{Selftest, selftest};
pub use simulate::{Simulate, simulate};

use super::arguments::{Backend, Bin, ShapesAlone, Source, Target};
use super::case::Case;
use super::failure::{Failure, Outcome};
use super::progress::Progress;
use crate::{AnyDevice, AscendC, Chip, Cpu, Emulator};

/// Loads a case and gives it to `action`, showing progress and naming the file in a failure.
fn with_case<R>(
    (source, shapes): (&Source, &ShapesAlone),
    label: &str,
    action: impl Fn(Case, &Progress) -> Outcome<R>,
) -> Outcome<R> {
    let file = source.file.as_deref();
    let outcome = Progress::during(label, |progress| {
        action(Case::load(file, &source.overrides, shapes)?, progress)
    });
    outcome.map_err(|failure| match file {
        Some(file) => failure.about(file.display()),
        None => failure,
    })
}

impl Bin {
    fn chip(self) -> Chip {
        Chip::atlas_a2().with_cube_cores(self.cube_cores.into())
    }
}

impl Target {
    fn device(&self) -> Outcome<AnyDevice> {
        Ok(match self.backend {
            Backend::Cpu => AnyDevice::Cpu(Cpu::new()),
            Backend::Emulator => AnyDevice::Emulator(Emulator::new().with_chip(self.bin.chip())),
            Backend::Ascendc | Backend::Npu => AnyDevice::AscendC(self.ascendc()?),
        })
    }

    /// The device, if it is one that runs projects.
    fn ascendc(&self) -> Outcome<AscendC> {
        let device = match self.backend {
            Backend::Ascendc => AscendC::host_model(),
            Backend::Npu => AscendC::npu(),
            Backend::Cpu | Backend::Emulator => {
                return Err(Failure::bad_input(
                    "--project needs --backend ascendc or npu",
                ));
            }
        };
        Ok(device.with_chip(self.bin.chip()))
    }
}
