// Compare and Select, which write and read one bit per lane.
#pragma once

#include "vector_lanes.h"

namespace AscendC {
enum class CMPMODE : uint8_t { LT, GT, EQ, LE, GE, NE };
enum class SELMODE : uint8_t { VSEL_CMPMASK_SPR, VSEL_TENSOR_SCALAR_MODE, VSEL_TENSOR_TENSOR_MODE };
}  // namespace AscendC

namespace ascend_model {
// The second operand is `b` if that is not null, else `scalar`.
void compare(const char* name, const LocalView& dst, const LocalView& a, const LocalView* b, Scalar scalar,
             AscendC::CMPMODE mode, const Lanes& lanes, Site site);
void select_lanes(const LocalView& dst, const LocalView& bits, const LocalView& a, const LocalView* b, Scalar scalar,
                  AscendC::SELMODE mode, const Lanes& lanes, Site site);
}  // namespace ascend_model

namespace AscendC {

// The last two arguments are how `src1` reaches the runtime.
#define ASCEND_COMPARE(Name, Second, Params, ...)                                                          \
    template <typename T, typename U>                                                                      \
    void Name(const LocalTensor<U>& dst, const LocalTensor<T>& src0, const Second& src1, CMPMODE cmpMode,  \
              int64_t count, ASCEND_SITE) {                                                                \
        ascend_model::compare(#Name, dst, src0, __VA_ARGS__, cmpMode, ascend_model::counted(count), site); \
    }                                                                                                      \
    template <typename T, typename U, bool isSetMask = true>                                               \
    void Name(const LocalTensor<U>& dst, const LocalTensor<T>& src0, const Second& src1, CMPMODE cmpMode,  \
              ascend_model::Mask mask, int64_t repeatTime, const Params& params, ASCEND_SITE) {            \
        ascend_model::compare(#Name, dst, src0, __VA_ARGS__, cmpMode,                                      \
                              ascend_model::repeated(mask, isSetMask, repeatTime, params), site);          \
    }
ASCEND_COMPARE(Compare, LocalTensor<T>, BinaryRepeatParams, &src1, {})
ASCEND_COMPARE(CompareScalar, T, UnaryRepeatParams, nullptr, ascend_model::Scalar(src1))
ASCEND_COMPARE(Compares, T, UnaryRepeatParams, nullptr, ascend_model::Scalar(src1))
#undef ASCEND_COMPARE

#define ASCEND_SELECT(Second, ...)                                                                                \
    template <typename T, typename U>                                                                             \
    void Select(const LocalTensor<T>& dst, const LocalTensor<U>& selMask, const LocalTensor<T>& src0,             \
                const Second& src1, SELMODE selMode, int64_t count, ASCEND_SITE) {                                \
        ascend_model::select_lanes(dst, selMask, src0, __VA_ARGS__, selMode, ascend_model::counted(count), site); \
    }                                                                                                             \
    template <typename T, typename U, bool isSetMask = true>                                                      \
    void Select(const LocalTensor<T>& dst, const LocalTensor<U>& selMask, const LocalTensor<T>& src0,             \
                const Second& src1, SELMODE selMode, ascend_model::Mask mask, int64_t repeatTime,                 \
                const BinaryRepeatParams& params, ASCEND_SITE) {                                                  \
        ascend_model::select_lanes(dst, selMask, src0, __VA_ARGS__, selMode,                                      \
                                   ascend_model::repeated(mask, isSetMask, repeatTime, params), site);            \
    }
ASCEND_SELECT(LocalTensor<T>, &src1, {})
ASCEND_SELECT(T, nullptr, ascend_model::Scalar(src1))
#undef ASCEND_SELECT

}  // namespace AscendC
