// Vector instructions that fill or rearrange without arithmetic.
#pragma once

#include "vector_lanes.h"

namespace AscendC {

struct BrcbRepeatParams {
    BrcbRepeatParams() {}
    BrcbRepeatParams(uint16_t dstBlock, uint16_t dstRepeat) : dstBlkStride(dstBlock), dstRepStride(dstRepeat) {}

    ascend_model::Field16 dstBlkStride = 1, dstRepStride = 8;
};

// Despite their names, the first two are block pitches and the last two repeat pitches.
struct CopyRepeatParams {
    CopyRepeatParams() {}
    CopyRepeatParams(uint16_t dstBlock, uint16_t srcBlock, uint16_t dstRepeat, uint16_t srcRepeat)
        : dstStride(dstBlock), srcStride(srcBlock), dstRepeatSize(dstRepeat), srcRepeatSize(srcRepeat) {}

    ascend_model::Field16 dstStride = 1, srcStride = 1, dstRepeatSize = 8, srcRepeatSize = 8;
};

}  // namespace AscendC

namespace ascend_model {
void duplicate(const LocalView& dst, Scalar value, const Lanes& lanes, Site site);
void create_index(const LocalView& dst, Scalar first, const Lanes& lanes, Site site);
void copy_lanes(const LocalView& dst, const LocalView& src, const Lanes& lanes, Site site);
void gather(const LocalView& dst, const LocalView& src, const LocalView& offsets, int64_t base, const Lanes& lanes,
            Site site);
void broadcast_blocks(const LocalView& dst, const LocalView& src, int64_t repeats,
                      const AscendC::BrcbRepeatParams& params, Site site);
void transpose(const LocalView& dst, const LocalView& src, Site site);
}  // namespace ascend_model

namespace AscendC {

#define ASCEND_FILL(Name, function)                                                                                  \
    template <typename T>                                                                                            \
    void Name(const LocalTensor<T>& dst, const T& value, int64_t count, ASCEND_SITE) {                               \
        ascend_model::function(dst, ascend_model::Scalar(value), ascend_model::counted(count), site);                \
    }                                                                                                                \
    template <typename T, bool isSetMask = true>                                                                     \
    void Name(const LocalTensor<T>& dst, const T& value, ascend_model::Mask mask, int64_t repeatTime,                \
              int64_t dstBlkStride, int64_t dstRepStride, ASCEND_SITE) {                                             \
        const ascend_model::Lanes lanes =                                                                            \
            ascend_model::repeated(mask, isSetMask, repeatTime, {dstBlkStride, dstRepStride}, {1, 8}, {65535, 255}); \
        ascend_model::function(dst, ascend_model::Scalar(value), lanes, site);                                       \
    }
ASCEND_FILL(Duplicate, duplicate)
ASCEND_FILL(CreateVecIndex, create_index)
#undef ASCEND_FILL

template <typename T, bool isSetMask = true>
void Copy(const LocalTensor<T>& dst, const LocalTensor<T>& src, ascend_model::Mask mask, int64_t repeatTime,
          const CopyRepeatParams& params, ASCEND_SITE) {
    const ascend_model::Strides to{params.dstStride.wide, params.dstRepeatSize.wide};
    const ascend_model::Strides from{params.srcStride.wide, params.srcRepeatSize.wide};
    ascend_model::copy_lanes(dst, src, ascend_model::repeated(mask, isSetMask, repeatTime, to, from, {65535, 4095}),
                             site);
}

template <typename T>
void Gather(const LocalTensor<T>& dst, const LocalTensor<T>& src, const LocalTensor<uint32_t>& srcOffset,
            uint32_t srcBaseOffset, int64_t count, ASCEND_SITE) {
    ascend_model::gather(dst, src, srcOffset, srcBaseOffset, ascend_model::counted(count), site);
}

template <typename T>
void Gather(const LocalTensor<T>& dst, const LocalTensor<T>& src, const LocalTensor<uint32_t>& srcOffset,
            uint32_t srcBaseOffset, ascend_model::Mask mask, int64_t repeatTime, int64_t dstRepStride, ASCEND_SITE) {
    // The offsets are contiguous: four bytes for each lane of a repeat.
    const ascend_model::Strides offsets{1, 32 / sizeof(T)};
    ascend_model::gather(dst, src, srcOffset, srcBaseOffset,
                         ascend_model::repeated(mask, true, repeatTime, {1, dstRepStride}, offsets, {1, 65535}), site);
}

template <typename T>
void Brcb(const LocalTensor<T>& dst, const LocalTensor<T>& src, int64_t repeatTime, const BrcbRepeatParams& params,
          ASCEND_SITE) {
    ascend_model::broadcast_blocks(dst, src, repeatTime, params, site);
}

template <typename T>
void Transpose(const LocalTensor<T>& dst, const LocalTensor<T>& src, ASCEND_SITE) {
    ascend_model::transpose(dst, src, site);
}

}  // namespace AscendC
