// TransDataTo5HD, which transposes 16 blocks that may lie anywhere in UB.
#pragma once

#include "tensors.h"

namespace AscendC {

constexpr int NCHW_CONV_ADDR_LIST_SIZE = 16;

// The halves count for 8-bit elements only. Strides are pitches in 32 B blocks.
struct TransDataTo5HDParams {
    TransDataTo5HDParams() {}
    TransDataTo5HDParams(bool dstHigh, bool srcHigh, int64_t repeats, int64_t dstRepeat, int64_t srcRepeat)
        : dstHighHalf(dstHigh),
          srcHighHalf(srcHigh),
          repeatTimes(repeats),
          dstRepStride(dstRepeat),
          srcRepStride(srcRepeat) {}

    bool dstHighHalf = false, srcHighHalf = false;
    ascend_model::Field8 repeatTimes = 1;
    ascend_model::Field16 dstRepStride = 0, srcRepStride = 0;
};

}  // namespace AscendC

namespace ascend_model {
using BlockList = LocalView[AscendC::NCHW_CONV_ADDR_LIST_SIZE];
void transpose_blocks(const BlockList& dst, const BlockList& src, const AscendC::TransDataTo5HDParams& params,
                      Site site);
}  // namespace ascend_model

namespace AscendC {

template <typename T>
void TransDataTo5HD(const LocalTensor<T> (&dstList)[NCHW_CONV_ADDR_LIST_SIZE],
                    const LocalTensor<T> (&srcList)[NCHW_CONV_ADDR_LIST_SIZE], const TransDataTo5HDParams& params,
                    ASCEND_SITE) {
    ascend_model::BlockList dst, src;
    for (int i = 0; i < NCHW_CONV_ADDR_LIST_SIZE; ++i) dst[i] = dstList[i], src[i] = srcList[i];
    ascend_model::transpose_blocks(dst, src, params, site);
}

}  // namespace AscendC
