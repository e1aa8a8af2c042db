//! Values for concrete shapes.

use super::{CoreQuery, Level, Node, Scalars, Value, Variable};
use tilepipe_tile::Shapes;
use tilepipe_tile::backend::{Scalar, TensorId};

/// Computes values on one core of one launch, and remembers each until its variable changes.
#[derive(Clone, Debug)]
pub struct Evaluator<'a> {
    scalars: &'a Scalars,
    shapes: &'a Shapes,
    strides: Vec<Vec<i64>>,
    block: i64,
    sub_block: i64,
    task_ratio: i64,
    /// For each variable its number, and the time at which that was set.
    variables: Vec<(i64, u64)>,
    /// For each value its number, and the time at which that was computed.
    cache: Vec<(i64, u64)>,
    core_time: u64,
    time: u64,
}

impl<'a> Evaluator<'a> {
    /// For row-major tensors of these shapes, in the order that was lowered, on block 0.
    pub fn new(scalars: &'a Scalars, shapes: &'a Shapes) -> Self {
        let row_major = |tensor: &tilepipe_tile::TensorInfo| {
            let mut stored: Vec<_> = tensor.shape().iter().map(|&len| len as i64).collect();
            if let Some(last) = stored
                .last_mut()
                .filter(|_| tensor.is_last_axis_broadcast())
            {
                *last = 1;
            }
            let stride = |axis| {
                stored
                    .iter()
                    .skip(axis + 1)
                    .copied()
                    .fold(1, i64::saturating_mul)
            };
            (0..stored.len()).map(stride).collect()
        };
        Self {
            scalars,
            shapes,
            strides: shapes.tensors().iter().map(row_major).collect(),
            block: 0,
            sub_block: 0,
            task_ratio: 1,
            variables: vec![(0, 1); scalars.variables.len()],
            cache: vec![(0, 0); scalars.count()],
            core_time: 1,
            time: 1,
        }
    }

    /// Gives a tensor other strides, one for each axis.
    pub fn set_strides(&mut self, tensor: TensorId, strides: &[isize]) {
        self.strides[tensor.0] = strides.iter().map(|&stride| stride as i64).collect();
        self.cache.fill((0, 0));
    }

    /// Moves to a core: a cube core, or vector core `sub_block` of the `task_ratio` in its block.
    pub fn set_core(&mut self, block: usize, sub_block: usize, task_ratio: usize) {
        [self.block, self.sub_block, self.task_ratio] =
            [block, sub_block, task_ratio].map(|number| number as i64);
        self.time += 1;
        self.core_time = self.time;
    }

    /// Defines `variable`. Call it each time that its statement does, even with the same number.
    pub fn set(&mut self, variable: Variable, number: i64) {
        self.time += 1;
        self.variables[variable.index()] = (number, self.time);
    }

    /// The number that `value` stands for now.
    pub fn get(&mut self, value: Value) -> i64 {
        let entry = self.scalars.entry(value);
        let changed = match entry.level {
            Level::Constant | Level::Host => 1,
            Level::Core => self.core_time,
            Level::After(variable) => self.variables[variable.index()].1,
        };
        let (remembered, computed) = self.cache[value.index()];
        if computed >= changed {
            return remembered;
        }
        let number = self.compute(entry.node);
        self.cache[value.index()] = (number, self.time);
        number
    }

    fn compute(&mut self, node: Node) -> i64 {
        match node {
            Node::Constant(number) => number,
            Node::Extent(tensor, axis) => self.shapes.tensors()[tensor.0].shape()[axis] as i64,
            Node::Stride(tensor, axis) => self.strides[tensor.0][axis],
            Node::Launch(scalar) => scalar.bits.into(),
            Node::CubeCores(planned) => planned as i64,
            Node::Core(CoreQuery::Block) => self.block,
            Node::Core(CoreQuery::SubBlock) => self.sub_block,
            Node::Core(CoreQuery::VectorCore) => self.block * self.task_ratio + self.sub_block,
            Node::Variable(variable) => self.variables[variable.index()].0,
            Node::Binary(operation, a, b) => i64::apply(operation, self.get(a), self.get(b)),
            Node::Select(condition, a, b) => {
                let chosen = if self.get(condition) != 0 { a } else { b };
                self.get(chosen)
            }
        }
    }
}
