// Rules 18 to 21: order between the pipes of one core.
#include "harness.h"

FAULT(vector_reads_after_load, "rule 19:", "a queue or a flag pair with event MTE2_V") {
    Global<float> x(8, AT(i));
    ON_VECTOR(1) {
        auto tile = slot<float>(0, 8);
        DataCopy(tile, x, 8);  // reported
        if (!broken) flag_pair<HardEvent::MTE2_V>();
        Abs(slot<float>(1, 8), tile, 8);  // reported
    };
}

FAULT(a_flag_covers_only_earlier_work, "rule 19:", "nothing orders the two") {
    Global<float> x(8, AT(i));
    ON_VECTOR(1) {
        auto tile = slot<float>(0, 8);
        if (broken) SetFlag<HardEvent::MTE2_V>(0);
        DataCopy(tile, x, 8);  // reported
        if (!broken) SetFlag<HardEvent::MTE2_V>(0);
        WaitFlag<HardEvent::MTE2_V>(0);
        Abs(tile, tile, 8);  // reported
    };
}

FAULT(order_passes_through_a_third_pipe, "rule 19:", "event MTE2_MTE3") {
    Global<float> x(8, AT(i)), y(8);
    ON_VECTOR(1) {
        auto tile = slot<float>(0, 8);
        DataCopy(tile, x, 8);  // reported
        if (broken) flag_pair<HardEvent::V_MTE3>();
        flag_pair<HardEvent::MTE2_V>();
        if (!broken) flag_pair<HardEvent::V_MTE3>();
        DataCopy(y, tile, 8);  // reported
    };
}

FAULT(vector_reads_after_vector, "rule 19:", "PipeBarrier<PIPE_V>") {
    ON_VECTOR(1) {
        auto tile = slot<float>(0, 8);
        Duplicate(tile, 1.0f, 8);  // reported
        if (!broken) PipeBarrier<PIPE_V>();
        Exp(tile, tile, 8);  // reported
    };
}

FAULT(order_is_tracked_by_the_byte, "rule 18:", "writes byte 8 of UB") {
    ON_VECTOR(1) {
        auto tile = slot<float>(0, 8);
        uint64_t upper[2] = {0b11111100, 0};
        Duplicate(tile, 1.0f, 2 + broken);      // reported
        Duplicate(tile, 2.0f, upper, 1, 1, 8);  // reported
    };
}

FAULT(load_after_vector_read, "rule 18:", "event V_MTE2") {
    Global<float> x(8, AT(i));
    ON_VECTOR(1) {
        auto tile = filled<float>(0, 8, AT(i));
        Abs(slot<float>(1, 8), tile, 8);  // reported
        if (!broken) flag_pair<HardEvent::V_MTE2>();
        DataCopy(tile, x, 8);  // reported
    };
}

FAULT(every_reader_counts, "rule 18:", "event MTE3_MTE2") {
    Global<float> x(8, AT(i)), y(8);
    ON_VECTOR(1) {
        auto tile = filled<float>(0, 8, AT(i));
        DataCopy(y, tile, 8);  // reported
        Abs(slot<float>(1, 8), tile, 8);
        flag_pair<HardEvent::V_MTE2>();
        if (!broken) flag_pair<HardEvent::MTE3_MTE2>();
        DataCopy(tile, x, 8);  // reported
    };
}

FAULT(two_loads_overlap, "rule 18:", "PipeBarrier<PIPE_MTE2>") {
    Global<float> x(16, AT(i));
    ON_VECTOR(1) {
        auto tile = slot<float>(0, 16);
        DataCopy(tile, x, 16);  // reported
        if (!broken) PipeBarrier<PIPE_MTE2>();
        DataCopy(tile[8], x, 8);  // reported
    };
}

FAULT(reading_back_a_store, "rule 19:", "event MTE3_MTE2") {
    Global<float> y(8);
    ON_VECTOR(1) {
        DataCopy(y, filled<float>(0, 8, AT(i)), 8);  // reported
        if (!broken) flag_pair<HardEvent::MTE3_MTE2>();
        DataCopy(slot<float>(1, 8), y, 8);  // reported
    };
}

FAULT(scalar_reads_after_vector, "rule 19:", "event V_S") {
    ON_VECTOR(1) {
        auto tile = slot<float>(0, 8);
        Duplicate(tile, 1.0f, 8);  // reported
        if (!broken) flag_pair<HardEvent::V_S>();
        tile.GetValue(3);  // reported
    };
}

FAULT(store_after_scalar, "rule 19:", "event S_MTE3") {
    Global<float> y(1);
    ON_VECTOR(1) {
        auto tile = slot<float>(0, 8);
        tile.SetValue(0, 1.0f);  // reported
        if (!broken) flag_pair<HardEvent::S_MTE3>();
        DataCopyPad(y, tile, DataCopyExtParams{1, 4, 0, 0, 0});  // reported
    };
}

FAULT(a_stale_cache_line, "rule 19:", "may read a stale cached line") {
    Global<float> y(16, AT(0));
    ON_VECTOR(1) {
        y.GetValue(15);                              // reported
        DataCopy(y, filled<float>(0, 8, AT(1)), 8);  // reported
        drain();
        if (!broken) DataCacheCleanAndInvalid<float, CacheLine::SINGLE_CACHE_LINE>(y[3]);
        y.GetValue(0);  // reported
    };
}

FAULT(small_mmad_accumulates, "rule 18:", "PipeBarrier<PIPE_M>") {
    ON_CUBE(1) {
        CubeTiles tiles;
        // Twelve result fractals keep their order by themselves, and nine do not.
        const uint16_t n = broken ? 48 : 64;
        Mmad(tiles.c, tiles.a, tiles.b, {48, n, 16, 0, false, true});   // reported
        Mmad(tiles.c, tiles.a, tiles.b, {48, n, 16, 0, false, false});  // reported
    };
}

FAULT(unit_flags_replace_the_flags_of_l0c, "deadlock", "which no earlier Fixpipe with a unitFlag of 3 has emptied") {
    Global<float> out(512);
    ON_CUBE(1) {
        CubeTiles tiles;
        FixpipeParamsV220 params(16, 16, 16, 16, false);
        params.unitFlag = broken ? 2 : 3;
        for (int round = 0; round < 2; ++round) {
            Mmad(tiles.c, tiles.a, tiles.b, MmadParams(16, 16, 16 << round, 3, false, true));  // reported
            Fixpipe(out[256 * round], tiles.c, params);
        }
    };
    out.expect(AT(16 << i / 256));
}

template <typename T>
__aicore__ inline void load_block(const LocalTensor<T>& dst, const GlobalTensor<T>& src) {
    DataCopy(dst, src, 32 / sizeof(T));
}

FAULT(a_fault_in_a_helper_names_its_callers, "rule 18:", "called from") {
    Global<float> x(8, AT(i));
    ON_VECTOR(2) {
        load_block(slot<float>(0, 8), x);  // reported
        if (!broken) PipeBarrier<PIPE_MTE2>();
        load_block<float>(slot<float>(0, 8), x);  // reported
    };
}

FAULT(atomic_copies_of_two_modes, "rule 18:", "PipeBarrier<PIPE_MTE3>") {
    Global<float> total(8, AT(0));
    ON_VECTOR(1) {
        auto ones = filled<float>(0, 8, AT(1));
        SetAtomicAdd<float>();
        DataCopy(total, ones, 8);  // reported
        if (broken) SetAtomicMax<float>();
        DataCopy(total, ones, 8);  // reported
        SetAtomicNone();
    };
    total.expect(AT(2));
}

FAULT(a_flag_is_left_raised, "rule 20:", "sets V_MTE3 id 2 here and ends without waiting") {
    ON_VECTOR(1) {
        SetFlag<HardEvent::V_MTE3>(2);  // reported
        if (!broken) WaitFlag<HardEvent::V_MTE3>(2);
    };
}

FAULT(a_wait_has_no_set, "rule 20:", "deadlock: vector core 0 waits for MTE2_V id 1") {
    ON_VECTOR(1) {
        if (!broken) SetFlag<HardEvent::MTE2_V>(1);
        WaitFlag<HardEvent::MTE2_V>(1);  // reported
    };
}

FAULT(a_flag_is_set_twice, "rule 21:", "sets MTE2_V id 0") {
    ON_VECTOR(1) {
        SetFlag<HardEvent::MTE2_V>(0);               // reported
        SetFlag<HardEvent::MTE2_V>(broken ? 0 : 1);  // reported
        WaitFlag<HardEvent::MTE2_V>(0);
        WaitFlag<HardEvent::MTE2_V>(broken ? 0 : 1);
    };
}

FAULT(a_missing_wait_still_names_both_accesses, "rule 21:", "nothing orders the two") {
    Global<float> x(8, AT(i));
    ON_VECTOR(1) {
        for (int step = 0; step < 4; ++step) {
            auto tile = slot<float>(step % 2, 8);
            DataCopy(tile, x, 8);  // reported
            flag_pair<HardEvent::MTE2_V>();
            Abs(tile, tile, 8);  // reported
            SetFlag<HardEvent::V_MTE2>(0);
            if (!broken) WaitFlag<HardEvent::V_MTE2>(0);
        }
    };
}
