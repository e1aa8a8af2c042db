// TPipe: memory for queues, TBufs and pools, and event ids.
#include "elements.h"
#include "fault.h"
#include "flags.h"
#include "scheduler.h"

namespace ascend_model {
namespace {

constexpr int MOST_BUFFERS = 64;
// On a cube core a TPipe keeps this many M_MTE1 flags raised for the vendor's matmul library.
constexpr int RESERVED_CUBE_FLAGS = 3;

Core& core_with_pipe(const char* call, Site site) {
    Core& core = current_core(site);
    if (!core.pipe.owner) fault(Rule::Initialisation, site, "%s needs a live TPipe", call);
    return core;
}

// Takes bytes from a pool, or from the memory itself.
int64_t carve(Core& core, const PoolHolder* pool, TPosition position, int64_t bytes, Site site) {
    const Hardware memory = memory_at(position);
    if (memory == Hardware::GM)
        fault(Rule::QueueRole, site, "position %s has no on-chip memory", position_name(position));
    if (core.static_tensor) {
        fault(Rule::Initialisation,
              at(site, "a TPipe hands out memory") +
                  at(*core.static_tensor, "this tensor bypasses it; the two styles cannot be mixed"));
    }
    Holding* parent = pool ? &holding_of(core, *pool, "TBufPool", site) : nullptr;
    if (parent && memory_at(parent->position) != memory) {
        fault(Rule::Path, site, "a pool in %s cannot hold a buffer in %s", memory_name(memory_at(parent->position)),
              memory_name(memory));
    }
    int64_t& cursor = parent ? parent->cursor : core.pipe.cursors[int(memory)];
    if (!parent) check_capacity(memory, cursor, bytes, site);
    if (parent && cursor + bytes > parent->end) {
        fault(Rule::Capacity, site, "%lld bytes are wanted after %lld, and the pool has %lld", (long long)bytes,
              (long long)(cursor - parent->start), (long long)(parent->end - parent->start));
    }
    cursor += bytes;
    return cursor - bytes;
}

int64_t checked_length(int64_t bytes, Site site) {
    if (bytes < 1 || bytes > UINT32_MAX)
        fault(Rule::Range, site, "a buffer of %lld bytes is asked for", (long long)bytes);
    return round_up(bytes, BLOCK);
}

Holding& new_holding(Core& core, const PoolHolder* pool, Holder& holder, TPosition position) {
    holder.handle = core.pipe.holdings.size();
    Holding& holding = core.pipe.holdings.emplace_back();
    holding.position = position;
    holding.parent = pool ? pool->handle : -1;
    return holding;
}

bool descends_from(const PipeState& pipe, int32_t holding, int32_t pool) {
    do holding = pipe.holdings[holding].parent;
    while (holding != pool && holding >= 0);
    return holding == pool;
}

void check_room_for_buffer(Core& core, const PoolHolder* pool, int64_t address, const Buffer& wanted, Site site) {
    int siblings = 0;
    for (const Buffer& buffer : core.pipe.buffers) {
        if (buffer.state == Buffer::State::Discarded) continue;
        siblings += core.pipe.holdings[buffer.holder].parent == (pool ? pool->handle : -1);
        if (memory_at(buffer.position) == memory_at(wanted.position) && buffer.address < address + wanted.size &&
            address < buffer.address + buffer.size) {
            fault(Rule::Initialisation, site, "this buffer overlaps one of an aliasing pool; Reset that pool first");
        }
    }
    const int limit = pool ? pool->capacity : MOST_BUFFERS;
    if (siblings >= limit)
        fault(Rule::Limits, site, "%s holds at most %d buffers", pool ? "this pool" : "a TPipe", limit);
}

Buffer& add_buffer(Core& core, const PoolHolder* pool, const Holder& holder, int64_t bytes, Buffer::State state,
                   Site site) {
    Holding& holding = core.pipe.holdings[holder.handle];
    Buffer buffer{holder.handle, holding.position, 0, checked_length(bytes, site), state};
    buffer.address = carve(core, pool, holding.position, buffer.size, site);
    buffer.site = site;
    check_room_for_buffer(core, pool, buffer.address, buffer, site);
    holding.buffers.push_back(core.pipe.buffers.size());
    return core.pipe.buffers.emplace_back(buffer);
}

void discard_buffer(Core& core, Buffer& buffer, const Holding& holding, Site site) {
    const bool queued = holding.ready_event != HardEvent::MAX;
    if (queued && buffer.state != Buffer::State::Free) {
        postpone_fault(Rule::Leak,
                       at(buffer.site, text("%s never frees the tensor allocated here", core_name(core.id).c_str())));
    }
    settle(core, buffer, site);
    if (holding.in_place) {
        release_event(holding.ready_event, buffer.ready_id, site);
        release_event(holding.free_event, buffer.free_id, site);
    }
    buffer.state = Buffer::State::Discarded;
    buffer.site = site;
}

// Ends everything carved from a pool, or from the TPipe if `pool` is -1.
void discard_holdings(Core& core, int32_t pool, Site site) {
    for (size_t index = 0; index < core.pipe.holdings.size(); ++index) {
        Holding& holding = core.pipe.holdings[index];
        if (holding.discarded || !descends_from(core.pipe, index, pool)) continue;
        for (int32_t buffer : holding.buffers) discard_buffer(core, core.pipe.buffers[buffer], holding, site);
        holding.discarded = true;
    }
}

void forget_allocations(PipeState& pipe) {
    std::fill(std::begin(pipe.cursors), std::end(pipe.cursors), 0);
    std::fill(std::begin(pipe.taken_ids), std::end(pipe.taken_ids), 0);
}

}  // namespace

Holding& holding_of(Core& core, const Holder& holder, const char* call, Site site) {
    if (holder.handle < 0 || size_t(holder.handle) >= core.pipe.holdings.size()) {
        fault(Rule::Initialisation, site, "%s: InitBuffer or InitBufPool has not been called on this object", call);
    }
    Holding& holding = core.pipe.holdings[holder.handle];
    if (holding.discarded)
        fault(Rule::Initialisation, site, "%s: this object's TPipe or pool has been reset or destroyed", call);
    return holding;
}

LocalView view_of(const Core& core, int32_t index) {
    const Buffer& buffer = core.pipe.buffers[index];
    return {Type::U8, buffer.position, index, buffer.lease, buffer.address, buffer.size};
}

void poison_buffer(Core& core, const Buffer& buffer, const char* cause, Site site) {
    const Hardware memory = memory_at(buffer.position);
    if (core.cube == (memory == Hardware::UB)) return;
    core.memory(memory).reach(buffer.address, buffer.size).poison(buffer.size, new_taint(cause, site));
}

void open_pipe(AscendC::TPipe* pipe, Site site) {
    Core& core = current_core(site);
    if (core.pipe.owner)
        fault(Rule::Limits, at(site, "a second TPipe is created") + at(core.pipe.opened, "this one is still alive"));
    core.pipe.owner = pipe;
    core.pipe.opened = site;
    init_soc_state(site);
    for (int i = 0; core.cube && i < RESERVED_CUBE_FLAGS; ++i)
        set_flag(HardEvent::M_MTE1, allocate_event(HardEvent::M_MTE1, site), site);
}

void close_pipe(AscendC::TPipe* pipe, Site site) {
    Core& core = current_core(site);
    if (core.pipe.owner != pipe) return;
    discard_holdings(core, -1, site);
    for (int id = 0; core.cube && id < RESERVED_CUBE_FLAGS; ++id) wait_flag(HardEvent::M_MTE1, id, site);
    forget_allocations(core.pipe);
    core.pipe.owner = nullptr;
    core.clocks.drain();
}

void reset_pipe(Site site) {
    Core& core = core_with_pipe("Reset", site);
    discard_holdings(core, -1, site);
    forget_allocations(core.pipe);
    init_soc_state(site);
}

int8_t fetch_event(HardEvent event, Site site) {
    const uint8_t taken = core_with_pipe("a call that takes an event id", site).pipe.taken_ids[int(event)];
    if (taken == 0xff) fault(Rule::Limits, site, "all 8 ids of event %s are in use", event_name(event));
    return __builtin_ctz(~taken);
}

int8_t allocate_event(HardEvent event, Site site) {
    const int id = fetch_event(event, site);
    current_core(site).pipe.taken_ids[int(event)] |= 1 << id;
    return id;
}

void release_event(HardEvent event, int64_t id, Site site) {
    uint8_t& taken = core_with_pipe("ReleaseEventID", site).pipe.taken_ids[int(event)];
    if (id < 0 || id >= EVENT_IDS || !(taken >> id & 1)) {
        fault(Rule::Limits, site, "id %lld of event %s is released and was not taken", (long long)id,
              event_name(event));
    }
    taken &= ~(1 << id);
}

void init_queue(const PoolHolder* pool, QueueHolder& queue, int64_t count, int64_t bytes, Site site) {
    Core& core = core_with_pipe("InitBuffer", site);
    if (count < 1 || count > 255)
        fault(Rule::Range, site, "InitBuffer: num is %lld; it takes 1 to 255", (long long)count);
    const HardEvent ready = ready_event_of(queue.source, queue.destination);
    if (ready == HardEvent::MAX) {
        fault(Rule::QueueRole, site, "there is no queue from %s to %s", position_name(queue.source),
              position_name(queue.destination));
    }
    const bool outgoing = memory_at(queue.destination) == Hardware::GM;
    Holding& holding = new_holding(core, pool, queue, outgoing ? queue.source : queue.destination);
    holding.ready_event = ready;
    holding.free_event = event_between(pipes_of(ready).to, pipes_of(ready).from);
    holding.in_place = queue.capacity == 0;
    for (int64_t i = 0; i < count; ++i) {
        Buffer& buffer = add_buffer(core, pool, queue, bytes, Buffer::State::Free, site);
        if (!holding.in_place) continue;
        buffer.ready_id = allocate_event(holding.ready_event, site);
        buffer.free_id = allocate_event(holding.free_event, site);
        buffer.pending = {holding.free_event, buffer.free_id};
        set_flag(holding.free_event, buffer.free_id, site);
    }
}

void init_buffer(const PoolHolder* pool, BufferHolder& holder, int64_t bytes, Site site) {
    Core& core = core_with_pipe("InitBuffer", site);
    new_holding(core, pool, holder, holder.source);
    const Buffer& buffer = add_buffer(core, pool, holder, bytes, Buffer::State::Allocated, site);
    poison_buffer(core, buffer, "the arbitrary first contents of this TBuf", site);
}

void init_pool(const PoolHolder* parent, PoolHolder& pool, int64_t bytes, const PoolHolder* shared, Site site) {
    Core& core = core_with_pipe("InitBufPool", site);
    const Hardware memory = memory_at(pool.source);
    if (memory != Hardware::UB && memory != Hardware::L1) fault(Rule::Path, site, "a TBufPool lies in UB or L1");
    const int64_t size = checked_length(bytes, site);
    const Holding* other = shared ? &holding_of(core, *shared, "InitBufPool", site) : nullptr;
    if (other && (memory_at(other->position) != memory || size > other->end - other->start)) {
        fault(Rule::Capacity, site, "a pool of %lld bytes in %s cannot alias one of %lld in %s", (long long)size,
              memory_name(memory), (long long)(other->end - other->start), memory_name(memory_at(other->position)));
    }
    const int64_t start = other ? other->start : carve(core, parent, pool.source, size, site);
    Holding& holding = new_holding(core, parent, pool, pool.source);
    holding.start = holding.cursor = start;
    holding.end = start + size;
}

void reset_pool(const PoolHolder& pool, Site site) {
    Core& core = core_with_pipe("Reset", site);
    Holding& holding = holding_of(core, pool, "Reset", site);
    discard_holdings(core, pool.handle, site);
    holding.cursor = holding.start;
}

LocalView buffer_view(const BufferHolder& holder, Type type, int64_t count, int64_t offset, Site site) {
    Core& core = current_core(site);
    LocalView view = view_of(core, holding_of(core, holder, "TBuf::Get", site).buffers[0]);
    if (count < 0) return view;
    const int64_t bytes = ceil_div(count * bit_width(type), 8);
    if (offset % BLOCK != 0)
        fault(Rule::Alignment, site, "a TBuf offset of %lld bytes is not a multiple of 32", (long long)offset);
    if (offset + bytes > view.extent) {
        fault(Rule::Bounds, site, "a view of %lld bytes at offset %lld does not fit a TBuf of %lld", (long long)bytes,
              (long long)offset, (long long)view.extent);
    }
    view.address += offset;
    view.extent = bytes;
    return view;
}

}  // namespace ascend_model

AscendC::TPipe* GetTPipePtr(ascend_model::Site site) {
    return ascend_model::core_with_pipe("GetTPipePtr", site).pipe.owner;
}
