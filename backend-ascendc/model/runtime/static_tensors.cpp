// Tensors that reserve nothing: those built from an address or by a LocalMemAllocator.
#include "elements.h"
#include "fault.h"
#include "scheduler.h"

namespace ascend_model {
namespace {

TPosition default_position(Hardware memory) {
    static const TPosition positions[] = {TPosition::GM, TPosition::VECCALC, TPosition::A1, TPosition::A2,
                                          TPosition::B2, TPosition::CO1,     TPosition::C2, TPosition::C2PIPE2GM};
    return positions[int(memory)];
}

void check_no_pipe_memory(Core& core, Site site) {
    for (const Buffer& buffer : core.pipe.buffers) {
        if (buffer.state == Buffer::State::Discarded) continue;
        fault(Rule::Initialisation, at(site, "this tensor bypasses the TPipe; the two styles cannot be mixed") +
                                        at(core.pipe.opened, "the TPipe was created here, and has handed out memory"));
    }
    if (!core.static_tensor) core.static_tensor = site;
}

}  // namespace

void init_soc_state(Site site) {
    Core& core = current_core(site);
    core.initialised = true;
    core.atomic.mode = Atomic::None;
    core.mask = {};
}

void place_tensor(LocalView& view, TPosition position, int64_t address, int64_t count, Site site) {
    check_no_pipe_memory(current_core(site), site);
    const Hardware memory = memory_at(position);
    const long long bytes = ceil_div(count * bit_width(view.element_type), 8);
    if (memory == Hardware::GM) fault(Rule::Path, site, "position %s has no on-chip memory", position_name(position));
    if (count < 1) fault(Rule::Range, site, "a LocalTensor needs at least one element");
    if (address % BLOCK != 0 || bytes % BLOCK != 0) {
        fault(Rule::Alignment, site, "a tensor of %lld bytes at address %lld: both must be multiples of 32", bytes,
              (long long)address);
    }
    check_capacity(memory, address, bytes, site);
    view.position = position;
    view.address = address;
    view.extent = bytes;
}

void resize_tensor(LocalView& view, int64_t count, Site site) {
    const Core& core = current_core(site);
    const int64_t bytes = ceil_div(count * bit_width(view.element_type), 8);
    const Buffer* buffer = view.buffer < 0 ? nullptr : &core.pipe.buffers[view.buffer];
    const int64_t room =
        (buffer ? buffer->address + buffer->size : memory_size(memory_at(view.position))) - view.address;
    if (bytes > room)
        fault(Rule::Bounds, site, "SetSize asks for %lld bytes, and the buffer has %lld", (long long)bytes,
              (long long)room);
    view.extent = bytes;
}

void claim_allocator(Hardware memory, Site site) {
    Core& core = current_core(site);
    if (memory == Hardware::GM || memory == Hardware::MAX)
        fault(Rule::Path, site, "a LocalMemAllocator needs an on-chip memory");
    if (core.allocators >> int(memory) & 1)
        fault(Rule::Limits, site, "a second LocalMemAllocator for %s is created", memory_name(memory));
    core.allocators |= 1 << int(memory);
}

LocalView allocate_static(Hardware memory, TPosition position, Type type, uint32_t& cursor, int64_t count, Site site) {
    if (position == TPosition::MAX) position = default_position(memory);
    if (memory_at(position) != memory)
        fault(Rule::Path, site, "position %s is not in %s", position_name(position), memory_name(memory));
    LocalView view{type};
    place_tensor(view, position, cursor, count, site);
    cursor += view.extent;
    return view;
}

}  // namespace ascend_model
