// Happens-before between the pipes of a core, and between cores.
//
// Each pipe numbers its instructions. A clock says, for each pipe, how many of them are known to be
// complete. Flags and barriers carry clocks; nothing else orders two instructions, even on one pipe.
#pragma once

#include <algorithm>
#include <array>
#include <memory>
#include <vector>

#include "kernel_operator.h"

namespace ascend_model {

constexpr int PIPES = PIPE_ALL;
// A clock's last entry counts the core's cross-core waits.
constexpr int WAITS = PIPES;
using Clock = std::array<uint32_t, PIPES + 1>;
// One clock for each core of the launch.
using ChipClock = std::vector<Clock>;

inline void merge(Clock& into, const Clock& other) {
    for (size_t pipe = 0; pipe < into.size(); ++pipe) into[pipe] = std::max(into[pipe], other[pipe]);
}

inline void merge(ChipClock& into, const ChipClock& other) {
    if (into.size() < other.size()) into.resize(other.size());
    for (size_t core = 0; core < other.size(); ++core) merge(into[core], other[core]);
}

inline const char* pipe_name(int pipe) {
    static const char* const names[] = {"S", "V", "M", "MTE1", "MTE2", "MTE3", "FIX", "ALL"};
    return names[pipe];
}

// One instruction: who issued it, and when.
struct Stamp {
    const char* name;
    Site site;
    int32_t core;
    uint32_t time;
    uint8_t pipe;
};

// All that is complete when some instruction starts.
struct Knowledge {
    int32_t core;
    Clock own;
    std::shared_ptr<const ChipClock> others;

    bool covers(const Stamp& earlier) const {
        if (earlier.core == core) return earlier.time <= own[earlier.pipe];
        return others && size_t(earlier.core) < others->size() && earlier.time <= (*others)[earlier.core][earlier.pipe];
    }
};

class CoreClocks {
public:
    uint32_t issue(int pipe) {
        // The scalar unit finishes each access before the next.
        if (pipe == PIPE_S) known[PIPE_S][PIPE_S] = issued[PIPE_S];
        return ++issued[pipe];
    }

    // What holds once all earlier work on the pipe is complete.
    Clock completion(int pipe) const {
        Clock clock = known[pipe];
        clock[pipe] = issued[pipe];
        clock[WAITS] = issued[WAITS];
        return clock;
    }

    // Stalling the scalar unit holds back every pipe, since it issues their instructions.
    void stall(int pipe, const Clock& until) {
        if (pipe != PIPE_S) return merge(known[pipe], until);
        for (Clock& clock : known) merge(clock, until);
    }

    void order(int before, int after) { stall(after, completion(before)); }
    void drain() { stall(PIPE_S, issued); }
    Knowledge knowledge(int32_t core, int pipe) const { return {core, known[pipe], others}; }

    // What another core learns from a flag that this one sets after the pipe's earlier work.
    ChipClock signal(int32_t core, int pipe) const {
        ChipClock clock = others ? *others : ChipClock();
        if (clock.size() <= size_t(core)) clock.resize(core + 1);
        merge(clock[core], completion(pipe));
        return clock;
    }

    // Returns the number of this wait.
    uint32_t receive(int32_t core, ChipClock clock) {
        if (size_t(core) < clock.size()) stall(PIPE_S, clock[core]);
        if (others) merge(clock, *others);
        others = std::make_shared<const ChipClock>(std::move(clock));
        return ++issued[WAITS];
    }

private:
    Clock issued{};
    std::array<Clock, PIPES> known{};
    std::shared_ptr<const ChipClock> others;
};

}  // namespace ascend_model
