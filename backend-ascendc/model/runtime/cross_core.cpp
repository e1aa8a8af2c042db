#include "cross_core.h"

#include <deque>

#include "instruction.h"
#include "options.h"
#include "scheduler.h"

namespace ascend_model {
namespace {

constexpr int USER_IDS = 11;
constexpr size_t COUNTER_LIMIT = 15;
// The ids that SyncAll uses, and one of the model's own for its workspace form.
constexpr int ALL_CUBES_ID = 11, VECTORS_TO_CUBE_ID = 12, CUBE_TO_VECTORS_ID = 13, ALL_VECTORS_ID = 14;
constexpr int WORKSPACE_ID = 16;

struct Signal {
    ChipClock clock;
    Site site;
};

// One flag id on one core.
struct Channel {
    // Its own sets that still lack those of the other senders, all in `mode`.
    std::deque<Signal> unmatched;
    int mode = 0;
    // The counter: what has arrived and not been waited for.
    std::deque<Signal> arrived;
    // The core's wait number for each signal consumed so far.
    std::vector<uint32_t> waits;
};

std::map<std::pair<int32_t, int>, Channel> channels;

std::vector<int32_t> cores_of(bool cube, int64_t first_block, int64_t blocks) {
    std::vector<int32_t> cores;
    const int per_block = grid().cores_per_block();
    for (int32_t id = first_block * per_block; id < (first_block + blocks) * per_block; ++id) {
        if (grid().is_cube(id) == cube) cores.push_back(id);
    }
    return cores;
}

// The counter stays in range under every timing only if the sender knows of the wait 15 signals back.
void check_counter(const Channel& channel, int32_t receiver, int id, const Signal& signal) {
    const size_t earlier = channel.waits.size() + channel.arrived.size();
    if (earlier < COUNTER_LIMIT) return;
    const size_t needed = earlier - COUNTER_LIMIT;
    const uint32_t known = size_t(receiver) < signal.clock.size() ? signal.clock[receiver][WAITS] : 0;
    if (needed < channel.waits.size() && channel.waits[needed] <= known) return;
    postpone_fault(Rule::CrossCore, at(signal.site, text("the counter of flag %d on %s can pass 15: nothing bounds the "
                                                         "sender's lead",
                                                         id, core_name(receiver).c_str())));
}

// Once every sender has set the flag, each receiver's counter goes up by one.
void post(Core& core, int mode, int pipe, int id, const std::vector<int32_t>& senders,
          const std::vector<int32_t>& receivers, Site site) {
    if (options().auto_sync) core.clocks.order(PIPE_S, pipe);
    Channel& own = channels[{core.id, id}];
    if (!own.unmatched.empty() && own.mode != mode) {
        fault(Rule::CrossCore,
              at(site, text("flag %d is set in mode %d", id, mode)) +
                  at(own.unmatched.front().site, text("this set in mode %d is not drained", own.mode)));
    }
    own.mode = mode;
    own.unmatched.push_back({core.clocks.signal(core.id, pipe), site});
    for (int32_t sender : senders) {
        const Channel& channel = channels[{sender, id}];
        if (channel.unmatched.empty() || channel.mode != mode) return;
    }
    Signal joint{{}, site};
    for (int32_t sender : senders) {
        std::deque<Signal>& unmatched = channels[{sender, id}].unmatched;
        merge(joint.clock, unmatched.front().clock);
        unmatched.pop_front();
    }
    for (int32_t receiver : receivers) {
        Channel& channel = channels[{receiver, id}];
        check_counter(channel, receiver, id, joint);
        channel.arrived.push_back(joint);
    }
}

void require_resident(const char* what, Site site) {
    if (grid().blocks <= grid().resident_blocks()) return;
    fault(Rule::CrossCore, site, "%s needs all %lld blocks to run at once, and the chip runs %lld", what,
          (long long)grid().blocks, (long long)grid().resident_blocks());
}

void require_mix_type(const char* call, bool needs_both_kinds, Site site) {
    const KernelMetaType type = grid().type;
    const bool alone = type == KERNEL_TYPE_AIV_ONLY || type == KERNEL_TYPE_AIC_ONLY;
    if (needs_both_kinds ? grid().mixed() : !alone) return;
    violation(Rule::CrossCore,
              at(site, text("%s needs a mix kernel type%s; this kernel's type is %s", call,
                            needs_both_kinds ? " with both kinds of core" : "", kernel_type_name(type))));
}

void send(Core& core, int mode, int pipe, int id, Site site) {
    if (mode == 0) require_resident("a flag among all cores", site);
    const auto senders = mode == 0 ? cores_of(core.cube, 0, grid().blocks) : cores_of(core.cube, core.block, 1);
    post(core, mode, pipe, id, senders, mode == 2 ? cores_of(!core.cube, core.block, 1) : senders, site);
}

void receive(Core& core, int id, Site site) {
    Channel& channel = channels[{core.id, id}];
    block_until([&] { return !channel.arrived.empty(); },
                [&] { return id < USER_IDS ? text("cross-core flag %d", id) : "the other cores in SyncAll"; }, site);
    channel.waits.push_back(core.clocks.receive(core.id, std::move(channel.arrived.front().clock)));
    channel.arrived.pop_front();
}

void check_user_id(int64_t id, Site site) {
    if (id >= 0 && id < USER_IDS) return;
    const std::string line = at(site, text("the cross-core flag id is %lld; kernels may use 0 to 10", (long long)id));
    if (id < 0 || id >= WORKSPACE_ID) fault(Rule::CrossCore, line);
    violation(Rule::CrossCore, line);
}

}  // namespace

void cross_core_set(int mode, pipe_t pipe, int64_t id, Site site) {
    Core& core = current_core(site);
    check_user_id(id, site);
    if (mode > 2) fault(Rule::CrossCore, site, "Atlas A2 has cross-core modes 0 to 2, not %d", mode);
    require_mix_type(mode == 0 ? "CrossCoreSetFlag" : "CrossCoreSetFlag in mode 1 or 2", mode != 0, site);
    if (mode == 1 && core.cube) fault(Rule::CrossCore, site, "mode 1 is for the vector cores of a block");
    const bool cube_pipe = pipe == PIPE_M || pipe == PIPE_MTE1 || pipe == PIPE_FIX;
    if (pipe == PIPE_S || pipe == PIPE_ALL || (core.cube ? pipe == PIPE_V : cube_pipe)) {
        fault(Rule::CrossCore, site, "%s cannot set a cross-core flag on PIPE_%s", core_name(core.id).c_str(),
              pipe_name(pipe));
    }
    send(core, mode, pipe, id, site);
}

void cross_core_wait(int64_t id, Site site) {
    Core& core = current_core(site);
    check_user_id(id, site);
    require_mix_type("CrossCoreWaitFlag", false, site);
    receive(core, id, site);
}

void sync_all(bool vector_cores_only, Site site) {
    Core& core = current_core(site);
    require_mix_type(vector_cores_only ? "SyncAll" : "SyncAll<false>", !vector_cores_only, site);
    core.clocks.drain();
    if (vector_cores_only) {
        send(core, 0, PIPE_MTE3, ALL_VECTORS_ID, site);
        receive(core, ALL_VECTORS_ID, site);
    } else if (core.cube) {
        receive(core, VECTORS_TO_CUBE_ID, site);
        send(core, 0, PIPE_FIX, ALL_CUBES_ID, site);
        receive(core, ALL_CUBES_ID, site);
        send(core, 2, PIPE_MTE3, CUBE_TO_VECTORS_ID, site);
    } else {
        send(core, 2, PIPE_MTE3, VECTORS_TO_CUBE_ID, site);
        receive(core, CUBE_TO_VECTORS_ID, site);
    }
}

// The polling itself is not played out: the workspaces are checked, and the cores meet at a flag.
void sync_all_through_memory(const GlobalView& shared, const LocalView& scratch, int64_t cores, Site site) {
    Core& core = current_core(site);
    if (core.cube) return;
    require_resident("SyncAll", site);
    std::vector<int32_t> members = cores_of(false, 0, grid().blocks);
    core.clocks.drain();
    Instruction call("SyncAll", PIPE_MTE2, site);
    call.in_range("usedCores", cores, 0, members.size());
    if (cores != 0) members.resize(cores);
    const int64_t bytes = BLOCK * members.size();
    const Bytes counters = call.global("gmWorkspace", shared).read(0, bytes);
    if (any_taint(counters.taint, bytes) || std::count(counters.data, counters.data + bytes, 0) != bytes) {
        call.fail(Rule::Initialisation, "gmWorkspace must hold %lld zero bytes", (long long)bytes);
    }
    call.local("ubWorkspace", scratch, Hardware::UB)
        .write(0, bytes)
        .poison(bytes, new_taint("SyncAll's workspace", site));
    core.clocks.drain();
    post(core, 0, PIPE_MTE3, WORKSPACE_ID, members, members, site);
    receive(core, WORKSPACE_ID, site);
}

void finish_cross_core() {
    for (const auto& [key, channel] : channels) {
        const std::string core = core_name(key.first);
        if (!channel.arrived.empty()) {
            fault(Rule::CrossCore, channel.arrived.front().site, "%s ends without waiting for this set of flag %d",
                  core.c_str(), key.second);
        }
        if (!channel.unmatched.empty()) {
            fault(Rule::CrossCore, channel.unmatched.front().site,
                  "%s sets flag %d in mode %d, and a core that must set it too never does", core.c_str(), key.second,
                  channel.mode);
        }
    }
    channels.clear();
}

}  // namespace ascend_model
