// Flags and barriers between cores.
#pragma once

namespace ascend_model {

// Checks that every set found its wait, and forgets the launch.
void finish_cross_core();

}  // namespace ascend_model
