//! What a run of the clock shows.

mod json;
mod summary;
mod text;
mod timeline;
mod trace;
mod unit;

use serde::Serialize;
use tilepipe_tile::{KernelType, Memory, Site};
pub use timeline::Timeline;
pub use unit::Unit;

use super::a2::{CYCLES_PER_MICROSECOND, Cycles};
use super::engine::{CoreIndex, Label, Span};

/// The estimate for one launch. Its `Display` is a table for people.
///
/// All times are in microseconds. A pipe's are means over the launch's cores that have it, as in
/// the vendor's profiler, and a pipe counts as busy from an instruction's start to its results.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Profile {
    /// The kernel's name.
    pub kernel: String,
    /// The chip's name.
    pub chip: String,
    /// Which cores the launch uses.
    #[serde(serialize_with = "json::as_text")]
    pub kernel_type: KernelType,
    /// The cube cores that it starts.
    pub cube_cores: usize,
    /// The vector cores that it starts.
    pub vector_cores: usize,
    /// From the launch until the last core ends.
    pub microseconds: f64,
    /// Each pipe that does any work.
    pub pipes: Vec<PipeUsage>,
    /// Each on-chip memory that holds any buffer.
    pub memories: Vec<MemoryUsage>,
    /// What moves between the cores and GM.
    pub traffic: Traffic,
    /// Where the pipes' time goes in the kernel's source, the longest first.
    pub lines: Vec<LineUsage>,
    /// The part of the vector pipe's time that bank conflicts in UB add.
    pub bank_conflict_microseconds: f64,
    /// The tensors from which the kernel reads numbers that were not given.
    pub assumed: Vec<String>,
    #[serde(skip)]
    detail: Detail,
}

/// How one pipe spends the launch.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct PipeUsage {
    /// The pipe.
    #[serde(serialize_with = "json::as_text")]
    pub unit: Unit,
    /// The time in which it works.
    pub busy_microseconds: f64,
    /// The same on the core where it works longest.
    pub most_busy_microseconds: f64,
    /// Its busy time as a share of the launch, from 0 to 1.
    pub utilisation: f64,
    /// The pauses between its first instruction and its last.
    pub bubbles: f64,
    /// Their time.
    pub bubble_microseconds: f64,
    /// What most of that time is spent waiting for, such as `MTE2` or `other cores`.
    pub waits_for: Option<String>,
    /// Its utilisation in each of some equal stretches of the launch.
    #[serde(skip)]
    history: Vec<f64>,
}

/// How full one core's memory gets, in bytes.
#[derive(Clone, Copy, Debug, Serialize)]
#[non_exhaustive]
pub struct MemoryUsage {
    /// The memory.
    #[serde(serialize_with = "json::as_text")]
    pub memory: Memory,
    /// The most that tiles, scratch and temporaries hold at one time.
    pub peak_bytes: usize,
    /// What the buffers take. More than the peak means that some buffer is never needed.
    pub planned_bytes: usize,
    /// What a kernel can plan with.
    pub capacity_bytes: usize,
}

/// The bytes that all cores move, with requests rounded up as the hardware does.
#[derive(Clone, Copy, Debug, Serialize)]
#[non_exhaustive]
pub struct Traffic {
    /// From GM to the cores.
    pub loaded_bytes: u64,
    /// From the cores to GM.
    pub stored_bytes: u64,
    /// What L2 does not have, or is told to pass by.
    pub hbm_read_bytes: u64,
    /// What L2 has no room to keep.
    pub hbm_written_bytes: u64,
    /// The share of the launch in which HBM is busy, from 0 to 1.
    pub hbm_utilisation: f64,
    /// The same for L2.
    pub l2_utilisation: f64,
}

/// The time of one line of a kernel on one pipe.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct LineUsage {
    /// The file and line.
    #[serde(flatten, serialize_with = "json::as_file_and_line")]
    pub site: Site,
    /// The pipe.
    #[serde(serialize_with = "json::as_text")]
    pub unit: Unit,
    /// Its busy time for this line.
    pub microseconds: f64,
    /// The line's instructions with their times, the longest first.
    #[serde(serialize_with = "json::as_named_times")]
    pub instructions: Vec<(String, f64)>,
}

/// What the pictures are made from.
#[derive(Clone)]
struct Detail {
    lanes: Vec<Lane>,
    labels: Vec<Label>,
    /// The length of each stretch of [`PipeUsage::history`].
    stretch: Cycles,
}

/// The first instructions of one pipe of one core.
#[derive(Clone)]
struct Lane {
    core_index: CoreIndex,
    unit: Unit,
    spans: Vec<Span>,
    /// Where the core's record ends, if that is before the core does.
    cut: Option<Cycles>,
}

impl std::fmt::Debug for Detail {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.debug_struct("Detail").finish_non_exhaustive()
    }
}

impl Profile {
    /// The pipe that works longest on any one core, unless the launch does nothing.
    pub fn limiting_pipe(&self) -> Option<&PipeUsage> {
        let pipes = self.pipes.iter();
        pipes.max_by(|a, b| (a.most_busy_microseconds).total_cmp(&b.most_busy_microseconds))
    }

    /// One pipe, if it does any work.
    pub fn pipe(&self, unit: Unit) -> Option<&PipeUsage> {
        self.pipes.iter().find(|pipe| pipe.unit == unit)
    }

    /// The timeline as an SVG document. [`Timeline`] draws several on one scale.
    pub fn to_svg(&self) -> String {
        Timeline::new().panel(&self.kernel, self).to_string()
    }
}

impl CoreIndex {
    fn name(self, profile: &Profile) -> String {
        match self.sub_block {
            None => format!("cube core {}", self.block),
            Some(_) if profile.cube_cores == 0 => format!("vector core {}", self.block),
            Some(sub_block) => format!("vector core {}.{sub_block}", self.block),
        }
    }
}

fn microseconds(cycles: Cycles) -> f64 {
    cycles / CYCLES_PER_MICROSECOND
}

fn place(site: Site) -> String {
    format!("{}:{}", site.file(), site.line())
}
