// Mmad.
#include "unit_flags.h"

namespace ascend_model {
namespace {

constexpr int64_t RESULT_FRACTAL = 1024;
// Below this many result fractals, an Mmad can overtake the one before it.
constexpr int64_t SELF_ORDERING_FRACTALS = 10;

struct Shape {
    int64_t m, n, k;
    // Elements of A or B in a block.
    int64_t c0;
    // Fractals along each direction. A's may be more along K than B's.
    int64_t m_fractals, n_fractals, k_fractals, a_k_fractals;
};

// The rows of A or the columns of B, each as `k` adjacent values, with one taint for each.
template <typename Value>
struct Lines {
    std::vector<Value> values;
    std::vector<Taint> taints;
};

void load_values(Type type, const uint8_t* source, int64_t count, float* values) {
    load_floats(type, source, count, values);
}

void load_values(Type type, const uint8_t* source, int64_t count, int32_t* values) {
    for (int64_t i = 0; i < count; ++i) values[i] = load_integer(type, source, i);
}

// `block_of(line, step)` is the block that holds a line's elements from `step * c0`.
template <typename Value, typename BlockOf>
void unpack(Lines<Value>& lines, Bytes source, Type type, int64_t count, const Shape& shape, BlockOf block_of) {
    lines.values.resize(count * shape.k);
    lines.taints.assign(count, 0);
    for (int64_t line = 0; line < count; ++line) {
        for (int64_t step = 0; step < shape.k_fractals; ++step) {
            const Bytes block = source + block_of(line, step) * BLOCK;
            const int64_t used = std::min(shape.c0, shape.k - step * shape.c0),
                          bytes = ceil_div(used * bit_width(type), 8);
            load_values(type, block.data, used, &lines.values[line * shape.k + step * shape.c0]);
            if (any_taint(block.taint, bytes))
                lines.taints[line] = std::max(lines.taints[line], combined_taint(block.taint, bytes));
        }
    }
}

// One row of A times a strip of 16 columns of B, which is stored with its columns adjacent.
template <typename Value>
void multiply_strip(const Value* row, const Value* strip, int64_t depth, Value* sums) {
    typedef Value Four __attribute__((vector_size(16), aligned(4), may_alias));
    Four first = {}, second = {}, third = {}, fourth = {};
    const Four* columns = reinterpret_cast<const Four*>(strip);
    for (int64_t k = 0; k < depth; ++k, columns += 4) {
        first += row[k] * columns[0];
        second += row[k] * columns[1];
        third += row[k] * columns[2];
        fourth += row[k] * columns[3];
    }
    const Four all[] = {first, second, third, fourth};
    std::memcpy(sums, all, sizeof all);
}

float add(float sum, float product) { return sum + product; }

// The accumulator saturates. One product alone cannot overflow, since k is at most 4095.
int32_t add(int32_t sum, int32_t product) { return std::clamp<int64_t>(int64_t(sum) + product, INT32_MIN, INT32_MAX); }

// What a product is added to.
struct Start {
    bool from_result;
    std::optional<Bytes> bias;
};

template <typename Value>
void multiply(Bytes c, Bytes a, Bytes b, Type type, const Shape& shape, const Start& start, Taint unused) {
    static Lines<Value> rows, columns;
    static std::vector<Value> strip;
    // With one row the cube multiplies a vector, whose elements are simply adjacent.
    unpack(rows, a, type, shape.m, shape, [&](int64_t m, int64_t step) {
        return shape.m == 1 ? step : (m / 16 * shape.a_k_fractals + step) * 16 + m % 16;
    });
    unpack(columns, b, type, shape.n, shape, [&](int64_t n, int64_t step) { return step * shape.n_fractals * 16 + n; });
    for (int64_t first = 0; first < shape.n; first += 16) {
        const int64_t width = std::min<int64_t>(16, shape.n - first);
        strip.assign(shape.k * 16, 0);
        for (int64_t n = 0; n < width; ++n) {
            for (int64_t k = 0; k < shape.k; ++k) strip[k * 16 + n] = columns.values[(first + n) * shape.k + k];
        }
        const bool tainted_columns = any_taint(&columns.taints[first], width);
        const Bytes results = c + first / 16 * shape.m_fractals * RESULT_FRACTAL;
        for (int64_t m = 0; m < shape.m; ++m) {
            const Bytes line = results + m * 64;
            if (start.bias) line.copy_from(*start.bias + first * 4, width * 4);
            const Value zero = 0;
            if (!start.bias && !start.from_result) line.fill(width * 4, &zero, 4);
            Value sums[16];
            multiply_strip(&rows.values[m * shape.k], strip.data(), shape.k, sums);
            for (int64_t n = 0; n < width; ++n) store_as(line.data, n, add(load_as<Value>(line.data, n), sums[n]));
            for (int64_t n = 0; n < width && (tainted_columns || rows.taints[m]); ++n) {
                (line + n * 4).mark(4, std::max({line.taint[n * 4], rows.taints[m], columns.taints[first + n]}));
            }
            if (width < 16) (line + width * 4).poison((16 - width) * 4, unused);
        }
        (results + shape.m * 64).poison((shape.m_fractals * 16 - shape.m) * 64, unused);
    }
}

void check_mmad_types(const Instruction& call, Type c, Type a, Type b, const LocalView* bias) {
    const bool floats = c == Type::F32 && is_float(a), integers = c == Type::I32 && (a == Type::I8 || a == Type::I4);
    if (a != b || !(floats || integers)) {
        call.fail(Rule::Type, "Atlas A2 does not multiply %s by %s into %s", type_name(a), type_name(b), type_name(c));
    }
    if (bias && (bias->element_type != c || a == Type::I4)) {
        call.fail(Rule::Type, "a product of %s does not take a bias of %s", type_name(a),
                  type_name(bias->element_type));
    }
}

Shape shape_of(const Instruction& call, const AscendC::MmadParams& params, Type type) {
    const int64_t m = call.in_range("m", params.m.wide, 0, 4095, Rule::Mmad),
                  n = call.in_range("n", params.n.wide, 0, 4095, Rule::Mmad);
    const int64_t k = call.in_range("k", params.k.wide, 0, 4095, Rule::Mmad), c0 = 8 * BLOCK / bit_width(type);
    return {m,
            n,
            k,
            c0,
            ceil_div(m, 16),
            ceil_div(n, 16),
            ceil_div(k, c0),
            ceil_div(params.kDirectionAlign ? round_up(k, 16) : k, c0)};
}

// Without a bias tensor, cmatrixSource reads the table from its start.
Start start_of(Instruction& call, const AscendC::MmadParams& params, const LocalView* bias, const Shape& shape) {
    if (params.cmatrixInitVal && !params.isBias) return {false, std::nullopt};
    if (!bias && !params.cmatrixSource) return {true, std::nullopt};
    const LocalView whole_table{Type::F32, TPosition::C2, -1, 0, 0, memory_size(Hardware::BIAS)};
    const Operand table = call.local("bias", bias ? *bias : whole_table, Hardware::BIAS);
    table.require(shape.n_fractals * 64, Rule::Mmad);
    return {false, table.read(0, shape.n_fractals * 64)};
}

Bytes read_padded(const Operand& operand, int64_t bytes) {
    operand.require(bytes, Rule::Mmad);
    return operand.read(0, bytes);
}

}  // namespace

void mmad(const LocalView& c, const LocalView& a, const LocalView& b, const LocalView* bias,
          const AscendC::MmadParams& params, Site site) {
    Instruction call("Mmad", PIPE_M, site);
    const Operand result = call.local("dst", c, Hardware::L0C, RESULT_FRACTAL);
    const Operand left = call.local("fm", a, Hardware::L0A), right = call.local("filter", b, Hardware::L0B);
    check_mmad_types(call, result.type, left.type, right.type, bias);
    const Shape shape = shape_of(call, params, left.type);
    if (shape.m == 0 || shape.n == 0 || shape.k == 0) return;

    const Bytes a_bytes =
        read_padded(left, shape.m == 1 ? shape.k_fractals * BLOCK : shape.m_fractals * shape.a_k_fractals * FRACTAL);
    const Bytes b_bytes = read_padded(right, shape.k_fractals * shape.n_fractals * FRACTAL);
    const Start start = start_of(call, params, bias, shape);
    const int64_t result_bytes = shape.m_fractals * shape.n_fractals * RESULT_FRACTAL;
    result.require(result_bytes, Rule::Mmad);
    shake_hands(call, params.unitFlag, result.address, result_bytes);
    const bool self_ordering = (shape.m / 16) * (shape.n / 16) >= SELF_ORDERING_FRACTALS;
    const Bytes c_bytes = result.access(self_ordering ? Touch::Accumulate : Touch::Write, 0, result_bytes);
    const Taint unused = new_taint("the lanes of this Mmad's result beyond m and n", site);
    is_float(left.type) ? multiply<float>(c_bytes, a_bytes, b_bytes, left.type, shape, start, unused)
                        : multiply<int32_t>(c_bytes, a_bytes, b_bytes, left.type, shape, start, unused);
}

}  // namespace ascend_model
