// Who last touched each byte, and the check that two conflicting accesses are ordered.
//
// Each 32 B block holds the id of an immutable list of accesses, with a byte mask for each. Blocks
// with the same past share a list, so an instruction works out each transition once and then only
// stores ids.
#pragma once

#include "core.h"

namespace ascend_model {

enum class Touch : uint8_t {
    Read,
    Write,
    // Atomic copies. Each needs no order against others of its own kind.
    AtomicAdd,
    AtomicMax,
    AtomicMin,
    // A write by an Mmad large enough for the cube to keep it behind the previous Mmad.
    Accumulate,
};

struct Access {
    Stamp by;
    Touch touch;
    // A bit for each byte of the block.
    uint32_t bytes;
};

// Starts a new instruction, for which earlier transitions no longer hold.
void begin_accesses();

// Checks the access against earlier ones, and records it.
void record_access(Core& core, const Stamp& by, Touch touch, Storage& storage, int64_t offset, int64_t count);

// The first write to these bytes that `knowledge` does not cover, or null.
const Access* find_unknown_write(const Knowledge& knowledge, const Storage& storage, int64_t offset, int64_t count);

void forget_history(Storage& storage);

// "Add on pipe V of vector core 3".
std::string describe(const Stamp& stamp);

}  // namespace ascend_model
