// A store goes to global memory at once. What is modelled is each way in which the real cache,
// which is coherent with nothing, could make a kernel see or leave other bytes.
#include "scalar_access.h"

#include "instruction.h"
#include "scheduler.h"

namespace ascend_model {
namespace {

constexpr int64_t LINE = 64;
// A core that rereads this often without writing is polling, and here no other core runs meanwhile.
constexpr int64_t POLLING_READS = 2'000'000;

struct DirtyLine {
    Stamp by;
    // A bit for each byte that was stored.
    uint64_t bytes;
};

std::map<const uint8_t*, DirtyLine> dirty_lines;

const uint8_t* line_of(const uint8_t* byte) { return byte - reinterpret_cast<uintptr_t>(byte) % LINE; }

uint64_t bytes_in_line(const uint8_t* line, const uint8_t* start, int64_t count) {
    const int64_t low = std::max<int64_t>(start - line, 0), high = std::min<int64_t>(start + count - line, LINE);
    return ~uint64_t(0) >> (LINE - (high - low)) << low;
}

int64_t line_size(const CachedLine& line) { return std::min(LINE, line.storage->size - line.offset); }

const CachedLine& cache_line(Instruction& call, Storage& storage, int64_t address) {
    const int64_t offset = address / LINE * LINE;
    const CachedLine fresh{&storage, offset, call.core.clocks.knowledge(call.core.id, PIPE_S), call.stamp.site};
    return call.core.cache.try_emplace(storage.start() + offset, fresh).first->second;
}

void check_fresh(const Instruction& call, const CachedLine& line, int64_t address, int64_t count, const char* harm) {
    const Access* write = find_unknown_write(line.filled, *line.storage, address, count);
    if (!write) return;
    const Rule rule = write->by.core == call.core.id ? Rule::ReadOrder : Rule::SharedMemory;
    fault(rule,
          at(call.stamp.site, describe(call.stamp) + " " + harm) +
              at(write->by.site, describe(write->by) + " writes to that 64 B line") +
              at(line.site, "the line was cached here; order the write first, then call DataCacheCleanAndInvalid"));
}

void check_not_polling(const Instruction& call, const uint8_t* address) {
    Rereads& rereads = call.core.rereads;
    if (address > rereads.highest) {
        rereads.highest = address;
    } else if (++rereads.count == POLLING_READS) {
        call.fail(Rule::Deadlock, "%s polls global memory; use a cross-core flag", core_name(call.core.id).c_str());
    }
}

void read_element(const Instruction& call, const Operand& tensor, int64_t index, void* value) {
    const int64_t width = byte_width(tensor.type);
    const Bytes bytes = tensor.read(index * width, width);
    std::memcpy(value, bytes.data, width);
    if (const Taint taint = combined_taint(bytes.taint, width)) {
        report_undefined(taint, at(call.stamp.site, "GetValue reads an undefined element"));
    }
}

Operand scalar_operand(Instruction& call, const LocalView& view) {
    if (view.element_type == Type::I4) call.fail(Rule::Unmodelled, "scalar access to int4b_t");
    return call.local("the tensor", view, Hardware::UB, byte_width(view.element_type));
}

// The whole line goes back, so it must not race with any write, and readers of the stored bytes must come after.
void write_back(Instruction& call, const CachedLine& line) {
    const auto dirty = dirty_lines.find(line.storage->start() + line.offset);
    if (dirty == dirty_lines.end() || dirty->second.by.core != call.core.id) return;
    record_access(call.core, call.stamp, Touch::Read, *line.storage, line.offset, line_size(line));
    for (int64_t byte = 0; byte < LINE; ++byte) {
        if (dirty->second.bytes >> byte & 1)
            record_access(call.core, call.stamp, Touch::Write, *line.storage, line.offset + byte, 1);
    }
    dirty_lines.erase(dirty);
}

}  // namespace

void get_value(const LocalView& view, int64_t index, void* value, Site site) {
    Instruction call("GetValue", PIPE_S, site);
    read_element(call, scalar_operand(call, view), index, value);
}

void set_value(const LocalView& view, int64_t index, const void* value, Site site) {
    Instruction call("SetValue", PIPE_S, site);
    const int64_t width = byte_width(view.element_type);
    scalar_operand(call, view).write(index * width, width).fill(width, value, width);
}

void get_value(const GlobalView& view, int64_t index, void* value, Site site) {
    Instruction call("GetValue", PIPE_S, site);
    const int64_t width = byte_width(view.element_type);
    const Operand tensor = call.global("the tensor", view, width);
    const int64_t address = tensor.address + index * width;
    read_element(call, tensor, index, value);
    check_fresh(call, cache_line(call, *tensor.storage, address), address, width, "may read a stale cached line");
    check_not_polling(call, tensor.storage->start() + address);
}

void set_value(const GlobalView& view, int64_t index, const void* value, Site site) {
    Instruction call("SetValue", PIPE_S, site);
    const int64_t width = byte_width(view.element_type);
    const Operand tensor = call.global("the tensor", view, width);
    tensor.require((index + 1) * width, Rule::Bounds);
    call.in_range("the index", index, 0, INT64_MAX, Rule::Bounds);
    const CachedLine& line = cache_line(call, *tensor.storage, tensor.address + index * width);
    check_fresh(call, line, line.offset, line_size(line), "changes a line that goes back to global memory whole");
    const Bytes element = tensor.write(index * width, width);
    element.fill(width, value, width);
    DirtyLine& dirty = dirty_lines[line_of(element.data)];
    dirty.by = call.stamp;
    dirty.bytes |= bytes_in_line(line_of(element.data), element.data, width);
}

void clean_and_invalidate(const GlobalView& view, AscendC::CacheLine lines, Site site) {
    Instruction call("DataCacheCleanAndInvalid", PIPE_S, site);
    auto& cache = call.core.cache;
    auto range = std::make_pair(cache.begin(), cache.end());
    if (lines == AscendC::CacheLine::SINGLE_CACHE_LINE) range = cache.equal_range(line_of(view.origin + view.offset));
    for (auto line = range.first; line != range.second; ++line) write_back(call, line->second);
    cache.erase(range.first, range.second);
}

void check_no_dirty_line(const Stamp& by, Touch touch, const uint8_t* start, int64_t count) {
    for (auto line = dirty_lines.lower_bound(line_of(start)); line != dirty_lines.end() && line->first < start + count;
         ++line) {
        const DirtyLine& dirty = line->second;
        if (by.core == dirty.by.core && by.pipe == PIPE_S) continue;
        if (touch == Touch::Read && !(dirty.bytes & bytes_in_line(line->first, start, count))) continue;
        const Rule rule = by.core != dirty.by.core ? Rule::SharedMemory
                          : touch == Touch::Read   ? Rule::ReadOrder
                                                   : Rule::WriteOrder;
        fault(rule, at(by.site, describe(by) + (touch == Touch::Read ? " reads" : " writes") +
                                    " in a 64 B line of global memory") +
                        at(dirty.by.site, describe(dirty.by) + " changed that line in its own cache") +
                        "  the whole line goes back at an unknown time, unless DataCacheCleanAndInvalid sends it\n");
    }
}

void finish_scalar_accesses() { dirty_lines.clear(); }

}  // namespace ascend_model
