// How long a plan takes on the GPU that the graph's settings describe. Nothing here knows what is legal.
#pragma once

#include "compiler/ir/plan.hpp"

namespace cgc::plan {

/// The threads that the GPU holds at once.
inline int64_t full_wave(const ir::Graph& graph) {
    return graph.settings.gpu.multiprocessors * graph.settings.gpu.threads_per_multiprocessor;
}

/// With fewer threads than this, too few loads are in flight to hide each other.
inline int64_t enough_threads(const ir::Graph& graph) { return full_wave(graph) / 4; }

/// Data that all multiprocessors use can count on half of the second-level cache.
inline uint64_t usable_cache_bytes(const ir::Graph& graph) { return graph.settings.gpu.cache_bytes / 2; }

/// More than this would leave multiprocessors partly empty.
int64_t shared_bytes_a_thread(const ir::Graph& graph);

/// The threads that a multiprocessor holds at once, with so many registers each.
int64_t occupancy(const ir::Graph& graph, uint32_t registers);

/// An estimate for each thread of a kernel that holds the node's launches.
uint32_t registers_needed(const ir::Graph& graph, const ir::Node& node);

/// Whether a Launch with a domain, or a thread sequence, has few elements that each take long. Each then needs a
/// thread, in blocks small enough to reach all the multiprocessors.
bool needs_spreading(const ir::Graph& graph, const ir::Node& node);

/// What one element of a thread sequence holds on its way from or to memory.
uint32_t bytes_in_flight(const ir::Sequence& sequence);

/// Whether every thread of a kernel can read the buffer about as cheaply as one.
bool is_cached(const ir::Graph& graph, const ir::Buffer& buffer);

uint64_t bytes_moved(const ir::Graph& graph, const ir::Node& node);

/// The bytes that both nodes touch, in each buffer.
std::map<ir::BufferId, uint64_t> bytes_in_common(const ir::Graph& graph, const ir::Node& a, const ir::Node& b);

/// The most threads that a step can keep busy.
ir::Wide parallelism(ir::Graph& graph, const ir::Node& step);

// Times are in microseconds, and count a loop's body once.

inline double time_to_move(const ir::Graph& graph, uint64_t bytes) {
    return static_cast<double>(bytes) / graph.settings.gpu.bytes_per_microsecond;
}

double time_as_node(const ir::Graph& graph, const ir::Node& node);

/// With the barrier after it.
double time_as_step(ir::Graph& graph, const ir::Node& step, const ir::Sequence& resident);

/// What a node and its traffic cost, that running `later` in the kernel of `earlier` would save.
double time_apart(const ir::Graph& graph, const ir::Node& earlier, const ir::Node& later);

/// What two launches lose in one thread sequence: elements that only one of them has can't be taken several at a time.
double time_for_uneven_counts(const ir::Graph& graph, const ir::Node& a, const ir::Node& b);

/// What a loop is taken to make, where nothing says.
inline constexpr double usual_trips = 32;

}  // namespace cgc::plan
