// Fixpipe.
#include <cmath>

#include "unit_flags.h"

namespace ascend_model {
namespace {

struct Quantisation {
    const char* name;
    Types from, to;
    bool scaled, per_column;
};

// In the order of QuantMode_t.
constexpr Quantisation QUANTISATIONS[] = {
    {"NoQuant", {Type::F32, Type::I32}, {Type::F32, Type::I32}, false, false},
    {"F322F16", {Type::F32}, {Type::F16}, false, false},
    {"F322BF16", {Type::F32}, {Type::BF16}, false, false},
    {"DEQF16", {Type::I32}, {Type::F16}, true, false},
    {"VDEQF16", {Type::I32}, {Type::F16}, true, true},
    {"QF322B8_PRE", {Type::F32}, {Type::I8, Type::U8}, true, false},
    {"VQF322B8_PRE", {Type::F32}, {Type::I8, Type::U8}, true, true},
    {"REQ8", {Type::I32}, {Type::I8, Type::U8}, true, false},
    {"VREQ8", {Type::I32}, {Type::I8, Type::U8}, true, true},
};

// Turns rows of up to 16 results into the destination's type.
struct Converter {
    const Instruction& call;
    const Quantisation& mode;
    Type from, to;
    bool relu;
    uint64_t scalar;
    std::optional<Bytes> scales;

    void convert(Bytes target, Bytes source, int64_t first_column, int64_t count) const {
        if (mode.scaled || !is_float(from)) {
            for (int64_t i = 0; i < count; ++i) convert_element(target.data, source.data, i, first_column + i);
        } else {
            float values[16];
            load_floats(from, source.data, count, values);
            for (int64_t i = 0; i < count && relu; ++i) values[i] = chip_max(values[i], 0);
            store_floats(to, values, count, target.data);
        }
        const int64_t width = byte_width(to);
        target.define(count * width);
        if (!scales && !any_taint(source.taint, count * 4)) return;
        for (int64_t i = 0; i < count; ++i) {
            const Taint scale = scales ? combined_taint(scales->taint + (first_column + i) * 8, 8) : 0;
            (target + i * width).mark(width, std::max(scale, combined_taint(source.taint + i * 4, 4)));
        }
    }

    void convert_element(uint8_t* target, const uint8_t* source, int64_t index, int64_t column) const {
        if (!mode.scaled) {
            const int64_t value = load_integer(from, source, index);
            return store_integer(to, target, index, relu ? std::max<int64_t>(value, 0) : value);
        }
        const uint64_t word = scales ? load_as<uint64_t>(scales->data, column) : scalar;
        const float scale = bit_cast<float>(uint32_t(word) & 0xffffe000u);
        if (scale != 0 && !std::isnormal(scale) && !(scales && any_taint(scales->taint + column * 8, 8))) {
            call.fail(Rule::Range, "the scale of column %lld is infinite, NaN or subnormal", (long long)column);
        }
        float value =
            from == Type::F32 ? load_as<float>(source, index) : float(pre_shift(load_as<int32_t>(source, index), word));
        value = (relu ? chip_max(value, 0) : value) * scale;
        if (to == Type::F16) return store_float(to, target, index, value);
        const int64_t offset = int64_t((word >> 37 & 0x1ff) ^ 0x100) - 0x100;
        const float rounded = std::clamp(std::rint(value), -256.0f, 255.0f);
        store_number(word >> 46 & 1 ? Type::I8 : Type::U8, target, index, rounded + offset,
                     AscendC::RoundMode::CAST_RINT);
    }

    static int32_t pre_shift(int32_t value, uint64_t word) {
        return word >> 36 & 1 ? std::clamp(value >> ((word >> 32 & 15) + 1), INT16_MIN, INT16_MAX) : value;
    }
};

const Quantisation& checked_mode(const Instruction& call, const Operand& to, const Operand& from, bool has_scales,
                                 QuantMode_t quantisation) {
    const Quantisation& mode = QUANTISATIONS[call.in_range("quantPre", quantisation, NoQuant, VREQ8)];
    if (!mode.from.has(from.type) || !mode.to.has(to.type) || (quantisation == NoQuant && from.type != to.type)) {
        call.fail(Rule::Type, "quantPre %s does not turn %s into %s", mode.name, type_name(from.type),
                  type_name(to.type));
    }
    if (mode.per_column && !has_scales) call.fail(Rule::Type, "quantPre %s needs a tensor of scales", mode.name);
    return mode;
}

Operand fixpipe_destination(Instruction& call, AnyView dst, bool row_major) {
    if (dst.global) return call.global("dst", *dst.global);
    const Operand to = call.local("dst", *dst.local, Hardware::L1);
    if (row_major || byte_width(to.type) == 4)
        call.fail(Rule::Type, "into L1 it writes only CFG_NZ, and no 32-bit type");
    return to;
}

// The vendor's call first moves the scales into the Fixpipe buffer, then barriers the pipe.
Bytes load_scales(const LocalView& scales, int64_t columns, Site site) {
    Instruction call("Fixpipe", PIPE_FIX, site);
    static Scratch buffer;
    const Bytes bytes = buffer.reserve(columns * 8);
    bytes.copy_from(call.local("cbufWorkspace", scales, Hardware::L1).read(0, columns * 8), columns * 8);
    call.core.clocks.order(PIPE_FIX, PIPE_FIX);
    return bytes;
}

}  // namespace

void fixpipe(AnyView dst, const LocalView& src, const LocalView* scales, AscendC::CO2Layout layout,
             const AscendC::FixpipeParamsV220& params, Site site) {
    const std::optional<Bytes> scale_bytes =
        scales ? std::optional(load_scales(*scales, params.nSize, site)) : std::nullopt;
    Instruction call("Fixpipe", PIPE_FIX, site);
    const bool row_major = layout == AscendC::CO2Layout::ROW_MAJOR;
    const Operand to = fixpipe_destination(call, dst, row_major), from = call.local("src", src, Hardware::L0C);
    const Quantisation& mode = checked_mode(call, to, from, scales, params.quantPre);
    if (params.isChannelSplit) call.fail(Rule::Unmodelled, "isChannelSplit");
    const Converter converter{
        call, mode, from.type, to.type, params.reluEn, params.deqScalar, mode.per_column ? scale_bytes : std::nullopt};

    const int64_t columns = call.field("nSize", params.nSize, 0, 4095),
                  rows = call.field("mSize", params.mSize, 0, row_major ? 8192 : 65535);
    if (!row_major && columns % 16 != 0)
        call.fail(Rule::Range, "nSize is %lld; CFG_NZ needs a multiple of 16", (long long)columns);
    const int64_t strip_pitch = call.field("srcStride", params.srcStride) * 64,
                  pitch = call.field("dstStride", params.dstStride, 1);
    const int64_t matrices = row_major ? call.field("ndNum", params.ndNum) : 1, width = byte_width(to.type);
    const int64_t source_matrix = call.field("srcNdStride", params.srcNdStride, 0, matrices > 1 ? 512 : 65535) * 1024;
    const int64_t target_matrix = call.field("dstNdStride", params.dstNdStride) * width;
    // In NZ, two strips of an 8-bit result merge into one of 32 columns; an odd last strip stays alone.
    const auto nz_offset = [&](int64_t row, int64_t column) {
        const int64_t strip_columns = width == 1 ? 32 : 16, strip = column / strip_columns;
        const int64_t present = std::min(strip_columns, columns - strip * strip_columns);
        return strip * pitch * BLOCK + (row * present + column % strip_columns) * width;
    };

    static Scratch scratch;
    const Bytes converted = scratch.reserve(64);
    for (int64_t matrix = 0; matrix < matrices; ++matrix) {
        for (int64_t column = 0; column < columns; column += 16) {
            const int64_t count = std::min<int64_t>(16, columns - column);
            const int64_t start = matrix * source_matrix + column / 16 * strip_pitch;
            shake_hands(call, params.unitFlag, from.address + start, rows * 64);
            const Bytes strip = from.read(start, rows * 64);
            for (int64_t row = 0; row < rows; ++row) {
                converter.convert(converted, strip + row * 64, column, count);
                const int64_t offset =
                    row_major ? matrix * target_matrix + (row * pitch + column) * width : nz_offset(row, column);
                dst.global ? to.store(offset, converted, count * width)
                           : to.write(offset, count * width).copy_from(converted, count * width);
            }
        }
    }
}

}  // namespace ascend_model
