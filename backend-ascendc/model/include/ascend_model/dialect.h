// What the vendor's compiler knows without any header: qualifiers, built-in types and the launch.
// The toolchain includes this file ahead of every source.
#pragma once

#include <cstdio>

#include "launch.h"
#include "numbers.h"

#define __NPU_ARCH__ 2201
#define __CCE_AICORE__ 220
#define ASCEND_HOST_MODEL 1

#define __global__
#define __aicore__
#define __host__
#define __vector__
#define __cube__
#define __mix__(cubes, vectors)
#define __schedmode__(mode)
#define __gm__
#define __ubuf__
#define GM_ADDR uint8_t*

// One program plays both sides here, so code chosen by these macros would vanish without a word.
#pragma GCC poison __DAV_C220_CUBE__ __DAV_C220_VEC__ __DAV_CUBE__ __DAV_VEC__

enum pipe_t { PIPE_S, PIPE_V, PIPE_M, PIPE_MTE1, PIPE_MTE2, PIPE_MTE3, PIPE_FIX, PIPE_ALL };

enum event_t { EVENT_ID0, EVENT_ID1, EVENT_ID2, EVENT_ID3, EVENT_ID4, EVENT_ID5, EVENT_ID6, EVENT_ID7 };

enum QuantMode_t { NoQuant, F322F16, F322BF16, DEQF16, VDEQF16, QF322B8_PRE, VQF322B8_PRE, REQ8, VREQ8 };

// The scheduler sets these whenever it switches cores.
extern int64_t block_idx;
extern int64_t block_num;
extern int32_t g_coreType;

namespace AscendC {
constexpr int32_t AIC = 1;
constexpr int32_t AIV = 2;
}  // namespace AscendC

#define ASCEND_IS_AIC (::g_coreType == ::AscendC::AIC)
#define ASCEND_IS_AIV (::g_coreType == ::AscendC::AIV)
