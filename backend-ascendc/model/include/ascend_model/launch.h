// Kernel entry and launch. The toolchain rewrites `<<<>>>` and each `__global__` body into these.
#pragma once

#include "site.h"

enum KernelMetaType {
    KERNEL_TYPE_AIV_ONLY,
    KERNEL_TYPE_AIC_ONLY,
    KERNEL_TYPE_MIX_AIV_1_0,
    KERNEL_TYPE_MIX_AIC_1_0,
    KERNEL_TYPE_MIX_AIC_1_1,
    KERNEL_TYPE_MIX_AIC_1_2,
    // The model's own: the source names no type, and the kernel runs on vector cores.
    KERNEL_TYPE_UNSTATED,
};

// A launch first calls the kernel only to learn its type, and the kernel returns here.
#define KERNEL_TASK_TYPE_DEFAULT(type) \
    if (::ascend_model::announce_kernel(type)) return

namespace ascend_model {

bool announce_kernel(KernelMetaType type, ASCEND_SITE);
KernelMetaType mixed_kernel(int cubes, int vectors, ASCEND_SITE);

// The second launch value: a byte count, or `nullptr` in older sources.
struct DynamicBytes {
    uint64_t value;

    DynamicBytes(uint64_t bytes) : value(bytes) {}
    template <typename Null, typename = decltype(static_cast<void*>(Null()))>
    DynamicBytes(Null) : value(0) {}
};

struct LaunchShape {
    int64_t blocks;
    uint64_t dynamic_bytes;
    void* stream;
    Site site;
};

void run_launch(const LaunchShape& shape, void (*body)(void*), void* context);

template <typename Kernel>
struct Launch {
    Kernel kernel;
    LaunchShape shape;

    template <typename... Arguments>
    void operator()(Arguments... arguments) const {
        auto body = [&] { kernel(arguments...); };
        run_launch(shape, [](void* context) { (*static_cast<decltype(body)*>(context))(); }, &body);
    }
};

template <typename Kernel>
Launch<Kernel> launch(Kernel kernel, int64_t blocks, DynamicBytes bytes = 0, void* stream = nullptr, ASCEND_SITE) {
    return {kernel, {blocks, bytes.value, stream, site}};
}

}  // namespace ascend_model
