//! The devices that tests run on.

use tilepipe::prelude::{Arguments, Kernel};
use tilepipe::{Chip, Cpu, Device, Isa};

/// Makes a module with a test for each device, from `fn name(device: &impl Device)`.
macro_rules! on_every_device {
    ($name:ident) => {
        mod $name {
            #[test]
            fn cpu() {
                super::$name(&tilepipe::Cpu::new());
            }

            #[test]
            #[cfg(feature = "emulator")]
            fn emulator() {
                super::$name(&tilepipe::Emulator::new());
            }

            #[test]
            #[cfg(feature = "ascendc")]
            fn ascendc() {
                super::$name(&tilepipe::AscendC::host_model());
            }
        }
    };
}
pub(crate) use on_every_device;

/// The CPU, with each instruction set that it has in turn.
pub fn cpu(turn: u64) -> Cpu {
    let available = Isa::available();
    Cpu::new().with_isa(available[turn as usize % available.len()])
}

/// A third party's device, for calls that must end before a launch.
pub struct Unreachable(Chip);

impl Unreachable {
    pub fn new() -> Self {
        Self(Chip::atlas_a2())
    }
}

impl Device for Unreachable {
    fn name(&self) -> &str {
        "unreachable"
    }

    fn chip(&self) -> &Chip {
        &self.0
    }

    fn launch<K: Kernel>(&self, _: &K, _: Arguments<'_>) -> tilepipe::Result<()> {
        panic!("the op was launched")
    }
}
