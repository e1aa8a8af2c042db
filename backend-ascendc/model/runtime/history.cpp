#include "history.h"

#include <deque>

#include "elements.h"
#include "fault.h"
#include "flags.h"
#include "options.h"
#include "scheduler.h"

namespace ascend_model {
namespace {

struct History {
    std::vector<Access> accesses;
    int64_t users = 0;
};

struct Transition {
    uint64_t instruction = 0;
    uint32_t from, bytes, to;
    Touch touch;
};

// Id 0 is the empty history, which is never counted or reused.
std::vector<History> all_histories(1);
std::vector<uint32_t> free_histories;
// Those that lost their last block during this instruction, whose transitions may still name them.
std::vector<uint32_t> abandoned_histories;
std::array<Transition, 512> transitions;
uint64_t instruction_number = 1;

// The access being recorded, and the block that it has reached.
struct Visit {
    Core& core;
    Access access;
    const Storage& storage;
    int64_t block;
};

bool is_write(Touch touch) { return touch != Touch::Read; }

bool is_atomic(Touch touch) { return touch >= Touch::AtomicAdd && touch <= Touch::AtomicMin; }

bool same_queue(const Stamp& a, const Stamp& b) { return a.core == b.core && a.pipe == b.pipe; }

bool needs_order(const Access& earlier, const Access& later) {
    if (!(earlier.bytes & later.bytes) || (!is_write(earlier.touch) && !is_write(later.touch))) return false;
    if (earlier.touch == later.touch && is_atomic(later.touch)) return false;
    if (!same_queue(earlier.by, later.by)) return true;
    return earlier.by.time != later.by.time && later.touch != Touch::Accumulate;
}

// The vendor's compiler orders V after V, and the scalar unit against V, MTE2 and MTE3.
bool compiler_orders(const Stamp& earlier, const Stamp& later) {
    if (!options().auto_sync || earlier.core != later.core) return false;
    return earlier.pipe == PIPE_S || later.pipe == PIPE_S || (earlier.pipe == PIPE_V && later.pipe == PIPE_V);
}

const char* verb(Touch touch) { return touch == Touch::Read ? "reads" : is_atomic(touch) ? "updates" : "writes"; }

std::string remedy(const Stamp& earlier, const Stamp& later) {
    if (earlier.core != later.core && earlier.pipe == PIPE_S)
        return "PipeBarrier<PIPE_ALL> and then a cross-core flag, or SyncAll";
    if (earlier.core != later.core) {
        return text("a cross-core flag set after the work on PIPE_%s, or SyncAll", pipe_name(earlier.pipe));
    }
    if (earlier.pipe == later.pipe) return text("PipeBarrier<PIPE_%s>", pipe_name(later.pipe));
    const HardEvent event = event_between(earlier.pipe, later.pipe);
    return event == HardEvent::MAX ? "PipeBarrier<PIPE_ALL>"
                                   : text("a queue or a flag pair with event %s", event_name(event));
}

void report_race(const Visit& visit, const Access& earlier) {
    const Access& later = visit.access;
    const Rule rule = earlier.by.core != later.by.core ? Rule::SharedMemory
                      : is_write(later.touch)          ? Rule::WriteOrder
                                                       : Rule::ReadOrder;
    const long long byte = visit.block * BLOCK + __builtin_ctz(earlier.bytes & later.bytes);
    const std::string place = text(" %s byte %lld of %s", verb(later.touch), byte, visit.storage.name.c_str());
    violation(rule, at(later.by.site, describe(later.by) + place) +
                        at(earlier.by.site, describe(earlier.by) + " " + verb(earlier.touch) + " it too") +
                        "  nothing orders the two; that takes " + remedy(earlier.by, later.by) + "\n");
}

void check_order(const Visit& visit, const std::vector<Access>& accesses) {
    const Stamp& by = visit.access.by;
    for (const Access& earlier : accesses) {
        if (!needs_order(earlier, visit.access)) continue;
        if (visit.core.clocks.knowledge(by.core, by.pipe).covers(earlier.by)) continue;
        if (compiler_orders(earlier.by, by)) {
            visit.core.clocks.order(earlier.by.pipe, by.pipe);
        } else {
            report_race(visit, earlier);
        }
    }
}

void warn_of_dead_write(const Access& later, const std::vector<Access>& accesses) {
    uint32_t unread = later.bytes;
    for (const Access& earlier : accesses) unread &= is_write(earlier.touch) ? ~0u : ~earlier.bytes;
    for (const Access& earlier : accesses) {
        if (earlier.touch != Touch::Write || !(earlier.bytes & unread) || later.by.pipe == PIPE_M) continue;
        violation(Rule::DeadWrite, at(later.by.site, text("%s overwrites bytes that nothing has read", later.by.name)) +
                                       at(earlier.by.site, text("%s wrote them", earlier.by.name)));
    }
}

// Whether whatever is ordered after `later` is then also ordered after `earlier`.
bool supersedes(const Access& later, const Access& earlier) {
    if (later.touch == Touch::Write || later.touch == Touch::Accumulate) return true;
    return later.touch == earlier.touch && same_queue(earlier.by, later.by);
}

// With more blocks than cores nothing orders two cores, so a few foreign readers say as much as all.
bool is_surplus(const Access& access, const std::vector<Access>& kept, int32_t core) {
    if (access.by.core == core || grid().blocks <= grid().resident_blocks()) return false;
    return std::any_of(kept.begin(), kept.end(), [&](const Access& other) {
        return other.by.core != core && other.touch == access.touch && !(access.bytes & ~other.bytes);
    });
}

uint32_t new_history() {
    if (free_histories.empty()) {
        all_histories.emplace_back();
        return all_histories.size() - 1;
    }
    const uint32_t id = free_histories.back();
    free_histories.pop_back();
    all_histories[id].accesses.clear();
    return id;
}

uint32_t extend_history(const Visit& visit, uint32_t from) {
    const uint32_t to = new_history();
    const std::vector<Access>& before = all_histories[from].accesses;
    std::vector<Access>& after = all_histories[to].accesses;
    check_order(visit, before);
    if (visit.access.touch == Touch::Write && only_warns(Rule::DeadWrite)) warn_of_dead_write(visit.access, before);
    Access added = visit.access;
    for (Access access : before) {
        if (access.touch == added.touch && same_queue(access.by, added.by) && access.by.time == added.by.time) {
            added.bytes |= access.bytes;
            continue;
        }
        if (supersedes(visit.access, access)) access.bytes &= ~visit.access.bytes;
        if (access.bytes && !is_surplus(access, after, added.by.core)) after.push_back(access);
    }
    after.push_back(added);
    return to;
}

uint32_t next_history(const Visit& visit, uint32_t from) {
    const Access& access = visit.access;
    Transition& known =
        transitions[(from * 4 + int(access.touch) + (access.bytes * 0x9e3779b1u >> 20)) % transitions.size()];
    if (known.instruction != instruction_number || known.from != from || known.bytes != access.bytes ||
        known.touch != access.touch) {
        known = {instruction_number, from, access.bytes, extend_history(visit, from), access.touch};
    }
    return known.to;
}

void release_history(uint32_t id, int64_t blocks) {
    if (id != 0 && (all_histories[id].users -= blocks) == 0) abandoned_histories.push_back(id);
}

// Applies the access to blocks `first` to `end`, a run of equal histories at a time.
void visit_blocks(Visit& visit, int64_t first, int64_t end) {
    uint32_t* ids = visit.storage.histories;
    for (int64_t block = first; block < end;) {
        const uint32_t from = ids[block];
        visit.block = block;
        const uint32_t to = next_history(visit, from);
        while (block < end && ids[block] == from) ids[block++] = to;
        all_histories[to].users += block - visit.block;
        release_history(from, block - visit.block);
    }
}

// The bytes of a block that lie between two offsets.
uint32_t bytes_within(int64_t block, int64_t begin, int64_t end) {
    const int64_t low = std::max<int64_t>(begin - block * BLOCK, 0), high = std::min(end - block * BLOCK, BLOCK);
    return (uint64_t(1) << high) - (uint64_t(1) << low);
}

}  // namespace

void begin_accesses() {
    ++instruction_number;
    for (uint32_t id : abandoned_histories) {
        // A history can be abandoned, taken up and abandoned again; -1 marks it as already free.
        if (all_histories[id].users != 0) continue;
        all_histories[id].users = -1;
        free_histories.push_back(id);
    }
    for (uint32_t id : abandoned_histories) all_histories[id].users = std::max<int64_t>(all_histories[id].users, 0);
    abandoned_histories.clear();
}

void record_access(Core& core, const Stamp& by, Touch touch, Storage& storage, int64_t offset, int64_t count) {
    Visit visit{core, {by, touch, 0}, storage, 0};
    const int64_t end = offset + count;
    for (int64_t block = offset / BLOCK; block * BLOCK < end;) {
        visit.access.bytes = bytes_within(block, offset, end);
        const int64_t stop = visit.access.bytes == ~0u ? end / BLOCK : block + 1;
        visit_blocks(visit, block, stop);
        block = stop;
    }
}

const Access* find_unknown_write(const Knowledge& knowledge, const Storage& storage, int64_t offset, int64_t count) {
    for (int64_t block = offset / BLOCK; block * BLOCK < offset + count; ++block) {
        const uint32_t bytes = bytes_within(block, offset, offset + count);
        for (const Access& access : all_histories[storage.histories[block]].accesses) {
            const bool own_store = access.by.core == knowledge.core && access.by.pipe == PIPE_S;
            if (is_write(access.touch) && access.bytes & bytes && !own_store && !knowledge.covers(access.by))
                return &access;
        }
    }
    return nullptr;
}

void forget_history(Storage& storage) {
    storage.for_each_chunk([&](int64_t offset, int64_t count) {
        for (int64_t block = offset / BLOCK; block * BLOCK < offset + count; ++block) {
            release_history(storage.histories[block], 1);
            storage.histories[block] = 0;
        }
    });
}

std::string describe(const Stamp& stamp) {
    return text("%s on pipe %s of %s", stamp.name, pipe_name(stamp.pipe), core_name(stamp.core).c_str());
}

}  // namespace ascend_model
