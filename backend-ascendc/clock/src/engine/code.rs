//! A program as flat code, in which a core's place is one number.

use tilepipe_lowering::cube::CubeInstruction;
use tilepipe_lowering::{
    Action, Check, GlobalAddress, Instruction, Local, Loop, Pipeline, Program, QueueStep, Read,
    Statement, Synchronisation, Value,
};
use tilepipe_tile::Site;

/// An index into [`Code::labels`].
pub type LabelId = u32;

/// The label of all that the scalar unit does for itself.
pub const ISSUING: LabelId = 0;

/// What an instruction is called in reports.
#[derive(Clone, Debug)]
pub struct Label {
    pub name: String,
    pub site: Option<Site>,
}

/// A `usize` is the step to go to.
#[derive(Clone, Copy)]
pub enum Step<'a> {
    Work(&'a Instruction, LabelId),
    Queue(&'a QueueStep),
    Read(&'a Read, LabelId),
    Check(&'a Check),
    Sync(&'a Synchronisation),
    Jump(usize),
    JumpUnless(Value, usize),
    /// Starts the loop's first step, or skips the loop.
    Enter(&'a Loop, usize),
    /// Goes back for another step, unless the loop is done.
    Repeat(&'a Loop, usize),
    /// Starts counting a pipeline's steps.
    Open,
    /// Skips the first stage if it has nothing left.
    Produce(&'a Pipeline, usize),
    /// Skips the second stage if it has nothing yet.
    Consume(&'a Pipeline, usize),
    /// Goes back for another step, unless the pipeline is done.
    Close(&'a Pipeline, usize),
}

/// All phases of each side.
pub struct Code<'a> {
    pub cube: Vec<Step<'a>>,
    pub vector: Vec<Step<'a>>,
    pub labels: Vec<Label>,
}

impl<'a> Code<'a> {
    pub fn new(program: &'a Program) -> Self {
        let issuing = Label {
            name: "issue".into(),
            site: None,
        };
        let mut writer = Writer {
            program,
            steps: Vec::new(),
            labels: vec![issuing],
        };
        (program.phases.iter()).for_each(|phase| writer.append(&phase.cube));
        let cube = std::mem::take(&mut writer.steps);
        (program.phases.iter()).for_each(|phase| writer.append(&phase.vector));
        Self {
            cube,
            vector: writer.steps,
            labels: writer.labels,
        }
    }
}

struct Writer<'a> {
    program: &'a Program,
    steps: Vec<Step<'a>>,
    labels: Vec<Label>,
}

impl<'a> Writer<'a> {
    fn append(&mut self, statements: &'a [Statement]) {
        for statement in statements {
            let step = match statement {
                Statement::Work(work) => Step::Work(work, self.label(self.name(work), work.site)),
                Statement::Queue(step) => Step::Queue(step),
                Statement::Check(check) => Step::Check(check),
                Statement::Sync(synchronisation) => Step::Sync(synchronisation),
                Statement::Read(read) => {
                    let name = format!("read {}", self.tensor(read.element));
                    Step::Read(read, self.label(name, read.site))
                }
                Statement::Loop(repeated) => {
                    let top = self.steps.len() + 1;
                    self.guarded(&repeated.body, |end| Step::Enter(repeated, end + 1));
                    Step::Repeat(repeated, top)
                }
                Statement::Pipeline(pipeline) => {
                    self.steps.push(Step::Open);
                    let top = self.steps.len();
                    self.guarded(&pipeline.produce, |end| Step::Produce(pipeline, end));
                    self.guarded(&pipeline.consume, |end| Step::Consume(pipeline, end));
                    Step::Close(pipeline, top)
                }
                Statement::Branch(branch) => {
                    let condition = branch.condition;
                    self.guarded(&branch.then, |end| Step::JumpUnless(condition, end + 1));
                    self.guarded(&branch.otherwise, Step::Jump);
                    continue;
                }
            };
            self.steps.push(step);
        }
    }

    /// Appends `body` behind the step that `guard` makes from the place where `body` ends.
    fn guarded(&mut self, body: &'a [Statement], guard: impl FnOnce(usize) -> Step<'a>) {
        let place = self.steps.len();
        self.steps.push(Step::Open);
        self.append(body);
        self.steps[place] = guard(self.steps.len());
    }

    fn label(&mut self, name: String, site: Site) -> LabelId {
        let site = Some(site);
        self.labels.push(Label { name, site });
        (self.labels.len() - 1) as LabelId
    }

    fn name(&self, work: &Instruction) -> String {
        let load = |local: Local| format!("load {}", self.program.buffer_of(local.tile).name);
        let store = |global| format!("store {}", self.tensor(global));
        match &work.action {
            Action::Load(copy) => format!("load {}", self.tensor(copy.global)),
            Action::Store(copy, _) => store(copy.global),
            Action::Vector(call) => call.name(),
            Action::CheckBelow { .. } => "check".into(),
            Action::Get(..) => "GetValue".into(),
            Action::Print { .. } => "print".into(),
            Action::Cube(instruction) => match instruction {
                CubeInstruction::Load(copy) => format!("load {}", self.tensor(copy.source)),
                CubeInstruction::Fractals(copy) => load(copy.destination),
                CubeInstruction::Transposing(copy) => load(copy.destination),
                CubeInstruction::Bias(copy) => load(copy.destination),
                CubeInstruction::Multiply(_) => "Mmad".into(),
                CubeInstruction::Store(copy) => store(copy.destination),
            },
        }
    }

    fn tensor(&self, address: GlobalAddress) -> &str {
        &self.program.tensor(address.tensor).name
    }
}
