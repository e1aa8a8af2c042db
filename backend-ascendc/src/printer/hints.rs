//! Names for the integers that the author left unnamed, from what they are used for.

use std::collections::HashMap;

use tilepipe_tile::backend::Operation;
use tilepipe_tile::lowering::{
    Access, Action, CoreQuery, Form, Instruction, Node, Program, Statement, Value, walk,
};

use super::instructions::global_operands;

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
        // A place in a tensor says the most, so those hints go first.
        let mut hints = Self(HashMap::new());
        for statement in &statements {
            if let Statement::Work(work) = statement {
                hints.add_accesses(program, work);
            }
        }
        for statement in statements {
            hints.add_statement(program, statement);
        }
        hints
    }

    pub(super) fn has(&self, value: Value) -> bool {
        self.0.contains_key(&value)
    }

    /// Names for `value`, the best first.
    pub(super) fn names(&self, program: &Program, value: Value) -> Vec<String> {
        let node = program.scalars.node(value);
        let is_leaf = node.operands().next().is_none();
        match (program.scalars.name(value), self.0.get(&value)) {
            (Some(name), _) => vec![name.into()],
            (None, Some((role, owner))) if !is_leaf => {
                let qualified = owner.iter().map(|owner| format!("{owner}_{role}"));
                [role.clone()].into_iter().chain(qualified).collect()
            }
            _ => vec![self.name_by_form(program, node)],
        }
    }

    fn name_by_form(&self, program: &Program, node: Node) -> String {
        let is_constant = |value| program.scalars.as_constant(value).is_some();
        let word = match node {
            Node::Extent(tensor, axis) => {
                return format!("{}_dim{axis}", program.tensor(tensor).name);
            }
            Node::Stride(tensor, axis) => {
                return format!("{}_stride{axis}", program.tensor(tensor).name);
            }
            Node::Binary(Operation::DivCeil, length, _) => {
                return format!("{}_tiles", self.names(program, length)[0]);
            }
            Node::Variable(variable) => program.scalars.variable_name(variable),
            Node::Core(CoreQuery::Block) => "block",
            Node::Core(CoreQuery::SubBlock) => "sub_block",
            Node::Core(CoreQuery::VectorCore) => "core",
            Node::Binary(Operation::Div, ..) => "outer",
            Node::Binary(Operation::Rem, ..) => "inner",
            Node::Binary(Operation::Mul, _, size) if is_constant(size) => "start",
            Node::Binary(Operation::Mul, ..) => "product",
            Node::Binary(Operation::Add, ..) => "position",
            Node::Binary(Operation::Sub, ..) => "rest",
            Node::Binary(Operation::Min | Operation::Max, ..) => "bound",
            Node::Binary(..) => "holds",
            Node::Select(..) | Node::Constant(_) => "choice",
        };
        word.into()
    }

    fn add(&mut self, value: Value, role: &str, owner: Option<&str>) {
        let hint = || (role.to_owned(), owner.map(str::to_owned));
        self.0.entry(value).or_insert_with(hint);
    }

    fn add_accesses(&mut self, program: &Program, work: &Instruction) {
        for access in work.reads.iter().chain(&work.writes) {
            let Access::Global { matrix, region, .. } = access else {
                continue;
            };
            let tensor = program.tensor(matrix.tensor);
            let sides = region.shape.into_iter().chain(region.start);
            for (value, role) in sides.zip(["rows", "cols", "row", "col"]) {
                self.add(value, role, Some(&tensor.name));
            }
            for (axis, &index) in matrix.origin.iter().take(tensor.extents.len()).enumerate() {
                self.add(index, &format!("{}_index{axis}", tensor.name), None);
            }
        }
    }

    fn add_statement(&mut self, program: &Program, statement: &Statement) {
        match statement {
            Statement::Work(work) => self.add_action(program, &work.action),
            Statement::Loop(repeated) => self.add(repeated.end, "steps", None),
            Statement::Pipeline(pipeline) => self.add(pipeline.count, "items", None),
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
            Action::Print { .. } => {}
        }
        for address in addresses {
            let role = format!("{}_offset", program.tensor(address.tensor).name);
            self.add(address.offset, &role, None);
        }
    }
}
