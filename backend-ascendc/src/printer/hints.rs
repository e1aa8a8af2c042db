//! Names for the integers that the author left unnamed, from what they are used for.

use std::collections::HashMap;

use tilepipe_lowering::{
    Access, Action, CoreQuery, Form, Instruction, Level, Node, Program, Scalars, Statement, Value,
    walk,
};
use tilepipe_tile::backend::Operation;

use super::instructions::global_operands;
use super::names::channel_stem;
use super::placement::is_slight;

/// For each value its role, such as `rows`, and the tensor that it has that role in, if any.
pub(super) struct Hints(HashMap<Value, (String, Option<String>)>);

impl Hints {
    pub(super) fn of(program: &Program) -> Self {
        let mut statements = Vec::new();
        for phase in &program.phases {
            for side in [&phase.cube, &phase.vector] {
                walk(side, &mut |statement| statements.push(statement));
            }
        }
        let works = statements.iter().filter_map(|statement| match statement {
            Statement::Work(work) => Some(work),
            _ => None,
        });
        // A place in a tensor says the most, so those hints go first, and rows before columns.
        let mut hints = Self(HashMap::new());
        for side in 0..2 {
            works
                .clone()
                .for_each(|work| hints.add_accesses(program, work, side));
        }
        for statement in statements {
            hints.add_statement(program, statement);
        }
        hints
    }

    pub(super) fn has(&self, value: Value) -> bool {
        self.0.contains_key(&value)
    }

    /// Names for `value`, the best first. `known` gives those that other values already have.
    pub(super) fn names(
        &self,
        program: &Program,
        value: Value,
        known: &dyn Fn(Value) -> Option<String>,
    ) -> Vec<String> {
        let (scalars, node) = (&program.scalars, program.scalars.node(value));
        if let Some(name) = scalars.name(value) {
            return vec![name.into()];
        }
        if let Some((role, owner)) = self
            .0
            .get(&value)
            .filter(|_| node.operands().next().is_some())
        {
            let qualified = owner.iter().map(|owner| format!("{owner}_{role}"));
            return [role.clone()].into_iter().chain(qualified).collect();
        }
        let name_of = |operand| {
            known(operand).unwrap_or_else(|| self.names(program, operand, known).remove(0))
        };
        vec![match node {
            Node::Extent(tensor, axis) => format!("{}_dim{axis}", program.tensor(tensor).name),
            Node::Launch(scalar) if scalar.is_float => format!("{}_bits", scalar.name),
            Node::Launch(scalar) => scalar.name.into(),
            Node::Stride(tensor, axis) => format!("{}_stride{axis}", program.tensor(tensor).name),
            Node::Binary(Operation::DivCeil, length, size) => match scalars.as_constant(size) {
                Some(size @ ..=64) if scalars.level(value) > Level::Host => {
                    format!("{}_by{size}", name_of(length))
                }
                _ => format!("{}_tiles", name_of(length)),
            },
            _ => word_for(scalars, node).into(),
        }]
    }

    fn add(&mut self, value: Value, role: &str, owner: Option<&str>) {
        let hint = || (role.to_owned(), owner.map(str::to_owned));
        self.0.entry(value).or_insert_with(hint);
    }

    fn add_accesses(&mut self, program: &Program, work: &Instruction, side: usize) {
        for access in work.reads.iter().chain(&work.writes) {
            let Access::Global { matrix, region, .. } = access else {
                continue;
            };
            let tensor = program.tensor(matrix.tensor);
            self.add(
                region.shape[side],
                ["rows", "cols"][side],
                Some(&tensor.name),
            );
            self.add(region.start[side], ["row", "col"][side], Some(&tensor.name));
            for (axis, &index) in matrix.origin.iter().take(tensor.extents.len()).enumerate() {
                self.add(index, &format!("{}_index{axis}", tensor.name), None);
            }
        }
    }

    fn add_statement(&mut self, program: &Program, statement: &Statement) {
        match statement {
            Statement::Work(work) => self.add_action(program, &work.action),
            Statement::Loop(repeated) if repeated.is_tasks => {
                if let Node::Binary(Operation::Min, ..) = program.scalars.node(repeated.step) {
                    self.add(repeated.step, "phase_blocks", None);
                }
            }
            Statement::Loop(repeated) => self.add(repeated.end, "steps", None),
            Statement::Pipeline(pipeline) => {
                self.add(pipeline.count, "items", None);
                if let Node::Binary(Operation::DivCeil, length, _) =
                    program.scalars.node(pipeline.count)
                {
                    self.add(length, "length", None);
                }
            }
            _ => {}
        }
    }

    fn add_action(&mut self, program: &Program, action: &Action) {
        let mut addresses = Vec::new();
        match action {
            Action::Load(copy) | Action::Store(copy, _) => {
                let tensor = &program.tensor(copy.global.tensor).name;
                self.add(copy.rows, "rows", Some(tensor));
                self.add(copy.cols, "cols", Some(tensor));
                addresses.push(copy.global);
            }
            Action::Vector(call) => match call.form {
                Form::Count(count) if is_slight(&program.scalars, count) => {}
                Form::Count(count) => self.add(count, "count", None),
                Form::Repeat { mask, repeats, .. } => {
                    self.add(mask, "lanes", None);
                    self.add(repeats, "repeats", None);
                }
            },
            Action::Cube(instruction) => {
                addresses.extend(
                    crate::cube::calls(program, instruction)
                        .iter()
                        .flat_map(global_operands),
                );
            }
            Action::CheckBelow { .. } | Action::Print { .. } | Action::Get(..) => {}
        }
        for address in addresses {
            let role = format!(
                "{}_offset",
                channel_stem(&program.tensor(address.tensor).name)
            );
            self.add(address.offset, &role, None);
        }
    }
}

fn word_for(scalars: &Scalars, node: Node) -> &'static str {
    match node {
        Node::Variable(variable) => scalars.variable_name(variable),
        Node::CubeCores(_) => "cores",
        Node::Core(CoreQuery::Block) => "block",
        Node::Core(CoreQuery::SubBlock) => "sub_block",
        Node::Core(CoreQuery::VectorCore) => "core",
        Node::Binary(Operation::Div, ..) => "outer",
        Node::Binary(Operation::Rem, ..) => "inner",
        Node::Binary(Operation::Mul, _, size) if scalars.as_constant(size).is_some() => "start",
        Node::Binary(Operation::Mul, ..) => "product",
        Node::Binary(Operation::Add, ..) => "position",
        Node::Binary(Operation::Sub, ..) => "difference",
        Node::Binary(Operation::Min | Operation::Max, ..) => "clamped",
        Node::Binary(..) => "holds",
        _ => "choice",
    }
}
