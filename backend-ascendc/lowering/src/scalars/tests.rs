//! Simplifying never changes a value, and what is claimed about a value holds.

use super::{Assumptions, Evaluator, Interval, Node, Scalars, Value};
use tilepipe_tile::backend::{Operation, Scalar, TensorId};
use tilepipe_tile::expr::Comparison;
use tilepipe_tile::{DType, Shapes};

const OPERATIONS: [Operation; 11] = [
    Operation::Add,
    Operation::Sub,
    Operation::Mul,
    Operation::Div,
    Operation::Rem,
    Operation::DivCeil,
    Operation::Min,
    Operation::Max,
    Operation::Compare(Comparison::Less),
    Operation::Compare(Comparison::LessOrEqual),
    Operation::Compare(Comparison::Equal),
];

/// Random expressions over two extents, the index of a tile and a signed number, beside the numbers
/// that they stand for.
#[test]
fn simplified_values_equal_plain_arithmetic() {
    let mut proofs = 0;
    for seed in 0..400 {
        let mut random = fastrand::Rng::with_seed(seed);
        let extents = [random.usize(1..200), random.usize(0..5)];
        let shapes = Shapes::new().input("x", DType::F32, &extents);
        let mut scalars = Scalars::default();
        let mut known: Vec<(Value, i64)> = Vec::new();
        for (axis, &extent) in extents.iter().enumerate() {
            let value = scalars.leaf(Node::Extent(TensorId(0), axis), Interval::NATURAL);
            known.push((value, extent as i64));
        }
        let tiles = scalars.div_ceil(known[0].0, 16);
        let variables = [
            (
                scalars.index("tile", tiles),
                random.usize(..extents[0].div_ceil(16)) as i64,
            ),
            (scalars.data("value", Interval::I32), random.i64(-40..40)),
        ];
        known.extend(variables.map(|(variable, number)| (scalars.value_of(variable), number)));
        known.extend([-3, 0, 1, 2, 16].map(|number| (scalars.constant(number), number)));
        let leaves = known.len();
        while known.len() < 150 {
            let operation = OPERATIONS[random.usize(..OPERATIONS.len())];
            let right = if random.bool() { leaves } else { known.len() };
            let (a, b) = (
                known[random.usize(..known.len())],
                known[random.usize(..right)],
            );
            let number = i64::apply(operation, a.1, b.1);
            // That leaves out division by zero, whose result is unspecified.
            if number.unsigned_abs() < 1 << 30 {
                known.push((scalars.apply(operation, a.0, b.0), number));
            }
        }
        proofs += count_proofs(&mut random, &mut scalars, &known);
        let mut evaluator = Evaluator::new(&scalars, &shapes);
        for (variable, number) in variables {
            evaluator.set(variable, number);
        }
        for (value, number) in known {
            let (node, interval) = (scalars.node(value), scalars.interval(value));
            assert_eq!(evaluator.get(value), number, "seed {seed}: {node:?}");
            assert!(
                (interval.low..=interval.high).contains(&number),
                "seed {seed}: {node:?}"
            );
            assert!(
                !scalars.is_multiple_of(value, 8) || number % 8 == 0,
                "seed {seed}: {node:?}"
            );
        }
    }
    assert!(proofs > 200, "{proofs}");
}

/// Assumes some true comparisons of `known` values, and checks that only true ones follow. Returns
/// how many do that simplifying alone does not show.
fn count_proofs(
    random: &mut fastrand::Rng,
    scalars: &mut Scalars,
    known: &[(Value, i64)],
) -> usize {
    let (mut assumptions, mut proofs) = (Assumptions::default(), 0);
    for turn in 0..30 {
        let [a, b] = [(); 2].map(|()| known[random.usize(..known.len() / 3)]);
        let operation = OPERATIONS[random.usize(8..11)];
        let condition = scalars.apply(operation, a.0, b.0);
        let truth = i64::apply(operation, a.1, b.1) == 1;
        if turn < 10 {
            assumptions.assume(scalars, condition, truth);
        } else if scalars.as_constant(condition).is_none() && assumptions.imply(scalars, condition)
        {
            assert!(truth, "{operation:?} of {a:?} and {b:?}");
            proofs += 1;
        }
    }
    proofs
}

#[test]
fn a_ragged_tile_is_known_to_be_neither_empty_nor_too_long() {
    let mut scalars = Scalars::default();
    let length = scalars.leaf(Node::Extent(TensorId(0), 0), Interval::NATURAL);
    let tiles = scalars.div_ceil(length, 256);
    let tile = scalars.index("tile", tiles);
    let start = scalars.mul(scalars.value_of(tile), 256);
    let rest = scalars.sub(length, start);
    let tail = scalars.min(rest, 256);
    assert_eq!(scalars.interval(tail), Interval::new(1, 256));
}
