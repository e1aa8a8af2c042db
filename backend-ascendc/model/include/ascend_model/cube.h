// Loading the cube's operands, and Mmad.
#pragma once

#include "copies.h"

namespace AscendC {

// Indices, strides and gaps count 512 B fractals.
struct LoadData2DParams {
    LoadData2DParams() {}
    LoadData2DParams(uint16_t start, uint8_t repeats, uint16_t sourcePitch, uint8_t streamId, uint16_t gap,
                     bool transposed, uint8_t addressMode)
        : startIndex(start),
          srcStride(sourcePitch),
          dstGap(gap),
          repeatTimes(repeats),
          sid(streamId),
          addrMode(addressMode),
          ifTranspose(transposed) {}

    ascend_model::Field16 startIndex = 0, srcStride = 0, dstGap = 0;
    ascend_model::Field8 repeatTimes = 0, sid = 0, addrMode = 0;
    bool ifTranspose = false;
};
using LoadData2dParams = LoadData2DParams;

// The source counts squares and the destination fractals.
struct LoadData2dTransposeParams {
    LoadData2dTransposeParams() {}
    LoadData2dTransposeParams(uint16_t start, uint8_t repeats, uint16_t sourcePitch, uint16_t gap, uint16_t fractalGap,
                              uint8_t addressMode = 0)
        : startIndex(start),
          srcStride(sourcePitch),
          dstGap(gap),
          dstFracGap(fractalGap),
          repeatTimes(repeats),
          addrMode(addressMode) {}

    ascend_model::Field16 startIndex = 0, srcStride = 0, dstGap = 0, dstFracGap = 0;
    ascend_model::Field8 repeatTimes = 0, addrMode = 0;
};

}  // namespace AscendC

namespace ascend_model {

// The fields of LoadData3DParamsV2 that do not depend on the element type.
struct ImageWindow {
    // Left, right, top, bottom.
    uint8_t padList[4] = {};
    Field16 l1H = 0, l1W = 0, channelSize = 0, kExtension = 0, mExtension = 0, kStartPt = 0, mStartPt = 0;
    Field8 strideW = 1, strideH = 1, filterW = 1, filterH = 1, dilationFilterW = 1, dilationFilterH = 1;
    bool enTranspose = false, enSmallK = false, filterSizeW = false, filterSizeH = false, fMatrixCtrl = false;
};

struct FillShape {
    Field16 repeatTimes = 0, blockNum = 0, dstGap = 0;
};

}  // namespace ascend_model

namespace AscendC {

template <typename T>
struct LoadData3DParamsV2 : ascend_model::ImageWindow {
    LoadData3DParamsV2() {}
    LoadData3DParamsV2(const uint8_t pads[4], uint16_t height, uint16_t width, uint16_t channels, uint16_t columns,
                       uint16_t rows, uint16_t firstColumn, uint16_t firstRow, uint8_t stepW, uint8_t stepH,
                       uint8_t kernelW, uint8_t kernelH, uint8_t dilationW, uint8_t dilationH, bool transposed,
                       bool smallK, T border, bool wideKernel = false, bool tallKernel = false,
                       bool rightMatrix = false)
        : ImageWindow{{pads[0], pads[1], pads[2], pads[3]},
                      height,
                      width,
                      channels,
                      columns,
                      rows,
                      firstColumn,
                      firstRow,
                      stepW,
                      stepH,
                      kernelW,
                      kernelH,
                      dilationW,
                      dilationH,
                      transposed,
                      smallK,
                      wideKernel,
                      tallKernel,
                      rightMatrix},
          padValue(border) {}

    T padValue{};
};

// Lengths and gaps count 32 B in L1 and 512 B in L0A and L0B.
template <typename T>
struct InitConstValueParams : ascend_model::FillShape {
    InitConstValueParams() {}
    InitConstValueParams(uint16_t repeats, uint16_t length, uint16_t gap, T value)
        : FillShape{repeats, length, gap}, initValue(value) {}

    T initValue{};
};

struct MmadParams {
    MmadParams() {}
    MmadParams(uint16_t rows, uint16_t columns, uint16_t depth, uint8_t unit, bool fromBias, bool initialise)
        : m(rows), n(columns), k(depth), unitFlag(unit), cmatrixSource(fromBias), cmatrixInitVal(initialise) {}

    ascend_model::Field16 m = 0, n = 0, k = 0;
    ascend_model::Field8 unitFlag = 0;
    bool cmatrixSource = false, cmatrixInitVal = true, kDirectionAlign = false;
    // The older way to ask for accumulation.
    bool isBias = false;
};

}  // namespace AscendC

namespace ascend_model {
void load_fractals(const LocalView& dst, AnyView src, const AscendC::LoadData2DParams& params, Site site);
void load_transposed(const LocalView& dst, const LocalView& src, const AscendC::LoadData2dTransposeParams& params,
                     Site site);
void load_image(const LocalView& dst, const LocalView& src, const ImageWindow& window, Scalar border, Site site);
void fill_constant(const LocalView& dst, const FillShape& shape, Scalar value, Site site);
void mmad(const LocalView& c, const LocalView& a, const LocalView& b, const LocalView* bias,
          const AscendC::MmadParams& params, Site site);
}  // namespace ascend_model

namespace AscendC {

template <typename T>
void LoadData(const LocalTensor<T>& dst, const LocalTensor<T>& src, const LoadData2DParams& params, ASCEND_SITE) {
    ascend_model::load_fractals(dst, src, params, site);
}

template <typename T>
void LoadData(const LocalTensor<T>& dst, const GlobalTensor<T>& src, const LoadData2DParams& params, ASCEND_SITE) {
    ascend_model::load_fractals(dst, src, params, site);
}

template <typename T, typename U = T, typename = std::enable_if_t<std::is_same<T, U>::value>>
void LoadData(const LocalTensor<T>& dst, const LocalTensor<T>& src, const LoadData3DParamsV2<U>& params, ASCEND_SITE) {
    ascend_model::load_image(dst, src, params, ascend_model::Scalar(params.padValue), site);
}

template <typename T>
void LoadDataWithTranspose(const LocalTensor<T>& dst, const LocalTensor<T>& src,
                           const LoadData2dTransposeParams& params, ASCEND_SITE) {
    ascend_model::load_transposed(dst, src, params, site);
}

template <typename T>
void InitConstValue(const LocalTensor<T>& dst, const InitConstValueParams<T>& params, ASCEND_SITE) {
    ascend_model::fill_constant(dst, params, ascend_model::Scalar(params.initValue), site);
}

template <typename T>
void Fill(const LocalTensor<T>& dst, const InitConstValueParams<T>& params, ASCEND_SITE) {
    InitConstValue(dst, params, site);
}

template <typename T, typename U, typename S>
void Mmad(const LocalTensor<T>& dst, const LocalTensor<U>& fm, const LocalTensor<S>& filter, const MmadParams& params,
          ASCEND_SITE) {
    ascend_model::mmad(dst, fm, filter, nullptr, params, site);
}

template <typename T, typename U, typename S, typename V>
void Mmad(const LocalTensor<T>& dst, const LocalTensor<U>& fm, const LocalTensor<S>& filter, const LocalTensor<V>& bias,
          const MmadParams& params, ASCEND_SITE) {
    ascend_model::mmad(dst, fm, filter, &bias, params, site);
}

}  // namespace AscendC
