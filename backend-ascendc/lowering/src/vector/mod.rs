//! Copies and statements on the vector side.
//!
//! A tile in UB is row-major, and its rows are as far apart as its buffer's capacity makes them. A
//! statement becomes instructions in four steps:
//!
//! 1. [`chunks`] proposes how much of it to compute at a time, the most first.
//! 2. [`select`] turns its expression into [`virtual_code`] for one chunk.
//! 3. [`allocate`] places the code's registers. The first proposal that fits UB is taken.
//! 4. [`nest`] writes the loops over the chunks, and [`operation`] each step's calls.

mod allocate;
mod chunks;
mod columns;
mod copy;
mod gathers;
mod hoist;
mod lines;
mod masks;
mod names;
mod nest;
mod operation;
mod plane;
mod reduce;
mod select;
mod staged;
mod task;
mod temporaries;
mod virtual_code;

pub(super) use columns::single_width_tiles;
pub(super) use copy::copy;
pub(super) use gathers::declare_distances;
pub(super) use hoist::hoist;
pub(super) use lines::lines;

use self::chunks::Chunks;
use self::nest::Nest;
use self::plane::Plane;
use self::task::Task;
use super::builder::Builder;
use super::recorded::{Assignment, View};
use super::{Action, Instruction, Local, Pipe, Tile, Variable};
use tilepipe_tile::{Result, Site};

/// Translates a statement. It may overwrite the `spent` tiles, which nothing reads again.
pub(super) fn assign(
    builder: &mut Builder<'_>,
    assignment: &Assignment,
    spent: &[Tile],
) -> Result<()> {
    for gather in &assignment.unchecked_gathers {
        gathers::check(builder, assignment, gather)?;
    }
    let task = Task::new(builder, assignment, spent)?;
    let spare = temporaries::spare_bytes(builder.program);
    let plans = Chunks::proposals(&task).filter_map(|chunks| {
        let code = select::instructions(builder.scalars(), &task, chunks);
        let chunks = chunks.suited_to(&code)?;
        Some((allocate::allocate(&task, &code, chunks), code, chunks))
    });
    let mut tried = Vec::new();
    for plan in plans {
        let fits = plan.0.bytes <= spare;
        tried.push(plan);
        if fits {
            break;
        }
    }
    // If even the smallest does not fit, the memory plan refuses it with the numbers.
    let smallest = tried
        .into_iter()
        .min_by_key(|(allocation, ..)| allocation.bytes);
    let (allocation, code, chunks) = smallest.expect("a chunk of one row suits all code");
    temporaries::reserve(builder.program, assignment.site, allocation.bytes);
    Nest::new(builder.program, &task, &code, chunks, &allocation).issue(builder)
}

/// Translates the printing of a tile.
pub(super) fn print(builder: &mut Builder<'_>, site: Site, label: &str, view: &View) -> Result<()> {
    let plane = Plane::of(builder, site, view)?;
    let action = Action::Print {
        label: label.into(),
        tile: plane.local,
        shape: view.region.shape,
        pitch: plane.pitch,
    };
    read_on_scalar_unit(builder, site, plane, action);
    Ok(())
}

pub(super) fn get(
    builder: &mut Builder<'_>,
    site: Site,
    variable: Variable,
    element: &View,
) -> Result<()> {
    // A plane starts on a block, so this one starts where the element's row does.
    let (mut row, col) = (*element, element.region.start[1]);
    row.region.start[1] = builder.scalars().constant(0);
    row.region.shape[1] = builder.scalars().add(col, 1);
    let plane = Plane::of(builder, site, &row)?;
    let offset = builder.scalars().add(plane.local.offset, col);
    let action = Action::Get(
        variable,
        Local {
            offset,
            ..plane.local
        },
    );
    read_on_scalar_unit(builder, site, plane, action);
    Ok(())
}

fn read_on_scalar_unit(builder: &mut Builder<'_>, site: Site, plane: Plane, action: Action) {
    builder.issue(Instruction {
        site,
        pipe: Pipe::Scalar,
        reads: vec![plane.access()],
        writes: Vec::new(),
        sweep: None,
        action,
    });
}
