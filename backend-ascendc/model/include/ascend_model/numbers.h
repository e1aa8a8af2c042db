// The 16-bit floating-point types, which the vendor's compiler has built in.
#pragma once

#include <cstdint>
#include <type_traits>

#if defined(__has_builtin)
#if __has_builtin(__builtin_bit_cast)
#define ASCEND_HAS_BIT_CAST
#endif
#endif

namespace ascend_model {

template <typename To, typename From>
constexpr To bit_cast(const From& from) {
#ifdef ASCEND_HAS_BIT_CAST
    return __builtin_bit_cast(To, from);
#else
    To to{};
    __builtin_memcpy(&to, &from, sizeof to);
    return to;
#endif
}

// Rounds to nearest, ties to even.
constexpr uint16_t float_to_half(float value) {
    const uint32_t bits = bit_cast<uint32_t>(value);
    const uint32_t sign = (bits >> 16) & 0x8000;
    const uint32_t magnitude = bits & 0x7fffffff;
    if (magnitude > 0x7f800000) return sign | 0x7e00;
    if (magnitude >= 0x47800000) return sign | 0x7c00;
    // Next to 0.5 a float's last place is a half's smallest subnormal, so the addition rounds.
    if (magnitude < 0x38800000) return sign | (bit_cast<uint32_t>(bit_cast<float>(magnitude) + 0.5f) - 0x3f000000);
    return sign | ((magnitude - 0x38000000 + 0xfff + ((magnitude >> 13) & 1)) >> 13);
}

constexpr float half_to_float(uint16_t half) {
    const uint32_t sign = uint32_t(half & 0x8000) << 16;
    const uint32_t magnitude = half & 0x7fff;
    if (magnitude >= 0x7c00) return bit_cast<float>(sign | 0x7f800000 | magnitude << 13);
    if (magnitude >= 0x400) return bit_cast<float>(sign | ((magnitude << 13) + 0x38000000));
    return bit_cast<float>(sign | bit_cast<uint32_t>(float(magnitude) * 0x1p-24f));
}

// Rounds to nearest, ties to even.
constexpr uint16_t float_to_bfloat(float value) {
    const uint32_t bits = bit_cast<uint32_t>(value);
    if ((bits & 0x7fffffff) > 0x7f800000) return (bits >> 16) | 0x40;
    return (bits + 0x7fff + ((bits >> 16) & 1)) >> 16;
}

constexpr float bfloat_to_float(uint16_t bfloat) { return bit_cast<float>(uint32_t(bfloat) << 16); }

template <typename T>
using IfNumber = std::enable_if_t<std::is_arithmetic<T>::value>;

}  // namespace ascend_model

struct half {
    uint16_t bits;

    half() = default;
    template <typename T, typename = ascend_model::IfNumber<T>>
    constexpr half(T value) : bits(ascend_model::float_to_half(static_cast<float>(value))) {}
    constexpr operator float() const { return ascend_model::half_to_float(bits); }
    half& operator+=(float other) { return *this = *this + other; }
    half& operator-=(float other) { return *this = *this - other; }
    half& operator*=(float other) { return *this = *this * other; }
    half& operator/=(float other) { return *this = *this / other; }
};

struct bfloat16_t {
    uint16_t bits;

    bfloat16_t() = default;
    template <typename T, typename = ascend_model::IfNumber<T>>
    constexpr bfloat16_t(T value) : bits(ascend_model::float_to_bfloat(static_cast<float>(value))) {}
    constexpr operator float() const { return ascend_model::bfloat_to_float(bits); }
};
