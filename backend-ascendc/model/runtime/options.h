// The model's switches, read once from the environment.
#pragma once

#include <cstdint>

namespace ascend_model {

struct Options {
    bool auto_sync;
    int cube_cores;
    // A bit for each rule that warns instead of stopping the program.
    uint32_t warned_rules;
};

const Options& options();

}  // namespace ascend_model
