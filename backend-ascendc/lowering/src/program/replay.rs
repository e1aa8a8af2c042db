//! Runs the integers and checks of a program, without its instructions.

use super::{Action, Instruction, Loop, Pipeline, Program, Statement, walk};
use crate::Evaluator;
use tilepipe_tile::backend::TensorId;
use tilepipe_tile::error::ChipError;
use tilepipe_tile::{Error, Result};

/// Where a core reads a number.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Origin {
    /// This many elements into a tensor.
    Tensor(TensorId, i64),
    /// In the UB of the vector core with this number.
    TileOf(usize),
}

impl Program {
    /// Whether any core makes a [`Check`](super::Check).
    pub fn has_checks(&self) -> bool {
        let mut has_checks = false;
        for side in (self.phases.iter()).flat_map(|phase| [&phase.cube, &phase.vector]) {
            walk(side, &mut |statement| {
                has_checks |= matches!(statement, Statement::Check(_));
            });
        }
        has_checks
    }

    /// Follows every core of a launch, and fails where the emitted kernel would trap on a check.
    ///
    /// `read` gives the number that a core finds at some place, in the phase with some number.
    pub fn replay_checks(
        &self,
        evaluator: &mut Evaluator<'_>,
        read: &mut dyn FnMut(usize, Origin) -> i64,
    ) -> Result<()> {
        let (blocks, ratio) = (
            evaluator.get(self.blocks).max(0) as usize,
            self.task_ratio(),
        );
        for (number, phase) in self.phases.iter().enumerate() {
            let vector_cores = (0..ratio).map(|sub_block| (sub_block, &phase.vector));
            for (sub_block, statements) in [(0, &phase.cube)].into_iter().chain(vector_cores) {
                for block in 0..blocks {
                    evaluator.set_core(block, sub_block, ratio);
                    let read = &mut |origin| read(number, origin);
                    let vector_core = block * ratio + sub_block;
                    let verdict = Replay {
                        evaluator,
                        read,
                        vector_core,
                    }
                    .run(statements);
                    verdict.map_err(|error| error.in_kernel(&self.name))?;
                }
            }
        }
        Ok(())
    }
}

struct Replay<'a, 'e> {
    evaluator: &'a mut Evaluator<'e>,
    read: &'a mut dyn FnMut(Origin) -> i64,
    vector_core: usize,
}

impl Replay<'_, '_> {
    fn run(&mut self, statements: &[Statement]) -> Result<()> {
        for statement in statements {
            match statement {
                Statement::Check(check) if self.evaluator.get(check.condition) == 0 => {
                    let unmet = ChipError::Unsupported(check.message.clone());
                    return Err(Error::from(unmet).at(check.site));
                }
                Statement::Read(read) => {
                    let offset = self.evaluator.get(read.element.offset);
                    let number = (self.read)(Origin::Tensor(read.element.tensor, offset));
                    self.evaluator.set(read.variable, number);
                }
                Statement::Work(Instruction {
                    action: Action::Get(variable, _),
                    ..
                }) => {
                    let number = (self.read)(Origin::TileOf(self.vector_core));
                    self.evaluator.set(*variable, number);
                }
                Statement::Branch(branch) => match self.evaluator.get(branch.condition) {
                    0 => self.run(&branch.otherwise)?,
                    _ => self.run(&branch.then)?,
                },
                Statement::Loop(repeated) => self.repeat(repeated)?,
                Statement::Pipeline(pipeline) => self.pipeline(pipeline)?,
                Statement::Check(_)
                | Statement::Work(_)
                | Statement::Queue(_)
                | Statement::Sync(_) => {}
            }
        }
        Ok(())
    }

    fn repeat(&mut self, repeated: &Loop) -> Result<()> {
        let (mut index, mut is_first) = (self.evaluator.get(repeated.start), true);
        while repeated.begin_step(self.evaluator, index, is_first) {
            self.run(&repeated.body)?;
            (index, is_first) = (
                index.saturating_add(self.evaluator.get(repeated.step)),
                false,
            );
        }
        Ok(())
    }

    fn pipeline(&mut self, pipeline: &Pipeline) -> Result<()> {
        let (count, lead) = (self.evaluator.get(pipeline.count), pipeline.lead as i64);
        for step in 0..count.saturating_add(lead) {
            if step < count {
                self.evaluator.set(pipeline.produced, step);
                self.run(&pipeline.produce)?;
            }
            if step >= lead {
                self.evaluator.set(pipeline.consumed, step - lead);
                self.run(&pipeline.consume)?;
            }
        }
        Ok(())
    }
}

impl Loop {
    /// Defines the loop's variables for the step at `index` or, if there is no such step, its
    /// results. Returns whether there is.
    pub fn begin_step(&self, evaluator: &mut Evaluator<'_>, index: i64, is_first: bool) -> bool {
        let values =
            (self.carried.iter()).map(|each| if is_first { each.initial } else { each.next });
        let numbers: Vec<_> = values.map(|value| evaluator.get(value)).collect();
        let goes_on = index < evaluator.get(self.end);
        evaluator.set(self.index, index);
        for (each, number) in self.carried.iter().zip(numbers) {
            evaluator.set(if goes_on { each.current } else { each.result }, number);
        }
        goes_on
    }
}
