// Reductions: of each repeat, of each block, and of a whole tensor.
#pragma once

#include "vector_lanes.h"

namespace AscendC {
enum class ReduceType : uint8_t { SUM, MAX, MIN };
enum class ReduceOrder : uint8_t { ORDER_VALUE_INDEX, ORDER_INDEX_VALUE, ORDER_ONLY_VALUE, ORDER_ONLY_INDEX };
}  // namespace AscendC

namespace ascend_model {

struct Reduction {
    const char* name;
    AscendC::ReduceType type;
    const LocalView& dst;
    const LocalView& src;
    Lanes lanes;
    Site site;
};

// The destination's repeat stride counts results, not blocks.
inline Lanes reduced(Mask mask, bool sets_mask, int64_t repeats, int64_t dst_repeat, Strides src) {
    return repeated(mask, sets_mask, repeats, {1, dst_repeat}, src, {65535, 65535});
}

void reduce_repeats(const Reduction& reduction, AscendC::ReduceOrder order);
void reduce_blocks(const Reduction& reduction);
void reduce_pairs(const Reduction& reduction);
void reduce_tensor(const Reduction& reduction, const LocalView& scratch, bool with_index);
float repeat_sum(Type type, Site site);

}  // namespace ascend_model

namespace AscendC {

#define ASCEND_STRIDES int32_t dstRepStride, int32_t srcBlkStride, int32_t srcRepStride
#define ASCEND_REDUCTION(Name, type)                                                                 \
    {#Name,                                                                                          \
     type,                                                                                           \
     dst,                                                                                            \
     src,                                                                                            \
     ascend_model::reduced(mask, isSetMask, repeatTime, dstRepStride, {srcBlkStride, srcRepStride}), \
     site}

template <ReduceType type, typename T, typename U, bool isSetMask = true>
void ReduceRepeat(const LocalTensor<T>& dst, const LocalTensor<U>& src, ascend_model::Mask mask, int32_t repeatTime,
                  ASCEND_STRIDES, ReduceOrder order = ReduceOrder::ORDER_VALUE_INDEX, ASCEND_SITE) {
    ascend_model::reduce_repeats(ASCEND_REDUCTION(ReduceRepeat, type), order);
}

template <ReduceType type, typename T, typename U, bool isSetMask = true>
void ReduceDataBlock(const LocalTensor<T>& dst, const LocalTensor<U>& src, ascend_model::Mask mask, int32_t repeatTime,
                     ASCEND_STRIDES, ASCEND_SITE) {
    ascend_model::reduce_blocks(ASCEND_REDUCTION(ReduceDataBlock, type));
}

template <typename T, bool isSetMask = true>
void WholeReduceSum(const LocalTensor<T>& dst, const LocalTensor<T>& src, ascend_model::Mask mask, int32_t repeatTime,
                    ASCEND_STRIDES, ASCEND_SITE) {
    ascend_model::reduce_repeats(ASCEND_REDUCTION(WholeReduceSum, ReduceType::SUM), ReduceOrder::ORDER_ONLY_VALUE);
}

template <ReduceType type, typename T, typename U, bool isSetMask = true>
void ReducePairElem(const LocalTensor<T>& dst, const LocalTensor<U>& src, ascend_model::Mask mask, int32_t repeatTime,
                    ASCEND_STRIDES, ASCEND_SITE) {
    static_assert(type == ReduceType::SUM, "pairs are only summed");
    ascend_model::reduce_pairs(ASCEND_REDUCTION(ReducePairElem, type));
}

template <typename T, bool isSetMask = true>
void PairReduceSum(const LocalTensor<T>& dst, const LocalTensor<T>& src, int32_t repeatTime, ascend_model::Mask mask,
                   ASCEND_STRIDES, ASCEND_SITE) {
    ascend_model::reduce_pairs(ASCEND_REDUCTION(PairReduceSum, ReduceType::SUM));
}

// The older block reductions take the repeats before the mask.
#define ASCEND_BLOCK_REDUCE(Name, TYPE)                                                                          \
    template <typename T, bool isSetMask = true>                                                                 \
    void Name(const LocalTensor<T>& dst, const LocalTensor<T>& src, int32_t repeatTime, ascend_model::Mask mask, \
              ASCEND_STRIDES, ASCEND_SITE) {                                                                     \
        ascend_model::reduce_blocks(ASCEND_REDUCTION(Name, ReduceType::TYPE));                                   \
    }
ASCEND_BLOCK_REDUCE(BlockReduceSum, SUM)
ASCEND_BLOCK_REDUCE(BlockReduceMax, MAX)
ASCEND_BLOCK_REDUCE(BlockReduceMin, MIN)

#define ASCEND_TENSORS const LocalTensor<T>&dst, const LocalTensor<T>&src, const LocalTensor<T>&sharedTmpBuffer

template <typename T, bool isSetMask = true>
void ReduceSum(ASCEND_TENSORS, int32_t count, ASCEND_SITE) {
    const ascend_model::Lanes lanes = ascend_model::counted(count, isSetMask);
    ascend_model::reduce_tensor({"ReduceSum", ReduceType::SUM, dst, src, lanes, site}, sharedTmpBuffer, false);
}

template <typename T>
void ReduceSum(ASCEND_TENSORS, ascend_model::Mask mask, int32_t repeatTime, int32_t srcRepStride, ASCEND_SITE) {
    const ascend_model::Lanes lanes = ascend_model::reduced(mask, true, repeatTime, 1, {1, srcRepStride});
    ascend_model::reduce_tensor({"ReduceSum", ReduceType::SUM, dst, src, lanes, site}, sharedTmpBuffer, false);
}

// The result of the last ReduceSum in the count form.
template <typename T>
T GetReduceRepeatSumSpr(ASCEND_SITE) {
    return T(ascend_model::repeat_sum(ascend_model::type_of<T>, site));
}

// Its name before CANN 9.
template <typename T>
T GetAccVal(ASCEND_SITE) {
    return GetReduceRepeatSumSpr<T>(site);
}

#define ASCEND_EXTREMUM(Whole, Name, TYPE)                                                                        \
    template <typename T, bool isSetMask = true>                                                                  \
    void Whole(const LocalTensor<T>& dst, const LocalTensor<T>& src, ascend_model::Mask mask, int32_t repeatTime, \
               ASCEND_STRIDES, ReduceOrder order = ReduceOrder::ORDER_VALUE_INDEX, ASCEND_SITE) {                 \
        ascend_model::reduce_repeats(ASCEND_REDUCTION(Whole, ReduceType::TYPE), order);                           \
    }                                                                                                             \
    template <typename T>                                                                                         \
    void Name(ASCEND_TENSORS, int32_t count, bool calIndex = false, ASCEND_SITE) {                                \
        const ascend_model::Lanes lanes = ascend_model::counted(count);                                           \
        ascend_model::reduce_tensor({#Name, ReduceType::TYPE, dst, src, lanes, site}, sharedTmpBuffer, calIndex); \
    }                                                                                                             \
    template <typename T>                                                                                         \
    void Name(ASCEND_TENSORS, ascend_model::Mask mask, int32_t repeatTime, int32_t srcRepStride,                  \
              bool calIndex = false, ASCEND_SITE) {                                                               \
        const ascend_model::Lanes lanes = ascend_model::reduced(mask, true, repeatTime, 1, {1, srcRepStride});    \
        ascend_model::reduce_tensor({#Name, ReduceType::TYPE, dst, src, lanes, site}, sharedTmpBuffer, calIndex); \
    }
ASCEND_EXTREMUM(WholeReduceMax, ReduceMax, MAX)
ASCEND_EXTREMUM(WholeReduceMin, ReduceMin, MIN)

#undef ASCEND_EXTREMUM
#undef ASCEND_TENSORS
#undef ASCEND_BLOCK_REDUCE
#undef ASCEND_REDUCTION
#undef ASCEND_STRIDES

}  // namespace AscendC
