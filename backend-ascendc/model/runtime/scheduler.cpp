#include "scheduler.h"

#include <sys/mman.h>
#include <ucontext.h>

#include <list>

#include "cross_core.h"
#include "global_memory.h"
#include "options.h"
#include "scalar_access.h"

int64_t block_idx;
int64_t block_num;
int32_t g_coreType;

namespace ascend_model {
namespace {

constexpr size_t STACK_BYTES = 1 << 20;
constexpr size_t STACK_GUARD_BYTES = 1 << 16;

// A core and the coroutine that runs the kernel on it.
struct Task {
    Core core;
    std::unique_ptr<Pages> stack;
    ucontext_t context;
    bool finished = false;
    // Set while it is blocked.
    const std::function<bool()>* ready = nullptr;
    const std::function<std::string()>* awaited = nullptr;
    Site blocked_at{};
    const Site* innermost_call = nullptr;
};

Grid current_grid;
void (*kernel_body)(void*);
void* kernel_context;
bool asking_for_type = false;
std::optional<KernelMetaType> announced_type;
Task* running = nullptr;
ucontext_t scheduler_context;
std::vector<std::unique_ptr<Pages>> spare_stacks;

void task_entry() {
    kernel_body(kernel_context);
    running->finished = true;
}

std::unique_ptr<Pages> take_stack() {
    if (spare_stacks.empty()) {
        auto stack = std::make_unique<Pages>(STACK_BYTES);
        if (!stack->start) fault(Rule::Host, "  the host has no memory left for a core\n");
        mprotect(stack->start, STACK_GUARD_BYTES, PROT_NONE);
        return stack;
    }
    auto stack = std::move(spare_stacks.back());
    spare_stacks.pop_back();
    return stack;
}

void prepare_task(Task& task, int32_t id) {
    task.core.id = id;
    task.core.cube = current_grid.is_cube(id);
    task.core.block = id / current_grid.cores_per_block();
    task.core.sub_block = task.core.cube ? 0 : id % current_grid.cores_per_block() - current_grid.cubes_per_block;
    task.stack = take_stack();
    getcontext(&task.context);
    task.context.uc_stack.ss_sp = task.stack->start;
    task.context.uc_stack.ss_size = STACK_BYTES;
    task.context.uc_link = &scheduler_context;
    makecontext(&task.context, task_entry, 0);
}

void resume(Task& task) {
    running = &task;
    block_idx = task.core.block;
    g_coreType = task.core.cube ? AscendC::AIC : AscendC::AIV;
    std::swap(Site::innermost_call, task.innermost_call);
    swapcontext(&scheduler_context, &task.context);
    std::swap(Site::innermost_call, task.innermost_call);
    running = nullptr;
    g_coreType = 0;
}

[[noreturn]] void report_deadlock(const std::list<Task>& tasks) {
    constexpr size_t SHOWN = 6;
    std::string lines;
    size_t count = 0;
    for (const Task& task : tasks) {
        if (count++ == SHOWN) break;
        lines += at(task.blocked_at, core_name(task.core.id) + " waits for " + (*task.awaited)());
    }
    if (tasks.size() > SHOWN) lines += text("  and %zu more cores wait\n", tasks.size() - SHOWN);
    fault(Rule::Deadlock, lines + "  every other core has finished\n");
}

// Runs each core that can go on until it blocks or ends. Returns whether any could.
bool run_ready_tasks(std::list<Task>& tasks) {
    bool progressed = false;
    for (auto task = tasks.begin(); task != tasks.end();) {
        if (!task->ready || (*task->ready)()) {
            resume(*task);
            progressed = true;
        }
        if (!task->finished) {
            ++task;
            continue;
        }
        task->core.retire();
        spare_stacks.push_back(std::move(task->stack));
        task = tasks.erase(task);
    }
    return progressed;
}

// A block starts only when no earlier one can go on, so independent blocks reuse one set of memories.
void run_cores() {
    std::list<Task> tasks;
    int32_t started = 0;
    while (started < current_grid.cores() || !tasks.empty()) {
        if (run_ready_tasks(tasks)) continue;
        if (started == current_grid.cores()) report_deadlock(tasks);
        for (int i = 0; i < current_grid.cores_per_block(); ++i) prepare_task(tasks.emplace_back(), started++);
    }
}

Grid plan_grid(const LaunchShape& shape) {
    announced_type.reset();
    asking_for_type = true;
    kernel_body(kernel_context);
    asking_for_type = false;
    if (!announced_type) fault(Rule::Host, shape.site, "the launched function is not a __global__ kernel");
    static const int cubes[] = {0, 1, 0, 1, 1, 1, 0};
    static const int vectors[] = {1, 0, 1, 0, 1, 2, 1};
    return {*announced_type, shape.blocks, shape.stream, cubes[*announced_type], vectors[*announced_type]};
}

}  // namespace

int64_t Grid::resident_blocks() const { return options().cube_cores * (cubes_per_block > 0 ? 1 : 2); }

const Grid& grid() { return current_grid; }

const char* kernel_type_name(KernelMetaType type) {
    static const char* const names[] = {"AIV_ONLY",    "AIC_ONLY",    "MIX_AIV_1_0", "MIX_AIC_1_0",
                                        "MIX_AIC_1_1", "MIX_AIC_1_2", "not stated"};
    return names[type];
}

std::string core_name(int32_t id) {
    const int block = id / current_grid.cores_per_block();
    if (current_grid.is_cube(id)) return text("cube core %d", block);
    const int sub_block = id % current_grid.cores_per_block() - current_grid.cubes_per_block;
    return text("vector core %d", block * current_grid.vectors_per_block + sub_block);
}

Core& current_core(Site site) {
    if (running) return running->core;
    if (asking_for_type) {
        fault(Rule::Unmodelled, site,
              "the kernel's type is not known here; write __global__ and its qualifier "
              "without macros, or put KERNEL_TASK_TYPE_DEFAULT first in the body");
    }
    fault(Rule::Host, site, "device code runs outside a launch");
}

void block_until(const std::function<bool()>& ready, const std::function<std::string()>& what, Site site) {
    if (ready()) return;
    Task& task = *running;
    task.ready = &ready;
    task.awaited = &what;
    task.blocked_at = site;
    swapcontext(&task.context, &scheduler_context);
    task.ready = nullptr;
}

bool announce_kernel(KernelMetaType type, Site site) {
    if (asking_for_type) {
        announced_type = type;
        return true;
    }
    current_core(site);
    if (type != current_grid.type) {
        fault(Rule::CrossCore, site, "the kernel's type is both %s and %s", kernel_type_name(current_grid.type),
              kernel_type_name(type));
    }
    return false;
}

KernelMetaType mixed_kernel(int cubes, int vectors, Site site) {
    if (cubes == 0 && vectors == 1) return KERNEL_TYPE_MIX_AIV_1_0;
    if (cubes == 1 && vectors >= 0 && vectors <= 2) return KernelMetaType(KERNEL_TYPE_MIX_AIC_1_0 + vectors);
    fault(Rule::CrossCore, site, "there is no kernel type __mix__(%d, %d)", cubes, vectors);
}

void run_launch(const LaunchShape& shape, void (*body)(void*), void* context) {
    if (running || asking_for_type) fault(Rule::Host, shape.site, "a kernel cannot launch another");
    if (shape.blocks < 1 || shape.blocks > 65535) {
        fault(Rule::Range, shape.site, "the launch has %lld blocks; it takes 1 to 65535", (long long)shape.blocks);
    }
    if (shape.dynamic_bytes != 0) fault(Rule::Unmodelled, shape.site, "a launch with dynamic UB");
    if (!stream_takes_launch(shape.stream)) return;
    kernel_body = body;
    kernel_context = context;
    current_grid = plan_grid(shape);
    if (current_grid.mixed() && shape.blocks > current_grid.resident_blocks()) {
        fault(Rule::CrossCore, shape.site, "a mixed launch has %lld blocks, and the chip has %d cube cores",
              (long long)shape.blocks, options().cube_cores);
    }
    block_num = shape.blocks;
    run_cores();
    finish_cross_core();
    raise_postponed_fault();
    finish_scalar_accesses();
    finish_global_accesses();
}

}  // namespace ascend_model

namespace AscendC {

int64_t GetSubBlockNum(ascend_model::Site site) {
    return ascend_model::current_core(site).cube ? 1 : ascend_model::grid().vectors_per_block;
}

int64_t GetSubBlockIdx(ascend_model::Site site) { return ascend_model::current_core(site).sub_block; }

int64_t GetBlockIdx(ascend_model::Site site) {
    return ascend_model::current_core(site).block * GetSubBlockNum(site) + GetSubBlockIdx(site);
}

int64_t GetBlockNum(ascend_model::Site site) {
    ascend_model::current_core(site);
    return ascend_model::grid().blocks;
}

}  // namespace AscendC
