// Sort32 and MrgSort.
#include <numeric>

#include "instruction.h"

namespace ascend_model {
namespace {

constexpr int64_t RECORD = 8, RUN = 32, LISTS = 4;

// The largest score comes first, and NaN before all.
bool precedes(Type type, Bytes record, Bytes other) {
    const float a = load_float(type, record.data), b = load_float(type, other.data);
    return b == b && (a != a || a > b);
}

// Writes `records` in order, from place `first` on. Equal scores keep theirs. One undefined score could land anywhere,
// so it makes them all undefined.
void write_sorted(const Operand& to, int64_t first, std::vector<Bytes>& records) {
    const int64_t count = records.size();
    Taint taint = 0;
    for (Bytes record : records) taint = std::max(taint, combined_taint(record.taint, byte_width(to.type)));
    std::stable_sort(records.begin(), records.end(), [&](Bytes a, Bytes b) { return precedes(to.type, a, b); });
    const Bytes result = to.write(first * RECORD, count * RECORD);
    for (int64_t i = 0; i < count; ++i) (result + i * RECORD).copy_from(records[i], RECORD);
    if (taint) result.poison(count * RECORD, taint);
}

void keep_apart(const Instruction& call, const Operand& to, int64_t written, const Operand& from, int64_t read) {
    if (std::max(to.address, from.address) < std::min(to.address + written, from.address + read)) {
        call.fail(Rule::Overlap, "dst and %s overlap", from.role);
    }
}

// Each repeat skips all four lists, so they must be adjacent and of one length.
void check_repeatable(const Instruction& call, const std::vector<Operand>& lists, const int64_t* lengths) {
    bool is_regular = lists.size() == LISTS;
    for (size_t i = 1; i < lists.size(); ++i) {
        is_regular &= lengths[i] == lengths[0] && lists[i].address == lists[i - 1].address + lengths[0] * RECORD;
    }
    if (!is_regular) call.fail(Rule::Range, "it repeats only over four adjacent lists of one length");
}

}  // namespace

void sort_runs(const LocalView& dst, const LocalView& scores, const LocalView& indices, int64_t repeats, Site site) {
    Instruction call("Sort32", PIPE_V, site);
    const int64_t width = byte_width(dst.element_type), count = RUN * call.in_range("repeatTime", repeats, 0, 255);
    call.require_type(dst.element_type, VECTOR_FLOATS);
    // Of the vendor's two statements on alignment, this is the stricter.
    const Operand to = call.local("dst", dst, Hardware::UB, RUN * RECORD),
                  keys = call.local("src0", scores, Hardware::UB, RUN * width),
                  places = call.local("src1", indices, Hardware::UB, RUN * 4);
    static Scratch scratch;
    const Bytes run = scratch.reserve(RUN * RECORD);
    keep_apart(call, to, count * RECORD, keys, count * width);
    keep_apart(call, to, count * RECORD, places, count * 4);
    for (int64_t first = 0; first < count; first += RUN) {
        const Bytes key = keys.read(first * width, RUN * width), place = places.read(first * 4, RUN * 4);
        run.poison(RUN * RECORD, UNTOUCHED_LOCAL);
        std::vector<Bytes> records;
        for (int64_t i = 0; i < RUN; ++i) {
            records.push_back(run + i * RECORD);
            records[i].copy_from(key + i * width, width);
            (records[i] + 4).copy_from(place + i * 4, 4);
        }
        write_sorted(to, first, records);
    }
}

void merge_runs(const LocalView& dst, const LocalView (&sources)[4], const AscendC::MrgSort4Info& params, Site site) {
    Instruction call("MrgSort", PIPE_V, site);
    const Operand to = call.local("dst", dst, Hardware::UB);
    call.require_type(to.type, VECTOR_FLOATS);
    const int64_t valid = params.validBit.wide, repeats = call.field("repeatTimes", params.repeatTimes);
    if (valid != 3 && valid != 7 && valid != 15) {
        call.fail(Rule::Range, "validBit is %lld; it takes 3, 7 or 15", (long long)valid);
    }
    if (params.ifExhaustedSuspension) call.fail(Rule::Unmodelled, "the model does not stop at an exhausted list");
    static constexpr const char* ROLES[] = {"src1", "src2", "src3", "src4"};
    std::vector<Operand> lists;
    int64_t lengths[LISTS] = {};
    for (int i = 0; valid >> i & 1; ++i) {
        lists.push_back(call.local(ROLES[i], sources[i], Hardware::UB, RECORD));
        lengths[i] = call.field("elementLengths", params.elementLengths[i], 0, 4095);
    }
    if (repeats > 1) check_repeatable(call, lists, lengths);
    const int64_t total = std::accumulate(lengths, lengths + LISTS, int64_t(0));

    for (int64_t repeat = 0; repeat < repeats; ++repeat) {
        std::vector<Bytes> records;
        for (size_t i = 0; i < lists.size(); ++i) {
            keep_apart(call, to, repeats * total * RECORD, lists[i], (repeat * total + lengths[i]) * RECORD);
            const Bytes list = lists[i].read(repeat * total * RECORD, lengths[i] * RECORD);
            for (int64_t j = 0; j < lengths[i]; ++j) {
                records.push_back(list + j * RECORD);
                if (j == 0 || !precedes(to.type, records.back(), list + (j - 1) * RECORD)) continue;
                // The hardware would merge it all the same, into no useful order.
                if (!any_taint(records.back().taint, byte_width(to.type))) {
                    call.fail(Rule::Range, "%s is not sorted at record %lld", ROLES[i], (long long)j);
                }
            }
        }
        write_sorted(to, repeat * total, records);
    }
}

}  // namespace ascend_model
