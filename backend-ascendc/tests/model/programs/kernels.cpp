// Whole kernels: queues, pools, both entry styles, core numbering and cross-core pipelines.
#include "harness.h"

struct AddTiling {
    uint32_t length;
};

class Adder {
public:
    __aicore__ inline void Init(TPipe& pipe, GM_ADDR x, GM_ADDR z, uint32_t length) {
        input.SetGlobalBuffer((__gm__ float*)x + GetBlockIdx() * length, length);
        output.SetGlobalBuffer((__gm__ float*)z + GetBlockIdx() * length, length);
        pipe.InitBuffer(incoming, 2, TILE * sizeof(float));
        pipe.InitBuffer(outgoing, 2, TILE * sizeof(float));
    }

    __aicore__ inline void Process(uint32_t length) {
        for (uint32_t start = 0; start < length; start += TILE) {
            LocalTensor<float> x = incoming.AllocTensor<float>();
            DataCopy(x, input[start], TILE);
            incoming.EnQue(x);
            x = incoming.DeQue<float>();
            LocalTensor<float> z = outgoing.AllocTensor<float>();
            Add(z, x, x, TILE);
            outgoing.EnQue(z);
            incoming.FreeTensor(x);
            z = outgoing.DeQue<float>();
            DataCopy(output[start], z, TILE);
            outgoing.FreeTensor(z);
        }
    }

private:
    static constexpr uint32_t TILE = 64;
    GlobalTensor<float> input, output;
    TQue<QuePosition::VECIN, 1> incoming;
    TQue<QuePosition::VECOUT, 1> outgoing;
};

extern "C" __global__ __aicore__ void add_in_the_older_style(GM_ADDR x, GM_ADDR z, AddTiling tiling) {
    TPipe pipe;
    KERNEL_TASK_TYPE_DEFAULT(KERNEL_TYPE_AIV_ONLY);
    Adder adder;
    adder.Init(pipe, x, z, tiling.length);
    adder.Process(tiling.length);
}

CASE(double_buffered_add_on_more_blocks_than_cores) {
    Global<float> x(100 * 320, AT(i)), z(100 * 320);
    add_in_the_older_style<<<100, nullptr, nullptr>>>((uint8_t*)x.memory, (uint8_t*)z.memory, AddTiling{320});
    z.expect(AT(2 * i));
}

CASE(queues_allocate_round_robin_and_answer_queries) {
    ON_VECTOR(1) {
        TPipe pipe;
        TQue<TPosition::VECIN, 2> queue;
        TBuf<TPosition::VECCALC> scratch;
        pipe.InitBuffer(scratch, 1);
        pipe.InitBuffer(queue, 3, 100);
        for (int turn = 0; turn < 4; ++turn) {
            auto tensor = queue.AllocTensor<half>();
            expect_equal(tensor.GetPhyAddr(), 32 + turn % 3 * 128);
            expect_equal(tensor.GetSize(), 64);
            queue.FreeTensor(tensor);
        }
        queue.FreeAllEvent();
        expect_equal(pipe.FetchEventID(HardEvent::V_MTE2), 0);
        auto first = queue.AllocTensor<half>(), second = queue.AllocTensor<half>(), third = queue.AllocTensor<half>();
        queue.EnQue(second);
        expect_equal(queue.HasTensorInQue() && queue.VacantInQue() && !queue.HasIdleBuffer(), true);
        queue.EnQue(first);
        expect_equal(queue.GetTensorCountInQue() == 2 && !queue.VacantInQue(), true);
        expect_equal(pipe.AllocEventID<HardEvent::MTE2_V>(), 2);
        expect_equal(queue.DeQue<half>().GetPhyAddr(), second.GetPhyAddr());
        queue.DeQue<half>();
        queue.FreeTensor(first);
        queue.FreeTensor(second);
        queue.FreeTensor(third);
    };
}

CASE(a_bound_queue_computes_in_place) {
    Global<float> x(64, AT(i)), y(64);
    ON_VECTOR(1) {
        TPipe pipe;
        TQueBind<TPosition::VECIN, TPosition::VECOUT, 1> queue;
        pipe.InitBuffer(queue, 2, 32);
        for (int start = 0; start < 64; start += 8) {
            auto tile = queue.AllocTensor<float>();
            DataCopy(tile, x[start], 8);
            queue.EnQue<TPosition::GM, TPosition::VECIN>(tile);
            tile = queue.DeQue<TPosition::GM, TPosition::VECIN, float>();
            Muls(tile, tile, 3.0f, 8);
            queue.EnQue<TPosition::VECOUT, TPosition::GM>(tile);
            tile = queue.DeQue<TPosition::VECOUT, TPosition::GM, float>();
            DataCopy(y[start], tile, 8);
            queue.FreeTensor(tile);
        }
    };
    y.expect(AT(3 * i));
}

CASE(depth_zero_and_aliasing_pools) {
    Global<float> x(64, AT(i)), y(64);
    ON_VECTOR(1) {
        TPipe pipe;
        TBufPool<TPosition::VECCALC> pools[2];
        pipe.InitBufPool(pools[0], 64);
        pipe.InitBufPool(pools[1], 64, pools[0]);
        for (int half = 0; half < 2; ++half) {
            TQueBind<TPosition::VECIN, TPosition::VECOUT, 0> queue;
            pools[half].InitBuffer(queue, 2, 32);
            for (int start = 32 * half; start < 32 * half + 32; start += 8) {
                LocalTensor<float> tile;
                queue.AllocTensor(tile);
                DataCopy(tile, x[start], 8);
                queue.EnQue(tile);
                queue.DeQue(tile);
                DataCopy(y[start], tile, 8);
                queue.FreeTensor(tile);
            }
            pools[half].Reset();
        }
    };
    y.expect(AT(i));
}

CASE(an_allocator_does_not_round) {
    ON_CUBE(1) {
        LocalMemAllocator<Hardware::L1> allocator;
        expect_equal((allocator.Alloc<half, 48>().GetPosition()), int(TPosition::A1));
        expect_equal((allocator.Alloc<TPosition::B1, float>(8).GetPhyAddr()), 96);
        expect_equal(allocator.GetCurAddr(), 128);
    };
}

// Each core stores all that it is told in a cache line of its own: cube cores from line 0, vector cores from 8.
__aicore__ inline void sign(GlobalTensor<int32_t> roll) {
    const int32_t place = (ASCEND_IS_AIV ? 8 : 0) + GetBlockIdx();
    roll.SetValue(16 * place, 1000 * GetBlockNum() + 100 * GetTaskRation() + 10 * GetSubBlockNum() + GetSubBlockIdx());
}

__global__ __mix__(1, 1) void one_to_one(GlobalTensor<int32_t> roll) { sign(roll); }
__global__ __mix__(1, 2) void one_to_two(GlobalTensor<int32_t> roll) { sign(roll); }
__global__ __mix__(1, 0) void cubes_alone(GlobalTensor<int32_t> roll) { sign(roll); }
__global__ __aicore__ void type_unstated(GlobalTensor<int32_t> roll) { sign(roll); }

void check_roll(void (*kernel)(GlobalTensor<int32_t>), int cubes, int vectors) {
    Global<int32_t> roll(256, AT(0));
    kernel<<<3, 0, nullptr>>>(roll);
    roll.expect([&](int i) {
        const int place = i / 16;
        if (i % 16 != 0 || (place < 8 ? place >= 3 * cubes : place - 8 >= 3 * vectors)) return 0;
        return place < 8 ? 3110 : 3000 + 110 * vectors + place % vectors;
    });
}

CASE(cores_are_numbered_by_kind) {
    check_roll(one_to_one, 1, 1);
    check_roll(one_to_two, 1, 2);
    check_roll(cubes_alone, 1, 0);
    check_roll(type_unstated, 0, 1);
}

CASE(a_cube_feeds_two_vector_cores_through_two_slots) {
    constexpr int STEPS = 40, READY = 0, CREDIT = 1;
    Global<float> workspace(3 * 2 * 256), sums(3 * 256);
    ON_BOTH(3) {
        if ASCEND_IS_AIC {
            CubeTiles tiles;
            for (uint16_t step = 0; step < STEPS; ++step) {
                Mmad(tiles.c, tiles.a, tiles.b, {16, 16, uint16_t(step + 1), 0, false, true});
                flag_pair<HardEvent::M_FIX>();
                if (step >= 2) CrossCoreWaitFlag(CREDIT);
                Fixpipe(workspace[(block_idx * 2 + step % 2) * 256], tiles.c, {16, 16, 16, 16, false});
                CrossCoreSetFlag<2, PIPE_FIX>(READY);
                flag_pair<HardEvent::FIX_M>();
            }
        }
        if ASCEND_IS_AIV {
            auto sum = filled<float>(0, 128, AT(0)), part = slot<float>(1, 128);
            for (int step = 0; step < STEPS; ++step) {
                CrossCoreWaitFlag(READY);
                DataCopy(part, workspace[(block_idx * 2 + step % 2) * 256 + GetSubBlockIdx() * 128], 128);
                if (step + 2 < STEPS) CrossCoreSetFlag<2, PIPE_MTE2>(CREDIT);
                flag_pair<HardEvent::MTE2_V>();
                Add(sum, sum, part, 128);
                flag_pair<HardEvent::V_MTE2>();
            }
            flag_pair<HardEvent::V_MTE3>();
            DataCopy(sums[GetBlockIdx() * 128], sum, 128);
        }
    };
    sums.expect(AT(STEPS * (STEPS + 1) / 2));
}

CASE(the_workspace_form_of_sync_all) {
    Global<int32_t> counters(32, AT(0));
    Global<float> shared(32);
    ON_VECTOR(4) {
        DataCopy(shared[8 * block_idx], filled<float>(0, 8, AT(block_idx)), 8);
        SyncAll(counters, slot<int32_t>(1, 32));
        DataCopy(slot<float>(2, 32), shared, 32);
        expect(slot<float>(2, 32), 32, AT(i / 8));
    };
}
