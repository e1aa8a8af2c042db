// DataCopy, DataCopyPad, Nd2Nz and atomics: the unit of every field.
#include "harness.h"

CASE(block_gaps_count_32_bytes) {
    Global<float> x(128, AT(i)), y(64, AT(-1));
    ON_VECTOR(1) {
        auto tile = filled<float>(0, 96, AT(-2));
        DataCopy(tile, x, DataCopyParams{3, 2, 3, 1});
        expect(tile, 72, AT(i % 24 < 16 ? i / 24 * 40 + i % 24 : -2));
        DataCopy(y, tile, DataCopyParams{2, 1, 2, 4});
    };
    y.expect(AT(i % 40 < 8 ? i : -1));
}

CASE(padded_rows_end_on_a_block) {
    Global<half> x(64, AT(i));
    ON_VECTOR(1) {
        auto tile = filled<half>(0, 96, AT(-2));
        // Rows of 2 + 13 + 3 elements take two blocks, then one block of gap.
        DataCopyPad(tile, x[1], {2, 26, 14, 1, 0}, {true, 2, 3, half(-7)});
        expect(tile, 96, AT(i % 48 >= 32 ? -2 : i % 48 < 2 || i % 48 >= 15 ? -7 : i / 48 * 20 + i % 48 - 1));
        SetPadValue(half(9));
        DataCopyPad(tile, x, DataCopyParams{1, 6, 0, 0}, DataCopyPadParams{false, 0, 1, 0});
        expect(tile, 16, AT(i < 3 ? i : 9));
    };
}

CASE(unaligned_rows_leave_their_neighbours) {
    Global<float> x(252, AT(i)), y(256, AT(-1));
    ON_VECTOR(2) {
        auto tile = slot<float>(0, 128);
        DataCopyPad(tile, x[126 * block_idx], {1, 504, 0, 0, 0}, {});
        flag_pair<HardEvent::MTE2_MTE3>();
        DataCopyPad(y[1 + 126 * block_idx], tile, DataCopyExtParams{1, 504, 0, 0, 0});
    };
    y.expect(AT(i >= 1 && i <= 252 ? i - 1 : -1));
}

CASE(a_store_gap_counts_bytes_in_global_memory) {
    Global<int16_t> y(16, AT(-1));
    ON_VECTOR(1) { DataCopyPad(y, filled<int16_t>(0, 96, AT(i)), DataCopyExtParams{3, 6, 1, 4, 0}); };
    y.expect(AT(i % 5 < 3 && i < 15 ? i / 5 * 32 + i % 5 : -1));
}

CASE(nd_to_nz_places_strips_and_fills_columns_with_zero) {
    Global<half> x(400, AT(i + 1)), y(512);
    ON_CUBE(1) {
        auto tile = slot<half>(0, 512, TPosition::A1);
        InitConstValue(tile, {1, 32, 0, half(-1)});
        PipeBarrier<PIPE_MTE2>();
        DataCopy(tile, x, Nd2NzParams{2, 3, 20, 200, 25, 8, 2, 256});
        flag_pair<HardEvent::MTE2_MTE3>();
        DataCopy(y, tile, 512);
    };
    y.expect([](int i) {
        const int matrix = i / 256, column = i % 256 / 128 * 16 + i % 16, block = i % 128 / 16;
        if (block % 2 == 1 || block >= 6) return -1;
        return column < 20 ? matrix * 200 + block / 2 * 25 + column + 1 : 0;
    });
}

CASE(atomic_copies_need_no_order_among_themselves) {
    Global<float> sum(8, AT(i));
    Global<half> most(16, AT(i));
    Global<int32_t> least(8, AT(i));
    ON_VECTOR(5) {
        SetAtomicAdd<float>();
        DataCopy(sum, filled<float>(0, 8, AT(block_idx)), 8);
        SetAtomicMax<half>();
        DataCopy(most, filled<half>(1, 16, AT(block_idx)), 16);
        SetAtomicMin<int32_t>();
        DataCopy(least, filled<int32_t>(2, 8, AT(block_idx + 3)), 8);
        SetAtomicNone();
    };
    sum.expect(AT(i + 10));
    most.expect(AT(i < 4 ? 4 : i));
    least.expect(AT(i < 3 ? i : 3));
}

CASE(offsets_are_64_bits_wide) {
    void* memory = nullptr;
    const uint64_t far = (uint64_t(1) << 32) + 32;
    expect_equal(aclrtMalloc(&memory, far + 32, ACL_MEM_MALLOC_HUGE_FIRST), ACL_SUCCESS);
    ON_VECTOR(1) {
        GlobalTensor<uint8_t> bytes;
        bytes.SetGlobalBuffer(static_cast<uint8_t*>(memory));
        bytes.SetL2CacheHint(CacheMode::CACHE_MODE_DISABLE);
        DataCopy(bytes[far], filled<uint8_t>(0, 32, AT(7)), 32);
        DataCopy(bytes[32], filled<uint8_t>(1, 32, AT(1)), 32);
        drain();
        expect_equal(bytes.GetValue(far + 5), 7);
    };
}
