//! A gather's indices must lie within its table. Most follow from `col_index` and integers, so
//! their range is known without looking at them.

use super::Recorder;
use super::bounds::name_of;
use crate::recorded::{Assignment, Gather};
use crate::terms::{Binary, Bitwise, Formula, Term};
use crate::{Scalars, Value};
use tilepipe_tile::Result;
use tilepipe_tile::backend::Operation;
use tilepipe_tile::error::AccessError;
use tilepipe_tile::expr::Comparison::{GreaterOrEqual, Less};

/// Bounds on an integer term, over the lanes of a statement that is not empty.
#[derive(Clone, Copy, Default)]
struct Range {
    low: Option<Value>,
    high: Option<Value>,
    /// Some lane takes each of the two.
    is_tight: bool,
}

impl Recorder {
    /// Refuses, proves or checks the indices of each gather whose range is known. Returns the
    /// others, which the vector unit must check.
    pub(super) fn check_gathers(&self, assignment: &Assignment) -> Result<Vec<Gather>> {
        let (mut unchecked, mut ranges) = (Vec::new(), None);
        for formula in assignment.terms.formulas() {
            let Formula::Gather(slot, indices) = *formula else {
                continue;
            };
            let table = assignment.inputs[slot].view().expect("a table is a tile");
            let name = self.with_program(|program| name_of(program, &table));
            let [_, width] = table.shape();
            let message = format!("a gather index is outside the columns of `{name}`");
            let ranges =
                ranges.get_or_insert_with(|| self.with_scalars(|it| ranges_of(it, assignment)));
            let range = ranges[indices.index()];
            let is_legal = range.low.zip(range.high).map(|(low, high)| {
                self.unless_empty(assignment.shape, || {
                    vec![
                        self.holds(low, GreaterOrEqual, 0),
                        self.holds(high, Less, width),
                    ]
                })
            });
            match is_legal {
                Some(is_legal) if range.is_tight && self.is_violated(is_legal) => {
                    let columns = self.least([width])[0] as usize;
                    return Err(AccessError::GatherIndex { name, columns }.into());
                }
                Some(is_legal) if range.is_tight || self.is_known(is_legal) => {
                    self.check(assignment.site, self.running().side, is_legal, || message);
                }
                _ => unchecked.push(Gather {
                    indices,
                    width,
                    message,
                }),
            }
        }
        Ok(unchecked)
    }
}

/// By term.
fn ranges_of(scalars: &mut Scalars, assignment: &Assignment) -> Vec<Range> {
    let mut ranges = Vec::<Range>::new();
    for formula in assignment.terms.formulas() {
        let of = |term: Term| ranges[term.index()];
        let range = match *formula {
            Formula::Int(number) => Range::exactly(scalars.value(number)),
            Formula::Scalar(value) => Range::exactly(value),
            Formula::Index(axis) => Range {
                high: Some(scalars.sub(assignment.shape[axis as usize], 1)),
                ..Range::exactly(scalars.constant(0))
            },
            Formula::Binary(binary, a, b) => of(a).combined(scalars, binary, of(b)),
            Formula::Bitwise(bitwise, a, b) => match (bitwise, assignment.terms.as_int(b)) {
                (Bitwise::And, Some(mask @ 0..)) => Range {
                    low: Some(scalars.constant(0)),
                    high: Some(scalars.value(mask)),
                    is_tight: false,
                },
                (Bitwise::ShiftRight, Some(count @ 0..31))
                    if of(a).low.is_some_and(|low| scalars.interval(low).low >= 0) =>
                {
                    of(a).divided(scalars, 1 << count)
                }
                _ => Range::default(),
            },
            Formula::Select(_, a, b) => Range {
                low: both(scalars, Operation::Min, of(a).low, of(b).low),
                high: both(scalars, Operation::Max, of(a).high, of(b).high),
                is_tight: false,
            },
            Formula::ToInt(float) => match as_quotient(assignment, float) {
                Some((dividend, divisor)) => of(dividend).divided(scalars, divisor),
                None => Range::default(),
            },
            _ => Range::default(),
        };
        ranges.push(range);
    }
    ranges
}

/// An integer and a small power of two, if `float` is their quotient. That is exact for every
/// index that a table can have.
fn as_quotient(assignment: &Assignment, float: Term) -> Option<(Term, i32)> {
    let formula = |term| assignment.terms.formula(term);
    let Formula::Binary(Binary::Mul, a, b) = *formula(float) else {
        return None;
    };
    let (&Formula::ToFloat(dividend), &Formula::Float(bits)) = (formula(a), formula(b)) else {
        return None;
    };
    let mut divisors = (0..8).map(|power| 1 << power);
    let divisor = divisors.find(|&divisor| f32::from_bits(bits) * divisor as f32 == 1.0)?;
    Some((dividend, divisor))
}

fn both(
    scalars: &mut Scalars,
    operation: Operation,
    a: Option<Value>,
    b: Option<Value>,
) -> Option<Value> {
    Some(scalars.apply(operation, a?, b?))
}

impl Range {
    fn exactly(value: Value) -> Self {
        Self {
            low: Some(value),
            high: Some(value),
            is_tight: true,
        }
    }

    /// The value, if all lanes have the same.
    fn uniform(self) -> Option<Value> {
        self.low.filter(|_| self.low == self.high)
    }

    fn combined(self, scalars: &mut Scalars, binary: Binary, other: Self) -> Self {
        use Operation::{Add, Max, Min, Sub};
        let mut of = |operation, a, b| both(scalars, operation, a, b);
        let (low, high) = match binary {
            Binary::Add => (of(Add, self.low, other.low), of(Add, self.high, other.high)),
            Binary::Sub => (of(Sub, self.low, other.high), of(Sub, self.high, other.low)),
            Binary::Max => (
                of(Max, self.low, other.low).or(self.low).or(other.low),
                of(Max, self.high, other.high),
            ),
            Binary::Min => (
                of(Min, self.low, other.low),
                of(Min, self.high, other.high).or(self.high).or(other.high),
            ),
            Binary::Mul => {
                let scaled = self.scaled(scalars, other);
                return (scaled.or_else(|| other.scaled(scalars, self))).unwrap_or_default();
            }
            _ => (None, None),
        };
        let is_monotone = self.uniform().or(other.uniform()).is_some();
        Self {
            low,
            high,
            is_tight: self.is_tight && other.is_tight && is_monotone,
        }
    }

    /// The product, if `factor` is uniform and its sign is known.
    fn scaled(self, scalars: &mut Scalars, factor: Self) -> Option<Self> {
        let interval = scalars.interval(factor.uniform()?);
        let ends = [self.low, self.high].map(|end| both(scalars, Operation::Mul, end, factor.low));
        let [low, high] = match (interval.low >= 0, interval.high <= 0) {
            (true, _) => ends,
            (_, true) => [ends[1], ends[0]],
            _ => return None,
        };
        Some(Self { low, high, ..self })
    }

    fn divided(self, scalars: &mut Scalars, divisor: i32) -> Self {
        let [low, high] = [self.low, self.high].map(|end| Some(scalars.div(end?, divisor)));
        Self { low, high, ..self }
    }
}
