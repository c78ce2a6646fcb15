// Measures each node of a graph on the GPU, in the library cgc::profiler. CUPTI is loaded when a Profiler is made.
#pragma once

#include <cgc/runtime.hpp>
#include <optional>
#include <string>
#include <vector>

namespace cgc {

struct ProfiledNode {
    NodeInfo info;
    std::vector<uint32_t> dependencies;  ///< Node indices.
    /// What the compiler found that the node may read, plus what it may write.
    uint64_t analysed_bytes = 0;
    /// The most warps that a multiprocessor can hold of this kernel, in per cent of its limit.
    std::optional<double> occupancy;
    // From hardware counters, with the kernel running alone.
    std::optional<double> alone_ns;
    std::optional<double> dram_gigabytes_per_second;
    std::optional<double> compute_percent;
    /// It is behind a programmatic edge, so it is launched before its dependencies end, and waits on the GPU.
    bool starts_early = false;
};

/// One kernel, copy or fill as it ran. A node in a loop has one for each trip.
struct NodeRun {
    /// Absent for work that can't be tied to a node.
    std::optional<uint32_t> node;
    std::string name;
    NodeInfo::Kind kind = NodeInfo::Kind::kernel;
    uint32_t launch = 0;
    uint32_t device = 0;
    uint32_t stream = 0;
    uint64_t start_ns = 0;  ///< From the start of the first run.
    uint64_t duration_ns = 0;
    uint64_t cuda_node = 0;  ///< CUPTI's number for the node of the executable graph.

    // Of a kernel.
    std::array<uint32_t, 3> grid{};
    std::array<uint32_t, 3> block{};
    uint32_t static_shared_bytes = 0;
    uint32_t dynamic_shared_bytes = 0;
    uint32_t registers = 0;
    uint32_t local_bytes = 0;  ///< For each thread: spills, and arrays that aren't in registers.

    /// The first part of the duration, in which a kernel that started early waited for its dependencies to end.
    uint64_t wait_ns = 0;

    uint64_t work_ns() const { return duration_ns - wait_ns; }
    uint64_t end_ns() const { return start_ns + duration_ns; }
    uint64_t threads() const { return uint64_t{grid[0]} * grid[1] * grid[2] * block[0] * block[1] * block[2]; }
};

struct Profile {
    std::string graph;
    std::string device;
    std::vector<ProfiledNode> nodes;  ///< By `NodeInfo::index`.
    std::vector<NodeRun> runs;        ///< In order of their starts.
    std::vector<std::string> notes;   ///< What could not be measured, and why.

    /// A summary by name, with the critical path and the time lost between nodes.
    std::string table() const;
    std::string json() const;
    /// One row for each run.
    std::string csv() const;
    /// For Perfetto and chrome://tracing.
    std::string trace() const;
    /// One page that needs no other file.
    std::string html() const;
};

struct ProfileOptions {
    int warm_up_launches = 1;
    int launches = 10;
    /// Afterwards, launch the graph four more times, stepwise, and read hardware counters.
    bool counters = false;
};

/// Make it before the graph's first launch, so that it sees the CUDA graph being built. A process can have one at a
/// time, and none under another profiler.
class Profiler {
public:
    Profiler();
    ~Profiler();
    Profiler(const Profiler&) = delete;
    Profiler& operator=(const Profiler&) = delete;

    /// Launches the graph, whose arguments must have been given, and waits for it. Nothing else should use the GPU.
    Profile profile(Graph& graph, const ProfileOptions& options = {}, Stream stream = nullptr);

private:
    struct Session;
    std::unique_ptr<Session> session_;
};

}  // namespace cgc
