// LoadData, LoadDataWithTranspose and InitConstValue: filling L1, L0A and L0B a fractal at a time.
#include "instruction.h"

namespace ascend_model {
namespace {

constexpr Types CUBE_INPUTS = {Type::I4,  Type::I8,   Type::U8,  Type::I16, Type::U16,
                               Type::F16, Type::BF16, Type::I32, Type::U32, Type::F32};

Operand cube_operand(Instruction& call, const LocalView& dst) {
    const Hardware memory = memory_of(dst, call.stamp.site);
    if (memory != Hardware::L0A && memory != Hardware::L0B)
        call.fail(Rule::Path, "dst is in %s and must be in L0A or L0B", memory_name(memory));
    call.require_type(dst.element_type, CUBE_INPUTS);
    return call.local("dst", dst, memory);
}

// Fills a fractal of 16 rows, taking element (row, column) from `source_of(row, column)`.
template <int64_t Width, typename Source>
void build_fractal(Bytes fractal, Source source_of) {
    for (int64_t row = 0; row < 16; ++row) {
        for (int64_t column = 0; column < BLOCK / Width; ++column) {
            (fractal + row * BLOCK + column * Width).copy_from(source_of(row, column), Width);
        }
    }
}

// Fractal `part` of the transpose of a square: two b8 fractals one above the other, one b16 fractal,
// or two b32 fractals side by side.
void transpose_square(Bytes fractal, Bytes square, int64_t width, int64_t part) {
    if (width == 1) {
        build_fractal<1>(fractal,
                         [&](int64_t row, int64_t column) { return square + column * BLOCK + 16 * part + row; });
    } else if (width == 2) {
        build_fractal<2>(fractal, [&](int64_t row, int64_t column) { return square + column * BLOCK + 2 * row; });
    } else {
        build_fractal<4>(fractal, [&](int64_t row, int64_t column) {
            return square + row / 8 * FRACTAL + (8 * part + column) * BLOCK + row % 8 * 4;
        });
    }
}

// The source index of a repeat: addrMode 1 walks backwards.
int64_t source_index(const Instruction& call, Field16 start, Field16 stride, Field8 mode, int64_t repeat) {
    const int64_t step = call.field("srcStride", stride) * (call.field("addrMode", mode, 0, 1) ? -1 : 1);
    return call.field("startIndex", start) + repeat * step;
}

}  // namespace

void load_fractals(const LocalView& dst, AnyView src, const AscendC::LoadData2DParams& params, Site site) {
    Instruction call("LoadData", src.global ? PIPE_MTE2 : PIPE_MTE1, site);
    const bool into_l1 = src.global && memory_of(dst, site) == Hardware::L1;
    const Operand to = into_l1 ? call.local("dst", dst, Hardware::L1) : cube_operand(call, dst);
    const Operand from = src.global ? call.global("src", *src.global) : call.local("src", *src.local, Hardware::L1);
    if (params.ifTranspose && (src.global || bit_width(to.type) != 16)) {
        call.fail(Rule::Type, "ifTranspose works only on 16-bit types from L1, and this is %s from %s",
                  type_name(to.type), memory_name(from.memory));
    }
    call.field("sid", params.sid, 0, 0);
    const int64_t pitch = 1 + call.field("dstGap", params.dstGap);
    for (int64_t repeat = 0; repeat < call.field("repeatTimes", params.repeatTimes); ++repeat) {
        const Bytes source = from.read(
            source_index(call, params.startIndex, params.srcStride, params.addrMode, repeat) * FRACTAL, FRACTAL);
        const Bytes target = to.write(repeat * pitch * FRACTAL, FRACTAL);
        params.ifTranspose ? transpose_square(target, source, 2, 0) : target.copy_from(source, FRACTAL);
    }
}

void load_transposed(const LocalView& dst, const LocalView& src, const AscendC::LoadData2dTransposeParams& params,
                     Site site) {
    Instruction call("LoadDataWithTranspose", PIPE_MTE1, site);
    const Operand to = cube_operand(call, dst), from = call.local("src", src, Hardware::L1);
    if (to.type == Type::I4) call.fail(Rule::Unmodelled, "transposing int4b_t");
    const int64_t width = byte_width(to.type), parts = width == 2 ? 1 : 2;
    const int64_t pitch = 1 + call.field("dstGap", params.dstGap),
                  part_pitch = 1 + call.field("dstFracGap", params.dstFracGap);
    for (int64_t repeat = 0; repeat < call.field("repeatTimes", params.repeatTimes); ++repeat) {
        const int64_t index = source_index(call, params.startIndex, params.srcStride, params.addrMode, repeat);
        const Bytes square = from.read(index * parts * FRACTAL, parts * FRACTAL);
        for (int64_t part = 0; part < parts; ++part) {
            transpose_square(to.write((repeat * pitch + part * part_pitch) * FRACTAL, FRACTAL), square, width, part);
        }
    }
}

void fill_constant(const LocalView& dst, const FillShape& shape, Scalar value, Site site) {
    const bool into_l1 = memory_of(dst, site) == Hardware::L1;
    Instruction call("InitConstValue", into_l1 ? PIPE_MTE2 : PIPE_MTE1, site);
    const Operand to = into_l1 ? call.local("dst", dst, Hardware::L1) : cube_operand(call, dst);
    call.require_type(to.type, WORDS);
    const int64_t unit = into_l1 ? BLOCK : FRACTAL;
    const int64_t length = call.field("blockNum", shape.blockNum, 0, 32767) * unit,
                  gap = call.field("dstGap", shape.dstGap, 0, 32767) * unit;
    for (int64_t repeat = 0; repeat < call.field("repeatTimes", shape.repeatTimes, 0, 32767); ++repeat) {
        to.write(repeat * (length + gap), length).fill(length, &value.bits, byte_width(to.type));
    }
}

}  // namespace ascend_model
