// Which bits are undefined, and why.
//
// Every byte has a taint that travels with it through copies and arithmetic. Only a result that
// depends on one is a fault, so lanes that the hardware computes and nobody keeps are harmless.
#pragma once

#include <string>

#include "ascend_model/site.h"

namespace ascend_model {

// The low byte marks the undefined bits, and the high byte indexes a table of causes. Zero is defined.
using Taint = uint16_t;

// Undefined bytes hold this: NaN in every float type.
constexpr uint8_t POISON = 0xff;

// Global memory that nothing has written. The host may copy it back, as long as no kernel put it there.
constexpr Taint UNTOUCHED_GLOBAL = 0x01ff;
constexpr Taint COPIED_FROM_UNTOUCHED_GLOBAL = 0x02ff;
constexpr Taint UNTOUCHED_LOCAL = 0x03ff;

// `cause` is a string literal.
Taint new_taint(const char* cause, Site site);

// `use` holds the report lines that say who depends on the undefined value.
void report_undefined(Taint taint, const std::string& use);

// The taint of a value that depends on all of these bytes.
inline Taint combined_taint(const Taint* taints, int64_t count) {
    Taint worst = 0;
    for (int64_t i = 0; i < count; ++i) worst = taints[i] > worst ? taints[i] : worst;
    return worst ? worst | 0xff : 0;
}

// The same cause for other bits.
inline Taint with_bits(Taint cause, uint8_t bits) { return bits ? (cause & 0xff00) | bits : 0; }

inline bool any_taint(const Taint* taints, int64_t count) {
    return count > 0 && (taints[0] != 0 || __builtin_memcmp(taints, taints + 1, (count - 1) * sizeof(Taint)) != 0);
}

}  // namespace ascend_model
