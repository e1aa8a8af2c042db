//! The time of a vector instruction.

use std::collections::HashMap;

use tilepipe_lowering::{BLOCK, Form, Opcode, Stride, VectorCall};

use super::Cost;
use super::banks::{self, Walk};
use crate::a2;

const REPEAT_BYTES: usize = 8 * BLOCK;

/// The run-time numbers of a [`VectorCall`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct VectorShape {
    /// The byte address of each of its [`tiles`](VectorCall::tiles).
    pub addresses: [u32; 4],
    /// The count, or the lanes of each repeat.
    pub lanes: u32,
    /// 1 in the count form.
    pub repeats: u32,
}

/// Remembers costs, since all cores run the same few instructions over and over.
#[derive(Default)]
pub struct VectorCosts(HashMap<(u32, VectorShape), Cost>);

impl VectorCosts {
    /// `label` tells `call` from the program's other instructions.
    pub fn get(&mut self, label: u32, call: &VectorCall, shape: VectorShape) -> Cost {
        *(self.0.entry((label, shape))).or_insert_with(|| cost(call, shape))
    }
}

fn cost(call: &VectorCall, shape: VectorShape) -> Cost {
    if let Some(cost) = super::lines::cost(call, shape) {
        return cost;
    }
    let widest = call.tiles().map(|tile| tile.format.size()).max();
    let full = REPEAT_BYTES / widest.unwrap_or(1);
    let (lanes, repeats) = match call.form {
        Form::Count(_) => (full, (shape.lanes as usize).div_ceil(full)),
        Form::Repeat { .. } if call.opcode == Opcode::Brcb => (full, shape.repeats as usize),
        Form::Repeat { .. } => (shape.lanes as usize, shape.repeats as usize),
    };
    let mut reads = Vec::new();
    let mut write = None;
    for (index, (tile, address)) in call.tiles().zip(shape.addresses).enumerate() {
        let per_repeat = lanes.div_ceil(tile.format.per_block());
        let contiguous = Stride {
            block: 1,
            repeat: per_repeat,
        };
        let walk = Walk {
            first: address as usize / BLOCK,
            per_repeat,
            stride: match &call.form {
                Form::Repeat { strides, .. } => strides.get(index).copied().unwrap_or(contiguous),
                Form::Count(_) => contiguous,
            },
        };
        match index {
            _ if !is_streamed(call.opcode, index) => {}
            0 => write = Some(walk),
            _ if reads.contains(&walk) => {}
            _ => reads.push(walk),
        }
    }
    let fastest = cycles_per_repeat(call.opcode, full);
    let cycles = banks::cycles(&reads, write, repeats, fastest);
    Cost {
        cycles: start(call.opcode) + cycles,
        latency: 0.0,
        conflicts: cycles - fastest * repeats as f64,
    }
}

/// Whether operand `index` moves whole blocks in each repeat, rather than a few bytes.
fn is_streamed(opcode: Opcode, index: usize) -> bool {
    use Opcode::{BlockReduce, Brcb, Compare, CompareScalar, Gather, Select, WholeReduce};
    !matches!(
        (opcode, index),
        (
            WholeReduce(_) | BlockReduce(_) | Compare(_) | CompareScalar(_),
            0
        ) | (Brcb | Gather | Select, 1)
    )
}

fn cycles_per_repeat(opcode: Opcode, lanes: usize) -> f64 {
    match opcode {
        // Nothing is known about a custom instruction, so it counts as a slow one.
        Opcode::Exp | Opcode::Ln | Opcode::Sqrt | Opcode::Div | Opcode::Custom(_) => {
            lanes as f64 / a2::TRANSCENDENTAL_RATE
        }
        Opcode::Gather => lanes as f64 / a2::GATHER_RATE,
        Opcode::WholeReduce(_) => a2::REDUCTION_REPEAT,
        Opcode::BlockReduce(_) if lanes > 64 => a2::REDUCTION_REPEAT,
        _ => 1.0,
    }
}

fn start(opcode: Opcode) -> f64 {
    match opcode {
        // The vendor's routine doubles one block up to a repeat, and then goes on from that.
        Opcode::CreateVecIndex => 4.0 * a2::VECTOR_START,
        _ => a2::VECTOR_START,
    }
}
