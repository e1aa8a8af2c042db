//! From an instruction and its run-time numbers to orders.

use tilepipe_lowering::cube::{CubeInstruction, MatrixLoad, MatrixStore, Multiply, Scale};
use tilepipe_lowering::{
    Action, Evaluator, Form, GlobalAddress, Instruction, Local, Pipe, Program, RowCopy, Value,
    VectorCall,
};
use tilepipe_tile::Atomic;

use super::code::LabelId;
use super::order::{Order, Orders};
use super::queues::Queues;
use crate::a2::{self, Cycles};
use crate::cost::{Cost, Direction, Transfer, VectorCosts, VectorShape, cube};

/// The widest row pitch, in elements, that one load into L1 takes.
const WIDEST_L1_STRIDE: i64 = u16::MAX as i64;

pub struct Issuer<'a, 'p> {
    pub program: &'p Program,
    pub evaluator: &'a mut Evaluator<'p>,
    pub queues: &'a Queues<'p>,
    pub costs: &'a mut VectorCosts,
    pub orders: &'a mut Orders,
    pub label: LabelId,
}

impl Issuer<'_, '_> {
    pub fn issue(&mut self, work: &Instruction) {
        let Some(sweep) = work.sweep else {
            return self.action(work);
        };
        for index in (0..self.evaluator.get(sweep.end)).step_by(sweep.step) {
            self.evaluator.set(sweep.index, index);
            self.orders.spend(a2::LOOP_STEP);
            self.action(work);
        }
    }

    fn action(&mut self, work: &Instruction) {
        match &work.action {
            Action::Load(copy) => self.rows(copy, Direction::Load),
            Action::Store(copy, atomic) => self.rows(copy, storing(*atomic)),
            Action::Vector(call) => self.vector(call),
            Action::Cube(instruction) => self.cube(instruction),
            Action::CheckBelow { .. } => self.orders.spend(a2::POST),
            Action::Get(variable, _) => {
                // The clock follows no data through UB.
                self.evaluator.set(*variable, 0);
                self.orders.spend(a2::POST);
            }
            Action::Print { .. } => {}
        }
    }

    fn vector(&mut self, call: &VectorCall) {
        let (lanes, repeats) = match call.form {
            Form::Count(count) => (self.length(count), 1),
            Form::Repeat { mask, repeats, .. } => (self.length(mask), self.length(repeats)),
        };
        if lanes == 0 || repeats == 0 {
            return;
        }
        let mut shape = VectorShape {
            addresses: [0; 4],
            lanes: lanes as u32,
            repeats: repeats as u32,
        };
        for (address, tile) in shape.addresses.iter_mut().zip(call.tiles()) {
            let offset = self.length(tile.offset) * tile.format.bits() / 8;
            *address = (self.queues.address(tile.tile) + offset) as u32;
        }
        let cost = self.costs.get(self.label, call, shape);
        self.work(Pipe::Vector, cost);
    }

    fn cube(&mut self, instruction: &CubeInstruction) {
        match *instruction {
            CubeInstruction::Load(load) => self.load_matrix(&load),
            CubeInstruction::Fractals(load) => {
                let [calls, fractals] = load.counts.map(|count| self.length(count));
                let fractals = fractals * (1 + usize::from(load.moves_squares()));
                for _ in 0..calls {
                    self.load_from_l1(load.destination, fractals * cube::FRACTAL_BYTES);
                }
            }
            CubeInstruction::Transposing(load) => {
                let shape = load.shape.map(|length| self.length(length));
                self.load_from_l1(
                    load.destination,
                    cube::padded_bytes(load.source.format, shape),
                );
            }
            CubeInstruction::Bias(load) => {
                let bytes = self.length(load.count) * load.source.format.size();
                self.load_from_l1(load.destination, bytes.next_multiple_of(64));
            }
            CubeInstruction::Multiply(multiply) => self.multiply(&multiply),
            CubeInstruction::Store(store) => self.store_matrix(&store),
        }
    }

    fn multiply(&mut self, multiply: &Multiply) {
        let lengths = multiply.lengths.map(|length| self.length(length));
        if lengths.contains(&0) {
            return;
        }
        if cube::is_small(lengths) && self.evaluator.get(multiply.restart) == 0 {
            self.orders.push(Pipe::Cube, Order::Barrier);
        }
        self.work(Pipe::Cube, cube::multiply(multiply.left.format, lengths));
    }

    fn load_from_l1(&mut self, destination: Local, bytes: usize) {
        if bytes > 0 {
            let memory = self.program.buffer_of(destination.tile).place.memory();
            self.work(Pipe::Mte1, cube::load(memory, bytes));
        }
    }

    fn rows(&mut self, copy: &RowCopy, direction: Direction) {
        let stride = self.evaluator.get(copy.stride);
        let shape = [copy.rows, copy.cols].map(|length| self.length(length));
        let rows = self.transfer(copy.global, direction, stride, shape);
        let gap = rows.stride.saturating_sub(rows.length);
        let is_one_call = u32::try_from(gap).is_ok();
        let (pipe, least) = match direction {
            Direction::Load => (Pipe::Mte2, 0.0),
            _ => (
                Pipe::Mte3,
                (rows.rows * rows.length) as f64 / a2::UB_STORE_RATE,
            ),
        };
        self.post(pipe, rows.joined(), is_one_call, least);
    }

    fn load_matrix(&mut self, load: &MatrixLoad) {
        let stride = self.evaluator.get(load.stride);
        let shape @ [rows, cols] = load.shape.map(|length| self.length(length));
        let mut matrix = self.transfer(load.source, Direction::Load, stride, shape);
        let mut is_one_call = (1..=WIDEST_L1_STRIDE).contains(&stride);
        if let Some(staging) = load.staging {
            let size = self.program.tensor(load.source.tensor).dtype.size() as i64;
            let step = self.evaluator.get(staging.step).wrapping_mul(size);
            let pitch = staging.pitch as i64;
            let mut from = self.transfer(load.source, Direction::Load, stride, [rows, 1]);
            let mut to = self.transfer(staging.workspace, Direction::Store, pitch, [rows, 1]);
            for _ in 0..cols {
                self.post(Pipe::Mte2, from, is_one_call, 0.0);
                self.orders.after(Pipe::Mte2, Pipe::Mte3);
                self.post(Pipe::Mte3, to, true, 0.0);
                self.orders.after(Pipe::Mte3, Pipe::Mte2);
                from.start = from.start.wrapping_add(step);
                to.start += size;
            }
            matrix = self.transfer(staging.workspace, Direction::Load, pitch, shape);
            is_one_call = true;
        }
        self.post(Pipe::Mte2, matrix, is_one_call, 0.0);
    }

    fn store_matrix(&mut self, store: &MatrixStore) {
        let stride = self.evaluator.get(store.stride);
        let shape @ [rows, cols] = store.shape.map(|length| self.length(length));
        let matrix = self.transfer(store.destination, storing(store.atomic), stride, shape);
        let is_one_call = (1..=i64::from(u32::MAX)).contains(&stride);
        let scales = match store.scale {
            Some(Scale::PerColumn(_)) => (cols * size_of::<u64>()) as f64 / a2::BIAS_RATE,
            Some(Scale::Uniform(_)) | None => 0.0,
        };
        let least = scales + (rows * cols) as f64 / a2::L0C_RATE;
        self.post(Pipe::Fixpipe, matrix, is_one_call, least);
    }

    fn transfer(
        &mut self,
        address: GlobalAddress,
        direction: Direction,
        stride: i64,
        [rows, cols]: [usize; 2],
    ) -> Transfer {
        let size = self.program.tensor(address.tensor).dtype.size() as i64;
        Transfer {
            tensor: address.tensor,
            direction,
            is_streamed: address.is_streamed,
            start: self.evaluator.get(address.offset).wrapping_mul(size),
            stride: stride.wrapping_mul(size),
            rows: rows as i64,
            length: cols as i64 * size,
            least: 0.0,
        }
    }

    /// A stride that the hardware does not take makes one call of each row.
    fn post(&mut self, pipe: Pipe, transfer: Transfer, is_one_call: bool, least: Cycles) {
        if transfer.rows > 0 && transfer.length > 0 {
            let calls = if is_one_call { 1 } else { transfer.rows };
            let least = least.max(calls as f64 * a2::COPY_START);
            let transfer = Transfer { least, ..transfer };
            self.orders
                .push(pipe, Order::Transfer(transfer, self.label));
        }
    }

    fn work(&mut self, pipe: Pipe, cost: Cost) {
        self.orders.push(pipe, Order::Work(cost, self.label));
    }

    /// The lowering keeps lengths within their buffers, or checks them first.
    fn length(&mut self, value: Value) -> usize {
        self.evaluator.get(value).max(0) as usize
    }
}

fn storing(atomic: Option<Atomic>) -> Direction {
    atomic.map_or(Direction::Store, |_| Direction::AtomicStore)
}
