// What all vector instructions share: which lanes are active and where each operand keeps them.
//
// An instruction gathers its active lanes into packed arrays, computes on those, and scatters the result.
#pragma once

#include "instruction.h"

namespace ascend_model {

// Adjacent active lanes of a repeat.
struct Run {
    int64_t first, count;
};

struct VectorOperand : Operand {
    Strides strides;

    int64_t offset_of(int64_t repeat, int64_t lane) const {
        const int64_t byte = lane * bit_width(type) / 8;
        return (repeat * strides.repeat + byte / BLOCK * strides.block) * BLOCK + byte % BLOCK;
    }
};

// Which overlaps of a source with the destination an instruction tolerates.
enum class Overlap {
    None,
    // Within a repeat, identical or disjoint. No repeat reads what an earlier one wrote.
    InPlace,
    // The same, and any overlap that starts at the same byte: the destination is narrower.
    Narrowing,
};

class VectorCall : public Instruction {
public:
    // `widest` is the type that decides how many lanes a repeat has.
    VectorCall(const char* name, const Lanes& lanes, Type widest, Site site, int64_t most_repeats = 255);

    // `slot` picks the strides: 0 for the destination, then the sources.
    VectorOperand operand(const char* role, const LocalView& view, int slot, int64_t alignment = 0);
    // Makes every lane active, for instructions that ignore their mask.
    void ignore_mask();
    // For Copy, whose counter mode counts the lanes of each repeat and still takes the repeats.
    void count_within_repeats();
    // Limits the following gathers and scatters to one repeat.
    void focus(int64_t repeat);

    const std::vector<Run>& runs(int64_t repeat) const { return repeat == repeats - 1 ? last_runs : full_runs; }
    int64_t active_lanes() const;

    // Calls `visit(repeat, lane, index)` for each active lane, where `index` is its place when packed.
    template <typename Visit>
    void for_each_lane(Visit visit) const {
        int64_t index = 0;
        for (int64_t repeat = first_repeat; repeat < end_repeat; ++repeat) {
            for (const Run& run : runs(repeat)) {
                for (int64_t lane = run.first; lane < run.first + run.count; ++lane) visit(repeat, lane, index++);
            }
        }
    }

    // These return packed lanes, in the scratch space numbered `slot`.
    Bytes gather(const VectorOperand& source, int slot) const;
    Bytes splat(Scalar value, Type type, int slot) const;
    Bytes reserve(Type type, int slot) const;
    void scatter(const VectorOperand& destination, Bytes packed) const;

    void check_overlap(const VectorOperand& destination, const VectorOperand& source, Overlap allowed) const;
    // Whether the bytes that the two reach could meet at all.
    bool may_overlap(const VectorOperand& a, const VectorOperand& b) const;
    // The bytes from an operand's start to the end of its furthest active lane.
    int64_t reach(const VectorOperand& operand) const;

    const int64_t lanes_per_repeat;
    int64_t repeats = 0;

private:
    void select_count(int64_t count);
    void select_mask(uint64_t low, uint64_t high);
    void load_mask_register();
    template <typename Visit>
    void for_each_span(const VectorOperand& operand, int64_t from, int64_t to, Visit visit) const;

    const Lanes& lanes;
    std::vector<Run> full_runs, last_runs;
    int64_t first_repeat = 0, end_repeat = 0;
};

// Gives each packed result the combined taint of its lanes in `source`, on top of what it has.
void spread_taint(Bytes result, Type result_type, Bytes source, Type source_type, int64_t count);

// Packed lanes of a float type as floats, in the float scratch space numbered `slot`.
float* widen(Bytes packed, Type type, int64_t count, int slot);

}  // namespace ascend_model
