// Core identity, flags, barriers and cross-core synchronisation.
#pragma once

#include "tensors.h"

// Each event, as the pipe that raises it and the pipe that waits.
#define ASCEND_EVENTS(EVENT)                                                                                          \
    EVENT(MTE2, MTE1)                                                                                                 \
    EVENT(MTE1, MTE2)                                                                                                 \
    EVENT(MTE1, M)                                                                                                    \
    EVENT(M, MTE1)                                                                                                    \
    EVENT(MTE2, V) EVENT(V, MTE2) EVENT(MTE3, V) EVENT(V, MTE3) EVENT(M, V) EVENT(V, M) EVENT(V, V) EVENT(MTE3, MTE1) \
        EVENT(MTE1, MTE3) EVENT(MTE1, V) EVENT(MTE2, M) EVENT(M, MTE2) EVENT(V, MTE1) EVENT(M, FIX) EVENT(FIX, M)     \
            EVENT(MTE3, MTE2) EVENT(MTE2, MTE3) EVENT(S, V) EVENT(V, S) EVENT(S, MTE2) EVENT(MTE2, S) EVENT(S, MTE3)  \
                EVENT(MTE3, S) EVENT(MTE2, FIX) EVENT(FIX, MTE2) EVENT(FIX, S) EVENT(M, S) EVENT(FIX, MTE3)           \
                    EVENT(MTE1, FIX) EVENT(FIX, MTE1) EVENT(FIX, FIX)

namespace AscendC {
#define ASCEND_EVENT_NAME(from, to) from##_##to,
enum class HardEvent : uint8_t { ASCEND_EVENTS(ASCEND_EVENT_NAME) MAX };
#undef ASCEND_EVENT_NAME

using TEventID = int8_t;
}  // namespace AscendC

namespace ascend_model {
void set_flag(AscendC::HardEvent event, int64_t id, Site site);
void wait_flag(AscendC::HardEvent event, int64_t id, Site site);
void pipe_barrier(pipe_t pipe, Site site);
void cross_core_set(int mode, pipe_t pipe, int64_t id, Site site);
void cross_core_wait(int64_t id, Site site);
void sync_all(bool vector_cores_only, Site site);
void sync_all_through_memory(const GlobalView& shared, const LocalView& scratch, int64_t cores, Site site);
}  // namespace ascend_model

namespace AscendC {

int64_t GetBlockIdx(ASCEND_SITE);
int64_t GetBlockNum(ASCEND_SITE);
int64_t GetSubBlockIdx(ASCEND_SITE);
int64_t GetSubBlockNum(ASCEND_SITE);
inline int64_t GetTaskRation(ASCEND_SITE) { return GetSubBlockNum(site); }
inline int64_t GetTaskRatio(ASCEND_SITE) { return GetSubBlockNum(site); }

template <HardEvent event>
void SetFlag(int32_t eventID, ASCEND_SITE) {
    ascend_model::set_flag(event, eventID, site);
}

template <HardEvent event>
void WaitFlag(int32_t eventID, ASCEND_SITE) {
    ascend_model::wait_flag(event, eventID, site);
}

template <pipe_t pipe>
void PipeBarrier(ASCEND_SITE) {
    ascend_model::pipe_barrier(pipe, site);
}

template <uint8_t modeId, pipe_t pipe>
void CrossCoreSetFlag(int64_t flagId, ASCEND_SITE) {
    ascend_model::cross_core_set(modeId, pipe, flagId, site);
}

template <uint8_t modeId = 0, pipe_t pipe = PIPE_S>
void CrossCoreWaitFlag(int64_t flagId, ASCEND_SITE) {
    ascend_model::cross_core_wait(flagId, site);
}

template <bool isAIVOnly = true>
void SyncAll(ASCEND_SITE) {
    ascend_model::sync_all(isAIVOnly, site);
}

template <bool isAIVOnly = true>
void SyncAll(const GlobalTensor<int32_t>& gmWorkspace, const LocalTensor<int32_t>& ubWorkspace, int32_t usedCores = 0,
             ASCEND_SITE) {
    static_assert(isAIVOnly, "the host model has the workspace form of SyncAll for vector cores only");
    ascend_model::sync_all_through_memory(gmWorkspace, ubWorkspace, usedCores, site);
}

}  // namespace AscendC
