// Printing from device code. It orders nothing, so adding it never hides a race.
#include <cstdarg>

#include "global_memory.h"
#include "instruction.h"
#include "scheduler.h"

namespace ascend_model {
namespace {

void print_elements(Type type, Storage& storage, int64_t address, int64_t extent, uint32_t label, int64_t count,
                    Site site) {
    const int64_t size = ceil_div(count * bit_width(type), 8);
    if (address < 0 || size > extent) {
        fault(Rule::Bounds, site, "DumpTensor: it reaches %lld bytes into a tensor of %lld", (long long)size,
              (long long)extent);
    }
    const Bytes bytes = storage.reach(address, size);
    std::printf("DumpTensor: desc=%u, %s, %s at byte %lld of %s\n[", label, core_name(current_core(site).id).c_str(),
                type_name(type), (long long)address, storage.name.c_str());
    for (int64_t i = 0; i < count; ++i) {
        const bool undefined = any_taint(bytes.taint + i * bit_width(type) / 8, byte_width(type));
        const std::string value = text(is_float(type) ? "%.9Lg" : "%.0Lf", load_number(type, bytes.data, i));
        std::printf("%s%s", i ? ", " : "", undefined ? "?" : value.c_str());
    }
    std::printf("]\n");
}

}  // namespace

void dump_tensor(const LocalView& tensor, uint32_t label, int64_t count, Site site) {
    Storage& storage = current_core(site).memory(memory_of(tensor, site));
    print_elements(tensor.element_type, storage, tensor.address, tensor.extent, label, count, site);
}

void dump_tensor(const GlobalView& tensor, uint32_t label, int64_t count, Site site) {
    Instruction call("DumpTensor", PIPE_S, site);
    const Operand operand = call.global("the tensor", tensor);
    print_elements(operand.type, *operand.storage, operand.address, operand.extent, label, count, site);
}

void trap(const char* reason, Site site) { fault(Rule::Trap, site, "%s", reason); }

int print(const char* format, ...) {
    va_list arguments;
    va_start(arguments, format);
    const int written = std::vprintf(format, arguments);
    va_end(arguments);
    return written;
}

}  // namespace ascend_model
