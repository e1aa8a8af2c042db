//! Checks on the chip the indices of a gather that depend on data.
//!
//! Two reductions find the greatest distance of an index from either end of the table, and the
//! scalar unit compares that with the table's width.

use super::plane::Plane;
use super::task::{self, Task};
use crate::builder::Builder;
use crate::record::add_scratch_line;
use crate::recorded::{Assignment, Gather, Input, Phase, View, Work};
use crate::terms::{Binary, Formula, Terms};
use crate::{Action, Format, Immediate, Instruction, Pipe, Program, Statement, Value, walk};
use tilepipe_tile::backend::Spread;
use tilepipe_tile::expr::{Axis, Reduction};
use tilepipe_tile::{DType, Result};

/// The scratch tile has a block for the greatest distance, and then that of each row.
const FIRST_ROW: usize = 8;

/// Declares the scratch tile that the checks need, if there are any. That comes before any
/// statement takes the rest of UB for its temporaries.
pub(crate) fn declare_distances(program: &mut Program, phases: &[Phase]) -> Option<View> {
    let mut tallest = None;
    for phase in phases {
        walk(&phase.body, &mut |statement| {
            if let Statement::Work(Work::Assign(assignment)) = statement
                && !assignment.unchecked_gathers.is_empty()
            {
                let [rows, _] = task::shape(&mut Builder::new(program), assignment);
                tallest = tallest.max(Some((rows.most, assignment.site)));
            }
        });
    }
    let (rows, site) = tallest?;
    let length = rows.saturating_add(FIRST_ROW);
    Some(add_scratch_line(
        program,
        "gather_check".into(),
        site,
        DType::F32,
        length,
    ))
}

/// Makes the kernel stop if an index of `gather`, which is part of `assignment`, is outside its table.
pub(super) fn check(
    builder: &mut Builder<'_>,
    assignment: &Assignment,
    gather: &Gather,
) -> Result<()> {
    let (site, [rows, cols]) = (assignment.site, assignment.shape);
    let distances = builder.distances.expect("the tile has been declared");
    let [varies_by_row, _] = Task::new(builder, assignment, &[])?
        .traits(gather.indices)
        .varies;
    let scalars = builder.scalars();
    let rows = if varies_by_row {
        rows
    } else {
        scalars.min(rows, 1)
    };
    let [zero, one, first_row] = [0, 1, FIRST_ROW].map(|number| scalars.value(number));
    let (greatest, of_rows) = (part(distances, zero, one), part(distances, first_row, rows));

    let mut terms = assignment.terms.clone();
    let last = terms.add(Formula::Scalar(scalars.sub(gather.width, 1)));
    let [last, from_first] = [last, gather.indices].map(|term| terms.add(Formula::ToFloat(term)));
    let from_last = terms.add(Formula::Binary(Binary::Sub, last, from_first));
    let mut step = Assignment {
        site,
        shape: [rows, cols],
        inputs: assignment.inputs.clone(),
        value: terms.add(Formula::Binary(Binary::Max, from_first, from_last)),
        terms,
        destination: None,
        reduced: Some((of_rows, Reduction::Max, Axis::Row)),
        unchecked_gathers: Vec::new(),
    };
    super::assign(builder, &step, &[])?;

    (step.shape, step.inputs) = ([one, rows], vec![Input::Tile(of_rows, Spread::Full)]);
    step.terms = Terms::default();
    step.value = step.terms.add(Formula::Input(0));
    step.reduced = Some((greatest, Reduction::Max, Axis::Row));
    super::assign(builder, &step, &[])?;

    let greatest = Plane::of(builder, site, &greatest)?;
    builder.issue(Instruction {
        site,
        pipe: Pipe::Scalar,
        reads: vec![greatest.access()],
        writes: Vec::new(),
        sweep: None,
        action: Action::CheckBelow {
            element: greatest.local,
            limit: Immediate::Integer(gather.width, Format::F32),
            message: gather.message.clone(),
        },
    });
    Ok(())
}

fn part(mut line: View, start: Value, length: Value) -> View {
    (line.region.start[1], line.region.shape[1]) = (start, length);
    line
}
