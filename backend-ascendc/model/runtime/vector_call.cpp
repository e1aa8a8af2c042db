#include "vector_call.h"

#include "scheduler.h"

namespace ascend_model {
namespace {

constexpr int SCRATCH_SLOTS = 4;
Scratch lane_scratch[SCRATCH_SLOTS];
std::vector<float> float_scratch[SCRATCH_SLOTS];

uint64_t low_bits(int64_t count) { return count <= 0 ? 0 : count >= 64 ? ~uint64_t(0) : (uint64_t(1) << count) - 1; }

void set_first_lanes(VectorMask& mask, int64_t count) {
    mask.low = low_bits(count);
    mask.high = low_bits(count - 64);
}

int64_t lane_count(const std::vector<Run>& runs) {
    int64_t count = 0;
    for (const Run& run : runs) count += run.count;
    return count;
}

}  // namespace

Lanes counted(int64_t count, bool sets_mask) { return {true, sets_mask, Mask(count), 1, {}, {}}; }

Lanes repeated(Mask mask, bool sets_mask, int64_t repeats, Strides dst, Strides src, Strides limits) {
    return {false, sets_mask, mask, repeats, {dst, src, src}, limits};
}

Lanes repeated(Mask mask, bool sets_mask, int64_t repeats, const AscendC::UnaryRepeatParams& params) {
    return repeated(mask, sets_mask, repeats, {params.dstBlkStride.wide, params.dstRepStride.wide},
                    {params.srcBlkStride.wide, params.srcRepStride.wide}, {65535, 255});
}

Lanes repeated(Mask mask, bool sets_mask, int64_t repeats, const AscendC::BinaryRepeatParams& params) {
    Lanes lanes = repeated(mask, sets_mask, repeats, {params.dstBlkStride.wide, params.dstRepStride.wide},
                           {params.src0BlkStride.wide, params.src0RepStride.wide}, {255, 255});
    lanes.strides[2] = {params.src1BlkStride.wide, params.src1RepStride.wide};
    return lanes;
}

void set_mask_mode(AscendC::MaskMode mode, Site site) {
    VectorMask& mask = current_core(site).mask;
    mask.counting = mode == AscendC::MaskMode::COUNTER;
    mask.mode_site = site;
}

void set_mask_words(uint64_t high, uint64_t low, Site site) {
    VectorMask& mask = current_core(site).mask;
    mask.low = low;
    mask.high = high;
}

void set_mask_length(Type type, AscendC::MaskMode mode, int64_t length, Site site) {
    const int64_t most =
        mode == AscendC::MaskMode::COUNTER ? INT32_MAX : std::min<int64_t>(REPEAT / byte_width(type), 128);
    if (length < 0 || length > most)
        fault(Rule::Mask, site, "SetVectorMask: len is %lld; it takes 0 to %lld", (long long)length, (long long)most);
    if (mode == AscendC::MaskMode::COUNTER) return set_mask_words(0, length, site);
    set_first_lanes(current_core(site).mask, length);
}

VectorCall::VectorCall(const char* name, const Lanes& lanes, Type widest, Site site, int64_t most_repeats)
    : Instruction(name, PIPE_V, site),
      lanes_per_repeat(REPEAT / std::max<int64_t>(byte_width(widest), 2)),
      lanes(lanes) {
    VectorMask& mask = core.mask;
    if (lanes.counted && lanes.sets_mask) {
        mask = {};
        select_count(in_range("count", lanes.mask.low, 0, INT32_MAX));
    } else {
        if (lanes.sets_mask) load_mask_register();
        if (mask.counting) {
            select_count(
                in_range("the mask, which counts elements in counter mode,", mask.low, 0, INT32_MAX, Rule::Mask));
        } else {
            repeats = in_range("repeatTime", lanes.repeats, 0, most_repeats);
            select_mask(mask.low, mask.high);
        }
    }
    end_repeat = repeats;
}

void VectorCall::load_mask_register() {
    const Mask& given = lanes.mask;
    if (!given.bitwise && !core.mask.counting) {
        return set_first_lanes(core.mask, in_range("mask", given.low, 0, lanes_per_repeat, Rule::Mask));
    }
    if (!core.mask.counting &&
        (given.low & ~low_bits(lanes_per_repeat) || given.high & ~low_bits(lanes_per_repeat - 64))) {
        fail(Rule::Mask, "the mask has bits beyond the %lld lanes of a repeat", (long long)lanes_per_repeat);
    }
    core.mask.low = given.low;
    core.mask.high = given.high;
}

void VectorCall::select_count(int64_t count) {
    repeats = ceil_div(count, lanes_per_repeat);
    full_runs = {{0, lanes_per_repeat}};
    last_runs = {{0, count - (repeats - 1) * lanes_per_repeat}};
}

void VectorCall::select_mask(uint64_t low, uint64_t high) {
    for (int64_t lane = 0; lane < lanes_per_repeat; ++lane) {
        if (!((lane < 64 ? low : high) >> lane % 64 & 1)) continue;
        if (full_runs.empty() || full_runs.back().first + full_runs.back().count != lane)
            full_runs.push_back({lane, 0});
        ++full_runs.back().count;
    }
    last_runs = full_runs;
}

void VectorCall::ignore_mask() { full_runs = last_runs = {{0, lanes_per_repeat}}; }

void VectorCall::count_within_repeats() {
    if (!core.mask.counting) return;
    repeats = end_repeat = in_range("repeatTime", lanes.repeats, 0, 255);
    full_runs = last_runs = {{0, int64_t(core.mask.low)}};
}

void VectorCall::focus(int64_t repeat) {
    first_repeat = repeat;
    end_repeat = repeat + 1;
}

int64_t VectorCall::active_lanes() const {
    if (end_repeat == first_repeat) return 0;
    return (end_repeat - first_repeat - 1) * lane_count(full_runs) + lane_count(runs(end_repeat - 1));
}

VectorOperand VectorCall::operand(const char* role, const LocalView& view, int slot, int64_t alignment) {
    VectorOperand operand{local(role, view, Hardware::UB, alignment), lanes.strides[slot]};
    if (lanes.counted) {
        operand.strides = {1, lanes_per_repeat * bit_width(operand.type) / 8 / BLOCK};
    } else if (operand.strides.block < 0 || operand.strides.block > lanes.limits.block || operand.strides.repeat < 0 ||
               operand.strides.repeat > lanes.limits.repeat) {
        in_range(text("the block stride of %s", role).c_str(), operand.strides.block, 0, lanes.limits.block);
        in_range(text("the repeat stride of %s", role).c_str(), operand.strides.repeat, 0, lanes.limits.repeat);
    }
    return operand;
}

// Calls `visit(offset, bytes)` for each stretch of an operand's active lanes, in lane order.
template <typename Visit>
void VectorCall::for_each_span(const VectorOperand& operand, int64_t from, int64_t to, Visit visit) const {
    const int64_t bits = bit_width(operand.type), per_block = 8 * BLOCK / bits;
    int64_t start = 0, length = 0;
    for (int64_t repeat = from; repeat < to; ++repeat) {
        for (const Run& run : runs(repeat)) {
            if (bits == 4 && (run.first | run.count) % 2 != 0) fail(Rule::Mask, "int4b_t lanes must come in pairs");
            for (int64_t lane = run.first, end = run.first + run.count; lane < end;) {
                const int64_t stop =
                    operand.strides.block == 1 ? end : std::min(end, (lane / per_block + 1) * per_block);
                const int64_t offset = operand.offset_of(repeat, lane);
                if (offset != start + length) {
                    if (length) visit(start, length);
                    start = offset;
                    length = 0;
                }
                length += (stop - lane) * bits / 8;
                lane = stop;
            }
        }
    }
    if (length) visit(start, length);
}

int64_t VectorCall::reach(const VectorOperand& operand) const {
    int64_t end = 0;
    for_each_span(operand, std::max<int64_t>(repeats - 2, 0), repeats,
                  [&](int64_t offset, int64_t count) { end = std::max(end, offset + count); });
    return end;
}

Bytes VectorCall::reserve(Type type, int slot) const {
    return lane_scratch[slot].reserve(active_lanes() * byte_width(type) + 1);
}

Bytes VectorCall::gather(const VectorOperand& source, int slot) const {
    source.require(reach(source), Rule::Bounds);
    const Bytes packed = reserve(source.type, slot);
    int64_t done = 0;
    for_each_span(source, first_repeat, end_repeat, [&](int64_t offset, int64_t count) {
        (packed + done).copy_from(source.read(offset, count), count);
        done += count;
    });
    return packed;
}

Bytes VectorCall::splat(Scalar value, Type type, int slot) const {
    const Bytes packed = reserve(type, slot);
    packed.fill(active_lanes() * byte_width(type), &value.bits, byte_width(type));
    return packed;
}

void VectorCall::scatter(const VectorOperand& destination, Bytes packed) const {
    destination.require(reach(destination), Rule::Bounds);
    if (destination.strides.block == 0 && !full_runs.empty() &&
        (full_runs.back().first + full_runs.back().count) * bit_width(destination.type) > 8 * BLOCK) {
        fail(Rule::Range, "the block stride of %s is 0, so its blocks land on each other in no defined order",
             destination.role);
    }
    int64_t done = 0;
    for_each_span(destination, first_repeat, end_repeat, [&](int64_t offset, int64_t count) {
        destination.write(offset, count).copy_from(packed + done, count);
        done += count;
    });
}

bool VectorCall::may_overlap(const VectorOperand& a, const VectorOperand& b) const {
    return a.address < b.address + reach(b) && b.address < a.address + reach(a);
}

void VectorCall::check_overlap(const VectorOperand& destination, const VectorOperand& source, Overlap allowed) const {
    if (!may_overlap(destination, source)) return;
    const bool same_blocks =
        bit_width(destination.type) == bit_width(source.type) && destination.strides.block == source.strides.block;
    const bool same_lanes =
        same_blocks && destination.address == source.address && destination.strides.repeat == source.strides.repeat;
    const bool advances =
        source.strides.repeat * BLOCK > source.offset_of(0, full_runs.back().first + full_runs.back().count - 1);
    if (allowed != Overlap::None && same_lanes && (advances || repeats == 1)) return;

    destination.require(reach(destination), Rule::Bounds);
    source.require(reach(source), Rule::Bounds);
    // The first repeat that writes each byte of the destination.
    std::vector<int32_t> writer(reach(destination), INT32_MAX);
    for (int64_t repeat = repeats - 1; repeat >= 0; --repeat) {
        for_each_span(destination, repeat, repeat + 1,
                      [&](int64_t offset, int64_t count) { std::fill_n(&writer[offset], count, repeat); });
    }
    for (int64_t repeat = 0; repeat < repeats; ++repeat) {
        const bool same_start =
            destination.address + destination.offset_of(repeat, 0) == source.address + source.offset_of(repeat, 0);
        const bool tolerated = same_start && (same_blocks || allowed == Overlap::Narrowing);
        const int64_t first_safe = allowed == Overlap::None ? repeats : tolerated ? repeat : repeat + 1;
        for_each_span(source, repeat, repeat + 1, [&](int64_t offset, int64_t count) {
            const int64_t begin = source.address + offset - destination.address;
            for (int64_t byte = std::max<int64_t>(begin, 0); byte < std::min<int64_t>(begin + count, writer.size());
                 ++byte) {
                if (writer[byte] >= first_safe) continue;
                fail(Rule::Overlap, "repeat %lld reads byte %lld of UB as %s, and repeat %d writes it",
                     (long long)repeat, (long long)(destination.address + byte), source.role, writer[byte]);
            }
        });
    }
}

void spread_taint(Bytes result, Type result_type, Bytes source, Type source_type, int64_t count) {
    if (!any_taint(source.taint, count * bit_width(source_type) / 8)) return;
    for (int64_t i = 0; i < count; ++i) {
        const Taint taint = combined_taint(source.taint + i * bit_width(source_type) / 8, byte_width(source_type));
        Taint* target = result.taint + i * bit_width(result_type) / 8;
        if (taint > *target) std::fill_n(target, byte_width(result_type), taint);
    }
}

float* widen(Bytes packed, Type type, int64_t count, int slot) {
    std::vector<float>& values = float_scratch[slot];
    if (values.size() <= size_t(count)) values.resize(count + 1);
    load_floats(type, packed.data, count, values.data());
    return values.data();
}

}  // namespace ascend_model
