// Printing and assertions from device code.
#pragma once

#include "tensors.h"

namespace ascend_model {
void dump_tensor(const LocalView& tensor, uint32_t label, int64_t count, Site site);
void dump_tensor(const GlobalView& tensor, uint32_t label, int64_t count, Site site);
[[noreturn]] void trap(const char* reason, ASCEND_SITE);

template <typename T>
T printable(T value) {
    return value;
}
inline float printable(half value) { return value; }
inline float printable(bfloat16_t value) { return value; }

int print(const char* format, ...);
}  // namespace ascend_model

namespace AscendC {

template <typename... Arguments>
void PRINTF(const char* format, Arguments... arguments) {
    ascend_model::print(format, ascend_model::printable(arguments)...);
}

// Under `using namespace AscendC`, this is the better match whenever there are values to print.
template <typename... Arguments>
void printf(const char* format, Arguments... arguments) {
    PRINTF(format, arguments...);
}

template <typename T>
void DumpTensor(const LocalTensor<T>& tensor, uint32_t desc, uint32_t dumpSize, ASCEND_SITE) {
    ascend_model::dump_tensor(tensor, desc, dumpSize, site);
}

template <typename T>
void DumpTensor(const GlobalTensor<T>& tensor, uint32_t desc, uint32_t dumpSize, ASCEND_SITE) {
    ascend_model::dump_tensor(tensor, desc, dumpSize, site);
}

inline void Trap(ASCEND_SITE) { ascend_model::trap("Trap was called", site); }

}  // namespace AscendC

// Device code's assert takes a message, and stops the kernel.
#undef assert
#define assert(condition, ...) ascendc_assert(condition)
#define ascendc_assert(condition, ...) ((condition) ? void() : ::ascend_model::trap("assertion failed: " #condition))
#define ASCENDC_ASSERT(condition, ...) ascendc_assert(condition)
