// What a TPipe has handed out.
#pragma once

#include <deque>
#include <optional>
#include <vector>

#include "clocks.h"

namespace ascend_model {

// A flag that has been set, with the id that it took.
struct PendingEvent {
    AscendC::HardEvent event;
    int id;
};

struct Buffer {
    enum class State { Free, Allocated, Enqueued, Dequeued, Discarded };

    // The index of its queue or TBuf.
    int32_t holder;
    AscendC::TPosition position;
    int64_t address, size;
    State state;
    // Counts allocations, so that a tensor kept from an earlier one is recognised.
    uint32_t lease = 0;
    // Where it was allocated or, once free, freed.
    Site site{};
    std::optional<PendingEvent> pending;
    // At depth 0, its own two ids.
    int ready_id = 0, free_id = 0;
    // The latest write since allocation, and the one that an EnQue with the wrong event did not cover.
    std::optional<Stamp> writer, uncovered_writer;
    AscendC::HardEvent ready_event = AscendC::HardEvent::MAX;
    Site enqueued{};
};

// A queue, TBuf or pool.
struct Holding {
    AscendC::TPosition position;
    // The pool that it was carved from, or -1.
    int32_t parent = -1;
    bool discarded = false;
    std::vector<int32_t> buffers;

    AscendC::HardEvent ready_event = AscendC::HardEvent::MAX, free_event = AscendC::HardEvent::MAX;
    bool in_place = false;
    size_t next_buffer = 0;
    std::deque<int32_t> fifo;

    // A pool's bytes.
    int64_t start = 0, cursor = 0, end = 0;
};

struct PipeState {
    AscendC::TPipe* owner = nullptr;
    Site opened{};
    // These only grow, so a handle from before a Reset never names something newer.
    std::deque<Buffer> buffers;
    std::deque<Holding> holdings;
    int64_t cursors[int(AscendC::Hardware::MAX)] = {};
    // For each event, a bit for each id that is taken.
    uint8_t taken_ids[int(AscendC::HardEvent::MAX)] = {};
};

struct Core;

// The state behind a handle, which must be initialised and not discarded.
Holding& holding_of(Core& core, const Holder& holder, const char* call, Site site);
LocalView view_of(const Core& core, int32_t buffer);
// Poisons a buffer's contents, if this kind of core has that memory.
void poison_buffer(Core& core, const Buffer& buffer, const char* cause, Site site);
// Waits on the buffer's pending event, if it has one, and gives the id back unless the buffer owns it.
void settle(Core& core, Buffer& buffer, Site site);
// The event from the pipe that fills a queue's buffers to the pipe that drains them, or MAX.
AscendC::HardEvent ready_event_of(AscendC::TPosition source, AscendC::TPosition destination);

}  // namespace ascend_model
