// The handshake between Mmad and Fixpipe that `unitFlag` turns on, in place of the flags M_FIX and FIX_M.
//
// Each fractal of L0C is full or empty. Mmad waits for empty ones and Fixpipe for full ones; with a
// unitFlag of 3 the instruction then flips them, and with 2 it leaves them as they are.
#pragma once

#include "instruction.h"

namespace ascend_model {

// Call it before the instruction touches these bytes of L0C. A `flag` of 0 does nothing.
inline void shake_hands(const Instruction& call, Field8 flag, int64_t address, int64_t bytes) {
    if (flag.wide == 0 || bytes == 0) return;
    if (flag.wide != 2 && flag.wide != 3) call.fail(Rule::Range, "unitFlag is %d; it takes 0, 2 or 3", int(flag.wide));
    const bool wants_full = call.stamp.pipe == PIPE_FIX;
    for (int64_t fractal = address / 1024; fractal * 1024 < address + bytes; ++fractal) {
        UnitFlag& unit = call.core.unit_flags[fractal];
        if (unit.full != wants_full) {
            call.fail(Rule::Deadlock,
                      "it waits for fractal %lld of L0C, which no earlier %s with a unitFlag of 3 has %s",
                      (long long)fractal, wants_full ? "Mmad" : "Fixpipe", wants_full ? "filled" : "emptied");
        }
        call.core.clocks.stall(call.stamp.pipe, unit.flipped);
        if (flag.wide == 3) unit = {!wants_full, call.core.clocks.completion(call.stamp.pipe)};
    }
}

}  // namespace ascend_model
