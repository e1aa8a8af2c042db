//! One core's pipes: when each order starts and ends.
//!
//! A core runs ahead of the others for as long as its times depend on nothing outside it. It stops
//! at a copy to or from GM, and at a flag from another core.

use std::collections::VecDeque;

use tilepipe_lowering::Pipe;

use super::code::{ISSUING, LabelId};
use super::memory::{Flight, GlobalMemory};
use super::order::{CrossCoreFlag, Order, PIPES};
use super::record::{Cause, Recorder};
use crate::a2::{self, Cycles};

const SCALAR: usize = Pipe::Scalar as usize;

/// What a core needs from the rest of the chip.
#[derive(Clone, Copy, Debug)]
pub enum Request {
    /// The pipe is ready to move a piece of its transfer.
    Piece(Pipe, Cycles),
    Arrival(CrossCoreFlag, Cycles),
}

#[derive(Default)]
struct Lane {
    /// Orders that have not started, with the times at which they were posted.
    waiting: VecDeque<(Order, Cycles, Cause)>,
    /// When the latest orders left the queue, which the scalar unit learns as it needs the room.
    departures: VecDeque<Cycles>,
    /// The orders that take room in the queue, as far as the scalar unit knows.
    filled: usize,
    /// When the next order can start, and what it is that makes it so late.
    ready: Cycles,
    cause: Cause,
    /// When all earlier work is complete.
    complete: Cycles,
    /// The start of the transfer at the head of the queue, and its progress once it has begun.
    transfer: Option<(Cycles, Option<Flight>)>,
}

impl Lane {
    fn delay(&mut self, until: Cycles, cause: Cause) {
        if until > self.ready {
            (self.ready, self.cause) = (until, cause);
        }
    }
}

pub struct Pipes {
    lanes: [Lane; PIPES.len()],
    /// For each flag, the times of the sets that nothing has awaited yet.
    flags: Vec<VecDeque<Cycles>>,
    cross_core_flags: [VecDeque<Cycles>; 16],
    pub requests: Vec<Request>,
    pub recorder: Recorder,
}

impl Pipes {
    pub fn new(recorder: Recorder) -> Self {
        let lane = |_| Lane {
            ready: a2::LAUNCH,
            complete: a2::LAUNCH,
            ..Lane::default()
        };
        Self {
            lanes: PIPES.map(lane),
            flags: Vec::new(),
            cross_core_flags: Default::default(),
            requests: Vec::new(),
            recorder,
        }
    }

    /// Has the scalar unit run or post an order. Returns false if it must wait first.
    pub fn post(&mut self, pipe: Pipe, order: Order) -> bool {
        if pipe == Pipe::Scalar {
            let has_started = self.start(pipe, order);
            self.wake(pipe, order);
            return has_started;
        }
        if !matches!(order, Order::Occupy(..)) {
            if !self.take_room(pipe) {
                return false;
            }
            self.work(Pipe::Scalar, a2::POST, 0.0, ISSUING);
        }
        let Lane { ready, cause, .. } = self.lanes[SCALAR];
        let waiting = &mut self.lanes[pipe as usize].waiting;
        waiting.push_back((order, ready, cause));
        if waiting.len() == 1 {
            self.drain(pipe);
        }
        if self.recorder.occupancy.is_due() {
            let heads = self.lanes.iter().filter_map(|lane| lane.waiting.front());
            let horizon = heads.map(|&(_, posted, _)| posted).fold(ready, f64::min);
            self.recorder.occupancy.settle(horizon);
        }
        true
    }

    /// Moves a piece of the transfer that `pipe` asked for.
    pub fn move_piece(&mut self, pipe: Pipe, now: Cycles, memory: &mut GlobalMemory) {
        let lane = &mut self.lanes[pipe as usize];
        let (Some(&(Order::Transfer(transfer, label), ..)), Some((start, flight))) =
            (lane.waiting.front(), &mut lane.transfer)
        else {
            unreachable!("only a pipe with a transfer at its head asks for a piece")
        };
        let flight = flight.get_or_insert_with(|| memory.begin(&transfer));
        let (end, is_last) = memory.advance(flight, now);
        if !is_last {
            return self.requests.push(Request::Piece(pipe, end));
        }
        let start = *start;
        lane.transfer = None;
        lane.waiting.pop_front();
        lane.departures.push_back(start);
        self.work(pipe, end - start, a2::GM_LATENCY, label);
        self.drain(pipe);
    }

    pub fn raise_cross_core_flag(&mut self, id: u8, time: Cycles) {
        self.cross_core_flags[usize::from(id)].push_back(time);
    }

    /// A pipe that has orders left, and the first of them.
    pub fn stuck(&self) -> Option<(Pipe, Order)> {
        let mut lanes = PIPES.into_iter().zip(&self.lanes);
        lanes.find_map(|(pipe, lane)| Some((pipe, lane.waiting.front()?.0)))
    }

    pub fn end(&self) -> Cycles {
        let ends = self.lanes.iter().map(|lane| lane.complete.max(lane.ready));
        ends.fold(0.0, f64::max)
    }

    fn take_room(&mut self, pipe: Pipe) -> bool {
        let lane = &mut self.lanes[pipe as usize];
        if lane.filled < a2::PIPE_QUEUE {
            lane.filled += 1;
            return true;
        }
        let Some(departure) = lane.departures.pop_front() else {
            return false;
        };
        self.lanes[SCALAR].delay(departure, Cause::Pipe(pipe));
        true
    }

    /// Starts the orders of `pipe` until one has to wait.
    fn drain(&mut self, pipe: Pipe) {
        while let Some(&(order, posted, cause)) = self.lanes[pipe as usize].waiting.front() {
            // To the pipe, a scalar unit that waits for room elsewhere is simply late.
            let cause = if cause == Cause::OtherCores {
                cause
            } else {
                Cause::Pipe(Pipe::Scalar)
            };
            self.lanes[pipe as usize].delay(posted, cause);
            let before = self.lanes[pipe as usize].ready;
            if !self.start(pipe, order) {
                return;
            }
            let lane = &mut self.lanes[pipe as usize];
            lane.waiting.pop_front();
            match order {
                Order::Occupy(..) => {}
                Order::Work(..) => lane.departures.push_back(before),
                _ => lane.departures.push_back(lane.ready),
            }
            self.wake(pipe, order);
        }
    }

    /// Lets the pipe go on that may have waited for `order`.
    fn wake(&mut self, pipe: Pipe, order: Order) {
        if let Order::Set(flag) = order
            && flag.event.to != pipe
        {
            self.drain(flag.event.to);
        }
    }

    /// Carries out `order`, or returns false if its time is not known yet.
    fn start(&mut self, pipe: Pipe, order: Order) -> bool {
        let lane = &mut self.lanes[pipe as usize];
        let settled = lane.complete.max(lane.ready);
        match order {
            Order::Work(cost, label) => {
                self.recorder.conflicts += cost.conflicts;
                self.work(pipe, cost.cycles, cost.latency, label);
            }
            Order::Transfer(..) => {
                if lane.transfer.is_none() {
                    lane.transfer = Some((lane.ready, None));
                    self.requests.push(Request::Piece(pipe, lane.ready));
                }
                return false;
            }
            Order::Barrier => lane.ready = settled,
            Order::Set(flag) => {
                if self.flags.len() <= flag.index() {
                    self.flags.resize_with(flag.index() + 1, VecDeque::new);
                }
                self.flags[flag.index()].push_back(settled);
            }
            Order::Wait(flag) => {
                let Some(time) = (self.flags.get_mut(flag.index())).and_then(VecDeque::pop_front)
                else {
                    return false;
                };
                lane.delay(time, Cause::Pipe(flag.event.from));
            }
            Order::CrossCoreSet(flag) => self.requests.push(Request::Arrival(flag, settled)),
            Order::CrossCoreWait(id) => match self.cross_core_flags[usize::from(id)].pop_front() {
                Some(time) => lane.delay(time, Cause::OtherCores),
                None => return false,
            },
            Order::Occupy(memory, bytes) => {
                let time = if bytes < 0 { settled } else { lane.ready };
                self.recorder.occupancy.change(time, memory, bytes);
            }
        }
        true
    }

    fn work(&mut self, pipe: Pipe, cycles: Cycles, latency: Cycles, label: LabelId) {
        let lane = &mut self.lanes[pipe as usize];
        let start = lane.ready.max(lane.complete);
        lane.ready += cycles;
        lane.complete = lane.complete.max(lane.ready + latency);
        (self.recorder).record(pipe, label, [start, lane.complete], lane.cause);
    }
}
