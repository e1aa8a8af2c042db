//! What a kernel is tiled for.

use std::fmt;

use crate::DType;

/// An on-chip memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Memory {
    /// The unified buffer of one vector core.
    Ub,
    /// The cube core's staging memory.
    L1,
    /// The cube's left operand.
    L0A,
    /// The cube's right operand.
    L0B,
    /// The cube's accumulator.
    L0C,
    /// The bias table.
    Bias,
}

impl fmt::Display for Memory {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(match self {
            Self::Ub => "UB",
            Self::L1 => "L1",
            Self::L0A => "L0A",
            Self::L0B => "L0B",
            Self::L0C => "L0C",
            Self::Bias => "BT",
        })
    }
}

/// Core counts and memory sizes: all that a kernel's plan may depend on besides shapes.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Chip {
    family: Family,
    blocks: usize,
    sub_cores: usize,
    host_cores: usize,
    /// Indexed by [`Memory`].
    capacities: [usize; 6],
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Family {
    Cpu,
    A2,
    Ascend310P,
}

const KIB: usize = 1024;

impl Chip {
    /// Atlas A2 (910B1): 24 cube cores, each with two vector cores.
    pub const fn atlas_a2() -> Self {
        // The vendor reserves the top 8 KiB of UB, and 256 B of UB and L1 in mixed kernels.
        let capacities = [
            184 * KIB - 256,
            512 * KIB - 256,
            64 * KIB,
            64 * KIB,
            128 * KIB,
            KIB,
        ];
        Self {
            family: Family::A2,
            blocks: 24,
            sub_cores: 2,
            host_cores: 1,
            capacities,
        }
    }

    /// Ascend 310P: 8 coupled cores, each with one cube and one vector unit.
    pub const fn ascend_310p() -> Self {
        let capacities = [248 * KIB, 1024 * KIB, 64 * KIB, 64 * KIB, 256 * KIB, 0];
        Self {
            family: Family::Ascend310P,
            blocks: 8,
            sub_cores: 1,
            host_cores: 1,
            capacities,
        }
    }

    /// A CPU whose cores each have these data caches, in bytes.
    ///
    /// Its capacities are working sets that stay in cache, not limits. It has the same number of
    /// blocks whatever the thread count, so that results do not depend on threads.
    pub const fn cpu(level1: usize, level2: usize) -> Self {
        let capacities = [level1 * 2, level2, level2, level2, level2 / 2, level1];
        Self {
            family: Family::Cpu,
            blocks: 256,
            sub_cores: 1,
            host_cores: 1,
            capacities,
        }
    }

    /// The same chip with another number of cube cores, such as the 20 of smaller A2 bins.
    #[must_use]
    pub fn with_cube_cores(mut self, count: usize) -> Self {
        self.blocks = count.clamp(1, usize::from(u16::MAX));
        self
    }

    /// The same CPU, in a machine of this many cores.
    #[must_use]
    pub fn with_host_cores(mut self, count: usize) -> Self {
        self.host_cores = count.clamp(1, self.blocks);
        self
    }

    /// The cores of a CPU's machine, however many threads a launch gets. A plan whose tasks cost
    /// something to split should aim at a few for each. It is 1 for an Ascend chip.
    pub fn host_cores(&self) -> usize {
        self.host_cores
    }

    /// A short name for messages.
    pub fn name(&self) -> &str {
        match self.family {
            Family::Cpu => "CPU",
            Family::A2 => "Atlas A2",
            Family::Ascend310P => "Ascend 310P",
        }
    }

    /// Whether copies between memories cost nothing and capacities are only advice.
    pub fn is_cpu(&self) -> bool {
        self.family == Family::Cpu
    }

    /// Whether the cube and the vector unit are one core, with one scalar unit.
    pub fn is_coupled(&self) -> bool {
        self.family != Family::A2
    }

    /// The most blocks of a cube or mixed phase.
    pub fn cube_cores(&self) -> usize {
        self.blocks
    }

    /// The most blocks of a vector phase.
    pub fn vector_cores(&self) -> usize {
        self.blocks * self.sub_cores
    }

    /// Vector cores per cube core.
    pub fn sub_cores(&self) -> usize {
        self.sub_cores
    }

    /// The bytes of `memory` that one core can plan with.
    pub fn capacity(&self, memory: Memory) -> usize {
        self.capacities[memory as usize]
    }

    /// Whether the cube multiplies operands of these two types.
    pub fn multiplies(&self, left: DType, right: DType) -> bool {
        match self.family {
            Family::Cpu => left.is_float() && right.is_float(),
            Family::A2 => left.is_float() && left == right,
            Family::Ascend310P => left == DType::F16 && right == DType::F16,
        }
    }
}
