// The bytes of one memory or one allocation, with their taints and access histories.
#pragma once

#include <algorithm>
#include <cstring>
#include <string>
#include <vector>

#include "taint.h"

namespace ascend_model {

// Zeroed address space that costs nothing until it is touched.
class Pages {
public:
    explicit Pages(size_t size);
    Pages(const Pages&) = delete;
    ~Pages();

    // Null if the system refused.
    uint8_t* start = nullptr;

private:
    size_t size;
};

// A run of bytes and their taints.
struct Bytes {
    uint8_t* data;
    Taint* taint;

    Bytes operator+(int64_t offset) const { return {data + offset, taint + offset}; }
    void copy_from(Bytes source, int64_t count) const {
        std::memmove(data, source.data, count);
        std::memmove(taint, source.taint, count * sizeof(Taint));
    }
    void define(int64_t count) const { std::memset(taint, 0, count * sizeof(Taint)); }
    void mark(int64_t count, Taint cause) const;
    void poison(int64_t count, Taint cause) const;
    // Fills `count` bytes with copies of the `width` bytes at `element`.
    void fill(int64_t count, const void* element, int64_t width) const;
};

// Room for an instruction's operands and results.
class Scratch {
public:
    Bytes reserve(int64_t count) {
        if (data.size() < size_t(count)) {
            data.resize(count);
            taint.resize(count);
        }
        return {data.data(), taint.data()};
    }

private:
    std::vector<uint8_t> data;
    std::vector<Taint> taint;
};

class Storage {
public:
    // Memory is poisoned a chunk at a time, when first reached.
    static constexpr int64_t CHUNK = 4096;

    Storage(std::string name, int64_t size, bool global);

    bool allocated() const { return pages.start != nullptr; }
    // The size in whole chunks.
    int64_t mapped_size() const { return reached.size() * CHUNK; }
    uint8_t* start() const { return pages.start; }
    Bytes reach(int64_t offset, int64_t count) {
        for (int64_t chunk = offset / CHUNK; chunk * CHUNK < offset + count; ++chunk) {
            if (!reached[chunk]) prepare(chunk);
        }
        return Bytes{pages.start, taints} + offset;
    }
    // Calls `visit(offset, count)` for each chunk that has been reached.
    template <typename Visit>
    void for_each_chunk(Visit visit) const {
        for (int64_t chunk : reached_in_order) visit(chunk * CHUNK, CHUNK);
    }
    // Makes all contents undefined again.
    void forget_contents();

    const std::string name;
    const int64_t size;
    const bool global;
    // For each 32 B block, the id of its access history.
    uint32_t* histories = nullptr;
    // For global memory: whether the launch under way reads it, and whether it stores undefined bytes in it.
    bool read_by_kernel = false;
    bool given_undefined = false;
    // Whether a launch that the host has not synchronised with touches it, and on which stream.
    void* busy_stream = nullptr;
    bool busy = false;

private:
    void prepare(int64_t chunk);

    Pages pages;
    Taint* taints = nullptr;
    std::vector<bool> reached;
    std::vector<int64_t> reached_in_order;
};

}  // namespace ascend_model
