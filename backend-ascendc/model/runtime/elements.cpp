#include "elements.h"

#include <algorithm>
#include <cmath>

namespace ascend_model {
namespace {

using AscendC::RoundMode;

bool is_unsigned(Type type) { return Types{Type::U8, Type::U16, Type::U32, Type::U64}.has(type); }

// The nearest value of a float type in the direction that the mode asks for.
float round_to_float(Type type, long double value, RoundMode mode) {
    if (!std::isfinite(value) || value == 0) return value;
    const int precision = type == Type::F16 ? 11 : type == Type::BF16 ? 8 : 24;
    const int top_exponent = type == Type::F16 ? 15 : 127;
    const int last_place = std::max(std::ilogb(value), 1 - top_exponent) + 1 - precision;
    const long double rounded = std::ldexp(round_to_integer(std::ldexp(value, -last_place), mode), last_place);
    const long double largest = std::ldexp(2 - std::ldexp(1.0L, 1 - precision), top_exponent);
    if (std::fabs(rounded) <= largest) return rounded;
    const bool towards_zero = mode == RoundMode::CAST_TRUNC || mode == RoundMode::CAST_ODD ||
                              mode == (value > 0 ? RoundMode::CAST_FLOOR : RoundMode::CAST_CEIL);
    return std::copysign(towards_zero ? largest : INFINITY, value);
}

}  // namespace

const char* type_name(Type type) {
    static const char* const names[] = {"int4b_t",  "int8_t",  "uint8_t",  "int16_t", "uint16_t",   "int32_t",
                                        "uint32_t", "int64_t", "uint64_t", "half",    "bfloat16_t", "float"};
    return names[int(type)];
}

void load_floats(Type type, const void* source, int64_t count, float* values) {
    if (type == Type::F32) {
        std::memcpy(values, source, count * sizeof(float));
    } else if (type == Type::F16) {
        for (int64_t i = 0; i < count; ++i) values[i] = half_to_float(load_as<uint16_t>(source, i));
    } else {
        for (int64_t i = 0; i < count; ++i) values[i] = bfloat_to_float(load_as<uint16_t>(source, i));
    }
}

void store_floats(Type type, const float* values, int64_t count, void* destination) {
    if (type == Type::F32) {
        std::memcpy(destination, values, count * sizeof(float));
    } else if (type == Type::F16) {
        for (int64_t i = 0; i < count; ++i) store_as(destination, i, float_to_half(values[i]));
    } else {
        for (int64_t i = 0; i < count; ++i) store_as(destination, i, float_to_bfloat(values[i]));
    }
}

float load_float(Type type, const void* source, int64_t index) {
    float value;
    load_floats(type, static_cast<const uint8_t*>(source) + index * byte_width(type), 1, &value);
    return value;
}

void store_float(Type type, void* destination, int64_t index, float value) {
    store_floats(type, &value, 1, static_cast<uint8_t*>(destination) + index * byte_width(type));
}

int64_t load_integer(Type type, const void* source, int64_t index) {
    switch (type) {
        case Type::I4: return ((load_as<uint8_t>(source, index / 2) >> index % 2 * 4 & 15) ^ 8) - 8;
        case Type::I8: return load_as<int8_t>(source, index);
        case Type::U8: return load_as<uint8_t>(source, index);
        case Type::I16: return load_as<int16_t>(source, index);
        case Type::U16: return load_as<uint16_t>(source, index);
        case Type::I32: return load_as<int32_t>(source, index);
        case Type::U32: return load_as<uint32_t>(source, index);
        default: return load_as<int64_t>(source, index);
    }
}

void store_integer(Type type, void* destination, int64_t index, int64_t value) {
    switch (bit_width(type)) {
        case 4: {
            const int shift = index % 2 * 4;
            const int other = load_as<uint8_t>(destination, index / 2) & ~(15 << shift);
            return store_as<uint8_t>(destination, index / 2, other | (value & 15) << shift);
        }
        case 8: return store_as<uint8_t>(destination, index, value);
        case 16: return store_as<uint16_t>(destination, index, value);
        case 32: return store_as<uint32_t>(destination, index, value);
        default: return store_as<int64_t>(destination, index, value);
    }
}

long double load_number(Type type, const void* source, int64_t index) {
    if (is_float(type)) return load_float(type, source, index);
    if (type == Type::U64) return load_as<uint64_t>(source, index);
    return load_integer(type, source, index);
}

long double round_to_integer(long double value, RoundMode mode) {
    switch (mode) {
        case RoundMode::CAST_FLOOR: return std::floor(value);
        case RoundMode::CAST_CEIL: return std::ceil(value);
        case RoundMode::CAST_ROUND: return std::round(value);
        case RoundMode::CAST_TRUNC: return std::trunc(value);
        case RoundMode::CAST_ODD: return std::fmod(std::floor(value), 2) != 0 ? std::floor(value) : std::ceil(value);
        default: return std::rint(value);
    }
}

void store_number(Type type, void* destination, int64_t index, long double value, RoundMode mode) {
    if (is_float(type)) return store_float(type, destination, index, round_to_float(type, value, mode));
    const int64_t most = INT64_MAX >> std::max<int64_t>(64 - bit_width(type) - is_unsigned(type), 0);
    const int64_t least = is_unsigned(type) ? 0 : -most - 1;
    const long double rounded = std::isnan(value) ? 0 : round_to_integer(value, mode);
    store_integer(type, destination, index, rounded >= most ? most : rounded <= least ? least : int64_t(rounded));
}

}  // namespace ascend_model
