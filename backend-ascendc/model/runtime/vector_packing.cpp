// GatherMask and Gatherb.
#include "vector_call.h"

namespace ascend_model {
namespace {

// The built-in patterns 1 to 7, as a bit for each of four lanes.
constexpr uint8_t LANE_PATTERNS[] = {0b0101, 0b1010, 0b0001, 0b0010, 0b0100, 0b1000, 0b1111};

bool bit_is_set(const Operand& bits, int64_t start, int64_t lane) {
    const Bytes byte = bits.read(start + lane / 8, 1);
    if (*byte.taint >> lane % 8 & 1) {
        report_undefined(*byte.taint, at(bits.call->stamp.site, "GatherMask chooses a lane by an undefined bit"));
    }
    return *byte.data >> lane % 8 & 1;
}

}  // namespace

int64_t pack_lanes(const LocalView& dst, const LocalView& src, LanePattern pattern, bool counting, int64_t lanes,
                   const AscendC::GatherMaskParams& params, Site site) {
    Instruction call("GatherMask", PIPE_V, site);
    const Operand to = call.local("dst", dst, Hardware::UB);
    const VectorOperand from{call.local("src0", src, Hardware::UB),
                             {call.field("src0BlockStride", params.src0BlockStride),
                              call.field("src0RepeatStride", params.src0RepeatStride)}};
    call.require_type(to.type, WORDS);
    const int64_t width = byte_width(to.type), bits_pitch = call.field("src1RepeatStride", params.src1RepeatStride);
    // The vendor's call leaves its `mask` argument in the mask register, and the mode normal.
    call.core.mask = {false, uint64_t(call.in_range("mask", lanes, counting, UINT32_MAX, Rule::Mask)), 0, site};
    if (!counting) lanes = REPEAT / width;
    std::optional<Operand> bits;
    if (pattern.bits) bits = call.local("src1Pattern", *pattern.bits, Hardware::UB);
    const uint8_t fixed = bits ? 0 : LANE_PATTERNS[call.in_range("src1Pattern", pattern.number, 1, 7) - 1];

    int64_t kept = 0;
    for (int64_t repeat = 0; repeat < call.field("repeatTimes", params.repeatTimes); ++repeat) {
        for (int64_t lane = 0; lane < lanes; ++lane) {
            if (!(bits ? bit_is_set(*bits, repeat * bits_pitch * BLOCK, lane) : fixed >> lane % 4 & 1)) continue;
            const int64_t source = from.offset_of(repeat, lane), distance = from.address + source - to.address;
            if (distance >= 0 && distance < kept * width) {
                call.fail(Rule::Overlap, "it reads byte %lld of UB after writing it",
                          (long long)(to.address + distance));
            }
            const Bytes element = from.read(source, width), target = to.write(kept++ * width, width);
            if (target.data != element.data) target.copy_from(element, width);
        }
    }
    return kept;
}

void gather_blocks(const LocalView& dst, const LocalView& src, const LocalView& offsets, int64_t repeats,
                   const AscendC::GatherRepeatParams& params, Site site) {
    Instruction call("Gatherb", PIPE_V, site);
    const Operand to = call.local("dst", dst, Hardware::UB), from = call.local("src", src, Hardware::UB);
    call.require_type(to.type, {Type::U16, Type::U32});
    const int64_t count = 8 * call.in_range("repeatTime", repeats, 0, 255);
    const int64_t block_pitch = std::max<int64_t>(call.field("dstBlkStride", params.dstBlkStride), 1),
                  repeat_pitch = call.field("dstRepStride", params.dstRepStride);
    const auto place_of = [&](int64_t block) { return (block / 8 * repeat_pitch + block % 8 * block_pitch) * BLOCK; };
    const Bytes positions = call.local("offset", offsets, Hardware::UB).read(0, 4 * count);
    for (int64_t i = 0; i < count; ++i) {
        if (const Taint taint = combined_taint(positions.taint + 4 * i, 4)) {
            report_undefined(taint, at(site, "Gatherb takes an address from an undefined offset"));
        }
        const int64_t offset = load_as<uint32_t>(positions.data, i), distance = from.address + offset - to.address;
        if (offset % BLOCK != 0 || offset + BLOCK > from.extent) {
            call.fail(Rule::Gather, "offset %lld is %lld, which is not a block of src", (long long)i,
                      (long long)offset);
        }
        if (distance >= 0 && distance <= place_of(count - 1)) call.fail(Rule::Overlap, "dst and src overlap");
        to.write(place_of(i), BLOCK).copy_from(from.read(offset, BLOCK), BLOCK);
    }
}

}  // namespace ascend_model
