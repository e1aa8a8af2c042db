// The style without a TPipe: tensors carved straight out of a memory.
#pragma once

#include "tensors.h"

namespace ascend_model {
void init_soc_state(Site site);
void claim_allocator(AscendC::Hardware memory, Site site);
// Takes `count` elements at `cursor` and advances it. Position MAX stands for the memory's default.
LocalView allocate_static(AscendC::Hardware memory, AscendC::TPosition position, Type type, uint32_t& cursor,
                          int64_t count, Site site);
}  // namespace ascend_model

namespace AscendC {

inline void InitSocState(ASCEND_SITE) { ascend_model::init_soc_state(site); }

template <Hardware hard = Hardware::UB>
class LocalMemAllocator {
public:
    LocalMemAllocator(ASCEND_SITE) { ascend_model::claim_allocator(hard, site); }

    uint32_t GetCurAddr() const { return cursor; }

    template <TPosition pos, typename T>
    LocalTensor<T> Alloc(uint32_t tileSize, ASCEND_SITE) {
        return LocalTensor<T>(
            ascend_model::allocate_static(hard, pos, ascend_model::type_of<T>, cursor, tileSize, site));
    }
    template <TPosition pos, typename T, uint32_t tileSize>
    LocalTensor<T> Alloc(ASCEND_SITE) {
        return Alloc<pos, T>(tileSize, site);
    }
    template <typename T>
    LocalTensor<T> Alloc(uint32_t tileSize, ASCEND_SITE) {
        return Alloc<TPosition::MAX, T>(tileSize, site);
    }
    template <typename T, uint32_t tileSize>
    LocalTensor<T> Alloc(ASCEND_SITE) {
        return Alloc<TPosition::MAX, T>(tileSize, site);
    }

private:
    uint32_t cursor = 0;
};

}  // namespace AscendC
