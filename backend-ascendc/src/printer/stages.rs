//! Finds the CopyIn, Compute and CopyOut stages in a list of statements.

use tilepipe_lowering::{Pipe, QueueAction, Signal, Statement};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Stage {
    CopyIn,
    Compute,
    CopyOut,
}

/// For each statement, the stage that it starts. A list that has only one stage gets no mark: the
/// list around it counts it as that stage.
pub(super) fn marks(statements: &[Statement]) -> Vec<Option<Stage>> {
    let mut marks = vec![None; statements.len()];
    if only_stage(statements).is_some() {
        return marks;
    }
    let mut current = None;
    for (position, statement) in statements.iter().enumerate() {
        let stages = stages_of(std::slice::from_ref(statement));
        match stages[..] {
            [] => {}
            [stage] if current != Some(stage) => {
                let lead_in = statements[..position]
                    .iter()
                    .rev()
                    .take_while(|each| prepares(each));
                current = Some(stage);
                marks[position - lead_in.count()] = current;
            }
            [_] => {}
            _ => current = None,
        }
    }
    marks
}

fn only_stage(statements: &[Statement]) -> Option<Stage> {
    let stages = stages_of(statements);
    (stages.len() == 1).then(|| stages[0])
}

fn stages_of(statements: &[Statement]) -> Vec<Stage> {
    let mut stages = Vec::new();
    tilepipe_lowering::walk(statements, &mut |statement| {
        if let Statement::Work(work) = statement {
            stages.extend(match work.pipe {
                Pipe::Mte2 => Some(Stage::CopyIn),
                Pipe::Vector | Pipe::Cube | Pipe::Mte1 => Some(Stage::Compute),
                Pipe::Mte3 | Pipe::Fixpipe => Some(Stage::CopyOut),
                Pipe::Scalar => None,
            });
        }
    });
    stages.dedup();
    stages
}

/// Whether `statement` serves the work after it, and not the work before it.
fn prepares(statement: &Statement) -> bool {
    match statement {
        Statement::Queue(step) => matches!(
            step.action,
            QueueAction::Alloc(_) | QueueAction::Deque { .. }
        ),
        Statement::Sync(sync) => !matches!(sync.signal, Signal::CrossCoreSet { .. }),
        Statement::Check(_) | Statement::Read(_) => true,
        _ => false,
    }
}
