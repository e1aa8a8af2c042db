// The model's switches, read once from the environment.
#pragma once

namespace ascend_model {

struct Options {
    bool auto_sync;
    bool whole_ub;
    bool allow_undefined;
    bool warn_dead_writes;
    int cube_cores;
};

const Options& options();

}  // namespace ascend_model
