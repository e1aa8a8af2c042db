// The cube: each way from global memory to an operand, Mmad, and Fixpipe.
#include "harness.h"

constexpr uint16_t blocks(int value, int size) { return (value + size - 1) / size; }
constexpr uint16_t up(int value, int size) { return blocks(value, size) * size; }

int a_value(int m, int k) { return (m * 3 + k * 5) % 7 - 3; }
int b_value(int k, int n) { return (k * 2 + n * 7) % 11 - 5; }

enum class Stored { NByK, KByN };

// C[M, N] = A[M, K] B, with none of the sizes a whole number of fractals.
template <typename T, typename Sum>
struct Product {
    static constexpr uint16_t M = 21, N = 40, K = 70, C0 = 32 / sizeof(T);
    static constexpr uint8_t MB = blocks(M, 16), NB = blocks(N, 16), KB = blocks(K, C0);
    static constexpr int FRACTAL = 16 * C0;

    Stored stored;
    Global<T> a{M * K, AT(a_value(i / K, i % K))};
    Global<T> b{K * N, AT(stored == Stored::KByN ? b_value(i / N, i % N) : b_value(i % K, i / K))};

    static int value(int m, int n) {
        int sum = 0;
        for (int k = 0; k < K; ++k) sum += a_value(m, k) * b_value(k, n);
        return sum;
    }

    LocalTensor<T> load_a() const {
        auto l1 = slot<T>(0, 8192, TPosition::A1), l0 = slot<T>(0, 8192, TPosition::A2);
        DataCopy(l1, a, Nd2NzParams{1, M, K, 0, K, up(M, 16), 1, 0});
        flag_pair<HardEvent::MTE2_MTE1>();
        for (uint16_t i = 0; i < MB; ++i)
            LoadData(l0[i * KB * FRACTAL], l1, LoadData2DParams{i, KB, MB, 0, 0, false, 0});
        return l0;
    }

    LocalTensor<T> load_b() const {
        auto l1 = slot<T>(8, 8192, TPosition::B1), l0 = slot<T>(0, 8192, TPosition::B2);
        const uint16_t padded_k = up(K, sizeof(T) == 1 ? 32 : 16);
        DataCopy(l1, b,
                 stored == Stored::NByK ? Nd2NzParams{1, N, K, 0, K, up(N, 16), 1, 0}
                                        : Nd2NzParams{1, K, N, 0, N, padded_k, 1, 0});
        flag_pair<HardEvent::MTE2_MTE1>();
        if (stored == Stored::NByK) {
            LoadData(l0, l1, LoadData2DParams{0, KB * NB, 1, 0, 0, false, 0});
        } else if (sizeof(T) == 2) {
            for (uint16_t i = 0; i < KB; ++i)
                LoadData(l0[i * NB * FRACTAL], l1, LoadData2DParams{i, NB, KB, 0, 0, true, 0});
        } else if (sizeof(T) == 1) {
            constexpr uint8_t SQUARES = blocks(N, 32);
            for (uint16_t i = 0; i < KB; ++i)
                LoadDataWithTranspose(l0[2 * i * SQUARES * FRACTAL], l1, {i, SQUARES, KB, 1, 0});
        } else {
            LoadData3DParamsV2<T> window;
            window.l1H = 1;
            window.l1W = window.mExtension = padded_k;
            window.channelSize = window.kExtension = up(N, 8);
            LoadData(l0, l1, window);
        }
        return l0;
    }

    LocalTensor<Sum> multiply() const {
        auto left = load_a(), right = load_b();
        auto c = slot<Sum>(0, 4096, TPosition::CO1);
        const uint16_t n = sizeof(T) == 1 && stored == Stored::KByN ? up(N, 32) : N;
        flag_pair<HardEvent::MTE1_M>();
        Mmad(c, left, right, {M, n, K, 0, false, true});
        flag_pair<HardEvent::M_FIX>();
        return c;
    }

    void check() const {
        Global<Sum> c(M * N);
        ON_CUBE(1) { Fixpipe(c, multiply(), {N, M, up(M, 16), N, false}); };
        c.expect(AT(value(i / N, i % N)));
    }
};

template <typename T, typename Sum>
void check_both_layouts() {
    Product<T, Sum>{Stored::NByK}.check();
    Product<T, Sum>{Stored::KByN}.check();
}

CASE(half_product) { check_both_layouts<half, float>(); }
CASE(bfloat_product) { check_both_layouts<bfloat16_t, float>(); }
CASE(float_product) { check_both_layouts<float, float>(); }
CASE(int8_product) { check_both_layouts<int8_t, int32_t>(); }

CASE(operands_are_zz_and_zn_and_the_result_nz) {
    // Laid out by formula and moved as plain fractals, so no loader's mistake can cancel Mmad's.
    Global<half> a(1024, AT(a_value(i / 512 * 16 + i % 256 / 16, i % 512 / 256 * 16 + i % 16)));
    Global<half> b(1024, AT(b_value(i / 512 * 16 + i % 16, i % 512 / 16)));
    Global<float> c(1024);
    ON_CUBE(1) {
        CubeTiles tiles;
        LoadData(tiles.a, a, LoadData2DParams{0, 4, 1, 0, 0, false, 0});
        LoadData(tiles.b, b, LoadData2DParams{0, 4, 1, 0, 0, false, 0});
        flag_pair<HardEvent::MTE2_M>();
        Mmad(tiles.c, tiles.a, tiles.b, {32, 32, 32, 0, false, true});
        flag_pair<HardEvent::M_FIX>();
        Fixpipe<float, float, CFG_NZ>(c, tiles.c, {32, 32, 32, 64, false});
    };
    c.expect([](int i) {
        int sum = 0;
        for (int k = 0; k < 32; ++k) sum += a_value(i % 512 / 16, k) * b_value(k, i / 512 * 16 + i % 16);
        return sum;
    });
}

CASE(one_row_is_read_as_adjacent_elements) {
    Global<half> a(256, AT(i));
    Global<float> c(16);
    ON_CUBE(1) {
        CubeTiles tiles;
        LoadData(tiles.a, a, LoadData2DParams{0, 1, 1, 0, 0, false, 0});
        drain();
        Mmad(tiles.c, tiles.a, tiles.b, {1, 16, 40, 0, false, true});
        drain();
        Fixpipe(c, tiles.c, {16, 1, 16, 16, false});
    };
    c.expect(AT(39 * 40 / 2));
}

CASE(a_half_bias_widens_and_later_steps_accumulate) {
    Global<half> bias(32, AT(i - 40)), c(64);
    ON_CUBE(1) {
        CubeTiles tiles;
        auto staged = slot<half>(0, 32, TPosition::C1);
        auto table = slot<float>(0, 32, TPosition::C2);
        DataCopy(staged, bias, 32);
        flag_pair<HardEvent::MTE2_MTE1>();
        DataCopy(table, staged, DataCopyParams{1, 1, 0, 0});
        flag_pair<HardEvent::MTE1_M>();
        Mmad(tiles.c, tiles.a, tiles.b, table, {2, 32, 16, 0, false, false});
        PipeBarrier<PIPE_M>();
        Mmad(tiles.c, tiles.a, tiles.b, {2, 32, 5, 0, false, false});
        flag_pair<HardEvent::M_FIX>();
        Fixpipe(c, tiles.c, {32, 2, 16, 32, true, F322F16, 0, 1, 0, 0, 0});
    };
    c.expect(AT(fmax(i % 32 - 19, 0)));
}

uint64_t scale_bits(float scale) {
    uint32_t bits;
    memcpy(&bits, &scale, 4);
    return bits;
}

CASE(fixpipe_quantises) {
    using Int8 = Product<int8_t, int32_t>;
    const Int8 product{Stored::NByK};
    constexpr uint16_t M = Int8::M, N = Int8::N;
    Global<half> halves(M * N);
    Global<int8_t> bytes(M * N);
    Global<uint64_t> scales(N, AT(scale_bits(i + 1) | uint64_t(0x1fd) << 37 | uint64_t(1) << 46));
    ON_CUBE(1) {
        auto c = product.multiply();
        // The low 13 bits of the scale are dropped.
        Fixpipe(halves, c, {N, M, 32, N, false, DEQF16, int64_t(scale_bits(0.25f) | 0x1fff), 1, 0, 0, 0});
        auto staged = slot<uint64_t>(16, N, TPosition::C1);
        DataCopy(staged, scales, N);
        flag_pair<HardEvent::MTE2_FIX>();
        Fixpipe(bytes, c, staged, {N, M, 32, N, false, VREQ8, 0, 1, 0, 0, 0});
    };
    halves.expect(AT(Int8::value(i / N, i % N) / 4.0));
    bytes.expect(AT(fmin(fmax(Int8::value(i / N, i % N) * (i % N + 1) - 3, -128), 127)));
}

CASE(fixpipe_may_overwrite_its_scales) {
    Global<uint64_t> scales(32, AT(scale_bits((i + 1) / 8.0f) | uint64_t(1) << 46));
    Global<int8_t> bytes(512);
    ON_CUBE(1) {
        CubeTiles tiles;
        auto staged = slot<uint64_t>(0, 32, TPosition::C1);
        auto result = slot<int8_t>(0, 512, TPosition::C1);
        DataCopy(staged, scales, 32);
        Mmad(tiles.c, tiles.a, tiles.b, {16, 32, 16, 0, false, true});
        drain();
        Fixpipe<int8_t, float, CFG_NZ>(result, tiles.c, staged, {32, 16, 16, 16, false, VQF322B8_PRE, 0, 1, 0, 0, 0});
        drain();
        DataCopy(bytes, result, 512);
    };
    bytes.expect(AT(2 * (i % 32 + 1)));
}

CASE(float_squares_transpose_in_two_halves) {
    // One 16 x 16 square as two fractals side by side, multiplied from the left by the identity.
    Global<float> square(256, AT(i % 128 / 8 * 16 + i / 128 * 8 + i % 8));
    Global<float> identity(256, AT(i % 128 / 8 == i / 128 * 8 + i % 8)), c(256);
    ON_CUBE(1) {
        auto l1 = slot<float>(0, 256, TPosition::B1), a = slot<float>(0, 256, TPosition::A2);
        auto b = slot<float>(0, 256, TPosition::B2), result = slot<float>(0, 256, TPosition::CO1);
        DataCopy(l1, square, 256);
        LoadData(a, identity, LoadData2DParams{0, 2, 1, 0, 0, false, 0});
        drain();
        LoadDataWithTranspose(b, l1, {0, 1, 1, 0, 0});
        drain();
        Mmad(result, a, b, {16, 16, 16, 0, false, true});
        drain();
        Fixpipe(c, result, {16, 16, 16, 16, false});
    };
    c.expect(AT(i));
}

CASE(the_3d_load_is_im2col) {
    // A 5 x 6 image of 32 channels, a 3 x 2 filter, strides 2 and 1, and borders on the left and bottom.
    constexpr int H = 5, W = 6, OUT_W = 6, ROWS = 3 * OUT_W, COLUMNS = 32 * 6;
    const auto pixel = [](int y, int x, int channel) { return y >= H || x < 0 ? 2 : (y * 5 + x * 3 + channel) % 9; };
    Global<half> image(H * W * 32, AT(pixel(i / 16 % (H * W) / W, i / 16 % W, i / (16 * H * W) * 16 + i % 16)));
    Global<half> weights(COLUMNS * 16, AT(b_value(i / 256 * 16 + i % 16, i % 256 / 16)));
    Global<float> c(ROWS * 16);
    ON_CUBE(1) {
        auto l1 = slot<half>(0, H * W * 32, TPosition::A1), a = slot<half>(0, 32 * COLUMNS, TPosition::A2);
        auto b = slot<half>(0, COLUMNS * 16, TPosition::B2);
        auto result = slot<float>(0, 512, TPosition::CO1);
        DataCopy(l1, image, H * W * 32);
        LoadData(b, weights, LoadData2DParams{0, COLUMNS / 16, 1, 0, 0, false, 0});
        drain();
        const uint8_t borders[] = {1, 0, 0, 2};
        LoadData(a, l1,
                 LoadData3DParamsV2<half>{borders, H, W, 32, COLUMNS, ROWS, 0, 0, 1, 2, 2, 3, 1, 1, false, false, 2});
        drain();
        Mmad(result, a, b, {ROWS, 16, COLUMNS, 0, false, true});
        drain();
        Fixpipe(c, result, {16, ROWS, 32, 16, false});
    };
    c.expect([&](int i) {
        int sum = 0;
        for (int k = 0; k < COLUMNS; ++k) {
            const int row = i / 16, tap = k / 16 % 6;
            sum +=
                pixel(row / OUT_W * 2 + tap / 2, row % OUT_W + tap % 2 - 1, k / 96 * 16 + k % 16) * b_value(k, i % 16);
        }
        return sum;
    });
}

CASE(int8_squares_of_a_transposed_left_operand_stack_their_fractals) {
    // A is stored as [K, M] = [64, 32]: two squares, one below the other. B picks every fourth k.
    Global<int8_t> a(2048, AT(a_value(i % 32, i / 32)));
    Global<int8_t> b(1024, AT(i / 512 * 32 + i % 32 == i % 512 / 32 * 4));
    Global<int32_t> c(512);
    ON_CUBE(1) {
        auto l1 = slot<int8_t>(0, 2048, TPosition::A1), left = slot<int8_t>(0, 2048, TPosition::A2);
        auto right = slot<int8_t>(0, 1024, TPosition::B2);
        auto result = slot<int32_t>(0, 512, TPosition::CO1);
        DataCopy(l1, a, 2048);
        LoadData(right, b, LoadData2DParams{0, 2, 1, 0, 0, false, 0});
        drain();
        LoadDataWithTranspose(left, l1, {0, 2, 1, 0, 1});
        drain();
        Mmad(result, left, right, {32, 16, 64, 0, false, true});
        drain();
        Fixpipe(c, result, {16, 32, 32, 16, false});
    };
    c.expect(AT(a_value(i / 16, i % 16 * 4)));
}

// Each of 16 x 16 sums is its column's bias plus 32 products of `left` and -128.
LocalTensor<int32_t> biased_sums(const Global<int8_t>& left, const Global<int8_t>& right, const Global<int32_t>& bias) {
    auto a = slot<int8_t>(0, 512, TPosition::A2), b = slot<int8_t>(0, 512, TPosition::B2);
    auto staged = slot<int32_t>(0, 16, TPosition::C1), table = slot<int32_t>(0, 16, TPosition::C2);
    auto result = slot<int32_t>(0, 256, TPosition::CO1);
    LoadData(a, left, LoadData2DParams{0, 1, 1, 0, 0, false, 0});
    LoadData(b, right, LoadData2DParams{0, 1, 1, 0, 0, false, 0});
    DataCopy(staged, bias, 16);
    drain();
    DataCopy(table, staged, DataCopyParams{1, 1, 0, 0});
    drain();
    Mmad(result, a, b, table, {16, 16, 32, 0, false, false});
    drain();
    return result;
}

CASE(int8_sums_are_exact_until_they_saturate) {
    // Even rows add 32 * 16384 = 524288, and odd ones 32 * -16256 = -520192.
    Global<int8_t> a(512, AT(i / 32 % 2 ? 127 : -128)), b(512, AT(-128));
    const int32_t biases[] = {7, INT32_MAX - 524289, INT32_MAX - 5, INT32_MIN + 5};
    const int32_t sums[2][4] = {{524295, INT32_MAX - 1, INT32_MAX, INT32_MIN + 524293},
                                {-520185, INT32_MAX - 1044481, INT32_MAX - 520197, INT32_MIN}};
    Global<int32_t> bias(16, AT(biases[i % 4])), c(256);
    ON_CUBE(1) { Fixpipe(c, biased_sums(a, b, bias), {16, 16, 16, 16, false}); };
    c.expect(AT(sums[i / 16 % 2][i % 4]));
}

CASE(scaled_sums_round_to_even_and_clamp) {
    Global<int8_t> a(512, AT(0)), b(512, AT(-128)), bytes(256);
    const int32_t sums[] = {1, 3, 5, -5, 255, -257, 4098, 1 << 20};
    const int codes[] = {0, 2, 2, -2, 127, -128, 127, 127};
    // 4098 / 2 lies between two halves, and 2048 is the even one. ReLU comes before the sign of the scale.
    const double numbers[] = {-0.5, -1.5, -2.5, 0, -127.5, 0, -2048, -INFINITY};
    Global<int32_t> bias(16, AT(sums[i % 8]));
    Global<uint64_t> scales(16, AT(scale_bits(-0.5f) | 0x1fff));
    Global<half> halves(256);
    ON_CUBE(1) {
        auto staged = slot<uint64_t>(1, 16, TPosition::C1);
        DataCopy(staged, scales, 16);
        auto c = biased_sums(a, b, bias);
        Fixpipe(bytes, c, {16, 16, 16, 16, false, REQ8, int64_t(scale_bits(0.5f) | uint64_t(1) << 46), 1, 0, 0, 0});
        Fixpipe(halves, c, staged, {16, 16, 16, 16, true, VDEQF16, 0, 1, 0, 0, 0});
    };
    bytes.expect(AT(codes[i % 8]));
    halves.expect(AT(numbers[i % 8]));
}
