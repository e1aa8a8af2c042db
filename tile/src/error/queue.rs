//! Misuse of a queue that types cannot see.

/// The kernel broke the rules of a queue.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each message shows what its fields mean")]
pub enum QueueError {
    #[error(
        "`{queue}` is declared with {buffers} buffers of {capacity:?}; it needs 1 to 64, none empty"
    )]
    Declaration {
        queue: String,
        buffers: usize,
        capacity: [usize; 2],
    },
    #[error("all {buffers} buffers of queue `{queue}` are in use; AllocTensor would wait forever")]
    NoIdleBuffer { queue: String, buffers: usize },
    #[error("queue `{queue}` of depth {depth} is full; deque first, or declare it deeper")]
    Full { queue: String, depth: usize },
    #[error("queue `{queue}` is empty: nothing was enqueued before this deque")]
    Empty { queue: String },
    #[error("queue `{queue}` is first in, first out, and an older tile is still waiting in it")]
    OutOfOrder { queue: String },
    #[error("the tile of queue `{queue}` allocated here is never {missing}")]
    Leak {
        queue: String,
        missing: &'static str,
    },
    #[error(
        "this loop body or branch takes a tile out of queue `{queue}` that was enqueued outside it; \
         each must leave the queues as it found them"
    )]
    Unbalanced { queue: String },
    #[error("a tile of queue `{queue}` is used after it left the queue's hands")]
    Stale { queue: String },
    #[error(
        "the pipeline keeps {in_flight} tiles in flight on queue `{queue}`, which has {buffers} \
         buffers and depth {depth}"
    )]
    TooDeep {
        queue: String,
        in_flight: usize,
        buffers: usize,
        depth: usize,
    },
    #[error(
        "queue `{queue}` carries tiles between the stages of a pipeline, so only the first may enque and only the second deque"
    )]
    SharedByStages { queue: String },
    #[error("queue `{queue}` has depth 0, so it has no FIFO for `{operation}`")]
    NoFifo {
        queue: String,
        operation: &'static str,
    },
    #[error("the events of queue `{queue}` are released while {queued} tiles are enqueued")]
    StillQueued { queue: String, queued: usize },
}
