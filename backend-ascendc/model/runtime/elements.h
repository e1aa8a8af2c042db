// Reading, writing and rounding elements of any type.
#pragma once

#include <cmath>
#include <cstring>
#include <initializer_list>

#include "kernel_operator.h"

namespace ascend_model {

constexpr int64_t BLOCK = 32;
constexpr int64_t REPEAT = 256;
constexpr int64_t FRACTAL = 512;

constexpr int64_t ceil_div(int64_t value, int64_t divisor) { return (value + divisor - 1) / divisor; }
constexpr int64_t round_up(int64_t value, int64_t multiple) { return ceil_div(value, multiple) * multiple; }

constexpr int64_t bit_width(Type type) {
    constexpr int widths[] = {4, 8, 8, 16, 16, 32, 32, 64, 64, 16, 16, 32};
    return widths[int(type)];
}
// One for int4, whose pairs share a byte.
constexpr int64_t byte_width(Type type) { return ceil_div(bit_width(type), 8); }
constexpr bool is_float(Type type) { return type >= Type::F16; }
const char* type_name(Type type);

// A set of element types.
struct Types {
    uint32_t members = 0;

    constexpr Types(std::initializer_list<Type> types) {
        for (Type type : types) members |= 1u << int(type);
    }
    constexpr bool has(Type type) const { return members >> int(type) & 1; }
};

constexpr Types VECTOR_FLOATS = {Type::F16, Type::F32};
constexpr Types VECTOR_NUMBERS = {Type::F16, Type::F32, Type::I16, Type::I32};
constexpr Types WORDS = {Type::I16, Type::U16, Type::F16, Type::BF16, Type::I32, Type::U32, Type::F32};

template <typename T>
T load_as(const void* source, int64_t index = 0) {
    T value;
    std::memcpy(&value, static_cast<const uint8_t*>(source) + index * sizeof(T), sizeof(T));
    return value;
}

template <typename T>
void store_as(void* destination, int64_t index, T value) {
    std::memcpy(static_cast<uint8_t*>(destination) + index * sizeof(T), &value, sizeof(T));
}

// For float types. Storing rounds to nearest, ties to even.
void load_floats(Type type, const void* source, int64_t count, float* values);
void store_floats(Type type, const float* values, int64_t count, void* destination);
float load_float(Type type, const void* source, int64_t index = 0);
void store_float(Type type, void* destination, int64_t index, float value);

// For integer types. Storing wraps.
int64_t load_integer(Type type, const void* source, int64_t index = 0);
void store_integer(Type type, void* destination, int64_t index, int64_t value);

// These hold every value of every type exactly on x86-64 and AArch64 Linux.
long double load_number(Type type, const void* source, int64_t index = 0);
long double round_to_integer(long double value, AscendC::RoundMode mode);
// Rounds as asked. Integers saturate, and NaN becomes 0 in them.
void store_number(Type type, void* destination, int64_t index, long double value, AscendC::RoundMode mode);

// Unlike fmax and fmin, the chip's maximum and minimum pass a NaN on, and take -0 to be less than 0.
inline bool is_below(float a, float b) { return a < b || (a == b && std::signbit(a) && !std::signbit(b)); }
inline float chip_max(float a, float b) { return a != a || is_below(b, a) ? a : b; }
inline float chip_min(float a, float b) { return a != a || is_below(a, b) ? a : b; }

}  // namespace ascend_model
