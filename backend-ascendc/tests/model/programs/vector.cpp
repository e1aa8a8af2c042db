// Vector instructions: values, lane addressing, rounding and reductions.
#include "harness.h"

template <typename T>
void check_arithmetic() {
    const int n = 150;
    auto a = filled<T>(1, 160, AT(i - 70)), b = filled<T>(2, 160, AT(i % 7 + 1)), out = filled<T>(0, 160, AT(-5));
    Add(out, a, b, n);
    expect(out, 160, AT(i < n ? i - 70 + i % 7 + 1 : -5));
    Sub(out, a, b, n);
    expect(out, n, AT(i - 70 - (i % 7 + 1)));
    Mul(out, a, b, n);
    expect(out, n, AT((i - 70) * (i % 7 + 1)));
    Max(out, a, b, n);
    expect(out, n, AT(fmax(i - 70, i % 7 + 1)));
    Min(out, a, b, n);
    expect(out, n, AT(fmin(i - 70, i % 7 + 1)));
    Adds(out, a, T(3), n);
    expect(out, n, AT(i - 67));
    Muls(out, a, T(-2), n);
    expect(out, n, AT(140 - 2 * i));
    Maxs(out, a, T(4), n);
    expect(out, n, AT(fmax(i - 70, 4)));
    Mins(out, a, T(4), n);
    expect(out, n, AT(fmin(i - 70, 4)));
    CreateVecIndex(out, T(-3), n);
    expect(out, n, AT(i - 3));
}

CASE(arithmetic) {
    ON_VECTOR(1) {
        TPipe pipe;
        check_arithmetic<half>();
        check_arithmetic<float>();
        check_arithmetic<int16_t>();
        check_arithmetic<int32_t>();
    };
}

CASE(float_functions) {
    ON_VECTOR(1) {
        auto x = filled<half>(1, 16, AT(i + 1)), y = filled<half>(2, 16, AT(i - 8)), out = slot<half>(0, 16);
        Exp(out, y, 16);
        expect(out, 16, AT(half(exp(i - 8))));
        Ln(out, x, 16);
        expect(out, 16, AT(half(log(i + 1))));
        Sqrt(out, x, 16);
        expect(out, 16, AT(half(sqrt(i + 1))));
        Div(out, y, x, 16);
        expect(out, 16, AT(half((i - 8.0) / (i + 1))));
        Abs(out, y, 16);
        expect(out, 16, AT(abs(i - 8)));
        LeakyRelu(out, y, half(0.25), 16);
        expect(out, 16, AT(i < 8 ? (i - 8) / 4.0 : i - 8));
        auto sum = filled<float>(3, 16, AT(0.125));
        Axpy(sum, x, half(2048), 16);
        PipeBarrier<PIPE_V>();
        MulAddDst(sum, x, y, 16);
        expect(sum, 16, AT(0.125 + (i + 1) * (2040 + i)));
        Duplicate(out, half(2), 16);
        PipeBarrier<PIPE_V>();
        FusedMulAddRelu(out, y, x, 16);
        expect(out, 16, AT(fmax(3 * i - 15, 0)));
    };
}

CASE(reciprocals_are_approximate) {
    ON_VECTOR(1) {
        auto x = filled<float>(0, 64, AT(i + 1)), inverse = slot<float>(1, 64), root = slot<float>(2, 64);
        Reciprocal(inverse, x, 64);
        Rsqrt(root, x, 64);
        drain();
        double worst_inverse = 0, worst_root = 0;
        for (int i = 0; i < 64; ++i) {
            worst_inverse = fmax(worst_inverse, fabs(inverse.GetValue(i) * (i + 1.0) - 1));
            worst_root = fmax(worst_root, fabs(root.GetValue(i) * sqrt(i + 1.0) - 1));
        }
        expect_equal(worst_inverse > 1e-3 && worst_inverse < 4e-3 && worst_root > 1e-3 && worst_root < 4e-3, true);
    };
}

CASE(nan_passes_through_max_min_and_relu) {
    ON_VECTOR(1) {
        auto a = filled<float>(1, 8, AT(i == 0 ? NAN : -1)), b = filled<float>(2, 8, AT(i == 1 ? NAN : 2));
        auto out = slot<float>(0, 8);
        Max(out, a, b, 8);
        expect(out, 8, AT(i < 2 ? NAN : 2));
        Min(out, a, b, 8);
        expect(out, 8, AT(i < 2 ? NAN : -1));
        Relu(out, a, 8);
        expect(out, 8, AT(i < 1 ? NAN : 0));
        WholeReduceMax(out, b, 8, 1, 1, 1, 8, ReduceOrder::ORDER_ONLY_VALUE);
        expect(out, 1, AT(NAN));
    };
}

// Where the vendor's table of boundary values differs from what C++ would give.
CASE(boundary_values) {
    ON_VECTOR(1) {
        auto a = filled<float>(1, 64, AT(i == 0 ? NAN : i == 2 ? -0.0 : 0.0));
        auto b = filled<float>(2, 64, AT(i == 1 ? NAN : i == 3 ? -0.0 : i == 4));
        auto out = slot<float>(0, 64);
        auto bits = slot<uint8_t>(3, 32);
        Compare(bits, a, b, CMPMODE::NE, 64);
        expect(bits, 1, AT(0x10));
        CompareScalar(bits, a, 1.0f, CMPMODE::NE, 64);
        expect(bits, 1, AT(0xfe));
        const auto is_negative = [&](int index) {
            drain();
            const float value = out.GetValue(index);
            drain();
            return value == 0 && signbit(value);
        };
        Max(out, a, b, 8);
        expect_equal(is_negative(2) + is_negative(3), 0);
        Min(out, a, b, 8);
        expect_equal(is_negative(2) + is_negative(3), 2);
        Cast(out, a, RoundMode::CAST_RINT, 8);
        expect_equal(is_negative(2), 0);
        LeakyRelu(out, a, float(INFINITY), 8);
        expect(out, 4, AT(i % 2 ? 0 : NAN));
        auto sum = filled<half>(4, 16, AT(i ? -INFINITY : -65504));
        Axpy(sum, filled<half>(5, 16, AT(300)), half(300), 16);
        expect(sum, 2, AT(i ? NAN : INFINITY));
    };
}

CASE(bit_operations) {
    ON_VECTOR(1) {
        auto a = filled<int16_t>(1, 16, AT(i * 37 - 300)), b = filled<int16_t>(2, 16, AT(0x5a));
        auto out = slot<int16_t>(0, 16);
        And(out, a, b, 16);
        expect(out, 16, AT((i * 37 - 300) & 0x5a));
        Or(out, a, b, 16);
        expect(out, 16, AT((i * 37 - 300) | 0x5a));
        Not(out, a, 16);
        expect(out, 16, AT(299 - i * 37));
        ShiftLeft(out, a, int16_t(2), 16);
        expect(out, 16, AT((i * 37 - 300) * 4));
        ShiftRight(out, a, int16_t(3), 16);
        expect(out, 16, AT(floor((i * 37 - 300) / 8.0)));
        ShiftRight(out.ReinterpretCast<uint16_t>(), a.ReinterpretCast<uint16_t>(), uint16_t(15), 16);
        expect(out, 16, AT(i * 37 < 300));
    };
}

CASE(only_unsigned_shifts_move_the_top_bit) {
    ON_VECTOR(1) {
        // 0xaaaa is the vendor's own example: it gives 0xd554 after one place, and 0xd550 after three.
        auto pattern = filled<int16_t>(1, 16, AT(-0x5556)), narrow = slot<int16_t>(0, 16);
        ShiftLeft(narrow, pattern, int16_t(1), 16);
        expect(narrow.ReinterpretCast<uint16_t>(), 16, AT(0xd554));
        ShiftLeft(narrow, pattern, int16_t(3), 16);
        expect(narrow.ReinterpretCast<uint16_t>(), 16, AT(0xd550));

        auto a = filled<int32_t>(2, 8, AT(i % 2 ? -2 : 0x40000001)), out = slot<int32_t>(3, 8);
        ShiftLeft(out, a, 1, 8);
        expect(out, 8, AT(i % 2 ? -4 : 2));
        ShiftLeft(out.ReinterpretCast<uint32_t>(), a.ReinterpretCast<uint32_t>(), 1u, 8);
        expect(out, 8, AT(i % 2 ? -4 : INT32_MIN + 2));
        ShiftLeft(out.ReinterpretCast<uint32_t>(), a.ReinterpretCast<uint32_t>(), 32u, 8);
        expect(out, 8, AT(0));
        ShiftRight(out, a, 32, 8);
        expect(out, 8, AT(i % 2 ? -1 : 0));
    };
}

CASE(integers_wrap_and_combine_by_halves) {
    ON_VECTOR(1) {
        auto a = filled<int32_t>(1, 8, AT(INT32_MAX)), b = filled<int32_t>(2, 8, AT(-0x0f0f0f10));
        auto out = slot<int32_t>(0, 8);
        Adds(out, a, 1, 8);
        expect(out, 8, AT(INT32_MIN));
        Muls(out, a, 2, 8);
        expect(out, 8, AT(-2));
        And(out.ReinterpretCast<int16_t>(), a.ReinterpretCast<int16_t>(), b.ReinterpretCast<int16_t>(), 16);
        expect(out, 8, AT(0x70f0f0f0));
    };
}

CASE(strides_are_pitches_in_blocks) {
    ON_VECTOR(1) {
        auto a = filled<float>(1, 256, AT(i)), b = filled<float>(2, 24, AT(1000 * i)),
             out = filled<float>(0, 128, AT(-1));
        // Twelve lanes: dst blocks 2 apart, src0 blocks 3 apart, and one block of src1 for each repeat.
        Add(out, a, b, 12, 3, {2, 3, 0, 5, 9, 1});
        expect(out, 120, [](int i) {
            const int repeat = i / 40, block = i % 40 / 8, lane = i % 8;
            const bool active = block == 0 || (block == 2 && lane < 4);
            return active ? repeat * 72 + block / 2 * 24 + lane + 1000 * (repeat * 8 + lane) : -1;
        });
    };
}

CASE(masks) {
    ON_VECTOR(1) {
        auto out = filled<half>(0, 384, AT(0));
        uint64_t bits[2] = {0b101, uint64_t(1) << 63};
        Duplicate(out, half(1), bits, 2, 1, 8);
        PipeBarrier<PIPE_V>();
        // The mask register keeps what the last call set.
        Adds<half, false>(out, out, half(1), MASK_PLACEHOLDER, 1, {});
        PipeBarrier<PIPE_V>();
        SetMaskCount();
        SetVectorMask<half, MaskMode::COUNTER>(300);
        Adds<half, false>(out, out, half(10), MASK_PLACEHOLDER, 1, {});
        SetMaskNorm();
        ResetMask();
        expect(out, 384, [](int i) {
            const bool masked = i < 256 && (i % 128 == 0 || i % 128 == 2 || i % 128 == 127);
            return masked * (i < 128 ? 2 : 1) + (i < 300) * 10;
        });
    };
}

CASE(repeats_accumulate_onto_the_second_source) {
    ON_VECTOR(1) {
        auto rows = filled<float>(1, 256, AT(i)), sum = filled<float>(0, 64, AT(0));
        Add(sum, rows, sum, 64, 4, {1, 1, 1, 0, 8, 0});
        expect(sum, 64, AT(4 * i + 384));
    };
}

template <typename To, typename From>
void check_cast(RoundMode mode, const double (&from)[4], const double (&to)[4], int line = __builtin_LINE()) {
    auto out = slot<To>(0, 32);
    Cast(out, filled<From>(1, 32, AT(from[i % 4])), mode, 4);
    expect(out, 4, AT(to[i]), line);
}

CASE(casts_round_as_asked) {
    using Mode = RoundMode;
    ON_VECTOR(1) {
        const double halves[] = {2.5, -2.5, 3.5, -0.25};
        check_cast<int32_t, float>(Mode::CAST_RINT, halves, {2, -2, 4, 0});
        check_cast<int32_t, float>(Mode::CAST_ROUND, halves, {3, -3, 4, 0});
        check_cast<int16_t, half>(Mode::CAST_FLOOR, halves, {2, -3, 3, -1});
        check_cast<int64_t, float>(Mode::CAST_CEIL, halves, {3, -2, 4, 0});
        check_cast<float, float>(Mode::CAST_TRUNC, halves, {2, -2, 3, 0});
        check_cast<int8_t, half>(Mode::CAST_NONE, {300, -300, NAN, 1.5}, {127, -128, 0, 2});
        check_cast<uint8_t, half>(Mode::CAST_NONE, {300, -300, 200, 0.5}, {255, 0, 200, 0});
        check_cast<int32_t, float>(Mode::CAST_RINT, {3e9, -3e9, INFINITY, 0}, {INT32_MAX, INT32_MIN, INT32_MAX, 0});
        // Halves above 2048 are 2 apart, and bfloat16 values above 256 likewise.
        const double between[] = {2049, 2051, -2049, 70000};
        check_cast<half, float>(Mode::CAST_NONE, between, {2048, 2052, -2048, INFINITY});
        check_cast<half, float>(Mode::CAST_FLOOR, between, {2048, 2050, -2050, 65504});
        check_cast<half, float>(Mode::CAST_ODD, between, {2050, 2050, -2050, 65504});
        check_cast<half, float>(Mode::CAST_RINT, {0x1p-25, 0x1.8p-24, 0x1p-20, 65519}, {0, 0x1p-23, 0x1p-20, 65504});
        check_cast<bfloat16_t, float>(Mode::CAST_RINT, {257, 259, -INFINITY, NAN}, {256, 260, -INFINITY, NAN});
        check_cast<bfloat16_t, float>(Mode::CAST_ROUND, {257, 259, -257, 1}, {258, 260, -258, 1});
        check_cast<float, int32_t>(Mode::CAST_CEIL, {16777217, -16777217, 1, 0}, {16777218, -16777216, 1, 0});
        SetDeqScale(half(0.5));
        check_cast<half, int32_t>(Mode::CAST_NONE, {100000, 3, -4, 0}, {49984, 1.5, -2, 0});
        expect_equal(ScalarCast<float, int32_t, Mode::CAST_FLOOR>(-1.5f), -2);
    };
}

CASE(narrow_integers_saturate_and_round_twice_through_half) {
    ON_VECTOR(1) {
        using Mode = RoundMode;
        check_cast<int16_t, int32_t>(Mode::CAST_NONE, {40000, -40000, 65536, -7}, {32767, -32768, 32767, -7});
        check_cast<int32_t, int64_t>(Mode::CAST_NONE, {0x1p32, -0x1p40, -1, 5}, {INT32_MAX, INT32_MIN, -1, 5});
        check_cast<int64_t, int32_t>(Mode::CAST_NONE, {INT32_MIN, INT32_MAX, -1, 0}, {INT32_MIN, INT32_MAX, -1, 0});
        check_cast<half, uint8_t>(Mode::CAST_NONE, {255, 128, 1, 0}, {255, 128, 1, 0});
        // Halves near 100 are 1/16 apart, so 100.51 becomes a tie there and then goes down.
        check_cast<half, float>(Mode::CAST_NONE, {100.51, 101.49, 0, 0}, {100.5, 101.5, 0, 0});
        check_cast<int8_t, half>(Mode::CAST_NONE, {100.5, 101.5, 0, 0}, {100, 102, 0, 0});
        check_cast<int16_t, float>(Mode::CAST_RINT, {100.51, 101.49, 1e9, NAN}, {101, 101, 32767, 0});

        auto codes = filled<uint8_t>(2, 32, AT(0xf7));
        auto unpacked = slot<half>(3, 64);
        Cast(unpacked, codes.ReinterpretCast<int4b_t>(), Mode::CAST_NONE, 64);
        expect(unpacked, 64, AT(i % 2 ? -1 : 7));
    };
}

CASE(cast_lanes_follow_the_wider_type) {
    ON_VECTOR(1) {
        auto wide = filled<float>(1, 128, AT(i % 16 - 8));
        auto narrow = wide.ReinterpretCast<half>(), back = slot<half>(2, 128);
        Cast(narrow, wide, RoundMode::CAST_NONE, 64, 2, {1, 1, 4, 8});
        expect(narrow, 128, AT(i % 16 - 8));
        auto packed = slot<int4b_t>(0, 128);
        Cast(packed, narrow, RoundMode::CAST_RINT, 128);
        expect(packed.ReinterpretCast<uint8_t>(), 1, AT(0x98));
        Cast(back, packed, RoundMode::CAST_NONE, 128);
        expect(back, 128, AT(i % 16 - 8));
    };
}

CASE(compare_and_select) {
    ON_VECTOR(1) {
        auto a = filled<float>(1, 128, AT(i)), b = filled<float>(2, 128, AT(i % 3 ? i : -1)), out = slot<float>(0, 128);
        auto bits = slot<uint8_t>(3, 32);
        Compare(bits, a, b, CMPMODE::GT, 128);
        expect(bits, 3, AT(i == 0 ? 0x49 : i == 1 ? 0x92 : 0x24));
        Select(out, bits, b, 0.5f, SELMODE::VSEL_TENSOR_SCALAR_MODE, 100);
        expect(out, 100, AT(i % 3 ? 0.5 : -1));
        // The repeat form ignores its mask.
        CompareScalar(bits, a, 10.0f, CMPMODE::LE, 1, 2, {});
        PipeBarrier<PIPE_V>();
        auto zeros = filled<float>(4, 128, AT(0));
        Select(out, bits, a, zeros, SELMODE::VSEL_TENSOR_TENSOR_MODE, 128);
        expect(out, 128, AT(i <= 10 ? i : 0));
        Select(out, bits, a, zeros, SELMODE::VSEL_CMPMASK_SPR, 64, 2, {});
        expect(out, 128, AT(i % 64 <= 10 ? i : 0));
    };
}

CASE(undefined_lanes_that_nobody_keeps_are_harmless) {
    Global<float> x(5, AT(i)), y(64);
    ON_VECTOR(1) {
        auto tile = slot<float>(0, 64), lane = filled<float>(1, 64, AT(i));
        auto bits = slot<uint16_t>(2, 16), valid = slot<uint16_t>(3, 16);
        DataCopyPad(tile, x, {1, 20, 0, 0, 0}, {});
        drain();
        Compares(bits.ReinterpretCast<uint8_t>(), tile, 2.0f, CMPMODE::GE, 64);
        Compares(valid.ReinterpretCast<uint8_t>(), lane, 5.0f, CMPMODE::LT, 64);
        drain();
        And(bits, bits, valid, 4);
        drain();
        Select(tile, bits, tile, -1.0f, SELMODE::VSEL_TENSOR_SCALAR_MODE, 64);
        drain();
        DataCopy(y, tile, 64);
    };
    y.expect(AT(i >= 2 && i < 5 ? i : -1));
}

CASE(rearrangement) {
    ON_VECTOR(1) {
        auto source = filled<half>(1, 256, AT(i)), out = filled<half>(0, 512, AT(-1));
        Brcb(out, source, 2, {2, 1});
        expect(out, 256, AT(i / 16 % 2 * 8 + i / 32));
        Gather(out, source, filled<uint32_t>(2, 200, AT(2 * (i * 7 % 200))), 6, 200);
        expect(out, 200, AT(i * 7 % 200 + 3));
        Transpose(out, source);
        expect(out, 256, AT(i % 16 * 16 + i / 16));
        Copy(out, source, 32, 3, {1, 2, 2, 4});
        expect(out, 96, AT(i / 16 * 32 + i % 16));
        // In counter mode Copy counts the lanes of each repeat.
        SetMaskCount();
        Copy(out, source, 160, 2, {1, 0, 10, 1});
        SetMaskNorm();
        expect(out, 320, AT(i / 160 * 16 + i % 16));
    };
}

CASE(reductions_of_repeats_and_blocks) {
    ON_VECTOR(1) {
        auto x = filled<float>(1, 256, AT(i % 50)), out = filled<float>(0, 32, AT(-1));
        WholeReduceSum(out[1], x, 10, 3, 2, 1, 7);
        expect(out, 7, AT(i % 2 ? 45 + 60 * (i / 2) : -1));
        // Value and index by default, and ties go to the lowest index.
        WholeReduceMin(out, x, 64, 2, 1, 1, 8);
        expect(out.ReinterpretCast<uint32_t>(), 4, AT(i == 3 ? 36 : 0));
        ReduceRepeat<ReduceType::MAX>(out, x, 20, 2, 1, 1, 8, ReduceOrder::ORDER_ONLY_VALUE);
        expect(out, 2, AT(19 + 14 * i));
        out = filled<float>(0, 32, AT(-1));
        BlockReduceSum(out, x, 2, 12, 2, 1, 1);
        expect(out, 24, AT(i == 0 ? 28 : i == 1 ? 38 : i == 16 ? 92 : i == 17 ? 70 : -1));
        ReduceDataBlock<ReduceType::MAX>(out, x, 48, 1, 1, 1, 8);
        expect(out, 6, AT(8 * i + 7));
    };
}

CASE(half_sums_are_pairwise_trees) {
    ON_VECTOR(1) {
        // Added in order, each 1 would be lost against 2048. The tree loses only the first.
        auto x = filled<half>(1, 128, AT(i == 0 ? 2048 : 1)), out = slot<half>(0, 16);
        WholeReduceSum(out, x, 128, 1, 1, 1, 8);
        expect(out, 1, AT(2174));
    };
}

CASE(reductions_of_whole_tensors) {
    ON_VECTOR(1) {
        TPipe pipe;
        auto x = filled<float>(1, 1000, AT(i == 777 ? 2000 : i)), out = slot<float>(0, 8), work = slot<float>(2, 64);
        ReduceSum(out, x, work, 999);
        expect(out, 1, AT(998 * 999 / 2 + 2000 - 777));
        expect_equal(GetReduceRepeatSumSpr<float>(), 998 * 999 / 2 + 2000 - 777);
        ReduceSum(out, x, work, 2, 3, 8);
        expect(out, 1, AT(1 + 129 + 257));
        ReduceMax(out, x, work, 1000, true);
        expect(out, 1, AT(2000));
        expect(out[1].ReinterpretCast<uint32_t>(), 1, AT(777));
        ReduceMin(out, x[8], x[8], 900);
        expect(out, 1, AT(8));
    };
}

CASE(packing) {
    ON_VECTOR(1) {
        auto x = filled<float>(1, 256, AT(i)), out = filled<float>(0, 256, AT(-1));
        uint64_t kept = 0;
        GatherMask(out, x, 2, false, 0, {1, 2, 16, 0}, kept);
        expect_equal(kept, 64);
        expect(out, 72, AT(i < 64 ? i / 32 * 128 + i % 32 * 2 + 1 : -1));
        // Lanes 0 and 3 of every four, among the first 10 of each repeat.
        GatherMask(out, x, filled<uint32_t>(2, 8, AT(0x99999999u)), true, 10, {1, 2, 4, 0}, kept);
        expect_equal(kept, 10);
        const int lanes[] = {0, 3, 4, 7, 8};
        expect(out, 10, AT(i / 5 * 32 + lanes[i % 5]));
        Gatherb(out.ReinterpretCast<uint32_t>(), x.ReinterpretCast<uint32_t>(),
                filled<uint32_t>(2, 8, AT(224 - 32 * i)), 1, {1, 8});
        expect(out, 64, AT((7 - i / 8) * 8 + i % 8));
        PairReduceSum(out, x, 2, 64, 1, 1, 8);
        expect(out, 64, AT(4 * i + 1));
    };
}
