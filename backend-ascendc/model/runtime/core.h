// The state of one cube or vector core.
#pragma once

#include <map>
#include <optional>

#include "clocks.h"
#include "pipe_state.h"
#include "storage.h"

namespace ascend_model {

using AscendC::HardEvent;
using AscendC::Hardware;
using AscendC::TPosition;

constexpr int EVENTS = int(HardEvent::MAX);
constexpr int EVENT_IDS = 8;

struct RaisedFlag {
    Clock clock;
    Site site;
};

// A line of the scalar unit's cache of global memory.
struct CachedLine {
    Storage* storage;
    int64_t offset;
    // Writes that this does not cover may be missing from the line.
    Knowledge filled;
    Site site;
};

struct VectorMask {
    bool counting = false;
    uint64_t low = ~uint64_t(0), high = ~uint64_t(0);
    Site mode_site{};
};

// Scalar reads of global memory since the core last wrote anything.
struct Rereads {
    const uint8_t* highest = nullptr;
    // Those that went no further than an earlier one.
    int64_t count = 0;
};

// A fractal of L0C, as `unitFlag` sees it.
struct UnitFlag {
    bool full = false;
    Clock flipped{};
};

struct AtomicState {
    Atomic mode = Atomic::None;
    Type type = Type::F32;
    Site site{};
};

// The register in which the count form of ReduceSum leaves its result.
struct RepeatSum {
    Type type;
    float value;
    Taint taint;
};

struct Core {
    int32_t id;
    bool cube;
    int64_t block;
    int64_t sub_block;

    CoreClocks clocks;
    std::optional<RaisedFlag> flags[EVENTS][EVENT_IDS];
    std::unique_ptr<Storage> memories[int(Hardware::MAX)];
    std::map<int64_t, UnitFlag> unit_flags;
    std::map<const uint8_t*, CachedLine> cache;
    Rereads rereads;

    PipeState pipe;
    bool initialised = false;
    // A bit for each memory that has a LocalMemAllocator, and the first tensor built without a TPipe.
    uint32_t allocators = 0;
    std::optional<Site> static_tensor;

    VectorMask mask;
    AtomicState atomic;
    std::optional<Scalar> pad_value;
    std::optional<float> dequantisation_scale;
    std::optional<RepeatSum> repeat_sum;

    Storage& memory(Hardware hardware);
    // Checks what must hold at the end of a kernel, and gives the memories back.
    void retire();
};

Hardware memory_at(TPosition position);
const char* position_name(TPosition position);
const char* memory_name(Hardware memory);
int64_t memory_alignment(Hardware memory);
int64_t memory_size(Hardware memory);
// Checks that these bytes lie in the memory, below the part that is reserved.
void check_capacity(Hardware memory, int64_t address, int64_t bytes, Site site);

}  // namespace ascend_model
