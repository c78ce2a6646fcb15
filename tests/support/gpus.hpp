// GPUs that don't exist, on which small programs get the plans that large ones do on real GPUs.
#pragma once

#include <map>
#include <string>

#include "runtime/format/gpu_description.hpp"

namespace cgc::test {

/// A GPU on which a device loop is quickest resident in one "block", "cluster" or "grid", or else as a "node".
inline format::GpuDescription preferring(const std::string& place) {
    const auto barrier = [&](const char* scope) { return place == scope ? 0.01 : 1000; };
    return {.latency = {.conditional = 100,
                        .block_barrier = barrier("block"),
                        .cluster_barrier = barrier("cluster"),
                        .grid_barrier = barrier("grid")}};
}

/// By name: "tiny" has one multiprocessor and next to no cache; "tiny_block" and so on prefer that place for a loop.
inline std::map<std::string, format::GpuDescription> tiny_gpus() {
    std::map<std::string, format::GpuDescription> gpus{{"tiny", {}}};
    for (const std::string place : {"block", "cluster", "grid", "node"}) gpus["tiny_" + place] = preferring(place);
    for (auto& [name, gpu] : gpus) {
        gpu.multiprocessors = name == "tiny_grid" ? 3 : 1;
        gpu.cache_bytes = 32 << 10;
    }
    // Stencils are tiled deeply on the first of these, and in large tiles or streams on the second.
    gpus["slow_nodes"] = {.multiprocessors = 4, .latency = preferring("node").latency};
    gpus["slow_nodes"].latency.node = 30;
    gpus["slow_memory"] = {.multiprocessors = 2,
                           .shared_bytes_per_multiprocessor = 48 << 10,
                           .cache_bytes = 4 << 10,
                           .bytes_per_microsecond = 10000,
                           .latency = preferring("node").latency};
    gpus["slow_memory"].latency.block_barrier = 1e6;
    // Small products take as long here as large ones, and counting blocks is quicker than a node.
    gpus["quick_barriers"] = {.multiprocessors = 4, .bytes_per_microsecond = 3000, .latency = {.grid_barrier = 0.01}};
    return gpus;
}

}  // namespace cgc::test
