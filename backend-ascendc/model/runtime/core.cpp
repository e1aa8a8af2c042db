#include "core.h"

#include "fault.h"
#include "flags.h"
#include "history.h"

#include "scheduler.h"

namespace ascend_model {
namespace {

struct MemoryFacts {
    const char* name;
    int64_t size;
    int64_t alignment;
};

constexpr int64_t KIB = 1024;
constexpr MemoryFacts MEMORY_FACTS[] = {
    {"GM", 0, 1},           {"UB", 192 * KIB, 32},  {"L1", 512 * KIB, 32}, {"L0A", 64 * KIB, 512},
    {"L0B", 64 * KIB, 512}, {"L0C", 128 * KIB, 64}, {"BT", KIB, 64},       {"FB", 2 * KIB, 128},
};

// Memories of finished cores. Reusing them spares the page faults of fresh ones.
std::vector<std::unique_ptr<Storage>> spare_memories[int(Hardware::MAX)];

void check_modes_restored(const Core& core) {
    const std::string name = core_name(core.id);
    if (core.atomic.mode != Atomic::None) {
        fault(Rule::Modes, core.atomic.site, "%s ends with this atomic mode on, which would reach the next kernel",
              name.c_str());
    }
    if (core.mask.counting) {
        fault(Rule::Modes, core.mask.mode_site, "%s ends with the mask in counter mode; call SetMaskNorm",
              name.c_str());
    }
}

}  // namespace

Hardware memory_at(TPosition position) {
    switch (position) {
        case TPosition::VECIN:
        case TPosition::VECOUT:
        case TPosition::VECCALC: return Hardware::UB;
        case TPosition::A1:
        case TPosition::B1:
        case TPosition::C1:
        case TPosition::TSCM: return Hardware::L1;
        case TPosition::A2: return Hardware::L0A;
        case TPosition::B2: return Hardware::L0B;
        case TPosition::C2: return Hardware::BIAS;
        case TPosition::CO1: return Hardware::L0C;
        case TPosition::C2PIPE2GM: return Hardware::FIXBUF;
        default: return Hardware::GM;
    }
}

const char* position_name(TPosition position) {
    static const char* const names[] = {"GM",  "A1",    "A2",     "B1",      "B2",   "C1",        "C2", "CO1",
                                        "CO2", "VECIN", "VECOUT", "VECCALC", "TSCM", "C2PIPE2GM", "MAX"};
    return names[int(position)];
}

const char* memory_name(Hardware memory) { return MEMORY_FACTS[int(memory)].name; }

int64_t memory_alignment(Hardware memory) { return MEMORY_FACTS[int(memory)].alignment; }

int64_t memory_size(Hardware memory) { return MEMORY_FACTS[int(memory)].size; }

void check_capacity(Hardware memory, int64_t address, int64_t bytes, Site site) {
    const int64_t reserved_ub = 8 * KIB + (grid().mixed() ? 256 : 0);
    const int64_t usable = memory_size(memory) - (memory == Hardware::UB   ? reserved_ub
                                                  : memory == Hardware::L1 ? 256
                                                                           : 0);
    if (address + bytes <= usable) return;
    const std::string line =
        at(site, text("%lld bytes of %s are wanted after %lld, and a kernel has %lld", (long long)bytes,
                      memory_name(memory), (long long)address, (long long)usable));
    if (address + bytes > memory_size(memory)) fault(Rule::Capacity, line);
    violation(Rule::Capacity, line);
}

Storage& Core::memory(Hardware hardware) {
    std::unique_ptr<Storage>& storage = memories[int(hardware)];
    if (storage) return *storage;
    auto& spares = spare_memories[int(hardware)];
    if (spares.empty()) {
        storage = std::make_unique<Storage>(memory_name(hardware), memory_size(hardware), false);
        if (!storage->allocated()) fault(Rule::Host, "  the host has no memory left for a core\n");
    } else {
        storage = std::move(spares.back());
        spares.pop_back();
    }
    return *storage;
}

void Core::retire() {
    if (pipe.owner) postpone_fault(Rule::Limits, at(pipe.opened, "this TPipe is never destroyed"));
    check_flags_lowered(*this);
    check_modes_restored(*this);
    for (int hardware = 0; hardware < int(Hardware::MAX); ++hardware) {
        if (!memories[hardware]) continue;
        forget_history(*memories[hardware]);
        memories[hardware]->forget_contents();
        spare_memories[hardware].push_back(std::move(memories[hardware]));
    }
}

}  // namespace ascend_model
