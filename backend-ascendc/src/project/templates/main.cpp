// Runs the kernel once on the tensors of a job file: `demo [JOB]`. This file is the same for every kernel.
//
// A job has a line for each of the kernel's scalars, and then for each of its tensors, in order:
//
//     =  VALUE
//     in|out  TYPE  FILE  BYTES  OFFSET  RANK  SHAPE...  STRIDES...
//
// FILE holds the BYTES bytes to upload, and an output is written back to it. With `-` for FILE the tensor is filled
// with a pattern, and an output's first values are printed. OFFSET is the byte at which element 0 lies. Strides count
// elements. Lines that start with `#` are comments.
//
// Exit status: 0 for success, 2 if the job or its tensors are refused, 3 if ACL fails.
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <vector>

#include "host.h"

namespace {

constexpr int REFUSED = 2;
constexpr int ACL_FAILED = 3;

struct Upload {
    char role[8];
    char type[8];
    char file[1024];
    long long bytes;
    long long offset;
    uint8_t* host_copy;
    void* device_copy;

    host::DType Type() const
    {
        int index = static_cast<int>(host::DType::BOOL);
        while (index > 0 && !Is(host::NameOf(static_cast<host::DType>(index)))) --index;
        return static_cast<host::DType>(index);
    }

    bool Is(const char* name) const { return std::strcmp(type, name) == 0; }
    bool IsOutput() const { return std::strcmp(role, "out") == 0; }
    bool HasFile() const { return std::strcmp(file, "-") != 0; }
    bool IsFloat() const { return Is("f32") || Is("f16") || Is("bf16"); }
    int ElementBytes() const { return host::SizeOf(Type()); }
};

[[noreturn]] void Fail(int status, const char* message, const char* detail = "")
{
    std::fprintf(stderr, "%s%s\n", message, detail);
    std::exit(status);
}

void Check(const host::Status& status)
{
    if (!status.Ok()) Fail(status.acl_error == ACL_SUCCESS ? REFUSED : ACL_FAILED, status.message);
}

void Check(aclError error, const char* call) { Check(host::CheckAcl(error, call)); }

bool ReadNumbers(std::FILE* job, int64_t* numbers, int count)
{
    for (int index = 0; index < count; ++index) {
        long long number = 0;
        if (std::fscanf(job, "%lld", &number) != 1) return false;
        numbers[index] = number;
    }
    return true;
}

void SkipComments(std::FILE* job)
{
    char mark[2];
    while (std::fscanf(job, " %1[#]%*[^\n]", mark) == 1) {
    }
}

// Returns false after the last scalar.
bool ReadScalar(std::FILE* job, host::Scalar& scalar)
{
    SkipComments(job);
    char text[64], *end = nullptr;
    if (std::fscanf(job, "= %63s", text) != 1) return false;
    scalar.as_float = std::strtof(text, &end);
    if (*end != '\0') Fail(REFUSED, "a scalar of the job is not a number: ", text);
    scalar.as_int = static_cast<int32_t>(std::strtol(text, nullptr, 10));
    return true;
}

// Returns false at the end of the job.
bool ReadLine(std::FILE* job, Upload& upload, host::Tensor& tensor)
{
    SkipComments(job);
    const int fields = std::fscanf(job, "%7s %7s %1023s %lld %lld %d", upload.role, upload.type, upload.file,
                                   &upload.bytes, &upload.offset, &tensor.rank);
    if (fields == EOF) return false;
    const bool is_valid = fields == 6 && upload.ElementBytes() > 0 && upload.offset >= 0 &&
                          upload.offset <= upload.bytes && tensor.rank >= 0 && tensor.rank <= host::MAX_RANK &&
                          ReadNumbers(job, tensor.shape, tensor.rank) && ReadNumbers(job, tensor.strides, tensor.rank);
    if (!is_valid) Fail(REFUSED, "a line of the job is malformed");
    tensor.dtype = upload.Type();
    return true;
}

// Floats cycle through -1 to 1, masks are true, and integers are 0, which is an index into anything.
void FillWithPattern(const Upload& upload)
{
    const int size = upload.ElementBytes();
    for (long long index = 0; index < upload.bytes / size; ++index) {
        const float value = static_cast<float>(index * 7 % 17 - 8) / 8.0f;
        uint64_t bits = 0;
        std::memcpy(&bits, &value, sizeof(value));
        if (upload.Is("f16")) bits = aclFloatToFloat16(value);
        if (upload.Is("bf16")) bits >>= 16;
        if (!upload.IsFloat()) bits = upload.Is("bool");
        std::memcpy(upload.host_copy + index * size, &bits, size);
    }
}

void PrintFirstValues(int position, const Upload& upload)
{
    const int size = upload.ElementBytes();
    const long long count = (upload.bytes - upload.offset) / size;
    std::printf("tensor %d:", position);
    for (long long index = 0; index < count && index < 8; ++index) {
        uint64_t bits = 0;
        std::memcpy(&bits, upload.host_copy + upload.offset + index * size, size);
        if (upload.Is("bf16")) bits <<= 16;
        float value = 0;
        std::memcpy(&value, &bits, sizeof(value));
        if (upload.Is("f16")) value = aclFloat16ToFloat(static_cast<aclFloat16>(bits));
        if (!upload.IsFloat()) {
            const int above_sign = upload.type[0] == 'i' ? 64 - 8 * size : 0;
            std::printf(" %lld", static_cast<long long>(bits << above_sign) >> above_sign);
        } else {
            std::printf(" %g", value);
        }
    }
    std::printf(count > 8 ? " ...\n" : "\n");
}

void CopyToDevice(Upload& upload)
{
    const size_t bytes = upload.bytes;
    const size_t capacity = bytes == 0 ? 1 : bytes;
    upload.host_copy = static_cast<uint8_t*>(std::malloc(capacity));
    if (upload.host_copy == nullptr ||
        aclrtMalloc(&upload.device_copy, capacity, ACL_MEM_MALLOC_HUGE_FIRST) != ACL_SUCCESS) {
        std::fprintf(stderr, "a tensor of %zu bytes ", bytes);
        Fail(REFUSED, "cannot be allocated");
    }
    if (bytes == 0) return;
    if (upload.HasFile()) {
        std::FILE* file = std::fopen(upload.file, "rb");
        if (file == nullptr || std::fread(upload.host_copy, 1, bytes, file) != bytes) {
            Fail(REFUSED, "cannot read all of ", upload.file);
        }
        std::fclose(file);
    } else {
        FillWithPattern(upload);
    }
    Check(aclrtMemcpy(upload.device_copy, bytes, upload.host_copy, bytes, ACL_MEMCPY_HOST_TO_DEVICE), "aclrtMemcpy");
}

void CopyToHost(int position, const Upload& upload)
{
    const size_t bytes = upload.bytes;
    if (bytes == 0) return;
    Check(aclrtMemcpy(upload.host_copy, bytes, upload.device_copy, bytes, ACL_MEMCPY_DEVICE_TO_HOST), "aclrtMemcpy");
    if (!upload.HasFile()) return PrintFirstValues(position, upload);
    std::FILE* file = std::fopen(upload.file, "wb");
    if (file == nullptr || std::fwrite(upload.host_copy, 1, bytes, file) != bytes || std::fclose(file) != 0) {
        Fail(REFUSED, "cannot write ", upload.file);
    }
}

void RunJob(std::FILE* job, aclrtStream stream)
{
    std::vector<host::Scalar> scalars;
    for (host::Scalar scalar = {}; ReadScalar(job, scalar);) scalars.push_back(scalar);
    std::vector<Upload> uploads;
    std::vector<host::Tensor> tensors;
    Upload upload = {};
    host::Tensor tensor = {};
    while (ReadLine(job, upload, tensor)) {
        CopyToDevice(upload);
        tensor.data = static_cast<uint8_t*>(upload.device_copy) + upload.offset;
        uploads.push_back(upload);
        tensors.push_back(tensor);
    }

    const int count = static_cast<int>(tensors.size());
    const host::Boxed call = {tensors.data(), count, scalars.data(), static_cast<int>(scalars.size())};
    int64_t bytes = 0;
    Check(host::GetBoxedWorkspaceSize(call, bytes));
    host::Workspace workspace(stream);
    Check(workspace.Reserve(bytes));
    Check(host::LaunchBoxed(call, workspace.Held(), stream));
    Check(aclrtSynchronizeStream(stream), "aclrtSynchronizeStream");

    for (int position = 0; position < count; ++position) {
        if (uploads[position].IsOutput()) CopyToHost(position, uploads[position]);
        Check(aclrtFree(uploads[position].device_copy), "aclrtFree");
        std::free(uploads[position].host_copy);
    }
}

}  // namespace

int main(int argc, char** argv)
{
    const char* path = argc > 1 ? argv[1] : "demo.job";
    std::FILE* job = std::fopen(path, "r");
    if (job == nullptr) Fail(REFUSED, "cannot open the job ", path);
    const char* chosen = std::getenv("ASCEND_DEVICE_ID");
    const int32_t device = chosen == nullptr ? 0 : std::atoi(chosen);

    aclrtStream stream = nullptr;
    Check(aclInit(nullptr), "aclInit");
    Check(aclrtSetDevice(device), "aclrtSetDevice");
    Check(aclrtCreateStream(&stream), "aclrtCreateStream");
    RunJob(job, stream);
    std::fclose(job);
    Check(aclrtDestroyStream(stream), "aclrtDestroyStream");
    Check(aclrtResetDevice(device), "aclrtResetDevice");
    Check(aclFinalize(), "aclFinalize");
    return 0;
}
