#include "flags.h"

#include "fault.h"
#include "scheduler.h"

namespace ascend_model {
namespace {

struct EventFacts {
    const char* name;
    EventPipes pipes;
};

#define EVENT_FACTS(from, to) {#from "_" #to, {PIPE_##from, PIPE_##to}},
constexpr EventFacts EVENT_TABLE[] = {ASCEND_EVENTS(EVENT_FACTS)};
#undef EVENT_FACTS

bool has_pipe(const Core& core, int pipe) {
    if (pipe == PIPE_S || pipe == PIPE_MTE2 || pipe == PIPE_MTE3) return true;
    return core.cube != (pipe == PIPE_V);
}

// Null for an event of the other kind of core, which compiles to nothing.
std::optional<RaisedFlag>* flag_of(Core& core, HardEvent event, int64_t id, Site site) {
    const EventPipes pipes = pipes_of(event);
    if (!has_pipe(core, pipes.from) || !has_pipe(core, pipes.to)) return nullptr;
    // Only a TPipe hands out the top two ids.
    const int limit = core.pipe.owner ? EVENT_IDS : EVENT_IDS - 2;
    if (id < 0 || id >= limit) {
        fault(Rule::Limits, site, "%s has id %lld; ids run from 0 to %d%s", event_name(event), (long long)id, limit - 1,
              core.pipe.owner ? "" : " without a TPipe");
    }
    return &core.flags[int(event)][id];
}

}  // namespace

EventPipes pipes_of(HardEvent event) { return EVENT_TABLE[int(event)].pipes; }

const char* event_name(HardEvent event) { return EVENT_TABLE[int(event)].name; }

HardEvent event_between(int from, int to) {
    int event = 0;
    while (event < EVENTS && (EVENT_TABLE[event].pipes.from != from || EVENT_TABLE[event].pipes.to != to)) ++event;
    return HardEvent(event);
}

void set_flag(HardEvent event, int64_t id, Site site) {
    Core& core = current_core(site);
    std::optional<RaisedFlag>* flag = flag_of(core, event, id, site);
    if (!flag) return;
    if (!*flag) {
        *flag = RaisedFlag{core.clocks.completion(pipes_of(event).from), site};
        return;
    }
    postpone_fault(Rule::DoubleSet,
                   at(site, text("%s sets %s id %d", core_name(core.id).c_str(), event_name(event), int(id))) +
                       at((*flag)->site, "it was set here, and nothing has waited for it"));
}

void wait_flag(HardEvent event, int64_t id, Site site) {
    Core& core = current_core(site);
    std::optional<RaisedFlag>* flag = flag_of(core, event, id, site);
    if (!flag) return;
    if (*flag) {
        core.clocks.stall(pipes_of(event).to, (*flag)->clock);
        flag->reset();
        return;
    }
    postpone_fault(Rule::FlagBalance, at(site, text("deadlock: %s waits for %s id %d, which no earlier SetFlag raised",
                                                    core_name(core.id).c_str(), event_name(event), int(id))));
}

void internal_flag_pair(HardEvent event, Site site) {
    const int id = fetch_event(event, site);
    set_flag(event, id, site);
    wait_flag(event, id, site);
}

void pipe_barrier(pipe_t pipe, Site site) {
    Core& core = current_core(site);
    if (pipe == PIPE_S) fault(Rule::Range, site, "PipeBarrier does not take PIPE_S");
    if (pipe == PIPE_ALL) return core.clocks.drain();
    core.clocks.order(pipe, pipe);
}

void check_flags_lowered(const Core& core) {
    for (int event = 0; event < EVENTS; ++event) {
        for (int id = 0; id < EVENT_IDS; ++id) {
            const std::optional<RaisedFlag>& flag = core.flags[event][id];
            if (!flag) continue;
            postpone_fault(Rule::FlagBalance,
                           at(flag->site, text("%s sets %s id %d here and ends without waiting for it",
                                               core_name(core.id).c_str(), event_name(HardEvent(event)), id)));
        }
    }
}

}  // namespace ascend_model
