// Reductions.
#include "flags.h"
#include "vector_call.h"

namespace ascend_model {
namespace {

using AscendC::ReduceOrder;
using AscendC::ReduceType;

// The reduction of some lanes.
struct Partial {
    bool present = false;
    float value = 0;
    int64_t index = 0;
    Taint taint = 0;
};

// Each step of a half sum is rounded to half. Among equal extremes the first wins.
Partial join(ReduceType kind, Type type, const Partial& a, const Partial& b) {
    if (!a.present || !b.present) return a.present ? a : b;
    const bool second_wins =
        a.value == a.value && (b.value != b.value || (kind == ReduceType::MAX ? b.value > a.value : b.value < a.value));
    Partial result = second_wins ? b : a;
    if (kind == ReduceType::SUM) result.value = type == Type::F16 ? float(half(a.value + b.value)) : a.value + b.value;
    result.taint = std::max(a.taint, b.taint);
    return result;
}

// Reduces each group of `group` lanes as a pairwise tree, repeat after repeat.
std::vector<Partial> reduce_groups(VectorCall& call, const Reduction& reduction, const VectorOperand& from,
                                   int64_t group) {
    const Bytes packed = call.gather(from, 1);
    const int64_t width = byte_width(from.type), lanes = call.lanes_per_repeat;
    const float* values = widen(packed, from.type, call.active_lanes(), 1);
    const bool tainted = any_taint(packed.taint, call.active_lanes() * width);
    std::vector<Partial> results, tree(lanes);
    for (int64_t repeat = 0, index = 0; repeat < call.repeats; ++repeat) {
        for (Partial& leaf : tree) leaf.present = false;
        for (const Run& run : call.runs(repeat)) {
            for (int64_t lane = run.first; lane < run.first + run.count; ++lane, ++index) {
                tree[lane] = {true, values[index], lane,
                              tainted ? combined_taint(packed.taint + index * width, width) : Taint(0)};
            }
        }
        for (int64_t nodes = lanes / 2; nodes >= lanes / group; nodes /= 2) {
            for (int64_t i = 0; i < nodes; ++i) tree[i] = join(reduction.type, from.type, tree[2 * i], tree[2 * i + 1]);
        }
        results.insert(results.end(), tree.begin(), tree.begin() + lanes / group);
    }
    return results;
}

VectorOperand reduction_source(VectorCall& call, const Reduction& reduction) {
    const VectorOperand from = call.operand("src", reduction.src, 1);
    call.require_type(from.type, VECTOR_FLOATS);
    if (reduction.dst.element_type != from.type) {
        call.fail(Rule::Reduction, "dst is %s and src is %s", type_name(reduction.dst.element_type),
                  type_name(from.type));
    }
    return from;
}

// Writes a result's value, or the bits of its index, as element `place`.
void write_result(const Operand& to, int64_t place, const Partial& result, bool index) {
    const int64_t width = byte_width(to.type);
    to.require((place + 1) * width, Rule::Reduction);
    const Bytes element = to.write(place * width, width);
    if (index) {
        store_integer(width == 2 ? Type::U16 : Type::U32, element.data, 0, result.index);
    } else {
        store_float(to.type, element.data, 0, result.value);
    }
    element.mark(width, result.taint);
}

// A repeat may overwrite its own lanes, but not those of a later repeat.
void check_not_read_later(const VectorCall& call, const Operand& to, int64_t offset, const VectorOperand& from,
                          int64_t repeat) {
    const int64_t byte = to.address + offset - from.address, width = byte_width(from.type);
    if (byte < from.offset_of(repeat + 1, 0) || byte >= call.reach(from)) return;
    for (int64_t later = repeat + 1; later < call.repeats && from.offset_of(later, 0) <= byte; ++later) {
        for (const Run& run : call.runs(later)) {
            for (int64_t lane = run.first; lane < run.first + run.count; ++lane) {
                if (byte / width != from.offset_of(later, lane) / width) continue;
                call.fail(Rule::Overlap, "repeat %lld reads byte %lld of UB as src, and repeat %lld writes it",
                          (long long)later, (long long)(from.address + byte), (long long)repeat);
            }
        }
    }
}

// Elements of the temporary that a whole-tensor reduction overwrites.
int64_t scratch_elements(const Reduction& reduction, int64_t repeats, int64_t per_block, bool with_index) {
    if (reduction.type == ReduceType::SUM) return reduction.lanes.counted ? 0 : round_up(repeats, per_block);
    int64_t elements = round_up(2 * repeats, per_block);
    // Finding the index keeps the value and index pairs of every round.
    for (int64_t pairs = repeats; with_index && pairs > 1;) {
        pairs = ceil_div(2 * pairs, 8 * per_block);
        elements += pairs > 1 ? round_up(2 * pairs, per_block) : 2;
    }
    return elements;
}

// The vector unit's part of a whole-tensor reduction.
Partial reduce_all_repeats(const Reduction& reduction, const LocalView& scratch, bool with_index) {
    VectorCall call(reduction.name, reduction.lanes, reduction.src.element_type, reduction.site, 4095);
    const VectorOperand from = reduction_source(call, reduction);
    const int64_t width = byte_width(from.type);
    Partial total;
    int64_t first_lane = 0;
    for (Partial partial : reduce_groups(call, reduction, from, call.lanes_per_repeat)) {
        partial.index += first_lane;
        total = join(reduction.type, from.type, total, partial);
        first_lane += from.strides.repeat * BLOCK / width;
    }
    if (!total.present) call.fail(Rule::Range, "it has no elements to reduce");
    const Operand temporary = call.local("sharedTmpBuffer", scratch, Hardware::UB);
    const int64_t bytes = scratch_elements(reduction, call.repeats, BLOCK / width, with_index) * width;
    temporary.require(bytes, Rule::Reduction);
    temporary.write(0, bytes).poison(bytes, new_taint("the temporary that this reduction overwrites", reduction.site));
    if (reduction.type == ReduceType::SUM && reduction.lanes.counted) return total;
    const Operand to =
        call.local("dst", reduction.dst, Hardware::UB, reduction.type == ReduceType::SUM ? width : 2 * width);
    write_result(to, 0, total, false);
    if (with_index) write_result(to, 1, total, true);
    return total;
}

// One result for each `group` adjacent lanes. The destination's stride counts a repeat's results.
void reduce_parts(const Reduction& reduction, int64_t group) {
    VectorCall call(reduction.name, reduction.lanes, reduction.src.element_type, reduction.site);
    const VectorOperand from = reduction_source(call, reduction);
    const int64_t width = byte_width(from.type), parts = call.lanes_per_repeat / group;
    const VectorOperand to = call.operand("dst", reduction.dst, 0, std::min(parts * width, BLOCK));
    const std::vector<Partial> results = reduce_groups(call, reduction, from, group);
    for (size_t part = 0; part < results.size(); ++part) {
        if (!results[part].present) continue;
        const int64_t place = part / parts * to.strides.repeat * parts + part % parts;
        check_not_read_later(call, to, place * width, from, part / parts);
        write_result(to, place, results[part], false);
    }
}

}  // namespace

void reduce_repeats(const Reduction& reduction, ReduceOrder order) {
    VectorCall call(reduction.name, reduction.lanes, reduction.src.element_type, reduction.site);
    const VectorOperand from = reduction_source(call, reduction);
    if (reduction.type == ReduceType::SUM) order = ReduceOrder::ORDER_ONLY_VALUE;
    const bool paired = order == ReduceOrder::ORDER_VALUE_INDEX || order == ReduceOrder::ORDER_INDEX_VALUE;
    const bool index_first = order == ReduceOrder::ORDER_INDEX_VALUE || order == ReduceOrder::ORDER_ONLY_INDEX;
    // An index alone is always 32 bits wide.
    const bool wide_index = order == ReduceOrder::ORDER_ONLY_INDEX;
    const int64_t result_bytes = wide_index ? 4 : byte_width(from.type) * (paired ? 2 : 1);
    VectorOperand to = call.operand("dst", reduction.dst, 0, result_bytes);
    if (wide_index) to.type = Type::F32;
    const std::vector<Partial> results = reduce_groups(call, reduction, from, call.lanes_per_repeat);
    for (int64_t repeat = 0; repeat < call.repeats && results[repeat].present; ++repeat) {
        const int64_t place = repeat * to.strides.repeat * (paired ? 2 : 1);
        check_not_read_later(call, to, place * byte_width(to.type), from, repeat);
        write_result(to, place, results[repeat], index_first);
        if (paired) write_result(to, place + 1, results[repeat], !index_first);
    }
}

void reduce_blocks(const Reduction& reduction) {
    reduce_parts(reduction, BLOCK / byte_width(reduction.src.element_type));
}

void reduce_pairs(const Reduction& reduction) { reduce_parts(reduction, 2); }

// The count form of ReduceSum reads the accumulator on the scalar unit and stores it from there.
void reduce_tensor(const Reduction& reduction, const LocalView& scratch, bool with_index) {
    const Partial total = reduce_all_repeats(reduction, scratch, with_index);
    if (reduction.type != ReduceType::SUM || !reduction.lanes.counted) return;
    internal_flag_pair(HardEvent::V_S, reduction.site);
    {
        Instruction call(reduction.name, PIPE_S, reduction.site);
        call.core.repeat_sum = RepeatSum{reduction.dst.element_type, total.value, total.taint};
        write_result(call.local("dst", reduction.dst, Hardware::UB, byte_width(reduction.dst.element_type)), 0, total,
                     false);
    }
    internal_flag_pair(HardEvent::S_V, reduction.site);
    internal_flag_pair(HardEvent::S_MTE3, reduction.site);
}

float repeat_sum(Type type, Site site) {
    Instruction call("GetReduceRepeatSumSpr", PIPE_S, site);
    const std::optional<RepeatSum>& sum = call.core.repeat_sum;
    if (!sum) call.fail(Rule::Initialisation, "it needs a ReduceSum in the count form first");
    if (sum->type != type) {
        call.fail(Rule::Reduction, "it reads %s, and the sum is %s", type_name(type), type_name(sum->type));
    }
    if (sum->taint) report_undefined(sum->taint, at(site, "GetReduceRepeatSumSpr reads an undefined sum"));
    return sum->value;
}

}  // namespace ascend_model
