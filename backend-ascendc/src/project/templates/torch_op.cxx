// Registers the kernel as `torch.ops.tilepipe.NAME`. This file is the same for every kernel; torch_op.py builds it.
#include <ATen/MemoryOverlap.h>
#include <ATen/core/Tensor.h>
#include <ATen/core/dispatch/Dispatcher.h>
#include <ATen/ops/empty.h>
#include <c10/core/DeviceGuard.h>
#include <torch/library.h>

#include <vector>

#include "host.h"

#ifdef TILEPIPE_HOST_MODEL
#include "torch_host_model.h"
#else
#include "torch_npu/csrc/core/npu/NPUFormat.h"
#include "torch_npu/csrc/core/npu/NPUStream.h"
#include "torch_npu/csrc/framework/OpCommand.h"
#endif

// From torch_schema.cxx.
extern const char TILEPIPE_OP[], TILEPIPE_SCHEMA[];

// For `TORCH_CHECK`, whose messages start with the op.
#define REQUIRE(condition, ...) TORCH_CHECK(condition, "tilepipe::", TILEPIPE_OP, ": ", __VA_ARGS__)

namespace {

struct Operand {
    const char* name;
    at::Tensor tensor;
    bool is_written;
};

// A call's arguments as the host function takes them. It holds no PyTorch tensor, so any thread may free it.
struct Call {
    std::vector<host::Tensor> tensors;
    std::vector<host::Scalar> scalars;

    host::Boxed Box() const
    {
        return {tensors.data(), static_cast<int>(tensors.size()), scalars.data(), static_cast<int>(scalars.size())};
    }

    // Checks the arguments too.
    int64_t WorkspaceBytes() const
    {
        int64_t bytes = 0;
        const host::Status status = host::GetBoxedWorkspaceSize(Box(), bytes);
        REQUIRE(status.Ok(), status.message);
        return bytes;
    }
};

#ifdef TILEPIPE_HOST_MODEL
constexpr c10::DispatchKey DEVICE = c10::DispatchKey::CPU;

void Launch(const std::vector<Operand>& operands, Call call, host::Memory workspace)
{
    std::vector<bool> is_written;
    for (const Operand& operand : operands) is_written.push_back(operand.is_written);
    const std::string fault = host_model::Launch(call.Box(), is_written, workspace.bytes);
    REQUIRE(fault.empty(), fault);
}
#else
constexpr c10::DispatchKey DEVICE = c10::DispatchKey::PrivateUse1;

// torch_npu queues its ops on the host first, so a launch straight onto the stream could overtake them.
void Launch(const std::vector<Operand>& operands, Call call, host::Memory workspace)
{
    for (const Operand& operand : operands) {
        const int64_t format = at_npu::native::get_npu_format(operand.tensor);
        REQUIRE(format == ACL_FORMAT_ND || format == ACL_FORMAT_NCHW || format == ACL_FORMAT_NHWC ||
                    format == ACL_FORMAT_NCDHW,
                "`", operand.name, "` has the private format ", format, "; cast it to ND");
    }
    const aclrtStream stream = c10_npu::getCurrentNPUStream().stream(false);
    at_npu::native::OpCommand::RunOpApi(TILEPIPE_OP, [call, workspace, stream]() -> int {
        const host::Status status = host::LaunchBoxed(call.Box(), workspace, stream);
        if (!status.Ok()) std::fprintf(stderr, "tilepipe::%s: %s\n", TILEPIPE_OP, status.message);
        return status.Ok() ? 0 : status.acl_error == ACL_SUCCESS ? ACL_ERROR_INVALID_PARAM : status.acl_error;
    });
}
#endif

host::DType TypeOf(const Operand& operand)
{
    switch (operand.tensor.scalar_type()) {
        case at::kFloat: return host::DType::F32;
        case at::kHalf: return host::DType::F16;
        case at::kBFloat16: return host::DType::BF16;
        case at::kInt: return host::DType::I32;
        case at::kChar: return host::DType::I8;
        case at::kByte: return host::DType::U8;
        case at::kLong: return host::DType::I64;
        case at::kBool: return host::DType::BOOL;
        default: REQUIRE(false, "`", operand.name, "` holds ", operand.tensor.dtype(), ", which no kernel takes");
    }
}

// The host function refuses a rank above MAX_RANK before it reads the shape.
host::Tensor Describe(const Operand& operand)
{
    const at::Tensor& tensor = operand.tensor;
    uint8_t* data = tensor.is_meta() ? nullptr : static_cast<uint8_t*>(const_cast<void*>(
                                                     operand.is_written ? tensor.data_ptr() : tensor.const_data_ptr()));
    host::Tensor described = {data, static_cast<int>(tensor.dim()), {}, {}, TypeOf(operand)};
    for (int axis = 0; axis < described.rank && axis < host::MAX_RANK; ++axis) {
        described.shape[axis] = tensor.size(axis);
        described.strides[axis] = tensor.stride(axis);
    }
    return described;
}

host::Scalar ScalarOf(const std::string& name, const c10::IValue& value)
{
    if (value.isDouble()) return {static_cast<float>(value.toDouble()), 0};
    const int64_t number = value.toInt();
    REQUIRE(number >= INT32_MIN && number <= INT32_MAX, "`", name, "` is ", number, ", which does not fit 32 bits");
    return {0, static_cast<int32_t>(number)};
}

// Takes the op's arguments off the stack. `call` gets the scalars.
std::vector<Operand> PopOperands(const c10::OperatorHandle& op, c10::Stack& stack, Call& call)
{
    const std::vector<c10::Argument>& parameters = op.schema().arguments();
    std::vector<Operand> operands;
    const c10::IValue* value = stack.data() + stack.size() - parameters.size();
    for (const c10::Argument& parameter : parameters) {
        if (value->isTensor()) {
            operands.push_back({parameter.name().c_str(), value->toTensor(), parameter.alias_info() != nullptr});
            const Operand &first = operands.front(), &last = operands.back();
            REQUIRE(last.tensor.defined(), "`", last.name, "` is None, but must be a tensor");
            REQUIRE(last.tensor.device() == first.tensor.device(), "`", last.name, "` is on ", last.tensor.device(),
                    ", but `", first.name, "` is on ", first.tensor.device());
        } else {
            call.scalars.push_back(ScalarOf(parameter.name(), *value));
        }
        ++value;
    }
    stack.resize(stack.size() - parameters.size());
    return operands;
}

// Cores run in any order, so an output that shares memory would get a different value from run to run.
void CheckOutput(const Operand& output, const std::vector<Operand>& operands)
{
    const at::Tensor& tensor = output.tensor;
    REQUIRE(!(tensor.requires_grad() && c10::GradMode::is_enabled()), "`", output.name,
            "` requires a gradient, and this op has no backward pass");
    if (tensor.numel() == 0) return;
    REQUIRE(at::has_internal_overlap(tensor) != at::MemOverlap::Yes, "the output `", output.name, "` is broadcast");
    for (const Operand& other : operands) {
        if (&other == &output || other.tensor.numel() == 0) continue;
        const at::MemOverlapStatus overlap = at::get_overlap_status(tensor, other.tensor);
        REQUIRE(overlap != at::MemOverlapStatus::Partial && tensor.const_data_ptr() != other.tensor.const_data_ptr(),
                "the output `", output.name, "` overlaps `", other.name, "`");
    }
}

void Run(const c10::OperatorHandle& op, c10::Stack* stack)
{
    Call call;
    const std::vector<Operand> operands = PopOperands(op, *stack, call);
    for (const Operand& operand : operands) call.tensors.push_back(Describe(operand));
    const int64_t bytes = call.WorkspaceBytes();
    for (const Operand& operand : operands) {
        if (!operand.is_written) continue;
        CheckOutput(operand, operands);
        // So that autograd notices if it had saved the old values.
        if (!operand.tensor.is_inference()) operand.tensor.unsafeGetTensorImpl()->bump_version();
    }
    const c10::Device device = operands.front().tensor.device();
    const c10::DeviceGuard guard(device);
    // It may be freed before the kernel runs: the allocator gives it only to later work on the same stream.
    const at::Tensor workspace = at::empty({bytes}, at::TensorOptions(at::kByte).device(device));
    Launch(operands, std::move(call), {workspace.data_ptr(), bytes});
}

// The op returns nothing, so there is only checking to do. Symbolic shapes wait until the launch, since reading
// them here would compile a graph for each.
void RunMeta(const c10::OperatorHandle& op, c10::Stack* stack)
{
    Call call;
    for (const Operand& operand : PopOperands(op, *stack, call)) {
        if (operand.tensor.unsafeGetTensorImpl()->has_symbolic_sizes_strides()) return;
        call.tensors.push_back(Describe(operand));
    }
    call.WorkspaceBytes();
}

}  // namespace

TORCH_LIBRARY_FRAGMENT(tilepipe, library)
{
    using torch::CppFunction;
    library.def(TILEPIPE_SCHEMA, {at::Tag::pt2_compliant_tag});
    library.impl(TILEPIPE_OP, torch::dispatch(DEVICE, CppFunction::makeFromBoxedFunction<&Run>()));
    library.impl(TILEPIPE_OP, torch::dispatch(c10::DispatchKey::Meta, CppFunction::makeFromBoxedFunction<&RunMeta>()));
}
