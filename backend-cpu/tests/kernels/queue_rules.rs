//! What types cannot see about queues, the ledger reports.

use tilepipe_tile::error::{ErrorKind, QueueError};
use tilepipe_tile::prelude::*;

use crate::support::{both_refuse, kernel};

macro_rules! refused {
    ($($name:ident: $buffers:expr, $error:ident, $words:literal, |$core:ident, $queue:ident, $row:ident| $body:expr;)*) => {$(
        #[test]
        fn $name() {
            let kernel = kernel!(|pipe, x, _| {
                let ($queue, $row) = (pipe.queue::<f32, VecIn>("input", $buffers), x.matrix(0).row(0));
                pipe.vector_phase(1, |$core| $body)
            });
            both_refuse(&kernel, |kind| matches!(kind, ErrorKind::Queue(QueueError::$error { .. })), $words);
        }
    )*};
}

const ROW: [usize; 2] = [1, 64];

refused! {
    a_leak_is_reported_where_it_was_allocated: ROW, Leak, "`input` allocated here is never freed",
        |core, queue, row| drop(core.fetch(&queue, row));
    a_tile_enqueued_in_one_arm_only: ROW, Leak, "never dequeued", |core, queue, row| {
        core.when(core.block_index().lt(1), |core| core.prefetch(&queue, row));
        core.receive(&queue, ROW, |tile| core.free(tile))
    };
    a_tile_dequeued_in_a_loop_that_did_not_enque_it: ROW, Unbalanced, "`input`", |core, queue, row| {
        core.prefetch(&queue, row);
        core.for_each(core.block_count(), |core, _| core.receive(&queue, ROW, |tile| core.free(tile)));
    };
    more_tiles_than_buffers: Buffers::single(ROW), NoIdleBuffer, "all 1 buffers", |core, queue, row| {
        let (first, second) = (core.fetch(&queue, row), core.fetch(&queue, row));
        core.free(first);
        core.free(second)
    };
    more_tiles_than_depth: ROW, Full, "depth 1", |core, queue, row| {
        core.prefetch(&queue, row);
        core.prefetch(&queue, row);
    };
    a_deque_of_nothing: ROW, Empty, "`input` is empty",
        |core, queue, row| core.receive(&queue, row.shape(), |tile| core.free(tile));
    a_deque_out_of_order: Buffers::leading_by(1, ROW), OutOfOrder, "older tile", |core, queue, row| {
        core.prefetch(&queue, row);
        core.free(core.fetch(&queue, row))
    };
    three_tiles_in_flight_on_two_buffers: Buffers::leading_by(1, ROW), TooDeep, "keeps 3 tiles in flight",
        |core, queue, row| core.pipeline(
            1_usize,
            2,
            |core, _| core.prefetch(&queue, row),
            |core, _| core.receive(&queue, ROW, |tile| core.free(tile)),
        );
    a_consumer_that_enques_on_the_carrying_queue: Buffers::leading_by(3, ROW), SharedByStages, "`input`",
        |core, queue, row| core.pipeline(
            3_usize,
            1,
            |core, _| core.prefetch(&queue, row),
            |core, _| {
                core.receive(&queue, ROW, |tile| core.free(tile));
                core.free(core.fetch(&queue, row))
            },
        );
    a_query_at_depth_zero: Buffers::double(ROW).depth(0), NoFifo, "is_vacant", |core, queue, row| {
        if core.is_vacant(&queue) {
            core.free(core.fetch(&queue, row));
        }
    };
    releasing_the_events_of_a_busy_queue: ROW, StillQueued, "1 tiles", |core, queue, row| {
        core.prefetch(&queue, row);
        core.release_events(&queue);
    };
    a_queue_without_buffers: Buffers::new(0, ROW), Declaration, "0 buffers",
        |core, queue, row| core.free(core.fetch(&queue, row));
}

#[test]
fn a_cross_core_tile_that_nobody_receives() {
    let kernel = kernel!(|pipe, _, _| {
        let channel = pipe.queue::<f32, VectorToCube>("channel", [16, 16]);
        pipe.mixed_phase(1, |core| {
            core.vector(|vector| vector.send(&channel, [16, 16], |_| ()))
        })
    });
    both_refuse(
        &kernel,
        |kind| matches!(kind, ErrorKind::Queue(QueueError::Leak { .. })),
        "`channel`",
    );
}
