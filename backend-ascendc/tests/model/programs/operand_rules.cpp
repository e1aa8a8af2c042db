// Rules 1 to 16, which concern one instruction's operands, and the host's own mistakes.
#include "harness.h"

FAULT(no_path_from_ub_to_l1, "rule 1:", "no such copy from UB to L1") {
    ON_VECTOR(1) {
        DataCopy(slot<half>(1, 16, broken ? TPosition::A1 : TPosition::VECOUT), slot<half>(0, 16), 16);  // reported
    };
}

FAULT(vector_work_on_a_cube_core, "rule 1:", "dst is in UB, which cube core 0 does not have") {
    ON_BOTH(1) {
        if (broken || ASCEND_IS_AIV) Duplicate(slot<half>(0, 16), half(0), 16);  // reported
    };
}

FAULT(misaligned_start, "rule 2:", "dst starts at byte 4 of UB, which is not a multiple of 32") {
    Global<float> x(8, AT(i));
    ON_VECTOR(1) {
        DataCopy(slot<float>(0, 16)[broken ? 1 : 8], x, 8);  // reported
    };
}

FAULT(misaligned_mmad_result, "rule 2:", "not a multiple of 1024") {
    ON_CUBE(1) {
        CubeTiles tiles;
        Mmad(tiles.c[broken ? 128 : 256], tiles.a, tiles.b, {16, 16, 16, 0, false, true});  // reported
    };
}

FAULT(count_past_the_tensor, "rule 3:", "it reaches 68 bytes into dst, which has 64") {
    ON_VECTOR(2) {
        Duplicate(slot<float>(0, 16), 0.0f, 16 + broken);  // reported
    };
}

FAULT(stride_past_the_tensor, "rule 3:", "it reaches 544 bytes into src, which has 512") {
    ON_VECTOR(1) {
        Abs(slot<float>(0, 128), slot<float>(1, 128), 64, 2, UnaryRepeatParams(1, 1, 8, 8 + broken));  // reported
    };
}

FAULT(load_past_the_allocation, "rule 3:", "which has 28 left of GM allocation 0 (32 bytes)") {
    Global<float> x(8, AT(i));
    ON_VECTOR(1) {
        DataCopy(slot<float>(0, 8), x[broken], 8);  // reported
    };
}

FAULT(ub_overflows, "rule 4:", "32 bytes of UB are wanted after 188160, and a kernel has 188160") {
    ON_BOTH(1) {
        TPipe pipe;
        TBuf<TPosition::VECCALC> all, more;
        pipe.InitBuffer(all, 188160);
        if (broken) pipe.InitBuffer(more, 1);  // reported
    };
}

FAULT(too_many_repeats, "rule 5:", "repeatTime is 256; it takes 0 to 255") {
    ON_VECTOR(1) {
        Duplicate(slot<float>(0, 2048), 0.0f, 8, 255 + broken, 1, 1);  // reported
    };
}

FAULT(a_field_would_be_truncated, "rule 5:", "srcDValue is 65536; it takes 1 to 65535") {
    Global<half> x(16, AT(i));
    ON_CUBE(1) {
        Nd2NzParams params{1, 1, 16, 0, 16, 16, 1, 0};
        params.srcDValue = 65535 + broken;
        DataCopy(slot<half>(0, 256, TPosition::A1), x, params);  // reported
    };
}

FAULT(bfloat_arithmetic, "rule 6:", "Add: Atlas A2 does not have it for bfloat16_t") {
    ON_VECTOR(1) {
        auto x = slot<bfloat16_t>(0, 16);
        if (broken) Add(x, x, x, 16);  // reported
    };
}

FAULT(unsupported_cast_mode, "rule 6:", "does not convert float to bfloat16_t with CAST_NONE") {
    ON_VECTOR(1) {
        const RoundMode mode = broken ? RoundMode::CAST_NONE : RoundMode::CAST_RINT;
        Cast(slot<bfloat16_t>(0, 16), slot<float>(1, 16), mode, 16);  // reported
    };
}

FAULT(fixpipe_does_not_infer_its_conversion, "rule 6:", "quantPre NoQuant does not turn float into half") {
    Global<half> y(256);
    ON_CUBE(1) {
        CubeTiles tiles;
        Mmad(tiles.c, tiles.a, tiles.b, {16, 16, 16, 0, false, true});
        drain();
        Fixpipe(y, tiles.c, {16, 16, 16, 16, false, broken ? NoQuant : F322F16, 0, 1, 0, 0, 0});  // reported
    };
}

FAULT(mask_beyond_the_lanes, "rule 7:", "mask is 65; it takes 0 to 64") {
    ON_VECTOR(1) {
        Duplicate(slot<float>(0, 128), 0.0f, 64 + broken, 1, 1, 8);  // reported
    };
}

FAULT(copy_of_part_of_a_block, "rule 8:", "12 elements of float are not a multiple of 32 bytes") {
    Global<float> x(16, AT(i));
    ON_VECTOR(1) {
        DataCopy(slot<float>(0, 16), x, broken ? 12 : 16);  // reported
    };
}

FAULT(compare_of_part_of_a_repeat, "rule 8:", "72 elements of float are not a multiple of 256 bytes") {
    ON_VECTOR(1) {
        CompareScalar(slot<uint8_t>(0, 32), slot<float>(1, 128), 0.0f, CMPMODE::LT, broken ? 72 : 64);  // reported
    };
}

FAULT(too_much_padding, "rule 9:", "the right padding in bytes is 36") {
    Global<float> x(1, AT(i));
    ON_VECTOR(1) {
        DataCopyPad(slot<float>(0, 16), x, {1, 4, 0, 0, 0}, {true, 0, uint8_t(8 + broken), 0});  // reported
    };
}

FAULT(too_few_bits_for_select, "rule 10:", "it reaches 33 bytes into selMask, which has 32") {
    ON_VECTOR(1) {
        auto x = slot<half>(0, 512);
        Select(x, slot<uint8_t>(1, 32), x, x, SELMODE::VSEL_TENSOR_TENSOR_MODE, 256 + broken);  // reported
    };
}

FAULT(too_few_sources_for_brcb, "rule 10:", "it reaches 64 bytes into src, which has 32") {
    ON_VECTOR(1) {
        Brcb(slot<float>(0, 128), slot<float>(1, 8), 1 + broken, {1, 8});  // reported
    };
}

FAULT(no_room_for_values_and_indices, "rule 11:", "into dst, which has 32") {
    ON_VECTOR(1) {
        const ReduceOrder order = broken ? ReduceOrder::ORDER_VALUE_INDEX : ReduceOrder::ORDER_ONLY_VALUE;
        WholeReduceMax(slot<float>(0, 8), slot<float>(1, 512), 64, 8, 1, 1, 8, order);  // reported
    };
}

FAULT(gather_out_of_range, "rule 12:", "lane 7 reads at byte 32 of src") {
    ON_VECTOR(1) {
        auto offsets = filled<uint32_t>(2, 8, AT(4 * i));
        Gather(slot<float>(0, 8), slot<float>(1, 8), offsets, broken ? 4 : 0, 8);  // reported
    };
}

FAULT(mmad_operand_too_small, "rule 13:", "it reaches 10240 bytes into fm, which has 8192") {
    ON_CUBE(1) {
        CubeTiles tiles;
        Mmad(tiles.c, tiles.a, tiles.b, MmadParams(64, 16, 64 + broken, 0, false, true));  // reported
    };
}

FAULT(shifted_overlap, "rule 14:", "repeat 0 reads byte 32 of UB as src") {
    ON_VECTOR(1) {
        auto x = slot<float>(0, 128);
        Abs(x[broken ? 8 : 64], x, 64);  // reported
    };
}

FAULT(widening_in_place, "rule 14:", "Cast") {
    ON_VECTOR(1) {
        Cast(slot<float>(0, 128), slot<half>(broken ? 0 : 1, 128), RoundMode::CAST_NONE, 128);  // reported
    };
}

FAULT(use_after_free, "rule 15:", "dst has been freed") {
    ON_VECTOR(1) {
        TPipe pipe;
        TQue<TPosition::VECOUT, 1> queue;
        pipe.InitBuffer(queue, 1, 32);
        auto tensor = queue.AllocTensor<float>();
        queue.FreeTensor(tensor);                // reported
        if (broken) Duplicate(tensor, 0.0f, 8);  // reported
    };
}

FAULT(a_host_pointer_on_the_device, "rule 15:", "does not point into memory from aclrtMalloc") {
    float host[8] = {};
    Global<float> x(8, AT(i));
    if (broken) x.SetGlobalBuffer(host);
    ON_VECTOR(1) {
        DataCopy(slot<float>(0, 8), x, 8);  // reported
    };
}

FAULT(filler_reaches_a_sum, "rule 16:", "the filler after a row of this DataCopyPad") {
    Global<float> x(5, AT(1)), sum(1);
    ON_VECTOR(1) {
        auto tile = slot<float>(0, 8), total = slot<float>(1, 8);
        DataCopyPad(tile, x, {1, 20, 0, 0, 0}, {true, 0, uint8_t(broken ? 0 : 3), 0});  // reported
        drain();
        WholeReduceSum(total, tile, 8, 1, 1, 1, 8);
        drain();
        DataCopyPad(sum, total, DataCopyExtParams{1, 4, 0, 0, 0});  // reported
    };
    sum.expect(AT(5));
}

FAULT(padding_rows_leave_a_workspace, "rule 16:", "the lanes of this Mmad's result beyond m and n") {
    Global<float> workspace(256), y(256, AT(16));
    ON_BOTH(1) {
        if ASCEND_IS_AIC {
            CubeTiles tiles;
            Mmad(tiles.c, tiles.a, tiles.b, {3, 16, 16, 0, false, true});  // reported
            drain();
            Fixpipe(workspace, tiles.c, {16, 16, 16, 16, false});
        }
        SyncAll<false>();
        if (GetSubBlockIdx() == 0) return;
        DataCopy(slot<float>(0, 256), workspace, 256);
        drain();
        DataCopy(y, slot<float>(0, 256), broken ? 64 : 48);  // reported
    };
    y.expect(AT(16));
}

FAULT(atomic_add_onto_fresh_memory, "rule 16:", "global memory that nothing had written") {
    Global<float> sum(8);
    if (!broken) aclrtMemset(sum.memory, 32, 0, 32);
    ON_VECTOR(1) {
        SetAtomicAdd<float>();
        DataCopy(sum, filled<float>(0, 8, AT(1)), 8);  // reported
        SetAtomicNone();
    };
}

FAULT(a_sum_that_nothing_left_in_its_register, "rule 23:", "a ReduceSum in the count form") {
    ON_VECTOR(1) {
        TPipe pipe;
        if (!broken) ReduceSum(slot<half>(0, 16), filled<half>(1, 128, AT(2)), slot<half>(2, 16), 128);
        expect_equal(GetReduceRepeatSumSpr<half>(), 256);  // reported
    };
}

FAULT(results_copied_before_the_stream_is_done, "host error", "call aclrtSynchronizeStream first") {
    Global<float> y(8);
    ON_VECTOR(1) { DataCopy(y, filled<float>(0, 8, AT(1)), 8); };
    if (!broken) aclrtSynchronizeStream(nullptr);
    float host[8];
    aclrtMemcpy(host, 32, y.memory, 32, ACL_MEMCPY_DEVICE_TO_HOST);  // reported
}

FAULT(a_launch_of_no_blocks, "rule 5:", "the launch has 0 blocks") { ON_VECTOR(broken ? 0 : 1){}; }

FAULT(an_unmodelled_feature, "not modelled", "isChannelSplit") {
    Global<float> out(256);
    ON_CUBE(1) {
        CubeTiles tiles;
        Mmad(tiles.c, tiles.a, tiles.b, MmadParams(16, 16, 16, 0, false, true));
        drain();
        FixpipeParamsV220 params(16, 16, 16, 16, false);
        params.isChannelSplit = broken;
        Fixpipe(out, tiles.c, params);  // reported
    };
}
