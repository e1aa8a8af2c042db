#include "storage.h"

#include <sys/mman.h>

#include "elements.h"

namespace ascend_model {

Pages::Pages(size_t size) : size(size) {
    void* mapped = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (mapped != MAP_FAILED) start = static_cast<uint8_t*>(mapped);
}

Pages::~Pages() {
    if (start) munmap(start, size);
}

void Bytes::mark(int64_t count, Taint cause) const {
    constexpr int64_t GROUP = 16;
    Taint group[GROUP];
    std::fill_n(group, GROUP, cause);
    int64_t done = 0;
    for (; done + GROUP <= count; done += GROUP) std::memcpy(taint + done, group, sizeof group);
    std::fill(taint + done, taint + count, cause);
}

void Bytes::poison(int64_t count, Taint cause) const {
    std::memset(data, POISON, count);
    mark(count, cause);
}

void Bytes::fill(int64_t count, const void* element, int64_t width) const {
    std::memcpy(data, element, std::min(width, count));
    for (int64_t done = width; done < count; done *= 2) std::memcpy(data + done, data, std::min(done, count - done));
    define(count);
}

// One mapping holds the data, then two bytes of taint for each byte, then the histories.
Storage::Storage(std::string name, int64_t size, bool global)
    : name(std::move(name)),
      size(size),
      global(global),
      pages(round_up(size, CHUNK) / BLOCK * (3 * BLOCK + sizeof(uint32_t))) {
    if (!allocated()) return;
    const int64_t padded = round_up(size, CHUNK);
    taints = reinterpret_cast<Taint*>(pages.start + padded);
    histories = reinterpret_cast<uint32_t*>(pages.start + 3 * padded);
    reached.resize(padded / CHUNK);
}

void Storage::prepare(int64_t chunk) {
    (Bytes{pages.start, taints} + chunk * CHUNK).poison(CHUNK, global ? UNTOUCHED_GLOBAL : UNTOUCHED_LOCAL);
    reached[chunk] = true;
    reached_in_order.push_back(chunk);
}

void Storage::forget_contents() {
    for (int64_t chunk : reached_in_order) reached[chunk] = false;
    reached_in_order.clear();
}

}  // namespace ascend_model
