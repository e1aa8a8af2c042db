// Vector instructions that pack chosen lanes or blocks together.
#pragma once

#include "vector_lanes.h"

namespace AscendC {

// All strides are pitches in 32 B blocks.
struct GatherMaskParams {
    GatherMaskParams() {}
    GatherMaskParams(uint8_t srcBlock, uint16_t repeats, uint16_t srcRepeat, uint8_t patternRepeat)
        : src0BlockStride(srcBlock),
          src1RepeatStride(patternRepeat),
          repeatTimes(repeats),
          src0RepeatStride(srcRepeat) {}

    ascend_model::Field8 src0BlockStride = 1, src1RepeatStride = 8;
    ascend_model::Field16 repeatTimes = 0, src0RepeatStride = 8;
};

struct GatherRepeatParams {
    GatherRepeatParams() {}
    GatherRepeatParams(uint8_t dstBlock, uint8_t dstRepeat) : dstBlkStride(dstBlock), dstRepStride(dstRepeat) {}

    ascend_model::Field8 dstBlkStride = 1;
    ascend_model::Field16 dstRepStride = 8;
};

}  // namespace AscendC

namespace ascend_model {

// Which lanes GatherMask keeps: those whose bit is set in `bits`, or without that the built-in pattern `number`.
struct LanePattern {
    const LocalView* bits;
    int64_t number;
};

// Each repeat has `lanes` lanes if `counting`, else 256 bytes of them. Returns how many were kept.
int64_t pack_lanes(const LocalView& dst, const LocalView& src, LanePattern pattern, bool counting, int64_t lanes,
                   const AscendC::GatherMaskParams& params, Site site);
void gather_blocks(const LocalView& dst, const LocalView& src, const LocalView& offsets, int64_t repeats,
                   const AscendC::GatherRepeatParams& params, Site site);

}  // namespace ascend_model

namespace AscendC {

template <typename T, typename U>
void GatherMask(const LocalTensor<T>& dst, const LocalTensor<T>& src0, const LocalTensor<U>& src1Pattern,
                bool reduceMode, int64_t mask, const GatherMaskParams& params, uint64_t& rsvdCnt, ASCEND_SITE) {
    static_assert(std::is_unsigned<U>::value && sizeof(U) == sizeof(T), "the pattern is unsigned and as wide as T");
    rsvdCnt = ascend_model::pack_lanes(dst, src0, {&src1Pattern, 0}, reduceMode, mask, params, site);
}

template <typename T>
void GatherMask(const LocalTensor<T>& dst, const LocalTensor<T>& src0, int64_t src1Pattern, bool reduceMode,
                int64_t mask, const GatherMaskParams& params, uint64_t& rsvdCnt, ASCEND_SITE) {
    rsvdCnt = ascend_model::pack_lanes(dst, src0, {nullptr, src1Pattern}, reduceMode, mask, params, site);
}

template <typename T>
void Gatherb(const LocalTensor<T>& dst, const LocalTensor<T>& src, const LocalTensor<uint32_t>& offset,
             int64_t repeatTime, const GatherRepeatParams& params, ASCEND_SITE) {
    ascend_model::gather_blocks(dst, src, offset, repeatTime, params, site);
}

}  // namespace AscendC
