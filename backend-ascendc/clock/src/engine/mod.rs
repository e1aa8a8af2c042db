//! The event loop over all cores.
//!
//! Each core's [`Interpreter`] turns the program into orders, and its [`Pipes`] time them. Only
//! what the cores share goes through the loop: the pieces of transfers, in the order of their
//! times, and cross-core flags.

mod cache;
mod code;
mod interpreter;
mod issue;
mod memory;
mod order;
mod pipes;
mod queues;
mod record;

use std::cmp::Reverse;
use std::collections::{BinaryHeap, HashMap, VecDeque};
use std::ops::Range;

pub use code::Label;
pub use memory::Totals;
pub use record::{Cause, History, Recorder, Span, Track, add};
use tilepipe_lowering::{Evaluator, Pipe, Program};
use tilepipe_tile::backend::TensorId;
use tilepipe_tile::error::CoreId;
use tilepipe_tile::{Error, Result};

use self::code::Code;
use self::interpreter::{Common, Interpreter};
use self::memory::GlobalMemory;
use self::order::{CrossCoreFlag, Order, Scope};
use self::pipes::{Pipes, Request};
use super::a2::{self, Cycles};
use super::{ProfileError, Workload};

/// The spans kept for each core of the first block, and for all other cores together.
const FIRST_BLOCK_SPANS: usize = 10_000;
const OTHER_SPANS: usize = 30_000;

/// All that a run leaves behind.
pub struct Run {
    pub end: Cycles,
    pub cores: Vec<(CoreIndex, Recorder)>,
    pub labels: Vec<Label>,
    pub totals: Totals,
    pub assumed: Vec<TensorId>,
}

/// Which core of the launch one is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct CoreIndex {
    pub block: usize,
    /// `None` for the cube core.
    pub sub_block: Option<usize>,
}

struct Core<'a> {
    core_index: CoreIndex,
    interpreter: Interpreter<'a>,
    pipes: Pipes,
}

struct Engine<'a> {
    /// The cube cores, then the vector cores.
    cores: Vec<Core<'a>>,
    cube_cores: usize,
    task_ratio: usize,
    common: Common<'a>,
    memory: GlobalMemory,
    /// The bits of a time that is not negative sort as the time does.
    pieces: BinaryHeap<Reverse<(u64, usize, Pipe)>>,
    /// For a cross-core flag and the first core of its group, the sets of each core that are not used yet.
    arrivals: HashMap<(CrossCoreFlag, usize), Vec<VecDeque<Cycles>>>,
    awake: Vec<usize>,
    step_limit: u64,
}

/// Times `program`, and gives up after about `step_limit` steps of the clock's own work.
pub fn run(program: &Program, workload: &Workload<'_>, step_limit: u64) -> Result<Run> {
    let mut evaluator = Evaluator::new(&program.scalars, workload.shapes());
    workload.set_strides(&mut evaluator);
    program.check_requirements(&mut evaluator)?;
    let code = Code::new(program);
    let cores = cores(program, &code, evaluator);
    let number = |tensor, offset| workload.number(tensor, offset);
    let mut engine = Engine {
        cube_cores: cores.partition_point(|core| core.core_index.sub_block.is_none()),
        task_ratio: program.task_ratio(),
        common: Common {
            number: &number,
            costs: Default::default(),
            assumed: Default::default(),
            steps: 0,
        },
        memory: GlobalMemory::new(program),
        pieces: BinaryHeap::new(),
        arrivals: HashMap::new(),
        awake: (0..cores.len()).rev().collect(),
        cores,
        step_limit,
    };
    engine.run()?;
    let ends = engine.cores.iter().map(|core| core.pipes.end());
    let end = ends.fold(0.0, f64::max);
    let finish = |mut core: Core<'_>| {
        core.pipes.recorder.finish();
        (core.core_index, core.pipes.recorder)
    };
    Ok(Run {
        end,
        cores: engine.cores.into_iter().map(finish).collect(),
        labels: code.labels.clone(),
        totals: engine.memory.totals,
        assumed: engine.common.assumed.into_iter().collect(),
    })
}

fn cores<'a>(
    program: &'a Program,
    code: &'a Code<'a>,
    mut evaluator: Evaluator<'a>,
) -> Vec<Core<'a>> {
    let blocks = evaluator.get(program.blocks).max(0) as usize;
    let (kind, ratio) = (program.kernel_type, program.task_ratio());
    let cubes = (0..blocks * usize::from(kind.has_cube())).map(|block| (block, None));
    let vectors = 0..blocks * ratio * usize::from(kind.has_vector());
    let vectors = vectors.map(|core| (core / ratio, Some(core % ratio)));
    let indices: Vec<_> = cubes.chain(vectors).collect();
    let core = |&(block, sub_block): &(usize, Option<usize>)| {
        evaluator.set_core(block, sub_block.unwrap_or(0), ratio);
        let steps = sub_block.map_or(&code.cube, |_| &code.vector);
        let spans = match block {
            0 => FIRST_BLOCK_SPANS,
            _ => OTHER_SPANS / indices.len(),
        };
        Core {
            core_index: CoreIndex { block, sub_block },
            interpreter: Interpreter::new(program, steps, evaluator.clone()),
            pipes: Pipes::new(Recorder::new(spans)),
        }
    };
    indices.iter().map(core).collect()
}

impl Engine<'_> {
    fn run(&mut self) -> Result<()> {
        loop {
            while let Some(index) = self.awake.pop() {
                self.advance(index)?;
            }
            let Some(Reverse((time, index, pipe))) = self.pieces.pop() else {
                return self.cores.iter().try_for_each(Core::require_done);
            };
            let pipes = &mut self.cores[index].pipes;
            pipes.move_piece(pipe, Cycles::from_bits(time), &mut self.memory);
            self.common.steps += 1;
            self.awake.push(index);
        }
    }

    /// Runs a core until it needs the rest of the chip, and passes on what it needs.
    fn advance(&mut self, index: usize) -> Result<()> {
        let core = &mut self.cores[index];
        loop {
            if self.common.steps > self.step_limit {
                let steps = self.step_limit;
                return Err(ProfileError::TooLong { steps }.into());
            }
            if core.interpreter.orders.0.is_empty() {
                (core.interpreter.refill(&mut self.common)).map_err(|error| error.on(core.id()))?;
            }
            match core.interpreter.orders.0.front() {
                Some(&(pipe, order)) if core.pipes.post(pipe, order) => {}
                _ => break,
            }
            core.interpreter.orders.0.pop_front();
        }
        let mut requests = std::mem::take(&mut core.pipes.requests);
        for request in requests.drain(..) {
            match request {
                Request::Piece(pipe, time) => {
                    self.pieces.push(Reverse((time.to_bits(), index, pipe)));
                }
                Request::Arrival(flag, time) => self.arrive(index, flag, time),
            }
        }
        self.cores[index].pipes.requests = requests;
        Ok(())
    }

    fn arrive(&mut self, index: usize, flag: CrossCoreFlag, time: Cycles) {
        let (setters, waiters) = self.groups(index, flag.scope);
        let sets = (self.arrivals.entry((flag, setters.start)))
            .or_insert_with(|| vec![VecDeque::new(); setters.len()]);
        sets[index - setters.start].push_back(time);
        if sets.iter().any(VecDeque::is_empty) {
            return;
        }
        let times = sets.iter_mut().filter_map(VecDeque::pop_front);
        let seen = times.fold(0.0, f64::max) + a2::CROSS_CORE_LATENCY;
        for waiter in waiters {
            (self.cores[waiter].pipes).raise_cross_core_flag(flag.id, seen);
            self.awake.push(waiter);
        }
    }

    /// The cores that must set a flag along with core `index`, and those that then see it.
    fn groups(&self, index: usize, scope: Scope) -> (Range<usize>, Range<usize>) {
        let (cubes, all) = (self.cube_cores, self.cores.len());
        let CoreIndex { block, sub_block } = self.cores[index].core_index;
        let cube = block.min(cubes)..(block + 1).min(cubes);
        let first_vector = cubes + block * self.task_ratio;
        let vectors = first_vector.min(all)..(first_vector + self.task_ratio).min(all);
        let (side, own, other) = match sub_block {
            None => (0..cubes, cube, vectors),
            Some(_) => (cubes..all, vectors, cube),
        };
        match scope {
            Scope::Launch => (0..all, 0..all),
            Scope::Side => (side.clone(), side),
            Scope::Siblings => (own.clone(), own),
            Scope::Across => (own, other),
        }
    }
}

impl Core<'_> {
    fn id(&self) -> CoreId {
        CoreId::new(self.core_index.block, self.core_index.sub_block)
    }

    /// With no event left, a core that is not done never will be.
    fn require_done(&self) -> Result<()> {
        let next = self.interpreter.orders.0.front().copied();
        let Some((pipe, order)) = self.pipes.stuck().or(next) else {
            return Ok(());
        };
        let awaited = match order {
            Order::Wait(flag) => format!("the flag {}", flag.event),
            Order::CrossCoreWait(id) => format!("cross-core flag {id}"),
            _ => "another pipe".into(),
        };
        let pipe = pipe.to_string();
        let error = Error::from(ProfileError::Deadlock { pipe, awaited }).on(self.id());
        Err(self.interpreter.site.into_iter().fold(error, Error::at))
    }
}
