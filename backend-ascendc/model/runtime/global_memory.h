// The device's allocations.
#pragma once

#include "core.h"

namespace ascend_model {

// Null if the host has no room.
Storage* allocate_global(int64_t size);
// False unless the pointer starts an allocation.
bool free_global(const void* pointer);
// The allocation that holds the pointer or ends at it, or null.
Storage* find_allocation(const void* pointer);

// Lets the host use the allocations that launches on this stream, or on any if `all`, have touched.
void synchronise_allocations(void* stream, bool all);

void note_undefined_store(Storage& storage, Bytes stored, int64_t count, const Stamp& by);
// Reports undefined bytes that a kernel has stored in this range. `use` is the report's first line.
void check_results_defined(Storage& storage, int64_t offset, int64_t count, const std::string& use);

// Ends a launch: checks its outputs, and forgets its accesses, since the next launch comes after them all.
void finish_global_accesses();

}  // namespace ascend_model
