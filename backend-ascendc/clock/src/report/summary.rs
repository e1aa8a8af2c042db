//! From the records of all cores to a [`Profile`].

use tilepipe_lowering::{BufferKind, Program};
use tilepipe_tile::Memory;

use super::unit::pipe_name;
use super::{
    Detail, Lane, LineUsage, MemoryUsage, PipeUsage, Profile, Traffic, Unit, microseconds,
};
use crate::engine::{Cause, History, Run, Track, add};

impl Profile {
    pub(crate) fn new(program: &Program, mut run: Run) -> Self {
        let mut whole = History::default();
        whole.reach(run.end);
        for (_, recorder) in &mut run.cores {
            (recorder.tracks.iter_mut()).for_each(|track| track.history.reach(run.end));
        }
        let cube_cores = tracks(&run, Unit::Cube).len();
        let vector_cores = run.cores.len() - cube_cores;
        let conflicts: f64 = run.cores.iter().map(|(_, core)| core.conflicts).sum();
        let assumed = run
            .assumed
            .iter()
            .map(|&id| program.tensor(id).name.clone());
        let pipes = Unit::ALL.into_iter();
        Self {
            kernel: program.name.clone(),
            chip: program.chip.name().into(),
            kernel_type: program.kernel_type,
            cube_cores,
            vector_cores,
            microseconds: microseconds(run.end),
            pipes: pipes.filter_map(|unit| pipe(&run, unit)).collect(),
            memories: memories(program, &run),
            traffic: traffic(&run),
            lines: lines(&run),
            bank_conflict_microseconds: microseconds(conflicts / vector_cores.max(1) as f64).abs(),
            assumed: assumed.collect(),
            detail: Detail {
                lanes: lanes(&mut run),
                labels: run.labels,
                stretch: whole.width,
            },
        }
    }
}

fn tracks(run: &Run, unit: Unit) -> Vec<&Track> {
    let cores = run.cores.iter();
    let cores =
        cores.filter(|(core_index, _)| core_index.sub_block.is_none() == unit.is_on_cube_core());
    (cores.map(|(_, core)| &core.tracks[unit.pipe() as usize])).collect()
}

fn pipe(run: &Run, unit: Unit) -> Option<PipeUsage> {
    let tracks = tracks(run, unit);
    let most = tracks.iter().map(|track| track.busy).fold(0.0, f64::max);
    if most == 0.0 {
        return None;
    }
    let mean = |of: &dyn Fn(&Track) -> f64| {
        tracks.iter().map(|track| of(track)).sum::<f64>() / tracks.len() as f64
    };
    let mut waits = Vec::new();
    for &(cause, cycles) in tracks.iter().flat_map(|track| &track.waits) {
        add(&mut waits, cause, cycles / tracks.len() as f64);
    }
    let longest = waits.iter().max_by(|a, b| a.1.total_cmp(&b.1));
    let width = tracks[0].history.width;
    let utilisation_in = |bin: usize| {
        let length = width.min(run.end - bin as f64 * width);
        mean(&|track| track.history.bins[bin]) / length
    };
    let busy = mean(&|track| track.busy);
    Some(PipeUsage {
        unit,
        busy_microseconds: microseconds(busy),
        most_busy_microseconds: microseconds(most),
        utilisation: busy / run.end,
        bubbles: mean(&|track| track.bubbles as f64),
        bubble_microseconds: microseconds(waits.iter().fold(0.0, |sum, wait| sum + wait.1)),
        waits_for: longest.map(|&(cause, _)| cause_name(cause).into()),
        history: (0..(run.end / width).ceil() as usize)
            .map(utilisation_in)
            .collect(),
    })
}

fn cause_name(cause: Cause) -> &'static str {
    match cause {
        Cause::Pipe(pipe) => pipe_name(pipe),
        Cause::OtherCores => "other cores",
        Cause::Launch => "the launch",
    }
}

fn memories(program: &Program, run: &Run) -> Vec<MemoryUsage> {
    let placed = || (program.buffers.iter()).filter(|buffer| buffer.address.is_some());
    let mut used: Vec<Memory> = placed()
        .filter_map(|buffer| buffer.place.memory())
        .collect();
    used.sort_unstable();
    used.dedup();
    let usage = |memory| {
        let bytes = |counts: &dyn Fn(BufferKind) -> bool| -> usize {
            let here = placed().filter(|buffer| buffer.place.memory() == Some(memory));
            let counted = here.filter(|buffer| counts(buffer.kind));
            counted.map(|buffer| buffer.count * buffer.bytes).sum()
        };
        let always_held = bytes(&|kind| !matches!(kind, BufferKind::Queue { .. }));
        let peaks = run
            .cores
            .iter()
            .map(|(_, core)| core.occupancy.peak(memory));
        MemoryUsage {
            memory,
            peak_bytes: peaks.max().map_or(0, |queued| queued + always_held),
            planned_bytes: bytes(&|_| true),
            capacity_bytes: program.chip.capacity(memory),
        }
    };
    used.into_iter().map(usage).collect()
}

fn traffic(run: &Run) -> Traffic {
    let totals = &run.totals;
    Traffic {
        loaded_bytes: totals.loaded.round() as u64,
        stored_bytes: totals.stored.round() as u64,
        hbm_read_bytes: totals.hbm_read.round() as u64,
        hbm_written_bytes: totals.hbm_written.round() as u64,
        hbm_utilisation: totals.hbm_busy() / run.end.max(1.0),
        l2_utilisation: totals.l2_busy() / run.end.max(1.0),
    }
}

fn lines(run: &Run) -> Vec<LineUsage> {
    let mut lines: Vec<LineUsage> = Vec::new();
    for unit in Unit::ALL {
        let tracks = tracks(run, unit);
        for (id, label) in run.labels.iter().enumerate() {
            let cycles: f64 = (tracks.iter().filter_map(|track| track.by_label.get(id))).sum();
            let Some(site) = label.site.filter(|_| cycles > 0.0) else {
                continue;
            };
            let is_same = |line: &LineUsage| {
                (line.unit, line.site.file(), line.site.line()) == (unit, site.file(), site.line())
            };
            let index = lines.iter().position(is_same).unwrap_or_else(|| {
                lines.push(LineUsage {
                    site,
                    unit,
                    microseconds: 0.0,
                    instructions: Vec::new(),
                });
                lines.len() - 1
            });
            let time = microseconds(cycles / tracks.len() as f64);
            lines[index].microseconds += time;
            add(&mut lines[index].instructions, label.name.clone(), time);
        }
    }
    for line in &mut lines {
        line.instructions.sort_by(|a, b| b.1.total_cmp(&a.1));
    }
    lines.sort_by(|a, b| b.microseconds.total_cmp(&a.microseconds));
    lines
}

/// By block, and within one the cube core first.
fn lanes(run: &mut Run) -> Vec<Lane> {
    let mut lanes = Vec::new();
    for (core_index, core) in &mut run.cores {
        for unit in Unit::ALL {
            let track = &mut core.tracks[unit.pipe() as usize];
            if core_index.sub_block.is_none() == unit.is_on_cube_core() && track.busy > 0.0 {
                lanes.push(Lane {
                    core_index: *core_index,
                    unit,
                    spans: std::mem::take(&mut track.spans),
                    cut: core.cut,
                });
            }
        }
    }
    lanes.sort_by_key(|lane| lane.core_index.block);
    lanes
}
