//! Recording loops, branches and sections.

use std::collections::HashMap;

use super::scope::Scope;
use super::{Recorder, Running, Symbol};
use crate::recorded::Work;
use crate::{
    Branch, Carried, CoreQuery, Interval, Loop, Node, Pipeline, Statement, Value, Variable,
};
use tilepipe_tile::backend::{Identity, Requirement, Spmd, Step};
use tilepipe_tile::side::SideKind;
use tilepipe_tile::{Result, Site};

impl Recorder {
    fn core(&self, query: CoreQuery) -> Value {
        self.with_program(|program| {
            let count = match query {
                CoreQuery::Block | CoreQuery::VectorCore => program.chip.vector_cores(),
                CoreQuery::SubBlock => self.running().sub_cores,
            };
            let interval = Interval::new(0, count as i64 - 1);
            program.scalars.leaf(Node::Core(query), interval)
        })
    }

    pub(super) fn block_of_phase(&self) -> Value {
        let running = self.running();
        running.block.unwrap_or_else(|| {
            self.core(match running.phase {
                SideKind::Vector => CoreQuery::VectorCore,
                SideKind::Cube | SideKind::Mixed => CoreQuery::Block,
            })
        })
    }

    /// In a vector section, the core's number among all vector cores of the phase.
    fn vector_core_of_phase(&self) -> Value {
        let Running {
            block: Some(block),
            sub_cores,
            ..
        } = self.running()
        else {
            return self.core(CoreQuery::VectorCore);
        };
        let sub_block = self.core(CoreQuery::SubBlock);
        self.with_scalars(|scalars| {
            let first = scalars.mul(block, sub_cores);
            scalars.add(first, sub_block)
        })
    }

    /// Records `body` once, with a new index below `count`.
    pub(super) fn steps(
        &self,
        name: &'static str,
        count: Value,
        body: impl FnOnce(Symbol) -> Result<()>,
    ) -> Result<(Variable, Vec<Statement<Work>>)> {
        let index = self.with_scalars(|scalars| scalars.index(name, count));
        let statements = self.block(self.scope_of_steps(count), || {
            self.assume_less(0, count);
            body(self.define(index))
        })?;
        Ok((index, statements))
    }

    /// Records a loop of `count` steps that touch different rows of their tiles and tensors.
    pub(super) fn disjoint_steps(
        &self,
        site: Site,
        name: &'static str,
        count: Value,
        body: impl FnOnce(Value) -> Result<()>,
    ) -> Result<()> {
        let (index, body) = self.steps(name, count, |step| body(self.value(step)?))?;
        let [start, step] = self.values([0, 1].map(Symbol::Constant))?;
        self.push(Statement::Loop(Loop {
            site,
            is_tasks: false,
            is_disjoint: true,
            index,
            start,
            end: count,
            step,
            carried: Vec::new(),
            body,
        }));
        Ok(())
    }

    /// A variable for a number that a loop carries. Nothing is known about it, so slices made from
    /// it are checked like those made from data.
    fn carrier(&self) -> Variable {
        self.with_scalars(|scalars| scalars.data("carried", Interval::ANY))
    }
}

impl Spmd for Recorder {
    type Int = Symbol;

    fn identity(&self, question: Identity) -> Symbol {
        let running = self.running();
        if matches!(question, Identity::Block | Identity::Blocks) {
            self.has_asked_for_block.set(true);
        }
        self.program.symbol(match question {
            Identity::Block => self.block_of_phase(),
            Identity::Blocks => running.blocks,
            Identity::SubCore => self.core(CoreQuery::SubBlock),
            Identity::SubCores => return Symbol::Constant(running.sub_cores as i64),
        })
    }

    fn for_tasks(&self, site: Site, count: Symbol, body: Step<'_, Symbol>) -> Result<()> {
        let (running, end) = (self.running(), self.value(count)?);
        let (start, cores_per_block) = match (running.phase, running.side) {
            (SideKind::Mixed, SideKind::Vector) => (self.vector_core_of_phase(), running.sub_cores),
            _ => (self.block_of_phase(), 1),
        };
        let step = self.with_scalars(|scalars| {
            scalars.suggest_name(end, "tasks");
            scalars.mul(running.blocks, cores_per_block)
        });
        let (index, body) = self.steps("task", end, body)?;
        self.push(Statement::Loop(Loop {
            site,
            is_tasks: true,
            is_disjoint: false,
            index,
            start,
            end,
            step,
            carried: Vec::new(),
            body,
        }));
        Ok(())
    }

    fn require(&self, requirement: Requirement<Symbol>) -> Result<()> {
        let (found, wanted) = (
            self.value(requirement.found)?,
            self.value(requirement.wanted)?,
        );
        let holds = self.holds(found, requirement.comparison, wanted);
        self.check(requirement.site, self.running().side, holds, || {
            format!("{} is wrong", requirement.subject())
        });
        Ok(())
    }

    fn repeat(
        &self,
        site: Site,
        count: Symbol,
        carried: &mut [Symbol],
        body: &dyn Fn(Symbol, &mut [Symbol]) -> Result<()>,
    ) -> Result<()> {
        let values = |symbols: &[Symbol]| -> Result<Vec<_>> {
            symbols.iter().map(|&symbol| self.value(symbol)).collect()
        };
        let (end, initial) = (self.value(count)?, values(carried)?);
        let (mut current, mut next) = (Vec::new(), Vec::new());
        let (index, body) = self.steps("step", end, |index| {
            current = initial.iter().map(|_| self.carrier()).collect();
            let mut symbols: Vec<_> = current.iter().map(|&each| self.define(each)).collect();
            body(index, &mut symbols)?;
            next = values(&symbols)?;
            Ok(())
        })?;
        let carry = |(position, symbol): (usize, &mut Symbol)| {
            let result = self.carrier();
            *symbol = self.define(result);
            let (current, initial) = (current[position], initial[position]);
            // A body that never runs has been dropped, with the reads that `next` may need.
            let next = if self.scope_of_steps(end).is_unreachable {
                initial
            } else {
                next[position]
            };
            Carried {
                current,
                initial,
                next,
                result,
            }
        };
        let carried = carried.iter_mut().enumerate().map(carry).collect();
        let [start, step] = self.values([0, 1].map(Symbol::Constant))?;
        self.push(Statement::Loop(Loop {
            site,
            is_tasks: false,
            is_disjoint: false,
            index,
            start,
            end,
            step,
            carried,
            body,
        }));
        Ok(())
    }

    fn branch(
        &self,
        site: Site,
        condition: Symbol,
        then: &dyn Fn() -> Result<()>,
        otherwise: &dyn Fn() -> Result<()>,
    ) -> Result<()> {
        let condition = self.value(condition)?;
        let known = self.with_scalars(|scalars| scalars.as_constant(condition));
        let arm = |truth: bool, body: &dyn Fn() -> Result<()>| {
            let scope = Scope {
                is_unreachable: known == Some((!truth).into()),
                ..Scope::default()
            };
            self.block(scope, || {
                self.assume(condition, truth);
                body()
            })
        };
        let (then, otherwise) = (arm(true, then)?, arm(false, otherwise)?);
        self.push(Statement::Branch(Branch {
            site,
            condition,
            then,
            otherwise,
        }));
        Ok(())
    }

    fn pipeline(
        &self,
        site: Site,
        count: Symbol,
        lead: usize,
        produce: Step<'_, Symbol>,
        consume: Step<'_, Symbol>,
    ) -> Result<()> {
        let count = self.value(count)?;
        let mut sent = HashMap::new();
        let (produced, produce) = self.steps("produced", count, |item| {
            produce(item)?;
            sent = self.scopes.borrow_mut().innermost().allocated.clone();
            Ok(())
        })?;
        let (consumed, consume) = self.steps("consumed", count, |item| {
            let item_value = self.value(item)?;
            // In a fixed order, so that the values are numbered alike in every run.
            let mut sent = Vec::from_iter(sent);
            sent.sort_by_key(|(id, _)| id.serial);
            for (id, shape) in sent {
                let shape = self.with_scalars(|it| {
                    shape.map(|length| it.substitute(length, produced, item_value))
                });
                self.scopes
                    .borrow_mut()
                    .innermost()
                    .allocated
                    .insert(id, shape);
            }
            consume(item)
        })?;
        self.push(Statement::Pipeline(Pipeline {
            site,
            count,
            lead,
            produced,
            produce,
            consumed,
            consume,
        }));
        Ok(())
    }

    /// A section is no scope: its tiles outlive it, and so do a cube section's integers, which the
    /// vector cores compute again if they need them.
    fn section(
        &self,
        _: Site,
        side: SideKind,
        _: usize,
        body: &mut dyn FnMut() -> Result<()>,
    ) -> Result<()> {
        let outer = self.running();
        let sub_block = self.core(CoreQuery::SubBlock);
        let (variables, assumed) = {
            let mut scopes = self.scopes.borrow_mut();
            if side == SideKind::Vector {
                scopes.revive(sub_block);
            }
            (
                scopes.innermost().variables.len(),
                scopes.assumptions.mark(),
            )
        };
        self.running.set(Some(Running { side, ..outer }));
        let outcome = body();
        self.running.set(Some(outer));
        let mut scopes = self.scopes.borrow_mut();
        // What one side has checked, the other has not.
        scopes.assumptions.retract(assumed);
        if side == SideKind::Vector {
            let ended = scopes.innermost().variables.split_off(variables);
            ended
                .into_iter()
                .chain([sub_block])
                .for_each(|leaf| scopes.end(leaf));
        }
        outcome
    }
}
