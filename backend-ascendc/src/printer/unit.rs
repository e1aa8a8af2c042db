//! What the functions of one kernel share: its members, its tiling data and its helpers.

use std::collections::{BTreeMap, BTreeSet};

use tilepipe_lowering::{
    Action, Buffer, BufferKind, Level, Node, Opcode, Program, Statement, Tensor, Value, walk,
};
use tilepipe_tile::backend::{Operation, TensorId};

use super::hints::Hints;
use super::names::{Names, camel_case, channel_stem, snake_case};

/// A `GlobalTensor` member.
pub(super) struct Handle {
    pub(super) name: String,
    /// Whether it bypasses L2. It is `None` until the handle is used.
    pub(super) is_streamed: Option<bool>,
}

pub(super) struct Unit<'a> {
    pub(super) program: &'a Program,
    pub(super) hints: Hints,
    /// The project's name in snake case, and in camel case.
    pub(super) snake_name: String,
    pub(super) camel_name: String,
    /// By tensor, the name of its parameter.
    pub(super) tensors: Vec<String>,
    /// By launch scalar, the name of its parameter.
    pub(super) scalars: BTreeMap<&'static str, String>,
    /// The names that the host function starts with, and those that member functions do.
    pub(super) parameters: Names,
    pub(super) members: Names,
    /// By tensor. The cache hint belongs to the handle, so a tensor may need two.
    pub(super) handles: Vec<[Handle; 2]>,
    /// By buffer: its queue, its `TBuf`, or for a channel the count of slots taken.
    pub(super) buffers: Vec<String>,
    pub(super) fields: BTreeMap<Value, String>,
    field_names: Names,
    /// The definitions of custom instructions.
    pub(super) customs: Vec<&'static str>,
    pub(super) helpers: Vec<&'static str>,
}

impl<'a> Unit<'a> {
    pub(super) fn new(program: &'a Program, name: &str) -> Self {
        let (mut members, customs) = custom_instructions(program);
        let buffers = program
            .buffers
            .iter()
            .map(|buffer| members.claim(&member_name(program, buffer)))
            .collect();
        let pair = |tensor: &Tensor| {
            ["gm", "other_gm"].map(|suffix| Handle {
                name: members.claim(&format!("{}_{suffix}", channel_stem(&tensor.name))),
                is_streamed: None,
            })
        };
        let handles = program.tensors.iter().map(pair).collect();
        let mut parameters = members.clone();
        let parameter = |tensor: &Tensor| {
            parameters.claim_any(&[tensor.name.clone(), format!("{}_data", tensor.name)])
        };
        let tensors = program.tensors.iter().map(parameter).collect();
        let scalars = program.scalars.given_at_launch();
        let scalars = scalars.map(|scalar| (scalar.name, parameters.claim(scalar.name)));
        Self {
            program,
            hints: Hints::of(program),
            snake_name: snake_case(name),
            camel_name: camel_case(name),
            tensors,
            scalars: scalars.collect(),
            parameters,
            members,
            handles,
            buffers,
            fields: BTreeMap::new(),
            field_names: Names::default(),
            customs,
            helpers: Vec::new(),
        }
    }

    pub(super) fn entry(&self) -> String {
        format!("{}_kernel", self.snake_name)
    }

    pub(super) fn namespace(&self) -> String {
        format!("{}_device", self.snake_name)
    }

    pub(super) fn tiling_type(&self) -> String {
        format!("{}TilingData", self.camel_name)
    }

    /// Whether the cores get `value` as tiling data. They do a sum or a product of other tiling
    /// data themselves, which reads better than a field with a made-up name.
    pub(super) fn is_field(&self, value: Value) -> bool {
        use Operation::{Add, And, Compare, Mul, Or, Sub};
        let scalars = &self.program.scalars;
        let is_plain = matches!(
            scalars.node(value),
            Node::Binary(Add | Sub | Mul | And | Or | Compare(_), ..)
        );
        scalars.level(value) == Level::Host && (scalars.name(value).is_some() || !is_plain)
    }

    pub(super) fn field(&mut self, value: Value) -> &str {
        let name = || {
            self.field_names
                .claim_any(&self.hints.names(self.program, value, &|_| None))
        };
        self.fields.entry(value).or_insert_with(name)
    }

    pub(super) fn handle(&mut self, tensor: TensorId, is_streamed: bool) -> String {
        let [first, second] = &mut self.handles[tensor.0];
        let handle = if first.is_streamed == Some(!is_streamed) {
            second
        } else {
            first
        };
        handle.is_streamed = Some(is_streamed);
        handle.name.clone()
    }

    pub(super) fn need(&mut self, helper: &'static str) {
        if !self.helpers.contains(&helper) {
            self.helpers.push(helper);
        }
    }
}

fn member_name(program: &Program, buffer: &Buffer) -> String {
    let name = snake_case(&buffer.name);
    let is_tensors = (program.tensors.iter()).any(|tensor| tensor.name == buffer.name);
    match buffer.kind {
        BufferKind::Queue { .. } if is_tensors => format!("{name}_queue"),
        BufferKind::Queue { .. } | BufferKind::Temporaries => name,
        BufferKind::Channel { .. } => format!("{}_taken", channel_stem(&name)),
        BufferKind::Scratch => format!("{name}_buffer"),
    }
}

/// The names of the kernel's custom instructions, which no variable may hide, and their definitions.
fn custom_instructions(program: &Program) -> (Names, Vec<&'static str>) {
    let (mut names, mut seen, mut definitions) = (Names::default(), BTreeSet::new(), Vec::new());
    for phase in &program.phases {
        walk(&phase.vector, &mut |statement| {
            if let Statement::Work(work) = statement
                && let Action::Vector(call) = &work.action
                && let Opcode::Custom(instruction) = call.opcode
            {
                names.reserve(instruction.name());
                definitions.extend(instruction.definition().filter(|&text| seen.insert(text)));
            }
        });
    }
    (names, definitions)
}
