// LocalTensor and GlobalTensor.
#pragma once

#include "views.h"

namespace AscendC {
enum class CacheMode { CACHE_MODE_DISABLE, CACHE_MODE_NORMAL };
enum class CacheRwMode { READ, WRITE, RW };
enum class CacheLine { SINGLE_CACHE_LINE, ENTIRE_DATA_CACHE };
enum class DcciDst { CACHELINE_ALL, CACHELINE_UB, CACHELINE_OUT, CACHELINE_ATOMIC };
}  // namespace AscendC

namespace ascend_model {
void place_tensor(LocalView& view, AscendC::TPosition position, int64_t address, int64_t count, Site site);
void resize_tensor(LocalView& view, int64_t count, Site site);
void get_value(const LocalView& view, int64_t index, void* value, Site site);
void set_value(const LocalView& view, int64_t index, const void* value, Site site);
void get_value(const GlobalView& view, int64_t index, void* value, Site site);
void set_value(const GlobalView& view, int64_t index, const void* value, Site site);
void clean_and_invalidate(const GlobalView& view, AscendC::CacheLine lines, Site site);
}  // namespace ascend_model

namespace AscendC {

template <typename T>
class LocalTensor : public ascend_model::LocalView {
public:
    using PrimType = T;

    LocalTensor() { element_type = ascend_model::type_of<T>; }
    LocalTensor(TPosition pos, uint32_t addr, uint32_t tileSize, ASCEND_SITE) : LocalTensor() {
        ascend_model::place_tensor(*this, pos, addr, tileSize, site);
    }
    explicit LocalTensor(const ascend_model::LocalView& view) : LocalView(view) {
        element_type = ascend_model::type_of<T>;
    }

    LocalTensor operator[](uint32_t offset) const {
        LocalTensor rest = *this;
        rest.address += offset * ascend_model::bits_of<T> / 8;
        rest.extent -= offset * ascend_model::bits_of<T> / 8;
        return rest;
    }
    template <typename U>
    LocalTensor<U> ReinterpretCast() const {
        return LocalTensor<U>(static_cast<const LocalView&>(*this));
    }

    T GetValue(uint32_t index, ASCEND_SITE) const {
        T value;
        ascend_model::get_value(*this, index, &value, site);
        return value;
    }
    template <typename U>
    void SetValue(uint32_t index, U value, ASCEND_SITE) const {
        const T element = static_cast<T>(value);
        ascend_model::set_value(*this, index, &element, site);
    }

    uint32_t GetSize() const { return extent * 8 / ascend_model::bits_of<T>; }
    uint32_t GetLength() const { return extent; }
    void SetSize(uint32_t size, ASCEND_SITE) { ascend_model::resize_tensor(*this, size, site); }
    int32_t GetPosition() const { return static_cast<int32_t>(position); }
    uint64_t GetPhyAddr() const { return address; }
};

template <typename T>
class GlobalTensor : public ascend_model::GlobalView {
public:
    using PrimType = T;

    GlobalTensor() { element_type = ascend_model::type_of<T>; }

    void SetGlobalBuffer(T* buffer) {
        origin = (uint8_t*)buffer;
        offset = 0;
        extent = -1;
    }
    void SetGlobalBuffer(T* buffer, uint64_t bufferSize) {
        SetGlobalBuffer(buffer);
        extent = bufferSize * ascend_model::bits_of<T> / 8;
    }

    GlobalTensor operator[](uint64_t elements) const {
        GlobalTensor rest = *this;
        rest.offset += static_cast<int64_t>(elements * ascend_model::bits_of<T>) / 8;
        return rest;
    }
    template <typename U>
    GlobalTensor<U> ReinterpretCast() const {
        GlobalTensor<U> other;
        other.origin = origin;
        other.offset = offset;
        other.extent = extent;
        return other;
    }

    T GetValue(uint64_t index, ASCEND_SITE) const {
        std::remove_cv_t<T> value;
        ascend_model::get_value(*this, index, &value, site);
        return value;
    }
    void SetValue(uint64_t index, T value, ASCEND_SITE) { ascend_model::set_value(*this, index, &value, site); }

    uint64_t GetSize() const { return extent < offset ? 0 : (extent - offset) * 8 / ascend_model::bits_of<T>; }
    const T* GetPhyAddr() const { return GetPhyAddr(0); }
    T* GetPhyAddr(uint64_t elements) const { return (T*)(origin + offset) + elements; }

    // The hint changes speed only, and the model has no clock.
    template <CacheRwMode rwMode = CacheRwMode::RW>
    void SetL2CacheHint(CacheMode) {}
};

template <typename T, CacheLine entireType, DcciDst dcciDst = DcciDst::CACHELINE_OUT>
void DataCacheCleanAndInvalid(const GlobalTensor<T>& dst, ASCEND_SITE) {
    static_assert(dcciDst == DcciDst::CACHELINE_OUT || dcciDst == DcciDst::CACHELINE_ALL,
                  "the host model has only the cache of global memory");
    ascend_model::clean_and_invalidate(dst, entireType, site);
}

}  // namespace AscendC
