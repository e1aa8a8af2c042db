// What the test programs share.
//
// With no argument a program lists its cases, and with a name it runs that one. A CASE checks values
// and must pass. A FAULT must pass too, and must fault when a second argument sets `broken`: under
// the stated heading, with the stated text, naming each of its lines that ends in "// reported".
#pragma once

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "acl/acl.h"
#include "kernel_operator.h"

using namespace AscendC;

inline bool broken = false;

struct Case {
    const char* name;
    int line;
    const char* heading;
    const char* message;
    void (*run)();
    Case* next = first;
    bool registered = (first = this);

    static inline Case* first = nullptr;
};

#define FAULT(name, heading, message)                                 \
    static void name();                                               \
    static Case name##_case{#name, __LINE__, heading, message, name}; \
    static void name()
#define CASE(name) FAULT(name, "", "")

int main(int count, char** arguments) {
    broken = count > 2;
    for (const Case* test = Case::first; test; test = test->next) {
        if (count == 1) ::printf("%s\t%d\t%s\t%s\n", test->name, test->line, test->heading, test->message);
        if (count == 1 || strcmp(test->name, arguments[1]) != 0) continue;
        test->run();
        return 0;
    }
    return count == 1 ? 0 : 2;
}

inline void expect_equal(double actual, double wanted, int index = 0, int line = __builtin_LINE()) {
    if (actual == wanted || (isnan(actual) && isnan(wanted))) return;
    fprintf(stderr, "line %d: element %d is %.9g, not %.9g\n", line, index, actual, wanted);
    exit(3);
}

// A function of the element index `i`.
#define AT(expression) [&]([[maybe_unused]] int i) -> double { return expression; }

// An array in global memory.
template <typename T>
struct Global : GlobalTensor<T> {
    int count;
    void* memory = nullptr;

    explicit Global(int count) : count(count) {
        aclrtMalloc(&memory, count * sizeof(T), ACL_MEM_MALLOC_HUGE_FIRST);
        this->SetGlobalBuffer(static_cast<T*>(memory), count);
    }
    template <typename Values>
    Global(int count, Values values) : Global(count) {
        T* host = new T[count];
        for (int i = 0; i < count; ++i) host[i] = T(values(i));
        aclrtMemcpy(memory, count * sizeof(T), host, count * sizeof(T), ACL_MEMCPY_HOST_TO_DEVICE);
        delete[] host;
    }
    template <typename Values>
    void expect(Values values, int line = __builtin_LINE()) const {
        T* host = new T[count];
        aclrtSynchronizeStream(nullptr);
        aclrtMemcpy(host, count * sizeof(T), memory, count * sizeof(T), ACL_MEMCPY_DEVICE_TO_HOST);
        for (int i = 0; i < count; ++i) expect_equal(host[i], values(i), i, line);
        delete[] host;
    }
};

template <typename Body>
__global__ __vector__ void vector_kernel(Body body) {
    InitSocState();
    body();
}

template <typename Body>
__global__ __cube__ void cube_kernel(Body body) {
    InitSocState();
    body();
}

template <typename Body>
__global__ __mix__(1, 2) void mixed_kernel(Body body) {
    InitSocState();
    body();
}

// Each takes the kernel's body as a block, and ends with a semicolon: ON_VECTOR(1) { ... };
#define LAUNCHER(Name, kernel)                    \
    struct Name {                                 \
        int blocks;                               \
        template <typename Body>                  \
        void operator=(Body body) const {         \
            kernel<<<blocks, 0, nullptr>>>(body); \
        }                                         \
    }
LAUNCHER(OnVector, vector_kernel);
LAUNCHER(OnCube, cube_kernel);
LAUNCHER(OnBoth, mixed_kernel);
#define ON_VECTOR(blocks) OnVector{blocks} = [&]
#define ON_CUBE(blocks) OnCube{blocks} = [&]
#define ON_BOTH(blocks) OnBoth{blocks} = [&]

inline void drain() { PipeBarrier<PIPE_ALL>(); }

template <HardEvent event>
void flag_pair() {
    SetFlag<event>(0);
    WaitFlag<event>(0);
}

// A tensor with undefined contents. Tensors in different slots lie 8 KiB apart.
template <typename T>
LocalTensor<T> slot(int number, int count, TPosition position = TPosition::VECCALC) {
    return LocalTensor<T>(position, number * 8192, count);
}

// A UB tensor whose contents every pipe may read at once.
template <typename T, typename Values>
LocalTensor<T> filled(int number, int count, Values values) {
    const LocalTensor<T> tensor = slot<T>(number, count);
    drain();
    for (int i = 0; i < count; ++i) tensor.SetValue(i, values(i));
    drain();
    return tensor;
}

template <typename T, typename Values>
void expect(const LocalTensor<T>& tensor, int count, Values values, int line = __builtin_LINE()) {
    drain();
    for (int i = 0; i < count; ++i) expect_equal(tensor.GetValue(i), values(i), i, line);
    drain();
}

// Operands of ones and room for the result of an Mmad of up to 64 x 64 x 64.
struct CubeTiles {
    LocalTensor<half> a = slot<half>(0, 4096, TPosition::A2), b = slot<half>(0, 4096, TPosition::B2);
    LocalTensor<float> c = slot<float>(0, 4096, TPosition::CO1);

    CubeTiles() {
        InitConstValue(a, {1, 16, 0, half(1)});
        InitConstValue(b, {1, 16, 0, half(1)});
        drain();
    }
};
