// What the runtime's tests share.
#pragma once

#include <vector>

#include "tests/support/graphs.hpp"

namespace cgc::test {

/// The CPU device, and the GPU if there is one.
inline std::vector<Device> devices() {
    std::vector<Device> all{cpu_device()};
    if (Device::find_gpu()) all.push_back(Device::gpu());
    return all;
}

/// Runs on each of `devices()`.
inline Program compile_text(const std::string& text, int level = 1) {
    return Program(
        compile(for_device({.path = "test.cg", .text = text, .level = level}, Device::find_gpu().has_value())).image);
}

struct Integers {
    Integers(const Device& device, const std::vector<int>& values, Memory::Place place = Memory::Place::device)
        : memory(device, values.size() * sizeof(int), place) {
        memory.upload(values.data(), memory.bytes());
    }

    int* data() const { return memory.data<int>(); }
    std::vector<int> read() const {
        std::vector<int> values(memory.bytes() / sizeof(int));
        memory.download(values.data(), memory.bytes());
        return values;
    }

    Memory memory;
};

}  // namespace cgc::test
