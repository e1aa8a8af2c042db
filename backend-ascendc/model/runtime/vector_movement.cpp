// Duplicate, CreateVecIndex, Copy, Gather, Brcb and Transpose.
#include "flags.h"
#include "vector_call.h"

namespace ascend_model {
namespace {

void refuse_overlap(const Instruction& call, const Operand& dst, int64_t offset, int64_t count, const Operand& src,
                    int64_t source_offset, int64_t source_count) {
    const int64_t to = dst.address + offset, from = src.address + source_offset;
    if (to < from + source_count && from < to + count) {
        call.fail(Rule::Overlap, "dst and %s overlap at byte %lld of UB", src.role, (long long)std::max(to, from));
    }
}

// The scalar unit writes the first block, from which the vector unit derives the rest.
void seed_index(const LocalView& dst, const Lanes& lanes, Site site) {
    Instruction call("CreateVecIndex", PIPE_S, site);
    const Operand to = call.local("dst", dst, Hardware::UB);
    const int64_t width = byte_width(to.type);
    for (int64_t lane = 0; lane < BLOCK / width; ++lane) {
        if (lanes.mask.bitwise ? lanes.mask.low >> lane & 1 : uint64_t(lane) < lanes.mask.low)
            to.write(lane * width, width);
    }
}

}  // namespace

void duplicate(const LocalView& dst, Scalar value, const Lanes& lanes, Site site) {
    VectorCall call("Duplicate", lanes, dst.element_type, site);
    const VectorOperand to = call.operand("dst", dst, 0);
    call.require_type(to.type, WORDS);
    to.require(call.reach(to), Rule::Bounds);
    call.scatter(to, call.splat(value, to.type, 0));
}

void create_index(const LocalView& dst, Scalar first, const Lanes& lanes, Site site) {
    if (lanes.repeats == 0) return;
    seed_index(dst, lanes, site);
    internal_flag_pair(HardEvent::S_V, site);
    VectorCall call("CreateVecIndex", lanes, dst.element_type, site);
    const VectorOperand to = call.operand("dst", dst, 0);
    call.require_type(to.type, VECTOR_NUMBERS);
    to.require(call.reach(to), Rule::Bounds);
    const Bytes result = call.splat({}, to.type, 0);
    call.for_each_lane([&](int64_t repeat, int64_t lane, int64_t index) {
        const int64_t step = repeat * call.lanes_per_repeat + lane;
        if (is_float(to.type)) return store_float(to.type, result.data, index, load_float(to.type, &first.bits) + step);
        store_integer(to.type, result.data, index, load_integer(to.type, &first.bits) + step);
    });
    call.scatter(to, result);
}

void copy_lanes(const LocalView& dst, const LocalView& src, const Lanes& lanes, Site site) {
    VectorCall call("Copy", lanes, dst.element_type, site);
    call.count_within_repeats();
    const VectorOperand to = call.operand("dst", dst, 0), from = call.operand("src", src, 1);
    call.require_type(to.type, WORDS);
    call.check_overlap(to, from, Overlap::InPlace);
    call.scatter(to, call.gather(from, 1));
}

void gather(const LocalView& dst, const LocalView& src, const LocalView& offsets, int64_t base, const Lanes& lanes,
            Site site) {
    VectorCall call("Gather", lanes, dst.element_type, site);
    const VectorOperand to = call.operand("dst", dst, 0), places = call.operand("srcOffset", offsets, 1);
    const Operand from = call.local("src", src, Hardware::UB);
    call.require_type(to.type, WORDS);
    call.check_overlap(to, places, Overlap::None);
    const int64_t width = byte_width(to.type), written = call.reach(to);
    if (base % width != 0)
        call.fail(Rule::Gather, "srcBaseOffset is %lld bytes, which is not whole elements", (long long)base);
    const Bytes positions = call.gather(places, 1), result = call.reserve(to.type, 0);
    for (int64_t i = 0; i < call.active_lanes(); ++i) {
        if (const Taint taint = combined_taint(positions.taint + 4 * i, 4)) {
            report_undefined(taint, at(site, "Gather takes an address from an undefined offset"));
        }
        const int64_t offset = base + load_as<uint32_t>(positions.data, i);
        if (offset % width != 0 || offset + width > from.extent) {
            call.fail(Rule::Gather, "lane %lld reads at byte %lld of src, which has %lld bytes in elements of %lld",
                      (long long)i, (long long)offset, (long long)from.extent, (long long)width);
        }
        refuse_overlap(call, to, 0, written, from, offset, width);
        (result + i * width).copy_from(from.read(offset, width), width);
    }
    call.scatter(to, result);
}

void broadcast_blocks(const LocalView& dst, const LocalView& src, int64_t repeats,
                      const AscendC::BrcbRepeatParams& params, Site site) {
    Instruction call("Brcb", PIPE_V, site);
    const Operand to = call.local("dst", dst, Hardware::UB), from = call.local("src", src, Hardware::UB);
    call.require_type(to.type, WORDS);
    const int64_t width = byte_width(to.type), count = 8 * call.in_range("repeatTime", repeats, 0, 255);
    const int64_t block_pitch = call.field("dstBlkStride", params.dstBlkStride),
                  repeat_pitch = call.field("dstRepStride", params.dstRepStride);
    from.require(count * width, Rule::BitsAndSources);
    const Bytes source = from.read(0, count * width);
    for (int64_t i = 0; i < count; ++i) {
        const int64_t offset = (i / 8 * repeat_pitch + i % 8 * block_pitch) * BLOCK;
        refuse_overlap(call, to, offset, BLOCK, from, 0, count * width);
        const Bytes block = to.write(offset, BLOCK);
        block.fill(BLOCK, source.data + i * width, width);
        block.mark(BLOCK, combined_taint(source.taint + i * width, width));
    }
}

void transpose(const LocalView& dst, const LocalView& src, Site site) {
    Instruction call("Transpose", PIPE_V, site);
    const Operand to = call.local("dst", dst, Hardware::UB), from = call.local("src", src, Hardware::UB);
    call.require_type(to.type, {Type::F16, Type::I16, Type::U16});
    to.require(FRACTAL, Rule::Gather);
    from.require(FRACTAL, Rule::Gather);
    if (to.address != from.address) refuse_overlap(call, to, 0, FRACTAL, from, 0, FRACTAL);
    static Scratch scratch;
    const Bytes tile = scratch.reserve(FRACTAL);
    tile.copy_from(from.read(0, FRACTAL), FRACTAL);
    const Bytes result = to.write(0, FRACTAL);
    for (int64_t i = 0; i < 256; ++i) (result + 2 * i).copy_from(tile + 2 * (i % 16 * 16 + i / 16), 2);
}

}  // namespace ascend_model
