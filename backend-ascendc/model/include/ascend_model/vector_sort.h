// Sorting. A record is 8 bytes: a score at its start, and a uint32_t index in its upper half.
#pragma once

#include "tensors.h"

namespace AscendC {

struct MrgSort4Info {
    MrgSort4Info() {}
    MrgSort4Info(const uint16_t lengths[4], bool suspends, uint16_t lists, uint16_t repeats)
        : elementLengths{lengths[0], lengths[1], lengths[2], lengths[3]},
          ifExhaustedSuspension(suspends),
          validBit(lists),
          repeatTimes(repeats) {}

    ascend_model::Field16 elementLengths[4] = {0, 0, 0, 0};
    bool ifExhaustedSuspension = false;
    ascend_model::Field16 validBit = 0;
    ascend_model::Field8 repeatTimes = 1;
};

template <typename T>
struct MrgSortSrcList {
    MrgSortSrcList() {}
    MrgSortSrcList(const LocalTensor<T>& first, const LocalTensor<T>& second, const LocalTensor<T>& third,
                   const LocalTensor<T>& fourth)
        : src1(first), src2(second), src3(third), src4(fourth) {}

    LocalTensor<T> src1, src2, src3, src4;
};

}  // namespace AscendC

namespace ascend_model {
void sort_runs(const LocalView& dst, const LocalView& scores, const LocalView& indices, int64_t repeats, Site site);
void merge_runs(const LocalView& dst, const LocalView (&lists)[4], const AscendC::MrgSort4Info& params, Site site);
}  // namespace ascend_model

namespace AscendC {

template <typename T>
void Sort32(const LocalTensor<T>& dst, const LocalTensor<T>& src0, const LocalTensor<uint32_t>& src1,
            int64_t repeatTime, ASCEND_SITE) {
    ascend_model::sort_runs(dst, src0, src1, repeatTime, site);
}

template <typename T>
void MrgSort(const LocalTensor<T>& dst, const MrgSortSrcList<T>& src, const MrgSort4Info& params, ASCEND_SITE) {
    ascend_model::merge_runs(dst, {src.src1, src.src2, src.src3, src.src4}, params, site);
}

}  // namespace AscendC
