//! One core's way through the program, without any notion of time.

use std::collections::BTreeSet;

use tilepipe_lowering::{Evaluator, Loop, Pipe, Program, Read, Signal};
use tilepipe_tile::backend::TensorId;
use tilepipe_tile::{Error, Result, Site};

use super::code::{LabelId, Step};
use super::issue::Issuer;
use super::order::{CrossCoreFlag, Order, Orders, Scope};
use super::queues::Queues;
use crate::cost::{Cost, VectorCosts};
use crate::{ProfileError, a2};

/// The flag that `SyncAll` uses.
const ALL_CORES_FLAG: u8 = 11;

/// What the interpreters of all cores use together.
pub struct Common<'a> {
    /// A number in a tensor, and whether it is a real one.
    pub number: &'a dyn Fn(TensorId, i64) -> (i64, bool),
    pub costs: VectorCosts,
    /// The tensors whose numbers were read, but not known.
    pub assumed: BTreeSet<TensorId>,
    pub steps: u64,
}

pub struct Interpreter<'a> {
    program: &'a Program,
    code: &'a [Step<'a>],
    place: usize,
    evaluator: Evaluator<'a>,
    queues: Queues<'a>,
    /// The step of each pipeline that is running, the innermost last.
    pipelines: Vec<i64>,
    /// For each tensor, the line of it that the scalar unit's cache holds.
    cached_lines: Vec<Option<i64>>,
    pub orders: Orders,
    /// The kernel's line that last made the core wait.
    pub site: Option<Site>,
}

impl<'a> Interpreter<'a> {
    pub fn new(program: &'a Program, code: &'a [Step<'a>], evaluator: Evaluator<'a>) -> Self {
        Self {
            program,
            code,
            place: 0,
            evaluator,
            queues: Queues::new(program),
            pipelines: Vec::new(),
            cached_lines: vec![None; program.tensors.len()],
            orders: Orders::default(),
            site: None,
        }
    }

    /// Runs until there are orders, or to the end.
    pub fn refill(&mut self, common: &mut Common<'_>) -> Result<()> {
        while self.orders.0.is_empty()
            && let Some(&step) = self.code.get(self.place)
        {
            self.place += 1;
            self.run(step, common)?;
        }
        common.steps += self.orders.0.len() as u64;
        Ok(())
    }

    fn run(&mut self, step: Step<'a>, common: &mut Common<'_>) -> Result<()> {
        match step {
            Step::Work(work, label) => Issuer {
                program: self.program,
                evaluator: &mut self.evaluator,
                queues: &self.queues,
                costs: &mut common.costs,
                orders: &mut self.orders,
                label,
            }
            .issue(work),
            Step::Queue(step) => (self.queues)
                .apply(step, &mut self.evaluator, &mut self.orders)
                .map_err(|error| Error::from(error).at(step.site))?,
            Step::Read(read, label) => self.read(read, label, common),
            Step::Check(check) if self.evaluator.get(check.condition) == 0 => {
                let assumed = common.assumed.iter();
                let error = ProfileError::Fault {
                    message: check.message.clone(),
                    assumed: (assumed.map(|&id| self.program.tensor(id).name.clone())).collect(),
                };
                return Err(Error::from(error).at(check.site));
            }
            Step::Check(_) => self.orders.spend(a2::POST),
            Step::Sync(synchronisation) => {
                self.site = Some(synchronisation.site);
                self.signal(synchronisation.signal);
            }
            control => self.place = self.jump(control).unwrap_or(self.place),
        }
        Ok(())
    }

    /// Where a step of control flow leads, unless that is simply the next step.
    fn jump(&mut self, step: Step<'a>) -> Option<usize> {
        match step {
            Step::Jump(target) => Some(target),
            Step::JumpUnless(condition, target) => {
                (self.evaluator.get(condition) == 0).then_some(target)
            }
            Step::Enter(repeated, exit) => {
                let start = self.evaluator.get(repeated.start);
                (!self.begin_step(repeated, start, true)).then_some(exit)
            }
            Step::Repeat(repeated, top) => {
                let index = self.program.scalars.value_of(repeated.index);
                let [index, step] = [index, repeated.step].map(|value| self.evaluator.get(value));
                (self.begin_step(repeated, index.saturating_add(step), false)).then_some(top)
            }
            Step::Open => {
                self.pipelines.push(0);
                None
            }
            Step::Produce(pipeline, skip) | Step::Consume(pipeline, skip) => {
                let (variable, behind) = match step {
                    Step::Produce(..) => (pipeline.produced, 0),
                    _ => (pipeline.consumed, pipeline.lead as i64),
                };
                let item = self.pipelines.last()? - behind;
                let count = self.evaluator.get(pipeline.count);
                self.evaluator.set(variable, item);
                (!(0..count).contains(&item)).then_some(skip)
            }
            Step::Close(pipeline, top) => {
                let next = self.pipelines.pop()? + 1;
                let has_more = next - (pipeline.lead as i64) < self.evaluator.get(pipeline.count);
                self.pipelines.extend(has_more.then_some(next));
                self.orders.spend(a2::LOOP_STEP);
                has_more.then_some(top)
            }
            _ => None,
        }
    }

    fn begin_step(&mut self, repeated: &Loop, index: i64, is_first: bool) -> bool {
        self.orders.spend(a2::LOOP_STEP);
        repeated.begin_step(&mut self.evaluator, index, is_first)
    }

    fn read(&mut self, read: &Read, label: LabelId, common: &mut Common<'_>) {
        let (tensor, offset) = (read.element.tensor, self.evaluator.get(read.element.offset));
        let (number, is_known) = (common.number)(tensor, offset);
        if !is_known {
            common.assumed.insert(tensor);
        }
        self.evaluator.set(read.variable, number);
        let line = Some(offset.div_euclid(a2::SCALAR_LINE / size_of::<i32>() as i64));
        let is_cached = std::mem::replace(&mut self.cached_lines[tensor.0], line) == line;
        let cycles = if is_cached { a2::POST } else { a2::GM_LATENCY };
        (self.orders).push(Pipe::Scalar, Order::Work(Cost::new(cycles, 0.0), label));
    }

    fn signal(&mut self, signal: Signal) {
        let orders = &mut self.orders;
        match signal {
            Signal::Barrier(pipe) => orders.push(pipe, Order::Barrier),
            Signal::BarrierAll => orders.drain(),
            Signal::Flag { from, to } => orders.after(from, to),
            Signal::CrossCoreSet { mode, pipe, id } => {
                let scope = match mode {
                    0 => Scope::Side,
                    1 => Scope::Siblings,
                    _ => Scope::Across,
                };
                orders.push(pipe, Order::CrossCoreSet(CrossCoreFlag { scope, id }));
            }
            Signal::CrossCoreWait { id } => orders.push(Pipe::Scalar, Order::CrossCoreWait(id)),
            Signal::AllCores { is_vector_only } => {
                let scope = if is_vector_only {
                    Scope::Side
                } else {
                    Scope::Launch
                };
                let id = ALL_CORES_FLAG;
                orders.drain();
                orders.push(
                    Pipe::Scalar,
                    Order::CrossCoreSet(CrossCoreFlag { scope, id }),
                );
                orders.push(Pipe::Scalar, Order::CrossCoreWait(id));
            }
        }
    }
}
