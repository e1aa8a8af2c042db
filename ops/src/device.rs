//! A device that is chosen at run time.

use std::str::FromStr;

use tilepipe_tile::error::ArgumentError;
use tilepipe_tile::{Arguments, Chip, Device, Error, Kernel, Result};

/// Any of this crate's devices. A program that uses it links them all.
///
/// ```
/// let device: tilepipe::AnyDevice = "cpu".parse()?;
/// assert_eq!(tilepipe::softmax(&[0.0f32; 2]).run_on(&device)?.to_vec(), [0.5; 2]);
/// # Ok::<(), tilepipe::Error>(())
/// ```
#[derive(Clone, Debug)]
#[non_exhaustive]
#[allow(clippy::large_enum_variant, reason = "a program has one or two")]
pub enum AnyDevice {
    /// Named `cpu`.
    Cpu(crate::Cpu),
    /// Named `emulator`.
    #[cfg(feature = "emulator")]
    Emulator(crate::Emulator),
    /// Named `ascendc` for the host model, and `npu` for a chip.
    #[cfg(feature = "ascendc")]
    AscendC(crate::AscendC),
}

macro_rules! with_device {
    ($any:expr, $device:ident => $body:expr) => {
        match $any {
            Self::Cpu($device) => $body,
            #[cfg(feature = "emulator")]
            Self::Emulator($device) => $body,
            #[cfg(feature = "ascendc")]
            Self::AscendC($device) => $body,
        }
    };
}

impl Device for AnyDevice {
    fn name(&self) -> &str {
        with_device!(self, device => device.name())
    }

    fn chip(&self) -> &Chip {
        with_device!(self, device => device.chip())
    }

    fn launch<K: Kernel>(&self, kernel: &K, arguments: Arguments<'_>) -> Result<()> {
        with_device!(self, device => device.launch(kernel, arguments))
    }

    fn stored_kernel(&self) -> Option<&str> {
        with_device!(self, device => device.stored_kernel())
    }

    #[cfg(feature = "ascendc")]
    fn comparing_options(
        &self,
        compare: impl FnOnce(&std::collections::BTreeMap<String, String>) -> Option<Result<(), String>>,
    ) -> Option<Self> {
        match self {
            Self::AscendC(device) => device.comparing_options(compare).map(Self::AscendC),
            _ => None,
        }
    }
}

impl FromStr for AnyDevice {
    type Err = Error;

    /// The device whose [`name`](Device::name) this is, in any letter case.
    fn from_str(name: &str) -> Result<Self> {
        let devices = [
            Self::Cpu(crate::Cpu::new()),
            #[cfg(feature = "emulator")]
            Self::Emulator(crate::Emulator::new()),
            #[cfg(feature = "ascendc")]
            Self::AscendC(crate::AscendC::host_model()),
            #[cfg(feature = "ascendc")]
            Self::AscendC(crate::AscendC::npu()),
        ];
        let names = devices.each_ref().map(Self::name).join(", ");
        let found = (devices.into_iter()).find(|device| device.name().eq_ignore_ascii_case(name));
        Ok(found.ok_or_else(|| ArgumentError::Option {
            option: "the device".into(),
            value: format!("{name:?}"),
            allowed: format!("one of {names}"),
        })?)
    }
}
