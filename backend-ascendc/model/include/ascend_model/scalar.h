// Scalar helpers and constants.
#pragma once

#include "views.h"

namespace AscendC {

constexpr uint16_t ONE_BLK_SIZE = 32;
constexpr uint16_t ONE_REPEAT_BYTE_SIZE = 256;
constexpr uint8_t MAX_REPEAT_TIMES = 255;
constexpr uint8_t DEFAULT_BLK_STRIDE = 1;
constexpr uint8_t DEFAULT_REPEAT_STRIDE = 8;
constexpr int32_t DEFAULT_C0_SIZE = 32;
constexpr int32_t BLOCK_CUBE = 16;

template <typename T, typename U>
struct IsSameType {
    static constexpr bool value = std::is_same<T, U>::value;
};

template <bool condition, typename T, typename U>
using Conditional = std::conditional<condition, T, U>;

namespace Std {
using std::conditional;
using std::conditional_t;
using std::enable_if;
using std::enable_if_t;
using std::is_same;
using std::is_same_v;
}  // namespace Std

constexpr int16_t GetDataBlockSizeInBytes() { return ONE_BLK_SIZE; }
constexpr uint32_t DivCeil(uint32_t value, uint32_t divisor) { return (value + divisor - 1) / divisor; }
constexpr uint32_t AlignUp(uint32_t value, uint32_t multiple) { return DivCeil(value, multiple) * multiple; }
constexpr int32_t CeilDivision(int32_t value, int32_t divisor) {
    return divisor == 0 ? 0 : (value + divisor - 1) / divisor;
}

template <typename T>
struct NumericLimits {
    static_assert(std::is_same<T, half>::value || std::is_same<T, float>::value,
                  "the host model has NumericLimits for half and float");

    static constexpr T Max() { return sizeof(T) == 2 ? 65504.0f : __FLT_MAX__; }
    static constexpr T Lowest() { return -Max(); }
    static constexpr T Min() { return sizeof(T) == 2 ? 0x1p-14f : __FLT_MIN__; }
    static constexpr T Infinity() { return __builtin_inff(); }
    static constexpr T NegativeInfinity() { return -Infinity(); }
    static constexpr T QuietNaN() { return __builtin_nanf(""); }
};

inline float ToFloat(const bfloat16_t& value) { return value; }
inline bfloat16_t ToBfloat16(const float& value) { return value; }
inline float Cast(const bfloat16_t& value) { return value; }
inline bfloat16_t Cast(const float& value) { return value; }

}  // namespace AscendC
