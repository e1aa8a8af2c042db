//! Both ends of a cross-core queue, with the rows split among the vector cores.

use crate::position::Carries;
use crate::prelude::*;
use crate::{Allocated, Dequeued, IntoShape, Name, QueueTile, Scale, Scaled};

/// Carries accumulators from the cube to its vector cores, each of which gets its
/// [`share`](Core::share) of the rows.
///
/// They arrive as `T`, which is `f32` unless it is declared with [`of`](Self::of).
pub struct ToVector<B: Backend, T = f32> {
    channel: Queue<B, T, CubeToVector>,
    landing: Queue<B, T, VecIn>,
}

impl<B: Backend> ToVector<B> {
    /// Declares the cross-core queue with `buffers`, and `landing_buffers` in UB for its tiles.
    #[track_caller]
    pub fn new(
        pipe: &Pipe<'_, B>,
        name: &'static str,
        buffers: Buffers,
        landing_buffers: usize,
    ) -> Self {
        Self::of(pipe, name, buffers, landing_buffers)
    }
}

impl<B: Backend, T: Element> ToVector<B, T> {
    /// Like [`new`](ToVector::new), for another type, such as the `i32` sums of `i8`.
    #[track_caller]
    pub fn of(
        pipe: &Pipe<'_, B>,
        name: &'static str,
        buffers: Buffers,
        landing_buffers: usize,
    ) -> Self {
        let channel = pipe.queue(channel_name(pipe, name), buffers);
        let share = Buffers::new(landing_buffers, one_share(pipe, channel.capacity()));
        Self {
            channel,
            landing: pipe.queue(name, share),
        }
    }

    /// Sends `accumulator` and frees it.
    #[track_caller]
    pub fn send<S: Element>(
        &self,
        cube: Core<'_, B, Cube>,
        accumulator: QueueTile<B, S, Co1, Dequeued>,
    ) where
        Co1: Carries<S, T>,
    {
        cube.as_one_step(|| {
            cube.send(&self.channel, accumulator.shape(), |tile| {
                cube.copy(tile, &accumulator)
            })
        });
        cube.free(accumulator);
    }

    /// Sends `accumulator` as [`copy_scaled`](Core::copy_scaled) scales it, and frees it.
    #[track_caller]
    pub fn send_scaled<'a>(
        &self,
        cube: Core<'_, B, Cube>,
        accumulator: QueueTile<B, i32, Co1, Dequeued>,
        scale: impl Into<Scale<'a, B, T>>,
    ) where
        T: Scaled,
    {
        cube.as_one_step(|| {
            cube.send(&self.channel, accumulator.shape(), |tile| {
                cube.copy_scaled(tile, &accumulator, scale)
            })
        });
        cube.free(accumulator);
    }

    /// This core's rows of the oldest tile sent, which has `shape`. The caller frees them.
    #[track_caller]
    pub fn receive(
        &self,
        vector: Core<'_, B, Vector>,
        shape: impl IntoShape<B>,
    ) -> QueueTile<B, T, VecIn, Dequeued> {
        let whole = vector.deque_next(&self.channel, shape);
        let share = vector.fetch(&self.landing, whole.rows(vector.share(whole.shape()[0])));
        vector.free(whole);
        share
    }
}

/// Carries left operands to the cube from its vector cores, each of which computes its
/// [`share`](Core::share) of the rows.
pub struct ToCube<B: Backend, T> {
    staging: Queue<B, T, VecOut>,
    channel: Queue<B, T, VectorToCube>,
    landing: Queue<B, T, A1>,
}

impl<B: Backend, T: Element> ToCube<B, T> {
    /// Declares the cross-core queue with `buffers`, `staging_buffers` in UB and two in L1.
    #[track_caller]
    pub fn new(
        pipe: &Pipe<'_, B>,
        name: &'static str,
        buffers: Buffers,
        staging_buffers: usize,
    ) -> Self {
        let channel = pipe.queue(channel_name(pipe, name), buffers);
        let staging = pipe.queue(
            name,
            Buffers::new(staging_buffers, one_share(pipe, channel.capacity())),
        );
        Self {
            staging,
            channel,
            landing: pipe.queue(suffixed(pipe, name, "l1"), channel.capacity()),
        }
    }

    /// Sends a tile of `shape`, of which `fill` writes this core's rows.
    #[track_caller]
    pub fn send(
        &self,
        vector: Core<'_, B, Vector>,
        shape: impl IntoShape<B>,
        fill: impl FnOnce(&QueueTile<B, T, VecOut, Allocated>),
    ) {
        let [rows, cols] = shape.into_shape();
        let mine = vector.share(rows);
        let share = vector.alloc(&self.staging, [mine.len(), cols]);
        fill(&share);
        let share = vector.deque(vector.enque(share));
        // Waiting for the cube's credit only now lets the computing above overlap its work.
        vector.as_one_step(|| {
            vector.send(&self.channel, [rows, cols], |whole| {
                vector.copy(whole.rows(mine), &share)
            })
        });
        vector.free(share);
    }

    /// The oldest tile sent, which has `shape`, in L1. The caller frees it.
    #[track_caller]
    pub fn receive(
        &self,
        cube: Core<'_, B, Cube>,
        shape: impl IntoShape<B>,
    ) -> QueueTile<B, T, A1, Dequeued> {
        let whole = cube.deque_next(&self.channel, shape);
        let tile = cube.fetch(&self.landing, &whole);
        cube.free(whole);
        tile
    }
}

fn one_share<B: Backend>(pipe: &Pipe<'_, B>, [rows, cols]: [usize; 2]) -> [usize; 2] {
    [rows.div_ceil(pipe.sub_cores()), cols]
}

fn channel_name<B: Backend>(pipe: &Pipe<'_, B>, name: &'static str) -> Name {
    suffixed(pipe, name, "channel")
}

/// The CPU prints no source, and a small launch there should not pay for making names.
fn suffixed<B: Backend>(pipe: &Pipe<'_, B>, name: &'static str, suffix: &str) -> Name {
    if pipe.chip().is_cpu() {
        name.into()
    } else {
        format!("{name}_{suffix}").into()
    }
}
