//! Which cores a launch uses.

use std::fmt;

use crate::Chip;

/// Which cores a launch uses, and whether they can synchronise. Ascend C's `KERNEL_TYPE_…`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum KernelType {
    /// Vector cores that never synchronise.
    AivOnly,
    /// Cube cores that never synchronise.
    AicOnly,
    /// Vector cores that can synchronise.
    MixAiv1To0,
    /// Cube cores that can synchronise.
    MixAic1To0,
    /// A cube core and one vector core per block.
    MixAic1To1,
    /// A cube core and two vector cores per block.
    MixAic1To2,
    /// Vector cores with the all-core barrier between phases; launched as `MIX_AIV_1_0`.
    MixAivHardSync,
    /// Cube cores with the all-core barrier between phases; launched as `MIX_AIC_1_0`.
    MixAicHardSync,
}

impl KernelType {
    /// Whether the launch has cube cores.
    pub fn has_cube(self) -> bool {
        !matches!(
            self,
            Self::AivOnly | Self::MixAiv1To0 | Self::MixAivHardSync
        )
    }

    /// Whether the launch has vector cores.
    pub fn has_vector(self) -> bool {
        !matches!(
            self,
            Self::AicOnly | Self::MixAic1To0 | Self::MixAicHardSync
        )
    }

    /// Whether the cores can wait for each other, which more than one phase needs.
    pub fn can_synchronise(self) -> bool {
        !matches!(self, Self::AivOnly | Self::AicOnly)
    }

    /// The task ratio that a vector core sees on `chip`: vector cores per block.
    pub fn task_ratio(self, chip: &Chip) -> usize {
        if self == Self::MixAic1To2 {
            chip.sub_cores()
        } else {
            1
        }
    }
}

impl fmt::Display for KernelType {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(match self {
            Self::AivOnly => "AIV_ONLY",
            Self::AicOnly => "AIC_ONLY",
            Self::MixAiv1To0 => "MIX_AIV_1_0",
            Self::MixAic1To0 => "MIX_AIC_1_0",
            Self::MixAic1To1 => "MIX_AIC_1_1",
            Self::MixAic1To2 => "MIX_AIC_1_2",
            Self::MixAivHardSync => "MIX_AIV_HARD_SYNC",
            Self::MixAicHardSync => "MIX_AIC_HARD_SYNC",
        })
    }
}
