// How a vector call names its lanes: a count, or a mask with repeats and strides.
#pragma once

#include "tensors.h"

namespace AscendC {

enum class MaskMode : uint8_t { NORMAL, COUNTER };

constexpr uint64_t MASK_PLACEHOLDER = 0;
constexpr uint64_t MASK_PLACEHOLDER_LIST[2] = {0, 0};

// All strides are pitches in 32 B blocks.
struct UnaryRepeatParams {
    UnaryRepeatParams() {}
    UnaryRepeatParams(uint16_t dstBlock, uint16_t srcBlock, uint8_t dstRepeat, uint8_t srcRepeat)
        : dstBlkStride(dstBlock), srcBlkStride(srcBlock), dstRepStride(dstRepeat), srcRepStride(srcRepeat) {}

    ascend_model::Field16 dstBlkStride = 1, srcBlkStride = 1;
    ascend_model::Field8 dstRepStride = 8, srcRepStride = 8;
};

struct BinaryRepeatParams {
    BinaryRepeatParams() {}
    BinaryRepeatParams(uint8_t dstBlock, uint8_t src0Block, uint8_t src1Block, uint8_t dstRepeat, uint8_t src0Repeat,
                       uint8_t src1Repeat)
        : dstBlkStride(dstBlock),
          src0BlkStride(src0Block),
          src1BlkStride(src1Block),
          dstRepStride(dstRepeat),
          src0RepStride(src0Repeat),
          src1RepStride(src1Repeat) {}

    ascend_model::Field8 dstBlkStride = 1, src0BlkStride = 1, src1BlkStride = 1;
    ascend_model::Field8 dstRepStride = 8, src0RepStride = 8, src1RepStride = 8;
};

}  // namespace AscendC

namespace ascend_model {

// Either mask form: the first n lanes, or two words with a bit per lane.
struct Mask {
    bool bitwise;
    uint64_t low, high;

    Mask(uint64_t lanes) : bitwise(false), low(lanes), high(0) {}
    template <typename Word, typename = std::enable_if_t<std::is_same<const Word, const uint64_t>::value>>
    Mask(Word* words) : bitwise(true), low(words[0]), high(words[1]) {}
};

struct Strides {
    int64_t block, repeat;
};

struct Lanes {
    // The count form, whose operands are contiguous and whose count is in `mask`.
    bool counted;
    bool sets_mask;
    Mask mask;
    int64_t repeats;
    // Destination first.
    Strides strides[3];
    // The largest values that the call's stride fields hold.
    Strides limits;
};

Lanes counted(int64_t count, bool sets_mask = true);
Lanes repeated(Mask mask, bool sets_mask, int64_t repeats, const AscendC::UnaryRepeatParams& params);
Lanes repeated(Mask mask, bool sets_mask, int64_t repeats, const AscendC::BinaryRepeatParams& params);
Lanes repeated(Mask mask, bool sets_mask, int64_t repeats, Strides dst, Strides src, Strides limits);

void set_mask_mode(AscendC::MaskMode mode, Site site);
void set_mask_words(uint64_t high, uint64_t low, Site site);
void set_mask_length(Type type, AscendC::MaskMode mode, int64_t length, Site site);

}  // namespace ascend_model

namespace AscendC {

inline void SetMaskCount(ASCEND_SITE) { ascend_model::set_mask_mode(MaskMode::COUNTER, site); }
inline void SetMaskNorm(ASCEND_SITE) { ascend_model::set_mask_mode(MaskMode::NORMAL, site); }
inline void ResetMask(ASCEND_SITE) { ascend_model::set_mask_words(~uint64_t(0), ~uint64_t(0), site); }

template <typename T, MaskMode mode = MaskMode::NORMAL>
void SetVectorMask(uint64_t maskHigh, uint64_t maskLow, ASCEND_SITE) {
    ascend_model::set_mask_words(maskHigh, maskLow, site);
}

template <typename T, MaskMode mode = MaskMode::NORMAL>
void SetVectorMask(int32_t len, ASCEND_SITE) {
    ascend_model::set_mask_length(ascend_model::type_of<T>, mode, len, site);
}

}  // namespace AscendC
