// ACL for the host model. Work runs when it is submitted, and the host must still synchronise to see it.
#include "acl/acl.h"

#include <cstdlib>
#include <set>
#include <utility>

#include "fault.h"
#include "global_memory.h"
#include "options.h"
#include "scheduler.h"

namespace ascend_model {
namespace {

std::set<aclrtStream> destroyed_streams;
aclError last_launch_error = ACL_SUCCESS;

Storage& device_range(const char* call, const char* role, const void* pointer, size_t count, Site site) {
    Storage* storage = find_allocation(pointer);
    if (!storage) fault(Rule::Host, site, "%s: the %s is not device memory", call, role);
    const long long left = storage->start() + storage->size - static_cast<const uint8_t*>(pointer);
    if (count > size_t(left)) {
        fault(Rule::Host, site, "%s: %zu bytes are asked for, and the %s has %lld left of %s", call, count, role, left,
              storage->name.c_str());
    }
    return *storage;
}

// `stream` is null for a call that is on no stream.
Bytes device_bytes(const char* call, Storage& storage, const void* pointer, size_t count, void* const* stream,
                   Site site) {
    if (storage.busy && !(stream && *stream == storage.busy_stream)) {
        fault(Rule::Host, site, "%s: a kernel may still be using %s; call aclrtSynchronizeStream first", call,
              storage.name.c_str());
    }
    return storage.reach(static_cast<const uint8_t*>(pointer) - storage.start(), count);
}

void check_capacity(const char* call, size_t capacity, size_t count, Site site) {
    if (count > capacity)
        fault(Rule::Host, site, "%s: %zu bytes do not fit a destination of %zu", call, count, capacity);
}

aclError copy_memory(void* dst, size_t capacity, const void* src, size_t count, aclrtMemcpyKind kind,
                     void* const* stream, Site site) {
    const char* call = "aclrtMemcpy";
    if (count == 0) return ACL_SUCCESS;
    if (!dst || !src) return ACL_ERROR_INVALID_PARAM;
    check_capacity(call, capacity, count, site);
    Bytes from{}, to{};
    if (kind == ACL_MEMCPY_DEVICE_TO_HOST || kind == ACL_MEMCPY_DEVICE_TO_DEVICE) {
        Storage& storage = device_range(call, "source", src, count, site);
        from = device_bytes(call, storage, src, count, stream, site);
        check_results_defined(storage, from.data - storage.start(), count, at(site, "aclrtMemcpy reads a result"));
    }
    if (kind == ACL_MEMCPY_HOST_TO_DEVICE || kind == ACL_MEMCPY_DEVICE_TO_DEVICE) {
        to = device_bytes(call, device_range(call, "destination", dst, count, site), dst, count, stream, site);
    }
    if (to.data && from.data) {
        to.copy_from(from, count);
        return ACL_SUCCESS;
    }
    std::memmove(dst, src, count);
    if (to.data) to.define(count);
    return ACL_SUCCESS;
}

aclError set_memory(void* dst, size_t capacity, int32_t value, size_t count, void* const* stream, Site site) {
    const char* call = "aclrtMemset";
    check_capacity(call, capacity, count, site);
    if (find_allocation(dst)) {
        device_bytes(call, device_range(call, "destination", dst, count, site), dst, count, stream, site).define(count);
    }
    std::memset(dst, value, count);
    return ACL_SUCCESS;
}

aclError new_handle(void** handle) {
    static uintptr_t count = 0;
    if (!handle) return ACL_ERROR_INVALID_PARAM;
    *handle = reinterpret_cast<void*>(++count);
    return ACL_SUCCESS;
}

}  // namespace

bool stream_takes_launch(void* stream) {
    if (destroyed_streams.count(stream) == 0) return true;
    last_launch_error = ACL_ERROR_RT_STREAM_CONTEXT;
    return false;
}

}  // namespace ascend_model

using ascend_model::Site;

aclError aclInit(const char*) { return ACL_SUCCESS; }
aclError aclFinalize() { return ACL_SUCCESS; }
aclError aclrtSetDevice(int32_t device) { return device == 0 ? ACL_SUCCESS : ACL_ERROR_INVALID_PARAM; }
aclError aclrtResetDevice(int32_t device) { return aclrtSetDevice(device); }
aclError aclrtCreateContext(aclrtContext* context, int32_t) { return ascend_model::new_handle(context); }
aclError aclrtDestroyContext(aclrtContext) { return ACL_SUCCESS; }
aclError aclrtCreateStream(aclrtStream* stream) { return ascend_model::new_handle(stream); }
aclError aclrtGetLastError(aclrtLastErrLevel) { return std::exchange(ascend_model::last_launch_error, ACL_SUCCESS); }
const char* aclGetRecentErrMsg() { return nullptr; }
float aclFloat16ToFloat(aclFloat16 value) { return ascend_model::half_to_float(value); }
aclFloat16 aclFloatToFloat16(float value) { return ascend_model::float_to_half(value); }

aclError aclrtGetResInCurrentThread(aclrtDevResLimitType type, uint32_t* value) {
    if (!value) return ACL_ERROR_INVALID_PARAM;
    *value = ascend_model::options().cube_cores * (type == ACL_RT_DEV_RES_VECTOR_CORE ? 2 : 1);
    return ACL_SUCCESS;
}

aclError aclrtDestroyStream(aclrtStream stream) {
    if (stream) ascend_model::destroyed_streams.insert(stream);
    return aclrtSynchronizeStream(stream);
}

aclError aclrtSynchronizeStream(aclrtStream stream) {
    ascend_model::synchronise_allocations(stream, false);
    return ACL_SUCCESS;
}

aclError aclrtSynchronizeDevice() {
    ascend_model::synchronise_allocations(nullptr, true);
    return ACL_SUCCESS;
}

aclError aclrtMalloc(void** pointer, size_t size, aclrtMemMallocPolicy, Site) {
    constexpr size_t DEVICE_BYTES = size_t(64) << 30;
    if (!pointer || size == 0) return ACL_ERROR_INVALID_PARAM;
    ascend_model::Storage* storage = size <= DEVICE_BYTES ? ascend_model::allocate_global(size) : nullptr;
    if (!storage) return ACL_ERROR_BAD_ALLOC;
    *pointer = storage->start();
    return ACL_SUCCESS;
}

aclError aclrtFree(void* pointer, Site site) {
    if (!pointer) return ACL_ERROR_INVALID_PARAM;
    if (ascend_model::free_global(pointer)) return ACL_SUCCESS;
    ascend_model::fault(ascend_model::Rule::Host, site, "aclrtFree: this is not a live pointer from aclrtMalloc");
}

aclError aclrtMallocHost(void** pointer, size_t size) {
    if (!pointer || size == 0) return ACL_ERROR_INVALID_PARAM;
    *pointer = std::malloc(size);
    return *pointer ? ACL_SUCCESS : ACL_ERROR_BAD_ALLOC;
}

aclError aclrtFreeHost(void* pointer) {
    std::free(pointer);
    return ACL_SUCCESS;
}

aclError aclrtMemcpy(void* dst, size_t capacity, const void* src, size_t count, aclrtMemcpyKind kind, Site site) {
    return ascend_model::copy_memory(dst, capacity, src, count, kind, nullptr, site);
}

aclError aclrtMemcpyAsync(void* dst, size_t capacity, const void* src, size_t count, aclrtMemcpyKind kind,
                          aclrtStream stream, Site site) {
    return ascend_model::copy_memory(dst, capacity, src, count, kind, &stream, site);
}

aclError aclrtMemset(void* dst, size_t capacity, int32_t value, size_t count, Site site) {
    return ascend_model::set_memory(dst, capacity, value, count, nullptr, site);
}

aclError aclrtMemsetAsync(void* dst, size_t capacity, int32_t value, size_t count, aclrtStream stream, Site site) {
    return ascend_model::set_memory(dst, capacity, value, count, &stream, site);
}
