//! Loops, branches, reads and checks.

use tilepipe_lowering::{Branch, Check, Loop, Pipeline, Read, Statement, Value, Variable};
use tilepipe_tile::Site;
use tilepipe_tile::backend::Role;

use super::body::Body;
use super::expression::Binding;
use super::names::rust_line;
use super::stages;
use super::tiles::type_name;

impl Body<'_, '_> {
    /// One side of a phase.
    pub(super) fn phase(&mut self, statements: &[Statement]) {
        self.declare_flags(statements);
        self.statements(statements);
    }

    fn statements(&mut self, statements: &[Statement]) {
        for (statement, mark) in statements.iter().zip(stages::marks(statements)) {
            if let Some(stage) = mark {
                self.lines.gap();
                self.lines.comment(&format!("{stage:?}"));
            }
            self.begin();
            match statement {
                Statement::Work(work) => self.instruction(work),
                Statement::Loop(repeated) if self.has_one_step(repeated) => {
                    self.bind(repeated.index, "int64_t{0}");
                    self.statements(&repeated.body);
                }
                Statement::Loop(repeated) => self.counted_loop(repeated),
                Statement::Branch(branch) => self.branch(branch),
                Statement::Pipeline(pipeline) => self.pipeline(pipeline),
                Statement::Queue(step) => self.queue_step(step),
                Statement::Read(read) => self.read(read),
                Statement::Check(check) => self.check(check),
                Statement::Sync(sync) => self.signal(sync),
            }
        }
    }

    /// `for (...)` over `index`, whose name stays claimed until the caller releases it.
    pub(super) fn loop_header(
        &mut self,
        index: Variable,
        start: &str,
        end: Value,
        step: &str,
    ) -> String {
        let end = self.operand(end, Binding::Sum);
        let name = self
            .names
            .claim(self.unit.program.scalars.variable_name(index));
        self.bind(index, &name);
        let advance = if step == "1" {
            format!("++{name}")
        } else {
            format!("{name} += {step}")
        };
        format!("for (int64_t {name} = {start}; {name} < {end}; {advance})")
    }

    fn has_one_step(&self, repeated: &Loop) -> bool {
        let [start, end] = [repeated.start, repeated.end]
            .map(|value| self.unit.program.scalars.as_constant(value));
        [start, end] == [Some(0), Some(1)] && repeated.carried.is_empty()
    }

    fn counted_loop(&mut self, repeated: &Loop) {
        let mut carriers = Vec::new();
        for carried in &repeated.carried {
            let (initial, name) = (self.number(carried.initial), self.names.claim("carried"));
            self.code(repeated.site, &format!("int64_t {name} = {initial};"));
            self.bind(carried.current, &name);
            self.bind(carried.result, &name);
            carriers.push((name, carried.next));
        }
        let names = self.names.mark();
        let [start, step] = [repeated.start, repeated.step].map(|value| self.number(value));
        let header = self.loop_header(repeated.index, &start, repeated.end, &step);
        self.code(repeated.site, &format!("{header} {{"));
        self.block(|body| {
            if body.unit.program.scalars.interval(repeated.start).low >= 0 {
                body.learn_nonzero(repeated.end);
            }
            body.statements(&repeated.body);
            body.hand_on(&carriers);
        });
        self.lines.line("}");
        self.names.release(names);
    }

    /// Gives each variable its next value. One may depend on another's present value.
    fn hand_on(&mut self, carriers: &[(String, Value)]) {
        self.begin();
        let mut assignments = Vec::new();
        for (name, next) in carriers {
            let mut text = self.number(*next);
            if carriers.len() > 1 {
                let held = self.names.claim(&format!("next_{name}"));
                self.lines.line(&format!("const int64_t {held} = {text};"));
                text = held;
            }
            assignments.push(format!("{name} = {text};"));
        }
        assignments.iter().for_each(|line| self.lines.line(line));
    }

    fn branch(&mut self, branch: &Branch) {
        let arms = [&branch.then, &branch.otherwise];
        let (condition, [first, second]) = match branch.then.is_empty() {
            true => (self.negation(branch.condition), [arms[1], arms[0]]),
            false => (self.number(branch.condition), arms),
        };
        self.code(branch.site, &format!("if ({condition}) {{"));
        self.block(|body| body.statements(first));
        if !second.is_empty() {
            self.lines.line("} else {");
            self.block(|body| body.statements(second));
        }
        self.lines.line("}");
    }

    fn pipeline(&mut self, pipeline: &Pipeline) {
        let (names, lead) = (self.names.mark(), pipeline.lead);
        let (count, step) = (
            self.operand(pipeline.count, Binding::Sum),
            self.names.claim("step"),
        );
        let end = if lead == 0 {
            count
        } else {
            format!("{count} + {lead}")
        };
        self.code(
            pipeline.site,
            &format!("for (int64_t {step} = 0; {step} < {end}; ++{step}) {{"),
        );
        self.bind(pipeline.produced, &step);
        self.bind(pipeline.consumed, &step);
        self.block(|body| {
            if lead == 0 {
                body.statements(&pipeline.produce);
                return body.statements(&pipeline.consume);
            }
            body.begin();
            let count = body.operand(pipeline.count, Binding::Sum);
            body.pipeline_stage(
                &format!("{step} < {count}"),
                "produce",
                &pipeline.produce,
                |_| {},
            );
            body.begin();
            body.pipeline_stage(
                &format!("{step} >= {lead}"),
                "consume",
                &pipeline.consume,
                |body| {
                    if body.is_used(pipeline.consumed) {
                        body.define(
                            pipeline.site,
                            pipeline.consumed,
                            "consumed",
                            &format!("{step} - {lead}"),
                        );
                    }
                },
            );
        });
        self.lines.line("}");
        self.names.release(names);
    }

    fn pipeline_stage(
        &mut self,
        guard: &str,
        role: &str,
        statements: &[Statement],
        first: impl FnOnce(&mut Self),
    ) {
        if statements.is_empty() {
            return;
        }
        self.lines.commented(&format!("if ({guard}) {{"), role);
        self.block(|body| {
            first(body);
            body.statements(statements);
        });
        self.lines.line("}");
    }

    fn read(&mut self, read: &Read) {
        let tensor = self.unit.program.tensor(read.element.tensor);
        let handle = self.unit.handle(read.element.tensor, false);
        if tensor.role != Some(Role::Input) {
            let element = self.indexed(handle.clone(), read.element.offset);
            let name = type_name(tensor.dtype.into());
            let call = format!(
                "DataCacheCleanAndInvalid<{name}, CacheLine::SINGLE_CACHE_LINE, DcciDst::CACHELINE_OUT>"
            );
            self.code(read.site, &format!("{call}({element});"));
        }
        // The index of `GetValue` is unsigned, and a reversed axis makes an offset negative.
        let offset = read.element.offset;
        let text = match self.unit.program.scalars.interval(offset).low {
            0.. => format!("{handle}.GetValue({})", self.number(offset)),
            _ => format!("{}.GetValue(0)", self.indexed(handle, offset)),
        };
        let text = self.as_integer(text, tensor.dtype.into());
        self.define(
            read.site,
            read.variable,
            &format!("{}_value", tensor.name),
            &text,
        );
    }

    fn check(&mut self, check: &Check) {
        let condition = self.negation(check.condition);
        self.trap_if(check.site, &condition, &check.message);
    }

    /// Unlike an assertion, a trap is in every build, and costs nothing until it is reached. The
    /// host model's report quotes the reason beside it.
    pub(super) fn trap_if(&mut self, site: Site, condition: &str, reason: &str) {
        self.lines
            .nest(&format!("if ({condition}) {{"), "}", |lines| {
                lines.commented("Trap();", &format!("{reason}, {}", rust_line(site)));
            });
    }
}
