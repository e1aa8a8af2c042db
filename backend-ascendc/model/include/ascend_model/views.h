// The untyped forms in which tensors, scalars and parameter fields reach the runtime.
#pragma once

#include "dialect.h"

namespace AscendC {

enum class TPosition : uint8_t {
    GM,
    A1,
    A2,
    B1,
    B2,
    C1,
    C2,
    CO1,
    CO2,
    VECIN,
    VECOUT,
    VECCALC,
    LCM = VECCALC,
    TSCM,
    C2PIPE2GM,
    MAX,
};
using QuePosition = TPosition;

enum class Hardware : uint8_t { GM, UB, L1, L0A, L0B, L0C, BIAS, FIXBUF, MAX };

// Two of these share a byte, so a tensor of them is reached only through instructions.
struct int4b_t {
    uint8_t storage;
};

}  // namespace AscendC

namespace ascend_model {

enum class Type : uint8_t { I4, I8, U8, I16, U16, I32, U32, I64, U64, F16, BF16, F32 };

template <typename T>
constexpr Type find_type() {
    if constexpr (std::is_same<T, half>::value)
        return Type::F16;
    else if constexpr (std::is_same<T, bfloat16_t>::value)
        return Type::BF16;
    else if constexpr (std::is_same<T, float>::value)
        return Type::F32;
    else if constexpr (std::is_same<T, AscendC::int4b_t>::value)
        return Type::I4;
    else {
        static_assert(std::is_integral<T>::value, "Atlas A2 has no tensors of this element type");
        const int widths = sizeof(T) == 1 ? 0 : sizeof(T) == 2 ? 1 : sizeof(T) == 4 ? 2 : 3;
        return Type(int(Type::I8) + 2 * widths + std::is_unsigned<T>::value);
    }
}

template <typename T>
constexpr Type type_of = find_type<std::remove_cv_t<T>>();

template <typename T>
constexpr int64_t bits_of = type_of<T> == Type::I4 ? 4 : 8 * sizeof(T);

struct LocalView {
    Type element_type;
    AscendC::TPosition position = AscendC::TPosition::MAX;
    // The queue or TBuf buffer that holds the view, and which of its allocations; -1 without a TPipe.
    int32_t buffer = -1;
    uint32_t lease = 0;
    int64_t address = 0;
    // Negative once an offset has run past the end. Only using such a view is a fault.
    int64_t extent = 0;
};

struct GlobalView {
    Type element_type;
    // The pointer given to SetGlobalBuffer, which decides the allocation that accesses must stay in.
    uint8_t* origin = nullptr;
    int64_t offset = 0;
    // Bytes from the origin, or -1 if no size was given.
    int64_t extent = -1;
};

// The bits of one element, in the low bytes.
struct Scalar {
    uint64_t bits = 0;

    Scalar() = default;
    template <typename T>
    explicit Scalar(const T& value) {
        __builtin_memcpy(&bits, &value, sizeof value);
    }
};

// A narrow field of a parameter struct. It keeps the value it was assigned, so that the runtime can
// refuse what the hardware would silently truncate.
template <typename T>
struct Field {
    int64_t wide;

    constexpr Field(int64_t value) : wide(value) {}
    constexpr operator T() const { return static_cast<T>(wide); }
    Field& operator+=(int64_t other) { return *this = wide + other; }
    Field& operator-=(int64_t other) { return *this = wide - other; }
    Field& operator*=(int64_t other) { return *this = wide * other; }
    Field& operator/=(int64_t other) { return *this = wide / other; }
};

using Field8 = Field<uint8_t>;
using Field16 = Field<uint16_t>;
using Field32 = Field<uint32_t>;

}  // namespace ascend_model
