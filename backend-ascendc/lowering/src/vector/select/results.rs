//! The last steps of a statement: its store and its reduction.

use half::{bf16, f16};

use super::Selector;
use crate::terms::{Formula, Term, Unary};
use crate::vector::plane::Plane;
use crate::vector::virtual_code::{Argument, Content, Domain, Home, Register};
use crate::{Format, Immediate, Opcode};
use tilepipe_tile::DType;
use tilepipe_tile::backend::Spread;
use tilepipe_tile::expr::Axis;

impl Selector<'_> {
    pub(super) fn statement(&mut self) {
        let assignment = self.task.assignment;
        let stored = self.task.destination.map(|plane| self.store(plane));
        let Some(((_, reduction, axis), results)) = assignment.reduced.zip(self.task.results)
        else {
            return;
        };
        let is_exact = |&register: &Register| self.code[register].format == results.format();
        let values = stored.filter(is_exact).unwrap_or_else(|| {
            let value = self.number(assignment.value, Domain::Full);
            self.expanded(value, Domain::Full)
        });
        let format = results.format();
        let (domain, content) = match axis {
            Axis::Row => (Domain::Rows, Content::Partials),
            Axis::Col => (Domain::Cols, Content::Elements),
        };
        let has_blocks = (axis, format) == (Axis::Row, Format::I32);
        let kept = if has_blocks {
            Content::PartialBlocks
        } else {
            Content::Elements
        };
        let target = self.register(domain, format, kept);
        // The results for each piece of a row are combined afterwards.
        let is_piece = axis == Axis::Row && self.chunks.cols < self.task.shape[1].most;
        if !is_piece && !has_blocks {
            self.code[target].home = Home::Output(results);
        }
        let partials = self.register(Domain::Full, format, content);
        if axis == Axis::Col {
            self.code[partials].home = Home::Output(results);
        }
        self.push(Opcode::WholeReduce(reduction), partials, &[values.into()]);
        self.code.reduced = Some([values, target]);
    }

    fn store(&mut self, destination: Plane) -> Register {
        let mut value = self.value_as(destination.format());
        if !self.can_write(value, &destination) {
            value = self.copy(value.into(), Domain::Full);
        }
        self.code[value].home = Home::Output(destination);
        value
    }

    /// The statement's value in `format`. Its last step can write rows of any pitch.
    fn value_as(&mut self, format: Format) -> Register {
        let root = self.task.assignment.value;
        if self
            .task
            .assignment
            .destination
            .is_some_and(|view| view.dtype == DType::Bool)
        {
            let mask = self.mask(root, Domain::Full);
            let arms = [1, 0].map(|bit| Argument::Scalar(self.whole_number(bit, Format::F32)));
            let number = self.select(mask, arms);
            return self.converted(number, format, Domain::Full);
        }
        match *self.task.formula(root) {
            Formula::Input(slot) if self.is_plain(slot, format) => {
                return self.input(slot, Domain::Full);
            }
            Formula::Float(bits) if format.size() == 2 => {
                return self.filled(f32::from_bits(bits), format);
            }
            Formula::ToInt(float) if format.size() == 1 => {
                let narrow = self.cast_to_integer(float, Format::I16, Domain::Full);
                return self.converted(narrow, format, Domain::Full);
            }
            _ if format == Format::F16 && self.is_exact_in_half(root) => self.float = format,
            _ => {}
        }
        let value = self.number(root, Domain::Full);
        let value = self.in_register(value, Domain::Full);
        self.converted(value, format, Domain::Full)
    }

    /// Whether the step that gives `value` can put it into `destination` itself.
    fn can_write(&self, value: Register, destination: &Plane) -> bool {
        let last = self.code.steps.last().filter(|step| step.result == value);
        last.is_some_and(|step| match (self.code[value].domain, step.opcode) {
            (Domain::Full, Opcode::Select) => self.can_select_into(destination),
            (Domain::Full, _) => step.works_in_place() || !self.task.reads_destination(),
            // The values for each column are all that a statement of one row has.
            (Domain::Cols, _) => {
                self.scalars.as_constant(self.task.shape[0].value) == Some(1)
                    && self.task.results.is_none()
                    && !self.task.reads_destination()
            }
            (Domain::Rows, _) => false,
        })
    }

    /// Whether `slot` holds a whole tile of `format`, which the vector unit can move.
    fn is_plain(&self, slot: usize, format: Format) -> bool {
        let reading = self.task.reading(slot);
        reading.spread == Spread::Full
            && reading.plane.format() == format
            && matches!(format.size(), 2 | 4)
    }

    /// One operation on halves gives what `f32` would round to, since that has over twice the bits.
    fn is_exact_in_half(&self, root: Term) -> bool {
        let is_half = |term| match *self.task.formula(term) {
            Formula::Input(slot) => self.task.reading(slot).plane.format() == Format::F16,
            Formula::Float(bits) => as_finite_half(f32::from_bits(bits)) == Some(bits),
            _ => false,
        };
        self.task.assignment.reduced.is_none()
            && match *self.task.formula(root) {
                Formula::Binary(_, a, b) => is_half(a) && is_half(b),
                Formula::Unary(Unary::Abs, a) => is_half(a),
                _ => false,
            }
    }

    /// A 16-bit constant, by its bits unless C++ can spell it.
    fn filled(&mut self, number: f32, format: Format) -> Register {
        let scalar = match (format, as_finite_half(number)) {
            (Format::F16, Some(bits)) => Immediate::Float(f32::from_bits(bits), format),
            (Format::F16, None) => self.bits_of(f16::from_f32(number).to_bits()),
            _ => self.bits_of(bf16::from_f32(number).to_bits()),
        };
        let result = self.register(Domain::Full, format, Content::Elements);
        let step = self.push(Opcode::Duplicate, result, &[Argument::Scalar(scalar)]);
        step.seen_as = Some(scalar.format());
        result
    }

    fn bits_of(&mut self, bits: u16) -> Immediate {
        Immediate::Integer(self.scalars.value(i32::from(bits as i16)), Format::I16)
    }
}

/// The bits of the `f32` that equals the nearest half, if that is finite.
fn as_finite_half(number: f32) -> Option<u32> {
    let half = f16::from_f32(number);
    half.is_finite().then(|| half.to_f32().to_bits())
}
