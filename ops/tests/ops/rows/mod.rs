//! The row-wise and element-wise ops that models need.

mod cast;
mod embedding;
mod kv_cache;
mod multiply;
mod norm;
mod reduce;
mod rope;

/// Makes a module of tests, one for each device, from `fn name(device: &impl Device)`.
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
        }
    };
}
use on_every_device;
