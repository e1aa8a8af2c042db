// What a host function takes and returns. This file is the same for every kernel.
#ifndef TILEPIPE_HOST_H
#define TILEPIPE_HOST_H

#include <cstdint>
#include <cstdio>
#include <cstring>
#include <initializer_list>

#include "acl/acl.h"

namespace host {

constexpr int MAX_RANK = 8;

// A view of device memory. `data` is the element at index 0 of every axis. Strides count elements.
struct Tensor {
    uint8_t* data;
    int rank;
    int64_t shape[MAX_RANK];
    int64_t strides[MAX_RANK];
};

// Success, or the reason why nothing was launched. It has 512 bytes in every release, so that their projects can be
// linked together.
struct Status {
    char message[508] = "";
    aclError acl_error = ACL_SUCCESS;  // Set if ACL failed, and not if the arguments were refused.

    bool Ok() const { return message[0] == '\0'; }
};

// `what` is `found`, but must be `relation` `wanted`.
inline Status Refuse(const char* what, int64_t found, const char* relation, int64_t wanted)
{
    Status status;
    std::snprintf(status.message, sizeof(status.message), "%.400s is %lld, but must be %s %lld", what,
                  static_cast<long long>(found), relation, static_cast<long long>(wanted));
    return status;
}

// A kernel takes any outer strides, but the stride of the last axis is fixed when it is emitted.
inline Status CheckLayout(const char* name, const Tensor& tensor, int rank, int64_t last_stride)
{
    char what[400];
    if (tensor.rank != rank) {
        std::snprintf(what, sizeof(what), "the rank of `%.300s`", name);
        return Refuse(what, tensor.rank, "equal to", rank);
    }
    bool is_empty = false;
    for (int axis = 0; axis < rank; ++axis) {
        if (tensor.shape[axis] < 0) {
            std::snprintf(what, sizeof(what), "axis %d of `%.300s`", axis, name);
            return Refuse(what, tensor.shape[axis], "at least", 0);
        }
        is_empty = is_empty || tensor.shape[axis] == 0;
    }
    if (!is_empty && rank > 0 && tensor.shape[rank - 1] > 1 && tensor.strides[rank - 1] != last_stride) {
        std::snprintf(what, sizeof(what), "the stride of the last axis of `%.300s`", name);
        return Refuse(what, tensor.strides[rank - 1], "equal to", last_stride);
    }
    return {};
}

inline bool HasLayout(const char* name, const Tensor& tensor, int rank, int64_t last_stride, Status& status)
{
    status = CheckLayout(name, tensor, rank, last_stride);
    return status.Ok();
}

inline Status CheckAcl(aclError error, const char* what)
{
    Status status;
    if (error == ACL_SUCCESS) return status;
    const char* detail = aclGetRecentErrMsg();
    std::snprintf(status.message, sizeof(status.message), "%.50s failed with error %d %.400s", what,
                  static_cast<int>(error), detail == nullptr ? "" : detail);
    status.acl_error = error;
    return status;
}

// Lowers the planned number of cube cores to what this thread may use, counting two vector cores for each. Cores that
// wait for each other would hang if they did not all run at once.
inline bool FitToDevice(int64_t& cube_cores, Status& status)
{
    uint32_t cubes = 0, vectors = 0;
    aclError error = aclrtGetResInCurrentThread(ACL_RT_DEV_RES_CUBE_CORE, &cubes);
    if (error == ACL_SUCCESS) error = aclrtGetResInCurrentThread(ACL_RT_DEV_RES_VECTOR_CORE, &vectors);
    status = CheckAcl(error, "asking the device for its cores");
    if (cubes < cube_cores) cube_cores = cubes;
    if (vectors / 2 < cube_cores) cube_cores = vectors / 2;
    if (status.Ok() && cube_cores < 1) status = Refuse("the number of whole AI Cores", cube_cores, "at least", 1);
    return status.Ok();
}

// A launch returns nothing. It leaves its error with the thread, where that of an earlier call may still be.
inline void ForgetEarlierErrors() { aclrtGetLastError(ACL_RT_THREAD_LEVEL); }
inline Status LaunchStatus() { return CheckAcl(aclrtGetLastError(ACL_RT_THREAD_LEVEL), "the launch"); }

inline int64_t MinOf(int64_t a, int64_t b) { return a < b ? a : b; }
inline int64_t MaxOf(int64_t a, int64_t b) { return a > b ? a : b; }

// All tiling data is integers, so a float travels as its bits.
inline int64_t BitsOf(float value)
{
    int32_t bits = 0;
    std::memcpy(&bits, &value, sizeof(bits));
    return bits;
}

// An empty tensor can make a divisor 0.
inline int64_t Quotient(int64_t a, int64_t b) { return b == 0 ? 0 : a / b; }
inline int64_t Remainder(int64_t a, int64_t b) { return b == 0 ? 0 : a % b; }
inline int64_t DivUp(int64_t a, int64_t b) { return Quotient(a + b - 1, b); }

// The device memory that a kernel needs besides its tensors. It grows on demand and is reused, so keep one for each
// stream, and destroy it before the stream.
class Workspace {
public:
    explicit Workspace(aclrtStream stream) : stream(stream) {}
    Workspace(const Workspace&) = delete;
    Workspace& operator=(const Workspace&) = delete;
    ~Workspace() { Release(parts); }

    // The address of part `index`, made to hold the product of `factors` in bytes. A failure is left in `status`.
    uint8_t* Reserve(int index, const char* name, std::initializer_list<int64_t> factors, Status& status)
    {
        int64_t bytes = 1;
        for (int64_t factor : factors) {
            bytes = factor <= 0 ? 0 : bytes > INT64_MAX / factor ? INT64_MAX : bytes * factor;
        }
        bytes = MaxOf(bytes, 1);
        Part& part = Find(index);
        if (part.bytes < bytes) {
            Free(part);
            if (aclrtMalloc(&part.data, bytes, ACL_MEM_MALLOC_HUGE_FIRST) != ACL_SUCCESS) {
                std::snprintf(status.message, sizeof(status.message),
                              "the workspace `%.300s` cannot be allocated: %lld bytes", name,
                              static_cast<long long>(bytes));
                return nullptr;
            }
            part.bytes = bytes;
        }
        return static_cast<uint8_t*>(part.data);
    }

private:
    struct Part {
        void* data = nullptr;
        int64_t bytes = 0;
        Part* next = nullptr;
    };

    Part& Find(int index)
    {
        for (Part** link = &parts;; link = &(*link)->next) {
            if (*link == nullptr) *link = new Part;
            if (index-- == 0) return **link;
        }
    }

    void Free(Part& part)
    {
        if (part.bytes == 0) return;
        aclrtSynchronizeStream(stream);  // An earlier launch may still be using it.
        aclrtFree(part.data);
        part.bytes = 0;
    }

    void Release(Part* part)
    {
        if (part == nullptr) return;
        Release(part->next);
        Free(*part);
        delete part;
    }

    aclrtStream stream;
    Part* parts = nullptr;
};

// The arguments of the kernel's host function in arrays, for the demo.
struct Job {
    struct Scalar {
        float as_float;
        int32_t as_int;
    };

    const Tensor* tensors;
    int tensor_count;
    const Scalar* scalars;
    int scalar_count;

    Status CheckCounts(int wanted_tensors, int wanted_scalars) const
    {
        if (tensor_count != wanted_tensors) return Refuse("the tensor count", tensor_count, "equal to", wanted_tensors);
        if (scalar_count != wanted_scalars) return Refuse("the scalar count", scalar_count, "equal to", wanted_scalars);
        return {};
    }
};

Status LaunchForDemo(const Job& job, Workspace& workspace, aclrtStream stream);

}  // namespace host

#endif  // TILEPIPE_HOST_H
