//! Names for the integers that the author left unnamed, from what they are used for.

use std::collections::HashMap;

use tilepipe_lowering::{
    Access, Action, CoreQuery, Form, Instruction, Level, Node, Program, Statement, Value, walk,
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
        for statement in &statements {
            hints.add_statement(program, statement);
        }
        works.for_each(|work| hints.add_places_in_tiles(program, work));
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
        let mut names = Vec::new();
        let hint = self
            .0
            .get(&value)
            .filter(|_| node.operands().next().is_some());
        if let Some((role, owner)) = hint {
            names.push(role.clone());
            names.extend(owner.iter().map(|owner| format!("{owner}_{role}")));
        }
        names.extend(scalars.label_of(value).map(String::from));
        let name_of = |operand| {
            known(operand).unwrap_or_else(|| self.names(program, operand, known).remove(0))
        };
        // If the name of its role is taken, what it is made of tells it apart better than a number.
        if names.is_empty() || scalars.level(value) > Level::Host && names.len() == 1 {
            names.push(from_operands(program, value, &name_of));
        }
        names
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

    fn add_places_in_tiles(&mut self, program: &Program, work: &Instruction) {
        if let Action::Vector(call) = &work.action {
            for local in call.tiles() {
                if !is_slight(&program.scalars, local.offset) {
                    let role = format!("{}_start", program.stem_of(local.tile));
                    self.add(local.offset, &role, None);
                }
            }
        }
        for access in work.reads.iter().chain(&work.writes) {
            if let Access::Local {
                tile,
                rows: Some([first, _]),
                ..
            } = *access
                && !is_slight(&program.scalars, first)
            {
                self.add(first, &format!("{}_row", program.stem_of(tile)), None);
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
            Statement::Check(check) => self.add(check.condition, "is_legal", None),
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

/// A name that says how `value` is computed.
fn from_operands(program: &Program, value: Value, name_of: &dyn Fn(Value) -> String) -> String {
    let scalars = &program.scalars;
    let tensor = |id| &program.tensor(id).name;
    match scalars.node(value) {
        Node::Constant(number) => number.unsigned_abs().to_string(),
        Node::Extent(id, axis) => format!("{}_dim{axis}", tensor(id)),
        Node::Stride(id, axis) => format!("{}_stride{axis}", tensor(id)),
        Node::Launch(scalar) if scalar.is_float => format!("{}_bits", scalar.name),
        Node::Launch(scalar) => scalar.name.into(),
        Node::Variable(variable) => scalars.variable_name(variable).into(),
        Node::CubeCores(_) => "cores".into(),
        Node::Core(CoreQuery::Block) => "block".into(),
        Node::Core(CoreQuery::SubBlock) => "sub_block".into(),
        Node::Core(CoreQuery::VectorCore) => "core".into(),
        Node::Select(_, a, b) => {
            let arm = if scalars.as_constant(b).is_some() {
                a
            } else {
                b
            };
            format!("chosen_{}", subject(name_of(arm)))
        }
        Node::Binary(operation, a, b) => {
            if let (Operation::Mul, Node::Stride(id, axis)) = (operation, scalars.node(b)) {
                return format!("{}_offset{axis}", tensor(id));
            }
            let (first, constant) = match scalars.as_constant(a) {
                Some(constant) => (b, Some(constant)),
                None => (a, scalars.as_constant(b)),
            };
            let (a, b) = (subject(name_of(first)), || subject(name_of(b)));
            match (operation, constant) {
                (Operation::DivCeil, Some(size @ ..=64)) if scalars.level(value) > Level::Host => {
                    format!("{a}_by{size}")
                }
                (Operation::DivCeil, _) => format!("{a}_tiles"),
                (Operation::Div, Some(divisor)) => format!("{a}_div{divisor}"),
                (Operation::Div, None) => format!("{a}_div_{}", b()),
                (Operation::Rem, Some(divisor)) => format!("{a}_mod{divisor}"),
                // What is left of a division by `row_blocks` is a `row_block`.
                (Operation::Rem, None) => match b().strip_suffix('s') {
                    Some(one) => one.into(),
                    None => format!("{a}_mod_{}", b()),
                },
                (Operation::Mul, Some(factor)) => format!("{a}_times{factor}"),
                (Operation::Mul, None) => format!("{a}_times_{}", b()),
                (Operation::Add | Operation::Sub, Some(_)) => format!("shifted_{a}"),
                (Operation::Add, None) => format!("{a}_plus_{}", b()),
                (Operation::Sub, None) => format!("{a}_minus_{}", b()),
                (Operation::Min | Operation::Max, _) => format!("clamped_{a}"),
                (Operation::Compare(_) | Operation::And | Operation::Or, _) => format!("{a}_test"),
            }
        }
    }
}

/// What a name from [`from_operands`] is about, so that names made from it do not grow.
fn subject(name: String) -> String {
    let prefixes = ["chosen_", "shifted_", "clamped_"];
    let rest = prefixes.iter().find_map(|prefix| name.strip_prefix(prefix));
    let rest = rest.unwrap_or(&name);
    let joints = ["_div", "_mod", "_times", "_plus_", "_minus_", "_test"];
    let end = joints.iter().filter_map(|joint| rest.find(joint)).min();
    rest[..end.unwrap_or(rest.len())].into()
}
