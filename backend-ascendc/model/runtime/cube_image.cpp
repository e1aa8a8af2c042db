// The 3D form of LoadData: a window of an image's im2col matrix.
#include "instruction.h"

namespace ascend_model {
namespace {

// One direction of the sliding filter.
struct Axis {
    int64_t size, before, stride, filter, dilation, outputs;

    Axis(int64_t size, int64_t before, int64_t after, int64_t stride, int64_t filter, int64_t dilation)
        : size(size), before(before), stride(stride), filter(filter), dilation(dilation) {
        const int64_t slack = size + before + after - dilation * (filter - 1) - 1;
        outputs = slack < 0 ? 0 : slack / stride + 1;
    }
    // -1 in the padded border.
    int64_t input(int64_t output, int64_t tap) const {
        const int64_t place = output * stride + tap * dilation - before;
        return place >= 0 && place < size ? place : -1;
    }
};

// The window's rows, each padded to whole blocks.
struct Window {
    Bytes bytes;
    int64_t rows, blocks;
};

Window read_window(const Instruction& call, const Operand& from, const ImageWindow& params, Scalar border) {
    const Axis x(call.field("l1W", params.l1W, 1, 32767), params.padList[0], params.padList[1],
                 call.field("strideW", params.strideW, 1, 63),
                 call.field("filterW", params.filterW, !params.filterSizeW) + 256 * params.filterSizeW,
                 call.field("dilationFilterW", params.dilationFilterW, 1));
    const Axis y(call.field("l1H", params.l1H, 1, 32767), params.padList[2], params.padList[3],
                 call.field("strideH", params.strideH, 1, 63),
                 call.field("filterH", params.filterH, !params.filterSizeH) + 256 * params.filterSizeH,
                 call.field("dilationFilterH", params.dilationFilterH, 1));
    const int64_t width = byte_width(from.type), c0 = BLOCK / width, taps = x.filter * y.filter;
    const int64_t channels = call.field("channelSize", params.channelSize, 1);
    if (channels % c0 != 0) call.fail(Rule::Unmodelled, "a channelSize that is not a multiple of %lld", (long long)c0);
    const int64_t all_rows = x.outputs * y.outputs, all_columns = channels * taps;
    const int64_t first_row = call.field("mStartPt", params.mStartPt, 0, 32767),
                  first_column = call.field("kStartPt", params.kStartPt);
    const int64_t rows = call.field("mExtension", params.mExtension, 0, round_up(all_rows, 16) - first_row);
    const int64_t columns = call.field("kExtension", params.kExtension, 0, all_columns - first_column);
    if (first_column % c0 != 0 || columns % c0 != 0)
        call.fail(Rule::Range, "kStartPt and kExtension must be multiples of %lld", (long long)c0);
    if (rows % 16 != 0 && width != 4 && first_row + rows < all_rows) {
        call.fail(Rule::Range, "mExtension must be a multiple of 16 unless the window reaches the last row");
    }

    static Scratch scratch;
    const int64_t blocks = columns / c0;
    const Window window{scratch.reserve(rows * blocks * BLOCK), rows, blocks};
    for (int64_t row = 0; row < rows; ++row) {
        for (int64_t block = 0; block < blocks; ++block) {
            const int64_t output = first_row + row, strip = (first_column / c0 + block) / taps,
                          tap = (first_column / c0 + block) % taps;
            const int64_t line = y.input(output / x.outputs, tap / x.filter),
                          place = x.input(output % x.outputs, tap % x.filter);
            const Bytes target = window.bytes + (row * blocks + block) * BLOCK;
            if (output >= all_rows) {
                target.poison(BLOCK, new_taint("rows past the end of this LoadData's matrix", call.stamp.site));
            } else if (line < 0 || place < 0) {
                target.fill(BLOCK, &border.bits, width);
            } else {
                target.copy_from(from.read(((strip * y.size + line) * x.size + place) * BLOCK, BLOCK), BLOCK);
            }
        }
    }
    return window;
}

// Calls `place(row, column)` for the element index at which each of the window's elements lands.
template <int64_t Width, typename Place>
void scatter_elements(Bytes target, const Window& window, Place place) {
    const int64_t columns = window.blocks * BLOCK / Width;
    for (int64_t row = 0; row < window.rows; ++row) {
        for (int64_t column = 0; column < columns; ++column) {
            (target + place(row, column) * Width).copy_from(window.bytes + (row * columns + column) * Width, Width);
        }
    }
}

// The window's rows become the K direction: ZN in L0B, and ZZ of the transpose in L0A.
template <int64_t Width>
void write_transposed(const Operand& to, const Window& window, Taint unused) {
    constexpr int64_t C0 = BLOCK / Width;
    const int64_t across = ceil_div(window.blocks * C0, 16), along = round_up(window.rows, 16) / C0;
    const Bytes target = to.write(0, across * along * FRACTAL);
    target.poison(across * along * FRACTAL, unused);
    const bool right = to.memory == Hardware::L0B;
    scatter_elements<Width>(target, window, [&](int64_t k, int64_t other) {
        const int64_t fractal = right ? k / C0 * across + other / 16 : other / 16 * along + k / C0;
        return (fractal * 16 + other % 16) * C0 + k % C0;
    });
}

void write_plain(const Operand& to, const Window& window, Taint unused) {
    const int64_t size = ceil_div(window.rows, 16) * window.blocks * FRACTAL;
    const Bytes target = to.write(0, size);
    target.poison(size, unused);
    scatter_elements<BLOCK>(
        target, window, [&](int64_t row, int64_t block) { return (row / 16 * window.blocks + block) * 16 + row % 16; });
}

}  // namespace

void load_image(const LocalView& dst, const LocalView& src, const ImageWindow& params, Scalar border, Site site) {
    Instruction call("LoadData", PIPE_MTE1, site);
    const Operand to = call.local("dst", dst, memory_of(dst, site) == Hardware::L0B ? Hardware::L0B : Hardware::L0A);
    const Operand from = call.local("src", src, Hardware::L1);
    if (params.enSmallK || params.fMatrixCtrl || to.type == Type::I4)
        call.fail(Rule::Unmodelled, "enSmallK, fMatrixCtrl and int4b_t");
    const bool transposes = to.memory == Hardware::L0B || params.enTranspose;
    if (transposes || byte_width(to.type) > 1) call.require_type(to.type, WORDS);
    const Window window = read_window(call, from, params, border);
    const Taint unused = new_taint("the unused part of this LoadData's edge fractals", site);
    if (!transposes) return write_plain(to, window, unused);
    byte_width(to.type) == 2 ? write_transposed<2>(to, window, unused) : write_transposed<4>(to, window, unused);
}

}  // namespace ascend_model
