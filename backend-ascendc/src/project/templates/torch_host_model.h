// Runs the kernel under the host model on tensors in ordinary memory. This file is the same for every kernel.
//
// The model ends its process at a fault, so each launch gets a process of its own.
#pragma once

#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "host.h"

namespace host_model {

// From the first element to the end of the last. PyTorch has no negative strides.
inline int64_t SpanOf(const host::Tensor& tensor)
{
    int64_t elements = 1;
    for (int axis = 0; axis < tensor.rank; ++axis) {
        if (tensor.shape[axis] == 0) return 0;
        elements += (tensor.shape[axis] - 1) * tensor.strides[axis];
    }
    return elements * host::SizeOf(tensor.dtype);
}

inline void ExitUnlessOk(const host::Status& status)
{
    if (status.Ok()) return;
    std::fputs(status.message, stderr);
    _exit(1);
}

inline uint8_t* Allocate(int64_t bytes)
{
    void* data = nullptr;
    ExitUnlessOk(host::CheckAcl(aclrtMalloc(&data, host::MaxOf(bytes, 1), ACL_MEM_MALLOC_HUGE_FIRST), "aclrtMalloc"));
    return static_cast<uint8_t*>(data);
}

// Fills `changes` with each output's new bytes XOR its old ones. The gaps of a strided output, in which another
// output may lie, then come out as zeros.
inline void RunInChild(host::Boxed call, const std::vector<bool>& is_written, int64_t workspace_bytes, uint8_t* changes)
{
    const host::Tensor* originals = call.tensors;
    std::vector<host::Tensor> copies(originals, originals + call.tensor_count);
    for (host::Tensor& copy : copies) {
        const int64_t bytes = SpanOf(copy);
        const uint8_t* values = std::exchange(copy.data, Allocate(bytes));
        aclrtMemcpy(copy.data, bytes, values, bytes, ACL_MEMCPY_HOST_TO_DEVICE);
    }
    call.tensors = copies.data();
    ExitUnlessOk(host::LaunchBoxed(call, {Allocate(workspace_bytes), workspace_bytes}, nullptr));
    aclrtSynchronizeStream(nullptr);
    for (int index = 0; index < call.tensor_count; ++index) {
        const int64_t bytes = is_written[index] ? SpanOf(copies[index]) : 0;
        aclrtMemcpy(changes, bytes, copies[index].data, bytes, ACL_MEMCPY_DEVICE_TO_HOST);
        for (int64_t byte = 0; byte < bytes; ++byte) *changes++ ^= originals[index].data[byte];
    }
}

inline void ApplyChanges(const host::Boxed& call, const std::vector<bool>& is_written, const uint8_t* changes)
{
    for (int index = 0; index < call.tensor_count; ++index) {
        const int64_t bytes = is_written[index] ? SpanOf(call.tensors[index]) : 0;
        for (int64_t byte = 0; byte < bytes; ++byte, ++changes) {
            if (*changes != 0) call.tensors[index].data[byte] ^= *changes;
        }
    }
}

inline std::string ReadAll(std::FILE* file)
{
    std::string text;
    std::rewind(file);
    for (int character; (character = std::fgetc(file)) != EOF;) text += static_cast<char>(character);
    return text;
}

// Returns the report of a fault, which leaves the outputs as they were, or else nothing.
inline std::string Launch(const host::Boxed& call, const std::vector<bool>& is_written, int64_t workspace_bytes)
{
    // The first byte says whether the child got to its end.
    size_t bytes = 1;
    for (int index = 0; index < call.tensor_count; ++index) {
        if (is_written[index]) bytes += SpanOf(call.tensors[index]);
    }
    const auto system_error = [] { return std::string("the host model cannot start: ") + std::strerror(errno); };
    void* mapped = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (mapped == MAP_FAILED) return system_error();
    const std::shared_ptr<uint8_t> shared(static_cast<uint8_t*>(mapped), [=](void* start) { munmap(start, bytes); });
    const std::unique_ptr<std::FILE, int (*)(std::FILE*)> errors(std::tmpfile(), std::fclose);
    if (!errors) return system_error();

    std::fflush(nullptr);  // Or the child would print what is buffered again.
    const pid_t child = fork();
    if (child < 0) return system_error();
    if (child == 0) {
        std::signal(SIGINT, SIG_DFL);  // Python's handler would keep it running.
        dup2(fileno(errors.get()), STDERR_FILENO);
        RunInChild(call, is_written, workspace_bytes, shared.get() + 1);
        std::fflush(nullptr);
        *shared = 1;
        _exit(0);
    }
    int status = 0;
    while (waitpid(child, &status, 0) < 0 && errno == EINTR) {
    }
    const std::string report = ReadAll(errors.get());
    if (WIFSIGNALED(status)) return report + "the kernel was ended by a signal: " + strsignal(WTERMSIG(status));
    if (*shared == 0) return report.empty() ? "the kernel ended its process" : report;
    std::fputs(report.c_str(), stderr);  // The model's warnings.
    ApplyChanges(call, is_written, shared.get() + 1);
    return {};
}

}  // namespace host_model
