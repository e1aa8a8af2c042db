// Rules 27 and 29, and deadlocks: what holds between cores.
#include "harness.h"

FAULT(sync_all_without_a_mix_type, "rule 27:", "this kernel's type is AIV_ONLY") {
    ON_VECTOR(2) {
        if (broken) SyncAll();  // reported
    };
}

FAULT(more_mixed_blocks_than_cores, "rule 27:", "a mixed launch has 25 blocks") {
    ON_BOTH(24 + broken) { SyncAll<false>(); };
}

FAULT(a_reserved_flag_id, "rule 27:", "the cross-core flag id is 11") {
    ON_BOTH(1) {
        if ASCEND_IS_AIC
            CrossCoreSetFlag<2, PIPE_FIX>(10 + broken);  // reported
        if ASCEND_IS_AIV
            CrossCoreWaitFlag(10 + broken);
    };
}

FAULT(a_set_has_no_wait, "rule 27:", "vector core 1 ends without waiting for this set of flag 3") {
    ON_BOTH(1) {
        if ASCEND_IS_AIC
            CrossCoreSetFlag<2, PIPE_FIX>(3);  // reported
        if (ASCEND_IS_AIV && !(broken && GetSubBlockIdx() == 1)) CrossCoreWaitFlag(3);
    };
}

FAULT(a_counter_can_overflow_though_this_run_keeps_up, "rule 27:", "can pass 15") {
    ON_BOTH(1) {
        // The cube core runs first here and is always waiting, but nothing makes that so on a chip.
        for (int step = 0; step < 15 + broken; ++step) {
            if ASCEND_IS_AIC {
                CrossCoreWaitFlag(0);
                continue;
            }
            CrossCoreSetFlag<2, PIPE_MTE3>(0);  // reported
            CrossCoreSetFlag<1, PIPE_MTE3>(1);
            CrossCoreWaitFlag(1);
        }
    };
}

FAULT(an_idle_vector_core_must_still_set, "deadlock", "cube core 0 waits for cross-core flag 4") {
    ON_BOTH(1) {
        if ASCEND_IS_AIC
            CrossCoreWaitFlag(4);  // reported
        if (ASCEND_IS_AIV && !(broken && GetSubBlockIdx() == 1)) CrossCoreSetFlag<2, PIPE_MTE3>(4);
    };
}

FAULT(a_core_skips_sync_all, "deadlock", "waits for the other cores in SyncAll") {
    ON_BOTH(8) {
        if (ASCEND_IS_AIV && !(broken && GetBlockIdx() == 5)) SyncAll();  // reported
    };
}

FAULT(polling_global_memory, "deadlock", "polls global memory") {
    Global<int32_t> flag(1, AT(!broken));
    ON_VECTOR(1) {
        while (flag.GetValue(0) == 0) continue;  // reported
    };
}

FAULT(two_cores_write_one_byte, "rule 29:", "writes byte 124 of GM allocation 0") {
    Global<float> y(64);
    ON_VECTOR(2) {
        auto tile = filled<float>(0, 32, AT(i));
        DataCopyPad(y[31 * block_idx], tile, DataCopyExtParams(1, broken ? 128 : 124, 0, 0, 0));  // reported
    };
}

FAULT(a_late_block_overwrites_what_many_have_read, "rule 29:", "of vector core 999 writes") {
    Global<float> x(8, AT(i));
    ON_VECTOR(1000) {
        DataCopy(slot<float>(0, 8), x, 8);  // reported
        drain();
        if (broken && block_idx == 999) DataCopy(x, slot<float>(0, 8), 8);  // reported
    };
}

FAULT(a_flag_on_the_wrong_pipe, "rule 29:", "a cross-core flag set after the work on PIPE_FIX") {
    Global<float> workspace(256);
    ON_BOTH(1) {
        if ASCEND_IS_AIC {
            CubeTiles tiles;
            Mmad(tiles.c, tiles.a, tiles.b, {16, 16, 16, 0, false, true});
            flag_pair<HardEvent::M_FIX>();
            Fixpipe(workspace, tiles.c, {16, 16, 16, 16, false});  // reported
            broken ? CrossCoreSetFlag<2, PIPE_M>(0) : CrossCoreSetFlag<2, PIPE_FIX>(0);
            return;
        }
        CrossCoreWaitFlag(0);
        DataCopy(slot<float>(0, 256), workspace, 256);  // reported
    };
}

FAULT(a_flag_orders_only_its_own_block, "rule 29:", "nothing orders the two") {
    Global<float> shared(32);
    ON_BOTH(2) {
        if ASCEND_IS_AIC
            return;
        DataCopy(shared[8 * GetBlockIdx()], filled<float>(0, 8, AT(i)), 8);  // reported
        broken ? CrossCoreSetFlag<1, PIPE_MTE3>(0) : CrossCoreSetFlag<0, PIPE_MTE3>(0);
        CrossCoreWaitFlag(0);
        DataCopy(slot<float>(1, 32), shared, 32);  // reported
    };
}

FAULT(an_atomic_add_races_with_the_first_store, "rule 29:", "updates byte 0") {
    Global<float> sum(8);
    ON_BOTH(1) {
        if ASCEND_IS_AIC
            return;
        auto ones = filled<float>(0, 8, AT(1));
        if (GetBlockIdx() == 0) DataCopy(sum, ones, 8);  // reported
        broken ? drain() : SyncAll();
        SetAtomicAdd<float>();
        DataCopy(sum, ones, 8);  // reported
        SetAtomicNone();
    };
    sum.expect(AT(3));
}

FAULT(scalar_stores_share_a_line, "rule 29:", "64 B line") {
    Global<float> y(32, AT(0));
    ON_VECTOR(2) {
        y.SetValue(block_idx * (broken ? 15 : 16), 1);  // reported
        DataCacheCleanAndInvalid<float, CacheLine::ENTIRE_DATA_CACHE>(y);
    };
}

FAULT(a_scalar_store_is_not_written_back, "rule 29:", "unless DataCacheCleanAndInvalid sends it") {
    Global<float> y(8, AT(0));
    ON_BOTH(1) {
        if ASCEND_IS_AIC
            y.SetValue(2, 1);  // reported
        if (!broken) DataCacheCleanAndInvalid<float, CacheLine::SINGLE_CACHE_LINE>(y);
        SyncAll<false>();
        if ASCEND_IS_AIV
            DataCopy(slot<float>(0, 8), y, 8);  // reported
    };
}
