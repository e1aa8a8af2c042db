//! Random expressions, as programs for a few registers of each kind.

use fastrand::Rng;
use tilepipe_tile::expr::{Comparison, Instruction, Rounding};
use tilepipe_tile::prelude::*;

const CONSTANTS: [f32; 8] = [0.0, 1.0, -1.0, 0.5, 3.0, -7.25, 0.1, 16.0];
const COMPARISONS: [Comparison; 6] = [
    Comparison::Less,
    Comparison::LessOrEqual,
    Comparison::Greater,
    Comparison::GreaterOrEqual,
    Comparison::Equal,
    Comparison::NotEqual,
];

/// The floats are the three arguments and a constant; the integers are two and a constant.
const FLOATS: usize = 4;
const INTEGERS: usize = 3;

/// Writes register `to` from the registers `from`, of the kinds that `action` implies.
#[derive(Clone, Copy, Debug)]
pub struct Operation {
    action: Action,
    to: usize,
    from: [usize; 2],
    constant: f32,
}

#[derive(Clone, Copy, Debug)]
enum Action {
    Float(Arithmetic),
    Integer(Arithmetic),
    Divide,
    Root,
    Round(Rounding),
    Xor,
    /// Left or right, by the low bits of an integer.
    Shift(bool),
    Compare(Comparison),
    CompareIntegers(Comparison),
    Nand,
    Or,
    ToFloat,
    ToInt,
    Custom,
}

#[derive(Clone, Copy, Debug)]
enum Arithmetic {
    Add,
    Sub,
    Mul,
    Max,
    Min,
    Select,
}

pub fn random(random: &mut Rng) -> Vec<Operation> {
    let mut operations: Vec<_> = (0..random.usize(..7)).map(|_| operation(random)).collect();
    // Masks and integers count only once they reach a float.
    for action in [Action::ToFloat, Action::Float(Arithmetic::Select)] {
        if random.u8(..3) == 0 {
            let last = operation(random);
            operations.push(Operation { action, ..last });
        }
    }
    operations
}

fn operation(random: &mut Rng) -> Operation {
    use Arithmetic::*;
    let arithmetic = [Add, Sub, Mul, Max, Min, Select][random.usize(..6)];
    let comparison = COMPARISONS[random.usize(..COMPARISONS.len())];
    let action = match random.u8(..23) {
        0..7 => Action::Float(arithmetic),
        7..10 => Action::Integer(arithmetic),
        10..12 => Action::Compare(comparison),
        12 => Action::CompareIntegers(comparison),
        13 => Action::Divide,
        14 => Action::Root,
        15 => Action::Nand,
        16 => Action::Or,
        17 => Action::ToFloat,
        18 => Action::ToInt,
        19 => Action::Round([Rounding::Nearest, Rounding::Down, Rounding::Up][random.usize(..3)]),
        20 => Action::Xor,
        21 => Action::Shift(random.bool()),
        _ => Action::Custom,
    };
    Operation {
        action,
        to: random.usize(..2),
        from: [(); 2].map(|()| random.usize(..FLOATS * INTEGERS)),
        constant: CONSTANTS[random.usize(..CONSTANTS.len())],
    }
}

/// The first float register, less the second unless there are no operations.
#[derive(Clone, Copy)]
pub struct Formula<'a>(pub &'a [Operation]);

impl Function<3> for Formula<'_> {
    #[inline(always)]
    fn apply<L: Lanes>(&self, [x, y, z]: [Lane<L>; 3]) -> Lane<L> {
        let (lanes, [x, y, z]) = (x.lanes(), [x.value(), y.value(), z.value()]);
        let (first, second) = (lanes.float_to_int(z), lanes.float_to_int(x));
        let mut registers = Registers {
            floats: [x, y, z, z],
            integers: [first, second, second],
            masks: [
                lanes.compare(Comparison::Less, z, y),
                lanes.compare_int(Comparison::Greater, first, second),
            ],
        };
        for operation in self.0 {
            registers.run(lanes, operation);
        }
        let [first, second, ..] = registers.floats;
        match self.0.len() {
            0..2 => Lane::new(lanes, first),
            _ => Lane::new(lanes, lanes.sub(first, second)),
        }
    }
}

struct Registers<L: Lanes> {
    floats: [L::Float; FLOATS],
    integers: [L::Int; INTEGERS],
    masks: [L::Mask; 2],
}

impl<L: Lanes> Registers<L> {
    #[inline(always)]
    fn run(&mut self, lanes: L, operation: &Operation) {
        let Operation { to, from, .. } = *operation;
        self.floats[FLOATS - 1] = lanes.splat(operation.constant);
        self.integers[INTEGERS - 1] = lanes.splat_int(operation.constant as i32);
        let (a, b) = (self.floats[from[0] % FLOATS], self.floats[from[1] % FLOATS]);
        let (i, j) = (
            self.integers[from[0] % INTEGERS],
            self.integers[from[1] % INTEGERS],
        );
        let [mask, other] = [self.masks[to], self.masks[1 - to]];
        match operation.action {
            Action::Float(arithmetic) => {
                self.floats[to] = match arithmetic {
                    Arithmetic::Add => lanes.add(a, b),
                    Arithmetic::Sub => lanes.sub(a, b),
                    Arithmetic::Mul => lanes.mul(a, b),
                    Arithmetic::Max => lanes.max(a, b),
                    Arithmetic::Min => lanes.min(a, b),
                    Arithmetic::Select => lanes.select(mask, a, b),
                }
            }
            Action::Integer(arithmetic) => {
                self.integers[to] = match arithmetic {
                    Arithmetic::Add => lanes.add_int(i, j),
                    Arithmetic::Sub => lanes.sub_int(i, j),
                    Arithmetic::Mul => lanes.mul_int(i, j),
                    Arithmetic::Max => lanes.max_int(i, j),
                    Arithmetic::Min => lanes.min_int(i, j),
                    Arithmetic::Select => lanes.select_int(mask, i, j),
                }
            }
            // The sign of a zero differs between devices, and would show in a quotient.
            Action::Divide => self.floats[to] = lanes.div(a, lanes.abs(b)),
            Action::Root => self.floats[to] = lanes.sqrt(lanes.abs(a)),
            Action::Round(rounding) => self.floats[to] = lanes.round(rounding, a),
            Action::Xor => self.integers[to] = lanes.xor_int(i, j),
            Action::Shift(is_left) => {
                let count = lanes.and_int(j, lanes.splat_int(31));
                self.integers[to] = match is_left {
                    true => lanes.shift_left(i, count),
                    false => lanes.shift_right(i, count),
                };
            }
            Action::Compare(comparison) => self.masks[to] = lanes.compare(comparison, a, b),
            Action::CompareIntegers(comparison) => {
                self.masks[to] = lanes.compare_int(comparison, i, j);
            }
            Action::Nand => self.masks[to] = lanes.not(lanes.and(mask, other)),
            Action::Or => self.masks[to] = lanes.or(mask, other),
            Action::ToFloat => self.floats[to] = lanes.int_to_float(i),
            Action::ToInt => self.integers[to] = lanes.float_to_int(a),
            Action::Custom => self.floats[to] = lanes.call(&Shortfall, [a, b]),
        }
    }
}

/// A custom instruction that reads a source after it has written its destination.
#[derive(Clone, Copy)]
struct Shortfall;

impl Function<2> for Shortfall {
    #[inline(always)]
    fn apply<L: Lanes>(&self, [a, b]: [Lane<L>; 2]) -> Lane<L> {
        a.max(b) - a
    }

    fn instruction(&self) -> Option<Instruction> {
        const SOURCE: &str = "\
using Floats = AscendC::LocalTensor<float>;
__aicore__ inline void Shortfall(const Floats& to, const Floats& a, const Floats& b, int32_t count)
{
    AscendC::Max(to, a, b, count);
    AscendC::PipeBarrier<PIPE_V>();
    AscendC::Sub(to, to, a, count);
}";
        Some(Instruction::new("Shortfall").defined_as(SOURCE))
    }
}
