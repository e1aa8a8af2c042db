//! What a kernel is tiled for.

use std::fmt;

use crate::DType;
use crate::side::SideKind;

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

/// The kinds of processor that a [`Chip`] can be.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Architecture {
    /// The host's own processor.
    Cpu,
    /// Atlas A2, whose cube and vector cores are separate.
    AtlasA2,
    /// Ascend 310P, whose cores each have a cube and a vector unit.
    Ascend310P,
}

/// All that a kernel's plan may depend on besides shapes.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Chip {
    architecture: Architecture,
    blocks: usize,
    sub_cores: usize,
    host_cores: usize,
    /// Indexed by [`Memory`].
    capacities: [usize; 6],
    multiply_block: [usize; 2],
    has_fast_bf16: bool,
    fractal_side: usize,
    alignment: usize,
    core_cache: usize,
    shared_cache: usize,
}

const KIB: usize = 1024;

impl Chip {
    /// Atlas A2 (910B1): 24 cube cores, each with two vector cores.
    pub const fn atlas_a2() -> Self {
        // The vendor reserves the top 8 KiB of UB, and 256 B of UB and L1 in mixed kernels.
        let (ub, l1) = (184 * KIB - 256, 512 * KIB - 256);
        Self {
            architecture: Architecture::AtlasA2,
            blocks: 24,
            sub_cores: 2,
            host_cores: 1,
            capacities: [ub, l1, 64 * KIB, 64 * KIB, 128 * KIB, KIB],
            multiply_block: [16, 16],
            has_fast_bf16: true,
            fractal_side: 16,
            alignment: 32,
            core_cache: 0,
            shared_cache: 192 * KIB * KIB,
        }
    }

    /// The cores and memories of an Ascend 310P: 8 cores, each with one cube and one vector unit.
    ///
    /// The emulator checks that a kernel fits these memories, works with one vector unit for each
    /// cube, and gives the cube only what it [multiplies](Self::multiplies). In all else it applies
    /// the A2's rules, so a kernel that passes may still need instructions that a 310P lacks.
    pub const fn ascend_310p() -> Self {
        Self {
            architecture: Architecture::Ascend310P,
            blocks: 8,
            sub_cores: 1,
            capacities: [248 * KIB, 1024 * KIB, 64 * KIB, 64 * KIB, 256 * KIB, 0],
            has_fast_bf16: false,
            shared_cache: 0,
            ..Self::atlas_a2()
        }
    }

    /// A CPU whose cores each have these data caches, in bytes.
    ///
    /// Its capacities are working sets that stay in cache, not limits. It has the same number of
    /// blocks whatever the thread count, so that results do not depend on threads.
    pub const fn cpu(level1: usize, level2: usize) -> Self {
        Self {
            architecture: Architecture::Cpu,
            blocks: 256,
            sub_cores: 1,
            host_cores: 1,
            capacities: [level1 * 2, level2, level2, level2, level2 / 2, level1],
            multiply_block: [1, 1],
            has_fast_bf16: false,
            fractal_side: 1,
            alignment: 1,
            core_cache: level2,
            shared_cache: 0,
        }
    }

    /// The same chip with another number of cube cores, such as the 20 of smaller A2 bins.
    #[must_use]
    pub fn with_cube_cores(mut self, count: usize) -> Self {
        self.blocks = count.clamp(1, usize::from(u16::MAX));
        self
    }

    /// The same CPU, for a process that may use this many cores.
    #[must_use]
    pub fn with_host_cores(mut self, count: usize) -> Self {
        self.host_cores = count.clamp(1, self.blocks);
        self
    }

    /// The same CPU, with a register block of these rows and columns.
    #[must_use]
    pub fn with_multiply_block(mut self, block: [usize; 2]) -> Self {
        self.multiply_block = block.map(|length| length.max(1));
        self
    }

    /// The same CPU, with or without an instruction that multiplies `bf16` faster than `f32`.
    #[must_use]
    pub fn with_fast_bf16(mut self, is_fast: bool) -> Self {
        self.has_fast_bf16 = is_fast;
        self
    }

    /// What kind of processor this is.
    pub fn architecture(&self) -> Architecture {
        self.architecture
    }

    /// A short name for messages.
    pub fn name(&self) -> &str {
        match self.architecture {
            Architecture::Cpu => "CPU",
            Architecture::AtlasA2 => "Atlas A2",
            Architecture::Ascend310P => "Ascend 310P",
        }
    }

    /// Whether this is a CPU, for a plan that tiles for caches there and for buffers elsewhere.
    pub fn is_cpu(&self) -> bool {
        self.architecture == Architecture::Cpu
    }

    /// Whether the cube and the vector unit are one core, with one scalar unit.
    pub fn is_coupled(&self) -> bool {
        self.architecture != Architecture::AtlasA2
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

    /// The cores of a CPU that the process may use, however many threads a launch gets. It is 1
    /// for an Ascend chip.
    pub fn host_cores(&self) -> usize {
        self.host_cores
    }

    /// Whether an idle core takes over waiting tasks. If not, tasks are dealt to the cores in turn,
    /// and the schedule has to give each the same load.
    pub fn steals_tasks(&self) -> bool {
        self.is_cpu()
    }

    /// How many equal tasks keep every core of a phase on `side` busy: one each, or a few each if
    /// the cores [steal](Self::steals_tasks) them.
    pub fn busy_tasks(&self, side: SideKind) -> usize {
        match side {
            _ if self.steals_tasks() => 4 * self.host_cores,
            SideKind::Vector => self.vector_cores(),
            SideKind::Cube | SideKind::Mixed => self.cube_cores(),
        }
    }

    /// Like [`busy_tasks`](Self::busy_tasks), for the parts of a sum. Their number changes the
    /// rounding, so it is the same on every CPU.
    pub fn reduction_tasks(&self, side: SideKind) -> usize {
        if self.is_cpu() {
            32
        } else {
            self.busy_tasks(side)
        }
    }

    /// The bytes of `memory` that one core can plan with.
    pub fn capacity(&self, memory: Memory) -> usize {
        self.capacities[memory as usize]
    }

    /// The bytes of `memory` beyond which a kernel is refused. A CPU has no such limit.
    pub fn limit(&self, memory: Memory) -> Option<usize> {
        (!self.is_cpu()).then(|| self.capacity(memory))
    }

    /// The bytes of the largest cache that each core has to itself: a CPU's second level. An Ascend
    /// core has none.
    pub fn core_cache(&self) -> usize {
        self.core_cache
    }

    /// The bytes of a cache in front of GM that all cores share, or 0 if a plan cannot count on one.
    pub fn shared_cache(&self) -> usize {
        self.shared_cache
    }

    /// An operand of a vector statement starts at a multiple of this many bytes into its tile's row.
    pub fn alignment(&self) -> usize {
        self.alignment
    }

    /// Whether copy engines work beside the arithmetic, so that loading ahead hides their time.
    pub fn overlaps_copies(&self) -> bool {
        !self.is_cpu()
    }

    /// The rows and columns of sums that the multiply works on at once: a fractal, or a CPU's
    /// register block. Tiles that are multiples of it waste nothing.
    pub fn multiply_block(&self) -> [usize; 2] {
        self.multiply_block
    }

    /// The multiple to which the cube's memories pad rows and columns. It is 1 on a CPU.
    pub fn fractal_side(&self) -> usize {
        self.fractal_side
    }

    /// The multiple to which an operand of `dtype` is padded: the side of a fractal, or of the
    /// two fractals that make a square of `i8`.
    pub fn operand_side(&self, dtype: DType) -> usize {
        self.fractal_side.max(self.alignment / dtype.size())
    }

    /// Whether the cube multiplies operands of these two types.
    pub fn multiplies(&self, left: DType, right: DType) -> bool {
        let floats = match self.architecture {
            Architecture::Cpu => left.is_float() && right.is_float(),
            Architecture::AtlasA2 => left.is_float() && left == right,
            Architecture::Ascend310P => [left, right] == [DType::F16; 2],
        };
        floats || [left, right] == [DType::I8; 2]
    }

    /// Whether the cube multiplies `bf16` faster than `f32`.
    pub fn has_fast_bf16(&self) -> bool {
        self.has_fast_bf16
    }

    /// Whether the bias table takes a row of `cols` elements of `dtype`.
    pub fn takes_bias(&self, dtype: DType, cols: usize) -> bool {
        let fits = |bytes| dtype != DType::Bf16 && cols <= bytes / size_of::<f32>();
        self.limit(Memory::Bias).is_none_or(fits)
    }
}
