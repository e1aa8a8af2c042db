// One instruction on one pipe: its parameter checks and its checked, recorded accesses.
#pragma once

#include "elements.h"
#include "fault.h"
#include "history.h"

namespace ascend_model {

class Instruction;

// A tensor as one instruction uses it. Offsets are bytes from the tensor's start.
class Operand {
public:
    Bytes read(int64_t offset, int64_t count) const { return access(Touch::Read, offset, count); }
    Bytes write(int64_t offset, int64_t count) const { return access(Touch::Write, offset, count); }
    Bytes access(Touch touch, int64_t offset, int64_t count) const;
    // Faults under `rule` unless the first `count` bytes lie in the tensor.
    void require(int64_t count, Rule rule) const;
    // Stores to global memory, under the core's atomic mode.
    void store(int64_t offset, Bytes source, int64_t count) const;

    Instruction* call;
    const char* role;
    Type type;
    Hardware memory;
    Storage* storage;
    int64_t address;
    int64_t extent;
    Buffer* buffer;
};

class Instruction {
public:
    Instruction(const char* name, int pipe, Site site);
    Instruction(const Instruction&) = delete;
    ~Instruction();

    // `alignment` 0 stands for the memory's own.
    Operand local(const char* role, const LocalView& view, Hardware memory, int64_t alignment = 0);
    Operand global(const char* role, const GlobalView& view, int64_t alignment = 1);
    // A copy's operand, in whichever memory it lies.
    Operand any(const char* role, AnyView view);

    int64_t in_range(const char* what, int64_t value, int64_t least, int64_t most, Rule rule = Rule::Range) const;
    template <typename T>
    int64_t field(const char* what, Field<T> value, int64_t least = 0, int64_t most = T(~T(0))) const {
        return in_range(what, value.wide, least, most);
    }
    void require_type(Type type, Types allowed) const;
    [[noreturn]] void fail(Rule rule, const char* format, ...) const PRINTF_LIKE(3);

    Core& core;
    const Stamp stamp;

private:
    friend class Operand;

    // A misused queue is reported after the instruction's accesses, so that a race comes first.
    const Buffer* misrouted = nullptr;
};

// Faults for a tensor that was never given any memory.
Hardware memory_of(const LocalView& view, Site site);
Hardware memory_of(AnyView view, Site site);

}  // namespace ascend_model
