// Rules 22 to 26 and 28: queues, the TPipe, and the modes that a kernel must restore.
#include "harness.h"

// A TPipe with one queue of 32 B buffers.
template <TPosition position = TPosition::VECIN>
struct Piped {
    TPipe pipe;
    TQue<position, 1> queue;

    explicit Piped(int buffers) { pipe.InitBuffer(queue, buffers, 32); }
};

FAULT(a_tensor_leaks, "rule 22:", "never frees the tensor allocated here") {
    ON_VECTOR(1) {
        Piped<> piped(1);
        auto tensor = piped.queue.AllocTensor<float>();  // reported
        if (!broken) piped.queue.FreeTensor(tensor);
    };
}

FAULT(a_tensor_is_freed_twice, "rule 22:", "has already been freed") {
    ON_VECTOR(1) {
        Piped<> piped(1);
        auto tensor = piped.queue.AllocTensor<float>();
        piped.queue.FreeTensor(tensor);              // reported
        if (broken) piped.queue.FreeTensor(tensor);  // reported
    };
}

FAULT(a_buffer_is_not_initialised, "rule 23:", "InitBuffer or InitBufPool has not been called") {
    ON_VECTOR(1) {
        TPipe pipe;
        TBuf<TPosition::VECCALC> buffer;
        if (!broken) pipe.InitBuffer(buffer, 32);
        buffer.Get<float>();  // reported
    };
}

FAULT(an_aliased_pool_is_not_reset, "rule 23:", "Reset that pool first") {
    ON_VECTOR(1) {
        TPipe pipe;
        TBufPool<TPosition::VECCALC> first, second;
        TBuf<TPosition::VECCALC> early, late;
        pipe.InitBufPool(first, 64);
        pipe.InitBufPool(second, 64, first);
        first.InitBuffer(early, 32);
        if (!broken) first.Reset();
        second.InitBuffer(late, 32);  // reported
    };
}

__global__ __vector__ void bare_kernel() {
    if (!broken) InitSocState();
    Duplicate(slot<float>(0, 8), 0.0f, 8);
}

FAULT(no_init_soc_state, "rule 23:", "must call InitSocState first") { bare_kernel<<<1, 0, nullptr>>>(); }

FAULT(both_styles_in_one_kernel, "rule 23:", "the two styles cannot be mixed") {
    ON_VECTOR(1) {
        Piped<> piped(1);
        if (broken) LocalTensor<float>(TPosition::VECCALC, 1024, 8);  // reported
    };
}

FAULT(a_tensor_goes_to_another_queue, "rule 24:", "did not come from this queue") {
    ON_VECTOR(1) {
        Piped<> piped(1);
        TQue<TPosition::VECIN, 1> other;
        piped.pipe.InitBuffer(other, 1, 32);
        auto tensor = piped.queue.AllocTensor<float>();
        (broken ? other : piped.queue).FreeTensor(tensor);  // reported
    };
}

FAULT(loading_through_vecout, "rule 19:", "event MTE2_V") {
    Global<float> x(8, AT(i));
    const auto kernel = [&](auto&& piped) {
        auto tensor = piped.queue.template AllocTensor<float>();
        DataCopy(tensor, x, 8);  // reported
        piped.queue.EnQue(tensor);
        tensor = piped.queue.template DeQue<float>();
        Abs(tensor, tensor, 8);  // reported
        piped.queue.FreeTensor(tensor);
    };
    ON_VECTOR(1) { broken ? kernel(Piped<TPosition::VECOUT>(1)) : kernel(Piped<>(1)); };
}

FAULT(loading_through_vecout_behind_a_sound_queue, "rule 24:", "a VECOUT queue, whose event V_MTE3") {
    Global<float> x(8, AT(i));
    const auto kernel = [&](auto&& suspect) {
        Piped<> sound(1);
        sound.pipe.InitBuffer(suspect, 1, 32);
        auto a = suspect.template AllocTensor<float>(), b = sound.queue.AllocTensor<float>();
        DataCopy(a, x, 8);  // reported
        DataCopy(b, x, 8);
        suspect.EnQue(a);  // reported
        sound.queue.EnQue(b);
        a = suspect.template DeQue<float>();
        b = sound.queue.DeQue<float>();
        Add(a, a, b, 8);  // reported
        suspect.FreeTensor(a);
        sound.queue.FreeTensor(b);
    };
    ON_VECTOR(1) { broken ? kernel(TQue<TPosition::VECOUT, 1>()) : kernel(TQue<TPosition::VECIN, 1>()); };
}

FAULT(no_buffer_is_free, "rule 25:", "would loop forever") {
    ON_VECTOR(1) {
        Piped<> piped(broken ? 1 : 2);
        auto first = piped.queue.AllocTensor<float>();   // reported
        auto second = piped.queue.AllocTensor<float>();  // reported
        piped.queue.FreeTensor(first);
        piped.queue.FreeTensor(second);
    };
}

FAULT(enqueue_beyond_the_depth, "rule 25:", "as many tensors as its depth, 1") {
    ON_VECTOR(1) {
        Piped<> piped(2);
        piped.queue.EnQue(piped.queue.AllocTensor<float>());
        if (broken) piped.queue.EnQue(piped.queue.AllocTensor<float>());  // reported
        auto tensor = piped.queue.DeQue<float>();
        piped.queue.FreeTensor(tensor);
    };
}

FAULT(dequeue_when_empty, "rule 25:", "the queue is empty") {
    ON_VECTOR(1) {
        Piped<> piped(1);
        if (broken) piped.queue.DeQue<float>();  // reported
    };
}

FAULT(two_pipes, "rule 26:", "a second TPipe") {
    ON_VECTOR(1) {
        TPipe first;  // reported
        if (!broken) first.Destroy();
        TPipe second;  // reported
    };
}

FAULT(too_many_buffers, "rule 26:", "at most 64 buffers") {
    ON_VECTOR(1) {
        TPipe pipe;
        TBuf<TPosition::VECCALC> buffers[65];
        for (int i = 0; i < 64 + broken; ++i) pipe.InitBuffer(buffers[i], 32);  // reported
    };
}

FAULT(six_operand_buffers_run_out_of_ids, "rule 26:", "all 8 ids of event M_MTE1 are in use") {
    ON_CUBE(1) {
        Piped<TPosition::A2> piped(5 + broken);
        for (int turn = 0; turn < 12; ++turn) {
            auto tensor = piped.queue.AllocTensor<half>();
            piped.queue.FreeTensor(tensor);  // reported
        }
    };
}

FAULT(atomics_are_left_on, "rule 28:", "ends with this atomic mode on") {
    ON_VECTOR(1) {
        SetAtomicAdd<float>();  // reported
        if (!broken) DisableDmaAtomic();
    };
}

FAULT(the_atomic_type_differs, "rule 28:", "the atomic type is half") {
    Global<float> y(8, AT(0));
    ON_VECTOR(1) {
        broken ? SetAtomicAdd<half>() : SetAtomicAdd<float>();  // reported
        DataCopy(y, filled<float>(0, 8, AT(1)), 8);             // reported
        SetAtomicNone();
    };
}

FAULT(counter_mode_is_left_on, "rule 28:", "call SetMaskNorm") {
    ON_VECTOR(1) {
        SetMaskCount();  // reported
        if (!broken) SetMaskNorm();
    };
}
