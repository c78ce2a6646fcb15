// What the passes assume of the GPU, and the shapes that follow. The figures are an H200's.
#pragma once

#include <set>

#include "compiler/ir/graph.hpp"

namespace cgc::passes {

inline constexpr int64_t multiprocessors = 132;
inline constexpr int64_t threads_per_multiprocessor = 2048;
inline constexpr double bytes_per_microsecond = 3e6;
/// Of unoptimised IR, over all threads.
inline constexpr double instructions_per_microsecond = 4e7;

/// From one small kernel node to the next.
inline constexpr double node_microseconds = 0.8;
/// A trip of a WHILE node, on top of its body.
inline constexpr double conditional_microseconds = 3.7;
/// A thread's load, arithmetic and store, when nothing hides them.
inline constexpr double round_microseconds = 0.2;
inline constexpr double block_barrier_microseconds = 0.03;
inline constexpr double cluster_barrier_microseconds = 0.55;
inline double grid_barrier_microseconds(uint32_t blocks) { return 1.0 + 0.0015 * blocks; }

uint64_t bytes_moved(const ir::Graph& graph, const ir::Node& node);
/// With the whole GPU.
inline double work_microseconds(const ir::Graph& graph, const ir::Node& node) {
    return static_cast<double>(bytes_moved(graph, node)) / bytes_per_microsecond;
}

/// The shared memory of a kernel that holds several launches.
class SharedMemory {
public:
    void add(const ir::Graph& graph, const ir::Node& node);
    /// With room left for reductions, and without costing much occupancy.
    bool fits() const { return static_bytes_ + dynamic_bytes_ <= 40 << 10; }
    uint32_t dynamic_bytes() const { return dynamic_bytes_; }

private:
    std::set<ir::KernelId> kernels_;
    uint64_t static_bytes_ = 0;
    uint32_t dynamic_bytes_ = 0;
};

struct LaunchShape {
    std::array<ir::Expr, 3> grid;
    std::array<uint32_t, 3> block{1, 1, 1};
};

/// Of any node that becomes a kernel.
LaunchShape launch_shape(ir::Graph& graph, const ir::Node& node);

/// The launch whose shape a Launch or a Blockwise node has, else null.
const ir::Launch* shape_of(const ir::Node& node);
ir::Expr block_count(ir::Graph& graph, const ir::Launch& launch);

/// The blocks of a node that has a shape, or of an element-wise one, as an i64 known by launch.
ir::Expr block_count(ir::Graph& graph, const ir::Node& node);

bool has_reductions(const ir::Elementwise& group);

}  // namespace cgc::passes
