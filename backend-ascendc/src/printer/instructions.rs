//! Copies, vector calls and cube calls.

use tilepipe_lowering::{
    Action, Argument, Format, GlobalAddress, Immediate, Instruction, RowCopy, Source, Value,
    VectorCall,
};
use tilepipe_tile::{Atomic, Site, bf16, f16};

use super::body::Body;
use super::expression::Binding;
use super::helpers;
use super::names::string_literal;
use super::tiles::type_name;
use crate::cube;

impl Body<'_, '_> {
    pub(super) fn instruction(&mut self, work: &Instruction) {
        let Some(sweep) = work.sweep else {
            return self.action(work.site, &work.action);
        };
        let names = self.names.mark();
        let header = self.loop_header(sweep.index, "0", sweep.end, &sweep.step.to_string());
        self.code(work.site, &format!("{header} {{"));
        self.block(|body| {
            body.begin();
            body.action(work.site, &work.action);
        });
        self.lines.line("}");
        self.names.release(names);
    }

    /// `tensor[offset]`, or `tensor` alone at offset 0.
    pub(super) fn indexed(&mut self, tensor: String, offset: Value) -> String {
        match self.unit.program.scalars.as_constant(offset) {
            Some(0) => tensor,
            _ => format!("{tensor}[{}]", self.number(offset)),
        }
    }

    fn action(&mut self, site: Site, action: &Action) {
        match action {
            Action::Load(copy) => self.row_copy(site, copy, true, None),
            Action::Store(copy, atomic) => self.row_copy(site, copy, false, *atomic),
            Action::Vector(call) => {
                if let Some(helper) = helpers::of_call(call) {
                    self.unit.need(helper);
                }
                let arguments = self.vector_arguments(call);
                self.call(site, &call.name(), &arguments, None);
            }
            Action::Cube(instruction) => {
                for call in cube::calls(self.unit.program, instruction) {
                    self.cube_call(site, call);
                }
            }
            Action::CheckBelow {
                element,
                limit,
                message,
            } => {
                let (element, limit) = (self.local(*element), self.immediate(*limit));
                self.trap_if(site, &format!("{element}.GetValue(0) >= {limit}"), message);
            }
            Action::Get(variable, element) => {
                let (tile, offset) = (self.tile(element.tile), self.number(element.offset));
                let text = self.as_integer(format!("{tile}.GetValue({offset})"), element.format);
                let buffer = &self.unit.program.buffer_of(element.tile).name;
                self.define(site, *variable, &format!("{buffer}_value"), &text);
            }
            Action::Print {
                label,
                tile,
                shape,
                pitch,
            } => {
                self.unit.need(helpers::PRINT_ROWS);
                let [rows, cols] = shape.map(|length| self.number(length));
                let arguments = [
                    string_literal(label),
                    self.local(*tile),
                    pitch.to_string(),
                    rows,
                    cols,
                ];
                self.call(site, "PrintRows", &arguments, None);
            }
        }
    }

    /// An atomic mode would last into the next kernel, so it is on for the one call only.
    fn call(
        &mut self,
        site: Site,
        name: &str,
        arguments: &[String],
        atomic: Option<(Atomic, GlobalAddress)>,
    ) {
        if let Some((mode, target)) = atomic {
            let element = type_name(self.unit.program.tensor(target.tensor).dtype.into());
            self.code(site, &format!("SetAtomic{mode:?}<{element}>();"));
        }
        self.code(site, &format!("{name}({});", arguments.join(", ")));
        if atomic.is_some() {
            self.lines.line("SetAtomicNone();");
        }
    }

    fn row_copy(&mut self, site: Site, copy: &RowCopy, is_load: bool, atomic: Option<Atomic>) {
        let atomic = atomic.map(|mode| (mode, copy.global));
        let mut ends = [self.local(copy.local), self.global(copy.global)];
        ends.rotate_left(usize::from(!is_load));
        let [destination, source] = ends;
        if self.unit.program.scalars.as_constant(copy.rows) == Some(1) {
            let size = copy.local.format.size();
            let bytes = match self.unit.program.scalars.as_constant(copy.cols) {
                Some(cols) => cols.saturating_mul(size as i64).to_string(),
                None => format!("{} * {size}", self.operand(copy.cols, Binding::Product)),
            };
            let mut arguments = vec![
                destination,
                source,
                format!("DataCopyExtParams(1, {bytes}, 0, 0, 0)"),
            ];
            arguments.extend(is_load.then(|| "{}".into()));
            return self.call(site, "DataCopyPad", &arguments, atomic);
        }
        self.unit.need(helpers::COPY_ROWS);
        let mut pitches = [copy.pitch.to_string(), self.number(copy.stride)];
        pitches.rotate_left(usize::from(!is_load));
        let [destination_pitch, source_pitch] = pitches;
        let [rows, cols] = [copy.rows, copy.cols].map(|length| self.number(length));
        let arguments = [
            destination,
            destination_pitch,
            source,
            source_pitch,
            rows,
            cols,
        ];
        self.call(site, "CopyRows", &arguments, atomic);
    }

    fn global(&mut self, address: GlobalAddress) -> String {
        let handle = self.unit.handle(address.tensor, address.is_streamed);
        self.indexed(handle, address.offset)
    }

    fn cube_call(&mut self, site: Site, call: cube::Call) {
        let atomic = call.atomic.zip(global_operands(&call).next());
        call.helpers
            .iter()
            .for_each(|helper| self.unit.need(helper));
        let arguments = call.arguments.into_iter().map(|operand| match operand {
            cube::Operand::Local(local) => self.local(local),
            cube::Operand::Global(address) => self.global(address),
            cube::Operand::Number(value) => self.number(value),
            cube::Operand::Text(text) => text,
        });
        let arguments: Vec<_> = arguments.collect();
        self.call(site, &call.name, &arguments, atomic);
    }

    fn vector_arguments(&mut self, call: &VectorCall) -> Vec<String> {
        let scalars = &self.unit.program.scalars;
        let arguments = call.arguments().into_iter().map(|argument| match argument {
            Argument::Operand(Source::Tile(local)) => self.local(local),
            Argument::Operand(Source::Scalar(immediate)) => self.immediate(immediate),
            // A bare 0 would also match the overload that takes the mask as an array.
            Argument::Number(value) if scalars.as_constant(value) == Some(0) => {
                "static_cast<int32_t>(0)".into()
            }
            Argument::Number(value) => self.number(value),
            Argument::Literal(number) => number.to_string(),
            Argument::Mode(mode) => mode.into(),
            Argument::Params(_, fields) => {
                let fields: Vec<_> = fields.iter().map(usize::to_string).collect();
                format!("{{{}}}", fields.join(", "))
            }
        });
        arguments.collect()
    }

    /// A scalar of exactly the operand's type, which the vendor's templates demand.
    fn immediate(&mut self, immediate: Immediate) -> String {
        match immediate {
            Immediate::Float(number, format) => self.float(number, format),
            Immediate::Bits { bits, is_negated } => {
                self.unit.need(helpers::FROM_BITS);
                let sign = if is_negated { "-" } else { "" };
                format!(
                    "{sign}FromBits<float>(static_cast<int32_t>({}))",
                    self.number(bits)
                )
            }
            Immediate::Integer(value, format) => {
                match (self.unit.program.scalars.as_constant(value), format) {
                    (Some(number), Format::F32) => self.float(number as f32, format),
                    (Some(number), Format::I32) if number > i32::MIN.into() => number.to_string(),
                    _ => format!("static_cast<{}>({})", type_name(format), self.number(value)),
                }
            }
        }
    }

    /// What stands for `element` in an integer variable: a float is widened, and gives its bits.
    pub(super) fn as_integer(&mut self, element: String, format: Format) -> String {
        let widened = match format {
            Format::F32 => element,
            Format::F16 => format!("static_cast<float>({element})"),
            Format::Bf16 => format!("ToFloat({element})"),
            _ => return element,
        };
        self.unit.need(helpers::FROM_BITS);
        format!("FromBits<int32_t>({widened})")
    }

    fn float(&mut self, number: f32, format: Format) -> String {
        let bits = match format {
            Format::F32 if number.is_finite() => return format!("{number:?}f"),
            Format::F16 if number.is_finite() => return format!("static_cast<half>({number:?}f)"),
            Format::F16 => format!("uint16_t{{{:#06x}}}", f16::from_f32(number).to_bits()),
            Format::Bf16 => format!("uint16_t{{{:#06x}}}", bf16::from_f32(number).to_bits()),
            _ => format!("{:#010x}u", number.to_bits()),
        };
        self.unit.need(helpers::FROM_BITS);
        format!("FromBits<{}>({bits} /* {number:?} */)", type_name(format))
    }
}

pub(super) fn global_operands(call: &cube::Call) -> impl Iterator<Item = GlobalAddress> {
    call.arguments.iter().filter_map(|operand| match operand {
        cube::Operand::Global(address) => Some(*address),
        _ => None,
    })
}
