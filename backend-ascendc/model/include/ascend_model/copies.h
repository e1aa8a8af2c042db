// DataCopy and DataCopyPad.
#pragma once

#include "tensors.h"

namespace AscendC {

// Lengths and gaps count 32 B blocks; 64 B into the bias table and 128 B into the Fixpipe buffer.
struct DataCopyParams {
    DataCopyParams() {}
    DataCopyParams(uint16_t count, uint16_t length, uint16_t sourceGap, uint16_t destinationGap)
        : blockCount(count), blockLen(length), srcStride(sourceGap), dstStride(destinationGap) {}

    ascend_model::Field16 blockCount = 1, blockLen = 0;
    union {
        ascend_model::Field16 srcStride = 0, srcGap;
    };
    union {
        ascend_model::Field16 dstStride = 0, dstGap;
    };
};

// The length counts bytes. A gap counts bytes in global memory and 32 B blocks in UB.
struct DataCopyExtParams {
    DataCopyExtParams() {}
    DataCopyExtParams(uint16_t count, uint32_t length, uint32_t sourceGap, uint32_t destinationGap, uint32_t reserved)
        : blockCount(count), blockLen(length), srcStride(sourceGap), dstStride(destinationGap), rsv(reserved) {}

    ascend_model::Field16 blockCount = 1;
    ascend_model::Field32 blockLen = 0, srcStride = 0, dstStride = 0, rsv = 0;
};

// Paddings count elements.
template <typename T>
struct DataCopyPadExtParams {
    DataCopyPadExtParams() {}
    DataCopyPadExtParams(bool pad, uint8_t left, uint8_t right, T value)
        : isPad(pad), leftPadding(left), rightPadding(right), paddingValue(value) {}

    bool isPad = false;
    ascend_model::Field8 leftPadding = 0, rightPadding = 0;
    T paddingValue{};
};

// The older form, whose value is the element's bits.
struct DataCopyPadParams : DataCopyPadExtParams<uint64_t> {
    using DataCopyPadExtParams::DataCopyPadExtParams;
};

struct Nd2NzParams {
    Nd2NzParams() {}
    Nd2NzParams(uint16_t matrices, uint16_t rows, uint16_t columns, uint16_t sourceMatrixPitch, uint16_t sourceRowPitch,
                uint16_t stripPitch, uint16_t rowPitch, uint16_t matrixPitch)
        : ndNum(matrices),
          nValue(rows),
          dValue(columns),
          srcNdMatrixStride(sourceMatrixPitch),
          srcDValue(sourceRowPitch),
          dstNzC0Stride(stripPitch),
          dstNzNStride(rowPitch),
          dstNzMatrixStride(matrixPitch) {}

    ascend_model::Field16 ndNum = 0, nValue = 0, dValue = 0, srcNdMatrixStride = 0, srcDValue = 0;
    ascend_model::Field16 dstNzC0Stride = 0, dstNzNStride = 0, dstNzMatrixStride = 0;
};

}  // namespace AscendC

namespace ascend_model {

// Either side of a copy.
struct AnyView {
    const LocalView* local = nullptr;
    const GlobalView* global = nullptr;

    AnyView(const LocalView& view) : local(&view) {}
    AnyView(const GlobalView& view) : global(&view) {}
};

struct Padding {
    bool given;
    Field8 left, right;
    Scalar value;

    template <typename T>
    Padding(const AscendC::DataCopyPadExtParams<T>& params)
        : given(params.isPad), left(params.leftPadding), right(params.rightPadding), value(params.paddingValue) {}
};

void data_copy(AnyView dst, AnyView src, int64_t count, Site site);
void data_copy(AnyView dst, AnyView src, const AscendC::DataCopyParams& params, Site site);
void copy_nd_to_nz(const LocalView& dst, const GlobalView& src, const AscendC::Nd2NzParams& params, Site site);
void load_padded(const LocalView& dst, const GlobalView& src, const AscendC::DataCopyExtParams& params,
                 const Padding& padding, Site site);
void store_unaligned(const GlobalView& dst, const LocalView& src, const AscendC::DataCopyExtParams& params, Site site);
AscendC::DataCopyExtParams extend_params(const AscendC::DataCopyParams& params, Site site);
void set_pad_value(Scalar value, Site site);

}  // namespace ascend_model

namespace AscendC {

#define ASCEND_DATA_COPY(Destination, Source)                                                                   \
    template <typename T>                                                                                       \
    void DataCopy(const Destination<T>& dst, const Source<T>& src, uint32_t count, ASCEND_SITE) {               \
        ascend_model::data_copy(dst, src, count, site);                                                         \
    }                                                                                                           \
    template <typename T>                                                                                       \
    void DataCopy(const Destination<T>& dst, const Source<T>& src, const DataCopyParams& params, ASCEND_SITE) { \
        ascend_model::data_copy(dst, src, params, site);                                                        \
    }
ASCEND_DATA_COPY(LocalTensor, GlobalTensor)
ASCEND_DATA_COPY(GlobalTensor, LocalTensor)
ASCEND_DATA_COPY(LocalTensor, LocalTensor)
#undef ASCEND_DATA_COPY

// A half bias widens on its way into the bias table.
template <typename T, typename U>
void DataCopy(const LocalTensor<T>& dst, const LocalTensor<U>& src, const DataCopyParams& params, ASCEND_SITE) {
    ascend_model::data_copy(dst, src, params, site);
}

template <typename T>
void DataCopy(const LocalTensor<T>& dst, const GlobalTensor<T>& src, const Nd2NzParams& params, ASCEND_SITE) {
    ascend_model::copy_nd_to_nz(dst, src, params, site);
}

template <typename T>
void DataCopyPad(const LocalTensor<T>& dst, const GlobalTensor<T>& src, const DataCopyExtParams& params,
                 const DataCopyPadExtParams<T>& padParams, ASCEND_SITE) {
    ascend_model::load_padded(dst, src, params, padParams, site);
}

template <typename T>
void DataCopyPad(const LocalTensor<T>& dst, const GlobalTensor<T>& src, const DataCopyParams& params,
                 const DataCopyPadParams& padParams, ASCEND_SITE) {
    ascend_model::load_padded(dst, src, ascend_model::extend_params(params, site), padParams, site);
}

template <typename T>
void DataCopyPad(const GlobalTensor<T>& dst, const LocalTensor<T>& src, const DataCopyExtParams& params, ASCEND_SITE) {
    ascend_model::store_unaligned(dst, src, params, site);
}

template <typename T>
void DataCopyPad(const GlobalTensor<T>& dst, const LocalTensor<T>& src, const DataCopyParams& params, ASCEND_SITE) {
    ascend_model::store_unaligned(dst, src, ascend_model::extend_params(params, site), site);
}

template <typename T, TPosition pos = TPosition::MAX>
void SetPadValue(T paddingValue, ASCEND_SITE) {
    ascend_model::set_pad_value(ascend_model::Scalar(paddingValue), site);
}

}  // namespace AscendC
