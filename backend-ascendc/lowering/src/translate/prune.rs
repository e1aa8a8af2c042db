//! One side's part of a phase: its work, and the reads and control flow that this needs.

use std::collections::HashSet;

use crate::cube::Scale;
use crate::recorded::{Base, Input, Work};
use crate::{Loop, Program, QueueAction, Statement, Value, Variable, walk};
use tilepipe_tile::backend::TensorId;
use tilepipe_tile::error::ErrorKind;
use tilepipe_tile::side::SideKind;
use tilepipe_tile::{Error, Result};

pub(super) fn for_side(
    program: &Program,
    side: SideKind,
    statements: &[Statement<Work>],
) -> Result<Vec<Statement<Work>>> {
    let mut needs = Needs {
        program,
        side,
        values: HashSet::new(),
        written: written_tensors(side, statements),
    };
    // A value is needed before it is used, and a carried one even by the step before.
    loop {
        let before = needs.values.len();
        walk(statements, &mut |statement| needs.take_in(statement));
        if needs.values.len() == before {
            break;
        }
    }
    let mut own = statements.to_vec();
    needs.retain(&mut own);
    if side == SideKind::Vector {
        refuse_racing_reads(&own, &written_tensors(SideKind::Cube, statements))?;
    }
    Ok(own)
}

/// The tensors that the cores of `side` store to.
fn written_tensors(side: SideKind, statements: &[Statement<Work>]) -> HashSet<TensorId> {
    let mut tensors = HashSet::new();
    walk(statements, &mut |statement| {
        if let Statement::Work(Work::Copy(writer, transfer)) = statement
            && let Base::Tensor(matrix) = transfer.destination.base
            && *writer == side
        {
            tensors.insert(matrix.tensor);
        }
    });
    tensors
}

/// The vector cores repeat those of the cube's reads that they need, and nothing orders that with
/// the cube's stores.
fn refuse_racing_reads(
    statements: &[Statement<Work>],
    stored_by_cube: &HashSet<TensorId>,
) -> Result<()> {
    let mut verdict = Ok(());
    walk(statements, &mut |statement| {
        if let Statement::Read(read) = statement
            && read.side != SideKind::Vector
            && stored_by_cube.contains(&read.element.tensor)
        {
            let racing = "a vector section depends on a number that is read outside it, from a \
                          tensor that the cube stores to in the same phase";
            verdict = Err(Error::from(ErrorKind::Misplaced(racing)).at(read.site));
        }
    });
    verdict
}

struct Needs<'a> {
    program: &'a Program,
    side: SideKind,
    values: HashSet<Value>,
    /// The tensors that this side stores to.
    written: HashSet<TensorId>,
}

impl Needs<'_> {
    fn add(&mut self, value: Value) {
        if self.values.insert(value) {
            let node = self.program.scalars.node(value);
            node.operands().for_each(|operand| self.add(operand));
        }
    }

    fn has(&self, variable: Variable) -> bool {
        self.values
            .contains(&self.program.scalars.value_of(variable))
    }

    fn is_needed(&self, statement: &Statement<Work>) -> bool {
        match statement {
            // The emulator replays the reads of an element that changes in order, so all must stay.
            Statement::Read(read) => {
                let is_own = (read.side == SideKind::Vector) == (self.side == SideKind::Vector);
                self.has(read.variable) || is_own && self.written.contains(&read.element.tensor)
            }
            Statement::Loop(Loop { carried, .. })
                if carried.iter().any(|each| self.has(each.result)) =>
            {
                true
            }
            Statement::Loop(_) | Statement::Branch(_) | Statement::Pipeline(_) => statement
                .bodies()
                .into_iter()
                .flatten()
                .any(|inner| self.is_needed(inner)),
            Statement::Work(work) => [self.side, SideKind::Mixed].contains(&work.side()),
            _ => true,
        }
    }

    fn take_in(&mut self, statement: &Statement<Work>) {
        if !self.is_needed(statement) {
            return;
        }
        let mut values = Vec::new();
        match statement {
            Statement::Work(work) => values = self.values_of(work),
            Statement::Loop(repeated) => {
                values.extend([repeated.start, repeated.end, repeated.step]);
                let live = repeated
                    .carried
                    .iter()
                    .filter(|each| self.has(each.current) || self.has(each.result));
                values.extend(live.flat_map(|each| [each.initial, each.next]));
            }
            Statement::Branch(branch) => values.push(branch.condition),
            Statement::Pipeline(pipeline) => values.push(pipeline.count),
            Statement::Read(read) => values.push(read.element.offset),
            Statement::Check(_) | Statement::Queue(_) | Statement::Sync(_) => {}
        }
        values.into_iter().for_each(|value| self.add(value));
    }

    fn values_of(&self, work: &Work) -> Vec<Value> {
        let mut values = Vec::new();
        for view in work.views() {
            values.extend(view.region.start.into_iter().chain(view.region.shape));
            if let Base::Tensor(matrix) = view.base {
                values.extend(matrix.origin);
            }
        }
        match work {
            Work::Queue(_, step) => {
                if let QueueAction::Alloc(tile) | QueueAction::Deque { tile, .. } = step.action {
                    values.extend(self.program.tile(tile).shape);
                }
            }
            Work::Check(_, check) => values.push(check.condition),
            Work::Product(product) => values.push(product.restart),
            Work::Assign(assignment) => {
                values.extend(assignment.shape);
                values.extend(assignment.inputs.iter().filter_map(|input| match input {
                    Input::Scalar(value) => Some(value),
                    _ => None,
                }));
            }
            Work::Copy(_, transfer) => {
                if let Some(Scale::Uniform(bits)) = transfer.scale {
                    values.push(bits);
                }
            }
            Work::Lines(_) | Work::Print(..) | Work::Get(..) => {}
        }
        values
    }

    fn retain(&self, statements: &mut Vec<Statement<Work>>) {
        statements.retain(|statement| self.is_needed(statement));
        for statement in statements {
            if let Statement::Loop(repeated) = statement {
                repeated
                    .carried
                    .retain(|each| self.has(each.current) || self.has(each.result));
            }
            statement
                .bodies_mut()
                .into_iter()
                .for_each(|body| self.retain(body));
        }
    }
}
