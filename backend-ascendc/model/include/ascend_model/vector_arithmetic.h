// Element-wise vector instructions and Cast.
#pragma once

#include "vector_lanes.h"

namespace AscendC {
enum class RoundMode : uint8_t { CAST_NONE, CAST_RINT, CAST_FLOOR, CAST_CEIL, CAST_ROUND, CAST_TRUNC, CAST_ODD };
}

namespace ascend_model {

enum class Operation : uint8_t {
    Add,
    Sub,
    Mul,
    Div,
    Max,
    Min,
    And,
    Or,
    MulAdd,
    FusedMulAdd,
    FusedMulAddRelu,
    AddRelu,
    SubRelu,
    LeakyRelu,
    ShiftLeft,
    ShiftRight,
    ShiftRightRounded,
    Exp,
    Ln,
    Sqrt,
    Rsqrt,
    Reciprocal,
    Abs,
    Relu,
    Not,
};

// The second operand is `b` if that is not null, else `scalar`, which unary operations ignore.
void elementwise(const char* name, Operation operation, const LocalView& dst, const LocalView& a, const LocalView* b,
                 Scalar scalar, const Lanes& lanes, Site site);
void cast(const LocalView& dst, const LocalView& src, AscendC::RoundMode mode, const Lanes& lanes, Site site);
void cast_scalar(void* dst, Type to, const void* src, Type from, AscendC::RoundMode mode, Site site);
void set_dequantisation_scale(float scale, Site site);

}  // namespace ascend_model

namespace AscendC {

#define ASCEND_ELEMENTWISE(Name, Op, a, b, scalar, lanes) \
    ascend_model::elementwise(#Name, ascend_model::Operation::Op, dst, a, b, scalar, ascend_model::lanes, site)

#define ASCEND_UNARY(Name)                                                                                       \
    template <typename T>                                                                                        \
    void Name(const LocalTensor<T>& dst, const LocalTensor<T>& src, int64_t count, ASCEND_SITE) {                \
        ASCEND_ELEMENTWISE(Name, Name, src, nullptr, {}, counted(count));                                        \
    }                                                                                                            \
    template <typename T, bool isSetMask = true>                                                                 \
    void Name(const LocalTensor<T>& dst, const LocalTensor<T>& src, ascend_model::Mask mask, int64_t repeatTime, \
              const UnaryRepeatParams& params, ASCEND_SITE) {                                                    \
        ASCEND_ELEMENTWISE(Name, Name, src, nullptr, {}, repeated(mask, isSetMask, repeatTime, params));         \
    }

// `Source` is the sources' element type, and what follows it lists the type parameters.
#define ASCEND_BINARY(Name, Op, Source, ...)                                                                \
    template <__VA_ARGS__>                                                                                  \
    void Name(const LocalTensor<T>& dst, const LocalTensor<Source>& src0, const LocalTensor<Source>& src1,  \
              int64_t count, ASCEND_SITE) {                                                                 \
        ASCEND_ELEMENTWISE(Name, Op, src0, &src1, {}, counted(count));                                      \
    }                                                                                                       \
    template <__VA_ARGS__, bool isSetMask = true>                                                           \
    void Name(const LocalTensor<T>& dst, const LocalTensor<Source>& src0, const LocalTensor<Source>& src1,  \
              ascend_model::Mask mask, int64_t repeatTime, const BinaryRepeatParams& params, ASCEND_SITE) { \
        ASCEND_ELEMENTWISE(Name, Op, src0, &src1, {}, repeated(mask, isSetMask, repeatTime, params));       \
    }

#define ASCEND_WITH_SCALAR(Name, Op, Source, ...)                                                             \
    template <__VA_ARGS__, bool isSetMask = true>                                                             \
    void Name(const LocalTensor<T>& dst, const LocalTensor<Source>& src, const Source& scalar, int64_t count, \
              ASCEND_SITE) {                                                                                  \
        ASCEND_ELEMENTWISE(Name, Op, src, nullptr, ascend_model::Scalar(scalar), counted(count, isSetMask));  \
    }                                                                                                         \
    template <__VA_ARGS__, bool isSetMask = true>                                                             \
    void Name(const LocalTensor<T>& dst, const LocalTensor<Source>& src, const Source& scalar,                \
              ascend_model::Mask mask, int64_t repeatTime, const UnaryRepeatParams& params, ASCEND_SITE) {    \
        ASCEND_ELEMENTWISE(Name, Op, src, nullptr, ascend_model::Scalar(scalar),                              \
                           repeated(mask, isSetMask, repeatTime, params));                                    \
    }

ASCEND_UNARY(Exp)
ASCEND_UNARY(Ln)
ASCEND_UNARY(Sqrt)
ASCEND_UNARY(Rsqrt)
ASCEND_UNARY(Reciprocal)
ASCEND_UNARY(Abs)
ASCEND_UNARY(Relu)
ASCEND_UNARY(Not)
ASCEND_BINARY(Add, Add, T, typename T)
ASCEND_BINARY(Sub, Sub, T, typename T)
ASCEND_BINARY(Mul, Mul, T, typename T)
ASCEND_BINARY(Div, Div, T, typename T)
ASCEND_BINARY(Max, Max, T, typename T)
ASCEND_BINARY(Min, Min, T, typename T)
ASCEND_BINARY(And, And, T, typename T)
ASCEND_BINARY(Or, Or, T, typename T)
ASCEND_BINARY(AddRelu, AddRelu, T, typename T)
ASCEND_BINARY(SubRelu, SubRelu, T, typename T)
ASCEND_BINARY(FusedMulAdd, FusedMulAdd, T, typename T)
ASCEND_BINARY(FusedMulAddRelu, FusedMulAddRelu, T, typename T)
ASCEND_BINARY(MulAddRelu, FusedMulAddRelu, T, typename T)
ASCEND_BINARY(MulAddDst, MulAdd, U, typename T, typename U)
ASCEND_WITH_SCALAR(Adds, Add, T, typename T)
ASCEND_WITH_SCALAR(Muls, Mul, T, typename T)
ASCEND_WITH_SCALAR(Maxs, Max, T, typename T)
ASCEND_WITH_SCALAR(Mins, Min, T, typename T)
ASCEND_WITH_SCALAR(LeakyRelu, LeakyRelu, T, typename T)
ASCEND_WITH_SCALAR(ShiftLeft, ShiftLeft, T, typename T)
ASCEND_WITH_SCALAR(ShiftRight, ShiftRight, T, typename T)
ASCEND_WITH_SCALAR(Axpy, MulAdd, U, typename T, typename U)

template <typename T, bool isSetMask = true>
void ShiftRight(const LocalTensor<T>& dst, const LocalTensor<T>& src, const T& scalar, ascend_model::Mask mask,
                int64_t repeatTime, const UnaryRepeatParams& params, bool roundEn, ASCEND_SITE) {
    if (!roundEn) return ShiftRight<T, isSetMask>(dst, src, scalar, mask, repeatTime, params, site);
    ASCEND_ELEMENTWISE(ShiftRight, ShiftRightRounded, src, nullptr, ascend_model::Scalar(scalar),
                       repeated(mask, isSetMask, repeatTime, params));
}

#undef ASCEND_WITH_SCALAR
#undef ASCEND_BINARY
#undef ASCEND_UNARY
#undef ASCEND_ELEMENTWISE

template <typename T, typename U>
void Cast(const LocalTensor<T>& dst, const LocalTensor<U>& src, RoundMode roundMode, int64_t count, ASCEND_SITE) {
    ascend_model::cast(dst, src, roundMode, ascend_model::counted(count), site);
}

template <typename T, typename U, bool isSetMask = true>
void Cast(const LocalTensor<T>& dst, const LocalTensor<U>& src, RoundMode roundMode, ascend_model::Mask mask,
          int64_t repeatTime, const UnaryRepeatParams& params, ASCEND_SITE) {
    ascend_model::cast(dst, src, roundMode, ascend_model::repeated(mask, isSetMask, repeatTime, params), site);
}

template <typename T, typename U, RoundMode roundMode>
U ScalarCast(T value, ASCEND_SITE) {
    U result;
    ascend_model::cast_scalar(&result, ascend_model::type_of<U>, &value, ascend_model::type_of<T>, roundMode, site);
    return result;
}

template <typename T, typename U, RoundMode roundMode>
U Cast(T value, ASCEND_SITE) {
    return ScalarCast<T, U, roundMode>(value, site);
}

inline void SetDeqScale(half scale, ASCEND_SITE) { ascend_model::set_dequantisation_scale(scale, site); }

}  // namespace AscendC
