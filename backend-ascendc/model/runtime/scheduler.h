// Runs the cores of a launch, one at a time and always in the same order.
#pragma once

#include <functional>

#include "core.h"

namespace ascend_model {

// The cores of the launch under way. Ids run block by block, the cube core first.
struct Grid {
    KernelMetaType type;
    int64_t blocks;
    void* stream;
    int cubes_per_block, vectors_per_block;

    bool mixed() const { return cubes_per_block > 0 && vectors_per_block > 0; }
    int cores_per_block() const { return cubes_per_block + vectors_per_block; }
    int64_t cores() const { return blocks * cores_per_block(); }
    bool is_cube(int32_t core) const { return core % cores_per_block() < cubes_per_block; }
    // How many blocks the chip runs at once.
    int64_t resident_blocks() const;
};

// If not, the launch does nothing, and only aclrtGetLastError tells.
bool stream_takes_launch(void* stream);

const Grid& grid();
const char* kernel_type_name(KernelMetaType type);
std::string core_name(int32_t id);

// The core that is running. Device calls from host code fault here.
Core& current_core(Site site);

// Lets other cores run until `ready` holds. `what` completes "waits for ..." in a deadlock report.
void block_until(const std::function<bool()>& ready, const std::function<std::string()>& what, Site site);

}  // namespace ascend_model
