#include "global_memory.h"

#include "fault.h"
#include "history.h"

namespace ascend_model {
namespace {

// Smaller allocations are poisoned at once, so that code which uses raw pointers sees stable bytes.
constexpr int64_t EAGER_BYTES = int64_t(256) << 20;

struct Allocation {
    std::unique_ptr<Storage> storage;
    // A report line for the latest store of undefined bytes.
    std::string undefined_store;
};

std::map<const uint8_t*, Allocation> allocations;

}  // namespace

Storage* allocate_global(int64_t size) {
    static int count = 0;
    auto storage =
        std::make_unique<Storage>(text("GM allocation %d (%lld bytes)", count++, (long long)size), size, true);
    if (!storage->allocated()) return nullptr;
    if (size <= EAGER_BYTES) storage->reach(0, size);
    Allocation& allocation = allocations[storage->start()];
    allocation.storage = std::move(storage);
    return allocation.storage.get();
}

bool free_global(const void* pointer) { return allocations.erase(static_cast<const uint8_t*>(pointer)); }

Storage* find_allocation(const void* pointer) {
    auto after = allocations.upper_bound(static_cast<const uint8_t*>(pointer));
    if (after == allocations.begin()) return nullptr;
    Storage* storage = std::prev(after)->second.storage.get();
    return pointer <= storage->start() + storage->size ? storage : nullptr;
}

void synchronise_allocations(void* stream, bool all) {
    for (auto& entry : allocations) {
        Storage& storage = *entry.second.storage;
        if (all || storage.busy_stream == stream) storage.busy = false;
    }
}

void note_undefined_store(Storage& storage, Bytes stored, int64_t count, const Stamp& by) {
    std::replace(stored.taint, stored.taint + count, UNTOUCHED_GLOBAL, COPIED_FROM_UNTOUCHED_GLOBAL);
    if (storage.given_undefined) return;
    storage.given_undefined = true;
    allocations[storage.start()].undefined_store =
        at(by.site, describe(by) + " was the first to store undefined bytes there");
}

void check_results_defined(Storage& storage, int64_t offset, int64_t count, const std::string& use) {
    const std::string& store = allocations[storage.start()].undefined_store;
    if (store.empty()) return;
    const Taint* taints = storage.reach(offset, count).taint;
    const Taint* found =
        std::find_if(taints, taints + count, [](Taint taint) { return taint && taint != UNTOUCHED_GLOBAL; });
    if (found == taints + count) return;
    const long long byte = offset + (found - taints);
    report_undefined(*found, use + text("  byte %lld of %s is undefined\n", byte, storage.name.c_str()) + store);
}

// An allocation that the launch also reads may be a workspace with padding, so it is checked only
// when the host copies it.
void finish_global_accesses() {
    for (auto& entry : allocations) {
        Storage& storage = *entry.second.storage;
        if (storage.given_undefined && !storage.read_by_kernel) check_results_defined(storage, 0, storage.size, "");
        storage.given_undefined = storage.read_by_kernel = false;
        if (storage.busy) forget_history(storage);
    }
}

}  // namespace ascend_model
