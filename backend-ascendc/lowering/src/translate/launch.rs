//! The kernel type and the number of blocks.

use crate::recorded::{Phase, Work};
use crate::{BufferKind, CoreQuery, Interval, Node, Program, Statement, Value, walk};
use tilepipe_tile::error::ChipError;
use tilepipe_tile::expr::Comparison;
use tilepipe_tile::side::SideKind;
use tilepipe_tile::{Error, KernelType, Result};

/// Sets the kernel type, the block count, and the size of each channel's workspace.
pub(super) fn decide(
    program: &mut Program,
    stated: Option<KernelType>,
    phases: &[Phase],
) -> Result<()> {
    program.kernel_type = stated.unwrap_or_else(|| implied_type(program, phases));
    if let Some(second) = phases
        .get(1)
        .filter(|_| !program.kernel_type.can_synchronise())
    {
        let lack = format!(
            "the cores of an {} kernel cannot wait for each other between phases",
            program.kernel_type
        );
        return Err(Error::from(ChipError::Unsupported(lack)).at(second.site));
    }
    let needs: Vec<_> = phases
        .iter()
        .map(|phase| blocks_of_launch(program, phase))
        .collect();
    let most = needs.into_iter().reduce(|a, b| program.scalars.max(a, b));
    program.blocks = most.unwrap_or(program.blocks);
    program.scalars.suggest_name(program.blocks, "blocks");
    let blocks = program.scalars.max(program.blocks, 0);
    for buffer in &program.buffers {
        if let BufferKind::Channel { workspace } = buffer.kind {
            program.tensors[workspace.0].extents[0] = blocks;
        }
    }
    Ok(())
}

/// Whether the running core is one of the phase's.
pub(super) fn takes_part(program: &mut Program, phase: &Phase) -> Value {
    let (query, per_block) = match phase.side {
        SideKind::Vector => (CoreQuery::VectorCore, program.task_ratio()),
        SideKind::Cube | SideKind::Mixed => (CoreQuery::Block, 1),
    };
    let scalars = &mut program.scalars;
    if scalars.mul(program.blocks, per_block) == phase.blocks {
        return scalars.constant(1);
    }
    let core = scalars.leaf(Node::Core(query), Interval::NATURAL);
    scalars.compare(core, Comparison::Less, phase.blocks)
}

/// Whether the cores of `side` do anything in the phase.
pub(super) fn has_work(phase: &Phase, side: SideKind) -> bool {
    let mut has_work = phase.side == side;
    walk(&phase.body, &mut |statement| {
        has_work |= matches!(statement, Statement::Work(work) if Work::side(work) == side);
    });
    has_work
}

fn blocks_of_launch(program: &mut Program, phase: &Phase) -> Value {
    let ratio = program.task_ratio();
    match phase.side {
        SideKind::Vector => program.scalars.div_ceil(phase.blocks, ratio),
        SideKind::Cube | SideKind::Mixed => phase.blocks,
    }
}

fn implied_type(program: &Program, phases: &[Phase]) -> KernelType {
    // A mixed phase numbers its vector cores by blocks, even if its cube cores have nothing to do.
    let has_cube = phases.iter().any(|phase| phase.side != SideKind::Vector);
    let has_vector = phases.iter().any(|phase| has_work(phase, SideKind::Vector));
    match (has_cube, has_vector, phases.len() > 1) {
        (true, true, _) if program.chip.sub_cores() == 1 => KernelType::MixAic1To1,
        (true, true, _) => KernelType::MixAic1To2,
        (true, false, true) => KernelType::MixAicHardSync,
        (true, false, false) => KernelType::AicOnly,
        (false, _, true) => KernelType::MixAivHardSync,
        (false, _, false) => KernelType::AivOnly,
    }
}
