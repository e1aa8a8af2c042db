// The per-core mode that makes copies to global memory combine with what is there.
#pragma once

#include "views.h"

namespace ascend_model {
enum class Atomic : uint8_t { None, Add, Max, Min };

void set_atomic(Atomic mode, Site site);
void set_atomic_type(Type type, Site site);
}  // namespace ascend_model

namespace AscendC {

template <typename T>
void SetAtomicType(ASCEND_SITE) {
    ascend_model::set_atomic_type(ascend_model::type_of<T>, site);
}

#define ASCEND_ATOMIC(Mode)                                         \
    template <typename T>                                           \
    void SetAtomic##Mode(ASCEND_SITE) {                             \
        SetAtomicType<T>(site);                                     \
        ascend_model::set_atomic(ascend_model::Atomic::Mode, site); \
    }
ASCEND_ATOMIC(Add)
ASCEND_ATOMIC(Max)
ASCEND_ATOMIC(Min)
#undef ASCEND_ATOMIC

inline void SetAtomicNone(ASCEND_SITE) { ascend_model::set_atomic(ascend_model::Atomic::None, site); }
inline void DisableDmaAtomic(ASCEND_SITE) { SetAtomicNone(site); }

}  // namespace AscendC
