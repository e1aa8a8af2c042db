#include "instruction.h"

#include <cstdarg>

#include "flags.h"
#include "global_memory.h"
#include "scalar_access.h"
#include "scheduler.h"

namespace ascend_model {
namespace {

Buffer* live_buffer(Instruction& call, const char* role, const LocalView& view) {
    if (view.buffer < 0) return nullptr;
    if (size_t(view.buffer) >= call.core.pipe.buffers.size())
        call.fail(Rule::Lifetime, "%s belongs to another core", role);
    Buffer& buffer = call.core.pipe.buffers[view.buffer];
    const bool gone = buffer.state == Buffer::State::Free || buffer.state == Buffer::State::Discarded;
    if (!gone && buffer.lease == view.lease) return &buffer;
    fault(Rule::Lifetime,
          at(call.stamp.site, text("%s: %s has been freed", call.stamp.name, role)) +
              at(buffer.site, gone ? "its buffer was freed here" : "its buffer was allocated again here"));
}

void check_core_kind(const Instruction& call, const char* role, Hardware memory) {
    if (call.core.cube != (memory == Hardware::UB)) return;
    call.fail(Rule::Path, "%s is in %s, which %s does not have%s", role, memory_name(memory),
              core_name(call.core.id).c_str(), grid().type == KERNEL_TYPE_UNSTATED ? "; state the kernel's type" : "");
}

// A queue orders one pair of pipes, and this data was both written and is read by others.
bool bypasses_queue(const Buffer& buffer, int reader) {
    if (!buffer.uncovered_writer || buffer.state != Buffer::State::Dequeued) return false;
    return reader != PIPE_S && reader != pipes_of(buffer.ready_event).to && reader != buffer.uncovered_writer->pipe;
}

void combine_elements(Atomic mode, Type type, Bytes into, Bytes source, int64_t count) {
    const int64_t width = byte_width(type);
    for (int64_t i = 0; i < count / width; ++i) {
        if (is_float(type)) {
            const float a = load_float(type, into.data, i), b = load_float(type, source.data, i);
            store_float(type, into.data, i,
                        mode == Atomic::Add   ? a + b
                        : mode == Atomic::Max ? chip_max(a, b)
                                              : chip_min(a, b));
        } else {
            const int64_t a = load_integer(type, into.data, i), b = load_integer(type, source.data, i);
            store_integer(type, into.data, i,
                          mode == Atomic::Add   ? a + b
                          : mode == Atomic::Max ? std::max(a, b)
                                                : std::min(a, b));
        }
        const Taint taint =
            std::max(combined_taint(into.taint + i * width, width), combined_taint(source.taint + i * width, width));
        std::fill_n(into.taint + i * width, width, taint);
    }
}

}  // namespace

void Operand::require(int64_t count, Rule rule) const {
    if (count <= extent) return;
    const std::string owner = storage->global ? " left of " + storage->name : "";
    const std::string line =
        at(call->stamp.site, text("%s: it reaches %lld bytes into %s, which has %lld%s", call->stamp.name,
                                  (long long)count, role, (long long)extent, owner.c_str()));
    if (address + count > storage->mapped_size()) fault(rule, line);
    violation(rule, line);
}

Bytes Operand::access(Touch touch, int64_t offset, int64_t count) const {
    if (offset < 0) call->fail(Rule::Bounds, "it reaches %lld bytes before %s", (long long)-offset, role);
    require(offset + count, Rule::Bounds);
    const Bytes bytes = storage->reach(address + offset, count);
    if (count == 0) return bytes;
    if (touch != Touch::Read) call->core.rereads = {};
    record_access(call->core, call->stamp, touch, *storage, address + offset, count);
    if (storage->global) {
        storage->read_by_kernel |= touch == Touch::Read;
        check_no_dirty_line(call->stamp, touch, bytes.data, count);
    } else if (buffer && touch != Touch::Read) {
        buffer->writer = call->stamp;

    } else if (buffer && bypasses_queue(*buffer, call->stamp.pipe)) {
        call->misrouted = buffer;
    }
    return bytes;
}

void Operand::store(int64_t offset, Bytes source, int64_t count) const {
    const AtomicState& atomic = call->core.atomic;
    const bool combines = atomic.mode != Atomic::None && call->stamp.pipe != PIPE_S;
    if (combines && atomic.type != type) {
        fault(Rule::Modes, at(call->stamp.site, text("%s stores %s", call->stamp.name, type_name(type))) +
                               at(atomic.site, text("the atomic type is %s", type_name(atomic.type))));
    }
    const Touch update = atomic.mode == Atomic::Add   ? Touch::AtomicAdd
                         : atomic.mode == Atomic::Max ? Touch::AtomicMax
                                                      : Touch::AtomicMin;
    const Bytes target = access(combines ? update : Touch::Write, offset, count);
    if (combines) {
        combine_elements(atomic.mode, type, target, source, count);
    } else {
        target.copy_from(source, count);
    }
    if (any_taint(target.taint, count)) note_undefined_store(*storage, target, count, call->stamp);
}

Instruction::Instruction(const char* name, int pipe, Site site)
    : core(current_core(site)), stamp{name, site, core.id, core.clocks.issue(pipe), uint8_t(pipe)} {
    begin_accesses();
}

Instruction::~Instruction() {
    if (!misrouted) return;
    const Stamp& writer = *misrouted->uncovered_writer;
    fault(Rule::QueueRole,
          at(stamp.site, describe(stamp) + " reads a dequeued tensor") +
              at(writer.site, describe(writer) + " wrote it") +
              at(misrouted->enqueued, text("it went through a %s queue, whose event %s does not order the two",
                                           position_name(misrouted->position), event_name(misrouted->ready_event))));
}

Operand Instruction::local(const char* role, const LocalView& view, Hardware memory, int64_t alignment) {
    const Hardware actual = memory_of(view, stamp.site);
    if (actual != memory)
        fail(Rule::Path, "%s is in %s and must be in %s", role, memory_name(actual), memory_name(memory));
    check_core_kind(*this, role, memory);
    Buffer* buffer = live_buffer(*this, role, view);
    if (!core.initialised) fail(Rule::Initialisation, "a kernel without a TPipe must call InitSocState first");
    if (alignment == 0) alignment = memory_alignment(memory);
    if (view.address % alignment != 0) {
        fail(Rule::Alignment, "%s starts at byte %lld of %s, which is not a multiple of %lld", role,
             (long long)view.address, memory_name(memory), (long long)alignment);
    }
    return {this, role, view.element_type, memory, &core.memory(memory), view.address, view.extent, buffer};
}

Operand Instruction::global(const char* role, const GlobalView& view, int64_t alignment) {
    if (!view.origin) fail(Rule::Lifetime, "%s has no buffer; call SetGlobalBuffer", role);
    Storage* storage = find_allocation(view.origin);
    if (!storage) fail(Rule::Lifetime, "%s does not point into memory from aclrtMalloc, or that was freed", role);
    const int64_t address = view.origin - storage->start() + view.offset;
    if (address < 0)
        fail(Rule::Bounds, "%s starts %lld bytes before %s", role, (long long)-address, storage->name.c_str());
    if (address % alignment != 0) {
        fail(Rule::Alignment, "%s starts at byte %lld of %s, which is not a multiple of %lld", role, (long long)address,
             storage->name.c_str(), (long long)alignment);
    }
    storage->busy = true;
    storage->busy_stream = grid().stream;
    const int64_t allocated = storage->size - address;
    const int64_t extent = view.extent < 0 ? allocated : std::min(allocated, view.extent - view.offset);
    return {this, role, view.element_type, Hardware::GM, storage, address, extent, nullptr};
}

Operand Instruction::any(const char* role, AnyView view) {
    if (view.global) return global(role, *view.global, byte_width(view.global->element_type));
    return local(role, *view.local, memory_of(view, stamp.site));
}

int64_t Instruction::in_range(const char* what, int64_t value, int64_t least, int64_t most, Rule rule) const {
    if (value >= least && value <= most) return value;
    fail(rule, "%s is %lld; it takes %lld to %lld", what, (long long)value, (long long)least, (long long)most);
}

void Instruction::require_type(Type type, Types allowed) const {
    if (!allowed.has(type)) fail(Rule::Type, "Atlas A2 does not have it for %s", type_name(type));
}

void Instruction::fail(Rule rule, const char* format, ...) const {
    char message[512];
    va_list arguments;
    va_start(arguments, format);
    std::vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    fault(rule, stamp.site, "%s: %s", stamp.name, message);
}

Hardware memory_of(const LocalView& view, Site site) {
    if (view.position == TPosition::MAX) fault(Rule::Lifetime, site, "a LocalTensor is used before it has any memory");
    return memory_at(view.position);
}

Hardware memory_of(AnyView view, Site site) { return view.global ? Hardware::GM : memory_of(*view.local, site); }

void set_atomic(Atomic mode, Site site) {
    AtomicState& atomic = current_core(site).atomic;
    atomic.mode = mode;
    atomic.site = site;
}

void set_atomic_type(Type type, Site site) {
    constexpr Types allowed = {Type::I8, Type::I16, Type::I32, Type::F16, Type::BF16, Type::F32};
    if (!allowed.has(type)) fault(Rule::Type, site, "Atlas A2 has no atomic copies of %s", type_name(type));
    AtomicState& atomic = current_core(site).atomic;
    atomic.type = type;
    atomic.site = site;
}

}  // namespace ascend_model
