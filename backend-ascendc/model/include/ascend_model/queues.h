// TPipe and what it hands out: queues, TBufs, pools and event ids.
#pragma once

#include "sync.h"

namespace AscendC {
class TPipe;
}

namespace ascend_model {

// A queue, TBuf or pool. The runtime holds its state, under `handle` once it is initialised.
struct Holder {
    AscendC::TPosition source;
    AscendC::TPosition destination;
    // The FIFO depth of a queue, or the buffer slots of a pool.
    int32_t capacity;
    int32_t handle = -1;
};

struct QueueHolder : Holder {};
struct BufferHolder : Holder {};
struct PoolHolder : Holder {};

// The positions given to EnQue or DeQue; MAX for the queue's own.
struct Route {
    AscendC::TPosition source = AscendC::TPosition::MAX;
    AscendC::TPosition destination = AscendC::TPosition::MAX;
};

void open_pipe(AscendC::TPipe* pipe, Site site);
void close_pipe(AscendC::TPipe* pipe, Site site);
void reset_pipe(Site site);
int8_t fetch_event(AscendC::HardEvent event, Site site);
int8_t allocate_event(AscendC::HardEvent event, Site site);
void release_event(AscendC::HardEvent event, int64_t id, Site site);

// `pool` is null for the TPipe itself.
void init_queue(const PoolHolder* pool, QueueHolder& queue, int64_t count, int64_t bytes, Site site);
void init_buffer(const PoolHolder* pool, BufferHolder& buffer, int64_t bytes, Site site);
void init_pool(const PoolHolder* parent, PoolHolder& pool, int64_t bytes, const PoolHolder* shared, Site site);
void reset_pool(const PoolHolder& pool, Site site);
// A negative count asks for the whole buffer.
LocalView buffer_view(const BufferHolder& buffer, Type type, int64_t count, int64_t offset, Site site);

LocalView alloc_tensor(const QueueHolder& queue, Site site);
void enqueue(const QueueHolder& queue, const LocalView& tensor, Route route, Site site);
LocalView dequeue(const QueueHolder& queue, Route route, Site site);
void dequeue_in_place(const QueueHolder& queue, const LocalView& tensor, Site site);
void free_tensor(const QueueHolder& queue, const LocalView& tensor, Site site);
void free_all_events(const QueueHolder& queue, Site site);
int32_t queued_tensors(const QueueHolder& queue, Site site);
bool has_idle_buffer(const QueueHolder& queue, Site site);

constexpr AscendC::TPosition queue_source(AscendC::TPosition position) {
    using P = AscendC::TPosition;
    if (position == P::A2) return P::A1;
    if (position == P::B2) return P::B1;
    if (position == P::C2 || position == P::C2PIPE2GM) return P::C1;
    return position == P::VECOUT || position == P::CO1 ? position : P::GM;
}

constexpr AscendC::TPosition queue_destination(AscendC::TPosition position) {
    using P = AscendC::TPosition;
    return position == P::VECOUT ? P::GM : position == P::CO1 ? P::CO2 : position;
}

}  // namespace ascend_model

namespace AscendC {

template <TPosition src, TPosition dst, int32_t depth, auto mask = 0>
class TQueBind : public ascend_model::QueueHolder {
public:
    TQueBind() : QueueHolder{{src, dst, depth}} {}

    template <typename T>
    LocalTensor<T> AllocTensor(ASCEND_SITE) {
        static_assert(depth != 0, "at depth 0, AllocTensor takes the tensor by reference");
        return LocalTensor<T>(ascend_model::alloc_tensor(*this, site));
    }
    template <typename T>
    void AllocTensor(LocalTensor<T>& tensor, ASCEND_SITE) {
        static_assert(depth == 0, "AllocTensor takes a tensor only at depth 0");
        tensor = LocalTensor<T>(ascend_model::alloc_tensor(*this, site));
    }

    template <typename T>
    bool EnQue(const LocalTensor<T>& tensor, ASCEND_SITE) {
        ascend_model::enqueue(*this, tensor, {}, site);
        return true;
    }
    template <TPosition srcUserPos, TPosition dstUserPos, typename T>
    bool EnQue(const LocalTensor<T>& tensor, ASCEND_SITE) {
        static_assert(depth != 0, "EnQue takes no positions at depth 0");
        ascend_model::enqueue(*this, tensor, {srcUserPos, dstUserPos}, site);
        return true;
    }

    template <typename T>
    LocalTensor<T> DeQue(ASCEND_SITE) {
        return DeQue<TPosition::MAX, TPosition::MAX, T>(site);
    }
    template <TPosition srcUserPos, TPosition dstUserPos, typename T>
    LocalTensor<T> DeQue(ASCEND_SITE) {
        static_assert(depth != 0, "at depth 0, DeQue takes the tensor by reference");
        return LocalTensor<T>(ascend_model::dequeue(*this, {srcUserPos, dstUserPos}, site));
    }
    template <typename T>
    void DeQue(LocalTensor<T>& tensor, ASCEND_SITE) {
        static_assert(depth == 0, "DeQue takes a tensor only at depth 0");
        ascend_model::dequeue_in_place(*this, tensor, site);
    }

    template <typename T>
    void FreeTensor(LocalTensor<T>& tensor, ASCEND_SITE) {
        ascend_model::free_tensor(*this, tensor, site);
    }
    void FreeAllEvent(ASCEND_SITE) {
        static_assert(depth != 0, "there is no FreeAllEvent at depth 0");
        ascend_model::free_all_events(*this, site);
    }

    int32_t GetTensorCountInQue(ASCEND_SITE) {
        static_assert(depth != 0, "a queue of depth 0 answers no queries");
        return ascend_model::queued_tensors(*this, site);
    }
    bool HasTensorInQue(ASCEND_SITE) { return GetTensorCountInQue(site) > 0; }
    bool VacantInQue(ASCEND_SITE) { return GetTensorCountInQue(site) < depth; }
    bool HasIdleBuffer(ASCEND_SITE) {
        static_assert(depth != 0, "a queue of depth 0 answers no queries");
        return ascend_model::has_idle_buffer(*this, site);
    }
};

template <TPosition pos, int32_t depth, auto mask = 0>
class TQue : public TQueBind<ascend_model::queue_source(pos), ascend_model::queue_destination(pos), depth, mask> {};

template <TPosition pos = TPosition::LCM>
class TBuf : public ascend_model::BufferHolder {
public:
    TBuf() : BufferHolder{{pos, pos, 0}} {}

    template <typename T>
    LocalTensor<T> Get(ASCEND_SITE) {
        return LocalTensor<T>(ascend_model::buffer_view(*this, ascend_model::type_of<T>, -1, 0, site));
    }
    template <typename T>
    LocalTensor<T> Get(uint32_t len, ASCEND_SITE) {
        return GetWithOffset<T>(len, 0, site);
    }
    template <typename T>
    LocalTensor<T> GetWithOffset(uint32_t size, uint32_t bufOffset, ASCEND_SITE) {
        return LocalTensor<T>(ascend_model::buffer_view(*this, ascend_model::type_of<T>, size, bufOffset, site));
    }
};

}  // namespace AscendC

namespace ascend_model {

// What a TPipe and a TBufPool have in common: both carve buffers and pools out of their memory.
class Carver {
public:
    bool InitBuffer(QueueHolder& que, int64_t num, int64_t len, ASCEND_SITE) {
        init_queue(pool, que, num, len, site);
        return true;
    }
    bool InitBuffer(BufferHolder& buf, int64_t len, ASCEND_SITE) {
        init_buffer(pool, buf, len, site);
        return true;
    }
    bool InitBufPool(PoolHolder& bufPool, int64_t len, ASCEND_SITE) {
        init_pool(pool, bufPool, len, nullptr, site);
        return true;
    }
    bool InitBufPool(PoolHolder& bufPool, int64_t len, PoolHolder& shareBuf, ASCEND_SITE) {
        init_pool(pool, bufPool, len, &shareBuf, site);
        return true;
    }

protected:
    explicit Carver(const PoolHolder* pool) : pool(pool) {}
    Carver(const Carver&) = delete;

private:
    const PoolHolder* pool;
};

}  // namespace ascend_model

namespace AscendC {

template <TPosition pos, uint32_t bufIDSize = 4>
class TBufPool : public ascend_model::PoolHolder, public ascend_model::Carver {
public:
    static_assert(bufIDSize <= 16, "a TBufPool has at most 16 buffer slots");

    TBufPool() : PoolHolder{{pos, pos, bufIDSize}}, Carver(this) {}
    void Reset(ASCEND_SITE) { ascend_model::reset_pool(*this, site); }
};

class TPipe : public ascend_model::Carver {
public:
    TPipe(ASCEND_SITE) : Carver(nullptr), created(site) { ascend_model::open_pipe(this, site); }
    ~TPipe() { ascend_model::close_pipe(this, created); }

    void Destroy(ASCEND_SITE) { ascend_model::close_pipe(this, site); }
    void Reset(ASCEND_SITE) { ascend_model::reset_pipe(site); }

    template <HardEvent evt>
    TEventID AllocEventID(ASCEND_SITE) {
        return ascend_model::allocate_event(evt, site);
    }
    template <HardEvent evt>
    void ReleaseEventID(TEventID id, ASCEND_SITE) {
        ascend_model::release_event(evt, id, site);
    }
    template <HardEvent evt>
    TEventID FetchEventID(ASCEND_SITE) {
        return ascend_model::fetch_event(evt, site);
    }
    TEventID FetchEventID(HardEvent evt, ASCEND_SITE) { return ascend_model::fetch_event(evt, site); }

private:
    ascend_model::Site created;
};

}  // namespace AscendC

// The vendor declares this outside its namespace.
AscendC::TPipe* GetTPipePtr(ASCEND_SITE);

namespace AscendC {
using ::GetTPipePtr;
}
