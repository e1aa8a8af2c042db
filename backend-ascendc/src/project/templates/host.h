// What a host function takes and returns. This file is the same for every kernel.
#ifndef TILEPIPE_HOST_FORMAT_2_H
#define TILEPIPE_HOST_FORMAT_2_H

#include <cstdint>
#include <cstdio>
#include <cstring>
#include <initializer_list>

#include "acl/acl.h"

namespace host {
// Projects of format 1 have other types of these names, and may be linked into the same program.
inline namespace format2 {

constexpr int MAX_RANK = 8;

enum class DType { UNSTATED, F32, F16, BF16, I32, I8, U8, I64, BOOL };

inline const char* NameOf(DType dtype)
{
    const char* const names[] = {"unstated", "f32", "f16", "bf16", "i32", "i8", "u8", "i64", "bool"};
    return dtype >= DType::UNSTATED && dtype <= DType::BOOL ? names[static_cast<int>(dtype)] : "invalid";
}

inline int SizeOf(DType dtype)
{
    const int sizes[] = {0, 4, 2, 2, 4, 1, 1, 8, 1};
    return sizes[static_cast<int>(dtype)];
}

// A view of device memory. `data` is the element at index 0 of every axis. Strides count elements.
struct Tensor {
    uint8_t* data;
    int rank;
    int64_t shape[MAX_RANK];
    int64_t strides[MAX_RANK];
    DType dtype;
};

// Device memory for a kernel's own use, from a multiple of 64 bytes on. It may hold anything. Launches on one stream
// can share it, and it must last until they have run.
struct Memory {
    void* data;
    int64_t bytes;
};

// Success, or the reason why nothing was launched.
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
inline Status CheckTensor(const char* name, const Tensor& tensor, DType dtype, int rank, int64_t last_stride)
{
    if (tensor.dtype != dtype) {
        Status status;
        std::snprintf(status.message, sizeof(status.message), "the element type of `%.300s` is %s, but must be %s",
                      name, NameOf(tensor.dtype), NameOf(dtype));
        return status;
    }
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

inline bool Matches(const char* name, const Tensor& tensor, DType dtype, int rank, int64_t last_stride, Status& status)
{
    status = CheckTensor(name, tensor, dtype, rank, last_stride);
    return status.Ok();
}

inline void AssumeType(Tensor& tensor, DType dtype)
{
    if (tensor.dtype == DType::UNSTATED) tensor.dtype = dtype;
}

#ifdef ASCENDC_CPU_DEBUG
// The toolkit's cpu mode has none of ACL's queries. It plays a chip with all 24 cores.
inline const char* ErrorDetail() { return nullptr; }
inline aclError TakeLastError() { return ACL_SUCCESS; }
inline aclError CountCores(uint32_t& cubes, uint32_t& vectors)
{
    cubes = 24;
    vectors = 48;
    return ACL_SUCCESS;
}
#else
inline const char* ErrorDetail() { return aclGetRecentErrMsg(); }
inline aclError TakeLastError() { return aclrtGetLastError(ACL_RT_THREAD_LEVEL); }
inline aclError CountCores(uint32_t& cubes, uint32_t& vectors)
{
    const aclError error = aclrtGetResInCurrentThread(ACL_RT_DEV_RES_CUBE_CORE, &cubes);
    return error == ACL_SUCCESS ? aclrtGetResInCurrentThread(ACL_RT_DEV_RES_VECTOR_CORE, &vectors) : error;
}
#endif

inline Status CheckAcl(aclError error, const char* what)
{
    Status status;
    if (error == ACL_SUCCESS) return status;
    const char* detail = ErrorDetail();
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
    status = CheckAcl(CountCores(cubes, vectors), "asking the device for its cores");
    if (cubes < cube_cores) cube_cores = cubes;
    if (vectors / 2 < cube_cores) cube_cores = vectors / 2;
    if (status.Ok() && cube_cores < 1) status = Refuse("the number of whole AI Cores", cube_cores, "at least", 1);
    return status.Ok();
}

// A launch returns nothing. It leaves its error with the thread, where that of an earlier call may still be.
inline void ForgetEarlierErrors() { TakeLastError(); }
inline Status LaunchStatus() { return CheckAcl(TakeLastError(), "the launch"); }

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

// Where each of a kernel's `PARTS` buffers lies in its workspace.
template <int PARTS>
class WorkspaceLayout {
public:
    // Appends a part of the product of `factors` in bytes. A size that overflows stays at more than any device has.
    void Add(std::initializer_list<int64_t> factors)
    {
        constexpr int64_t MOST = int64_t{1} << 60, ALIGNMENT = 512;
        int64_t bytes = 1;
        for (int64_t factor : factors) bytes = factor <= 0 ? 0 : bytes > MOST / factor ? MOST : bytes * factor;
        offsets[count + 1] = MinOf(Bytes() + DivUp(MaxOf(bytes, 1), ALIGNMENT) * ALIGNMENT, MOST);
        ++count;
    }

    int64_t Bytes() const { return offsets[count]; }
    uint8_t* Part(int index, Memory memory) const { return static_cast<uint8_t*>(memory.data) + offsets[index]; }

    bool Fits(Memory memory, Status& status) const
    {
        if (Bytes() == 0) return true;
        const int64_t bytes = memory.data == nullptr ? 0 : memory.bytes;
        const int64_t misalignment = reinterpret_cast<uintptr_t>(memory.data) % 64;
        if (misalignment != 0) status = Refuse("the workspace's address modulo 64", misalignment, "equal to", 0);
        if (bytes < Bytes()) status = Refuse("the workspace's size in bytes", bytes, "at least", Bytes());
        return status.Ok();
    }

private:
    int count = 0;
    int64_t offsets[PARTS + 1] = {};
};

// A workspace that grows on demand and is reused. Keep one for each stream, and destroy it before the stream.
class Workspace {
public:
    explicit Workspace(aclrtStream stream) : stream(stream) {}
    Workspace(const Workspace&) = delete;
    Workspace& operator=(const Workspace&) = delete;
    ~Workspace() { Free(); }

    Memory Held() const { return memory; }

    Status Reserve(int64_t bytes)
    {
        Status status;
        if (bytes <= memory.bytes) return status;
        Free();
        void* data = nullptr;
        if (aclrtMalloc(&data, bytes, ACL_MEM_MALLOC_HUGE_FIRST) == ACL_SUCCESS) {
            memory = {data, bytes};
        } else {
            std::snprintf(status.message, sizeof(status.message), "the workspace cannot be allocated: %lld bytes",
                          static_cast<long long>(bytes));
        }
        return status;
    }

private:
    void Free()
    {
        if (memory.data == nullptr) return;
        aclrtSynchronizeStream(stream);  // An earlier launch may still be using it.
        aclrtFree(memory.data);
        memory = {};
    }

    aclrtStream stream;
    Memory memory = {};
};

struct Scalar {
    float as_float;
    int32_t as_int;
};

// A host function's arguments in arrays, for code that serves any kernel.
struct Boxed {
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

}  // namespace format2

// From boxed.cpp.
Status GetBoxedWorkspaceSize(const Boxed& call, int64_t& bytes);
Status LaunchBoxed(const Boxed& call, Memory workspace, aclrtStream stream);

}  // namespace host

#endif  // TILEPIPE_HOST_FORMAT_2_H
