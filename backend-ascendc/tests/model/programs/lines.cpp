// Sorting, packing and transposing. Expected values are worked out by hand from the vendor's descriptions.
#include "harness.h"

// Records of f32 scores, whose indices are `first`, `first + 1` and so on.
template <typename Scores>
LocalTensor<float> records(int number, int count, int first, Scores scores) {
    const auto tensor = filled<float>(number, (2 * count + 7) / 8 * 8, AT(scores(i / 2)));
    for (int i = 0; i < count; ++i) tensor.template ReinterpretCast<uint32_t>().SetValue(2 * i + 1, first + i);
    drain();
    return tensor;
}

template <typename T, typename Indices>
void expect_indices(const LocalTensor<T>& tensor, int count, Indices indices, int line = __builtin_LINE()) {
    drain();
    const auto words = tensor.template ReinterpretCast<uint32_t>();
    for (int i = 0; i < count; ++i) expect_equal(words.GetValue(2 * i + 1), indices(i), i, line);
}

template <typename T>
void transpose(LocalTensor<T> dst, int dst_pitch, LocalTensor<T> src, int src_pitch, TransDataTo5HDParams params) {
    LocalTensor<T> to[16], from[16];
    for (int i = 0; i < 16; ++i) to[i] = dst[i * dst_pitch], from[i] = src[i * src_pitch];
    TransDataTo5HD<T>(to, from, params);
}

CASE(sort32_sorts_each_repeat_by_itself_and_keeps_ties_in_order) {
    ON_VECTOR(1) {
        const auto out = slot<float>(0, 128);
        // The first repeat rises in pairs of equal scores, and the second falls.
        Sort32(out, filled<float>(1, 64, AT(i < 32 ? i / 2 : 100 - i)), filled<uint32_t>(2, 64, AT(1000 + i)), 2);
        expect_indices(out, 64, AT(1000 + (i < 32 ? 30 - i / 2 * 2 + i % 2 : i)));
        for (int i = 0; i < 64; ++i) expect_equal(out.GetValue(2 * i), i < 32 ? 15 - i / 2 : 100 - i, i);
    };
}

CASE(sort32_puts_nan_first_and_a_half_in_the_low_bytes) {
    ON_VECTOR(1) {
        const auto out = slot<half>(0, 128);
        const auto scores = filled<half>(1, 32, AT(i == 0 ? -INFINITY : i == 5 ? INFINITY : i == 9 ? NAN : 2));
        Sort32(out, scores, filled<uint32_t>(2, 32, AT(i)), 1);
        expect_indices(out, 32, AT(i == 0 ? 9 : i == 1 ? 5 : i < 6 ? i - 1 : i < 9 ? i : i < 31 ? i + 1 : 0));
        expect_equal(out.GetValue(0), NAN);
        expect_equal(out.GetValue(4), INFINITY);
        expect_equal(out.GetValue(8), 2);
    };
}

CASE(mrgsort_merges_the_valid_lists_and_prefers_the_earlier) {
    ON_VECTOR(1) {
        const auto out = filled<float>(0, 16, AT(0));
        // 9 5 1, then 5 5, then 7; the fourth is not valid. A list may start at any record.
        const auto a = records(1, 4, 9, AT(13 - 4 * i))[2], b = records(2, 2, 20, AT(5));
        const auto c = records(3, 1, 30, AT(7)), d = records(4, 2, 40, AT(99));
        const uint16_t lengths[] = {3, 2, 1, 2};
        MrgSort(out, {a, b, c, d}, {lengths, false, 7, 1});
        const int order[] = {10, 30, 11, 20, 21, 12, 0, 0};
        expect_indices(out, 8, AT(order[i]));
    };
}

CASE(mrgsort_repeats_over_adjacent_lists) {
    ON_VECTOR(1) {
        const auto out = slot<float>(0, 32), x = records(1, 16, 0, AT(i / 2 - 10 * (i % 2)));
        const uint16_t lengths[] = {2, 2, 2, 2};
        MrgSort(out, {x, x[4], x[8], x[12]}, {lengths, false, 15, 2});
        const int order[] = {6, 4, 2, 0, 7, 5, 3, 1};
        expect_indices(out, 16, AT(i / 8 * 8 + order[i % 8]));
    };
}

CASE(gather_mask_splits_records_and_shifts_a_row) {
    ON_VECTOR(1) {
        const auto out = filled<uint32_t>(0, 256, AT(7)), x = filled<uint32_t>(1, 512, AT(i));
        uint64_t kept = 0;
        // The odd ones of the first 80 words of two rows of 256: a repeat may count beyond 256 bytes.
        GatherMask(out, x, 2, true, 80, {1, 2, 32, 0}, kept);
        expect_equal(kept, 80);
        expect(out, 81, AT(i < 80 ? i / 40 * 256 + i % 40 * 2 + 1 : 7));
        GatherMask(out, x, filled<uint32_t>(2, 8, AT(i ? ~0u : ~0u << 6)), true, 200, {1, 1, 0, 0}, kept);
        expect_equal(kept, 194);
        expect(out, 195, AT(i < 194 ? i + 6 : 7));
    };
}

CASE(trans_data_transposes_16_and_32_bits) {
    ON_VECTOR(1) {
        // 16 x 32 into 32 x 16.
        const auto halves = slot<int16_t>(0, 512);
        transpose(halves, 16, filled<int16_t>(1, 512, AT(i)), 32, {false, false, 2, 16, 1});
        expect(halves, 512, AT(i % 16 * 32 + i / 16));
        // 16 x 8 into 8 x 16, whose rows are two blocks.
        const auto words = slot<float>(2, 128);
        transpose(words, 8, filled<float>(3, 128, AT(i)), 8, {});
        expect(words, 128, AT(i % 16 * 8 + i / 16));
    };
}

CASE(trans_data_moves_half_blocks_of_bytes) {
    ON_VECTOR(1) {
        const auto out = filled<uint8_t>(0, 512, AT(1));
        const auto x = filled<uint8_t>(1, 512, AT(i % 32 < 16 ? 0 : i / 32 * 16 + i % 16));
        transpose(out, 32, x, 32, {false, true, 1, 0, 0});
        expect(out, 512, AT(i % 32 < 16 ? i % 32 * 16 + i / 32 : 1));
        transpose(out, 32, x, 32, {true, false, 1, 0, 0});
        expect(out, 512, AT(i % 32 < 16 ? i % 32 * 16 + i / 32 : 0));
    };
}

CASE(a_lone_repeat_of_trans_data_starts_one_stride_on) {
    ON_VECTOR(1) {
        const auto out = filled<int16_t>(0, 512, AT(-1));
        transpose(out, 16, filled<int16_t>(1, 512, AT(i)), 32, {false, false, 1, 16, 1});
        expect(out, 512, AT(i < 256 ? -1 : i % 16 * 32 + i / 16));
    };
}

FAULT(sort32_aligns_its_records, "rule 2:", "dst starts at byte 128 of UB, which is not a multiple of 256") {
    ON_VECTOR(1) {
        const auto scores = filled<float>(1, 32, AT(i));
        Sort32(slot<float>(0, 128)[broken ? 32 : 64], scores, filled<uint32_t>(2, 32, AT(i)), 1);  // reported
    };
}

FAULT(mrgsort_takes_two_lists_or_more, "rule 5:", "validBit is 1") {
    ON_VECTOR(1) {
        const auto x = records(1, 2, 0, AT(-i));
        const uint16_t lengths[] = {2, 2, 0, 0};
        MrgSort(slot<float>(0, 8), {x, x, x, x}, {lengths, false, uint16_t(broken ? 1 : 3), 1});  // reported
    };
}

FAULT(mrgsort_takes_sorted_lists, "rule 5:", "src1 is not sorted at record 1") {
    ON_VECTOR(1) {
        const auto x = records(1, 2, 0, AT(broken ? i : -i));
        const uint16_t lengths[] = {2, 2, 0, 0};
        MrgSort(slot<float>(0, 8), {x, x, x, x}, {lengths, false, 3, 1});  // reported
    };
}

FAULT(mrgsort_repeats_only_over_equal_lists, "rule 5:", "four adjacent lists of one length") {
    ON_VECTOR(1) {
        const auto x = records(1, 16, 0, AT(-i));
        const uint16_t lengths[] = {2, 2, 2, uint16_t(broken ? 1 : 2)};
        MrgSort(slot<float>(0, 32), {x, x[4], x[8], x[12]}, {lengths, false, 15, 2});  // reported
    };
}

FAULT(mrgsort_does_not_merge_in_place, "rule 14:", "dst and src1 overlap") {
    ON_VECTOR(1) {
        const auto x = records(1, 8, 0, AT(-i));
        const uint16_t lengths[] = {2, 2, 0, 0};
        MrgSort(x[broken ? 0 : 8], {x, x[4], x, x}, {lengths, false, 3, 1});  // reported
    };
}

FAULT(trans_data_takes_no_bf16, "rule 6:", "TransDataTo5HD") {
    ON_VECTOR(1) {
        if (broken) return transpose(slot<bfloat16_t>(0, 256), 16, slot<bfloat16_t>(1, 256), 16, {});
        transpose(slot<half>(0, 256), 16, slot<half>(1, 256), 16, {});
    };
}
