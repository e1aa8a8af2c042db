// Element-wise instructions. Half arithmetic is done in float and rounded once.
#include <cmath>

#include "vector_call.h"

namespace ascend_model {
namespace {

Types types_for(Operation operation) {
    switch (operation) {
        case Operation::Add:
        case Operation::Sub:
        case Operation::Mul:
        case Operation::Max:
        case Operation::Min: return VECTOR_NUMBERS;
        case Operation::AddRelu:
        case Operation::SubRelu: return {Type::F16, Type::F32, Type::I16};
        case Operation::Relu: return {Type::F16, Type::F32, Type::I32};
        case Operation::And:
        case Operation::Or:
        case Operation::Not: return {Type::I16, Type::U16};
        case Operation::ShiftLeft:
        case Operation::ShiftRight: return {Type::I16, Type::U16, Type::I32, Type::U32};
        case Operation::ShiftRightRounded: return {Type::I16, Type::I32};
        default: return VECTOR_FLOATS;
    }
}

bool reads_destination(Operation operation) {
    return operation >= Operation::MulAdd && operation <= Operation::FusedMulAddRelu;
}

// Reciprocal and Rsqrt are approximations on the chip. This keeps about eight good bits, and is never
// exact for a power of two, so that a kernel which needs more shows it.
float approximate(float exact) {
    if (!std::isnormal(exact)) return exact;
    return bit_cast<float>((bit_cast<uint32_t>(exact) - 1) & 0xffff8000u);
}

// `a` receives the results. `previous` holds the destination, if the operation reads it.
void compute_floats(Operation operation, Type result, float* a, const float* b, const float* previous, int64_t count) {
    // A product that overflows the result's type is infinite, whatever is then added to it.
    const auto multiply_add = [&](float x, float y, float z) {
        const float product = x * y, rounded = result == Type::F16 ? float(half(product)) : product;
        return (std::isinf(rounded) ? rounded : product) + z;
    };
    const auto each = [&](auto function) {
        for (int64_t i = 0; i < count; ++i) a[i] = function(i);
    };
    switch (operation) {
        case Operation::Add: return each([&](int64_t i) { return a[i] + b[i]; });
        case Operation::Sub: return each([&](int64_t i) { return a[i] - b[i]; });
        case Operation::Mul: return each([&](int64_t i) { return a[i] * b[i]; });
        case Operation::Div: return each([&](int64_t i) { return a[i] / b[i]; });
        case Operation::Max: return each([&](int64_t i) { return chip_max(a[i], b[i]); });
        case Operation::Min: return each([&](int64_t i) { return chip_min(a[i], b[i]); });
        case Operation::MulAdd: return each([&](int64_t i) { return multiply_add(a[i], b[i], previous[i]); });
        case Operation::FusedMulAdd: return each([&](int64_t i) { return multiply_add(a[i], previous[i], b[i]); });
        case Operation::FusedMulAddRelu:
            return each([&](int64_t i) { return chip_max(multiply_add(a[i], previous[i], b[i]), 0); });
        case Operation::AddRelu: return each([&](int64_t i) { return chip_max(a[i] + b[i], 0); });
        case Operation::SubRelu: return each([&](int64_t i) { return chip_max(a[i] - b[i], 0); });
        case Operation::LeakyRelu: return each([&](int64_t i) { return std::signbit(a[i]) ? a[i] * b[i] : a[i]; });
        case Operation::Exp: return each([&](int64_t i) { return std::exp(a[i]); });
        case Operation::Ln: return each([&](int64_t i) { return std::log(a[i]); });
        case Operation::Sqrt: return each([&](int64_t i) { return std::sqrt(a[i]); });
        case Operation::Rsqrt: return each([&](int64_t i) { return approximate(1 / std::sqrt(a[i])); });
        case Operation::Reciprocal: return each([&](int64_t i) { return approximate(1 / a[i]); });
        case Operation::Abs: return each([&](int64_t i) { return std::fabs(a[i]); });
        default: return each([&](int64_t i) { return chip_max(a[i], 0); });
    }
}

int64_t compute_integer(Operation operation, int64_t a, int64_t b) {
    switch (operation) {
        case Operation::Add: return a + b;
        case Operation::Sub: return a - b;
        case Operation::Mul: return a * b;
        case Operation::Max: return std::max(a, b);
        case Operation::Min: return std::min(a, b);
        case Operation::AddRelu: return std::max<int64_t>(int16_t(a + b), 0);
        case Operation::SubRelu: return std::max<int64_t>(int16_t(a - b), 0);
        case Operation::And: return a & b;
        case Operation::Or: return a | b;
        case Operation::Not: return ~a;
        case Operation::ShiftLeft: return uint64_t(a) << b;
        case Operation::ShiftRight: return a >> b;
        case Operation::ShiftRightRounded: return b == 0 ? a : (a >> b) + (a >> (b - 1) & 1);
        default: return std::max<int64_t>(a, 0);
    }
}

// Shifted left, a signed integer keeps its sign bit and loses the bits below it.
int64_t keep_sign(Type type, int64_t original, int64_t shifted) {
    if (type != Type::I16 && type != Type::I32) return shifted;
    const int64_t sign = int64_t(1) << (bit_width(type) - 1);
    return (shifted & (sign - 1)) | (original & sign);
}

// Masks from Compare are combined with these, so their undefined bits are followed one by one.
void taint_bitwise(Operation operation, Bytes result, Bytes a, Bytes b, int64_t bytes) {
    for (int64_t i = 0; i < bytes; ++i) {
        const uint8_t unknown_a = a.taint[i], unknown_b = b.taint[i];
        const uint8_t flip = operation == Operation::And ? 0xff : 0;
        const uint8_t decided = ((a.data[i] ^ flip) & ~unknown_a) | ((b.data[i] ^ flip) & ~unknown_b);
        const uint8_t unknown = operation == Operation::Not ? unknown_a : (unknown_a | unknown_b) & ~decided;
        result.taint[i] = with_bits(std::max(a.taint[i], b.taint[i]), unknown);
    }
}

void compute_lanes(const VectorCall& call, Operation operation, const VectorOperand& dst, const VectorOperand& first,
                   const VectorOperand* second, Scalar scalar) {
    const Type type = first.type;
    const Bytes a = call.gather(first, 1), b = second ? call.gather(*second, 2) : call.splat(scalar, type, 2);
    const int64_t count = call.active_lanes();
    const Bytes result = reads_destination(operation) ? call.gather(dst, 0) : call.reserve(dst.type, 0);
    if (!reads_destination(operation)) result.define(count * byte_width(dst.type));
    if (is_float(type)) {
        float* values = widen(a, type, count, 1);
        const float* previous = reads_destination(operation) ? widen(result, dst.type, count, 0) : nullptr;
        compute_floats(operation, dst.type, values, widen(b, type, count, 2), previous, count);
        store_floats(dst.type, values, count, result.data);
    } else {
        for (int64_t i = 0; i < count; ++i) {
            const int64_t left = load_integer(type, a.data, i);
            const int64_t value = compute_integer(operation, left, load_integer(type, b.data, i));
            store_integer(type, result.data, i, operation == Operation::ShiftLeft ? keep_sign(type, left, value) : value);
        }
    }
    if (operation == Operation::And || operation == Operation::Or || operation == Operation::Not) {
        taint_bitwise(operation, result, a, b, count * byte_width(type));
    } else {
        spread_taint(result, dst.type, a, type, count);
        spread_taint(result, dst.type, b, type, count);
    }
    call.scatter(dst, result);
}

// The one case in which a repeat may read what the one before it wrote.
bool accumulates_in_place(Operation operation, const VectorOperand& dst, const VectorOperand& second) {
    return operation <= Operation::Min && operation != Operation::Div && dst.type != Type::I16 &&
           (dst.strides.repeat == 0 || second.strides.repeat == 0);
}

}  // namespace

void elementwise(const char* name, Operation operation, const LocalView& dst, const LocalView& a, const LocalView* b,
                 Scalar scalar, const Lanes& lanes, Site site) {
    VectorCall call(name, lanes, dst.element_type, site);
    const VectorOperand to = call.operand("dst", dst, 0), first = call.operand(b ? "src0" : "src", a, 1);
    call.require_type(first.type, types_for(operation));
    const bool mixed = to.type != first.type;
    if (mixed && (to.type != Type::F32 || first.type != Type::F16)) {
        call.fail(Rule::Type, "it does not add %s products to %s", type_name(first.type), type_name(to.type));
    }
    if (operation >= Operation::ShiftLeft && operation <= Operation::ShiftRightRounded) {
        call.in_range("the shift", load_integer(to.type, &scalar.bits), 0, bit_width(to.type));
    }
    to.require(call.reach(to), Rule::Bounds);
    const Overlap allowed = mixed ? Overlap::None : Overlap::InPlace;
    call.check_overlap(to, first, allowed);
    if (reads_destination(operation)) call.check_overlap(to, to, Overlap::InPlace);
    if (!b) return compute_lanes(call, operation, to, first, nullptr, scalar);

    const VectorOperand second = call.operand("src1", *b, 2);
    if (!accumulates_in_place(operation, to, second) || !call.may_overlap(to, second)) {
        call.check_overlap(to, second, allowed);
        return compute_lanes(call, operation, to, first, &second, scalar);
    }
    for (int64_t repeat = 0; repeat < call.repeats; ++repeat) {
        call.focus(repeat);
        compute_lanes(call, operation, to, first, &second, scalar);
    }
}

}  // namespace ascend_model
