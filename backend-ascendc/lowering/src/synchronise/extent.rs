//! Which coordinates an access covers, and how those of an earlier loop step lie to the present.

use crate::{Level, Node, Scalars, Value, Variable};
use tilepipe_tile::backend::{Matrix, Operation, Region};

/// The coordinates that an access covers along one axis.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Extent {
    /// It is not known which.
    Any,
    /// `start..end`, of `length`.
    Between {
        start: Value,
        length: Value,
        end: Value,
    },
    /// Those of earlier loop steps, which all lie below this start of the present step's.
    Before(Value),
}

/// What changes from one step of a loop to the next.
pub(super) struct Stepping {
    /// The first of the loop's variables. All later ones are defined inside it.
    pub(super) first: Variable,
    /// The variables that grow by `step`.
    pub(super) indices: Vec<Variable>,
    pub(super) step: Value,
}

impl Extent {
    /// One for each axis of the tensor, up to `rank`. Rows that span several matrices have none.
    pub(super) fn of_tensor(
        scalars: &mut Scalars,
        matrix: &Matrix<Value>,
        region: &Region<Value>,
        rank: usize,
    ) -> Vec<Self> {
        if matrix.stack.is_some_and(|stack| stack.indices.is_none()) {
            return Vec::new();
        }
        let along = |axis: usize| {
            let side = matrix
                .axes
                .iter()
                .position(|&along| along == Some(axis as u8));
            let Some(side) = side else {
                let one = scalars.constant(1);
                return Self::between(scalars, matrix.origin[axis], one);
            };
            let skipped = scalars.mul(region.start[side], matrix.steps[side]);
            let start = scalars.add(matrix.origin[axis], skipped);
            let length = scalars.mul(region.shape[side], matrix.steps[side]);
            Self::between(scalars, start, length)
        };
        (0..rank).map(along).collect()
    }

    /// The rows or the columns of a tile, from the first and their number.
    pub(super) fn of_tile(scalars: &mut Scalars, span: Option<[Value; 2]>) -> Self {
        span.map_or(Self::Any, |[first, count]| {
            Self::between(scalars, first, count)
        })
    }

    fn between(scalars: &mut Scalars, start: Value, length: Value) -> Self {
        let end = scalars.add(start, length);
        Self::Between { start, length, end }
    }

    /// Whether it can be shown to share no coordinate with the present access `other`.
    pub(super) fn is_apart(self, other: Self, scalars: &Scalars) -> bool {
        let Self::Between { start, end, .. } = other else {
            return false;
        };
        match self {
            Self::Any => false,
            Self::Between {
                start: own_start,
                end: own_end,
                ..
            } => scalars.is_at_most(own_end, start) || scalars.is_at_most(end, own_start),
            Self::Before(bound) => is_ahead(scalars, start, bound),
        }
    }

    /// The same coordinates, as the loop's next step sees them.
    pub(super) fn one_step_later(self, stepping: &Stepping, scalars: &mut Scalars) -> Self {
        let (start, length) = match self {
            Self::Any => return self,
            Self::Between { start, end, .. }
                if stepping.leaves(scalars, start) && stepping.leaves(scalars, end) =>
            {
                return self;
            }
            Self::Between { start, length, .. } => (start, length),
            Self::Before(bound) => (bound, scalars.constant(0)),
        };
        match stepping.growth(scalars, start) {
            Some(growth) if scalars.is_at_most(length, growth) => Self::Before(start),
            _ => Self::Any,
        }
    }
}

/// Whether `value` is `base` plus something that is not negative.
fn is_ahead(scalars: &Scalars, value: Value, base: Value) -> bool {
    let adds_to = |a, b| scalars.interval(b).low >= 0 && is_ahead(scalars, a, base);
    value == base
        || matches!(scalars.node(value), Node::Binary(Operation::Add, a, b) if adds_to(a, b) || adds_to(b, a))
}

impl Stepping {
    fn leaves(&self, scalars: &Scalars, value: Value) -> bool {
        scalars.level(value) < Level::After(self.first)
    }

    /// What each step adds to `value`, if that is always the same.
    fn growth(&self, scalars: &mut Scalars, value: Value) -> Option<Value> {
        if self.leaves(scalars, value) {
            return Some(scalars.constant(0));
        }
        match scalars.node(value) {
            Node::Variable(variable) => self.indices.contains(&variable).then_some(self.step),
            Node::Binary(operation @ (Operation::Add | Operation::Sub), a, b) => {
                let (a, b) = (self.growth(scalars, a)?, self.growth(scalars, b)?);
                Some(scalars.apply(operation, a, b))
            }
            Node::Binary(Operation::Mul, a, b) => {
                let (moving, fixed) = if self.leaves(scalars, a) {
                    (b, a)
                } else {
                    (a, b)
                };
                let growth = self.growth(scalars, moving)?;
                self.leaves(scalars, fixed)
                    .then(|| scalars.mul(fixed, growth))
            }
            _ => None,
        }
    }
}
