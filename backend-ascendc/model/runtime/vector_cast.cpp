// Cast, on tensors and on scalars.
#include "scheduler.h"
#include "vector_call.h"

namespace ascend_model {
namespace {

using AscendC::RoundMode;

// Sets of round modes, a bit for each in enum order.
constexpr int UNROUNDED = 1, FIVE_MODES = 0x3e, TO_ODD = 0x40, ANY_MODE = 0x7f;

struct Conversion {
    Type from;
    Types to;
    int modes;
};

constexpr Conversion CONVERSIONS[] = {
    {Type::F32, {Type::F16}, FIVE_MODES | UNROUNDED | TO_ODD},
    {Type::F32, {Type::BF16, Type::I16, Type::I32, Type::I64, Type::F32}, FIVE_MODES},
    {Type::F16, {Type::F32}, UNROUNDED},
    {Type::F16, {Type::I16, Type::I32}, FIVE_MODES},
    {Type::F16, {Type::I8, Type::U8, Type::I4}, FIVE_MODES | UNROUNDED},
    {Type::BF16, {Type::F32}, UNROUNDED},
    {Type::BF16, {Type::I32}, FIVE_MODES},
    {Type::I8, {Type::F16}, UNROUNDED},
    {Type::U8, {Type::F16}, UNROUNDED},
    {Type::I4, {Type::F16}, UNROUNDED},
    {Type::I16, {Type::F16}, FIVE_MODES | UNROUNDED},
    {Type::I16, {Type::F32}, UNROUNDED},
    {Type::I32, {Type::F32}, FIVE_MODES | UNROUNDED},
    {Type::I32, {Type::I16, Type::I64}, UNROUNDED},
    {Type::I32, {Type::F16}, ANY_MODE},
    {Type::I64, {Type::I32}, UNROUNDED},
    {Type::I64, {Type::F32}, FIVE_MODES},
};

void check_conversion(const Instruction& call, Type from, Type to, RoundMode mode) {
    static const char* const names[] = {"NONE", "RINT", "FLOOR", "CEIL", "ROUND", "TRUNC", "ODD"};
    call.in_range("roundMode", int(mode), 0, int(RoundMode::CAST_ODD));
    for (const Conversion& conversion : CONVERSIONS) {
        if (conversion.from == from && conversion.to.has(to) && conversion.modes >> int(mode) & 1) return;
    }
    call.fail(Rule::Type, "Atlas A2 does not convert %s to %s with CAST_%s", type_name(from), type_name(to),
              names[int(mode)]);
}

void convert_lanes(const Instruction& call, Bytes result, Type to, Bytes source, Type from, int64_t count,
                   RoundMode mode) {
    if (is_float(from) && is_float(to) && from != to && mode <= RoundMode::CAST_RINT) {
        return store_floats(to, widen(source, from, count, 1), count, result.data);
    }
    long double scale = 1;
    if (from == Type::I32 && to == Type::F16) {
        if (!call.core.dequantisation_scale) call.fail(Rule::Initialisation, "int32_t to half needs SetDeqScale first");
        scale = *call.core.dequantisation_scale;
        mode = RoundMode::CAST_RINT;
    }
    for (int64_t i = 0; i < count; ++i) {
        const long double value = load_number(from, source.data, i) * scale;
        // From float to float the chip turns -0 into 0, as adding 0 does.
        store_number(to, result.data, i, from == to ? round_to_integer(value + 0, mode) : value, mode);
    }
}

}  // namespace

void cast(const LocalView& dst, const LocalView& src, RoundMode mode, const Lanes& lanes, Site site) {
    const bool narrows = bit_width(dst.element_type) < bit_width(src.element_type);
    VectorCall call("Cast", lanes, narrows ? src.element_type : dst.element_type, site);
    const VectorOperand to = call.operand("dst", dst, 0), from = call.operand("src", src, 1);
    check_conversion(call, from.type, to.type, mode);
    call.check_overlap(to, from, narrows ? Overlap::Narrowing : Overlap::InPlace);
    const int64_t count = call.active_lanes();
    const Bytes source = call.gather(from, 1), result = call.reserve(to.type, 0);
    convert_lanes(call, result, to.type, source, from.type, count, mode);
    result.define(count * byte_width(to.type));
    spread_taint(result, to.type, source, from.type, count);
    call.scatter(to, result);
}

void cast_scalar(void* dst, Type to, const void* src, Type from, RoundMode mode, Site site) {
    const bool to_half = to == Type::F16 && mode == RoundMode::CAST_ODD;
    const bool to_integer = to == Type::I32 && mode >= RoundMode::CAST_RINT && mode <= RoundMode::CAST_ROUND;
    if (from != Type::F32 || !(to_half || to_integer)) {
        fault(Rule::Type, site,
              "a scalar Cast takes float to half with CAST_ODD, or to int32_t with CAST_RINT, CAST_FLOOR, CAST_CEIL or "
              "CAST_ROUND");
    }
    store_number(to, dst, 0, load_number(from, src), mode);
}

void set_dequantisation_scale(float scale, Site site) { current_core(site).dequantisation_scale = scale; }

}  // namespace ascend_model
