// Fixpipe, which carries results out of L0C.
#pragma once

#include "copies.h"

namespace AscendC {

enum class CO2Layout : uint8_t { NZ, ROW_MAJOR };

struct FixpipeConfig {
    CO2Layout format;
};

inline constexpr FixpipeConfig CFG_NZ = {CO2Layout::NZ};
inline constexpr FixpipeConfig CFG_ROW_MAJOR = {CO2Layout::ROW_MAJOR};

struct FixpipeParamsV220 {
    FixpipeParamsV220() {}
    FixpipeParamsV220(uint16_t columns, uint16_t rows, uint16_t sourcePitch, uint32_t destinationPitch, bool relu)
        : nSize(columns), mSize(rows), srcStride(sourcePitch), dstStride(destinationPitch), reluEn(relu) {}
    FixpipeParamsV220(uint16_t columns, uint16_t rows, uint16_t sourcePitch, uint32_t destinationPitch, bool relu,
                      QuantMode_t conversion, int64_t scale, uint16_t matrices, uint16_t sourceMatrixPitch,
                      uint16_t destinationMatrixPitch, uint8_t unit, bool splitChannels = false)
        : nSize(columns),
          mSize(rows),
          srcStride(sourcePitch),
          dstStride(destinationPitch),
          reluEn(relu),
          quantPre(conversion),
          deqScalar(scale),
          ndNum(matrices),
          srcNdStride(sourceMatrixPitch),
          dstNdStride(destinationMatrixPitch),
          unitFlag(unit),
          isChannelSplit(splitChannels) {}

    ascend_model::Field16 nSize = 0, mSize = 0, srcStride = 0;
    ascend_model::Field32 dstStride = 0;
    bool reluEn = false;
    QuantMode_t quantPre = NoQuant;
    uint64_t deqScalar = 0;
    ascend_model::Field16 ndNum = 1, srcNdStride = 0, dstNdStride = 0;
    ascend_model::Field8 unitFlag = 0;
    bool isChannelSplit = false;
};

}  // namespace AscendC

namespace ascend_model {
void fixpipe(AnyView dst, const LocalView& src, const LocalView* scales, AscendC::CO2Layout layout,
             const AscendC::FixpipeParamsV220& params, Site site);
}

namespace AscendC {

#define ASCEND_FIXPIPE(Destination)                                                                                    \
    template <typename T, typename U, const FixpipeConfig& config = CFG_ROW_MAJOR>                                     \
    void Fixpipe(const Destination<T>& dst, const LocalTensor<U>& src, const FixpipeParamsV220& params, ASCEND_SITE) { \
        ascend_model::fixpipe(dst, src, nullptr, config.format, params, site);                                         \
    }                                                                                                                  \
    template <typename T, typename U, const FixpipeConfig& config = CFG_ROW_MAJOR>                                     \
    void Fixpipe(const Destination<T>& dst, const LocalTensor<U>& src, const LocalTensor<uint64_t>& cbufWorkspace,     \
                 const FixpipeParamsV220& params, ASCEND_SITE) {                                                       \
        ascend_model::fixpipe(dst, src, &cbufWorkspace, config.format, params, site);                                  \
    }
ASCEND_FIXPIPE(GlobalTensor)
ASCEND_FIXPIPE(LocalTensor)
#undef ASCEND_FIXPIPE

}  // namespace AscendC
