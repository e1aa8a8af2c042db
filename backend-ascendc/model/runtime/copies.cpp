// DataCopy and DataCopyPad.
#include "instruction.h"
#include "scheduler.h"

namespace ascend_model {
namespace {

struct Path {
    Hardware from, to;
    int pipe;
    // The bytes that blockLen and dstStride count in.
    int64_t unit;
};

constexpr Path COPY_PATHS[] = {
    {Hardware::GM, Hardware::UB, PIPE_MTE2, 32},     {Hardware::UB, Hardware::GM, PIPE_MTE3, 32},
    {Hardware::UB, Hardware::UB, PIPE_V, 32},        {Hardware::GM, Hardware::L1, PIPE_MTE2, 32},
    {Hardware::L1, Hardware::GM, PIPE_MTE3, 32},     {Hardware::L1, Hardware::BIAS, PIPE_MTE1, 64},
    {Hardware::L1, Hardware::FIXBUF, PIPE_FIX, 128},
};

const Path& find_path(AnyView dst, AnyView src, Site site) {
    const Hardware from = memory_of(src, site), to = memory_of(dst, site);
    for (const Path& path : COPY_PATHS) {
        if (path.from == from && path.to == to) return path;
    }
    fault(Rule::Path, site, "DataCopy: Atlas A2 has no such copy from %s to %s", memory_name(from), memory_name(to));
}

struct Rows {
    int64_t count, length, source_pitch, destination_pitch;
};

void check_copy_overlap(const Instruction& call, const Operand& dst, const Operand& src, const Rows& rows) {
    if (dst.memory != Hardware::UB || src.memory != Hardware::UB) return;
    if (dst.address == src.address && (rows.count == 1 || rows.source_pitch == rows.destination_pitch)) return;
    for (int64_t written = 0, read = 0; written < rows.count && read < rows.count;) {
        const int64_t to = dst.address + written * rows.destination_pitch,
                      from = src.address + read * rows.source_pitch;
        if (std::abs(to - from) < rows.length)
            call.fail(Rule::Overlap, "dst and src partly overlap at byte %lld of UB", (long long)std::max(to, from));
        ++(to < from ? written : read);
    }
}

void copy_rows(const Instruction& call, const Operand& dst, const Operand& src, const Rows& rows) {
    if (rows.length == 0) return;
    check_copy_overlap(call, dst, src, rows);
    for (int64_t row = 0; row < rows.count; ++row) {
        const Bytes source = src.read(row * rows.source_pitch, rows.length);
        if (dst.memory == Hardware::GM) {
            dst.store(row * rows.destination_pitch, source, rows.length);
        } else {
            dst.write(row * rows.destination_pitch, rows.length).copy_from(source, rows.length);
        }
    }
}

// The length counts source bytes, so a half bias takes twice as many in the table.
void copy_bias(const Instruction& call, const Operand& dst, const Operand& src, int64_t length) {
    const bool widens = src.type == Type::F16 && dst.type == Type::F32;
    if (!widens && (src.type != dst.type || !Types{Type::F32, Type::I32}.has(src.type))) {
        call.fail(Rule::Type, "the bias table does not take %s as %s", type_name(src.type), type_name(dst.type));
    }
    if (!widens) return copy_rows(call, dst, src, {1, length, 0, 0});
    const Bytes from = src.read(0, length), to = dst.write(0, 2 * length);
    for (int64_t i = 0; i < length / 2; ++i) {
        store_as(to.data, i, load_float(Type::F16, from.data, i));
        (to + 4 * i).mark(4, combined_taint(from.taint + 2 * i, 2));
    }
}

void copy_along(const Instruction& call, const Operand& dst, const Operand& src, const Rows& rows) {
    const bool table = dst.memory == Hardware::BIAS || dst.memory == Hardware::FIXBUF;
    if (table && rows.count > 1) call.fail(Rule::Unmodelled, "more than one row into %s", memory_name(dst.memory));
    if (dst.memory == Hardware::BIAS) return copy_bias(call, dst, src, rows.count * rows.length);
    if (dst.type != src.type)
        call.fail(Rule::Type, "it does not convert %s to %s", type_name(src.type), type_name(dst.type));
    copy_rows(call, dst, src, rows);
}

Rows unaligned_rows(const Instruction& call, const AscendC::DataCopyExtParams& params, Type type) {
    const Rows rows{call.field("blockCount", params.blockCount, 0, 4095),
                    call.field("blockLen", params.blockLen, 0, 2097151), call.field("srcStride", params.srcStride),
                    call.field("dstStride", params.dstStride)};
    if (rows.length % byte_width(type) != 0) {
        call.fail(Rule::Range, "blockLen is %lld bytes, which is not whole elements of %s", (long long)rows.length,
                  type_name(type));
    }
    return rows;
}

// What goes around each row, or nothing where the hardware leaves it arbitrary.
std::optional<Scalar> padding_value(const Instruction& call, const Padding& padding, int64_t width) {
    const int64_t left = call.field("leftPadding", padding.left), right = call.field("rightPadding", padding.right);
    call.in_range("the left padding in bytes", left * width, 0, BLOCK, Rule::Padding);
    call.in_range("the right padding in bytes", right * width, 0, BLOCK, Rule::Padding);
    if (width == 8 && padding.value.bits != 0) call.fail(Rule::Padding, "paddingValue must be 0 for a 64-bit type");
    if (left == 0 && right == 0) return std::nullopt;
    return padding.given ? padding.value : call.core.pad_value;
}

}  // namespace

void data_copy(AnyView dst, AnyView src, int64_t count, Site site) {
    const Path& path = find_path(dst, src, site);
    Instruction call("DataCopy", path.pipe, site);
    const Operand to = call.any("dst", dst), from = call.any("src", src);
    const int64_t bits = count * bit_width(from.type);
    if (bits % (8 * path.unit) != 0) {
        call.fail(Rule::WholeBlocks,
                  "%lld elements of %s are not a multiple of %lld bytes, and the rest would be dropped",
                  (long long)count, type_name(from.type), (long long)path.unit);
    }
    call.in_range("the length in blocks", bits / 8 / path.unit, 0, 65535);
    copy_along(call, to, from, {1, bits / 8, 0, 0});
}

void data_copy(AnyView dst, AnyView src, const AscendC::DataCopyParams& params, Site site) {
    const Path& path = find_path(dst, src, site);
    Instruction call("DataCopy", path.pipe, site);
    const int64_t length = call.field("blockLen", params.blockLen) * path.unit;
    const Rows rows{call.field("blockCount", params.blockCount, 0, 4095), length,
                    length + call.field("srcStride", params.srcStride) * BLOCK,
                    length + call.field("dstStride", params.dstStride) * path.unit};
    const Operand to = call.any("dst", dst), from = call.any("src", src);
    copy_along(call, to, from, rows);
}

void copy_nd_to_nz(const LocalView& dst, const GlobalView& src, const AscendC::Nd2NzParams& params, Site site) {
    Instruction call("DataCopy", PIPE_MTE2, site);
    const Operand to = call.local("dst", dst, Hardware::L1), from = call.global("src", src);
    // For int4b_t every length counts pairs of elements.
    const int64_t width = byte_width(to.type);
    if (width > 4) call.require_type(to.type, {});
    const int64_t matrices = call.field("ndNum", params.ndNum, 0, 4095),
                  rows = call.field("nValue", params.nValue, 0, 16384);
    const int64_t length = call.field("dValue", params.dValue) * width;
    if (matrices == 0 || rows == 0 || length == 0) return;
    const int64_t source_matrix = call.field("srcNdMatrixStride", params.srcNdMatrixStride) * width;
    const int64_t source_row = call.field("srcDValue", params.srcDValue, 1) * width;
    const int64_t strip_pitch = call.field("dstNzC0Stride", params.dstNzC0Stride, 1, 16384) * BLOCK;
    const int64_t row_pitch = call.field("dstNzNStride", params.dstNzNStride, 1, 16384) * BLOCK;
    const int64_t matrix_pitch = call.field("dstNzMatrixStride", params.dstNzMatrixStride) * width;
    if (matrices > 1 && matrix_pitch % BLOCK != 0)
        call.fail(Rule::Alignment, "dstNzMatrixStride is not a multiple of 32 bytes");

    const int64_t strips = ceil_div(length, BLOCK);
    const int64_t span = (matrices - 1) * matrix_pitch + (strips - 1) * strip_pitch + (rows - 1) * row_pitch + BLOCK;
    to.require(span, Rule::Bounds);
    std::vector<bool> filled(span / BLOCK);
    for (int64_t matrix = 0; matrix < matrices; ++matrix) {
        for (int64_t row = 0; row < rows; ++row) {
            const Bytes source = from.read(matrix * source_matrix + row * source_row, length);
            for (int64_t strip = 0; strip < strips; ++strip) {
                const int64_t offset = matrix * matrix_pitch + strip * strip_pitch + row * row_pitch;
                const Bytes block = to.write(offset, BLOCK);
                const int64_t used = std::min(BLOCK, length - strip * BLOCK);
                const uint8_t zero = 0;
                block.copy_from(source + strip * BLOCK, used);
                if (used < BLOCK) (block + used).fill(BLOCK - used, &zero, 1);
                if (filled[offset / BLOCK])
                    block.poison(BLOCK, new_taint("rows of this copy that land on each other", site));
                filled[offset / BLOCK] = true;
            }
        }
    }
}

void load_padded(const LocalView& dst, const GlobalView& src, const AscendC::DataCopyExtParams& params,
                 const Padding& padding, Site site) {
    Instruction call("DataCopyPad", PIPE_MTE2, site);
    const Operand to = call.local("dst", dst, Hardware::UB), from = call.global("src", src);
    const Rows gaps = unaligned_rows(call, params, to.type);
    const int64_t width = byte_width(to.type);
    const std::optional<Scalar> value = padding_value(call, padding, width);
    const int64_t left = padding.left.wide * width, end = left + gaps.length;
    const int64_t row_bytes = round_up(end + padding.right.wide * width, BLOCK);
    const Taint filler =
        value || row_bytes == gaps.length ? 0 : new_taint("the filler after a row of this DataCopyPad", site);
    const auto pad = [&](Bytes bytes, int64_t count) {
        value ? bytes.fill(count, &value->bits, width) : bytes.poison(count, filler);
    };
    for (int64_t row = 0; row < gaps.count && gaps.length > 0; ++row) {
        const Bytes source = from.read(row * (gaps.length + gaps.source_pitch), gaps.length);
        const Bytes target = to.write(row * (row_bytes + gaps.destination_pitch * BLOCK), row_bytes);
        pad(target, left);
        (target + left).copy_from(source, gaps.length);
        pad(target + end, row_bytes - end);
    }
}

void store_unaligned(const GlobalView& dst, const LocalView& src, const AscendC::DataCopyExtParams& params, Site site) {
    Instruction call("DataCopyPad", PIPE_MTE3, site);
    const Operand to = call.global("dst", dst), from = call.local("src", src, Hardware::UB);
    const Rows gaps = unaligned_rows(call, params, to.type);
    copy_rows(call, to, from,
              {gaps.count, gaps.length, round_up(gaps.length, BLOCK) + gaps.source_pitch * BLOCK,
               gaps.length + gaps.destination_pitch});
}

AscendC::DataCopyExtParams extend_params(const AscendC::DataCopyParams& params, Site site) {
    const Instruction call("DataCopyPad", PIPE_S, site);
    return {uint16_t(call.field("blockCount", params.blockCount)), uint32_t(call.field("blockLen", params.blockLen)),
            uint32_t(call.field("srcStride", params.srcStride)), uint32_t(call.field("dstStride", params.dstStride)),
            0};
}

void set_pad_value(Scalar value, Site site) { current_core(site).pad_value = value; }

}  // namespace ascend_model
