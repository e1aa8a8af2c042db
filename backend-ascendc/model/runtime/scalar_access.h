// GetValue and SetValue, and the cache through which they reach global memory.
#pragma once

#include "history.h"

namespace ascend_model {

// Faults if the bytes lie in a line that a scalar unit has changed and not written back.
void check_no_dirty_line(const Stamp& by, Touch touch, const uint8_t* start, int64_t count);

// The end of a launch writes every line back.
void finish_scalar_accesses();

}  // namespace ascend_model
