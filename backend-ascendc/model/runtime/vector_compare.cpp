// Compare and Select.

#include "vector_call.h"

namespace ascend_model {
namespace {

using AscendC::CMPMODE;
using AscendC::SELMODE;

bool holds(CMPMODE mode, float a, float b) {
    switch (mode) {
        case CMPMODE::LT: return a < b;
        case CMPMODE::GT: return a > b;
        case CMPMODE::EQ: return a == b;
        case CMPMODE::LE: return a <= b;
        case CMPMODE::GE: return a >= b;
        // Unlike IEEE's, the chip's NE is false if either side is NaN.
        default: return a < b || a > b;
    }
}

void check_select_mode(const Instruction& call, SELMODE mode, bool scalar) {
    if (scalar != (mode == SELMODE::VSEL_TENSOR_SCALAR_MODE)) {
        call.fail(Rule::Type, "VSEL_TENSOR_SCALAR_MODE goes with a scalar src1, and the other modes with a tensor");
    }
}

}  // namespace

void compare(const char* name, const LocalView& dst, const LocalView& a, const LocalView* b, Scalar scalar,
             CMPMODE mode, const Lanes& lanes, Site site) {
    VectorCall call(name, lanes, a.element_type, site);
    const Operand bits = call.local("dst", dst, Hardware::UB);
    const VectorOperand first = call.operand("src0", a, 1);
    const Type type = first.type;
    call.require_type(type, mode == CMPMODE::EQ ? Types{Type::F16, Type::F32, Type::I32} : VECTOR_FLOATS);
    call.require_type(bits.type, {Type::U8, Type::I8});
    if (lanes.counted && call.active_lanes() % call.lanes_per_repeat != 0) {
        call.fail(Rule::WholeBlocks,
                  "%lld elements of %s are not a multiple of 256 bytes, and the rest would be dropped",
                  (long long)call.active_lanes(), type_name(type));
    }
    call.ignore_mask();
    const int64_t count = call.active_lanes(), width = byte_width(type);
    bits.require(count / 8, Rule::BitsAndSources);
    const Bytes left = call.gather(first, 1);
    const Bytes right = b ? call.gather(call.operand("src1", *b, 2), 2) : call.splat(scalar, type, 2);
    const bool tainted = any_taint(left.taint, count * width) || any_taint(right.taint, count * width);
    const float* x = is_float(type) ? widen(left, type, count, 1) : nullptr;
    const float* y = is_float(type) ? widen(right, type, count, 2) : nullptr;
    const Bytes result = bits.write(0, count / 8);
    const uint8_t zero = 0;
    result.fill(count / 8, &zero, 1);
    for (int64_t i = 0; i < count; ++i) {
        const bool truth =
            x ? holds(mode, x[i], y[i]) : load_integer(type, left.data, i) == load_integer(type, right.data, i);
        result.data[i / 8] |= truth << i % 8;
        if (!tainted) continue;
        const Taint taint =
            std::max(combined_taint(left.taint + i * width, width), combined_taint(right.taint + i * width, width));
        if (taint) result.taint[i / 8] = with_bits(taint, result.taint[i / 8] | 1 << i % 8);
    }
}

void select_lanes(const LocalView& dst, const LocalView& bits, const LocalView& a, const LocalView* b, Scalar scalar,
                  SELMODE mode, const Lanes& lanes, Site site) {
    VectorCall call("Select", lanes, dst.element_type, site);
    const VectorOperand to = call.operand("dst", dst, 0), first = call.operand("src0", a, 1);
    const Operand mask = call.local("selMask", bits, Hardware::UB);
    call.require_type(to.type, VECTOR_FLOATS);
    call.require_type(mask.type, {Type::U8, Type::U16, Type::U32, Type::U64});
    check_select_mode(call, mode, !b);
    if (call.active_lanes() == 0) return;
    call.check_overlap(to, first, Overlap::InPlace);
    if (b) call.check_overlap(to, call.operand("src1", *b, 2), Overlap::InPlace);
    const Bytes result = call.gather(first, 1);
    const Bytes other = b ? call.gather(call.operand("src1", *b, 2), 2) : call.splat(scalar, to.type, 2);

    const int64_t bits_per_repeat = mode == SELMODE::VSEL_CMPMASK_SPR ? 0 : call.lanes_per_repeat;
    const int64_t last_repeat = bits_per_repeat ? call.repeats - 1 : 0;
    const Run& last_run = call.runs(last_repeat).back();
    const int64_t mask_bytes = ceil_div(last_repeat * bits_per_repeat + last_run.first + last_run.count, 8);
    mask.require(mask_bytes, Rule::BitsAndSources);
    const Bytes choice = mask.read(0, mask_bytes);
    const int64_t width = byte_width(to.type);
    call.for_each_lane([&](int64_t repeat, int64_t lane, int64_t index) {
        const int64_t bit = repeat * bits_per_repeat + lane;
        if (choice.taint[bit / 8] >> bit % 8 & 1) {
            (result + index * width).poison(width, choice.taint[bit / 8] | 0xff);
        } else if (!(choice.data[bit / 8] >> bit % 8 & 1)) {
            (result + index * width).copy_from(other + index * width, width);
        }
    });
    call.scatter(to, result);
}

}  // namespace ascend_model
